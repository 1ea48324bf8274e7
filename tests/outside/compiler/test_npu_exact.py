"""Our streams, simulated from the board's file, against LiteRT's reference kernels."""

import re

import networks
import numpy as np
import pytest
import tflite_layers as ops
from plans import assert_proven, cycles, kernels, network
from tflite_builder import Builder, assert_same, operator_names, reference
from tflite_cases import CASES

import cli

QUANTISED = [name for name in CASES if name.endswith(("int8", "int16"))]
STAYS_ON_CPU = re.compile(
    r"matmul.*int16|arg_max-rows|dequantize|cast|div-|average_pool-10x4|resize_bilinear.*(x3|odd)"
)


def compile_and_compare(case, path, target, *flags):
    out = path.parent / "out"
    report = cli.compile_model(path, target, out, "--on-npu", "all", *flags)
    assert_proven(out)
    expected = reference(case.model, case.inputs)
    assert_same(cli.run(out / "model.tflite", case.inputs), expected)
    if report["npu_calls"]:
        assert_same(cli.run(out / "model.tflite", case.inputs, "--shuffle", 1), expected)
    return report


@pytest.mark.parametrize("name", QUANTISED)
def test_operator(name, save):
    case = CASES[name]()
    # TFLite Micro has no such kernel, and another type in its place would round differently.
    is_own = re.match(r"resize_bilinear.*(x3|odd)-(int16|uint8)", name)
    flags = ("--own-kernel", "RESIZE_BILINEAR") if is_own else ()
    report = compile_and_compare(case, save(case), cli.some_npu(name), *flags)
    assert (report["cpu_ops"] > 0) == bool(STAYS_ON_CPU.match(name)), report["layers"]


@pytest.mark.parametrize("goal", ["latency", "memory"])
@pytest.mark.parametrize("seed", range(48))
def test_random_network(seed, goal, save):
    case = networks.random_network(seed)
    compile_and_compare(case, save(case), cli.some_npu(seed), "--optimize", goal)


@pytest.mark.parametrize("target", cli.NPUS)
def test_mobile_network(target, save):
    case = networks.mobile()
    assert compile_and_compare(case, save(case), target)["cpu_ops"] == 0


LARGE = {
    "long_mean": lambda b: ops.reduce(b, "MEAN", [1, 2], shape=(1, 90, 100, 3)),
    "long_vector": lambda b: ops.binary(b, "ADD", (1, 70001), (1, 70001)),
    "wide_pad": lambda b: ops.move(b, "PAD", [[[0, 0], [41, 0], [0, 0], [0, 9]]], (1, 30, 30, 9)),
    "five_axes": lambda b: ops.move(b, "TRANSPOSE", [[4, 2, 0, 3, 1]], (2, 3, 4, 5, 6)),
    "many_classes": lambda b: ops.softmax(b, shape=(3, 1001), span=12.0),
    "long_stride": lambda b: ops.conv(b, shape=(1, 33, 30, 3), kernel=(7, 8), stride=(5, 8)),
    "wide_dilation": lambda b: ops.conv(b, shape=(1, 20, 20, 3), dilation=(6, 3)),
}


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("name", LARGE)
def test_past_one_instruction(name, dtype, save):
    builder = Builder(dtype, 1)
    case = builder.finish(LARGE[name](builder))
    assert compile_and_compare(case, save(case), cli.some_npu(name))["cpu_ops"] == 0


def leaky_relu(alpha, same):
    return lambda b: ops.unary(b, "LEAKY_RELU", same=same, options="LeakyRelu", alpha=alpha)


def prelu_of_one_slope(b):
    slopes = b.constant(np.full((1, 1, 5), 50, np.int8), (0.003, 0))
    return b.add("PRELU", [b.input(ops.IMAGE), slopes], b.result())


def doubling(size, **grid):
    return lambda b: ops.resize(b, "RESIZE_BILINEAR", size, shape=(1, 8, 9, 32), **grid)


def padded_colours(b):
    return ops.move(b, "PAD", [[[0, 0], [0, 0], [0, 0], [2, 11]]], (1, 16, 16, 3))


def reversal(axis, shape):
    return lambda b: ops.move(b, "REVERSE_V2", [[axis]], shape)


# By name: the layers, their type, the target, and a pattern that the only kernel has.
ONE_KERNEL = {
    "leaky_relu": (leaky_relu(0.1, True), "int16", "ethos-u55-128", "leaky_relu "),
    "steep_leaky_relu": (leaky_relu(1.5, True), "int16", "ethos-u65-256", "leaky_relu "),
    "rescaled_leaky_relu": (leaky_relu(0.3, False), "int16", "ethos-u85-256", "leaky_relu "),
    "prelu_of_one_slope": (prelu_of_one_slope, "int8", "ethos-u55-128", "function=table"),
    "abs": (lambda b: ops.unary(b, "ABS"), "int8", "ethos-u55-128", "abs "),
    "doubling": (doubling([16, 18]), "int8", "ethos-u55-128", "upscale="),
    "corners": (doubling([15, 17], alignCorners=True), "int16", "ethos-u55-128", "upscale="),
    "padded_colours": (padded_colours, "int8", "ethos-u55-128", "conv "),
    "upside_down": (reversal(1, (1, 32, 32, 3)), "int8", "ethos-u85-256", "[32, 6, 16]"),
    "mirrored": (reversal(2, (1, 32, 31, 3)), "int8", "ethos-u85-256", "order=reversed_w"),
    "reversed_channels": (
        reversal(3, (1, 2, 3, 600)),
        "int16",
        "ethos-u85-512",
        "order=reversed_c",
    ),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel_is_enough(name, save, tmp_path):
    layers, dtype, target, pattern = ONE_KERNEL[name]
    case = network(layers, dtype)
    compile_and_compare(case, save(case), target, "--no-tiling")
    [kernel] = kernels(tmp_path / "out/model.tflite")
    assert pattern in kernel


WIDE = (1, 45, 47, 24)
LONG_STRIDES = {
    "depthwise": lambda b: ops.depthwise(b, shape=WIDE, stride=4),
    "depthwise_uneven": lambda b: ops.depthwise(b, shape=WIDE, kernel=5, stride=(6, 5)),
    "padded_average": lambda b: ops.pool(b, "AVERAGE_POOL_2D", shape=WIDE, kernel=5, stride=4),
}


@pytest.mark.parametrize("target", ["ethos-u65-256", "ethos-u85-256"])
@pytest.mark.parametrize("name", LONG_STRIDES)
def test_a_long_stride_takes_no_kernel_for_each_pixel(name, target, save, tmp_path):
    case = network(LONG_STRIDES[name])
    compile_and_compare(case, save(case), target, "--no-tiling")
    assert len(kernels(tmp_path / "out/model.tflite")) <= 13


def test_a_reversal_between_other_layers(save):
    def layers(b):
        x = ops.conv(b, shape=(2, 12, 13, 8), channels=3)
        y = b.add("REVERSE_V2", [x, [2]], b.like(x))
        return ops.conv(b, b.add("TANH", [y], b.result((2**-7, 0))), (2, 12, 13, 3))

    case = network(layers)
    assert compile_and_compare(case, save(case), "ethos-u85-128")["cpu_ops"] == 0


def test_one_layer_is_no_slower_for_being_free_to_tile(save):
    path = save(network(lambda b: ops.fully_connected(b, shape=(1, 256), units=256)))
    assert cycles(path) <= cycles(path, "--no-tiling")


@pytest.mark.parametrize(("steps", "count"), [(108, 0), (109, 1)])
def test_a_softmax_saturates_its_reciprocal_only_where_that_can_show(steps, count, save, tmp_path):
    def layers(b):
        x = b.input((300, 4), (steps / 65536, 0))
        b.inputs[x.name][0] = 7  # The reciprocal of this row's sum is the one that saturates.
        return ops.softmax(b, x, widen=True)

    case = network(layers)
    compile_and_compare(case, save(case), "ethos-u85-256")
    assert " ".join(kernels(tmp_path / "out/model.tflite")).count("b=int32(31)") == count


def test_what_the_npu_cannot_take_stays_in_the_file_with_its_reason(save, tmp_path):
    case = networks.with_cpu_island()
    report = compile_and_compare(case, save(case), "ethos-u55-128")
    compiled = (tmp_path / "out/model.tflite").read_bytes()
    assert operator_names(compiled) == ["ethos-u", "AVERAGE_POOL_2D", "ethos-u"]
    [reason] = [layer["reason"] for layer in report["layers"] if layer["device"] == "cpu"]
    assert "8x8" in reason and "found 9x9" in reason
    assert_same(
        cli.run(tmp_path / "out/model.tgx", case.inputs), reference(case.model, case.inputs)
    )


def test_the_sram_cap_is_kept_or_the_least_size_is_named(save, tmp_path):
    case = networks.mobile()
    path = save(case)
    command = ("compile", path, "--target", "ethos-u55-128", "-o", tmp_path / "none")
    least = int(re.search(r"at least (\d+) bytes", cli.refusal(1, *command, "--sram", "1K"))[1])
    cli.refusal(1, *command, "--sram", least - 1)
    assert not (tmp_path / "none").exists()
    assert compile_and_compare(case, path, "ethos-u55-128", "--sram", least)["sram_bytes"] == least
    for cap in (0, 4096, 40000):
        assert compile_and_compare(case, path, "ethos-u65-256", "--sram", cap)["sram_bytes"] <= cap
