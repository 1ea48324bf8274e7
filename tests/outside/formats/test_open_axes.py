"""Written ONNX files keep their source's open axes. ONNX Runtime runs both at new shapes."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_builder import Model
from open_models import sqnr

import cli


def extent(model, x, axis):
    return model.add("Gather", model.add("Shape", x), [axis])


def segmenter(pool=None):
    model = Model()
    x = model.input((1, 3, 20, 24), ["batch", 3, "height", "width"])
    y = model.add("Conv", x, model.floats(8, 3, 3, 3) / 4, pads=[1] * 4, strides=[2, 2])
    y = model.add(
        "MaxPool", model.add("Relu", y), kernel_shape=[2, 2], strides=[2, 2], **pool or {}
    )
    y = model.add("Conv", y, model.floats(4, 8, 1, 1) / 4)
    mask = model.add("Resize", y, "", [1.0, 1, 2, 2], mode="nearest")
    return model.output([mask, model.add("Flatten", model.add("GlobalAveragePool", y))])


def encoder():
    """It has a table of 100 positions, a class token, and two heads of attention."""
    model = Model()
    x = model.input((1, 12, 16), ["batch", "length", 16])
    table = model.add("Slice", model.floats(1, 100, 16), [0], extent(model, x, 1), [1])
    size = model.add("Concat", extent(model, x, 0), [1, 16], axis=0)
    token = model.add("Expand", model.floats(1, 1, 16), size)
    x = model.add("Concat", token, model.add("Add", x, table), axis=1)
    q = model.add("Reshape", model.add("MatMul", x, model.floats(16, 16) / 16), [0, 0, 2, 8])
    keys, q = (model.add("Transpose", q, perm=order) for order in ([0, 2, 3, 1], [0, 2, 1, 3]))
    y = model.add("MatMul", model.add("Softmax", model.add("MatMul", q, keys)), q)
    y = model.add("Reshape", model.add("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, 16])
    y = model.add("Add", x, y)
    return model.output([y, model.add("Gather", y, -1, axis=1)])


def written(model, folder, command, *flags):
    source, result = model.save(folder), folder / "result.onnx"
    np.save(folder / "samples.npy", model.floats(16, *model.feeds["in0"].shape[1:]))
    calib = ("--calib", folder / "samples.npy") if command == "quantize" else ()
    done = cli.attempt(command, source, "-o", result, *calib, *flags)
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model(result)
    return source, result, done.stderr


def axes(path):
    return onnxruntime.InferenceSession(path).get_inputs()[0].shape


def assert_close(source, result, shape, floor):
    feed = {"in0": np.random.default_rng(0).uniform(-2, 2, shape).astype(np.float32)}
    wanted, found = (onnxruntime.InferenceSession(it).run(None, feed) for it in (source, result))
    for one, other in zip(wanted, found, strict=True):
        assert one.shape == other.shape
        assert sqnr(one, other) > floor


@pytest.mark.parametrize(("command", "floor"), [("optimize", 100), ("quantize", 18)])
def test_an_encoder_takes_any_batch_and_any_length_that_its_table_has(tmp_path, command, floor):
    source, result, notes = written(encoder(), tmp_path, command)
    assert axes(result) == ["batch", "length", 16], notes
    for shape in ((1, 1, 16), (7, 13, 16), (2, 100, 16)):
        assert_close(source, result, shape, floor)
    with pytest.raises(Exception, match="may be at most"):
        onnxruntime.InferenceSession(result).run(None, {"in0": np.zeros((1, 101, 16), np.float32)})


def test_a_convolutional_model_takes_any_picture(tmp_path):
    source, result, notes = written(segmenter(), tmp_path, "quantize")
    assert axes(result) == ["batch", 3, "height", "width"], notes
    for shape in ((1, 3, 21, 23), (3, 3, 37, 18), (2, 3, 63, 130)):
        assert_close(source, result, shape, 18)


def test_padding_that_follows_the_size_leaves_only_the_batch_open(tmp_path):
    source, result, notes = written(segmenter({"ceil_mode": 1}), tmp_path, "quantize")
    assert axes(result) == ["batch", 3, 20, 24]
    assert "only the batch" in notes
    assert_close(source, result, (6, 3, 20, 24), 18)
    with pytest.raises(Exception, match="may be at most"):
        assert_close(source, result, (1025, 3, 20, 24), 18)


def cut(model, x, start, end, axis):
    return model.add("Exp", model.add("Slice", x, [start], [end], [axis]))


SIZE_MATTERS = {
    "divided by the length": (
        lambda m, x: m.add("Div", x, m.add("Cast", extent(m, x, 1), to=1)),
        "optimize",
        ["batch", 1],
    ),
    "cut at a length": (lambda m, x: cut(m, x, 0, 700, 1), "optimize", ["batch", 1]),
    "cut at a batch": (lambda m, x: cut(m, x, 0, 100, 0), "optimize", [1, 1]),
    "a ramp that would get coarse": (
        lambda m, x: m.add(
            "Mul", x, m.add("Cast", m.add("Range", 0, m.add("Squeeze", extent(m, x, 1)), 1), to=1)
        ),
        "quantize",
        ["batch", 12],
    ),
    "a sum that outgrows its range": (
        lambda m, x: m.add("ReduceSum", m.add("Abs", x), [1]),
        "quantize",
        ["batch", 12],
    ),
}


@pytest.mark.parametrize("kind", SIZE_MATTERS)
def test_an_axis_that_matters_in_other_ways_is_fixed(tmp_path, kind):
    layers, command, wanted = SIZE_MATTERS[kind]
    model = Model()
    model.output(layers(model, model.input((1, 12), ["batch", "length"])))
    _, result, notes = written(model, tmp_path, command)
    assert axes(result) == wanted
    assert ", since " in notes


def test_the_last_few_of_fewer_are_all(tmp_path):
    model = Model()
    model.output(cut(model, model.input((1, 12), [1, "length"]), -5, 9999, 1))
    source, result, _ = written(model, tmp_path, "quantize")
    for length in range(1, 8):
        assert_close(source, result, (1, length), 18)


def test_a_length_that_was_not_tried_is_refused(tmp_path):
    model = Model()
    model.output(cut(model, model.input((1, 12), [1, "length"]), 0, 3000, 1))
    source, result, notes = written(model, tmp_path, "optimize")
    assert "'length' up to 2048" in notes
    assert_close(source, result, (1, 2048), 100)
    with pytest.raises(Exception, match="may be at most"):
        assert_close(source, result, (1, 3500), 100)


def test_a_given_shape_is_fixed(tmp_path):
    _, result, _ = written(encoder(), tmp_path, "optimize", "--shape", "in0=2x9x16")
    assert axes(result) == [2, 9, 16]
