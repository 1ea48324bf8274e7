"""Builds small TFLite models with LiteRT's schema, and runs them on its reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema

NOT_IN_REFERENCE_RESOLVER = {"CEIL", "CUMSUM", "ELU", "RFFT2D", "ROUND", "SEGMENT_SUM"}
# Its reference kernel leaves out the last channel of each window.
WRONG_IN_REFERENCE_RESOLVER = {"LOCAL_RESPONSE_NORMALIZATION"}


@dataclass
class Case:
    model: bytes
    inputs: dict[str, np.ndarray]


@dataclass
class Tensor:
    index: int
    name: str
    dtype: np.dtype
    scale: object  # None, a number, or one for each index of an axis.
    zero_point: int

    @property
    def quant(self):
        return None if self.scale is None else (self.scale, self.zero_point)


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def unpack(model):
    return schema.ModelT.InitFromPackedBuf(bytearray(model), 0)


def operator_names(model):
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    parsed = unpack(model)
    codes = [parsed.operatorCodes[op.opcodeIndex] for op in parsed.subgraphs[0].operators]
    return [
        c.customCode.decode()
        if c.customCode
        else names[max(c.builtinCode, c.deprecatedBuiltinCode)]
        for c in codes
    ]


def load(model):
    kind = interpreter.OpResolverType.BUILTIN_REF
    if (NOT_IN_REFERENCE_RESOLVER | WRONG_IN_REFERENCE_RESOLVER) & set(operator_names(model)):
        kind = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    made = interpreter.Interpreter(model_content=model, experimental_op_resolver_type=kind)
    made.allocate_tensors()
    return made


def reference(model, inputs):
    """The outputs by name, from LiteRT's reference kernels."""
    made = load(model)
    for detail in made.get_input_details():
        made.set_tensor(detail["index"], inputs[detail["name"]])
    made.invoke()
    return {d["name"]: made.get_tensor(d["index"]) for d in made.get_output_details()}


def ordinary_results(model, inputs):
    """From the interpreter as users make it, with its faster kernels and its default delegate."""
    made = interpreter.Interpreter(model_content=model)
    made.allocate_tensors()
    for detail in made.get_input_details():
        made.set_tensor(detail["index"], inputs[detail["name"]])
    made.invoke()
    return {d["name"]: made.get_tensor(d["index"]) for d in made.get_output_details()}


def assert_same(found, expected):
    """Integers must be equal; floats may differ by the order of their sums."""
    assert sorted(found) == sorted(expected)
    for name, values in expected.items():
        assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape), name
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, err_msg=name)


class Builder:
    """A model whose activations are of `dtype`. Quantisations are (scale, zero point)."""

    def __init__(self, dtype="int8", seed=0):
        self.dtype = np.dtype(dtype)
        self.rng = np.random.default_rng(seed)
        self.inputs = {}
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes = []

    def subgraph(self):
        """A builder for a further subgraph of this model, whose number is its `index`."""
        inner = Builder(self.dtype)
        inner.rng, inner.model, inner.index = self.rng, self.model, len(self.model.subgraphs)
        self.model.subgraphs.append(inner.graph)
        return inner

    def quant(self, span=4.0, dtype=None):
        """A random quantisation for values up to about +-span; None for floats and int32."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind != "i" and dtype.kind != "u" or dtype.itemsize > 2:
            return None
        span *= self.rng.uniform(0.7, 1.4)
        if dtype.itemsize == 2:
            return span / 32768, 0
        return span / 128, int(np.iinfo(dtype).min + 128 + self.rng.integers(-30, 30))

    def random(self, shape, dtype, span=4.0):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return np.asarray(self.rng.uniform(-span, span, shape), dtype)
        low, high = (
            (-1000, 1000) if dtype.itemsize > 2 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True), dtype)

    def tensor(self, shape, dtype, quant, name=None, axis=0):
        index = len(self.graph.tensors)
        made = Tensor(index, name or f"t{index}", np.dtype(dtype), *(quant or (None, 0)))
        entry = schema.TensorT()
        entry.name, entry.shape = made.name, list(shape)
        entry.type = getattr(schema.TensorType, made.dtype.name.upper())
        if quant:
            entry.quantization = schema.QuantizationParametersT()
            entry.quantization.scale = np.atleast_1d(made.scale).astype(np.float32)
            entry.quantization.zeroPoint = [made.zero_point] * np.size(made.scale)
            entry.quantization.quantizedDimension = axis if np.size(made.scale) > 1 else 0
        self.graph.tensors.append(entry)
        return made

    def input(self, shape, quant=None, dtype=None, values=None):
        dtype = dtype or self.dtype
        made = self.tensor(shape, dtype, quant or self.quant(dtype=dtype), f"in{len(self.inputs)}")
        self.graph.inputs.append(made.index)
        self.inputs[made.name] = (
            self.random(shape, dtype) if values is None else np.asarray(values, dtype)
        )
        return made

    def constant(self, values, quant=None, axis=0):
        made = self.tensor(values.shape, values.dtype, quant, axis=axis)
        self.graph.tensors[made.index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return made

    def random_constant(self, shape, quant=None):
        return self.constant(self.random(shape, self.dtype), quant or self.quant())

    def weights_and_bias(self, x, shape, axis=0, per_channel=True, bias_type=None):
        """Weights with output channels along `axis`, scaled to keep the size of the values."""
        channels = shape[axis]
        span = float(np.sqrt(2 * channels / np.prod(shape)))
        if x.scale is None:
            weights, bias = (
                self.random(shape, "float32", span),
                self.random([channels], "float32", 1),
            )
            return self.constant(weights), self.constant(bias)
        if x.dtype == np.uint8:
            weights = self.constant(self.random(shape, "uint8"), self.quant(span))
        else:
            scale = span / 128 * self.rng.uniform(0.7, 1.4, channels if per_channel else None)
            weights = self.constant(self.random(shape, "int8").clip(-127, 127), (scale, 0), axis)
        scale = x.scale * weights.scale
        bias = self.rng.uniform(-1, 1, channels) / scale
        bias_type = bias_type or ("int64" if x.dtype == np.int16 else "int32")
        return weights, self.constant(bias.astype(bias_type), (scale, 0))

    def result(self, quant=None, dtype=None):
        """An output for add(). Its shape is filled in by finish()."""
        dtype = dtype or self.dtype
        return self.tensor([], dtype, quant or self.quant(dtype=dtype))

    def variable(self, shape, dtype, quant=None):
        made = self.tensor(shape, dtype, quant)
        self.graph.tensors[made.index].isVariable = True
        return made

    def like(self, x):
        return self.tensor([], x.dtype, x.quant)

    def add(self, name, inputs, outputs, options=None, **fields):
        """Appends operator `name`. Inputs are tensors, None, or numbers for an int32 constant.

        `options` names the schema's table without "Options"; `fields` are set in it.
        """
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = name if code.builtinCode == schema.BuiltinOperator.CUSTOM else None
        op = schema.OperatorT()
        op.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        op.inputs = [self._operand(x) for x in inputs]
        op.outputs = [y.index for y in (outputs if isinstance(outputs, list) else [outputs])]
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")()
            for field, value in fields.items():
                assert hasattr(op.builtinOptions, field), field
                setattr(op.builtinOptions, field, value)
        self.graph.operators.append(op)
        return outputs

    def _operand(self, x):
        if x is None:
            return -1
        return (x if isinstance(x, Tensor) else self.constant(np.array(x, np.int32))).index

    def pack(self, *outputs):
        self.graph.outputs = [y.index for y in outputs]
        return pack(self.model)

    def finish(self, *outputs):
        """The model with the shapes that LiteRT finds for it, and its inputs."""
        made = load(self.pack(*outputs))
        for detail in made.get_input_details():
            made.set_tensor(detail["index"], self.inputs[detail["name"]])
        made.invoke()
        for detail in made.get_tensor_details():
            if detail["index"] < len(self.graph.tensors):
                self.graph.tensors[detail["index"]].shape = detail["shape"]
        return Case(pack(self.model), self.inputs)
