"""Races the streams in ExecuTorch's .pte files against ours, for the same TOSA graphs.

    python bench/executorch_race.py FOLDER...

A folder has TARGET.pte, as ExecuTorch and Vela made it, and the TARGET.tosa that Vela was given.
Both sides take the same channels-first input, and our timing model times both. ExecuTorch
compiles for a U85 with everything in SRAM, so both sides get that.
"""

import statistics
import sys
from pathlib import Path

from common import report

ALL_IN_SRAM = ["--set", "placement.arena=sram", "--set", "placement.constants=sram"]


def main() -> None:
    print("| model | target | cycles | speed | our cycles for the input's layout |")
    print("| --- | --- | --- | --- | --- |")
    speeds = []
    for file in sorted(file for folder in sys.argv[1:] for file in Path(folder).glob("*.pte")):
        target = ["--target", file.stem, *(ALL_IN_SRAM if "u85" in file.stem else [])]
        theirs = report("profile", file, *target)["npu_cycles"]
        source = [file.with_suffix(".tosa"), *target, "--on-npu", "all"]
        ours = report("profile", *source)["npu_cycles"]
        speeds.append(theirs / ours)
        layers = [layer for layer in report("inspect", *source)["layers"] if layer["op"] != "Cast"]
        share = "none"
        if layers[0]["op"] == "Transpose":
            without = report("profile", *source, "--inputs", layers[0]["name"])["npu_cycles"]
            share = f"{1 - without / ours:.1%}"
        cycles = f"{ours:,} / {theirs:,}"
        print(f"| {file.parent.name} | {file.stem} | {cycles} | {speeds[-1]:.2f} | {share} |")
    print(f"\nGeometric mean: {statistics.geometric_mean(speeds):.2f} times ExecuTorch's speed.")


if __name__ == "__main__":
    main()
