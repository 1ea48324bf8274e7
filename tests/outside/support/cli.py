"""The built program, as a user calls it."""

import json
import os
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("TENSORGLASS", ROOT / "build" / "tensorglass"))
NPUS = [f"ethos-u{name}" for name in ("55-32", "55-64", "55-128", "55-256", "65-256", "65-512")]
U85S = [f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048)]


def attempt(*arguments):
    """The finished process, whatever its exit status."""
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def call(*arguments):
    """The standard output of a command that must succeed."""
    done = attempt(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(status, *arguments):
    """The message of a command that must exit with `status`."""
    done = attempt(*arguments)
    assert done.returncode == status, done.stderr
    return done.stderr


def run(model_path, inputs, *flags):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", **inputs)
        call("run", model_path, "--input", f"{folder}/in.npz", "-o", f"{folder}/out.npz", *flags)
        return dict(np.load(f"{folder}/out.npz"))


def compile_model(model_path, target, out_dir, *flags):
    """Compiles into `out_dir`, and returns the report."""
    command = ("compile", model_path, "--target", target, "-o", out_dir, "--json", *flags)
    return json.loads(call(*command))


def some_npu(key, among=NPUS):
    """Spreads cases over Ethos-U configurations, the same way in every run."""
    return among[zlib.crc32(str(key).encode()) % len(among)]
