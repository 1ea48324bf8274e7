"""The cost model's estimate for `--runtime c`, against the emulated board's instructions."""

import json

import board
import networks
import pytest
import tflite_layers as ops
from tflite_builder import Builder

import cli

U55 = "ethos-u55-128"


def cpu_cycles(model, folder, *flags):
    cli.compile_model(model, U55, folder, *flags)
    layers = json.loads(cli.call("profile", folder / "model.tgx", "--json"))["layers"]
    return sum(layer["cycles"] for layer in layers if layer["device"] == "cpu")


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_network_on_the_cpu_is_estimated_within_a_fifth(dtype, save, tmp_path):
    flags = ["--set", "cycles_per_instruction=1", "--set", 'npu.without=["Conv", "Reduce"]']
    estimate = cpu_cycles(save(networks.mobile(dtype)), tmp_path / "out", "--runtime", "c", *flags)
    assert estimate > 1e6
    assert estimate == pytest.approx(board.run(tmp_path / "out", target=U55).instructions[0], 0.2)


def test_a_layer_on_the_cpu_waits_for_weights_in_slow_flash(save, tmp_path):
    b = Builder("int8")
    model = save(b.finish(ops.fully_connected(b, shape=(1, 640), units=128)))
    flags = ["--runtime", "c", "--set", 'npu.without=["FullyConnected"]']
    assert cpu_cycles(model, tmp_path / "out", *flags) > 640 * 128 / 1.12


def test_the_counts_serve_only_their_own_runtime(save, tmp_path):
    model, slower = save(networks.with_cpu_island()), ["--set", "cycles_per_instruction=3.2"]
    assert cpu_cycles(model, tmp_path / "a") == cpu_cycles(model, tmp_path / "b", *slower)
    flags = ["--runtime", "c", "--on-npu", "all"]
    usual = cpu_cycles(model, tmp_path / "c", *flags)
    assert cpu_cycles(model, tmp_path / "d", *flags, *slower) == pytest.approx(2 * usual, 0.001)
