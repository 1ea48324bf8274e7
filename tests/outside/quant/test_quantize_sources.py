"""Models that are partly quantised, or have little to quantise; and weight-only quantisation."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnxruntime import quantization
from quantised import Net, Trial, by_onnx_runtime, classifier, conversions, results, sqnr
from tflite_builder import Builder, assert_same, operator_names, reference
from tflite_host_cases import HOST_CASES

import cli


def perceptron():
    n = Net((1, 256))
    return n.output(n.dense(n.add("Relu", n.dense(n.x, 256, 128)), 128, 64))


def weight_types(path):
    constants = [operands[0] for operands in conversions(path, "DequantizeLinear")]
    return {one.data_type for one in constants if one and len(one.dims) > 1}


def test_a_model_that_only_moves_floats_is_quantised(tmp_path):
    n = Net((1, 2, 20, 20))
    trial = Trial(n.output(n.add("Resize", n.x, "", "", [1, 2, 6, 6], mode="nearest")), tmp_path)
    flags = ("--calib", trial.calibration, "--on-npu", "all")
    assert cli.compile_model(trial.model, "ethos-u55-128", tmp_path / "out", *flags)["npu_ops"] > 0


def test_a_float_model_without_integer_forms_is_not_called_quantised(tmp_path):
    n = Net((1, 16))
    trial = Trial(n.output(n.add("TopK", n.x, [4], outputs=2)), tmp_path)
    done = cli.attempt(*trial.command("quantize", "-o", tmp_path / "out.onnx"))
    assert done.returncode == 0
    assert "already quantised" not in done.stderr
    np.testing.assert_allclose(results(tmp_path / "out.onnx", trial.others), trial.wanted)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_an_index_is_taken_of_dequantised_numbers(tmp_path, op):
    n = Net((1, 10))
    encoding = (np.float32(0.05), np.int8(3))
    x = n.add("DequantizeLinear", n.add("QuantizeLinear", n.x, *encoding), *encoding)
    n.output(n.add(op, x, axis=1))
    cli.compile_model(n.save(tmp_path), "ethos-u55-128", tmp_path / "out")
    [found] = cli.run(tmp_path / "out/model.tgx", n.feeds).values()
    assert found.tolist() == next(iter(n.expected().values())).tolist()


@pytest.mark.parametrize("make", [perceptron, classifier])
def test_a_dynamically_quantised_onnx_model_is_quantised_fully(tmp_path, make):
    trial = Trial(make(), tmp_path)
    hybrid = tmp_path / "hybrid.onnx"
    quantization.quantize_dynamic(trial.model, hybrid, weight_type=quantization.QuantType.QUInt8)
    trial.model = hybrid
    assert trial.sqnr() > 22
    operators = {node.op_type for node in onnx.load(trial.path).graph.node}
    assert not operators & {"Round", "ReduceMin", "MatMulInteger"}


@pytest.mark.parametrize(
    ("image", "kernel", "window"),
    [
        ((9, 8), (3, 3), {"pads": [1, 1, 1, 1]}),
        ((9, 8), (1, 1), {}),
        ((9, 8), (1, 1), {"strides": [2, 2]}),
        ((9, 8), (2, 3), {"strides": [2, 3], "pads": [0, 2, 1, 0], "group": 2}),
        ((9, 8), (3, 2), {"dilations": [2, 3], "group": 4}),
        ((20,), (5,), {"strides": [2], "pads": [2, 2]}),
    ],
)
def test_a_dynamically_quantised_convolution_is_a_convolution_again(
    tmp_path, image, kernel, window
):
    n = Net((1, 4, *image))
    weights = n.normal(8, 4 // window.get("group", 1), *kernel)
    trial = Trial(n.output(n.add("Conv", n.x, weights, n.normal(8), **window)), tmp_path)
    hybrid = tmp_path / "hybrid.onnx"
    quantization.quantize_dynamic(trial.model, hybrid, weight_type=quantization.QuantType.QUInt8)
    assert "ConvInteger" in {node.op_type for node in onnx.load(hybrid).graph.node}
    trial.model = hybrid
    assert trial.sqnr() > 30
    operators = {node.op_type for node in onnx.load(trial.path).graph.node}
    assert "Conv" in operators and not operators & {"Gather", "MatMul"}


@pytest.mark.parametrize("name", [name for name in HOST_CASES if name.startswith("hybrid-")])
def test_a_hybrid_tflite_model_is_quantised_fully(tmp_path, name):
    case = HOST_CASES[name]()
    (tmp_path / "hybrid.tflite").write_bytes(case.model)
    np.savez(tmp_path / "calib.npz", **{key: x[None] for key, x in case.inputs.items()})
    flags = ("--calib", tmp_path / "calib.npz", "-o", tmp_path / "out.tflite")
    cli.call("quantize", tmp_path / "hybrid.tflite", *flags)
    written = (tmp_path / "out.tflite").read_bytes()
    assert {"QUANTIZE", "DEQUANTIZE"} < set(operator_names(written))
    [wanted], [found] = (reference(one, case.inputs).values() for one in (case.model, written))
    assert sqnr(wanted, found) > 25


@pytest.mark.parametrize("has_samples", [True, False])
def test_weight_bits_with_float_activations_round_only_the_weights(tmp_path, has_samples):
    trial = Trial(perceptron(), tmp_path)
    path = tmp_path / "out.onnx"
    flags = ("--activations", "float32", "--weight-bits", 4, "--weights", "per-group")
    samples = ("--calib", trial.calibration) if has_samples else ()
    cli.call("quantize", trial.model, *flags, *samples, "-o", path)
    assert weight_types(path) == {onnx.TensorProto.INT4}
    assert not conversions(path, "QuantizeLinear")
    assert path.stat().st_size < trial.model.stat().st_size / 5
    assert 16 < sqnr(trial.wanted, results(path, trial.others)) < 30
    again = tmp_path / "again.onnx"
    cli.call(
        "quantize", trial.model, "--recipe", tmp_path / "out.recipe.toml", *samples, "-o", again
    )
    assert again.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("make", [perceptron, classifier])
def test_weight_only_quantisation_in_tflite(tmp_path, make):
    trial = Trial(make(), tmp_path)
    report = trial.quantize("--activations", "float32", "--weight-bits", 8, name="out.tflite")
    reported = report["quantisation"]["outputs"][0]["sqnr_db"]
    assert 35 < reported < 70
    assert sqnr(trial.wanted, trial.found) == pytest.approx(reported, abs=0.5)
    assert trial.path.stat().st_size < trial.model.stat().st_size * 0.6


@pytest.mark.parametrize("weights", ["per-channel", "per-group"])
def test_a_4_bit_model_keeps_its_4_bits(tmp_path, weights):
    trial = Trial(perceptron(), tmp_path)
    trial.quantize(
        "--activations", "float32", "--weight-bits", 4, "--weights", weights, name="4.onnx"
    )
    trial.model, trial.wanted = trial.path, trial.found
    assert trial.sqnr() > 25
    assert weight_types(trial.path) == {onnx.TensorProto.INT4}
    assert conversions(trial.path, "QuantizeLinear")


def test_optimize_keeps_4_bit_weights(tmp_path):
    trial = Trial(perceptron(), tmp_path)
    trial.quantize("--weight-bits", 4)
    cli.call("optimize", trial.path, "-o", tmp_path / "again.onnx")
    assert weight_types(tmp_path / "again.onnx") == {onnx.TensorProto.INT4}


def least_index(b):
    result = b.result(dtype="int32")
    return b.add(
        "ARG_MIN", [b.input((30, 9)), 1], result, "ArgMin", outputType=schema.TensorType.INT32
    )


def float_island(b):
    x = b.add("DEQUANTIZE", [b.input((3, 9))], b.result(dtype="float32"))
    return b.add("QUANTIZE", [b.add("NEG", [x], b.result(dtype="float32"))], b.result())


def test_samples_do_not_change_an_integer_arg_min(tmp_path, save):
    b = Builder("int8")
    index = least_index(b)
    case = b.finish(
        index, b.add("TANH", [b.input([8], dtype="float32")], b.result(dtype="float32"))
    )
    np.savez(tmp_path / "calib.npz", in0=case.inputs["in0"] // 8, in1=case.inputs["in1"])
    out = tmp_path / "out.tflite"
    cli.call("quantize", save(case), "--calib", tmp_path / "calib.npz", "-o", out)
    found, expected = (reference(one, case.inputs) for one in (out.read_bytes(), case.model))
    np.testing.assert_array_equal(found[index.name], expected[index.name])


@pytest.mark.parametrize("make", [least_index, float_island])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("target", ["ethos-u55-128", "google-edge-tpu", "cpu"])
def test_a_quantised_model_without_weights_is_no_float_model(tmp_path, save, make, dtype, target):
    b = Builder(dtype)
    case = b.finish(make(b))
    cli.compile_model(save(case), target, tmp_path / "out")
    cli.call("quantize", save(case), "-o", tmp_path / "again.tflite")
    for path in (tmp_path / "out/model.tflite", tmp_path / "again.tflite"):
        assert_same(reference(path.read_bytes(), case.inputs), reference(case.model, case.inputs))


@pytest.mark.parametrize("make", [perceptron, classifier])
@pytest.mark.parametrize(
    ("activations", "weights"), [("QInt16", "QInt8"), ("QUInt16", "QUInt8"), ("QInt16", "QInt16")]
)
def test_a_16_bit_qdq_model_needs_no_samples(tmp_path, make, activations, weights):
    trial = Trial(make(), tmp_path)
    types = quantization.QuantType
    source = by_onnx_runtime(trial, activation_type=types[activations], weight_type=types[weights])
    wanted = results(source, trial.others)
    report = cli.compile_model(source, "ethos-u55-128", tmp_path / "out", "--on-npu", "all")
    assert report["npu_ops"] > 0 and report["cpu_ops"] == 0
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": trial.others}).values()
    assert sqnr(wanted, found.reshape(wanted.shape)) > 35
    cli.call("quantize", source, "-o", tmp_path / "again.onnx")
    assert sqnr(wanted, results(tmp_path / "again.onnx", trial.others)) > 50


@pytest.mark.parametrize("wide", [0, 1])
def test_a_qdq_model_of_8_and_16_bits_needs_no_samples(tmp_path, wide):
    """The layer `wide` of two has 16 bits, and conversions lie between the layers."""
    n = Net((1, 32))
    x = n.x

    def rounded(x, is_wide, reach):
        encoding = (reach / 32767, np.int16(0)) if is_wide else (reach / 127, np.int8(3))
        return n.add("DequantizeLinear", n.add("QuantizeLinear", x, *encoding), *encoding)

    for layer in range(2):
        stored = n.random.integers(-127, 128, (32, 32), np.int8)
        weights = n.add("DequantizeLinear", stored, 0.002, np.int8(0))
        x = rounded(n.add("MatMul", rounded(x, layer == wide, 5.0), weights), layer == wide, 5.0)
    trial = Trial(n.output(x), tmp_path)
    report = cli.compile_model(trial.model, "ethos-u55-128", tmp_path / "out", "--on-npu", "all")
    assert report["npu_ops"] > 0 and report["cpu_ops"] == 0
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": trial.others}).values()
    assert sqnr(trial.wanted, found.reshape(trial.wanted.shape)) > 35


def stored_in_nibbles(n, element, block):
    """A product with weights [128, 48], which have a scale for each block or each channel."""
    low = -8 if element == onnx.TensorProto.INT4 else 0
    scales = (128 // block, 48) if block else (48,)
    for name, shape in (("weights", (128, 48)), ("zeros", scales)):
        numbers = n.random.integers(low, low + 16, shape).ravel().tolist()
        n.initialisers.append(onnx.helper.make_tensor(name, element, shape, numbers))
    layout = {"axis": 0, "block_size": block} if block else {"axis": 1}
    steps = n.random.uniform(0.01, 0.1, scales).astype(np.float32)
    return n.add("MatMul", n.x, n.add("DequantizeLinear", "weights", steps, "zeros", **layout))


def by_matmul_nbits(n):
    weights = n.random.integers(0, 256, (48, 4, 16), np.uint8)
    scales = n.random.uniform(-0.1, 0.1, 48 * 4).astype(np.float32)
    layout = {"K": 128, "N": 48, "bits": 4, "block_size": 32}
    return n.add("MatMulNBits", n.x, weights, scales, domain="com.microsoft", **layout)


@pytest.mark.parametrize(
    "make",
    [
        by_matmul_nbits,
        *(
            partial(stored_in_nibbles, element=element, block=block)
            for element in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
            for block in (0, 32, 64)
        ),
    ],
)
def test_optimize_keeps_unsigned_and_blocked_4_bit_weights(tmp_path, make):
    n = Net((2, 128))
    source = n.output(make(n)).save(tmp_path)
    again = tmp_path / "again.onnx"
    cli.call("optimize", source, "-o", again)
    assert again.stat().st_size < source.stat().st_size * 1.2
    [found] = onnxruntime.InferenceSession(again).run(None, n.feeds)
    assert sqnr(next(iter(n.expected().values())), found) > 100


def test_the_range_of_a_float16_input_is_measured_like_any_other(tmp_path):
    n = Net()
    n.inputs[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    x = n.add("Cast", n.x, to=onnx.TensorProto.FLOAT)
    model = n.output(n.conv(n.conv(x, 3, 8), 8, 4, relu=False)).save(tmp_path)
    samples = np.random.default_rng(0).standard_t(3, (32, *n.shape)).astype(np.float16)
    np.save(tmp_path / "halves.npy", samples)
    path = tmp_path / "out.onnx"
    cli.call("quantize", model, "--calib", tmp_path / "halves.npy", "-o", path)
    assert sqnr(results(model, samples), results(path, samples)) > 15
