"""`bench --scenario`: each story with its safeguard off and on, and what the driver promises."""

import json
import re

import networks
import numpy as np
import open_models
import pytest

import cli

EXAMPLES = cli.ROOT / "examples" / "scenarios"
DIGITS = cli.ROOT / "examples" / "digits"
U55 = "ethos-u55-128"


def example(name):
    return (EXAMPLES / f"{name}.toml").read_text()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, case in [
        ("mobile", networks.mobile(size=24)),
        ("island", networks.with_cpu_island()),
    ]:
        (folder / f"{name}.tflite").write_bytes(case.model)
        cli.compile_model(folder / f"{name}.tflite", U55, folder / name, "--on-npu", "all")
    return folder


@pytest.fixture
def play(tmp_path, models):
    """Gives the report, having held the exit status against its verdict."""

    def run(text, *flags, model="mobile/model.tgx"):
        path = tmp_path / "scenario.toml"
        path.write_text(text if text.startswith("format") else "format = 1\n" + text)
        done = cli.attempt("bench", models / model, "--scenario", path, "--json", *flags)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["passed"] else 1), done.stderr
        return report

    return run


def total(report, key):
    return sum(client[key] for client in report["clients"])


def without(safeguard, text):
    assert f"{safeguard} = true" in text
    return text.replace(f"{safeguard} = true", f"{safeguard} = false")


@pytest.mark.parametrize(
    ("story", "safeguard", "fault", "first_ms"),
    [
        ("watchdog", "follows_watchdog", "watchdog", 1000),
        ("hot-chip", "follows_clock", "timeout", 3000),
        ("bus-timeout", "recovers", "bus_timeout", 1000),
    ],
)
@pytest.mark.parametrize("model", ["mobile/model.tgx", "mobile/model.tflite"])
def test_story_fails_without_its_safeguard(play, story, safeguard, fault, first_ms, model):
    guarded = play(example(story), model=model)
    assert guarded["passed"] and total(guarded, "done") == total(guarded, "inferences")
    assert guarded["device"]["faults"] == ({fault: 1} if story == "bus-timeout" else {})

    bare = play(without(safeguard, example(story)), model=model)
    assert list(bare["device"]["faults"]) == [fault]
    assert total(bare, "failed") > total(bare, "inferences") / 3
    assert bare["incidents"][0]["start_ms"] >= first_ms
    assert total(bare, "wrong") == 0


@pytest.mark.parametrize("sram", ["unlimited", "fits one"])
def test_one_clients_data_evicts_anothers_without_isolation(play, models, sram):
    need = json.loads(cli.call("profile", models / "mobile/model.tgx", "--json"))["sram_bytes"]
    flags = () if sram == "unlimited" else ("--set", f"memory.sram.size_bytes={need + 64}")
    guarded = play(example("shared-npu"), *flags)
    assert guarded["passed"]
    assert (guarded["device"]["sram_swaps"] > 0) == (sram == "fits one")
    bare = play(without("isolates", example("shared-npu")), *flags)
    assert total(bare, "wrong") > 0 and bare["device"]["faults"] == {}
    assert "driver.isolates" in bare["problems"][0]


def test_the_cpu_answers_when_a_safeguard_is_missing(play):
    text = without("follows_watchdog", example("watchdog")).replace("falls_back = false", "")
    report = play(text)
    assert report["passed"] and report["clients"][0]["by_plan"] == {"npu": 50, "cpu": 50}
    assert {incident["recovery"] for incident in report["incidents"]} == {"fell_back"}


@pytest.mark.parametrize("model", ["mobile", "island"])
def test_undisturbed_latency_is_the_profiles(play, models, model):
    path = models / model / "model.tgx"
    cycles = json.loads(cli.call("profile", path, "--json"))["cycles"]
    report = play("[firmware]\ngate_after_us = 0\n[[client]]\ninferences = 3", model=path)
    assert report["median_ms"] == pytest.approx(cycles / 500e3, rel=1e-4)
    client = report["clients"][0]
    assert sum(client["mean_parts_ms"].values()) == pytest.approx(client["mean_ms"])
    assert report["jitter"] < 1e-9


def test_heat_of_its_own_work_parts_sustained_from_peak_speed(play):
    thermal = "[firmware.thermal]\ntime_constant_ms = 20\nkelvin_per_watt = {}\n"
    cooled = play(thermal.format(10) + "[[client]]\ninferences = 200")["clients"][0]
    assert cooled["sustained_per_second"] == pytest.approx(cooled["peak_per_second"])
    report = play(thermal.format(10000) + "[[client]]\ninferences = 200")
    boxed = report["clients"][0]
    assert boxed["peak_per_second"] == pytest.approx(cooled["peak_per_second"])
    assert boxed["sustained_per_second"] < 0.8 * boxed["peak_per_second"]
    assert report["device"]["thermal_warnings"] > 0 and report["device"]["faults"] == {}
    assert min(span["min_clock_mhz"] for span in boxed["over_time"]) == 250


HOG = "[[client]]\nname = 'hog'\npriority = 9\nin_flight = 3\n"


def test_priorities_starve_nobody(play):
    text = "duration_ms = 150\n[driver]\naging_ms = {}\n[[client]]\nstart_ms = 1\n" + HOG
    starved = play(text.format(0))["clients"][0]
    assert starved["inferences"] == 1 and starved["max_ms"] > 140
    low, hog = play(text.format(1))["clients"]
    assert 9 < low["median_ms"] <= low["max_ms"] < 12
    assert hog["inferences"] > 10 * low["inferences"] > 100


@pytest.mark.parametrize("share", [0.25, 0.6])
def test_a_reserved_share_is_had_against_any_priority_and_no_more(play, share):
    text = f"duration_ms = 500\n[[client]]\nreserved_share = {share}\nin_flight = 2\n" + HOG
    ours, hog = (client["inferences"] for client in play(text)["clients"])
    # It starts with what it could have saved in 100 ms.
    assert ours / (ours + hog) == pytest.approx(share * 600 / 500, abs=0.02)


def test_a_real_time_client_meets_its_deadline_by_its_share(play):
    alone = play("[[client]]\ninferences = 1")["median_ms"]
    text = f"[[client]]\ninferences = 20\nperiod_ms = {5 * alone}\ndeadline_ms = {2.1 * alone}\n"
    assert play(text + HOG)["clients"][0]["late"] > 15
    assert play(text + "reserved_share = 0.25\n" + HOG)["passed"]


def test_a_real_time_client_leaves_others_some_of_the_cpu(play):
    text = "[faults]\ncommand = 1\n[[client]]\ninferences = 1\n[[client]]\nreserved_share = 0.5\n"
    report = play(text + "in_flight = 2", model="island/model.tgx")
    assert report["passed"] and report["clients"][1]["inferences"] < 200


def test_a_seed_repeats_exactly_with_a_second_model_and_every_fault(play, models):
    text = (
        "seed = {}\nbus_traffic = 0.2\n[faults]\nany = 0.3\n"
        "[[client]]\ninferences = 150\nin_flight = 2\n"
        f"[[client]]\nmodel = '{models}/island.tflite'\npriority = 1\nin_flight = 2\n"
        "policy = {{}}\n"
        f"[[client]]\nmodel = '{models}/island/model.tgx'\nperiod_ms = 1\nreserved_share = 0.1\n"
    )
    first = play(text.format(5))
    assert first["passed"] and len(first["device"]["faults"]) == 8
    assert {"retried", "polled", "fell_back"} == {one["recovery"] for one in first["incidents"]}
    for threads in (1, 2, 3):
        assert play(text.format(5), "--threads", threads) == first
    assert play(text.format(6))["incidents"] != first["incidents"]


@pytest.mark.parametrize("target", ["ethos-u65-256", "hybrid", "systolic"])
def test_faults_leave_no_wrong_output_on_other_targets(play, target):
    text = re.sub(r"inferences = \d+", "inferences = 40", example("soak")).replace("0.01", "0.2")
    report = play(text, "--target", target, "--on-npu", "all", model="island.tflite")
    assert report["passed"] and total(report, "done") == 160
    assert report["device"]["resets"] > 15


def test_a_policy_leaves_a_hot_npu_and_comes_back(play):
    client = play(example("leave-hot-npu"))["clients"][0]
    moves = [(one["to"], one["reason"], one["keeps_results"]) for one in client["switches"]]
    assert moves == [("cpu", "npu_hot", True), ("npu", "normal", True)]
    assert client["wrong"] == 0 and client["by_plan"]["cpu"] > 20


def test_a_policy_leaves_a_busy_npu(play):
    text = "[[client]]\ninferences = 30\nperiod_ms = 20\npolicy = {}\n" + HOG
    assert [one["reason"] for one in play(text)["clients"][0]["switches"]] == ["npu_busy"]


def test_a_low_battery_costs_accuracy_and_the_log_says_how_much(play):
    flags = ("--target", U55, "--calib", DIGITS / "calibration.npy", "--plan", "float")
    report = play(example("battery"), *flags, model=DIGITS / "model.onnx")
    down, up = report["clients"][0]["switches"]
    assert (down["from"], down["to"], down["reason"]) == ("float", "npu", "battery")
    assert 5000 < down["at_ms"] < 5300 and up["at_ms"] == pytest.approx(8000)
    assert not down["keeps_results"] and 20 < down["to_sqnr_db"] < 70
    assert report["passed"]


def test_an_input_changes_its_size(play, tmp_path):
    model = open_models.open_classifier().save(tmp_path)
    np.save(tmp_path / "calibration.npy", open_models.pictures(8, 32))
    shapes = [word for width in (32, 64, 96) for word in ("--shape", f"in0=1x3x8x{width}")]
    flags = ("--calib", tmp_path / "calibration.npy", *shapes)
    cli.compile_model(model, U55, tmp_path, *flags)
    report = play(example("changing-shapes"), model=tmp_path / "model.tgx")
    rows = report["clients"][0]["by_shape"]
    assert report["passed"] and [row["inferences"] for row in rows] == [40, 40, 40]
    assert rows[0]["median_ms"] < rows[1]["median_ms"] < rows[2]["median_ms"]


def test_text_report_keeps_names_as_text(models, tmp_path):
    path = tmp_path / "scenario.toml"
    path.write_text('format = 1\n[[client]]\ninferences = 2\nname = "a\\u001b[31mb"')
    text = cli.call("bench", models / "mobile/model.tgx", "--scenario", path)
    assert "simulated" in text and "PASS" in text
    assert "\x1b" not in text and "a\\x1b[31mb" in text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("format = 2", "newer than this release"),
        (
            "[[client]]\nperiod_s = 2",
            "line 3: 'client.period_s' is no known key; write `period_ms = 2000`",
        ),
        ("[client]\npriority = 1", "each under [[client]]"),
        ("[[client]]\nname = 'a'\n[[client]]\nname = 'a'", "earlier client"),
        ("[[client]]\nmodel = 'gone.tflite'", "gone.tflite: cannot be read"),
        ("[[client]]\nchanges_shape = true", "has only one"),
        ("[[client]]\npolicy = { preferred = 'float' }", "--plan adds one"),
        ("[[client]]\ninferences = 1000000000", "from 1 to 2000000"),
        ("[[client]]\n" * 17, "16 times at most"),
        ("[[event]]\nfault = 'hang'", "'event.at_ms' is missing"),
        ("[[event]]\nat_ms = 1\nfault = 'hng'", "hang"),
        ("[faults]\nhang = 0.7\necc = 0.7", "more than 1"),
        ("bus_traffic = 70", "from 0 to 0.95"),
        ("[firmware]\nversion = '1.2'", "three numbers"),
        ("[firmware.thermal]\nrelease_celsius = 99", "below 'throttle_celsius'"),
    ],
)
def test_a_bad_scenario_is_refused_by_name(models, tmp_path, text, words):
    path = tmp_path / "bad.toml"
    path.write_text(text if text.startswith("format") else "format = 1\n" + text)
    message = cli.refusal(2, "bench", models / "mobile/model.tgx", "--scenario", path)
    assert "bad.toml" in message and words in message


def test_a_scenario_needs_a_simulated_npu(models):
    path = EXAMPLES / "watchdog.toml"
    assert "no simulated NPU" in cli.refusal(
        2, "bench", models / "mobile.tflite", "--scenario", path
    )
