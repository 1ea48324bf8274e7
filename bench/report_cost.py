"""Times how long Chromium takes to open the report of a generated model with many layers."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from playwright.sync_api import sync_playwright

RUNS = 5
SHAPE = [1, 16, 8, 8]
# The charts are drawn in the first two frames.
PAINTED = """new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() =>
    setTimeout(() => done(performance.now())))))"""


def residual_network(layers: int) -> onnx.ModelProto:
    """Three convolutions and a sum, again and again."""
    random = np.random.default_rng(0)
    nodes, constants = [], []
    for i in range(layers):
        operand = f"t{i - 3}" if i % 4 == 3 else f"w{i}"
        if i % 4 != 3:
            weights = random.normal(0, 0.15, (16, 16, 1, 1)).astype(np.float32)
            constants.append(numpy_helper.from_array(weights, operand))
        op = "Add" if i % 4 == 3 else "Conv"
        nodes.append(helper.make_node(op, [f"t{i}", operand], [f"t{i + 1}"], f"layer_{i}"))
    first, last = (
        [helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT, SHAPE)] for i in (0, layers)
    )
    graph = helper.make_graph(nodes, "deep", first, last, constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=2000)
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/tensorglass"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        model, samples, report = (Path(folder) / x for x in ("m.onnx", "s.npy", "report.html"))
        onnx.save(residual_network(arguments.layers), model)
        np.save(samples, np.random.default_rng(1).normal(size=(8, *SHAPE)).astype(np.float32))
        command = [arguments.program, "compile", model, "--calib", samples, "--plain", "-o", folder]
        subprocess.run([*command, "--target", "ethos-u55-128"], check=True, capture_output=True)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell")
        )
        times = []
        for _ in range(RUNS):
            page = browser.new_page(viewport={"width": 1360, "height": 820})
            page.goto(report.as_uri())
            times.append(page.evaluate(PAINTED) / 1e3)
            shown = page.inner_text("#layers [role=status]").split()[-1]
            page.close()
        print(f"{shown} layers, {report.stat().st_size / 1e6:.1f} MB: ", end="")
        print(f"{statistics.median(times):.2f} s, the median of {RUNS}")


if __name__ == "__main__":
    main()
