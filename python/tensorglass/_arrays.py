"""Samples that are in memory, as arrays that the core reads where they lie."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._files import Path, is_path
from .errors import BadInputError

Sample = ArrayLike | Mapping[str, ArrayLike]
Data = Path | Sample | Iterable[Sample]
Arrays = dict[str, NDArray[Any]]

# A single array of any name serves a model with a single input.
_SOLE_NAME = "samples"


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def as_array(value: Any) -> NDArray[Any]:
    """It is copied only if it is not contiguous, or has the other byte order."""
    try:
        takes_dlpack = not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")
        array = np.from_dlpack(value) if takes_dlpack else np.asarray(value)
    except (BufferError, RuntimeError, ValueError) as error:
        raise BadInputError(f"a sample is no array on the CPU: {error}") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"samples must be arrays of numbers, not {type(value).__name__}")
    if array.itemsize > 8:
        raise BadInputError(f"samples cannot be {array.dtype}; convert them to float32")
    return np.require(array, array.dtype.newbyteorder("="), "C")


def arrays_of(sample: Any) -> Arrays:
    if isinstance(sample, Mapping):
        if not all(isinstance(name, str) for name in sample):
            raise TypeError("the keys of samples are the names of inputs")
        return {name: as_array(value) for name, value in sample.items()}
    if isinstance(sample, Sequence) and any(map(is_array, sample)):
        raise TypeError(
            "a sample is one array, or a mapping from input names to arrays; leave labels out"
        )
    return {_SOLE_NAME: as_array(sample)}


def samples_of(data: Any) -> Iterator[Any]:
    if not isinstance(data, Iterable):
        raise TypeError(
            f"samples are a path, an array, a mapping or an iterable, not {type(data).__name__}"
        )
    data_module = sys.modules.get("torch.utils.data")
    if data_module and isinstance(data, data_module.DataLoader) and data.batch_sampler is not None:
        return _rows_of(data)
    return iter(data)


def _rows_of(loader: Iterable[Any]) -> Iterator[Arrays]:
    """The single samples in a DataLoader's batches. After the first item of a list come labels."""
    for batch in loader:
        arrays = arrays_of(batch[0] if isinstance(batch, list | tuple) else batch)
        for rows in zip(*arrays.values(), strict=True):
            yield dict(zip(arrays, rows, strict=True))


def _stacked(samples: Iterator[Any]) -> Arrays:
    """Each is copied as it comes, since an iterator may fill one buffer again and again."""
    first: Arrays = {}
    columns: dict[str, bytearray] = {}
    count = 0
    for count, arrays in enumerate(map(arrays_of, samples), 1):
        if count == 1:
            first, columns = arrays, {name: bytearray() for name in arrays}
        if arrays.keys() != first.keys():
            raise BadInputError(
                f"sample {count - 1} has {list(arrays)}, and the first {list(first)}"
            )
        for name, array in arrays.items():
            like = first[name]
            if (array.dtype, array.shape) != (like.dtype, like.shape):
                raise BadInputError(
                    f"sample {count - 1} has {array.dtype}{list(array.shape)} for {name!r}, and "
                    f"the first {like.dtype}{list(like.shape)}; give one sample at a time, all "
                    "alike"
                )
            columns[name] += array.tobytes()
    if not first:
        raise BadInputError("there are no samples; an iterator gives its samples only once")
    return {
        name: np.frombuffer(columns[name], like.dtype).reshape(count, *like.shape)
        for name, like in first.items()
    }


def lend(role: str, data: Any, lent: dict[str, Arrays]) -> str:
    """The path of `data`. What is in memory goes into `lent`, under a path that names its role."""
    if data is None or is_path(data):
        return os.fsdecode(data or "")
    is_whole = isinstance(data, Mapping) or is_array(data)
    lent[f"<{role}>"] = arrays_of(data) if is_whole else _stacked(samples_of(data))
    return f"<{role}>"
