"""Float networks to quantise, and their results in the formats' own runtimes."""

import json

import numpy as np
import onnx
import onnxruntime
import tflite_builder
from onnx_builder import Model
from onnxruntime import quantization

import cli


class Net(Model):
    """Layers whose weights keep the size of their inputs. `shape` is that of the only input."""

    def __init__(self, shape=(1, 3, 12, 12), seed=0):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.shape, self.weights = shape, {}
        self.x = self.input(shape)

    def normal(self, *shape, size=1.0):
        return (self.random.normal(size=shape) * size).astype(np.float32)

    def layer(self, op, x, weights, bias, **attributes):
        """Records the weights under the layer's name, for tests that change them."""
        result = self.add(op, x, weights, bias, **attributes)
        self.weights[self.nodes[-1].name] = self.initialisers[-2]
        return result

    def conv(self, x, depth, channels, kernel=3, groups=1, relu=True, rows=1.0, columns=1.0):
        """`rows` and `columns` are factors for the output and the input channels."""
        fan = depth // groups * kernel**2
        weights = self.normal(channels, depth // groups, kernel, kernel, size=(2 / fan) ** 0.5)
        rows = np.asarray(rows, np.float32)
        weights *= rows.reshape(-1, 1, 1, 1) * np.asarray(columns, np.float32).reshape(1, -1, 1, 1)
        bias = self.normal(channels, size=0.1) * rows
        y = self.layer("Conv", x, weights, bias, group=groups, pads=[kernel // 2] * 4)
        return self.add("Relu", y) if relu else y

    def dense(self, x, depth, channels):
        weights = self.normal(channels, depth, size=depth**-0.5)
        return self.layer("Gemm", x, weights, self.normal(channels, size=0.1), transB=1)

    def samples(self, count, seed):
        """Smooth along the last axis, as real signals are."""
        noise = np.random.default_rng(seed).normal(size=(count, *self.shape))
        return ((noise + np.roll(noise, 1, -1) + np.roll(noise, 2, -1)) / 2).astype(np.float32)

    def change_weights(self, name, change):
        weights = onnx.numpy_helper.to_array(self.weights[name]).copy()
        change(weights)
        self.weights[name].raw_data = weights.tobytes()


def classifier(seed=0):
    """With a depthwise layer, a residual sum and a concatenation."""
    n = Net(seed=seed)
    x = n.conv(n.x, 3, 16)
    y = n.conv(n.conv(x, 16, 16, groups=16), 16, 16, kernel=1, relu=False)
    x = n.add("MaxPool", n.add("Relu", n.add("Add", x, y)), kernel_shape=[2, 2], strides=[2, 2])
    x = n.add("Concat", n.conv(x, 16, 24), n.conv(x, 16, 16, kernel=1), axis=1)
    return n.output(n.dense(n.add("Flatten", n.conv(x, 40, 4)), 144, 10))


def transformer(mask_value=None, outlier=1.0, massive=0.0):
    """One block. The last three keys get `mask_value`, a channel of its LayerNorm is `outlier`
    times as large, and one number of its residual stream has `massive` added."""
    n = Net((1, 8, 16))

    def linear(x, factors=1.0):
        weights = n.normal(16, 16, size=0.25) / np.float32(factors).reshape(-1, 1)
        return n.add("Add", n.add("MatMul", x, weights), n.normal(16, size=0.1))

    gains = np.ones(16, np.float32)
    gains[3] = outlier
    spike = np.zeros((8, 16), np.float32)
    spike[0, 5] = massive
    stream = n.add("Add", n.x, spike)
    x = n.add("LayerNormalization", stream, gains, np.zeros(16, np.float32))
    q, k, v = (linear(x, gains) for _ in range(3))
    scores = n.add("Mul", n.add("MatMul", q, n.add("Transpose", k, perm=[0, 2, 1])), 0.25)
    if mask_value is not None:
        scores = n.add("Add", scores, np.float32([0] * 5 + [mask_value] * 3))
    stream = n.add("Add", stream, linear(n.add("MatMul", n.add("Softmax", scores), v)))
    return n.output(n.add("LayerNormalization", stream, np.ones(16, np.float32)))


def fragile_network():
    """Only the result of Conv4 needs more than 8 bits: a large part of it is taken away again."""
    n = Net()
    x = n.conv(n.conv(n.x, 3, 16), 16, 16)
    x = n.add("Sin", n.conv(x, 16, 16, relu=False))
    n.initialisers[-1].raw_data = np.float32([-60, 60] * 8).tobytes()
    return n.output(n.conv(n.conv(x, 16, 16), 16, 4, relu=False))


def results(path, samples):
    """The first output for each sample. ONNX is computed as its Q and DQ nodes say."""
    if path.suffix == ".tflite":
        model = path.read_bytes()
        found = (tflite_builder.reference(model, {"in0": x}) for x in samples)
        return np.stack([next(iter(outputs.values())) for outputs in found])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return np.stack([session.run(None, {"in0": x})[0] for x in samples])


def sqnr(wanted, found):
    wanted = wanted.astype(np.float64)
    return 10 * np.log10(np.sum(wanted**2) / max(np.sum((wanted - found) ** 2), 1e-30))


class Trial:
    """A network in a folder, with samples to calibrate on and others to judge by."""

    def __init__(self, net, folder, count=64):
        self.net, self.folder = net, folder
        self.model = net.save(folder)
        self.others = net.samples(32, seed=2)
        self.calibration, self.validation = folder / "calib.npy", folder / "others.npy"
        np.save(self.calibration, net.samples(count, seed=1))
        np.save(self.validation, self.others)
        self.wanted = results(self.model, self.others)

    def command(self, name, *flags):
        return (name, self.model, "--calib", self.calibration, *flags)

    def quantize(self, *flags, name="out.onnx"):
        """Gives the report. `path` and `found` are then the file and its results."""
        self.path = self.folder / name
        command = self.command("quantize", "--validate", self.validation, "-o", self.path, *flags)
        report = json.loads(cli.call(*command, "--json"))
        self.found = results(self.path, self.others)
        return report

    def sqnr(self, *flags, name="out.onnx"):
        self.quantize(*flags, name=name)
        return sqnr(self.wanted, self.found)

    def diagnose(self, *flags):
        return json.loads(cli.call(*self.command("diagnose", "--json", *flags)))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def recipe(self, text):
        return "--recipe", self.write("given.toml", "format = 1\n" + text)

    def target(self, text, base="cpu"):
        text = f'format = 1\nextends = "{base}"\n[quantisation]\n{text}'
        return "--target", self.write("chip.toml", text)


def by_onnx_runtime(trial, **options):
    feeds = iter({"in0": sample} for sample in np.load(trial.calibration))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    path = trial.folder / "theirs.onnx"
    quantization.quantize_static(trial.model, path, Reader(), **options)
    return path


def conversions(path, op):
    """The operands of each such node of an ONNX file: initialisers, or None for the others."""
    graph = onnx.load(path).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    return [[constants.get(name) for name in n.input] for n in graph.node if n.op_type == op]


def stored_weights(path):
    """The numbers and the scales of each quantised constant of two axes or more."""
    pairs = [c[:2] for c in conversions(path, "DequantizeLinear") if c[0] and len(c[0].dims) > 1]
    return [tuple(map(onnx.numpy_helper.to_array, pair)) for pair in pairs]


def activation_encodings(path):
    """The scale and the zero point of each quantised activation."""
    pairs = [operands[1:] for operands in conversions(path, "QuantizeLinear")]
    return [tuple(map(onnx.numpy_helper.to_array, pair)) for pair in pairs]
