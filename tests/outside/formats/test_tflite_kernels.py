"""The table of operators, types and versions that the writer uses, against LiteRT itself.

test_micro.py does the same for TFLite Micro.
"""

import re
from functools import partial
from pathlib import Path

import numpy as np
import onnx_builder
import pytest
import tflite_layers as ops
from ai_edge_litert import schema_py_generated as schema
from tflite_builder import (
    Builder,
    Case,
    assert_same,
    operator_names,
    ordinary_results,
    pack,
    reference,
    unpack,
)

import cli

TABLE = (Path(__file__).parents[3] / "src/formats/tflite/kernels.cpp").read_text()
TYPES = {
    "f": "float32", "b": "int8", "u": "uint8", "s": "int16", "v": "uint16", "i": "int32",
    "w": "uint32", "l": "int64", "z": "bool", "d": "float64",
}  # fmt: skip
KERNELS = dict(re.findall(r'Code::(\w+), "(\w+)"', TABLE))
SPELLED_OUT = {("L2_NORMALIZATION", "f"), ("LOG_SOFTMAX", "f")}
SHAPE = (1, 4, 4, 2)


def operand(b, shape=SHAPE):
    """Positive numbers, which every function takes."""
    quant = (2.0**-5 if b.dtype.itemsize == 1 else 2.0**-12, 0) if b.quant() else None
    return b.input(shape, quant, values=b.rng.integers(1, 4, shape) * (9 if quant else 1))


def plain(b, op, *arguments, count=1, options=None, result=None, **fields):
    inputs = [operand(b) for _ in range(count)]
    output = result(b) if result else b.like(inputs[0])
    return b.add(op, [*inputs, *arguments], output, options, **fields)


def fixed(scale, share):
    """An output whose zero point lies at that share of an 8-bit range."""

    def result(b):
        if b.dtype.itemsize != 1:
            return b.result(b.quant() and (2.0**-15, 0))
        return b.result((scale, int(np.iinfo(b.dtype).min + 255 * share + 0.5)))

    return result


def of_type(dtype, quant=None):
    return lambda b: b.tensor([], dtype, quant)


PAIRS = [[0, 0], [1, 0], [0, 1], [0, 0]]
FORMS = {
    "BATCH_MATMUL": partial(ops.matmul, left=(2, 3, 4), right=(2, 4, 3)),
    "CONV_2D": ops.conv,
    "DEPTHWISE_CONV_2D": ops.depthwise,
    "FULLY_CONNECTED": ops.fully_connected,
    "TRANSPOSE_CONV": ops.transpose_conv,
    "SOFTMAX": ops.softmax,
    "PADV2": ops.pad_with_value,
}


def form(op, *arguments, **settings):
    FORMS[op] = lambda b: plain(b, op, *arguments, **settings)


for op in ("ADD", "SUB"):
    form(op, count=2, options=op.title(), potScaleInt16=False)
for op in ("MUL", "DIV", "CONCATENATION"):
    form(op, count=2, options=op.title())
for op in KERNELS:
    if re.match("M..IMUM|POW|PRELU|SQUARED_DIFFERENCE|FLOOR_MOD|LOGICAL_", op):
        form(op, count=2)
    if re.match("MEAN|SUM|REDUCE_", op):
        form(op, [1], options="Reducer")
for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
    FORMS[op] = partial(ops.pool, op=op)
form("ARG_MAX", 1, options="ArgMax", result=of_type("int32"), outputType=schema.TensorType.INT32)
form("CAST", result=lambda b: b.tensor([], "int32" if b.dtype == np.float32 else "float32", None))
form("DEQUANTIZE", result=of_type("float32"))
form("GATHER", [1, 0], options="Gather", axis=1)
form("L2_NORMALIZATION", options="L2Norm", result=fixed(2.0**-7, 0.5))
form("LEAKY_RELU", options="LeakyRelu", alpha=0.1)
form("LOGISTIC", result=fixed(2.0**-8, 0))
form("LOG_SOFTMAX", result=fixed(2.0**-4, 1))
form("TANH", result=fixed(2.0**-7, 0.5))
form("MIRROR_PAD", PAIRS, options="MirrorPad")
form("PAD", PAIRS)
form("RESHAPE", [2, 16])
form("RESIZE_BILINEAR", [8, 8], options="ResizeBilinear")
form("RESIZE_NEAREST_NEIGHBOR", [8, 8], options="ResizeNearestNeighbor")
form("SLICE", [0, 1, 1, 0], [1, 2, 2, 2])
form("STRIDED_SLICE", [0, 0, 0, 0], SHAPE, [1, 2, 1, 1], options="StridedSlice")
form("TRANSPOSE", [0, 3, 1, 2])
FORMS["QUANTIZE"] = lambda b: b.add(
    "QUANTIZE",
    [b.input([8], (0.01, 0) if b.dtype == np.int32 else None)],
    b.tensor([], "int8", (0.1, 0)),
)


@pytest.mark.parametrize("op", KERNELS)
def test_litert_runs_each_type_of_the_table_at_the_version_that_we_state(op, save, tmp_path):
    for letter in KERNELS[op].replace("h", ""):
        b = Builder(TYPES[letter])
        if letter == "v":
            b.quant = lambda *_, **__: None
        case = b.finish(FORMS.get(op, partial(plain, op=op))(b))
        cli.call("optimize", save(case), "-o", tmp_path / "again.tflite")
        again = (tmp_path / "again.tflite").read_bytes()
        assert op in operator_names(again) or (op, letter) in SPELLED_OUT, letter
        expected = reference(case.model, case.inputs)
        assert_same(reference(again, case.inputs), expected)
        assert ordinary_results(again, case.inputs).keys() == expected.keys()


@pytest.mark.parametrize(
    ("op", "dtype"), [("DIV", "int8"), ("PRELU", "int16"), ("SQUARED_DIFFERENCE", "int16")]
)
def test_a_type_that_only_tflite_micro_has_goes_through_floats(op, dtype, save, tmp_path):
    b = Builder(dtype)
    x, y = operand(b), operand(b)
    case = Case(b.pack(b.add(op, [x, y], b.tensor(SHAPE, dtype, (x.scale / 8, 0)))), b.inputs)
    with pytest.raises(RuntimeError):
        reference(case.model, case.inputs)
    cli.call("optimize", save(case), "-o", tmp_path / "again.tflite")
    [found] = reference((tmp_path / "again.tflite").read_bytes(), case.inputs).values()
    [expected] = cli.run(save(case), case.inputs).values()
    assert expected.any() and np.abs(found.astype(int) - expected).max() <= 1


def divided(m):
    x = m.add("MatMul", m.input((1, 16)), m.floats(16, 16))
    return m.add("Div", x, m.add("Add", m.add("Abs", m.input((1, 16))), [1.0]))


def six_axes(m):
    x = m.add("Max", m.input((2, 3, 2, 2, 3, 2)), m.input((2, 3, 1, 1, 3, 2)))
    return m.add("Slice", m.add("Tan", m.add("Mul", x, [0.4])), [1, 1], [3, 3], [1, 4])


def quantised(m, tmp_path, *flags):
    """The TFLite file of an ONNX model, and its SQNR in LiteRT."""
    samples = {name: m.floats(32, *x.shape) for name, x in m.feeds.items()}
    np.savez(tmp_path / "calib.npz", **samples)
    m.feeds = {name: x[0] for name, x in samples.items()}
    out = tmp_path / "out.tflite"
    cli.call("quantize", m.save(tmp_path), "--calib", tmp_path / "calib.npz", "-o", out, *flags)
    [wanted], model = m.expected().values(), out.read_bytes()
    errors = [
        next(iter(run(model, m.feeds).values())) - wanted for run in (reference, ordinary_results)
    ]
    return model, 10 * np.log10(np.sum(wanted**2) / max(np.sum(error**2) for error in errors))


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize(
    "make", [divided, six_axes, lambda m: m.add("PRelu", m.input((4, 16)), m.floats(16))]
)
def test_what_is_quantised_runs_in_litert(make, activations, tmp_path):
    m = onnx_builder.Model()
    assert quantised(m.output(make(m)), tmp_path, "--activations", activations)[1] > 22


def test_an_int16_sum_that_changes_the_scale_runs_in_litert(tmp_path):
    m = onnx_builder.Model()
    m.output(m.add("ReduceSum", m.input((8, 16)), [1]))
    assert quantised(m, tmp_path, "--activations", "int16")[1] > 60


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_indices_count_from_the_end_in_litert_too(dtype, tmp_path):
    m = onnx_builder.Model()
    m.output(m.add("Gather", m.input((5, 3)), m.input(dtype([0, -1, -5, 4]))))
    cli.call("optimize", m.save(tmp_path), "-o", tmp_path / "out.tflite")
    assert_same(ordinary_results((tmp_path / "out.tflite").read_bytes(), m.feeds), m.expected())


def packed_tensors(model):
    return [t for t in unpack(model).subgraphs[0].tensors if t.type == schema.TensorType.INT4]


def with_packed_weights(case):
    model = unpack(case.model)
    graph = model.subgraphs[0]
    weights = graph.tensors[graph.operators[0].inputs[1]]
    stored = model.buffers[weights.buffer]
    nibbles = np.append(stored.data, np.uint8([0] * (len(stored.data) % 2))) >> 4
    weights.type, stored.data = schema.TensorType.INT4, nibbles[::2] | nibbles[1::2] << 4
    return Case(pack(model), case.inputs)


ODD_DENSE = partial(ops.fully_connected, shape=(3, 7), units=5)


@pytest.mark.parametrize(
    ("layer", "dtype"),
    [
        *((layer, "int8") for layer in (ops.conv, ops.depthwise, ODD_DENSE)),
        *(
            (partial(layer, bias_type=bias), "int16")
            for layer in (ops.conv, ODD_DENSE)
            for bias in ("int32", "int64")
        ),
    ],
)
def test_packed_weights_are_read_and_stay_packed(layer, dtype, save, tmp_path):
    b = Builder(dtype)
    case = with_packed_weights(b.finish(layer(b)))
    expected = reference(case.model, case.inputs)
    assert_same(cli.run(save(case), case.inputs), expected)
    assert_same(cli.run(save(case), case.inputs, "--target", "ethos-u55-128"), expected)
    cli.call("optimize", save(case), "-o", tmp_path / "again.tflite")
    again = (tmp_path / "again.tflite").read_bytes()
    assert len(packed_tensors(again)) == 1
    assert_same(reference(again, case.inputs), expected)


def test_packed_weights_that_are_cut_short_are_refused(save):
    b = Builder("int8")
    model = unpack(with_packed_weights(b.finish(ops.conv(b))).model)
    stored = model.buffers[packed_tensors(pack(model))[0].buffer]
    stored.data = stored.data[:-1]
    assert "bytes, but" in cli.refusal(2, "inspect", save(Case(pack(model), {})))


# LiteRT's int16 depthwise kernel would read packed weights as int8.
@pytest.mark.parametrize(
    ("bits", "activations", "packed"), [(4, "int8", 3), (4, "int16", 2), (8, "int8", 0)]
)
def test_weights_of_four_bits_are_written_packed(bits, activations, packed, tmp_path):
    m = onnx_builder.Model()
    x = m.add("Conv", m.input((1, 4, 6, 6)), m.floats(8, 4, 3, 3))
    x = m.add("Conv", x, m.floats(8, 1, 3, 3), group=8)
    m.output(m.add("MatMul", m.add("Flatten", x), m.floats(32, 20)))
    model, sqnr = quantised(
        m, tmp_path, "--weight-bits", bits, "--activations", activations, "--plain"
    )
    assert len(packed_tensors(model)) == packed and sqnr > 12


@pytest.mark.parametrize("axis", [None, 0])
def test_weights_that_a_float_model_stores_in_four_bits_stay_in_them(axis, tmp_path):
    m = onnx_builder.Model()
    scale = np.float32(0.1) if axis is None else np.abs(m.floats(9))
    weights = m.add("DequantizeLinear", m.random.integers(-8, 8, (9, 7), np.int8), scale, axis=0)
    m.output(m.add("Gemm", m.input((2, 7)), weights, transB=1))
    cli.call("optimize", m.save(tmp_path), "-o", tmp_path / "out.tflite")
    model = (tmp_path / "out.tflite").read_bytes()
    assert len(packed_tensors(model)) == 1
    for run in (reference, ordinary_results):
        assert_same(run(model, m.feeds), m.expected())


def test_a_vendors_file_runs_in_litert_too(tmp_path):
    m = onnx_builder.Model()
    assert quantised(m.output(divided(m)), tmp_path, "--target", "google-edge-tpu")[1] > 22
