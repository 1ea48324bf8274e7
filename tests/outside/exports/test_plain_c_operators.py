"""Each generated model, as C99 under the sanitisers, gives the results of its own runtime.

Each takes a run of the C compiler, so a fixed sample stands for all unless ALL_CASES is set.
"""

import os
import zlib

import numpy as np
import onnx_builder
import onnx_cases
import onnx_compound_cases  # noqa: F401 (it adds to the ONNX cases)
import pytest
from plain_c import Firmware
from tflite_builder import assert_same, reference
from tflite_cases import CASES
from tflite_host_cases import HOST_CASES

import cli

TFLITE_CASES = CASES | HOST_CASES
# A board computes its layers in integers, which round twice where ONNX's floats round once.
ROUNDS_TWICE = "quantised_operators-21"


def sample(names, one_in):
    if os.environ.get("ALL_CASES"):
        return list(names)
    return [name for name in names if zlib.crc32(name.encode()) % one_in == 0]


# The newest operator set of each ONNX case.
NEWEST = {name.rpartition("-")[0]: name for name in onnx_cases.CASES}.values()
ONNX_CASES = onnx_cases.CASES if os.environ.get("ALL_CASES") else NEWEST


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


@pytest.mark.parametrize("name", sample(CASES, 8) + sample(HOST_CASES, 3))
def test_results_equal_litert(name, save, tmp_path):
    case = TFLITE_CASES[name]()
    expected = reference(case.model, case.inputs)
    found = Firmware(save(case), tmp_path / "out").run(case.inputs)
    assert_same(trimmed(found, expected), expected)


@pytest.mark.parametrize("name", [name for name in ONNX_CASES if name != ROUNDS_TWICE])
def test_results_equal_onnx_runtime(name, tmp_path):
    model = onnx_cases.CASES[name]()
    expected = model.expected()
    found = Firmware(model.save(tmp_path), tmp_path / "out").run(model.feeds)
    onnx_builder.assert_same(trimmed(found, expected), expected)


def test_a_model_with_scales_is_computed_in_integers(tmp_path):
    model = onnx_cases.CASES[ROUNDS_TWICE]()
    found = Firmware(model.save(tmp_path), tmp_path / "out").run(model.feeds)
    assert "tg_convolve(tg_conv8" in (tmp_path / "out/model.c").read_text()
    onnx_builder.assert_same(found, cli.run(tmp_path / "out/model.tgx", model.feeds))
