"""We read what ExecuTorch writes, and it reads and runs what we write."""

import json
import math
import struct

import numpy as np
import pte_files
import pytest
import torch
import torch.nn.functional as F
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from programs import Function, assert_same, named, random, saved
from torch import nn
from torch.fx.passes.operator_support import create_op_support

import cli

X, Y, INDICES = random(1, 4, 6, 6), random(4, 1, 6), torch.tensor([[0, 3], [2, 1]])
U55 = "ethos-u55-128"


def portable(m, x, y, indices):
    conv, linear, embedding, norm = m.layers
    return [
        *(x + y, 2 - x, x * y, x / (y.abs() + 1), torch.maximum(x, y), x.clamp(-1, 0.5), x.tanh()),
        *(F.gelu(x), F.silu(x), F.hardswish(x), F.elu(x), F.leaky_relu(x), x.log_softmax(-1)),
        *(x.softmax(1), x.mean((2, 3)), x.sum(1), x.amax(2), x.argmax(1), torch.where(x > y, x, y)),
        *(x.flatten(1), x.permute(0, 3, 1, 2).contiguous(), x[:, 1:, ::2], x.flip(2), x @ x),
        *(torch.cat([x, x.exp()], 2), F.pad(x, (1, 2), value=3), (x * 9).int(), x),
        *(conv(x).relu(), linear(x), embedding(indices), norm(x)),
        # No mean of nine quantised numbers is a tie, which the order of the sum would decide.
        *(F.max_pool2d(x, 3, 2, ceil_mode=True), F.avg_pool2d(x, 3, 1), x[:, :, indices - 2]),
        *(F.interpolate(x, (9, 9)), F.interpolate(x, (4, 7), mode="bilinear")),
    ]


def with_layers(function):
    torch.manual_seed(0)
    layers = nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.Linear(6, 3), nn.Embedding(4, 5)
    return Function(function, *layers, nn.LayerNorm(6)).eval()


def test_its_portable_operators_are_read(tmp_path):
    def more(m, x, y, indices):
        last = x.contiguous(memory_format=torch.channels_last)
        rest = (*x.topk(2), *x.split(4, -1))
        return [*portable(m, x, y, indices), *rest, last.sigmoid()]

    module, inputs = with_layers(more), (X, Y, INDICES)
    path = pte_files.lowered(tmp_path / "model.pte", module, inputs)
    assert_same(pte_files.run_here(path, *inputs), module(*inputs))


def test_its_runtime_runs_the_layers_that_we_leave_on_the_cpu(tmp_path):
    module, inputs = with_layers(portable), (X, Y, INDICES)
    np.savez(tmp_path / "calib.npz", **named(inputs))
    flags = (saved(tmp_path, module, *inputs), "--calib", tmp_path / "calib.npz")
    flags += ("--target", U55, "--runtime", "executorch")
    layers = json.loads(cli.call("inspect", *flags, "--json"))["layers"]
    pins = [f"--on-cpu={layer['name']}" for layer in layers if layer["device"] == "npu"]
    cli.call("compile", *flags, *pins, "-o", tmp_path / "out")
    results = pte_files.run_in_executorch(tmp_path / "out/model.pte", *inputs)
    assert_same(cli.run(tmp_path / "out/model.tgx", named(inputs)), results)
    assert_same(cli.run(tmp_path / "out/model.pte", named(inputs)), results)


def with_island():
    torch.manual_seed(0)

    def function(m, x):
        first, second, beside, last = m.layers
        return last(second(first(x).relu()).tanh() + beside(x))

    layers = [nn.Conv2d(*sizes) for sizes in [(4, 16, 3), (16, 16, 1), (4, 16, 3), (16, 5, 3)]]
    return Function(function, *layers).eval()


def assert_within_two_steps(found, wanted):
    (array,), wanted = found.values(), wanted.detach().numpy()
    np.testing.assert_allclose(array, wanted, rtol=0, atol=2.1 * np.ptp(wanted) / 255)


@pytest.mark.parametrize("target", [U55, "ethos-u65-256"])
def test_velas_delegates_run_with_the_operators_between_them(target, tmp_path):
    spec = EthosUCompileSpec(target)
    module = pte_files.quantised(with_island(), spec, X)
    no_tanh = create_op_support(lambda _, node: "tanh" not in node.name)
    path = pte_files.lowered(tmp_path / "m.pte", module, (X,), EthosUPartitioner(spec, [no_tanh]))
    assert_within_two_steps(pte_files.run_here(path, X), module(X))
    report = json.loads(cli.call("inspect", path, "--json"))
    assert (report["target"], report["npu_calls"]) == (target, 2)
    assert (report["fast_scratch_bytes"] > 0) == (target != U55)


def test_its_deserialiser_reads_our_delegates(tmp_path):
    np.save(tmp_path / "calib.npy", X.numpy())
    flags = ("--calib", tmp_path / "calib.npy", "--runtime", "executorch", "--on-cpu", "layers.1")
    cli.compile_model(saved(tmp_path, with_island(), X), U55, tmp_path / "out", *flags)
    method, streams = pte_files.deserialised(tmp_path / "out/model.pte")
    assert method.values[method.inputs[0]].val.sizes == list(X.shape)
    calls = [one.instr_args for one in method.chains[0].instructions]
    calls = [call for call in calls if hasattr(call, "delegate_index")]
    assert len(calls) == 2
    for call, blocks in zip(calls, streams, strict=True):
        names, data = zip(*blocks, strict=True)
        middle = ("cmd_data", "weight_data", "scratch_size", "inputs", "outputs")
        assert names == ("vela_bin_stream", *middle, "vela_end_stream")
        assert data[1].startswith(b"COP1")
        ports = [port for part in data[4:6] for port in struct.iter_unpack("<9i", part[4:])]
        for index, (*shape, width, offset, _) in zip(call.args, ports, strict=True):
            tensor = method.values[index].val
            assert (tensor.scalar_type.name, width) == ("CHAR", 1)
            assert math.prod(shape) == math.prod(tensor.sizes)
            assert 0 <= offset <= int.from_bytes(data[3], "little") - math.prod(shape)


def test_a_channels_last_export_does_not_become_a_contiguous_file(tmp_path):
    example = X.contiguous(memory_format=torch.channels_last)
    torch.export.save(torch.export.export(nn.Conv2d(4, 2, 1), (example,)), tmp_path / "net.pt2")
    command = ["inspect", tmp_path / "net.pt2", "--target", U55, "--runtime"]
    assert "channels_last" in cli.refusal(3, *command, "executorch")
    cli.call(*command, "c")
