import os
import random
from collections import defaultdict

import pytest

FEWEST_CASES = 8


def pytest_collection_modifyitems(config, items):
    """With a `CASE_SEED`, a test of many cases takes the third of them that this seed picks."""
    if not (seed := os.environ.get("CASE_SEED")):
        return
    cases = defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    taken = set()
    for test, own in cases.items():
        count = min(len(own), max(len(own) // 3, FEWEST_CASES))
        taken.update(random.Random(seed + test).sample(own, count))
    config.hook.pytest_deselected(items=[item for item in items if item not in taken])
    items[:] = [item for item in items if item in taken]


@pytest.fixture
def save(tmp_path):
    """Writes a generated TFLite case into the test's folder, and gives its path."""

    def write(case):
        path = tmp_path / "source.tflite"
        path.write_bytes(case.model)
        return path

    return write
