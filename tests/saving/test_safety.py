"""Files and exports when something goes wrong."""

import json
import os
import stat
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
from tensorflow.python.saved_model import fingerprinting_utils
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import keras_pinn_uq as pq
from keras_pinn_uq.saving import serving
from keras_pinn_uq.saving.atomic import replacing_folder
from tests.saving import models


def decay(rate=1, name="x", seed=0):
    x = sp.Symbol(name)
    u, line = sp.Function("u")(x), pq.Box({x: (0, 1)})
    terms = {"decay": pq.Equation(u.diff(x), -rate * u), "at": pq.Equation(u, 1, on=line.at(x, 0))}
    return pq.PINN(pq.Problem(line, terms), seed=seed)


@pytest.fixture(scope="module")
def model():
    model = decay()
    model.fit(verbose=0)
    return model


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    model.export(folder := tmp_path_factory.mktemp("versions") / "1")
    return folder


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize(("rate", "converged"), [(1, True), (1.01, False), (5, False)])
def test_loaded_weights_are_converged_only_on_their_own_problem(model, tmp_path, rate, converged):
    model.save_weights(tmp_path / "a.weights.h5")
    other = decay(rate, seed=1)
    other.load_weights(tmp_path / "a.weights.h5")
    assert other.report().converged == converged
    other.fit(verbose=0)
    assert other.predict([1])["u"] == pytest.approx(np.exp(-rate), abs=1e-3)


def test_a_failed_export_leaves_the_earlier_one(model, exported, monkeypatch):
    def fail(file, inputs):
        assert [name for name in os.listdir(exported.parent) if name.isdigit()] == ["1"]
        raise OSError("the disk is full")

    before = contents(exported.parent)
    monkeypatch.setattr(serving, "_name_inputs", fail)
    with pytest.raises(OSError, match="full"):
        model.export(exported)
    assert contents(exported.parent) == before


@pytest.mark.parametrize("foreign", [[], ["notes"]])
@pytest.mark.parametrize("failing", [0, 1, None])
def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, foreign, failing):
    (folder := tmp_path / "1").mkdir(0o750)
    for name in ["graph", "data", *foreign]:
        (folder / name).write_text("old")
    calls, rename = iter(range(99)), Path.rename

    def fragile(source, target):
        if next(calls) == failing:
            raise OSError("interrupted")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fragile)
    try:
        with replacing_folder(folder, ["graph", "data"]) as new:
            for name in ("graph", "data"):
                (new / name).write_text("new")
    except OSError:
        assert failing is not None
    expected = dict.fromkeys(["graph", "data"], "new" if failing is None else "old")
    found = {path.name: path.read_text() for path in folder.iterdir()}
    assert found == expected | dict.fromkeys(foreign, "old")
    assert (os.listdir(tmp_path), stat.S_IMODE(folder.stat().st_mode)) == (["1"], 0o750)


def test_the_fingerprint_is_that_of_the_final_graph(exported, tmp_path):
    (exported / "fingerprint.pb").copy(tmp_path / "fingerprint.pb")
    stored = tf.saved_model.experimental.read_fingerprint(str(tmp_path))
    exported.copy(tmp_path / "again")
    fingerprinting_utils.write_fingerprint(str(tmp_path / "again"))
    fresh = tf.saved_model.experimental.read_fingerprint(str(tmp_path / "again"))
    assert stored.singleprint() == fresh.singleprint()
    assert stored.saved_model_checksum == fresh.saved_model_checksum


def test_each_signature_has_a_warm_up_request_that_runs(exported):
    loaded, seen = tf.saved_model.load(exported), set()
    for record in tf.data.TFRecordDataset(exported / "assets.extra/tf_serving_warmup_requests"):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(t)) for name, t in request.inputs.items()}
        seen.add(key := request.model_spec.signature_name)
        found = loaded.signatures[key](**inputs)["u"]
        np.testing.assert_allclose(found, np.exp(-inputs["x"]), 1e-3)
    assert seen == set(loaded.signatures)


@pytest.mark.parametrize("name", ["lambda", "x²", r"\xi"])
def test_any_name_serves_and_no_nan_is_inside(name, tmp_path):
    (model := decay(name=name)).export(tmp_path)
    serve = tf.saved_model.load(tmp_path).signatures["serving_default"]
    found = serve(**{name: tf.constant([0.5, np.nan, np.inf], "float64")})
    assert found["outside_domain"].numpy().tolist() == [False, True, True]
    assert float(found["u"][0]) == pytest.approx(model.predict([0.5])["u"][0])


@pytest.mark.parametrize(
    ("change", "limit"),
    [
        (lambda c: c["networks"][0][1]["config"].update(hidden=[2] * 100_000), "layers"),
        (lambda c: c["networks"][0][1]["config"].update(hidden=[10**5] * 2), "weights"),
        (lambda c: c["networks"].extend(c["networks"] * 2000), "networks"),
        (lambda c: c["problem"]["terms"].extend(c["problem"]["terms"] * 2000), "terms"),
    ],
)
def test_a_small_file_cannot_ask_for_a_huge_model(model, tmp_path, change, limit):
    model.save(tmp_path / "a.keras")
    with (
        zipfile.ZipFile(tmp_path / "a.keras") as a,
        zipfile.ZipFile(tmp_path / "b.keras", "w") as b,
    ):
        change((config := json.loads(a.read("config.json")))["config"])
        for name in a.namelist():
            b.writestr(name, json.dumps(config) if name == "config.json" else a.read(name))
    with pytest.raises(ValueError, match=f"limit of .* {limit}"):
        keras.saving.load_model(tmp_path / "b.keras")


def test_a_changed_weight_is_noticed(model, tmp_path):
    model.save(path := tmp_path / "a.keras")
    data, weight = path.read_bytes(), model.networks[0].weights[-2].numpy()[0].tobytes()
    assert data.count(weight) == 1
    path.write_bytes(data.replace(weight, np.float64(0.5).tobytes()))
    with pytest.raises((ValueError, zipfile.BadZipFile)):
        keras.saving.load_model(path)


@pytest.mark.parametrize("name", ["a.keras", "a.weights.h5"])
def test_saving_over_a_file_keeps_its_mode(model, tmp_path, name):
    (path := tmp_path / name).touch(0o600)
    (model.save if name == "a.keras" else model.save_weights)(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.stat().st_size


def test_weights_that_do_not_fit_change_nothing(model, tmp_path):
    pq.PINN(models.decay(), seed=1).save_weights(tmp_path / "a.weights.h5")
    before = model.get_weights()
    with pytest.raises(ValueError, match="unchanged"):
        model.load_weights(tmp_path / "a.weights.h5")
    np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.parametrize("key", ["clock", "networks", "seed", "problem"])
def test_a_damaged_configuration_is_called_that(model, key):
    with pytest.raises(ValueError, match="damaged"):
        pq.PINN.from_config(model.get_config() | {key: []})
