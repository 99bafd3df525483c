"""How often 95% bands hold the truth, and how wide they are, on problems with a known truth.

Each noisy problem keeps one model, refitted after `update`; its first fit, which compiles, is not
recorded. Each noise-free fit starts from a new model. Times include the queries and, for the other
posteriors, the fit that they start from. Width over error is the rms half-width of the band over
the rms error: 1.96 for a calibrated normal law. CRPS is relative to the field's standard deviation
or the parameter's size. A fit that raises is listed after the tables.
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from calibration_problems import CORRELATIONS, EXACT, HELD_OUT, NOISY, Case

import keras_pinn_uq as pq
from keras_pinn_uq.posteriors.base import central_interval

type Row = dict[str, Any]
KEY = ("problem", "setting", "index", "posterior")
POSTERIORS: dict[str, Callable[[pq.PINN, int], Any]] = {
    "default": lambda model, seed: model,
    "ensemble": lambda model, seed: pq.posteriors.Ensemble(model, members=8, seed=seed),
    "hmc": lambda model, seed: pq.posteriors.HMC(model, seed=seed),
}
STAGES: dict[str, Row] = {
    "1e-1": {"tolerance": 1e-1},
    "1e-2": {"tolerance": 1e-2},
    "1e-4": {"tolerance": 1e-4},
    "one-epoch": {"epochs": 1},
    "adam": {"epochs": 5},
    "small": {"epochs": 20},
}


def parse() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, [*EXACT, *NOISY]
    add("--part", choices=["noisy", "exact"], help="default: both")
    add("--problems", nargs="+", choices=names, default=names, help="default: all")
    add("--skip-held-out", action="store_true", help="for use while tuning")
    add("--datasets", type=int, default=200, help="for each noisy problem and noise; default: 200")
    add("--seeds", type=int, default=1, help="for each noise-free problem and stage; default: 1")
    add("--noises", nargs="+", choices=CORRELATIONS, default=list(CORRELATIONS))
    add("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    add("--posteriors", nargs="+", choices=POSTERIORS, default=["default"], help="if noisy")
    add("--network", action="store_true", help="insist on the network, in place of the default")
    add("--results", type=Path, metavar="FILE", help="append JSON lines, and skip those present")
    add("--table-only", action="store_true", help="print what is in --results, and fit nothing")
    options = parser.parse_args()
    if options.table_only and not (options.results and options.results.exists()):
        parser.error("--table-only needs an existing --results file")
    part = {"noisy": NOISY, "exact": EXACT, None: names}[options.part]
    skipped = HELD_OUT if options.skip_held_out else set()
    options.problems = [name for name in options.problems if name in part and name not in skipped]
    return options


def measure(case: Case, posterior: Any) -> Row:
    """Scores of each field and parameter, and the seconds that the queries took."""
    points, scores, seconds = case.domain.sample(200, np.random.default_rng(1)), [], 0.0
    for quantity, formula in case.truth.items():
        start, is_field = time.perf_counter(), not quantity.is_Symbol
        law = posterior.distribution(quantity, points if is_field else None)
        seconds += time.perf_counter() - start
        truth = case.values(quantity, points) if is_field else np.array(float(formula))
        size, (low, high) = truth.std() if is_field else abs(truth), central_interval(law, 0.95)
        scores.append(
            {
                "quantity": quantity.name,
                "kind": "field" if is_field else "parameter",
                "coverage": pq.metrics.coverage(truth, law),
                "width": pq.metrics.rmse(low, high) / 2 / size,
                "error": pq.metrics.rmse(truth, np.asarray(law.mean())) / size,
                "crps": pq.metrics.crps(truth, law) / size,
            }
        )
    return {"scores": scores, "seconds": seconds}


def attempt(work: Callable[..., Row], *arguments: Any) -> Row:
    """One failure must not end a study of hours, nor vanish from its tables."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pq.ConvergenceWarning)
        try:
            row = work(*arguments)
        except Exception as error:
            return {"failure": f"{type(error).__name__}: {error}"[:500]}
    return row | {
        "warnings": [str(w.message) for w in caught if w.category is pq.ConvergenceWarning]
    }


def fit_exact(case: Case, stage: str, seed: int, insist: bool) -> Row:
    start = time.perf_counter()
    network = pq.layers.MLP([3]) if stage == "small" else pq.layers.MLP() if insist else None
    model = pq.PINN(case.problem({}), network=network, seed=seed)
    if stage == "adam":
        model.compile(optimizer="adam")
    model.fit(verbose=0, **STAGES[stage])
    seconds, row, report = time.perf_counter() - start, measure(case, model), model.report()
    for score in row["scores"]:
        score["estimated"] = report.estimated_error[score["quantity"]]
    outcome = {"converged": bool(report.converged), "method": report.method}
    return row | {"seconds": seconds + row["seconds"]} | outcome


def exact_study(options: argparse.Namespace, done: set[tuple]) -> Iterator[Row]:
    for seed in range(options.seeds):
        for name in filter(EXACT.__contains__, options.problems):
            for stage in options.stages:
                if (key := (name, stage, seed, "default")) not in done:
                    row = attempt(fit_exact, EXACT[name](), stage, seed, options.network)
                    yield dict(zip(KEY, key, strict=True)) | row


class Refitter:
    """One problem's model, fitted to one data set after another."""

    def __init__(self, name: str, insist: bool) -> None:
        self.name, self.case, self.insist = name, NOISY[name](), insist
        self.model: pq.PINN | None = None

    def fit(self, noise: str, index: int) -> Row:
        model, self.model = self.model, None  # a model that raises is not used again
        if model is None:
            problem = self.case.problem(self.case.readings(f"{self.name} first"))
            model = pq.PINN(problem, pq.layers.MLP() if self.insist else None, seed=0)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pq.ConvergenceWarning)
                model.fit(verbose=0)
            measure(self.case, model)
        readings = self.case.readings(f"{self.name} {noise} {index}", CORRELATIONS[noise])
        start = time.perf_counter()
        for term, values in readings.items():
            model.update(term, values)
        epochs = len(model.fit(verbose=0).epoch)
        seconds, report, self.model = time.perf_counter() - start, model.report(), model
        return {
            "seconds": seconds,
            "epochs": epochs,
            "converged": bool(report.converged),
            "correlation": {term: float(value) for term, value in report.correlation.items()},
        }

    def score(self, kind: str, seed: int, fit: Row) -> Row:
        assert self.model is not None
        start = time.perf_counter()
        posterior = POSTERIORS[kind](self.model, seed)
        seconds, row = time.perf_counter() - start, measure(self.case, posterior)
        return row | {"seconds": fit["seconds"] + seconds + row["seconds"]}


def noisy_study(options: argparse.Namespace, done: set[tuple]) -> Iterator[Row]:
    refitters = [Refitter(name, options.network) for name in options.problems if name in NOISY]
    runs = [(r, n) for r in refitters for n in options.noises if r.case.has_series or n != "ar1"]
    for index in range(options.datasets):  # outermost, so a stopped study is still balanced
        for refitter, noise in runs:
            keys = [(refitter.name, noise, index, kind) for kind in options.posteriors]
            keys = [key for key in keys if key not in done]
            fit = attempt(refitter.fit, noise, index) if keys else {}
            for key in keys:
                row = {} if "failure" in fit else attempt(refitter.score, key[3], index, fit)
                warned = fit.get("warnings", []) + row.get("warnings", [])
                yield dict(zip(KEY, key, strict=True)) | fit | row | {"warnings": warned}


def summary(group: pd.DataFrame) -> Row:
    """A NaN score stays visible: means are NumPy's, which do not skip it."""
    squares = group.assign(width=group.width**2, error=group.error**2)
    squares = squares.groupby(["problem", "quantity"])[["width", "error"]].mean()
    fits = group.drop_duplicates(list(KEY))
    return {
        "fits": len(fits),
        "coverage": group.coverage.to_numpy().mean(),
        "width/error": np.median(np.sqrt(squares.width / squares.error)),
        "crps": group.crps.to_numpy().mean(),
        "converged": fits.converged.mean(),
        "warned": fits.warnings.map(bool).mean(),
        "seconds": fits.seconds.median(),
    }


def exact_summary(group: pd.DataFrame) -> Row:
    tolerance = STAGES[group.setting.iloc[0]].get("tolerance", np.nan)
    ratio, row = group.estimated / group.error, summary(group)
    return {name: row[name] for name in ("fits", "coverage", "converged", "seconds")} | {
        "least coverage": group.coverage.min(),
        "width/error": np.median(group.width / group.error),
        "error": group.error.median(),
        "estimated/true, least": ratio.min(),
        "most": ratio.max(),
        "error/tolerance if converged": group.error[group.converged].max() / tolerance,
    }


def show(title: str, frame: pd.DataFrame, keys: list[str], summarise: Callable[..., Row]) -> None:
    rows = [dict(zip(keys, k, strict=True)) | summarise(group) for k, group in frame.groupby(keys)]
    if rows:
        table = pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format, na_rep="-")
        print(f"\n{title}\n{table}")


def print_tables(rows: list[Row]) -> None:
    frame = pd.DataFrame([row | score for row in rows for score in row.get("scores", [])])
    if len(frame):
        exact, held = frame.problem.isin(EXACT), frame.problem.isin(HELD_OUT)
        frame["problem"] += np.where(held, "*", "")
        frame["problems"] = np.where(held, "held out", "tuning")
        pooled = pd.concat([frame, frame.assign(problems="all")], ignore_index=True)
        both, keys = np.tile(exact, 2), ["posterior", "setting"]
        show("Noise-free (* held out)", frame[exact], ["problem", "setting"], exact_summary)
        show("Noise-free, pooled", pooled[both], ["problems", "setting"], exact_summary)
        show("Noisy (* held out)", frame[~exact], [*keys, "problem", "quantity"], summary)
        show("Noisy, pooled", pooled[~both], [*keys, "problems", "kind"], summary)
    failures = [row for row in rows if "failure" in row]
    print(f"\n{len(failures)} of {len(rows)} failed")
    for row in failures:
        print(*(row[name] for name in KEY), row["failure"])


def main() -> None:
    options = parse()
    path = options.results
    lines = path.read_text().splitlines() if path and path.exists() else []
    rows = [json.loads(line) for line in lines if line]
    done = {tuple(row[name] for name in KEY) for row in rows}
    for study in () if options.table_only else (exact_study, noisy_study):
        for row in study(options, done):
            rows.append(row)
            outcome = row.get("failure") or f"{row['seconds']:.2f} s"
            print(*(row[name] for name in KEY), outcome, file=sys.stderr, flush=True)
            if path:
                with path.open("a") as file:
                    file.write(json.dumps(row) + "\n")
    print_tables([row for row in rows if row["problem"] in options.problems])


if __name__ == "__main__":
    main()
