"""State in the arena and recurrent layers on an Ethos-U, against LiteRT over many inferences."""

import micro
import numpy as np
import pytest
import tflite_layers as ops
from plans import ALL_ON_NPU, U55, kernels
from steps import build_wholly, follow, random_steps
from tflite_builder import Builder, Case, assert_same, reference
from tflite_host_cases import handle, int8_weights, lstm, streaming, svdf

import cli

ALL = cli.NPUS + cli.U85S


def check(case, save, target, *flags):
    steps = random_steps(case)
    return build_wholly(save(case), target, steps, follow(case.model, steps), *flags)


def random_variables(seed):
    """Variables that are read, combined and written in any order, also several times."""
    b = Builder("int8", seed)
    quant, shape = b.quant(), (1, int(b.rng.integers(2, 40)), 3, int(b.rng.choice([5, 16])))
    first, names = b.subgraph(), ["a", "b", "c"]
    zeros = first.constant(np.full(shape, quant[1], np.int8), quant)
    for name in names:
        first.add("ASSIGN_VARIABLE", [handle(first, name), zeros], [])
    first.pack()
    b.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=first.index)
    handles = [handle(b, name) for name in names]

    def new(rows=shape[1]):
        return b.tensor((1, rows, *shape[2:]), "int8", quant)

    def shifted(x, y):
        kept = b.add("SLICE", [x, [0, 1, 0, 0], [-1] * 4], new(shape[1] - 1))
        row = b.add("SLICE", [y, [0] * 4, [1, 1, -1, -1]], new(1))
        return b.add("CONCATENATION", [kept, row], new(), "Concatenation", axis=1)

    def filtered(x, _):
        weights = b.weights_and_bias(x, (1, 3, 3, shape[3]), 3)
        fields = {"strideW": 1, "strideH": 1, "depthMultiplier": 1}
        return b.add("DEPTHWISE_CONV_2D", [x, *weights], new(), "DepthwiseConv2D", **fields)

    def difference(x, y):
        return b.add("SUB", [x, y], new(), "Sub")

    values = [b.input(shape, quant), *(b.add("READ_VARIABLE", [h], new()) for h in handles)]
    for _ in range(9):
        x, y = (values[index] for index in b.rng.permutation(len(values))[:2])
        variable, choice = b.rng.choice(handles), b.rng.integers(6)
        if choice < 4:
            values.append([shifted, filtered, difference, difference][choice](x, y))
        elif choice == 4:
            values.append(b.add("READ_VARIABLE", [variable], new()))
        if b.rng.random() < 0.5:
            b.add("ASSIGN_VARIABLE", [variable, x if choice == 5 else values[-1]], [])
    return Case(b.pack(difference(values[-1], values[0]), difference(*values[1:3])), b.inputs)


@pytest.mark.parametrize("seed", range(24))
def test_variables_keep_their_order_of_reads_and_writes(seed, save):
    goal = ["latency", "memory"][seed % 2]
    check(random_variables(seed), save, cli.some_npu(seed, ALL), "--optimize", goal)


def test_state_that_starts_as_other_than_zeros_stays_on_the_cpu(save, tmp_path):
    case, out = streaming("int8"), tmp_path / "out"
    assert cli.compile_model(save(case), U55, out, *ALL_ON_NPU)["cpu_ops"] == 3
    steps = random_steps(case)
    assert_same(cli.run(out / "model.tflite", steps, "--keep-state"), follow(case.model, steps))


@pytest.mark.parametrize("exponent", range(-15, -8))
@pytest.mark.parametrize("among", [cli.NPUS, cli.U85S])
def test_an_lstm_gives_the_bits_of_litert(exponent, among, save):
    fields = {"timeMajor": exponent % 2 == 0, "cellClip": 0.6 * (exponent % 3 == 0)}
    case = lstm("int8", cell_exponent=exponent, cells=-exponent, **fields)
    check(case, save, cli.some_npu(exponent, among))


def one_step_lstm(span, batch=4, cells=200):
    """Weights of a large `span` take each term of a gate's sum far past int16."""
    b = Builder("int8", 3)
    hidden = b.quant(1.0)
    operands = [
        b.input((batch, 1, 30)),
        *(int8_weights(b, (cells, depth), span=span) for depth in [30] * 4 + [cells] * 4),
        *[None] * 3,
        *(b.constant(b.random([cells], "int32")) for _ in range(4)),
        *[None] * 2,
        b.variable((batch, cells), "int8", hidden),
        b.variable((batch, cells), "int16", (2.0**-12, 0)),
        *[None] * 4,
    ]
    name, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    result = b.add(name, operands, b.result(hidden), options, fusedActivationFunction=4)
    inner = [*(b.tensor([0], "float32", None) for _ in range(4)), b.tensor([0], "int8", hidden)]
    b.graph.operators[-1].intermediates = [tensor.index for tensor in inner]
    return b.finish(result)


@pytest.mark.parametrize("sizes", [(0.02, 4, 200), (0.3, 1, 192), (3.0, 1, 96), (3.0, 4, 40)])
@pytest.mark.parametrize("target", [U55, "ethos-u85-256"])
def test_gates_saturate_as_in_litert(sizes, target, save):
    check(one_step_lstm(*sizes), save, target)


@pytest.mark.parametrize("target", [U55, "ethos-u85-256"])
def test_an_approximate_lstm_gives_the_bits_of_tflite_micro_in_less_time(target, save, tmp_path):
    case = lstm("int8")
    steps, path = random_steps(case), save(case)
    (tmp_path / "model.tflite").write_bytes(case.model)
    found = micro.results(tmp_path, [{"in0": x} for x in steps["in0"]])
    expected = {name: np.stack([step[name] for step in found]) for name in found[0]}
    fast = build_wholly(path, target, steps, expected, "--approximate")
    assert 2 * fast["schedule"]["cycles"] < check(case, save, target)["schedule"]["cycles"]


@pytest.mark.parametrize("target", [U55, "ethos-u65-512", "ethos-u85-256"])
def test_an_svdf_gives_the_bits_of_litert(target, save):
    check(svdf("int8"), save, target)


def test_nxps_delegate_leaves_an_lstm_to_litert(save, tmp_path):
    case, out = lstm("int8", cells=40), tmp_path / "out"
    assert cli.compile_model(save(case), "nxp-imx93", out)["npu_calls"] == 0
    assert_same(cli.run(out / "model.tflite", case.inputs), reference(case.model, case.inputs))


def test_an_lstm_with_peepholes_is_refused_with_the_reason(save, tmp_path):
    command = ("compile", save(lstm("int8", "peephole")), "--target", U55, "-o", tmp_path / "out")
    assert "peepholes" in cli.refusal(3, *command, "--no-fallback")


def fed_back():
    """The state comes out in another scale than it goes in."""
    b = Builder("int8", 2)
    x, state = b.input((1, 24)), b.input((1, 24), (0.03, 4))
    inner = ops.fully_connected(b, state, (1, 24), units=24)
    after = b.add("ADD", [x, inner], b.result((0.041, -9)), "Add")
    return b.finish(ops.fully_connected(b, after, (1, 24), units=5), after), after.name


@pytest.mark.parametrize("target", [U55, "ethos-u85-128"])
def test_paired_ports_become_state_in_one_scale(target, save):
    case, after = fed_back()
    b = Builder("int8")
    rescale = b.finish(b.add("QUANTIZE", [b.input((1, 24), (0.041, -9))], b.result((0.03, 4))))
    samples, state, found = random_steps(case)["in0"], np.full((1, 24), 4, np.int8), []
    for x in samples:
        found.append(reference(case.model, {"in0": x, "in1": state}))
        [state] = reference(rescale.model, {"in0": found[-1].pop(after)}).values()
    expected = {name: np.stack([step[name] for step in found]) for name in found[0]}
    pair = ("--state", f"in1={after}")
    assert_same(cli.run(save(case), {"in0": samples}, *pair), expected)
    build_wholly(save(case), target, {"in0": samples}, expected, *pair)


def test_a_wrong_pair_is_refused(save):
    case, after = fed_back()
    [result] = set(reference(case.model, case.inputs)) - {after}
    assert "in1" in cli.refusal(2, "inspect", save(case), "--state", f"im1={after}")
    assert "[1, 5]" in cli.refusal(2, "inspect", save(case), "--state", f"in1={result}")
    both = ("--state", f"in0={after}", "--state", f"in1={after}")
    assert "two inputs" in cli.refusal(2, "inspect", save(case), *both)


def test_a_shifted_history_takes_only_the_copies_that_it_needs(save, tmp_path):
    b = Builder("int8")
    x = ops.conv(b, shape=(1, 20, 1, 16), channels=16, kernel=(5, 1), padding=ops.VALID)
    case = b.finish(x)
    flags = ("--stream", "in0=1x1x1x16", *ALL_ON_NPU)
    cli.compile_model(save(case), U55, tmp_path / "out", *flags)
    # Each of two histories takes a copy in and a copy out. The input's new frame takes one more.
    assert len(kernels(tmp_path / "out/model.tflite")) <= 6


def test_the_self_test_runs_several_steps(save, tmp_path):
    check(svdf("int8"), save, U55)
    macros = micro.macros(tmp_path / "out")
    assert macros["TEST_STEPS"] > 3 and macros["STATE_BYTES"] >= 240
