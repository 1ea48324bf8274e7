"""What commands write: whole, with nothing left over, and never over a file of the user's."""

import os
import resource
import shutil
import signal
import subprocess

import networks
import numpy as np
import onnx
import pytest
import quantised
from quantised import Trial

import cli

U55 = ("--target", "ethos-u55-128")
HYBRID = ("--target", "hybrid")
LIST = ".tensorglass-compile"

# Kills the process at the start of its Nth call that changes a folder.
KILLER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
int raise(int);
static int calls;
#define COUNTED(name)                                                 \
  int name(long a, long b, long c, long d, long e) {                  \
    if (++calls == atoi(getenv("KILL_AT"))) raise(9);                 \
    int (*real)(long, long, long, long, long) = dlsym(RTLD_NEXT, #name); \
    return real(a, b, c, d, e);                                       \
  }
COUNTED(link) COUNTED(linkat) COUNTED(rename) COUNTED(renameat2)
COUNTED(unlink) COUNTED(remove) COUNTED(mkdir)
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def started(*arguments, **keywords):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([cli.PROGRAM, *map(str, arguments)], **quiet, **keywords)


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    library = tmp_path_factory.mktemp("killer") / "killer.so"
    command = ["gcc", "-shared", "-fPIC", "-w", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=KILLER.encode(), check=True)
    return lambda call: os.environ | {"LD_PRELOAD": str(library), "KILL_AT": str(call)}


@pytest.fixture
def model(save):
    return save(networks.with_cpu_island())


@pytest.fixture
def trial(tmp_path):
    return Trial(quantised.classifier(), tmp_path, count=4)


def built(folder, model, target):
    cli.call("compile", model, *target, "-o", folder)
    return contents(folder)


@pytest.mark.parametrize("has_list", [True, False])
def test_no_file_of_an_earlier_build_stays(has_list, trial, model, tmp_path):
    out = tmp_path / "out"
    for earlier in (U55, ("--target", "intel-npu")):
        cli.call(*trial.command("compile", *earlier, "-o", out))
        (out / "notes.tmp").write_text("mine")
        (out / "model.c.4711-2.tmp").write_text("left by a kill")
        if not has_list:
            (out / LIST).unlink()
        fresh = built(tmp_path / "fresh", model, HYBRID)
        assert built(out, model, HYBRID) == fresh | {"notes.tmp": b"mine"}


@pytest.mark.parametrize("has_list", [True, False])
@pytest.mark.parametrize("name", ["model.c", "report.json", "recipe.toml", "model.tflite"])
def test_a_file_of_the_users_is_neither_replaced_nor_removed(name, has_list, trial, tmp_path):
    out = tmp_path / "out"
    cli.call(*trial.command("compile", *U55, "-o", out))
    (out / name).write_text("format = 1  # mine")
    if not has_list:
        (out / LIST).unlink()
    before = contents(out)
    message = cli.refusal(2, *trial.command("compile", *U55, "-o", out))
    assert "not one that this command wrote" in message and contents(out) == before
    if name in ("model.c", "model.tflite"):
        cli.call(*trial.command("compile", *HYBRID, "-o", out))
        assert (out / name).read_bytes() == before[name] and not (out / "model.h").exists()


@pytest.mark.parametrize("name", ["model.h", "model.c", "model_self_test.c"])
def test_an_edited_source_in_a_copy_of_the_folder_stays(name, model, tmp_path):
    out = tmp_path / "out"
    edited = built(out, model, U55)[name] + b"// Mine.\n"
    (out / name).write_bytes(edited)
    (out / LIST).unlink()
    assert name in cli.refusal(2, "compile", model, *U55, "-o", out)
    assert built(out, model, HYBRID)[name] == edited


@pytest.mark.parametrize("has_list", [True, False])
def test_nor_does_one_of_an_earlier_qualification(has_list, model, tmp_path):
    out = tmp_path / "out"
    compiled = built(out, model, U55)
    command = ("qualify", out / "model.tgx", "-o", out)
    cli.refusal(1, *command, "--sram", 1024)
    assert (out / "remedy.csv").exists()
    if not has_list:
        (out / ".tensorglass-qualify").unlink()
    cli.attempt(*command, "--sram", "1M")
    assert not (out / "remedy.csv").exists() and compiled.items() < contents(out).items()


def test_without_a_list_the_earlier_source_stays_and_its_namesake_goes(model, tmp_path):
    out, far = tmp_path / "out", tmp_path / "model.tflite"
    shutil.copy(model, far)
    built(out, far, ("--target", "cpu"))
    (out / LIST).unlink()
    assert "model.tflite" not in built(out, far, HYBRID)
    cli.call("optimize", model, "-o", out / "model.tflite")
    built(out, out / "model.tflite", HYBRID)
    (out / LIST).unlink()
    assert "model.tflite" in built(out, far, HYBRID)


def test_an_earlier_output_that_is_an_input_now_stays(trial, tmp_path):
    out = tmp_path / "out"
    command = trial.command("compile", *U55, "-o", out)
    cli.call(*command)
    recipe = (out / "recipe.toml").read_text()
    cli.call(*command, "--recipe", out / "recipe.toml", "--plain")
    assert (out / "recipe.toml").read_text() == recipe
    cli.call(*command, "--plain")
    assert (out / "recipe.toml").read_text() != recipe


def test_a_link_in_the_folder_is_written_through(model, tmp_path):
    out, far = tmp_path / "out", tmp_path / "firmware.c"
    before = built(out, model, U55)
    (out / "model.c").rename(far)
    (out / "model.c").symlink_to(far)
    cli.call("compile", model, *U55, "--prefix", "net", "-o", out)
    assert (out / "model.c").is_symlink() and far.read_bytes() != before["model.c"]


@pytest.mark.parametrize("is_working_folder", [False, True])
def test_a_kill_at_any_step_leaves_one_build(is_working_folder, killer, model, tmp_path):
    out, start = tmp_path / "work" / "out", tmp_path / "start"
    mine = {"notes.txt": b"mine", "logs/first.txt": b"also mine"}
    new = built(tmp_path / "new", model, HYBRID) | mine
    old = built(start, model, U55) | mine
    (start / "logs").mkdir()
    for name, text in mine.items():
        (start / name).write_bytes(text)
    command = ("compile", model, *HYBRID, "--threads", 1, "-o", out)
    for call in range(1, 200):
        shutil.rmtree(out.parent, ignore_errors=True)
        identity = shutil.copytree(start, out).stat().st_ino
        status = started(*command, env=killer(call), cwd=out if is_working_folder else None).wait()
        found = contents(out)
        if is_working_folder:
            shown = {(name, data) for name, data in found.items() if not name.endswith(".tmp")}
            assert mine.items() <= shown and (shown <= old.items() or shown <= new.items()), call
        else:
            assert found in (old, new), call
        if status == 0:
            break
        assert status == -signal.SIGKILL
        cli.call(*command)
        assert contents(out) == new and list(out.parent.iterdir()) == [out], call
    assert call > 10 and found == new and out.stat().st_ino == identity


def test_a_limit_on_the_size_of_files_is_an_error_that_changes_nothing(model, tmp_path):
    out = tmp_path / "out"
    built(out, model, U55)
    before = contents(tmp_path)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (256, 256))

    assert started("compile", model, *HYBRID, "-o", out, preexec_fn=limit).wait() == 2
    assert started("optimize", model, "-o", out / "a.tflite", preexec_fn=limit).wait() == 2
    assert started("compile", model, *U55, "-o", tmp_path / "new/a", preexec_fn=limit).wait() == 2
    assert contents(tmp_path) == before and not (tmp_path / "new").exists()


def test_of_compiles_at_once_one_wins_whole(model, tmp_path):
    targets = [U55, HYBRID, ("--target", "cpu"), ("--target", "ethos-u65-256")]
    alone = [built(tmp_path / target[1], model, target) for target in targets]
    for _ in range(5):
        running = [started("compile", model, *t, "-o", tmp_path / "out") for t in targets]
        assert [process.wait() for process in running] == [0] * len(targets)
        assert contents(tmp_path / "out") in alone


def test_the_recipe_beside_a_quantised_model_is_that_models(trial, tmp_path):
    out, recipe = tmp_path / "q.tflite", tmp_path / "q.recipe.toml"
    cli.call(*trial.command("quantize", "-o", out))
    cli.call(*trial.command("quantize", "--plain", "-o", out))
    assert "min-max" in recipe.read_text()
    cli.call("quantize", shutil.copy(out, tmp_path / "int8.tflite"), "-o", out)
    assert not recipe.exists()
    recipe.write_text("format = 1  # mine")
    assert "not one that this command wrote" in cli.refusal(
        2, *trial.command("quantize", "-o", out)
    )


def test_no_command_replaces_a_file_that_it_reads(trial, tmp_path):
    weights = tmp_path / "weights.onnx"
    external = {"save_as_external_data": True, "location": weights.name, "size_threshold": 0}
    onnx.save(onnx.load(trial.model), trial.model, **external)
    _, target = trial.target("", base="ethos-u55-128")
    np.savez(tmp_path / "x.npz", in0=trial.others)
    before = contents(tmp_path)
    for command in [
        ("optimize", trial.model, "-o", weights),
        trial.command("quantize", "-o", weights),
        ("run", trial.model, "--input", tmp_path / "x.npz", "-o", weights),
        ("disassemble", trial.model, "--target", target, "-o", target),
    ]:
        assert "an input of this command" in cli.refusal(2, *command)
    assert contents(tmp_path) == before


def test_two_outputs_with_one_path_are_refused(model, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    flags = ("--trace", tmp_path / "a.html", "--report", tmp_path / "link" / "a.html")
    assert "two outputs" in cli.refusal(2, "profile", model, *U55, *flags)
    assert not (tmp_path / "a.html").exists()
