"""`compile --runtime c` on the emulated board, whose cache fails any missing maintenance."""

import board
import networks
import numpy as np
import pytest
from quantised import Net
from tflite_host_cases import lstm, streaming

import cli

NPUS = ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"]
ON_NPU = ("--on-npu", "all")


def passes(model, target, *flags, is_native=True, main=None):
    out = model.parent / "out"
    report = cli.compile_model(model, target, out, "--runtime", "c", *flags)
    board.run(out, target=str(target), is_native=is_native, main=main)
    return report


@pytest.mark.parametrize("seed", range(9))
def test_random_networks_with_layers_on_the_cpu(seed, save):
    passes(save(networks.random_network(seed)), NPUS[seed % 3], *ON_NPU, is_native=seed > 2)


@pytest.mark.parametrize("target", NPUS)
def test_state_on_the_npu_and_on_the_cpu(target, save):
    assert passes(save(lstm("int8")), target, *ON_NPU)["cpu_ops"] == 0
    assert passes(save(streaming("int8")), target, *ON_NPU)["cpu_ops"] == 3


@pytest.mark.parametrize("level", [1, 0, -1])
def test_each_branch_calls_the_npu(level, tmp_path):
    net = networks.Exits(depth=2)
    # The self-test takes the first sample.
    np.save(tmp_path / "calib.npy", net.pictures([level, *[1, 0, -1] * 3]))
    flags = (*ON_NPU, "--calib", tmp_path / "calib.npy")
    assert passes(net.save(tmp_path), NPUS[level], *flags, is_native=level != 0)["npu_calls"] > 4


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("axis", [1, 3])
def test_an_integer_normalisation_on_the_cpu(activations, axis, tmp_path):
    net = Net((1, 12, 5, 300))
    centred = net.add("Sub", net.x, net.add("ReduceMean", net.x, [axis]))
    power = net.add("ReduceMean", net.add("Mul", centred, centred), [axis])
    net.output(net.add("Div", centred, net.add("Sqrt", net.add("Add", power, 1e-5))))
    np.save(tmp_path / "calib.npy", net.samples(4, 0))
    flags = ("--calib", tmp_path / "calib.npy", "--activations", activations)
    report = passes(net.save(tmp_path), NPUS[0], *flags, *ON_NPU)
    [name] = [row["name"] for row in report["layers"] if row["op"] == "Normalise"]
    passes(net.save(tmp_path), NPUS[0], *flags, "--on-cpu", name)
    assert "tg_normalise(" in (tmp_path / "out/model.c").read_text()


SHARING = r"""
#include <string.h>
#include "model.h"
static unsigned char state[MODEL_STATE_BYTES] __attribute__((aligned(32)));
int main(void) {
  void* arena = board_open(MODEL_SHARED_BYTES, MODEL_FAST_MEMORY_BYTES);
  const size_t in = model_inputs[0].bytes, out = model_outputs[0].bytes;
  model_reset_shared(state);
  for (size_t step = 0; step < MODEL_TEST_STEPS; ++step) {
    memset(arena, (int)step, MODEL_SHARED_BYTES);
    memcpy(model_input(arena, 0), model_test_inputs[0] + step * in, in);
    if (model_run_shared(arena, state)) return 1;
    if (memcmp(model_output(arena, 0), model_test_outputs[0] + step * out, out)) return 2;
  }
  return MODEL_TEST_STEPS < 2;
}
"""


def test_the_npus_state_outlasts_another_use_of_a_shared_arena(save, tmp_path):
    (tmp_path / "main.c").write_text(SHARING)
    assert passes(save(lstm("int8")), NPUS[0], *ON_NPU, main=tmp_path / "main.c")["cpu_ops"] == 0


def test_weights_in_two_memories_are_stored_once(save, tmp_path):
    target = tmp_path / "board.toml"
    target.write_text(networks.TWO_MEMORIES.format(base=NPUS[0], size=20000, port=1, name="mram"))
    report = passes(save(networks.mobile()), target, *ON_NPU)
    assert report["fast_constant_bytes"] > 0
    assert report["flash_bytes"] < report["constant_bytes"] + report["command_bytes"] + 64
