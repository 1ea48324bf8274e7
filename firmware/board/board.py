"""Builds a folder of `tensorglass compile --runtime c`, and runs it on an emulated board.

    python3 firmware/board/board.py DIR

The board is QEMU's mps3-an547, a Cortex-M55 with Helium. Its NPU is our simulator, behind a
stand-in for Arm's driver and a write-back data cache. The firmware runs the model's self-test, and
fails if the model passes its arena or its stack.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from data_cache import CoherenceError
from npu_link import Npu, serve

HERE = Path(__file__).resolve().parent
CROSS = "arm-none-eabi-"
CORTEX_M55 = ["-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"]
SECTIONS = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
# cortex_m55.c turns time back into instructions, each of which takes 2 ** 7 ns.
QEMU = shlex.split(
    "qemu-system-arm -M mps3-an547 -display none -serial none -monitor none -nic none"
    " -semihosting-config enable=on,target=native -icount shift=7,sleep=off -kernel"
)
MEASURED = re.compile(r"^inference: (\d+) CPU instructions, (\d+) bytes of stack$", re.MULTILINE)


class BoardError(Exception):
    """The firmware did not build, or failed. The message has all that was printed."""


@dataclass(frozen=True)
class Run:
    output: str
    # Each has an entry for each inference, unless the build was native.
    instructions: list[int]
    stack_bytes: list[int]


def tool(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise BoardError(done.stdout + done.stderr)
    return done.stdout


def sections(image: Path, prefix: str = CROSS) -> dict[str, tuple[int, int]]:
    """The bytes and the address of each section."""
    rows = re.findall(r"^(\.\S+) +(\d+) +(\d+)$", tool(f"{prefix}size", "-A", image), re.MULTILINE)
    return {name: (int(size), int(address)) for name, size, address in rows}


def header_text(folder: Path, pattern: str) -> str:
    found = re.search(pattern, (folder / "model.h").read_text())
    if not found:
        raise BoardError(f"{folder}/model.h is not from `compile --runtime c`: it has no {pattern}")
    return found[1]


def self_test_main(folder: Path) -> list[object]:
    prefix = header_text(folder, r"(\w+)_self_test\(")
    return [
        HERE / "main.c",
        f"-DMODEL(name)={prefix}_##name",
        f"-DMODEL_MACRO(name)={prefix.upper()}_##name",
        f"-DMODEL_REAL_RUN=__real_{prefix}_run",
        f"-DMODEL_WRAPPED_RUN=__wrap_{prefix}_run",
        f"-Wl,--wrap={prefix}_run",
    ]


def platform(is_native: bool) -> list[object]:
    if is_native:
        # The NPU's addresses have 32 bits, so the constants must lie low.
        return ["cc", "-no-pie", "-fno-pie", "-D_DEFAULT_SOURCE", HERE / "native.c"]
    unmeasured = re.findall(r"^  unmeasured (\w+)", (HERE / "stacks.s").read_text(), re.MULTILINE)
    return [
        *(f"{CROSS}gcc", *CORTEX_M55, "--specs=rdimon.specs", "-nostartfiles"),
        *("-T", HERE / "an547.ld", HERE / "cortex_m55.c", HERE / "stacks.s"),
        *(f"-Wl,--wrap={name}" for name in unmeasured),
    ]


def load_constants(npu: Npu, image: Path, prefix: str) -> None:
    constants = image.with_suffix(".rodata")
    tool(f"{prefix}objcopy", "-O", "binary", "-j", ".rodata", image, constants)
    npu.map(sections(image, prefix)[".rodata"][1], np.fromfile(constants, np.uint8), False)


def execute(command: list[str], work: Path, npu: Npu | None) -> str:
    """The firmware opens its two pipes by name. They close when it ends, however it does."""
    (requests, to_host), (from_host, replies) = os.pipe(), os.pipe()
    (work / "requests").symlink_to(f"/dev/fd/{to_host}")
    (work / "replies").symlink_to(f"/dev/fd/{from_host}")
    log, errors = work / "log", work / "errors"
    with log.open("w") as out, errors.open("w") as err:
        process = subprocess.Popen(
            command, cwd=work, stdout=out, stderr=err, pass_fds=(to_host, from_host)
        )
    os.close(to_host)
    os.close(from_host)
    try:
        with open(requests, "rb") as asked, open(replies, "wb") as answers:
            serve(npu, asked, answers)
        status = process.wait()
    except CoherenceError as error:
        raise BoardError(f"{log.read_text()}board: {error}") from None
    finally:
        # QEMU ignores signals while it waits for a reply, so the pipes must close first.
        process.terminate()
        process.wait()
    if status:
        raise BoardError(f"{errors.read_text()}{log.read_text()}It ended with status {status}.")
    return log.read_text()


def run(
    folder: Path,
    *,
    target: str | None = None,
    main: Path | None = None,
    flags: Sequence[object] = (),
    is_native: bool = False,
    timeout_seconds: int = 600,
) -> Run:
    """Builds every C file of the folder, and runs the firmware to its end.

    `target` is the NPU to simulate, by default the built-in one that model.h names. `main` takes
    the place of main.c, and starts with board_open(). `flags` end the compiler's command.
    """
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        image, npu = work / "firmware.elf", None
        sources: list[object] = [HERE / "board.c", *([main] if main else self_test_main(folder))]
        if any(b"<ethosu_driver.h>" in path.read_bytes() for path in folder.glob("*.[ch]")):
            npu = Npu(target or header_text(folder, r'_TARGET "([^"]*)"'))
            stack.callback(npu.close)
            sources += ["-DBOARD_HAS_NPU", f"-D{npu.macro()}", HERE / "driver.c", HERE / "pmu.c"]
        tool(
            *(*platform(is_native), "-O2", *STRICT, *SECTIONS, "-I", folder, "-I", HERE),
            *("-include", HERE / "board.h", *sources, *sorted(folder.glob("*.c"))),
            *(*flags, "-lm", "-o", image),
        )
        if npu:
            load_constants(npu, image, "" if is_native else CROSS)
        limit = ["timeout", "--foreground", "--verbose", str(timeout_seconds)]
        output = execute([*limit, *([] if is_native else QEMU), str(image)], work, npu)
    rows = MEASURED.findall(output)
    return Run(output, [int(row[0]) for row in rows], [int(row[1]) for row in rows])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--target", help="the target file, if the model was compiled for one")
    parser.add_argument("--main", type=Path, help="your own main, which calls board_open()")
    parser.add_argument("--native", action="store_true", help="runs on this machine, without QEMU")
    given = parser.parse_args()
    try:
        done = run(given.folder, target=given.target, main=given.main, is_native=given.native)
    except (BoardError, OSError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    print(done.output, end="")
    return 0


if __name__ == "__main__":
    sys.exit(main())
