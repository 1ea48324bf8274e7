"""TFLite's scatters, selections and transforms, which become operators that ONNX has."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
from tflite_builder import Builder, Case, assert_same, operator_names, ordinary_results, reference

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


def sorted_segments(b, is_constant):
    numbers = [0, 0, 1, 2, 2]
    operands = [b.input((5, 3)), numbers if is_constant else indices(b, numbers)]
    return [b.add("SEGMENT_SUM", operands, b.result())]


def diagonal(b, shape=None):
    x = b.input((2, 3))
    if not shape:
        return [b.add("MATRIX_DIAG", [x], b.like(x))]
    return [b.add("MATRIX_SET_DIAG", [b.input((2, *shape), x.quant), x], b.like(x))]


def fake_quantisation(b, bits, least):
    fields = {"min": least, "max": 2.5, "numBits": bits}
    return [b.add("FAKE_QUANT", [b.input((9, 40))], b.result(), "FakeQuant", **fields)]


def suppression(b, version, most=12, overlap=0.3, sigma=0):
    boxes = b.rng.uniform(0, 1, (30, 4))
    scores = b.rng.uniform(0, 1, 30)
    # These two overlap by exactly a half.
    boxes[:2], scores[:2] = [[2, 2, 4, 4], [2, 2, 4, 3]], [2, 1.5]
    operands = [b.input((30, 4), values=boxes), b.input([30], values=scores), most]
    operands += [number(b, one) for one in (overlap, 0.4, sigma)[: version - 2]]
    types = ["int32", "float32", "int32"][:: 6 - version]
    return b.add(f"NON_MAX_SUPPRESSION_V{version}", operands, [b.result(dtype=t) for t in types])


def kept_boxes(b):
    """What tf.image.non_max_suppression and a gather become."""
    picks, count = suppression(b, 4, most=25)
    length = b.add("RESHAPE", [count, [1]], b.result(dtype="int32"))
    picks = b.add("SLICE", [picks, [0], length], b.result(dtype="int32"))
    return [b.add("GATHER", [b.input((30, 2)), picks], b.result(), "Gather")]


def after_where(b, use):
    """`use` gets a function that adds an operator, the places [n, 2] and the rows [n, 4] there."""
    flags = b.input((3, 5), dtype="bool", values=b.rng.random((3, 5)) < 0.4)
    places = b.add("WHERE", [flags], b.result(dtype="int64"))
    rows = b.add("GATHER_ND", [b.input((3, 5, 4)), places], b.result())

    def add(op, *operands, options=None, dtype=None, **fields):
        operands = [b.constant(x) if isinstance(x, np.ndarray) else x for x in operands]
        return b.add(op, operands, b.result(dtype=dtype or operands[0].dtype), options, **fields)

    return [use(add, places, rows)]


def part(add, x, begin, end, **masks):
    return add("STRIDED_SLICE", x, begin, end, [1, 1], options="StridedSlice", **masks)


WEIGHTS = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
USES = {
    "column": lambda add, p, _: part(add, p, [0, 1], [0, 2], endMask=1, shrinkAxisMask=2),
    "first_rows": lambda add, _, x: part(add, x, [1, 0], [4, 4]),
    "more_rows_than_found": lambda add, _, x: part(add, x, [0, 0], [14, 2]),
    "arithmetic": lambda add, _, x: add("MUL", add("LOGISTIC", x), x, options="Mul"),
    "dense": lambda add, _, x: add(
        "SOFTMAX",
        add("FULLY_CONNECTED", x, WEIGHTS, None, options="FullyConnected"),
        options="Softmax",
        beta=1,
    ),
    "beside": lambda add, p, x: add(
        "CONCATENATION", x, add("CAST", p, dtype="float32"), options="Concatenation", axis=1
    ),
    "below": lambda add, _, x: add("CONCATENATION", x, WEIGHTS, x, options="Concatenation"),
    "transposed": lambda add, p, _: add("TRANSPOSE", p, [1, 0]),
    "flat": lambda add, _, x: add("RESHAPE", x, [-1]),
    "count": lambda add, p, _: add("SHAPE", p, options="Shape", dtype="int32", outType=2),
    "best_column": lambda add, _, x: add(
        "ARG_MAX", x, 1, options="ArgMax", dtype="int32", outputType=2
    ),
    "best_row": lambda add, _, x: add(
        "ARG_MAX", x, 0, options="ArgMax", dtype="int32", outputType=2
    ),
    "sum_of_places": lambda add, p, _: add("SUM", p, [0], options="Reducer"),
    **{
        f"{op.lower()}-{axis}": lambda add, _, x, op=op, axis=axis: add(
            op, x, [axis], options="Reducer"
        )
        for op in ("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN")
        for axis in (0, 1)
    },
}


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
    **{f"where-{name}": ("float32", partial(after_where, use=use)) for name, use in USES.items()},
    "suppression-kept_boxes": ("float32", kept_boxes),
    **{
        f"sorted_segments-{is_constant}-{t}": (t, partial(sorted_segments, is_constant=is_constant))
        for is_constant in (False, True)
        for t in ("float32", "int32")
    },
    **{
        f"diagonal-{shape}-{t}": (t, partial(diagonal, shape=shape))
        for shape in (None, (3, 5), (5, 3))
        for t in ("float32", "int8")
    },
    **{
        f"fake_quant-{bits}-{least}": (
            "float32",
            partial(fake_quantisation, bits=bits, least=least),
        )
        for bits, least in ((8, -1.3), (4, 0.5), (12, -3))
    },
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


def quantised(case, source, *flags):
    np.savez(source.parent / "calib.npz", **{key: x[None] for key, x in case.inputs.items()})
    out = source.parent / "out.tflite"
    cli.call("quantize", source, "--calib", source.parent / "calib.npz", "-o", out, *flags)
    return out


@pytest.mark.parametrize("name", sorted(MAKERS.keys() - {"angles", "scatter-int64"}))
def test_it_is_written_from_the_operators_that_it_became(name, save):
    """Samples make the reader expand it, and in float32 nothing is rounded."""
    dtype, make = MAKERS[name]
    b = Builder(dtype)
    # A model of integers alone would have no use for samples.
    case = b.finish(*make(b), b.add("TANH", [b.input([8], dtype="f4")], b.result(dtype="f4")))
    out = quantised(case, save(case), "--activations", "float32")
    expected = reference(case.model, case.inputs)
    assert_same(reference(out.read_bytes(), case.inputs), expected)
    assert_same(ordinary_results(out.read_bytes(), case.inputs), expected)
    assert_same(cli.run(out, case.inputs), expected)


@pytest.mark.parametrize("name", USES)
def test_what_follows_where_is_quantised(name, save):
    case = case_of(f"where-{name}")
    out = quantised(case, save(case)).read_bytes()
    [wanted], [found] = (reference(one, case.inputs).values() for one in (case.model, out))
    assert found.shape == wanted.shape
    error = 0.04 * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
    np.testing.assert_allclose(found, wanted, rtol=0, atol=error)


def test_a_detector_is_quantised_and_takes_a_box_without_area_once(save):
    b = Builder("float32")
    corners = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 2.001, 3], [3, 3, 4, 4]])
    boxes = b.add("RELU", [b.input((4, 4), values=corners)], b.result())
    scores = b.add("LOGISTIC", [b.input([4], values=[3, 2, 1, 0])], b.result())
    operands = [boxes, scores, 4, number(b, 0.5), number(b, 0.1)]
    results = [b.result(dtype="int32"), b.result(dtype="int32")]
    case = b.finish(*b.add("NON_MAX_SUPPRESSION_V4", operands, results))
    out = quantised(case, save(case)).read_bytes()
    assert {"QUANTIZE", "NON_MAX_SUPPRESSION_V4"} < set(operator_names(out))
    assert_same(reference(out, case.inputs), reference(case.model, case.inputs))


@pytest.mark.parametrize(
    "name",
    ["scatter-float32", "where-rows", "where-below", "suppression-5-5-0.3", "spectrum-plane"]
    + ["shift-int8", "shift-int32", "sorted_segments-False-float32", "diagonal-(3, 5)-float32"],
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


def running_sum(add, _, x):
    return add("CUMSUM", x, 0, options="Cumsum", reverse=True)


def all_but_the_last(add, _, x):
    return part(add, x, [0, 0], [-1, 4])


def the_last(add, _, x):
    return part(add, x, [-1, 0], [0, 4], shrinkAxisMask=1)


def folded(add, _, x):
    return add("RESHAPE", x, [2, -1])


def complex_output(b):
    return [b.add("RFFT2D", [b.input((2, 8)), [2, 8]], b.tensor((2, 5), "complex64", None))]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (soft_suppression, "soft"),
        (partial(after_where, use=running_sum), "only at run time"),
        (partial(after_where, use=all_but_the_last), "from the end"),
        (partial(after_where, use=the_last), "one element"),
        (partial(after_where, use=folded), "reshapes"),
        (complex_output, "COMPLEX64"),
    ],
)
def test_what_would_be_computed_wrongly_is_declined(make, words, save, tmp_path):
    b = Builder("float32")
    source = save(Case(b.pack(*make(b)), b.inputs))
    np.savez(tmp_path / "in.npz", **b.inputs)
    command = ("run", source, "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert words in cli.refusal(3, *command)
