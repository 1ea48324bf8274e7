"""Models with state on an Ethos-U, against Vela's files, as a Markdown table.

    .venv/bin/python bench/state.py [--vela PATH] MODEL...

A MODEL is a quantised TFLite file, and may be followed by options in the same word:
"rnnoise.tflite --state a=b". Cycles come from our timing model, for both. Each of our files is held
against LiteRT's reference kernels over 200 inferences.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from common import report
from race import compile_with_vela

STEPS = 200
FIRST_DATA_OPERAND = 4
TARGETS = ["ethos-u55-128", "ethos-u85-256"]
Arrays = dict[str, np.ndarray]


def values_of(flag: str, flags: list[str]) -> dict[str, str]:
    words = [word for before, word in zip(flags, flags[1:], strict=False) if before == flag]
    return {name: value for name, _, value in (word.rpartition("=") for word in words)}


def follow(model: Path, flags: list[str], steps: Arrays) -> list[Arrays]:
    """LiteRT's results, with each pair fed back in its input's scale, and each window slid."""
    live = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    live.allocate_tensors()
    inputs = {d["name"]: d for d in live.get_input_details()}
    outputs = {d["name"]: d for d in live.get_output_details()}
    fed = {n: np.full(d["shape"], d["quantization"][1], d["dtype"]) for n, d in inputs.items()}
    found = []
    for step in range(STEPS):
        for name, samples in steps.items():
            axis = int(np.argmax(np.not_equal(fed[name].shape, samples.shape[1:])))
            longer = np.concatenate([fed[name], samples[step]], axis)
            fed[name] = longer.take(range(samples.shape[1 + axis], longer.shape[axis]), axis)
        for name, detail in inputs.items():
            live.set_tensor(detail["index"], fed[name])
        live.invoke()
        found.append({name: live.get_tensor(d["index"]) for name, d in outputs.items()})
        for name, source in values_of("--state", flags).items():
            scale, zero = outputs[source]["quantization"]
            real = (found[-1][source].astype(np.float64) - zero) * scale
            scale, zero = inputs[name]["quantization"]
            stored = np.clip(np.round(real / scale) + zero, -128, 127)
            fed[name] = stored.astype(np.int8).reshape(fed[name].shape)
    return found


def equals_litert(ours: Path, model: Path, flags: list[str]) -> bool:
    rng, folder = np.random.default_rng(0), ours.parent
    steps = {
        port["name"]: rng.integers(0, 256, (STEPS, *port["shape"])).astype(port["dtype"])
        for port in report("inspect", ours)["inputs"]
    }
    np.savez(folder / "in.npz", allow_pickle=False, **steps)
    keep = [] if "STATE_BYTES 0\n" in (folder / "model.h").read_text() else ["--keep-state"]
    report("run", ours, *keep, "--input", folder / "in.npz", "-o", folder / "out.npz")
    expected = follow(model, flags, steps)
    first = STEPS // 2 if "--stream" in flags else 0
    return all(
        np.array_equal(found[first:], np.stack([step[name] for step in expected[first:]]))
        for name, found in np.load(folder / "out.npz").items()
    )


def without_first_call(path: Path) -> Path:
    """Leaves out CALL_ONCE, whose NPU calls are no part of an inference, and marks their state."""
    model = schema.ModelT.InitFromPackedBuf(bytearray(path.read_bytes()), 0)
    graph, once = model.subgraphs[0], schema.BuiltinOperator.CALL_ONCE
    codes = model.operatorCodes
    graph.operators = [op for op in graph.operators if codes[op.opcodeIndex].builtinCode != once]
    written = {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    for op in graph.operators:
        for index in set(op.inputs[FIRST_DATA_OPERAND:]) - written:
            graph.tensors[index].isVariable = True
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


def race(vela: Path, words: str, target: str) -> None:
    name, *flags = words.split()
    model = Path(name)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        their_file = without_first_call(compile_with_vela(vela, model, target, "latency", folder))
        settings = [f"--set={key}={value}" for key, value in values_of("--set", flags).items()]
        theirs = report("profile", their_file, "--target", target, *settings)
        report("compile", model, "--target", target, "--on-npu=all", *flags, "-o", folder / "out")
        ours = report("profile", folder / "out/model.tflite", "--target", target, *settings)
        is_equal = equals_litert(folder / "out/model.tflite", model, flags)
    shown = " ".join(dict.fromkeys(f"`{flag}`" for flag in flags if flag.startswith("--")))
    cells = [f"{model.stem} {shown}".strip(), target]
    cells += [f"{ours['cycles']:,} / {theirs['cycles']:,}"]
    cells += [f"{theirs['cycles'] / ours['cycles']:.2f}"]
    cells += [f"{ours[key]:,} / {theirs[key]:,}" for key in ("macs", "npu_calls", "cpu_ops")]
    print("|", " | ".join([*cells, "yes" if is_equal else "no"]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--vela", type=Path, default=Path(sys.executable).with_name("vela"))
    arguments = parser.parse_args()
    print("| model | target | cycles | speed | MACs | NPU calls | CPU operators | LiteRT's bits |")
    print(f"|{' --- |' * 8}")
    for words in arguments.models:
        for target in TARGETS:
            race(arguments.vela, words, target)


if __name__ == "__main__":
    main()
