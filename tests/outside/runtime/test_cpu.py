"""Models reach the kernels that are meant for them, and `bench` says so."""

import json

import numpy as np
import pytest
from onnx_builder import Model, assert_same

import cli


def bench(path):
    return json.loads(cli.call("bench", path, "--threads", 1, "--json"))


def kernels(path):
    return [layer["kernel"] for layer in bench(path)["layers"]]


def test_bench_reports_times_memory_and_layers(tmp_path):
    m = Model()
    conv = m.add("Conv", m.input((1, 3, 32, 32)), m.floats(16, 3, 3, 3))
    path = m.output(m.add("Sin", m.add("Sigmoid", conv))).save(tmp_path)
    found = bench(path)
    assert not found["simulated"] and found["threads"] == 1 and found["runs"] >= 5
    assert 0 < found["min_ms"] <= found["median_ms"] <= found["p99_ms"] <= found["max_ms"]
    assert found["jitter"] > 0
    assert 30 * 30 * 16 * 4 <= found["arena_bytes"] < found["peak_memory_bytes"]
    by_kernel = {layer["kernel"]: layer for layer in found["layers"]}
    assert "Unary sin (reference)" in by_kernel
    fused = by_kernel["float32 dense + Unary sigmoid"]
    assert {"Conv0", "Sigmoid1"} <= set(fused["sources"]) and fused["macs"] == 30 * 30 * 16 * 27
    rate = fused["macs"] / fused["ms"] / 1e6
    assert fused["share_of_peak"] == pytest.approx(rate / found["peak_float_gmacs"])
    text = cli.call("bench", path)
    assert all(word in text for word in ("p99", "jitter", "peak memory", "of peak", "Conv0"))


def test_a_package_of_a_qdq_model_runs_on_the_same_integer_kernels(tmp_path):
    m = Model()

    def settled(x, scale):
        zero = np.int8(3)
        return m.add("DequantizeLinear", m.add("QuantizeLinear", x, scale, zero), scale, zero)

    # With scales that are powers of two, ONNX Runtime's floats are exact.
    numbers = m.random.integers(-127, 128, (8, 4, 3, 3), np.int8)
    weights = m.add("DequantizeLinear", numbers, [2**-7, 2**-8] * 4, np.zeros(8, np.int8), axis=0)
    conv = m.add("Conv", settled(m.input((1, 4, 9, 9)), 2**-6), weights)
    path = m.output(settled(conv, 2**-3)).save(tmp_path)
    cli.call("compile", path, "--target", "cpu", "-o", tmp_path / "out")
    for file in (path, tmp_path / "out" / "model.tgx"):
        assert {"int8 dense", "int16 dense"} & set(kernels(file))
        assert_same(cli.run(file, m.feeds), m.expected())


def test_four_bit_weights_stay_four_bits(tmp_path):
    m = Model()
    packed = m.random.integers(0, 256, (160, 16, 16), np.uint8)
    sizes = {"K": 512, "N": 160, "block_size": 32, "bits": 4, "domain": "com.microsoft"}
    m.output(m.add("MatMulNBits", m.input((3, 512)), packed, m.floats(160 * 16) / 50, **sizes))
    assert kernels(m.save(tmp_path)) == ["int4 dense"]
    assert_same(cli.run(m.save(tmp_path), m.feeds), m.expected())


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_dynamic_quantisation_takes_no_large_step_in_reference_code(tmp_path, dtype):
    m = Model()
    x, _, zero = m.add("DynamicQuantizeLinear", m.input((2, 9, 67)), outputs=3)
    weights = m.random.integers(0, 128, (67, 75)).astype(dtype)
    m.output([x, zero, m.add("MatMulInteger", x, weights, zero, dtype(127))])
    slow = [name for name in kernels(m.save(tmp_path)) if name.endswith("(reference)")]
    assert not [name for name in slow if not name.startswith(("Compare", "Select"))]
    # ONNX Runtime's own product saturates on processors without VNNI.
    expected = m.expected()
    left = expected[x].astype(np.int32) - expected[zero]
    expected[m.outputs[2]] = left @ (weights.astype(np.int32) - 127)
    assert_same(cli.run(m.save(tmp_path), m.feeds), expected)


def test_a_product_of_large_integers_is_not_narrowed(tmp_path):
    m = Model()
    x = m.add("Cast", m.input(np.array([[255, 0, 7]], np.uint8)), to=6)
    m.output(m.add("MatMul", m.add("Sub", x, np.int32(-40000)), np.eye(3, dtype=np.int32)))
    m.output(m.add("MatMul", x, np.eye(3, dtype=np.int32) * 40000))
    assert_same(cli.run(m.save(tmp_path), m.feeds), m.expected())
