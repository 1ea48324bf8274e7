"""`tensorglass.executorch` in ExecuTorch's own flow."""

import json

import numpy as np
import pte_files
import pytest
import tensorglass
import torch
import torch.nn.functional as F
from executorch.backends.arm import ethosu
from programs import Function, random
from tensorglass.executorch import EthosUPartitioner
from torch import nn

import cli

X = random(1, 4, 16, 16)


def both_files(module, target, folder, *inputs, **options):
    """Gives our partitioner, and the results of its file and of Vela's."""
    spec = ethosu.EthosUCompileSpec(target)
    module, ours = pte_files.quantised(module, spec, *inputs), EthosUPartitioner(spec, **options)
    pte_files.lowered(folder / "ours.pte", module, inputs, ours)
    pte_files.lowered(folder / "vela.pte", module, inputs, ethosu.EthosUPartitioner(spec))
    assert (folder / "ours.pte").read_bytes() != (folder / "vela.pte").read_bytes()
    return ours, [pte_files.run_here(folder / name, *inputs) for name in ("ours.pte", "vela.pte")]


def calls_in(path):
    return json.loads(cli.call("inspect", path, "--json"))["npu_calls"]


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u85-256"])
def test_results_equal_those_of_velas_file(target, tmp_path):
    def function(m, x, y):
        total = m.layers[0](y).relu() + x
        return m.layers[1](total), total.sigmoid()

    torch.manual_seed(0)
    module = Function(function, nn.Conv2d(2, 4, 3, padding=1), nn.Conv2d(4, 8, 3, 2))
    ours, results = both_files(module, target, tmp_path, X, random(1, 2, 16, 16))
    np.testing.assert_equal(*results)
    assert len(ours.summaries) == 1 and not ours.declined
    # ExecuTorch's default for the U85 has no dedicated SRAM, so its firmware gives no fast scratch.
    report = json.loads(cli.call("inspect", tmp_path / "ours.pte", "--json"))
    assert report["fast_scratch_bytes"] == 0


def test_our_limits_decide_what_is_delegated(tmp_path):
    """On a U55 we can resize to any size, and Vela cannot. Neither can compare."""

    def function(m, x):
        y = m.layers[1](F.interpolate(m.layers[0](x), (23, 21)))
        return torch.where(y > y.sigmoid(), y, y.tanh())

    torch.manual_seed(0)
    module = Function(function, nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1))
    ours, _ = both_files(module, "ethos-u55-128", tmp_path, X)
    assert (calls_in(tmp_path / "ours.pte"), calls_in(tmp_path / "vela.pte")) == (1, 2)
    assert ours.declined.keys() == {"aten_gt_tensor", "aten_where_self"}
    assert "Compare" in ours.declined["aten_gt_tensor"]


def test_a_cap_that_is_not_met_is_an_error(tmp_path):
    spec = ethosu.EthosUCompileSpec("ethos-u55-128")
    module = pte_files.quantised(nn.Conv2d(4, 8, 3), spec, X)
    with pytest.raises(tensorglass.NotMetError, match="at least"):
        pte_files.lowered(tmp_path / "m.pte", module, (X,), EthosUPartitioner(spec, arena=512))
