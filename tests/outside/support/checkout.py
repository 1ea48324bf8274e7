"""Makes `tensorglass` the package of this checkout, with the extension of its build."""

import importlib.util
import sys

import cli

FOLDERS = [str(cli.ROOT / "python/tensorglass"), str(cli.PROGRAM.parent / "python")]
spec = importlib.util.spec_from_file_location(
    "tensorglass", f"{FOLDERS[0]}/__init__.py", submodule_search_locations=FOLDERS
)
sys.modules["tensorglass"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["tensorglass"])
