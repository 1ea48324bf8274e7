"""Channels that are constant or unread go, and no result changes."""

import json

import networks
import numpy as np
import pytest
import tflite_layers as ops
from plans import ALL_ON_NPU, build, build_under_random_cap, cycles, kernels, network
from tflite_builder import Builder


class Holed(Builder):
    """Most filters of its layers are zero, and so are the weights for some input channels."""

    is_drawing_weights = False

    def weights_and_bias(self, x, shape, axis=0, *more):
        self.filter_axis = axis
        self.is_drawing_weights = True
        made = super().weights_and_bias(x, shape, axis, *more)
        self.is_drawing_weights = False
        return made

    def random(self, shape, dtype, span=4.0):
        numbers = super().random(shape, dtype, span)
        if self.is_drawing_weights and dtype == "int8":
            filters = np.moveaxis(numbers, self.filter_axis, 0)
            filters[self.rng.uniform(size=len(filters)) < 0.6] = 0
            numbers[..., self.rng.uniform(size=shape[-1]) < 0.3] = 0
        return numbers


def narrowed(report):
    return sum("channels, as the rest" in str(layer.get("rewrites")) for layer in report["layers"])


@pytest.mark.parametrize("make", [networks.random_network, networks.random_backbone])
def test_random_networks_with_holes_are_exact(make, save, monkeypatch):
    monkeypatch.setattr(networks, "Builder", Holed)
    pruned = 0
    for seed in range(24):
        case = make(seed)
        path = save(case)
        build_under_random_cap(case, path, seed)
        pruned += narrowed(json.loads((path.parent / "out/report.json").read_text())) > 0
    # Branching networks read nearly every tensor in a way that keeps all of its channels.
    if make is networks.random_backbone:
        assert pruned >= 3


def test_a_classifier_with_holes_loses_their_work(save, monkeypatch):
    whole = cycles(save(networks.mobile()))
    monkeypatch.setattr(networks, "Builder", Holed)
    case = networks.mobile()
    path = save(case)
    assert narrowed(build(case, path, *ALL_ON_NPU)) >= 8 and cycles(path) < 0.5 * whole


def test_a_clamp_that_cannot_act_takes_no_kernel(save):
    def layers(b):
        x = ops.conv(b, activation=ops.RELU)
        y = b.add(
            "MAX_POOL_2D",
            [x],
            b.like(x),
            "Pool2D",
            filterHeight=2,
            filterWidth=2,
            strideH=1,
            strideW=1,
            padding=ops.VALID,
        )
        return b.add(
            "CONCATENATION", [b.add("RELU", [y], b.like(y)), y], b.like(y), "Concatenation", axis=3
        )

    case = network(layers)
    assert any(
        "cannot act" in str(layer.get("rewrites"))
        for layer in build(case, save(case), *ALL_ON_NPU)["layers"]
    )


def test_sorting_channels_keeps_two_in_four_sparsity(save):
    class Sparse(Builder):
        def random(self, shape, dtype, span=4.0):
            numbers = super().random(shape, dtype, span)
            if tuple(shape) == (128, 3, 3, 128):
                fours = numbers.reshape(-1, 4)
                fours[
                    self.rng.permuted(np.tile([True, True, False, False], (len(fours), 1)), axis=1)
                ] = 0
            return numbers

    b = Sparse("int8", 1)
    shape = (1, 32, 32, 128)
    case = b.finish(ops.conv(b, ops.conv(b, shape=shape, channels=128, kernel=1), shape, 128))
    path = save(case)
    build(case, path, target="ethos-u85-256")
    assert any("skip_zeros=1" in line for line in kernels(path.parent / "out/model.tflite"))
