"""TFLite's recurrent layers, in floats or with 8-bit weights, are quantised fully."""

import json
from functools import partial

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from quantised import results, sqnr
from tflite_builder import Builder, load, operator_names, unpack
from tflite_host_cases import HOST_CASES, int8_weights, lstm, svdf

import cli

MAKERS = {
    **{
        name: make
        for name, make in HOST_CASES.items()
        if name.startswith(("lstm", "svdf", "recurrent")) and not name.endswith("int8")
    },
    "lstm-norm-hybrid": partial(lstm, "hybrid", "norm"),
    "lstm-limited-hybrid": partial(lstm, "hybrid", cellClip=0.8, timeMajor=True),
    "svdf-linear": partial(svdf, "float32", fusedActivationFunction=0),
    "svdf-relu6": partial(svdf, "float32", fusedActivationFunction=3),
}
PRODUCTS = {"FULLY_CONNECTED", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"}


class Recurrent:
    def __init__(self, name, folder):
        case = MAKERS[name]()
        self.source, self.path = folder / "source.tflite", folder / "out.tflite"
        self.source.write_bytes(case.model)
        samples = np.random.default_rng(1).uniform(-2, 2, (64, *case.inputs["in0"].shape))
        self.others = np.float32(samples[48:])
        np.save(folder / "calib.npy", np.float32(samples[:48]))
        # Each is a sequence of one step, as LiteRT is given them here.
        np.save(folder / "others.npy", self.others[:, None])
        self.flags = ("--calib", folder / "calib.npy")

    def quantize(self, *flags):
        command = ("quantize", self.source, *self.flags, "-o", self.path, "--json", *flags)
        return json.loads(cli.call(*command))["quantisation"]

    def product_types(self):
        """The types of the activations that the written layers with weights read."""
        model = self.path.read_bytes()
        graph = unpack(model).subgraphs[0]
        pairs = zip(operator_names(model), graph.operators, strict=True)
        return {graph.tensors[op.inputs[0]].type for name, op in pairs if name in PRODUCTS}

    def sqnr(self):
        return sqnr(results(self.source, self.others), results(self.path, self.others))


@pytest.mark.parametrize("name", MAKERS)
def test_every_product_is_in_integers_and_the_figure_is_that_of_litert(name, tmp_path):
    model = Recurrent(name, tmp_path)
    summary = model.quantize("--validate", tmp_path / "others.npy")
    # A normalisation's input has 16 bits.
    wide = {schema.TensorType.INT16} if "norm" in name else set()
    assert model.product_types() == {schema.TensorType.INT8} | wide
    assert model.sqnr() > 20
    assert summary["outputs"][0]["sqnr_db"] == pytest.approx(model.sqnr(), abs=0.5)


@pytest.mark.parametrize("name", ["lstm-hybrid", "svdf-False-hybrid"])
def test_a_plain_layer_stays_one_operator(name, tmp_path):
    model = Recurrent(name, tmp_path)
    model.quantize()
    [op] = operator_names(model.source.read_bytes())
    assert operator_names(model.path.read_bytes()) == ["QUANTIZE", op, "DEQUANTIZE"]
    assert model.sqnr() > 30


@pytest.mark.parametrize("name", ["lstm-hybrid", "lstm-peephole-hybrid", "recurrent-rnn-False"])
def test_the_state_carries_from_one_inference_to_the_next(name, tmp_path):
    model = Recurrent(name, tmp_path)
    model.quantize()

    def first_steps(path):
        live = load(path.read_bytes())
        for sample in model.others:
            live.set_tensor(live.get_input_details()[0]["index"], sample)
            live.invoke()
            yield live.get_tensor(live.get_output_details()[0]["index"])[:, 0]

    wanted, found = (np.stack(list(first_steps(path))) for path in (model.source, model.path))
    assert sqnr(wanted, found) > 20 > 2 * sqnr(wanted, results(model.source, model.others)[:, :, 0])


def test_an_lstm_takes_int16_activations(tmp_path):
    model = Recurrent("lstm-float32", tmp_path)
    model.quantize("--activations", "int16")
    assert model.product_types() == {schema.TensorType.INT16}
    assert model.sqnr() > 35


def test_weight_only_quantisation_does_not_widen_a_hybrid_lstm(tmp_path):
    model = Recurrent("lstm-hybrid", tmp_path)
    model.quantize("--activations", "float32", "--weight-bits", 8)
    graph = unpack(model.path.read_bytes()).subgraphs[0]
    assert graph.tensors[graph.operators[0].inputs[1]].type == schema.TensorType.INT8


@pytest.mark.parametrize(
    "name", ["lstm-hybrid", "lstm-projection-hybrid", "lstm-norm-hybrid", "svdf-True-hybrid"]
)
def test_a_board_runs_it_without_kernels_of_its_own(name, tmp_path):
    model = Recurrent(name, tmp_path)
    cli.compile_model(model.source, "ethos-u55-128", tmp_path / "out", *model.flags)
    [found] = cli.run(tmp_path / "out/model.tgx", {"in0": model.others}).values()
    wanted = results(model.source, model.others)
    assert sqnr(wanted, found.reshape(wanted.shape)) > 20


def test_a_budget_reaches_an_lstm(tmp_path):
    model = Recurrent("lstm-float32", tmp_path)
    assert model.quantize("--min-sqnr", 60)["raised"]
    assert model.sqnr() > 60


def test_the_steps_of_a_hybrid_rnn_share_their_weights(save, tmp_path):
    b = Builder("float32")
    weights = [int8_weights(b, (256, depth), span=0.05) for depth in (8, 256)]
    state = b.variable((1, 256), "float32")
    operands = [b.input((1, 10, 8)), *weights, b.random_constant([256]), state]
    name, tanh = "UNIDIRECTIONAL_SEQUENCE_RNN", {"fusedActivationFunction": 4}
    case = b.finish(b.add(name, operands, b.result(), "SequenceRNN", **tanh))
    np.save(tmp_path / "calib.npy", b.random((4, 1, 10, 8), "float32"))
    out = tmp_path / "out.tflite"
    cli.call("quantize", save(case), "--calib", tmp_path / "calib.npy", "-o", out)
    assert out.stat().st_size < 3 * len(case.model)
