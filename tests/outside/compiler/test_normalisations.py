"""Normalisations in the spellings that people use become one operator on the NPU."""

import numpy as np
import pytest
from quantised import Net, Trial, sqnr

import cli

SHAPE = (1, 6, 5, 12)


def mean(n, x, axes, **attributes):
    return n.add("ReduceMean", x, axes, **attributes)


def rms_of_llama(n, x):
    power = n.add("Add", mean(n, n.add("Pow", x, 2.0), [-1]), 1e-6)
    return n.add("Mul", n.normal(12), n.add("Mul", x, n.add("Div", 1.0, n.add("Sqrt", power))))


def rms_by_power(n, x):
    power = n.add("Add", mean(n, n.add("Mul", x, x), [2]), 1e-6)
    return n.add("Mul", x, n.add("Pow", power, -0.5))


def l2_of_pytorch(n, x):
    squares = n.add("ReduceSum", n.add("Pow", n.add("Abs", x), 2.0), [1])
    norm = n.add("Clip", n.add("Pow", squares, 0.5), 1e-12)
    return n.add("Div", x, n.add("Expand", norm, list(SHAPE)))


def l2_of_tensorflow(n, x):
    squares = n.add("Max", n.add("ReduceSum", n.add("Mul", x, x), [3]), 1e-12)
    return n.add("Mul", x, n.add("Reciprocal", n.add("Sqrt", squares)))


def l2_of_keras(n, x):
    root = n.add("Sqrt", n.add("ReduceSum", n.add("Mul", x, x), [3]))
    return n.add("Mul", x, n.add("Min", n.add("Reciprocal", root), 1e12))


def l2_by_einsum(n, x):
    squares = n.add("Einsum", x, x, equation="abcd,abcd->abc")
    return n.add("Div", x, n.add("Unsqueeze", n.add("Sqrt", squares), [3]))


def layer_of_convnext(n, x):
    u = mean(n, x, [1])
    s = mean(n, n.add("Pow", n.add("Sub", x, u), 2.0), [1])
    return n.add("Div", n.add("Sub", x, u), n.add("Sqrt", n.add("Add", s, 1e-6)))


def layer_by_moments(n, x):
    u = mean(n, x, [3])
    s = n.add("Relu", n.add("Sub", mean(n, n.add("Mul", x, x), [3]), n.add("Mul", u, u)))
    return n.add("Div", n.add("Sub", x, u), n.add("Sqrt", n.add("Add", s, 1e-5)))


def layer_by_unbiased_deviation(n, x):
    d = n.add("Sub", x, n.add("Unsqueeze", mean(n, x, [3], keepdims=0), [3]))
    s = n.add("Div", n.add("ReduceSum", n.add("Mul", d, d), [3], keepdims=0), 11.0)
    deviation = n.add("Unsqueeze", n.add("Add", n.add("Sqrt", s), 1e-6), [3])
    return n.add("Div", n.add("Mul", 1 + n.normal(12, size=0.2), d), deviation)


def keras_form(axes, parameters):
    def build(n, x):
        u = mean(n, x, axes)
        d = n.add("Sub", x, u)
        root = n.add("Sqrt", n.add("Add", mean(n, n.add("Mul", d, d), axes), 1e-3))
        gain = n.add("Mul", n.add("Reciprocal", root), 1 + n.normal(*parameters, size=0.2))
        shift = n.add("Sub", n.normal(*parameters), n.add("Mul", u, gain))
        return n.add("Relu", n.add("Add", n.add("Mul", x, gain), shift))

    return build


def one_axis_at_a_time(n, x):
    power = mean(n, mean(n, n.add("Mul", x, x), [3]), [2])
    return n.add("Div", x, n.add("Sqrt", n.add("Add", power, 1e-8)))


def group_of_pytorch(n, x):
    grouped = n.add("Reshape", x, [1, 2, -1])
    ones, zeros = np.ones(2, np.float32), np.zeros(2, np.float32)
    return n.add("Reshape", n.add("InstanceNormalization", grouped, ones, zeros), list(SHAPE))


SPELLINGS = {
    function.__name__: function
    for function in [
        rms_of_llama,
        rms_by_power,
        l2_of_pytorch,
        l2_of_tensorflow,
        l2_of_keras,
        l2_by_einsum,
        layer_of_convnext,
        layer_by_moments,
        layer_by_unbiased_deviation,
        one_axis_at_a_time,
        group_of_pytorch,
    ]
} | {
    "layer_of_keras": keras_form([3], [12]),
    "instance_of_keras": keras_form([2, 3], [6, 1, 1]),
    "axes_apart": keras_form([1, 3], [5, 1]),
    "layer": lambda n, x: n.add("LayerNormalization", x, 1 + n.normal(5, 12, size=0.1), axis=2),
    "instance": lambda n, x: n.add("InstanceNormalization", x, 1 + n.normal(6), n.normal(6)),
    "l2": lambda n, x: n.add("LpNormalization", x, axis=1),
    "mean_variance": lambda n, x: n.add("MeanVarianceNormalization", x),
}


class UnevenNet(Net):
    def samples(self, count, seed):
        """Some are thirty times as large as others, which no one scale for a variance spans."""
        sizes = np.geomspace(0.1, 3, count, dtype=np.float32)
        return super().samples(count, seed) * sizes.reshape(-1, 1, 1, 1, 1)


def compiled(tmp_path, build, *flags, target="ethos-u55-128", after_conv=False):
    """The layers, and the SQNR of the worst sample as the package computes it."""
    n = UnevenNet(SHAPE)
    x = n.conv(n.x, 6, 6, relu=False) if after_conv else n.x
    trial = Trial(n.output(build(n, x)), tmp_path, count=32)
    out = tmp_path / "out"
    report = cli.compile_model(trial.model, target, out, "--calib", trial.calibration, *flags)
    [found] = cli.run(out / "model.tgx", {"in0": trial.others}).values()
    found = found.reshape(trial.wanted.shape)
    return report["layers"], min(map(sqnr, trial.wanted, found))


def devices_of_normalise(layers):
    return [layer["device"] for layer in layers if layer["op"] == "Normalise"]


@pytest.mark.parametrize("after_conv", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_one_operator_on_the_npu(tmp_path, spelling, after_conv):
    layers, worst = compiled(
        tmp_path,
        SPELLINGS[spelling],
        *("--activations", "int16"),
        target=cli.some_npu(spelling),
        after_conv=after_conv,
    )
    assert devices_of_normalise(layers) == ["npu"]
    assert not {"Mean", "Sum", "Rsqrt", "Sqrt"} & {layer["op"] for layer in layers}
    assert worst > 30


def near_miss(change):
    def build(n, x):
        d = n.add("Sub", x, mean(n, x, [2] if change == "other axes" else [3]))
        root = n.add("Sqrt", n.add("Add", mean(n, n.add("Mul", d, d), [3]), 1e-2))
        if change == "large guard":
            root = n.add("Add", root, 0.5)
        return n.add("Div", x if change == "not centred" else d, root)

    return build


@pytest.mark.parametrize("change", ["other axes", "large guard", "not centred"])
def test_a_formula_that_only_looks_like_one_keeps_its_meaning(tmp_path, change):
    layers, worst = compiled(tmp_path, near_miss(change), "--activations", "int16")
    # With other axes, the difference is what is normalised.
    assert len(devices_of_normalise(layers)) == (change == "other axes")
    assert worst > 25


def test_it_can_be_pinned_to_the_cpu_or_kept_in_float(tmp_path):
    layers, _ = compiled(tmp_path, SPELLINGS["instance"])
    [name] = [layer["name"] for layer in layers if layer["op"] == "Normalise"]
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f'format = 1\n[layers]\n"{name}" = {{ activations = "float32" }}\n')
    for flags in (["--on-cpu", name], ["--recipe", recipe]):
        layers, worst = compiled(tmp_path, SPELLINGS["instance"], *flags)
        assert {layer["device"] for layer in layers if layer["name"] == name} <= {
            "cpu",
            "application",
        }
        assert worst > 30


def test_a_guard_that_is_as_large_as_the_norm_is_kept(tmp_path):
    def build(n, x):
        tiny = n.add("Mul", x, 3e-6)
        return n.add("Div", tiny, n.add("Add", n.add("ReduceL2", tiny, [3]), 1e-5))

    assert compiled(tmp_path, build, "--activations", "int16")[1] > 30


def test_a_file_keeps_rows_of_very_different_sizes(tmp_path):
    n = UnevenNet(SHAPE)
    trial = Trial(n.output(l2_of_tensorflow(n, n.x)), tmp_path)
    trial.quantize(name="out.tflite")
    assert min(map(sqnr, trial.wanted, trial.found)) > 30
