"""Writes the figures of one section of docs/benchmarks.md, by running its benchmark script.

    .venv/bin/python bench/fill.py quantise_growth
    .venv/bin/python bench/fill.py race --vela PATH MODEL...

A section has the name of its script, which gets all further arguments. Each script's docstring says
which models and packages it needs. The page is left as it was if the script fails.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from common import PROGRAM, ROOT, processor

PAGE = ROOT / "docs" / "benchmarks.md"
SECTION = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)
MOST_NAMED_MODELS = 3


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def heading(section: str, arguments: list[str]) -> str:
    """Says how the figures were made. Paths are cut to their names, which hold on any machine."""
    words = [Path(word).name for word in arguments]
    models = [word for word in words if word.endswith((".tflite", ".onnx"))]
    if len(models) > MOST_NAMED_MODELS:
        words = [word for word in words if word not in models] + ["MODEL..."]
    command = " ".join([f"bench/{section}.py", *words])
    version = output_of(PROGRAM, "--version").split()[-1]
    commit = output_of("git", "-C", ROOT, "rev-parse", "--short", "HEAD")
    return f"From `{command}`, run with version {version} at commit {commit} on {processor()}."


def as_markdown(output: str) -> str:
    """Output without a table keeps its columns, as a block of code."""
    return output if "| --- |" in output else f"```\n{output}\n```"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--python", default=sys.executable, help="the script's interpreter")
    parser.add_argument("section", choices=[m[2] for m in SECTION.finditer(PAGE.read_text())])
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    try:
        output = output_of(given.python, ROOT / "bench" / f"{given.section}.py", *given.arguments)
    except subprocess.CalledProcessError as failure:
        print(failure.stdout, end="")
        return failure.returncode
    figures = f"{heading(given.section, given.arguments)}\n\n{as_markdown(output)}\n"
    PAGE.write_text(
        SECTION.sub(
            lambda m: m[1] + figures + m[3] if m[2] == given.section else m[0], PAGE.read_text()
        )
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
