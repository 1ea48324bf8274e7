"""Streaming conversion, against LiteRT on each whole window."""

import numpy as np
import pytest
import tflite_layers as ops
from plans import ALL_ON_NPU, U55
from quantised import Net, Trial
from tflite_builder import Builder, reference

import cli

WINDOW, BINS = 48, 4


def shape_of(b, x):
    b.finish(x)
    return tuple(b.graph.tensors[x.index].shape)


def random_network(seed):
    """Gives the case, the frames of a step, and how many first frames padding reaches."""
    b = Builder("int8", seed)
    x, hop, spoiled = b.input((1, WINDOW, BINS, 8)), int(b.rng.choice([1, 2])), 0
    for index in range(4):
        shape, kernel = shape_of(b, x), int(b.rng.integers(2, 5))
        choice = 0 if index == 0 else b.rng.integers(5)
        settings = {"kernel": (kernel, 1), "padding": ops.VALID}
        if index == 1 and hop == 2:
            x = ops.conv(b, x, shape, 8, stride=(2, 1), **settings)
        elif choice == 0:
            x = ops.conv(b, x, shape, 8, dilation=(int(b.rng.integers(1, 3)), 1), **settings)
        elif choice == 1:
            x = ops.depthwise(b, x, shape, **settings)
        elif choice == 2:
            x = ops.pool(b, "MAX_POOL_2D", x, shape, **settings)
        else:
            x = b.add("ADD", [x, ops.conv(b, x, shape, 8, 3)], b.result(), "Add")
            spoiled += 1
    return b.finish(x), hop, spoiled


@pytest.mark.parametrize("seed", range(16))
def test_results_are_those_of_the_whole_window(seed, save, tmp_path):
    case, hop, spoiled = random_network(seed)
    frames = np.random.default_rng(seed).integers(-128, 128, (WINDOW + 6 * hop, BINS, 8), np.int8)
    windows = [frames[None, start : start + WINDOW] for start in range(0, 7 * hop, hop)]
    expected = np.stack([[*reference(case.model, {"in0": x}).values()][0] for x in windows])
    steps, flag = {"in0": frames.reshape(-1, 1, hop, BINS, 8)}, f"in0=1x{hop}x{BINS}x8"
    target = cli.some_npu(seed, cli.NPUS + cli.U85S)
    report = cli.compile_model(save(case), target, tmp_path / "out", "--stream", flag, *ALL_ON_NPU)
    assert report["cpu_ops"] == 0
    for command in [(save(case), "--stream", flag), (tmp_path / "out/model.tgx", "--keep-state")]:
        [found] = cli.run(command[0], steps, *command[1:]).values()
        np.testing.assert_array_equal(found[-7:, :, spoiled:], expected[:, :, spoiled:])


def test_sound_may_be_cut_into_frames_by_a_reshape(save):
    b = Builder("int8")
    sound = b.input((1, 320))
    x = b.add("RESHAPE", [sound, [1, 20, 1, 16]], b.like(sound))
    case = b.finish(ops.conv(b, x, (1, 20, 1, 16), kernel=(3, 1), padding=ops.VALID))
    steps = {"in0": case.inputs["in0"].reshape(10, 1, 32)}
    [found] = cli.run(save(case), steps, "--stream", "in0=1x32").values()
    np.testing.assert_array_equal(found[-1], *reference(case.model, case.inputs).values())


@pytest.mark.parametrize("hop", [2, 3])
def test_whole_windows_serve_as_samples_and_short_sequences_do_not(hop, tmp_path):
    n = Net((1, 8, 4, 20))
    y = n.add("Conv", n.x, n.normal(8, 8, 1, 3))
    trial = Trial(n.output(n.add("ReduceSum", n.add("Relu", y), [3])), tmp_path)
    flag, out = ("--stream", f"in0=1x8x4x{hop}"), tmp_path / "out"
    [found] = cli.run(trial.model, {"in0": trial.others}, *flag).values()
    np.testing.assert_allclose(found[:, -1].ravel(), trial.wanted.ravel(), rtol=1e-4, atol=1e-4)
    cli.call(*trial.command("compile", "--target", U55, "-o", out, *flag))
    np.save(trial.calibration, n.normal(9, 5, 8, 4, hop))
    message = cli.refusal(2, *trial.command("compile", "--target", U55, "-o", out, *flag))
    assert "longest sequence has 5 steps" in message


def test_the_layer_that_prevents_it_is_named(save, tmp_path):
    b = Builder("int8")
    x = ops.conv(b, shape=(1, WINDOW, BINS, 8), stride=2)
    command = ("compile", save(b.finish(x)), "--target", U55, "-o", tmp_path / "out")
    message = cli.refusal(3, *command, "--stream", f"in0=1x1x{BINS}x8")
    assert x.name in message and "stride of 2" in message
    assert "fewer frames in one axis" in cli.refusal(2, *command, "--stream", "in0=1x2x2x8")
    assert "padding before the window" in cli.attempt(
        *command[:1], save(b.finish(ops.conv(b, x, (1, 24, 2, 12)))), *command[2:],
        "--stream", f"in0=1x2x{BINS}x8",
    ).stderr  # fmt: skip
