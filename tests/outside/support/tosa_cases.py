"""Seeded TOSA models of the patterns that quantised networks are written in."""

import numpy as np
from tosa_builder import DOUBLE, PROPAGATE, SINGLE, TYPES, Model, ts

CASES = {}


def case(*dtypes):
    def register(build):
        for dtype in dtypes:
            for rounding in (SINGLE, DOUBLE):
                name = f"{build.__name__}-{np.dtype(dtype).name}-{rounding.name[:6].lower()}"
                CASES[name] = lambda seed=0, d=dtype, r=rounding: made(build, seed, d, r)
        return build

    return register


def made(build, seed, dtype, rounding):
    m = Quantised(seed, dtype, rounding)
    return m.finish(*build(m))


class Quantised(Model):
    """Its activations have one type, and each has a random zero point."""

    def __init__(self, seed, dtype, rounding):
        super().__init__(seed)
        self.narrow, self.rounding, self.points = np.dtype(dtype), rounding, {}
        self.wide = np.int32 if self.narrow == np.int8 else np.int64

    def point(self, x):
        return self.points.setdefault(x, int(self.random.integers(-60, 60)))

    def activation(self, *shape):
        return self.input(self.narrow, shape)

    def about(self, scale, shape=()):
        return scale * self.random.uniform(0.6, 1, shape)

    def widened(self, x, scale=1.0):
        return self.rescale(x, scale, np.int32, self.point(x), 0, self.rounding)

    def narrowed(self, x, scale):
        point = int(self.random.integers(-60, 60))
        y = self.rescale(x, scale, self.narrow, 0, point, self.rounding)
        self.points[y] = point
        return y

    def layer(self, op, x, kernel, shape, *window, bits=8, per_channel=True):
        """The sums are small, so that many results fall on or near a half."""
        stored = ts.DType.INT4 if bits == 4 else None
        weights = self.constant(self.numbers(np.int8, kernel, -7, 7), stored=stored)
        bias = self.constant(self.numbers(self.wide, shape[-1:], -999, 999))
        zeros = [self.zero(self.narrow, self.point(x))]
        zeros.append(self.constant([0 if bits == 4 else 2], np.int8, stored))
        how = (*window, False, TYPES[np.dtype(self.wide).name])
        sums = self.add(op, [x, weights, bias, *zeros], *how, dtype=self.wide, shape=shape)
        return self.narrowed(sums, self.about(1 / 24, shape[-1:] if per_channel else ()))

    def conv(self, x, outputs, size=3, stride=1, **options):
        n, height, width, channels = self.shape(x)
        pad = [size // 2] * 4
        shape = (n, (height - 1) // stride + 1, (width - 1) // stride + 1, outputs)
        kernel = (outputs, size, size, channels)
        return self.layer("CONV2D", x, kernel, shape, pad, [stride] * 2, [1, 1], **options)

    def clamp(self, x, low, high):
        limits = [list(np.array(limit, self.narrow).tobytes()) for limit in (low, high)]
        y = self.add("CLAMP", [x], *limits, PROPAGATE)
        self.points[y] = self.point(x)
        return y

    def table(self, x):
        if self.narrow == np.int8:
            return self.add("TABLE", [x, self.constant(self.numbers(np.int8, 256))])
        entries = self.constant(self.numbers(np.int16, 513, -16000, 16000))
        return self.rescale(self.add("TABLE", [x, entries], dtype=np.int32), 1 / 128, np.int16)

    def combine(self, op, a, b):
        shape = np.broadcast_shapes(self.shape(a), self.shape(b))
        shift = [self.constant([0], np.int8)] if op == "MUL" else []
        return self.add(op, [a, b, *shift], shape=shape)


@case(np.int8, np.int16)
def convolutions(m):
    x = m.conv(m.transpose(m.activation(1, 3, 9, 9), 0, 2, 3, 1), 24, stride=2)
    x = m.clamp(x, -100, 90)
    x = m.layer("DEPTHWISE_CONV2D", x, (3, 3, 24, 2), (1, 5, 5, 48), [1] * 4, [1, 1], [1, 1])
    yield (x := m.conv(x, 5, size=1, per_channel=False))
    yield m.layer("TRANSPOSE_CONV2D", x, (4, 3, 3, 5), (1, 10, 12, 4), [-1, 0, 0, 1], [2, 2])


@case(np.int8)
def four_bit_weights(m):
    yield m.conv(m.activation(1, 5, 5, 7), 9, bits=4)


@case(np.int8, np.int16)
def volume(m):
    x, window = m.activation(1, 4, 5, 5, 3), ([1, 0, 1, 1, 0, 0], [1, 1, 2], [1, 1, 1])
    yield m.layer("CONV3D", x, (6, 2, 3, 3, 3), (1, 4, 5, 2, 6), *window)


@case(np.int8, np.int16)
def classifier(m):
    x = m.transpose(m.conv(m.activation(1, 3, 4, 8), 16), 0, 3, 1, 2)
    yield m.conv(m.table(m.reshape(x, 1, 1, 1, 192)), 10, size=1)
    yield m.conv(m.activation(6, 1, 1, 20), 12, size=1)


@case(np.int8, np.int16)
def sums_and_products(m):
    a, b = m.activation(1, 6, 5, 16), m.activation(1, 6, 1, 16)
    lift = 2.0 ** (19 if m.narrow == np.int8 else 14)
    for op, left, right in (("ADD", lift, m.about(lift)), ("SUB", m.about(lift), lift)):
        wide = m.combine(op, m.widened(a, left), m.widened(b, right))
        yield m.clamp(m.narrowed(wide, m.about(1 / lift)), -110, 120)
    # An Ethos-U55 cannot scale both operands in one kernel.
    yield m.narrowed(m.combine("ADD", m.widened(a, 0.375), m.widened(b, 0.3)), m.about(1))
    unit = 1 / np.iinfo(m.narrow).max
    yield m.narrowed(m.combine("MUL", m.widened(a), m.widened(b)), m.about(unit))
    gains = m.constant(m.numbers(m.narrow, (1, 1, 1, 16)))
    yield m.narrowed(m.combine("MUL", m.widened(gains), m.widened(a)), m.about(unit))
    yield m.combine("ADD", m.widened(a, 3.0), m.widened(b, 0.75))


@case(np.int8)
def attention(m):
    query, key = m.activation(2, 9, 16), m.activation(2, 11, 16)
    operands = [query, m.transpose(key, 0, 2, 1)]
    operands += [m.zero(np.int8, m.point(query)), m.zero(np.int8, m.point(key))]
    scores = m.add("MATMUL", operands, dtype=np.int32, shape=(2, 9, 11), table="MatMul")
    yield (scores := m.table(m.narrowed(scores, m.about(1 / 300))))
    total = m.add("REDUCE_SUM", [m.widened(scores)], 2, shape=(2, 9, 1))
    yield m.narrowed(total, m.about(1 / 8))


@case(np.int8, np.int16)
def means(m):
    x = m.activation(1, 6, 8, 16)
    zeros = [m.zero(m.narrow, m.point(x)), m.zero(m.narrow, 7)]
    for kernel, pad, shape in (([2, 2], [0] * 4, (3, 4)), ([2, 4], [0, 0, 1, 1], (3, 4))):
        window = (kernel, [2, 2], pad, ts.DType.INT32)
        yield m.add("AVG_POOL2D", [x, *zeros], *window, shape=(1, *shape, 16))
    rows = m.add("REDUCE_SUM", [m.widened(x)], 1, shape=(1, 1, 8, 16))
    yield m.narrowed(m.add("REDUCE_SUM", [rows], 2, shape=(1, 1, 1, 16)), 1 / 48)


@case(np.int8, np.int16)
def rescales(m):
    x, wide = m.activation(4, 40, 3), m.input(np.int32, (4, 40, 3), -4000, 4000)
    yield m.rescale(x, 0.375, m.narrow, m.point(x), 5, m.rounding)
    yield m.rescale(x, [0.25, 0.1875, 0.3], np.int16, m.point(x), 0, m.rounding)
    yield m.narrowed(wide, 3 / 128)
    yield m.narrowed(wide, m.about(1 / 32, 3))
    yield m.add("NEGATE", [x, m.zero(m.narrow, 9), m.zero(m.narrow, -3)])


@case(np.int8, np.int16)
def shifts(m):
    x, wide = m.activation(5, 24), m.input(np.int32, (5, 24))
    rounds = m.rounding == SINGLE
    yield m.add("ARITHMETIC_RIGHT_SHIFT", [x, m.input(m.narrow, (5, 1), 0, 7)], rounds)
    yield m.add("ARITHMETIC_RIGHT_SHIFT", [wide, m.constant([[9]], np.int32)], rounds)
    yield m.add("MUL", [wide, m.input(np.int32, (1, 24)), m.constant([33], np.int8)])


@case(np.int8)
def enlargement(m):
    x = m.activation(1, 4, 5, 8)
    grid = [m.extents(4, 2, 4, 2), m.extents(-1, -1), m.extents(1, 1)]
    yield m.add("RESIZE", [x, *grid], ts.ResizeMode.NEAREST, shape=(1, 8, 10, 8))
    wide = m.add("RESIZE", [x, *grid], ts.ResizeMode.BILINEAR, dtype=np.int32, shape=(1, 8, 10, 8))
    yield m.narrowed(wide, 1 / 16)
