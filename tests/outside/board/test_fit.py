"""`fit`, on logs that the simulator makes for a board whose figures it is not told."""

import json

import networks
import pytest
import tflite_layers as ops
from board_logs import counters, kit_log
from plans import network

import cli

U55 = "ethos-u55-128"


def compiled(folder, case, target=U55):
    folder.mkdir()
    (folder / "source.tflite").write_bytes(case.model)
    cli.compile_model(folder / "source.tflite", target, folder, "--on-npu", "all", "--effort", 0)
    return folder / "model.tgx"


def log_of(model, *flags):
    log = model.with_name("board.log")
    log.write_text(kit_log(counters(model, *flags)))
    return model, log


def fit(*arguments):
    report = json.loads(cli.call("fit", *arguments, "--json"))
    return {one["field"]: one for one in report["parameters"]}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """It does little but read weights."""
    case = network(lambda b: ops.fully_connected(b, shape=(1, 512), depth=512))
    return compiled(tmp_path_factory.mktemp("fit") / "dense", case)


def test_one_count_determines_one_named_field(dense, tmp_path):
    files, out = log_of(dense, "--set", "flash.read_latency_cycles=400"), tmp_path / "board.toml"
    (latency,) = fit(*files, "-o", out, "--vary", "flash.read_latency_cycles").values()
    assert (latency["after"], latency["status"]) == (pytest.approx(400, rel=0.01), "determined")
    assert f"read_latency_cycles = {latency['after']:g}" in out.read_text()


def test_one_count_does_not_determine_every_field(dense, tmp_path):
    files, out = log_of(dense, "--set", "flash.read_latency_cycles=400"), tmp_path / "board.toml"
    found = fit(*files, "-o", out)
    (changed,) = [one for one in found.values() if one["after"] != one["before"]]
    assert changed["status"] == "confounded"
    assert changed["confounded_with"].startswith("memory.flash.")
    assert "determined" not in {one["status"] for one in found.values()}
    assert found["host.call_cycles"]["status"] == "no_effect"
    seen = json.loads(cli.call("profile", dense, "--target", out, "--observed", files[1], "--json"))
    assert abs(seen["observed"]["npu_cycles"]["error"]) < 0.005


def test_a_log_that_agrees_changes_nothing(dense, tmp_path):
    slower = ("--set", "flash.read_latency_cycles=400")
    found = fit(*log_of(dense, *slower), *slower, "-o", tmp_path / "board.toml")
    assert "read_latency_cycles = 400" in (tmp_path / "board.toml").read_text()
    assert all(one["after"] == one["before"] for one in found.values())


def test_wrong_files_and_fields_are_refused(dense, tmp_path):
    model, log = log_of(dense)
    out = ("-o", tmp_path / "board.toml")
    other = compiled(tmp_path / "other", networks.mobile(size=16), "ethos-u55-256")
    assert "pairs" in cli.refusal(2, "fit", model, *out)
    assert "not compiled" in cli.refusal(2, "fit", model.with_name("source.tflite"), log, *out)
    assert "board.log: line" in cli.refusal(2, "fit", other, log, *out)
    assert "another target" in cli.refusal(2, "fit", model, log, *log_of(other), *out)
    assert "none of" in cli.refusal(2, "fit", model, log, *out, "--vary", "npu.clock_mhz")
    assert "board.log" in cli.refusal(2, "fit", model, log, "-o", log)
    assert not out[1].exists()
