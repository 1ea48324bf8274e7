"""Writes TOSA 1.0 files with TOSA's own serialiser, and runs them in its reference model."""

import numpy as np
from tosa_tools import tosa_reference_model
from tosa_tools import tosa_serializer as ts

TYPES = {
    "bool": ts.DType.BOOL,
    "int8": ts.DType.INT8,
    "int16": ts.DType.INT16,
    "int32": ts.DType.INT32,
    "int64": ts.DType.INT48,
    "float16": ts.DType.FP16,
    "float32": ts.DType.FP32,
}
SINGLE, DOUBLE = ts.RoundingMode.SINGLE_ROUND, ts.RoundingMode.DOUBLE_ROUND
PROPAGATE, IGNORE = ts.NanPropagationMode.PROPAGATE, ts.NanPropagationMode.IGNORE


def fixed_point(real, bits=31):
    """The multiplier and the shift for a scale."""
    fraction, exponent = np.frexp(np.asarray(real, np.float64))
    return np.floor(fraction * 2.0**bits).astype(np.int64), bits - exponent


class Model:
    """Tensors go by their names. Each operator's result is declared by its caller."""

    def __init__(self, seed=0, version=(1, 0)):
        self.random = np.random.default_rng(seed)
        major, minor = version
        self.file = ts.TosaSerializer(targetMajor=major, targetMinor=minor, targetDraft=False)
        self.block = self.file.currRegion.currBasicBlock
        self.types, self.feeds, self.outputs = {}, {}, []

    def declare(self, dtype, shape, data=None, stored=None):
        name = f"t{len(self.types)}"
        self.types[name] = np.dtype(dtype), tuple(shape)
        self.block.addTensor(name, list(shape), stored or TYPES[np.dtype(dtype).name], data)
        return name

    def dtype(self, name):
        return self.types[name][0]

    def shape(self, name):
        return self.types[name][1]

    def numbers(self, dtype, shape, low=None, high=None):
        if np.dtype(dtype).kind == "f":
            return self.random.uniform(low or -2, high or 2, shape).astype(dtype)
        low = np.iinfo(dtype).min if low is None else low
        high = np.iinfo(dtype).max if high is None else high
        return self.random.integers(low, high + 1, shape).astype(dtype)

    def input(self, dtype, shape, low=None, high=None):
        name = self.declare(dtype, shape)
        self.block.addInput(name)
        self.feeds[name] = self.numbers(dtype, shape, low, high)
        return name

    def emit(self, op, inputs, output, *attributes, table=None):
        held = ts.TosaSerializerAttribute()
        words = table or op.title().replace("_", "").replace("2D", "2d").replace("3D", "3d")
        getattr(held, f"{words}Attribute")(*attributes)
        self.block.addOperator(getattr(ts.Op, op), inputs, [output], held)
        return output

    def constant(self, values, dtype=None, stored=None):
        values = np.asarray(values, dtype)
        return self.emit("CONST", [], self.declare(values.dtype, values.shape, values, stored))

    def extents(self, *numbers):
        name = f"t{len(self.types)}"
        self.types[name] = None
        self.block.addShape(name, len(numbers), np.array(numbers, np.int64))
        return self.emit("CONST_SHAPE", [], name)

    def add(self, op, inputs, *attributes, dtype=None, shape=None, table=None):
        """By default the result is like the first input."""
        shape = self.shape(inputs[0]) if shape is None else shape
        output = self.declare(dtype or self.dtype(inputs[0]), shape)
        return self.emit(op, inputs, output, *attributes, table=table)

    def zero(self, dtype, point=0):
        return self.constant([point if np.dtype(dtype) == np.int8 else 0], dtype)

    def rescale(self, x, scale, dtype, zero_in=0, zero_out=0, rounding=SINGLE):
        is_short = self.dtype(x) == np.int64
        multipliers, shifts = fixed_point(np.atleast_1d(scale), 15 if is_short else 31)
        operands = [x, self.constant(multipliers, np.int16 if is_short else np.int32)]
        operands += [self.constant(shifts, np.int8), self.zero(self.dtype(x), zero_in)]
        how = (not is_short, SINGLE if is_short else rounding, np.ndim(scale) > 0, False, False)
        return self.add("RESCALE", [*operands, self.zero(dtype, zero_out)], *how, dtype=dtype)

    def reshape(self, x, *shape):
        return self.add("RESHAPE", [x, self.extents(*shape)], shape=shape)

    def transpose(self, x, *order):
        return self.add("TRANSPOSE", [x], list(order), shape=[self.shape(x)[i] for i in order])

    def finish(self, *outputs):
        for name in outputs:
            self.block.addOutput(name)
        self.outputs = outputs
        self.data = self.file.serialize()
        return self

    def save(self, folder):
        (folder / "model.tosa").write_bytes(self.data)
        return folder / "model.tosa"

    def expected(self):
        arrays, status = tosa_reference_model.run(self.data, list(self.feeds.values()))
        assert status == tosa_reference_model.GraphStatus.TOSA_VALID
        return dict(zip(self.outputs, arrays, strict=True))
