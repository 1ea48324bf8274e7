"""Hugging Face's folders, against its own models."""

import json
import shutil

import pytest
import tensorglass
import torch
from tiny_models import decibels, logits_of, save, some_tokens

import cli

LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
FORMS = {
    "tied": ("llama", {"tie_word_embeddings": True, "dtype": torch.bfloat16}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "dtype": torch.float16}),
    "llama3": ("llama", {"rope_parameters": LLAMA3, "head_dim": 40, "shard": "100KB"}),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}),
    "mistral": ("mistral", {"intermediate_size": 77}),
    "qwen2": ("qwen2", {"num_key_value_heads": 1}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gpt2": ("gpt2", {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_logits_are_those_of_transformers(form, tmp_path):
    family, changes = FORMS[form]
    folder, model = save(tmp_path, family, **changes)
    tokens = some_tokens(250)
    found = tensorglass.LanguageModel(folder).logits(tokens)
    assert decibels(logits_of(model, tokens), found) > 90


def test_a_sliding_window_limits_the_context(tmp_path):
    assert tensorglass.LanguageModel(save(tmp_path, "mistral", sliding_window=40)[0]).context == 40


def changed(field, value):
    return lambda text: json.dumps(json.loads(text) | {field: value}).encode()


@pytest.mark.parametrize(
    ("name", "damage", "status", "words"),
    [
        ("model.safetensors", lambda data: data[:-9], 2, "cut short"),
        ("model.safetensors", lambda _: b"version https://git-lfs.github.com/", 2, "git lfs pull"),
        ("model.safetensors", None, 2, "no model.safetensors"),
        ("tokenizer.json", None, 2, "no tokenizer.json"),
        ("tokenizer.json", lambda _: b"[" * 10**6, 2, "nested"),
        ("config.json", lambda data: data[:50], 2, "config.json"),
        ("config.json", changed("model_type", "bert"), 3, "'bert'"),
        ("config.json", changed("num_hidden_layers", 3), 2, "layers.2."),
        ("config.json", changed("num_hidden_layers", 1), 3, "layers.1."),
        ("config.json", changed("num_attention_heads", 5), 2, "heads"),
        ("config.json", changed("num_attention_heads", 1e30), 2, "whole number"),
    ],
)
def test_a_damaged_folder_is_refused_by_its_cause(llama, tmp_path, name, damage, status, words):
    path = shutil.copytree(llama[0], tmp_path / "model") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert words in cli.refusal(status, "generate", path.parent, "--prompt", "a")


def test_json_as_windows_saves_it_reads_the_same(llama, tmp_path):
    folder = shutil.copytree(llama[0], tmp_path / "model")
    for index, path in enumerate([*sorted(folder.glob("*.json")), folder / "chat_template.jinja"]):
        path.write_text(path.read_text(), ["utf-8-sig", "utf-16"][index % 2], newline="\r\n")
    texts = [tensorglass.generate(it, "a", chat=True, max_tokens=5) for it in (llama[0], folder)]
    assert texts[0]["tokens"] == texts[1]["tokens"]
