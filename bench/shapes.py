"""Runs a model with open axes at several shapes on a simulated NPU, and times their starts.

Each shape's results are held against the same quantised model on the CPU. It needs the wheel
and onnx.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorglass as tg
from common import processor


def milliseconds_to_open(model: Path, **options: Any) -> float:
    start = time.perf_counter()
    tg.Session(model, **options)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="with one input")
    parser.add_argument("calib", type=Path, help="an .npy file")
    parser.add_argument("shapes", nargs="+", help="such as 1x3x48x192")
    parser.add_argument("--target", default="hybrid")
    arguments = parser.parse_args()
    model, random = arguments.model, np.random.default_rng(0)
    name = onnx.load(model).graph.input[0].name
    print(f"{processor()}\n\n| shape | NPU calls | values that differ | compiled | cached |")
    print("| --- | --- | --- | --- | --- |")
    for text in arguments.shapes:
        shape = [int(extent) for extent in text.split("x")]
        with tempfile.TemporaryDirectory() as folder:
            scheme = {"target": arguments.target, "calib": arguments.calib, "shapes": {name: shape}}
            cold, *cached = (milliseconds_to_open(model, cache=folder, **scheme) for _ in range(10))
            npu = tg.Session(model, cache=folder, **scheme)
            cpu = tg.Session(model, cache=folder, policy={"preferred": "cpu"}, **scheme)
            feeds = [{name: random.uniform(-1, 1, shape).astype(np.float32)} for _ in range(16)]
            found, wanted = (np.array([one.run(None, x)[0] for x in feeds]) for one in (npu, cpu))
        assert npu.last_inference and cpu.last_inference and cpu.last_inference.npu_calls == 0
        differing = f"{np.count_nonzero(found != wanted)} of {found.size}"
        assert len(np.unique(found)) > found[0].size, "all inputs give one result"
        times = f"{cold:.0f} ms | {statistics.median(cached):.1f} ms"
        print(f"| {text} | {npu.last_inference.npu_calls} | {differing} | {times} |")


if __name__ == "__main__":
    main()
