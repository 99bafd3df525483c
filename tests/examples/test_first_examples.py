"""The examples and the README's snippet, run as a user runs them."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.special import exp1

ROOT = Path(__file__).parents[2]
READINGS = "1 -0.1\n2.5 -0.2\n5 -0.3\n10 -0.4\n"


@pytest.fixture(scope="module")
def pumping():
    return runpy.run_path(str(ROOT / "examples/pumping_test.py"))


def printed(name, output):
    """A parameter's estimate and the ends of its interval."""
    found = re.search(rf"^{name} = ([^ ,]+).* interval (\S+) to (\S+)$", output, re.MULTILINE)
    return [float(number) for number in found.groups()]


def test_burgers_converges():
    assert runpy.run_path(str(ROOT / "examples/burgers.py"))["model"].report().converged


def test_readme_snippet_finds_the_rate():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1], names)
    low, high = names["model"].interval("k")
    assert 0.045 < low < 0.05 < high < 0.055


def test_simulated_test_matches_the_theis_fit(pumping, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pumping["main"]([])
    output = capsys.readouterr().out
    assert "simulating" in output
    # This draw of the noise leaves the truth near the intervals' ends, so use the best fit.
    tables = pumping["simulate"]([25, 80], 600)
    t, drawdown = np.concatenate(list(tables)).T
    r = np.repeat([25, 80], 30)
    best, covariance = curve_fit(
        lambda t, T, S: 600 / (4 * np.pi * T) * exp1(r**2 * S / (4 * T * t)),
        t,
        drawdown,
        [250, 3e-4],
    )
    for name, value, error in zip("TS", best, np.sqrt(np.diag(covariance)), strict=True):
        estimate, low, high = printed(name, output)
        assert estimate == pytest.approx(value, abs=error / 2)
        assert high - low == pytest.approx(2 * 1.96 * error, rel=0.25)
    assert (tmp_path / "pumping_test.png").read_bytes().startswith(b"\x89PNG")


def test_oude_korendijk_matches_the_theis_fit(pumping, tmp_path, capsys):
    if not (reference := os.environ.get("PINN_UQ_REFERENCE_DATA")):
        pytest.skip("PINN_UQ_REFERENCE_DATA is not set")
    files = [f"{reference}/oude_korendijk/piezometer_h{r}.txt" for r in (30, 90)]
    options = ["--distances", "30", "90", "--rate", "788", "--independent", "--figure"]
    pumping["main"]([*files, *options, str(tmp_path / "fit.svg")])
    output = capsys.readouterr().out
    assert printed("T", output)[0] == pytest.approx(462.6, rel=0.0248 / 2)
    assert printed("S", output)[0] == pytest.approx(1.779e-4, rel=0.0939 / 2)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("# minutes, head\n0 0\n" + READINGS, {}),
        ("\ufeff" + READINGS.replace("\n", "\r\n").replace(" ", "\t"), {}),
        (
            "min;m\n" + READINGS.replace(" ", ";").replace(".", ","),
            {"separator": ";", "decimal": ",", "skip_rows": 1},
        ),
        ("Test of well 7, north field\n\ntime head\n" + READINGS, {}),
        (
            "at 12 \udcb0C;;\n" + READINGS.replace(" ", ";").replace("\n", ";\n;;\n"),
            {"separator": ";"},
        ),
    ],
)
def test_files_are_read_as_days_and_drawdown(pumping, tmp_path, text, options):
    (path := tmp_path / "well.txt").write_bytes(text.encode(errors="surrogateescape"))
    table = pumping["read_piezometer"](path, **options)
    np.testing.assert_allclose(table.t * 1440, [1, 2.5, 5, 10])
    np.testing.assert_allclose(table.drawdown, [0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "no line starts with a number"),
        ("2024 test\n" + READINGS, "'test'.*--skip-rows"),
        ("l.5 -0.05\n" + READINGS, "'l.5'"),
        (READINGS.replace(".", ","), "--decimal"),
        (READINGS.replace("\n", " 7\n"), "found 3"),
        (READINGS + "20\n", "reading 5.*missing"),
        (READINGS + "1.200 -0.9\n", "reading 5.*backwards"),
        ("0 -3.2\n" + READINGS, "0 at time 0"),
        (READINGS.replace("-", ""), "negative as the water falls"),
        ("1 -0.1\n", "at least 4"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(pumping, tmp_path, text, cause):
    path = tmp_path / "well.txt"
    if text is not None:
        path.write_text(text)
    with pytest.raises(SystemExit, match=rf"well\.txt: .*{cause}"):
        pumping["main"]([str(path), "--distances", "30", "--rate", "788"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.txt --distances 30", "need --rate"),
        ("a.txt b.txt --distances 30 --rate 788", "one distance per file"),
        ("--rate 0", "positive"),
        ("--figure missing/fit.png", "no folder"),
        ("--figure fit.doc", "image format"),
    ],
)
def test_bad_arguments_fail_before_the_fit(pumping, capsys, arguments, cause):
    with pytest.raises(SystemExit):
        pumping["main"](arguments.split())
    assert cause in capsys.readouterr().err


def test_the_first_run_can_be_read_at_a_glance(tmp_path):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, ROOT / "examples/pumping_test.py"]
    done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) <= 30
    assert done.stdout.count("Fitting") == 1
