"""`PhysicsModel` against steps written by hand, and with each feature of Keras."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_pinn_uq as pq
from keras_pinn_uq.core import chunks
from tests.models.physics.springs import SPAN, model_of, network, readings, spring, truth

T, Y = readings(50)
GRID = np.linspace(0, 2, 21)[:, None]
PLANE = pq.Box({"x": (-1, 1), "t": (0, 1)})


def by_tape(net, function, points, names, training=False, **parameters):
    """The residual from a tape on the network itself."""
    at = dict(zip(names, tf.unstack(tf.constant(points), axis=1), strict=True))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(list(at.values()))
        output = net(tf.stack(list(at.values()), 1), training=training)
        return function(at, {"u": output[:, 0]} | parameters, tape), output


def burgers(at, fields, tape):
    u_x = tape.gradient(fields["u"], at["x"])
    u_t, u_xx = tape.gradient(fields["u"], at["t"]), tape.gradient(u_x, at["x"])
    return u_t + fields["u"] * u_x - fields["nu"] * at["x"] * u_xx


def porous(at, fields, tape):
    flux = fields["u"] ** 2 * tape.gradient(fields["u"], at["x"])
    return tape.gradient(fields["u"], at["t"]) - fields["nu"] * tape.gradient(flux, at["x"])


def rare(at, fields, tape):
    u_t, u_x = tape.gradient(fields["u"], [at["t"], at["x"]])
    return tf.where(at["x"] > 0.97, 9 * tape.gradient(u_t, at["x"]), fields["nu"]) + tf.abs(u_x)


def centred(at, fields, tape):
    return fields["u"] - tf.reduce_mean(fields["u"]) + fields["nu"]


@pytest.mark.parametrize(
    ("function", "activation", "chunk", "merged"),
    [
        (burgers, "tanh", None, True),
        (burgers, "tanh", 1000, True),
        (burgers, "softplus", None, False),
        (porous, "tanh", None, False),
        (rare, "tanh", None, False),
        (centred, "tanh", 1000, False),
    ],
)
def test_a_step_is_the_one_written_by_hand(function, activation, chunk, merged, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk or chunks.CHUNK_BYTES)
    rng, net = (
        np.random.default_rng(0),
        pq.layers.MLP([5, 4], 1, activation, 0, kernel_regularizer="l2"),
    )
    points, x, y = PLANE.sample(701, rng), PLANE.sample(9, rng), rng.normal(size=(9, 1))
    model = pq.PhysicsModel(
        net, PLANE, {"pde": function}, ["u"], points, 0, {"nu": pq.Unknown(0.5)}
    )
    model.compile(
        keras.optimizers.SGD(0.125),
        keras.losses.MeanSquaredError(dtype="float64"),
        residual_weight=0.3,
    )
    weights, nu = rng.uniform(size=9), tf.Variable(np.float64(0.5))
    with tf.GradientTape() as tape:
        physics = tf.reduce_mean(by_tape(net, function, points, "xt", nu=nu)[0] ** 2)
        loss = (
            tf.reduce_mean(weights[:, None] * (net(x) - y) ** 2)
            + 0.3 * physics
            + tf.cast(sum(net.losses), "float64")
        )
    *slopes, by_nu = tape.gradient(loss, [*net.weights, nu])
    expected = [w.numpy() - 0.125 * slope for w, slope in zip(net.weights, slopes, strict=True)]
    logs = model.fit(x, y, sample_weight=weights, verbose=0).history
    assert (logs["loss"][0], logs["pde_loss"][0]) == pytest.approx(
        (float(loss), float(physics)), 1e-5
    )
    for found, wanted in zip(net.get_weights(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-7)
    assert model.parameters()["nu"] == pytest.approx(0.5 - 0.125 * 0.25 * float(by_nu))
    assert bool(model.groups()[0].merged) == merged


def test_an_evidential_spring_is_right_and_survives_files(tmp_path):
    model = model_of(network(head=pq.layers.NormalInverseGamma(1), width=24), points=128)
    loss, (t, y) = pq.losses.EvidentialRegression(), readings(512)
    metrics = [kind(loss) for kind in (pq.metrics.RMSE, pq.metrics.NLL, pq.metrics.CRPS)]
    rate = keras.optimizers.schedules.CosineDecay(1e-2, 8000)
    model.compile(
        keras.optimizers.Adam(rate), loss, metrics=[*metrics, pq.metrics.Coverage(loss, 0.9)]
    )
    model.fit(t, y, batch_size=64, epochs=100, steps_per_epoch=80, verbose=0)
    assert model.parameters()["k"] == pytest.approx(16, rel=0.03)
    np.testing.assert_allclose(model.distribution(GRID).mean(), truth(GRID), atol=0.05)
    scores = model.evaluate(*readings(2000, seed=1), verbose=0, return_dict=True)
    assert scores["coverage"] == pytest.approx(0.9, abs=0.04)
    assert scores["rmse"] == pytest.approx(0.05, rel=0.1)

    model.save(tmp_path / "spring.keras")
    loaded = keras.saving.load_model(tmp_path / "spring.keras")
    assert loaded.evaluate(*readings(2000, seed=1), verbose=0, return_dict=True) == scores
    for each in (model, loaded):
        each.fit(t, y, batch_size=64, epochs=2, verbose=0)
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())
    loaded.export(tmp_path / "1")
    served, points = tf.saved_model.load(tmp_path / "1"), GRID.astype("float32")
    np.testing.assert_allclose(served.serve(points), model.predict(GRID, verbose=0), 1e-4, 1e-6)
    assert float(served.parameters()["k"]) == pytest.approx(model.parameters()["k"])
    upper = model.distribution(GRID).quantile(0.975)
    np.testing.assert_allclose(served.predictive(points)["upper"], upper, atol=1e-5)


def test_our_losses_see_the_residual_in_the_means_place():
    net = network(head=pq.layers.NormalInverseGamma(1, dtype="float64"), dtype="float64")
    loss, model = pq.losses.EvidentialRegression(), model_of(net, points=GRID)
    residual, output = by_tape(net, spring, GRID, "t", k=10)
    model.compile("adam", residual_loss=loss)
    expected = loss(np.zeros(21), tf.concat([residual[:, None], output[:, 1:]], 1))
    assert model.evaluate(verbose=0, return_dict=True)["spring_loss"] == pytest.approx(expected)
    model.compile(
        "adam", residual_loss={"spring": "mae"}, residual_weight=(weight := keras.Variable(1.0))
    )
    for value in (1, 3):
        weight.assign(value)
        assert model.evaluate(verbose=0)[0] == pytest.approx(value * np.abs(residual).mean())


def test_conditions_on_regions_solve_a_problem_with_no_data():
    residuals = {
        "decay": lambda at, fields, tape: tape.gradient(fields["u"], at["t"]) + fields["u"],
        "start": pq.Residual(lambda at, fields, tape: fields["u"] - 1, on=SPAN.at("t", 0)),
    }
    model = pq.PhysicsModel(network(), SPAN, residuals, ["u"], 64, seed=0)
    model.compile(keras.optimizers.Adam(1e-2))
    model.fit(epochs=10, verbose=0)
    assert int(model.optimizer.iterations) == 1000
    np.testing.assert_allclose(model.predict(GRID, verbose=0), np.exp(-GRID), atol=0.02)


@pytest.mark.parametrize("domain", [PLANE, pq.Disc({"x": 0, "t": 0}, 1)])
def test_each_step_has_fresh_points_of_the_domain(domain):
    seen = []

    def spy(at, fields, tape):
        tf.numpy_function(lambda *p: seen.append(np.stack(p, 1)), list(at.values()), [])
        return fields["u"]

    model = pq.PhysicsModel(pq.layers.MLP([3]), domain, {"spy": spy}, ["u"], 50, seed=0)
    model.compile("sgd")  # XLA cannot take the spy, so the step does without
    seen.clear()
    model.fit(steps_per_epoch=3, verbose=0)
    points = np.vstack(seen)
    assert len(np.unique(points, axis=0)) == 150
    assert domain.contains(points).all()


def test_every_form_of_the_data_gives_one_result():
    def weights(*data, **options):
        model = model_of()
        model.compile("adam", "mse")
        model.fit(*data, epochs=2, shuffle=False, verbose=0, **options)
        assert int(model.optimizer.iterations) == 8
        return model.get_weights()[-2]

    table, arrays = pd.DataFrame({"u": Y[:, 0], "t": T[:, 0]}), (T.astype("f4"), Y.astype("f4"))
    expected = weights(T, Y, batch_size=16)
    each_step = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: None)
    for found in (
        weights(table, table.u[::-1], batch_size=16, callbacks=[each_step]),
        weights(tf.data.Dataset.from_tensor_slices(arrays).batch(16)),
    ):
        np.testing.assert_allclose(found, expected, 1e-5)


def test_dropout_normalisation_constraints_and_callbacks_act():
    norm, bounded = keras.layers.BatchNormalization(), keras.constraints.NonNeg()
    net = network(norm, keras.layers.Dropout(0.3), kernel_constraint=bounded)
    model = model_of(net, points=GRID)
    model.compile(keras.optimizers.SGD(0.0), "mse", metrics=["mae"])
    stop = keras.callbacks.EarlyStopping("spring_loss", min_delta=1e9, patience=2)
    logs = model.fit(T, Y, epochs=9, validation_split=0.2, callbacks=[stop], verbose=0).history
    assert len({*logs["spring_loss"]}) == len(logs["val_mae"]) == 3
    assert norm.moving_mean.numpy().any() and norm.trainable
    assert net.layers[0].kernel.numpy().min() == 0
    residual = by_tape(net, spring, GRID.astype("float32"), "t", k=10)[0]
    assert logs["val_spring_loss"][-1] == pytest.approx(np.mean(residual**2), 1e-4)


def test_mixed_precision_takes_steps_of_the_usual_size():
    moves = []
    for policy in ("float32", "mixed_float16"):
        model = model_of(network(dtype=policy))
        model.compile(keras.optimizers.SGD(1e-3), "mse")
        model.fit(T, Y, epochs=40, verbose=0)
        moves.append(model.parameters()["k"] - 10)
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert moves[1] == pytest.approx(moves[0], rel=0.2)


def test_a_subclass_may_add_a_layer_and_a_step_of_its_own():
    class Forced(pq.PhysicsModel):
        def __init__(self):
            super().__init__(network(), SPAN, {"pull": self.pull}, ["u"], 16, seed=0)
            self.force = keras.layers.Dense(1, kernel_initializer="ones")

        def pull(self, at, fields, tape):
            return fields["u"] - self.force(at["t"][:, None])[:, 0]

        def train_step(self, data):
            return super().train_step(data) | {"extra": tf.constant(7.0)}

    (model := Forced()).compile("adam", "mse")
    assert model.train_on_batch(T, Y, return_dict=True)["extra"] == 7
    assert model.force.kernel.numpy() != 1


@keras.saving.register_keras_serializable("tests")
class Damping(keras.Layer):
    def build(self):
        self.rate = self.add_weight(shape=(), initializer="ones")

    def call(self, at, fields, tape):
        return tape.gradient(fields["u"], at["t"]) + self.rate * fields["u"]


def test_layers_and_unregistered_functions_are_saved_and_a_run_resumes(tmp_path):
    def level(at, fields, tape):
        return fields["u"] - 1

    model = pq.PhysicsModel(network(), SPAN, {"a": (layer := Damping()), "b": level}, seed=0)
    model.compile("adam", "mse", jit_compile=False)
    model.fit(
        T,
        {"u": Y},
        batch_size=16,
        epochs=2,
        verbose=0,
        callbacks=[keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")],
    )
    resumed = keras.saving.load_model(tmp_path / "1.keras", custom_objects={"level": level})
    resumed.fit(T, Y, batch_size=16, verbose=0)
    assert layer.rate.numpy() != 1
    np.testing.assert_equal(resumed.get_weights(), model.get_weights())


def test_two_functions_of_one_name_are_not_saved_as_one(tmp_path):
    def make(value):
        def level(at, fields, tape):
            return fields["u"] - value

        return level

    with pytest.raises(ValueError, match=r"Term 'b'.*name of its own"):
        pq.PhysicsModel(network(), SPAN, {"a": make(1), "b": make(2)}).save(tmp_path / "a.keras")


def test_forward_agrees_with_a_tape():
    points = np.random.default_rng(0).uniform(size=(6, 2))
    for activation in ("tanh", "softplus"):
        net = pq.layers.MLP([4], 1, activation, seed=0)
        u, u_t, u_x, u_xx = pq.derivatives.forward(net, points, [(), (1,), (0,), (0, 0)])
        expected = by_tape(net, burgers, points, "xt", nu=1)[0]
        np.testing.assert_allclose((u_t + u * u_x - points[:, :1] * u_xx)[:, 0], expected)


def compiled(model, *arguments, **options):
    model.compile("adam", *arguments, **options)
    return model


def with_head():
    return model_of(network(head=pq.layers.NormalInverseGamma(1)))


STRAY = keras.Variable(1.0, name="stray")
EVIDENTIAL = pq.losses.EvidentialRegression()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: model_of(unknowns={"k": pq.Unknown(1), "c": pq.Unknown(1)}), "'c' is used in no"),
        (lambda: model_of(unknowns={}), "Term 'spring'.*'k'"),
        (lambda: model_of(points=GRID + 1), "outside"),
        (lambda: model_of(points={"sping": 5}), "sping"),
        (lambda: model_of(network(keras.layers.ReLU())), "second derivative"),
        (lambda: model_of(residual=lambda a, f, t: STRAY * f["u"] * f["k"]), "'stray'"),
        (lambda: model_of(residual=pq.Residual(spring, likelihood="any")), "likelihood"),
        (lambda: compiled(model_of(), EVIDENTIAL), "needs 4 columns"),
        (lambda: compiled(model_of(network(head=keras.layers.Dense(4))), EVIDENTIAL), "positive"),
        (lambda: compiled(with_head(), EVIDENTIAL, metrics=["mae"]), "pq.metrics.RMSE"),
        (lambda: compiled(model_of(), residual_weight={"other": 1}), "other"),
        (lambda: compiled(model_of()).fit(T, Y), "`loss`"),
        (lambda: compiled(model_of(), "mse").fit(T, np.where(T > 0.5, np.nan, Y)), "targets.*row"),
        (
            lambda: pq.PhysicsModel(network(), pq.Box({"t": pq.Axis(0, 1, periodic=True)}), {}),
            "periodic",
        ),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        compiled(make())
