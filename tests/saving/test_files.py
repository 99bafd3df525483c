import inspect
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from keras.src.saving.serialization_lib import ObjectSharingScope

import keras_pinn_uq as pq
from keras_pinn_uq.saving.archive import FORMAT_VERSION
from tests.saving import models
from tests.saving.c_api import run_signature
from tests.saving.models import POINTS, a, decay, moments, u, x

ROOT = Path(__file__).parents[2]
KINDS = ["mixed", "own_network", "published"]
pytestmark = pytest.mark.filterwarnings("ignore::keras_pinn_uq.ExtrapolationWarning")


def python(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def fitted():
    return {kind: getattr(models, kind)() for kind in KINDS}


@pytest.fixture(scope="module")
def folder(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for kind, model in fitted.items():
        model.save(folder / f"{kind}.keras")
    return folder


@pytest.fixture(scope="module")
def exports(fitted, folder):
    for kind, model in fitted.items():
        model.export(folder / kind / "1", outputs={"Flux": -a * u.diff(x), "rate": a})
    return folder


def test_a_new_process_gets_the_same_distributions(fitted, folder):
    code = """
import sys, keras, numpy as np, keras_pinn_uq
from tests.saving.models import moments
for path in sys.argv[1:]:
    model = keras.saving.load_model(path)
    np.savez(path + ".npz", report=str(model.report()), **moments(model))
"""
    python(code, *(folder / f"{kind}.keras" for kind in KINDS))
    for kind, model in fitted.items():
        loaded = np.load(folder / f"{kind}.keras.npz")
        assert str(loaded["report"]) == str(model.report())
        for name, expected in moments(model).items():
            np.testing.assert_allclose(loaded[name], expected, rtol=1e-9, atol=1e-14, err_msg=name)


def test_the_export_needs_tensorflow_alone_and_gives_the_same(fitted, exports):
    code = """
import sys
sys.modules.update(dict.fromkeys(["keras_pinn_uq", "tensorflow_probability", "sympy"]))
import numpy as np, tensorflow as tf
points = {"θ": tf.constant(np.linspace(0, 1.2, 7))}
for path in sys.argv[1:]:
    signatures, found = tf.saved_model.load(path).signatures, {}
    for key, signature in signatures.items():
        extra = {"probability": tf.constant([0.9], "float64")} if key == "quantile" else {}
        found |= {f"{key}.{name}": value for name, value in signature(**points, **extra).items()}
    for count in (0, 1, 2500):
        many = signatures["serving_default"](**{"θ": tf.constant(np.linspace(0, 1, count))})
        found[f"many{count}"] = many["ux_stddev"]
    np.savez(path + ".npz", **found)
"""
    python(code, *(exports / kind / "1" for kind in KINDS))
    for kind, model in fitted.items():
        served = np.load(exports / kind / "1.npz")

        def same(key, expected, served=served):
            np.testing.assert_allclose(served[key], expected, rtol=1e-6, atol=1e-12, err_msg=key)

        fields = {name: name for name in model.problem.fields}
        for name, quantity in (fields | {"Flux": -a * u.diff(x), "rate": a}).items():
            law = model.distribution(quantity, POINTS)
            same(f"serving_default.{name}", law.mean())
            same(f"serving_default.{name}_stddev", law.stddev())
            same(f"quantile.{name}", law.quantile(np.float64(0.9)))
        for name, term in model.problem.terms.items():
            parts = model.uncertainty(name, POINTS)
            same(f"uncertainty.{name}_aleatoric", parts.aleatoric)
            same(f"uncertainty.{name}_epistemic", parts.epistemic)
            if term.readings is not None:
                same(f"quantile.{name}", model.distribution(name, POINTS).quantile(np.float64(0.9)))
        if kind != "own_network":
            same("evidence.config_beta", model.evidence("config", POINTS).beta)
        same("mean.ux", model.predict(POINTS)["ux"])
        np.testing.assert_array_equal(served["serving_default.outside_domain"], POINTS["θ"] > 1)
        for count in (0, 1, 2500):
            same(f"many{count}", model.distribution(u, {x: np.linspace(0, 1, count)}).stddev())


def test_the_export_runs_through_the_c_api_that_tf_serving_is_built_on(fitted, exports):
    served = run_signature(exports / "mixed" / "1", "serving_default", POINTS, "ux_stddev")
    np.testing.assert_allclose(served, fitted["mixed"].distribution(u, POINTS).stddev(), 1e-6)


def test_long_records_are_arrays_and_come_back_whole(fitted, folder):
    with zipfile.ZipFile(folder / "mixed.keras") as file:
        terms = json.loads(file.read("config.json"))["config"]["problem"]["terms"]
    assert max(len(term["readings"]["values"]) for term in terms if "readings" in term) < 300
    loaded = keras.saving.load_model(folder / "mixed.keras").problem.terms["known"].readings
    original = fitted["mixed"].problem.terms["known"].readings
    np.testing.assert_array_equal(loaded.values, original.values)
    np.testing.assert_array_equal(loaded.scale, original.scale)
    with pytest.raises(ValueError, match=r"sample.*known"):
        pq.PINN.from_config(fitted["mixed"].get_config()).fit()


def test_the_posterior_follows_the_weights(folder):
    model = keras.saving.load_model(folder / "own_network.keras")
    weights, before = model.get_weights(), moments(model)["ux"]
    bias = model.networks[0].weights[-1]
    bias.assign(bias + 0.5)
    assert (moments(model)["ux"][1] > 5 * before[1]).all()
    assert not model.report().converged
    model.set_weights(weights)
    np.testing.assert_allclose(moments(model)["ux"], before, rtol=1e-6)


def test_unix_time_is_never_rounded(tmp_path):
    span = pq.Box({x: (1e9, 1e9 + 1)})
    terms = {"rise": pq.Equation(u.diff(x), 1), "start": pq.Equation(u, 0, on=span.at(x, 1e9))}
    model = pq.PINN(pq.Problem(span, terms), seed=0)
    model.fit(verbose=0)
    model.export(tmp_path / "1")
    serve = tf.saved_model.load(tmp_path / "1").signatures["serving_default"]
    np.testing.assert_allclose(serve(**{"θ": tf.constant([1e9 + 0.5], "float64")})["ux"], 0.5, 1e-3)


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (
            lambda: pq.PINN(
                decay(equation=pq.Residual(lambda *given: models.decay_residual(*given)))
            ),
            "register",
        ),
        (lambda: pq.PINN(decay(prior=tfp.distributions.Pareto(2.0, 0.5))), "Use one of"),
        (
            lambda: pq.PINN(
                decay(),
                keras.Sequential(
                    [keras.Input((1,)), keras.layers.Dense(1), keras.layers.Lambda(lambda v: 2 * v)]
                ),
            ),
            "Lambda",
        ),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_earlier_file_stays(make, remedy, tmp_path):
    (tmp_path / "model.keras").write_text("earlier")
    with pytest.raises(ValueError, match=remedy):
        make().save(tmp_path / "model.keras")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f'"format": {FORMAT_VERSION}', '"format": 99', "format version 99"),
        ('["Add"', '["__import__"', "unknown operation"),
        ('"terms"', '"other"', "damaged"),
        ('"region": "Box"', '"region": "os.system"', "unknown region"),
    ],
)
def test_an_altered_file_gets_a_clear_error(folder, tmp_path, old, new, message):
    altered = tmp_path / "altered.keras"
    with zipfile.ZipFile(folder / "published.keras") as source, zipfile.ZipFile(altered, "w") as to:
        for name in source.namelist():
            data = source.read(name)
            to.writestr(
                name, data.replace(old.encode(), new.encode()) if "config" in name else data
            )
    with pytest.raises(ValueError, match=message):
        keras.saving.load_model(altered)


def test_likelihoods_that_keras_took_for_one_stay_apart(fitted):
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(fitted["mixed"])))
    for term in config["config"]["problem"]["terms"]:
        term.get("likelihood", {})["shared_object_id"] = 1
    with ObjectSharingScope():
        terms = keras.saving.deserialize_keras_object(config).problem.terms
    kinds = [type(terms[name].likelihood).__name__ for name in ("robust", "own", "square")]
    assert kinds == ["StudentT", "Custom", "SquaredError"]


def test_a_truncated_file_is_refused(folder, tmp_path):
    (tmp_path / "cut.keras").write_bytes((folder / "published.keras").read_bytes()[:5000])
    with pytest.raises(ValueError, match="zip"):
        keras.saving.load_model(tmp_path / "cut.keras")


REQUIRED = {
    "MLP": ([3, 2],),
    "Custom": (tfp.distributions.Laplace(0.0, 2.0),),
    "NegativeLogLikelihood": (models.decay_residual,),
} | dict.fromkeys(["Predictive", "CRPS", "Coverage", "NLL", "RMSE"], (pq.losses.GaussianNLL(),))


def public_classes():
    for module in (pq.layers, pq.losses, pq.likelihoods, pq.metrics, pq.optimizers):
        for name, kind in inspect.getmembers(module, inspect.isclass):
            ours = kind.__module__.startswith(module.__name__)
            if ours and not name.startswith("_") and name not in ("Likelihood", "DistributionLoss"):
                yield kind


@pytest.mark.parametrize("kind", list(public_classes()), ids=lambda kind: kind.__name__)
def test_every_public_class_round_trips(kind):
    instance = kind(*REQUIRED.get(kind.__name__, ()))
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(instance)))
    copy = keras.saving.deserialize_keras_object(config, safe_mode=True)
    assert type(copy) is kind
    assert copy.get_config() == instance.get_config()


def test_a_plain_keras_model_with_our_layers_exports(tmp_path):
    layers = [pq.layers.MLP([4], 3), pq.layers.SigmaNetwork((3,)), pq.layers.NormalInverseGamma()]
    network, inputs = keras.Sequential([keras.Input((2,)), *layers]), np.eye(2, dtype="float32")
    expected = network(inputs)
    network.export(tmp_path / "1", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "1")
    np.testing.assert_allclose(loaded.serve(inputs), expected, 1e-5)
