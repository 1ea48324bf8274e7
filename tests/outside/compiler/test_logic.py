"""Comparisons, selections, logic and casts, which the Ethos-U85 takes."""

import numpy as np
import onnxruntime
import pytest
from plans import ALL_ON_NPU, U55, build, kernels, network
from tflite_builder import assert_same, reference

import cli

SHAPE = (1, 5, 7, 20)
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
# Scales and int8 zero points. Under 1/256, TFLite takes neighbouring numbers as equal.
QUANTISATIONS = {
    "same": [(0.03, 5), (0.03, 5)],
    "same_and_fine": [(0.001, 5), (0.001, 5)],
    "left_within_right": [(0.01, -9), (0.047, 20)],
    "right_within_left": [(0.06, 0), (0.002, 3)],
    "overlapping": [(0.02, -128), (0.02, 100)],
}


def assert_on_npu(layers, key, save, dtype="int8"):
    case = network(layers, dtype)
    target = cli.some_npu(key, cli.U85S)
    assert build(case, save(case), *ALL_ON_NPU, target=target)["cpu_ops"] == 0


def condition(b, op, *operands):
    return b.add(op, list(operands), b.tensor([], "bool", None))


def flags(b, shape=SHAPE):
    return b.input(shape, dtype="bool", values=b.rng.integers(0, 2, shape))


def every_pair(op, quantisations, constant=None):
    def layers(b):
        least = np.iinfo(b.dtype).min
        operands = []
        for side, (scale, zero) in enumerate(quantisations):
            values = (
                np.arange(least, least + 256).astype(b.dtype).reshape((256, 1)[:: 1 - 2 * side])
            )
            quant = (scale, zero + least + 128)
            is_constant = side == constant
            operands.append(
                b.constant(values, quant)
                if is_constant
                else b.input(values.shape, quant, values=values)
            )
        return condition(b, op, *operands)

    return layers


@pytest.mark.parametrize("scales", QUANTISATIONS)
@pytest.mark.parametrize("op", COMPARISONS)
@pytest.mark.parametrize(("dtype", "constant"), [("int8", None), ("uint8", None), ("int8", 0)])
def test_a_comparison_of_every_pair_of_numbers(op, scales, dtype, constant, save):
    assert_on_npu(every_pair(op, QUANTISATIONS[scales], constant), (op, scales), save, dtype)


@pytest.mark.parametrize("scales", QUANTISATIONS)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", ["EQUAL", "GREATER"])
def test_a_board_without_such_kernels_compares_alike(op, dtype, scales, save):
    case = network(every_pair(op, QUANTISATIONS[scales]), dtype)
    assert build(case, save(case), target=U55)["cpu_ops"] > 0


@pytest.mark.parametrize("scales", ["same", "overlapping"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_exported_files_compare_alike(dtype, scales, save, tmp_path):
    case = network(every_pair("LESS", QUANTISATIONS[scales]), dtype)
    expected = reference(case.model, case.inputs)
    for name in ("out.tflite", "out.onnx"):
        cli.call("optimize", save(case), "-o", tmp_path / name)
    assert_same(reference((tmp_path / "out.tflite").read_bytes(), case.inputs), expected)
    found = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, case.inputs)
    np.testing.assert_equal(found, list(expected.values()))


def selection(b, chooser, shapes=(SHAPE, SHAPE), op="SELECT_V2"):
    quant = b.quant()
    x, y = (b.input(shape, quant) if shape else b.random_constant([], quant) for shape in shapes)
    return b.add(op, [chooser, x, y], b.like(x))


def is_large(b):
    return condition(b, "GREATER", b.input(SHAPE), b.random_constant([]))


def masks_and_flags(b):
    both = condition(b, "LOGICAL_AND", is_large(b), condition(b, "LOGICAL_NOT", is_large(b)))
    return selection(b, condition(b, "LOGICAL_OR", both, flags(b, [20])))


def counted_and_selecting(b):
    chooser = is_large(b)
    counts = b.add("CAST", [chooser], b.result(dtype="int32"))
    return b.add("SELECT_V2", [chooser, b.input(SHAPE, dtype="int32"), counts], b.like(counts))


def reduction(op, axes):
    def layers(b):
        values = (b.rng.uniform(size=SHAPE) < 0.1) == (op == "REDUCE_ANY")
        x = b.input(SHAPE, dtype="bool", values=values)
        return b.add(op, [x, axes], b.tensor([], "bool", None), "Reducer")

    return layers


LOGIC = {
    "and": lambda b: condition(b, "LOGICAL_AND", flags(b), flags(b, [20])),
    "or": lambda b: condition(b, "LOGICAL_OR", flags(b), is_large(b)),
    "not": lambda b: condition(b, "LOGICAL_NOT", flags(b)),
    "equal_conditions": lambda b: condition(b, "EQUAL", flags(b), is_large(b)),
    "masks_and_flags": masks_and_flags,
    "counted_and_selecting": counted_and_selecting,
    "any_row": reduction("REDUCE_ANY", [1]),
    "all_channels": reduction("REDUCE_ALL", [3]),
}
SELECTIONS = {
    "plain": lambda b: selection(b, flags(b)),
    "rows": lambda b: selection(b, flags(b, [6]), [(6, 9), (6, 9)], "SELECT"),
    "fill": lambda b: selection(b, flags(b, (5, 7, 1)), [(), SHAPE]),
    "constant_mask": lambda b: selection(b, b.constant(b.rng.integers(0, 2, 20).astype(bool))),
}


@pytest.mark.parametrize("name", LOGIC)
def test_logic(name, save):
    assert_on_npu(LOGIC[name], name, save)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
@pytest.mark.parametrize("name", SELECTIONS)
def test_selection(name, dtype, save):
    assert_on_npu(SELECTIONS[name], (name, dtype), save, dtype)


def test_a_comparison_of_int32(save):
    assert_on_npu(lambda b: condition(b, "LESS", b.input(SHAPE), b.input([20])), 0, save, "int32")


@pytest.mark.parametrize("to", ["bool", "int8", "uint8", "int16", "int32"])
@pytest.mark.parametrize("source", ["bool", "int8", "uint8", "int16", "int32"])
def test_cast(source, to, save):
    def layers(b):
        x = flags(b) if source == "bool" else b.input(SHAPE, dtype=source)
        b.inputs[x.name].flat[::3] = 0
        return b.add("CAST", [x], b.tensor([], to, None))

    assert_on_npu(layers, (source, to), save)


def test_a_comparison_hands_its_mask_to_a_selection(save, tmp_path):
    assert_on_npu(lambda b: selection(b, is_large(b)), 0, save)
    assert "not_equal" not in " ".join(kernels(tmp_path / "out/model.tflite"))


def test_equality_across_scales_reads_each_operand_once(save, tmp_path):
    def layers(b):
        return condition(b, "EQUAL", b.input(SHAPE, (0.03, 5)), b.input(SHAPE, (0.047, -9)))

    assert_on_npu(layers, 0, save)
    assert " ".join(kernels(tmp_path / "out/model.tflite")).count(" equal ") == 1


@pytest.mark.parametrize("distance", [1, 2])
def test_equality_where_nearly_all_numbers_have_a_match(distance, save):
    assert_on_npu(every_pair("EQUAL", [(0.03, 0), (0.03, distance)]), distance, save)
