"""A user's `GradientTape` function, run on derivatives that were computed some other way."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..core.graphs import quiet
from ..core.private import record_operation
from .channels import Channel

type ResidualFunction = Callable[[dict[str, Tensor], dict[str, Tensor], tf.GradientTape], Tensor]
type Derivative = tuple[str, Channel]  # of a field, along the coordinates at these positions

_ADDITIVE = {"Add", "AddV2", "AddN", "Sub", "Neg", "Identity", "Reshape", "ExpandDims", "Squeeze"}


class TapeFunction:
    """The function's tape is told that each field's slope is the next derivative that we hold.

    One trace, with a placeholder for each derivative, shows which of them reach the result.

    Attributes:
        derivatives: those that the result depends on.
        parameters: the names of those that it depends on.
        variables: any that the function reads on its own account.
    """

    def __init__(
        self,
        function: ResidualFunction,
        sample: Mapping[str, Array],
        fields: Mapping[str, Collection[str]],
        parameters: Mapping[str, float],
        dtype: str,
    ) -> None:
        """`sample` holds points by coordinate, and `fields` each one's own coordinates."""
        self.function, self.fields, self.dtype = function, fields, dtype
        self.coordinates = list(sample)
        count = len(sample[self.coordinates[0]])
        numbers = dict(sample) | {name: np.full(count, start) for name, start in parameters.items()}
        self._sample = {name: tf.constant(values, dtype) for name, values in numbers.items()}
        self._derivatives: dict[Derivative, Tensor] = {}
        rng = np.random.default_rng(0)

        def drawn(key: Derivative) -> Tensor:
            with tf.init_scope():
                value = tf.constant(rng.uniform(0.2, 0.8, count), dtype)
            return self._derivatives.setdefault(key, value)

        self._result = self(self._sample, drawn)
        keys, names = list(self._derivatives), list(self._sample)

        def flat(*tensors: Tensor) -> Tensor:
            given = dict(zip([*names, *keys], tensors, strict=True))
            return self({name: given[name] for name in names}, given.get)

        specs = [tf.TensorSpec([count], dtype)] * (len(names) + len(keys))
        with _Reads() as reads:
            graph = tf.function(flat, autograph=False).get_concrete_function(*specs).graph
        self._inputs = dict(zip([*names, *keys], (t.op for t in graph.inputs), strict=False))
        needed = _ancestors(graph.outputs[0].op)
        self._operations = [op for op in graph.get_operations() if op in needed]
        self.derivatives = sorted(key for key in keys if self._inputs[key] in needed)
        self.parameters = [name for name in parameters if self._inputs[name] in needed]
        wrapped = {id(variable.value) for variable in reads.variables.values()}
        plain = [variable for variable in graph.variables if id(variable) not in wrapped]
        self.variables = [*reads.variables.values(), *plain]

    def __call__(
        self, values: Mapping[str, Tensor], derivative: Callable[[Derivative], Tensor | None]
    ) -> Tensor:
        """`values` holds the coordinates and parameters. A `derivative` of None counts as 0."""
        at = {name: tf.identity(values[name]) for name in self.coordinates}
        inputs, shape = list(at.values()), tf.shape(values[self.coordinates[0]])
        running = True

        def zeros() -> Tensor:
            return tf.ensure_shape(tf.zeros(shape, inputs[0].dtype), inputs[0].shape)

        def field(name: str, channel: Channel) -> Tensor:
            def slopes(upstream: Tensor) -> list[Tensor | None]:
                if not running:  # an outer tape finds the true slopes, through the network
                    return [None] * len(inputs)
                return [upstream * field(name, (*channel, axis)) for axis in range(len(inputs))]

            record_operation("Field", [link := zeros()], inputs, slopes)
            own = all(self.coordinates[axis] in self.fields[name] for axis in channel)
            value = derivative((name, tuple(sorted(channel)))) if own else None
            return link if value is None else value + link

        parameters = {name: value for name, value in values.items() if name not in at}
        # TensorFlow advises against gradients inside a tape, but higher derivatives need them.
        with quiet("persistent tape"), tf.GradientTape(persistent=True) as tape:
            tape.watch(inputs)
            fields = {name: field(name, ()) for name in self.fields}
            try:
                if isinstance(self.function, keras.Layer):  # only tensors may be positional
                    result = self.function(at, fields | parameters, tape=tape)
                else:
                    result = self.function(at, fields | parameters, tape)
            except KeyError as error:
                raise ValueError(
                    f"the function asks for {error}, but `at` has {list(at)} and `fields` has "
                    f"{[*fields, *parameters]}."
                ) from error
        running = False
        if not tf.is_tensor(result) or result.shape[1:] not in ([], [1]) or not result.shape.rank:
            raise ValueError(
                "the function must return one tensor of shape (N,); give each equation a term "
                f"of its own. Received: {getattr(result, 'shape', result)!r}"
            )
        return tf.reshape(result, shape)

    def refuse_untrained(self, trained: Sequence[keras.Variable], remedy: str) -> None:
        known = {id(v) for variable in trained for v in (variable, variable.value)}
        for variable in self.variables:
            if variable.trainable and id(variable) not in known:
                raise ValueError(
                    f"the function reads the trainable variable "
                    f"'{getattr(variable, 'path', variable.name)}', which would not be trained. "
                    f"Set `trainable = False` on it or its layer; or {remedy}."
                )

    @functools.cached_property
    def pointwise(self) -> bool:
        """Whether each entry of the result depends on its own point alone."""
        half = slice(1, None, 2)
        values = {name: value[half] for name, value in self._sample.items()}
        try:
            found = self(values, lambda key: self._derivatives[key][half])
        except tf.errors.InvalidArgumentError, ValueError:  # it holds data of its own, by row
            return False
        return np.allclose(found, self._result[half], 1e-4, 0, equal_nan=True)

    def is_linear_in(self, derivatives: Sequence[Derivative]) -> bool:
        """Whether they enter as a sum, with coefficients in which no field occurs."""
        varying = {self._inputs[key] for key in self.derivatives}
        carrying = {self._inputs[key] for key in derivatives}
        for op in self._operations:
            sources = [tensor.op for tensor in op.inputs]
            places = [place for place, source in enumerate(sources) if source in varying]
            if places:
                varying.add(op)
            if not carrying.isdisjoint(sources):
                carrying.add(op)
                scaled = (op.type, places) in (("Mul", [0]), ("Mul", [1]), ("RealDiv", [0]))
                if not (scaled or op.type in _ADDITIVE):
                    return False
        return True


class _Reads(keras.StatelessScope):
    """Notes each Keras variable that is read, since TensorFlow's own does not know `trainable`."""

    def __init__(self) -> None:
        super().__init__()
        self.variables: dict[int, keras.Variable] = {}

    def get_current_value(self, variable: keras.Variable) -> Tensor:
        self.variables[id(variable)] = variable
        return super().get_current_value(variable)


def _ancestors(operation: tf.Operation) -> set[tf.Operation]:
    found, pending = {operation}, [operation]
    while pending:
        sources = {tensor.op for tensor in pending.pop().inputs} - found
        found |= sources
        pending += sources
    return found
