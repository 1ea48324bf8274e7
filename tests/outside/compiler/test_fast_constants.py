"""Weights in two memories: a small fast one before the external flash."""

import json
import subprocess

import networks
import pytest
import tflite_layers as ops
from plans import ALL_ON_NPU, U55, build, inspect, network

import cli

MAIN = """#include <stdio.h>
#include "model.h"
uint64_t ethosu_address_remap(uint64_t address, int index);
int main(void) {
  const uint64_t inside = (uintptr_t)model_data + 64, outside = (uintptr_t)model_data - 64;
  if (ethosu_address_remap(inside, 0) != inside || ethosu_address_remap(outside, 3) != outside)
    return 1;
  fwrite((const void*)(uintptr_t)ethosu_address_remap(inside, 3), 1, MODEL_FAST_DATA_BYTES, stdout);
  return 0;
}
"""


@pytest.fixture
def board(tmp_path):
    def write(size, base=U55, name="mram"):
        path = tmp_path / "board.toml"
        path.write_text(networks.TWO_MEMORIES.format(base=base, size=size, port=1, name=name))
        return path

    return write


def dense(b):
    x = ops.fully_connected(b, shape=(1, 128), units=128)
    for _ in range(5):
        x = ops.fully_connected(b, x, depth=128, units=128)
    return x


@pytest.mark.parametrize("base", [U55, "ethos-u65-512", "ethos-u85-256"])
@pytest.mark.parametrize("seed", range(4))
def test_the_results_stay_and_the_memory_is_not_overfilled(seed, base, board, save):
    case = networks.random_backbone(seed) if seed else networks.with_cpu_island()
    report = build(case, save(case), *ALL_ON_NPU, target=board(3000, base))
    assert 0 < report["fast_constant_bytes"] <= 3000


def test_more_room_is_faster(board, save, tmp_path):
    case = network(dense)
    path = save(case)
    curve = [inspect(path)["schedule"]["cycles"]]
    for size in (20_000, 60_000, 200_000):
        target = board(size)
        curve.append(build(case, path, target=target)["schedule"]["cycles"])
    assert all(later < 0.92 * earlier for earlier, later in zip(curve, curve[1:], strict=False))
    profile = cli.call("profile", tmp_path / "out/model.tflite", "--target", target, "--json")
    assert json.loads(profile)["cycles"] == pytest.approx(curve[-1], abs=1)
    alone = json.loads(cli.call("profile", tmp_path / "out/model.tflite", "--json"))
    assert alone["cycles"] > 0.95 * curve[0]


def test_a_memory_without_room_gets_nothing(board, save, tmp_path):
    assert "fast_constant_bytes" not in cli.compile_model(save(network(dense)), board(0), tmp_path)
    assert "remap" not in (tmp_path / "model.c").read_text()


def test_weights_that_are_hidden_behind_work_leave_the_room_to_others(board, save):
    def busy_then_starved(b):
        x = ops.conv(b, shape=(1, 24, 24, 32), channels=48)
        x = ops.fully_connected(b, ops.reduce(b, "MEAN", [1, 2], x), depth=48, units=256)
        return x

    path = save(network(busy_then_starved))
    flags = (*ALL_ON_NPU, "--no-prefetch")
    slow, some, all_ = (
        inspect(path, *flags, target=board(size))["schedule"]["cycles"]
        for size in (16, 16_000, 100_000)
    )
    assert slow - some > 0.5 * (slow - all_)


def test_the_firmware_is_pointed_at_a_copy_of_the_files_bytes(board, save, tmp_path):
    out = tmp_path / "out"
    report = cli.compile_model(save(network(dense)), board(40_000), out)
    (out / "main.c").write_text(MAIN)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(["cc", *flags, "main.c", "model.c", "-o", "main"], cwd=out, check=True)
    copy = subprocess.check_output([out / "main"])
    assert len(copy) == report["fast_constant_bytes"] > 30_000
    assert copy in (out / "model.tflite").read_bytes()


def test_a_memory_that_cannot_hold_them_is_refused(board, save):
    command = ("inspect", save(network(dense)), "--target")
    assert "holds no tensors" in cli.refusal(2, *command, board(1000, name="sram"))
    assert "one memory" in cli.refusal(3, *command, board(1000, "nxp-imx93"))
