"""The least forgiving write-back data cache: it holds every line, and may evict one at any time.

The firmware's own memory is the CPU's view, through the cache. `memory` is what lies behind it, and
is what the NPU sees. A byte whose value would depend on an eviction gets junk.
"""

import numpy as np
from numpy.typing import NDArray

LINE_BYTES = 32
Lines = NDArray[np.uint8]


class CoherenceError(Exception):
    pass


class DataCache:
    """Each method takes the CPU's view of some lines from the `first`, and updates it in place."""

    def __init__(self, view: Lines) -> None:
        self.memory = view.copy()
        # A line is dirty if the CPU's view differs from this.
        self._unwritten = view.copy()
        self._random = np.random.default_rng(0)

    def _dirty(self, lines: slice, view: Lines) -> NDArray[np.bool_]:
        return (view != self._unwritten[lines]).any(axis=1, keepdims=True)

    def _other_than(self, values: Lines) -> Lines:
        return values ^ self._random.integers(1, 256, values.shape, np.uint8)

    def clean(self, first: int, view: Lines) -> None:
        lines = slice(first, first + len(view))
        np.copyto(self.memory[lines], view, where=self._dirty(lines, view))
        self._unwritten[lines] = view

    def invalidate(self, first: int, view: Lines) -> None:
        lines = slice(first, first + len(view))
        view[:] = self._unwritten[lines] = self.memory[lines]

    def before_npu(self, view: Lines) -> Lines:
        """Gives the memory as the NPU finds it."""
        unsure = self._dirty(slice(None), view) & (view != self.memory)
        self.memory[unsure] = self._other_than(view[unsure])
        return self.memory.copy()

    def after_npu(self, view: Lines, found: Lines) -> None:
        written = self.memory != found
        at_risk = np.flatnonzero(written & self._dirty(slice(None), view))
        if len(at_risk):
            raise CoherenceError(f"the NPU wrote byte {at_risk[0]} of the arena, in a dirty line")
        # Junk in place of the stale bytes also shows a later write of their old values.
        view[written] = self._unwritten[written] = self._other_than(self.memory[written])
