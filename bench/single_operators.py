"""Models of one operator each, with the sizes of small networks' layers."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from common import ROOT

sys.path.append(str(ROOT / "tests" / "outside" / "support"))
import tflite_layers as ops  # noqa: E402
from tflite_builder import Builder  # noqa: E402

MAP = (1, 16, 16, 32)
BOTH = ("int8", "int16")
LAYERS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "convolution 3x3, 3 to 16": (partial(ops.conv, shape=(1, 32, 32, 3), channels=16), BOTH),
    "convolution 3x3, 32 to 32": (partial(ops.conv, shape=MAP, channels=32), BOTH),
    "convolution 1x1, 8 to 16": (
        partial(ops.conv, shape=(1, 32, 32, 8), channels=16, kernel=1),
        BOTH,
    ),
    "convolution 1x1, 128 to 128": (
        partial(ops.conv, shape=(1, 6, 6, 128), channels=128, kernel=1),
        BOTH,
    ),
    "convolution 1x5, 40 to 22": (
        partial(ops.conv, shape=(1, 1, 50, 40), channels=22, kernel=(1, 5)),
        BOTH,
    ),
    "depthwise 3x3, 32": (partial(ops.depthwise, shape=MAP), BOTH),
    "depthwise 5x5 by 2, 10": (
        partial(ops.depthwise, shape=(1, 24, 24, 10), kernel=5, stride=2),
        BOTH,
    ),
    "depthwise 10x8 by 2, 1 to 8": (
        partial(ops.depthwise, shape=(1, 49, 40, 1), kernel=(10, 8), stride=2, multiplier=8),
        ("int8",),
    ),
    "fully connected, 640 to 128": (partial(ops.fully_connected, shape=(1, 640), units=128), BOTH),
    "fully connected, 64 to 10": (partial(ops.fully_connected, shape=(1, 64), units=10), BOTH),
    "max pool 2x2": (partial(ops.pool, op="MAX_POOL_2D", shape=MAP, kernel=2, stride=2), BOTH),
    "average pool 3x3": (partial(ops.pool, op="AVERAGE_POOL_2D", shape=MAP), BOTH),
    "average pool, global": (
        partial(ops.pool, op="AVERAGE_POOL_2D", shape=MAP, kernel=16, padding=ops.VALID),
        BOTH,
    ),
    "add": (partial(ops.binary, op="ADD", left=MAP, right=MAP), BOTH),
    "add, broadcast": (partial(ops.binary, op="ADD", left=MAP, right=(32,)), ("int8",)),
    "multiply": (partial(ops.binary, op="MUL", left=MAP, right=MAP), BOTH),
    "mean": (partial(ops.reduce, op="MEAN", axes=[1, 2], shape=MAP), BOTH),
    "softmax, 12": (partial(ops.softmax, shape=(1, 12)), BOTH),
    "softmax, 1000": (partial(ops.softmax, shape=(1, 1000)), BOTH),
    "requantise": (partial(ops.convert, op="QUANTIZE", to="int8"), BOTH),
    "quantise": (partial(ops.convert, op="QUANTIZE", to="int8"), ("float32",)),
    "pad": (
        partial(ops.move, op="PAD", arguments=[ops.SPATIAL_PADS], shape=MAP),
        BOTH,
    ),
    "concatenate": (partial(ops.concatenation, axis=3, extents=[16, 24]), ("int8",)),
}


def models() -> dict[str, bytes]:
    made = {}
    for name, (layer, types) in LAYERS.items():
        for dtype in types:
            builder = Builder(dtype, 1)
            made[f"{name}, {dtype}"] = builder.finish(layer(builder)).model
    return made
