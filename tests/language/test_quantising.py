"""`quantize` and `diagnose`, with their figures held against those that NumPy finds."""

import shutil

import numpy as np
import pytest
import tensorglass
import torch
from tiny_models import logits_of, prose, save

import cli


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "calib.txt").write_text(prose(3000, 1))
    (folder / "other.txt").write_text(prose(120, 2))
    return {"calib": folder / "calib.txt", "validate": folder / "other.txt"}


def log_softmax(logits):
    return torch.log_softmax(torch.tensor(logits, dtype=torch.float64), -1).numpy()


@pytest.mark.parametrize(
    ("family", "changes"),
    [("llama", {"tie_word_embeddings": True}), ("qwen2", {"intermediate_size": 77}), ("gpt2", {})],
)
def test_the_figures_are_those_of_the_written_file(tmp_path, texts, family, changes):
    folder, model = save(tmp_path, family, **changes)
    told = tensorglass.quantize(folder, tmp_path / "q.tgx", weight_bits=4, **texts)
    ours = tensorglass.LanguageModel(tmp_path / "q.tgx")
    tokens = ours.encode(texts["validate"].read_text())
    wanted, found = (
        log_softmax(logits_of(model, tokens[:-1])),
        log_softmax(ours.logits(tokens[:-1])),
    )
    assert told["kl"] == pytest.approx(np.mean(np.sum(np.exp(wanted) * (wanted - found), 1)), 1e-3)
    assert told["top1_agreement"] == pytest.approx(np.mean(wanted.argmax(1) == found.argmax(1)))
    surprise = -found[np.arange(len(found)), tokens[1:]].mean()
    assert told["perplexity"] == pytest.approx(np.exp(surprise), 1e-3)
    plain = tensorglass.quantize(folder, tmp_path / "p.tgx", weight_bits=4, plain=True, **texts)
    assert told["kl"] < 0.7 * plain["kl"]
    assert ours.chat_prompt([{"role": "user", "content": "a"}]) == "<s>user: a</s><s>assistant:"


def test_more_bits_lose_less_and_threads_change_nothing(llama, tmp_path, texts):
    def quantised(**options):
        told = tensorglass.quantize(llama[0], tmp_path / "q.tgx", **texts, **options)
        return told["kl"], (tmp_path / "q.tgx").read_bytes()

    losses = [quantised(weight_bits=bits)[0] for bits in (4, 5, 6, 8)]
    # The head has 6 bits in the first three.
    assert all(fewer > 1.5 * more for fewer, more in zip(losses, losses[1:], strict=False))
    assert quantised(weight_bits=4, group_size=16)[0] < quantised(weight_bits=4, group_size=64)[0]
    assert quantised(threads=1) == quantised(threads=3)


def test_diagnose_finds_the_layer_that_was_spoilt(tmp_path, texts):
    folder, model = save(tmp_path / "float", "llama")
    spoilt = shutil.copytree(folder, tmp_path / "spoilt")
    with torch.no_grad():
        model.model.layers[1].mlp.down_proj.weight[::2] = 0
    model.save_pretrained(spoilt)
    tensorglass.quantize(spoilt, tmp_path / "q.tgx", calib=texts["calib"])
    found = tensorglass.diagnose(folder, tmp_path / "q.tgx", calib=texts["validate"]).result
    assert max(found.layers, key=lambda loss: loss.kl).part == "layers.1"
    worst = max(found.kinds, key=lambda loss: loss.kl)
    assert (worst.part, worst.kl) == ("MLP down", pytest.approx(found.kl, 0.1))
    assert "layers.0" in cli.call("diagnose", folder, "--calib", texts["calib"], "--weight-bits", 4)


def test_a_massive_first_token_leaves_the_others_their_precision_on_an_npu(tmp_path, texts):
    folder, model = save(tmp_path / "float", "gpt2", n_layer=4)
    with torch.no_grad():
        # One unit of the second MLP looks for the first position, and adds much to the stream.
        model.transformer.wpe.weight[0, 0] = 40
        layer = model.transformer.h[1]
        layer.ln_2.weight[0], layer.ln_2.bias[0] = 1, 0
        layer.mlp.c_fc.weight[:, 0], layer.mlp.c_fc.bias[0] = 0, -60
        layer.mlp.c_fc.weight[0, 0] = 10
        layer.mlp.c_proj.weight[0, 1] = 1000
    model.save_pretrained(folder)
    options = {"target": "hybrid", "weight_bits": 8, "context": 64, **texts}
    told = tensorglass.compile(folder, tmp_path / "out", **options)
    found = tensorglass.diagnose(folder, tmp_path / "out/model.tgx", calib=texts["validate"])
    assert max(found["kl"], told["kl"]) < 0.02


def test_what_cannot_be_done_is_refused(llama, tmp_path, texts):
    package, short = tmp_path / "q.tgx", tmp_path / "short.txt"
    short.write_text("a cat")
    start = ("quantize", llama[0], "-o", package, "--calib")
    assert "at least 64" in cli.refusal(2, *start, short)
    assert "4, 5, 6 or 8" in cli.refusal(2, *start, texts["calib"], "--weight-bits", 3)
    assert "--activations" in cli.refusal(2, *start, texts["calib"], "--activations", "int8")
    assert not package.exists()
    cli.call(*start, texts["calib"])
    again = ("quantize", package, "-o", tmp_path / "r.tgx", "--calib", texts["calib"])
    assert "float model" in cli.refusal(2, *again)
    assert "`generate`" in cli.refusal(2, "inspect", package)
    package.write_bytes(package.read_bytes()[:-1] + b"?")
    assert "checksum" in cli.refusal(2, "generate", package, "--prompt", "a")
