"""Compares `--runtime c` with TFLite Micro and CMSIS-NN, on the emulated Cortex-M55.

    .venv/bin/python bench/firmware.py --library libtensorflow-microlite.a -I FOLDER... MODEL...

The library is TFLite Micro's release build for that core, with CMSIS-NN and the Ethos-U operator.
The folders are those of its headers and of FlatBuffers' and gemmlowp's. The models are int8.
"""

import argparse
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import single_operators
from common import ROOT, report

sys.path.append(str(ROOT / "firmware" / "board"))
import board  # noqa: E402
from tflite_builder import operator_names  # noqa: E402

HERE = Path(__file__).resolve().parent
NPU = "ethos-u55-128"
COMPILER = [f"{board.CROSS}gcc", *board.CORTEX_M55, *board.SECTIONS]
MICRO_FLAGS = ["-Os", "-std=c++17", "-fno-rtti", "-fno-exceptions", "-fno-threadsafe-statics"]
MICRO_MACROS = ["NDEBUG", "TF_LITE_STATIC_MEMORY", "TF_LITE_STRIP_ERROR_STRINGS", "CMSIS_NN"]
# These have a registration for int8 alone, which takes less code.
INT8_KERNELS = {
    "ADD",
    "AVERAGE_POOL_2D",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "SOFTMAX",
}


@dataclass(frozen=True)
class Cost:
    code: int
    flash: int
    ram: int
    instructions: int


def cost(done: board.Run, arena: int, entries: list[str], *parts: object) -> Cost:
    """Sizes are those of a link of the entries alone, with the C library and without the driver."""
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "alone.elf")
        roots = [f"-Wl,--entry={entries[0]}", *(f"-Wl,--require-defined={e}" for e in entries)]
        bare = ["-nostartfiles", "-Wl,--unresolved-symbols=ignore-all"]
        board.tool(*COMPILER, *bare, *roots, *parts, "-lm", "-o", image)
        sizes = {name: size for name, (size, _) in board.sections(image).items()}
    code, constants, data, zeros = (sizes.get(s, 0) for s in (".text", ".rodata", ".data", ".bss"))
    ram = arena + data + zeros + max(done.stack_bytes)
    return Cost(code, code + constants + data, ram, done.instructions[0])


def ours(model: Path, target: str, folder: Path) -> Cost:
    report("compile", model, "--target", target, "--runtime", "c", "-o", folder)
    arena = int(board.header_text(folder, r"define MODEL_ARENA_BYTES (\d+)"))
    entries = ["model_run", "model_reset", "model_input", "model_output"]
    return cost(board.run(folder), arena, entries, "-O2", "-I", board.HERE, folder / "model.c")


class Micro:
    def __init__(self, library: Path, includes: list[Path], work: Path) -> None:
        self._library, self._includes, self._work = library, includes, work
        self._objects: dict[str, Path] = {}

    def _interpreter(self, operators: set[str], is_int8: bool) -> Path:
        calls = []
        for name in sorted(operators):
            method = "EthosU" if name == "ethos-u" else name.title().replace("_", "")
            kernel = f"Register_{name}_INT8()" if is_int8 and name in INT8_KERNELS else ""
            calls.append(f"resolver.Add{method}({kernel})")
        additions = ";".join(calls)
        if additions not in self._objects:
            self._objects[additions] = self._work / f"interpreter{len(self._objects)}.o"
            macros = [*MICRO_MACROS, f"OPERATOR_COUNT={len(calls)}", f"ADD_OPERATORS={additions}"]
            board.tool(
                *(*COMPILER, *MICRO_FLAGS, *(f"-D{macro}" for macro in macros)),
                *(f"-I{folder}" for folder in self._includes),
                *("-c", HERE / "micro" / "interpreter.cpp", "-o", self._objects[additions]),
            )
        return self._objects[additions]

    def measure(self, model: bytes, operators: set[str] | None = None) -> Cost:
        """By default, it registers the model's own operators, for int8."""
        names = set(operator_names(model))
        parts = [self._interpreter(operators or names, not operators), self._library]
        source = self._work / "micro" / "model_file.c"
        source.parent.mkdir(exist_ok=True)
        source.write_text(
            "#include <ethosu_driver.h>\n" * ("ethos-u" in names)
            + "__attribute__((aligned(16))) const unsigned char model_file[] = "
            + f"{{{','.join(map(str, model))}}};\n"
        )
        done = board.run(source.parent, target=NPU, main=HERE / "micro" / "main.c", flags=parts)
        arena = int(re.findall(r"arena: (\d+)", done.output)[0])
        entries = ["micro_run", "micro_start", "model_file"]
        return cost(done, arena, entries, "-I", board.HERE, source, *parts)


def cell(our: int, their: int) -> str:
    return f"{our:,} / {their:,} = {our / their:.2f}"


def compare_models(paths: list[Path], micro: Micro, work: Path) -> None:
    print("| model | NPU | code | flash | RAM | CPU instructions |")
    print("| --- | --- | --- | --- | --- | --- |")
    for target in (NPU, "cpu"):
        for path in paths:
            file = path
            if target == NPU:
                report("compile", path, "--target", NPU, "-o", work / "compiled")
                file = work / "compiled" / "model.tflite"
            our, their = ours(path, target, work / "ours"), micro.measure(file.read_bytes())
            cells = map(cell, vars(our).values(), vars(their).values())
            print(f"| {path.stem} | {NPU if target == NPU else 'none'} | {' | '.join(cells)} |")


def compare_operators(micro: Micro, work: Path) -> None:
    models = single_operators.models()
    operators = {name for model in models.values() for name in operator_names(model)}
    print("| operator | CPU instructions |\n| --- | --- |")
    ratios = []
    for name, model in models.items():
        (work / "layer.tflite").write_bytes(model)
        our = ours(work / "layer.tflite", "cpu", work / "ours").instructions
        their = micro.measure(model, operators).instructions
        ratios.append(our / their)
        print(f"| {name} | {cell(our, their)} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"\nThe operators' geometric mean is {mean:.2f}, and the worst is {max(ratios):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("-I", dest="includes", type=Path, action="append", required=True)
    parser.add_argument("models", type=Path, nargs="+")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        micro = Micro(given.library, given.includes, Path(folder))
        compare_models(given.models, micro, Path(folder))
        print()
        compare_operators(micro, Path(folder))


if __name__ == "__main__":
    main()
