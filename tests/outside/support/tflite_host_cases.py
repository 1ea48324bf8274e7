"""Generated TFLite models of what no NPU runs: hybrid weights, state, control flow and logic."""

from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from tflite_builder import Builder, Case


def int8_weights(b, shape, axis=0, per_channel=False, span=0.5):
    scale = span / 128 * b.rng.uniform(0.7, 1.4, shape[axis] if per_channel else None)
    return b.constant(b.random(shape, "int8").clip(-127, 127), (scale, 0), axis)


def hybrid_conv(per_channel, depthwise=False, depth=6):
    b = Builder("float32")
    shape, axis = ((1, 3, 2, 12), 3) if depthwise else ((12, 3, 2, depth), 0)
    x = b.input((2, 7, 6, 6), values=b.random((2, 7, 6, 6), "float32") + 1.5)
    inputs = [x, int8_weights(b, shape, axis, per_channel), b.random_constant([12])]
    fields = dict(strideH=2, strideW=1, fusedActivationFunction=3)
    if depthwise:
        fields["depthMultiplier"] = 2
    name, options = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if depthwise else ("CONV_2D", "Conv2D")
    return b.finish(b.add(name, inputs, b.result(), options, **fields))


def hybrid_dense(asymmetric, per_channel=False):
    b = Builder("float32")
    x = b.input((2, 3, 20), values=b.random((2, 3, 20), "float32") * [[0], [1], [3]])
    inputs = [x, int8_weights(b, (6, 20), per_channel=per_channel), b.random_constant([6])]
    fields = dict(asymmetricQuantizeInputs=asymmetric, keepNumDims=asymmetric)
    return b.finish(b.add("FULLY_CONNECTED", inputs, b.result(), "FullyConnected", **fields))


def lstm(kind, *features, cell_exponent=-11, cells=9, **fields):
    """`kind` is float32, hybrid or int8. The fields are those of the operator's options."""
    integer = kind == "int8"
    b = Builder("int8" if integer else "float32", seed=-cell_exponent)
    batch, time, depth = 2, 12, 5
    width = 4 if "projection" in features else cells

    def matrix(*shape):
        if kind == "float32":
            return b.constant(b.random(shape, "float32", 0.7))
        return int8_weights(b, shape, span=0.7)

    def bias(size):
        return b.constant(b.random([size], "int32" if integer else "float32", 1))

    def peephole():
        return b.constant(b.random([cells], "int16"), (2e-5, 0)) if integer else matrix(cells)

    def gates(make, count=4, present=True):
        first = 1 if "coupled" in features else 0
        return [make() if present and gate >= first else None for gate in range(count)]

    hidden = b.quant(1.0)
    operands = [
        b.input((time, batch, depth) if fields.get("timeMajor") else (batch, time, depth)),
        *gates(lambda: matrix(cells, depth)),
        *gates(lambda: matrix(cells, width)),
        *gates(peephole, 3, "peephole" in features),
        *gates(lambda: bias(cells)),
        *([matrix(width, cells), bias(width)] if "projection" in features else [None, None]),
        b.variable((batch, width), b.dtype, hidden),
        b.variable((batch, cells), *(("int16", (2.0**cell_exponent, 0)) if integer else [b.dtype])),
        *gates(lambda: bias(cells), present="norm" in features),
    ]
    fields = {"fusedActivationFunction": 4, **fields}
    name, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    result = b.add(name, operands, b.result(hidden), options, **fields)
    if integer:
        inner = [b.tensor([0], "float32", None) for _ in range(4)]
        inner.append(b.tensor([0], "int8", b.quant(1.0) if "projection" in features else hidden))
        b.graph.operators[-1].intermediates = [tensor.index for tensor in inner]
    return b.finish(result)


def handle(b, name):
    made = b.tensor([], "float32", None)
    b.graph.tensors[made.index].type = schema.TensorType.RESOURCE
    return b.add("VAR_HANDLE", [], made, "VarHandle", sharedName=name, container="")


def streaming(dtype):
    """A window of the last three inputs in a variable, which is read before and after it moves."""
    b = Builder(dtype)
    quant = b.quant()
    first = b.subgraph()
    first.add("ASSIGN_VARIABLE", [handle(first, "past"), first.random_constant((3, 4), quant)], [])
    first.pack()

    def tensor(rows):
        return b.tensor((rows, 4), dtype, quant)

    b.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=first.index)
    past = handle(b, "past")
    old = b.add("READ_VARIABLE", [past], tensor(3))
    kept = b.add("SLICE", [old, [1, 0], [2, 4]], tensor(2))
    moved = b.add("CONCATENATION", [kept, b.input((1, 4), quant)], tensor(3), "Concatenation")
    b.add("ASSIGN_VARIABLE", [past, moved], [])
    new = b.add("READ_VARIABLE", [past], tensor(3))
    return Case(b.pack(b.add("SUB", [new, old], tensor(3), "Sub"), old), b.inputs)


def branch(taken):
    b = Builder("float32")
    sides = [b.subgraph(), b.subgraph()]
    for side, name in zip(sides, ("ADD", "MUL"), strict=True):
        x, y = side.input((2, 3)), side.input([3])
        side.pack(side.add(name, [x, y], side.tensor((2, 3), "float32", None), name.title()))
    inputs = [b.input([1], dtype="bool", values=[taken]), b.input((2, 3)), b.random_constant([3])]
    fields = dict(thenSubgraphIndex=sides[0].index, elseSubgraphIndex=sides[1].index)
    return Case(
        b.pack(b.add("IF", inputs, b.tensor((2, 3), "float32", None), "If", **fields)), b.inputs
    )


def loop(count, step=1):
    """Multiplies by a constant `count` times."""
    b = Builder("float32")
    types = [([], "int32"), ([], "int32"), ([3], "float32"), ([3], "float32")]
    test, body = b.subgraph(), b.subgraph()
    done, limit, _, _ = (test.input(shape, dtype=dtype) for shape, dtype in types)
    test.pack(test.add("LESS", [done, limit], test.tensor([], "bool", None)))
    done, limit, x, factor = (body.input(shape, dtype=dtype) for shape, dtype in types)
    done = body.add("ADD", [done, step], body.tensor([], "int32", None), "Add")
    body.pack(
        done, limit, body.add("MUL", [x, factor], body.tensor([3], "float32", None), "Mul"), factor
    )
    inputs = [0, b.input([], dtype="int32", values=count), b.input([3]), b.random_constant([3])]
    results = [b.tensor(shape, dtype, None) for shape, dtype in types]
    b.add("WHILE", inputs, results, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    return Case(b.pack(results[0], results[2]), b.inputs)


def detection(dtype, per_class, classes_per_box=1, declared=()):
    """It finds as many boxes as it has rows, since LiteRT leaves other rows unwritten."""
    b = Builder(dtype)
    anchors = b.rng.uniform(0.2, 0.9, (60, 4)).astype(np.float32)
    if dtype == "uint8":
        anchors = b.constant((anchors * 255).astype(np.uint8), (1 / 255, 0))
    else:
        anchors = b.constant(anchors)
    results = [b.tensor(declared, "float32", None) for _ in range(4)]
    b.add(
        "TFLite_Detection_PostProcess", [b.input((1, 60, 4)), b.input((1, 60, 4)), anchors], results
    )
    options = dict(
        max_detections=12, max_classes_per_detection=classes_per_box, detections_per_class=5,
        use_regular_nms=per_class, nms_score_threshold=0.3, nms_iou_threshold=0.3, num_classes=3,
        y_scale=10.0, x_scale=9.0, h_scale=5.0, w_scale=4.0,
    )  # fmt: skip
    b.graph.operators[0].customOptions = list(flexbuffers.Dumps(options))
    return Case(b.pack(*results), b.inputs)


def sparse_weights():
    """Blocks of 1 x 4, listed row by row."""
    b = Builder("float32")
    stored = b.random_constant((4, 4))
    entry = b.graph.tensors[stored.index]
    entry.shape, entry.sparsity = [3, 8], schema.SparsityParametersT()
    levels = [schema.DimensionMetadataT() for _ in range(3)]
    levels[0].denseSize, levels[2].denseSize = 3, 4
    listed = levels[1]
    listed.format = schema.DimensionType.SPARSE_CSR
    listed.arraySegmentsType, listed.arraySegments = 1, schema.Int32VectorT()
    listed.arrayIndicesType, listed.arrayIndices = 3, schema.Uint8VectorT()
    listed.arraySegments.values, listed.arrayIndices.values = [0, 1, 3, 4], [1, 0, 1, 0]
    entry.sparsity.traversalOrder, entry.sparsity.blockMap = [0, 1, 2], [1]
    entry.sparsity.dimMetadata = levels
    weights = b.add("DENSIFY", [stored], b.result())
    return b.finish(b.add("ADD", [b.input((3, 8)), weights], b.result(), "Add"))


def single(name, dtype, operands, result=None, options=None, **fields):
    """Among `operands`, an array or a shape (a tuple) is an input, and the rest are constants."""
    b = Builder(dtype)
    quant = b.quant()

    def operand(given):
        if isinstance(given, np.ndarray):
            return b.input(given.shape, dtype=given.dtype, values=given)
        if not isinstance(given, tuple):
            return given
        values = b.rng.integers(0, 4, given) > 0 if dtype == "bool" else None
        return b.input(given, None if result else quant, values=values)

    inputs = [operand(given) for given in operands]
    outputs = [b.tensor([], result, None) if result else b.result(quant)]
    if name == "TOPK_V2":
        outputs.append(b.tensor([], "int32", None))
    return b.finish(*b.add(name, inputs, outputs, options, **fields))


def quantised_embedding(per_row):
    b = Builder("float32")
    inputs = [b.input([3], dtype="int32", values=[4, 0, 4]), int8_weights(b, (5, 6), 0, per_row)]
    return b.finish(b.add("EMBEDDING_LOOKUP", inputs, b.result()))


def quantised_rows(name, dtype, span, depth):
    """Among the rows are one of zeros and one with a single step."""
    b = Builder(dtype)
    x = b.input((300, depth), b.quant(span))
    b.inputs[x.name][:2] = x.zero_point
    b.inputs[x.name][1, 0] += 1
    least = int(np.iinfo(dtype).min)
    if name == "LOG_SOFTMAX":
        return b.finish(b.add(name, [x], b.result((1 / 16, least + 255))))
    return b.finish(b.add(name, [x], b.result((1 / 128, least + 128)), "L2Norm"))


def svdf(dtype, has_bias=True, hybrid=False, **fields):
    b = Builder(dtype)
    x = b.input((2, 7))
    features, bias = b.weights_and_bias(x, (12, 7), per_channel=False)
    if dtype == "float32":
        times, bias = b.random_constant((12, 5)), b.random_constant([4])
        state = b.variable((2, 60), dtype)
        if hybrid:
            features, times = int8_weights(b, (12, 7)), int8_weights(b, (12, 5), span=2)
    else:
        times = b.constant(b.random((12, 5), "int16") // 8, (1e-4, 0))
        bias = b.constant(b.random([4], "int32") * 1000, (1e-7, 0))
        state = b.variable((2, 60), "int16", (1e-3, 0))
    inputs = [x, features, times, bias if has_bias else None, state]
    fields = {"fusedActivationFunction": 1, **fields}
    return b.finish(b.add("SVDF", inputs, b.result(), "SVDF", rank=3, **fields))


def conv_3d(**fields):
    b = Builder("float32")
    inputs = [b.input((2, 6, 5, 7, 3)), b.random_constant((3, 2, 3, 3, 4)), b.random_constant([4])]
    fields = {"strideD": 1, "strideH": 1, "strideW": 1, **fields}
    return b.finish(b.add("CONV_3D", inputs, b.result(), "Conv3D", **fields))


def transpose_conv_3d(depth, **fields):
    b = Builder("float32")
    shape = [2, *((9, 6, 7) if fields.get("padding") else (8, 4, 6)), 4]
    weights, bias = b.random_constant((3, 3, 3, 4, 2)), b.random_constant([4])
    inputs = [shape, weights, b.input((2, depth, 4, 3, 2)), bias]
    return b.finish(
        b.add("CONV_3D_TRANSPOSE", inputs, b.result(), "Conv3D", strideH=1, strideW=2, **fields)
    )


def recurrent(name, options, hybrid=False, **fields):
    """Any of the float layers but the sequence LSTM, with a batch of 2 and 5 units."""
    b = Builder("float32")
    sequence = (6, 2, 3) if fields.get("timeMajor") else (2, 6, 3)
    operands = [b.input(sequence if "SEQUENCE" in name else (2, 3))]
    ways = 2 if name.startswith("BI") else 1

    def constants(count, *shape):
        if hybrid and len(shape) == 2:
            return [int8_weights(b, shape, span=0.7) for _ in range(count)]
        return [b.constant(b.random(shape, "float32", 0.7)) for _ in range(count)]

    def states(count):
        return [b.variable((2, 5), "float32") for _ in range(count)]

    for _ in range(ways):
        if "LSTM" in name:
            operands += [*constants(4, 5, 3), *constants(4, 5, 5), None, None, None]
            operands += [*constants(4, 5), None, None]
        else:
            operands += [*constants(1, 5, 3), *constants(1, 5, 5), *constants(1, 5), *states(1)]
    if "LSTM" in name:
        operands += states(2 * ways) + [None] * (9 if ways == 2 else 4)
    elif ways == 2:
        operands += [None] * 3
    results = [b.result() for _ in range(1 if fields.get("mergeOutputs") else ways)]
    fields = {"fusedActivationFunction": 4, **fields}
    return b.finish(*b.add(name, operands, results, options, **fields))


def one_hot(axis):
    b = Builder("float32")
    indices = b.input((2, 3), dtype="int32", values=[[0, 3, -1], [4, 1, 2]])
    on, off = (b.constant(np.array(value, np.float32)) for value in (5, -1))
    return b.finish(b.add("ONE_HOT", [indices, 4, on, off], b.result(), "OneHot", axis=axis))


def computed_shapes():
    b = Builder("float32")
    x = b.input((3, 1))
    number = partial(b.result, dtype="int32")
    shape = b.add("SHAPE", [x], number(), "Shape", outType=schema.TensorType.INT32)
    wide = b.add(
        "BROADCAST_TO", [x, b.add("BROADCAST_ARGS", [shape, [2, 1, 4]], number())], b.result()
    )
    b.model.operatorCodes[-1].version = 2
    count = b.add("RANGE", [9, b.add("RANK", [x], number()), -2], number())
    steps = b.add(
        "RANGE", [b.constant(np.array(v, np.float32)) for v in (0.1, 1.2, 0.3)], b.result()
    )
    ramp = b.add("MUL", [b.add("CAST", [count], b.result()), steps], b.result(), "Mul")
    return b.finish(b.add("ADD", [wide, ramp], b.result(), "Add"))


PAIR = [(2, 3, 40), (3, 1)]
ROWS = np.array([True, False, True])
HOST_CASES = {
    "hybrid-conv": partial(hybrid_conv, False),
    "hybrid-conv-per_channel": partial(hybrid_conv, True),
    "hybrid-conv-grouped": partial(hybrid_conv, True, depth=3),
    "hybrid-depthwise": partial(hybrid_conv, True, depthwise=True),
    "hybrid-dense": partial(hybrid_dense, False),
    "hybrid-dense-asymmetric": partial(hybrid_dense, True),
    "hybrid-dense-per_channel": partial(hybrid_dense, True, per_channel=True),
    "lstm-norm-float32": partial(lstm, "float32", "norm"),
    "lstm-relu-float32": partial(lstm, "float32", fusedActivationFunction=3),
    "lstm-asymmetric-hybrid": partial(lstm, "hybrid", asymmetricQuantizeInputs=True),
    "streaming-float32": partial(streaming, "float32"),
    "streaming-int8": partial(streaming, "int8"),
    "if-then": partial(branch, True),
    "if-else": partial(branch, False),
    "while-never": partial(loop, 0),
    "while-five_times": partial(loop, 5),
    "detection-two_classes_per_box": partial(detection, "float32", False, 2),
    "sparse": sparse_weights,
    "select-rows": partial(single, "SELECT", "float32", [ROWS, (3, 2), (3, 2)]),
    "select-int8": partial(single, "SELECT_V2", "int8", [ROWS, (2, 3), (2, 1)]),
    "logical_not": partial(single, "LOGICAL_NOT", "bool", [(9,)]),
    "bitwise_xor": partial(single, "BITWISE_XOR", "int32", PAIR),
    "add_n": partial(single, "ADD_N", "float32", [(2, 3)] * 3),
    "l2_normalisation": partial(single, "L2_NORMALIZATION", "float32", [(2, 9)], None, "L2Norm"),
    "reduce_prod": partial(single, "REDUCE_PROD", "float32", [(2, 3, 4), [0, 2]], None, "Reducer"),
    "gather_nd": partial(single, "GATHER_ND", "float32", [(3, 4, 5), np.array([[2, 1], [0, 3]])]),
    "embedding": partial(single, "EMBEDDING_LOOKUP", "float32", [np.int32([2, 0]), (3, 4)]),
    "embedding-hybrid": partial(quantised_embedding, False),
    "embedding-hybrid-per_row": partial(quantised_embedding, True),
}
HOST_CASES |= {
    "detection-declared_anyhow": partial(detection, "float32", False, declared=[4]),
    "cast-uint32": partial(single, "CAST", "float32", [np.uint32([0, 7, 2**31 - 1])], "int32"),
    "svdf-float32": partial(svdf, "float32"),
    "svdf-no_bias": partial(svdf, "float32", False),
    "svdf-int8": partial(svdf, "int8"),
    "conv_3d-same": partial(conv_3d, strideD=2, strideW=2, fusedActivationFunction=1),
    "conv_3d-dilated": partial(conv_3d, padding=1, dilationDFactor=2, dilationHFactor=2),
    "conv_3d-transposed": partial(transpose_conv_3d, 3, strideD=3),
    "conv_3d-transposed_valid": partial(transpose_conv_3d, 4, strideD=2, padding=1),
    "conv_3d-transposed_dilated": partial(
        transpose_conv_3d, 4, strideD=2, dilationDFactor=2, dilationWFactor=3
    ),
    "recurrent-lstm_step": partial(recurrent, "LSTM", "LSTM", cellClip=0.9),
    "recurrent-rnn_step": partial(recurrent, "RNN", "RNN", fusedActivationFunction=1),
    "one_hot-last": partial(one_hot, -1),
    "one_hot-middle": partial(one_hot, 1),
    "computed_shapes": computed_shapes,
    "l2_pool": partial(
        single, "L2_POOL_2D", "float32", [(2, 6, 7, 3)], None, "Pool2D",
        strideH=2, strideW=1, filterHeight=3, filterWidth=2,
    ),
    "local_response": partial(
        single, "LOCAL_RESPONSE_NORMALIZATION", "float32", [(1, 3, 3, 8)], None,
        "LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.6,
    ),
}  # fmt: skip
for dtype in ("int8", "uint8"):
    for span, depth in ((0.5, 3), (6, 40), (90, 200)):
        for name in ("L2_NORMALIZATION", "LOG_SOFTMAX"):
            HOST_CASES[f"{name.lower()}-{depth}-{dtype}"] = partial(
                quantised_rows, name, dtype, span, depth
            )
for dtype in ("float32", "uint8"):
    for batch, time in ((0, 1), (2, 0)):
        lengths = np.int32([4, 0, 3, 1])
        HOST_CASES[f"reverse_sequence-{batch}-{dtype}"] = partial(
            single, "REVERSE_SEQUENCE", dtype, [(4, 5, 4), lengths], None, "ReverseSequence",
            batchDim=batch, seqDim=time,
        )  # fmt: skip
for dtype in ("float32", "int8"):
    HOST_CASES[f"gather-in_batches-{dtype}"] = partial(
        single, "GATHER", dtype, [(2, 3, 5, 2), np.int32([[4, 0, 1], [2, 2, 3]])], None, "Gather",
        axis=2, batchDims=1,
    )  # fmt: skip
    for name, starts in (("within", [1, 2, 0]), ("clamped", [-3, 9, 1])):
        HOST_CASES[f"dynamic_update_slice-{name}-{dtype}"] = partial(
            single, "DYNAMIC_UPDATE_SLICE", dtype, [(3, 6, 4), (1, 3, 4), np.int32(starts)]
        )
for major in (False, True):
    HOST_CASES[f"recurrent-rnn-{major}"] = partial(
        recurrent, "UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", timeMajor=major
    )
    for cell in ("LSTM", "RNN"):
        HOST_CASES[f"recurrent-both_ways-{cell.lower()}-{major}"] = partial(
            recurrent, f"BIDIRECTIONAL_SEQUENCE_{cell}", f"BidirectionalSequence{cell}",
            timeMajor=major, mergeOutputs=major,
        )  # fmt: skip
for asymmetric in (False, True):
    hybrid = {"hybrid": True, "asymmetricQuantizeInputs": asymmetric}
    HOST_CASES[f"svdf-{asymmetric}-hybrid"] = partial(svdf, "float32", **hybrid)
    for name, options in (
        ("RNN", "RNN"),
        ("LSTM", "LSTM"),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN"),
        ("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNN"),
        ("BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTM"),
    ):
        layout = {"timeMajor": False} if "SEQUENCE" in name else {}
        HOST_CASES[f"recurrent-{name.lower()}-{asymmetric}-hybrid"] = partial(
            recurrent, name, options, **hybrid, **layout
        )
for kind in ("float32", "hybrid", "int8"):
    HOST_CASES |= {
        f"lstm-{kind}": partial(lstm, kind),
        f"lstm-coupled-{kind}": partial(lstm, kind, "coupled", timeMajor=True, cellClip=0.8),
        f"lstm-peephole-{kind}": partial(lstm, kind, "peephole"),
        f"lstm-projection-{kind}": partial(lstm, kind, "projection", projClip=0.6),
    }
for exponent in range(-15, -8):
    HOST_CASES[f"lstm-cell{exponent}-int8"] = partial(
        lstm, "int8", cell_exponent=exponent, cells=40
    )
for dtype in ("float32", "uint8"):
    HOST_CASES[f"detection-fast-{dtype}"] = partial(detection, dtype, False)
    HOST_CASES[f"detection-regular-{dtype}"] = partial(detection, dtype, True)
for dtype in ("float32", "int8", "int32"):
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        HOST_CASES[f"{name.lower()}-{dtype}"] = partial(single, name, dtype, PAIR, "bool")
    HOST_CASES[f"top_k-{dtype}"] = partial(single, "TOPK_V2", dtype, [(3, 50), 7])
    HOST_CASES[f"arg_min-{dtype}"] = partial(
        single, "ARG_MIN", dtype, [(3, 50), 1], "int32", "ArgMin", outputType=2
    )
for dtype in ("float32", "int32"):
    for name in ("FLOOR_MOD", "FLOOR_DIV"):
        HOST_CASES[f"{name.lower()}-{dtype}"] = partial(single, name, dtype, PAIR)
for name in ("SIN", "COS", "ROUND", "SIGN", "LOG_SOFTMAX", "ZEROS_LIKE"):
    HOST_CASES[name.lower()] = partial(single, name, "float32", [(3, 8)])
for name in ("LOGICAL_AND", "LOGICAL_OR"):
    HOST_CASES[name.lower()] = partial(single, name, "bool", [(3, 20), (20,)])
for name in ("REDUCE_ANY", "REDUCE_ALL"):
    HOST_CASES[name.lower()] = partial(single, name, "bool", [(40, 2), [1]], None, "Reducer")
for flags in range(4):
    HOST_CASES[f"cumsum-{flags}"] = partial(
        single, "CUMSUM", "float32", [(2, 5, 3), 1], None, "Cumsum",
        exclusive=bool(flags & 1), reverse=bool(flags & 2),
    )  # fmt: skip
