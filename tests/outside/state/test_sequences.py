"""Sequences of samples, with the state fed back, and sound files."""

import json
import wave

import numpy as np
import onnxruntime
import pytest
from plans import U55
from quantised import Net, sqnr

import cli

PAIR = ("--state", "in1=Add5:0")


def integrator(folder):
    """Its state grows over a sequence to many times what one step gives."""
    n = Net((1, 16))
    state = n.input((1, 16))
    step = n.add("Relu", n.dense(n.add("Abs", n.x), 16, 16))
    after = n.add("Add", n.add("Tanh", step), n.add("Mul", state, 0.9))
    return n.output([n.dense(after, 16, 4), after]).save(folder)


def fed_back(model, sequence):
    session, state, found = onnxruntime.InferenceSession(model), np.zeros((1, 16), "f4"), []
    for x in sequence:
        y, state = session.run(None, {"in0": x, "in1": state})
        found.append(y)
    return np.stack(found)


def sequences(path, *counts, seed=0):
    made = np.float32(np.random.default_rng(seed).normal(size=(*counts, 1, 16)))
    np.save(path, made)
    return made


@pytest.mark.parametrize("counts", [(200,), (8, 30)])
def test_calibration_sees_what_builds_up_and_the_figure_is_honest(counts, tmp_path):
    model, out = integrator(tmp_path), tmp_path / "out"
    sequences(tmp_path / "calib.npy", *counts)
    others = sequences(tmp_path / "others.npy", 60, seed=1)
    flags = (*PAIR, "--calib", tmp_path / "calib.npy", "--validate", tmp_path / "others.npy")
    report = cli.compile_model(model, U55, out, *flags)
    assert (report["npu_calls"], report["cpu_ops"]) == (1, 0)
    [found] = cli.run(out / "model.tgx", {"in0": others}, "--keep-state").values()
    measured = sqnr(fed_back(model, others), found)
    assert measured > 24
    assert report["quantisation"]["outputs"][0]["sqnr_db"] == pytest.approx(measured, abs=0.5)


def test_a_budget_and_diagnose_follow_the_state(tmp_path):
    model, out = integrator(tmp_path), tmp_path / "out"
    calibration = sequences(tmp_path / "calib.npy", 8, 30)
    flags = (*PAIR, "--calib", tmp_path / "calib.npy")
    cli.compile_model(model, "cpu", out, *flags, "--min-sqnr", 42)
    [found] = cli.run(out / "model.tgx", {"in0": calibration[0]}, "--keep-state").values()
    assert sqnr(fed_back(model, calibration[0]), found) > 40
    assert json.loads(cli.call("diagnose", model, *flags, "--json"))["layers"]


def test_each_sequence_starts_afresh(tmp_path):
    model = integrator(tmp_path)
    given = sequences(tmp_path / "x.npy", 3, 5)
    [found] = cli.run(model, {"in0": given}, *PAIR).values()
    expected = np.stack([fed_back(model, sequence) for sequence in given])
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-5)


def test_an_evident_pair_is_suggested(tmp_path):
    n = Net((1, 16))
    state = n.input((1, 6))
    after = n.add("Tanh", n.add("Add", n.dense(n.x, 16, 6), state))
    n.output([n.dense(after, 6, 4), after])
    n.inputs[1].name = n.nodes[1].input[1] = "state_in"
    n.outputs[1] = n.nodes[2].output[0] = n.nodes[3].input[0] = "state_out"
    done = cli.attempt("compile", n.save(tmp_path), "--target", "cpu", "-o", tmp_path / "out")
    assert "--state state_in=state_out" in done.stderr


def write_wav(path, numbers, rate=16000, width=2):
    """`numbers` is [time, channels], with full scale at 1."""
    whole = np.int32(numbers * 2.0**31).view(np.uint8).reshape(-1, 4)[:, 4 - width :]
    with wave.open(str(path), "wb") as file:
        file.setparams((numbers.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes((whole ^ 128 if width == 1 else whole).tobytes())


@pytest.fixture
def echo(tmp_path):
    n = Net((1, 16))
    return n.output(n.add("Neg", n.add("Neg", n.x))).save(tmp_path)


@pytest.mark.parametrize(("width", "channels"), [(1, 1), (2, 1), (2, 2), (3, 2), (4, 1)])
def test_sound_is_cut_into_frames(width, channels, echo, tmp_path):
    sound = np.random.default_rng(0).integers(-128, 128, (50, channels)) / 128
    write_wav(tmp_path / "a.wav", sound, width=width)
    cli.call("run", echo, "--input", tmp_path / "a.wav", "-o", tmp_path / "out.npz")
    [found] = np.load(tmp_path / "out.npz").values()
    np.testing.assert_array_equal(found.ravel(), sound.mean(1)[:48])


def test_each_sound_file_is_a_sequence(tmp_path):
    model, folder = integrator(tmp_path), tmp_path / "sounds"
    folder.mkdir()
    sounds = [np.random.default_rng(n).integers(-128, 128, (16 * n, 1)) / 128 for n in (3, 5)]
    for name, sound in zip("ab", sounds, strict=True):
        write_wav(folder / f"{name}.wav", sound)
    cli.call("run", model, *PAIR, "--input", folder, "-o", tmp_path / "out.npz")
    expected = [fed_back(model, np.float32(sound).reshape(-1, 1, 16)) for sound in sounds]
    for found, wanted in zip(np.load(tmp_path / "out.npz").values(), expected, strict=True):
        np.testing.assert_allclose(found.reshape(wanted.shape), wanted, atol=1e-5)


def test_bad_sound_files_are_named(echo, tmp_path):
    folder = tmp_path / "sounds"
    folder.mkdir()
    write_wav(folder / "a.wav", np.zeros((32, 1)))
    write_wav(folder / "b.wav", np.zeros((32, 1)), rate=8000)
    message = cli.refusal(2, "run", echo, "--input", folder, "-o", tmp_path / "out.npz")
    assert "b.wav" in message and "8000" in message
    (folder / "b.wav").write_bytes((folder / "a.wav").read_bytes()[:30])
    assert "b.wav" in cli.refusal(2, "run", echo, "--input", folder, "-o", tmp_path / "out.npz")
