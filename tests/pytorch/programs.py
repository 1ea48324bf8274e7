"""Exports small programs with PyTorch, and holds our results against its own."""

import copy
import warnings

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

import cli


class Function(nn.Module):
    def __init__(self, function, *layers, **buffers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def saved(folder, module, *inputs, decomposes=False, **options):
    program = torch.export.export(module.eval(), copy.deepcopy(inputs), **options)
    if decomposes:
        with warnings.catch_warnings(action="ignore"):
            program = program.run_decompositions()
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def named(inputs):
    return {f"inputs_{i}": x.numpy() for i, x in enumerate(inputs)}


def assert_same(found, results):
    expected = [x.detach().numpy() for x in pytree.tree_leaves(results)]
    assert len(found) == len(expected)
    for (name, array), wanted in zip(found.items(), expected, strict=True):
        assert (array.dtype, array.shape) == (wanted.dtype, wanted.shape), name
        slack = 2e-5 if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(array, wanted, rtol=slack, atol=slack, err_msg=name)


def check(folder, module, *inputs, **options):
    found = cli.run(saved(folder, module, *inputs, **options), named(inputs))
    assert_same(found, module(*copy.deepcopy(inputs)))
