"""The scheduler: its caps, goals and switches, and that no plan changes a result."""

import json

import networks
import numpy as np
import pytest
import tflite_layers as ops
from plans import (
    ALL_ON_NPU,
    U55,
    build,
    build_under_random_cap,
    cycles,
    inspect,
    kernels,
    least_size,
    network,
)
from tflite_builder import operator_names
from vela import compile_with_vela

import cli


@pytest.mark.parametrize("make", [networks.random_network, networks.random_backbone])
@pytest.mark.parametrize("seed", [*range(24), 159, 170])
def test_random_networks_are_exact_under_random_caps(seed, make, save):
    case = make(seed)
    build_under_random_cap(case, save(case), seed)


def test_fusion_keeps_no_expanded_tensor_whole(save):
    def bottleneck(b):
        x = ops.conv(b, shape=(1, 48, 48, 8), channels=64, kernel=1)
        return ops.conv(b, ops.depthwise(b, x, (1, 48, 48, 64)), (1, 48, 48, 64), 8, kernel=1)

    case = network(bottleneck)
    path, expanded = save(case), 48 * 48 * 64
    assert least_size(path, "--sram", "--no-fusion") >= expanded
    assert least_size(path, "--sram", "--no-tiling") >= expanded
    build(case, path, "--sram", expanded // 4)
    assert any(".tiles=" in line for line in kernels(path.parent / "out/model.tflite"))


def test_a_chain_works_in_place(save):
    shape = (1, 40, 12, 32)

    def chain(b):
        x = ops.depthwise(b, shape=shape)
        return ops.depthwise(b, ops.conv(b, x, shape, 32, kernel=1), shape)

    case = network(chain)
    path, tensor = save(case), int(np.prod(shape))
    assert least_size(path, "--sram", "--no-in-place") >= 2 * tensor
    build(case, path, "--no-fusion", "--sram", int(1.3 * tensor))


def test_a_refusal_names_the_tensors_that_set_the_size(save):
    path = save(network(lambda b: ops.conv(b, shape=(1, 20, 20, 64), channels=8)))
    assert "'in0' (25.0 KiB)" in cli.refusal(1, "inspect", path, "--target", U55, "--sram", "8K")


def test_the_flash_cap_is_kept_or_the_least_size_is_named(save, tmp_path):
    case = networks.mobile()
    path = save(case)
    least = least_size(path, "--flash")
    assert least < build(case, path)["flash_bytes"]
    message = cli.refusal(1, "compile", path, "--target", U55, "--flash", least - 1, "-o", tmp_path)
    assert "(weights)" in message
    build(case, path, "--flash", least)
    assert (tmp_path / "out/model.tflite").stat().st_size == least


def test_the_goal_and_the_curve_keep_to_the_flash_cap(save, tmp_path):
    path = save(networks.mobile())
    flash = ("--flash", least_size(path, "--flash") + 200)
    lean = cli.compile_model(path, U55, tmp_path, *flash, "--optimize", "memory", "--pareto")
    assert lean["flash_bytes"] <= flash[1]
    point = lean["schedule"]["pareto"][0]
    cap = ("--sram", point["cap_bytes"]) if point["cap_bytes"] else ()
    assert inspect(path, *flash, *cap)["schedule"]["cycles"] == point["cycles"]


def test_a_u65_keeps_to_the_size_of_its_arena(save, tmp_path):
    target = tmp_path / "board.toml"
    target.write_text('format = 1\nextends = "ethos-u65-256"\n[memory.dram]\nsize_bytes = 150000\n')
    path = save(networks.mobile(size=96))
    assert inspect(path, target=target)["arena_bytes"] <= 150000
    assert "spills" in cli.refusal(1, "inspect", path, "--target", target, "--sram", 0)


def test_sparing_memory_costs_at_most_half_as_many_cycles_again(save):
    path = save(networks.mobile(size=96))
    fast, lean = (inspect(path, "--optimize", goal)["schedule"] for goal in ("latency", "memory"))
    assert lean["cycles"] <= 1.5 * fast["cycles"]
    assert lean["sram_bytes"] < 0.8 * fast["sram_bytes"]


def test_each_point_of_the_curve_is_what_its_cap_gives(save, tmp_path):
    path = save(networks.mobile())
    curve = cli.compile_model(path, U55, tmp_path / "out", "--pareto")["schedule"]["pareto"]
    assert len(curve) > 3 and curve[0]["sram_bytes"] == least_size(path, "--sram")
    for smaller, larger in zip(curve, curve[1:], strict=False):
        assert smaller["sram_bytes"] < larger["sram_bytes"] and smaller["cycles"] > larger["cycles"]
        assert (
            inspect(path, "--sram", smaller["cap_bytes"])["schedule"]["cycles"] == smaller["cycles"]
        )


@pytest.mark.parametrize("seed", range(6))
def test_more_memory_or_one_more_technique_is_never_slower(seed, save):
    path = save(networks.random_backbone(seed))
    least = least_size(path, "--sram", *ALL_ON_NPU)
    caps = [int(least * 1.25**step) for step in range(9)]
    curve = [cycles(path, "--sram", cap) for cap in caps]
    assert curve[-1] < curve[0]
    lean = inspect(path, *ALL_ON_NPU, "--optimize", "memory")["schedule"]
    # The front's steps are half a percent apart.
    assert cycles(path, "--sram", lean["sram_bytes"]) <= 1.008 * lean["cycles"]
    # Of plans within 0.3% of the fastest, the smallest is taken.
    assert all(later <= 1.003 * min(curve[: i + 1]) for i, later in enumerate(curve[1:]))
    for technique in ("fusion", "tiling", "prefetch"):
        assert cycles(path, "--sram", "8M") <= 1.003 * cycles(
            path, "--sram", "8M", f"--no-{technique}"
        )


def test_more_effort_is_never_slower_and_sometimes_faster(save):
    gains = []
    for seed in range(4):
        path = save(networks.random_backbone(seed))
        cap = ("--sram", int(1.3 * least_size(path, "--sram", *ALL_ON_NPU)))
        gains.append(cycles(path, *cap, "--effort", 0) / cycles(path, *cap, "--effort", 4))
    assert min(gains) >= 1 / 1.003 and max(gains) > 1.003
    assert "0 to 100" in cli.refusal(2, "inspect", path, "--target", U55, "--effort", 101)


def test_the_report_says_what_each_technique_gained(save, tmp_path):
    case = networks.mobile(size=96)
    path = save(case)
    plan = build(case, path, "--sram", "200K")["schedule"]
    profile = json.loads(cli.call("profile", tmp_path / "out/model.tflite", "--json"))
    for key in ("cycles", "sram_bytes", "external_traffic_bytes"):
        assert plan[key] == pytest.approx(profile[key], abs=1)
    assert set(plan["without"]) == {"fusion", "tiling", "prefetch", "in_place"}
    assert plan["without"]["fusion"]["sram_bytes"] > plan["sram_bytes"]
    assert plan["without"]["prefetch"]["cycles"] > plan["cycles"]


@pytest.mark.parametrize("flags", [(), ("--sram", "100K"), ("--optimize", "memory")])
def test_without_a_technique_is_what_its_flag_gives(flags, save, tmp_path):
    path = save(networks.mobile(size=96))
    plan = cli.compile_model(path, U55, tmp_path / "out", *flags)["schedule"]
    assert all(one["fits"] for one in plan["without"].values()) == ("--sram" not in flags)
    for technique, figures in plan["without"].items():
        flag = "--no-" + technique.replace("_", "-")
        if figures.pop("fits"):
            found = inspect(path, flag, *flags)["schedule"]
            assert {key: found[key] for key in figures} == figures
        else:
            assert least_size(path, "--sram", flag) == figures["sram_bytes"]


def test_weights_come_during_earlier_layers(save):
    def heavy_tail(b):
        x = ops.conv(b, ops.conv(b, shape=(1, 32, 32, 32), channels=32), (1, 32, 32, 32), 32)
        x = ops.fully_connected(b, ops.reduce(b, "MEAN", [1, 2], x), depth=32, units=256)
        return ops.fully_connected(b, x, depth=256, units=256)

    path = save(network(heavy_tail))
    assert cycles(path, "--no-prefetch") - cycles(path) > 256 * 256 / 2


def test_weights_come_during_the_call_before(save):
    def island_then_heavy_tail(b):
        x = ops.conv(b, ops.conv(b, shape=(1, 32, 32, 32), channels=32), (1, 32, 32, 32), 32)
        x = ops.pool(
            b, "AVERAGE_POOL_2D", ops.pool(b, "MAX_POOL_2D", x, kernel=3, stride=3), kernel=9
        )
        x = ops.fully_connected(b, ops.reduce(b, "MEAN", [1, 2], x), depth=32, units=256)
        return ops.fully_connected(b, x, depth=256, units=256)

    case = network(island_then_heavy_tail)
    path = save(case)
    assert build(case, path, *ALL_ON_NPU, "--sram", "1M")["npu_calls"] == 2
    assert (
        cycles(path, "--sram", "1M", "--no-prefetch") - cycles(path, "--sram", "1M") > 256 * 256 / 2
    )


def test_a_lone_layer_starts_on_half_of_its_weights(save, tmp_path):
    case = network(lambda b: ops.conv(b, shape=(1, 32, 32, 16), channels=32, stride=2))
    build(case, save(case), *ALL_ON_NPU)
    assert len(kernels(tmp_path / "out/model.tflite")) == 2


def test_a_global_mean_waits_for_no_weights(save):
    case = network(lambda b: ops.reduce(b, "MEAN", [1, 2], shape=(1, 12, 20, 72)))
    path = save(case)
    build(case, path, *ALL_ON_NPU)
    assert cycles(path) - 2000 < 12 * 20 * 72 / 3


def test_the_output_is_deterministic(save, tmp_path):
    path = save(networks.mobile())
    for threads in (1, 2):
        cli.compile_model(path, U55, tmp_path / str(threads), "--sram", "40K", "--threads", threads)
    for name in ("model.tflite", "model.tgx", "report.json"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


@pytest.mark.parametrize("goal", ["Performance", "Size"])
def test_we_are_faster_than_vela_in_its_sram(goal, save, tmp_path):
    path = save(networks.mobile(size=96))
    theirs = compile_with_vela(path, U55, tmp_path, goal)
    vela = json.loads(cli.call("profile", theirs, "--json"))
    assert cycles(path, "--sram", vela["sram_bytes"]) < vela["cycles"]


# Partition by cost.


def islands(b):
    """Between two averages that only the CPU takes lies one small layer."""
    x = ops.pool(b, "AVERAGE_POOL_2D", ops.conv(b, shape=(1, 4, 4, 64), channels=4), kernel=9)
    x = ops.pool(b, "MAX_POOL_2D", x, kernel=2)
    return ops.pool(b, "AVERAGE_POOL_2D", x, kernel=9)


def test_a_small_island_stays_on_the_cpu_unless_it_is_pinned(save, tmp_path):
    case = network(islands)
    path = save(case)
    report = inspect(path)
    island = report["layers"][2]
    assert report["npu_calls"] == 1 and "call overhead" in island["reason"]
    pinned = build(case, path, "--on-npu", island["name"])
    assert pinned["npu_calls"] == 2 and pinned["schedule"]["cycles"] > report["schedule"]["cycles"]


def test_a_tiny_model_is_not_slower_than_on_the_cpu(save, tmp_path):
    case = network(lambda b: ops.fully_connected(b, shape=(1, 8), units=4))
    report = build(case, save(case))
    assert operator_names((tmp_path / "out/model.tflite").read_bytes()) == ["FULLY_CONNECTED"]
    assert report["schedule"]["cycles"] < cycles(save(case))


def test_on_cpu_moves_a_layer_and_bad_pins_are_refused(save):
    case = networks.with_cpu_island()
    path = save(case)
    first, average = (layer["name"] for layer in inspect(path)["layers"][:2])
    report = build(case, path, "--on-cpu", first, *ALL_ON_NPU)
    assert [x["name"] for x in report["layers"] if x["device"] == "cpu"] == [first, average]
    command = ("compile", path, "--target", U55, "-o", path.parent / "none")
    assert "8x8" in cli.refusal(3, *command, "--on-npu", average)
    assert "no such layer" in cli.refusal(2, *command, "--on-cpu", "nowhere")
    assert "same layer" in cli.refusal(2, *command, "--on-cpu", first, "--on-npu", first)


# Exact rewrites.


def test_an_elementwise_subgraph_becomes_its_producers_table(save, tmp_path):
    def swish_and_more(b):
        x = ops.conv(b, shape=(1, 12, 12, 16), channels=16)
        gate = b.add("LOGISTIC", [x], b.result(ops.unit_range(b, False)))
        y = ops.add(b, b.add("MUL", [x, gate], b.result(), "Mul"), x)
        return b.add("MUL", [y, b.random_constant([1])], b.result(b.quant(16)), "Mul")

    for dtype in ("int8", "uint8"):
        case = network(swish_and_more, dtype)
        build(case, save(case), *ALL_ON_NPU, "--no-tiling")
        [only] = kernels(tmp_path / "out/model.tflite")
        assert only.startswith("  conv") and "function=table" in only
    build(case, save(case), *ALL_ON_NPU, "--no-tiling", "--no-fusion")
    assert len(kernels(tmp_path / "out/model.tflite")) == 2


def test_concatenating_and_slicing_take_no_kernel(save, tmp_path):
    def split_and_join(b):
        x = ops.conv(b, shape=(1, 12, 12, 16), channels=32)
        halves = [b.add("SLICE", [x, [0, 0, 0, at], [1, 12, 12, 16]], b.like(x)) for at in (0, 16)]
        parts = [ops.pool(b, "MAX_POOL_2D", half) for half in halves]
        return b.add("CONCATENATION", parts, b.like(x), "Concatenation", axis=3)

    case = network(split_and_join)
    build(case, save(case), *ALL_ON_NPU, "--no-tiling")
    names = [line.split()[0] for line in kernels(tmp_path / "out/model.tflite")]
    assert names == ["conv", "max_pool", "max_pool"]


REWRITTEN = {
    "patches": lambda b: ops.conv(b, shape=(1, 64, 64, 3), channels=32, kernel=8, stride=8),
    "uneven_patches": lambda b: ops.conv(b, shape=(1, 61, 59, 3), kernel=7, stride=4),
    "spectrum": lambda b: ops.conv(b, shape=(1, 49, 10, 1), channels=64, kernel=(10, 4), stride=2),
    "stem": lambda b: ops.conv(b, shape=(1, 64, 64, 3), channels=16, stride=2),
    "narrow": lambda b: ops.conv(b, shape=(1, 48, 48, 8), channels=4, kernel=1),
    "colours": lambda b: b.add(
        "SUB",
        [b.input((1, 64, 64, 3)), b.random_constant([3])],
        b.result(),
        "Sub",
        potScaleInt16=False,
    ),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("name", REWRITTEN)
def test_narrow_layers_are_folded(name, dtype, save):
    case = network(REWRITTEN[name], dtype)
    [layer] = build(case, save(case), *ALL_ON_NPU)["layers"]
    assert "into its channels" in layer["rewrites"][0] or "gathered" in layer["rewrites"][0]


@pytest.mark.parametrize("seed", range(32))
def test_random_narrow_convolutions_are_exact(seed, save):
    rng = np.random.default_rng(seed)
    stride = tuple(rng.choice([1, 2, 2, 3, 4, 5], 2))
    dilation = 2 if seed % 8 == 0 else 1
    case = network(
        lambda b: ops.conv(
            b,
            shape=(1, *rng.choice([16, 21, 24, 32], 2), rng.integers(1, 7)),
            channels=rng.choice([2, 4, 8, 40]),
            kernel=tuple(rng.integers(1, 9, 2)),
            stride=stride,
            dilation=dilation,
            padding=rng.integers(2),
        ),
        ["int8", "uint8", "int16"][seed % 3],
    )
    build(case, save(case), *ALL_ON_NPU, target=cli.some_npu(seed))


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("layer", [ops.conv, ops.depthwise])
def test_a_wide_dilation_is_split_into_phases(layer, padding, save):
    case = network(lambda b: layer(b, shape=(1, 41, 38, 32), dilation=(5, 3), padding=padding))
    [row] = build(case, save(case), *ALL_ON_NPU)["layers"]
    assert "each phase" in row["rewrites"][0]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_prelu_with_gentle_slopes_is_a_maximum(dtype, save):
    def prelu(b):
        low = np.iinfo(dtype).min
        slopes = b.constant(np.arange(low + 9, low + 249, 15).astype(dtype), (1 / 256, low + 9))
        return b.add("PRELU", [b.input((1, 32, 32, 16)), slopes], b.result())

    case = network(prelu, dtype)
    assert "larger of two" in str(build(case, save(case), *ALL_ON_NPU)["layers"])


@pytest.mark.parametrize("right", [(24, 20), (3, 24, 20), (2, 1, 24, 20)])
def test_a_product_with_a_constant_runs_on_the_array(right, save, tmp_path):
    case = network(lambda b: ops.matmul(b, (2, 3, 17, 24), right, constant=True))
    build(case, save(case), *ALL_ON_NPU)
    assert {line.split()[0] for line in kernels(tmp_path / "out/model.tflite")} == {"conv"}


SHUFFLES = {
    "to_channels_last": lambda b: ops.move(b, "TRANSPOSE", [[0, 2, 3, 1]], (2, 3, 20, 22)),
    "to_channels_first": lambda b: ops.move(b, "TRANSPOSE", [[0, 3, 1, 2]], (2, 20, 22, 3)),
    "transpose": lambda b: ops.move(b, "TRANSPOSE", [[0, 1, 2, 4, 3]], (1, 20, 20, 2, 24)),
    "gather": lambda b: ops.move(
        b, "GATHER", [[5, 0, 47, 3, 3, 9, 8, 1]], (1, 20, 20, 48), "Gather", axis=3
    ),
    "slice": lambda b: ops.move(
        b,
        "STRIDED_SLICE",
        [[0, 0, 0, 1], [1, 20, 20, 48], [1, 1, 1, 2]],
        (1, 20, 20, 48),
        "StridedSlice",
    ),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("name", SHUFFLES)
def test_channels_are_picked_by_a_convolution(name, dtype, save):
    case = network(SHUFFLES[name], dtype)
    assert "picks channels" in str(build(case, save(case), *ALL_ON_NPU)["layers"])


@pytest.mark.parametrize("span", [0.5, 8.0, 60.0])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_softmax_of_two_classes_is_a_table_for_every_difference(dtype, span, save):
    def softmax(b):
        steps = np.arange(256) + np.iinfo(dtype).min
        pairs = [(x, end) for x in steps for end in (steps[0], steps[-1], steps[77])]
        return ops.softmax(b, b.input((len(pairs), 2), b.quant(span), values=pairs))

    case = network(softmax, dtype)
    [layer] = build(case, save(case), *ALL_ON_NPU)["layers"]
    assert "table" in layer["rewrites"][0]


@pytest.mark.parametrize("classes", [1, 2, 21, 128])
def test_an_arg_max_takes_few_kernels_and_the_first_of_equals(classes, save, tmp_path):
    def arg_max(b):
        shape = (1, 40, 40, classes)
        x = b.input(shape, values=b.rng.choice([-128, -1, 0, 126, 127], shape))
        return b.add("ARG_MAX", [x, 3], b.result(dtype="int64"), "ArgMax", outputType=4)

    case = network(arg_max)
    assert build(case, save(case), *ALL_ON_NPU, "--no-tiling")["cpu_ops"] == 0
    assert len(kernels(tmp_path / "out/model.tflite")) < 12
