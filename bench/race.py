"""Our plans against Vela's on quantised TFLite models, as Markdown tables.

    .venv/bin/python bench/race.py [--vela PATH] MODEL...

Cycles come from our timing model, for both. The other columns are counted from the streams and
depend on no rate. Each of our files is first held against Vela's on a random input.
"""

import argparse
import math
import re
import statistics
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, report

DEDICATED_SRAM = 393216
U85_SYSTEMS = {
    "ethos-u85-256": "Ethos_U85_SYS_DRAM_Low",
    "ethos-u85-1024": "Ethos_U85_SYS_DRAM_Mid",
}
HEATS = [
    ("ethos-u55-128", "latency"),
    ("ethos-u55-256", "latency"),
    ("ethos-u65-256", "latency"),
    ("ethos-u85-256", "latency"),
    ("ethos-u85-1024", "latency"),
    ("ethos-u55-128", "memory"),
]
COLUMNS = (
    "model | cycles, k | bound, k | speed | SRAM, KiB | SRAM port, KiB | external port, KiB"
    " | commands, KiB"
)


def compile_with_vela(vela: Path, model: Path, target: str, goal: str, out: Path) -> Path:
    system = ["Ethos_U55_High_End_Embedded", "--memory-mode", "Shared_Sram"]
    if "u55" not in target:
        system = [U85_SYSTEMS.get(target, "Ethos_U65_High_End"), "--memory-mode", "Dedicated_Sram"]
        system += ["--arena-cache-size", str(DEDICATED_SRAM)]
    command = [str(vela), str(model), "--output-dir", str(out), "--accelerator-config", target]
    command += ["--optimise", "Size" if goal == "memory" else "Performance"]
    command += ["--config", "Arm/vela.ini", "--system-config", *system]
    subprocess.run(command, check=True, capture_output=True)
    return out / f"{model.stem}_vela.tflite"


def setting(target: str, *keys: str) -> Any:
    """A value of a built-in target's file, or of the one that it extends."""
    file = tomllib.loads((ROOT / "targets" / f"{target}.toml").read_text())
    value: Any = file
    for key in keys:
        if key not in value:
            return setting(file["extends"], *keys)
        value = value[key]
    return value


def lower_bound(model: Path, target: str, constant_bytes: int, ours: dict[str, Any]) -> float:
    """The hand-over, and the most that one unit needs if it never waits or pads: the array for the
    model's products, the output unit for its results, or the port for the constants. Where our
    profile has fewer MACs than the model, the dropped channels do not count."""
    kept = {layer["name"]: layer.get("macs") for layer in ours["layers"]}
    products = results = 0.0
    for layer in report("profile", model)["layers"]:
        share = min((kept.get(layer["name"]) or math.inf) / max(layer["macs"], 1), 1)
        is_depthwise = layer["op"] == "Conv depthwise"
        is_slower = is_depthwise and target not in U85_SYSTEMS
        slowdown = setting(target, "npu", "rates", "depthwise_slowdown") if is_slower else 1
        slowdown *= 2 if layer["output"].startswith("int16") else 1
        products += share * layer["macs"] * slowdown
        kind = "scale" if layer["macs"] else "add" if layer["op"] == "Binary add" else None
        if kind:
            kind = "to_8" if target in U85_SYSTEMS else kind
            elements = math.prod(map(int, re.findall(r"\d+", layer["output"].split("[")[1])))
            results += share * elements * setting(target, "npu", "output_cycles_per_element", kind)
    memory = setting(target, "placement", "constants")
    array = products / setting(target, "npu", "macs" if target in U85_SYSTEMS else "macs_per_array")
    port = constant_bytes / setting(target, "memory", memory, "bytes_per_cycle")
    clocks = setting(target, "npu", "clock_mhz") / setting(target, "host", "clock_mhz")
    return float(max(array, results, port) + setting(target, "host", "call_cycles") * clocks)


def same_results(ours: Path, theirs: Path, folder: Path) -> bool:
    rng = np.random.default_rng(0)
    inputs = {
        port["name"]: rng.integers(0, 1 << 16, port["shape"]).astype(port["dtype"])
        for port in report("inspect", ours)["inputs"]
    }
    np.savez(folder / "in.npz", allow_pickle=False, **inputs)
    outputs = []
    for file in (ours, theirs):
        report("run", file, "--input", folder / "in.npz", "-o", folder / "out.npz")
        outputs.append([array.tobytes() for array in np.load(folder / "out.npz").values()])
    return outputs[0] == outputs[1]


def race(vela: Path, model: Path, target: str, goal: str) -> tuple[float, float]:
    """Prints a row, and gives our speed and our SRAM as ratios to Vela's."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        their_file = compile_with_vela(vela, model, target, goal, folder)
        theirs = report("profile", their_file, "--target", target)
        # Both sides are counted without the interpreter, as Vela counts.
        flag, sram = ("--arena", "arena_bytes") if "u55" in target else ("--sram", "sram_bytes")
        cap = theirs[sram] if "u55" in target else DEDICATED_SRAM
        flags = ("--target", target, "--on-npu", "all", "--optimize", goal, flag, cap)
        report("compile", model, *flags, "-o", folder)
        if not same_results(folder / "model.tflite", their_file, folder):
            sys.exit(f"{model.name} on {target}: our results differ from Vela's")
        ours = report("profile", folder / "model.tflite")

    def pair(*keys: str, unit: int = 1024) -> str:
        values = [side[keys[0]][keys[1]] if keys[1:] else side[keys[0]] for side in (ours, theirs)]
        return " / ".join(f"{value / unit:,.{int(value < 10 * unit)}f}" for value in values)

    bound = lower_bound(model, target, min(ours["constant_bytes"], theirs["constant_bytes"]), ours)
    speed = theirs["cycles"] / ours["cycles"]
    cells = [model.stem, pair("cycles", unit=1000), f"{bound / 1000:,.0f}", f"{speed:.2f}"]
    cells += [pair(sram), pair("traffic_bytes", "sram"), pair("external_traffic_bytes")]
    print("|", " | ".join([*cells, pair("command_bytes")]), "|", flush=True)
    return speed, ours[sram] / cap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--vela", type=Path, default=Path(sys.executable).with_name("vela"))
    arguments = parser.parse_args()
    families: dict[str, list[float]] = {}
    for target, goal in HEATS:
        print(f"\n### `{target}`, `--optimize {goal}`\n\n| {COLUMNS} |\n|{' --- |' * 8}")
        ratios = [race(arguments.vela, model, target, goal) for model in arguments.models]
        speed, sram = np.exp(np.log(ratios).mean(axis=0))
        print(
            f"\nGeometric means: {speed:.2f} times Vela's speed, in {sram:.2f} of the SRAM allowed."
        )
        if goal == "latency":
            families.setdefault("U85" if target in U85_SYSTEMS else "U55 and U65", []).append(speed)
    for family, speeds in families.items():
        mean = statistics.geometric_mean(speeds)
        print(f"\nOver the latency tables of the {family}: {mean:.2f} times Vela's speed.")


if __name__ == "__main__":
    main()
