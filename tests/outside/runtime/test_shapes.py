"""Packages of several shapes and plans, and padding to a bucket."""

import json
import struct

import numpy as np
import pytest
import tflite_layers as ops
from open_models import open_classifier, pictures, sqnr
from tflite_builder import Builder

import cli

WIDTHS = (16, 24, 40)


def shape_flags(widths):
    return [flag for width in widths for flag in ("--shape", f"in0=1x3x8x{width}")]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The model, its calibration flags at width 32, and a package of three other widths."""
    folder = tmp_path_factory.mktemp("shapes")
    model = open_classifier()
    path = model.save(folder)
    np.save(folder / "calib.npy", pictures(32, 32))
    flags = ("--calib", folder / "calib.npy", "--on-npu", "all")
    plans = ("--plan", "float", "--plan", "cool=Conv2")
    report = cli.compile_model(path, "hybrid", folder / "out", *flags, *shape_flags(WIDTHS), *plans)
    return model, path, flags, folder / "out/model.tgx", report


def test_the_report_lists_shapes_and_plans(made):
    *_, package, report = made
    assert report.items() < json.loads(package.with_name("report.json").read_text()).items()
    assert report["package"]["bytes"] == package.stat().st_size
    for width, shape in zip(WIDTHS, report["package"]["shapes"], strict=True):
        assert shape["inputs"] == {"in0": [1, 3, 8, width]}
        npu, cpu, unquantised, cool = shape["plans"]
        found = [(p["name"], p["npu_calls"], p["exact"]) for p in shape["plans"]]
        assert found == [("npu", 1, True), ("cpu", 0, True), ("float", 0, False), ("cool", 2, True)]
        assert 20 < npu["sqnr_db"] == cpu["sqnr_db"] == cool["sqnr_db"] < 60
        assert unquantised["equals_source"]


@pytest.mark.parametrize("width", WIDTHS)
def test_each_shape_gives_the_results_of_the_quantised_model_on_the_cpu(made, tmp_path, width):
    model, path, flags, package, _ = made
    feeds = {"in0": pictures(1, width, seed=1)}
    found = cli.run(package, feeds, "--shuffle", 1)
    quantised = tmp_path / "quantised.tflite"
    target = ("--target", "hybrid", *flags[:2], *shape_flags([width]))
    cli.call("quantize", path, *target, "-o", quantised)
    on_cpu = cli.run(quantised, feeds)
    model.feeds = feeds
    for name, wanted in model.expected().items():
        np.testing.assert_array_equal(found[name], on_cpu[name])
        assert sqnr(wanted, found[name]) > 20


def test_all_shapes_have_one_quantisation(made):
    """Away from the right edge, a narrow picture's features are those of a wider one."""
    model, _, _, package, _ = made
    wide = pictures(1, 40, seed=2)
    features = model.outputs[1]
    found = [cli.run(package, {"in0": wide[..., :width]})[features][..., :12] for width in WIDTHS]
    assert len(np.unique(found[0])) > 50
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[0], found[2])


@pytest.mark.parametrize("target", ["hybrid", "ethos-u55-128"])
def test_further_shapes_add_no_weights(made, tmp_path, target):
    _, path, flags, _, _ = made

    def constants(widths, *more):
        out = tmp_path / str(len(widths))
        report = cli.compile_model(path, target, out, *flags, *shape_flags(widths), *more)
        return report["package"]["constant_bytes"]

    alone = constants(WIDTHS[:1], "--no-fallback")
    one = constants(WIDTHS[:1])
    assert one > 1.5 * alone
    assert constants(WIDTHS) < 1.35 * one
    feeds = {"in0": pictures(1, WIDTHS[2], seed=3)}
    direct = cli.run(path, feeds, "--target", target, *flags)
    for name, array in cli.run(tmp_path / "3/model.tgx", feeds).items():
        np.testing.assert_array_equal(array, direct[name])


def test_a_missing_shape_is_refused_or_padded_when_asked(made, tmp_path):
    *_, package, _ = made
    np.save(tmp_path / "x.npy", x := pictures(3, 19))
    command = ("run", package, "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    message = cli.refusal(2, *command)
    assert all(f"in0=1x3x8x{width}" in message for width in (19, *WIDTHS))
    assert "padded with zeros to in0=1x3x8x24" in cli.attempt(*command, "--bucket").stderr
    wanted = cli.run(package, {"in0": np.pad(x, [(0, 0), (0, 0), (0, 0), (0, 5)])})
    for name, array in np.load(tmp_path / "y.npz").items():
        np.testing.assert_array_equal(array, wanted[name])
    np.save(tmp_path / "x.npy", pictures(1, 41))
    assert "or larger" in cli.refusal(2, *command, "--bucket")


def test_a_quantised_input_is_padded_with_its_zero_point(tmp_path):
    b = Builder("int8", 1)
    case = b.finish(ops.conv(b, shape=(1, 4, 6, 2), channels=4))
    (tmp_path / "m.tflite").write_bytes(case.model)
    [port] = cli.compile_model(tmp_path / "m.tflite", "hybrid", tmp_path)["inputs"]
    assert port["zero_point"] != 0
    small = np.arange(30, dtype=np.int8).reshape(1, 3, 5, 2)
    whole = np.pad(small, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=port["zero_point"])
    [found] = cli.run(tmp_path / "model.tgx", {port["name"]: small}, "--bucket").values()
    [wanted] = cli.run(tmp_path / "m.tflite", {port["name"]: whole}).values()
    np.testing.assert_array_equal(found, wanted)


def test_other_commands_take_one_of_a_packages_shapes(made, tmp_path):
    *_, package, _ = made

    def width_of(file, *flags):
        return json.loads(cli.call("inspect", file, "--json", *flags))["inputs"][0]["shape"][3]

    last = shape_flags([40])
    assert (width_of(package), width_of(package, *last)) == (16, 40)
    assert "only `compile`" in cli.refusal(2, "inspect", package, *shape_flags(WIDTHS))
    assert "'in0'" in cli.refusal(2, "inspect", package, "--shape", "x=1x3x8x16")
    text, copy = tmp_path / "program.txt", tmp_path / "copy.tgx"
    cli.call("disassemble", package, *last, "-o", text)
    cli.call("assemble", package, *last, "--program", text, "-o", copy)
    assert copy.read_bytes() == package.read_bytes()


def test_a_fallback_is_called_exact_only_if_it_is(made, tmp_path):
    _, path, flags, _, _ = made

    def exact(*more):
        report = cli.compile_model(path, "hybrid", tmp_path, *flags, *more)
        return [plan["exact"] for plan in report["package"]["shapes"][0]["plans"]]

    assert exact("--activations", "float16") == [True, False]
    # The fallback takes over the NPU's rounding; a layer that a plan leaves on the CPU does not.
    rounding = ("--set", "quantisation.arithmetic.rounding=floor")
    assert exact(*rounding, "--plan", "cool=Conv2") == [True, True, False]


@pytest.mark.parametrize(
    ("plan", "cause"),
    [("cool", "no plan"), ("cpu=Conv2", "taken"), ("a=", "no plan"), ("a=Conv22", "'Conv2'")],
)
def test_a_bad_plan_is_refused(made, tmp_path, plan, cause):
    _, path, flags, _, _ = made
    command = ("compile", path, "--target", "hybrid", *flags, "-o", tmp_path, "--plan", plan)
    assert cause in cli.refusal(2, *command)


def test_a_damaged_or_newer_package_is_refused_by_name(made, tmp_path):
    good = made[3].read_bytes()
    flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    newer = good[:8] + struct.pack("<I", 2) + good[12:]
    for contents, cause in [(flipped, "checksum"), (newer, "version 2"), (good[:999], "has 999")]:
        (tmp_path / "bad.tgx").write_bytes(contents)
        message = cli.refusal(2, "inspect", tmp_path / "bad.tgx")
        assert "bad.tgx" in message
        assert cause in message
