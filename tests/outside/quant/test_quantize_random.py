"""Random float graphs through `quantize` and `compile`: what must hold for every model."""

import json
import os

import numpy as np
import pytest
from quantised import Net, Trial, results, sqnr

import cli

ROWS, WIDTH = 6, 16
# Beyond this, a figure is that of float32's own rounding.
EXACT_DB = 70


def linear(n, x):
    product = n.add("MatMul", x, n.normal(WIDTH, WIDTH, size=WIDTH**-0.5))
    return n.add("Add", product, n.normal(WIDTH, size=0.1))


def some_axis(n):
    return [int(n.random.integers(1, 3))]


def rms_norm(n, x):
    mean = n.add("ReduceMean", n.add("Pow", x, 2.0), some_axis(n))
    return n.add("Mul", x, n.add("Reciprocal", n.add("Sqrt", n.add("Add", mean, 1e-5))))


def l2_norm(n, x):
    return n.add("Div", x, n.add("Max", n.add("ReduceL2", x, some_axis(n)), 1e-6))


def division(n, x):
    return n.add("Div", x, n.add("Add", n.add("Abs", linear(n, x)), 0.25))


def log_power(n, x):
    return n.add("Log", n.add("Add", n.add("Mul", x, x), 1e-2))


BLOCKS = [
    rms_norm,
    l2_norm,
    division,
    log_power,
    lambda n, x: n.add("LayerNormalization", x, 1 + n.normal(WIDTH, size=0.2), n.normal(WIDTH)),
    lambda n, x: n.add("InstanceNormalization", x, 1 + n.normal(ROWS, size=0.2), n.normal(ROWS)),
    lambda n, x: n.add("Gather", x, n.random.permutation(WIDTH), axis=2),
    lambda n, x: n.add("Add", x, linear(n, n.add("Relu", linear(n, x)))),
    lambda n, x: n.add("Mul", x, n.add("Sigmoid", linear(n, x))),
    lambda n, x: n.add("Tanh", linear(n, x)),
    lambda n, x: n.add("Softmax", linear(n, x)),
]


class RandomNet(Net):
    def __init__(self, seed):
        super().__init__((1, ROWS, WIDTH), seed)
        self.tails = seed % 3
        x = linear(self, self.x)
        for index in [seed % len(BLOCKS), *self.random.integers(len(BLOCKS), size=2)]:
            x = BLOCKS[index](self, x)
        self.output(linear(self, x))

    def samples(self, count, seed):
        """Normal, with heavy tails, or with rows of very different sizes."""
        random, shape = np.random.default_rng(seed), (count, *self.shape)
        numbers = random.standard_t(3, shape) if self.tails == 1 else random.normal(size=shape)
        if self.tails == 2:
            numbers *= random.lognormal(0, 1, (count, 1, ROWS, 1))
        return numbers.astype(np.float32)


def reported_and_measured(trial, form, *flags):
    if form == "npu":
        out = trial.folder / "out"
        given = ("--calib", trial.calibration, "--validate", trial.validation)
        report = cli.compile_model(trial.model, "ethos-u55-128", out, *given, *flags)
        [found] = cli.run(out / "model.tgx", {"in0": trial.others}).values()
    else:
        path = trial.folder / f"out.{form}"
        command = trial.command("quantize", "--validate", trial.validation, "-o", path, "--json")
        report = json.loads(cli.call(*command, *flags))
        found = results(path, trial.others)
    measured = sqnr(trial.wanted, found.reshape(trial.wanted.shape))
    return min(report["quantisation"]["outputs"][0]["sqnr_db"], EXACT_DB), min(measured, EXACT_DB)


@pytest.mark.parametrize("form", ["onnx", "tflite", "npu"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORGLASS_SEEDS", 22))))
def test_the_default_runs_is_reported_truly_and_is_not_below_plain(tmp_path, seed, form):
    trial = Trial(RandomNet(seed), tmp_path, count=32)
    reported, measured = reported_and_measured(trial, form)
    assert reported == pytest.approx(measured, abs=2)
    assert measured > reported_and_measured(trial, form, "--plain")[1] - 1
    assert measured > 10
