"""Models as the core takes them: a path, or a name that stands for bytes in memory."""

import io
import os
import sys
from collections.abc import Mapping
from typing import Any, Protocol


class Serialisable(Protocol):
    """Such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


class Exported(Protocol):
    """A `torch.export.ExportedProgram`."""

    @property
    def graph_signature(self) -> Any: ...


Path = str | os.PathLike[str]
# The pair is a `torch.nn.Module` and its example inputs.
Source = Path | bytes | bytearray | memoryview | Serialisable | Exported | tuple[Any, Any]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _saved_by_pytorch(model: Any) -> bytes | None:
    """The .pt2 file of a PyTorch model. Whoever has one has imported torch, so we never do."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    if isinstance(model, torch.nn.Module):
        raise TypeError("a PyTorch module needs example inputs; give the pair (module, inputs)")
    if isinstance(model, tuple) and len(model) == 2 and isinstance(model[0], torch.nn.Module):
        module, inputs = model
        if isinstance(inputs, Mapping):
            model = torch.export.export(module, (), dict(inputs))
        else:
            model = torch.export.export(
                module, (inputs,) if torch.is_tensor(inputs) else (*inputs,)
            )
    if not hasattr(model, "graph_signature"):
        return None
    file = io.BytesIO()
    torch.export.save(model, file)
    return file.getvalue()


def path_or_bytes(model: Any) -> str | bytes:
    if is_path(model):
        return os.fsdecode(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return bytes(model.SerializeToString())
    if (saved := _saved_by_pytorch(model)) is not None:
        return saved
    raise TypeError(
        "a model is a path, bytes, an onnx.ModelProto or a PyTorch program, "
        f"not {type(model).__name__}"
    )


def lend_model(name: str, model: Any, plain: dict[str, Any]) -> str:
    """The model's path, empty for None. Bytes go into the options `plain`, under `name`."""
    found = "" if model is None else path_or_bytes(model)
    if isinstance(found, str):
        return found
    plain["_models"] = plain.get("_models", {}) | {name: found}
    return name
