"""What the Python package makes of PyTorch's objects."""

import numpy as np
import pytest
import torch
from programs import Function, assert_same, named, random
from tensorglass import _arrays as arrays
from tensorglass import _files as files
from torch.utils.data import DataLoader, TensorDataset

import cli

X, MODULE = random(2, 3), Function(lambda m, x: x.tanh())


@pytest.mark.parametrize("model", [(MODULE, X), (MODULE, [X]), torch.export.export(MODULE, (X,))])
def test_a_program_or_a_module_becomes_a_file(model, tmp_path):
    (tmp_path / "nameless").write_bytes(files.path_or_bytes(model))
    assert_same(cli.run(tmp_path / "nameless", named([X])), X.tanh())


def test_a_module_alone_asks_for_example_inputs():
    with pytest.raises(TypeError, match="example inputs"):
        files.path_or_bytes(MODULE)


def test_a_loaders_batches_become_samples_without_their_labels():
    images, lent = random(7, 3, 4), {}
    name = arrays.lend("calib", DataLoader(TensorDataset(images, torch.arange(7)), 3), lent)
    np.testing.assert_equal(list(lent[name].values()), [images.numpy()])
    name = arrays.lend("calib", DataLoader([{"a": x, "b": -x} for x in images], 4), lent)
    np.testing.assert_equal(lent[name], {"a": images.numpy(), "b": -images.numpy()})
