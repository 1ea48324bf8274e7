"""Generated ONNX models give ONNX Runtime's results."""

import onnx_compound_cases  # noqa: F401 (it adds to CASES)
import pytest
from onnx_builder import assert_same
from onnx_cases import CASES

import cli


@pytest.mark.parametrize("name", CASES)
def test_results_equal_onnx_runtime(name, tmp_path):
    model = CASES[name]()
    assert_same(cli.run(model.save(tmp_path), model.feeds), model.expected())


@pytest.mark.parametrize("name", ["control_flow-17", "detector_head-17", "indexing-21"])
def test_packages_hold_control_flow_and_sizes_from_the_data(name, tmp_path):
    model = CASES[name]()
    cli.compile_model(model.save(tmp_path), "cpu", tmp_path / "out")
    assert_same(cli.run(tmp_path / "out" / "model.tgx", model.feeds), model.expected())
