"""Runs real classifiers through the ONNX Runtime plugin and the LiteRT delegate.

It needs the wheel and the hosts of tests/installed/requirements.txt. Each model is a quantised
.onnx or .tflite file, or one that Vela compiled, and gets seeded random inputs.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensorglass as tg
from ai_edge_litert import interpreter
from numpy.typing import NDArray

SAMPLES = 4
Feeds = list[dict[str, NDArray[Any]]]


def random_feeds(model: Path) -> Feeds:
    random = np.random.default_rng(0)
    ports = tg.Session(model).get_inputs()
    return [
        {port.name: random.integers(0, 256, port.shape).astype(port.dtype) for port in ports}
        for _ in range(SAMPLES)
    ]


def in_onnxruntime(model: Path, feeds: Feeds, **options: Any) -> list[NDArray[Any]]:
    settings = onnxruntime.SessionOptions()
    if options:
        tg.add_provider(settings, **options)
    else:
        # Its fused 8-bit kernels saturate on processors without VNNI.
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, settings, enable_fallback=0)
    return [session.run(None, feed)[0] for feed in feeds]


def in_litert(model: Path, feeds: Feeds, **options: Any) -> list[NDArray[Any]]:
    host = interpreter.Interpreter(
        model_path=str(model),
        experimental_delegates=[tg.load_delegate(**options)] if options else None,
        experimental_op_resolver_type=interpreter.OpResolverType.BUILTIN_REF,
    )
    host.allocate_tensors()
    results = []
    for feed in feeds:
        for port in host.get_input_details():
            host.set_tensor(port["index"], feed[port["name"]])
        host.invoke()
        results.append(host.get_tensor(host.get_output_details()[0]["index"]))
    return results


def difference(found: list[NDArray[Any]], wanted: list[NDArray[Any]]) -> str:
    largest = np.abs(np.array(found, float).ravel() - np.array(wanted, float).ravel()).max()
    return f"{largest:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--target", default="ethos-u55-128")
    arguments = parser.parse_args()
    print("| model | our nodes | parts | largest difference from a Session | from the host alone |")
    print("| --- | --- | --- | --- | --- |")
    for model in arguments.models:
        run = in_onnxruntime if model.suffix == ".onnx" else in_litert
        is_compiled = b"ethos-u\0" in model.read_bytes()
        target: dict[str, Any] = {} if is_compiled else {"target": arguments.target}
        feeds = random_feeds(model)
        with tempfile.TemporaryDirectory() as folder:
            found = run(model, feeds, report=folder, **target)
            report = json.loads(Path(folder, "nodes.json").read_text())
        session = tg.Session(model, **target)
        own = difference(found, [session.run(None, feed)[0] for feed in feeds])
        alone = "cannot run it" if is_compiled else difference(found, run(model, feeds))
        ours = f"{sum(node['ours'] for node in report['nodes'])} of {len(report['nodes'])}"
        print(f"| {model.name} | {ours} | {report['parts']} | {own} | {alone} |", flush=True)


if __name__ == "__main__":
    main()
