"""Seeded language models and tokenisers, as Hugging Face's libraries make and save them."""

import random

import numpy as np
import tokenizers
import torch
import transformers
from tokenizers import decoders, pre_tokenizers

VOCABULARY = 400
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}<s>assistant:"
SENTENCE = "the cat's sat on a mat and we'll eat 12 345 crème brûlée in 東京 . , ! \n"
WORDS = SENTENCE.split(" ")
LLAMA = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 300}


def prose(count, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def byte_level_tokenizer():
    made = tokenizers.Tokenizer(tokenizers.models.BPE())
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    return trained(made, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def trained(tokenizer, **options):
    options = {"special_tokens": ["<unk>", "<s>", "</s>"]} | options
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=VOCABULARY, show_progress=False, **options)
    tokenizer.train_from_iterator([prose(20, seed) for seed in range(100)], trainer)
    return tokenizer


def save(folder, family, dtype=torch.float32, tokenizer=None, shard="1GB", **changes):
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 300}
    fields = (sizes if family == "gpt2" else LLAMA) | changes
    config = transformers.AutoConfig.for_model(
        family, vocab_size=VOCABULARY, bos_token_id=1, eos_token_id=2, **fields
    )
    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for name, weights in model.named_parameters():
            is_gain = weights.ndim == 1 and name.endswith("weight")
            weights.copy_(torch.randn_like(weights) * (0.4 if is_gain else 0.12) + is_gain)
            weights.copy_(weights.to(dtype))
    frequencies = dict(model.named_buffers())
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    model.float()
    for name, buffer in model.named_buffers():
        buffer.copy_(frequencies[name])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer or byte_level_tokenizer(),
        bos_token="<s>",
        eos_token="</s>",
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
    return folder, model


def some_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(3, VOCABULARY, count).tolist()


def logits_of(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def decibels(wanted, found):
    return 10 * np.log10(np.sum(wanted**2.0) / max(np.sum((wanted - found) ** 2.0), 1e-30))
