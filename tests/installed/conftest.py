"""These tests run in a new environment that has the wheel; scripts/test-installed makes one."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorglass as tg

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    example = ROOT / "examples" / "digits"
    own = SimpleNamespace(
        model=example / "model.onnx",
        calib=np.load(example / "calibration.npy")[:32],
        images=np.load(example / "test_images.npy")[:40],
        labels=np.load(example / "test_labels.npy")[:40],
        folder=tmp_path_factory.mktemp("digits"),
    )
    own.report = tg.compile(own.model, own.folder, target="ethos-u55-128", calib=own.calib)
    own.package = own.folder / "model.tgx"
    own.input = own.report["inputs"][0]["name"]
    own.output = own.report["outputs"][0]["name"]
    return own
