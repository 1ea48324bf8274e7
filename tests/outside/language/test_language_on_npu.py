"""A small Llama as graphs of fixed shape. tests/language holds the float model against PyTorch."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import small_llama

import cli

CONTEXT = 96


@pytest.fixture
def llama(tmp_path):
    (tmp_path / "text.txt").write_text(small_llama.text(300))
    return small_llama.save(tmp_path / "llama")


def compiled(llama, target, *flags):
    options = ("--calib", llama.parent / "text.txt", "--context", CONTEXT, *flags)
    return llama.parent / "out", cli.compile_model(llama, target, llama.parent / "out", *options)


def report(*command):
    return json.loads(cli.call(*command, "--json"))


def test_two_simulated_npus_agree_to_the_bit_and_write_the_float_models_text(llama):
    text, losses = llama.parent / "other.txt", set()
    text.write_text(small_llama.text(100, seed=1))
    # The prompt takes two calls of the prompt graph, of which the second is padded.
    asked = ("--prompt", small_llama.text(19, seed=3), "--max-tokens", 6)
    wanted = report("generate", llama, *asked)
    assert wanted["prompt_tokens"] > 65
    for target in ("hybrid", "ethos-u85-512"):
        out, told = compiled(llama, target, "--weight-bits", 8, "--validate", text)
        found = report("diagnose", llama, "--quantized", out / "model.tgx", "--calib", text)
        # The report's figure is from 64 tokens at a time, whose sums are rounded in other groups.
        assert 1e-3 > told["kl"] == pytest.approx(found["kl"], 0.03)
        losses.add(found["kl"])
        assert report("generate", out / "model.tgx", *asked)["tokens"] == wanted["tokens"]
    assert len(losses) == 1


def test_both_graphs_share_weights_of_4_bits(tmp_path):
    (tmp_path / "text.txt").write_text(small_llama.text(100))
    llama = small_llama.save(tmp_path / "llama", layers=1, inner=4096)
    out, _ = compiled(llama, "hybrid")
    weights = 3 * 4096 * small_llama.WIDTH
    assert weights / 2 < (out / "model.tgx").stat().st_size < weights


@pytest.mark.parametrize("target", ["qualcomm-hexagon", "intel-npu"])
def test_a_vendors_files_decode_in_onnx_runtime_as_the_package_does(llama, target):
    out, told = compiled(llama, target, "--weight-bits", 8)
    assert told["kl"] < 1e-3 and len(told["next_commands"]) == 2
    for name in ("prompt.onnx", "decode.onnx"):
        onnx.checker.check_model(out / name)
    session = onnxruntime.InferenceSession(out / "decode.onnx")
    caches = {it.name: np.zeros(it.shape, np.float32) for it in session.get_inputs()[4:]}
    wanted = report("generate", out / "model.tgx", "--prompt", "!", "--max-tokens", 5)["tokens"]
    embedding = small_llama.weights()["model.embed_tokens.weight"]
    for position, (token, following) in enumerate(zip([0, *wanted], wanted, strict=False)):
        angles = position * 1e4 ** -(np.arange(8) / 8)
        mask = [0] * position + [-30000] * (CONTEXT - position) + [0]
        feed = {"embeddings": [embedding[token]], "mask": [mask]}
        feed["cosines"] = [[np.tile(np.cos(angles), 2)]]
        feed["sines"] = [[np.concatenate([-np.sin(angles), np.sin(angles)])]]
        feed = {name: np.array(it, np.float32) for name, it in feed.items()}
        logits, *fresh = session.run(None, feed | caches)
        assert logits.argmax() == following
        for (name, cache), it in zip(caches.items(), fresh, strict=True):
            axis = 2 if "keys" in name else 1
            cache.swapaxes(0, axis)[position] = it.swapaxes(0, axis)[0]


def test_the_scaled_up_speed_is_near_that_of_the_whole_model(tmp_path):
    (tmp_path / "text.txt").write_text(small_llama.text(100))
    llama = small_llama.save(tmp_path / "llama", layers=5, inner=1024)
    [whole] = compiled(llama, "hybrid")[1]["speeds"]
    [scaled] = report("profile", llama, "--target", "hybrid", "--context", CONTEXT)["speeds"]
    for figure in ("first_token_ms", "tokens_per_second"):
        assert scaled[figure] == pytest.approx(whole[figure], 0.15)


def test_compare_gives_each_context_and_names_what_a_target_lacks(llama):
    rows = report("compare", llama, "--target", "hybrid", "--target", "cpu")["speeds"]
    short, long, refused = rows
    assert (short["context"], long["context"]) == (128, 256)
    assert short["first_token_ms"] < long["first_token_ms"]
    assert short["tokens_per_second"] > long["tokens_per_second"]
    assert "no NPU" in refused["failure"]
    assert "--sram" in cli.refusal(2, "profile", llama, "--target", "hybrid", "--sram", "1M")
