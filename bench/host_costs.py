"""Holds the cost model's instructions for `--runtime c` against those of the emulated Cortex-M55.

    .venv/bin/python bench/host_costs.py MODEL...

The counts in the targets' [host.c] were read from the single operators, and that of an LSTM from
TFLite Micro's MNIST example. Other models test them.
"""

import statistics
import sys
import tempfile
import tomllib
from pathlib import Path

import single_operators
from common import ROOT, report

sys.path.append(str(ROOT / "firmware" / "board"))
import board  # noqa: E402


def write_target(path: Path) -> None:
    """A core without an NPU, which has an Ethos-U's counts and takes a cycle an instruction."""
    counts = tomllib.loads((ROOT / "targets" / "ethos-u55-128.toml").read_text())["host"]["c"]
    lines = [f"{key} = {count}" for key, count in (counts | {"cycles_per_instruction": 1}).items()]
    path.write_text("\n".join(["format = 1", 'extends = "cpu"', "[host.c]", *lines]))


def estimated_and_counted(model: Path, work: Path) -> tuple[float, int]:
    report("compile", model, "--target", work / "core.toml", "--runtime", "c", "-o", work / "out")
    estimate = report("profile", work / "out" / "model.tgx")["cycles"]
    return estimate, board.run(work / "out").instructions[0]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_target(work / "core.toml")
        print("| model | estimated | counted | error |\n| --- | --- | --- | --- |")
        for model in map(Path, sys.argv[1:]):
            estimate, count = estimated_and_counted(model, work)
            print(f"| {model.stem} | {estimate:,.0f} | {count:,} | {estimate / count - 1:+.0%} |")
        errors = {}
        for name, contents in single_operators.models().items():
            (work / "layer.tflite").write_bytes(contents)
            estimate, count = estimated_and_counted(work / "layer.tflite", work)
            errors[name] = estimate / count - 1
    worst = max(errors, key=lambda name: abs(errors[name]))
    print(
        f"\nOn the {len(errors)} single operators, from which the counts were read, the median"
        f" error is {statistics.median(map(abs, errors.values())):.0%},"
        f" and the worst is {errors[worst]:+.0%} ({worst})."
    )


if __name__ == "__main__":
    main()
