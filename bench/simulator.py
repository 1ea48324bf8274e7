"""What compiling and simulating a quantised TFLite model cost, beside LiteRT with XNNPACK.

    .venv/bin/python bench/simulator.py mobilenet_v2_int8.tflite

Exits 1 if a figure is over its limit.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from common import cost, processor, report

ROUNDS = 5


def xnnpack_ms(model: Path) -> float:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(0)
    for detail in interpreter.get_input_details():
        values = rng.integers(0, 256, detail["shape"]).astype(detail["dtype"])
        interpreter.set_tensor(detail["index"], values)
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--target", default="ethos-u55-128")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        seconds, megabytes = cost(
            "compile", arguments.model, "--target", arguments.target, "-o", out
        )
        # Taking turns lets both meet the same load on the machine.
        pairs = [
            (
                report("bench", f"{out}/model.tflite", "--threads", 1)["median_ms"],
                xnnpack_ms(arguments.model),
            )
            for _ in range(ROUNDS)
        ]
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"Measured on {processor()}. One thread: simulator {ours:.1f} ms, XNNPACK {theirs:.2f} ms."
    )
    figures = [
        ("simulation, times XNNPACK", statistics.median(a / b for a, b in pairs), 2),
        ("compiling, seconds", seconds, 10),
        ("compiling, peak MB", megabytes, 500),
    ]
    for name, value, limit in figures:
        print(f"{name:28}{value:7.1f}   limit {limit}")
    return any(value > limit for _, value, limit in figures)


if __name__ == "__main__":
    sys.exit(main())
