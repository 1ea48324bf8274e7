"""Float ONNX models whose width is open, and inputs for them."""

import numpy as np
from onnx_builder import Model


def pictures(count, width, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 3, 8, width)).astype(np.float32)


def sqnr(wanted, found):
    return 10 * np.log10(np.sum(wanted**2) / max(np.sum((wanted - found) ** 2), 1e-30))


def conv(model, x, depth, channels):
    """3x3 with a ReLU. Its channels differ in size, so that equalising has work to do."""
    weights = model.floats(channels, depth, 3, 3) * np.abs(model.floats(channels, 1, 1, 1))
    weights /= np.float32(3 * depth**0.5)
    return model.add(
        "Relu", model.add("Conv", x, weights, model.floats(channels) / 8, pads=[1] * 4)
    )


def head(model, x, depth, classes=5):
    flat = model.add("Flatten", model.add("GlobalAveragePool", x))
    return model.add("Gemm", flat, model.floats(depth, classes) / 4, model.floats(classes) / 8)


def open_classifier():
    """Its outputs are scores, and the features before them."""
    model = Model()
    x = model.input(pictures(1, 32), declared=[1, 3, 8, "width"])
    for depth, channels in [(3, 16), (16, 32), (32, 32)]:
        x = conv(model, x, depth, channels)
    return model.output([head(model, x, 32), x])


def synthesiser(durations, length=100):
    """It makes as many frames as its durations add up to."""
    model = Model()
    x = model.input(np.resize(np.float32(durations), (1, length)), [1, "phonemes"])
    total = model.add("ReduceSum", model.add("Ceil", model.add("Exp", x)), keepdims=0)
    frames = model.add("Range", 0, model.add("Cast", total, to=7), 1)
    wave = model.add("Sin", model.add("Cast", frames, to=1))
    return model.output(model.add("Mul", wave, model.add("ReduceMax", x)))
