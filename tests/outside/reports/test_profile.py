"""`profile`, on our files, Vela's and uncompiled models."""

import json
from collections import defaultdict

import networks
import pytest
import tflite_layers as ops
from tflite_builder import Builder
from vela import compile_with_vela

import cli

U55 = "ethos-u55-128"
ALL_ON_NPU = ("--on-npu", "all")


def profile(path, *flags):
    return json.loads(cli.call("profile", path, "--json", *flags))


def on_npu(report):
    return [layer for layer in report["layers"] if layer["device"] == "npu"]


@pytest.fixture(scope="module")
def mobile(tmp_path_factory):
    """One network: as the source, and as each compiler leaves it."""
    folder = tmp_path_factory.mktemp("mobile")
    source = folder / "source.tflite"
    source.write_bytes(networks.mobile().model)
    cli.compile_model(source, U55, folder, *ALL_ON_NPU)
    return {
        "source": source,
        "ours": folder / "model.tflite",
        "package": folder / "model.tgx",
        "vela": compile_with_vela(source, U55, folder / "fast"),
        "striped": compile_with_vela(source, U55, folder / "small", "Size"),
    }


def test_a_model_its_package_and_its_board_file_have_one_profile(mobile):
    expected = profile(mobile["source"], "--target", U55, *ALL_ON_NPU)
    for kind in ("ours", "package"):
        assert profile(mobile[kind]) | {"file": ""} == expected | {"file": ""}
    inspected = json.loads(
        cli.call("inspect", mobile["source"], "--target", U55, "--json", *ALL_ON_NPU)
    )
    for key in ("sram_bytes", "constant_bytes", "cpu_ops"):
        assert expected[key] == inspected[key]
    names = {layer["name"] for layer in inspected["layers"]}
    assert {layer["name"] for layer in on_npu(expected)} <= names


@pytest.mark.parametrize("kind", ["ours", "vela", "striped"])
def test_layers_add_up_to_the_totals(mobile, kind):
    report = profile(mobile[kind])
    layers, counters = report["layers"], report["counters"]
    assert sum(x["cycles"] for x in layers) == pytest.approx(report["cycles"], abs=len(layers))
    assert counters["NPU_ACTIVE"] == report["npu_cycles"] > report["macs"] / 128
    flash = 8 * counters["AXI1_RD_DATA_BEAT_RECEIVED"]
    assert report["external_traffic_bytes"] == pytest.approx(flash, abs=8)
    assert {x["basis"] for x in on_npu(report)} == {"simulated"}
    assert 0 < report["mac_utilisation"] <= report["roofline_utilisation"] <= 1


def test_stripes_and_slices_of_an_unnamed_stream_form_the_models_layers(mobile):
    def convolutions(report):
        return [(x["op"], x["macs"]) for x in on_npu(report) if x["op"].endswith("3x3")]

    striped = profile(mobile["striped"])
    assert max(x["kernels"] for x in on_npu(striped)) > 4
    # We fold the first convolution's window, which is then no longer 3x3.
    assert convolutions(striped)[1:] == convolutions(profile(mobile["ours"]))
    assert convolutions(striped)[0] == ("conv 3x3", 24 * 24 * 16 * 27)


@pytest.mark.parametrize("kind", ["ours", "vela"])
def test_tensors_follow_from_the_addresses(mobile, kind):
    tensors = profile(mobile[kind], "--level", "tensors")["tensors"]
    (image,) = [t for t in tensors if t["kind"] == "input"]
    assert (image["bytes"], image["layout"], image["memory"]) == (48 * 48 * 3, "NHWC", "sram")
    assert sorted(t["bytes"] for t in tensors if t["kind"] == "output") == [37, 12 * 12 * 96]
    first = next(t for t in tensors if t["kind"] == "feature_map")
    assert first["bytes"] == 24 * 24 * 16
    assert image["last_instruction"] == first["first_instruction"] < first["last_instruction"]
    assert {t["memory"] for t in tensors if t["kind"] == "constant"} == {"flash"}
    # 24 channels take two bricks.
    assert 0.25 in {t["padding_share"] for t in tensors}


def test_instructions_stalls_and_the_critical_path(mobile):
    report = profile(mobile["vela"], "--level", "instructions")
    instructions, path = report["instructions"], report["critical_path"]
    listing = cli.call("disassemble", mobile["vela"])
    assert all(i["text"] in listing for i in instructions)
    assert instructions[path[-1]]["end"] == report["cycles"]
    assert [instructions[i]["waited_for"] for i in path[1:]] == path[:-1]
    assert all(i["held_by"] != "none" for i in instructions if i["start"] > i["ready"])
    idle = sum(gap["end"] - gap["start"] for gap in report["idle_gaps"])
    spent = report["spent_cycles"]
    assert 0 < idle == pytest.approx(spent["transfer"] + spent["commands"], abs=len(instructions))


def test_registers_hold_the_latest_write(mobile):
    instructions = profile(mobile["ours"], "--level", "instructions")["instructions"]
    kernels = [n for n, i in enumerate(instructions) if i["unit"] == "mac_array"]
    for number, depth in [(kernels[0], 16), (kernels[1], 64)]:
        report = profile(mobile["ours"], "--at", number, "--level", "registers")
        state = {r["name"]: r["value"] for r in report["registers"]}
        writes = [c for c in report["commands"] if c["sets_register"]]
        assert state == {c["name"]: c["value"] for c in writes if c["instruction"] <= number}
        assert state["OFM_DEPTH_M1"] == depth - 1
    assert "no instruction 9999" in cli.refusal(2, "profile", mobile["ours"], "--at", 9999)


def test_the_trace_has_every_instruction_and_no_overlap_on_a_track(mobile, tmp_path):
    report = profile(mobile["vela"], "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    ends = defaultdict(float)
    for event in (e for e in events if e["ph"] == "X"):
        assert event["ts"] >= ends[event["tid"]] - 1e-6
        ends[event["tid"]] = event["ts"] + event["dur"]
    assert set(ends) == {e["tid"] for e in events if e["ph"] == "M"}
    assert max(ends.values()) == pytest.approx(report["milliseconds"] * 1000, abs=0.002)
    assert sum("instruction" in e["args"] for e in events) == report["instruction_count"]
    cli.refusal(2, "profile", mobile["vela"], "--trace", mobile["vela"])


def test_the_terminal_shows_the_chosen_levels_and_ends_with_findings(mobile):
    def headings(*flags):
        blocks = cli.call("profile", mobile["ours"], *flags).split("\n\n")
        return [block.split()[0].strip(",") for block in blocks if ".tflite on" not in block]

    assert headings() == ["Layers", "Findings"]
    assert headings("--level", "summary") == ["Findings"]
    assert headings("--level", "tensors,registers") == [
        *("Tensors", "Banks", "Commands", "PMU", "Findings")
    ]
    assert {"Layers", "Instructions", "Longest"} < set(headings("--level", "all"))


def test_names_stay_text(save):
    path = save(networks.with_cpu_island("\x1b[2J" + "é" * 40 + "\x07"))
    text = cli.call("profile", path, "--target", U55, "--level", "all")
    assert "\x07" not in text and "\x1b" not in text and "é\\x07" in text


def test_cpu_operators_and_hand_overs_have_a_cost(save):
    path = save(networks.with_cpu_island())
    report = profile(path, "--target", U55, "--on-npu", "all")
    (pool,) = [x for x in report["layers"] if x["device"] == "cpu"]
    assert pool["basis"] == "estimated" and "8x8" in pool["reason"]
    assert pool["cycles"] == report["cpu_cycles"] == round(10 * 10 * 16 * 81 / 1.1 + 500)
    assert (report["cpu_ops"], report["npu_calls"], report["hand_over_cycles"]) == (1, 2, 4000)
    alone = profile(path)
    assert (alone["target"], alone["npu_cycles"], alone["cpu_ops"]) == ("cpu", 0, 4)


def test_a_float_model_needs_no_calibration():
    report = profile(cli.ROOT / "examples/digits/model.onnx", "--target", U55, *ALL_ON_NPU)
    assert report["cpu_ops"] == 0 and report["macs"] > 0


def dense(b):
    """It fills the array, so nothing is wrong with it."""
    return ops.conv(b, shape=(1, 48, 48, 64), channels=64)


def fully_connected(b):
    return ops.fully_connected(b, shape=(1, 2048))


def padded_average(b):
    return ops.pool(b, "AVERAGE_POOL_2D", dense(b), kernel=9)


def transpose(b):
    x = b.input((1, 40, 40, 3))
    return b.add("TRANSPOSE", [x, [0, 2, 1, 3]], b.like(x))


def tiny_chain(b):
    x, y = b.input((1, 1, 1, 16)), b.input((1, 1, 1, 16))
    for _ in range(20):
        x = ops.add(b, x, y)
    return x


FINDINGS = {
    "low_compute_share": fully_connected,
    "transfer_bound": fully_connected,
    "waiting_for_weights": fully_connected,
    "weight_decoder": lambda b: ops.conv(b, shape=(1, 2, 2, 64), channels=64),
    "channel_padding": lambda b: ops.conv(b, shape=(1, 32, 32, 1), channels=4),
    "layout_copies": transpose,
    "crowded_banks": lambda b: ops.conv(b, shape=(1, 64, 64, 64), channels=128, kernel=2, stride=3),
    "small_operators": tiny_chain,
    "hand_overs": tiny_chain,
    "cpu_fallback": padded_average,
    "depthwise": lambda b: ops.depthwise(b, shape=(1, 32, 32, 32)),
    "output_unit": lambda b: ops.binary(b, "ADD", (1, 32, 32, 32), (1, 32, 32, 32)),
}


def findings(save, network, target=U55):
    b = Builder()
    report = profile(save(b.finish(network(b))), "--target", target, *ALL_ON_NPU)
    costs = [finding["cycles"] for finding in report["findings"]]
    assert costs == sorted(costs, reverse=True)
    return {finding["id"]: finding for finding in report["findings"]}


@pytest.mark.parametrize("name", FINDINGS)
def test_a_finding_is_made(save, name):
    finding = findings(save, FINDINGS[name])[name]
    assert finding["layers"] and finding["advice"]


def test_no_finding_is_made_on_a_layer_that_fills_the_array(save):
    assert findings(save, dense) == {}


def test_short_bursts_are_found_where_a_tensor_is_written_in_pieces(save):
    def pointwise(channels):
        return lambda b: ops.conv(b, shape=(1, 32, 32, 16), channels=channels, kernel=1)

    assert "short_bursts" in findings(save, pointwise(24), "ethos-u65-256")
    assert "short_bursts" not in findings(save, pointwise(16), "ethos-u65-256")
