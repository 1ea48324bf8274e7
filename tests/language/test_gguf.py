"""GGUF files, against the models that the format's own library reads from them."""

import json

import gguf
import numpy as np
import pytest
import tensorglass
import torch
from tiny_models import decibels, logits_of, prose, save, some_tokens

import cli

Type = gguf.GGMLQuantizationType
# Where the float16 scales lie in a block. The library cannot make these types, so they are random.
RANDOM = {"Q2_K": (80, 82), "Q3_K": (108,), "Q4_K": (0, 2), "Q5_K": (0, 2), "Q6_K": (208,)}
RANDOM |= {"IQ4_NL": (0,), "IQ4_XS": (0,)}
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}


def stored_as(kind, weights):
    if kind.name not in RANDOM:
        return gguf.quantize(weights, kind)
    count, size = gguf.GGML_QUANT_SIZES[kind]
    rng = np.random.default_rng(weights.size)
    blocks = rng.integers(0, 256, (weights.size // count, size), np.uint8)
    scale = 1
    for _ in range(2):
        for at in RANDOM[kind.name]:
            blocks[:, at : at + 2] = np.float16([scale]).view(np.uint8)
        scale = 0.04 / np.sqrt(np.mean(gguf.dequantize(blocks, kind) ** 2))
    return blocks.reshape(len(weights), -1)


def add_vocabulary(writer, folder):
    model = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(model["vocab"], key=model["vocab"].get))
    writer.add_token_types([3] * 3 + [1] * (len(model["vocab"]) - 3))
    writer.add_token_merges([" ".join(pair) for pair in model["merges"]])
    writer.add_eos_token_id(2)


def write(folder, model, kind, vocabulary=add_vocabulary):
    """Also gives `model` the weights that the file stands for."""
    config, family = model.config, model.config.model_type
    writer = gguf.GGUFWriter(folder / "model.gguf", family)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-6)
    vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weights = parameter.detach().numpy()
        weights = weights.T if family == "gpt2" and ".c_" in name else weights
        rows = np.arange(len(weights))
        if family == "llama" and ("q_proj" in name or "k_proj" in name):
            rows = rows.reshape(-1, 2, config.head_dim // 2).swapaxes(1, 2).ravel()
        own = kind if weights.ndim == 2 else Type.F32
        stored = stored_as(own, weights[rows])
        weights[rows] = gguf.dequantize(stored, own)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), stored, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "model.gguf"


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", *RANDOM])
def test_each_quantised_type(tmp_path, kind):
    folder, model = save(tmp_path, "llama", **WIDE)
    with torch.no_grad():
        for weights in model.parameters():
            weights *= 0.3 if weights.ndim == 2 else 1
    ours = tensorglass.LanguageModel(write(folder, model, Type[kind]))
    # Inputs are rounded to 8 bits, which is what limits the agreement.
    assert decibels(logits_of(model, some_tokens(40)), ours.logits(some_tokens(40))) > 35


@pytest.mark.parametrize(("family", "kind"), [("llama", "F16"), ("qwen2", "BF16"), ("gpt2", "F32")])
def test_each_architecture_in_floats(tmp_path, family, kind):
    folder, model = save(tmp_path, family)
    ours = tensorglass.LanguageModel(write(folder, model, Type[kind]))
    assert decibels(logits_of(model, some_tokens(40)), ours.logits(some_tokens(40))) > 90
    text = prose(50) + "</s>"
    assert ours.encode(text) == tensorglass.LanguageModel(folder).encode(text)


def test_sentence_piece_merges_by_score(tmp_path):
    pieces = ["<unk>", "<s>", "</s>", "<0x21>", "▁", "a", "b", "c", "ab", "bc", "▁a", "▁abc"]

    def vocabulary(writer, _):
        writer.add_tokenizer_model("llama")
        writer.add_token_list(pieces)
        writer.add_token_scores([0.0] * 8 + [-3.0, -1.0, -2.0, -4.0])
        writer.add_token_types([2, 3, 3, 6] + [1] * 8)
        writer.add_bos_token_id(1)

    ours = tensorglass.LanguageModel(write(*save(tmp_path, "llama"), Type.F32, vocabulary))
    tokens = ours.encode("abc cab!")
    assert [pieces[token] for token in tokens] == ["<s>", "▁abc", "▁", "c", "ab", "<0x21>"]
    assert ours.decode(tokens) == "abc cab!"


def test_damaged_files_get_a_message(tmp_path):
    path = write(*save(tmp_path, "llama"), Type.Q4_0)
    whole, rng = path.read_bytes(), np.random.default_rng(1)
    assert "`generate`" in cli.refusal(2, "inspect", path)
    for size in (5, 100, 5000, len(whole) - 40):
        path.write_bytes(whole[:size])
        assert "cut short" in cli.refusal(2, "generate", path, "--prompt", "a")
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.integers(400)] = damaged[rng.integers(9000)] = rng.integers(256)
        path.write_bytes(damaged)
        done = cli.attempt("generate", path, "--prompt", "a", "--max-tokens", 2)
        assert done.returncode in (0, 1, 2, 3) and "internal" not in done.stderr, done.stderr
