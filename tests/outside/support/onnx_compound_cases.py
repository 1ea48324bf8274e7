"""Models over the ONNX operators that become several of ours, or control flow."""

from itertools import product

import numpy as np
from onnx import TensorProto, helper
from onnx_cases import case

MICROSOFT = {"domain": "com.microsoft"}


def integers(m, dtype, low, high, *shape):
    return m.random.integers(low, high, shape).astype(dtype)


def port(name, kind):
    is_scalar = kind in (TensorProto.INT64, TensorProto.BOOL)
    return helper.make_tensor_value_info(name, kind, [] if is_scalar else None)


def graph(nodes, inputs, outputs):
    """Nodes are (operator, inputs, output), and ports map names to element types."""
    made = [helper.make_node(op, reads.split(), [result]) for op, reads, result in nodes]
    ports = [[port(name, kind) for name, kind in side.items()] for side in (inputs, outputs)]
    return helper.make_graph(made, "inner", *ports)


@case(21)
def logic(m):
    x, y = m.input((3, 4)), m.input((4,))
    tests = [m.add(op, x, y) for op in ("Less", "Greater", "LessOrEqual", "Equal")]
    yield tests
    yield [m.add(op, tests[0], m.add("Not", tests[2])) for op in ("And", "Or", "Xor")]
    yield m.add("Where", tests[0], x, y)
    yield [m.add(op, x) for op in ("Sin", "Cos", "Atan", "Round", "Sign", "Shrink", "Hardmax")]
    n = m.input(integers(m, np.int32, -9, 9, 8))
    yield [m.add("Mod", n, np.int32(-4)), m.add("Mod", x, y, fmod=1), m.add("ArgMin", n)]
    yield [m.add("ReduceProd", x, [1]), m.add("CumSum", x, 1, exclusive=1, reverse=1)]


@case(21)
def normalisations(m):
    x = m.input((2, 6, 3, 4))
    yield m.add("LayerNormalization", x, m.floats(3, 4), m.floats(3, 4), axis=2, outputs=3)
    yield m.add("InstanceNormalization", x, m.floats(6), m.floats(6))
    yield m.add("GroupNormalization", x, m.floats(6), m.floats(6), num_groups=2)
    yield [m.add("LRN", x, size=3, alpha=0.5), m.add("LpNormalization", x, axis=1)]
    labels = m.input(integers(m, np.int64, 0, 6, 2, 3, 4))
    yield m.add("SoftmaxCrossEntropyLoss", x, labels, np.abs(m.floats(6)), ignore_index=2)


@case(23)
def attention(m):
    q, k, v = m.input((2, 4, 3, 8)), m.input((2, 2, 3, 8)), m.input((2, 2, 3, 8))
    yield [m.add("Attention", q, k, v, is_causal=1), m.add("Attention", q, k, v, m.floats(3, 3))]
    places = integers(m, np.int64, 0, 5, 2, 3)
    for way in (0, 1):
        yield m.add("RotaryEmbedding", q, m.floats(5, 4), m.floats(5, 4), places, interleaved=way)
    yield m.add("RMSNormalization", q, m.floats(8))


@case(21)
def einsum(m):
    q, k, v = m.input((2, 4, 3, 8)), m.input((2, 2, 3, 8)), m.input((2, 2, 3, 8))
    yield m.add("Einsum", k, v, equation="...qd,...kd->...qk")
    yield m.add("Einsum", k, equation="iijk")
    yield m.add("Einsum", q, m.floats(8, 5), m.floats(5, 4), equation="bhqd,de,eh->qb")


@case(7, 14)
def recurrent(m):
    x, lengths = m.input((4, 2, 3)), m.input(np.array([4, 2], np.int32))
    cells = [
        ("RNN", 1, {}),
        ("GRU", 3, {"clip": 1.5}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"input_forget": 1, "clip": 0.8}),
    ]
    for (op, gates, extra), way in product(cells, ("forward", "reverse", "bidirectional")):
        n = 2 if way == "bidirectional" else 1
        operands = [m.floats(n, gates * 5, 3), m.floats(n, gates * 5, 5), m.floats(n, gates * 10)]
        operands += [lengths, m.floats(n, 2, 5)]
        operands += [m.floats(n, 2, 5), m.floats(n, 15)] if op == "LSTM" else []
        count = 3 if op == "LSTM" else 2
        yield m.add(op, x, *operands, outputs=count, hidden_size=5, direction=way, **extra)


@case(19)
def volumes(m):
    x = m.input((2, 4, 5, 4, 6))
    window = {"strides": [2, 1, 2], "pads": [1, 0, 1, 1, 1, 0]}
    yield m.add("Conv", x, m.floats(6, 2, 2, 3, 2), m.floats(6), group=2, **window)
    yield m.add("Conv", x, m.floats(3, 4, 2, 1, 2), dilations=[2, 1, 1])
    yield m.add("ConvTranspose", x, m.floats(4, 2, 3, 2, 2), m.floats(4), group=2, **window)
    # ONNX Runtime 1.22 miscounts an average's padding where the axes' pads differ.
    window |= {"kernel_shape": [3, 2, 2], "ceil_mode": 1, "pads": [1] * 6}
    yield [m.add("AveragePool", x, count_include_pad=c, **window) for c in (0, 1)]
    for order in (0, 1):
        yield m.add("MaxPool", x, outputs=2, storage_order=order, **window)
    yield m.add("Col2Im", m.input((1, 8, 9)), [4, 4], [2, 2])


@case(19)
def resampling(m):
    x = m.input((1, 2, 6, 7))
    grids = ("half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners")
    for mode, grid, scale in product(("linear", "cubic"), grids, (0.6, 1.7)):
        options = {"mode": mode, "coordinate_transformation_mode": grid}
        yield m.add("Resize", x, "", [1.0, 1, scale, scale], **options)
    for mode in ("linear", "cubic"):
        yield m.add("Resize", x, "", "", [1, 2, 3, 4], mode=mode, antialias=1, exclude_outside=1)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    yield m.add(
        "Resize", x, [0.0, 0, 0.2, 0.3, 1, 1, 1.3, 0.9], "", [1, 2, 4, 4], mode="linear", **crop
    )
    places = m.input((1, 3, 4, 2))
    for mode, padding in product(("bilinear", "nearest"), ("zeros", "border", "reflection")):
        yield m.add("GridSample", x, places, mode=mode, padding_mode=padding)


@case(21)
def indexing(m):
    x = m.input((3, 4, 5))
    picks = m.input(integers(m, np.int64, -4, 4, 3, 2, 5))
    yield m.add("GatherElements", x, picks, axis=1)
    yield m.add("ScatterElements", x, picks, m.floats(3, 2, 5), axis=1, reduction="add")
    tuples = m.input(np.array([[0, -1], [2, 1], [1, 3]]))
    yield [m.add("GatherND", x, tuples, batch_dims=b) for b in (0, 1)]
    yield m.add("ScatterND", x, tuples, m.floats(3, 5))
    yield [m.add("Trilu", x, 1, upper=0), m.add("OneHot", picks, 4, [0.0, 2.0], axis=1)]
    yield m.add("ReverseSequence", x, [1, 3, 2, 3])
    for largest in (0, 1):
        yield m.add("TopK", x, [2], axis=1, largest=largest, outputs=2)


@case(17)
def spectra(m):
    yield m.add("STFT", m.input((1, 40, 1)), 4, m.add("HannWindow", 16))
    yield [m.add("DFT", m.input((2, 6, 2)), inverse=way) for way in (0, 1)]


@case(17)
def detector_head(m):
    boxes, scores = m.input((1, 30, 4)), m.input((1, 2, 30))
    for threshold in (0.5, 9.0):
        rows = m.add("NonMaxSuppression", boxes, scores, [10], [0.3], [threshold])
        chosen = m.add("Gather", m.add("Squeeze", boxes, [0]), m.add("Gather", rows, 2, axis=1))
        best = m.add("Reshape", m.add("GatherND", scores, rows), [-1, 1])
        classes = m.add("Cast", m.add("Slice", rows, [1], [2], [1]), to=TensorProto.FLOAT)
        table = m.add("Concat", chosen, best, classes, axis=1)
        yield [rows, table, m.add("Slice", table, [0], [3]), m.add("Shape", table)]
        yield [m.add("Concat", chosen, m.floats(2, 4), chosen, axis=0), m.add("ReduceSum", table)]
        width = m.add("Mul", m.add("Gather", m.add("Shape", table), [1]), [2])
        yield m.add(
            "Reshape", m.add("Concat", table, table, axis=1), m.add("Concat", [-1], width, axis=0)
        )
    places = m.add("NonZero", m.add("Greater", scores, 1.0))
    kept = m.add("GatherND", scores, m.add("Transpose", places))
    count = m.add("Shape", kept)
    yield [places, m.add("ReduceMean", kept), m.add("ConstantOfShape", count)]
    yield m.add("TopK", kept, m.add("Min", count, [100]), outputs=2)


@case(17)
def control_flow(m):
    real, whole, flag = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
    x, step, limit = m.input((3,)), m.input(np.ones(3, np.float32)), m.operand(12.0)
    branches = {
        "then_branch": graph([("Neg", x, "a")], {}, {"a": real}),
        "else_branch": graph([("Add", f"{x} {step}", "b")], {}, {"b": real}),
    }
    for holds in (np.array(True), np.array(False)):
        yield [m.add("If", m.input(holds), **branches), m.add("If", holds, **branches)]
    ports = {"i": whole, "go": flag, "v": real}
    nodes = [("Add", f"v {step}", "w"), ("ReduceSum", "w", "s"), ("Squeeze", "s", "t")]
    nodes.append(("Less", f"t {limit}", "more"))
    body = graph(nodes, ports, {"more": flag, "w": real, "s": real})
    yield m.add("Loop", 20, np.array(True), x, body=body, outputs=2)
    grow = helper.make_node("Concat", ["v", step], ["w"], axis=0)
    body = graph([("Identity", "go", "more")], ports, {"more": flag, "w": real})
    body.node.append(grow)
    yield m.add("Loop", 3, np.array(True), x, body=body)
    nodes = [("Add", "v row", "w"), ("Neg", "w", "s")]
    body = graph(nodes, {"v": real, "row": real}, {"w": real, "s": real})
    options = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [1]}
    yield m.add("Scan", x, m.input((3, 4)), body=body, num_scan_inputs=1, outputs=2, **options)


@case(21)
def integer_arithmetic(m):
    x = m.input(integers(m, np.uint8, 0, 256, 1, 4, 5, 5))
    weights = integers(m, np.uint8, 0, 256, 6, 2, 3, 3)
    yield m.add("ConvInteger", x, weights, np.uint8(9), np.uint8(130), group=2, pads=[1, 0, 1, 2])
    yield m.add("MatMulInteger", x, integers(m, np.uint8, 0, 256, 5, 3), np.uint8(9), np.uint8(3))
    yield m.add("DynamicQuantizeLinear", m.input((3, 7)), outputs=3)


@case(21)
def quantised_operators(m):
    def encoded(*shape):
        return m.input(integers(m, np.uint8, 0, 256, *shape)), 0.0213, np.uint8(120)

    def weights(*shape):
        return integers(m, np.uint8, 0, 256, *shape), 0.0071, np.uint8(131)

    x, y, row = encoded(1, 2, 4, 4), encoded(1, 2, 4, 4), encoded(2, 4)
    out, bias = (0.0637, np.uint8(100)), integers(m, np.int32, -999, 999, 3)
    yield m.add("QLinearConv", *x, *weights(3, 2, 3, 3), *out, bias)
    yield m.add("QLinearMatMul", *row, *weights(4, 3), *out)
    yield m.add("QGemm", *row, *weights(3, 4), bias, *out, transB=1, alpha=0.5, **MICROSOFT)
    yield [m.add(op, *x, *y, *out, **MICROSOFT) for op in ("QLinearAdd", "QLinearMul")]
    for op in ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"):
        yield m.add(op, *x, *out, **MICROSOFT)
    yield m.add("QLinearAveragePool", *x, *out, kernel_shape=[2, 2], **MICROSOFT)
    yield m.add("QLinearConcat", *out, *x, *y, axis=1, **MICROSOFT)


@case(21)
def narrow_weights(m):
    def stored(kind, values):
        name = f"narrow{len(m.initialisers)}"
        m.initialisers.append(helper.make_tensor(name, kind, values.shape, values.ravel()))
        return name

    signed = stored(TensorProto.INT4, integers(m, np.int8, -8, 8, 3, 5))
    unsigned = stored(TensorProto.UINT4, integers(m, np.uint8, 0, 16, 3, 5))
    yield m.add("DequantizeLinear", signed, [0.5, 0.25, 2.0], axis=0)
    yield m.add("DequantizeLinear", unsigned, m.floats(3, 3), block_size=2)
    zero = stored(TensorProto.INT4, np.array(1, np.int8))
    yield m.add("DequantizeLinear", m.add("QuantizeLinear", m.input((9,)), 0.1, zero), 0.1, zero)
    brain = stored(TensorProto.BFLOAT16, np.array([1.5, -3, 1e10], np.float32))
    yield m.add("Cast", brain, to=TensorProto.FLOAT)
    packed, sizes = integers(m, np.uint8, 0, 256, 3, 2, 8), {"K": 32, "N": 3, "block_size": 16}
    yield m.add("MatMulNBits", m.input((2, 32)), packed, m.floats(6), bits=4, **sizes, **MICROSOFT)
