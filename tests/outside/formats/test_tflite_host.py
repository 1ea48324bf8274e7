"""What TFLite models leave to the CPU, against LiteRT: as we run it, and as we write it."""

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema
from tflite_builder import Builder, Case, assert_same, load, operator_names, pack, reference, unpack
from tflite_host_cases import HOST_CASES, handle, loop

import cli


def written(source, target="cpu", *flags):
    cli.compile_model(source, target, source.parent / "out", *flags)
    return source.parent / "out/model.tflite"


@pytest.mark.parametrize("name", HOST_CASES)
def test_runs_and_writes_back_as_litert_computes(name, save):
    case = HOST_CASES[name]()
    expected = reference(case.model, case.inputs)
    assert_same(cli.run(save(case), case.inputs), expected)
    again = written(save(case))
    assert_same(reference(again.read_bytes(), case.inputs), expected)
    assert_same(cli.run(again, case.inputs), expected)
    if name.startswith(("hybrid-conv", "hybrid-depthwise", "lstm", "detection")):
        assert operator_names(again.read_bytes()) == operator_names(case.model)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("lstm-float32", "cpu"),
        ("lstm-int8", "cpu"),
        ("recurrent-rnn-False", "cpu"),
        ("recurrent-both_ways-lstm-True", "cpu"),
        ("svdf-float32", "cpu"),
        ("svdf-int8", "cpu"),
        ("streaming-float32", "cpu"),
        ("streaming-int8", "ethos-u55-128"),
    ],
)
def test_state_carries_across_samples_on_request(name, target, save):
    case = HOST_CASES[name]()
    first = case.inputs["in0"]
    samples = np.stack([np.roll(first, shift) for shift in range(4)])
    live = load(case.model)

    def follow(sample):
        live.set_tensor(live.get_input_details()[0]["index"], sample)
        live.invoke()
        return {d["name"]: live.get_tensor(d["index"]) for d in live.get_output_details()}

    def stacked(results):
        return {key: np.stack([result[key] for result in results]) for key in results[0]}

    carried = stacked([follow(sample) for sample in samples])
    fresh = stacked([reference(case.model, {"in0": sample}) for sample in samples])
    assert any((carried[key] != fresh[key]).any() for key in fresh)
    flags = () if target == "cpu" else ("--on-npu", "all")
    for path in (save(case), written(save(case), target, *flags)):
        assert_same(cli.run(path, {"in0": samples}), fresh)
        assert_same(cli.run(path, {"in0": samples}, "--keep-state"), carried)


@pytest.mark.parametrize("op", ["ADD_N", "CUMSUM"])
def test_quantised_sums_that_litert_lacks_are_the_real_sums(op, save):
    b = Builder("int8")
    first = b.input((3, 9), (0.03, 5))
    second = b.input((3, 9), first.quant) if op == "ADD_N" else 1
    result = b.add(op, [first, second], b.tensor((3, 9), "int8", (0.11, -7)))
    reals = [(x - 5.0) * 0.03 for x in b.inputs.values()]
    sums = sum(reals) if op == "ADD_N" else np.cumsum(reals[0], 1)
    expected = {result.name: np.clip(np.round(sums / 0.11) - 7, -128, 127).astype(np.int8)}
    source = save(Case(b.pack(result), b.inputs))
    assert_same(cli.run(source, b.inputs), expected)
    assert_same(reference(written(source).read_bytes(), b.inputs), expected)


@pytest.mark.parametrize("name", ["l2_normalization-40-int8", "log_softmax-40-int8"])
def test_quantised_rows_are_written_as_onnx(name, save, tmp_path):
    case = HOST_CASES[name]()
    cli.call("optimize", save(case), "-o", tmp_path / "out.onnx")
    [found] = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, case.inputs)
    [expected] = reference(case.model, case.inputs).values()
    assert np.abs(found.astype(int) - expected).max() <= 1


def test_quantising_leaves_variables_in_float(save, tmp_path):
    case = HOST_CASES["streaming-float32"]()
    samples = {"in0": np.stack([np.roll(case.inputs["in0"], shift) for shift in range(4)])}
    np.savez(tmp_path / "calib.npz", **samples)
    written(save(case), "ethos-u55-128", "--calib", tmp_path / "calib.npz", "--on-npu", "all")
    found = cli.run(tmp_path / "out/model.tgx", case.inputs)
    for name, expected in reference(case.model, case.inputs).items():
        np.testing.assert_allclose(found[name], expected, atol=0.1)


def test_a_cut_keeps_what_changes_the_state(save):
    case = HOST_CASES["streaming-float32"]()
    samples = {"in0": np.stack([case.inputs["in0"]] * 3)}
    whole = cli.run(save(case), samples, "--keep-state")
    before_the_move = list(whole)[1]
    part = cli.run(save(case), samples, "--keep-state", "--outputs", before_the_move)
    assert_same(part, {before_the_move: whole[before_the_move]})


def test_signatures_are_chosen_by_name(save):
    b = Builder("float32")
    other = b.subgraph()
    other.pack(other.add("NEG", [other.input([4])], other.tensor([4], "float32", None, "negated")))
    b.model.signatureDefs = [schema.SignatureDefT(), schema.SignatureDefT()]
    for index, key in enumerate(("size", "flip")):
        b.model.signatureDefs[index].signatureKey = key
        b.model.signatureDefs[index].subgraphIndex = index
    result = b.add("ABS", [b.input([4])], b.tensor([4], "float32", None, "absolute"))
    path = save(Case(b.pack(result), b.inputs))
    x = b.inputs["in0"]
    assert_same(cli.run(path, b.inputs), {"absolute": abs(x)})
    assert_same(cli.run(path, b.inputs, "--signature", "flip"), {"negated": -x})
    assert "'size', 'flip'" in cli.attempt("inspect", path).stderr
    assert "'size', 'flip'" in cli.refusal(2, "inspect", path, "--signature", "other")


@pytest.mark.parametrize(("padding", "kernel"), [(1, 2), (2, 3)])
def test_mediapipes_transposed_convolution(padding, kernel, save):
    """LiteRT has it only in its XNNPACK delegate."""
    b = Builder("float32")
    inputs = [
        b.input((1, 4, 6, 3)),
        b.random_constant((5, kernel, kernel, 3)),
        b.random_constant([5]),
    ]
    result = b.tensor((1, 6 + kernel, 10 + kernel, 5), "float32", None)
    b.add("Convolution2DTransposeBias", inputs, result)
    b.graph.operators[0].customOptions = list(np.int32([padding, 2, 2]).tobytes())
    case = Case(b.pack(result), b.inputs)
    live = interpreter.Interpreter(model_content=case.model)
    live.allocate_tensors()
    live.set_tensor(inputs[0].index, b.inputs["in0"])
    live.invoke()
    expected = {result.name: live.get_tensor(result.index)}
    assert_same(cli.run(save(case), case.inputs), expected)
    assert_same(reference(written(save(case)).read_bytes(), case.inputs), expected)


def test_an_endless_loop_is_stopped(save, tmp_path):
    case = loop(1, step=0)
    np.savez(tmp_path / "in.npz", **case.inputs)
    command = ("run", save(case), "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert "131072 iterations" in cli.refusal(2, *command)


def test_a_subgraph_that_calls_itself_is_refused(save):
    model = unpack(HOST_CASES["if-then"]().model)
    main = model.subgraphs[0]
    main.operators[0].builtinOptions.thenSubgraphIndex = 0
    main.operators[0].inputs = [main.inputs[0], *main.inputs]
    assert "31 deep" in cli.refusal(2, "inspect", save(Case(pack(model), {})))


def test_state_within_control_flow_is_declined(save):
    model = unpack(HOST_CASES["while-never"]().model)
    b = Builder()
    b.model, b.graph = model, model.subgraphs[2]
    handle(b, "count")
    b.graph.tensors[2].isVariable = True
    message = cli.refusal(3, "inspect", save(Case(pack(model), {})))
    assert "within IF or WHILE" in message and "state within a subgraph" in message
