"""Models that break quantisers, judged in ONNX Runtime and LiteRT."""

import json

import numpy as np
import onnx
import pytest
from quantised import Net, Trial, classifier, sqnr, stored_weights, transformer

import cli

both_formats = pytest.mark.parametrize("name", ["out.onnx", "out.tflite"])
LOWEST = np.finfo(np.float32).min


def head(n, channels):
    return n.conv(n.conv(n.x, 3, 16), 16, channels, relu=False)


@both_formats
@pytest.mark.parametrize("join", ["concat", "one layer", "product", "taken apart"])
def test_scores_survive_beside_pixel_coordinates(tmp_path, join, name):
    n = Net()
    sizes = np.float32([640] * 4 + [1] * 2)
    if join == "one layer":
        y = n.conv(n.conv(n.x, 3, 16), 16, 6, relu=False, rows=sizes)
    elif join == "product":
        y = n.add("Mul", n.add("Sigmoid", head(n, 6)), sizes.reshape(6, 1, 1))
    else:
        y = n.add("Concat", n.add("Mul", head(n, 4), 640.0), n.add("Sigmoid", head(n, 2)), axis=1)
    if join == "taken apart":
        y = n.add("Slice", n.add("Reshape", y, [1, 6, 144]), [4], [6], [1])
        y = n.add("Neg", y)
    trial = Trial(n.output(y), tmp_path)
    scores = np.s_[:, :, -2:]
    trial.quantize(*trial.recipe("safeguards = false"), name=name)
    assert sqnr(trial.wanted[scores], trial.found[scores]) < 10
    assert trial.quantize(name=name)["warnings"]
    assert sqnr(trial.wanted[scores], trial.found[scores]) > 22
    assert sqnr(trial.wanted, trial.found) > 22


@both_formats
@pytest.mark.parametrize("flags", ["", "--weights per-tensor", "--activations int16", "--plain"])
def test_tiny_weights_under_a_large_bias(tmp_path, flags, name):
    n = Net()
    y = n.layer("Conv", n.x, n.normal(4, 3, 3, 3, size=1e-9), np.float32([900, -50, 3, 400]))
    assert Trial(n.output(y), tmp_path).sqnr(*flags.split(), name=name) > 40


def test_a_sum_that_could_pass_int32_gets_smaller_weights(tmp_path):
    n = Net((1, 80000))
    y = n.layer("Gemm", n.add("Abs", n.x), np.ones((2, 80000), np.float32), n.normal(2), transB=1)
    trial = Trial(n.output(y), tmp_path, count=8)
    assert trial.sqnr(name="out.tflite") > 35
    trial.quantize()
    ((weights, _),) = stored_weights(trial.path)
    assert abs(weights.astype(np.int64)).sum(1).max() * 255 < 2**31


@pytest.mark.parametrize(
    "arithmetic",
    [
        "accumulator_bits = 15",
        "partial_sum_depth = 2\npartial_sum_bits = 14\nunsigned_inputs = true",
    ],
)
def test_weights_shrink_until_a_narrow_accumulator_holds_the_sums(tmp_path, arithmetic):
    trial = Trial(classifier(), tmp_path)
    target = trial.target("[quantisation.arithmetic]\n" + arithmetic)
    simulated = trial.quantize(*target)["quantisation"]["outputs"][0]["sqnr_db"]
    # ONNX Runtime's floats never saturate, so the two agree only if the target's sums do not.
    assert simulated > 17 and simulated == pytest.approx(sqnr(trial.wanted, trial.found), abs=1)
    trial.quantize()
    assert (
        trial.diagnose(*target, "--quantized", trial.path)["outputs"][0]["sqnr_db"] < simulated - 3
    )


def product_of_activations(function):
    """The second operand is that function's result."""
    n = Net((1, 2, 8, 16))
    turned = n.add(function, n.add("Reshape", n.x, [1, 2, 16, 8]))
    return n.output(n.add("MatMul", n.add("Neg", n.x), turned))


@pytest.mark.parametrize(
    "arithmetic",
    [
        "accumulator_bits = 14",
        "partial_sum_depth = 4\npartial_sum_bits = 14\nunsigned_inputs = true",
    ],
)
def test_a_product_of_activations_gets_a_scale_at_which_its_sums_fit(tmp_path, arithmetic):
    trial = Trial(product_of_activations("Sin"), tmp_path)
    target = trial.target("[quantisation.arithmetic]\n" + arithmetic)
    report = trial.quantize(*target)
    simulated = report["quantisation"]["outputs"][0]["sqnr_db"]
    assert simulated > 20 and simulated == pytest.approx(sqnr(trial.wanted, trial.found), abs=1)
    assert not report["warnings"]
    trial.quantize()
    report = trial.diagnose(*target, "--quantized", trial.path)
    assert report["outputs"][0]["sqnr_db"] < simulated - 10
    first = report["culprits"][0]
    assert (first["op"], first["cause"]) == ("MatMul", "accumulator clipping")


def test_sums_that_no_scale_can_save_are_reported_and_a_budget_raises_them(tmp_path):
    trial = Trial(product_of_activations("Tanh"), tmp_path)
    target = trial.target("[quantisation.arithmetic]\naccumulator_bits = 14")
    assert "sums still saturate" in trial.quantize(*target, *trial.recipe(""))["warnings"][0]
    assert "collapsed" in trial.quantize(*target)["warnings"][0]
    summary = trial.quantize(*target, "--min-sqnr", 25)["quantisation"]
    # Raising the Neg as well saves a conversion.
    assert {layer["name"] for layer in summary["raised"]} - {"Neg2"} == {"MatMul3"}
    assert summary["outputs"][0]["sqnr_db"] > 25


@both_formats
def test_shared_weights_and_bias_meet_inputs_of_different_scales(tmp_path, name):
    n = Net()
    weights, bias = n.operand(n.normal(3, 3, 3, 3, size=0.2)), n.operand(n.normal(3))
    large = n.add("Conv", n.add("Abs", n.add("Mul", n.x, 50.0)), weights, bias, pads=[1] * 4)
    small = n.add("Conv", n.add("Sin", n.add("Mul", large, 0.002)), weights, bias, pads=[1] * 4)
    assert Trial(n.output(small), tmp_path).sqnr(name=name) > 30


@both_formats
def test_new_names_do_not_collide_with_the_models(tmp_path, name):
    trial = Trial(classifier(), tmp_path)
    trial.quantize(name="first.onnx")
    made = onnx.load(trial.path).graph
    taken = [t for node in made.node for t in node.output] + [t.name for t in made.initializer]
    model = onnx.load(trial.model)
    own = {t for node in model.graph.node for t in node.output} | {"in0"}
    fresh = (t for t in taken[::-1] + taken if t not in own)
    renamed = {t: next(fresh) for t in sorted(own - {"in0"})}
    renamed[model.graph.output[0].name] = "in0/int8_1"
    renamed[model.graph.node[0].output[0]] = "in0/int8"
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(t, t) for t in names]
    model.graph.output[0].name = "in0/int8_1"
    onnx.save(model, trial.model)
    assert trial.sqnr(name=name) > 30
    assert list(cli.run(trial.path, {"in0": trial.others})) == ["in0/int8_1"]


@both_formats
@pytest.mark.parametrize(
    "flags", ["", "--weights per-tensor", "--scales power-of-two", "--weight-bits 4"]
)
def test_zero_channels_and_constant_tensors(tmp_path, flags, name):
    n = Net()
    x = n.conv(n.x, 3, 8, rows=[1, 0, 1, 0, 0, 1, 1, 1])
    nothing = n.conv(n.x, 3, 8, rows=0)
    constant = n.layer("Conv", x, np.zeros((8, 8, 1, 1), np.float32), np.full(8, 0.5, np.float32))
    y = n.add("Add", n.add("Add", x, n.conv(nothing, 8, 8)), constant)
    trial = Trial(n.output(n.conv(y, 8, 4, relu=False)), tmp_path)
    assert trial.sqnr(*flags.split(), name=name) > (18 if "bits" in flags else 26)


@both_formats
@pytest.mark.parametrize("value", [LOWEST, -np.inf, -1e9, -1e4])
def test_a_constant_attention_mask(tmp_path, value, name):
    assert Trial(transformer(mask_value=value), tmp_path).sqnr(name=name) > 33


@pytest.mark.parametrize("value", [LOWEST, -np.inf])
def test_a_causal_mask_by_selection_stays_on_the_npu(tmp_path, value):
    n = Net((8, 8))
    scores = n.add("Where", np.tri(8, dtype=bool), n.dense(n.x, 8, 8), np.float32(value))
    trial = Trial(n.output(n.add("Softmax", scores)), tmp_path)
    command = trial.command("compile", "--target", "ethos-u85-256", "--on-npu", "all")
    assert json.loads(cli.call(*command, "-o", tmp_path / "out", "--json"))["cpu_ops"] == 0
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": trial.others}).values()
    assert sqnr(trial.wanted, found) > 30


def test_a_row_that_a_selection_hides_whole_stays_uniform(tmp_path):
    n = Net((8, 8))
    scores = n.add("Where", np.tri(8, k=-1, dtype=bool), n.dense(n.x, 8, 8), np.float32(-1e9))
    trial = Trial(n.output(n.add("Softmax", scores)), tmp_path)
    cli.call(*trial.command("compile", "--target", "ethos-u85-256", "-o", tmp_path / "out"))
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": trial.others}).values()
    np.testing.assert_allclose(found[..., 0, :], 1 / 8, atol=0.01)


def test_pruned_weights_stay_zero(tmp_path):
    n = Net((1, 64))
    kept = np.tile(np.float32([1, 0, 0, 1]), 16)
    trial = Trial(n.output(n.add("Gemm", n.x, n.normal(32, 64) * kept, transB=1)), tmp_path)
    trial.quantize("--weight-bits", 4)
    [(weights, _)] = stored_weights(trial.path)
    assert np.count_nonzero(weights.astype(np.int8)) > 700
    assert not (weights.astype(np.int8).reshape(32, 64) * (1 - kept)).any()


@both_formats
@pytest.mark.parametrize("value", [LOWEST, -1e4])
@pytest.mark.parametrize("form", ["product", "where"])
def test_a_mask_that_the_model_computes(tmp_path, form, value, name):
    n = Net((1, 16))
    scores, hidden = n.dense(n.x, 16, 16), n.add("Greater", n.x, 1.0)
    if form == "where":
        scores = n.add("Where", hidden, np.float32(value), scores)
    else:
        mask = n.add("Mul", n.add("Cast", hidden, to=onnx.TensorProto.FLOAT), np.float32(value))
        scores = n.add("Add", scores, mask)
    assert Trial(n.output(n.add("Softmax", scores)), tmp_path).sqnr(name=name) > 25


@both_formats
@pytest.mark.parametrize("value", [LOWEST, -1e9])
def test_a_pad_value_that_stands_for_minus_infinity(tmp_path, value, name):
    n = Net()
    padded = n.add("Pad", head(n, 8), [0, 0, 1, 1, 0, 0, 1, 1], np.float32(value))
    both = [n.add("MaxPool", padded, kernel_shape=[3, 3]), n.add("Relu", padded)]
    y = n.add("Add", both[0], n.add("MaxPool", both[1], kernel_shape=[3, 3]))
    assert Trial(n.output(y), tmp_path).sqnr(name=name) > 30


def test_huge_numbers_that_reach_an_output_stay_float(tmp_path):
    n = Net((1, 16))
    y = n.add("Add", n.dense(n.x, 16, 4), np.float32([0, 0, 0, LOWEST]))
    trial = Trial(n.output(y), tmp_path)
    assert "stand for infinity" in trial.quantize()["warnings"][0]
    assert (trial.found[..., 3] == LOWEST).all()
    assert sqnr(trial.wanted[..., :3], trial.found[..., :3]) > 30


@pytest.mark.parametrize("inside", ["exp", "softplus", "variance", "layer norm"])
def test_float16_does_not_overflow(tmp_path, inside):
    n = Net((1, 16))
    x = n.add("Mul", n.dense(n.x, 16, 16), 8.0 if inside in ("exp", "softplus") else 300.0)
    if inside == "exp":
        y = n.add("Div", n.add("Exp", x), n.add("ReduceSum", n.add("Exp", x), [1]))
    elif inside == "softplus":
        y = n.add("Log", n.add("Add", n.add("Exp", x), 1.0))
    elif inside == "variance":
        y = n.add("Sqrt", n.add("ReduceMean", n.add("Mul", x, x), [1]))
    else:
        y = n.add("LayerNormalization", x, np.ones(16, np.float32))
    trial = Trial(n.output(y), tmp_path)
    report = trial.quantize("--activations", "float16")
    assert "out of float16's reach" in report["warnings"][0]
    assert (
        min(report["quantisation"]["outputs"][0]["sqnr_db"], sqnr(trial.wanted, trial.found)) > 40
    )
    if inside != "layer norm":
        report = trial.quantize("--activations", "float16", *trial.recipe("safeguards = false"))
        assert report["quantisation"]["outputs"][0]["sqnr_db"] < 15


@pytest.mark.parametrize(
    "flags", ["", "--activations uint8", "--activations int16", "--scales symmetric"]
)
def test_fixed_and_shared_scales_satisfy_tflites_kernels(tmp_path, flags):
    """LiteRT refuses a softmax, sigmoid or tanh of another scale, and a pool or concat of two."""
    n = Net()
    x = head(n, 4)
    y = n.add("Concat", n.add("Sigmoid", x), n.add("Tanh", x), x, axis=1)
    y = n.add("AveragePool", n.add("MaxPool", y, kernel_shape=[2, 2]), kernel_shape=[2, 2])
    y = n.add("Resize", y, "", np.float32([1, 1, 2, 2]), mode="nearest")
    trial = Trial(n.output(n.add("Softmax", y, axis=1)), tmp_path)
    assert trial.sqnr(*flags.split(), name="out.tflite") > 26


@pytest.mark.parametrize("flag", ["--calib", "--validate"])
def test_a_sample_with_nan_is_named(tmp_path, flag):
    trial = Trial(classifier(), tmp_path)
    path = trial.calibration if flag == "--calib" else trial.validation
    samples = np.load(path)
    samples[7, 0, 1, 2, 3] = np.nan
    np.save(path, samples)
    command = trial.command("quantize", "--validate", trial.validation, "-o", tmp_path / "out.onnx")
    assert "index 7 holds nan" in cli.refusal(2, *command)


@pytest.mark.parametrize(
    ("trained_on", "given", "advice"),
    [(1, 100, "inputs near 1"), (400, 0.5, "pixels from 0 to 255"), (1, 1, None), (100, 100, None)],
)
def test_samples_of_the_wrong_size_are_noticed(tmp_path, trained_on, given, advice):
    n = Net()
    y = n.layer("Conv", n.x, n.normal(16, 3, 3, 3, size=0.2 / trained_on), n.normal(16))
    trial = Trial(n.output(y), tmp_path)
    np.save(trial.calibration, np.load(trial.calibration) * given)
    doubts = [text for text in trial.quantize()["warnings"] if "preprocessing" in text]
    assert [advice in text for text in doubts] == ([True] if advice else [])


def test_an_output_that_is_always_nan_is_noticed(tmp_path):
    n = Net()
    trial = Trial(n.output(n.add("Sqrt", n.add("Sub", head(n, 4), 100.0))), tmp_path)
    assert "only NaN" in trial.quantize()["warnings"][0]
