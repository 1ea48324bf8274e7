"""The commands. docs/reference/commands.md describes each, and results.md their reports.

A model is a path, bytes, an `onnx.ModelProto`, a PyTorch `ExportedProgram`, or a pair of a module
and its example inputs. Samples are a path, an array, a mapping from input names to arrays, an
iterable of single samples in one of these last two forms, or a `DataLoader`.
"""

import os
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Unpack, get_args

from . import _core
from ._arrays import Data, lend
from ._files import Path, Source, lend_model
from .options import Options, _plain
from .report import Report

Level = Literal["layers", "tensors", "instructions", "registers"]


# The arguments that are models, with their names in the core. One in memory is called by its role.
_MODELS = {"model": "file", "quantized": "input", "source": "source"}


def _call(name: str, options: Mapping[str, Any], **arguments: Any) -> Report:
    plain = _plain(options)
    for role, key in _MODELS.items():
        if role in arguments:
            arguments[key] = lend_model(role, arguments.pop(role), plain)
    if "inputs" in arguments:
        arguments["input"] = lend("inputs", arguments.pop("inputs"), plain["_arrays"])
    for key, value in arguments.items():
        if isinstance(value, os.PathLike):
            arguments[key] = os.fsdecode(value)
    return Report(*_core.command(name, arguments, plain))


def compile(model: Source, output: Path, **options: Unpack[Options]) -> Report:
    """Writes the package, the report and the files for a board into the folder `output`.

    It needs a `target` and, for a float model, samples as `calib`. A language model gets no page.
    """
    report = _call("compile", options, model=model, output=output)
    if "kl" not in report:
        report.html = pathlib.Path(output, "report.html").read_bytes().decode()
    return report


def optimize(model: Source, output: Path, **options: Unpack[Options]) -> Report:
    """Writes the simplified model as ONNX or TFLite, by the end of `output`."""
    return _call("optimize", options, model=model, output=output)


def quantize(model: Source, output: Path, **options: Unpack[Options]) -> Report:
    """Quantises on `calib`, and writes QDQ ONNX or integer TFLite, with its recipe beside it.

    A language model becomes a package, and its `calib` is a text file.
    """
    return _call("quantize", options, model=model, output=output)


def diagnose(
    model: Source, quantized: Source | None = None, *, page: bool = True, **options: Unpack[Options]
) -> Report:
    """Names the layers that lose accuracy on `calib`, the causes and the remedies.

    With `quantized`, it judges that model, which any tool may have made from the float one.
    `page=False` saves making the charts.
    """
    return _call("diagnose", {**options, "_page": page}, model=model, quantized=quantized)


def run(
    model: Source, inputs: Data, output: Path | None = None, **options: Unpack[Options]
) -> Report:
    """Runs every sample. The arrays are the report's `outputs`, and also go to `output` as .npz."""
    return _call("run", options, model=model, inputs=inputs, output=output)


def inspect(model: Source, **options: Unpack[Options]) -> Report:
    """Lists the layers, where each runs and why, and the memory."""
    return _call("inspect", options, model=model)


def profile(
    model: Source,
    levels: Level | Sequence[Level] = "layers",
    *,
    at: int | None = None,
    trace: Path | None = None,
    page: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Says where the cycles and the bytes of one inference go, and what to try.

    `at` adds the registers at that instruction, and `trace` writes a timeline for Perfetto.
    `page=False` saves making the charts.
    """
    wanted = {levels} if isinstance(levels, str) else set(levels)
    if not wanted <= set(get_args(Level)):
        raise TypeError(f"levels are among {', '.join(get_args(Level))}")
    shown = {level: level in wanted for level in get_args(Level)}
    return _call("profile", {**options, "_page": page}, model=model, at=at, trace=trace, **shown)


def fit(logs: Iterable[tuple[Path, Path]], output: Path, **options: Unpack[Options]) -> Report:
    """Writes the target file for a board, from pairs of a compiled model and the log of its run."""
    pairs = [(os.fsdecode(model), os.fsdecode(log)) for model, log in logs]
    return _call("fit", options, logs=pairs, output=output)


def bench(model: Source, inputs: Data | None = None, **options: Unpack[Options]) -> Report:
    """Times inferences on this host or, with a `scenario`, simulates that on the device."""
    return _call("bench", options, model=model, inputs=inputs)


def qualify(
    model: Source,
    output: Path,
    inputs: Data | None = None,
    *,
    limits: Path | None = None,
    sla_ms: float | None = None,
    against: Path | None = None,
    source: Source | None = None,
    **options: Unpack[Options],
) -> Report:
    """Writes six deliverables into the folder `output`. The report's `passed` is their verdict.

    `against` is an earlier tensors.csv to hold the build against, and `source` the model that a
    compiled one was made from.
    """
    return _call(
        "qualify",
        options,
        model=model,
        inputs=inputs,
        source=source,
        output=output,
        limits=limits,
        sla_ms=sla_ms,
        against=against,
    )


def disassemble(model: Source, output: Path | None = None, **options: Unpack[Options]) -> Report:
    """The NPU's instructions: as the report's text, or written to `output`."""
    return _call("disassemble", options, model=model, output=output)


def assemble(model: Source, program: Path, output: Path, **options: Unpack[Options]) -> Report:
    """Writes a copy of a compiled model whose instructions are those in the file `program`."""
    return _call("assemble", options, model=model, input=program, output=output)


def targets(target: Path | None = None) -> Report:
    """Lists the built-in targets, or shows one with all that it inherits."""
    return _call("targets" if target is None else "show_target", {}, file=target)


def import_target(
    ini: Path, output: Path, *, accelerator: str, system_config: str = "", memory_mode: str = ""
) -> Report:
    """Writes the target file for a system in a Vela configuration file."""
    system = {
        "accelerator": accelerator,
        "system_config": system_config,
        "memory_mode": memory_mode,
    }
    return _call("import_target", {}, file=ini, output=output, **system)
