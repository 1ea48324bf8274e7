"""Vendor profiles: the files that they get, held against ONNX Runtime and LiteRT."""

import json
import shlex

import networks
import numpy as np
import onnx
import pytest
import quantised
import tflite_builder
from onnx_builder import Model
from quantised import Net, Trial, by_onnx_runtime, results, sqnr

import cli

# The end of the file, the type of its activations, and whether a peak rate is published.
PROFILES = {
    "amd-xdna": ("onnx", "int8", False),
    "android-nnapi": ("tflite", "int8", False),
    "apple-ane": ("onnx", "float16", True),
    "google-edge-tpu": ("tflite", "int8", True),
    "huawei-ascend": ("onnx", "float16", False),
    "intel-npu": ("onnx", "uint8", True),
    "mediatek-apu": ("tflite", "int8", False),
    "qualcomm-hexagon": ("onnx", "uint8", False),
    "rockchip-rk3588": ("onnx", "int8", True),
}


def compiled(net, folder, target, *flags):
    """The report, the toolchain's file, and its SQNR in the format's own runtime."""
    trial = Trial(net, folder, count=16)
    out = folder / "out"
    report = cli.compile_model(trial.model, target, out, "--calib", trial.calibration, *flags)
    path = out / f"model.{PROFILES[target][0]}"
    if path.suffix == ".onnx":
        onnx.checker.check_model(path, full_check=True)
    return report, path, sqnr(trial.wanted, results(path, trial.others))


def inspect(path, target):
    return json.loads(cli.call("inspect", path, "--target", target, "--json"))


def on_cpu(report):
    return {row["op"]: row["reason"] for row in report["layers"] if row["device"] == "cpu"}


def with_function(op, *operands, **attributes):
    n = Net()
    x = n.add(op, n.conv(n.x, 3, 8, relu=False), *operands, **attributes)
    return n.output(n.conv(x, 8, 8, relu=False))


@pytest.mark.parametrize("target", PROFILES)
def test_compile_writes_a_standard_file_in_the_vendors_scheme(target, tmp_path):
    _, dtype, has_rate = PROFILES[target]
    report, path, decibels = compiled(quantised.classifier(), tmp_path, target)
    vendor = report["vendor"]
    assert decibels > 20
    assert vendor["fits"] and vendor["partitions"] == 1 and vendor["coverage"] == 1
    assert {r["output"].split("[")[0] for r in report["layers"] if "conv" in r["op"].lower()} == {
        dtype
    }
    assert vendor["basis"] == report["quantisation"]["basis"] == "estimated"
    assert ("latency_ms" in vendor) == has_rate
    assert str(path) in vendor["next_command"]
    assert json.loads((path.parent / "report.json").read_text()).items() > report.items()
    foreseen = inspect(tmp_path / "model.onnx", target)
    assert on_cpu(foreseen) == on_cpu(report) and "next_command" not in foreseen["vendor"]


@pytest.mark.parametrize("target", PROFILES)
def test_a_transformer_keeps_its_results(target, tmp_path):
    assert compiled(quantised.transformer(), tmp_path, target)[2] > 15


def test_each_integer_operator_stands_between_conversions_of_its_own(tmp_path):
    _, path, _ = compiled(quantised.classifier(), tmp_path, "qualcomm-hexagon")
    nodes = onnx.load(path).graph.node
    made_by = {node.output[0]: node.op_type for node in nodes}
    moves = [node for node in nodes if node.op_type in ("Concat", "Reshape", "Transpose")]
    assert len(moves) >= 2
    for node in moves:
        assert made_by[node.input[0]] == "DequantizeLinear"
        assert [n.op_type for n in nodes if node.output[0] in n.input] == ["QuantizeLinear"]


def test_qualcomm_gets_unsigned_16_bits(tmp_path):
    flags = ("--activations", "int16")
    _, path, decibels = compiled(quantised.classifier(), tmp_path, "qualcomm-hexagon", *flags)
    assert {zero.dtype.name for _, zero in quantised.activation_encodings(path)} == {"uint16"}
    assert decibels > 30


@pytest.mark.parametrize("activations", ["uint8", "int16"])
def test_qualcomm_gets_no_clamp_between_an_operator_and_its_conversion(activations, tmp_path):
    n = Net()
    n.output(n.conv(n.add("Clip", n.conv(n.conv(n.x, 3, 8), 8, 8, relu=False), 0.25, 2.0), 8, 8))
    _, path, decibels = compiled(n, tmp_path, "qualcomm-hexagon", "--activations", activations)
    nodes = onnx.load(path).graph.node
    made_by = {node.output[0]: node.op_type for node in nodes}
    clamps = [node for node in nodes if node.op_type in ("Relu", "Clip")]
    assert {made_by[node.input[0]] for node in clamps} == {"DequantizeLinear"}
    # Only symmetric scales leave a Relu anything to do.
    assert len(clamps) == (3 if activations == "int16" else 1)
    assert decibels > 25


def test_rockchip_gets_axes_stated_and_lists_that_it_can_edit(tmp_path):
    graph = onnx.load(compiled(quantised.transformer(), tmp_path, "rockchip-rk3588")[1]).graph
    norms = [node for node in graph.node if node.op_type == "LayerNormalization"]
    assert [onnx.helper.get_node_attr_value(node, "axis") for node in norms] == [-1, -1]
    lists = [tensor for tensor in graph.initializer if tensor.data_type == tensor.INT64]
    assert lists and all(tensor.int64_data for tensor in lists)


def test_amd_gets_symmetric_powers_of_two(tmp_path):
    _, path, _ = compiled(quantised.classifier(), tmp_path, "amd-xdna")
    scales, zeros = zip(*quantised.activation_encodings(path), strict=True)
    scales += tuple(scale for _, scale in quantised.stored_weights(path))
    assert not any(zeros) and all(np.frexp(scale)[0] == 0.5 for scale in scales)


@pytest.mark.parametrize(("target", "opset"), [("huawei-ascend", 13), ("rockchip-rk3588", 18)])
def test_a_toolchain_gets_no_opset_that_it_cannot_read(target, opset, tmp_path):
    n = Net()
    x = n.add("HardSwish", n.add("Gelu", n.conv(n.x, 3, 8, relu=False)))
    n.output(n.add("ReduceMean", n.conv(x, 8, 8), [3]))
    report, path, decibels = compiled(n, tmp_path, target)
    assert onnx.load(path).opset_import[0].version == opset
    assert report["vendor"]["fits"] and decibels > 20


def test_the_edge_tpu_never_returns_to_the_npu(tmp_path):
    model = with_function("Sin").save(tmp_path)
    edge = inspect(model, "google-edge-tpu")
    assert edge["vendor"]["partitions"] == 1 and not edge["vendor"]["fits"]
    assert "it comes after 'Sin1'" in on_cpu(edge)["CONV_2D"]
    other = inspect(model, "mediatek-apu")
    assert other["vendor"]["partitions"] == 2 and other["vendor"]["coverage"] == 1


@pytest.mark.parametrize("op", ["HardSwish", "HardSigmoid", "LeakyRelu", "Abs"])
def test_what_the_edge_tpu_lacks_is_rewritten(op, tmp_path):
    report, _, decibels = compiled(with_function(op), tmp_path, "google-edge-tpu")
    assert report["vendor"]["fits"] and decibels > 20
    assert any("rewrites" in row for row in report["layers"])


def test_a_padded_maximum_after_a_relu_stays_on_the_edge_tpu(tmp_path):
    n = Net()
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    n.output(n.conv(n.add("MaxPool", n.conv(n.x, 3, 8), **window), 8, 8))
    report, path, decibels = compiled(n, tmp_path, "google-edge-tpu")
    assert "PAD" in tflite_builder.operator_names(path.read_bytes())
    assert report["vendor"]["fits"] and decibels > 25


def test_float16_ports_do_not_cost_the_edge_tpu_its_partition(tmp_path):
    m = Model()
    m.output(
        m.add("Conv", m.input(np.ones((1, 3, 8, 8), np.float16)), np.float16(m.floats(4, 3, 3, 3)))
    )
    report = inspect(m.save(tmp_path), "google-edge-tpu")
    assert report["vendor"]["fits"] and report["vendor"]["coverage"] == 1
    assert "it converts an input or an output" in on_cpu(report)["CAST"]


def test_a_layer_that_the_npu_has_only_in_floats_stays_so(tmp_path):
    report, path, _ = compiled(with_function("ReduceSum", [3]), tmp_path, "android-nnapi")
    assert "SUM" in tflite_builder.operator_names(path.read_bytes())
    assert report["vendor"]["fits"]
    assert '"ReduceSum1" = { activations = "float32"' in (path.parent / "recipe.toml").read_text()


def test_a_toolchain_without_fallback_is_said_to_refuse(tmp_path):
    report = inspect(with_function("Tan").save(tmp_path), "huawei-ascend")
    assert report["vendor"]["refused"] and "has no Tan" in on_cpu(report)["Tan"]
    assert any("refuse" in warning for warning in report["warnings"])


def test_a_toolchain_without_fallback_must_convert_the_ports_too(save):
    report = inspect(save(networks.mobile(size=16)), "huawei-ascend")
    assert report["vendor"]["refused"] and not report["vendor"]["fits"]
    assert any("has no DequantizeLinear" in reason for reason in on_cpu(report).values())


def test_an_integer_model_keeps_its_results_for_a_tflite_toolchain(save, tmp_path):
    case = networks.mobile(size=16)
    report = cli.compile_model(save(case), "google-edge-tpu", tmp_path / "out")
    written = (tmp_path / "out" / "model.tflite").read_bytes()
    wanted = tflite_builder.reference(case.model, case.inputs)
    tflite_builder.assert_same(tflite_builder.reference(written, case.inputs), wanted)
    assert report["cpu_ops"] == 0


def test_quantize_and_optimize_write_the_toolchains_format(tmp_path):
    trial = Trial(with_function("HardSwish"), tmp_path, count=16)
    target = ("--target", "google-edge-tpu")
    assert trial.sqnr(*target, name="out.tflite") > 20
    awkward = tmp_path / "it's $(a) file.tflite"
    report = json.loads(cli.call("optimize", trial.model, *target, "-o", awkward, "--json"))
    assert shlex.split(report["vendor"]["next_command"])[-1] == str(awkward)
    assert "HARD_SWISH" not in tflite_builder.operator_names(awkward.read_bytes())
    assert sqnr(trial.wanted, results(awkward, trial.others)) > 90
    message = cli.refusal(2, "optimize", trial.model, *target, "-o", tmp_path / "out.onnx")
    assert "end the name in .tflite" in message


def test_only_integer_schemes_need_samples(tmp_path):
    model = quantised.classifier().save(tmp_path)
    command = ("compile", model, "--target", "qualcomm-hexagon", "-o", tmp_path / "none")
    assert "--calib" in cli.refusal(2, *command)
    assert not (tmp_path / "none").exists()
    report = cli.compile_model(model, "apple-ane", tmp_path / "out")
    assert "nothing checks" in report["warnings"][0] and "quantisation" not in report


@pytest.mark.parametrize("activations", ["uint8", "float16", "float32"])
def test_a_package_runs_as_it_was_compiled(activations, tmp_path):
    flags = ("--activations", activations)
    report, path, _ = compiled(quantised.classifier(), tmp_path, "qualcomm-hexagon", *flags)
    package, samples = path.with_suffix(".tgx"), tmp_path / "others.npy"
    cli.call("run", package, "--input", samples, "-o", tmp_path / "out.npz")
    [found] = np.load(tmp_path / "out.npz").values()
    assert sqnr(results(path, np.load(samples)), found) > 35
    reopened = json.loads(cli.call("inspect", package, "--json"))
    assert reopened["layers"] == report["layers"] and not reopened["warnings"]


def weight_scales(path):
    """By operator, the most scales that the weights of one have."""
    interpreter = tflite_builder.load(path.read_bytes())
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    found = {}
    for op in interpreter._get_ops_details():
        if op["op_name"].endswith(("CONV_2D", "FULLY_CONNECTED")):
            count = len(tensors[op["inputs"][1]]["quantization_parameters"]["scales"])
            found[op["op_name"]] = max(count, found.get(op["op_name"], 0))
    return found


def test_nnapi_gets_no_dense_layer_with_a_scale_for_each_channel(tmp_path):
    report, path, quality = compiled(quantised.classifier(), tmp_path, "android-nnapi")
    assert report["cpu_ops"] == 0 and quality > 25
    assert "FULLY_CONNECTED" not in weight_scales(path) and weight_scales(path)["CONV_2D"] > 1
    trial = Trial(quantised.classifier(), tmp_path, count=16)
    theirs = by_onnx_runtime(trial, per_channel=True)
    cli.compile_model(theirs, "android-nnapi", path.parent)
    assert "FULLY_CONNECTED" not in weight_scales(path)
    assert sqnr(results(theirs, trial.others), results(path, trial.others)) > 35
    trial.quantize(name="int8.tflite")
    assert weight_scales(trial.path)["FULLY_CONNECTED"] > 1
    cli.compile_model(trial.path, "android-nnapi", path.parent)
    assert "FULLY_CONNECTED" not in weight_scales(path)
    np.testing.assert_array_equal(results(path, trial.others), trial.found)


def test_nor_does_it_within_a_transformer(tmp_path):
    _, path, _ = compiled(quantised.transformer(), tmp_path, "android-nnapi")
    assert "FULLY_CONNECTED" not in weight_scales(path)


def test_mediatek_gets_one_scale_for_all_weights_of_a_layer(tmp_path):
    _, path, quality = compiled(quantised.classifier(), tmp_path, "mediatek-apu")
    assert set(weight_scales(path).values()) == {1} and quality > 25


def test_nnapi_leaves_what_its_delegate_refuses(tmp_path):
    n = Net()
    x = n.conv(n.conv(n.x, 3, 8), 8, 8, groups=2)
    picked = n.add("Gather", x, n.input(np.array(1, np.int32)), axis=2)
    n.output([picked, n.add("ReduceMean", x, keepdims=0)])
    rows = inspect(n.save(tmp_path), "android-nnapi")["layers"]
    reasons = {(row["op"], row.get("reason", "").split(";")[0]) for row in rows}
    assert reasons >= {
        ("CONV_2D", "a convolution must be plain or depthwise"),
        ("GATHER", "the index must have an axis"),
        ("MEAN", "the result must have an axis"),
    }


def test_there_is_no_program_to_profile(tmp_path):
    model = quantised.classifier().save(tmp_path)
    assert "`inspect`" in cli.refusal(2, "profile", model, "--target", "android-nnapi")


def test_targets_shows_each_field_with_its_source():
    listed = json.loads(cli.call("targets", "--json"))["targets"]
    assert {target["name"] for target in listed if target["vendor_profile"]} == set(PROFILES)
    shown = json.loads(cli.call("targets", "intel-npu", "--json"))["fields"]
    fields = {field["key"]: field for field in shown}
    bandwidth = fields["hardware.gigabytes_per_second"]
    assert bandwidth["value"] == "136" and not bandwidth["assumed"]
    assert fields["host.clock_mhz"]["assumed"]
    assert bandwidth["source"] in cli.call("targets", "intel-npu")
    assert "macs_per_array = 128" in cli.call("targets", "ethos-u55-128")
