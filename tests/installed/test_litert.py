"""The delegate within the real LiteRT."""

import json
import os

import networks
import numpy as np
import pytest
import tensorglass as tg
import tflite_cases
from ai_edge_litert import interpreter
from classifiers import mobilenet_v2, resnet8
from vela import compile_with_vela

U55 = "ethos-u55-128"
REFERENCE = interpreter.OpResolverType.BUILTIN_REF


def invoke(host, inputs):
    ports = host.get_input_details()
    for port in ports:
        if tuple(port["shape"]) != inputs[port["name"]].shape:
            host.resize_tensor_input(port["index"], inputs[port["name"]].shape)
    host.allocate_tensors()
    for port in ports:
        host.set_tensor(port["index"], inputs[port["name"]])
    host.invoke()
    return {port["name"]: host.get_tensor(port["index"]) for port in host.get_output_details()}


def delegated(model, folder, resolver=REFERENCE, **options):
    delegate = tg.load_delegate(report=folder, **options)
    return interpreter.Interpreter(
        model_content=model,
        experimental_delegates=[delegate],
        experimental_op_resolver_type=resolver,
    )


def parts(host):
    """By LiteRT's own list of nodes, which keeps the replaced ones too."""
    return [op for op in host._get_ops_details() if op["op_name"] == "DELEGATE"]


def left(folder):
    return [
        node
        for node in json.loads((folder / "nodes.json").read_text())["nodes"]
        if not node["ours"]
    ]


def assert_equal(found, wanted):
    assert found.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("make", [resnet8, mobilenet_v2])
def test_a_quantised_classifier_is_all_ours_and_gives_our_own_results(make, tmp_path):
    net, path = make(), tmp_path / "int8.tflite"
    tg.quantize(net.proto(), path, calib=net.samples(8, 0), plain=True)
    host = delegated(path.read_bytes(), tmp_path, interpreter.OpResolverType.AUTO, target=U55)
    found = invoke(host, net.feeds)
    [part] = parts(host)
    assert [port["index"] for port in host.get_output_details()] == list(
        part["outputs"]
    ) and not left(tmp_path)
    assert host.get_input_details()[0]["index"] in part["inputs"]
    assert_equal(found, tg.run(path, net.feeds).outputs)
    # This LiteRT rounds a fully connected layer in floats.
    [theirs] = invoke(
        interpreter.Interpreter(model_path=str(path), experimental_op_resolver_type=REFERENCE),
        net.feeds,
    ).values()
    np.testing.assert_allclose(*found.values(), theirs, atol=np.ptp(theirs) / 50)
    assert f'"target":"{U55}"' in (tmp_path / "part1.html").read_text()


def test_an_operator_that_the_npu_lacks_and_named_layers_split_a_model(tmp_path, monkeypatch):
    # The parts stay in memory, so no folder for temporary files is needed.
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    case = networks.with_cpu_island()
    alone = interpreter.Interpreter(
        model_content=case.model, experimental_op_resolver_type=REFERENCE
    )
    wanted = invoke(alone, case.inputs)
    host = delegated(case.model, tmp_path, target=U55)
    assert_equal(invoke(host, case.inputs), wanted)
    [pool] = left(tmp_path)
    assert len(parts(host)) == 2 and pool["op"] == "AVERAGE_POOL_2D" and "padd" in pool["reason"]
    host = delegated(case.model, tmp_path, target=U55, on_cpu=["result"])
    assert_equal(invoke(host, case.inputs), wanted)
    assert [node["op"] for node in left(tmp_path)] == ["AVERAGE_POOL_2D", "ADD"]
    larger = {name: np.tile(array, (1, 2, 1, 1)) for name, array in case.inputs.items()}
    assert_equal(invoke(host, larger), invoke(alone, larger))
    assert_equal(invoke(host, case.inputs), wanted)


def test_every_operators_options_come_through(tmp_path):
    """On the CPU target, against our own reading of the same file."""
    taken = set()
    for name, make in tflite_cases.CASES.items():
        if not name.endswith(("int8", "float32")) or name.endswith("uint8"):
            continue
        case = make()
        found = invoke(
            delegated(
                case.model,
                tmp_path,
                interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                threads=1,
            ),
            case.inputs,
        )
        if not left(tmp_path):
            assert_equal(found, tg.run(case.model, case.inputs, threads=1).outputs)
            taken |= {
                node["op"] for node in json.loads((tmp_path / "nodes.json").read_text())["nodes"]
            }
    assert len(taken) > 40
    assert {
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "TRANSPOSE_CONV",
        "STRIDED_SLICE",
        "RESIZE_BILINEAR",
        "MEAN",
    } < taken


@pytest.mark.parametrize("target", [U55, "ethos-u65-256"])
@pytest.mark.parametrize("compiler", ["vela", "ours"])
def test_a_file_for_a_board_runs_in_stock_litert(tmp_path, target, compiler):
    case = networks.with_cpu_island()
    (source := tmp_path / "source.tflite").write_bytes(case.model)
    if compiler == "vela":
        path = compile_with_vela(source, target, tmp_path, program=os.environ["VELA"])
    else:
        tg.compile(source, tmp_path, target=target, on_npu="all")
        path = tmp_path / "model.tflite"
    with pytest.raises(RuntimeError, match="ethos-u"):
        interpreter.Interpreter(model_path=str(path)).allocate_tensors()
    host = delegated(path.read_bytes(), tmp_path)
    assert parts(host) and all(node["op"] != "ethos-u" for node in left(tmp_path))
    assert_equal(invoke(host, case.inputs), tg.run(source, case.inputs).outputs)


def test_a_mistake_is_an_error_and_no_silent_fallback(digits, tmp_path):
    with pytest.raises(tg.BadInputError, match=f"did you mean '{U55}'"):
        tg.load_delegate(target="ethos-u55-182")
    with pytest.raises(Exception, match="did you mean 'result'"):
        delegated(networks.with_cpu_island().model, tmp_path, on_cpu="resutl")
    tg.optimize(digits.model, tmp_path / "float.tflite")
    with pytest.raises(Exception, match="float model"):
        delegated((tmp_path / "float.tflite").read_bytes(), tmp_path, target=U55)
    board = (digits.folder / "model.tflite").read_bytes()
    with pytest.raises(Exception, match="Tensorglass"):
        delegated(board.replace(b"COP1", b"COP9"), tmp_path)
