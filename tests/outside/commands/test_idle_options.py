"""An option that would have no effect is refused."""

import shlex

import numpy as np
import pytest
import quantised
from quantised import Trial

import cli

PLANNING = [
    "--sram 1M",
    "--arena 1M",
    "--flash 1M",
    "--optimize memory",
    "--on-cpu Relu1:0/int8",
    "--on-npu all",
    "--no-fusion",
    "--no-tiling",
    "--no-prefetch",
    "--no-in-place",
    "--force-barriers",
    "--fuse add",
    "--own-kernel POW",
]
RUN = "--input others.npy -o y.npz"
FLOAT = "model.onnx --calib calib.npy"
# The command, the option, and the reason.
CASES = [
    (f"quantize {FLOAT} -o q.onnx", "--group-size 8", "--weight-bits below 8"),
    *((f"run u55/model.tgx {RUN}", flag, "already compiled") for flag in PLANNING),
    *(("inspect int8.tflite", flag, "") for flag in PLANNING),
    *(("inspect int8.tflite --target google-edge-tpu", flag, "") for flag in PLANNING),
    ("profile u55/model.tflite", "--force-barriers", "already compiled"),
    ("disassemble u55/model.tflite", "--approximate", "already compiled"),
    ("inspect u55/model.tgx", "--calib calib.npy", "already compiled"),
    ("inspect u55/model.tgx", "--outputs Conv0:0", "already compiled"),
    ("inspect u55/model.tgx", "--signature main", "a package"),
    ("inspect u55/model.tgx", "--no-checks", "on `inspect`"),
    (f"run u55/model.tgx {RUN}", "--cache cache", "already compiled"),
    (f"run u55/model.tgx {RUN}", "--keep-state", "no state"),
    (f"run model.onnx {RUN}", "--cache cache", "nothing is compiled"),
    (f"run model.onnx {RUN}", "--cache-size 1M", "needs --cache"),
    (f"run model.onnx {RUN}", "--shuffle 1", "an NPU"),
    (f"run model.onnx {RUN}", "--no-checks", "an NPU"),
    (f"run model.onnx {RUN}", "--approximate", "an NPU"),
    (f"run int8.tflite {RUN}", "--calib calib.npy", "as it came"),
    ("qualify u55/model.tgx -o q", "--force-barriers", "already compiled"),
    ("qualify u55/model.tgx -o q", "--calib calib.npy", "already compiled"),
    ("compare int8.tflite --target cpu --target intel-npu", "--sram 1M", "an NPU"),
    ("bench int8.tflite --target hybrid", "--no-fallback", "needs --scenario"),
    ("bench int8.tflite --target hybrid", "--plan cool=Conv0", "needs --scenario"),
    ("inspect int8.tflite --target ethos-u55-128", "--no-banks", "no banks"),
    ("inspect int8.tflite --target ethos-u55-128", "--split space", "described NPUs"),
    ("inspect int8.tflite --target hybrid", "--split space", "one core"),
    ("inspect int8.tflite --target hybrid", "--own-kernel POW", "TFLite Micro"),
    ("inspect model.onnx --target hybrid", "--ranges kl", "needs --calib"),
    ("compile int8.tflite --target hybrid -o out", "--prefix net", "TFLite Micro"),
    ("compile int8.tflite --target cpu -o out", "--pareto", "an NPU"),
    ("compile int8.tflite --target cpu -o out", "--no-fallback", "an NPU"),
    ("compile int8.tflite --target hybrid -o out", "--metric top1", "needs samples"),
    ("compile int8.tflite --calib calib.npy --target hybrid -o out", "--plain", "keeps its scales"),
    ("quantize int8.tflite -o q.tflite", "--calib calib.npy", "as it came"),
    (f"quantize {FLOAT} --activations float16 -o q.onnx", "--weight-bits 4", "floats"),
    (f"compile {FLOAT} --target apple-ane -o out", "--scales symmetric", "floats"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    trial = Trial(quantised.classifier(), tmp_path_factory.mktemp("options"), count=4)
    trial.quantize(name="int8.tflite")
    cli.compile_model(trial.path, "ethos-u55-128", trial.folder / "u55")
    np.save(trial.validation, trial.others[:1])
    return trial.folder


@pytest.mark.parametrize(("command", "option", "reason"), CASES)
def test_it_is_refused_with_the_reason(command, option, reason, folder, monkeypatch):
    monkeypatch.chdir(folder)
    before = set(folder.iterdir())
    message = cli.refusal(2, *shlex.split(f"{command} {option}"))
    assert f"{option.split()[0]} has no effect" in message and reason in message
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("option", PLANNING)
def test_it_is_taken_where_it_has_an_effect(option, folder):
    cli.call("inspect", folder / "int8.tflite", "--target", "ethos-u55-128", *option.split())
