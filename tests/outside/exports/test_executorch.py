"""`compile --runtime executorch`, and the commands on its file. tests/pytorch holds both against
ExecuTorch itself."""

import json
import re

import networks
import numpy as np
import pytest
from board_logs import counters, runner_log
from onnx_builder import Model

import cli

RUNTIME = ("--runtime", "executorch")


def conv(model, x, inputs, outputs, kernel=3, **attributes):
    weights = model.floats(outputs, inputs, kernel, kernel) / (inputs * kernel)
    return model.add(
        "Conv", x, weights, model.floats(outputs), pads=[kernel // 2] * 4, **attributes
    )


def residual():
    """Its skip connection lasts over the layer Conv2."""
    model = Model()
    skip = model.add("Relu", conv(model, model.input((1, 3, 24, 24)), 3, 32))
    y = conv(model, conv(model, skip, 32, 48), 48, 32)
    return model.output(conv(model, model.add("Add", skip, y), 32, 8, strides=[2, 2]))


def compiled(model, folder, target, *flags):
    np.savez(folder / "calib.npz", **model.feeds)
    arguments = (model.save(folder), target, folder / "out", "--calib", folder / "calib.npz")
    return cli.compile_model(*arguments, *RUNTIME, *flags)


def macros(folder):
    found = re.findall(r"#define MODEL_(\w+)_BYTES (\d+)", (folder / "out/model.h").read_text())
    return {name: int(number) for name, number in found}


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
@pytest.mark.parametrize(("flags", "calls"), [((), 1), (("--on-cpu", "Conv2"), 2)])
def test_the_file_takes_and_gives_what_the_model_does(target, flags, calls, tmp_path):
    model = residual()
    report = compiled(model, tmp_path, target, *flags)
    assert report["npu_calls"] == calls
    found = cli.run(tmp_path / "out/model.pte", model.feeds)
    np.testing.assert_equal(found, cli.run(tmp_path / "out/model.tgx", model.feeds))
    for name, wanted in model.expected().items():
        assert found[name].dtype == np.float32
        assert np.linalg.norm(found[name] - wanted) < 0.03 * np.linalg.norm(wanted)
    read = json.loads(cli.call("inspect", tmp_path / "out/model.pte", "--json"))
    for figure in ("sram_bytes", "arena_bytes", "constant_bytes"):
        assert read[figure] == report[figure]
    assert "Conv3" in [layer["name"] for layer in read["layers"]]


def test_each_call_carries_only_its_own_weights(tmp_path):
    model = residual()
    whole = compiled(model, tmp_path, "ethos-u55-128")["constant_bytes"]
    parted = compiled(model, tmp_path, "ethos-u55-128", "--on-cpu", "Conv2")["constant_bytes"]
    assert parted < 0.8 * whole


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u85-256"])
def test_sram_caps_what_the_firmware_reserves(target, tmp_path):
    cap = compiled(residual(), tmp_path, target)["sram_bytes"] * 9 // 10
    report = compiled(residual(), tmp_path, target, "--sram", cap)
    pools = macros(tmp_path)
    shared = pools["METHOD_ALLOCATOR"] + pools["TEMP_ALLOCATOR"]
    assert (pools["FAST_SCRATCH"] > 0) == ("u85" in target)
    assert (pools["FAST_SCRATCH"] or shared) == report["sram_bytes"] <= cap


def test_a_cap_below_the_float_input_is_not_met(tmp_path):
    model = residual()
    compiled(model, tmp_path, "ethos-u55-128")
    flags = ("--calib", tmp_path / "calib.npz", "--sram", model.feeds["in0"].nbytes, *RUNTIME)
    source = (tmp_path / "model.onnx", "--target", "ethos-u55-128", "-o", tmp_path / "small")
    assert "ExecuTorch" in cli.refusal(1, "compile", *source, *flags)


def test_an_integer_model_keeps_its_integers(save, tmp_path):
    case = networks.mobile()
    cli.compile_model(save(case), "ethos-u55-64", tmp_path / "out", *RUNTIME)
    wanted = cli.run(save(case), case.inputs)
    np.testing.assert_equal(cli.run(tmp_path / "out/model.pte", case.inputs), wanted)


def test_a_layer_without_a_kernel_is_named(tmp_path):
    model = Model()
    y = conv(model, model.input((1, 3, 8, 8)), 3, 8)
    model.output(model.add("TopK", y, [2], outputs=2))
    np.savez(tmp_path / "calib.npz", **model.feeds)
    flags = ("--target", "ethos-u55-128", "--calib", tmp_path / "calib.npz", *RUNTIME)
    message = cli.refusal(3, "compile", model.save(tmp_path), "-o", tmp_path / "out", *flags)
    assert "layer 'TopK1': TopK is not written as ExecuTorch's operators" in message
    assert not (tmp_path / "out/model.pte").exists()


def test_floats_are_quantised_with_the_reciprocal_of_the_scale(tmp_path):
    scale, model = np.float32(0.037), Model()
    x = (np.arange(-120, 120, dtype=np.float32) + 0.5) * scale
    wanted = np.rint(x * (1 / scale))
    assert (wanted != np.rint(x / scale)).any()
    encoding = (scale, np.int8(0))
    y = model.add("QuantizeLinear", model.input(x[None]), *encoding)
    y = model.add("Neg", model.add("DequantizeLinear", y, *encoding))
    model.output(
        model.add("DequantizeLinear", model.add("QuantizeLinear", y, *encoding), *encoding)
    )
    cli.compile_model(model.save(tmp_path), "ethos-u55-128", tmp_path / "out", *RUNTIME)
    for name in ("model.pte", "model.tgx"):
        (found,) = cli.run(tmp_path / "out" / name, model.feeds).values()
        np.testing.assert_equal(found[0], -wanted * scale)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("executorch")
    compiled(residual(), made, "ethos-u85-256")
    return made


def test_profile_and_qualify_take_the_file(folder, tmp_path):
    file, package = folder / "out/model.pte", folder / "out/model.tgx"
    figures = [json.loads(cli.call("profile", path, "--json")) for path in (file, package)]
    assert figures[0]["npu_cycles"] == figures[1]["npu_cycles"] > 0
    source = ("--source", folder / "model.onnx", "--calib", folder / "calib.npz")
    assert "bit for bit" in cli.call("qualify", file, "-o", tmp_path, *source)


def test_a_runners_log_is_held_against_the_file(folder, tmp_path):
    file, counted = folder / "out/model.pte", counters(folder / "out/model.tgx")
    (tmp_path / "board.log").write_text(runner_log(counted))
    text = cli.call("profile", file, "--observed", tmp_path / "board.log")
    assert f"{counted['NPU_ACTIVE']:,}" in text and "measured" in text


def test_the_file_is_for_its_runtime_and_its_memories(folder):
    file = folder / "out/model.pte"
    assert "only with --runtime executorch" in cli.refusal(2, "inspect", file, "--runtime", "c")
    shared = (
        "--input",
        folder / "calib.npz",
        "--target",
        "alif-ensemble-e8",
        "-o",
        folder / "o.npz",
    )
    assert "dedicated fast memory" in cli.refusal(1, "run", file, *shared)


def with_small_scratch(file):
    at = file.rindex(b"scratch_size") + 32
    return file[:at] + bytes([16, 0, 0, 0]) + file[at + 4 :]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        (lambda file: file[:200], 2, "truncated or damaged"),
        (lambda file: file[:-16], 2, "a segment lies outside"),
        (lambda file: file.replace(b"weight_data", b"weight_date"), 2, "block 'weight_date'"),
        (with_small_scratch, 2, "outside its 16 bytes of scratch"),
        (lambda file: file.replace(b"EthosUBackend", b"VulkanBackend"), 3, "VulkanBackend"),
        (lambda file: file.replace(b"::dequantize_", b"::requantize_"), 3, "requantize_per_tensor"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_by_name(change, status, words, folder, tmp_path):
    (tmp_path / "odd.pte").write_bytes(change((folder / "out/model.pte").read_bytes()))
    message = cli.refusal(status, "inspect", tmp_path / "odd.pte")
    assert "odd.pte" in message and words in message


@pytest.mark.parametrize("flags", [(), ("--sram", "200K")])
def test_branches_are_refused(flags, tmp_path):
    net = networks.Exits(1)
    np.save(tmp_path / "calib.npy", net.pictures([1, 0, -1]))
    source = (net.save(tmp_path), "--target", "ethos-u55-128", "--calib", tmp_path / "calib.npy")
    message = cli.refusal(3, "compile", *source, "-o", tmp_path / "out", *RUNTIME, *flags)
    assert "layer 'If16': branches and loops are not written" in message
