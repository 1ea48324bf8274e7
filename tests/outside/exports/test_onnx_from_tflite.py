"""Each generated TFLite model that is written as ONNX runs in ONNX Runtime."""

import re

import numpy as np
import onnxruntime
import pytest
from tflite_builder import reference
from tflite_cases import CASES
from tflite_host_cases import HOST_CASES

import cli

ALL_CASES = CASES | HOST_CASES
ONLY_IN_TFLITE = re.compile("hybrid|lstm|svdf|recurrent|streaming|detection")
# These copy stored numbers, in types that ONNX Runtime lacks for the operator.
COPIES = re.compile("pad|mirror_pad|select|top_k|dynamic_update_slice")


@pytest.mark.parametrize("name", [name for name in ALL_CASES if not ONLY_IN_TFLITE.match(name)])
def test_onnx_runtime_runs_it(name, save, tmp_path):
    case = ALL_CASES[name]()
    cli.call("optimize", save(case), "-o", tmp_path / "out.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(tmp_path / "out.onnx", options)
    expected = reference(case.model, case.inputs)
    for port, found in zip(session.get_outputs(), session.run(None, case.inputs), strict=True):
        assert (found.dtype, found.shape) == (expected[port.name].dtype, expected[port.name].shape)
        if COPIES.match(name):
            np.testing.assert_array_equal(found, expected[port.name])
