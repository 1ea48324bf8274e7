"""What the scheduler and its rewrites ask of the NPU is of kinds that Vela asks too, since only
those are known to work on silicon."""

import json
import re

import networks
import numpy as np
import tflite_layers as ops
from plans import ALL_ON_NPU, build, kernels, least_size
from reports import document
from tflite_builder import Builder, Case
from tflite_host_cases import HOST_CASES
from vela import compile_with_vela

import cli

TARGET = "ethos-u55-128"
SHAPE = (1, 48, 16, 16)


def feature_map(line, key):
    """The region of a feature map and the address of each element, or None if there is none."""
    found = re.search(rf" {key}=u?int(\d+)\[(\d+), (\d+), (\d+)\](bricks)?@(\w+)\+(\d+)", line)
    if not found:
        return None

    def numbers(field, default):
        given = re.search(rf" {key}\.{field}=\[(.*?)\]", line)
        return [int(n) for n in given[1].split(",")] if given else default

    bits, height, width, channels = map(int, found.groups()[:4])
    size, bricks = bits // 8, bool(found[5])
    if bricks:
        dense = [width * -(-channels // 16) * 16 * size, 16 * size, width * 16 * size]
    else:
        dense = [width * channels * size, channels * size, 0]
    row, pixel, brick = numbers("strides", dense)
    left, top, _ = numbers("tiles", [width, height, height])
    assert left >= width, "neither compiler wraps a ring sideways"
    y, x, c = np.ogrid[:height, :width, :channels]
    rows = np.where(
        y < top, int(found[7]) + y * row, numbers("bases", [0] * 3)[1] + (y - top) * row
    )
    first = rows + x * pixel + (c // 16 * brick + c % 16 * size if bricks else c * size)
    return found[6], first[..., None] + np.arange(size)


def overlap(line):
    """How a kernel's output lies on its inputs."""
    region, written = feature_map(line, "out")
    for read in (feature_map(line, key) for key in ("in", "a", "b")):
        if not read or read[0] != region or not np.isin(written, read[1]).any():
            continue
        is_one_to_one = " weights=" not in line and " taps=" not in line
        yield "in step" if is_one_to_one and np.array_equal(written, read[1]) else "shifted"


def kinds(path):
    """Each operation with its types, function and order, with each map that wraps round a ring,
    and with how it lies on its input."""
    found = set()
    for line in cli.call("disassemble", path).splitlines():
        if " block=" not in line:
            continue
        fields = dict(re.findall(r" ([\w.]+)=(\w*)", line))
        # Pooling's modes share their registers, and so do the elementwise ones.
        name = re.sub(r".*_pool", "pool", line.split()[0])
        found.add((name, fields.get("in") or fields["a"], fields["out"], fields.get("function")))
        unit = "elementwise" if "a" in fields else "array"
        found |= {(unit, key) for key in fields if key.endswith(".tiles")}
        found |= {(unit, how) for how in overlap(line)}
        if "out.tiles" in fields:
            found.add(("wrapped output", bool(re.search(r" out=[^@]*bricks@", line))))
        if name == "conv":
            is_shallow = int(re.search(r" in=\w+\[\d+, \d+, (\d+)", line)[1]) <= 8
            found.add((fields["in"], fields.get("order", "channels_first"), is_shallow))
    return found


def every_layer(with_tables, dtype="int8"):
    """A wide chain between two narrow ends, which both compilers run in stripes to save memory."""
    b = Builder(dtype, 1)

    def finish(x):
        return b.add("LEAKY_RELU", [x], b.result(), "LeakyRelu", alpha=0.3) if with_tables else x

    x = finish(ops.conv(b, shape=(*SHAPE[:3], 8), channels=64))
    wide = (*SHAPE[:3], 64)
    x = finish(ops.depthwise(b, x, wide))
    for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        x = finish(ops.pool(b, op, x))
    for op, options in [("ADD", "Add"), ("SUB", "Sub"), ("MUL", "Mul")]:
        x = finish(b.add(op, [x, b.random_constant([64])], b.result(), options))
        x = ops.depthwise(b, x, wide)
    return b.finish(ops.conv(b, x, wide, 8))


def single(layer, dtype="int8"):
    b = Builder(dtype, 2)
    return b.finish(layer(b))


def product_in_int32():
    b = Builder("int8")
    x = b.input((1, 32))
    operands = [x, *b.weights_and_bias(x, (16, 32), per_channel=False)]
    y = b.add("FULLY_CONNECTED", operands, b.tensor((1, 16), "int32", (1e-3, 0)), "FullyConnected")
    return Case(b.pack(y), b.inputs)


def test_our_kinds_of_kernel_are_among_velas(tmp_path):
    shared = [
        every_layer(False),
        every_layer(True),
        every_layer(False, "uint8"),
        every_layer(False, "int16"),
        *(
            single(lambda b, shape=shape: ops.conv(b, shape=shape, kernel=1), dtype)
            for dtype in ("int8", "uint8", "int16")
            for shape in [(1, 9, 9, 7), (1, 9, 9, 32)]
        ),
        single(lambda b: ops.arg_max(b, 3, "int64"), "uint8"),
        single(lambda b: ops.softmax(b, shape=(600, 2)), "uint8"),
        networks.mobile(size=96),
        *map(networks.random_backbone, (1, 4, 5, 10)),
        *map(networks.random_panorama, (1, 2, 4)),
        networks.mobile(batch=2),
        single(lambda b: ops.arg_max(b, 3, "int64")),
        single(lambda b: ops.matmul(b, (2, 5, 7), (2, 7, 6))),
        single(lambda b: ops.matmul(b, (2, 40, 48), (2, 48, 36))),
        single(lambda b: ops.matmul(b, (2, 40, 64), (2, 32, 64), adjY=True)),
        single(lambda b: ops.softmax(b, shape=(600, 2))),
        single(lambda b: ops.softmax(b, shape=(600, 21))),
        HOST_CASES["lstm-int8"](),
    ]
    only_for_vela = [
        product_in_int32(),
        single(lambda b: ops.convert(b, "QUANTIZE", "int8"), "int16"),
        *(single(lambda b: ops.binary(b, "MAXIMUM"), dtype) for dtype in ("int8", "int16")),
        single(lambda b: ops.softmax(b), "int16"),
        single(lambda b: ops.convert(b, "QUANTIZE", "uint8")),
        single(lambda b: ops.convert(b, "QUANTIZE", "int8"), "uint8"),
    ]
    path = tmp_path / "model.tflite"
    ours, theirs = set(), set()
    for case in shared + only_for_vela:
        path.write_bytes(case.model)
        theirs |= kinds(compile_with_vela(path, TARGET, tmp_path / "vela", "Size"))
    for case in shared:
        path.write_bytes(case.model)
        for goal in ("latency", "memory"):
            cli.compile_model(
                path, TARGET, tmp_path / "ours", "--on-npu", "all", "--optimize", goal
            )
            ours |= kinds(tmp_path / "ours/model.tflite")
    assert ("array", "in.tiles") in ours and ("conv", "int8", "int8", "table") in ours
    assert ("elementwise", "in step") in ours and ("int16", "taps_first", True) in ours
    assert ours - theirs == set()


def unproven(path):
    cli.call("profile", path, "--report", path.with_suffix(".html"))
    return {one["id"]: one for one in document(path.with_suffix(".html"))["unproven"]}


def test_a_chain_in_the_least_memory_overwrites_only_what_earlier_kernels_read(save, tmp_path):
    shape = (1, 40, 12, 32)

    def chain(b):
        x = ops.depthwise(b, shape=shape)
        for _ in range(4):
            x = ops.depthwise(b, ops.conv(b, x, shape, 32, kernel=1), shape)
        return x

    case = single(chain)
    path, board = save(case), tmp_path / "out/model.tflite"
    least = least_size(path, "--sram", "--no-fusion")
    # Nine layers that each began two rows lower would take more.
    assert build(case, path, "--no-fusion", "--sram", least)["arena_bytes"] < 1.15 * np.prod(shape)
    assert [how for line in kernels(board) for how in overlap(line)] == []
    assert unproven(board) == {}


def test_a_call_that_only_reshapes_has_a_kernel(save, tmp_path):
    case = single(lambda b: ops.move(b, "RESHAPE", [[1, 64]], (1, 4, 4, 4)))
    assert build(case, save(case), *ALL_ON_NPU)["npu_calls"] == 1
    assert len(kernels(tmp_path / "out/model.tflite")) == 1


def test_uint8_reaches_int16_and_back_through_int8(save, tmp_path):
    b = Builder("uint8", 3)
    x = b.input((1, 16, 16, 16))
    for dtype in ("int16", "uint8"):
        x = b.add("QUANTIZE", [x], b.tensor((1, 16, 16, 16), dtype, b.quant(3.0, dtype)))
        x = b.add("MAXIMUM", [x, x], b.tensor((1, 16, 16, 16), dtype, x.quant))
    path, board = save(Case(b.pack(x), b.inputs)), tmp_path / "out/model.tflite"
    assert cli.compile_model(path, TARGET, board.parent, *ALL_ON_NPU)["cpu_ops"] == 0
    # LiteRT lacks these conversions.
    np.testing.assert_equal(cli.run(board, b.inputs), cli.run(path, b.inputs))
    assert not [kind for kind in kinds(board) if {"uint8", "int16"} <= set(kind)]


def test_the_report_lists_weights_made_at_run_time(save, tmp_path):
    path = save(single(lambda b: ops.matmul(b, (2, 40, 48), (2, 48, 36))))
    cli.compile_model(path, TARGET, tmp_path / "out", *ALL_ON_NPU)
    report = json.loads((tmp_path / "out/report.json").read_text())
    [made] = report["unproven"]
    assert made["id"] == "weights_made_at_run_time" and made["kernels"] >= 2
    assert [report["nodes"][node]["op"] for node in made["nodes"]] == ["MatMul"]
    assert unproven(compile_with_vela(path, TARGET, tmp_path / "vela")) == {}


def test_the_report_lists_what_an_edited_stream_does(save, tmp_path):
    path = save(single(lambda b: ops.conv(b, shape=(1, 8, 8, 8), channels=8, kernel=1), "int16"))
    cli.compile_model(path, TARGET, tmp_path, *ALL_ON_NPU, "--no-in-place", "--no-prefetch")
    text = cli.call("disassemble", tmp_path / "model.tflite")

    def listed(edited):
        assert edited != text
        (tmp_path / "program.txt").write_text(edited)
        out, flags = tmp_path / "edited.tflite", ("--program", tmp_path / "program.txt")
        cli.call("assemble", tmp_path / "model.tflite", *flags, "-o", out, "--no-checks")
        cli.call("profile", out, "--no-checks", "--report", tmp_path / "page.html")
        return [one["id"] for one in document(tmp_path / "page.html")["unproven"]]

    source = re.search(r" in=\w+\[.*?\]@(\S+)", text)[1]
    assert listed(re.sub(r"( out=\w+\[.*?\]@)\S+", rf"\g<1>{source}", text)) == [
        "overwrites_own_input"
    ]
    assert listed(text.replace(" order=taps_first", "")) == ["depth_first_on_few_channels"]
    assert listed(text.replace(" in=int16", " in=uint8")) == ["unusual_types"]
    assert listed(text.splitlines()[0]) == ["empty_stream"]
