"""Runs what the manual and `--help` show, as a reader would.

A page's `sh` blocks go to a shell line by line, and its `python` blocks to one interpreter. A
`toml` block is saved under the name that it starts with. All start beside the example's files.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import small_llama
from conftest import ROOT

DOCS = ROOT / "docs"
# test_native.py builds the projects that the first guide points at. tests/pytorch runs the other.
ELSEWHERE = ("c-and-cpp", "pytorch")
PAGES = [page for page in sorted(DOCS.glob("guides/*.md")) if page.stem not in ELSEWHERE]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
PYTHON_WITH_TORCH = "/usr/bin/python3"


def call(command, folder):
    done = subprocess.run(
        ["bash", "-c", command], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
    )
    wanted = 1 if command.endswith("# exits 1") else 0
    assert done.returncode == wanted, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    work = shutil.copytree(ROOT / "examples/digits", tmp_path / "work")
    (work / "board.log").write_text("INFO - NPU TOTAL: 50000 cycles\n")
    small_llama.save(work / "llama")
    (work / "text.txt").write_text(small_llama.text(500))
    return work


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_commands_work(page, folder):
    if script := "".join(text for language, text in blocks(page) if language == "python"):
        (folder / "page.py").write_text(script)
        call(f"{PYTHON_WITH_TORCH if 'import torch' in script else 'python'} page.py", folder)
    commands = []
    for language, text in blocks(page):
        if language == "toml":
            (folder / text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "sh":
            commands += text.replace("\\\n", "").splitlines()
    assert script or commands
    for command in commands:
        call(command, folder)


def test_the_examples_in_help_work(folder):
    shutil.copy(folder / "calibration.npy", folder / "samples.npy")
    shutil.copy(ROOT / "examples/scenarios/bus-timeout.toml", folder / "scenario.toml")
    call("tensorglass quantize model.onnx --calib samples.npy --plain -o model.tflite", folder)
    listing = call("tensorglass --help", folder).split("Subcommands:")[1].split("Examples:")[0]
    commands = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert {"compile", "qualify"} < set(commands)
    for command in ["", *commands]:
        examples = call(f"tensorglass {command} --help", folder).split("Examples:")[1]
        for example in examples.strip().splitlines():
            call(example, folder)
