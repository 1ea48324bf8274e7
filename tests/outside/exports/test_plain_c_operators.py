"""Each generated model, as C99 under the sanitisers, gives the results of its own runtime."""

import numpy as np
import onnx_builder
import onnx_cases
import onnx_compound_cases  # noqa: F401 (it adds to the ONNX cases)
import pytest
from plain_c import Firmware
from tflite_builder import assert_same, reference
from tflite_cases import CASES
from tflite_host_cases import HOST_CASES

TFLITE_CASES = CASES | HOST_CASES


def trimmed(found, expected):
    """An output of varying size comes whole, and its count is a further output."""
    counts = {name: found.pop(name) for name in list(found) if name not in expected}
    assert all(name.endswith("/count") for name in counts)
    for name, array in expected.items():
        if found[name].shape != array.shape:
            [axis] = np.flatnonzero(np.array(found[name].shape) != array.shape)
            assert array.shape[axis] in [int(count) for count in counts.values()]
            found[name] = found[name].take(range(array.shape[axis]), axis)
    return found


@pytest.mark.parametrize("name", TFLITE_CASES)
def test_results_equal_litert(name, save, tmp_path):
    case = TFLITE_CASES[name]()
    expected = reference(case.model, case.inputs)
    found = Firmware(save(case), tmp_path / "out").run(case.inputs)
    assert_same(trimmed(found, expected), expected)


@pytest.mark.parametrize("name", onnx_cases.CASES)
def test_results_equal_onnx_runtime(name, tmp_path):
    model = onnx_cases.CASES[name]()
    expected = model.expected()
    found = Firmware(model.save(tmp_path), tmp_path / "out").run(model.feeds)
    onnx_builder.assert_same(trimmed(found, expected), expected)
