"""What exporters and other quantisers write goes into every output format."""

import json

import micro
import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_builder import Model, assert_same
from test_micro import assert_board_equals_simulation
from tflite_builder import reference

import cli

U55 = "ethos-u55-128"


def written_results(path, feeds):
    if path.suffix == ".tflite":
        return reference(path.read_bytes(), feeds)
    session = onnxruntime.InferenceSession(path)
    return dict(zip([y.name for y in session.get_outputs()], session.run(None, feeds), strict=True))


def assert_close(found, expected, least_db=25):
    for name, y in expected.items():
        assert np.sum((found[name] - y) ** 2.0) <= np.sum(y**2.0) / 10 ** (least_db / 10), name


def calibration(m, folder):
    samples = {name: np.stack([x, *m.floats(7, *x.shape)]) for name, x in m.feeds.items()}
    np.savez(folder / "calib.npz", **samples)
    return "--calib", folder / "calib.npz"


def assert_every_format_holds(m, folder):
    """Gives the devices of the layers that compile for an Ethos-U."""
    source, expected, calib = m.save(folder), m.expected(), calibration(m, folder)
    assert_same(cli.run(source, m.feeds), expected)
    for out in (folder / "out.onnx", folder / "out.tflite"):
        cli.call("optimize", source, "-o", out)
        assert_same(written_results(out, m.feeds), expected)
        cli.call("quantize", source, *calib, "--plain", "-o", out)
        assert_close(written_results(out, m.feeds), expected)
    report = cli.compile_model(source, U55, folder / "board", *calib, "--plain", "--on-npu", "all")
    assert_close(cli.run(folder / "board/model.tgx", m.feeds), expected)
    cli.compile_model(source, U55, folder / "host", *micro.cpu_flags(source, *calib, "--plain"))
    assert_board_equals_simulation(folder / "host", m.feeds)
    assert_close(cli.run(folder / "host/model.tgx", m.feeds), expected)
    return {
        layer["device"] for layer in report["layers"] if layer["op"] not in ("Convert", "Transpose")
    }


def random_window(m, x, op):
    def pair(low, high):
        return m.random.integers(low, high, 2, endpoint=True)

    kernel, strides, dilations = pair(2, 4), pair(1, 3), pair(1, 2 + (op == "MaxPool"))
    pads = [*m.random.integers(0, kernel), *m.random.integers(0, kernel)]
    window = {"strides": strides, "dilations": dilations, "pads": pads}
    if op == "ConvTranspose":
        return m.add(op, x, m.floats(3, 2, *kernel), output_padding=pair(0, strides - 1), **window)
    return m.add(op, x, kernel_shape=kernel, ceil_mode=int(m.random.integers(2)), **window)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "ConvTranspose"])
def test_dilated_and_unevenly_padded_windows(op, seed, tmp_path):
    m = Model()
    m.random = np.random.default_rng(seed)
    x = m.input((1, 3, 11, 12))
    assert_every_format_holds(m.output([random_window(m, x, op) for _ in range(4)]), tmp_path)


def test_a_dilated_maximum_with_padding_runs_on_the_npu(tmp_path):
    m = Model()
    window = {"kernel_shape": [3, 3], "dilations": [2, 3], "strides": [2, 1], "pads": [1, 2, 2, 1]}
    m.output(m.add("MaxPool", m.input((1, 8, 12, 12)), **window))
    assert assert_every_format_holds(m, tmp_path) == {"npu"}


def test_a_transposed_convolution_whose_output_passes_its_result(tmp_path):
    m = Model()
    x, weights, bias = m.input((1, 3, 4, 5)), m.floats(3, 2, 2, 2), m.floats(2)
    plain = Model()
    plain.output(plain.add("ConvTranspose", plain.input(m.feeds[x]), weights, dilations=[3, 3]))
    [result] = plain.expected().values()
    longer = np.pad(result, [(0, 0), (0, 0), (0, 2), (0, 1)]) + bias[:, None, None]
    m.output(m.add("ConvTranspose", x, weights, bias, dilations=[3, 3], output_padding=[2, 1]))
    m.expected = lambda: {m.outputs[0]: longer}
    assert_every_format_holds(m, tmp_path)


def grid(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1)


ASSIGNMENTS = {
    "channels": (grid([0], [0, 1, 2]), "none"),
    "window": (grid([0], range(8), [1, 2, 3], [2, 3]), "none"),
    "added": (grid([0], [5, 6]), "add"),
    "strided": (grid([0], [6, 4, 2], [0, -1]), "max"),
    "anywhere": (np.array([[0, 1, 2], [0, 7, 0], [0, 1, 4]]), "mul"),
}


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_an_assignment_to_constant_places(name, tmp_path):
    m = Model()
    indices, reduction = ASSIGNMENTS[name]
    shape = (1, 8, 5, 6)
    updates = m.input((*indices.shape[:-1], *shape[indices.shape[-1] :]))
    m.output(
        m.add("ScatterND", m.input(shape), indices, m.add("Tanh", updates), reduction=reduction)
    )
    devices = assert_every_format_holds(m, tmp_path)
    assert devices == {"npu"} or name in ("strided", "anywhere")


def test_scattered_elements_with_constant_indices(tmp_path):
    m = Model()
    m.output(
        m.add(
            "ScatterElements",
            m.input((3, 5)),
            [[4, 0], [1, -2]],
            m.add("Tanh", m.input((2, 2))),
            axis=1,
        )
    )
    assert_every_format_holds(m, tmp_path)


def test_constant_indices_that_repeat_accumulate_and_those_outside_are_refused(tmp_path):
    def scattered(rows):
        m = Model()
        return m.output(m.add("ScatterND", m.input((4, 3)), rows, m.input((3, 3)), reduction="add"))

    m = scattered([[1], [2], [1]])
    assert_same(cli.run(m.save(tmp_path), m.feeds), m.expected())
    assert "outside" in cli.refusal(2, "inspect", scattered([[1], [4], [0]]).save(tmp_path))


@pytest.mark.parametrize(
    ("dtype", "mode", "scales"),
    [
        (np.uint8, "linear", [1, 1, 2, 2]),
        (np.int8, "linear", [1, 1, 0.5, 3]),
        (np.uint8, "linear", [1, 2, 2, 2]),
        (np.uint8, "cubic", [1, 1, 2, 2]),
        (np.int32, "linear", [1, 1, 2, 2]),
    ],
)
def test_interpolated_integers_are_the_nearest_to_the_real_result(dtype, mode, scales, tmp_path):
    def resized(x):
        m = Model()
        return m.output(m.add("Resize", m.input(x), "", np.float32(scales), mode=mode))

    x = np.random.default_rng(0).integers(0, 256, (1, 2, 6, 6)).astype(dtype)
    real = resized(x.astype(np.float32))
    [wanted] = ReferenceEvaluator(real.proto()).run(None, real.feeds)
    [found] = cli.run(resized(x).save(tmp_path), {"in0": x}).values()
    limits = np.iinfo(dtype)
    # An int8 plane's weights are in 1024ths, which can add half a step.
    error = np.abs(found - wanted.clip(limits.min, limits.max)).max()
    assert found.dtype == dtype and error <= (1 if dtype == np.int8 else 0.501)


def test_a_resize_between_quantised_operators_runs_on_the_npu(tmp_path):
    m = Model()
    encoding = np.float32(0.02), np.uint8(128)
    x = m.add("QuantizeLinear", m.input((1, 4, 8, 8)), *encoding)
    x = m.add("Resize", x, "", "", [1, 4, 16, 16], mode="linear")
    source = m.output(m.add("DequantizeLinear", x, *encoding)).save(tmp_path)
    report = json.loads(cli.call("inspect", source, "--target", U55, "--on-npu", "all", "--json"))
    assert [layer["device"] for layer in report["layers"] if layer["op"] == "Resize"] == ["npu"]
    assert_close(cli.run(source, m.feeds, "--target", U55), m.expected(), 30)
    for out in (tmp_path / "out.onnx", tmp_path / "out.tflite"):
        cli.call("optimize", source, "-o", out)
        assert_close(written_results(out, m.feeds), m.expected(), 30)


def test_only_a_model_without_inputs_runs_without_data(tmp_path):
    m = Model()
    source = m.output(m.add("Range", 0, 6, 2)).save(tmp_path)
    cli.call("run", source, "-o", tmp_path / "out.npz")
    assert_same(dict(np.load(tmp_path / "out.npz")), m.expected())
    m.output(m.add("Relu", m.input((3,)))).save(tmp_path)
    assert "(--input) with samples for 'in0'" in cli.refusal(
        2, "run", source, "-o", tmp_path / "out.npz"
    )
