"""Products of two activations, whose right operand the NPU encodes as weights while it runs."""

import json
import re

import numpy as np
import pytest
import tflite_layers as ops
from ethosu import mlw_codec
from ethosu.vela import api
from plans import ALL_ON_NPU, U55, build, build_under_random_cap, cycles, network
from tflite_builder import assert_same, reference, unpack
from vela import compile_with_vela

import cli

MADE = "weights that the NPU encodes"


def product(left, right, zero_point=3, **fields):
    def layers(b):
        inputs = [b.input(left, (0.03, -2)), b.input(right, (0.03, zero_point))]
        # Wide enough that few results saturate.
        span = 20 * np.sqrt(left[-2 if fields.get("adjX") else -1])
        return b.add("BATCH_MATMUL", inputs, b.result(b.quant(span)), "BatchMatMul", **fields)

    return network(layers)


def slice_header(stream, at=0):
    """The fields of a slice that sets an alphabet, from bit `at`, but for its count."""
    bits = int.from_bytes(stream[:16], "little") >> at
    fields = {}
    sizes = {"run_shift": 3, "count": 15, "index_shift": 3, "truncated": 1, "sets_alphabet": 1}
    for name, size in (sizes | {"offset": 5, "palette": 5, "width": 3}).items():
        fields[name], bits = bits % 2**size, bits >> size
    return fields | {"count": None}


def made_stream(case, path, target, array=0):
    """The first product's stream for an array, from a program that stops to output it instead."""
    build(case, path, *ALL_ON_NPU, target=target)
    compiled = path.parent / "out/model.tflite"
    lines = cli.call("disassemble", compiled).splitlines()
    at = next(i for i, x in enumerate(lines) if " conv " in x and "function=table" not in x)
    channels, output = re.search(r"out=\w+\[\d+, \d+, (\d+)\]@(\S+)", lines[at]).groups()
    stream = re.search(r"weights=\[(.*?)\]", lines[at])[1].split(", ")[array]
    size = int(stream.split(":")[1])
    text, edited = path.with_name("edited.txt"), path.with_name("edited.tflite")
    ending = ["wait for=kernels", f"transfer from={stream} to={output}:{size}"]
    text.write_text("\n".join(lines[:at] + ending))
    cli.call("assemble", compiled, "--program", text, "-o", edited, "--no-checks")
    [result] = cli.run(edited, case.inputs, "--no-checks").values()
    return bytearray(result.tobytes()[:size]), int(channels)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("target", cli.NPUS)
def test_velas_decoder_reads_the_stream_as_it_reads_velas_own(target, adjoint, save):
    case = product((1, 256, 64), (1, 64, 64), zero_point=-128, adjY=adjoint)
    right = case.inputs["in1"][0].astype(np.int16) + 128
    columns = right if adjoint else right.T
    terms = np.hstack([(columns - 127 * term).clip(0, 127) for term in range(3)])
    arrays = 2 if target.endswith("512") else 1
    accelerator = api.NpuAccelerator[target.replace("-", "_").replace("ethos_u", "Ethos_U")]
    for array in range(arrays):
        stream, channels = made_stream(case, save(case), target, array)
        weights = np.ascontiguousarray(terms[array:channels:arrays, None, None, :])
        order = api.NpuBlockTraversal.DEPTH_FIRST
        velas = api.npu_encode_weights(accelerator, weights, (1, 1), 8, len(weights), False, order)
        assert mlw_codec.decode(stream) == mlw_codec.decode(velas)


def test_vela_emits_the_same_kind_of_slice(save, tmp_path):
    def incompressible(b):
        weights = b.constant(b.rng.integers(-127, 128, (64, 64)).astype(np.int8), (0.01, 0))
        bias = b.constant(np.zeros(64, np.int32), (0.01 * 0.03, 0))
        inputs = [b.input((8, 64), (0.03, 0)), weights, bias]
        return b.add("FULLY_CONNECTED", inputs, b.result(), "FullyConnected")

    theirs = compile_with_vela(save(network(incompressible)), U55, tmp_path, "Size")
    [offset] = re.findall(r"weights=\[constants\+(\d+)", cli.call("disassemble", theirs))
    model = unpack(theirs.read_bytes())
    graph = model.subgraphs[0]
    constants = bytes(model.buffers[graph.tensors[graph.operators[0].inputs[1]].buffer].data)
    case = product((1, 256, 64), (1, 64, 64))
    ours, _ = made_stream(case, save(case), U55)
    assert slice_header(ours) == slice_header(ours, 44) == slice_header(constants[int(offset) :])


@pytest.mark.parametrize("seed", range(36))
def test_random_products_are_exact_under_random_caps(seed, save):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.choice([24, 32, 45, 64, 100, 150], 3)
    batches = [((), ()), ((3,), (3,)), ((2, 2), (2, 1)), ((1,), (2,))][seed % 4]
    # LiteRT's results are no product where it both turns the left operand and broadcasts.
    flips = {"adjX": seed % 5 == 0 and batches[0] == batches[1], "adjY": seed % 3 == 0}
    left = (*batches[0], *(rows, depth)[:: -1 if flips["adjX"] else 1])
    right = (*batches[1], *(depth, columns)[:: -1 if flips["adjY"] else 1])
    case = product(left, right, int(rng.choice([-128, -127, -20, 0, 126, 127])), **flips)
    path = save(case)
    assert MADE in str(build(case, path, *ALL_ON_NPU, target=cli.some_npu(seed))["layers"])
    build_under_random_cap(case, path, seed)


@pytest.mark.parametrize(("depth", "is_made"), [(2048, True), (2049, False)])
def test_a_product_too_deep_for_one_stream_is_elementwise(depth, is_made, save):
    case = product((16, depth), (depth, 16))
    assert (MADE in str(build(case, save(case), *ALL_ON_NPU)["layers"])) == is_made


def test_each_sample_gets_its_own_weights(save, tmp_path):
    case = product((1, 32, 32), (1, 32, 32))
    assert MADE in str(build(case, save(case), *ALL_ON_NPU)["layers"])
    rng = np.random.default_rng(0)
    inputs = {name: rng.integers(-128, 128, (64, 1, 32, 32), np.int8) for name in case.inputs}
    [found] = cli.run(tmp_path / "out/model.tflite", inputs, "--threads", 1).values()
    for i, result in enumerate(found):
        [expected] = reference(case.model, {name: x[i] for name, x in inputs.items()}).values()
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("seed", range(6))
def test_attention_is_exact_and_moves_no_keys_or_values_first(seed, save, tmp_path):
    tokens, heads, depth = 48, 2, 32

    def attention(b):
        x = b.input((tokens, 64))

        def project(order):
            y = ops.fully_connected(b, x, depth=64, units=heads * depth)
            y = b.add("RESHAPE", [y, [tokens, heads, depth]], b.like(y))
            return b.add("TRANSPOSE", [y, order], b.like(y))

        operands = [project([1, 0, 2]), project([1, 2, 0])]
        scores = b.add("BATCH_MATMUL", operands, b.result(b.quant(60)), "BatchMatMul")
        operands = [ops.softmax(b, scores), project([1, 0, 2])]
        return b.add("BATCH_MATMUL", operands, b.result(), "BatchMatMul")

    case = network(attention)
    path = save(case)
    layers = str(build(case, path, *ALL_ON_NPU, target=cli.NPUS[seed])["layers"])
    assert layers.count(MADE) == layers.count("part of the product") == 2
    build_under_random_cap(case, path, seed)


def test_a_product_is_ten_times_as_fast_as_velas(save, tmp_path):
    case = product((1, 64, 64), (1, 64, 64))
    path = save(case)
    theirs = compile_with_vela(path, U55, tmp_path)
    assert_same(cli.run(theirs, case.inputs), reference(case.model, case.inputs))
    assert 10 * cycles(path) < json.loads(cli.call("profile", theirs, "--json"))["cycles"]
