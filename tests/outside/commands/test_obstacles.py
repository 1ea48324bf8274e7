"""What stands in the way of a command's files is listed before calibration, with a remedy."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_builder import Model
from tflite_builder import Builder, reference
from tflite_host_cases import HOST_CASES

import cli


def with_samples_that_fail(m, folder):
    """Adds a look-up whose index is out of range in the samples, so that calibrating stops."""
    m.output(m.add("Gather", m.add("Tanh", m.input((5, 3))), m.input(np.int32([9]))))
    np.savez(folder / "calib.npz", **m.feeds)
    return m.save(folder), "--calib", folder / "calib.npz"


def scatters():
    """TFLite adds no int64 in a scatter."""
    m = Model()
    x, rows, updates = (m.input(np.ones(shape, np.int64)) for shape in ((4, 3), (1, 1), (1, 3)))
    m.output(m.add("Tanh", m.input((4, 3))))
    for _ in range(2):
        x = m.add("ScatterND", x, rows, updates, reduction="add")
    return m.output(x)


def scatter_within(kind):
    m = Model()
    operands = [m.input(np.ones(shape, np.int64)) for shape in ((4, 3), (1, 1), (1, 3))]
    info = helper.make_tensor_value_info
    result = info("result", TensorProto.INT64, (4, 3))
    if kind == "If":
        scatter = helper.make_node("ScatterND", operands, ["result"], "inner", reduction="add")
        copy = helper.make_node("Identity", operands[:1], ["result"])
        then, other = (helper.make_graph([one], "branch", [], [result]) for one in (scatter, copy))
        return m.output(m.add("If", m.input(np.array(True)), then_branch=then, else_branch=other))
    nodes = [
        helper.make_node("ScatterND", ["x", *operands[1:]], ["result"], "inner", reduction="add"),
        helper.make_node("Identity", ["on"], ["still_on"]),
    ]
    on, still_on = (info(name, TensorProto.BOOL, []) for name in ("on", "still_on"))
    inputs = [info("i", TensorProto.INT64, []), on, info("x", TensorProto.INT64, (4, 3))]
    body = helper.make_graph(nodes, "body", inputs, [still_on, result])
    return m.output(m.add("Loop", m.input(np.array(3)), np.array(True), operands[0], body=body))


def test_a_file_format_is_refused_before_calibration_and_the_other_is_named(tmp_path):
    given = with_samples_that_fail(scatters(), tmp_path)
    message = cli.refusal(3, "quantize", *given, "-o", tmp_path / "out.tflite")
    assert all(words in message for words in ("ScatterND1", "ScatterND2", "A .onnx file can hold"))
    assert "index" in cli.refusal(2, "quantize", *given, "-o", tmp_path / "out.onnx")


TARGETS = ["ethos-u55-128", "nxp-imx93", "google-edge-tpu"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_is_refused_before_calibration(target, tmp_path):
    given = with_samples_that_fail(scatters(), tmp_path)
    message = cli.refusal(3, "compile", *given, "--target", target, "-o", tmp_path / "out")
    assert all(words in message for words in ("ScatterND1", "ScatterND2", "--outputs"))


@pytest.mark.parametrize("kind", ["If", "Loop"])
@pytest.mark.parametrize("target", [None, *TARGETS])
def test_a_layer_within_a_subgraph_is_refused_before_calibration(kind, target, tmp_path):
    given = with_samples_that_fail(scatter_within(kind), tmp_path)
    command = ("compile", *given, "--target", target) if target else ("quantize", *given)
    message = cli.refusal(3, *command, "-o", tmp_path / ("out" if target else "out.tflite"))
    assert "inner" in message and "--outputs" in message


def test_nxps_host_gets_only_the_types_that_litert_has(tmp_path):
    b = Builder("int8")
    x, divisor = b.input([12]), b.input([12], (0.02, 0), values=np.arange(60, 72))
    y = b.add("DIV", [x, divisor], b.tensor([12], "int8", (0.04, 0)), "Div")
    (tmp_path / "source.tflite").write_bytes(b.pack(y))
    cli.compile_model(tmp_path / "source.tflite", "nxp-imx93", tmp_path / "out")
    [found] = reference((tmp_path / "out/model.tflite").read_bytes(), b.inputs).values()
    reals = (b.inputs["in0"] - float(x.zero_point)) * x.scale / (b.inputs["in1"] * divisor.scale)
    np.testing.assert_allclose(found, np.clip(reals / y.scale, -128, 127), atol=1)


def test_samples_are_no_remedy_once_they_are_given(tmp_path):
    m = Model()
    x = m.add("MatMul", m.input((4, 16)), m.floats(16, 16))
    source = m.output(m.add("Add", m.add("Pow", m.add("Abs", x), [1.5]), x)).save(tmp_path)
    np.savez(tmp_path / "calib.npz", **m.feeds)
    flags = ("--calib", tmp_path / "calib.npz", "--target", "ethos-u55-128")
    listing = " ".join(cli.call("compile", source, *flags, "-o", tmp_path / "out").split())
    assert "found float32" in listing and "with --calib" not in listing


@pytest.mark.parametrize("name", ["lstm-float32", "detection-fast-float32"])
def test_what_only_tflite_has_names_that_format(name, save, tmp_path):
    message = cli.refusal(3, "optimize", save(HOST_CASES[name]()), "-o", tmp_path / "out.onnx")
    assert "A .tflite file can hold" in message
