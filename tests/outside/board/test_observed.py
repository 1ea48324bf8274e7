"""`profile --observed`, on the logs of Arm's evaluation kit and of ExecuTorch's runner."""

import json

import networks
import pytest
from board_logs import beats, counters, kit_log, runner_log
from reports import document

import cli

U55, U85 = "ethos-u55-128", "ethos-u85-256"
SLOWER = ("--set", "sram.read_latency_cycles=200")
WRITERS = {
    "kit": kit_log,
    "early kit": lambda counted: kit_log(counted, "early"),
    "kit's statistics": lambda counted: kit_log(counted, "statistics"),
    "runner": runner_log,
    "repeating runner": lambda counted: runner_log(counted, repeats=3),
}


class Board:
    def __init__(self, folder, case, target):
        (folder / "source.tflite").write_bytes(case.model)
        cli.compile_model(folder / "source.tflite", target, folder, "--on-npu", "all")
        self.model, self.log = folder / "model.tgx", folder / "board.log"
        self.counted = counters(self.model, *SLOWER)

    def attempt(self, text, *flags):
        self.log.write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli.attempt("profile", self.model, "--observed", self.log, *flags)

    def observed(self, text):
        done = self.attempt(text, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["observed"]

    def refusal(self, text):
        done = self.attempt(text)
        assert done.returncode == 2, done.stderr
        return done.stderr


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    case = networks.mobile(size=16)
    return {npu: Board(tmp_path_factory.mktemp("board"), case, npu) for npu in (U55, U85)}


@pytest.mark.parametrize("npu", [U55, U85])
@pytest.mark.parametrize("writer", WRITERS)
def test_each_format_gives_its_counts(boards, npu, writer):
    board = boards[npu]
    found = board.observed(WRITERS[writer](board.counted))
    predicted, observed = counters(board.model)["NPU_ACTIVE"], board.counted["NPU_ACTIVE"]
    assert predicted < observed
    assert found["npu_cycles"] == {
        "name": "NPU cycles",
        "predicted": predicted,
        "observed": observed,
        "error": pytest.approx(predicted / observed - 1, abs=1e-4),
    }
    assert {one["name"]: one["observed"] for one in found["counters"]} == beats(board.counted)


@pytest.mark.parametrize("writer", ["kit", "runner"])
def test_a_log_reads_as_terminals_save_it(boards, writer):
    board = boards[U55]
    text = WRITERS[writer](board.counted)
    stamped = "".join(f"[12:00:01.250] \x1b[1;32m{line}\x1b[0m \r\n" for line in text.splitlines())
    saved = [
        b"\x00\xf8\x80boot: NPU ready\n\x00" + stamped.encode(),
        ("Grüße\r\n" + stamped).encode("utf-16"),
        text.replace("\n", "\n\r"),
        text.rstrip().encode("utf-8-sig"),
    ]
    expected = board.observed(text)
    assert [board.observed(one) for one in saved] == [expected] * len(saved)


def test_several_runs_give_their_median_and_a_cut_one_is_named(boards):
    board = boards[U55]
    runs = [kit_log(board.counted | {"NPU_ACTIVE": cycles}) for cycles in (90_000, 50_000, 40_000)]
    idle = kit_log(dict.fromkeys(board.counted, 0))
    done = board.attempt(idle + "".join(runs) + runs[0][:90], "--json")
    found = json.loads(done.stdout)["observed"]
    assert (found["runs"], found["npu_cycles"]["observed"], found["spread"]) == (3, 50_000, 1)
    assert "line 35" in done.stderr
    assert "1 run left out" in done.stderr


@pytest.mark.parametrize("writer", ["kit", "repeating runner"])
def test_a_damaged_log_is_refused_by_its_line(boards, writer):
    board = boards[U55]
    text = WRITERS[writer](board.counted)
    lines, active = text.splitlines(keepends=True), str(board.counted["NPU_ACTIVE"])
    line = next(i for i, one in enumerate(lines, 1) if active in one)
    assert "line 5: the log ends within the run" in board.refusal("".join(lines[:5]))
    assert f"line {line}: expected" in board.refusal(text.replace(active, "4#?"))
    assert "board.log: line " in board.refusal(text.replace(active, active[1:], 1))
    assert "board.log: line " in board.refusal("".join(lines[: line - 1] + lines[line:]))


def test_a_foreign_log_is_refused_by_its_line(boards, tmp_path):
    board = boards[U55]
    other = Board(tmp_path, networks.with_cpu_island(), U55)
    assert "line 1 to line 2" in board.refusal("Booting\nHello\n")
    assert "line 3: the NPU moved" in board.refusal(kit_log(other.counted))
    assert "line 4: the NPU of" in board.refusal(runner_log(boards[U85].counted))
    larger = "INFO - \tMACs/cc:    256\n" + kit_log(board.counted)
    assert "line 1: the board's NPU has 256 MACs" in board.refusal(larger)
    boards[U85].observed("INFO - \tMACs/cc:    256\n" + kit_log(boards[U85].counted))
    with board.log.open("wb") as file:
        file.truncate(65 << 20)
    assert "64.00 MiB" in cli.refusal(2, "profile", board.model, "--observed", board.log)


def test_weights_in_another_memory_get_a_note(boards):
    board = boards[U55]
    first, second = "AXI0_RD_DATA_BEAT_RECEIVED", "AXI1_RD_DATA_BEAT_RECEIVED"
    moved = board.counted | {first: board.counted[first] + board.counted[second], second: 0}
    done = board.attempt(kit_log(moved))
    assert done.returncode == 0
    assert "[placement]" in done.stderr


def test_the_text_and_the_page_have_the_figures(boards, tmp_path):
    board, page = boards[U55], tmp_path / "report.html"
    text = kit_log(board.counted)
    assert f"{board.counted['NPU_ACTIVE']:,}" in board.attempt(text, "--report", page).stdout
    assert document(page)["observed"] == board.observed(text)
    assert "board.log" in board.attempt(text, "--trace", board.log).stderr
    assert board.log.read_text() == text
