"""`--compress`: accuracy that a budget leaves is spent on smaller and faster weights."""

import pytest
from quantised import Net, Trial, classifier, results, sqnr, transformer

import cli

U55 = "ethos-u55-256"


def heavy(idle=0, size=8):
    """Most of its time goes on fetching weights. The last layer hardly reads `idle` channels."""
    net = Net((1, 3, size, size))
    x = net.conv(net.conv(net.x, 3, 32), 32, 64)
    x = net.conv(net.conv(x, 64, 64, groups=64), 64, 96, kernel=1)
    return net.output(net.conv(x, 96, 32, relu=False, columns=[1e-3] * idle + [1] * (96 - idle)))


class Compressed:
    def __init__(self, trial, *flags, name="out", target=U55, model=None):
        self.out = trial.folder / name
        samples = ("--calib", trial.calibration, "--on-npu", "all")
        self.report = cli.compile_model(model or trial.model, target, self.out, *samples, *flags)
        self.file = (self.out / "model.tflite").read_bytes()
        self.cycles = self.report["schedule"]["cycles"]
        found = cli.run(self.out / "model.tgx", {self.report["inputs"][0]["name"]: trial.others})
        self.sqnr = sqnr(trial.wanted, next(iter(found.values())))


@pytest.fixture
def trial(tmp_path):
    return Trial(heavy(), tmp_path)


def test_a_looser_budget_gives_a_smaller_and_faster_file_that_keeps_it(trial):
    plain = Compressed(trial)
    fine, coarse = (Compressed(trial, "--compress", "--min-sqnr", db) for db in (26, 14))
    assert 25.5 < fine.sqnr < 27.5 and 13.5 < coarse.sqnr < 15.5
    assert len(coarse.file) < 0.75 * len(fine.file) < 0.75 * 0.75 * len(plain.file)
    assert coarse.cycles < fine.cycles < 0.85 * plain.cycles


def test_it_beats_one_width_for_all_layers(trial):
    uniform = Compressed(trial, "--weight-bits", 4)
    chosen = Compressed(trial, "--compress", "--flash", len(uniform.file))
    assert len(chosen.file) <= len(uniform.file) and chosen.sqnr > uniform.sqnr + 0.5


def test_the_curve_has_the_file_that_was_written(trial):
    build = Compressed(trial, "--compress", "--min-sqnr", 20)
    curve = build.report["quantisation"]["compression"]
    [chosen] = [point for point in curve if point["chosen"]]
    assert (chosen["flash_bytes"], chosen["cycles"]) == (len(build.file), build.cycles)
    assert chosen["sqnr_db"] == build.report["quantisation"]["outputs"][0]["sqnr_db"]
    assert len(curve) >= 5 and "weight_sqnr_db" not in curve[0]
    assert curve[0]["sqnr_db"] > 28 and curve[0]["flash_bytes"] > 1.5 * curve[-1]["flash_bytes"]


@pytest.mark.parametrize("limit", [("--min-sqnr", 20), ("--flash", "36K")])
def test_the_recipe_repeats_the_result(trial, limit):
    first = Compressed(trial, "--compress", *limit, "--threads", 1)
    flash = limit if limit[0] == "--flash" else ()
    again = Compressed(trial, "--recipe", first.out / "recipe.toml", *flash, name="again")
    assert "[compression]" in (first.out / "recipe.toml").read_text()
    assert again.file == first.file


def test_a_cap_on_flash_is_filled_and_kept(trial):
    whole = len(Compressed(trial).file)
    assert Compressed(trial, "--compress", "--flash", whole).report["warnings"] == [
        "no weights are compressed, as the model fits without"
    ]
    assert (
        0.48 * whole < len(Compressed(trial, "--compress", "--flash", whole // 2).file) <= whole / 2
    )
    command = trial.command("inspect", "--target", U55, "--compress", "--flash", 1000)
    assert "even with the most compression" in cli.refusal(1, *command)


def test_channels_that_hardly_matter_go_with_all_that_computes_them(tmp_path):
    trial = Trial(heavy(idle=48), tmp_path)
    build = Compressed(trial, "--compress", "--min-sqnr", 25)
    assert "with 48 of its 96 channels" in str(build.report["layers"]) and build.sqnr > 24.5


def test_sparsity_is_used_where_the_array_gains_by_it(tmp_path):
    net = Net((1, 64, 16, 16))
    net.output(net.conv(net.conv(net.x, 64, 64), 64, 64, relu=False))

    def weaken_half(weights):
        weights[:, ::2] *= 0.1

    for name in net.weights:
        net.change_weights(name, weaken_half)
    trial = Trial(net, tmp_path, count=16)
    plain = Compressed(trial, target="ethos-u85-256")
    sparse = Compressed(trial, "--compress", "--min-sqnr", 17, target="ethos-u85-256")
    assert "skip_zeros" in cli.call("disassemble", sparse.out / "model.tflite")
    assert sparse.cycles < 0.7 * plain.cycles and sparse.sqnr > 16.5


def test_an_int8_model_is_compressed_and_judged_against_itself(trial):
    trial.quantize(name="int8.tflite")
    model, trial.wanted = trial.path, results(trial.path, trial.others)
    plain = Compressed(trial, model=model)
    build = Compressed(trial, "--compress", "--min-sqnr", 20, model=model)
    assert 19.5 < build.sqnr < 22 and len(build.file) < 0.65 * len(plain.file)
    again = Compressed(trial, "--recipe", build.out / "recipe.toml", model=model, name="again")
    assert again.file == build.file
    assert Compressed(trial, "--compress", "--min-sqnr", 60, model=model).file == plain.file


@pytest.mark.parametrize(
    ("net", "target", "flags"),
    [
        (classifier, U55, ("--weights", "per-tensor")),
        (classifier, U55, ("--activations", "int16")),
        (transformer, "ethos-u85-256", ()),
    ],
)
def test_other_schemes_and_operators_keep_the_budget(net, target, flags, tmp_path):
    trial = Trial(net(), tmp_path)
    plain = Compressed(trial, *flags, target=target)
    build = Compressed(trial, *flags, "--compress", "--min-sqnr", 18, target=target)
    assert 16.5 < build.sqnr < 23 and len(build.file) < len(plain.file)


def test_a_metric_is_a_budget_too(tmp_path):
    trial = Trial(classifier(), tmp_path)
    flags = ("--validate", trial.validation, "--compress", "--max-drop", 5)
    quantisation = Compressed(trial, *flags).report["quantisation"]
    assert quantisation["score"]["after"] >= 95 and "[compression]" in quantisation["recipe"]
    assert all("score" in point for point in quantisation["compression"])


def test_what_it_needs_is_named(trial):
    def refusal(*flags):
        return cli.refusal(2, "inspect", trial.model, *flags)

    calib, board = ("--calib", trial.calibration), ("--target", U55)
    assert "--min-sqnr, --max-drop or --flash" in refusal(*calib, *board, "--compress")
    assert "--calib" in refusal(*board, "--compress", "--flash", "1M")
    assert "NPU" in refusal(*calib, "--compress", "--min-sqnr", 20)
    assert "--calib" in refusal(*board, *trial.recipe("[compression]\nweight_sqnr_db = 20"))
    assert "line 3" in refusal(*calib, *board, *trial.recipe("[compression]\nweight_sqnr_db = 99"))
