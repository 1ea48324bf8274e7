"""`diagnose` on models with a known fault, quantised by us and by ONNX Runtime."""

import numpy as np
import pytest
from onnxruntime import quantization
from quantised import Net, Trial, by_onnx_runtime, classifier, fragile_network, results, sqnr

import cli


def with_one_huge_weight(seed):
    """The classifier with one weight of one layer 100 times that layer's largest, and the layer."""
    net = classifier(seed)
    name = sorted(net.weights)[seed % len(net.weights)]

    def plant(weights):
        weights.flat[net.random.integers(weights.size)] = 100 * abs(weights).max()

    net.change_weights(name, plant)
    return net, name


def with_one_huge_channel(seed):
    """The next layer undoes it, so the float results stay, and no weight stands out alone."""
    n, victim = Net(seed=seed), seed % 5
    sizes = np.ones(16, np.float32)
    sizes[n.random.integers(16)] = 100
    x = n.x
    for index in range(6):
        rows, columns = sizes if index == victim else 1, 1 / sizes if index == victim + 1 else 1
        x = n.conv(x, 16 if index else 3, 16, relu=index % 2, rows=rows, columns=columns)
    return n.output(x), list(n.weights)[victim]


@pytest.mark.parametrize("sabotaged", [with_one_huge_weight, with_one_huge_channel])
@pytest.mark.parametrize("tool", ["default", "plain", "onnxruntime"])
def test_a_layer_with_an_outlier_ranks_first(tmp_path, tool, sabotaged):
    firsts = []
    for seed in range(20):
        net, name = sabotaged(seed)
        trial = Trial(net, tmp_path, count=16)
        flags = ["--plain"] if tool == "plain" else []
        if tool == "onnxruntime":
            flags = ["--quantized", by_onnx_runtime(trial)]
        firsts.append((name, trial.diagnose(*flags)["culprits"][0]["name"]))
    misses = [pair for pair in firsts if pair[0] != pair[1]]
    assert len(misses) <= 1, misses


def dead_input_outlier():
    """Conv2 has a huge weight for a channel that is always zero."""
    n = Net()
    x = n.conv(n.conv(n.x, 3, 16, rows=[0] + [1] * 15), 16, 16)
    n.change_weights("Conv2", lambda weights: weights[:, 0, 1, 1].fill(30))
    return n.output(n.conv(x, 16, 4, relu=False))


def spiky_activation():
    n = Net()
    x = n.add("Exp", n.conv(n.x, 3, 16, relu=False))
    return n.output(n.conv(n.add("Sqrt", n.add("Sqrt", x)), 16, 4, relu=False))


def joined_sizes():
    n = Net()
    x = n.add("Concat", n.conv(n.x, 3, 8, rows=60), n.conv(n.x, 3, 8), axis=1)
    return n.output(n.conv(x, 16, 4, relu=False, columns=[1e-9] * 8 + [1] * 8))


def long_softmax():
    n = Net((1, 16))
    return n.output(n.dense(n.add("Softmax", n.dense(n.x, 16, 600)), 600, 8))


def large_bias():
    n = Net()
    x = n.layer("Conv", n.x, n.normal(8, 3, 3, 3, size=1e-9), np.full(8, 1000, np.float32))
    return n.output(x)


@pytest.mark.parametrize(
    ("make", "layer", "cause"),
    [
        (dead_input_outlier, "Conv2", "weight outliers"),
        (spiky_activation, "Exp1", "activation range"),
        (joined_sizes, "Conv2", "shared scale"),
        (long_softmax, "Softmax1", "sensitive operator"),
    ],
)
def test_the_cause_is_named_and_the_remedy_gains_what_it_says(tmp_path, make, layer, cause):
    trial = Trial(make(), tmp_path)
    flags = ("--plain", "--target", "ethos-u55-128")
    report = trial.diagnose(*flags, "--validate", trial.validation)
    first = report["culprits"][0]
    assert (first["name"], first["cause"]) == (layer, cause)
    before = trial.sqnr(*flags, name="out.tflite")
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(before, abs=0.2)
    remedy = first["remedies"][-1]
    after = trial.sqnr(*flags, *trial.recipe("[layers]\n" + remedy["how"]), name="out.tflite")
    assert remedy["gain_db"] > 2 and remedy["gain_db"] == pytest.approx(after - before, abs=0.5)


def test_a_bias_that_another_tool_overflowed(tmp_path):
    trial = Trial(large_bias(), tmp_path)
    report = trial.diagnose(
        "--quantized",
        by_onnx_runtime(
            trial, per_channel=True, extra_options={"QDQDisableWeightAdjustForInt32Bias": True}
        ),
    )
    assert report["culprits"][0]["cause"] == "bias"
    assert report["remedies"][0]["gain_db"] > 30


def test_saturating_sums(tmp_path):
    n = Net()
    x = n.conv(n.conv(n.x, 3, 64, kernel=1), 64, 8)
    trial = Trial(n.output(n.conv(x, 8, 4, kernel=1, relu=False)), tmp_path)
    trial.quantize()
    target = trial.target("[quantisation.arithmetic]\naccumulator_bits = 17")
    first = trial.diagnose(*target, "--quantized", trial.path)["culprits"][0]
    assert (first["name"], first["cause"]) == ("Conv2", "accumulator clipping")


def test_what_the_defaults_repair_is_told(tmp_path):
    report = Trial(dead_input_outlier(), tmp_path).diagnose()
    repair = report["repairs"][0]
    assert (repair["name"], repair["cause"]) == ("Conv2", "weight outliers")
    assert report["outputs"][0]["sqnr_db"] > report["plain_sqnr_db"] + 10
    assert not report["needs_retraining"]


def test_with_nothing_finer_on_the_target_only_retraining_helps(tmp_path):
    trial = Trial(fragile_network(), tmp_path)
    target = trial.target('activations = ["int8"]')
    assert trial.diagnose(*target)["needs_retraining"]
    assert "only quantisation-aware retraining" in cli.call(*trial.command("diagnose", *target))
    assert not trial.diagnose()["needs_retraining"]


@pytest.mark.parametrize("maker", ["qdq", "qoperator", "ours.onnx", "ours.tflite"])
def test_the_layers_of_any_file_explain_its_noise(tmp_path, maker):
    trial = Trial(classifier(), tmp_path)
    if maker.startswith("ours"):
        trial.quantize(name=maker)
        path = trial.path
    else:
        form = (
            quantization.QuantFormat.QDQ if maker == "qdq" else quantization.QuantFormat.QOperator
        )
        unsigned = quantization.QuantType.QUInt8
        path = by_onnx_runtime(
            trial, quant_format=form, activation_type=unsigned, weight_type=unsigned
        )
    report = trial.diagnose("--quantized", path, "--validate", trial.validation)
    found = sqnr(trial.wanted, results(path, trial.others))
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(found, abs=0.3)
    assert set(trial.net.weights) <= {layer["name"] for layer in report["layers"]}
    assert not report["warnings"]
    effects = sum(10 ** (-layer["effect_sqnr_db"] / 10) for layer in report["layers"])
    # Tuned layers undo a part of the errors before them.
    assert -2 < found + 10 * np.log10(effects) < (5 if maker.startswith("ours") else 2)
    assert report["layers"][-1]["accumulated_sqnr_db"] == pytest.approx(found, abs=1)


def with_what_we_fold(kind):
    """Simplifying changes the constants of its last layer, but not across Q and DQ nodes."""
    n = Net()
    x = n.conv(n.x, 3, 8)
    if kind == "flatten":
        return n.output(n.dense(n.add("Flatten", x), 8 * 144, 10))
    if kind == "bias":
        return n.output(n.add("Add", n.add("MatMul", x, n.normal(12, 8, size=0.3)), n.normal(8)))
    statistics = n.normal(8), n.normal(8), n.normal(8), 1 + n.normal(8) ** 2
    return n.output(n.add("BatchNormalization", n.conv(x, 8, 8, relu=False), *statistics))


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
@pytest.mark.parametrize("kind", ["flatten", "bias", "normalisation"])
def test_a_file_is_matched_with_layers_as_they_were_before_folding(tmp_path, kind, form):
    trial = Trial(with_what_we_fold(kind), tmp_path)
    unsigned = quantization.QuantType.QUInt8
    path = by_onnx_runtime(trial, quant_format=form, activation_type=unsigned, weight_type=unsigned)
    report = trial.diagnose("--quantized", path, "--validate", trial.validation)
    assert not report["warnings"]
    assert set(trial.net.weights) <= {layer["name"] for layer in report["layers"]}
    effects = sum(10 ** (-layer["effect_sqnr_db"] / 10) for layer in report["layers"])
    found = sqnr(trial.wanted, results(path, trial.others))
    assert -10 * np.log10(effects) == pytest.approx(found, abs=1)


def test_clipping_is_counted(tmp_path):
    n = Net()
    trial = Trial(n.output(n.conv(n.x, 3, 4, relu=False)), tmp_path)
    calibration, wider = np.load(trial.calibration), 3 * trial.others
    np.save(trial.validation, wider)
    beyond = np.mean((wider < calibration.min()) | (wider > calibration.max()))
    first = trial.diagnose("--plain", "--validate", trial.validation)["layers"][0]
    assert first["name"] == "in0" and first["clipping_rate"] == pytest.approx(beyond, rel=0.05)


def test_files_that_do_not_belong_together_are_refused(tmp_path):
    trial = Trial(classifier(), tmp_path)
    trial.quantize()
    assert "--quantized" in cli.refusal(2, "diagnose", trial.path, "--calib", trial.calibration)
    (tmp_path / "other").mkdir()
    other = Trial(joined_sizes(), tmp_path / "other")
    message = cli.refusal(2, *other.command("diagnose", "--quantized", trial.path))
    assert "[1, 10]" in message and "[1, 4, 12, 12]" in message
