"""What described NPUs cost, and `compare`."""

import json

import networks
import pytest
import quantised
import tflite_layers as ops
from plans import ALL_ON_NPU, network

import cli


def profile(path, *flags, target="hybrid"):
    return json.loads(cli.call("profile", path, "--target", target, "--json", *ALL_ON_NPU, *flags))


def compare(path, *flags):
    return json.loads(cli.call("compare", path, "--json", *flags))["targets"]


def chain(b, size=28, depth=64):
    x = b.input((1, size, size, depth))
    for _ in range(8):
        x = ops.conv(b, x, (1, 0, 0, depth), depth)
    return x


@pytest.mark.parametrize(
    ("dataflow", "cycles"),
    [
        # 64 pixels, a depth of 48 and 32 outputs on 16x8 cells: folds x (loading + stream + skew).
        ("weight-stationary", 3 * 4 * (16 + 64 + 22)),
        ("output-stationary", 4 * 4 * (48 + 22)),
        ("input-stationary", 3 * 8 * (16 + 32 + 22)),
    ],
)
def test_an_array_takes_its_folds(dataflow, cycles, save):
    path = save(network(lambda b: ops.conv(b, shape=(1, 8, 8, 48), channels=32, kernel=1)))
    fields = ["rows=16", "columns=8", f"dataflows={dataflow}", "vector=false", "layout=linear"]
    found = profile(path, "--no-tiling", *(x for field in fields for x in ("--set", field)))
    assert found["array_cycles"] == cycles


def test_cores_shorten_latency_and_a_pipeline_only_raises_throughput(save):
    path = save(network(chain))
    one = profile(path)
    found = {
        split: profile(path, "--cores", 4, "--split", split)
        for split in ("auto", "layer", "channel", "space", "pipeline")
    }
    assert all(four["macs"] == one["macs"] for four in found.values())
    assert found["auto"]["npu_cycles"] < 0.5 * one["npu_cycles"]
    assert found["auto"]["cycles"] <= 1.02 * min(four["cycles"] for four in found.values())
    assert found["space"]["interval_cycles"] == found["space"]["cycles"]
    assert found["space"]["spent_cycles"]["barriers"] > 0
    # Each core reads its halo, or all of the input.
    for split in ("space", "channel"):
        assert found[split]["traffic_bytes"]["sram"] > one["traffic_bytes"]["sram"]
    assert found["pipeline"]["cycles"] > one["cycles"]
    assert found["pipeline"]["inferences_per_second"] > 2 * one["inferences_per_second"]


def test_cores_share_the_dram(save):
    path = save(network(lambda b: chain(b, size=4, depth=256)))
    slow = ("--set", "gigabytes_per_second=1")
    for split in ("channel", "pipeline"):
        found = profile(path, "--cores", 4, "--split", split, *slow)
        # A byte a cycle.
        assert found["interval_cycles"] >= found["external_traffic_bytes"] > 8 * 9 * 256**2


def test_banks_are_assigned_and_conflicts_charged(save):
    path = save(networks.mobile(size=96))
    narrow = ("--set", "bank_width_bytes=16", "--no-in-place")
    planned, careless = profile(path, *narrow), profile(path, *narrow, "--no-banks")
    assert planned["spent_cycles"]["bank_conflicts"] < careless["spent_cycles"]["bank_conflicts"]
    assert planned["cycles"] < careless["cycles"]


@pytest.mark.parametrize(
    "dearer",
    [
        "engine_switch_cycles=5000",
        "launch_cycles=2000",
        "per_channel_scale_cycles=1",
        "memory=copied",
        "latency_ns=5us",
        "channel_granule=64",
    ],
)
def test_each_cost_counts(dearer, save):
    path = save(networks.mobile())
    field = f"host.{dearer}" if dearer.startswith("memory") else dearer
    assert profile(path, "--set", field)["cycles"] > profile(path)["cycles"]


def test_each_level_of_fusion_moves_less(tmp_path):
    n = quantised.Net((1, 32, 40, 40))
    x = n.x
    for _ in range(3):
        norm = [n.normal(32), n.normal(32), n.normal(32), n.normal(32) ** 2 + 1]
        y = n.add("BatchNormalization", n.conv(x, 32, 32, relu=False), *norm)
        x = n.add("Relu", n.add("Add", x, n.conv(n.add("Relu", y), 32, 32, relu=False)))
    path = n.output(x).save(tmp_path)
    traffic = [
        profile(path, "--fuse", level)["external_traffic_bytes"]
        for level in ("none", "norm", "activation", "add", "graph")
    ]
    assert traffic == sorted(set(traffic), reverse=True)


def test_a_small_weight_buffer_costs_little_with_a_large_window(save):
    path = save(network(lambda b: ops.conv(b, shape=(1, 28, 28, 32), channels=32, kernel=7)))
    small = profile(path, "--set", "weight_bytes=4KiB", target="systolic")
    assert small["npu_cycles"] < 2 * profile(path, target="systolic")["npu_cycles"]


def test_im2col_reads_an_input_from_dram_once(save):
    path = save(network(lambda b: ops.conv(b, shape=(1, 56, 56, 16), channels=16, kernel=5)))
    assert profile(path, target="systolic")["external_traffic_bytes"] < 3 * 56 * 56 * 16


def test_dram_is_as_fast_as_stated_or_a_note_names_the_limit(save):
    path = save(network(lambda b: chain(b, size=1, depth=256)))
    wide = (
        "--set",
        "npu.clock_mhz=100",
        "--set",
        "width_bytes=8192",
        "--set",
        "bank_width_bytes=4096",
    )
    slow, fast = (profile(path, *wide, "--set", f"gigabytes_per_second={x}") for x in (6.4, 12.8))
    assert fast["npu_cycles"] < 0.7 * slow["npu_cycles"]
    done = cli.attempt("inspect", path, "--target", "hybrid", "--set", "gigabytes_per_second=200")
    assert "bursts_in_flight" in done.stderr


def test_an_engine_that_is_dear_to_reach_is_left_alone(save):
    path, dear = save(networks.mobile()), ("--set", "engine_switch_cycles=100000")
    alone = profile(path, *dear, "--set", "vector=false")
    assert profile(path, *dear)["cycles"] < 1.02 * alone["cycles"]


def test_more_cores_never_slow_a_pipeline(save):
    path = save(networks.mobile())
    few, many = (profile(path, "--split", "pipeline", "--cores", n) for n in (2, 16))
    assert many["inferences_per_second"] > 0.95 * few["inferences_per_second"]


def test_a_model_that_stays_on_the_cpu_is_its_own_baseline(tmp_path):
    path = quantised.classifier().save(tmp_path)
    [row] = compare(path, "--target", "hybrid", "--set", "call_cycles=10000000")
    assert row["partitions"] == 0
    assert row["milliseconds"] == pytest.approx(row["cpu_only_milliseconds"])


def test_energy_is_counts_at_the_targets_prices(save):
    found = profile(save(network(chain)))
    traffic, energy = found["traffic_bytes"], found["millijoules"]
    assert energy["macs"] == pytest.approx(found["macs"] * 0.25e-9)
    assert energy["memories"] == pytest.approx(
        (traffic["sram"] * 1.5 + traffic["dram"] * 40) * 1e-9, rel=1e-3
    )
    assert energy["idle"] == pytest.approx(40 * found["milliseconds"] / 1e3)


def test_targets_stand_side_by_side_without_samples(tmp_path):
    path = quantised.classifier().save(tmp_path)
    names = ["hybrid", "ethos-u55-128", "google-edge-tpu", "mediatek-apu", "cpu"]
    flags = [x for name in names for x in ("--target", name)]
    hybrid, ethos, edge, unpublished, cpu = rows = compare(path, *flags, *ALL_ON_NPU)
    assert [row["target"] for row in rows] == names
    assert hybrid["milliseconds"] == profile(path)["milliseconds"]
    assert (hybrid["coverage"], hybrid["partitions"], hybrid["basis"]) == (1, 1, "simulated")
    assert "accuracy" not in hybrid and "millijoules" not in ethos
    assert ethos["cpu_only_milliseconds"] > max(
        ethos["milliseconds"], hybrid["cpu_only_milliseconds"]
    )
    assert edge["basis"] == "estimated" and edge["milliseconds"] > 0
    assert "milliseconds" not in unpublished
    assert (cpu["coverage"], cpu["milliseconds"]) == (0, cpu["cpu_only_milliseconds"])
    assert all(name in cli.call("compare", path, *flags) for name in names)


def test_samples_give_each_targets_accuracy(tmp_path):
    trial = quantised.Trial(quantised.classifier(), tmp_path)
    coarse = trial.target('weights = ["per-tensor"]\nweight_bits = 4', base="hybrid")
    fine, poor = compare(trial.model, "--target", "hybrid", *coarse, "--calib", trial.calibration)
    assert fine["accuracy"]["sqnr_db"] > poor["accuracy"]["sqnr_db"] + 6


def test_sweeps_multiply_on_the_targets_that_have_their_fields(save):
    path = save(network(chain))
    targets = ("--target", "hybrid", "--target", "simd", "--target", "ethos-u55-128")
    rows = compare(path, *targets, "--sweep", "cores=1,2", "--sweep", "array.rows=8, 32")
    assert [row["settings"] for row in rows] == [
        *([f"cores={n}", f"array.rows={r}"] for n in (1, 2) for r in (8, 32)),
        ["cores=1"],
        ["cores=2"],
        [],
    ]
    assert rows[0]["milliseconds"] > rows[1]["milliseconds"] > rows[3]["milliseconds"]
    lists = 'dataflows=["weight-stationary","output-stationary"],input-stationary'
    assert len(compare(path, "--target", "hybrid", "--sweep", lists)) == 2


def test_a_target_that_cannot_take_the_model_gets_a_row_that_says_why(save):
    path = save(network(chain))
    small, large = compare(path, "--target", "ethos-u55-128", "--target", "hybrid", "--sram", "8K")
    assert "at least" in small["failure"] and large["milliseconds"] > 0


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        ("cores", "is no sweep"),
        ("cores=1,,2", "is no sweep"),
        ("coers=1,2", "cores"),
        ("cores=1,99", "16"),
        ("banks=8", "memory.sram.banks, npu.local_memory.banks"),
        ("launch_cycles=" + ",".join(map(str, range(300))), "256"),
    ],
)
def test_a_wrong_sweep_is_refused(sweep, words, save):
    path = save(networks.mobile())
    targets = ("--target", "hybrid", "--target", "ethos-u55-128")
    assert words in cli.refusal(2, "compare", path, *targets, "--sweep", sweep)
