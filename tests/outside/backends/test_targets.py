"""Target files, and importing them from Vela's."""

import json
import tomllib
from importlib.util import find_spec
from pathlib import Path

import networks
import pytest

import cli

ARM_INI = Path(find_spec("ethosu.vela").origin).parents[1] / "config_files/Arm/vela.ini"
BOARD = """\
[System_Config.Base]
core_clock=400e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=0.5
OffChipFlash_clock_scale=0.125
OffChipFlash_read_latency=64

[System_Config.Board]
inherit=System_Config.Base
OffChipFlash_clock_scale=0.25

[Memory_Mode.Shared]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


def import_command(ini, out, accelerator, system, mode=None):
    flags = ["--accelerator", accelerator, "--system-config", system, "-o", out]
    return ["targets", "--import", ini, *flags, *(["--memory-mode", mode] if mode else [])]


def board_command(folder, text):
    (folder / "vela.ini").write_bytes(text if isinstance(text, bytes) else text.encode())
    return import_command(folder / "vela.ini", folder / "board.toml", "ethos-u55-128", "Board")


def profile(model, target, *flags):
    return json.loads(cli.call("profile", model, "--target", target, "--json", *flags))


def test_every_built_in_target_profiles_a_model(save):
    model = save(networks.mobile(size=16))
    for target in json.loads(cli.call("targets", "--json"))["targets"]:
        if target["vendor_profile"]:
            continue
        # So small a model is not worth a long call overhead.
        flags = () if target["name"] == "cpu" else ("--on-npu", "all")
        report = profile(model, target["name"], *flags)
        assert report["cycles"] > 0
        assert (report["npu_cycles"] > 0) == (target["name"] != "cpu")


def test_a_file_gives_only_what_differs(save, tmp_path):
    model, board = save(networks.mobile(size=16)), tmp_path / "board.toml"
    base = profile(model, "ethos-u55-128")
    board.write_text('format = 1\nextends = "ethos-u55-128"\nmemory.flash.bytes_per_cycle = 0.5\n')
    assert profile(model, board)["cycles"] > 1.5 * base["cycles"]
    board.write_text('format = 1\nextends = "ethos-u55-128"\nnpu.clock_mhz = 250\n')
    slow = profile(model, board)
    assert (slow["clock_hz"], slow["npu_cycles"]) == (250e6, base["npu_cycles"])
    assert slow["hand_over_cycles"] == base["hand_over_cycles"] / 2


def test_arms_u65_system_imports_as_the_built_in_one(save, tmp_path):
    model, out = save(networks.mobile(size=16)), tmp_path / "board.toml"
    system = ("ethos-u65-256", "Ethos_U65_High_End", "Dedicated_Sram_384KB")
    cli.call(*import_command(ARM_INI, out, *system))
    # The built-in DRAM is the platform's, which pauses and has no least burst.
    as_stated = ("--set", "dram.pause_cycles=0", "--set", "dram.burst_bytes=128")
    built_in = profile(model, "ethos-u65-256", *as_stated)
    assert profile(model, out)["npu_cycles"] == built_in["npu_cycles"]


@pytest.mark.parametrize(
    ("macs", "system", "mode", "sram", "other"),
    [
        (128, "Flash_Low", "Shared_Sram", (2, 32, 64, 8), (1, 1, 128, 2)),
        (256, "Flash_High", "Sram_Only", (2, 32, 64, 8), (2, 32, 64, 8)),
        (256, "DRAM_Low", "Dedicated_Sram_384KB", (2, 32, 64, 8), (1, 7.5, 128, 24)),
        (1024, "DRAM_Mid", "Dedicated_Sram_384KB", (2, 32, 64, 8), (1, 12, 128, 64)),
        (2048, "DRAM_High", "Dedicated_Sram_384KB", (4, 64, 64, 8), (2, 24, 128, 64)),
        # This size has fewer ports than the system.
        (512, "DRAM_High", "Shared_Sram", (2, 32, 64, 8), (1, 12, 128, 64)),
    ],
)
def test_arms_u85_systems_import_with_their_ports(save, tmp_path, macs, system, mode, sram, other):
    out = tmp_path / "board.toml"
    cli.call(*import_command(ARM_INI, out, f"ethos-u85-{macs}", f"Ethos_U85_SYS_{system}", mode))
    board = tomllib.loads(out.read_text())
    keys = ("ports", "bytes_per_cycle", "max_burst_bytes", "reads_in_flight")
    constants = board["memory"][board["placement"]["constants"]]
    assert tuple(board["memory"]["sram"][key] for key in keys) == sram
    assert tuple(constants[key] for key in keys) == other
    counters = profile(save(networks.mobile(size=16)), out, "--on-npu", "all")["counters"]
    assert counters["SRAM_RD_DATA_BEAT_RECEIVED"] + counters["EXT_RD_DATA_BEAT_RECEIVED"] > 0
    assert (counters["EXT_RD_DATA_BEAT_RECEIVED"] == 0) == (mode == "Sram_Only")


def test_a_u85_keeps_to_the_limits_of_its_driver(tmp_path):
    ini, out = tmp_path / "vela.ini", tmp_path / "board.toml"
    ini.write_text(BOARD.replace("Sram_clock_scale=0.5", "Sram_max_reads=32"))
    cli.call(*import_command(ini, out, "ethos-u85-256", "Board"))
    keys = ("ports", "reads_in_flight", "writes_in_flight", "max_burst_bytes")
    memories = tomllib.loads(out.read_text())["memory"]
    assert [memories["sram"][key] for key in keys] == [1, 12, 16, 256]
    assert [memories["offchipflash"][key] for key in keys] == [1, 64, 32, 256]


def test_nxps_delegate_does_not_drive_a_u85(save):
    flags = ("--target", "ethos-u85-256", "--set", "host.runtime=nxp-delegate")
    message = cli.refusal(2, "profile", save(networks.mobile(size=16)), *flags)
    assert "does not drive" in message and "tflite-micro, c, executorch, package" in message


@pytest.mark.parametrize("accelerator", ["ethos-u55-64", "ethos-u65-256"])
def test_sram_only_has_no_cap_and_no_external_traffic(save, tmp_path, accelerator):
    out = tmp_path / "board.toml"
    cli.call(*import_command(ARM_INI, out, accelerator, "Ethos_U65_Embedded", "Sram_Only"))
    assert tomllib.loads(out.read_text())["memory"]["sram"]["size_bytes"] == "unlimited"
    assert profile(save(networks.mobile(size=16)), out)["external_traffic_bytes"] == 0


@pytest.mark.parametrize(
    "text",
    [
        BOARD,
        BOARD.encode("utf-16"),
        "\ufeff" + BOARD.replace("\n", "\r\n"),
        BOARD.replace("=", " = ").replace("\n", "\u00a0; note\n"),
        BOARD.replace("=", ": ").replace("Sram_clock", "SRAM_CLOCK"),
    ],
)
def test_a_section_overrides_what_it_inherits(tmp_path, text):
    cli.call(*board_command(tmp_path, text))
    board = tomllib.loads((tmp_path / "board.toml").read_text())
    flash = board["memory"][board["placement"]["constants"]]
    assert (flash["bytes_per_cycle"], flash["read_latency_cycles"], flash["port"]) == (2, 64, 1)
    assert (board["npu"]["clock_mhz"], board["memory"]["sram"]["bytes_per_cycle"]) == (400, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOARD.replace("0.25", "0,25"), "line 11: OffChipFlash_clock_scale is '0,25'"),
        (BOARD.replace("400e6", "400"), "line 2: core_clock is '400'"),
        (BOARD.replace("read_latency", "read_latncy"), "did you mean 'offchipflash_read_latency'"),
        (BOARD.replace("=System_Config.Base", "=Base"), "line 10: there is no section 'Base'"),
        (BOARD.replace("=System_Config.Base", "=System_Config.Board"), "inherits from itself"),
        (BOARD.replace(".Board]", ".Bord]"), "--system-config must be one of: Base, Bord"),
        (BOARD.replace("arena_mem_area=Axi0", "arena_mem_area=Axi1"), "cannot be written"),
        (BOARD.replace("axi1_port=OffChipFlash", "axi1_port=Nor"), "line 4: axi1_port is 'Nor'"),
        (BOARD + "cache_mem_area=Axi1\n", "line 17: 'cache_mem_area' is given twice"),
        (BOARD.encode("utf-16-le"), "save it as"),
        ("", "no [System_Config.NAME] section"),
    ],
    ids=range(11),
)
def test_a_wrong_file_names_the_cause(tmp_path, text, message):
    assert message in cli.refusal(2, *board_command(tmp_path, text))
    assert not (tmp_path / "board.toml").exists()
