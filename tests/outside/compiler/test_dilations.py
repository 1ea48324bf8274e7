"""Dilated convolutions as TensorFlow spells them, between SPACE_TO_BATCH_ND and its inverse."""

import pytest
import tflite_layers as ops
from plans import ALL_ON_NPU, build, kernels, network
from tflite_builder import operator_names

import cli

CHANNELS = 8


def paddings(extents, block, kernel, padding):
    """The pads and the crops that TensorFlow chooses."""
    pads, crops = [], []
    for extent, dilation in zip(extents, block, strict=True):
        total = {"same": dilation * (kernel - 1), "causal": dilation * (kernel - 1), "valid": 0}
        before = total[padding] // (1 if padding == "causal" else 2)
        extra = -(extent + total[padding]) % dilation
        pads.append([before, total[padding] - before + extra])
        crops.append([0, extra])
    return pads, crops


def batched(
    extents=(11, 13),
    block=(2, 3),
    kernel=3,
    padding="same",
    layer=ops.conv,
    batch=1,
    unit_axis=1,
    between=lambda b, y: y,
    crop=0,
    **settings,
):
    def layers(b):
        pads, crops = paddings(extents, block, kernel, padding)
        x = b.input((batch, *extents, CHANNELS))
        y = b.add("SPACE_TO_BATCH_ND", [x, block, pads], b.like(x))
        shape, taps = (1, 1, 1, CHANNELS), kernel
        if len(extents) == 1:
            y = b.add("EXPAND_DIMS", [y, unit_axis], b.like(y))
            taps = (1, kernel) if unit_axis == 1 else (kernel, 1)
        depth = {"channels": CHANNELS} if layer is ops.conv else {}
        y = layer(b, y, shape, kernel=taps, **{"padding": ops.VALID} | depth | settings)
        if len(extents) == 1:
            y = b.add("SQUEEZE", [y], b.like(y), "Squeeze", squeezeDims=[unit_axis])
        y = between(b, y)
        crops = [[before + crop, after] for before, after in crops]
        return b.add("BATCH_TO_SPACE_ND", [y, block, crops], b.like(y))

    return layers


def bias_and_relu(b, y):
    y = ops.add(b, y, b.random_constant([CHANNELS]))
    return b.add("RELU", [y], b.like(y))


FOLDED = {
    "same": batched(),
    "valid": batched(padding="valid", activation=ops.RELU),
    "even_kernel": batched(kernel=2, block=(3, 3)),
    "depthwise": batched(layer=ops.depthwise, block=(4, 4)),
    "batch": batched(batch=2),
    "bias": batched(between=bias_and_relu),
    "long_crop": batched(crop=4),
    "row": batched((37,), (4,), padding="causal", between=bias_and_relu),
    "column": batched((37,), (2,), unit_axis=2, layer=ops.depthwise),
}
KEPT = {
    "stride": batched((12, 12), (2, 2), stride=2),
    "addend_for_each_pixel": batched(
        (12, 12), (2, 2), between=lambda b, y: ops.add(b, y, b.random_constant([6, 6, CHANNELS]))
    ),
    "long_reach": batched((200,), (64,), padding="causal"),
}


def optimised_operators(path):
    out = path.with_name("optimised.tflite")
    cli.call("optimize", path, "-o", out)
    return operator_names(out.read_bytes())


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("name", FOLDED | KEPT)
def test_the_results_stay_and_the_transposes_go_where_they_can(name, dtype, save):
    case = network((FOLDED | KEPT)[name], dtype)
    path = save(case)
    target = cli.some_npu(name, cli.NPUS + cli.U85S)
    assert build(case, path, *ALL_ON_NPU, target=target)["cpu_ops"] == 0
    assert ("TRANSPOSE" in optimised_operators(path)) == (name in KEPT)


def test_the_pads_and_crops_become_the_padding_of_one_kernel(save, tmp_path):
    case = network(batched(block=(2, 2)))
    build(case, save(case), *ALL_ON_NPU, "--no-tiling")
    [kernel] = kernels(tmp_path / "out/model.tflite")
    assert "dilation=[2, 2]" in kernel
