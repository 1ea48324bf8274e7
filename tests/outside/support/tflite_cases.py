"""Seeded TFLite models of one or a few operators, with inputs, over types and variants.

Names are "operator-variant-type", where the type is that of the activations: int16 means 16x8.
"""

import zlib
from collections.abc import Callable
from functools import partial

import tflite_layers as layers
from tflite_builder import Builder, Case
from tflite_layers import RELU, RELU1, RELU6, SPATIAL_PADS, VALID

CASES: dict[str, Callable[[], Case]] = {}

ALL = ("float32", "int8", "uint8", "int16")
NO_UINT8 = ("float32", "int8", "int16")
NO_INT16 = ("float32", "int8", "uint8")
INTEGERS = ("int8", "uint8", "int16")
FLOAT = ("float32",)


def build(name, dtype, function, settings):
    builder = Builder(dtype, zlib.crc32(name.encode()))
    outputs = function(builder, **settings)
    return builder.finish(*(outputs if isinstance(outputs, list) else [outputs]))


def case(name, function, types=ALL, **settings):
    for dtype in types:
        full = f"{name}-{dtype}"
        assert full not in CASES, full
        CASES[full] = partial(build, full, dtype, function, settings)


WINDOWS = {
    "same": {},
    "valid": dict(padding=VALID),
    "1x1": dict(kernel=1, shape=(1, 6, 7, 40)),
    "2x2": dict(kernel=2),
    "1x7": dict(kernel=(1, 7)),
    "10x4": dict(kernel=(10, 4), stride=2, shape=(1, 25, 10, 1)),
    "stride2": dict(stride=2, shape=(1, 10, 11, 3)),
    "stride2_valid": dict(stride=2, padding=VALID, shape=(1, 10, 11, 16)),
    "stride3": dict(stride=3, kernel=5),
    "stride4": dict(stride=4, kernel=4, shape=(1, 16, 18, 3)),
    "stride1x2": dict(stride=(1, 2)),
    "batch2": dict(shape=(2, 5, 6, 4)),
    "relu": dict(activation=RELU),
    "relu6": dict(activation=RELU6),
    "relu1": dict(activation=RELU1),
    "large": dict(shape=(1, 40, 70, 20)),
}
DILATIONS = {
    "dilation2": dict(dilation=2),
    "dilation3x2_valid": dict(dilation=(3, 2), padding=VALID),
    "dilation4": dict(dilation=4),
}
for variant, settings in (WINDOWS | DILATIONS).items():
    case(f"conv-{variant}", layers.conv, **settings)
    case(f"depthwise-{variant}", layers.depthwise, **settings)
case("conv-deep", layers.conv, shape=(1, 4, 4, 150), channels=140)
case("conv-groups2", layers.conv, shape=(1, 6, 7, 8), groups=2)
case("conv-per_tensor", layers.conv, ("int8", "int16"), per_channel=False)
case("conv-bias32", layers.conv, ("int16",), bias_type="int32")
case("conv-bias32_depthwise", layers.conv, ("int16",), bias_type="int32", groups=5, channels=5)
case("depthwise-per_tensor", layers.depthwise, ("int8", "int16"), per_channel=False)
case("depthwise-multiplier2", layers.depthwise, multiplier=2)
case("depthwise-multiplier8_of_1", layers.depthwise, multiplier=8, shape=(1, 9, 8, 1), stride=2)


case("transpose_conv-same", layers.transpose_conv)
case("transpose_conv-valid", layers.transpose_conv, padding=VALID)
case("transpose_conv-2x2", layers.transpose_conv, kernel=2)
case("transpose_conv-4x4_relu", layers.transpose_conv, kernel=4, activation=RELU)
case("transpose_conv-stride1", layers.transpose_conv, stride=1)
case("transpose_conv-stride3", layers.transpose_conv, stride=3, kernel=2, padding=VALID)
case("transpose_conv-batch2_no_bias", layers.transpose_conv, shape=(2, 3, 3, 4), bias=False)
case("transpose_conv-bias32", layers.transpose_conv, ("int16",), bias_type="int32")


case("fully_connected-plain", layers.fully_connected)
case("fully_connected-batch5_relu", layers.fully_connected, shape=(5, 33), activation=RELU)
case("fully_connected-flatten", layers.fully_connected, shape=(2, 3, 4, 5), depth=60)
case("fully_connected-keep_dims", layers.fully_connected, shape=(2, 3, 20), keep=True)
case("fully_connected-no_bias", layers.fully_connected, bias=False)
case("fully_connected-per_channel", layers.fully_connected, ("int8", "int16"), per_channel=True)
case("fully_connected-bias32", layers.fully_connected, ("int16",), bias_type="int32", shape=(40, 9))
case(
    "fully_connected-no_bias32",
    layers.fully_connected,
    ("int16",),
    bias_type="int32",
    bias=False,
    shape=(40, 9),
)


case("matmul-plain", layers.matmul, NO_UINT8, left=(2, 5, 7), right=(2, 7, 6))
case("matmul-broadcast", layers.matmul, NO_UINT8, left=(2, 1, 5, 7), right=(3, 7, 4))
case(
    "matmul-adjoint", layers.matmul, NO_UINT8, left=(2, 7, 5), right=(2, 6, 7), adjX=True, adjY=True
)
case(
    "matmul-constant",
    layers.matmul,
    NO_UINT8,
    left=(1, 5, 7),
    right=(6, 7),
    constant=True,
    adjY=True,
)


for label, op in {"max_pool": "MAX_POOL_2D", "average_pool": "AVERAGE_POOL_2D"}.items():
    for variant, settings in WINDOWS.items():
        case(f"{label}-{variant}", layers.pool, op=op, **settings)
    case(f"{label}-global", layers.pool, op=op, kernel=(9, 11), stride=(9, 11), padding=VALID)


BROADCASTS = {
    "same": {},
    "channels": dict(right=(5,), constant="right"),
    "scalar": dict(right=(), constant="right"),
    "scalar_first": dict(left=(), constant="left"),
    "pixel": dict(right=(1, 1, 1, 5)),
    "pixel_first": dict(left=(1, 1, 1, 5)),
    "plane": dict(right=(1, 9, 11, 1)),
    "both": dict(left=(1, 9, 1, 5), right=(1, 1, 11, 1)),
    "batch2": dict(left=(2, 3, 4, 5), right=(1, 3, 4, 5)),
    "matrix": dict(left=(7, 33), right=(7, 33)),
}
for variant, settings in BROADCASTS.items():
    for op in ("ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM"):
        case(f"{op.lower()}-{variant}", layers.binary, op=op, **settings)
for op in ("ADD", "SUB", "MUL"):
    case(f"{op.lower()}-relu6", layers.binary, op=op, activation=RELU6)
    case(f"{op.lower()}-plain", layers.binary, ("int32", "int64"), op=op, right=(5,))
for variant in ("same", "pixel"):
    settings = BROADCASTS[variant]
    case(
        f"squared_difference-{variant}",
        layers.binary,
        ("float32", "int8"),
        op="SQUARED_DIFFERENCE",
        **settings,
    )
    case(f"div-{variant}", layers.binary, ("float32", "uint8", "int32"), op="DIV", **settings)
case("prelu-channels", layers.binary, NO_INT16, op="PRELU", right=(1, 1, 5), constant="right")
case("prelu-same", layers.binary, NO_INT16, op="PRELU")


case("pow-same", layers.power, FLOAT)


for op in ("LOGISTIC", "TANH"):
    case(f"{op.lower()}-narrow", layers.unary, op=op, span=2)
    case(f"{op.lower()}-wide", layers.unary, op=op, span=14)
    for bits in (11, 12):
        case(f"{op.lower()}-q{bits}", layers.unary, ("int16",), op=op, scale=2.0**-bits)
for op, types in {
    "RELU": ALL,
    "RELU6": ALL,
    "RELU_N1_TO_1": NO_INT16,
    "RELU_0_TO_1": NO_INT16,
    "ABS": NO_UINT8,
}.items():
    case(f"{op.lower()}-same", layers.unary, types, op=op, span=8, same=True)
    case(f"{op.lower()}-rescaled", layers.unary, types, op=op, span=8)
for variant, alpha in {"0.1": 0.1, "1.5": 1.5, "negative": -0.3}.items():
    case(f"leaky_relu-{variant}", layers.unary, op="LEAKY_RELU", options="LeakyRelu", alpha=alpha)
for span in (1, 4, 20):
    case(f"hard_swish-span{span}", layers.unary, NO_INT16, op="HARD_SWISH", span=span, out=span)
case("elu-plain", layers.unary, ("float32", "int8"), op="ELU")
case("exp-plain", layers.unary, NO_UINT8, op="EXP", span=2, out=8)
case("log-plain", layers.unary, NO_UINT8, op="LOG")
case("rsqrt-plain", layers.unary, NO_UINT8, op="RSQRT")
case("gelu-exact", layers.unary, NO_INT16, op="GELU", options="Gelu")
case("gelu-tanh", layers.unary, NO_INT16, op="GELU", options="Gelu", approximate=True)
for op in ("NEG", "SQRT", "SQUARE", "FLOOR", "CEIL"):
    case(f"{op.lower()}-plain", layers.unary, FLOAT, op=op)


case("softmax-rows", layers.softmax)
case("softmax-long", layers.softmax, shape=(1, 1001), span=12)
case("softmax-image", layers.softmax, shape=(2, 5, 6, 21), span=2)
case("softmax-pairs", layers.softmax, shape=(300, 2), span=20)
case("softmax-beta", layers.softmax, shape=(40, 7), beta=0.4)
case("softmax-to_int16", layers.softmax, ("int8",), shape=(200, 12), widen=True)


REDUCTIONS = {
    "image": dict(axes=[1, 2]),
    "image_keep": dict(axes=[2, 1], keep=True, shape=(1, 7, 7, 200)),
    "rows": dict(axes=[1]),
    "columns": dict(axes=[2], keep=True),
    "channels": dict(axes=[-1], keep=True),
    "batch2": dict(axes=[1, 2], shape=(2, 4, 4, 9)),
    "all": dict(axes=[0, 1, 2, 3]),
    "large": dict(axes=[1, 2], shape=(1, 70, 66, 3)),
    "wide_rows": dict(axes=[1], shape=(1, 12, 10, 32)),
    "tokens": dict(axes=[2], keep=True, shape=(1, 40, 96)),
    "long_vector": dict(axes=[1], keep=True, shape=(2, 3000)),
    "groups": dict(axes=[1, 3], keep=True, shape=(2, 30, 4, 8)),
}
for variant, settings in REDUCTIONS.items():
    case(f"mean-{variant}", layers.reduce, op="MEAN", **settings)
    # LiteRT's reference SUM reads int8 as uint8, so it cannot judge that type.
    case(f"sum-{variant}", layers.reduce, ("float32", "uint8"), op="SUM", **settings)
    case(f"reduce_max-{variant}", layers.reduce, op="REDUCE_MAX", same=True, **settings)
    case(f"reduce_min-{variant}", layers.reduce, op="REDUCE_MIN", same=True, **settings)
case("mean-same_scale", layers.reduce, op="MEAN", axes=[1, 2], same=True, shape=(1, 2, 2, 300))


case("arg_max-channels", layers.arg_max, NO_INT16, axis=3, to="int32")
case("arg_max-channels64", layers.arg_max, NO_INT16, axis=-1, to="int64")
case("arg_max-rows", layers.arg_max, NO_INT16, axis=1, to="int32")


for to in INTEGERS:
    sources = {"int8": ALL, "uint8": NO_INT16, "int16": ("float32", "int16")}[to]
    case(f"quantize-to_{to}", layers.convert, sources, op="QUANTIZE", to=to)
case("quantize-sign", layers.change_sign, ("int8", "uint8"))
case("dequantize-plain", layers.convert, INTEGERS, op="DEQUANTIZE", to="float32")
case("cast-to_int32", layers.convert, ("float32", "uint8", "int64"), op="CAST", to="int32")
case("cast-to_float32", layers.convert, ("int32",), op="CAST", to="float32")


GRIDS = {
    "asymmetric": {},
    "half_pixel": dict(halfPixelCenters=True),
    "corners": dict(alignCorners=True),
}
for label, op in {"bilinear": "RESIZE_BILINEAR", "nearest": "RESIZE_NEAREST_NEIGHBOR"}.items():
    for grid, fields in GRIDS.items():
        name = f"resize_{label}-{grid}"
        for factor in (2, 3, 4, 8):
            less = factor - 1 if grid == "corners" else 0
            case(
                f"{name}_x{factor}",
                layers.resize,
                op=op,
                size=[4 * factor - less, 5 * factor - less],
                **fields,
            )
        case(f"{name}_odd", layers.resize, op=op, size=[7, 3], shape=(2, 4, 5, 3), **fields)
        case(f"{name}_of_1x1", layers.resize, op=op, size=[5, 6], shape=(1, 1, 1, 9), **fields)


def strided_slice(name, begin, end, step, **masks):
    case(
        f"strided_slice-{name}",
        layers.move,
        op="STRIDED_SLICE",
        arguments=[begin, end, step],
        options="StridedSlice",
        **masks,
    )


case("reshape-open", layers.move, op="RESHAPE", arguments=[[-1, 55]])
case("reshape-options", layers.move, op="RESHAPE", options="Reshape", newShape=[11, 45])
case("squeeze-all", layers.move, op="SQUEEZE", shape=(1, 4, 1, 3), options="Squeeze")
case(
    "squeeze-one",
    layers.move,
    op="SQUEEZE",
    shape=(1, 4, 1, 3),
    options="Squeeze",
    squeezeDims=[-2],
)
case("expand_dims-last", layers.move, op="EXPAND_DIMS", shape=(4, 3), arguments=[-1])
for order in ([0, 2, 1, 3], [0, 3, 1, 2], [0, 1, 3, 2], [3, 2, 1, 0]):
    case(f"transpose-{''.join(map(str, order))}", layers.move, op="TRANSPOSE", arguments=[order])
case("transpose-matrix", layers.move, op="TRANSPOSE", shape=(7, 18), arguments=[[1, 0]])
case("slice-box", layers.move, op="SLICE", arguments=[[0, 2, 1, 0], [1, 4, -1, 5]])
case(
    "slice-channels",
    layers.move,
    op="SLICE",
    shape=(1, 4, 5, 40),
    arguments=[[0, 0, 0, 7], [1, 4, 5, 20]],
)
strided_slice("box", [0, 1, -7, 1], [1, 100, -2, 4], [1, 1, 1, 1])
strided_slice("steps", [0, 1, 0, 0], [0, 0, 0, 0], [1, 2, 3, 1], endMask=15)
strided_slice("backwards", [0, 7, 0, 0], [0, 1, 0, 0], [1, -2, -1, 1], beginMask=13, endMask=13)
strided_slice("shrink", [0, -2], [1, 0], [1, 1], shrinkAxisMask=2)
strided_slice("ellipsis", [0, 2], [0, 4], [1, 1], ellipsisMask=1)
strided_slice("new_axis", [0, 0, 3], [1, 0, 5], [1, 1, 1], newAxisMask=2, shrinkAxisMask=1)
case("reverse-columns", layers.move, op="REVERSE_V2", arguments=[[2]])
case("pad-image", layers.move, op="PAD", arguments=[SPATIAL_PADS])
case("pad-channels", layers.move, op="PAD", arguments=[[[0, 0], [0, 0], [0, 0], [2, 13]]])
case("pad-all", layers.move, op="PAD", arguments=[[[1, 0], [1, 1], [0, 2], [1, 1]]])
for mode, label in enumerate(("reflect", "symmetric")):
    case(
        f"mirror_pad-{label}",
        layers.move,
        op="MIRROR_PAD",
        arguments=[SPATIAL_PADS],
        options="MirrorPad",
        mode=mode,
    )
case(
    "gather-rows", layers.move, op="GATHER", arguments=[[[8, 0], [3, 3]]], options="Gather", axis=1
)
case("gather-scalar", layers.move, op="GATHER", arguments=[2], options="Gather", axis=-1)
case("tile-image", layers.move, NO_INT16, op="TILE", shape=(1, 2, 3, 4), arguments=[[1, 2, 19, 1]])
case(
    "space_to_depth-2",
    layers.move,
    NO_INT16,
    op="SPACE_TO_DEPTH",
    shape=(2, 4, 6, 3),
    options="SpaceToDepth",
    blockSize=2,
)
case(
    "depth_to_space-2",
    layers.move,
    NO_INT16,
    op="DEPTH_TO_SPACE",
    shape=(2, 3, 4, 12),
    options="DepthToSpace",
    blockSize=2,
)
case(
    "space_to_batch-image",
    layers.move,
    op="SPACE_TO_BATCH_ND",
    arguments=[[2, 3], [[1, 0], [2, 2]]],
)
case(
    "space_to_batch-line",
    layers.move,
    op="SPACE_TO_BATCH_ND",
    shape=(2, 7, 3),
    arguments=[[2], [[1, 0]]],
)
case(
    "batch_to_space-image",
    layers.move,
    op="BATCH_TO_SPACE_ND",
    shape=(12, 3, 4, 2),
    arguments=[[2, 3], [[1, 0], [2, 2]]],
)
case(
    "batch_to_space-line",
    layers.move,
    op="BATCH_TO_SPACE_ND",
    shape=(4, 3, 2),
    arguments=[[2], [[0, 1]]],
)


case("pad-value", layers.pad_with_value)
for axis in range(4):
    case(f"concatenation-axis{axis}", layers.concatenation, axis=axis, extents=[3, 16, 2])
case("concatenation-many", layers.concatenation, axis=3, extents=[2] * 13)
case(
    "concatenation-rescaled", layers.concatenation, ("uint8",), axis=3, extents=[5, 7], rescale=True
)
case("pack-first", layers.pack, axis=0)
case("pack-last", layers.pack, axis=-1)
case("unpack-rows", layers.split, op="UNPACK", axis=1)
case("split-channels", layers.split, op="SPLIT", axis=-1)
case("split_v-columns", layers.split, op="SPLIT_V", axis=2, sizes=[1, -1, 2])


case("network-inverted_residual", layers.inverted_residual)
case("network-classifier", layers.classifier)
case("network-swish_and_skip", layers.swish_and_skip)
case("network-computed_reshape", layers.computed_reshape)
case("network-half_weights", layers.half_weights, FLOAT)
case("network-computed_fill", layers.computed_fill, FLOAT)
case("broadcast_to-image", layers.broadcast_to)
