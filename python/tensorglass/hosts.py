"""Tensorglass within ONNX Runtime and LiteRT. docs/guides/hosts.md lists the options.

Neither host is imported until it is used.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

from . import _core
from .errors import BadInputError, UnsupportedError
from .options import _setting_text, _settings_list

PROVIDER = "TensorglassExecutionProvider"


def provider_path() -> str:
    """The library for `onnxruntime.register_execution_provider_library`."""
    return os.path.join(os.path.dirname(_core.__file__), "libtensorglass_onnxruntime.so")


def delegate_path() -> str:
    """The library for LiteRT's `load_delegate`."""
    return os.path.join(os.path.dirname(_core.__file__), "libtensorglass_litert.so")


def _as_text(options: Mapping[str, Any]) -> dict[str, str]:
    texts = {}
    for key, value in options.items():
        if value is None:
            continue
        if key == "settings":
            texts["set"] = json.dumps(_settings_list(value))
        elif key == "on_cpu":
            texts[key] = json.dumps([value] if isinstance(value, str) else list(value))
        elif isinstance(value, list | tuple) and key in ("mean", "std"):
            texts[key] = ",".join(map(str, value))
        elif isinstance(value, str | os.PathLike):
            texts[key] = os.fsdecode(value)
        elif isinstance(value, int | float):
            texts[key] = _setting_text(value)
        else:
            raise TypeError(f"a host takes {key} as a path, a word or a number")
    return texts


def add_provider(session_options: Any, **options: Any) -> None:
    """Adds the plugin to an `onnxruntime.SessionOptions`.

    Then make the InferenceSession without `providers=`, which would take the plugin's place.
    """
    import onnxruntime

    if not hasattr(session_options, "add_provider_for_devices"):
        raise UnsupportedError("the plugin needs the SessionOptions of ONNX Runtime 1.23 or later")

    def devices() -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]

    if not devices():
        onnxruntime.register_execution_provider_library(PROVIDER, provider_path())
    session_options.add_provider_for_devices(devices(), _as_text(options))


def load_delegate(**options: Any) -> Any:
    """The delegate, for the `experimental_delegates` of an `ai_edge_litert` Interpreter."""
    from ai_edge_litert import interpreter

    try:
        return interpreter.load_delegate(delegate_path(), _as_text(options))
    except ValueError as error:
        raise BadInputError(str(error).splitlines()[-1]) from None
