"""Layers that bring out what is new in the Ethos-U85, each with what its program then holds."""

import numpy as np
import tflite_layers as ops
from tflite_builder import Builder, schema

IMAGE = (1, 9, 11, 20)


def with_weights(b, change, shape, channels, kernel=1):
    """A convolution whose random weights `change` has rewritten."""
    y = ops.conv(b, shape=shape, channels=channels, kernel=kernel)
    buffer = b.model.buffers[b.graph.tensors[b.graph.operators[-1].inputs[1]].buffer]
    buffer.data = change(buffer.data.view(np.int8).copy()).view(np.uint8)
    return y


def pruned(weights):
    fours = weights.reshape(-1, 4)
    np.put_along_axis(fours, np.argsort(abs(fours))[:, :2], 0, axis=1)
    return weights


def palette(count):
    return lambda weights: (weights.view(np.uint8) % count - count // 2).view(np.int8)


def residual(b):
    x = b.input(IMAGE)
    y = b.add("ADD", [ops.conv(b, x, IMAGE, IMAGE[3]), x], b.result(), "Add")
    return b.add("MUL", [y, b.random_constant([IMAGE[3]])], b.result(b.quant(12)), "Mul")


def transposed_convolution(order):
    def layers(b):
        y = ops.conv(b, shape=(1, 18, 35, 8), channels=20)
        return b.add("TRANSPOSE", [y, order], b.like(y))

    return layers


def gather(index_type, table=(50, 24), is_constant=True):
    def layers(b):
        x = b.random_constant(table) if is_constant else b.input(table)
        indices = b.input([7], dtype=index_type, values=b.rng.integers(0, table[0], 7))
        return b.add("GATHER", [x, indices], b.like(x), "Gather")

    return layers


def scatter(b):
    indices = b.constant(np.array([[4], [0], [7]], np.int32))
    x = b.input((3, 16))
    return b.add("SCATTER_ND", [indices, x, [9, 16]], b.like(x), "ScatterNd")


def comparison(op):
    def layers(b):
        quant = b.quant()
        x, y = (b.input(IMAGE, quant, values=b.rng.integers(-3, 3, IMAGE)) for _ in range(2))
        return b.add(op, [x, y], b.tensor([], "bool", None))

    return layers


def selection(b):
    quant = b.quant()
    x, y = b.input(IMAGE, quant), b.input(IMAGE, quant)
    is_greater = b.add("GREATER", [x, y], b.tensor([], "bool", None))
    return b.add("SELECT_V2", [is_greater, y, x], b.like(x))


def quotient(b):
    x = b.input(IMAGE, dtype="int32")
    y = b.input(IMAGE, dtype="int32", values=b.rng.choice([-7, -2, 3, 11], IMAGE))
    return b.add("DIV", [x, y], b.result(dtype="int32"), "Div")


def arg_max(axis, to):
    def layers(b):
        x = b.input((1, 6, 150, 140), values=b.rng.integers(-9, 9, (1, 6, 150, 140)))
        kind = getattr(schema.TensorType, to.upper())
        return b.add("ARG_MAX", [x, axis], b.result(dtype=to), "ArgMax", outputType=kind)

    return layers


def sigmoid(op):
    return lambda b: b.add(op, [b.input((1, 64, 64, 4), b.quant(12))], b.result((2.0**-15, 0)))


# By name: the layers, their type, and a pattern that the disassembly has.
OF_BOTH_COMPILERS = {
    "chain": (residual, "int8", r"conv .* then add .*\(member 0\).* then mul"),
    "product": (lambda b: ops.matmul(b, (2, 37, 70), (2, 70, 45)), "int8", "product "),
    "product_int16": (lambda b: ops.matmul(b, (2, 9, 20), (2, 20, 7)), "int16", "product "),
    "transpose": (transposed_convolution([0, 1, 3, 2]), "int8", r"conv .*out\.order=hcw"),
    "bilinear": (
        lambda b: ops.resize(b, "RESIZE_BILINEAR", [16, 40], halfPixelCenters=True),
        "int8",
        "resize_bilinear ",
    ),
    "nearest": (
        lambda b: ops.resize(b, "RESIZE_NEAREST_NEIGHBOR", [11, 17], halfPixelCenters=True),
        "int8",
        "resize_nearest ",
    ),
    "arg_max_rows": (arg_max(1, "int32"), "int8", "arg_max_"),
    "arg_max_channels": (arg_max(3, "int64"), "uint8", "arg_max_"),
    "gather": (gather("int32"), "int8", "indexed=source"),
    "gather_int64": (gather("int64", is_constant=False), "int16", "indexed=source"),
    "sparse": (lambda b: with_weights(b, pruned, (1, 32, 32, 128), 128, 3), "int8", "skip_zeros=1"),
    "sparse_int16": (lambda b: with_weights(b, pruned, (1, 16, 16, 16), 32, 3), "int16", "conv "),
    "palette_2": (lambda b: with_weights(b, palette(3), (1, 2, 4, 256), 96), "int8", "conv "),
    "palette_4": (lambda b: with_weights(b, palette(15), (1, 2, 4, 256), 96), "int8", "conv "),
    "logistic": (sigmoid("LOGISTIC"), "int16", "function=sigmoid .*table="),
    "tanh": (sigmoid("TANH"), "int16", "function=tanh .*table="),
    "long_sums": (lambda b: ops.conv(b, shape=IMAGE), "int16", "accumulator=48"),
}

OF_VELA = {
    "long_stride_max": (
        lambda b: ops.pool(b, "MAX_POOL_2D", shape=(1, 16, 18, 3), kernel=4, stride=4),
        "int8",
        "keep=1",
    ),
    "large_average": (
        lambda b: ops.pool(
            b, "AVERAGE_POOL_2D", shape=(1, 20, 20, 8), kernel=10, stride=5, padding=ops.VALID
        ),
        "int8",
        "_pool ",
    ),
    **{
        f"transpose_{name}": (transposed_convolution(order), "int8", rf"out\.order={name}")
        for name, order in [
            ("whc", [0, 2, 1, 3]),
            ("wch", [0, 2, 3, 1]),
            ("chw", [0, 3, 1, 2]),
            ("cwh", [0, 3, 2, 1]),
        ]
    },
    **{
        f"reverse_{name}": (
            lambda b, axis=axis: ops.move(b, "REVERSE_V2", [[axis]], IMAGE),
            "int8",
            rf"out\.order=reversed_{name}",
        )
        for axis, name in enumerate("hwc", 1)
    },
    "transpose_int32": (
        lambda b: b.add(
            "TRANSPOSE", [b.input(IMAGE, dtype="int32"), [0, 1, 3, 2]], b.result(dtype="int32")
        ),
        "int8",
        "load=1",
    ),
    "scatter": (scatter, "int8", "indexed=destination"),
    "minimum": (lambda b: ops.reduce(b, "REDUCE_MIN", [1], same=True), "int8", "min_pool "),
    "equal": (comparison("EQUAL"), "int8", "equal "),
    "not_equal": (comparison("NOT_EQUAL"), "int8", "not_equal "),
    "greater": (comparison("GREATER"), "int8", "greater "),
    "less_equal": (comparison("LESS_EQUAL"), "int8", "greater_equal "),
    "select": (selection, "int8", "and_not "),
    "quotient": (quotient, "int8", "quotient "),
}


def case_of(layers, dtype):
    b = Builder(dtype, 3)
    return b.finish(layers(b))
