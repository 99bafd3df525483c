"""The papers' examples in quick mode, their exact solutions, and plain evidential regression."""

import importlib
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def as_a_script(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "published", "fits", "figures"),
    [("pinn_der", "PINN-DER, published +0.669", 3, 10), ("uq_pinn", "split +0.0485", 4, 8)],
)
def test_quick_mode_prints_the_table_and_draws_the_figures(name, published, fits, figures, capsys):
    main = importlib.import_module(name).main
    main(["--quick", "--results", "fits.jsonl"])
    output = capsys.readouterr().out
    assert re.search(published, output)
    rows = [json.loads(line) for line in Path("fits.jsonl").read_text().splitlines()]
    assert len({row["method"] for row in rows}) == len(rows) == fits
    assert np.isfinite([v for row in rows for v in row.values() if isinstance(v, float)]).all()
    # Quick fits are unfinished, but the default's is the best of them, and its band holds.
    errors = [row.get("interior_rmse", row.get("mean_residual")) for row in rows]
    assert errors[-1] == min(errors) > 0
    assert rows[-1]["coverage"] > 0.8
    assert len(list(Path("figures").glob("*.png"))) == figures
    main(["--quick", "--results", "fits.jsonl", "--table-only"])
    assert capsys.readouterr().out == output[output.index("\nQuick mode") :]


def test_a_stopped_study_goes_on_where_it_was():
    study, calls = importlib.import_module("papers.study"), []

    def fit(case, method, seed, quick):
        calls.append(f"{case}{seed}")
        if len(calls) == 3:
            raise KeyboardInterrupt
        return {"seconds": 1.0}, list

    def run(*extra):
        arguments = ["--results", "fits.jsonl", *extra]
        return study.run(study.parse(arguments, "", ["a", "b"], ["default"], 2, "a"), fit)

    with pytest.raises(KeyboardInterrupt):
        run()
    assert len(run("--table-only")) == 2
    assert len(run()) == 4
    assert calls == ["a0", "b0", "a1", "a1", "b1"]
    assert len(run("--quick")) == 1  # quick fits never mix with full ones
    Path("fits.jsonl").write_text("x,y\n")
    with pytest.raises(SystemExit, match="line 1"):
        run()


def test_exact_solutions():
    exact = importlib.import_module("papers.exact")
    x, y = np.random.default_rng(0).uniform(0.05, 0.9, (2, 50))
    k = np.pi * np.arange(1, 200, 2)[:, None]
    series = np.sum(4 / k * np.sin(k * x) * np.sinh(k * y) / np.sinh(k), axis=0)
    np.testing.assert_allclose(exact.laplace(x, y), series, atol=1e-12)
    np.testing.assert_allclose(exact.laplace(x, np.ones(50)), 1)

    h = 1e-4
    u, left, right = (exact.burgers(x + shift, y) for shift in (0, -h, h))
    rate = (exact.burgers(x, y + h) - exact.burgers(x, y - h)) / (2 * h)
    diffusion = 0.01 / np.pi * (left - 2 * u + right) / h**2
    np.testing.assert_allclose(rate + u * (right - left) / (2 * h), diffusion, atol=1e-4)
    np.testing.assert_allclose(exact.burgers(x, 0 * y), -np.sin(np.pi * x))


def test_evidential_regression_finds_the_mean_and_the_noise():
    columns = runpy.run_path(str(EXAMPLES / "evidential_regression.py"))["columns"]
    np.testing.assert_allclose(columns["mean"], columns["true mean"], atol=0.1)
    np.testing.assert_allclose(columns["predictive"], columns["true noise"], rtol=0.35)


def test_pinn_ders_recipe_has_the_papers_error():
    scores = runpy.run_path(str(EXAMPLES / "pinn_der_recipe.py"))["scores"]
    assert 0.185 / 2 < scores["rmse"] < 0.185 * 2


def test_uq_pinns_recipe_finds_the_solution_and_the_noise():
    found = runpy.run_path(str(EXAMPLES / "uq_pinn_recipe.py"))
    np.testing.assert_allclose(found["u"], np.sin(np.pi * found["sites"]), atol=0.15)
    assert np.sqrt(np.mean(np.log(found["sigma"] / found["noise"]) ** 2)) < 0.5
