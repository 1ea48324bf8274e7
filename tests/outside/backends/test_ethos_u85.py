"""The Ethos-U85: Vela's streams prove the decoder, the checkers and the simulator, and those prove
our own streams, always against LiteRT's reference kernels."""

import itertools
import json
import re
import zlib

import networks
import numpy as np
import pytest
import tflite_layers as ops
import u85_layers
from onnx_builder import Model
from plans import ALL_ON_NPU, build, build_under_random_cap, kernels, network
from reports import document
from tflite_builder import operator_names, reference
from tflite_cases import CASES
from u85_layers import OF_BOTH_COMPILERS, OF_VELA, case_of
from vela import compile_with_vela

import cli

QUANTISED = [name for name in CASES if name.endswith(("int8", "int16"))]
# Here Vela 5's own lowering differs from the reference kernels, or Vela fails. It cuts the
# multipliers of an int16 convolution with int32 biases, and takes half-pixel centres for a nearest
# resize by a fraction. It also sets too large a BLOCKDEP for a kernel that follows a resize and has
# a stride larger than its window, and our hazard checker refuses such a stream.
VELA_DIFFERS = re.compile(
    r".*bias32.*int16|matmul-broadcast|abs-rescaled|(sum|div|cast)-.*uint8|reduce_m..-batch2"
    r"|strided_slice-new_axis|resize_nearest-asymmetric_odd|prelu-channels-uint8"
)
STAYS_ON_CPU = re.compile(r"dequantize|div-|average_pool-10x4")
# TFLite Micro has no kernel for some of these, and the NPU's would round differently.
ODD_RESIZES = re.compile(r"resize_bilinear.*(x3|odd)")


def some_u85(key):
    return cli.some_npu(key, cli.U85S)


def velas_program(case, path, target, optimise="Performance"):
    """The disassembly of a stream that gives the reference's results in any legal order."""
    compiled = compile_with_vela(path, target, path.parent / "vela", optimise)
    if b"ethos-u" not in compiled.read_bytes():
        return ""
    # Vela renames the tensors of a gather, so they go by their order.
    ports = json.loads(cli.call("inspect", compiled, "--json"))["inputs"]
    inputs = dict(zip((port["name"] for port in ports), case.inputs.values(), strict=True))
    expected = list(reference(case.model, case.inputs).values())
    for flags in [(), ("--shuffle", 1)]:
        np.testing.assert_equal(list(cli.run(compiled, inputs, *flags).values()), expected)
    return cli.call("disassemble", compiled)


@pytest.mark.parametrize(
    "name", [n for n in QUANTISED if zlib.crc32(n.encode()) % 4 == 1 and not VELA_DIFFERS.match(n)]
)
def test_velas_operator(name, save):
    case = CASES[name]()
    velas_program(case, save(case), some_u85(name))


@pytest.mark.parametrize("name", [*OF_BOTH_COMPILERS, *OF_VELA])
def test_velas_use_of_what_is_new(name, save):
    layers, dtype, pattern = (OF_BOTH_COMPILERS | OF_VELA)[name]
    case = case_of(layers, dtype)
    assert re.search(pattern, velas_program(case, save(case), some_u85(name)))


@pytest.mark.parametrize("optimise", ["Performance", "Size"])
@pytest.mark.parametrize("target", cli.U85S)
def test_velas_mobile_network(target, optimise, save, tmp_path):
    case = networks.mobile(size=96)
    assert " then add " in velas_program(case, save(case), target, optimise)
    [compiled] = (tmp_path / "vela").glob("*.tflite")
    cli.call("profile", compiled, "--report", tmp_path / "page.html")
    assert document(tmp_path / "page.html")["unproven"] == []


@pytest.mark.parametrize("name", [name for name in QUANTISED if not ODD_RESIZES.match(name)])
def test_our_operator(name, save):
    case = CASES[name]()
    report = build(case, save(case), *ALL_ON_NPU, target=some_u85(name))
    assert (report["cpu_ops"] > 0) == bool(STAYS_ON_CPU.match(name)), report["layers"]


@pytest.mark.parametrize("name", OF_BOTH_COMPILERS)
def test_our_use_of_what_is_new(name, save, tmp_path):
    layers, dtype, pattern = OF_BOTH_COMPILERS[name]
    case = case_of(layers, dtype)
    assert build(case, save(case), *ALL_ON_NPU, target=some_u85(name))["cpu_ops"] == 0
    assert re.search(pattern, cli.call("disassemble", tmp_path / "out/model.tflite"))


@pytest.mark.parametrize("values", [3, 15, 255])
def test_weights_that_meet_few_pixels_take_the_fast_format(values, save, tmp_path):
    def layers(b):
        return u85_layers.with_weights(b, u85_layers.palette(values), (1, 2, 4, 256), 96)

    case = case_of(layers, "int8")
    path = save(case)
    flags = (
        "--set",
        "memory.dram.bytes_per_cycle=32",
        "--set",
        "memory.dram.read_latency_cycles=16",
    )
    build(case, path, *ALL_ON_NPU, *flags, target="ethos-u85-256")
    assert all("fast_weights=1" in line for line in kernels(tmp_path / "out/model.tflite"))


@pytest.mark.parametrize("make", [networks.random_network, networks.random_backbone])
@pytest.mark.parametrize("seed", range(30))
def test_random_networks_are_exact_under_random_caps(seed, make, save):
    case = make(seed)
    build_under_random_cap(case, save(case), seed, cli.U85S[seed % len(cli.U85S)])


@pytest.mark.parametrize("make", [networks.random_panorama, networks.random_batch])
@pytest.mark.parametrize("seed", range(10))
def test_bands_and_batches_are_exact_under_random_caps(seed, make, save):
    case = make(seed)
    build_under_random_cap(case, save(case), seed, cli.U85S[seed % len(cli.U85S)])


def test_no_fusion_makes_no_chains(save, tmp_path):
    case = case_of(u85_layers.residual, "int8")
    chained = build(case, save(case), *ALL_ON_NPU, target=cli.U85S[1])
    plain = build(case, save(case), *ALL_ON_NPU, "--no-fusion", target=cli.U85S[1])
    assert len(kernels(tmp_path / "out/model.tflite")) == 3
    assert chained["schedule"]["cycles"] < plain["schedule"]["cycles"]


def test_a_result_that_is_needed_later_ends_its_chain(save, tmp_path):
    def layers(b):
        y = ops.conv(b, shape=u85_layers.IMAGE, channels=20)
        z = b.add("MUL", [y, b.random_constant([20])], b.result(b.quant(12)), "Mul")
        return b.add("ADD", [ops.conv(b, z, u85_layers.IMAGE, 20), y], b.result(), "Add")

    case = network(layers)
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[2])
    lines = kernels(tmp_path / "out/model.tflite")
    assert [line.count(" then ") for line in lines] == [0, 0, 1]


def test_int16_convolutions_keep_48_bit_sums_whatever_their_bias(save, tmp_path):
    case = network(lambda b: ops.conv(b, bias_type="int32"), "int16")
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[0])
    *_, conv, load = kernels(tmp_path / "out/model.tflite")
    assert "accumulator=48" in conv and load.split()[0] == "load"


def test_a_gather_counts_negative_indices_from_the_end_and_refuses_others(save, tmp_path):
    case = case_of(u85_layers.gather("int32"), "int8")
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[1])
    board, (name, indices) = tmp_path / "out/model.tflite", *case.inputs.items()
    np.testing.assert_equal(cli.run(board, {name: indices - 50}), cli.run(board, case.inputs))
    np.savez(tmp_path / "far.npz", **{name: indices + 50})
    assert "outside an axis of 50" in cli.refusal(
        1, "run", board, "--input", tmp_path / "far.npz", "-o", tmp_path / "out.npz"
    )


def test_attention_is_one_call_whose_values_are_transposed_as_they_are_made(save, tmp_path):
    tokens, heads, depth = 40, 3, 16

    def layers(b):
        x = b.input((1, 1, tokens, heads * depth))

        def projected(order):
            y = ops.conv(b, x, (1, 1, tokens, heads * depth), heads * depth, kernel=1)
            y = b.add("RESHAPE", [y, [tokens, heads, depth]], b.like(y))
            return b.add("TRANSPOSE", [y, order], b.like(y))

        def product(left, right):
            return b.add("BATCH_MATMUL", [left, right], b.result(b.quant(20)), "BatchMatMul")

        scores = product(projected([1, 0, 2]), projected([1, 2, 0]))
        return product(ops.softmax(b, scores), projected([1, 0, 2]))

    case = network(layers)
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[3])
    board = tmp_path / "out/model.tflite"
    assert operator_names(board.read_bytes()) == ["ethos-u"]
    # The softmax may transpose its own input, to pool the maxima of its rows.
    pairs = itertools.pairwise([*kernels(board), ""])
    turning = [line for line, later in pairs if "out.order=" in line and "max_pool" not in later]
    assert {line.split()[0] for line in turning} == {"conv"}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize(
    ("size", "grid"),
    [([48, 64], {}), ([384, 128], {"halfPixelCenters": True}), ([33, 97], {"alignCorners": True})],
)
def test_a_large_linear_resize_is_one_kernel(size, grid, dtype, save, tmp_path):
    case = case_of(
        lambda b: ops.resize(b, "RESIZE_BILINEAR", size, shape=(1, 3, 4, 5), **grid), dtype
    )
    assert build(case, save(case), *ALL_ON_NPU, target=some_u85(dtype))["cpu_ops"] == 0
    assert {line.split()[0] for line in kernels(tmp_path / "out/model.tflite")} == {
        "resize_bilinear"
    }


def test_a_layer_that_the_cpu_computes_in_floats_gives_its_own_cause(save):
    case = case_of(lambda b: ops.resize(b, "RESIZE_BILINEAR", [12, 15]), "int16")
    assert "found 4x5 to 12x15" in cli.call("inspect", save(case), "--target", cli.U85S[0])


@pytest.mark.parametrize("name", ["transpose", "arg_max_channels", "chain"])
def test_qualify_follows_reordered_and_chained_results(name, save, tmp_path):
    case = case_of(*OF_BOTH_COMPILERS[name][:2])
    cli.call("qualify", save(case), "--target", cli.U85S[0], *ALL_ON_NPU, "-o", tmp_path / "out")


def test_a_file_for_a_dedicated_sram_names_what_another_board_lacks(save, tmp_path):
    case = networks.mobile(size=32)
    build(case, save(case), target="ethos-u85-256")
    command = ("profile", tmp_path / "out/model.tflite", "--target", "alif-ensemble-e8")
    assert "dedicated fast memory" in cli.refusal(1, *command)


@pytest.mark.parametrize("target", [cli.U85S[1], "ethos-u55-128"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_scatter_to_constant_places_is_on_the_npu(dtype, target, save):
    case = case_of(u85_layers.scatter, dtype)
    assert build(case, save(case), *ALL_ON_NPU, target=target)["cpu_ops"] == 0


def test_rows_that_are_replaced_at_run_time_go_by_the_dma(tmp_path):
    m = Model()
    rows = m.input(np.array([[7], [-2], [0], [7]], np.int64))
    updates = m.add("MatMul", m.input((4, 8)), m.floats(8, 24) / 4)
    m.output(m.add("Relu", m.add("ScatterND", m.input((12, 24)), rows, updates)))
    np.savez(tmp_path / "calib.npz", **{name: x[None] for name, x in m.feeds.items()})
    flags = (*ALL_ON_NPU, "--calib", tmp_path / "calib.npz")
    cli.compile_model(m.save(tmp_path), cli.U85S[1], tmp_path / "out", *flags)
    assert "indexed=destination" in cli.call("disassemble", tmp_path / "out/model.tflite")
    for flags in [(), ("--shuffle", 1)]:
        [found] = cli.run(tmp_path / "out/model.tgx", m.feeds, *flags).values()
        np.testing.assert_allclose(found, *m.expected().values(), atol=0.1)


def test_irregular_constant_rows_go_by_the_dma(save, tmp_path):
    def layers(b):
        x = b.input((200, 32))
        indices = b.constant(b.rng.integers(0, 200, 150).astype(np.int32))
        return b.add("GATHER", [x, indices], b.like(x), "Gather")

    case = network(layers)
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[1])
    assert "indexed=source" in cli.call("disassemble", tmp_path / "out/model.tflite")


@pytest.mark.parametrize("order", [[0, 2, 1, 3], [0, 3, 1, 2]])
def test_a_convolution_writes_its_results_transposed(order, save, tmp_path):
    case = network(u85_layers.transposed_convolution(order))
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[1])
    assert {line.split()[0] for line in kernels(tmp_path / "out/model.tflite")} == {"conv"}


@pytest.mark.parametrize("target", [cli.U85S[1], "ethos-u55-128"])
@pytest.mark.parametrize("pool", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_a_pool_with_long_strides_takes_no_kernel_for_each_pixel(pool, target, save, tmp_path):
    shape = (1, 40, 50, 8)
    case = network(lambda b: ops.pool(b, pool, shape=shape, kernel=5, stride=5, padding=ops.VALID))
    build(case, save(case), *ALL_ON_NPU, target=target)
    assert len(kernels(tmp_path / "out/model.tflite")) <= 8 + 10


@pytest.mark.parametrize("padding", [ops.SAME, ops.VALID])
@pytest.mark.parametrize(
    ("kernel", "stride"), [((10, 4), 2), ((11, 4), 2), ((9, 8), 1), ((6, 7), 1)]
)
def test_a_tall_window_over_one_channel_gathers_rows_that_overlap(
    kernel, stride, padding, save, tmp_path
):
    window = dict(kernel=kernel, stride=stride, padding=padding)

    def layers(b):
        # The pool keeps the results out of the DRAM, which would bound any form alike.
        x = ops.conv(b, shape=(1, 49, 25, 1), channels=128, **window)
        return ops.pool(b, "MAX_POOL_2D", x, stride=3)

    case = network(layers)
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[1])
    assert "dilation=[2, 1]" in "".join(kernels(tmp_path / "out/model.tflite"))


def test_a_depthwise_layer_of_few_channels_is_a_dense_convolution(save, tmp_path):
    case = network(lambda b: ops.depthwise(b, shape=(1, 48, 48, 8)))
    build(case, save(case), *ALL_ON_NPU, target=cli.U85S[1])
    assert {line.split()[0] for line in kernels(tmp_path / "out/model.tflite")} == {"conv"}
