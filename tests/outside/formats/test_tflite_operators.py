"""Every generated model against LiteRT's reference kernels: as we run it, and as we write it."""

import pytest
from tflite_builder import assert_same, reference
from tflite_cases import CASES

import cli


@pytest.mark.parametrize("name", CASES)
def test_runs_and_writes_back_as_litert_computes(name, tmp_path):
    case = CASES[name]()
    expected = reference(case.model, case.inputs)
    source = tmp_path / "source.tflite"
    source.write_bytes(case.model)
    assert_same(cli.run(source, case.inputs), expected)

    cli.compile_model(source, "cpu", tmp_path / "out")
    assert_same(reference((tmp_path / "out/model.tflite").read_bytes(), case.inputs), expected)
