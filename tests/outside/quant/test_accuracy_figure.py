"""The accuracy that is reported is that of the written file against the model's own results."""

import json

import numpy as np
import pytest
import quantised
from quantised import Net, Trial, by_onnx_runtime, results, sqnr
from tflite_builder import Builder

import cli


def deep_net(last=None):
    n = Net(shape=(1, 3, 16, 16))
    x = n.conv(n.x, 3, 24)
    for _ in range(5):
        x = n.conv(x, 24, 24, kernel=1)
    # Each part of a concatenation changes its scale.
    x = n.conv(n.add("Concat", x, n.conv(x, 24, 8, kernel=1), axis=1), 32, 24, kernel=1)
    return n.output(n.add(last, x, axis=1) if last else x)


def check_figure(model, target, trial, *flags):
    """Compiles, and gives the figure once every output is seen to have the true one."""
    out = trial.folder / "out"
    command = ("compile", model, *target, "--validate", trial.validation, "-o", out, *flags)
    done = cli.attempt(*command)
    assert done.returncode == 0, done.stderr
    report = json.loads((out / "report.json").read_text())
    [figure] = [output["sqnr_db"] for output in report["quantisation"]["outputs"]]
    [own], [found] = (
        cli.run(path, {"in0": trial.others}).values() for path in (model, out / "model.tgx")
    )
    assert figure == pytest.approx(min(sqnr(own, found), 200), abs=0.01)
    [card] = [answer for answer in report["answers"] if answer["id"] == "accuracy"]
    assert f"{figure:.1f} dB" in card["detail"] and f"{figure:.1f} dB" in done.stdout
    assert report["package"]["shapes"][0]["plans"][0].get("sqnr_db", 200) == figure
    return figure


@pytest.mark.parametrize("target", ["ethos-u55-128", "hybrid"])
def test_of_a_qdq_model_on_an_npu(target, tmp_path):
    trial = Trial(deep_net("Softmax"), tmp_path, count=8)
    theirs = by_onnx_runtime(trial)
    figure = check_figure(theirs, ("--target", target), trial)
    assert not (tmp_path / "out" / "recipe.toml").exists()
    samples = ("--calib", trial.calibration, "--validate", trial.validation)
    command = ("compile", theirs, "--target", target, *samples, "-o", tmp_path / "out")
    assert "budget" in cli.refusal(1, *command, "--min-sqnr", figure + 1)
    row = json.loads(cli.call("compare", theirs, "--target", target, *samples, "--json"))
    assert row["targets"][0]["accuracy"]["sqnr_db"] == figure


@pytest.mark.parametrize("flags", [("--on-npu", "all"), ("--on-cpu", "Conv4")])
def test_an_npu_rounds_a_qdq_models_layers_once(flags, tmp_path):
    trial = Trial(deep_net(), tmp_path, count=8)
    theirs, twice = by_onnx_runtime(trial), tmp_path / "twice.tflite"
    target = ("--target", "ethos-u55-128")
    cli.call("quantize", theirs, *target, "-o", twice)
    own, [rounded_twice] = (
        results(theirs, trial.others),
        cli.run(twice, {"in0": trial.others}).values(),
    )
    gain = check_figure(theirs, target, trial, *flags) - sqnr(own, rounded_twice)
    assert gain > (15 if "all" in flags else 0)
    for compiled in ("model.tgx", "model.tflite"):
        command = ("qualify", tmp_path / "out" / compiled, "--source", theirs, "-o", tmp_path / "q")
        cli.attempt(*command)
        assert "| numerics | PASS" in (tmp_path / "q" / "mapping.md").read_text()


def test_of_a_qdq_model_that_is_converted(tmp_path):
    trial = Trial(deep_net(), tmp_path, count=8)
    theirs = by_onnx_runtime(trial, per_channel=True)
    check_figure(theirs, ("--target", "hybrid"), trial, "--weights", "per-tensor")


def test_of_an_approximation(tmp_path):
    n = Net()
    n.output(n.conv(n.add("Gelu", n.conv(n.x, 3, 8, relu=False)), 8, 8, relu=False))
    trial = Trial(n, tmp_path, count=32)
    target = trial.target('[npu]\nwithout = ["Unary gelu", "Unary tanh"]', base="hybrid")
    flags = ("--calib", trial.calibration, "--activations", "int16")
    exact = check_figure(trial.model, target, trial, *flags)
    assert check_figure(trial.model, target, trial, *flags, "--approximate") < exact - 1


def test_of_a_layer_that_is_rewritten_for_the_boards_cpu(save, tmp_path):
    b = Builder("uint8")
    x = b.input((1, 8, 8, 4))
    case = b.finish(b.add("LOGISTIC", [x], b.result(quant=(1 / 256, 0))))
    model, samples = (
        save(case),
        np.random.default_rng(0).integers(0, 256, (8, 1, 8, 8, 4), np.uint8),
    )
    np.save(tmp_path / "x.npy", samples)
    [layer] = json.loads(cli.call("inspect", model, "--json"))["layers"]
    flags = ("--on-cpu", layer["name"], "--validate", tmp_path / "x.npy")
    judged = cli.compile_model(model, "ethos-u55-128", tmp_path / "out", *flags)["quantisation"]
    assert judged["changed_by"] == ["the board's own kernels"]
    [own], [found] = (
        cli.run(path, {"in0": samples}).values() for path in (model, tmp_path / "out/model.tflite")
    )
    assert judged["outputs"][0]["sqnr_db"] == pytest.approx(min(sqnr(own, found), 200), abs=0.01)


@pytest.mark.parametrize("activations", ["int8", "float16", "bfloat16"])
def test_of_a_float_model(activations, tmp_path):
    trial = Trial(quantised.classifier(), tmp_path, count=8)
    flags = ("--calib", trial.calibration, "--activations", activations)
    check_figure(trial.model, ("--target", "simd"), trial, *flags)


@pytest.mark.parametrize(
    ("name", "activations"), [("q.onnx", "int8"), ("q.tflite", "int8"), ("q.tflite", "float16")]
)
def test_of_a_standard_file_in_its_own_runtime(name, activations, tmp_path):
    trial = Trial(deep_net(), tmp_path, count=8)
    [output] = trial.quantize("--activations", activations, name=name)["quantisation"]["outputs"]
    found = results(trial.path, np.load(trial.validation))
    assert output["sqnr_db"] == pytest.approx(sqnr(trial.wanted, found), abs=0.02)
