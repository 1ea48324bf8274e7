"""Holds Tensorglass against TOSA's reference model, on the cases that TOSA's own tools generate.

    python bench/tosa_conformance.py FOLDER [--target ethos-u85-256] [--one-in 10]

It first generates the integer profile's cases into FOLDER, unless that exists. With a target, each
case is compiled with all that the NPU can take on the NPU, and simulated. It fails if a result is
wrong, or if under 95% of the cases pass.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import PROGRAM

TOOLS = Path(sys.executable).parent
EXTENSIONS = [f"tosa-ext-{name}" for name in ("int16", "int4", "doubleround", "controlflow")]
LEAST_SHARE = 0.95
DECLINED = 3


def generate(folder: Path, operators: Sequence[str] = ()) -> None:
    """The generator's seed is fixed, so the cases are always the same."""
    with tempfile.TemporaryDirectory() as work:
        command = [f"{TOOLS}/tosa_verif_conformance_generator", "--profile", "tosa-pro-int"]
        command += ["--extension", *EXTENSIONS, "--test-type", "positive", "--jobs", "1"]
        command += ["--tosa-version", "1.0.2", "--output-type", "binary"]
        command += ["--build-directory", f"{work}/build", "--output-directory", str(folder)]
        command += ["--operators", *operators] if operators else []
        path = {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run(command, check=True, capture_output=True, env=os.environ | path)


def cases(folder: Path, one_in: int = 1) -> list[Path]:
    found = sorted(description.parent for description in folder.rglob("desc.json"))
    return [case for case in found if zlib.crc32(case.name.encode()) % one_in == 0]


def expected(case: Path, description: dict, work: Path) -> dict[str, np.ndarray] | None:
    """The reference model's results, unless it finds that TOSA leaves them open."""
    for file in case.iterdir():
        (work / file.name).symlink_to(file.resolve())
    command = [f"{TOOLS}/tosa_reference_model", "--test_desc", f"{work}/desc.json"]
    if subprocess.run(command, capture_output=True).returncode != 0:
        return None
    files = zip(description["ofm_name"], description["ofm_file"], strict=True)
    return {name: np.load(work / file) for name, file in files}


def call(*arguments: object) -> str:
    command = [str(PROGRAM), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def results(case: Path, description: dict, target: str, work: Path) -> dict[str, np.ndarray]:
    model = case / description["tosa_file"]
    ports = {port["name"]: port for port in json.loads(call("inspect", model, "--json"))["inputs"]}
    files = zip(description["ifm_name"], description["ifm_file"], strict=True)
    inputs = {name: np.load(case / file).astype(ports[name]["dtype"]) for name, file in files}
    np.savez(work / "in.npz", **inputs)
    if target:
        flags = ["--target", target, "--runtime", "c", "--on-npu", "all"]
        call("compile", model, *flags, "-o", work / "out")
        model = work / "out/model.tgx"
    call("run", model, *(["--input", work / "in.npz"] if inputs else []), "-o", work / "out.npz")
    return dict(np.load(work / "out.npz"))


def verdict(case: Path, target: str = "") -> tuple[str, str]:
    """One of "passes", "declined", "open" and "wrong", with what there is to say."""
    description = json.loads((case / "desc.json").read_text())
    with tempfile.TemporaryDirectory() as work:
        wanted = expected(case, description, Path(work))
        if wanted is None:
            return "open", "the reference model gives no result"
        try:
            found = results(case, description, target, Path(work))
        except subprocess.CalledProcessError as error:
            return "declined" if error.returncode == DECLINED else "wrong", error.stderr.strip()
    for name, array in wanted.items():
        # TOSA's types have no sign, so the bits are compared.
        if not np.array_equal(found[name], array.astype(found[name].dtype)):
            return "wrong", f"{name} differs"
    return "passes", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="")
    parser.add_argument("--one-in", type=int, default=1)
    options = parser.parse_args()
    if not options.folder.exists():
        generate(options.folder)
    chosen = cases(options.folder, options.one_in)
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda case: verdict(case, options.target), chosen)
        for case, (word, why) in zip(chosen, verdicts, strict=True):
            counts[word] += 1
            if why:
                print(f"{case.name}: {word}: {why.replace(f'{case}/', '')}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in counts.most_common()))
    sys.exit(counts["wrong"] > 0 or counts["passes"] < LEAST_SHARE * len(chosen))


if __name__ == "__main__":
    main()
