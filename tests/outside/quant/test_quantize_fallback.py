"""The quantiser's check of its own result, and numbers that are no signals."""

import json

import numpy as np
import pytest
from quantised import Net, Trial, classifier, results, sqnr

import cli


def spectrum():
    """The logarithm of a power, whose small values round to zero in 8 bits."""
    n = Net((1, 4, 32))
    real, imaginary = (n.add("MatMul", n.x, n.normal(32, 16, size=0.2)) for _ in range(2))
    power = n.add("Add", n.add("Mul", real, real), n.add("Mul", imaginary, imaginary))
    x = n.add("Log", n.add("Add", power, 1e-6))
    for _ in range(3):
        x = n.add("Relu", n.add("MatMul", x, n.normal(16, 16, size=0.3)))
    return n.output(x)


def compiled_sqnr(trial, target, *flags):
    out = trial.folder / "out"
    report = cli.compile_model(trial.model, target, out, "--calib", trial.calibration, *flags)
    [found] = cli.run(out / "model.tgx", {"in0": trial.others}).values()
    return report, sqnr(trial.wanted, found.reshape(trial.wanted.shape))


@pytest.mark.parametrize("name", ["out.onnx", "out.tflite"])
def test_a_collapsed_output_is_restored_and_a_recipe_repeats_that(tmp_path, name):
    trial = Trial(spectrum(), tmp_path)
    assert trial.sqnr("--plain", name=name) < 12
    report = trial.quantize(name=name)
    assert sqnr(trial.wanted, trial.found) > 22
    summary = report["quantisation"]
    assert summary["collapsed_sqnr_db"] < 15
    assert summary["estimated_cycles_after"] > 0
    raised = {layer["name"] for layer in summary["raised"]}
    assert any(layer.startswith("Log") for layer in raised)
    assert trial.net.nodes[-2].name not in raised
    assert any("collapsed" in warning for warning in report["warnings"])
    first = trial.path.read_bytes()
    again = tmp_path / f"again-{name}"
    cli.call(*trial.command("quantize", "--recipe", tmp_path / "out.recipe.toml", "-o", again))
    assert again.read_bytes() == first


def test_a_sound_model_has_nothing_raised(tmp_path):
    assert "raised" not in Trial(classifier(), tmp_path).quantize()["quantisation"]


def test_restoring_an_output_does_not_widen_narrow_weights(tmp_path):
    summary = Trial(spectrum(), tmp_path).quantize("--weight-bits", "6")["quantisation"]
    assert {layer["weight_bits"] for layer in summary["raised"]} == {6}


def test_the_near_ties_of_a_ranking_are_no_collapse(tmp_path):
    n = Net((1, 32))
    n.output(n.add("TopK", n.dense(n.x, 32, 400), [200], outputs=2)[::-1])
    summary = Trial(n, tmp_path).quantize()["quantisation"]
    assert summary["outputs"][0]["sqnr_db"] < 15
    assert "raised" not in summary


def test_a_budget_is_sought_within_the_sram(tmp_path):
    n = Net((1, 3, 48, 48))
    x = n.add("GlobalAveragePool", n.conv(n.conv(n.x, 3, 32), 32, 32))
    trial = Trial(n.output(n.dense(n.add("Flatten", x), 32, 10)), tmp_path, count=16)
    flags = ("--calib", trial.calibration, "--validate", trial.validation)
    plain = cli.compile_model(
        trial.model, "ethos-u55-128", tmp_path / "a", *flags, "--optimize", "memory"
    )
    command = ("compile", trial.model, "--target", "ethos-u55-128", "-o", tmp_path / "b", *flags)
    cap = ("--sram", plain["sram_bytes"] + 2048)
    now = plain["quantisation"]["outputs"][0]["sqnr_db"]
    report = json.loads(cli.call(*command, *cap, "--min-sqnr", now + 2, "--json"))
    assert report["sram_bytes"] <= cap[1]
    assert report["quantisation"]["raised"]
    cli.call(*command, "--min-sqnr", 90)
    assert "within --sram" in cli.refusal(1, *command, *cap, "--min-sqnr", 90)


@pytest.mark.parametrize("name", ["out.onnx", "out.tflite"])
def test_arithmetic_on_an_index_stays_exact(tmp_path, name):
    n = Net((1, 1024))
    index = n.add("Cast", n.add("ArgMax", n.add("Relu", n.x), axis=1), to=1)
    row = n.add("Floor", n.add("Div", index, 32.0))
    n.output(n.add("Sub", index, n.add("Mul", row, 32.0)))
    peaks = np.eye(1024, dtype=np.float32)[:, None]
    n.samples = lambda count, seed: np.random.default_rng(seed).permutation(peaks)[:count]
    trial = Trial(n, tmp_path)
    trial.quantize("--plain", name=name)
    np.testing.assert_array_equal(trial.found, trial.wanted)


def test_a_count_stays_exact(tmp_path):
    n = Net((1, 2000))
    flags = n.add("Cast", n.add("Greater", n.x, 0.0), to=1)
    trial = Trial(n.output(n.add("Sub", n.add("ReduceSum", flags, [1]), 1000.0)), tmp_path)
    trial.quantize("--plain")
    np.testing.assert_array_equal(trial.found, trial.wanted)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_the_coordinates_of_a_warp_are_not_rounded(tmp_path, mode):
    n = Net((1, 3, 24, 24))
    flow = n.add("Transpose", n.conv(n.x, 3, 2, relu=False, rows=0.02), perm=[0, 2, 3, 1])
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 24, dtype=np.float32)] * 2), -1)[None]
    trial = Trial(n.output(n.add("GridSample", n.x, n.add("Add", flow, grid), mode=mode)), tmp_path)
    reported = trial.quantize("--plain")["quantisation"]["outputs"][0]["sqnr_db"]
    assert sqnr(trial.wanted, trial.found) > 27
    assert reported == pytest.approx(sqnr(trial.wanted, trial.found), abs=1)


@pytest.mark.parametrize("target", ["hybrid", "ethos-u55-128"])
@pytest.mark.parametrize(("reach", "is_table"), [(1.0, True), (250.0, False)])
def test_a_table_is_used_only_where_it_follows_its_function(tmp_path, target, reach, is_table):
    n = Net((1, 64))
    trial = Trial(n.output(n.add("Sin", n.add("Mul", n.x, reach))), tmp_path)
    report, found = compiled_sqnr(trial, target, "--activations", "int16", "--plain")
    assert found > 30
    assert any("a table cannot follow" in text for text in report["warnings"]) != is_table


def spelt_out_norm(n, x, kind, axes):
    if kind == "l2":
        return n.add("Div", x, n.add("Max", n.add("ReduceL2", x, axes), 1e-12))
    if kind == "rms":
        mean = n.add("ReduceMean", n.add("Mul", x, x), axes)
        return n.add("Mul", x, n.add("Pow", n.add("Add", mean, 1e-6), -0.5))
    mean = n.add("ReduceMean", x, axes)
    squares = n.add("ReduceMean", n.add("Pow", x, 2.0), axes)
    variance = n.add("Sub", squares, n.add("Mul", mean, mean))
    return n.add("Div", n.add("Sub", x, mean), n.add("Sqrt", n.add("Add", variance, 1e-3)))


@pytest.mark.parametrize("axes", [[1], [2, 3]])
@pytest.mark.parametrize("kind", ["l2", "rms", "moments"])
def test_a_normalisation_has_wide_sums_however_it_is_spelt(tmp_path, kind, axes):
    n = Net((1, 8, 6, 6))
    sizes = np.geomspace(0.2, 1, 36, dtype=np.float32).reshape(6, 6)
    x = n.conv(n.add("Mul", n.x, sizes), 8, 16, kernel=1, relu=False)
    x = spelt_out_norm(n, x, kind, axes)
    trial = Trial(n.output(n.conv(x, 16, 8, kernel=1, relu=False)), tmp_path)
    assert trial.sqnr("--plain") > 26
    assert compiled_sqnr(trial, "ethos-u55-128", "--plain")[1] > 26


class SharesOfRows(Net):
    """Each row is divided by its mean. Some rows are zeros, and the others have heavy tails."""

    def __init__(self):
        super().__init__((1, 8, 32))
        x = self.add("Relu", self.add("MatMul", self.x, self.normal(32, 32, size=0.2)))
        self.output(self.add("Div", x, self.add("Add", self.add("ReduceMean", x, [2]), 1e-6)))

    def samples(self, count, seed):
        numbers = np.random.default_rng(seed).standard_t(3, (count, *self.shape))
        numbers[::2, :, -1] = 0
        return numbers.astype(np.float32)


@pytest.mark.parametrize("flags", [[], ["--plain"]])
def test_a_guard_against_dividing_by_zero_survives_rounding(tmp_path, flags):
    trial = Trial(SharesOfRows(), tmp_path)
    trial.quantize(*flags, name="out.tflite")
    assert np.isfinite(trial.found).all() and sqnr(trial.wanted, trial.found) > 15


def test_without_validation_samples_the_default_does_not_trail_plain(tmp_path):
    trial = Trial(SharesOfRows(), tmp_path)

    def measured(*flags):
        path = tmp_path / "out.onnx"
        cli.call(*trial.command("quantize", "-o", path, *flags))
        return sqnr(trial.wanted, results(path, trial.others))

    assert measured() > measured("--plain") - 1


def test_a_collapse_that_only_unseen_samples_show_is_found_without_validation(tmp_path):
    """Each sample is large in one channel of its own, so it lies outside the others' ranges."""
    n = Net((1, 32))
    channels = n.add("Split", n.x, axis=1, num_outputs=32, outputs=32)
    doubled = (n.add("Add", square, square) for square in (n.add("Mul", x, x) for x in channels))
    n.output(n.add("Concat", *doubled, axis=1))
    peaks = np.float32(0.1 + 3 * np.eye(32))[:, None]
    n.samples = lambda count, seed: peaks[:16] if seed == 1 else peaks[16:]
    trial = Trial(n, tmp_path)
    command = trial.command("quantize", "-o", tmp_path / "out.onnx", "--json")
    plain = json.loads(cli.call(*command, "--plain"))["quantisation"]
    assert plain["outputs"][0]["sqnr_db"] > 30
    summary = json.loads(cli.call(*command))["quantisation"]
    assert summary["collapsed_sqnr_db"] < 15
    assert "calibration samples" in summary["judged_on"]


def test_the_report_names_weights_that_a_budget_widened(tmp_path):
    trial = Trial(classifier(), tmp_path)
    flags = ("--weight-bits", 3, "--min-sqnr", 25, "-o", tmp_path / "out.onnx")
    assert "int8, 8-bit weights" in cli.call(*trial.command("quantize", *flags))
