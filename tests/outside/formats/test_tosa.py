"""TOSA files give the results of TOSA's reference model, wherever they run."""

import json

import numpy as np
import pytest
import tosa_conformance
from plain_c import Firmware
from tosa_builder import IGNORE, PROPAGATE, SINGLE, Model, ts
from tosa_cases import CASES

import cli


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, name, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_the_cpu_is_exact(name, tmp_path):
    model = CASES[name]()
    assert_same(cli.run(model.save(tmp_path), model.feeds), model.expected())


@pytest.mark.parametrize("family", [cli.NPUS, cli.U85S], ids=["u55", "u85"])
@pytest.mark.parametrize("name", CASES)
def test_an_npu_takes_every_layer_and_is_exact(name, family, tmp_path):
    model, out = CASES[name](seed=1), tmp_path / "out"
    report = cli.compile_model(
        model.save(tmp_path), cli.some_npu(name, family), out, "--on-npu", "all"
    )
    assert {layer["device"] for layer in report["layers"]} == {"npu"}
    assert_same(cli.run(out / "model.tgx", model.feeds), model.expected())


@pytest.mark.parametrize("name", [name for name in CASES if name.endswith("single")])
def test_plain_c_is_exact(name, tmp_path):
    model = CASES[name](seed=2)
    found = Firmware(model.save(tmp_path), tmp_path / "out").run(model.feeds)
    assert_same(found, model.expected())


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_a_u85_takes_bitwise_operators(dtype, tmp_path):
    m, out = Model(), tmp_path / "out"
    a, b = m.input(dtype, (3, 20)), m.input(dtype, (1, 20))
    both = [m.add(f"BITWISE_{word}", [a, b]) for word in ("AND", "OR", "XOR")]
    m.finish(*both, m.add("BITWISE_NOT", [a]))
    assert not cli.compile_model(m.save(tmp_path), "ethos-u85-256", out, "--on-npu", "all")[
        "cpu_ops"
    ]
    assert_same(cli.run(out / "model.tgx", m.feeds), m.expected())


def test_a_table_with_a_pole_runs_alike_everywhere(tmp_path):
    """TOSA leaves the results open only within the steep step, which ends at 0."""
    m = Model()
    x, entries = m.input(np.int16, [400], -400, 400), np.repeat([-32767, 32767], [256, 257])
    fine = m.add("TABLE", [x, m.constant(entries, np.int16)], dtype=np.int32)
    path = m.finish(y := m.rescale(fine, 1 / 128, np.int16)).save(tmp_path)
    found = cli.run(path, m.feeds)
    np.testing.assert_array_equal(found[y][m.feeds[x] >= 0], 32767)
    np.testing.assert_array_equal(found[y][m.feeds[x] <= -128], -32767)
    assert not cli.compile_model(path, "ethos-u85-256", tmp_path / "npu")["cpu_ops"]
    assert_same(cli.run(tmp_path / "npu/model.tgx", m.feeds), found)
    assert_same(Firmware(path, tmp_path / "core").run(m.feeds), found)


def test_a_sample_of_the_conformance_cases_passes(tmp_path):
    operators = ["avg_pool2d", "mul", "table", "clz", "gather", "cond_if", "while_loop"]
    tosa_conformance.generate(tmp_path / "cases", operators)
    cases = tosa_conformance.cases(tmp_path / "cases", one_in=5)
    assert len(cases) > 40
    assert {tosa_conformance.verdict(case) for case in cases} == {("passes", "")}


def test_a_layer_and_its_rescale_are_one_layer(tmp_path):
    path = CASES["four_bit_weights-int8-single"]().save(tmp_path)
    assert "int32[1, 5, 5, 9]" not in cli.attempt("inspect", path, "--dump-after", "load").stderr


@pytest.mark.parametrize("file", ["model.tflite", "model.onnx"])
def test_a_file_that_would_round_otherwise_is_not_written(file, tmp_path):
    path = CASES["four_bit_weights-int8-single"]().save(tmp_path)
    assert "integer multipliers" in cli.refusal(3, "optimize", path, "-o", tmp_path / file)


def test_tflite_micro_is_not_left_a_layer_that_it_would_round_otherwise(tmp_path):
    path = CASES["four_bit_weights-int8-single"]().save(tmp_path)
    flags = ["--target", "ethos-u55-128", "--on-cpu", "t5", "-o", tmp_path / "out"]
    assert "integer multipliers" in cli.refusal(3, "compile", path, *flags)


def test_what_a_rescale_takes_or_gives_as_unsigned_is_uint8(tmp_path):
    m = Model()
    one = [m.constant([1 << 30], np.int32), m.constant([30], np.int8)]
    zeros = [m.zero(np.int8, -128), m.zero(np.int8, 0)]
    x = m.input(np.int8, [3])
    signed = m.add("RESCALE", [x, *one, *zeros], True, SINGLE, False, True, False)
    m.finish(
        signed, m.add("RESCALE", [signed, *one, *zeros[::-1]], True, SINGLE, False, False, True)
    )
    pixels = np.array([0, 128, 255], np.uint8)
    expected = dict(zip(m.outputs, [np.array([-128, 0, 127], np.int8), pixels], strict=True))
    assert_same(cli.run(m.save(tmp_path), {x: pixels}), expected)


def float_network(dtype):
    m = Model()
    x, zeros = m.input(dtype, (1, 7, 7, 3)), [m.zero(dtype), m.zero(dtype)]
    parameters = [m.constant(m.numbers(dtype, shape) / 4) for shape in ((8, 3, 3, 3), 8)]
    how = ([1] * 4, [2, 2], [1, 1], False, ts.DType.FP32)
    x = m.add("TANH", [m.add("CONV2D", [x, *parameters, *zeros], *how, shape=(1, 4, 4, 8))])
    outputs = [m.add(op, [x]) for op in ("ERF", "SIGMOID", "EXP", "SIN", "COS", "ABS")]
    outputs += [m.add(op, [outputs[2]]) for op in ("LOG", "RSQRT", "RECIPROCAL")]
    outputs.append(m.add("POW", [outputs[2], x]))
    for scale, offset, border, size in (((4, 2), -1, 1, 8), ((3, 2), 1, 0, 5)):
        grid = [m.extents(*scale, *scale), m.extents(offset, offset), m.extents(border, border)]
        for mode in (ts.ResizeMode.BILINEAR, ts.ResizeMode.NEAREST):
            outputs.append(m.add("RESIZE", [x, *grid], mode, shape=(1, size, size, 8)))
    window = ([3, 3], [1, 1], [1, 0, 1, 0], ts.DType.FP32)
    outputs.append(m.add("AVG_POOL2D", [x, *zeros], *window, shape=(1, 3, 3, 8)))
    outputs.append(m.add("REDUCE_PRODUCT", [outputs[2]], 1, shape=(1, 1, 4, 8)))
    operands = [m.reshape(x, 2, 8, 8), m.reshape(outputs[0], 2, 8, 8), *zeros]
    return m.finish(*outputs, m.add("MATMUL", operands, table="MatMul"))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-2)])
def test_floats_agree_up_to_rounding(dtype, tolerance, tmp_path):
    model = float_network(dtype)
    found = cli.run(model.save(tmp_path), model.feeds)
    for name, array in model.expected().items():
        np.testing.assert_allclose(found[name], array, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("mode", [PROPAGATE, IGNORE])
def test_nans_are_treated_as_the_operator_says(mode, tmp_path):
    m = Model()
    a, b = m.input(np.float32, (1, 8, 4, 2)), m.input(np.float32, (1, 8, 4, 2))
    for array in m.feeds.values():
        array[m.random.random(array.shape) < 0.4] = np.nan
    limits = [list(np.float32(limit).tobytes()) for limit in (-1, 1)]
    outputs = [m.add(op, [a, b], mode) for op in ("MAXIMUM", "MINIMUM")]
    outputs.append(m.add("CLAMP", [a], *limits, mode))
    # Reductions do not propagate a NaN, as the manual says.
    if mode == IGNORE:
        for op in ("REDUCE_MAX", "REDUCE_MIN"):
            outputs.append(m.add(op, [a], 3, mode, shape=(1, 8, 4, 1)))
        outputs.append(m.add("MAX_POOL2D", [a], [2, 1], [2, 1], [0] * 4, mode, shape=(1, 4, 4, 2)))
        outputs.append(m.add("ARGMAX", [a], 2, mode, dtype="i4", shape=(1, 8, 2), table="ArgMax"))
    m.finish(*outputs)
    assert_same(cli.run(m.save(tmp_path), m.feeds), m.expected())


def test_a_float_becomes_the_nearest_even_integer_and_saturates(tmp_path):
    m = Model()
    x = m.input(np.float32, [6])
    m.feeds[x] = np.array([0.5, 1.5, -2.5, -0.7, 300, -1e12], np.float32)
    m.finish(*(m.add("CAST", [x], dtype=dtype) for dtype in (np.int8, np.int32)))
    assert_same(cli.run(m.save(tmp_path), m.feeds), m.expected())


def test_a_float_model_is_quantised_for_an_npu(tmp_path):
    m = Model()
    x, zero = m.input(np.float32, (1, 8, 8, 3)), m.zero(np.float32)
    parameters = [m.constant(m.numbers(np.float32, shape)) for shape in ((8, 3, 3, 3), 8)]
    how = ([1] * 4, [1, 1], [1, 1], False, ts.DType.FP32)
    m.finish(y := m.add("CONV2D", [x, *parameters, zero, zero], *how, shape=(1, 8, 8, 8)))
    np.save(tmp_path / "calib.npy", m.numbers(np.float32, (50, 8, 8, 3)))
    out = tmp_path / "out"
    cli.compile_model(m.save(tmp_path), "ethos-u85-256", out, "--calib", tmp_path / "calib.npy")
    found, expected = cli.run(out / "model.tgx", m.feeds)[y], m.expected()[y]
    assert np.square(found - expected).sum() < 1e-3 * np.square(expected).sum()


def test_all_that_is_declined_is_listed(tmp_path):
    m = Model()
    x, shift = m.input(np.int32, [4]), m.input(np.int8, [1])
    product = m.add("MUL", [x, x, shift])
    m.finish(m.add("ABS", [product]), m.add("CUSTOM", [x], "mine", "here", []))
    message = cli.refusal(3, "inspect", m.save(tmp_path))
    assert "MUL 't2': its operand 't1' is no constant" in message
    assert "CUSTOM 't4'" in message
    assert "ABS" not in message


def test_a_file_from_before_version_1_is_declined_by_its_version(tmp_path):
    m = Model(version=(0, 80))
    m.finish(m.add("ABS", [m.input(np.int32, [4])]))
    assert "TOSA 0.80" in cli.refusal(3, "inspect", m.save(tmp_path))


def test_a_result_that_is_declared_wrongly_is_named(tmp_path):
    m = Model()
    m.finish(m.add("ABS", [m.input(np.int32, [4])], shape=[5]))
    assert "'t1' is declared as int32[5]" in cli.refusal(2, "inspect", m.save(tmp_path))


def test_constants_are_not_folded_into_a_result_of_another_shape(tmp_path):
    m = Model()
    x, zero = m.constant([1, 2, 3], np.int8), m.zero(np.int8)
    m.finish(m.add("NEGATE", [x, zero, zero], shape=[57]))
    assert "as [57], but its inputs give [3]" in cli.refusal(2, "inspect", m.save(tmp_path))


def test_a_truncated_file_is_refused_by_name(tmp_path):
    path = CASES["attention-int8-single"]().save(tmp_path)
    assert json.loads(cli.call("inspect", path, "--json"))["inputs"]
    path.write_bytes(path.read_bytes()[:-200])
    assert "model.tosa: the TOSA model is truncated" in cli.refusal(2, "inspect", path)
