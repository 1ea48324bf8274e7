"""Runs each model's self-test from `--runtime c` on the emulated Cortex-M55, beside two NPUs.

    .venv/bin/python bench/self_tests.py MODEL...

A failed self-test, or a use of memory beyond the arena or the stated stack, ends the run.
"""

import sys
import tempfile
from pathlib import Path

from common import ROOT, report

sys.path.append(str(ROOT / "firmware" / "board"))
import board  # noqa: E402

TARGETS = ["ethos-u55-128", "ethos-u85-256"]


def cells(model: Path, target: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        report("compile", model, "--target", target, "--runtime", "c", "-o", name)
        done = board.run(Path(name))
        arena = int(board.header_text(Path(name), r"define MODEL_ARENA_BYTES (\d+)"))
    return f"{arena:,} | {max(done.stack_bytes)} | {max(done.instructions):,}"


def main() -> None:
    columns = [f"`{target}`: arena | stack | CPU instructions" for target in TARGETS]
    print(f"| model | {' | '.join(columns)} |\n|{' --- |' * (1 + 3 * len(TARGETS))}")
    for model in map(Path, sys.argv[1:]):
        print(f"| {model.stem} | {' | '.join(cells(model, t) for t in TARGETS)} |", flush=True)


if __name__ == "__main__":
    main()
