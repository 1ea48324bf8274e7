"""The compile cache, between runs and between processes."""

import resource
import subprocess

import numpy as np
import pytest
from open_models import open_classifier, pictures

import cli

COMPILED = "so it is compiled"


class Desk:
    """A model with samples, and a cache beside them."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        self.model = open_classifier()
        self.path = self.model.save(folder)
        np.save(folder / "calib.npy", pictures(4, 16))

    def command(self, width, *flags, out="y.npz"):
        data = self.folder / f"x{width}.npy"
        if not data.exists():
            np.save(data, pictures(1, width))
        target = ("--target", "hybrid", "--calib", self.folder / "calib.npy", "--plain")
        files = ("--input", data, "-o", self.folder / out, "--cache", self.cache)
        return ["run", self.path, *target, *files, *flags]

    def notes(self, width, *flags):
        done = cli.attempt(*self.command(width, *flags))
        assert done.returncode == 0, done.stderr
        return done.stderr

    def compiles(self, width, *flags):
        return COMPILED in self.notes(width, *flags)

    def result(self, out="y.npz"):
        return (self.folder / out).read_bytes()

    def entries(self):
        return sorted(self.cache.glob("tensorglass-*.tgx"))


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_a_shape_is_compiled_once_and_gives_what_it_does_without_the_cache(desk):
    cli.call(*desk.command(24)[:-2])
    wanted = desk.result()
    for compiles in (True, False):
        assert desk.compiles(24) == compiles
        assert desk.result() == wanted
    np.save(desk.folder / "x24.npy", pictures(3, 24, seed=5))
    assert not desk.compiles(24, "--threads", 1)
    assert desk.compiles(20)
    assert len(desk.entries()) == 2


def test_all_that_changes_the_result_is_in_the_key(desk):
    assert desk.compiles(16)
    for flags in [("--cores", 2), ("--on-npu", "all"), ("--weight-bits", 4), ("--no-fusion",)]:
        assert desk.compiles(16, *flags), flags
    np.save(desk.folder / "calib.npy", pictures(4, 16, seed=1))
    assert desk.compiles(16)
    desk.model.initialisers[1].raw_data = np.ones(16, np.float32).tobytes()
    desk.model.save(desk.folder)
    assert desk.compiles(16)
    desk.path = desk.path.rename(desk.folder / "renamed.onnx")
    assert not desk.compiles(16)


def test_a_damaged_entry_is_rebuilt(desk):
    desk.notes(20)
    [other] = desk.entries()
    desk.notes(16)
    [entry] = set(desk.entries()) - {other}
    good, wanted = entry.read_bytes(), desk.result()
    flipped = good[:-99] + bytes([good[-99] ^ 4]) + good[-98:]
    for contents in (flipped, good[:500], b"", other.read_bytes()):
        entry.write_bytes(contents)
        assert "compiled again" in desk.notes(16)
        assert (entry.read_bytes(), desk.result()) == (good, wanted)


def test_the_least_recently_used_goes_and_other_files_stay(desk):
    desk.notes(16)
    size = desk.entries()[0].stat().st_size
    others = [desk.cache / name for name in ("model.tgx", "tensorglass-mine.tgx", "notes.tmp")]
    for other in others:
        other.write_bytes(bytes(3 * size))
    bound = ("--cache-size", int(2.5 * size))
    found = [desk.compiles(width, *bound) for width in (17, 16, 18, 16, 17)]
    assert found == [True, False, True, False, True]
    assert len(set(desk.entries()) - set(others)) == 2
    assert "--cache-size is 100 B" in desk.notes(19, "--cache-size", 100)
    assert sorted(desk.cache.iterdir()) == sorted([*others, desk.cache / "tensorglass.lock"])


def test_processes_that_want_one_shape_compile_it_once(desk):
    commands = [desk.command(16, out=f"{i}.npz") for i in range(4)]
    running = [
        subprocess.Popen([cli.PROGRAM, *map(str, command)], stderr=subprocess.PIPE, text=True)
        for command in commands
    ]
    notes = [process.communicate(timeout=120)[1] for process in running]
    assert [process.returncode for process in running] == [0] * 4
    assert sum(COMPILED in text for text in notes) == 1
    assert len({desk.result(f"{i}.npz") for i in range(4)}) == 1


def test_a_limit_on_the_size_of_files_costs_only_a_note(desk):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = [cli.PROGRAM, *map(str, desk.command(16, out="/dev/null"))]
    done = subprocess.run(command, preexec_fn=limit_files, capture_output=True, timeout=120)
    assert done.returncode == 0 and b"cannot keep this model" in done.stderr
    assert [path.name for path in desk.cache.iterdir()] == ["tensorglass.lock"]


def test_a_writer_that_is_killed_leaves_nothing_that_lasts(desk):
    desk.notes(16)
    [entry] = desk.entries()
    stray = entry.rename(entry.with_suffix(".tmp"))
    assert desk.compiles(20)
    assert not stray.exists()
    assert desk.compiles(16)


def test_a_folder_that_cannot_be_written_costs_only_a_note(desk):
    desk.cache.write_text("a file in the folder's place")
    assert "cannot keep this model" in desk.notes(16)
    assert desk.result()
