"""ONNX models written as TFLite give ONNX Runtime's results in LiteRT."""

from functools import partial

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_builder import Model, assert_same
from tflite_builder import ordinary_results, reference

import cli


def halves(m):
    x = m.input(m.floats(1, 3, 6, 6).astype(np.float16))
    y = m.add("Conv", x, m.floats(4, 3, 3, 3).astype(np.float16) / 8, pads=[1, 1, 1, 1])
    return [y, m.add("Sigmoid", m.add("Add", y, np.float16([0.5])))]


def counted_loop(m):
    """Adds the number of each iteration, up to a limit that is an input."""
    info = helper.make_tensor_value_info
    nodes = [
        helper.make_node("Cast", ["i"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Add", ["sum", "real"], ["next"]),
        helper.make_node("Identity", ["on"], ["still_on"]),
    ]
    body = helper.make_graph(
        nodes,
        "body",
        [
            info("i", TensorProto.INT64, []),
            info("on", TensorProto.BOOL, []),
            info("sum", TensorProto.FLOAT, [3]),
        ],
        [info("still_on", TensorProto.BOOL, []), info("next", TensorProto.FLOAT, [3])],
    )
    return m.add("Loop", m.input(np.array(6)), np.array(True), m.input((3,)), body=body)


def scattered(m, reduction, dtype=np.float32):
    """Row 1 has two updates, and rows 0 and 2 have none."""
    data, updates = ((m.floats(*shape) * 9).astype(dtype) for shape in ((5, 3), (4, 3)))
    if reduction in ("min", "max") and dtype == np.float32:
        data[0, :2] = np.inf, -np.inf
    rows = m.input(np.int64([[1], [-1], [3], [1]]))
    return m.add("ScatterND", m.input(data), rows, m.input(updates), reduction=reduction)


def suppression(m, images, classes, overlap, *least_score):
    boxes, scores = m.input((images, 20, 4)), m.input((images, classes, 20))
    return m.add("NonMaxSuppression", boxes, scores, [6], [overlap], *least_score)


def shifted(m):
    x, counts = m.input(np.uint8([255, 16, 9, 200])), m.input(np.uint8([0, 4, 7, 3]))
    return m.add("BitShift", x, counts, direction="RIGHT")


MAKERS = {
    "suppression": lambda m: suppression(m, 1, 1, 0.3),
    "suppression-no_overlap": lambda m: suppression(m, 1, 1, 0.0),
    "suppression-any_overlap": lambda m: suppression(m, 1, 2, 1.0),
    "suppression-classes": lambda m: suppression(m, 2, 3, 0.2, [1.2]),
    "suppression-of_nothing": lambda m: suppression(m, 1, 2, 0.2, [5.0]),
    "non_zero": lambda m: m.add("NonZero", m.add("Relu", m.input((3, 4, 2)))),
    "shift": shifted,
    **{
        f"scatter-{reduction}-{dtype.__name__}": partial(
            scattered, reduction=reduction, dtype=dtype
        )
        for reduction in ("none", "add", "mul", "min", "max")
        for dtype in (np.float32, np.int32)
    },
    "scatter-int64": partial(scattered, reduction="none", dtype=np.int64),
    "scatter-elements": lambda m: m.add(
        "ScatterElements",
        m.input((2, 5)),
        m.input(np.int32([[4, 0], [-2, 1]])),
        m.input((2, 2)),
        axis=1,
    ),
    "float16": halves,
    "erf": lambda m: m.add("Erf", m.input(np.linspace(-6, 6, 481, dtype=np.float32))),
    "top_k": lambda m: m.add("TopK", m.input((3, 9)), [4], outputs=2),
    "least_k": lambda m: m.add("TopK", m.input((9, 3, 2)), [4], outputs=2, axis=0, largest=0),
    "loop": counted_loop,
}


@pytest.mark.parametrize("name", MAKERS)
def test_litert_computes_what_onnx_runtime_does(name, tmp_path):
    model = Model()
    model.output(MAKERS[name](model))
    cli.compile_model(model.save(tmp_path), "cpu", tmp_path / "out")
    written = (tmp_path / "out/model.tflite").read_bytes()
    assert_same(reference(written, model.feeds), model.expected())
    if name.startswith(("scatter", "suppression", "non_zero")):
        # Their sizes count as dynamic there, which the default delegate must put up with.
        assert_same(ordinary_results(written, model.feeds), model.expected())


SIZES = np.geomspace(1e-6, 1, 200)
LARGE = np.append(np.geomspace(1, 1e30, 200), np.inf)
DOMAINS = {
    **dict.fromkeys(["Asin", "Acos", "Atanh"], np.append(SIZES, 1 - SIZES)),
    **dict.fromkeys(["Atan", "Asinh"], np.concatenate([SIZES, 1 / SIZES, LARGE])),
    **dict.fromkeys(["Sinh", "Cosh"], SIZES * 88),
    "Acosh": np.append(1 + SIZES, LARGE),
}


@pytest.mark.parametrize("op", DOMAINS)
def test_a_function_that_litert_lacks_keeps_five_digits_over_its_domain(op, tmp_path):
    x = np.float32(DOMAINS[op])
    model = Model()
    model.output(model.add(op, model.input(x if op == "Acosh" else np.append(x, -x))))
    cli.call("optimize", model.save(tmp_path), "-o", tmp_path / "out.tflite")
    [found] = reference((tmp_path / "out.tflite").read_bytes(), model.feeds).values()
    [expected] = model.expected().values()
    # LiteRT's arithmetic ends at the largest float.
    found, expected = np.nan_to_num([found, expected], nan=np.nan)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7 if op == "Acosh" else 0)
