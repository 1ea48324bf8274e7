"""Prints what `fit` finds in published sweeps of a memory's speed, for docs/benchmarks.md.

usage: fit.py timings.csv

The table has the PMU counts of github.com/Kwon-GiHwan/mps4_prototyping_board, and the timed streams
lie beside it. Each row of a sweep is one board with one count, so it is fitted for one field.
"""

import argparse
import csv
import re
import tempfile
from pathlib import Path
from typing import Any

from common import report


def swept(row: dict[str, str]) -> tuple[str, float]:
    """The field that a row changes, and its value on the platform."""
    set_to = {key: int(value) for key, value in re.findall(r"EXT_(\w+)=(\d+)", row["memory"])}
    memory = "flash" if "u55" in row["npu"] else "dram"
    usual_cap = 50
    if set_to.get("BWCAP", usual_cap) == usual_cap:
        return f"{memory}.read_latency_cycles", set_to["RLATENCY"]
    # The adapter admits whole bursts of 8 beats of 8 bytes until it reaches its cap, in 400 cycles.
    return f"{memory}.bytes_per_cycle", -(-set_to["BWCAP"] // 8) * 64 / 400


def fitted(table: Path, row: dict[str, str], field: str, folder: Path) -> dict[str, Any]:
    log = folder / "board.log"
    log.write_text(f"INFO - NPU TOTAL: {row['total_cycles']} cycles\n")
    stream = table.with_name(Path(row["stream"]).name)
    return report(
        "fit", stream, log, "--target", row["npu"], "--vary", field, "-o", folder / "board.toml"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    table = parser.parse_args().table
    with table.open() as lines:
        rows = [row for row in csv.DictReader(lines) if row["stream"] and "EXT_" in row["memory"]]
    print("| target | field | built in | on the platform | fitted | status | error in cycles |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows:
            field, true = swept(row)
            found = fitted(table, row, field, Path(folder))
            (one,), (log,) = found["parameters"], found["logs"]
            cells = [
                row["npu"],
                field,
                *(f"{value:g}" for value in (one["before"], true, one["after"])),
            ]
            cells += [one["status"], f"{log['after'] / log['observed'] - 1:+.1%}"]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
