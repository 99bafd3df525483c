"""The committed exports, read as a server would read them."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tests.saving.c_api import run_signature

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "saved_models"
POISSON = [f"poisson_{shape}" for shape in ("homoscedastic", "linear", "periodic")]
# Each model's coordinates, and the most that its rms error and rms 95% half-width may be.
MODELS = {
    "burgers": ({"x": (-1, 1), "t": (0, 1)}, 0.01, 0.02),
    "laplace": ({"x": (0, 1), "y": (0, 1)}, 0.002, 0.005),
} | dict.fromkeys(POISSON, ({"x": (-1, 1)}, 0.1, 0.2))
POINTS = {"x": np.array([-0.5, 0.5]), "t": np.array([0.25, 0.25])}


@pytest.fixture
def truths(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    exact, poisson = map(importlib.import_module, ("papers.exact", "uq_pinn"))
    found = {"burgers": exact.burgers, "laplace": exact.laplace}
    return found | dict.fromkeys(POISSON, poisson.solution)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("name", MODELS)
def test_the_true_solution_lies_within_the_band(name, truths):
    axes, most_error, most_width = MODELS[name]
    rng = np.random.default_rng(0)
    points = {axis: rng.uniform(*ends, 1000) for axis, ends in axes.items()}
    loaded, truth = tf.saved_model.load(FOLDER / name / "1"), truths[name](**points)

    def serve(key, **more):
        inputs = {k: tf.constant(v, "float64") for k, v in (points | more).items()}
        return loaded.signatures[key](**inputs)["u"].numpy()

    low, high = (serve("quantile", probability=[p]) for p in (0.025, 0.975))
    assert rms(serve("serving_default") - truth) < most_error
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert rms(high - low) / 2 < most_width


def test_the_config_lists_every_model_and_they_stay_small():
    listed = re.findall(r'name: "(\w+)"\s+base_path: "/models/\1"', config_text())
    assert sorted(listed) == sorted(p.parts[-3] for p in FOLDER.glob("*/1/saved_model.pb"))
    assert sorted(listed) == sorted(MODELS)
    assert sum(p.stat().st_size for p in FOLDER.glob("*/1/**/*") if p.is_file()) < 5e6


def config_text():
    return (FOLDER / "models.config").read_text()


def test_saved_model_cli_runs_a_model(truths, tmp_path):
    np.savez(tmp_path / "points.npz", **POINTS)
    command = [sys.executable, "-m", "tensorflow.python.tools.saved_model_cli", "run"]
    command += ["--dir", str(FOLDER / "burgers" / "1"), "--tag_set", "serve"]
    command += ["--signature_def", "serving_default", "--outdir", "."]
    command += ["--inputs", "x=points.npz[x];t=points.npz[t]"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    np.testing.assert_allclose(np.load(tmp_path / "u.npy"), truths["burgers"](**POINTS), atol=0.01)


def test_tf_servings_own_messages_fit_the_config_and_the_signature(truths):
    configs = text_format.Parse(config_text(), ModelServerConfig()).model_config_list.config
    request = PredictRequest(model_spec={"name": "burgers", "signature_name": "serving_default"})
    for name, values in POINTS.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
    request = PredictRequest.FromString(request.SerializeToString())

    (path,) = (c.base_path for c in configs if c.name == request.model_spec.name)
    folder, key = FOLDER / Path(path).name / "1", request.model_spec.signature_name
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    declared = saved.meta_graphs[0].signature_def[key].inputs
    assert {n: t.dtype for n, t in declared.items()} == {
        n: t.dtype for n, t in request.inputs.items()
    }
    inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
    served = run_signature(folder, key, inputs, "u")
    np.testing.assert_allclose(served, truths["burgers"](**POINTS), atol=0.01)
