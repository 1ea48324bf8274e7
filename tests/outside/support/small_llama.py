"""A seeded Llama in a Hugging Face folder, made with NumPy alone. Its tokens are bytes."""

import json
import random

import numpy as np

WIDTH, KEYS, VOCABULARY = 64, 32, 258
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}<s>assistant:"


def text(words, seed=0):
    return " ".join(random.Random(seed).choices(["the", "cat", "sat", "on", "a", "mat."], k=words))


def tokenizer():
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = map(chr, [*shown, *range(256, 512 - len(shown))])
    special = [
        {"id": 256 + i, "content": it, "special": True} for i, it in enumerate(("<s>", "</s>"))
    ]
    return {
        "added_tokens": special,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": {it: i for i, it in enumerate(letters)}, "merges": []},
    }


def write_safetensors(path, tensors):
    header, end = {}, 0
    for name, tensor in tensors.items():
        places = [end, end := end + tensor.nbytes]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": places}
    head = json.dumps(header).encode()
    data = b"".join(tensor.tobytes() for tensor in tensors.values())
    path.write_bytes(len(head).to_bytes(8, "little") + head + data)


def weights(layers=2, inner=96):
    rng = np.random.default_rng(1)
    parts = {"input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH]}
    for name, rows in {"q": WIDTH, "k": KEYS, "v": KEYS, "o": WIDTH}.items():
        parts[f"self_attn.{name}_proj"] = [rows, WIDTH]
    parts |= {"mlp.gate_proj": [inner, WIDTH], "mlp.up_proj": [inner, WIDTH]}
    parts["mlp.down_proj"] = [WIDTH, inner]
    shapes = {f"layers.{i}.{name}": shape for i in range(layers) for name, shape in parts.items()}
    shapes |= {"embed_tokens": [VOCABULARY, WIDTH], "norm": [WIDTH]}
    return {
        f"model.{name}.weight": rng.normal(len(shape) == 1, 0.12, shape).astype("<f4")
        for name, shape in shapes.items()
    }


def save(folder, layers=2, inner=96):
    tensors = weights(layers, inner)
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": inner}
    config |= {"num_hidden_layers": layers, "num_attention_heads": 4, "num_key_value_heads": 2}
    config |= {"vocab_size": VOCABULARY, "max_position_embeddings": 256, "eos_token_id": 257}
    config["tie_word_embeddings"] = True
    folder.mkdir()
    write_safetensors(folder / "model.safetensors", tensors)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder
