"""TFLite files as they come: old, cut, compiled by Vela, beyond us, or inconsistent."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from tflite_builder import Builder, assert_same, operator_names, pack, reference, unpack
from tflite_cases import CASES

import cli


def saved(tmp_path, model):
    path = tmp_path / "source.tflite"
    path.write_bytes(model)
    return path


def written_back(tmp_path, model, *own_kernels):
    """Only a board's file can hold operators that Tensorglass does not run itself."""
    flags = [word for name in own_kernels for word in ("--own-kernel", name)]
    cli.compile_model(saved(tmp_path, model), "ethos-u55-128", tmp_path / "out", *flags)
    return (tmp_path / "out/model.tflite").read_bytes()


def refusal(tmp_path, model):
    """The exit status and the message of compiling `model`."""
    done = cli.attempt("compile", saved(tmp_path, model), "--target", "cpu", "-o", tmp_path / "out")
    assert "source.tflite" in done.stderr
    return done.returncode, done.stderr


def changed(name, change):
    """The named case, and its model after change(model, graph, first operator)."""
    case = CASES[name]()
    model = unpack(case.model)
    change(model, model.subgraphs[0], model.subgraphs[0].operators[0])
    return case, pack(model)


def tensor(graph, op, index):
    return graph.tensors[op.inputs[index]]


HABITS = {
    "bias_axis_3": lambda m, g, op: setattr(tensor(g, op, 2).quantization, "quantizedDimension", 3),
    "no_zero_points": lambda m, g, op: setattr(tensor(g, op, 1).quantization, "zeroPoint", None),
    "one_zero_point": lambda m, g, op: setattr(tensor(g, op, 1).quantization, "zeroPoint", [0]),
    "only_short_codes": lambda m, g, op: setattr(m.operatorCodes[0], "builtinCode", 0),
    "no_output_shape": lambda m, g, op: setattr(g.tensors[op.outputs[0]], "shape", None),
    "unused_tensor": lambda m, g, op: g.tensors.append(schema.TensorT()),
}


@pytest.mark.parametrize("habit", HABITS)
def test_converters_habits_change_nothing(habit, tmp_path):
    case, model = changed("depthwise-same-int8", HABITS[habit])
    assert_same(cli.run(saved(tmp_path, model), case.inputs), reference(case.model, case.inputs))


def test_open_axes_come_from_the_data(tmp_path):
    def change(model, graph, op):
        tensor(graph, op, 0).shape = [1, 1, 1, 5]
        tensor(graph, op, 0).shapeSignature = [-1, -1, -1, 5]

    case, model = changed("conv-same-int8", change)
    assert_same(cli.run(saved(tmp_path, model), case.inputs), reference(case.model, case.inputs))


FAULTS = {
    "stride is 0": lambda m, g, op: setattr(op.builtinOptions, "strideW", 0),
    "lacks its options": lambda m, g, op: setattr(op, "builtinOptions", None),
    "tensor 99 does not exist": lambda m, g, op: setattr(op, "inputs", [99, 1, 2]),
    "buffer 99 does not exist": lambda m, g, op: setattr(tensor(g, op, 1), "buffer", 99),
    "operator code 7": lambda m, g, op: setattr(op, "opcodeIndex", 7),
    "holds 3 bytes": lambda m, g, op: setattr(m.buffers[1], "data", [1, 2, 3]),
    "before anything writes it": lambda m, g, op: setattr(g, "inputs", []),
    "written twice": lambda m, g, op: g.operators.append(op),
    "declared as [1, 2, 3]": lambda m, g, op: setattr(g.tensors[op.outputs[0]], "shape", [1, 2, 3]),
    "past the limit": lambda m, g, op: setattr(tensor(g, op, 0), "shape", [1, 2**30, 2**30, 5]),
    "zero point 300": lambda m, g, op: setattr(tensor(g, op, 0).quantization, "zeroPoint", [300]),
    "no subgraph": lambda m, g, op: m.subgraphs.clear(),
}


@pytest.mark.parametrize("words", FAULTS)
def test_inconsistent_files_name_their_fault(words, tmp_path):
    status, message = refusal(tmp_path, changed("conv-same-int8", FAULTS[words])[1])
    assert (status, words in message) == (2, True), message


def test_all_that_cannot_be_carried_is_listed_at_once(tmp_path):
    def change(model, graph, op):
        tensor(graph, op, 0).type = schema.TensorType.STRING
        tensor(graph, op, 1).type = schema.TensorType.COMPLEX64
        op.builtinOptionsType = schema.BuiltinOptions.BucketizeOptions
        op.builtinOptions = schema.BucketizeOptionsT()

    status, message = refusal(tmp_path, changed("conv-same-int8", change)[1])
    assert status == 3
    for words in ("STRING", "COMPLEX64", "options"):
        assert words in message


def fake_quantisation(b):
    x = b.input((1, 3, 3, 8))
    return b.add("FAKE_QUANT", [x], b.result(), "FakeQuant", min=-1.5, max=2.5, numBits=6)


def hybrid_weights(b):
    weights = b.constant(b.random((6, 20), "int8"), (0.01, 0))
    inputs = [b.input((2, 20)), weights, None]
    return b.add(
        "FULLY_CONNECTED", inputs, b.result(), "FullyConnected", asymmetricQuantizeInputs=True
    )


def recurrent(b):
    """Its activation, the sign bit, is none that we compute."""
    state = b.tensor((1, 4), "float32", None)
    b.graph.tensors[state.index].isVariable = True
    weights = [b.constant(b.random(shape, "int8"), (0.01, 0)) for shape in ((4, 3), (4, 4))]
    inputs = [b.input((1, 5, 3)), *weights, b.random_constant([4]), state]
    return b.add(
        "UNIDIRECTIONAL_SEQUENCE_RNN", inputs, b.result(), "SequenceRNN", fusedActivationFunction=5
    )


def long_options(b):
    """Options with 64-bit fields, which must stay aligned."""
    noise = b.add("RANDOM_UNIFORM", [[6]], b.result(), "Random", seed=2**40, seed2=3)
    return b.add("ATAN2", [b.input([6]), noise], b.result())


@pytest.mark.parametrize("make", [fake_quantisation, hybrid_weights, recurrent, long_options])
def test_cpu_operators_are_written_back_unchanged(make, tmp_path):
    b = Builder("float32")
    case = b.finish(make(b))
    written = written_back(tmp_path, case.model, *operator_names(case.model))
    assert operator_names(written) == operator_names(case.model)
    before, after = (unpack(model).subgraphs[0].operators[0] for model in (case.model, written))
    assert vars(after.builtinOptions) == vars(before.builtinOptions)
    assert_same(reference(written, case.inputs), reference(case.model, case.inputs))


def test_custom_operators_keep_their_options(tmp_path):
    b = Builder()
    result = b.add("MyFilter", [b.input([4]), None, [7]], b.tensor([4], "int8", b.quant()))
    b.graph.operators[0].customOptions = [9, 8, 7]
    written = written_back(tmp_path, b.pack(result), "MyFilter")
    op = unpack(written).subgraphs[0].operators[0]
    assert (operator_names(written), list(op.customOptions), op.inputs[1]) == (
        ["MyFilter"],
        [9, 8, 7],
        -1,
    )


def test_written_buffers_are_aligned(tmp_path):
    written = written_back(tmp_path, CASES["network-classifier-int8"]().model)
    model = schema.Model.GetRootAs(written)
    start = np.frombuffer(written, np.uint8).ctypes.data
    buffers = [model.Buffers(i) for i in range(model.BuffersLength())]
    assert {(b.DataAsNumpy().ctypes.data - start) % 16 for b in buffers if b.DataLength()} == {0}
