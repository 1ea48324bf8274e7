"""Adds to a repaired wheel the licences of the code in it that is not ours."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Debian's packages whose headers are compiled into ours.
COMPILED_IN = [
    "libcli11-dev",
    "libflatbuffers-dev",
    "libprotozero-dev",
    "libstb-dev",
    "nlohmann-json3-dev",
]
COMMON = Path("/usr/share/common-licenses")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def package_of(bundled: Path) -> str:
    """auditwheel has put a hash into the library's name."""
    name = re.sub(r"-[0-9a-f]{8}\.so", ".so", bundled.name)
    native = output_of("dpkg", "--print-architecture").strip()
    owners = re.findall(r"^(\S+?):(\S*): ", output_of("dpkg-query", "--search", f"*/{name}"), re.M)
    return next(package for package, architecture in owners if architecture == native)


def add_licences(root: Path) -> None:
    [info] = root.glob("*.dist-info")
    folder = info / "licenses/bundled"
    folder.mkdir()
    for package in [*COMPILED_IN, *map(package_of, root.glob("*.libs/*"))]:
        notice = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / f"{package}.txt").write_text(notice)
        # Debian's notices point to one shared copy of each well-known licence.
        for name in re.findall(rf"{COMMON}/([\w.-]*\w)", notice):
            shutil.copy(COMMON / name, folder / f"{name}.txt")
    files = importlib.metadata.files("nanobind") or []
    texts = [f"{file}\n\n{file.read_text()}" for file in files if file.name == "LICENSE"]
    # The hash table within nanobind has its notice only at the top of its header.
    [table] = [file for file in files if file.name == "robin_map.h"]
    texts.append(f"{table}\n\n{table.read_text().partition('*/')[0]}*/\n")
    (folder / "nanobind.txt").write_text("\n".join(texts))


def main() -> None:
    wheel = Path(sys.argv[1])
    if not shutil.which("dpkg-query"):
        print("This is not Debian. Add the bundled libraries' licences before you share the wheel.")
        return
    with tempfile.TemporaryDirectory() as unpacked:
        output_of(sys.executable, "-m", "wheel", "unpack", "--dest", unpacked, wheel)
        [root] = Path(unpacked).iterdir()
        add_licences(root)
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel.parent, root)


if __name__ == "__main__":
    main()
