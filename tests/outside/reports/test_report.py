"""What report.json says."""

import json

import networks
import numpy as np
import pytest
from quantised import Trial, by_onnx_runtime, classifier
from reports import U55, answers, collapsing, document
from vela import compile_with_vela

import cli

COARSE = ("--plain", "--weights", "per-tensor")


def compiled(path, target=U55, *flags):
    out = path.parent / "out"
    printed = cli.compile_model(path, target, out, *flags)
    report = document(out / "report.html")
    assert report == json.loads((out / "report.json").read_text())
    assert printed.items() < report.items()
    return report


def requested(command, path, *flags):
    cli.call(command, path, "--report", path.parent / "page.html", *flags)
    return document(path.parent / "page.html")


def edges(report):
    nodes = report["nodes"]
    return {(nodes[i]["name"], node["name"]) for node in nodes for i in node["inputs"]}


@pytest.mark.parametrize("target", [U55, "ethos-u65-256", "hybrid"])
@pytest.mark.parametrize("seed", range(3))
def test_its_parts_add_up_to_the_profile(target, seed, save):
    path = save(networks.random_network(seed))
    report = compiled(path, target, "--on-npu", "all")
    profile = json.loads(cli.call("profile", path.parent / "out/model.tgx", "--json"))
    assert report["profile"]["cycles"] == profile["cycles"]
    cycles = sum(node.get("cycles", 0) for node in report["nodes"]) + profile["hand_over_cycles"]
    assert cycles == pytest.approx(profile["cycles"], abs=len(report["nodes"]))
    for memory in report["memories"]:
        moved = np.mean(memory["bandwidth_shares"]) * memory["bytes_per_cycle"] * profile["cycles"]
        slack = 1e-4 * memory["bytes_per_cycle"] * profile["cycles"]
        assert moved == pytest.approx(profile["traffic_bytes"][memory["name"]], 0.01, slack)
    assert len(report["instructions"]) == profile["instruction_count"]
    assert all(0 <= x["start"] <= x["end"] <= profile["cycles"] for x in report["tensors"])


def test_registers_are_those_of_the_profile(save):
    path = save(networks.mobile())
    state = {}
    for instruction in compiled(path)["instructions"][:21]:
        state |= instruction["registers"]
    profile = json.loads(cli.call("profile", path.parent / "out/model.tgx", "--at", 20, "--json"))
    assert state == {entry["name"]: entry["value"] for entry in profile["registers"]}


def test_a_fallback_is_named_with_its_reason_and_the_graph_is_found_in_a_binary(save):
    path = save(networks.with_cpu_island())
    report = compiled(path)
    assert [node["inputs"] for node in report["nodes"]] == [[], [0], [1], [0, 2]]
    fallback = answers(report)["fallback"]
    assert (fallback["headline"], fallback["nodes"]) == ("1 of 4 layers", [1])
    assert report["nodes"][1]["reason"] == report["layers"][1]["reason"]
    assert edges(requested("profile", path.parent / "out/model.tflite")) == edges(report)
    theirs = requested("profile", compile_with_vela(path, U55, path.parent))
    assert [sorted(node["inputs"]) for node in theirs["nodes"]] == [[], [0], [1], [0, 2]]


def test_layers_that_run_in_stripes_form_a_group_and_hold_few_rows(save):
    path = save(networks.mobile())
    assert not any("fusion_group" in x for x in compiled(path, U55, "--no-fusion")["nodes"])
    report = compiled(path, U55, "--sram", "36K")
    first, second = [i for i, x in enumerate(report["nodes"]) if x.get("fusion_group") == 0][:2]
    [ring] = [
        x
        for x in report["tensors"]
        if x["writers"] == [first] and x["readers"] == [second] and x["kind"] == "feature_map"
    ]
    whole = json.loads(report["nodes"][first]["output"].removeprefix("int8"))
    assert ring["shape"][0] < whole[1] and ring["shape"][2] == whole[3]


def test_whether_it_fits(save):
    path = save(networks.mobile())
    for cap, status in [("36K", "warning"), ("4M", "good")]:
        report = requested("profile", path, "--target", U55, "--sram", cap)
        assert answers(report)["fit"]["status"] == status
    assert answers(compiled(path))["fit"]["status"] == "plain"
    smaller = ("--target", U55, "--set", "memory.sram.size_bytes=8192")
    report = requested("profile", path.parent / "out/model.tflite", *smaller)
    assert answers(report)["fit"]["status"] == "bad"


def test_a_collapse_is_traced_to_its_layer_and_equalising_is_no_error(tmp_path):
    trial = Trial(collapsing(), tmp_path, count=8)
    report = compiled(trial.model, U55, "--calib", trial.calibration, *COARSE)
    accuracy = answers(report)["accuracy"]
    assert accuracy["status"] == "bad" and "diagnose" in report["next_steps"][0]["advice"]
    assert report["nodes"][accuracy["nodes"][0]]["name"] in ("Conv2", "Conv4")
    repaired = compiled(trial.model, U55, "--calib", trial.calibration)
    assert answers(repaired)["accuracy"]["status"] == "good"
    for one in (report, repaired):
        errors = [node["error"] for node in one["nodes"] if "error" in node]
        assert one["layer_errors"] == {"samples": 8, "against": "float_model"}
        assert errors[-1]["sqnr_db"] == pytest.approx(
            one["quantisation"]["outputs"][0]["sqnr_db"], abs=0.1
        )
        assert sum(errors[-1]["exact"]) == sum(errors[-1]["errors"]) == 8 * 4 * 12 * 12
    assert len(errors) == 3 and min(error["sqnr_db"] for error in errors) > 25


def test_a_diagnosis_has_its_page_whoever_quantised_and_whether_or_not_it_fits(tmp_path):
    trial = Trial(classifier(), tmp_path, count=8)
    calibration = ("--calib", trial.calibration)
    report = requested("diagnose", trial.model, *calibration, "--target", U55)
    assert report["diagnosis"]["outputs"] == trial.diagnose("--target", U55)["outputs"]
    layers = [x for x in report["diagnosis"]["layers"] if x["op"] != "input"]
    assert report["instructions"]
    assert [report["nodes"][x["node"]]["name"] for x in layers] == [x["name"] for x in layers]
    tiny = ("--target", U55, "--set", "memory.sram.size_bytes=64")
    fit = answers(requested("diagnose", trial.model, *calibration, *tiny))["fit"]
    assert fit["status"] == "bad" and "at least" in fit["detail"]
    theirs = requested("diagnose", trial.model, *calibration, "--quantized", by_onnx_runtime(trial))
    measured = {node["name"]: node["error"] for node in theirs["nodes"] if "error" in node}
    assert set(trial.net.weights) <= set(measured)
    assert min(error["sqnr_db"] for error in measured.values()) > 20


@pytest.mark.parametrize("name", ["source.tflite", "page.txt"])
def test_a_report_replaces_no_other_file(name, save):
    path = save(networks.with_cpu_island())
    before = path.read_bytes()
    assert ".html" in cli.refusal(2, "profile", path, "--report", path.parent / name)
    assert path.read_bytes() == before
