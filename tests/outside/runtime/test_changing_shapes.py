"""What speech and diffusion models need: shapes that the data decides, noise and timesteps."""

import json

import numpy as np
import onnx
import pytest
from onnx_builder import Model, assert_same
from open_models import sqnr, synthesiser

import cli


def test_a_computed_value_decides_a_shape(tmp_path):
    for durations in ([0, 1], [2, 0.5]):
        model = synthesiser(durations)
        assert_same(cli.run(model.save(tmp_path), model.feeds), model.expected())
    np.save(tmp_path / "two.npy", np.zeros((2, 100), np.float32))
    command = ("run", tmp_path / "model.onnx", "--input", tmp_path / "two.npy")
    assert "use a session" in cli.refusal(3, *command, "-o", tmp_path / "out.npz")


@pytest.mark.parametrize("seed", range(3))
def test_values_that_a_mask_picks_go_back_to_their_places(tmp_path, seed):
    """This is how PyTorch exports `y[mask] = f(x[mask])`, for a mask and for its negation."""
    model = Model()
    x = y = model.input(np.random.default_rng(seed).standard_normal((2, 9), np.float32))
    inside = model.add("Greater", x, 0.2)
    for mask, function in ((inside, "Exp"), (model.add("Not", inside), "Sin")):
        places = model.add("Transpose", model.add("NonZero", mask))
        y = model.add("ScatterND", y, places, model.add(function, model.add("GatherND", x, places)))
    assert_same(cli.run(model.output(y).save(tmp_path), model.feeds), model.expected())


@pytest.mark.parametrize(
    ("op", "attributes", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniformLike", {"low": -1.0, "high": 5.0}, 2, 3**0.5),
    ],
)
def test_noise_has_its_distribution_and_follows_the_inputs(
    tmp_path, op, attributes, mean, deviation
):
    model = Model()
    x = model.input((1, 20000))
    path = model.output([model.add(op, x, **attributes) for _ in range(2)]).save(tmp_path)
    first, second = (it.ravel() for it in cli.run(path, model.feeds).values())
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.05)
    again, other = (cli.run(path, {x: model.feeds[x] + it})[model.outputs[0]] for it in (0, 1))
    np.testing.assert_array_equal(again.ravel(), first)
    for unrelated in (second, other.ravel(), np.roll(first, 1)):
        assert abs(np.corrcoef(first, unrelated)[0, 1]) < 0.03


@pytest.mark.parametrize("length", [1, 7, 40])
def test_one_query_attends_to_keys_that_lie_in_rows(tmp_path, length):
    model = Model()
    query, keys, values = (model.input((2, 3, n, 21)) for n in (1, length, length))
    scores = model.add("MatMul", query, model.add("Transpose", keys, perm=[0, 1, 3, 2]))
    shares = model.add("Softmax", model.add("Add", scores, model.input((2, 1, 1, length))))
    path = model.output(model.add("MatMul", shares, values)).save(tmp_path)
    assert_same(cli.run(path, model.feeds), model.expected())


def test_a_diffusion_model_is_judged_by_its_worst_timestep(tmp_path):
    model = Model()
    x, timestep = model.input((1, 32)), model.input((1,))
    y = model.add("Mul", model.add("MatMul", x, model.floats(32, 32)), timestep)
    path = model.output(y).save(tmp_path)
    steps = np.tile(np.float32([1, 0.25]), 20)[:, None]
    samples = {x: model.floats(40, 32), timestep: steps}
    np.savez(tmp_path / "samples.npz", **samples)
    flags = ("--calib", tmp_path / "samples.npz", "--validate", tmp_path / "samples.npz")
    told = json.loads(cli.call("quantize", path, *flags, "-o", tmp_path / "q.onnx", "--json"))
    onnx.checker.check_model(tmp_path / "q.onnx")
    wanted, found = (cli.run(it, samples)[y] for it in (path, tmp_path / "q.onnx"))
    power, noise = ((it**2).reshape(20, 2, 32).sum((0, 2)) for it in (wanted, wanted - found))
    loud, quiet = 10 * np.log10(power / noise)
    assert loud > quiet + 3
    by_timestep = {it["timestep"]: it["sqnr_db"] for it in told["quantisation"]["timesteps"]}
    assert by_timestep == pytest.approx({1: loud, 0.25: quiet}, abs=0.1)
    assert told["quantisation"]["outputs"][0]["sqnr_db"] == pytest.approx(quiet, abs=0.1)


def test_the_angles_of_a_timesteps_embedding_stay_in_float(tmp_path):
    model = Model()
    angles = model.add("Mul", model.input((1, 1)), np.logspace(0, -4, 32, dtype=np.float32))
    both = model.add("Concat", model.add("Sin", angles), model.add("Cos", angles), axis=1)
    y = model.add("MatMul", both, model.floats(64, 16))
    path, samples = (
        model.output(y).save(tmp_path),
        {"in0": np.arange(1, 999, 7, dtype=np.float32)[:, None]},
    )
    np.savez(tmp_path / "samples.npz", **samples)
    cli.call(
        "quantize", path, "--calib", tmp_path / "samples.npz", "--plain", "-o", tmp_path / "q.onnx"
    )
    assert sqnr(*(cli.run(it, samples)[y] for it in (path, tmp_path / "q.onnx"))) > 30
