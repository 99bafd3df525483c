"""A SavedModel that needs TensorFlow alone."""

import contextlib
import dataclasses
import functools
import keyword
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_probability import distributions as tfd
from tensorflow_serving.apis import prediction_log_pb2

from ..core.arrays import Name, Tensor
from ..core.private import sanitize_arg_name, write_fingerprint
from ..posteriors import Laplace
from ..posteriors.queries import SLOPE_BLOCK, VALUE_BLOCK, Quantity, as_constant
from ..residuals import State
from ..residuals.evaluator import Block
from .export import EXTRA, FINGERPRINT, GRAPH, writing_saved_model

OUTSIDE, PROBABILITY = "outside_domain", "probability"
type Outputs = list[tuple[str, Tensor]]
type Method = Callable[..., Outputs]


class _Signatures:
    """Each method maps one block of `(n, d)` points to named vectors."""

    def __init__(self, laplace: Laplace, outputs: Mapping[str, Name]) -> None:
        self.queries, self.domain, problem = (
            laplace.queries,
            laplace.queries.problem.domain,
            laplace.queries.problem,
        )
        for name in outputs:
            if not isinstance(name, str) or not name or name in problem.fields:
                raise ValueError(f"An output needs a name that no field has. Received: {name!r}")
        asked = {name: name for name in problem.fields} | dict(outputs)
        self.wanted = {name: self.queries.resolve(quantity) for name, quantity in asked.items()}
        self.terms = {n: self.queries.resolve(n) for n in problem.terms if n not in outputs}
        self.observed = {n: q for n, q in self.terms.items() if problem.terms[n].readings}
        posterior = laplace.approximation
        self.state, self.fitted = map(_held, (posterior.state, laplace.result.iterate.state))
        self.posterior = dataclasses.replace(posterior, factor=tf.Variable(posterior.factor))

    def mean(self, points: Tensor) -> Outputs:
        layout, vector = self.fitted.layout, as_constant(self.fitted.vector)
        return [
            (name, self.queries.evaluator(q.formula).values(layout, vector, self._block(q, points)))
            for name, q in self.wanted.items()
        ]

    def serving_default(self, points: Tensor) -> Outputs:
        finite = tf.reduce_all(tf.math.is_finite(points), 1)
        found = [(OUTSIDE, ~finite | (self.domain.outside(points) > 0))]
        for name, quantity in self.wanted.items():
            law = self._law(quantity, points)
            found += [(name, law.mean()), (f"{name}_stddev", law.stddev())]
        return found

    def quantile(self, points: Tensor, probability: Tensor) -> Outputs:
        found = []
        for name, quantity in (self.wanted | self.observed).items():
            with contextlib.suppress(NotImplementedError):  # a user's law may have no quantile
                found.append((name, self._law(quantity, points).quantile(probability)))
        return found

    def uncertainty(self, points: Tensor) -> Outputs:
        found = []
        for name, quantity in (self.wanted | self.terms).items():
            value, aleatoric, epistemic = self._split(quantity, points)
            found += [(name, value), (f"{name}_aleatoric", tf.sqrt(aleatoric))]
            found.append((f"{name}_epistemic", tf.sqrt(epistemic)))
        return found

    def evidence(self, points: Tensor) -> Outputs:
        found: Outputs = []
        for name, quantity in self.terms.items():
            if quantity.term is not None and self.queries.noises[quantity.term].evidential:
                value, _, epistemic = self._split(quantity, points)
                others = self.queries.evidential(quantity.term, points, epistemic, self.posterior)
                names = (f"{name}_{part}" for part in ("gamma", "nu", "alpha", "beta"))
                found += zip(names, (value, *others), strict=True)
        return found

    def _block(self, quantity: Quantity, points: Tensor) -> Block:
        return self.queries.evaluator(quantity.formula).block(points)

    def _split(self, quantity: Quantity, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        slopes = self.queries.traced_slopes(quantity, points, self.state)
        distances = self.domain.outside(points)
        return self.queries.split_block(quantity, points, distances, slopes, self.posterior)

    def _law(self, quantity: Quantity, points: Tensor) -> tfd.Distribution:
        value, aleatoric, epistemic = self._split(quantity, points)
        return self.queries.law(quantity, value, aleatoric + epistemic, self.posterior)


def _held(state: State) -> State:
    long = state.layout.resizable or state.layout.parts[0].located  # splines, or a second space
    return dataclasses.replace(state, vector=tf.Variable(state.vector)) if long else state


def export(laplace: Laplace, path: str | os.PathLike[str], outputs: Mapping[str, Name]) -> None:
    source, names = _Signatures(laplace, outputs), list(laplace.queries.problem.domain.axes)
    probability = PROBABILITY + "_" * (PROBABILITY in names)
    inputs = dict.fromkeys(["serving_default", "mean", "uncertainty"], names)
    inputs["quantile"] = [*names, probability]
    _refuse_alike(inputs["quantile"])
    if any(noise.evidential for noise in laplace.queries.noises):
        inputs["evidence"] = names
    functions = {
        key: _signature(getattr(source, key), len(names), own, light=key == "mean")
        for key, own in inputs.items()
    }
    module = tf.Module()
    module.captured = list({id(v): v for f in functions.values() for v in f.variables}.values())
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with writing_saved_model(path) as folder:
        tf.saved_model.save(module, os.fspath(folder), signatures=functions, options=options)
        _name_inputs(folder / GRAPH, inputs)
        (folder / FINGERPRINT).unlink()  # it is of the graph as it was before
        write_fingerprint(os.fspath(folder))
        point = laplace.queries.problem.domain.sample(1, np.random.default_rng(0))[0]
        _write_warm_up(folder / EXTRA, inputs, [*point, 0.5])


def _write_warm_up(folder: Path, inputs: Mapping[str, list[str]], values: list[float]) -> None:
    """A request for each signature, which TF Serving runs before it takes any from a client."""
    folder.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(os.fspath(folder / "tf_serving_warmup_requests")) as writer:
        for key, names in inputs.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = key
            for name, value in zip(names, values, strict=False):
                request.inputs[name].CopyFrom(tf.make_tensor_proto([value], "float64"))
            writer.write(log.SerializeToString(deterministic=True))


def _signature(
    method: Method, dimension: int, inputs: list[str], light: bool
) -> tf.types.experimental.ConcreteFunction:
    """`method` for any number of points.

    A `light` method costs less than a loop's bookkeeping, so it gets a branch for requests that
    fit in one block. For the others, a second copy of the graph would only enlarge the file.
    """

    def on_rows(rows: Tensor) -> dict[str, Tensor]:
        found = method(rows[:, :dimension], *tf.unstack(rows, axis=1)[dimension:])
        if len(dict(found)) < len(found):
            raise ValueError(f"Two outputs would share a name: {[n for n, _ in found]}")
        return dict(found)

    def serve(**columns: Tensor) -> dict[str, Tensor]:
        vectors = [columns[name] for name in _placeholders(inputs)]
        if not light:
            return _in_blocks(on_rows, _table(vectors), SLOPE_BLOCK)
        count = tf.size(functools.reduce(tf.add, vectors))
        fits = tf.cast((count > 0) & (count <= VALUE_BLOCK), "int32")
        branches = [
            lambda: _in_blocks(on_rows, _table(vectors), VALUE_BLOCK),
            lambda: on_rows(_table(vectors)),
        ]
        # `tf.cond` would be inlined, and every request would then visit the other branch's nodes.
        return tf.switch_case(fits, branches)

    specs = {p: tf.TensorSpec([None], "float64", p) for p in _placeholders(inputs)}
    return tf.function(serve, autograph=False).get_concrete_function(**specs)


def _table(vectors: list[Tensor]) -> Tensor:
    """The vectors as columns; one of length 1 is repeated."""
    shape = functools.reduce(tf.broadcast_dynamic_shape, map(tf.shape, vectors))
    return tf.stack([tf.broadcast_to(vector, shape) for vector in vectors], 1)


def _in_blocks(
    on_rows: Callable[[Tensor], dict[str, Tensor]], table: Tensor, size: int
) -> dict[str, Tensor]:
    """`size` rows at a time, so that memory stays bounded."""
    count = tf.shape(table)[0]
    # Some operations fail on no points at all, so an empty request is given one.
    padded = tf.pad(table, [(0, tf.maximum(1 - count, 0)), (0, 0)], constant_values=0.5)
    names: dict[str, tf.DType] = {}

    def block(start: Tensor, done: tf.TensorArray) -> tuple[Tensor, tf.TensorArray]:
        found = on_rows(tf.ensure_shape(padded[start : start + size], [None, table.shape[1]]))
        names.update({name: value.dtype for name, value in found.items()})
        values = tf.stack([tf.cast(value, "float64") for value in found.values()], 1)
        return start + size, done.write(start // size, values)

    done = tf.TensorArray("float64", 0, dynamic_size=True, infer_shape=False)
    more = lambda start, _: start < tf.maximum(count, 1)  # noqa: E731
    values = tf.while_loop(more, block, (0, done), parallel_iterations=2)[1].concat()
    values = tf.ensure_shape(values[:count], [None, len(names)])
    pairs = zip(names.items(), tf.unstack(values, axis=1), strict=True)
    return {name: tf.cast(value, dtype) for (name, dtype), value in pairs}


def _placeholders(names: list[str]) -> list[str]:
    """Plain stand-ins that sort as `names` do, which is the order of a signature's inputs."""
    return [f"input_{sorted(names).index(name):03}" for name in names]


def _can_be_parameter(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _refuse_alike(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(sanitize_arg_name(name), name)) != name:
            raise ValueError(
                f"TensorFlow takes the inputs '{other}' and '{name}' for one. Rename a coordinate."
            )


def _name_inputs(file: Path, inputs: Mapping[str, list[str]]) -> None:
    """Put the users' names on the inputs. TensorFlow itself would mangle or refuse `θ` or `T`."""
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    graph = saved.meta_graphs[0]
    for function in graph.graph_def.library.function:
        for node in function.node_def:  # TFP's custom gradients would only draw warnings on loading
            node.attr.pop("_gradient_op_type", None)
            if node.op != "ReadVariableOp":  # other shapes are inferred again on loading
                node.attr.pop("_output_shapes", None)
    objects = graph.object_graph_def
    holder = next(c.node_id for c in objects.nodes[0].children if c.local_name == "signatures")
    for child in objects.nodes[holder].children:
        renamed = dict(
            zip(_placeholders(inputs[child.local_name]), inputs[child.local_name], strict=True)
        )
        function = objects.nodes[child.node_id].bare_concrete_function
        function.argument_keywords[:] = sorted(renamed.values())
        function.ClearField("function_spec")
        signature = objects.concrete_functions[
            function.concrete_function_name
        ].canonicalized_input_signature
        tables = [graph.signature_def[child.local_name].inputs]
        # Python's loader makes parameters of these. Without them, it goes by `argument_keywords`.
        if all(map(_can_be_parameter, renamed.values())):
            tables.append(signature.tuple_value.values[1].dict_value.fields)
        for entries in tables:
            stored = {name: entries[key].SerializeToString() for key, name in renamed.items()}
            entries.clear()
            for name, entry in stored.items():
                entries[name].ParseFromString(entry)
    file.write_bytes(saved.SerializeToString())
