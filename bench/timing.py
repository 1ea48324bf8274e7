"""Prints the timing model's errors against published measurements, for docs/benchmarks.md.

usage: timing.py MODELS [--ruhmi CLONE] [--program build/tensorglass]

MODELS is searched, with its subfolders, for the files that PUBLISHED names. Those that are not yet
compiled go through Vela. It is also searched for timings.csv, the PMU counts of
github.com/Kwon-GiHwan/mps4_prototyping_board, with the timed streams beside it. CLONE is a
checkout of github.com/renesas/ruhmi-model-zoo.
"""

import argparse
import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


class Figure(NamedTuple):
    name: str
    file: str
    target: str
    cycles: int
    beats: tuple[int, ...] = ()


FVP, RA8P1 = "ethos-u55-128", "renesas-ra8p1"
BEATS = ["AXI0_RD_DATA_BEAT_RECEIVED", "AXI0_WR_DATA_BEAT_WRITTEN", "AXI1_RD_DATA_BEAT_RECEIVED"]
VELA_FLAGS = {FVP: ("ethos-u55-128", "Shared_Sram"), RA8P1: ("ethos-u55-256", "Sram_Only")}

# Arm's ML embedded evaluation kit (docs/use_cases), and Renesas in MLPerf Tiny v1.4.
PUBLISHED = [
    Figure(
        "MicroNet KWS", "*kws_micronet_m_u55_128.tflite", FVP, 413_814, (132_130, 48_252, 17_544)
    ),
    Figure(
        "YOLO Fastest",
        "*yolo_fastest_face_192_int8.tflite",
        FVP,
        2_050_339,
        (678_955, 467_545, 46_895),
    ),
    Figure(
        "MobileNetV2",
        "*mobilenet_v2_224_int8.tflite",
        FVP,
        7_345_741,
        (2_468_259, 1_151_319, 432_351),
    ),
    Figure("autoencoder", "*ad01_int8.tflite", RA8P1, 66_000),
    Figure("DS-CNN KWS", "*mlperf_kws_int8.tflite", RA8P1, 54_500),
    Figure("ResNet8", "*resnet8_int8.tflite", RA8P1, 169_964),
    Figure("visual wake words", "*vww_int8.tflite", RA8P1, 181_009),
]

# The zoo's models that keep all data on the chip, with the milliseconds in their READMEs.
RUHMI = {
    "auto_encoder": "0.132",
    "key_word_spotting": "0.108",
    "visualwakeword": "0.364",
    "resnet8": "0.640",
    "mobilenetv1": "1",
    "blazeface": "3",
}


def profile(program: Path, model: Path, target: str, *flags: str) -> Any:
    command = [str(program), "profile", str(model), "--target", target, "--json", *flags]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compiled(model: Path, target: str, folder: Path) -> Path:
    if b"COP1" in model.read_bytes():
        return model
    accelerator, mode = VELA_FLAGS[target]
    command = [str(Path(sys.executable).with_name("vela")), str(model), "--output-dir", str(folder)]
    command += ["--accelerator-config", accelerator, "--config", "Arm/vela.ini"]
    command += ["--system-config", "Ethos_U55_High_End_Embedded", "--memory-mode", mode]
    subprocess.run(command, check=True, capture_output=True)
    return folder / f"{model.stem}_vela.tflite"


def model_around(stream: bytes, arena_bytes: int) -> bytes:
    """One NPU call around a stream. Timing needs no weights, so the constants are zeros."""
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, graph.tensors = (
        3,
        [graph],
        [schema.BufferT()],
        [],
    )
    for index, contents in enumerate([stream, bytes(1 << 20), None, None, None, None]):
        tensor = schema.TensorT()
        tensor.name, tensor.type, tensor.shape = f"t{index}", schema.TensorType.UINT8, [arena_bytes]
        if contents:
            tensor.shape, tensor.buffer = [len(contents)], len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(contents, np.uint8)
        graph.tensors.append(tensor)
    code, call = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = "ethos-u"
    call.inputs, call.outputs = [0, 1, 2, 3, 4], [5]
    model.operatorCodes, graph.operators, graph.inputs, graph.outputs = [code], [call], [4], [5]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def print_exact(program: Path, table: Path) -> None:
    """Uses the columns npu, model, stream and active_cycles, in the rows that have them all."""
    with table.open() as lines:
        rows = [row for row in csv.DictReader(lines) if row["stream"] and row["active_cycles"]]
    cells: dict[str, dict[str, str]] = {}
    errors = []
    for row in rows:
        report = profile(program, table.with_name(Path(row["stream"]).name), row["npu"])
        cycles = int(row["active_cycles"])
        errors.append(report["npu_cycles"] / cycles - 1)
        cells.setdefault(row["npu"], {})[row["model"]] = f"{cycles:,} | {errors[-1]:+.1%}"
    names = sorted({row["model"] for row in rows})
    print("| target |" + "".join(f" {name}: counted cycles | error |" for name in names))
    print("| --- |" + " --- | --- |" * len(names))
    for target, by_name in cells.items():
        print(f"| {target} | {' | '.join(by_name.get(name, '|') for name in names)} |")
    print(f"\nThe mean size of these errors is {np.mean(np.abs(errors)):.1%}.\n")


def print_published(program: Path, models: Path, folder: Path) -> None:
    print(
        "| target | model | published cycles | simulated | error | beats: 0 read, 0 write, 1 read |"
    )
    print("| --- | --- | --- | --- | --- | --- |")
    for name, pattern, target, cycles, beats in PUBLISHED:
        source = next(models.rglob(pattern), None)
        if not source:
            print(f"{models} has no {pattern}", file=sys.stderr)
            continue
        report = profile(program, compiled(source, target, folder), target)
        # Arm gives the NPU's own counter, and Renesas the whole latency.
        ours = report["npu_cycles" if beats else "cycles"]
        counters = report["counters"]
        errors = [f"{counters[BEATS[i]] / count - 1:+.1%}" for i, count in enumerate(beats)]
        row = [
            target,
            name,
            f"{cycles:,}",
            f"{ours:,}",
            f"{ours / cycles - 1:+.1%}",
            ", ".join(errors),
        ]
        print(f"| {' | '.join(row)} |")


def print_ruhmi(program: Path, clone: Path, folder: Path) -> None:
    print("\n| stream | published ms | simulated | error |\n| --- | --- | --- | --- |")
    for name, published in RUHMI.items():
        (source,) = clone.glob(f"*/*/{name}/embedded_c/src_mcu_npu/*_command_stream.c")
        stream = bytes(int(byte, 16) for byte in re.findall(r"0x(\w\w)", source.read_text()))
        (caller,) = source.parent.glob("*_invoke.c")
        arena_bytes = int(re.findall(r"_arena\[(\d+)\]", caller.read_text())[0])
        (folder / f"{name}.tflite").write_bytes(model_around(stream, arena_bytes))
        ours = profile(program, folder / f"{name}.tflite", RA8P1, "--no-checks")["milliseconds"]
        error = f"{ours / float(published) - 1:+.0%}" if "." in published else ""
        print(f"| {name} | {published} | {ours:.3f} | {error} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--ruhmi", type=Path)
    parser.add_argument(
        "--program", type=Path, default=Path(__file__).parents[1] / "build/tensorglass"
    )
    arguments = parser.parse_args()
    for table in arguments.models.rglob("timings.csv"):
        print_exact(arguments.program, table)
    with tempfile.TemporaryDirectory() as folder:
        print_published(arguments.program, arguments.models, Path(folder))
        if arguments.ruhmi:
            print_ruhmi(arguments.program, arguments.ruhmi, Path(folder))


if __name__ == "__main__":
    main()
