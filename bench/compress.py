"""`--compress` against TFLite's quantiser followed by Vela, as a Markdown table.

    .venv/bin/python bench/compress.py --tensorflow PYTHON [--vela PATH] MODEL...

Each MODEL is a float TFLite file with one input and one output. Beside NAME.tflite lie its samples,
NAME.calib.npy and NAME.others.npy. PYTHON has TensorFlow.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import report
from numpy.typing import NDArray
from race import compile_with_vela

TARGET = "ethos-u55-256"
QUANTISE = """
import pathlib, sys, numpy, tensorflow
from tensorflow.lite.python.optimize.calibrator import Calibrator
model, samples, out = map(pathlib.Path, sys.argv[1:])
feed = lambda: ([one] for one in numpy.load(samples))
int8 = tensorflow.int8
out.write_bytes(Calibrator(model.read_bytes()).calibrate_and_quantize(feed, int8, int8, False))
"""


def results(model: Path, samples: Path, folder: Path) -> NDArray[Any]:
    """The model's output in real numbers, whatever its input's and its output's types are."""
    ports = report("inspect", model)
    [given], [taken] = ports["inputs"], ports["outputs"]
    inputs = np.load(samples)
    if "scale" in given:
        inputs = (np.round(inputs / given["scale"]) + given["zero_point"]).clip(-128, 127)
    np.save(folder / "in.npy", inputs.astype(given["dtype"]))
    report("run", model, "--input", folder / "in.npy", "-o", folder / "out.npz")
    [found] = np.load(folder / "out.npz").values()
    real: NDArray[Any] = (found.astype(float) - taken.get("zero_point", 0)) * taken.get("scale", 1)
    return real


def race(tensorflow: Path, vela: Path, model: Path, folder: Path) -> tuple[float, float]:
    """Prints a row, and gives our speed and our flash as ratios to the peer's."""
    calibration, others = (model.with_suffix(f".{kind}.npy") for kind in ("calib", "others"))

    def sqnr(quantised: Path, samples: Path) -> float:
        wanted = results(model, samples, folder)
        error = results(quantised, samples, folder) - wanted
        return float(10 * np.log10(np.sum(wanted**2) / np.sum(error**2)))

    plain = folder / "plain.tflite"
    subprocess.run(
        [tensorflow, "-c", QUANTISE, model, calibration, plain], check=True, capture_output=True
    )
    their_file = compile_with_vela(vela, plain, TARGET, "latency", folder)
    theirs = report("profile", their_file, "--target", TARGET)
    flags = ("--target", TARGET, "--on-npu", "all", "--arena", theirs["arena_bytes"])
    budget = ("--compress", "--min-sqnr", round(sqnr(plain, calibration), 1))
    start = time.perf_counter()
    ours = report("compile", model, *flags, "--calib", calibration, *budget, "-o", folder / "ours")
    seconds = time.perf_counter() - start
    cycles = ours["schedule"]["cycles"], theirs["cycles"]
    sizes = ours["flash_bytes"], their_file.stat().st_size
    cells = [
        model.stem,
        f"{cycles[0] / 1000:,.0f} / {cycles[1] / 1000:,.0f}",
        f"{cycles[1] / cycles[0]:.2f}",
        f"{sizes[0] / 1024:,.0f} / {sizes[1] / 1024:,.0f}",
        f"{sqnr(folder / 'ours/model.tgx', others):.1f} / {sqnr(plain, others):.1f}",
        f"{seconds:.0f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return cycles[1] / cycles[0], sizes[0] / sizes[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--tensorflow", type=Path, required=True)
    parser.add_argument("--vela", type=Path, default=Path(sys.executable).with_name("vela"))
    arguments = parser.parse_args()
    print("| model | cycles, k | speed | flash, KiB | SQNR, dB | our seconds (measured) |")
    print(f"|{' --- |' * 6}")
    ratios = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            ratios.append(race(arguments.tensorflow, arguments.vela, model, Path(folder)))
    speed, flash = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    print(f"\nGeometric means: {speed:.2f} times the peer's speed, in {flash:.2f} of its flash.")


if __name__ == "__main__":
    main()
