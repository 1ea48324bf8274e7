"""What `compile` tells the firmware about TFLite Micro's own kernels.

The expected answers are those of its reference kernels on an emulated Cortex-M4; see docs/board.md.
"""

import re
from functools import partial

import numpy as np
import pytest
import tflite_layers as ops
from tflite_builder import Builder
from tflite_cases import CASES
from tflite_host_cases import HOST_CASES, single

import cli

U55 = "ethos-u55-128"


def build(dtype, layer, **settings):
    b = Builder(dtype)
    return b.finish(layer(b, **settings))


@pytest.fixture
def on_cpu(save, tmp_path):
    """Compiles a case with every layer on the CPU. Gives the header's numbers, and the warnings."""

    def compile_case(case):
        path, flags = save(case), []
        if all(x.dtype == np.float32 for x in case.inputs.values()):
            np.savez(tmp_path / "calib.npz", **case.inputs)
            flags += ["--calib", tmp_path / "calib.npz"]
        for layer in cli.compile_model(path, U55, tmp_path, *flags)["layers"]:
            flags += ["--on-cpu", layer["name"]] * (layer["device"] == "npu")
        warnings = cli.compile_model(path, U55, tmp_path, *flags)["warnings"]
        macros = re.findall(r"#define MODEL_(\w+) (\d+)", (tmp_path / "model.h").read_text())
        return {name: int(value) for name, value in macros}, "\n".join(warnings)

    return compile_case


# The bytes that the interpreter took beyond the planned tensors.
HUNGRY = {
    "softmax": (partial(build, "int16", ops.softmax), 2476),
    "matmul": (partial(build, "int8", ops.matmul, left=(4, 96), right=(96, 80)), 8164),
    "transpose_conv-int8": (CASES["transpose_conv-same-int8"], 2764),
    "transpose_conv-int16": (CASES["transpose_conv-same-int16"], 4996),
    "mean": (partial(build, "int8", ops.reduce, op="MEAN", axes=[3], shape=(1, 30, 30, 2)), 4032),
    "detection": (HOST_CASES["detection-regular-float32"], 17756),
}


@pytest.mark.parametrize("name", HUNGRY)
def test_the_arena_has_room_for_what_kernels_ask_for(name, on_cpu):
    case, taken = HUNGRY[name]
    header, _ = on_cpu(case())
    assert taken <= header["INTERPRETER_BYTES"] <= taken + 2048


def test_the_arena_has_room_for_many_inputs_and_outputs(save, tmp_path):
    b = Builder("int8")
    case = b.finish(*(ops.binary(b, "ADD", (4,), (4,)) for _ in range(50)))
    report = cli.compile_model(save(case), U55, tmp_path, "--on-npu", "all")
    taken = 12312
    assert taken <= report["interpreter_bytes_estimate"] <= 1.5 * taken


REFUSED = {
    "coupled gates": HOST_CASES["lstm-coupled-int8"],
    "peepholes": HOST_CASES["lstm-peephole-int8"],
    "a projection": HOST_CASES["lstm-projection-int8"],
    "layer normalisation": HOST_CASES["lstm-norm-float32"],
    "an activation other than tanh": HOST_CASES["lstm-relu-float32"],
    "float activations with integer weights": HOST_CASES["lstm-hybrid"],
    "uint8": HOST_CASES["detection-regular-uint8"],
    "several classes for each box": HOST_CASES["detection-two_classes_per_box"],
    "an output that is quantised differently": CASES["relu6-rescaled-int8"],
    "int32": partial(single, "FLOOR_MOD", "int32", [(2, 3), np.int32([3, 5, 7])]),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_case_that_the_kernel_lacks_is_named(words, on_cpu):
    header, warnings = on_cpu(REFUSED[words]())
    assert header["MISSING_OPERATORS"] == 1 and f"does not take {words}" in warnings


@pytest.mark.parametrize("op", ["QUANTIZE", "DEQUANTIZE"])
def test_conversions_have_one_scale(op, on_cpu):
    b = Builder("float32")
    per_channel = ([0.1, 0.2, 0.3], 0)
    if op == "QUANTIZE":
        result = b.add(op, [b.input((3, 4))], b.tensor((3, 4), "int8", per_channel))
    else:
        result = b.add(op, [b.input((3, 4), per_channel, "int8")], b.result())
    header, warnings = on_cpu(b.finish(result))
    assert header["MISSING_OPERATORS"] == 1 and "a scale for each channel" in warnings


def test_a_kernel_counts_as_missing_though_an_earlier_layer_can_use_it(on_cpu):
    b = Builder("int8")
    x = b.input((6, 4))
    first = b.add("GATHER", [x, [3, 1, 0]], b.like(x), "Gather")
    indices = b.input([2], dtype="int64", values=[2, 0])
    header, warnings = on_cpu(b.finish(b.add("GATHER", [first, indices], b.like(x), "Gather")))
    assert header["MISSING_OPERATORS"] == 1 and "int64 indices" in warnings


@pytest.mark.parametrize(
    ("case", "count"),
    [
        (CASES["mul-same-int16"], 1),
        (CASES["sub-same-int8"], 1),
        (partial(build, "int16", ops.softmax), 1),
        (HOST_CASES["lstm-int8"], 1),
        (HOST_CASES["detection-fast-float32"], 1),
        (CASES["add-same-int16"], 0),
        (partial(build, "int8", ops.softmax), 0),
        (HOST_CASES["lstm-float32"], 0),
        (HOST_CASES["detection-regular-float32"], 0),
    ],
)
def test_a_kernel_that_differs_from_the_simulation_is_named(case, count, on_cpu):
    header, warnings = on_cpu(case())
    assert (header["MISSING_OPERATORS"], header["INEXACT_OPERATORS"]) == (0, count)
    assert warnings.count("may not match its self-test") == count


@pytest.mark.parametrize(("dtype", "device"), [("int8", "cpu"), ("int16", "npu")])
def test_only_an_exact_kernel_gets_a_layer_for_being_faster(dtype, device, save, tmp_path):
    report = cli.compile_model(save(build(dtype, ops.softmax, shape=(1, 10))), U55, tmp_path)
    assert [layer["device"] for layer in report["layers"]] == [device]
