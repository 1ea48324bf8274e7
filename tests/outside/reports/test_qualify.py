"""`qualify`: each deliverable passes, and fails for a real cause with a remedy that works."""

import csv
import json
import re
import subprocess
import zipfile
from xml.etree import ElementTree

import networks
import numpy as np
import pytest
import tflite_layers as ops
from quantised import Trial, classifier
from reports import HOSTILE, U55, collapsing
from tflite_builder import Builder
from vela import compile_with_vela

import cli

SIX = ["tensors.csv", "mapping.md", "dma.csv", "handshake.md", "timing.xlsx", "stress.json"]
SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\xe2\x80\xae")
DIGITS = cli.ROOT / "examples" / "digits"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qualify")
    (folder / "mobile.tflite").write_bytes(networks.mobile(size=32).model)
    cli.compile_model(folder / "mobile.tflite", U55, folder)
    return folder


class Result:
    def __init__(self, folder, report):
        self.folder, self.report = folder, report
        self.checks = [
            (one["file"], check) for one in report["deliverables"] for check in one["checks"]
        ]

    def having(self, status):
        return {(file, check["id"]) for file, check in self.checks if check["status"] == status}

    def failure(self, file, name):
        [check] = [c for f, c in self.checks if (f, c["id"], c["status"]) == (file, name, "fail")]
        return f"{check['finding']} -> {check['remedy']}"

    def text(self, name):
        return (self.folder / name).read_text()

    def rows(self, name):
        return list(csv.DictReader(self.text(name).splitlines()))


@pytest.fixture
def qualify(tmp_path, models):
    """A short run, whose exit status is held against its verdict."""

    def run(*flags, file=None, limits="", stress="inferences = 40", scenario=None, out="qualified"):
        (tmp_path / "limits.toml").write_text(f"format = 1\n{limits}\n[stress]\n{stress}\n")
        if scenario is not None:
            (tmp_path / "scenario.toml").write_text(f"format = 1\n{scenario}\n")
            flags += ("--scenario", tmp_path / "scenario.toml")
        flags += ("--limits", tmp_path / "limits.toml", "-o", tmp_path / out, "--json")
        done = cli.attempt("qualify", file or models / "model.tgx", *flags)
        assert done.stdout, done.stderr
        result = Result(tmp_path / out, json.loads(done.stdout))
        assert done.returncode == (1 if result.having("fail") else 0)
        assert result.report["passed"] == (done.returncode == 0)
        return result

    return run


def write_rows(path, rows, **dialect):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys(), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def sheet_rows(workbook):
    """The first sheet, as LibreOffice reads it."""
    profile = f"-env:UserInstallation={(workbook.parent / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "csv:Text - txt - csv (StarCalc):44,34,76",
        workbook,
    ]
    subprocess.run(command, cwd=workbook.parent, check=True, capture_output=True, timeout=200)
    return list(csv.reader(workbook.with_suffix(".csv").read_text().splitlines()))


def test_all_six_pass_and_say_that_they_are_simulated(qualify, models):
    result = qualify("--sram", "256K", "--sla", "5ms", stress="")
    assert [one["file"] for one in result.report["deliverables"]] == SIX
    assert not result.having("fail") and not result.having("skipped")
    assert json.loads(result.text("qualify.json")) == result.report
    for name in [*SIX[:4], "stress.json", "dma.svg"]:
        assert "simulated" in result.text(name) and (
            "PASS" in result.text(name) or name == "stress.json"
        )
    ElementTree.fromstring(result.text("dma.svg"))

    profile = json.loads(cli.call("profile", models / "model.tgx", "--json"))
    traffic = [row for row in result.rows("dma.csv") if row["memory"] == "flash"]
    assert sum(float(row["bytes"]) for row in traffic) == pytest.approx(
        profile["external_traffic_bytes"], rel=0.01
    )
    in_sram = [row for row in result.rows("tensors.csv") if row["memory"] == "sram"]
    end = max(int(row["address"]) + int(row["bytes"]) for row in in_sram)
    assert 0 <= profile["arena_bytes"] - end < 16
    assert len(re.findall(r"^## \w+: PASS", result.text("handshake.md"), re.M)) >= 10
    assert "watchdog=1, bus_timeout=0" in result.text("handshake.md")

    stress = json.loads(result.text("stress.json"))
    latencies = [one["latency_ms"] for one in stress["inferences"]]
    assert len(latencies) == 1000 and stress["passed"]
    assert stress["jitter_percent"] == pytest.approx(
        100 * np.std(latencies) / np.mean(latencies), rel=0.01
    )
    assert {"celsius", "volts", "clock_mhz", "error"} < stress["inferences"][0].keys()
    rows = {row[0]: row[1:4] for row in sheet_rows(result.folder / "timing.xlsx")}
    stages = [
        "driver queue",
        "dispatch",
        "DMA load",
        "compute",
        "DMA store",
        "notify",
        "CPU layers",
    ]
    assert sum(float(rows[stage][1]) for stage in stages) == pytest.approx(
        np.mean(latencies), abs=5e-4
    )
    assert [float(cell) for cell in rows["total"]] == pytest.approx(
        [min(latencies), np.mean(latencies), max(latencies)], abs=1e-4
    )
    assert "Timing: PASS" in rows and any("simulated" in key for key in rows)


def test_a_limit_that_is_not_known_is_skipped_aloud(qualify):
    assert qualify().having("skipped") == {("tensors.csv", "sram"), ("timing.xlsx", "sla")}


def test_a_full_sram_fails_and_its_contract_mends_it(qualify, models, tmp_path):
    size = json.loads((models / "report.json").read_text())["sram_bytes"] + 64
    full = qualify("--sram", size)
    assert "--contract remedy.csv" in full.failure("tensors.csv", "sram")
    for contract in ("remedy.csv", "tensors.csv"):
        flags = ("--sram", size, "--contract", full.folder / contract)
        assert (
            cli.compile_model(models / "mobile.tflite", U55, tmp_path, *flags)["sram_bytes"]
            <= 0.9 * size
        )
    assert qualify("--sram", size, file=tmp_path / "model.tgx", out="again").report["passed"]


def test_bank_conflicts_fail_and_their_contract_mends_them(qualify, models, tmp_path):
    source = models / "mobile.tflite"
    flags = ("--on-npu", "all", "--no-banks")
    before = qualify("--target", "hybrid", *flags, file=source)
    assert re.search(r"take [1-9]\d* cycles", before.failure("tensors.csv", "bank_conflicts"))
    cli.compile_model(
        source, "hybrid", tmp_path, *flags, "--contract", before.folder / "remedy.csv"
    )
    after = qualify(
        "--contract", before.folder / "remedy.csv", file=tmp_path / "model.tgx", out="again"
    )
    assert not after.having("fail")


def test_a_saved_contract_lists_what_a_later_build_changes(qualify, models, tmp_path):
    saved = qualify(out="saved").folder / "tensors.csv"
    assert ("tensors.csv", "contract") in qualify("--contract", saved).having("pass")
    cli.compile_model(models / "mobile.tflite", U55, tmp_path / "same", "--contract", saved)
    assert (tmp_path / "same/model.tflite").read_bytes() == (models / "model.tflite").read_bytes()
    cli.compile_model(models / "mobile.tflite", U55, tmp_path, "--optimize", "memory")
    later = qualify("--contract", saved, file=tmp_path / "model.tgx")
    listed = [row["note"] for row in later.rows("tensors.csv") if row["name"] == "difference"]
    assert later.failure("tensors.csv", "contract").startswith(f"{len(listed)} differences")
    assert any(re.search(r"address \d+ in place of \d+", line) for line in listed)
    assert "input" in cli.refusal(
        2, "qualify", tmp_path / "model.tgx", "--contract", saved, "-o", saved.parent
    )


@pytest.mark.parametrize(("target", "layout"), [(U55, "NHWC"), ("hybrid", "NHCWB16")])
def test_compile_keeps_a_layout_that_a_spreadsheet_has_pinned(
    qualify, models, tmp_path, target, layout
):
    source = models / "mobile.tflite"
    rows = qualify("--target", target, "--on-npu", "all", file=source).rows("tensors.csv")
    row = next(
        r
        for r in rows
        if r["kind"] == "feature_map" and r["layout"] != layout and r["shape"].endswith("x64")
    )
    pin = {"Name": row["name"], "Kind": "feature_map", "Layout": layout.lower(), "Format": "1"}
    contract = write_rows(tmp_path / "pins.csv", [pin], delimiter=";")
    contract.write_bytes(contract.read_text().encode("utf-16"))
    cli.compile_model(source, target, tmp_path, "--on-npu", "all", "--contract", contract)
    after = qualify(file=tmp_path / "model.tgx")
    assert {
        r["layout"]
        for r in after.rows("tensors.csv")
        if (r["name"], r["kind"]) == (row["name"], "feature_map")
    } == {layout}
    assert ("mapping.md", "numerics") in after.having("pass")


def test_a_contracts_headings_may_be_written_as_words(qualify, tmp_path):
    rows = qualify().rows("tensors.csv")
    rows = [{key.replace("_", " ").title(): cell for key, cell in row.items()} for row in rows]
    again = qualify("--contract", write_rows(tmp_path / "words.csv", rows), out="again")
    assert ("tensors.csv", "contract") in again.having("pass")


def test_a_pin_that_cannot_be_kept_is_named(qualify, models, tmp_path):
    rows = qualify().rows("tensors.csv")
    pin = next(row for row in rows if row["kind"] == "input") | {"layout": "NHCWB16"}
    command = (
        "compile",
        models / "mobile.tflite",
        "--target",
        U55,
        "-o",
        tmp_path / "out",
        "--contract",
    )
    assert f"'{pin['name']}' cannot be NHCWB16" in cli.refusal(
        1, *command, write_rows(tmp_path / "pin.csv", [pin])
    )
    for change, cause in [
        ({"format": "2"}, "newer"),
        ({"layout": "NCHW"}, "no layout"),
        ({"bytes": "1,024"}, "plain digits"),
    ]:
        message = cli.refusal(2, *command, write_rows(tmp_path / "bad.csv", [pin | change]))
        assert "bad.csv: line 2" in message and cause in message
    assert not (tmp_path / "out").exists()


def operators(result):
    lines = result.text("mapping.md").split("## Operators")[1].splitlines()
    return [
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in lines
        if line.startswith("|")
    ][2:]


def test_the_mapping_has_every_source_operator_and_every_instruction(qualify, tmp_path):
    trial = Trial(net := classifier(), tmp_path, count=8)
    result = qualify(
        "--target",
        U55,
        "--calib",
        trial.calibration,
        "--on-npu",
        "all",
        "--optimize",
        "memory",
        file=trial.model,
    )
    rows = {row[0]: row for row in operators(result)}
    assert rows.keys() == {node.name for node in net.nodes}
    for node in net.nodes:
        _, _, place, _, _, units, verdict = rows[node.name]
        if node.op_type in ("Conv", "Gemm"):
            assert (place, "MAC array" in units, verdict) == ("NPU", True, "equal"), node.name
        if node.op_type == "Relu":
            assert place.startswith("part of")
    runs = [
        [int(n) for n in run.split("-")]
        for row in rows.values()
        for run in row[3].split(", ")
        if run
    ]
    count = int(re.search(r"(\d+) instructions decode", result.text("mapping.md"))[1])
    assert sorted(n for run in runs for n in range(run[0], run[-1] + 1)) == list(range(count))


def test_a_changed_instruction_fails_the_mapping_at_its_layer(qualify, models, tmp_path):
    text = cli.call("disassemble", models / "model.tgx")
    clamps = list(re.finditer(r"clamp=\[-?\d+, ?(-?\d+)\]", text))
    place = clamps[len(clamps) // 2]
    (tmp_path / "edited.txt").write_text(text[: place.start(1)] + "-100" + text[place.end(1) :])
    cli.call(
        "assemble",
        models / "model.tgx",
        "--program",
        tmp_path / "edited.txt",
        "-o",
        tmp_path / "edited.tgx",
    )
    layer = re.findall(r'layer "(.*)"', text[: place.start()])[-1]
    assert f"is that of '{layer}'" in qualify(file=tmp_path / "edited.tgx").failure(
        "mapping.md", "numerics"
    )

    (tmp_path / "edited.txt").write_text(re.sub(r"^\s*wait.*\n", "", text, flags=re.M))
    cli.call(
        "assemble",
        models / "model.tgx",
        "--program",
        tmp_path / "edited.txt",
        "--no-checks",
        "-o",
        tmp_path / "edited.tgx",
    )
    assert "hazard" in qualify(file=tmp_path / "edited.tgx").failure("mapping.md", "binary")


def test_a_collapsed_quantisation_fails_the_mapping(qualify, tmp_path):
    trial = Trial(collapsing(), tmp_path, count=8)
    result = qualify(
        "--target",
        U55,
        "--calib",
        trial.calibration,
        "--plain",
        "--weights",
        "per-tensor",
        file=trial.model,
    )
    assert "diagnose" in result.failure("mapping.md", "quantisation")


def test_velas_file_is_held_against_its_source(qualify, models, tmp_path):
    file = compile_with_vela(models / "mobile.tflite", U55, tmp_path)
    assert ("mapping.md", "numerics") in qualify(file=file).having("skipped")
    assert ("mapping.md", "numerics") in qualify(
        "--source", models / "mobile.tflite", file=file
    ).having("pass")
    (tmp_path / "other.tflite").write_bytes(networks.with_cpu_island().model)
    assert "other.tflite" in cli.refusal(
        2, "qualify", file, "--source", tmp_path / "other.tflite", "-o", tmp_path
    )


def test_a_weight_bound_model_is_told_the_bandwidth_that_would_do(qualify, save, tmp_path):
    b = Builder("int8", 1)
    path = save(b.finish(ops.fully_connected(b, b.input((1, 1024)), depth=1024, units=512)))
    flags = ("--target", U55, "--on-npu", "all", "--set", "memory.flash.reads_in_flight=8")
    assert not [file for file, _ in qualify(*flags, file=path).having("fail") if file == "dma.csv"]
    flags += ("--set", "memory.flash.shared=true")
    message = qualify(*flags, file=path).failure("dma.csv", "peak")
    assert "'flash'" in message and "weight-bound" in message and "NPU clock of" in message
    rate = re.search(r"MB/s \(([\d.]+) bytes a cycle\)", message)[1]
    assert "for this program" in message
    cli.call("compile", path, *flags, "-o", tmp_path / "out")
    program = tmp_path / "out/model.tgx"
    assert qualify(file=program).failure("dma.csv", "peak")
    faster = qualify("--set", f"memory.flash.bytes_per_cycle={rate}", file=program)
    assert not [file for file, _ in faster.having("fail") if file == "dma.csv"]


def test_a_dedicated_sram_may_be_full(qualify, save, tmp_path):
    report = cli.compile_model(save(networks.mobile()), "ethos-u65-256", tmp_path / "out")
    flags, file = ("--sram", report["sram_bytes"]), tmp_path / "out/model.tgx"
    assert ("tensors.csv", "sram") not in qualify(*flags, file=file).having("fail")
    assert "bytes of SRAM" in qualify("--sram", flags[1] - 16, file=file).failure(
        "tensors.csv", "sram"
    )
    shared = qualify(*flags, "--set", "memory.sram.shared=true", file=file)
    assert "the limit is 90%" in shared.failure("tensors.csv", "sram")


def test_flash_and_tensors_are_held_against_their_sizes(qualify):
    result = qualify("--flash", "1K", "--arena", "1K")
    assert "of 1024 bytes" in result.failure("tensors.csv", "flash")
    assert "of 1024 bytes" in result.failure("tensors.csv", "arena")


def test_a_slow_layer_on_the_cpu_is_an_idle_gap(qualify, save):
    path = save(networks.with_cpu_island())
    result = qualify(
        "--target",
        U55,
        "--set",
        "host.clock_mhz=10",
        file=path,
        limits="[mapping]\nmax_cpu_layers = 0",
    )
    assert "on the CPU" in result.failure("dma.csv", "idle_gap")
    assert "1 layer" in result.failure("mapping.md", "cpu_layers")


@pytest.mark.parametrize(
    ("setting", "check", "words"),
    [
        ("watchdog_ms=0.05", "watchdog_margin", "fires unless it is fed"),
        ("watchdog_ms=0", "watchdog", "still running"),
        ("bus_timeout_us=0", "bus_timeout", "bus_timeout_us"),
        ("thermal.warning_celsius=94.5", "thermal_warning", "at most 93.0"),
        ("version=2.0.0", "firmware_version", "takes 1.x"),
    ],
)
def test_firmware_that_does_not_suit_fails_the_handshake(qualify, setting, check, words):
    result = qualify("--set", f"firmware.{setting}")
    assert words in result.failure("handshake.md", check)
    assert {name for file, name in result.having("fail") if file == "handshake.md"} == {check}
    assert f"## {check}: FAIL" in result.text("handshake.md")


def test_timing_fails_for_its_sla_and_for_a_rival(qualify):
    assert "the longest stage is" in qualify("--sla", "20us").failure("timing.xlsx", "sla")
    shared = qualify(
        scenario="[[client]]\nperiod_ms = 2\n[[client]]\nperiod_ms = 0.7\npriority = 5"
    )
    assert "driver queue" in shared.failure("timing.xlsx", "jitter")
    assert b"Timing: FAIL" in zipfile.ZipFile(shared.folder / "timing.xlsx").read(
        "xl/sharedStrings.xml"
    )


def test_stress_fails_for_heat_for_faults_and_for_lost_answers(qualify):
    hot = qualify(
        scenario="[firmware.thermal]\ntime_constant_ms = 2\n"
        "[[event]]\nat_ms = 2\nambient_celsius = 110"
    )
    assert "jitter" in hot.failure("stress.json", "jitter")
    stress = json.loads(hot.text("stress.json"))
    assert (stress["clock_mhz"]["min"], stress["volts"]["min"], stress["passed"]) == (
        250,
        0.7,
        False,
    )
    one_fault = "[[event]]\nat_ms = 1\nfault = 'ecc'"
    assert "1 ecc" in qualify(scenario=one_fault).failure("stress.json", "errors")
    assert ("stress.json", "errors") in qualify(
        scenario=one_fault, stress="inferences = 40\nmax_errors = 1"
    ).having("pass")
    shared = qualify(scenario="[driver]\nisolates = false\n[[client]]\n[[client]]")
    assert "wrong_output" in shared.failure("stress.json", "errors")
    assert "lost or wrong" in shared.failure("stress.json", "accuracy")


def test_accuracy_is_against_labels_if_there_are_any(qualify, tmp_path):
    cli.compile_model(
        DIGITS / "model.onnx", U55, tmp_path, "--calib", DIGITS / "calibration.npy", "--plain"
    )
    data = ("--input", DIGITS / "test_images.npy", "--labels", DIGITS / "test_labels.npy")
    score = json.loads(cli.call("run", tmp_path / "model.tgx", *data, "--json"))["score"]
    count = f"inferences = {2 * len(np.load(DIGITS / 'test_labels.npy'))}"
    calm = json.loads(qualify(*data, file=tmp_path / "model.tgx", stress=count).text("stress.json"))
    assert calm["accuracy"] == pytest.approx(
        {"metric": "top-1", "undisturbed": score, "stressed": score, "drop": 0}
    )
    lossy = "[driver]\nretries = 0\nfalls_back = false\n[faults]\ncommand = 0.1"
    assert "top-1" in qualify(*data, file=tmp_path / "model.tgx", scenario=lossy).failure(
        "stress.json", "accuracy"
    )


def test_names_stay_text(qualify, save):
    path = save(networks.with_cpu_island(output_name=HOSTILE))
    path = path.rename(path.with_name("=<b>*x*.tflite"))
    result = qualify("--target", U55, file=path)
    assert "'" + SHOWN in [row["name"] for row in result.rows("tensors.csv")]
    row = operators(result)[-1]
    assert len(row) == 7 and re.sub(r"\\(.)", r"\1", row[0]) == SHOWN
    assert not re.search(r"(?<!\\)[<*\[]", result.text("mapping.md") + result.text("handshake.md"))
    assert path.name in ElementTree.fromstring(result.text("dma.svg"))[0].text
    assert b"<f>" not in zipfile.ZipFile(result.folder / "timing.xlsx").read(
        "xl/worksheets/sheet1.xml"
    )
    again = qualify(
        "--target", U55, "--contract", result.folder / "tensors.csv", file=path, out="again"
    )
    assert ("tensors.csv", "contract") in again.having("pass")


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ("format = 2", "newer"),
        ("format = 1\n[dma]\nmax_peek_percent = 9", "max_peak_percent"),
        ("format = 1\n[timing]\nsla_ms = -1", "line 3"),
    ],
)
def test_bad_limits_are_refused_before_anything_is_written(models, tmp_path, limits, words):
    (tmp_path / "bad.toml").write_text(limits)
    message = cli.refusal(
        2,
        "qualify",
        models / "model.tgx",
        "--limits",
        tmp_path / "bad.toml",
        "-o",
        tmp_path / "out",
    )
    assert "bad.toml" in message and words in message and not (tmp_path / "out").exists()


def test_a_build_that_keeps_its_contract_is_the_same_with_it(qualify, models, tmp_path):
    """Its cap is far below the chip's size, so the headroom is not taken from it again."""
    size = json.loads((models / "report.json").read_text())["sram_bytes"]
    saved = qualify("--sram", 2 * size).folder / "tensors.csv"
    for name, flags in [("free", ()), ("bound", ("--contract", saved))]:
        cli.compile_model(models / "mobile.tflite", U55, tmp_path / name, "--sram", size, *flags)
    assert (tmp_path / "free/model.tgx").read_bytes() == (tmp_path / "bound/model.tgx").read_bytes()
