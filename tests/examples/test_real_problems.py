"""The short examples, run for one epoch. Their accuracy is the benchmark's business."""

import importlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def as_a_script(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def logger_file(as_a_script):
    """A line source in ground of 2 W/mK, behind 0.1 mK/W."""
    seconds = np.linspace(36_000, 300_000, 45)
    rise = (np.log(4 * 2 / 2.3e6 * seconds / 0.0665**2) - np.euler_gamma) / (4 * np.pi * 2)
    fluid = np.random.default_rng(0).normal(11.7 + 47.94 * (rise + 0.1), 0.03)
    rows = "".join(f"{t:.0f};{value:.3f};7191.0\n" for t, value in zip(seconds, fluid, strict=True))
    Path("log.csv").write_text("t [s];Tf [degC];P [W]\n" + rows.replace(".", ","))
    # A daily wave in a bed of 0.08 m²/d, logged each hour.
    days, depths = np.arange(25)[:, None] / 24, np.arange(5) / 10 * (np.pi / 0.08) ** 0.5
    waves = 15 + 2 * np.exp(-depths) * np.sin(2 * np.pi * days - depths)
    logs = pd.DataFrame(waves, pd.date_range("2020-06-01", periods=25, freq="h"))
    for name, columns in (("river.csv", [0]), ("bed.csv", [1, 2, 3, 4])):
        logs[columns].add_prefix("T").to_csv(name, date_format="%y/%m/%d %H:%M")


@pytest.mark.filterwarnings("ignore::keras_pinn_uq.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("four_holes", [], r"^holes +\d"),
        ("cavity", [], r"^p +\d"),
        ("allen_cahn", [], r"^allen_cahn +\d"),
        ("kdv", [], r"^kdv +\d"),
        ("borehole", ["log.csv", "--independent"], r"^lambda +\d.*\nR_b +\d"),
        ("epidemic", [], r"(?s)^Converged.*peak: 2\d\d,\d+ to [23]\d\d,\d+ \(true: 257,"),
        ("riverbed", ["river.csv", "bed.csv"], r"(?s)^Converged.*^diffusivity +0\.0(79|80)"),
        ("conductivity_field", [], r"(?s)Simulating 200.*^k: relative L2 error \d.*coverage"),
    ],
)
def test_an_example_reports_and_draws(name, arguments, expected, logger_file, capsys):
    importlib.import_module(name).main([*arguments, "--epochs", "1", "--figure", "drawn.png"])
    assert re.search(expected, capsys.readouterr().out, re.MULTILINE)
    assert np.ptp(imread("drawn.png")[..., :3], axis=-1).mean() > 0.005  # colour, not bare axes


@pytest.mark.parametrize(
    "content",
    [
        "t [s];T [°C]\r\n60;12,5\r\n120;13\r\n".encode("cp1252"),
        b"t;T;;\n60;12,5;;\n;;;\n120;13;;\n",
        b"t;T\n60;12,5;\n120;13;\n",
        b"60;12,5\n120;13\n",
        b"60;12,5;pump on\n120;13\n",
    ],
)
def test_a_loggers_habits_change_nothing(content):
    Path("log.csv").write_bytes(content)
    log = importlib.import_module("borehole").read("log.csv")
    np.testing.assert_array_equal(log, [[60, 12.5], [120, 13]])


@pytest.mark.parametrize(
    "text",
    ["t;T\n1.200;13\n", "n;t;T\n1;600;13\n", "t,T\n60,12.5\n", "t;T\n60;warm\n", "t;T\n", ""],
)
def test_the_borehole_refuses_another_format(text):
    Path("log.csv").write_text(text)
    with pytest.raises(SystemExit, match=r"error: log\.csv: "):
        importlib.import_module("borehole").main(["log.csv"])


@pytest.mark.parametrize(
    "option", ["--epochs=0", "--tolerance=nan", "--figure=missing/a.png", "--figure=a.txt"]
)
def test_a_bad_option_is_refused_before_the_fit(option, capsys):
    with pytest.raises(SystemExit):
        importlib.import_module("kdv").main([option])
    assert f"argument {option.split('=')[0]}" in capsys.readouterr().err
