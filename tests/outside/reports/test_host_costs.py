"""What operators with inner steps are estimated to take on the CPU."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_builder import Model
from tflite_builder import Builder, Case
from tflite_host_cases import HOST_CASES, loop, lstm

import cli

U55 = "ethos-u55-128"


def layer(path, op):
    layers = json.loads(cli.call("profile", path, "--json"))["layers"]
    [found] = [one for one in layers if one["op"] == op]
    return found


def counting_loop(count, step=1, may_end_early=False):
    """A WHILE around a fully connected layer of 64 by 64."""
    b = Builder("float32")
    types = [([], "int32"), ([], "bool"), ([1, 64], "float32")]
    test, body = b.subgraph(), b.subgraph()
    done, wanted, _ = (test.input(shape, dtype=dtype, values=0) for shape, dtype in types)
    goes_on = test.add("LESS", [done, count], test.tensor([], "bool", None))
    if may_end_early:
        goes_on = test.add("LOGICAL_AND", [goes_on, wanted], test.tensor([], "bool", None))
    test.pack(goes_on)
    done, wanted, x = (body.input(shape, dtype=dtype, values=0) for shape, dtype in types)
    operands = [x, body.random_constant((64, 64)), None]
    body.pack(
        body.add("ADD", [done, step], body.tensor([], "int32", None), "Add"),
        wanted,
        body.add(
            "FULLY_CONNECTED", operands, body.tensor([1, 64], "float32", None), "FullyConnected"
        ),
    )
    results = [b.tensor(shape, dtype, None) for shape, dtype in types]
    inputs = [0, b.input([], dtype="bool", values=True), b.input([1, 64])]
    b.add("WHILE", inputs, results, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    return Case(b.pack(results[2]), b.inputs)


@pytest.mark.parametrize(
    ("arguments", "iterations"), [((70,), 70), ((70, 3), 24), ((0,), 0), ((70, 1, True), 70)]
)
def test_a_while_is_costed_for_each_iteration(arguments, iterations, save):
    once = layer(save(counting_loop(1)), "Loop")
    found = layer(save(counting_loop(*arguments)), "Loop")
    assert found["macs"] == iterations * 64 * 64
    assert found["cycles"] >= 0.5 * iterations * once["cycles"]


def test_a_loop_that_only_the_data_ends_is_costed_once(save):
    found = layer(save(loop(5)), "Loop")
    assert "one iteration" in found["reason"]
    assert layer(save(counting_loop(70, step=0)), "Loop")["macs"] == 64 * 64


def test_loops_within_loops_multiply(tmp_path):
    def repeated(name, times, nodes, result):
        def port(suffix, dtype, shape):
            return helper.make_tensor_value_info(name + suffix, dtype, shape)

        state = [port("/go", TensorProto.BOOL, []), port("/x", TensorProto.FLOAT, [1, 8])]
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, [1, 8])
        inputs = [port("/i", TensorProto.INT64, []), *state]
        body = helper.make_graph(nodes, name, inputs, [state[0], output])
        return helper.make_tensor(name + "/times", TensorProto.INT64, [], [times]), body

    m = Model()
    x = m.input(m.floats(1, 8))
    product = helper.make_node("MatMul", ["inner/x", m.operand(m.floats(8, 8))], ["y"])
    times, inner = repeated("inner", 1000, [product], "y")
    nodes = [
        helper.make_node("Constant", [], [times.name], value=times),
        helper.make_node("Loop", [times.name, "", "outer/x"], ["z"], body=inner),
    ]
    _, outer = repeated("outer", 90, nodes, "z")
    m.output(m.add("Loop", np.array(90), np.array(True), x, body=outer))
    assert layer(m.save(tmp_path), "Loop")["macs"] == 90 * 1000 * 8 * 8


def test_an_lstm_is_costed_for_each_step(save):
    steps, cells = 2 * 12, 40
    assert layer(save(lstm("int8", cells=cells)), "Lstm")["macs"] == steps * 4 * cells * (5 + cells)


@pytest.mark.parametrize("flags", [(), ("--on-npu", "all")])
@pytest.mark.parametrize("name", ["streaming-int8", "lstm-int8"])
def test_a_compilation_with_state_has_one_latency(name, flags, save, tmp_path):
    printed = cli.compile_model(save(HOST_CASES[name]()), U55, tmp_path, *flags)
    cycles = pytest.approx(printed["schedule"]["cycles"], abs=1)
    assert json.loads((tmp_path / "report.json").read_text())["profile"]["cycles"] == cycles
    for file in ("model.tgx", "model.tflite")[: 1 + printed["npu_calls"]]:
        assert json.loads(cli.call("profile", tmp_path / file, "--json"))["cycles"] == cycles
