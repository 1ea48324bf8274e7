"""Compiling generated models, and looking at their plans."""

import json
import re

import numpy as np
from tflite_builder import Builder, assert_same, reference

import cli

U55 = "ethos-u55-128"
ALL_ON_NPU = ("--on-npu", "all")


def assert_proven(out):
    """The streams in a folder do only what Vela's do, apart from making weights."""
    unproven = json.loads((out / "report.json").read_text()).get("unproven", [])
    assert {one["id"] for one in unproven} <= {"weights_made_at_run_time"}


def build(case, path, *flags, target=U55):
    """The report of a compilation whose file gives the reference's results in any legal order."""
    out = path.parent / "out"
    report = cli.compile_model(path, target, out, *flags)
    assert_proven(out)
    expected = reference(case.model, case.inputs)
    assert_same(cli.run(out / "model.tflite", case.inputs), expected)
    if report["npu_calls"]:
        assert_same(cli.run(out / "model.tflite", case.inputs, "--shuffle", 1), expected)
    return report


def inspect(path, *flags, target=U55):
    return json.loads(cli.call("inspect", path, "--target", target, "--json", *flags))


def cycles(path, *flags):
    return inspect(path, *ALL_ON_NPU, *flags)["schedule"]["cycles"]


def least_size(path, flag, *flags, target=U55):
    message = cli.refusal(1, "inspect", path, "--target", target, flag, 0, *flags)
    return int(re.search(r"at least (\d+) bytes", message)[1])


def kernels(path):
    return [line for line in cli.call("disassemble", path).splitlines() if " block=" in line]


def network(layers, dtype="int8"):
    b = Builder(dtype, 5)
    return b.finish(layers(b))


def build_under_random_cap(case, path, seed, target=None):
    """Builds for one of the NPUs, mostly under a tight cap, and gives that target."""
    target = target or cli.some_npu(seed)
    most = inspect(path, *ALL_ON_NPU, target=target)["sram_bytes"]
    least = 0 if "u55" not in target else least_size(path, "--sram", *ALL_ON_NPU, target=target)
    cap = least + int(np.random.default_rng(seed).uniform() ** 3 * max(most - least, 0))
    assert build(case, path, *ALL_ON_NPU, "--sram", cap, target=target)["sram_bytes"] <= cap
    return target
