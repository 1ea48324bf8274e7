"""TFLite's scatters, selections and transforms, which become operators that ONNX has."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
from tflite_builder import Builder, Case, assert_same, operator_names, reference

import cli


def indices(b, values):
    return b.input(np.shape(values), dtype="int32", values=values)


def number(b, value):
    return b.constant(np.array(value, np.float32))


def scatter(b):
    places = indices(b, [[[0, 1], [2, 0]], [[0, 1], [1, 1]]])
    updates = b.input((2, 2, 5))
    return [b.add("SCATTER_ND", [places, updates, [3, 2, 5]], b.like(updates))]


def segments(b, op):
    return [b.add(op, [b.input((5, 3)), indices(b, [2, 0, -1, 2, 0]), 4], b.result())]


def sparse(b):
    operands = [indices(b, [[0, 1], [2, 3]]), [3, 4], b.input([2]), b.input(())]
    return [b.add("SPARSE_TO_DENSE", operands, b.result(), "SparseToDense")]


def where(b, share=0.4):
    flags = b.input((3, 4, 2), values=b.rng.random((3, 4, 2)) < share)
    return [b.add("WHERE", [flags], b.result(dtype="int64"))]


def masked_rows(b):
    """What tf.boolean_mask becomes."""
    flags = b.input([6], dtype="bool", values=[0, 1, 1, 0, 0, 1])
    places = b.add("WHERE", [flags], b.result(dtype="int64"))
    rows = b.add("RESHAPE", [places, [-1]], b.result(dtype="int64"))
    x = b.input((6, 3))
    return [
        b.add("GATHER", [x, rows], b.result(), "Gather"),
        b.add("GATHER_ND", [x, places], b.result()),
    ]


def suppression(b, version, most=12, overlap=0.3, sigma=0):
    boxes = b.rng.uniform(0, 1, (30, 4))
    scores = b.rng.uniform(0, 1, 30)
    # These two overlap by exactly a half.
    boxes[:2], scores[:2] = [[2, 2, 4, 4], [2, 2, 4, 3]], [2, 1.5]
    operands = [b.input((30, 4), values=boxes), b.input([30], values=scores), most]
    operands += [number(b, one) for one in (overlap, 0.4, sigma)[: version - 2]]
    types = ["int32", "float32", "int32"][:: 6 - version]
    return b.add(f"NON_MAX_SUPPRESSION_V{version}", operands, [b.result(dtype=t) for t in types])


def shift(b):
    values = b.rng.integers(np.iinfo(b.dtype).min, np.iinfo(b.dtype).max, (4, 6))
    counts = np.array([0, 1, 5, 15, 40, -1]).astype(b.dtype)
    b.quant = lambda *_, **__: None
    operands = [b.input((4, 6), values=values), b.input([6], values=counts)]
    return [b.add("RIGHT_SHIFT", operands, b.result())]


def angles(b):
    y, x = np.meshgrid(*[[-np.inf, -3, -0.2, -0.0, 0.0, 0.2, 1, np.inf]] * 2)
    return [b.add("ATAN2", [b.input(v.shape, values=v) for v in (y, x)], b.result())]


def spectrum(b, shape, lengths):
    x = b.add("RFFT2D", [b.input(shape), lengths], b.result(dtype="complex64"))
    x = b.add("RESHAPE", [x, [-1, lengths[1] // 2 + 1]], b.result(dtype="complex64"))
    return [b.add(op, [x], b.result()) for op in ("REAL", "IMAG", "COMPLEX_ABS")]


MAKERS = {
    **{f"scatter-{t}": (t, scatter) for t in ("float32", "int8", "uint8", "int32", "int64")},
    **{
        f"segment_{op}-{t}": (t, partial(segments, op=f"UNSORTED_SEGMENT_{op}"))
        for op in ("SUM", "PROD", "MIN", "MAX")
        for t in ("float32", "int32")
    },
    **{f"sparse-{t}": (t, sparse) for t in ("float32", "int32")},
    **{f"where-{t}": (t, where) for t in ("bool", "float32", "int32")},
    "where-rows": ("float32", masked_rows),
    **{
        f"suppression-{version}-{most}-{overlap}": (
            "float32",
            partial(suppression, version=version, most=most, overlap=overlap),
        )
        for version in (4, 5)
        for most, overlap in ((5, 0.3), (40, 0.5), (12, 0))
    },
    **{f"shift-{t}": (t, shift) for t in ("int8", "uint8", "int16", "int32", "uint32")},
    "angles": ("float32", angles),
    "spectrum-frames": ("float32", partial(spectrum, shape=(3, 1, 100), lengths=[1, 128])),
    "spectrum-plane": ("float32", partial(spectrum, shape=(2, 6, 20), lengths=[8, 16])),
}


def case_of(name):
    dtype, make = MAKERS[name]
    b = Builder(dtype)
    return b.finish(*make(b))


@pytest.mark.parametrize("name", MAKERS)
def test_it_runs_as_in_litert_and_is_written_again(name, save, tmp_path):
    case = case_of(name)
    expected = reference(case.model, case.inputs)
    assert_same(cli.run(save(case), case.inputs), expected)
    cli.call("optimize", save(case), "-o", tmp_path / "again.tflite")
    again = (tmp_path / "again.tflite").read_bytes()
    assert_same(reference(again, case.inputs), expected)
    if not name.startswith("spectrum"):
        assert operator_names(case.model)[0] in operator_names(again)


@pytest.mark.parametrize(
    "name", ["scatter-float32", "where-rows", "suppression-5-5-0.3", "spectrum-plane"]
)
def test_it_can_be_written_as_onnx(name, save, tmp_path):
    case = case_of(name)
    cli.call("optimize", save(case), "-o", tmp_path / "out.onnx")
    expected = reference(case.model, case.inputs)
    found = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(list(expected), case.inputs)
    assert_same(dict(zip(expected, found, strict=True)), expected)


@pytest.mark.parametrize("name", ["scatter-int8", "suppression-5-5-0.3", "shift-int8"])
def test_a_board_gets_the_operator_itself(name, save, tmp_path):
    case = case_of(name)
    [op] = operator_names(case.model)
    command = ("compile", save(case), "--target", "ethos-u55-128", "-o", tmp_path / "out")
    assert f"--own-kernel {op}" in cli.refusal(3, *command)
    cli.call(*command, "--own-kernel", op)
    assert operator_names((tmp_path / "out/model.tflite").read_bytes()) == [op]


def test_a_float_model_with_a_scatter_is_quantised(save, tmp_path):
    b = Builder("float32")
    case = b.finish(b.add("TANH", scatter(b), b.result()))
    np.savez(tmp_path / "calib.npz", **case.inputs)
    out = tmp_path / "out.tflite"
    cli.call("quantize", save(case), "--calib", tmp_path / "calib.npz", "-o", out)
    [found], [wanted] = (reference(m, case.inputs).values() for m in (out.read_bytes(), case.model))
    assert "QUANTIZE" in operator_names(out.read_bytes())
    np.testing.assert_allclose(found, wanted, atol=0.05)


def test_where_can_find_nothing(save):
    b = Builder("bool")
    [found] = cli.run(save(Case(b.pack(*where(b, share=0)), b.inputs)), b.inputs).values()
    assert found.shape == (0, 3)


def soft_suppression(b):
    return suppression(b, 5, sigma=0.5)


def sum_of_places(b):
    return [b.add("SUM", [*where(b), [0]], b.result(dtype="int64"), "Reducer")]


def complex_output(b):
    return [b.add("RFFT2D", [b.input((2, 8)), [2, 8]], b.tensor((2, 5), "complex64", None))]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (soft_suppression, "soft"),
        (sum_of_places, "only at run time"),
        (complex_output, "COMPLEX64"),
    ],
)
def test_what_would_be_computed_wrongly_is_declined(make, words, save, tmp_path):
    b = Builder("float32")
    source = save(Case(b.pack(*make(b)), b.inputs))
    np.savez(tmp_path / "in.npz", **b.inputs)
    command = ("run", source, "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert words in cli.refusal(3, *command)
