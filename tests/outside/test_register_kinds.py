"""What the scheduler and its rewrites ask of the NPU is of kinds that Vela asks too, since only
those are known to work on silicon."""

import re

import networks
import tflite_layers as ops
from tflite_builder import Builder
from tflite_host_cases import HOST_CASES
from vela import compile_with_vela

import cli

TARGET = "ethos-u55-128"
SHAPE = (1, 48, 16, 16)


def kinds(path):
    """Each operation with its types and function, and with each map that wraps round a ring."""
    found = set()
    for line in cli.call("disassemble", path, "--no-checks").splitlines():
        if " block=" not in line:
            continue
        fields = dict(re.findall(r" ([\w.]+)=u?(\w*)", line))
        # Pooling's modes share their registers, and so do the elementwise ones.
        name = re.sub(r".*_pool", "pool", line.split()[0])
        found.add((name, fields.get("in") or fields["a"], fields["out"], fields.get("function")))
        unit = "elementwise" if "a" in fields else "array"
        found |= {(unit, key) for key in fields if key.endswith(".tiles")}
        if "out.tiles" in fields:
            found.add(("wrapped output", bool(re.search(r" out=[^@]*bricks@", line))))
    return found


def every_layer(with_tables):
    """A wide chain between two narrow ends, which both compilers run in stripes to save memory."""
    b = Builder("int8", 1)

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


def test_our_kinds_of_kernel_are_among_velas(tmp_path):
    shared = [
        every_layer(False),
        every_layer(True),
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
    ]
    only_for_vela = [
        HOST_CASES["lstm-int8"](),
        single(lambda b: ops.convert(b, "QUANTIZE", "int8"), "int16"),
        *(single(lambda b: ops.binary(b, "MAXIMUM"), dtype) for dtype in ("int8", "int16")),
        single(lambda b: ops.softmax(b), "int16"),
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
    assert ours - theirs == set()
