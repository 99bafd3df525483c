"""A study of many fits that can be stopped, resumed and tabulated at any time."""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import keras_pinn_uq as pq

KEY = ("case", "method", "seed", "quick")


def parse(arguments, description, cases, methods, seeds, quick_case, quick_methods=None):
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--quick", action="store_true", help=f"a few steps on '{quick_case}', to see that it runs")
    add("--seeds", type=int, help=f"how many (default {seeds}, or 1 with --quick)")
    add("--cases", nargs="+", choices=cases, help="fit only these")
    add("--methods", nargs="+", choices=methods, help="fit only these")
    add("--default-only", action="store_true", help="the same as --methods default")
    add("--results", type=Path, metavar="FILE", help="JSON lines; fits already there are skipped")
    add("--table-only", action="store_true", help="tabulate --results and fit nothing")
    add("--figures", type=Path, default=Path("figures"), metavar="FOLDER", help="drawn for seed 0")
    options = parser.parse_args(arguments)
    if options.seeds is None:
        options.seeds = 1 if options.quick else seeds
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if options.table_only and not (options.results and options.results.is_file()):
        parser.error("--table-only needs an existing --results file")
    if options.results and not options.results.parent.is_dir():
        parser.error(f"there is no folder {options.results.parent} for --results")
    options.cases = options.cases or ([quick_case] if options.quick else list(cases))
    options.methods = options.methods or (options.quick and quick_methods) or list(methods)
    if options.default_only:
        options.methods = ["default"]
    return options


def run(options, fit):
    """All rows of this mode. `fit(case, method, seed, quick)` gives (scores, draw)."""
    rows = [row for row in _read(options.results) if row["quick"] == options.quick]
    done = {tuple(row[name] for name in KEY) for row in rows}
    plan = itertools.product(range(options.seeds), options.cases, options.methods)
    for seed, case, method in () if options.table_only else plan:
        if (key := (case, method, seed, options.quick)) in done:
            continue
        scores, draw = fit(*key)
        rows.append(dict(zip(KEY, key, strict=True)) | scores)
        if options.results:
            with options.results.open("a", encoding="utf-8") as file:
                file.write(json.dumps(rows[-1]) + "\n")
        print(f"{case}, {method}, seed {seed}: {scores['seconds']:.1f} s", flush=True)
        if seed == 0:
            _save(draw(), options.figures, f"{case}_{method}")
    if not rows:
        raise SystemExit(
            f"{options.results} has no fits {'with' if options.quick else 'without'} --quick."
        )
    if options.quick:
        print("\nQuick mode stops every fit early: these figures say nothing about the methods.")
    return pd.DataFrame(rows)


def _read(path):
    if path is None or not path.exists():
        return []
    rows = []
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        try:
            row = json.loads(line)
            rows.append({name: row[name] for name in KEY} | row)
        except ValueError, KeyError, TypeError:
            raise SystemExit(f"{path}: line {number} is not the result of a fit.") from None
    return rows


def _save(figures, folder, stem):
    import matplotlib.pyplot as plt

    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures:
        figure.savefig(folder / f"{stem}_{name}.png")
        plt.close(figure)


def network(inputs, hidden, activation, seed, dtype, evidential=False):
    """Dense layers with Glorot uniform weights, as both papers have."""
    keras.utils.set_random_seed(seed)
    body = [keras.layers.Dense(width, activation, dtype=dtype) for width in hidden]
    head = pq.layers.NormalInverseGamma if evidential else keras.layers.Dense
    return keras.Sequential([keras.Input((inputs,), dtype=dtype), *body, head(1, dtype=dtype)])


def timed_fit(model, callbacks=(), **settings):
    """The history, and the times: in all, and with every epoch as quick as the median one."""
    marks = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: marks.append(time.perf_counter())
    )
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pq.ConvergenceWarning)  # the tables count these
        history = model.fit(verbose=0, callbacks=[*callbacks, clock], **settings)
    seconds, epochs = time.perf_counter() - start, np.diff([start, *marks])
    steady = float(np.median(epochs[1:]) * len(epochs)) if len(epochs) > 1 else seconds
    return history, {"seconds": seconds, "compiled_seconds": steady, "epochs": len(epochs)}


def timed_twice(model, **settings):
    """As `timed_fit` where epochs differ: the same fit again, from the same state, is timed."""
    variables = [*model.variables, *model.optimizer.variables]
    start = [variable.numpy() for variable in variables]
    history, times = timed_fit(model, **settings)
    for variable, value in zip(variables, start, strict=True):
        variable.assign(value)
    return history, times | {"compiled_seconds": timed_fit(model, **settings)[1]["seconds"]}


def show(title, table):
    table = table.to_string(float_format="{:.3g}".format, na_rep="-")
    print(f"\n{title}\n{table}")


def summarise(rows, columns, how):
    """A fit that gave NaN makes its summary NaN, where pandas would leave it out."""
    values = rows.reindex(columns=list(columns)).to_numpy(float)
    return dict(zip(columns.values(), how(values, axis=0), strict=True)) | {"seeds": len(rows)}
