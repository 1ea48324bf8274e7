"""Fusion in bands of columns, and through batches of images."""

import collections
import itertools
import math
import re

import networks
import pytest
import tflite_layers as ops
from plans import (
    ALL_ON_NPU,
    build,
    build_under_random_cap,
    kernels,
    least_size,
    network,
)

import cli

WIDE = 96


def bottleneck(shape):
    def layers(b):
        wide = (*shape[:3], WIDE)
        x = ops.conv(b, shape=shape, channels=WIDE, kernel=1)
        x = ops.pool(b, "AVERAGE_POOL_2D", ops.depthwise(b, x, wide))
        return ops.conv(b, ops.add(b, x, ops.depthwise(b, x, wide)), wide, shape[3], kernel=1)

    return network(layers)


def built(path):
    return path.parent / "out/model.tflite"


def depthwise_outputs(path):
    shapes = re.findall(r"depthwise out=\w+\[(.*?)\]", "".join(kernels(built(path))))
    return sum(math.prod(map(int, shape.split(","))) for shape in shapes)


def kernels_by_layer(path):
    """Pairs of a layer and a kernel, in the order in which they run."""
    layer = None
    for line in cli.call("disassemble", built(path)).splitlines():
        if line.startswith("layer"):
            layer = line
        elif " block=" in line:
            yield layer, line


def layers_take_turns(path):
    turns = [name for name, _ in itertools.groupby(name for name, _ in kernels_by_layer(path))]
    return len(turns) > len(set(turns))


def has_bands(path):
    """Whether some window meets its left padding in one kernel and its right padding in another."""
    sides = collections.defaultdict(set)
    for layer, line in kernels_by_layer(path):
        if pad := re.search(r" pad=\[\d+, (\d+), \d+, (\d+)\]", line):
            sides[layer].add((pad[1] != "0", pad[2] != "0"))
    return any({(True, False), (False, True)} <= found for found in sides.values())


@pytest.mark.parametrize("height", [1, 16])
def test_bands_take_less_than_rings_of_whole_rows(height, save):
    shape = (1, height, 4096 // height, 4)
    case = bottleneck(shape)
    path = save(case)
    # At its full width, the first depthwise layer alone needs this much of its input.
    one_ring = min(height, 3) * shape[2] * WIDE
    least = least_size(path, "--sram")
    assert least < 0.7 * one_ring
    build(case, path, "--sram", least)
    assert depthwise_outputs(path) > 2 * 4096 * WIDE and has_bands(path)
    assert build(case, path, "--optimize", "memory")["sram_bytes"] < 2 * one_ring


def test_bands_work_in_place(save):
    shape = (1, 64, 64, 16)
    case = bottleneck(shape)
    path = save(case)
    least = least_size(path, "--sram")
    assert least < 1.7 * math.prod(shape) and least < 0.8 * least_size(
        path, "--sram", "--no-in-place"
    )
    build(case, path, "--sram", least)
    assert has_bands(path)


def test_nothing_is_computed_twice_where_there_is_room(save):
    case = bottleneck((1, 16, 256, 4))
    path = save(case)
    build(case, path, "--sram", "2M")
    assert depthwise_outputs(path) == 2 * 16 * 256 * WIDE and not has_bands(path)


def test_random_panoramas_are_exact_under_random_caps(save):
    banded = 0
    for seed in range(24):
        case = networks.random_panorama(seed)
        path = save(case)
        build_under_random_cap(case, path, seed)
        banded += has_bands(path)
    assert banded >= 12


def test_a_batch_keeps_no_tensor_of_even_one_image_whole(save):
    case = bottleneck((3, 48, 24, 4))
    path, one_image = save(case), 48 * 24 * WIDE
    assert build(case, path, "--sram", one_image // 2)["sram_bytes"] <= one_image // 2
    assert layers_take_turns(path)
    assert least_size(path, "--sram", "--no-fusion") >= 3 * one_image


def test_a_batch_spills_no_more_than_its_images_would_alone(save):
    def cycles(images):
        case = bottleneck((images, 48, 24, 4))
        return build(case, save(case), "--sram", "54K", target="ethos-u65-256")["schedule"][
            "cycles"
        ]

    assert cycles(3) < 3 * cycles(1)


def test_a_batch_takes_no_more_for_its_inner_tensors_than_one_image(save):
    shape = (20, 20, 4)
    one, five = (least_size(save(bottleneck((count, *shape))), "--sram") for count in (1, 5))
    assert five <= one + 2 * 5 * math.prod(shape)


def test_weights_stay_for_all_images_where_there_is_room(save):
    def traffic(images):
        shape = (images, 8, 8, 64)
        case = network(lambda b: ops.conv(b, ops.conv(b, shape=shape, channels=64), shape, 64))
        return build(case, save(case), "--sram", "256K")["schedule"]["external_traffic_bytes"]

    assert traffic(4) < 1.2 * traffic(1)


def test_images_that_depend_on_each_other_keep_their_order(save):
    def layers(b):
        shape = (3, 3, 20, 16)
        x = ops.conv(b, shape=(3, 3, 20, 4), channels=16)
        x = ops.depthwise(b, b.add("TRANSPOSE", [x, [1, 0, 2, 3]], b.like(x)), shape)
        last = b.add("SLICE", [x, [2, 0, 0, 0], [1, 3, 20, 16]], b.like(x))
        x = ops.add(b, ops.depthwise(b, x, shape), last)
        x = b.add("GATHER", [x, [2, 1, 0]], b.like(x), "Gather", axis=0)
        return ops.conv(b, x, shape, 4)

    case = network(layers)
    path = save(case)
    build(case, path, *ALL_ON_NPU, "--sram", least_size(path, "--sram", *ALL_ON_NPU))


def test_random_batches_are_exact_under_random_caps(save):
    by_image = 0
    for seed in range(24):
        case = networks.random_batch(seed)
        path = save(case)
        build_under_random_cap(case, path, seed)
        by_image += layers_take_turns(path)
    assert by_image >= 12
