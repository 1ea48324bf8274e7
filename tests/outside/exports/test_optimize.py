"""What `optimize` writes runs in ONNX Runtime and LiteRT with the source model's results."""

import json

import numpy as np
import onnx
import onnx_compound_cases  # noqa: F401 (it adds to CASES)
import onnxruntime
import pytest
import tflite_builder
import tflite_cases
from onnx_builder import Model, assert_same
from onnx_cases import CASES

import cli


def onnx_runtime(path, feeds):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    # Otherwise its 8-bit products saturate on processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # ONNX Runtime 1.22 miscounts an average's window once it has fused an uneven Pad into it.
    session = onnxruntime.InferenceSession(path, options, disabled_optimizers=["Pad_Fusion"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def classifier():
    """Its tensors are in0, Conv0:0, Relu1:0, GlobalAveragePool2:0, Flatten3:0 and Gemm4:0."""
    m = Model()
    x = m.add("Conv", m.input((1, 3, 8, 8)), m.floats(4, 3, 3, 3), m.floats(4), pads=[1] * 4)
    x = m.add("Flatten", m.add("GlobalAveragePool", m.add("Relu", x)))
    return m.output(m.add("Gemm", x, m.floats(4, 5)))


@pytest.mark.parametrize("name", CASES)
def test_onnx_to_onnx(name, tmp_path):
    model = CASES[name]()
    cli.call("optimize", model.save(tmp_path), "-o", tmp_path / "out.onnx")
    assert_same(onnx_runtime(tmp_path / "out.onnx", model.feeds), model.expected())


def test_onnx_to_tflite_and_back(tmp_path):
    model = classifier()
    cli.call("optimize", model.save(tmp_path), "-o", tmp_path / "out.tflite")
    found = tflite_builder.reference((tmp_path / "out.tflite").read_bytes(), model.feeds)
    assert_same(found, model.expected())
    cli.call("optimize", tmp_path / "out.tflite", "-o", tmp_path / "back.onnx")
    assert_same(onnx_runtime(tmp_path / "back.onnx", model.feeds), model.expected())


@pytest.mark.parametrize("name", list(tflite_cases.CASES)[::5])
def test_tflite_to_tflite(name, save, tmp_path):
    case = tflite_cases.CASES[name]()
    cli.call("optimize", save(case), "-o", tmp_path / "out.tflite")
    found = tflite_builder.reference((tmp_path / "out.tflite").read_bytes(), case.inputs)
    tflite_builder.assert_same(found, tflite_builder.reference(case.model, case.inputs))


def test_a_qdq_model_compiles_without_samples(tmp_path):
    model = classifier()
    np.savez(tmp_path / "calib.npz", **model.feeds)
    qdq = tmp_path / "qdq.onnx"
    cli.call("optimize", model.save(tmp_path), "--calib", tmp_path / "calib.npz", "-o", qdq)
    assert cli.compile_model(qdq, "ethos-u55-128", tmp_path / "out")["cpu_ops"] == 0
    found = cli.run(tmp_path / "out/model.tgx", model.feeds)["Gemm4:0"]
    expected = onnx_runtime(qdq, model.feeds)["Gemm4:0"]
    two_steps = 2 * np.ptp([0, *expected.flat]) / 255
    np.testing.assert_allclose(found, expected, atol=two_steps)


def test_the_two_sides_of_a_cut_make_the_whole(tmp_path):
    model = classifier()
    middle = cli.run(model.save(tmp_path), model.feeds, "--outputs", "Relu1:0")
    assert middle["Relu1:0"].shape == (1, 4, 8, 8)
    assert_same(cli.run(model.save(tmp_path), middle, "--inputs", "Relu1:0"), model.expected())
    assert "Relu1:0" in cli.refusal(2, "inspect", model.save(tmp_path), "--outputs", "Relu1")


def test_what_lies_past_a_cut_need_not_be_supported(tmp_path):
    model = classifier()
    expected = model.expected()
    model.outputs = [model.add("Decode", model.outputs[0])]
    assert "Decode" in cli.refusal(3, "inspect", model.save(tmp_path))
    assert_same(cli.run(model.save(tmp_path), model.feeds, "--outputs", "Gemm4:0"), expected)


def test_a_camera_input_takes_pixels(tmp_path):
    model = classifier()
    pixels = model.random.integers(0, 256, (1, 8, 8, 3), dtype=np.uint8)
    normalised = (pixels - np.array([120, 110, 100])) / np.array([58, 57, 56])
    model.feeds["in0"] = normalised.transpose(0, 3, 1, 2).astype(np.float32)
    flags = ("--camera", "--mean", "120,110,100", "--std", "58,57,56")
    cli.call("optimize", model.save(tmp_path), "-o", tmp_path / "out.onnx", *flags)
    assert_same(onnx_runtime(tmp_path / "out.onnx", {"in0": pixels}), model.expected())

    np.savez(tmp_path / "pixels.npz", in0=pixels)
    flags += ("--calib", tmp_path / "pixels.npz")
    report = cli.compile_model(model.save(tmp_path), "ethos-u55-128", tmp_path / "out", *flags)
    assert report["cpu_ops"] == 0
    assert report["board_inputs"][0]["shape"] == [1, 8, 8, 3]


def test_expect_catches_a_bad_export(tmp_path):
    model = classifier()
    np.savez(tmp_path / "in.npz", **model.feeds)
    command = ("run", model.save(tmp_path), "--input", tmp_path / "in.npz", "--expect")
    np.savez(tmp_path / "good.npz", **model.expected())
    np.savez(tmp_path / "bad.npz", **{name: 1.01 * y for name, y in model.expected().items()})
    cli.call(*command, tmp_path / "good.npz")
    assert "Gemm4:0" in cli.refusal(1, *command, tmp_path / "bad.npz")
    cli.call(*command, tmp_path / "bad.npz", "--min-sqnr", 39)
    cli.refusal(1, *command, tmp_path / "bad.npz", "--min-sqnr", 41)


def test_inspect_says_how_a_layer_is_rewritten(tmp_path):
    m = Model()
    m.output(m.add("AveragePool", m.input((1, 2, 20, 20)), kernel_shape=[9, 9], pads=[4] * 4))
    report = json.loads(cli.call("inspect", m.save(tmp_path), "--target", cli.NPUS[0], "--json"))
    assert report["cpu_ops"] == 0
    assert any("depthwise" in how for row in report["layers"] for how in row.get("rewrites", []))


def test_approximations_need_the_flag_and_report_their_error(tmp_path):
    m = Model()
    boxes, scores = m.input((1, 6, 4)), m.input((1, 1, 6))
    m.output(m.add("NonMaxSuppression", boxes, scores, np.array([3]), [0.5]))
    command = ("inspect", m.save(tmp_path), "--target", cli.NPUS[0])
    assert "TopK" not in cli.call(*command)
    report = json.loads(cli.call(*command, "--approximate", "--json"))
    [warning] = [text for text in report["warnings"] if "approximating" in text]
    assert "NonMaxSuppression" in warning and "random" in warning
    assert [port["shape"] for port in report["board_outputs"]] == [[3, 3], []]
