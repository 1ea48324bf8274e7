"""Models and results as values. Nothing here writes a file, except `CompiledModel.save`."""

import os
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from numpy.typing import NDArray

from . import _core, commands
from ._arrays import Data
from ._files import Path, Source, lend_model, path_or_bytes
from .options import Options, _plain
from .report import Report
from .session import TensorInfo


@dataclass(frozen=True)
class Layer:
    """One operator of the model as the target runs it."""

    name: str
    folded: list[str]  # Further layers of the source that became part of it.
    op: str
    place: Literal["npu", "cpu", "application"]
    reason: str  # Why it is not on the NPU.
    rewrites: list[str]  # How it was made to fit the target.


@dataclass(frozen=True)
class Memory:
    """What a model with NPU calls needs on the board."""

    sram_bytes: int  # All that the firmware reserves in SRAM.
    arena_bytes: int  # The planned tensors alone.
    constant_bytes: int
    command_bytes: int
    flash_bytes: int | None  # The size of the board's file, once that is made.


@dataclass(frozen=True)
class Summary:
    """What is known of one model on one target."""

    target: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    layers: list[Layer]
    npu_calls: int
    memory: Memory | None
    cycles: float | None  # Simulated, for one inference, if it has just been compiled for an NPU.
    sqnr_db: dict[str, float]  # By output. It is empty if the results are unchanged or unknown.
    warnings: list[str]


def _summary(fields: tuple[Any, ...]) -> Summary:
    target, inputs, outputs, layers, npu_calls, memory, cycles, sqnr_db, warnings = fields
    return Summary(
        target,
        [TensorInfo(*port) for port in inputs],
        [TensorInfo(*port) for port in outputs],
        [Layer(*layer) for layer in layers],
        npu_calls,
        Memory(*memory) if memory else None,
        cycles,
        sqnr_db,
        warnings,
    )


class Model:
    """An ONNX or TFLite model, compiled or not, or a package.

    Attributes:
        source: Its path or its bytes, which `Session` and every command take.
    """

    def __init__(self, source: Source) -> None:
        self.source = path_or_bytes(source)

    def inspect(self, **options: Unpack[Options]) -> Summary:
        """Says where each layer runs. A float model without `calib` is quantised at random."""
        plain = _plain(options)
        return _summary(_core.inspect(lend_model("model", self.source, plain), plain))

    def compile(self, **options: Unpack[Options]) -> "CompiledModel":
        """Makes the package, the reports and the files for the board of `target`."""
        plain = _plain(options)
        return CompiledModel(_core.compile(lend_model("model", self.source, plain), plain))

    def run(self, inputs: Data, **options: Unpack[Options]) -> dict[str, NDArray[Any]]:
        """Runs every sample, and gives the outputs by name."""
        return commands.run(self.source, inputs, **options).outputs


class CompiledModel:
    """All that `tensorglass compile` makes.

    Attributes:
        summary: The layers, the memory, the cycles and the accuracy.
        files: The contents of each file by its name, such as "model.tflite".
        package: The package, model.tgx, which runs without being compiled again.
    """

    def __init__(self, core: _core.CompiledModel) -> None:
        self._core = core
        self.summary = _summary(core.summary())
        self.files = core.files()
        self.package = Model(self.files["model.tgx"])

    @property
    def report(self) -> Report:
        """What the command prints, with its page."""
        report = Report(*self._core.report())
        report.html = self.files["report.html"].decode()
        return report

    def save(self, folder: Path) -> None:
        """Writes the files into the folder in one step, in place of those of an earlier build."""
        self._core.save(os.fsdecode(folder))
