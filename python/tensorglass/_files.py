"""Models as the core takes them: a path, or a name that stands for bytes in memory."""

import os
from typing import Any, Protocol


class Serialisable(Protocol):
    """Such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Path = str | os.PathLike[str]
Source = Path | bytes | bytearray | memoryview | Serialisable


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def path_or_bytes(model: Any) -> str | bytes:
    if is_path(model):
        return os.fsdecode(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return bytes(model.SerializeToString())
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def lend_model(name: str, model: Any, plain: dict[str, Any]) -> str:
    """The model's path, empty for None. Bytes go into the options `plain`, under `name`."""
    found = "" if model is None else path_or_bytes(model)
    if isinstance(found, str):
        return found
    plain["_models"] = plain.get("_models", {}) | {name: found}
    return name
