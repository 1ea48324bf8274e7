"""The host's side of the link in board.c: the simulated NPU, and the memory that it sees."""

import ctypes
import os
import struct
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np
from data_cache import LINE_BYTES, DataCache, Lines

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("TENSORGLASS", ROOT / "build" / "tensorglass"))
FAST_MEMORY = 0x21000000
STATUS, COMMAND, CONFIG, WATCHDOG_FEED = 0x004, 0x008, 0x028, 0x100C
RUNNING, RESETTING, CLEAR_INTERRUPT = 1, 8, 2
FEEDING_PERIOD_NS = 500_000
HEADER = struct.Struct("<5I")
Request = IntEnum("Request", "OPEN CLEAN INVALIDATE READ WRITE AWAIT_RESET RUN", start=0)


class Npu:
    """One device of tensorglass/device.h, from the library beside the program."""

    def __init__(self, target: str) -> None:
        self._api = api = ctypes.CDLL(str(PROGRAM.parent / "libtensorglass.so"))
        api.tg_device_open.restype = ctypes.c_void_p
        api.tg_device_error.restype = ctypes.c_char_p
        api.tg_device_read.restype = ctypes.c_uint32
        api.tg_device_now.restype = api.tg_device_next_event.restype = ctypes.c_uint64
        self._mapped: list[Lines] = []
        self._device = ctypes.c_void_p(self._checked(api.tg_device_open(os.fsencode(target))))

    def _checked(self, result: int) -> int:
        if not result:
            raise ValueError(self._api.tg_device_error().decode())
        return result

    def close(self) -> None:
        self._api.tg_device_close(self._device)

    def macro(self) -> str:
        """The macro by which Arm's driver is built for this NPU."""
        return {0: "ETHOSU55", 1: "ETHOSU65", 2: "ETHOSU85"}[self.read(CONFIG) >> 28]

    def map(self, address: int, memory: Lines, is_writable: bool) -> None:
        if memory.size:
            self._mapped.append(memory)
            window = (ctypes.c_uint64(address), memory.ctypes, ctypes.c_size_t(memory.size))
            self._checked(self._api.tg_device_map(self._device, *window, is_writable))

    def read(self, offset: int) -> int:
        return self._api.tg_device_read(self._device, offset)

    def write(self, offset: int, value: int) -> None:
        self._checked(self._api.tg_device_write(self._device, offset, ctypes.c_uint32(value)))

    def wait_while(self, status: int) -> None:
        while self.read(STATUS) & status:
            self.write(WATCHDOG_FEED, 1)
            feeding = self._api.tg_device_now(self._device) + FEEDING_PERIOD_NS
            until = min(self._api.tg_device_next_event(self._device), feeding)
            self._checked(self._api.tg_device_advance(self._device, ctypes.c_uint64(until)))


def serve(npu: Npu | None, requests: BinaryIO, replies: BinaryIO) -> None:
    """Answers the firmware until it ends. Firmware without an NPU asks only for the cache."""
    while header := requests.read(HEADER.size):
        request, first, second, address, size = HEADER.unpack(header)
        view = np.frombuffer(bytearray(requests.read(size)), np.uint8).reshape(-1, LINE_BYTES)
        answer = 0
        if request == Request.OPEN:
            cache, arena = DataCache(view), address
            if npu:
                npu.map(arena, cache.memory.reshape(-1)[:first], True)
                npu.map(FAST_MEMORY, np.full(second, 0xA5, np.uint8), True)
        elif request == Request.CLEAN:
            cache.clean((address - arena) // LINE_BYTES, view)
        elif request == Request.INVALIDATE:
            cache.invalidate((address - arena) // LINE_BYTES, view)
        elif npu and request == Request.READ:
            answer = npu.read(first)
        elif npu and request == Request.WRITE:
            npu.write(first, second)
        elif npu and request == Request.AWAIT_RESET:
            npu.wait_while(RESETTING)
        elif npu and request == Request.RUN:
            found = cache.before_npu(view)
            npu.write(COMMAND, first)
            npu.wait_while(RUNNING)
            npu.write(COMMAND, CLEAR_INTERRUPT)
            cache.after_npu(view, found)
        replies.write(view.tobytes() + struct.pack("<I", answer))
        replies.flush()
