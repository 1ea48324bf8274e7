"""Schemes, methods, recipes and budgets of `quantize`, judged in ONNX Runtime and LiteRT."""

import json

import numpy as np
import onnx
import pytest
import tflite_builder
from onnxruntime import quantization
from quantised import (
    Net,
    Trial,
    activation_encodings,
    by_onnx_runtime,
    classifier,
    conversions,
    fragile_network,
    results,
    sqnr,
    stored_weights,
    transformer,
)

import cli


@pytest.fixture
def trial(tmp_path):
    return Trial(classifier(), tmp_path)


def reported_db(report):
    return report["quantisation"]["outputs"][0]["sqnr_db"]


SCHEMES = {
    "": 30,
    "--weights per-tensor": 30,
    "--activations uint8": 30,
    "--activations uint8 --weights per-tensor": 30,
    "--scales symmetric": 26,
    "--scales power-of-two": 22,
    "--activations int16": 38,
    "--weight-bits 4": 14,
    "--weight-bits 4 --group-size 8": 18,
    "--activations float16": 55,
    "--ranges min-max": 28,
    "--ranges percentile": 28,
    "--ranges kl": 22,
    "--ranges mse": 28,
}


@pytest.mark.parametrize("name", ["out.onnx", "out.tflite"])
@pytest.mark.parametrize("flags", SCHEMES)
def test_each_scheme_loads_in_its_runtime_and_is_as_close_as_reported(trial, flags, name):
    report = trial.quantize(*flags.split(), name=name)
    found = sqnr(trial.wanted, trial.found)
    assert found > SCHEMES[flags]
    # Both runtimes compute float16 more finely than an NPU, and than we simulate.
    assert reported_db(report) - 1 < found < reported_db(report) + (20 if "float16" in flags else 1)
    ours = cli.run(trial.path, {"in0": trial.others})
    assert sqnr(trial.found, *ours.values()) > found


def test_tflite_is_integer_from_its_first_operator_to_its_last(trial):
    trial.quantize(name="out.tflite")
    names = tflite_builder.operator_names(trial.path.read_bytes())
    types = [t["dtype"] for t in tflite_builder.load(trial.path.read_bytes()).get_tensor_details()]
    assert {"QUANTIZE", "DEQUANTIZE"} <= set(names) and types.count(np.float32) == 2


def test_scales_are_what_the_scheme_says(trial):
    trial.quantize("--scales", "power-of-two", "--weights", "per-tensor")
    encodings, weights = activation_encodings(trial.path), stored_weights(trial.path)
    assert len(encodings) >= 8 and len(weights) == 7
    assert all(zero == 0 and zero.dtype == np.int8 for _, zero in encodings)
    for scale in [scale for scale, _ in encodings] + [scale for _, scale in weights]:
        assert scale.size == 1 and np.log2(scale) % 1 == 0
    trial.quantize("--activations", "uint8")
    assert {zero.dtype for _, zero in activation_encodings(trial.path)} == {np.dtype(np.uint8)}


def test_narrow_weights_are_stored_narrow(trial):
    def types():
        stored = [c[0] for c in conversions(trial.path, "DequantizeLinear") if c[0]]
        return [tensor.data_type for tensor in stored if len(tensor.dims) > 1]

    trial.quantize("--weight-bits", 4)
    assert types() == [onnx.TensorProto.INT4] * 7
    trial.quantize("--weight-bits", 4, "--group-size", 16)
    # The first layer and the depthwise one have too few input channels for groups.
    assert sorted(types()) == [onnx.TensorProto.INT8] * 2 + [onnx.TensorProto.INT4] * 5
    assert (4, 3, 3, 3) in [scales.shape for _, scales in stored_weights(trial.path)]
    for name in ("half.onnx", "half.tflite"):
        trial.quantize("--activations", "float16", name=name)
        assert trial.path.stat().st_size < 0.7 * trial.model.stat().st_size


def test_bfloat16_rounds_as_onnx_runtime_casts(trial):
    report = trial.quantize("--activations", "bfloat16")
    assert 35 < reported_db(report) < 55
    assert sqnr(trial.wanted, trial.found) == pytest.approx(reported_db(report), abs=0.5)
    assert trial.path.stat().st_size < 0.7 * trial.model.stat().st_size
    assert sqnr(trial.found, *cli.run(trial.path, {"in0": trial.others}).values()) > 55


def uneven_network(path):
    """Channels that differ a hundredfold in size on their way along `path`."""
    n = Net()
    sizes = np.logspace(-1, 1, 16, dtype=np.float32)
    x = n.conv(n.x, 3, 16, rows=sizes)
    if path == "depthwise":
        x = n.conv(x, 16, 16, groups=16, rows=sizes[::-1] / sizes)
        sizes = sizes[::-1]
    if path == "residual":
        x = n.add("Add", x, n.conv(x, 16, 16, relu=False, rows=sizes, columns=1 / sizes))
    if path == "concat":
        x = n.add("Concat", x, n.conv(n.x, 3, 8, rows=100), axis=1)
        sizes = np.concatenate([sizes, np.full(8, 100, np.float32)])
    return n.output(n.conv(x, len(sizes), 8, relu=False, columns=1 / sizes))


@pytest.mark.parametrize("weights", ["per-tensor", "per-channel"])
@pytest.mark.parametrize("path", ["depthwise", "residual", "concat"])
def test_equalising_restores_uneven_channels(tmp_path, path, weights):
    trial = Trial(uneven_network(path), tmp_path)
    without = trial.sqnr("--weights", weights, *trial.recipe("equalise = false"))
    assert trial.sqnr("--weights", weights) > max(without + 10, 30)


def test_smoothing_tames_an_outlier_channel_of_a_layer_norm(tmp_path):
    trial = Trial(transformer(outlier=100), tmp_path)
    assert trial.sqnr() > max(trial.sqnr(*trial.recipe("equalise = false")) + 10, 32)


@pytest.mark.parametrize("name", ["out.onnx", "out.tflite"])
def test_a_massive_activation_takes_the_residual_stream_out_of_8_bits(tmp_path, name):
    trial = Trial(transformer(massive=1000), tmp_path)
    assert trial.sqnr(*trial.recipe("safeguards = false"), name=name) < 15
    assert "LayerNorm spans" in trial.quantize(name=name)["warnings"][0]
    assert sqnr(trial.wanted, trial.found) > 25
    if name == "out.onnx":
        assert [weights.dtype for weights, _ in stored_weights(trial.path)] == [np.int8] * 4


def test_an_npu_with_wide_sums_keeps_a_massive_activation_in_integers(tmp_path):
    trial = Trial(transformer(massive=1000), tmp_path)
    command = trial.command("compile", "--target", "ethos-u85-256", "--on-npu", "all")
    assert json.loads(cli.call(*command, "-o", tmp_path / "out", "--json"))["cpu_ops"] == 0
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": trial.others}).values()
    assert sqnr(trial.wanted, found) > 25


def test_bias_correction_and_compensated_rounding_each_gain(tmp_path):
    n = Net()
    x = n.add("Add", n.conv(n.x, 3, 16, relu=False), 2.0)
    trial = Trial(n.output(n.conv(x, 16, 16, kernel=1, relu=False)), tmp_path)

    def with_methods(bias, rounding):
        text = f"weight_bits = 4\ncorrect_bias = {bias}\ncompensate_rounding = {rounding}"
        return trial.sqnr(*trial.recipe(text))

    corrected = with_methods("true", "false")
    assert corrected > with_methods("false", "false") + 1
    assert with_methods("true", "true") > corrected + 1


def test_a_small_tensor_gets_room_beyond_its_samples(tmp_path):
    n = Net((1, 4))
    trial = Trial(n.output(n.add("Sin", n.dense(n.x, 4, 4))), tmp_path, count=16)
    trial.others = n.samples(500, seed=3)
    trial.wanted = results(trial.model, trial.others)
    cli.call(*trial.command("quantize", "-o", tmp_path / "roomy.onnx"))
    found = sqnr(trial.wanted, results(tmp_path / "roomy.onnx", trial.others))
    assert found > trial.sqnr("--ranges", "min-max") + 5


def test_measured_ranges_pass_over_a_freak_that_nothing_depends_on(tmp_path):
    n = Net()
    x = n.add("Sin", n.conv(n.x, 3, 16, relu=False))
    trial = Trial(n.output(n.conv(x, 16, 8, relu=False)), tmp_path)
    samples = np.load(trial.calibration)
    samples[5, 0, 0, 0, 0] = 300
    np.save(trial.calibration, samples)
    assert trial.sqnr() > trial.sqnr(*trial.recipe('ranges = "min-max"')) + 10


def test_one_withheld_freak_does_not_raise_the_layers_of_a_large_model(tmp_path):
    n = Net((1, 8))
    branches = [n.add("Relu", n.dense(n.x, 8, 2)) for _ in range(300)]
    trial = Trial(n.output(n.add("Concat", *branches, axis=1)), tmp_path)
    samples = np.load(trial.calibration)
    samples[3] *= 8
    np.save(trial.calibration, samples)
    report = json.loads(cli.call(*trial.command("quantize", "-o", tmp_path / "q.onnx", "--json")))
    assert not report["quantisation"].get("raised")


def test_the_recipe_repeats_a_result_on_any_number_of_threads(trial):
    command = trial.command("quantize", "--weights", "per-tensor", "--min-sqnr", 42)
    report = json.loads(cli.call(*command, "-o", trial.folder / "a.onnx", "--json"))
    assert report["quantisation"]["raised"]
    assert report["quantisation"]["judged_on"] == "16 samples kept out of calibration"
    again = trial.command("quantize", "--recipe", report["recipe_path"], "--threads", 3)
    cli.call(*again, "-o", trial.folder / "b.onnx")
    assert (trial.folder / "a.onnx").read_bytes() == (trial.folder / "b.onnx").read_bytes()


def test_what_a_layer_does_not_say_comes_from_the_flags(trial):
    layers = '[layers]\nConv0 = { weight_bits = 8 }\nConv2 = { activations = "int16" }'
    flags = ("--activations", "uint8", "--weight-bits", 4)
    recipe = trial.quantize(*trial.recipe(layers), *flags)["quantisation"]["recipe"]
    assert '"Conv0" = { activations = "uint8", weight_bits = 8 }' in recipe
    assert '"Conv2" = { activations = "int16", weight_bits = 4 }' in recipe


def test_a_given_recipe_is_not_written_over(trial):
    text = "format = 1\n# mine\n"
    path = trial.write("out.recipe.toml", text)
    assert "recipe_path" not in trial.quantize("--recipe", path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("equalize = true", "line 2: 'equalize' is no known key; did you mean 'equalise'?"),
        ('weights = "perchannel"', "did you mean 'per-channel'?"),
        ("weight_bits = 9", "from 2 to 8"),
        ('[layers]\nConv00 = { activations = "int16" }', "did you mean 'Conv0'?"),
        ('[layers]\nConv0 = "int16"', "must be a table"),
    ],
)
def test_a_wrong_recipe_is_refused_with_the_cure(trial, text, message):
    command = trial.command("quantize", *trial.recipe(text), "-o", trial.folder / "out.onnx")
    assert message in cli.refusal(2, *command)
    assert not (trial.folder / "out.onnx").exists()


@pytest.mark.parametrize(("target", "cheapest"), [("cpu", "float32"), ("ethos-u55-128", "int16")])
def test_a_budget_raises_only_the_fragile_layers(tmp_path, target, cheapest):
    trial = Trial(fragile_network(), tmp_path)
    assert trial.sqnr("--target", target) < 20
    summary = trial.quantize("--target", target, "--min-sqnr", 25)["quantisation"]
    assert sqnr(trial.wanted, trial.found) > 24.5
    raised = {layer["name"]: layer["activations"] for layer in summary["raised"]}
    assert raised == {"Conv4": cheapest, "Sin5": cheapest}
    assert summary["estimated_cycles_after"] > summary["estimated_cycles_before"]


def test_a_raised_model_compiles_wholly_onto_the_npu(tmp_path):
    trial = Trial(fragile_network(), tmp_path)
    flags = ("--calib", trial.calibration, "--min-sqnr", 25, "--on-npu", "all")
    report = cli.compile_model(trial.model, "ethos-u55-128", tmp_path / "out", *flags)
    assert report["cpu_ops"] == 0
    assert (tmp_path / "out/recipe.toml").read_text() == report["quantisation"]["recipe"]
    found = cli.run(tmp_path / "out/model.tgx", {"in0": trial.others})
    assert sqnr(trial.wanted, *found.values()) > 24


def test_without_16_bits_a_budget_falls_back_to_float_and_counts_the_cpu(tmp_path):
    trial = Trial(fragile_network(), tmp_path)
    target = trial.target('activations = ["int8"]', "ethos-u55-128")
    summary = trial.quantize(*target, "--min-sqnr", 25)["quantisation"]
    assert {layer["activations"] for layer in summary["raised"]} == {"float32"}
    assert summary["estimated_cycles_after"] > 10 * summary["estimated_cycles_before"]


def test_a_budget_in_top_1_holds_on_labelled_samples(tmp_path):
    n = Net((1, 32))
    trial = Trial(n.output(n.dense(n.dense(n.x, 32, 32), 32, 10)), tmp_path)
    labels = trial.wanted.reshape(32, -1).argmax(1)
    np.save(trial.folder / "labels.npy", labels)
    flags = ("--weight-bits", 2, "--labels", trial.folder / "labels.npy")
    assert trial.quantize(*flags)["quantisation"]["score"]["after"] < 90
    score = trial.quantize(*flags, "--max-drop", 4)["quantisation"]["score"]
    assert score["before"] == 100 and score["after"] >= 96
    assert score["after"] == 100 * np.mean(trial.found.reshape(32, -1).argmax(1) == labels)


def test_a_budget_that_cannot_be_met_writes_nothing(trial):
    pinned = trial.recipe('[layers]\nConv0 = { activations = "int8" }')
    command = trial.command("quantize", *pinned, "--min-sqnr", 80, "-o", trial.folder / "out.onnx")
    assert "cannot be met" in cli.refusal(1, *command)
    assert not (trial.folder / "out.onnx").exists()


def test_a_target_sets_the_default_scheme_and_refuses_others(trial):
    target = trial.target('activations = ["uint8"]\nweights = ["per-tensor"]\nweight_bits = 6')
    trial.quantize(*target)
    assert all(abs(w).max() <= 31 and s.size == 1 for w, s in stored_weights(trial.path))
    assert {zero.dtype for _, zero in activation_encodings(trial.path)} == {np.dtype(np.uint8)}
    command = trial.command("quantize", *target, "-o", trial.path)
    assert "it has uint8" in cli.refusal(2, *command, "--activations", "int16")
    assert "at most 6 bits" in cli.refusal(2, *command, "--weight-bits", 8)


def test_a_quantised_model_keeps_its_scales_or_is_converted(trial):
    trial.quantize(name="first.tflite")
    first, wanted = trial.path, trial.found

    def again(*flags):
        path = trial.folder / "second.tflite"
        report = json.loads(cli.call("quantize", first, "-o", path, "--json", *flags))
        return report.get("quantisation"), results(path, trial.others)

    summary, found = again()
    assert summary is None and np.array_equal(found, wanted)
    summary, found = again("--activations", "uint8")
    assert "int8 activations" in summary["converted_because"] and sqnr(wanted, found) > 45
    samples = ("--calib", trial.calibration, "--validate", trial.validation)
    summary, found = again(*trial.target('scales = ["power-of-two"]'), *samples)
    assert "no power of two" in summary["converted_because"]
    assert summary["outputs"][0]["sqnr_db"] == pytest.approx(sqnr(wanted, found), abs=0.1)
    assert 20 < sqnr(wanted, found) < 45


def test_a_conversion_that_meets_its_budget_raises_nothing(trial):
    trial.quantize(name="first.tflite")
    path = trial.folder / "second.tflite"
    flags = ("--calib", trial.calibration, "--activations", "uint8", "--min-sqnr", 45)
    report = json.loads(cli.call("quantize", trial.path, "-o", path, "--json", *flags))
    assert "raised" not in report["quantisation"]
    assert sqnr(trial.found, results(path, trial.others)) > 45


def test_a_recipes_layers_are_not_passed_over_in_a_quantised_model(trial):
    trial.quantize(name="first.tflite")
    recipe = trial.recipe('[layers]\nConv0 = { activations = "int16" }')
    command = ("quantize", trial.path, "-o", trial.folder / "second.tflite", *recipe)
    assert "give the float model" in cli.refusal(2, *command)
    assert "needs --calib" in cli.refusal(2, *command, "--activations", "uint8")


def test_a_model_that_keeps_its_scales_is_judged_in_the_targets_arithmetic(trial):
    trial.quantize(name="first.tflite")

    def kept_db(bits):
        target = trial.target(f"[quantisation.arithmetic]\naccumulator_bits = {bits}")
        flags = ("-o", trial.folder / "second.tflite", "--validate", trial.validation, "--json")
        judged = json.loads(cli.call("quantize", trial.path, *target, *flags))["quantisation"]
        assert judged["judged_on"] == "32 validation samples"
        return judged["outputs"][0]["sqnr_db"]

    assert kept_db(15) < 15 and kept_db(31) == 200


def test_weights_with_zero_points_are_converted_for_tflite(trial):
    unsigned = quantization.QuantType.QUInt8
    theirs = by_onnx_runtime(trial, activation_type=unsigned, weight_type=unsigned)
    path = trial.folder / "out.tflite"
    report = json.loads(cli.call("quantize", theirs, "-o", path, "--json"))
    assert "zero point" in report["quantisation"]["converted_because"]
    assert sqnr(results(theirs, trial.others), results(path, trial.others)) > 30


def test_a_float_model_needs_samples(trial):
    assert "--calib" in cli.refusal(2, "quantize", trial.model, "-o", trial.folder / "out.onnx")
