"""What a .pt2 file holds beside operators: names, open axes, state, scales and stored tensors."""

import json
import zipfile

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # noqa: F401 (it registers the quantised operators)
from programs import Function, assert_same, check, named, random, saved
from torch import nn

import cli

X = random(1, 3, 8, 8)


def network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Flatten(), nn.Linear(288, 4)]
    return nn.Sequential(*layers).eval()


def test_a_network_compiles_and_keeps_its_modules_names(tmp_path):
    module = Function(lambda m, x: {"scores": m.layers[0](x)}, network())
    samples = random(20, 3, 8, 8)
    np.save(tmp_path / "calib.npy", samples)
    flags = ("--calib", tmp_path / "calib.npy")
    report = cli.compile_model(saved(tmp_path, module, X), "ethos-u55-128", tmp_path / "o", *flags)
    on_npu = [row["name"] for row in report["layers"] if row["device"] == "npu"]
    assert {"layers.0.0", "layers.0.4"} <= set(on_npu) and report["cpu_ops"] == 0
    found = cli.run(tmp_path / "o/model.tgx", named([samples]))["scores"]
    np.testing.assert_allclose(found, module(samples)["scores"].detach(), atol=0.03)


def test_open_axes_take_other_sizes_within_their_range(tmp_path):
    def halves(m, x):
        count = x.shape[1]
        return x.reshape(x.shape[0], count * 2, -1) + torch.arange(2 * count)[:, None] / count

    module = Function(halves)
    axes = [[{0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=12)}]]
    path = saved(tmp_path, module, random(2, 5, 6), dynamic_shapes=[tuple(axes[0])])
    other = random(3, 9, 6)
    assert_same(cli.run(path, named([other]), "--shape", "inputs_0=3x9x6"), module(other))
    assert json.loads(cli.call("inspect", path, "--json"))["inputs"][0]["shape"] == [1, 5, 6]
    assert "to 12" in cli.refusal(2, "inspect", path, "--shape", "inputs_0=1x13x6")


@pytest.mark.parametrize("decomposes", [False, True])
def test_buffers_that_change_are_state(decomposes, tmp_path):
    def step(m, x):
        m.window[:, :-2] = m.window[:, 2:].clone()
        m.window[:, -2:] = x
        m.count += 1
        return m.window * m.fixed / m.count

    def fresh():
        return Function(step, window=random(3, 6), count=torch.ones(()), fixed=random(6))

    steps, module = random(4, 3, 2), fresh()
    path = saved(tmp_path, fresh(), steps[0], decomposes=decomposes)
    found = cli.run(path, named([steps]), "--keep-state")
    assert_same(found, torch.stack([module(x) for x in steps]))


def test_a_quantised_graph_keeps_its_scales_on_an_npu(tmp_path):
    ops = torch.ops.quantized_decomposed

    def rounded(x, scale, zero, least=-128):
        encoding = (scale, zero, least, 127, torch.int8)
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *encoding), *encoding)

    def layer(m, x):
        weights = ops.dequantize_per_channel(m.weights, m.scales, None, 0, -127, 127, torch.int8)
        return rounded(nn.functional.conv2d(rounded(x, 0.02, 3), weights), 0.05, -7, least=-20)

    stored = (random(8, 3, 3, 3) * 40).clamp(-127, 127).to(torch.int8)
    module = Function(layer, weights=stored, scales=torch.linspace(0.002, 0.004, 8))
    check(tmp_path, module, X)
    report = cli.compile_model(tmp_path / "model.pt2", "ethos-u55-128", tmp_path / "out")
    assert (report["cpu_ops"], report["board_inputs"][0]["zero_point"]) == (0, 3)
    [found] = cli.run(tmp_path / "out/model.tgx", named([X])).values()
    np.testing.assert_allclose(found, module(X), atol=0.051)


def test_stored_tensors_may_be_views_tied_or_bfloat16(tmp_path):
    whole, constant = random(9, 8), random(8)
    buffers = {"part": whole[1:].T, "tied": whole, "narrow": random(8, 1).bfloat16()}
    module = Function(lambda m, x: x * m.part + m.tied[:8] + m.narrow.float() + constant, **buffers)
    check(tmp_path, module, X)


def test_all_that_is_declined_is_listed_by_layer(tmp_path):
    def rare(m, x):
        return m.layers[0](x.lgamma()), x.nonzero(), nn.functional.dropout(x, training=True)

    message = cli.refusal(3, "inspect", saved(tmp_path, Function(rare, nn.ReLU()), X))
    assert "aten.lgamma 'lgamma'" in message and "aten.nonzero" in message and "eval()" in message
    assert "relu" not in message


def test_a_change_that_may_or_may_not_reach_a_tensor_is_refused(tmp_path):
    def doubtful(m, x):
        y = x * 2
        y[:, :, :4].reshape(3, -1).zero_()
        return y

    assert "run_decompositions" in cli.refusal(3, "inspect", saved(tmp_path, Function(doubtful), X))
    check(tmp_path, Function(doubtful), X, decomposes=True)


def test_a_checkpoint_is_not_unpickled(tmp_path):
    torch.save(network().state_dict(), tmp_path / "weights.pt2")
    assert "torch.export.save" in cli.refusal(2, "inspect", tmp_path / "weights.pt2")


@pytest.mark.parametrize(
    ("entry", "change", "status", "words"),
    [
        ("weights_config.json", (b'"use_pickle": false', b'"use_pickle": true'), 3, "pickles"),
        ("weights_config.json", (b'"as_int": 288', b'"as_int": 289'), 2, "'4.weight'"),
        ("model.json", (b'"major": 8', b'"major": 99'), 3, "version 99"),
        ("model.json", (b'"nodes"', b'"knots"'), 2, "damaged .pt2"),
        ("model.json", (b'"as_int": 6', b'"as_int": 7'), 2, "states another"),
        ("model.json", (b'"as_int": 6}', b'"as_int": 6e99}'), 2, "place of an integer"),
        ("model.json", (b'"name": "bias"', b'"name": "slant"'), 3, "'slant'"),
        ("model.json", (b"}", b""), 2, "damaged .pt2"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(entry, change, status, words, tmp_path):
    source, path = zipfile.ZipFile(saved(tmp_path, network(), X)), tmp_path / "changed.pt2"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            data = source.read(name)
            archive.writestr(name, data.replace(*change) if name.endswith(entry) else data)
    assert words in cli.refusal(status, "inspect", path)
    path.write_bytes(path.read_bytes()[:-30])
    assert "truncated" in cli.refusal(2, "inspect", path)
