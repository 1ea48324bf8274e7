"""Models over the ONNX operators that we import. Each has many outputs, one for each variant."""

from itertools import product

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx_builder import Model

CASES = {}
POOLS = [
    ("MaxPool", {}),
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("LpPool", {"p": 3}),
]
AUTO_PADS = [{"auto_pad": mode} for mode in ("VALID", "SAME_UPPER", "SAME_LOWER")]


def case(*opsets):
    """Registers a generator of outputs, once for each opset."""

    def register(outputs):
        def build(opset):
            model = Model(opset)
            for names in outputs(model):
                model.output(names)
            return model

        for opset in opsets:
            CASES[f"{outputs.__name__}-{opset}"] = lambda opset=opset: build(opset)

    return register


def with_list(m, since, op, x, name, values, **attributes):
    """A node whose list moved from an attribute to an input in opset `since`."""
    if m.opset >= since:
        return m.add(op, x, values, **attributes)
    return m.add(op, x, **{name: values}, **attributes)


@case(7, 21)
def conv(m):
    x, line = m.input((2, 4, 7, 8)), m.input((1, 4, 9))
    for pads, stride, group in product([{}, {"pads": [0, 1, 2, 1]}, *AUTO_PADS], (1, 2), (1, 2, 4)):
        weights = m.floats(4, 4 // group, 2, 3)
        yield m.add("Conv", x, weights, m.floats(4), strides=[stride, 3], group=group, **pads)
    yield m.add("Conv", x, m.input((3, 4, 3, 2)), dilations=[2, 3], kernel_shape=[3, 2])
    for pads in [{"pads": [2, 1], "dilations": [2]}, *AUTO_PADS]:
        yield m.add("Relu", m.add("Conv", line, m.floats(5, 4, 4), strides=[2], **pads))


@case(11, 21)
def conv_transpose(m):
    x = m.input((1, 4, 3, 4))
    sizes = [{"pads": [1, 0, 0, 2]}, {"output_padding": [1, 0]}, {"output_shape": [6, 8]}]
    for size, group in product([{}, {"dilations": [2, 1]}, *sizes, *AUTO_PADS], (1, 2)):
        operands = (x, m.floats(4, 3, 3, 3), m.floats(3 * group))
        yield m.add("ConvTranspose", *operands, strides=[2, 2], group=group, **size)
    yield m.add("ConvTranspose", m.input((2, 3, 5)), m.floats(3, 2, 4), strides=[3], pads=[1, 2])


# From opset 19 on, ONNX Runtime's count_include_pad departs from ONNX's reference where the left
# and the bottom padding differ. So these two cases leave that combination out.
@case(11)
def pools_with_auto_pad(m):
    x = m.input((2, 3, 7, 8))
    for (op, extra), pads, stride in product(POOLS, AUTO_PADS, (1, 2, 3)):
        yield m.add(op, x, kernel_shape=[3, 3], strides=[stride, 2], **extra, **pads)


@case(21)
def pools(m):
    x, line = m.input((2, 3, 7, 8)), m.input((1, 3, 9))
    for (op, extra), stride in product(POOLS, (1, 2, 3)):
        window = {"kernel_shape": [3, 3], "strides": [stride, 2], **extra}
        for pads, ceil in product(([0] * 4, [1, 1, 1, 1], [0, 2, 2, 1]), (0, 1)):
            yield m.add(op, x, pads=pads, ceil_mode=ceil, **window)
        yield m.add(op, x, dilations=[2, 1], **window)
        yield m.add(op, line, kernel_shape=[2], strides=[stride], pads=[1, 0], **extra)
    for op, operand in product(("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), (x, line)):
        yield m.add(op, operand)


@case(11, 21)
def products(m):
    for flip_a, flip_b, bias in product((0, 1), (0, 1), ((), (4,), (1, 4), (2, 1), (2, 4))):
        a, b = m.input((3, 2) if flip_a else (2, 3)), (4, 3) if flip_b else (3, 4)
        flags = {"transA": flip_a, "transB": flip_b}
        yield m.add("Gemm", a, m.floats(*b), m.floats(*bias), alpha=0.5, beta=2.0, **flags)
        yield m.add("Gemm", a, m.input(b), **flags)
    for a, b in product(((3,), (2, 3), (5, 1, 2, 3)), ((3,), (3, 4), (2, 3, 4))):
        yield m.add("MatMul", m.input(a), m.input(b))
        yield m.add("MatMul", m.input(a), m.floats(*b))


@case(21)
def elementwise(m):
    x, y = m.input((2, 3, 4)), m.input((3, 1))
    plain = "Abs Neg Sigmoid Tanh HardSwish Exp Erf Floor Ceil Relu LeakyRelu HardSigmoid Elu Selu"
    for op in (plain + " Celu Gelu Softplus Mish Softsign Reciprocal Identity Dropout").split():
        yield m.add(op, x)
    for op in ("LeakyRelu", "HardSigmoid", "Elu", "Selu", "Celu"):
        yield m.add(op, x, alpha=0.7)
    yield m.add("Gelu", x, approximate="tanh")
    yield from (m.add(op, m.add("Abs", x)) for op in ("Log", "Sqrt"))
    yield from (m.add(op, x, y) for op in ("Add", "Sub", "Mul", "Div", "PRelu"))
    yield from (m.add(op, x, y, m.floats(4)) for op in ("Sum", "Min", "Max"))
    yield m.add("Mean", x, m.floats(2, 3, 4))
    yield m.add("Pow", x, 3.0)
    yield from (m.add("Clip", x, *ends) for ends in ((), (0.0,), ("", 1.0), (1.0, -1.0)))
    yield m.add("Clip", x, m.input(np.array(-0.5, np.float32)), 1.0)
    for to in (TensorProto.INT32, TensorProto.FLOAT16, TensorProto.BOOL, TensorProto.DOUBLE):
        yield m.add("Cast", x, to=to)
    whole = m.input(np.arange(-6, 6).reshape(3, 4))
    yield from (m.add(op, whole, -4) for op in ("Add", "Mul", "Div", "Clip"))
    yield m.add("CastLike", whole, x)


@case(7, 15)
def batch_normalization(m):
    for shape in ((2, 3), (2, 3, 4), (1, 3, 4, 5)):
        statistics = (m.floats(3), m.floats(3), m.floats(3), abs(m.floats(3)))
        yield m.add("BatchNormalization", m.input(shape), *statistics, epsilon=0.01)


@case(7)
def old_attributes(m):
    x = m.input((1, 2, 3, 4))
    yield m.add("Clip", x, min=-0.5, max=1.0)
    yield m.add("Pad", x, pads=[0, 0, 1, 2, 0, 1, 0, 1], value=1.5)
    yield m.add("Slice", x, starts=[1, -3], ends=[99, -1], axes=[1, 3])
    yield m.add("Dropout", x, ratio=0.5, outputs=2)[0]
    yield from (m.add("Upsample", x, scales=[1.0, 1, 2, 3], mode=k) for k in ("nearest", "linear"))


@case(11, 13, 21)
def reductions(m):
    x = m.input(abs(m.floats(2, 3, 4)))
    for op, axis in product(
        ("Softmax", "LogSoftmax"), ({}, {"axis": 0}, {"axis": 1}, {"axis": -1})
    ):
        yield m.add(op, x, **axis)
    for kind in ("Mean", "Sum", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
        yield m.add("Reduce" + kind, x)
        for axes, keep in product(([1], [-1, 0]), (0, 1)):
            since = 13 if kind == "Sum" else 18
            yield with_list(m, since, "Reduce" + kind, x, "axes", axes, keepdims=keep)
    for op, axis, keep in product(("ArgMax", "ArgMin"), (0, -1), (0, 1)):
        yield m.add(op, x, axis=axis, keepdims=keep)
    if m.opset >= 13:
        yield m.add("ArgMax", m.add("Floor", x), axis=2, select_last_index=1)
        yield m.add("ReduceSum", x, np.zeros(0, np.int64), noop_with_empty_axes=1)


@case(11, 21)
def movement(m):
    x, image = m.input((2, 1, 3, 4)), m.input((2, 8, 4, 6))
    yield from (m.add("Reshape", x, shape) for shape in ([-1], [0, -1, 2], [4, 6]))
    yield from (m.add("Flatten", x, axis=axis) for axis in (0, 2, -1, 4))
    yield from (
        m.add("Squeeze", x),
        m.add("Transpose", x),
        m.add("Transpose", x, perm=[2, 0, 3, 1]),
    )
    yield with_list(m, 13, "Squeeze", x, "axes", [-3])
    yield with_list(m, 13, "Unsqueeze", x, "axes", [-1, 0])
    yield with_list(m, 13, "Split", x, "split", [1, 3], axis=-1, outputs=2)
    yield m.add(
        "Split", image, axis=1, **({"num_outputs": 3, "outputs": 3} if m.opset > 17 else {})
    )
    yield m.add("Concat", x, m.floats(2, 1, 1, 4), x, axis=-2)
    huge = 2**63 - 1
    for start, end, step in product((0, 2, -1, -9, huge), (0, 3, -1, -huge, 9), (1, 2, -1, -3)):
        yield m.add("Slice", x, [start], [end], [-1], [step])
    for mode in ("constant", "reflect", "edge") + (("wrap",) if m.opset > 18 else ()):
        yield m.add("Pad", x, [0, 0, 1, 2, 0, 0, 2, 1], mode=mode)
    yield m.add("Pad", x, [0, 1, -1, 2, 0, 0, 2, -1], 1.5)
    yield from (m.add("Gather", x, indices, axis=2) for indices in (1, [-1, 0], [[0, 1], [2, 2]]))
    yield m.add("Gather", m.floats(5, 2), m.input(np.array([4, 0, -2])))
    yield from (m.add("Expand", x, [2, 1, 5, 1, 4]), m.add("Tile", x, [1, 2, 1, 3]))
    yield from (m.add("DepthToSpace", image, blocksize=2, mode=mode) for mode in ("DCR", "CRD"))
    yield m.add("SpaceToDepth", image, blocksize=2)


@case(10, 13, 21)
def resize(m):
    x = m.input((1, 2, 4, 6))
    region = () if m.opset == 10 else ("",)
    for scales in ([1.0, 1, 2, 3], [1.0, 1, 0.5, 0.5], [1.0, 1, 1.5, 1]):
        yield from (m.add("Resize", x, *region, scales, mode=k) for k in ("nearest", "linear"))
    if m.opset == 10:
        return
    for grid in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"):
        rule = {"coordinate_transformation_mode": grid}
        for sizes in ([1, 2, 8, 12], [1, 2, 7, 5], [1, 2, 2, 9]):
            yield m.add("Resize", x, "", "", sizes, mode="linear", **rule)
            for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
                yield m.add("Resize", x, "", "", sizes, nearest_mode=rounding, **rule)
    yield m.add("Resize", x, "", [1.0, 2, 1.3, 0.7])
    yield m.add("Resize", x, "", [1.0, 2, 2, 1], mode="linear")
    yield m.add("Resize", m.input((1, 2, 5)), "", [1.0, 1, 2], mode="linear")


@case(21)
def shape_computations(m):
    x = m.input((2, 3, 4))
    shape = m.add("Shape", x)
    batch = m.add("Unsqueeze", m.add("Gather", shape, 0), m.add("Constant", value_ints=[0]))
    rest = m.add("ReduceProd", m.add("Shape", x, start=1))
    yield m.add("Reshape", x, m.add("Concat", batch, rest, axis=0))
    ones = m.add("ConstantOfShape", [3], value=numpy_helper.from_array(np.array([1])))
    yield m.add("Expand", x, m.add("Where", m.add("Equal", [-1, 3, -1], -1), ones, shape))
    yield from (m.add(op, shape, 3) for op in ("Less", "Greater"))
    yield m.add("Range", 10, m.add("Size", x), 3)
    yield m.add("Add", x, m.add("Range", 1.0, 0.0, m.add("Constant", value_float=-0.25)))


@case(13, 21)
def quantisation(m):
    x = m.input(np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4) / 4)
    per_axis = (np.array([0.5, 0.1, 0.01], np.float32), np.array([1, -3, 9], np.int8))
    for encoding in ((0.5,), (0.5, np.uint8(100)), (0.01, np.int8(-5)), per_axis):
        stored = m.add("QuantizeLinear", x, *encoding)
        yield from (stored, m.add("DequantizeLinear", stored, *encoding))
        yield m.add("DequantizeLinear", m.add("Pad", stored, [0, 0, 1, 0, 0, 1]), 2.0)


@case(17)
def residual_network(m):
    def layer(x, inputs, **attributes):
        x = m.add("Conv", x, m.floats(4, inputs, 3, 3) / 4, **attributes)
        return m.add("BatchNormalization", x, *(abs(m.floats(4)) + 0.1 for _ in range(4)))

    x = m.add("Div", m.add("Sub", m.input((1, 3, 8, 8)), m.floats(3, 1, 1)), 2.0)
    x = m.add("Relu", layer(m.add("Pad", x, [0, 0, 1, 1, 0, 0, 1, 1]), 3))
    x = m.add("Relu", m.add("Add", x, layer(x, 4, pads=[1] * 4)))
    x = m.add("Mul", x, m.add("Sigmoid", m.add("GlobalAveragePool", x)))
    yield x
    x = m.add("Flatten", m.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    yield m.add("Softmax", m.add("Gemm", x, m.floats(5, 64) / 8, m.floats(5), transB=1))
