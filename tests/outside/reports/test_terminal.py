"""The screen that `compile` prints, and the remedies that reports suggest."""

import json
import re

import networks
import pytest
import tflite_layers as ops
from reports import U55
from tflite_builder import Builder

import cli

ON_NPU = ("--target", U55, "--on-npu", "all")


def compiled(path, *flags):
    """The terminal's text, and the report's next steps."""
    text = cli.call("compile", path, *flags, "-o", path.parent / "out")
    return text, json.loads((path.parent / "out/report.json").read_text())["next_steps"]


def cycles(path, *flags):
    return json.loads(cli.call("profile", path, "--json", *flags))["cycles"]


def remedies(steps):
    """Each tried remedy's flags, with the share of the time that it is said to save."""
    advice = " ".join(step["advice"] for step in steps)
    found = re.findall(r"`([^`]+)`\)? saves (\d+)% of the time \(simulated\)", advice)
    return {flags: int(percent) / 100 for flags, percent in found}


def many_islands():
    b = Builder("int8", 3)
    x = ops.conv(b, shape=(1, 10, 10, 4), channels=16)
    for _ in range(40):
        x = ops.conv(b, ops.pool(b, "AVERAGE_POOL_2D", x, kernel=9), (1, 0, 0, 16), 16)
    return b.finish(x)


def weight_bound():
    b = Builder()
    return b.finish(ops.fully_connected(b, shape=(1, 2048)))


def test_compile_prints_one_screen_with_verdicts_first_and_fallbacks_by_cause(save):
    path = save(many_islands())
    text, _ = compiled(path, *ON_NPU)
    title, *lines = text.splitlines()
    assert len(lines) < 40 and max(map(len, lines)) <= 100
    assert title.endswith(U55) and "Does it fit?" in lines[0] and "40 of 81 layers" in lines[3]
    assert re.search(r"by cause\n  40 layers  such as [^\n]*(\n {6}.*)*\n\n", text)
    assert "8x8" in text and "TFLite Micro" in text
    assert cli.call("inspect", path, *ON_NPU).count("cpu: ") == 40


def test_a_cause_comes_once_and_a_faster_memory_gains_what_it_is_said_to(save):
    path = save(weight_bound())
    text, steps = compiled(path, *ON_NPU)
    assert sum("wait for weights" in step["what"] for step in steps) == 1
    assert not any(re.search("computes for only|waits for memory", x["what"]) for x in steps)
    tried = remedies(steps)
    assert set(tried) == {
        "--set placement.constants=sram",
        "--set memory.flash.bytes_per_cycle=2.24",
    }
    package = path.parent / "out/model.tflite"
    for flags, gain in tried.items():
        changed = cycles(package, "--target", U55, *flags.split())
        assert 1 - changed / cycles(package) == pytest.approx(gain, abs=0.006)
    assert "saves" in text and "Prune or cluster" not in text


def test_more_sram_is_suggested_only_if_it_gains(save):
    _, steps = compiled(save(weight_bound()), *ON_NPU, "--sram", "6K")
    assert "wait for weights" in steps[0]["what"] and "--sram" not in steps[0]["advice"]
    b = Builder()
    path = save(b.finish(ops.conv(b, shape=(1, 16, 16, 64), channels=64)))
    _, steps = compiled(path, *ON_NPU, "--sram", "35K")
    gain = 1 - cycles(path, *ON_NPU, "--sram", "70K") / cycles(path, *ON_NPU, "--sram", "35K")
    assert remedies(steps)["--sram 71680"] == pytest.approx(gain, abs=0.006)


def test_a_cause_without_a_tried_remedy_has_advice_and_no_gain(save):
    b = Builder()
    text, steps = compiled(save(b.finish(ops.depthwise(b, shape=(1, 32, 32, 32)))), *ON_NPU)
    assert re.search(r"Depthwise .* costs \d+% of the time", text) and "saves" not in text
    assert steps[0]["advice"].startswith("Not tried: ")
    shown = " ".join(text.split("What to try next")[1].split())
    assert steps[0]["advice"] in shown and not re.search(r"costs \d+% of the time\. \d\.", shown)


@pytest.mark.parametrize("overlaps", [True, False])
def test_too_small_an_arena_names_tensors_as_the_profile_does(overlaps, save, tmp_path):
    b = Builder()
    x = ops.conv(b, shape=(1, 32, 32, 16), channels=32)
    x = ops.conv(b, x, shape=(1, 32, 32, 32), channels=32)
    path = save(b.finish(ops.conv(b, x, shape=(1, 32, 32, 32), channels=8)))
    flags = (*ON_NPU, "--no-fusion", *([] if overlaps else ["--no-in-place"]))
    message = cli.refusal(1, "compile", path, *flags, "--arena", 100, "-o", tmp_path / "out")
    sizes = dict(re.findall(r"'([^']+)' \(([\d.]+) KiB\)", message))
    total = int(re.search(r"at least (\d+) bytes", message)[1])
    assert (sum(map(float, sizes.values())) * 1024 > total) == overlaps
    assert ("which overlap" in message) == overlaps
    tensors = json.loads(cli.call("profile", path, *flags, "--level", "tensors", "--json"))
    assert sizes.keys() <= {tensor["name"] for tensor in tensors["tensors"]}


def test_the_buffers_of_one_layer_have_different_names(save):
    flags = (*ON_NPU, "--sram", "36K", "--level", "tensors")
    table = cli.call("profile", save(networks.mobile()), *flags).split("\n  banks:")[0]
    rows = [tuple(re.split(r"  +", line.strip())[:2]) for line in table.splitlines()[2:]]
    assert len(set(rows)) == len(rows) and any("(2 of " in name for name, _ in rows)
