"""Recurrent loops in the form that TensorFlow's converter gives to Keras 3's layers."""

import numpy as np
import pytest
from plans import U55
from quantised import results, sqnr
from tflite_builder import Builder, Case, assert_same, reference

import cli


def recurrent_loop(count, depth=6, cells=8):
    """A WHILE that gathers step i of the input, and writes row i of a list with two slices."""
    b = Builder("float32")
    rows, state = (count, 1, cells), (1, cells)
    types = [([], "int32"), (rows, "float32"), (state, "float32"), ((count, 1, depth), "float32")]
    test, body = b.subgraph(), b.subgraph()
    index, *_ = [test.input(shape, dtype=dtype) for shape, dtype in types]
    test.pack(test.add("LESS", [index, count], test.tensor([], "bool", None)))
    index, found, hidden, steps = (body.input(shape, dtype=dtype) for shape, dtype in types)

    def add(name, operands, shape, options=None, dtype="float32"):
        return body.add(name, operands, body.tensor(shape, dtype, None), options)

    def dense(x, size):
        weights = body.weights_and_bias(x, (cells, size))
        return add("FULLY_CONNECTED", [x, *weights], state, "FullyConnected")

    def vector(first, rest):
        head = add("RESHAPE", [first, [1]], [1], dtype="int32")
        return add("CONCATENATION", [head, [rest] * 2], [3], "Concatenation", "int32")

    x = add("GATHER", [steps, index], (1, depth), "Gather")
    hidden = add("TANH", [add("ADD", [dense(x, depth), dense(hidden, cells)], state, "Add")], state)
    after = add("ADD", [index, 1], [], "Add", "int32")
    parts = [
        add("SLICE", [found, [0] * 3, vector(index, -1)], (1, 1, cells)),
        add("RESHAPE", [hidden, [1, *state]], (1, *state)),
        add("SLICE", [found, vector(after, 0), [-1] * 3], (1, 1, cells)),
    ]
    for part in parts[::2]:
        body.graph.tensors[part.index].shapeSignature = [-1] * 3
    body.pack(after, add("CONCATENATION", parts, rows, "Concatenation"), hidden, steps)
    zeros = [b.constant(np.zeros(shape, np.float32)) for shape in (rows, state)]
    made = [b.tensor(shape, dtype, None) for shape, dtype in types]
    operands = [0, *zeros, b.input(types[3][0])]
    b.add("WHILE", operands, made, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    return Case(b.pack(made[1]), b.inputs)


@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_loop_over_a_list_gives_the_results_of_litert(count, save):
    case = recurrent_loop(count)
    assert_same(cli.run(save(case), case.inputs), reference(case.model, case.inputs))


def test_the_input_projections_are_one_product(save):
    dump = cli.attempt(
        "inspect", save(recurrent_loop(9)), "--target", "cpu", "--dump-after", "simplify"
    )
    # The first step has no recurrent product, since its state is a constant.
    assert dump.stderr.count("= FullyConnected") == 1 + 8


def test_the_weights_are_stored_and_fetched_once(save, tmp_path):
    count, cells = 16, 96
    path = save(recurrent_loop(count, cells=cells))
    samples = np.float32(np.random.default_rng(0).uniform(-2, 2, (24, count, 1, 6)))
    np.save(tmp_path / "calib.npy", samples[4:])
    report = cli.compile_model(path, U55, tmp_path / "out", "--calib", tmp_path / "calib.npy")
    assert (report["npu_calls"], report["cpu_ops"]) == (1, 0)
    assert report["flash_bytes"] < 3 * cells**2
    assert report["schedule"]["external_traffic_bytes"] < 3 * cells**2
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": samples[:4]}).values()
    assert sqnr(results(path, samples[:4]), found) > 25
