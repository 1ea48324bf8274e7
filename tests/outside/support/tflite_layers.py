"""The layers and small networks of the generated models. Each takes a Builder, `b`."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
NONE, RELU, RELU1, RELU6 = range(4)
IMAGE = (1, 9, 11, 5)
SPATIAL_PADS = [[0, 0], [1, 2], [3, 0], [0, 0]]


def pair(value):
    return value if isinstance(value, tuple) else (value, value)


def window(stride, padding, activation, dilation=None):
    fields = dict(zip(("strideH", "strideW"), pair(stride), strict=True))
    if dilation:
        fields |= zip(("dilationHFactor", "dilationWFactor"), pair(dilation), strict=True)
    return fields | {"padding": padding, "fusedActivationFunction": activation}


def bias_field(bias_type):
    return {"quantizedBiasType": schema.TensorType.INT32} if bias_type == "int32" else {}


def conv(
    b,
    x=None,
    shape=IMAGE,
    channels=12,
    kernel=3,
    stride=1,
    dilation=1,
    padding=SAME,
    activation=NONE,
    groups=1,
    per_channel=True,
    bias_type=None,
):
    x = x or b.input(shape)
    weights = b.weights_and_bias(
        x, (channels, *pair(kernel), shape[3] // groups), 0, per_channel, bias_type
    )
    fields = window(stride, padding, activation, dilation) | bias_field(bias_type)
    return b.add("CONV_2D", [x, *weights], b.result(), "Conv2D", **fields)


def depthwise(
    b,
    x=None,
    shape=IMAGE,
    multiplier=1,
    kernel=3,
    stride=1,
    dilation=1,
    padding=SAME,
    activation=NONE,
    per_channel=True,
):
    x = x or b.input(shape)
    weights = b.weights_and_bias(x, (1, *pair(kernel), shape[3] * multiplier), 3, per_channel)
    fields = window(stride, padding, activation, dilation) | {"depthMultiplier": multiplier}
    return b.add("DEPTHWISE_CONV_2D", [x, *weights], b.result(), "DepthwiseConv2D", **fields)


def transpose_conv(
    b,
    shape=(1, 4, 5, 6),
    kernel=3,
    stride=2,
    padding=SAME,
    activation=NONE,
    bias=True,
    bias_type=None,
):
    x = b.input(shape)
    weights, offsets = b.weights_and_bias(x, (7, kernel, kernel, shape[3]), bias_type=bias_type)
    extra = max(kernel - stride, 0) if padding == VALID else 0
    size = [shape[0], shape[1] * stride + extra, shape[2] * stride + extra, 7]
    fields = window(stride, padding, activation) | bias_field(bias_type)
    inputs = [size, weights, x] + [offsets] * bias
    return b.add("TRANSPOSE_CONV", inputs, b.result(), "TransposeConv", **fields)


def fully_connected(
    b,
    x=None,
    shape=(1, 70),
    depth=None,
    keep=False,
    activation=NONE,
    bias=True,
    per_channel=False,
    bias_type=None,
    units=37,
):
    x = x or b.input(shape)
    weights, offsets = b.weights_and_bias(x, (units, depth or shape[-1]), 0, per_channel, bias_type)
    fields = {"keepNumDims": keep, "fusedActivationFunction": activation} | bias_field(bias_type)
    return b.add(
        "FULLY_CONNECTED",
        [x, weights, offsets if bias else None],
        b.result(),
        "FullyConnected",
        **fields,
    )


def matmul(b, left, right, constant=False, **fields):
    inputs = [b.input(left), b.random_constant(right) if constant else b.input(right)]
    return b.add("BATCH_MATMUL", inputs, b.result(b.quant(40)), "BatchMatMul", **fields)


def pool(b, op, x=None, shape=IMAGE, kernel=3, stride=1, padding=SAME, activation=NONE):
    x = x or b.input(shape)
    height, width = pair(kernel)
    fields = window(stride, padding, activation) | {"filterHeight": height, "filterWidth": width}
    return b.add(op, [x], b.like(x), "Pool2D", **fields)


def binary(b, op, left=IMAGE, right=IMAGE, constant=None, activation=NONE):
    shared = b.quant() if op in ("MINIMUM", "MAXIMUM") else None
    make = [b.random_constant if constant == side else b.input for side in ("left", "right")]
    inputs = [make[0](left, shared), make[1](right, shared)]
    if op == "DIV" and b.dtype.kind != "f":
        # LiteRT divides by zero, and overflows a shift on the smallest quotients.
        for x in inputs:
            values = b.inputs[x.name]
            values[abs(values.astype(int) - x.zero_point) < 8] += 16
    fields = {"potScaleInt16": False} if op in ("ADD", "SUB") else {}
    options = op.capitalize() if op in ("ADD", "SUB", "MUL", "DIV") else None
    result = b.result(shared or b.quant(30 if op == "SQUARED_DIFFERENCE" else 7))
    return b.add(op, inputs, result, options, fusedActivationFunction=activation, **fields)


def power(b):
    base = b.input([20], values=np.linspace(0.1, 3, 20))
    return b.add("POW", [base, b.input([20])], b.result())


def unit_range(b, signed):
    """The output quantisation that TFLite prescribes for [0, 1) or [-1, 1)."""
    if b.dtype.kind == "f":
        return None
    if b.dtype == np.int16:
        return 2**-15, 0
    least = int(np.iinfo(b.dtype).min)
    return (2**-7, least + 128) if signed else (2**-8, least)


def unary(b, op, span=4.0, out=4.0, scale=None, same=False, options=None, **fields):
    """Covers every 8-bit value, and int16 densely."""
    quant = (scale, 0) if scale else b.quant(span)
    shape = (1, 32, 32, 16) if b.dtype == np.int16 else (1, 4, 8, 16)
    values = b.random(shape, b.dtype, span)
    if b.dtype.itemsize == 1:
        values = b.rng.permutation(512).astype(b.dtype).reshape(shape)
    if op in ("LOG", "SQRT", "RSQRT"):
        values = np.maximum(values, quant[1]) if quant else np.abs(values)
    x = b.input(shape, quant, values=values)
    fixed = unit_range(b, op == "TANH") if op in ("LOGISTIC", "TANH") else None
    return b.add(op, [x], b.like(x) if same else b.result(fixed or b.quant(out)), options, **fields)


def softmax(b, x=None, shape=(6, 10), span=6.0, beta=1.0, widen=False):
    x = x or b.input(shape, b.quant(span))
    result = b.result((2**-16, -32768), "int16") if widen else b.result(unit_range(b, False))
    return b.add("SOFTMAX", [x], result, "Softmax", beta=beta)


def reduce(b, op, axes, x=None, shape=IMAGE, keep=False, same=False):
    x = x or b.input(shape)
    result = b.like(x) if same else b.result(b.quant(30 if op == "SUM" else 1.5))
    return b.add(op, [x, axes], result, "Reducer", keepDims=keep)


def arg_max(b, axis, to):
    kind = getattr(schema.TensorType, to.upper())
    return b.add(
        "ARG_MAX", [b.input((1, 9, 11, 21)), axis], b.result(dtype=to), "ArgMax", outputType=kind
    )


def convert(b, op, to):
    return b.add(op, [b.input((1, 12, 11, 5))], b.result(dtype=to))


def change_sign(b):
    x = b.input(IMAGE)
    to, step = ("uint8", 128) if b.dtype == np.int8 else ("int8", -128)
    return b.add("QUANTIZE", [x], b.result((x.scale, x.zero_point + step), to))


def resize(b, op, size, x=None, shape=(1, 4, 5, 6), **fields):
    x = x or b.input(shape)
    options = "ResizeBilinear" if op == "RESIZE_BILINEAR" else "ResizeNearestNeighbor"
    return b.add(op, [x, size], b.like(x), options, **fields)


def move(b, op, arguments=(), shape=IMAGE, options=None, **fields):
    x = b.input(shape)
    return b.add(op, [x, *arguments], b.like(x), options, **fields)


def pad_with_value(b):
    x = b.input(IMAGE)
    return b.add("PADV2", [x, SPATIAL_PADS, b.random_constant([], x.quant)], b.like(x))


def concatenation(b, axis, extents, rescale=False):
    shared = None if rescale else b.quant()
    inputs = [b.input([*IMAGE[:axis], extent, *IMAGE[axis + 1 :]], shared) for extent in extents]
    return b.add("CONCATENATION", inputs, b.result(shared), "Concatenation", axis=axis)


def pack(b, axis):
    quant = b.quant()
    inputs = [b.input((4, 5, 6), quant) for _ in range(3)]
    return b.add("PACK", inputs, b.result(quant), "Pack", axis=axis, valuesCount=3)


def split(b, op, axis, sizes=None):
    x = b.input((1, 3, 6, 24))
    parts = [b.like(x) for _ in range(3)]
    if op == "UNPACK":
        return b.add(op, [x], parts, "Unpack", axis=axis, num=3)
    if op == "SPLIT":
        return b.add(op, [axis, x], parts, "Split", numSplits=3)
    return b.add(op, [x, sizes, axis], parts, "SplitV", numSplits=3)


def add(b, x, y):
    return b.add("ADD", [x, y], b.result(b.quant(7)), "Add", potScaleInt16=False)


def inverted_residual(b):
    x = b.input((1, 12, 12, 8))
    y = conv(b, x, (1, 12, 12, 8), channels=48, kernel=1, activation=RELU6)
    y = depthwise(b, y, (1, 12, 12, 48), activation=RELU6)
    return add(b, x, conv(b, y, (1, 12, 12, 48), channels=8, kernel=1))


def classifier(b):
    x = b.input(IMAGE)
    y = conv(b, b.add("PAD", [x, SPATIAL_PADS], b.like(x)), padding=VALID, activation=RELU)
    y = reduce(b, "MEAN", [1, 2], pool(b, "MAX_POOL_2D", y, kernel=2, stride=2))
    logits = fully_connected(b, y, depth=12)
    return [softmax(b, logits), logits]


def swish_and_skip(b):
    y = conv(b, shape=(1, 8, 8, 5))
    gate = b.add("LOGISTIC", [y], b.result(unit_range(b, False)))
    y = b.add("MUL", [y, gate], b.result(), "Mul")
    coarse = pool(b, "AVERAGE_POOL_2D", y, kernel=2, stride=2)
    fine = resize(b, "RESIZE_NEAREST_NEIGHBOR", [8, 8], coarse)
    return b.add("CONCATENATION", [y, fine], b.like(y), "Concatenation", axis=3)


def computed_reshape(b):
    x = b.input((2, 3, 4, 5))
    shape = b.add("SHAPE", [x], b.result(dtype="int32"), "Shape", outType=schema.TensorType.INT32)
    batch = b.add(
        "STRIDED_SLICE", [shape, [0], [1], [1]], b.like(shape), "StridedSlice", shrinkAxisMask=1
    )
    rows = b.add("MUL", [batch, 3], b.like(shape), "Mul")
    target = b.add("PACK", [rows, -1], b.like(shape), "Pack", valuesCount=2)
    return b.add("RESHAPE", [x, target], b.like(x))


def computed_fill(b):
    x = b.input((2, 3, 4))
    shape = b.add("SHAPE", [x], b.result(dtype="int32"), "Shape", outType=schema.TensorType.INT32)
    count = b.add("REDUCE_PROD", [shape, [0]], b.like(shape), "Reducer", keepDims=True)
    filled = b.add("FILL", [count, b.random_constant([])], b.result())
    return add(b, filled, b.add("RESHAPE", [x, count], b.like(x)))


def broadcast_to(b):
    result = move(b, "BROADCAST_TO", [[2, 3, 11, 5]], shape=(3, 1, 5))
    b.model.operatorCodes[-1].version = 2  # LiteRT has no version 1.
    return result


def half_weights(b):
    halves = b.constant(b.random((1, 3, 3, 5), "float16", 1))
    inputs = [b.input(IMAGE), b.add("DEQUANTIZE", [halves], b.result()), b.random_constant([5])]
    fields = window(1, SAME, NONE) | {"depthMultiplier": 1}
    return b.add("DEPTHWISE_CONV_2D", inputs, b.result(), "DepthwiseConv2D", **fields)
