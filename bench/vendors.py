"""Our predictions for vendor profiles against the vendors' own tools, as Markdown tables.

    .venv/bin/python bench/vendors.py --qualcomm PYTHON [--rockchip PYTHON] [--openvino PYTHON]
        [--coreml PYTHON] [--shape STEM:INPUT=1x3x48x192] [--activations TYPE] MODEL.onnx...

Each PYTHON is that of an environment with the vendor's package, as listed below. A tool
gets each float model twice: as it came, with open axes fixed, and as `compile` writes it. The same
goes for the probes of vendor_probes.py. Models with control flow or quantised layers are left out.

Qualcomm needs onnxruntime-qnn 2.7.0 and onnxruntime 1.32.0, and must compile without CPU fallback.
Rockchip needs rknn-toolkit2 2.5.0, onnx 1.18.0 and setuptools<80, and must leave only the inputs
and outputs on the CPU. OpenVINO needs openvino 2026.5.1. Core ML needs coremltools 9.0, onnxruntime
and onnx2coreml 1.1.0, whose float32 constants cause the refusals in float16.

The exit status is 1 unless Qualcomm's compiler accepts every MODEL that is predicted to fit, and
those are three quarters of them.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from common import report
from vendor_probes import PROBES, probe_model
from vendor_tools import MARK

TARGETS = {
    "qualcomm": "qualcomm-hexagon",
    "rockchip": "rockchip-rk3588",
    "openvino": "intel-npu",
    "coreml": "apple-ane",
}
TOOLS = Path(__file__).resolve().with_name("vendor_tools.py")
NOT_STATIC_FLOAT = ("If", "Loop", "Scan", "QuantizeLinear", "DequantizeLinear")
SAMPLES = 4


@dataclass
class Case:
    name: str
    source: Path
    samples: Path
    is_probe: bool


@dataclass
class Outcome:
    """Each text says what stands in the way, and is empty if nothing does."""

    case: Case
    predicted: str
    before: str
    after: str


def prepare(name: str, model: onnx.ModelProto, shapes: dict[str, list[int]], work: Path) -> Case:
    """Fixes the open axes, and draws samples: acceptance does not depend on their values."""
    constants = {constant.name for constant in model.graph.initializer}
    random, samples = np.random.default_rng(0), {}
    for port in model.graph.input:
        if port.name in constants:
            continue
        axes = port.type.tensor_type.shape.dim
        shape = shapes.get(port.name, [max(axis.dim_value, 1) for axis in axes])
        for axis, extent in zip(axes, shape, strict=True):
            axis.dim_value = extent
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        samples[port.name] = random.uniform(0, 1, [SAMPLES, *shape]).astype(dtype)
    folder = work / name.replace(" ", "-")
    folder.mkdir(exist_ok=True)
    onnx.save(onnx.shape_inference.infer_shapes(model, data_prop=True), folder / "source.onnx")
    np.savez(folder / "samples.npz", allow_pickle=False, **samples)
    return Case(name, folder / "source.onnx", folder / "samples.npz", name in PROBES)


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


class Tool:
    """A vendor's tool. Its verdicts are kept in `work`, by the contents of the file."""

    def __init__(self, name: str, python: str, work: Path) -> None:
        self.name, self.work, self.command = name, work, [python, str(TOOLS), name]
        self.version = subprocess.check_output(self.command, text=True).strip()
        self.verdicts = work / "verdicts" / f"{self.version} {digest(TOOLS)}"
        self.verdicts.mkdir(parents=True, exist_ok=True)

    def refusals(self, files: list[Path]) -> list[str]:
        kept = [self.verdicts / digest(file) for file in files]
        while new := {at: file for at, file in zip(kept, files, strict=True) if not at.exists()}:
            # The tool starts anew after a file on which it dies.
            for at, refusal in zip(new, self.ask(list(new.values())), strict=False):
                at.write_text(refusal)
        return [at.read_text() for at in kept]

    def ask(self, files: list[Path]) -> list[str]:
        done = subprocess.run(
            [*self.command, *map(str, files)],
            capture_output=True,
            cwd=self.work,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        lines = done.stdout.decode(errors="replace").splitlines()
        verdicts = [json.loads(line[len(MARK) :]) for line in lines if line.startswith(MARK)]
        if not verdicts:
            sys.exit(f"{self.name} does not start:\n{done.stderr.decode(errors='replace')}")
        died = [f"the tool died with status {done.returncode}"]
        return (verdicts[1:] + died)[: len(files)]


def judge(tool: Tool, cases: list[Case], flags: list[str]) -> list[Outcome]:
    predictions, written = [], []
    for case in cases:
        options = ["--target", TARGETS[tool.name], "--calib", case.samples, "--threads", 1]
        result = report(
            "compile", case.source, *options, *flags, "-o", case.source.parent / tool.name
        )
        lacking = sorted({layer["op"] for layer in result["layers"] if layer["device"] == "cpu"})
        predictions.append("" if result["vendor"]["fits"] else ", ".join(lacking))
        written.append(Path(result["vendor"]["file"]))
    before = tool.refusals([case.source for case in cases])
    after = tool.refusals(written)
    return [Outcome(*row) for row in zip(cases, predictions, before, after, strict=True)]


def summary_row(tool: str, kind: str, outcomes: list[Outcome]) -> str:
    def names(chosen: list[Outcome]) -> str:
        return ", ".join(outcome.case.name for outcome in chosen) or "none"

    cells = [
        f"`{TARGETS[tool]}`",
        f"{len(outcomes)} {kind}",
        sum(not outcome.before for outcome in outcomes),
        sum(not outcome.after for outcome in outcomes),
        sum(not outcome.predicted for outcome in outcomes),
        names([outcome for outcome in outcomes if outcome.after and not outcome.predicted]),
        names([outcome for outcome in outcomes if outcome.predicted and not outcome.after]),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def print_tables(results: dict[str, list[Outcome]]) -> None:
    print(
        "| profile | set | accepted before | accepted after | predicted to fit "
        "| predicted to fit, but refused | predicted not to, but accepted |"
    )
    print("| --- | --- | --: | --: | --: | --- | --- |")
    for tool, outcomes in results.items():
        for kind, is_probe in (("models", False), ("probes", True)):
            if chosen := [outcome for outcome in outcomes if outcome.case.is_probe == is_probe]:
                print(summary_row(tool, kind, chosen))
    print("\n| tool | case | predicted on the CPU | the tool, before | the tool, after |")
    print("| --- | --- | --- | --- | --- |")
    for tool, outcomes in results.items():
        for outcome in outcomes:
            texts = [outcome.predicted, outcome.before, outcome.after]
            if any(texts):
                cells = [tool, outcome.case.name, *(text[-70:].replace("|", "/") for text in texts)]
                print("| " + " | ".join(cells) + " |")


def meets_the_bar(outcomes: list[Outcome]) -> bool:
    models = [outcome for outcome in outcomes if not outcome.case.is_probe]
    fitting = [outcome for outcome in models if not outcome.predicted]
    return 4 * len(fitting) >= 3 * len(models) and not any(outcome.after for outcome in fitting)


def cases_of(arguments: argparse.Namespace, work: Path) -> list[Case]:
    shapes: dict[str, dict[str, list[int]]] = {}
    for text in arguments.shape:
        stem, rest = text.split(":", 1)
        port, extents = rest.rsplit("=", 1)
        shapes.setdefault(stem, {})[port] = [int(extent) for extent in extents.split("x")]
    cases = []
    for path in arguments.models:
        model = onnx.load(path)
        if not any(node.op_type in NOT_STATIC_FLOAT for node in model.graph.node):
            cases.append(prepare(path.stem, model, shapes.get(path.stem, {}), work))
    if not arguments.no_probes:
        cases += [prepare(name, probe_model(name), {}, work) for name in PROBES]
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--activations", help="for `compile`, in place of the profile's default")
    parser.add_argument("--no-probes", action="store_true")
    parser.add_argument("--work", type=Path, help="a folder that keeps the files and the verdicts")
    for tool in TARGETS:
        parser.add_argument(f"--{tool}", metavar="PYTHON", type=os.path.abspath)
    arguments = parser.parse_args()
    pythons = {tool: python for tool in TARGETS if (python := getattr(arguments, tool))}
    if not pythons:
        parser.error("give the Python of at least one tool")
    flags = ["--activations", arguments.activations] if arguments.activations else []
    with tempfile.TemporaryDirectory() as scratch:
        work = (arguments.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        cases = cases_of(arguments, work)
        tools = [Tool(name, python, work) for name, python in pythons.items()]
        results = {tool.name: judge(tool, cases, flags) for tool in tools}
    print(", ".join(tool.version for tool in tools), end="\n\n")
    print_tables(results)
    sys.exit(0 if meets_the_bar(results.get("qualcomm", [])) else 1)


if __name__ == "__main__":
    main()
