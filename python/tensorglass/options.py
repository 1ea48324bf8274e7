"""The keyword arguments that commands and sessions share."""

import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Arrays, Data, as_array, lend
from ._files import Path, is_path

Attributes = Mapping[str, Sequence[int] | Sequence[float] | Sequence[str]]
TensorType = tuple[str, Sequence[int]]
"""NumPy's name for the elements, and the shape."""


class CustomMetric(Protocol):
    """Your own measure of a model. It may have a `name`."""

    def add(self, sample: int, outputs: dict[str, NDArray[np.float32]], /) -> None:
        """Takes one sample's outputs. Samples come in any order, one at a time."""

    def finish(self) -> float:
        """The score in percentage points, where higher is better. Then another model starts."""


class CustomOperator(Protocol):
    """An ONNX operator that you compute. An attribute with one value is a list of one."""

    def output_types(
        self, inputs: list[TensorType], attributes: Attributes, /
    ) -> Sequence[TensorType]:
        """The shape rule, called while the model is read."""

    def compute(
        self, inputs: list[NDArray[Any]], attributes: Attributes, /
    ) -> Sequence[NDArray[Any]]:
        """The outputs, with exactly those types."""


class Options(TypedDict, total=False):
    """docs/reference/options.md describes each. Its test writes this list from the same table."""

    # The table's options start here.
    target: Path
    settings: Mapping[str, object]
    runtime: str
    shapes: Mapping[str, Sequence[int]]
    more_shapes: Sequence[Mapping[str, Sequence[int]]]
    signature: str
    cut_inputs: str | Sequence[str]
    cut_outputs: str | Sequence[str]
    state: Mapping[str, str]
    stream: Mapping[str, Sequence[int]]
    camera: bool
    approximate: bool
    calib: Data
    validate: Data
    labels: Path | ArrayLike
    classes: Path
    anchors: Path
    metric: str
    resize: Literal["stretch", "crop", "letterbox"]
    shorter_side: int
    pad: int
    channels: Literal["rgb", "bgr"]
    mean: float | Sequence[float]
    std: float | Sequence[float]
    expect: Data
    expect_sqnr: float
    keep_state: bool
    bucket: bool
    cache: Path
    cache_size: int | str
    scenario: Path
    threads: int
    activations: str
    weights: str
    weight_bits: int
    group_size: int
    scales: str
    ranges: str
    plain: bool
    recipe: Path
    min_sqnr: float
    max_drop: float
    compress: bool
    sram: int | str
    arena: int | str
    flash: int | str
    optimize: Literal["latency", "memory"]
    on_cpu: str | Sequence[str]
    on_npu: str | Sequence[str]
    own_kernels: str | Sequence[str]
    contract: Path
    plans: str | Sequence[str]
    fallback: bool
    effort: int
    fusion: bool
    tiling: bool
    prefetch: bool
    in_place: bool
    banks: bool
    fuse: str
    split: str
    layer_splits: Mapping[str, str]
    layer_engines: Mapping[str, str]
    report: Path
    pareto: bool
    layers: bool
    prefix: str
    max_tokens: int
    chat: bool
    system: str
    temperature: float
    top_k: int
    top_p: float
    seed: int
    stop: str | Sequence[str]
    context: int
    probe: bool
    observed: Path
    vary: str | Sequence[str]
    force_barriers: bool
    checks: bool
    shuffle: int
    dump_after: str | Sequence[str]
    # The table's options end here.

    note: Callable[[str], object]  # By default, warnings of the logger "tensorglass".
    progress: Callable[[str, int, int], object]  # Gets the step, what is done, and the total.
    dump: Callable[[str, str], object]  # Gets the stage and its IR; by default they go to stderr.
    custom_metric: CustomMetric
    custom_operators: Mapping[tuple[str, str], CustomOperator]  # By domain and type.


def _setting_text(value: object) -> str:
    """As a target file has it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        items = (f'"{item}"' if isinstance(item, str) else _setting_text(item) for item in value)
        return f"[{', '.join(items)}]"
    return str(value)


def _settings_list(settings: Mapping[str, object]) -> list[str]:
    if not isinstance(settings, Mapping):
        raise TypeError("settings must be a mapping, such as {'cores': 4}")
    return [f"{field}={_setting_text(value)}" for field, value in settings.items()]


def _print_dump(stage: str, text: str) -> None:
    sys.stderr.write(f"# after {stage}\n{text}")


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as the core takes them."""
    lent: dict[str, Arrays] = {}
    plain = {key: value for key, value in options.items() if value is not None}
    for key, value in plain.items():
        if isinstance(value, os.PathLike):
            plain[key] = os.fsdecode(value)
        elif Options.__annotations__.get(key) == Data:
            plain[key] = lend(key, value, lent)
        elif key == "labels":
            plain[key] = lend(key, value if is_path(value) else as_array(value), lent)
        elif key == "settings":
            plain[key] = _settings_list(value)
        elif isinstance(value, Mapping):
            plain[key] = dict(value)
    for key in ("note", "progress", "dump"):
        if not callable(plain.get(key, print)):
            raise TypeError(f"{key} must be a function")
    defaults: dict[str, Any] = {"note": logging.getLogger("tensorglass").warning}
    if "dump_after" in plain:
        defaults["dump"] = _print_dump
    return defaults | plain | {"_arrays": lent}
