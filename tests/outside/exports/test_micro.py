"""A board's file that `compile` writes runs in TFLite Micro, and gives the simulated results."""

import json
import re
from functools import partial

import micro
import networks
import numpy as np
import onnx_builder
import pytest
import tflite_layers as ops
from micro import U55, build
from onnx import TensorProto
from test_tflite_from_onnx import MAKERS
from tflite_builder import Builder, Case
from tflite_cases import CASES
from tflite_host_cases import HOST_CASES, lstm

import cli


def board_inputs(folder, feeds):
    """The source model's `feeds` where the board takes that kind of number, else random ones."""
    random = np.random.default_rng(0)
    inputs = {}
    for name, dtype, shape in micro.ports((folder / "model.tflite").read_bytes())[0]:
        if name in feeds and (feeds[name].dtype.kind != "f" or dtype.kind == "f"):
            inputs[name] = feeds[name].astype(dtype).reshape(shape)
        else:
            limits = np.iinfo(dtype)
            inputs[name] = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return inputs


def assert_board_equals_simulation(folder, feeds, steps=1):
    inputs = board_inputs(folder, feeds)
    found = micro.results(folder, [inputs] * steps)
    if steps == 1:
        simulated = [cli.run(folder / "model.tflite", inputs)]
    else:
        stacked = {name: np.stack([x] * steps) for name, x in inputs.items()}
        all_steps = cli.run(folder / "model.tflite", stacked, "--keep-state")
        simulated = [{name: y[step] for name, y in all_steps.items()} for step in range(steps)]
    slack = 1 if micro.macros(folder)["INEXACT_OPERATORS"] else 0
    for on_board, expected in zip(found, simulated, strict=True):
        assert_near({n: y.reshape(expected[n].shape) for n, y in on_board.items()}, expected, slack)


def assert_near(found, expected, steps):
    for name, values in expected.items():
        assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape), name
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-4, err_msg=name)
        else:
            assert np.abs(found[name].astype(int) - values).max(initial=0) <= steps, name


def flat_softmax(classes):
    """LiteRT aborts on this input too, so it finds the shapes on another."""
    case = build("int8", ops.softmax, shape=(1, classes), span=12.0)
    case.inputs["in0"][:] = 0
    return case


def unchecked(op, operands, zero_point):
    """Every int8 goes in, which LiteRT refuses too."""
    b = Builder("int8")
    inputs = [
        b.input([256], (0.1, zero_point), values=np.arange(-128, 128)) for _ in range(operands)
    ]
    return Case(b.pack(b.add(op, inputs, b.tensor([256], "int8", (0.05, -100)))), b.inputs)


def huge_bias():
    b = Builder("int16")
    x, weights = b.input((1, 2, 2, 1)), b.constant(np.int8([[[[3]]], [[[5]]]]), (1e-9, 0))
    bias = b.constant(np.int64([2**47, -(2**47)]), (x.scale * 1e-9, 0))
    y = b.tensor((1, 2, 2, 2), "int16", (1e-3, 0))
    return Case(
        b.pack(b.add("CONV_2D", [x, weights, bias], y, "Conv2D", strideH=1, strideW=1)), b.inputs
    )


def by_channel(op):
    b = Builder("float32")
    per_channel = ([0.1, 0.2, 0.3], 0)
    if op == "QUANTIZE":
        return b.finish(b.add(op, [b.input((3, 4))], b.tensor((3, 4), "int8", per_channel)))
    return b.finish(b.add(op, [b.input((3, 4), per_channel, "int8")], b.result()))


TFLITE = CASES | HOST_CASES
TFLITE |= {
    f"{op.lower()}-many-{dtype}": partial(build, dtype, ops.binary, op, (1, 60000), (1, 60000))
    for op in ("MUL", "SUB")
    for dtype in ("int8", "int16")
}
TFLITE |= {
    f"{op.lower()}-six_axes-{dtype}": partial(
        build, dtype, ops.binary, op, (2, 3, 2, 3, 2, 3), (2, 3, 1, 1, 2, 3)
    )
    for op in ("ADD", "MUL", "SUB")
    for dtype in ("int8", "int16", "float32")
}
TFLITE |= {
    f"{op.lower()}-five_axes-{dtype}": partial(
        build, dtype, ops.move, op, arguments, (2, 3, 4, 3, 2)
    )
    for op, arguments in {
        "TRANSPOSE": [[4, 2, 0, 3, 1]],
        "PAD": [[[0, 1], [1, 0], [0, 0], [2, 1], [0, 1]]],
        "SLICE": [[0, 1, 1, 0, 1], [2, 2, 2, 3, 1]],
        "REVERSE_V2": [[2]],
    }.items()
    for dtype in ("int8", "int16", "float32")
}
TFLITE |= {
    f"{op.lower()}-five_axes-{dtype}": partial(
        build, dtype, ops.reduce, op, [1, 3], shape=(2, 3, 4, 3, 2), same=op != "MEAN"
    )
    for op in ("MEAN", "SUM", "REDUCE_MAX")
    for dtype in ("int8", "int16", "float32")
}
TFLITE |= {
    "softmax-many-int16": partial(build, "int16", ops.softmax, shape=(300, 50)),
    "fully_connected-many-int16": partial(
        build, "int16", ops.fully_connected, shape=(400, 16), units=256, bias_type="int32"
    ),
    "conv-unread_column": partial(
        build, "int8", ops.conv, shape=(1, 1, 5, 4), kernel=(1, 4), stride=2, padding=ops.VALID
    ),
    "rsqrt-negative": partial(unchecked, "RSQRT", 1, 0),
    "div-by_zero": partial(unchecked, "DIV", 2, 3),
    "softmax-511-alike": partial(flat_softmax, 511),
    "softmax-1001-alike": partial(flat_softmax, 1001),
    "quantize-by_channel": partial(by_channel, "QUANTIZE"),
    "dequantize-by_channel": partial(by_channel, "DEQUANTIZE"),
}
# What no rewrite brings within TFLite Micro's reach.
REFUSED = re.compile(
    r".*-plain-int64|arg_min-int32|floor_(div|mod)-int32|bitwise_xor|top_k-int32|pow-same|quantize-by_channel"
    r"|detection-two_classes|lstm-(.*hybrid|coupled|norm|peephole|projection|relu)"
    r"|(svdf|recurrent-.*lstm)-.*hybrid"
)
# Where the board computes in another way than LiteRT, and by how many steps it may then be off.
INEXACT = {
    r"(.*conv|depthwise|fully_connected|network|l2_norm).*uint8": 1,
    r"(abs|relu|relu6|leaky_relu|mul|sub|softmax|fully_connected)-.*int16": 1,
    r"conv-(groups2|bias32_depthwise)|transpose_conv-bias32": 1,
    r"(sub|div)-.*int8|div-by_zero": 1,
    r"resize_bilinear.*uint8|lstm.*int8": 2,
}
# The board computes these in floats, where LiteRT interpolates or quantises its input.
FINER = re.compile(r"(exp|log|rsqrt|resize_bilinear)-.*int16|hybrid|recurrent-.*rnn-.*hybrid")


@pytest.mark.parametrize("name", TFLITE)
def test_tflite_model(name, save, tmp_path):
    case = micro.with_integer_layer(TFLITE[name]())
    source, out = save(case), tmp_path / "out"
    command = ("compile", source, "--target", U55, "-o", out, *micro.cpu_flags(source))
    if REFUSED.match(name):
        assert "--own-kernel" in cli.refusal(3, *command) and not out.exists()
        return
    cli.call(*command)
    assert_board_equals_simulation(
        out, case.inputs, 3 if re.match("lstm|streaming|svdf|recurrent", name) else 1
    )
    found, expected = cli.run(out / "model.tgx", case.inputs), cli.run(source, case.inputs)
    if FINER.match(name):
        for port, values in expected.items():
            error = np.abs(found[port].astype(float) - values)
            assert np.quantile(error, 0.9) <= 0.01 * np.abs(values.astype(float)).max()
        return
    steps = max([most for pattern, most in INEXACT.items() if re.match(pattern, name)], default=0)
    assert_near(found, expected, steps)


# The first is chaotic and the second overflows, so LiteRT's results say nothing of them.
@pytest.mark.parametrize("make", [partial(lstm, "int8", cells=300), huge_bias])
def test_extreme_layer(make, save, tmp_path):
    case = make()
    source = save(case)
    cli.compile_model(source, U55, tmp_path / "out", *micro.cpu_flags(source))
    assert_board_equals_simulation(tmp_path / "out", case.inputs)


@pytest.mark.parametrize("seed", range(24))
def test_random_network(seed, save, tmp_path):
    case = networks.random_network(seed)
    source = save(case)
    cli.compile_model(source, U55, tmp_path / "out", *micro.cpu_flags(source))
    assert_board_equals_simulation(tmp_path / "out", case.inputs)


def best(m, shape=(5, 200)):
    return m.add("ArgMax", m.input(shape), axis=-1, keepdims=0)


def cast(m, x, to):
    return m.add("Cast", x, to=getattr(TensorProto, to))


def positive(m):
    return m.input(np.abs(m.floats(3, 5)) + np.float32(0.1))


def counted(m):
    """A loop whose limit is a constant."""
    result = MAKERS["loop"](m)
    m.initialisers.append(onnx_builder.numpy_helper.from_array(m.feeds.pop("in0"), "in0"))
    m.inputs[0].name, m.feeds["unused"] = "unused", np.array(0)
    return result


ONNX = {
    "arg_max": best,
    "top_k": lambda m: m.add("TopK", m.input((3, 40)), [23], outputs=2),
    "least_k": lambda m: m.add("TopK", m.input((2, 9, 3)), [4], outputs=2, axis=1, largest=0),
    "top_k_of_ties": lambda m: m.add(
        "TopK", m.input(np.float32([[1, -np.inf, 1, -np.inf, 7, 1]])), [6], outputs=2
    ),
    "arg_min": lambda m: m.add("ArgMin", m.input((4, 300)), axis=1),
    "row_and_column": lambda m: [
        m.add("Div", index := best(m), np.int64(14)),
        cast(m, m.add("Mod", index, np.int64(14)), "FLOAT"),
    ],
    "moved_indices": lambda m: m.add(
        "Transpose", m.add("Concat", *[m.add("Reshape", best(m), [5, 1])] * 2, axis=1)
    ),
    "gather_best": lambda m: m.add("Gather", m.floats(200, 3), best(m)),
    "gather_labels": lambda m: m.add("Gather", np.arange(200) * 7, best(m)),
    "negative_indices": lambda m: m.add("Gather", m.input((6, 4)), m.input(np.array([-1, 2, -6]))),
    "shared_indices": lambda m: [
        m.add("Gather", m.floats(9, 2), tokens := m.input(np.array([[1, 8, 0]]))),
        m.add("Gather", m.floats(9, 3), m.add("Reshape", tokens, [3])),
    ],
    "mask": lambda m: m.add(
        "Mul", cast(m, m.input(np.array([1, 0, 2**40])), "FLOAT"), m.input((3,))
    ),
    "is_best": lambda m: m.add("Where", m.add("Equal", best(m), np.int64(7)), [1.0], m.input((5,))),
    "pixels": lambda m: m.add("Sin", cast(m, m.input(np.uint8([0, 7, 200, 255])), "FLOAT")),
    "to_pixels": lambda m: cast(m, m.add("Mul", positive(m), 100.0), "UINT8"),
    "to_bool": lambda m: cast(m, m.add("Floor", m.input((9,))), "BOOL"),
    "any": lambda m: m.add("ReduceMax", m.add("Greater", m.input((4, 3)), 1.0), [1]),
    "product": lambda m: m.add("ReduceProd", m.input((3, 7, 2)), [1]),
    "power_of_two": lambda m: m.add("Pow", 2.0, m.input((9,))),
    "gelu": lambda m: [m.add("Gelu", x := m.input((9,))), m.add("Gelu", x, approximate="tanh")],
    "sign_and_tan": lambda m: [m.add("Sign", x := m.input((9,))), m.add("Tan", x)],
    "integers": lambda m: [
        m.add("Abs", x := m.input(np.int32([-7, 9, 0]))),
        m.add("Neg", x),
        m.add("Mod", x, np.int32(-4)),
        m.add("Mod", x, np.int32(4), fmod=1),
    ],
    "loop": MAKERS["loop"],
    "counted_loop": counted,
    "erf": MAKERS["erf"],
}
ONNX |= {
    f"power_{exponent}": lambda m, exponent=exponent: m.add("Pow", positive(m), float(exponent))
    for exponent in (2, 3, 0.5, -0.5, -2, 1.7)
}


@pytest.mark.parametrize("name", ONNX)
def test_onnx_model(name, tmp_path):
    model = onnx_builder.Model()
    model.output(ONNX[name](model))
    # A layer that the NPU could take, so that the floats stay floats.
    model.output(model.add("Transpose", model.input(np.int8([[1, 2], [3, 4]]))))
    source, out = model.save(tmp_path), tmp_path / "out"
    cli.compile_model(source, U55, out, *micro.cpu_flags(source))
    assert_board_equals_simulation(out, model.feeds)
    onnx_builder.assert_same(cli.run(out / "model.tgx", model.feeds), model.expected())


@pytest.mark.parametrize("activations", ["int8", "uint8", "int16"])
def test_what_our_quantiser_makes(activations, tmp_path):
    """It converts on both sides of the boundary, and gives slopes the type of activations."""
    m = onnx_builder.Model()
    x = m.add("Conv", m.input((1, 3, 6, 6)), m.floats(4, 3, 1, 1))
    x = m.add("PRelu", x, m.floats(4, 1, 1))
    x = m.add("Pow", m.add("Add", m.add("Abs", x), 1.0), 1.7)
    m.output(m.add("Conv", x, m.floats(2, 4, 1, 1)))
    source, out = m.save(tmp_path), tmp_path / "out"
    np.savez(tmp_path / "calib.npz", **m.feeds)
    flags = ("--calib", tmp_path / "calib.npz", "--activations", activations)
    layers = json.loads(cli.call("inspect", source, "--target", U55, *flags, "--json"))["layers"]
    pins = [word for name in {row["name"] for row in layers} for word in ("--on-cpu", name)]
    cli.compile_model(source, U55, out, *flags, *pins)
    assert_board_equals_simulation(out, {})
