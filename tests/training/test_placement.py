"""The steps' graphs can stay on a GPU. That is read from TensorFlow's kernels, not run on one."""

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import keras_pinn_uq as pq
from keras_pinn_uq.core import graphs
from tests.problems import hot_rod

pytestmark = pytest.mark.usefixtures("on_network")


def runs_on_gpu(operation):
    wanted = operation.attr["T"].type if "T" in operation.attr else None
    for kernel in kernels.get_registered_kernels_for_op(operation.op).kernel:
        types = [c.allowed_values.list.type for c in kernel.constraint if c.name == "T"]
        if kernel.device_type in ("GPU", "DEFAULT") and all(wanted in each for each in types):
            return True
    return False


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build lists no GPU kernels")
@pytest.mark.parametrize("optimizer", [None, "adam"])
def test_every_operation_of_a_step_has_a_gpu_kernel(monkeypatch, optimizer):
    monkeypatch.setattr(graphs, "SMALL", 0)  # so that every graph is called in the usual way
    model = pq.PINN(hot_rod().problem, seed=0)
    model.compile(optimizer)
    kind, called = type(tf.function(lambda: 0).get_concrete_function()), set()
    call = kind.__call__
    monkeypatch.setattr(kind, "__call__", lambda f, *a: called.add(f) or call(f, *a))
    model.fit(epochs=1, steps_per_epoch=2, verbose=0)
    traced = [function.graph.as_graph_def() for function in called]
    operations = [node for graph in traced for node in graph.node]
    operations += [n for graph in traced for f in graph.library.function for n in f.node_def]
    assert {"MatMul", "Tanh"} <= {operation.op for operation in operations}
    assert not {operation.op for operation in operations if not runs_on_gpu(operation)}
