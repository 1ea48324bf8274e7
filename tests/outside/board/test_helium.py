"""The Helium kernels give the simulation's results, on seeded layers of awkward shapes.

Each model has many layers side by side, so that one build and one run of the self-test check all.
"""

import board
import numpy as np
import pytest
import tflite_layers as ops
from tflite_builder import Builder

import cli

CHANNELS = [1, 2, 3, 4, 7, 8, 9, 16, 21]


def pick(b, *choices):
    return choices[b.rng.integers(len(choices))]


def image(b):
    return (pick(b, 1, 1, 2), pick(b, 3, 6), pick(b, 3, 7, 20, 37), pick(b, *CHANNELS))


def window(b):
    return {
        "kernel": (pick(b, 1, 2, 3), pick(b, 1, 2, 3)),
        "stride": (pick(b, 1, 2), pick(b, 1, 1, 3)),
        "padding": pick(b, ops.SAME, ops.VALID),
        "activation": pick(b, ops.NONE, ops.RELU, ops.RELU1),
    }


def weighted(b):
    settings = window(b) | {"per_channel": pick(b, True, False)}
    if settings["padding"] == ops.SAME:
        settings["dilation"] = (pick(b, 1, 4), pick(b, 1, 4))
    return settings


def convolutions(b):
    for _ in range(10):
        bias_type = pick(b, None, "int32")
        yield ops.conv(b, None, image(b), pick(b, *CHANNELS), bias_type=bias_type, **weighted(b))
    yield ops.fully_connected(b, shape=(19, 45), units=6)
    yield ops.fully_connected(b, shape=(1, 1203), units=3)
    yield ops.transpose_conv(b, kernel=2, stride=3)
    if b.dtype != np.uint8:
        yield ops.conv(b, shape=(1, 4, 5, 6), channels=10, groups=2)
        yield ops.matmul(b, (2, 5, 19), (2, 19, 7))
    # An output with a fine scale makes the sums shift left.
    x = b.input((9, 1), values=b.rng.integers(0, 9, (9, 1)))
    weights, bias = b.weights_and_bias(x, (5, 1), per_channel=False)
    fine = b.result((1.7 * x.scale * weights.scale, x.zero_point))
    yield b.add("FULLY_CONNECTED", [x, weights, None], fine, "FullyConnected")


def depthwise(b):
    for _ in range(14):
        yield ops.depthwise(b, None, image(b), pick(b, 1, 1, 1, 2, 3, 8), **weighted(b))


def reductions(b):
    for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D") * 3:
        yield ops.pool(b, op, None, image(b), **window(b))
    yield ops.pool(b, "AVERAGE_POOL_2D", shape=(1, 2, 300, 3), kernel=(2, 290), stride=(2, 100))
    for op, axes in [("MEAN", [1, 2]), ("MEAN", [3]), ("SUM", [2]), ("SUM", [1, 2, 3])]:
        yield ops.reduce(b, op, axes, shape=image(b), same=op == "SUM" and b.dtype == np.int16)
    for depth in (1, 7, 12, 301):
        yield ops.softmax(b, shape=(2, depth), span=pick(b, 3.0, 40.0))


def elementwise(b):
    operators = ["ADD", "SUB", "MUL"] + ["SQUARED_DIFFERENCE", "PRELU"] * (b.dtype == np.int8)
    for op in operators:
        yield ops.binary(b, op, (3, 8), (3, 8))
        yield ops.binary(b, op, (5, 11), pick(b, (11,), (5, 1)))
    yield ops.convert(b, "QUANTIZE", "int8")
    for span in (0.5, 9.0):
        x = b.input([37], b.quant(dtype="int16"), "int16")
        yield b.add("QUANTIZE", [x], b.result(b.quant(span, "int16"), "int16"))
    yield b.add("QUANTIZE", [b.input([203], dtype="float32")], b.result(b.quant(3)))
    yield ops.move(b, "PAD", [ops.SPATIAL_PADS], image(b))
    yield ops.concatenation(b, 3, [1, 3, 17, 32])


def self_test(layers, dtype, folder, *flags, seed=0):
    b = Builder(dtype, seed)
    (folder / "source.tflite").write_bytes(b.finish(*layers(b)).model)
    cli.compile_model(folder / "source.tflite", "cpu", folder / "out", "--runtime", "c")
    done = board.run(folder / "out", flags=flags, timeout_seconds=60)
    assert "The self-test passed" in done.output
    return done.instructions[0]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("layers", [convolutions, depthwise, reductions, elementwise])
def test_layers(layers, dtype, tmp_path):
    self_test(layers, dtype, tmp_path)


def test_gcc_keeps_a_transposition(tmp_path):
    self_test(lambda b: [ops.move(b, "TRANSPOSE", [[0, 3, 1, 2]])], "int8", tmp_path)


@pytest.mark.parametrize("layers", [convolutions, depthwise])
def test_a_build_for_size_with_frame_pointers_beats_the_portable_kernels(layers, tmp_path):
    small = self_test(layers, "int8", tmp_path, "-Os", "-fno-omit-frame-pointer", seed=1)
    assert small < self_test(layers, "int8", tmp_path, "-DTG_HELIUM=0", seed=1)
