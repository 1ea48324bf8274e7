"""Sessions whose shapes change from call to call."""

from pathlib import Path

import numpy as np
import tensorglass
from onnx_builder import Model, assert_same
from open_models import synthesiser


def test_each_call_decides_its_own_shapes(tmp_path):
    session = tensorglass.Session(synthesiser([0]).save(tmp_path))
    for durations, length in (([0, 1], 100), ([2, 0.5], 100), ([1], 70), ([0, 1], 100)):
        case = synthesiser(durations, length)
        assert_same({case.outputs[0]: session.run(None, case.feeds)[0]}, case.expected())


def resident_bytes():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) * 1024


def test_all_lengths_share_one_copy_of_the_weights(tmp_path):
    model = Model()
    x, weights = model.input((1, 2048), ["length", 2048]), model.floats(2048, 2048)
    path = model.output(model.add("Mul", model.add("MatMul", x, weights), 0.125)).save(tmp_path)
    session = tensorglass.Session(path, threads=1)
    samples = model.floats(24, 2048)
    wanted = samples @ weights / 8
    for length in range(1, 25):
        [found] = session.run(None, {x: samples[:length]})
        np.testing.assert_allclose(found, wanted[:length], atol=1e-3)
        if length == 4:
            before = resident_bytes()
    assert resident_bytes() - before < 2 * weights.nbytes
