"""If on an NPU: each branch has its own program, and an inference pays only for its own."""

import json
import re

import numpy as np
import pytest
import tflite_builder
from networks import Exits
from open_models import sqnr
from quantised import results
from reports import U55, document

import cli

MIXED = [1, 0, -1] * 8


def compiled(folder, target=U55, *flags, depth=1, levels=MIXED):
    net = Exits(depth)
    np.save(folder / "calib.npy", net.pictures(levels))
    return net, cli.compile_model(
        net.save(folder), target, folder, "--calib", folder / "calib.npy", *flags
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exits")
    return folder, *compiled(folder, U55, "--on-npu", "all")


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("target", [U55, "ethos-u65-256", "hybrid"])
def test_each_branch_is_on_the_npu_and_gives_the_quantised_models_results(tmp_path, target, depth):
    net, report = compiled(tmp_path, target, "--on-npu", "all", depth=depth)
    devices = {row["device"] for row in report["layers"] if row["op"] in ("Conv", "FullyConnected")}
    assert devices == {"npu"} and report["npu_calls"] >= 2 + 2 * depth
    x = net.pictures([1, 0, -1] * 2, seed=1)
    [found] = cli.run(tmp_path / "model.tgx", {"in0": x}, "--shuffle", 1).values()
    assert sqnr(results(tmp_path / "model.onnx", x), found) > 22
    flags = ("--target", target, "--calib", tmp_path / "calib.npy")
    cli.call("quantize", tmp_path / "model.onnx", *flags, "-o", tmp_path / "int8.tflite")
    np.testing.assert_array_equal(found, results(tmp_path / "int8.tflite", x))
    assert document(tmp_path / "report.html")["npu_calls"] == report["npu_calls"]


def test_an_early_exit_pays_only_for_what_it_ran(made, tmp_path):
    folder, net, report = made
    (tmp_path / "once.toml").write_text(
        "format = 1\n[firmware]\ngate_after_us = 0\n[[client]]\ninferences = 1"
    )

    def cycles(level):
        np.save(tmp_path / "x.npy", net.pictures([level]))
        flags = ("--scenario", tmp_path / "once.toml", "--input", tmp_path / "x.npy", "--json")
        played = json.loads(cli.call("bench", folder / "model.tgx", *flags))
        assert played["passed"]
        return played["median_ms"] * 500e3

    [choice] = report["schedule"]["branches"]
    assert choice["else_cycles"] > 10 * choice["then_cycles"]
    assert cycles(0) - cycles(1) == pytest.approx(
        choice["else_cycles"] - choice["then_cycles"], rel=0.02
    )
    profile = json.loads(cli.call("profile", folder / "model.tgx", "--json"))
    assert profile["cycles"] == pytest.approx(report["schedule"]["cycles"], rel=0.02)


def test_the_boards_file_plans_one_arena_for_all_subgraphs(made):
    folder, _, report = made
    model = tflite_builder.unpack((folder / "model.tflite").read_bytes())
    [plan] = [entry for entry in model.metadata if entry.name == b"OfflineMemoryAllocation"]
    offsets = iter(np.frombuffer(model.buffers[plan.buffer].data, np.int32)[3:])
    spans = []
    for graph in model.subgraphs:
        sizes = [np.prod(t.shape, dtype=int) * (4 if t.type == 0 else 1) for t in graph.tensors]
        spans.append([(start, start + size) for size, start in zip(sizes, offsets, strict=False)])
    assert (
        max(end for graph in spans for start, end in graph if start >= 0) == report["arena_bytes"]
    )
    # TFLite Micro copies the operands in and the results out, so they must lie apart.
    [choice] = [
        op for op in model.subgraphs[0].operators if hasattr(op.builtinOptions, "thenSubgraphIndex")
    ]
    outer = [spans[0][index] for index in [*choice.inputs, *choice.outputs]]
    for graph, own in zip(model.subgraphs[1:], spans[1:], strict=True):
        for start, end in (own[index] for index in [*graph.inputs, *graph.outputs]):
            assert start >= 0 and all(
                end <= other or other_end <= start for other, other_end in outer
            )
    read = json.loads(cli.call("inspect", folder / "model.tflite", "--json"))
    assert (read["npu_calls"], read["arena_bytes"]) == (report["npu_calls"], report["arena_bytes"])
    on_npu = {row["name"] for row in report["layers"] if row["op"] == "Conv"}
    assert on_npu <= {row["name"] for row in read["layers"]}


def test_caps_and_pins_reach_into_branches(made, tmp_path):
    _, _, free = made
    cap = free["sram_bytes"] * 2 // 3
    assert compiled(tmp_path, U55, "--sram", cap)[1]["sram_bytes"] <= cap
    inner = [row["name"] for row in free["layers"] if row["op"] == "Conv"][2]
    _, report = compiled(tmp_path, U55, "--on-cpu", inner)
    assert [row["device"] for row in report["layers"] if row["name"] == inner] == ["cpu"]
    command = (
        "compile",
        tmp_path / "model.onnx",
        "--target",
        U55,
        "--calib",
        tmp_path / "calib.npy",
        "-o",
        tmp_path,
    )
    assert "no such layer" in cli.refusal(2, *command, "--on-cpu", "Conv999")
    assert "--flash" in cli.refusal(1, *command, "--flash", "8K")


@pytest.mark.parametrize("flag", ["--sram", "--arena", "--flash"])
def test_a_refusal_names_the_least_cap_for_all_branches(flag, made, tmp_path):
    folder = made[0]
    command = ("compile", folder / "model.onnx", "--target", U55, "--calib", folder / "calib.npy")
    command += ("-o", tmp_path, flag)
    least = int(re.search(r"at least (\d+)", cli.refusal(1, *command, "1K"))[1])
    cli.call(*command, least)
    assert f"at least {least} " in cli.refusal(1, *command, least - 1)


def test_a_branch_that_no_sample_takes_is_named(tmp_path):
    _, report = compiled(tmp_path, levels=[0] * 8)
    assert any("no sample takes the then branch" in line for line in report["warnings"])


def test_a_budget_holds_for_the_branches_too(made, tmp_path):
    wanted = made[2]["quantisation"]["outputs"][0]["sqnr_db"] + 12
    _, report = compiled(tmp_path, U55, "--min-sqnr", wanted)
    assert report["quantisation"]["outputs"][0]["sqnr_db"] >= wanted


def test_an_integer_tflite_model_keeps_its_results(made, tmp_path):
    folder, net, _ = made
    source = tmp_path / "int8.tflite"
    cli.call(
        "quantize",
        folder / "model.onnx",
        "--target",
        U55,
        "--calib",
        folder / "calib.npy",
        "-o",
        source,
    )
    assert cli.compile_model(source, U55, tmp_path, "--on-npu", "all")["npu_calls"] >= 4
    x = net.pictures([1, 0], seed=2)
    [found] = cli.run(tmp_path / "model.tgx", {"in0": x}).values()
    np.testing.assert_array_equal(found, results(source, x))
