"""The CPU back end against ONNX Runtime, LiteRT with XNNPACK and OpenVINO, in turn in one run.

    .venv/bin/python -m pip install --no-deps openvino    # without its telemetry
    .venv/bin/python bench/peers.py [--shape NAME=1x3x48x192]... [--value NAME=16000]... PATH...

A PATH is a model or a folder of models. A shape or a value holds for every model that has an input
of that name; a shape only where the input has open axes. Prints a Markdown table. Each
measurement is a process of its own, so that one runtime's spinning threads and memory do not count
against the next.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from common import processor, report

Feeds = dict[str, np.ndarray]
Runner = Callable[[], object]
SECONDS = 0.5
# Below this, the call from Python is a large part of a peer's time.
LEAST_COMPARED_MS = 0.3


def onnx_runtime(model: Path, threads: int, feeds: Feeds) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    return lambda: session.run(None, feeds)


def litert(model: Path, threads: int, feeds: Feeds) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run() -> object:
        for port in inputs:
            interpreter.set_tensor(port["index"], feeds[port["name"]])
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in outputs]

    return run


def openvino(model: Path, threads: int, feeds: Feeds) -> Runner:
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(array.shape) for name, array in feeds.items()})
    # Left alone, it computes in bfloat16 where the processor has that.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True)


@dataclass(frozen=True)
class Peer:
    package: str
    module: str
    suffixes: tuple[str, ...]
    load: Callable[[Path, int, Feeds], Runner]


PEERS = {
    "ONNX Runtime": Peer("onnxruntime", "onnxruntime", (".onnx",), onnx_runtime),
    "LiteRT": Peer("ai-edge-litert", "ai_edge_litert.interpreter", (".tflite",), litert),
    "OpenVINO": Peer("openvino", "openvino", (".onnx", ".tflite"), openvino),
}


def memory_bytes(field: str) -> int:
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index(field) + 1]) << 10


def measure_here(name: str, model: str, threads: str, data: str) -> dict[str, float]:
    """A peer's memory leaves out what Python and its imports took."""
    feeds = dict(np.load(data))
    __import__(PEERS[name].module)
    before = memory_bytes("VmRSS:")
    run = PEERS[name].load(Path(model), int(threads), feeds)
    run()
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return {
        "median_ms": 1000 * statistics.median(times),
        "peak_memory_bytes": memory_bytes("VmHWM:") - before,
    }


def measure_peer(name: str, model: Path, threads: int, data: Path) -> dict[str, Any] | None:
    """None if the peer does not take the model."""
    if model.suffix not in PEERS[name].suffixes:
        return None
    command = [sys.executable, __file__, "--measure", name, str(model), str(threads), str(data)]
    done = subprocess.run(command, capture_output=True, text=True)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def random_feeds(model: Path, shapes: dict[str, str], values: dict[str, str]) -> Feeds:
    if model.suffix == ".onnx":
        import onnx

        graph = onnx.load(model).graph
        constants = {tensor.name for tensor in graph.initializer}
        ports = []
        for port in (port for port in graph.input if port.name not in constants):
            tensor = port.type.tensor_type
            shape = [axis.dim_value for axis in tensor.shape.dim]
            given = [int(n) for n in shapes.get(port.name, "1").split("x")]
            if min(shape, default=1) < 1:
                shape = given if len(given) == len(shape) else [max(n, 1) for n in shape]
            ports.append((port.name, shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)))
    else:
        listed = report("inspect", model)["inputs"]
        ports = [(port["name"], port["shape"], np.dtype(port["dtype"])) for port in listed]
    rng = np.random.default_rng(0)
    feeds = {}
    for name, shape, dtype in ports:
        # Wide integers are indices or masks, for which 1 is always valid.
        numbers = rng.uniform(0, 1 if dtype.kind == "f" else 127, shape)
        if name in values or (dtype.kind != "f" and dtype.itemsize > 2):
            numbers = np.full(shape, float(values.get(name, 1)))
        feeds[name] = np.asarray(numbers).astype(dtype)
    return feeds


@dataclass
class Result:
    """Medians over the rounds. A ratio is the peer's time over ours within one round."""

    ms: float
    megabytes: float
    ratios: dict[str, float]
    peer_megabytes: dict[str, float]


def race(model: Path, threads: int, data: Path, repeats: int) -> Result:
    ours = []
    theirs: dict[str, list[dict[str, Any]]] = {name: [] for name in PEERS}
    for _ in range(repeats):
        ours.append(report("bench", model, "--input", data, "--threads", threads))
        for name in list(theirs):
            if found := measure_peer(name, model, threads, data):
                theirs[name].append({**found, "ratio": found["median_ms"] / ours[-1]["median_ms"]})
            else:
                del theirs[name]

    def median(rounds: list[dict[str, Any]], field: str) -> float:
        return statistics.median(one[field] for one in rounds)

    return Result(
        median(ours, "median_ms"),
        median(ours, "peak_memory_bytes") / 1e6,
        {name: median(rounds, "ratio") for name, rounds in theirs.items()},
        {name: median(rounds, "peak_memory_bytes") / 1e6 for name, rounds in theirs.items()},
    )


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def compare(
    models: list[Path], shapes: dict[str, str], values: dict[str, str], data: Path, rounds: int
) -> None:
    print(f"Measured on {processor()}, against", end=" ")
    print(", ".join(f"{name} {version(peer.package)}" for name, peer in PEERS.items()) + ".\n")
    print_row(["model", "ours, ms", *PEERS, "peak MB: ours, " + ", ".join(PEERS)])
    print_row(["---"] * (3 + len(PEERS)))
    compared: dict[str, list[float]] = {name: [] for name in PEERS}
    for model in models:
        try:
            np.savez(data, allow_pickle=False, **random_feeds(model, shapes, values))
            results = [race(model, threads, data, rounds) for threads in (1, 2)]
        except subprocess.CalledProcessError as refusal:
            print(f"{model.name}: {refusal.stderr.decode().strip()}", file=sys.stderr)
            continue
        cells = [model.name, " / ".join(f"{result.ms:.3g}" for result in results)]
        for name in PEERS:
            ratios = [result.ratios[name] for result in results if name in result.ratios]
            cells.append(" / ".join(f"{ratio:.2f}" for ratio in ratios))
            if len(ratios) == len(results) and ratios[0] * results[0].ms >= LEAST_COMPARED_MS:
                compared[name] += ratios
        sizes = [results[0].megabytes, *map(results[0].peer_megabytes.get, PEERS)]
        print_row([*cells, ", ".join("-" if size is None else f"{size:.0f}" for size in sizes)])
    means = [f"{statistics.geometric_mean(r):.2f}" if r else "" for r in compared.values()]
    print_row(
        [f"geometric mean, where the peer takes {LEAST_COMPARED_MS} ms or more", "", *means, ""]
    )


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure_here(*sys.argv[2:])))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--value", action="append", default=[])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each runtime takes")
    arguments = parser.parse_args()
    files = [
        f for path in arguments.paths for f in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    shapes, values = (
        dict(pair.split("=") for pair in given) for given in (arguments.shape, arguments.value)
    )
    with tempfile.TemporaryDirectory() as folder:
        compare(
            [f for f in files if f.suffix in (".onnx", ".tflite")],
            shapes,
            values,
            Path(folder) / "in.npz",
            arguments.rounds,
        )


if __name__ == "__main__":
    main()
