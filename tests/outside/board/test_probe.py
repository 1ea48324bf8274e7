"""`compile --probe` on the emulated board, and its log in `profile --observed` and `fit`."""

import json
import shutil

import board
import networks
import numpy as np
import pytest
from board_logs import counters, hidden_board
from tflite_builder import pack, unpack

import cli

U55, U65, U85 = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"
# Its clock takes 1,000 cycles from one reading to the next.
MAIN = """
#include <stdio.h>
#include "ethosu_driver.h"
#include "model_probe.h"
static void print(const char* text) { fputs(text, stdout); }
static uint32_t cycles(void) {
  static uint32_t now = 0xFFFFF000;
  return now += 1000;
}
int main(void) {
  model_probe(board_open(MODEL_PROBE_ARENA_BYTES, MODEL_FAST_MEMORY_BYTES), print, cycles);
  return 0;
}
"""


def compiled(folder, model, target, *flags):
    folder.mkdir()
    source = folder.with_suffix(".tflite")
    source.write_bytes(model)
    cli.compile_model(source, target, folder, "--probe", "--on-npu", "all", "--effort", 0, *flags)
    return folder


def probed(folder, is_native=True, hooks="", **board_options):
    """The compiled model, and the log of its probe."""
    main, log = folder.with_suffix(".c"), folder.with_suffix(".log")
    main.write_text(MAIN + hooks)
    done = board.run(folder, main=main, is_native=is_native, flags=["-O0"], **board_options)
    log.write_text(done.output)
    return folder / "model.tgx", log


def observed(model, log, status=0):
    done = cli.attempt("profile", model, "--observed", log, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)["observed"]


def with_other_bias(model, index):
    """The model with one operator's bias changed, and the name of that operator."""
    changed = unpack(model)
    graph = changed.subgraphs[0]
    operator = graph.operators[index]
    buffer = changed.buffers[graph.tensors[operator.inputs[2]].buffer]
    bias = np.frombuffer(bytes(buffer.data), np.int32).copy()
    bias += 1000
    buffer.data = bias.view(np.uint8)
    return pack(changed), graph.tensors[operator.outputs[0]].name.decode()


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe") / "island"
    return probed(compiled(folder, networks.with_cpu_island().model, U55), is_native=False)


def test_on_qemu_every_layer_is_counted_as_it_is_simulated(island):
    found = observed(*island)
    profile = json.loads(cli.call("profile", island[0], "--json"))
    devices = {layer["name"]: layer["device"] for layer in profile["layers"]}
    assert found["passed_self_test"]
    assert {layer["name"] for layer in found["layers"]} >= {n for n in devices if "call" not in n}
    on_npu = [layer for layer in found["layers"] if devices[layer["name"]] == "npu"]
    for count in [found["npu_cycles"], *found["counters"], *on_npu]:
        assert count["observed"] == pytest.approx(count["predicted"], abs=3), count
    assert sum(layer["observed"] for layer in on_npu) == found["npu_cycles"]["observed"]
    assert [layer["observed"] for layer in found["layers"] if layer not in on_npu][-1] <= 1000


def test_the_cpu_s_times_are_fitted(island, tmp_path):
    model, log = island
    cli.call("fit", model, log, "-o", tmp_path / "board.toml")
    report = json.loads(cli.call("profile", model, "--target", tmp_path / "board.toml", "--json"))
    (on_cpu,) = [
        layer["cycles"]
        for layer in report["layers"]
        if layer["device"] == "cpu" and "call" not in layer["name"]
    ]
    assert on_cpu == pytest.approx(1000, rel=0.02)


def test_a_queue_that_cannot_reach_the_arena_leaves_the_whole_counts(island):
    hooks = """
    extern const char edata[], __executable_start[];
    uint64_t ethosu_address_remap(uint64_t address, int index) {
      const int in_flash = address >= (uintptr_t)__executable_start && address < (uintptr_t)edata;
      return index < 0 && !in_flash ? 0x10 : address;
    }
    """
    folder = island[0].parent
    model, log = probed(shutil.copytree(folder, folder.with_name("far")), hooks=hooks)
    assert "NPU_QCONFIG" in cli.attempt("profile", model, "--observed", log).stderr
    found = observed(model, log)
    assert (found["npu_cycles"], len(found["layers"])) == (observed(*island)["npu_cycles"], 1)


def test_a_damaged_or_foreign_log_is_refused_by_its_line(island, tmp_path):
    model, log = island
    lines, damaged = log.read_text().splitlines(keepends=True), tmp_path / "damaged.log"

    def refusal(*parts, model=model):
        damaged.write_text("".join(parts))
        return cli.refusal(2, "profile", model, "--observed", damaged)

    assert "line 3: the line does not" in refusal(
        *lines[:2], lines[2].replace("l ", "l 1"), *lines[3:]
    )
    assert f"line {len(lines) - 1}: the probe printed" in refusal(*lines[:4], *lines[5:])
    assert "line 1: the start of this run" in refusal(*lines[1:])
    assert "line 6: the log ends" in refusal(*lines[:6])
    other = compiled(tmp_path / "other", networks.with_cpu_island().model, "ethos-u55-256")
    assert "line 2: this is the log of another" in refusal(
        "boot\n", *lines, model=other / "model.tgx"
    )
    damaged.write_text("".join(lines[5:] + lines + lines[:7] + lines), "utf-16")
    assert observed(model, damaged) == observed(model, log) | {"runs": 2}


@pytest.mark.parametrize(
    ("target", "index", "flags"),
    [(U55, 5, ("--optimize", "memory")), (U65, 8, ()), (U85, 2, ()), (U55, 2, "on the CPU")],
)
def test_the_first_wrong_layer_is_found(target, index, flags, tmp_path):
    """The board gets the constants of a model that differs in one layer."""
    model = networks.mobile(size=24).model
    other, name = with_other_bias(model, index)
    if flags == "on the CPU":
        flags = ("--on-cpu", name)
    folder = compiled(tmp_path / "right", model, target, *flags)
    shutil.copy(compiled(tmp_path / "wrong", other, target, *flags) / "model.c", folder)
    found = observed(*probed(folder), status=1)
    assert (found["passed_self_test"], found["first_wrong_layer"]) == (False, name)


def test_a_hidden_board_is_fitted_to_three_percent(tmp_path):
    hidden, fitted = tmp_path / "hidden.toml", tmp_path / "fitted.toml"
    hidden.write_text(hidden_board(U55, np.random.default_rng(1)))
    cases = [networks.mobile(size=24), *map(networks.random_backbone, range(6))]
    folders = [compiled(tmp_path / f"m{i}", case.model, U55) for i, case in enumerate(cases)]
    logs = [path for folder in folders[:3] for path in probed(folder, target=str(hidden))]
    cli.call("fit", *logs, "-o", fitted)
    errors = {U55: [], fitted: []}
    for model in (folder / "model.tgx" for folder in folders[3:]):
        true = counters(model, "--target", hidden)["NPU_ACTIVE"]
        for name, found in errors.items():
            found.append(abs(counters(model, "--target", name)["NPU_ACTIVE"] / true - 1))
    assert max(errors[fitted]) < 0.03 < max(errors[U55]), errors


def test_the_probe_needs_the_c_runtime_and_an_npu(island, tmp_path):
    command = ("compile", island[1].with_suffix(".tflite"), "--probe", "-o", tmp_path / "out")
    assert "--runtime c" in cli.refusal(2, *command, "--target", U55, "--runtime", "tflite-micro")
    assert "NPU" in cli.refusal(2, *command, "--target", "cpu")
