"""The commands as a user meets them, on the example and on generated models."""

import json
import subprocess

import networks
import numpy as np
import pytest
import tflite_layers as ops
from tflite_builder import Builder, assert_same, reference

import cli

EXAMPLE = cli.ROOT / "examples/digits"
TARGET = ("--target", "ethos-u55-128")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    out = tmp_path_factory.mktemp("digits")
    calibration = ("--calib", EXAMPLE / "calibration.npy")
    return out, cli.compile_model(
        EXAMPLE / "model.onnx", "ethos-u55-128", out, *calibration, "--on-npu", "all"
    )


def test_a_float_model_runs_wholly_on_the_npu_and_keeps_its_accuracy(digits):
    out, report = digits
    assert (report["cpu_ops"], report["npu_calls"]) == (0, 1)
    assert report.items() < json.loads((out / "report.json").read_text()).items()
    images = {report["inputs"][0]["name"]: np.load(EXAMPLE / "test_images.npy")}
    labels = np.load(EXAMPLE / "test_labels.npy")

    def accuracy(path):
        [scores] = cli.run(path, images).values()
        return (scores.reshape(len(labels), -1).argmax(1) == labels).mean()

    assert accuracy(out / "model.tgx") >= accuracy(EXAMPLE / "model.onnx") - 0.0075 > 0.95


def test_the_boards_file_takes_channels_last_integers_with_the_reported_scales(digits):
    out, report = digits
    [given], [taken] = report["board_inputs"], report["board_outputs"]
    assert (given["dtype"], given["shape"]) == ("int8", [1, 8, 8, 1])
    images = np.load(EXAMPLE / "test_images.npy")[:20].reshape(-1, 1, 8, 8).astype(np.float32)
    scaled = images.transpose(0, 2, 3, 1) / np.float32(given["scale"])
    stored = np.clip(np.floor(scaled + 0.5) + given["zero_point"], -128, 127).astype(np.int8)
    found = cli.run(out / "model.tflite", {given["name"]: stored})[taken["name"]]
    expected = cli.run(out / "model.tgx", {given["name"]: images})[taken["name"]]
    np.testing.assert_allclose((found.astype(int) - taken["zero_point"]) * taken["scale"], expected)


def test_inspect_knows_the_layers_of_a_compiled_file(digits):
    out, report = digits
    for name in ("model.tflite", "model.tgx"):
        found = json.loads(cli.call("inspect", out / name, "--json"))
        assert (found["target"], found["cpu_ops"]) == ("ethos-u55-128", 0)
        assert found["arena_bytes"] == report["arena_bytes"]
        names = {layer["name"] for layer in found["layers"]}
        assert {layer["name"] for layer in report["layers"] if layer["op"] == "Conv"} <= names


def test_bench_and_targets(digits):
    timing = json.loads(cli.call("bench", digits[0] / "model.tgx", "--threads", 1, "--json"))
    assert timing["simulated"] and timing["min_ms"] <= timing["median_ms"] <= timing["max_ms"]
    names = [target["name"] for target in json.loads(cli.call("targets", "--json"))["targets"]]
    assert {"cpu", *cli.NPUS} <= set(names)


def test_run_compiles_for_a_target_first(save):
    case = networks.with_cpu_island()
    assert_same(cli.run(save(case), case.inputs, *TARGET), reference(case.model, case.inputs))


def test_compiling_twice_gives_the_same_bytes(save, tmp_path):
    path = save(networks.mobile())
    for threads in "12":
        cli.compile_model(path, "ethos-u65-512", tmp_path / threads, "--threads", threads)
    for file in (tmp_path / "1").iterdir():
        assert file.read_bytes() == (tmp_path / "2" / file.name).read_bytes(), file.name


DUMP = r"""
#include <stdio.h>
#include "model.h"
enum { kTfLiteOk };
struct Resolver {
  int added = 0;
  int AddEthosU() { return added += 1, kTfLiteOk; }
  int AddAveragePool2D() { return added += 10, kTfLiteOk; }
} resolver;
int main() {
  if (!NET_ADD_OPERATORS(resolver) || resolver.added != 11 || NET_OPERATOR_COUNT != 2) return 1;
  if ((uintptr_t)net_data % 16 != 0 || NET_ARENA_BYTES <= NET_TENSOR_BYTES) return 2;
  fwrite(net_data, 1, NET_DATA_BYTES, stdout);
  fwrite(net_test_inputs[0], 1, net_inputs[0].bytes, stdout);
  fwrite(net_test_outputs[0], 1, net_outputs[0].bytes, stdout);
  fputs(net_outputs[0].name, stdout);
}
"""
HOSTILE = '*/ "\\ ??/\n<script>\x1b[2J größe'


def test_the_firmware_files_build_and_hold_the_model_and_a_true_self_test(save, tmp_path):
    case = networks.with_cpu_island(output_name=HOSTILE)
    terminal = cli.call("compile", save(case), *TARGET, "--prefix", "net", "-o", tmp_path)
    (tmp_path / "dump.cpp").write_text(DUMP)
    strict = ["-Wall", "-Wextra", "-Werror"]
    for command in (
        ["gcc", "-std=c99", "-pedantic", *strict, "-c", "model.c", "model_self_test.c"],
        ["g++", *strict, "dump.cpp", "model.o", "model_self_test.o"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    dump = subprocess.run(tmp_path / "a.out", capture_output=True, check=True).stdout
    model = (tmp_path / "model.tflite").read_bytes()
    [(name, example)] = case.inputs.items()
    given = np.frombuffer(dump, np.int8, example.size, len(model)).reshape(example.shape)
    expected = reference(case.model, {name: given})[HOSTILE]
    assert dump == model + given.tobytes() + expected.tobytes() + HOSTILE.encode()
    assert "größe" in terminal and "\x1b" not in terminal


def test_an_operator_that_tflite_micro_lacks_is_reported(save, tmp_path):
    b = Builder("int8")
    x = ops.conv(b)
    case = b.finish(b.add("WHERE", [x], b.result(dtype="int64")))
    command = ("compile", save(case), *TARGET, "-o", tmp_path)
    assert "TFLite Micro has no WHERE" in cli.refusal(3, *command)
    cli.call(*command, "--own-kernel", "WHERE")
    assert "MODEL_MISSING_OPERATORS 1" in (tmp_path / "model.h").read_text()


def test_wrong_usage_says_what_to_do_and_keeps_earlier_outputs(digits, tmp_path):
    out, _ = digits
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    model, images = EXAMPLE / "model.onnx", EXAMPLE / "test_images.npy"
    calibrated = (*TARGET, "--calib", images)
    cut = tmp_path / "cut.tgx"
    cut.write_bytes(before["model.tgx"][:-1])
    run_flags = ("--input", images, "-o", out / "results.npz")
    for words, command in [
        ("--calib", ("compile", model, *TARGET, "-o", out)),
        ("ethos-u55-128", ("compile", model, "--target", "ethos-u55-129", "-o", out)),
        ("256K", ("compile", model, *calibrated, "--sram", "lots", "-o", out)),
        ("1x3x48x192", ("compile", model, *calibrated, "--shape", "1x2", "-o", out)),
        ("identifier", ("compile", model, *calibrated, "--prefix", "a-b", "-o", out)),
        ("already compiled", ("compile", out / "model.tflite", *TARGET, "-o", tmp_path)),
        ("cut.tgx", ("run", cut, *run_flags)),
        ("missing.onnx", ("run", tmp_path / "missing.onnx", *run_flags)),
        ("cannot run", ("run", out / "model.tgx", "--target", "cpu", *run_flags)),
        ("an input", ("run", out / "model.tgx", "--input", images, "-o", out / "model.tgx")),
    ]:
        assert words in cli.refusal(2, *command), command
    other_npu = ("run", out / "model.tgx", "--target", "ethos-u55-256", *run_flags)
    assert "compiled for ethos-u55-128" in cli.refusal(1, *other_npu)
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before
