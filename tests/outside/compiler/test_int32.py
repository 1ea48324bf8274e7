"""Plain int32 on an Ethos-U, against LiteRT's reference kernels."""

import numpy as np
import pytest
import tflite_layers as ops
from plans import ALL_ON_NPU, U55, build, network

import cli

SHAPE = (1, 5, 7, 20)
U85 = "ethos-u85-256"


def arithmetic(op, left=SHAPE, right=SHAPE, most=2**30, **settings):
    """Inputs are so large that 16 bits of them would not do."""

    def layers(b):
        y = ops.binary(b, op, left, right, **settings)
        for values in b.inputs.values():
            values[...] = b.rng.integers(-most, most, values.shape)
        return y

    return layers


def by_constants(divisors):
    def layers(b):
        return b.add("DIV", [b.input(SHAPE), np.resize(divisors, 20)], b.result(), "Div")

    return layers


def move(op, *arguments, **settings):
    def layers(b):
        y = ops.move(b, op, arguments, SHAPE, **settings)
        b.inputs["in0"] = b.rng.integers(-(2**31) + 1, 2**31, SHAPE, np.int32)
        return y

    return layers


def reduction(op, axes):
    return lambda b: ops.reduce(b, op, axes, shape=SHAPE)


ON_ALL = {
    "add": arithmetic("ADD"),
    "add_both_broadcast": arithmetic("ADD", (5, 1, 20), (7, 1)),
    "add_scalars": arithmetic("ADD", (), ()),
    "sub_from_constant": arithmetic("SUB", (), constant="left"),
    "sub_row": arithmetic("SUB", right=[20]),
    "mul": arithmetic("MUL", most=46340),
    "mul_constant": arithmetic("MUL", right=[1], most=2**21, constant="right"),
    "neg": move("NEG"),
    "sum_channels": reduction("SUM", [3]),
    "sum_rows": reduction("SUM", [1]),
    "sum_apart": reduction("SUM", [1, 3]),
    "transposed_pixels": move("TRANSPOSE", [0, 2, 1, 3]),
    "channels_first": move("TRANSPOSE", [0, 3, 1, 2]),
    "slice": move(
        "STRIDED_SLICE", [0, 1, 6, 0], [1, 4, 0, 20], [1, 1, -1, 2], options="StridedSlice"
    ),
    "mirror_pad": move("MIRROR_PAD", ops.SPATIAL_PADS, options="MirrorPad"),
    "gather": move("GATHER", [4, 0, 0, 6, 1], options="Gather", axis=2),
    "concatenation": lambda b: ops.concatenation(b, 3, [3, 16]),
}
ON_U85 = {
    "div": arithmetic("DIV"),
    "div_constant": by_constants([-7, -1, 3, 11]),
    "maximum": arithmetic("MAXIMUM"),
    "minimum": arithmetic("MINIMUM", right=[20], constant="right"),
    "add_relu": arithmetic("ADD", activation=ops.RELU),
    "mul_relu6": arithmetic("MUL", most=4, activation=ops.RELU6),
    "abs": move("ABS"),
    "largest_row": reduction("REDUCE_MAX", [1]),
    "least_channel": reduction("REDUCE_MIN", [3]),
}


def cpu_ops(layers, target, save):
    case = network(layers, "int32")
    return build(case, save(case), *ALL_ON_NPU, target=target)["cpu_ops"]


@pytest.mark.parametrize("name", ON_ALL)
def test_on_a_u55_or_u65(name, save):
    assert cpu_ops(ON_ALL[name], cli.some_npu(name), save) == 0


@pytest.mark.parametrize("name", ON_ALL | ON_U85)
def test_on_a_u85(name, save):
    assert cpu_ops((ON_ALL | ON_U85)[name], cli.some_npu(name, cli.U85S), save) == 0


@pytest.mark.parametrize("name", ["div", "maximum", "add_relu"])
def test_a_u55_leaves_the_rest_to_the_cpu(name, save):
    assert cpu_ops(ON_U85[name], U55, save) == 1


def test_a_constant_zero_divisor_stays_on_the_cpu(save, tmp_path):
    case = network(by_constants([3]), "int32")
    threes, zeros = (np.full(20, number, np.int32).tobytes() for number in (3, 0))
    case.model = case.model.replace(threes, zeros)
    assert cli.compile_model(save(case), U85, tmp_path / "out", *ALL_ON_NPU)["npu_calls"] == 0


def test_a_zero_divisor_at_run_time_is_bad_input(save, tmp_path):
    case = network(ON_U85["div"], "int32")
    cli.compile_model(save(case), U85, tmp_path, *ALL_ON_NPU)
    case.inputs["in1"].flat[9] = 0
    np.savez(tmp_path / "in.npz", **case.inputs)
    command = ("run", tmp_path / "model.tflite", "--input", tmp_path / "in.npz")
    assert "by zero" in cli.refusal(2, *command, "-o", tmp_path / "out.npz")


def test_products_wrap_around_unless_the_npu_is_asked_for(save):
    case = network(arithmetic("MUL", (1, 32, 32, 20), (1, 32, 32, 20)), "int32")
    assert build(case, save(case))["npu_calls"] == 0
