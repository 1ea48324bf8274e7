"""Whole TFLite networks: seeded random ones, and the shapes of a mobile classifier."""

import numpy as np
import tflite_layers as ops
from onnx import TensorProto, helper
from quantised import Net
from tflite_builder import Builder

KINDS = ["conv", "add"] * 2 + [
    "depthwise",
    "pool",
    "mul",
    "concat",
    "slice",
    "pad",
    "flip",
    "table",
    "up",
]


def mobile(dtype="int8", size=48, batch=1):
    """Large enough for several blocks, sliced weights and, when memory is short, stripes."""
    b = Builder(dtype, 7)
    x, depth = ops.conv(b, shape=(batch, size, size, 3), channels=16, stride=2), 16
    for channels, stride in [(24, 2), (24, 1), (96, 1), (96, 1)]:
        y = ops.conv(b, x, (1, 0, 0, depth), 4 * depth, kernel=1, activation=ops.RELU6)
        y = ops.depthwise(b, y, (1, 0, 0, 4 * depth), stride=stride, activation=ops.RELU6)
        y = ops.conv(b, y, (1, 0, 0, 4 * depth), channels, kernel=1)
        x, depth = (ops.add(b, x, y) if channels == depth else y), channels
    logits = ops.fully_connected(b, ops.reduce(b, "MEAN", [1, 2], x), depth=depth)
    return b.finish(ops.softmax(b, logits), x)


def with_cpu_island(output_name="result"):
    """A padded 9x9 average, which no Ethos-U takes, between convolutions and beside a skip."""
    b = Builder("int8", 3)
    x = ops.conv(b, shape=(1, 10, 10, 4), channels=16)
    y = ops.pool(b, "AVERAGE_POOL_2D", x, kernel=9)
    result = ops.add(b, x, ops.conv(b, y, (1, 0, 0, 16), 16))
    b.graph.tensors[result.index].name = output_name
    return b.finish(result)


def random_network(seed, batch=1):
    """Branches, joins and CPU islands. Each layer takes an earlier tensor, so lifetimes vary."""
    rng = np.random.default_rng(seed)
    b = Builder(["int8", "int8", "uint8", "int16"][seed % 4], seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def layer(x, shape):
        _, height, width, depth = shape
        stride = pick(1, 1, 2, 3)
        strided = (batch, -(-height // stride), -(-width // stride))
        twins = [other for other, its_shape in tensors if its_shape == shape]
        match pick(*KINDS):
            case "conv":
                channels = pick(3, 16, 24, 40, 64)
                return ops.conv(b, x, shape, channels, pick(1, 3), stride), (*strided, channels)
            case "depthwise":
                return ops.depthwise(b, x, shape, stride=stride), (*strided, depth)
            case "pool":
                op = pick("MAX_POOL_2D", "AVERAGE_POOL_2D")
                return ops.pool(b, op, x, kernel=pick(2, 3, 9), stride=stride), (*strided, depth)
            case "add":
                return ops.add(b, x, pick(*twins)), shape
            case "mul":
                gate = ops.reduce(b, "MEAN", [1, 2], x, keep=True)
                return b.add("MUL", [x, gate], b.result(), "Mul"), shape
            case "concat":
                other = ops.pool(b, "MAX_POOL_2D", x)
                joined = b.add("CONCATENATION", [x, other], b.like(x), "Concatenation", axis=3)
                return joined, (batch, height, width, 2 * depth)
            case "slice":
                first = pick(0, 1, 16) % depth
                size = (batch, height, width, depth - first)
                return b.add("SLICE", [x, [0, 0, 0, first], list(size)], b.like(x)), size
            case "pad":
                padded = b.add("PAD", [x, [[0, 0], [1, 2], [0, 1], [0, 0]]], b.like(x))
                return padded, (batch, height + 3, width + 1, depth)
            case "flip":
                flipped = (batch, width, height, depth)
                if pick(True, False):
                    return b.add("RESHAPE", [x, list(flipped)], b.like(x)), flipped
                return b.add("TRANSPOSE", [x, [0, 2, 1, 3]], b.like(x)), flipped
            case "table":
                alpha = pick(0.1, 0.5)
                return b.add("LEAKY_RELU", [x], b.result(), "LeakyRelu", alpha=alpha), shape
            case _:
                size = [min(2 * height, 40), min(2 * width, 40)]
                return ops.resize(b, "RESIZE_NEAREST_NEIGHBOR", size, x), (batch, *size, depth)

    first_shape = (batch, pick(5, 12, 23), pick(1, 8, 17), pick(1, 3, 16, 32))
    tensors = [(b.input(first_shape), first_shape)]
    for _ in range(14):
        tensors.append(layer(*pick(*tensors[-3:])))
    read = {index for operator in b.graph.operators for index in operator.inputs}
    return b.finish(*(x for x, _ in tensors if x.index not in read))


def random_backbone(seed, batch=1, sizes=((31, 40, 64), (6, 15, 24)), widening=1):
    """A tall chain with residual and concatenating blocks, for stripes and rings."""
    rng = np.random.default_rng(seed)
    b = Builder(["int8", "uint8", "int8", "int16"][seed % 4], seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def window(x, stride=1):
        kernel = (pick(1, 2, 3, 3, 5), pick(1, 3))
        if kind := pick(None, None, "MAX_POOL_2D", "AVERAGE_POOL_2D"):
            return ops.pool(b, kind, x, kernel=kernel, stride=stride)
        dilation = pick(1, 1, 2) if stride == 1 else 1
        return ops.depthwise(b, x, (1, 0, 0, wide), 1, kernel, stride, dilation)

    depth = pick(1, 3, 8)
    x = b.input((batch, pick(*sizes[0]), pick(*sizes[1]), depth))
    for _ in range(pick(2, 3, 4)):
        wide = widening * pick(16, 24, 48, 64)
        y = ops.conv(b, x, (1, 0, 0, depth), wide, pick(1, 1, 3))
        if pick(True, False):
            y = b.add("LEAKY_RELU", [y], b.result(), "LeakyRelu", alpha=0.25)
        match pick("residual", "stride", "join", "pad"):
            case "residual":
                x = ops.add(b, x, ops.conv(b, window(y), (1, 0, 0, wide), depth, 1))
                continue
            case "stride":
                y = window(y, pick(2, 2, 3))
            case "join":
                parts = [y, ops.pool(b, "MAX_POOL_2D", y)]
                y = b.add("CONCATENATION", parts, b.like(y), "Concatenation", axis=3)
                wide *= 2
            case "pad":
                y = b.add("PAD", [y, [[0, 0], [2, 1], [0, 1], [0, 0]]], b.like(y))
                y = ops.pool(b, "MAX_POOL_2D", y)
        depth = pick(4, 8, 16)
        x = ops.conv(b, y, (1, 0, 0, wide), depth, pick(1, 3))
    return b.finish(x)


def random_panorama(seed):
    """A low and wide chain between narrow ends, for bands."""
    return random_backbone(seed, sizes=((1, 5, 9, 14), (67, 128, 200)), widening=3)


def random_batch(seed):
    """Several images through a chain, or through branches, joins and CPU islands."""
    make = random_backbone if seed % 3 else random_network
    return make(seed, batch=2 + seed // 3 % 3)


class Exits(Net):
    """A bright picture leaves after the stem. With `depth` 2, a middling one leaves half-way."""

    def __init__(self, depth=1):
        super().__init__((1, 3, 16, 16))
        self.moved = []
        self.brightness = self.add("ReduceMean", self.x, keepdims=0)
        scores = self.choice(self.conv(self.x, 3, 16), [0.5, -0.5][:depth])
        self.output(self.dense(scores, 10, 6))
        self.nodes = self.kept(self.nodes)

    def kept(self, nodes):
        return [node for node in nodes if all(node.name != other.name for other in self.moved)]

    def head(self, x, depth):
        return self.dense(self.add("Flatten", self.add("GlobalAveragePool", x)), depth, 10)

    def choice(self, x, levels):
        def rest():
            y = self.conv(self.conv(self.conv(x, 16, 48), 48, 48), 48, 16)
            return self.choice(y, levels[1:]) if levels[1:] else self.head(y, 16)

        holds = self.add("Greater", self.brightness, levels[0])
        return self.add(
            "If",
            holds,
            then_branch=self.branch(lambda: self.head(x, 16)),
            else_branch=self.branch(rest),
        )

    def branch(self, build):
        first = len(self.nodes)
        result = helper.make_tensor_value_info(build(), TensorProto.FLOAT, None)
        nodes = self.kept(self.nodes[first:])
        self.moved += nodes
        return helper.make_graph(nodes, result.name, [], [result])

    def pictures(self, levels, seed=0):
        return self.samples(len(levels), seed) + np.float32(levels).reshape(-1, 1, 1, 1, 1)


# A board whose weights lie in two memories.
TWO_MEMORIES = """format = 1
extends = "{base}"
[memory.mram]
size_bytes = {size}
external = false
port = {port}
bytes_per_cycle = 8
burst_bytes = 16
read_latency_cycles = 8
write_latency_cycles = 8
reads_in_flight = 2
writes_in_flight = 2
[placement]
fast_constants = "{name}"
"""
