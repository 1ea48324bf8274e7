"""Models as values. Nothing here writes a file, except `CompiledModel.save`."""

import os
from typing import Any, Unpack

from numpy.typing import NDArray

from . import _core, commands
from ._arrays import Data
from ._files import Path, Source, lend_model, path_or_bytes
from .options import Options, _plain
from .report import Report
from .results import Summary


class Model:
    """An ONNX, TFLite or PyTorch model, compiled or not, or a package.

    Attributes:
        source: Its path or its bytes, which `Session` and every command take.
    """

    def __init__(self, source: Source) -> None:
        self.source = path_or_bytes(source)

    def inspect(self, **options: Unpack[Options]) -> Summary:
        """Says where each layer runs. A float model without `calib` is quantised at random."""
        summary: Summary = commands.inspect(self.source, **options).result
        return summary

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
        report: What the command prints, with its page.
        summary: The layers, the memory, the cycles and the accuracy.
        files: The contents of each file by its name, such as "model.tflite".
        package: The package, model.tgx, which runs without being compiled again.
    """

    def __init__(self, core: _core.CompiledModel) -> None:
        self._core = core
        self.report = Report(*core.report())
        self.summary: Summary = self.report.result
        self.files = core.files()
        self.package = Model(self.files["model.tgx"])
        self.report.html = self.files["report.html"].decode()

    def save(self, folder: Path) -> None:
        """Writes the files into the folder in one step, in place of those of an earlier build."""
        self._core.save(os.fsdecode(folder))
