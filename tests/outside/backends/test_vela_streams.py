"""Vela's streams, with all checks on, against LiteRT's reference kernels: the outside proof that
the decoder, the checkers and the simulator are right."""

import json
import re
import zlib

import networks
import pytest
import tflite_layers as ops
from tflite_builder import Builder, assert_same, operator_names, reference, unpack
from tflite_cases import CASES
from vela import compile_with_vela

import cli

# Here Vela's own lowering differs from the reference kernels, or Vela fails.
VELA_DIFFERS = re.compile(
    r".*bias32-int16|matmul-broadcast|prelu-channels-uint8|abs-rescaled|sum-.*uint8"
    r"|reduce_m..-batch2|transpose-.*uint8|strided_slice-new_axis"
)
# Starting Vela takes most of the time, so each operator's variants take turns through the types.
SAMPLE = [
    name
    for name in CASES
    if name.endswith(("int8", "int16"))
    and not VELA_DIFFERS.match(name)
    and zlib.crc32(name.encode()) % 3 == 0
]


def compare(case, path, target, optimise="Performance"):
    compiled = compile_with_vela(path, target, path.parent / "vela", optimise)
    expected = reference(case.model, case.inputs)
    assert_same(cli.run(compiled, case.inputs), expected)
    if b"ethos-u" in compiled.read_bytes():  # Vela may leave it all to the CPU.
        assert_same(cli.run(compiled, case.inputs, "--shuffle", 1), expected)
    return compiled


@pytest.mark.parametrize("name", SAMPLE)
def test_operator(name, save):
    case = CASES[name]()
    compare(case, save(case), cli.some_npu(name))


@pytest.mark.parametrize("optimise", ["Performance", "Size"])
@pytest.mark.parametrize("target", cli.NPUS)
def test_mobile_network(target, optimise, save):
    case = networks.mobile(size=96)
    compiled = compare(case, save(case), target, optimise)
    assert operator_names(compiled.read_bytes()) == ["ethos-u"]


@pytest.mark.parametrize("seed", [seed for seed in range(32) if seed % 4 != 2])
def test_random_network(seed, save):
    case = networks.random_network(seed)
    compare(case, save(case), cli.some_npu(seed), ["Performance", "Size"][seed % 2])


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u65-512"])
def test_our_constants_are_within_one_percent_of_velas(target, save, tmp_path):
    path = save(networks.mobile())
    theirs = json.loads(cli.call("inspect", compile_with_vela(path, target, tmp_path), "--json"))
    ours = cli.compile_model(path, target, tmp_path / "ours")
    assert ours["constant_bytes"] <= 1.01 * theirs["constant_bytes"]


def test_two_calls_may_write_one_concatenation(save):
    b = Builder("int8", 1)
    x = ops.conv(b, shape=(1, 10, 10, 4), channels=16)
    y = ops.pool(b, "MAX_POOL_2D", x, kernel=2)
    picked = b.add("GATHER", [y, list(range(15, -1, -1))], b.like(x), "Gather", axis=3)
    parts = [ops.pool(b, "MAX_POOL_2D", part) for part in (x, picked)]
    case = b.finish(b.add("CONCATENATION", parts, b.like(x), "Concatenation", axis=3))
    compiled = compare(case, save(case), "ethos-u55-128")
    written = [i for op in unpack(compiled.read_bytes()).subgraphs[0].operators for i in op.outputs]
    assert len(set(written)) < len(written)
