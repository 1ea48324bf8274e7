"""The plugin within the real ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorglass as tg
from classifiers import mobilenet_v2, resnet8
from onnx_builder import Model
from open_models import open_classifier, pictures, sqnr
from quantised import Net

U55 = "ethos-u55-128"
OURS, THEIRS = "TensorglassExecutionProvider", "CPUExecutionProvider"


def through_plugin(model, feeds, folder, is_whole=False, **options):
    """The results, who ran which node by ONNX Runtime's own profile, and our list of nodes."""
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling, settings.profile_file_prefix = True, str(folder / "profile")
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(is_whole)))
    tg.add_provider(settings, report=folder / "report", **options)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, settings, enable_fallback=0)
    results = [session.run(None, feed) for feed in feeds]
    with open(session.end_profiling()) as file:
        events = [event for event in json.load(file) if "provider" in event.get("args", {})]
    ran = {event["name"]: (event["args"]["provider"], event["args"]["op_name"]) for event in events}
    return results, list(ran.values()), json.loads((folder / "report/nodes.json").read_text())


def plain(model, feed):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, settings).run(None, feed)


@pytest.mark.parametrize("make", [resnet8, mobilenet_v2])
def test_a_quantised_classifier_is_all_ours_and_gives_our_own_results(make, tmp_path):
    net, path = make(), tmp_path / "int8.onnx"
    tg.quantize(net.proto(), path, calib=net.samples(8, 0), plain=True)
    feeds = [{"in0": x} for x in net.samples(6, 1)]
    found, ran, nodes = through_plugin(path, feeds, tmp_path, is_whole=True, target=U55)
    assert [provider for provider, _ in ran] == [OURS] and all(
        node["ours"] for node in nodes["nodes"]
    )
    [wanted] = tg.run(path, feeds, target=U55, on_npu="all").outputs.values()
    np.testing.assert_array_equal(np.ravel(found), wanted.ravel())
    # The NPU rounds ties otherwise than ONNX Runtime, so each is held against the float model.
    exact, theirs = (np.array([plain(m, feed) for feed in feeds]) for m in (net.proto(), path))
    assert sqnr(exact, np.array(found)) > sqnr(exact, theirs) - 2 > 12
    assert f'"target":"{U55}"' in (tmp_path / "report/part1.html").read_text()


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 3]}
DEPARTURES = {
    "dilated_same": ("MaxPool", [], {**WINDOW, "auto_pad": "SAME_UPPER", "dilations": [2, 1]}),
    "counted_ceil": ("AveragePool", [], {**WINDOW, "ceil_mode": 1, "count_include_pad": 1}),
    "idle_scale": ("Resize", ["", np.float32([1, 1, 1.1, 1.1])], {"mode": "linear"}),
    "long_stride": (
        "ConvTranspose",
        [np.ones((2, 2, 3, 3), np.float32)],
        {"strides": [4, 4], "auto_pad": "SAME_UPPER"},
    ),
}


@pytest.mark.parametrize("name", DEPARTURES)
def test_the_host_keeps_a_node_where_it_departs_from_the_specification(name, tmp_path):
    op, operands, attributes = DEPARTURES[name]
    m = Model(17)
    m.output(m.add(op, m.add("Sigmoid", m.input((1, 2, 7, 8))), *operands, **attributes))
    [[found]], _, nodes = through_plugin(m.proto(), [m.feeds], tmp_path)
    np.testing.assert_allclose(found, plain(m.proto(), m.feeds)[0], atol=1e-4)
    [left] = [node for node in nodes["nodes"] if not node["ours"]]
    assert left["op"] == op and "departs" in left["reason"]


def island(op, **attributes):
    n = Net()
    x = n.conv(n.x, 3, 16)
    return n.output(
        n.conv(n.add("Add", x, n.conv(n.add(op, x, **attributes), 16, 16)), 16, 4, relu=False)
    )


def test_an_operator_that_the_npu_lacks_splits_a_float_model(tmp_path, monkeypatch):
    # The parts and their samples stay in memory, so no folder for temporary files is needed.
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    net = island("LRN", size=3)
    np.save(tmp_path / "calib.npy", net.samples(16, 0))
    feed = {"in0": net.samples(1, 1)[0]}
    [[found]], ran, nodes = through_plugin(
        net.proto(), [feed], tmp_path, target=U55, calib=tmp_path / "calib.npy"
    )
    assert [provider for provider, _ in ran] == [OURS, THEIRS, OURS] and ran[1][1] == "LRN"
    [left] = [node for node in nodes["nodes"] if not node["ours"]]
    assert left["op"] == "LRN" and left["reason"]
    assert 22 < sqnr(plain(net.proto(), feed)[0], found) < 60


def test_an_operator_that_we_cannot_even_read_splits_it(tmp_path):
    net = island("QuickGelu", domain="com.microsoft", alpha=1.5)
    [[found]], ran, nodes = through_plugin(
        net.proto(), [net.feeds], tmp_path, target="hybrid", activations="float16"
    )
    assert [provider for provider, _ in ran] == [OURS, THEIRS, OURS]
    assert "QuickGelu" in next(node["reason"] for node in nodes["nodes"] if not node["ours"])
    assert 40 < sqnr(plain(net.proto(), net.feeds)[0], found) < 90


def test_named_layers_stay_on_the_cpu(tmp_path):
    net, path = resnet8(), tmp_path / "int8.onnx"
    tg.quantize(net.proto(), path, calib=net.samples(8, 0), plain=True)
    kept = [node.name for node in onnx.load(path).graph.node if node.op_type == "Conv"][1:4:2]
    [[found]], ran, nodes = through_plugin(path, [net.feeds], tmp_path, target=U55, on_cpu=kept)
    assert [
        node["name"] for node in nodes["nodes"] if node["op"] == "Conv" and not node["ours"]
    ] == kept
    assert sum("Conv" in op for provider, op in ran if provider == THEIRS) == 2
    assert sum(provider == OURS for provider, _ in ran) == nodes["parts"] == 3
    assert sqnr(plain(path, net.feeds)[0], found) > 22


def test_each_shape_of_an_open_model_is_compiled(tmp_path):
    model = open_classifier().proto()
    feeds = [{"in0": pictures(1, width)} for width in (12, 30, 12)]
    results, ran, _ = through_plugin(
        model, feeds, tmp_path, is_whole=True, target="hybrid", activations="float16"
    )
    assert [provider for provider, _ in ran] == [OURS]
    for feed, outputs in zip(feeds, results, strict=True):
        for found, wanted in zip(outputs, plain(model, feed), strict=True):
            assert found.shape == wanted.shape and sqnr(wanted, found) > 40


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "ethos-u55-182"}, f"did you mean '{U55}'"),
        ({"targte": U55}, "did you mean 'target'"),
        ({"target": U55}, "float model"),
        ({"target": U55, "calib": "missing.npy"}, "missing.npy"),
        ({"on_cpu": "Conv00"}, "did you mean 'Conv0'"),
        ({"target": U55, "calib": "calib.npy", "sram": 16}, "--sram"),
    ],
)
def test_a_mistake_is_an_error_and_no_silent_fallback(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    np.save("calib.npy", island("Relu").samples(2, 0))
    with pytest.raises(Exception, match=words):
        through_plugin(island("Relu").proto(), [], tmp_path, **options)
