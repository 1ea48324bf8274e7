"""Set-ups and streams that an Ethos-U would not run, and the least memory that a refusal names."""

import struct

import networks
import numpy as np
import pytest
import tflite_layers as ops
from plans import ALL_ON_NPU, U55, inspect, least_size, network
from test_targets import BOARD, board_command
from tflite_builder import pack, unpack

import cli

NPU_OP_PMU_MASK = 0x13


@pytest.mark.parametrize("excess", [0, 4])
def test_the_queue_holds_16_mib(excess, save, tmp_path):
    cli.compile_model(save(network(ops.conv)), U55, tmp_path, *ALL_ON_NPU)
    path = tmp_path / "model.tflite"
    model = unpack(path.read_bytes())
    graph = model.subgraphs[0]
    buffer = model.buffers[graph.tensors[graph.operators[0].inputs[0]].buffer]
    head, commands = buffer.data[:28].tobytes(), buffer.data[32:].tobytes()
    words = (1 << 22) + excess // 4
    idle = struct.pack("<I", NPU_OP_PMU_MASK) * (words - len(commands) // 4)
    stream = head + struct.pack("<BBH", 2, words >> 16, words & 0xFFFF) + idle + commands
    buffer.data = np.frombuffer(stream, np.uint8)
    graph.tensors[graph.operators[0].inputs[0]].shape = [len(stream)]
    path.write_bytes(pack(model))
    done = cli.attempt("profile", path)
    assert (done.returncode, "QSIZE" in done.stderr) == ((1, True) if excess else (0, False))


@pytest.mark.parametrize(
    "change", ["[memory.sram]\nport = 1", '[placement]\nfast_scratch = "flash"']
)
def test_a_u55_cannot_write_through_port_1(change, save, tmp_path):
    target = tmp_path / "board.toml"
    target.write_text(f'format = 1\nextends = "{U55}"\n{change}\n')
    path = save(network(ops.conv))
    assert "only reads" in cli.refusal(2, "inspect", path, "--target", target)
    target.write_text('format = 1\nextends = "ethos-u65-256"\n[memory.sram]\nport = 1\n')
    inspect(path, target=target)


def test_neither_a_setting_nor_velas_file_can_put_a_u55s_arena_there(save, tmp_path):
    command = ("inspect", save(network(ops.conv)), "--target", U55, "--set", "memory.sram.port=1")
    assert "only reads" in cli.refusal(2, *command)
    text = BOARD.replace("axi1_port=OffChipFlash", "axi1_port=Dram")
    text = text.replace("arena_mem_area=Axi0", "arena_mem_area=Axi1")
    assert "only reads" in cli.refusal(2, *board_command(tmp_path, text))


@pytest.mark.parametrize("make", [networks.random_network, networks.random_backbone])
@pytest.mark.parametrize("seed", range(12, 24))
def test_the_least_size_works_and_nothing_is_smaller(seed, make, save):
    path = save(make(seed))
    least = least_size(path, "--sram")
    assert inspect(path, "--sram", least)["sram_bytes"] == least
    cli.refusal(1, "inspect", path, "--target", U55, "--sram", least - 1)
    for cap in ((), ("--sram", least * 11 // 10), ("--sram", least * 3 // 2)):
        assert inspect(path, "--optimize", "memory", *cap)["sram_bytes"] >= least
