"""Programs for described NPUs, simulated from their packages, against outside runtimes."""

import json
import re
import zlib

import networks
import numpy as np
import onnx_cases
import pytest
import quantised
from plans import ALL_ON_NPU
from tflite_builder import assert_same, reference
from tflite_cases import CASES

import cli

DESIGNS = ["systolic", "simd", "hybrid"]
SPLITS = ["auto", "layer", "channel", "space", "pipeline"]
QUANTISED = [name for name in CASES if name.endswith(("int8", "int16"))]


def some_setup(key):
    """Spreads cases over the designs, the cores and the splits, the same way in every run."""
    number = zlib.crc32(str(key).encode())
    cores = [1, 3, 4][number // 3 % 3]
    split = SPLITS[number // 9 % 5] if cores > 1 else "auto"
    return DESIGNS[number % 3], "--cores", cores, "--split", split


def compile_and_compare(case, path, target, *flags):
    out = path.parent / "out"
    report = cli.compile_model(path, target, out, *ALL_ON_NPU, *flags)
    assert_same(
        cli.run(out / "model.tgx", case.inputs, "--shuffle", 1), reference(case.model, case.inputs)
    )
    return report


@pytest.mark.parametrize("name", QUANTISED)
def test_operator(name, save):
    case = CASES[name]()
    compile_and_compare(case, save(case), *some_setup(name))


@pytest.mark.parametrize(
    "make", [networks.random_network, networks.random_backbone, networks.random_batch]
)
@pytest.mark.parametrize("seed", range(16))
def test_random_network(seed, make, save):
    case = make(seed)
    sram = ["2MiB", "64KiB", "16KiB"][seed % 3]
    small = ("--set", f"sram.size_bytes={sram}", "--set", f"input_bytes={4096 << seed % 5}")
    compile_and_compare(case, save(case), *some_setup((seed, make.__name__)), *small)


@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize("target", DESIGNS)
def test_mobile_network(target, cores, save):
    case = networks.mobile()
    report = compile_and_compare(case, save(case), target, "--cores", cores)
    assert report["cpu_ops"] == 0
    assert [output["values_differing"] for output in report["self_test"]] == [0, 0]


@pytest.mark.parametrize(("kind", "least_db"), [("float16", 50), ("bfloat16", 32)])
@pytest.mark.parametrize("make", [quantised.classifier, quantised.transformer])
@pytest.mark.parametrize("target", DESIGNS)
def test_halves_stay_near_float32(target, make, kind, least_db, tmp_path):
    net = make()
    flags = (*ALL_ON_NPU, "--activations", kind, "--cores", 2)
    assert cli.compile_model(net.save(tmp_path), target, tmp_path / "out", *flags)["cpu_ops"] == 0
    package = tmp_path / "out/model.tgx"
    assert re.search(rf"(conv|product) out={kind}\[", cli.call("disassemble", package))
    [found] = cli.run(package, net.feeds, "--shuffle", 1).values()
    [wanted] = net.expected().values()
    assert quantised.sqnr(wanted, found) > least_db


FLOAT_KINDS = ("conv", "pools-", "products", "reductions", "movement", "resize", "residual")
# Of each kind, the case for the newest opset.
FLOAT_CASES = {
    name.split("-")[0]: name for name in onnx_cases.CASES if name.startswith(FLOAT_KINDS)
}


@pytest.mark.parametrize("name", FLOAT_CASES.values())
def test_float16_operators(name, tmp_path):
    model = onnx_cases.CASES[name]()
    target, *flags = some_setup(name)
    flags += [*ALL_ON_NPU, "--activations", "float16"]
    assert cli.compile_model(model.save(tmp_path), target, tmp_path / "out", *flags)["npu_ops"] > 0
    found = cli.run(tmp_path / "out/model.tgx", model.feeds, "--shuffle", 1)
    for output, wanted in model.expected().items():
        if wanted.dtype == np.float32 and wanted.any():
            assert quantised.sqnr(wanted, found[output]) > 45, output


@pytest.mark.parametrize("target", DESIGNS)
def test_a_transformer_in_integers_is_wholly_on_the_npu(target, tmp_path):
    trial = quantised.Trial(quantised.transformer(), tmp_path)
    flags = ("--calib", trial.calibration, *ALL_ON_NPU, "--cores", 4)
    report = cli.compile_model(trial.model, target, tmp_path / "out", *flags)
    assert report["cpu_ops"] == 0
    assert report["self_test"][0]["values_differing"] == 0
    program = cli.call("disassemble", tmp_path / "out/model.tgx")
    assert all(f" {word} " in program for word in ("product", "softmax", "layer_norm"))
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": trial.others}).values()
    assert quantised.sqnr(trial.wanted, found) > 25


NARROW_SUMS = [
    "accumulator_bits = 18",
    "partial_sum_depth = 2\npartial_sum_bits = 16\nunsigned_inputs = true",
    'rounding = "floor"',
]


@pytest.mark.parametrize("arithmetic", NARROW_SUMS)
def test_the_targets_own_arithmetic_is_simulated(arithmetic, save, tmp_path):
    case, target = networks.mobile(), tmp_path / "chip.toml"
    target.write_text(f'format = 1\nextends = "hybrid"\n[quantisation.arithmetic]\n{arithmetic}')
    report = cli.compile_model(save(case), target, tmp_path / "out", "--cores", 2)
    assert [output["values_differing"] for output in report["self_test"]] == [0, 0]
    found = cli.run(tmp_path / "out/model.tgx", case.inputs)
    assert any((found[name] != x).any() for name, x in reference(case.model, case.inputs).items())


def test_four_bit_weights_are_stored_in_four_bits(tmp_path):
    trial = quantised.Trial(quantised.classifier(), tmp_path)
    eight, four = (
        cli.compile_model(
            trial.model, "hybrid", tmp_path / "out", *ALL_ON_NPU, *trial.command("")[2:], *flags
        )
        for flags in ((), ("--weight-bits", 4))
    )
    assert four["constant_bytes"] < 0.7 * eight["constant_bytes"]
    assert four["self_test"][0]["values_differing"] == 0


def test_a_program_goes_through_its_text_and_a_missing_wait_is_a_hazard(save, tmp_path):
    case = networks.mobile()
    compile_and_compare(case, save(case), "hybrid", "--cores", 4)
    package, text, copy = tmp_path / "out/model.tgx", tmp_path / "p.txt", tmp_path / "copy.tgx"
    cli.call("disassemble", package, "-o", text)
    cli.call("assemble", package, "--program", text, "-o", copy)
    assert cli.call("disassemble", copy) == text.read_text()
    lines = text.read_text().splitlines()
    hasty = [line for line in lines if not re.search(r"\bbarrier\b|wait .*kernels", line)]
    text.write_text("\n".join(hasty))
    done = cli.attempt("assemble", package, "--program", text, "-o", copy)
    assert done.returncode != 0 and "hazard" in done.stderr


def test_a_package_takes_other_rates_but_not_another_machine(save, tmp_path):
    cli.compile_model(save(networks.mobile()), "hybrid", tmp_path / "out")
    command = ("profile", tmp_path / "out/model.tgx", "--set")
    assert "500 MHz" in cli.call(*command, "npu.clock_mhz=500")
    for setting in ("accumulator_bits=14", "sram.size_bytes=16K", "without=Conv"):
        assert "compile the source model again" in cli.refusal(2, *command, setting)


def test_a_layer_can_be_pinned_to_an_engine_and_given_a_split(tmp_path):
    path = quantised.classifier().save(tmp_path)

    def kernels(*flags):
        command = ("profile", path, "--target", "hybrid", "--cores", 4, *ALL_ON_NPU, *flags)
        found = json.loads(cli.call(*command, "--level", "instructions", "--json"))
        return [
            (one["unit"], one["core"])
            for one in found["instructions"]
            if " conv " in f" {one['text']}" and found["layers"][one["layer"]]["name"] == "Conv0"
        ]

    for engine, unit in {"array": "mac_array", "scalar": "scalar_unit"}.items():
        pinned = kernels("--engine", f"Conv0={engine}", "--split", "Conv0=space")
        assert set(pinned) == {(unit, core) for core in range(4)}
    assert set(kernels("--engine", "Conv0=vector", "--split", "Conv0=layer")) == {
        ("vector_unit", 0)
    }


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("simd", "--engine", "Conv0=array"), "has no array engine"),
        (("hybrid", "--engine", "Conv0=matrix"), "array"),
        (("hybrid", "--engine", "Conv00=array"), "Conv0'"),
        (("hybrid", "--engine", "array"), "needs a layer"),
        (("hybrid", "--cores", 2, "--split", "Conv0=pipeline"), "whole model"),
        (("ethos-u55-128", "--split", "space"), "described NPUs"),
        (("hybrid", "--cores", 0), "cores"),
        (("hybrid", "--set", "colums=8"), "columns"),
        (("hybrid", "--set", "size_bytes=1MiB", "--set", "clock_mhz=1"), "npu.clock_mhz"),
    ],
)
def test_wrong_options_name_the_fix(flags, words, tmp_path):
    path = quantised.classifier().save(tmp_path)
    assert words in cli.refusal(2, "inspect", path, "--target", *flags)
