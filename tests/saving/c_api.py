"""Runs a SavedModel's signature as TF Serving does: by its SignatureDef, in a C++ session."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

POINTER, DOUBLE = ctypes.c_void_p, 2


class Output(ctypes.Structure):
    _fields_ = (("operation", POINTER), ("index", ctypes.c_int))


def run_signature(folder, key, inputs, output):
    found = sorted(Path(tf.__file__).parent.glob("libtensorflow_cc.*"))
    if not found:
        pytest.skip("this TensorFlow wheel has no libtensorflow_cc")
    library = ctypes.CDLL(str(found[0]))

    def call(name, *arguments):
        function = getattr(library, f"TF_{name}")
        function.restype = POINTER
        return POINTER(function(*arguments))

    def check():
        message = ctypes.string_at(call("Message", status))
        assert not message, message

    def port(tensor):
        name, index = tensor.name.split(":")
        return Output(call("GraphOperationByName", graph, name.encode()), int(index))

    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    signature = saved.meta_graphs[0].signature_def[key]
    status, graph, tags = call("NewStatus"), call("NewGraph"), (ctypes.c_char_p * 1)(b"serve")
    options, path = call("NewSessionOptions"), str(folder).encode()
    session = call("LoadSessionFromSavedModel", options, None, path, tags, 1, graph, None, status)
    check()
    tensors = []
    for values in inputs.values():
        shape, size = (ctypes.c_int64 * 1)(len(values)), ctypes.c_size_t(values.nbytes)
        tensors.append(call("AllocateTensor", DOUBLE, shape, 1, size))
        ctypes.memmove(call("TensorData", tensors[-1]), values.ctypes.data, values.nbytes)
    count, result = len(tensors), (POINTER * 1)()
    ports = (Output * count)(*(port(signature.inputs[name]) for name in inputs))
    fed = ports, (POINTER * count)(*tensors), count
    fetched = (Output * 1)(port(signature.outputs[output])), result, 1
    call("SessionRun", session, None, *fed, *fetched, None, 0, None, status)
    check()
    return np.frombuffer(ctypes.string_at(call("TensorData", POINTER(result[0])), values.nbytes))
