"""What Tensorglass raises. A message names the file, the node, what was found and what to do."""

from typing import Any


class Error(Exception):
    """The base of all the others."""


class BadInputError(Error, ValueError):
    """A wrong argument, or a file that is missing, damaged or inconsistent."""


class UnsupportedError(Error, NotImplementedError):
    """A valid model that Tensorglass cannot handle. Every obstacle is listed."""


class NotMetError(Error):
    """A check or a budget was not met, or the NPU program faulted."""


class InternalError(Error):
    """A defect in Tensorglass."""


class UnfinishedError(NotMetError):
    """An inference failed, was late or was cancelled. `inference` has the fields of `Inference`."""

    def __init__(self, message: str, inference: dict[str, Any]) -> None:
        super().__init__(message, inference)
        self.inference = inference

    def __str__(self) -> str:
        return str(self.args[0])
