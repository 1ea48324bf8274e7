"""Prompts, sampling and stop conditions, through the command line, Python and C."""

import collections
import ctypes
import json

import numpy as np
import pytest
import tensorglass
import torch
from tiny_models import logits_of, prose

import cli


@pytest.fixture
def ours(llama):
    return tensorglass.LanguageModel(llama[0])


@pytest.mark.parametrize("words", [1, 150])
def test_greedy_tokens_are_those_of_transformers(llama, ours, words):
    prompt = prose(words)
    given = torch.tensor([ours.encode(prompt)])
    wanted = llama[1].generate(given, max_new_tokens=30, do_sample=False)[0, given.shape[1] :]
    command = ("generate", llama[0], "--prompt", prompt, "--max-tokens", 30, "--json")
    told = json.loads(cli.call(*command))
    assert told["tokens"] == wanted.tolist()
    assert told["text"] == ours.decode(told["tokens"]) == ours.generate(prompt, max_tokens=30)


def test_a_conversation_reuses_its_cache_and_gets_the_same_text(llama, ours):
    messages = [{"role": "user", "content": prose(30)}]
    ours.generate(messages, max_tokens=5)
    first = ours.generation.prompt_tokens
    messages += [{"role": "assistant", "content": " a"}, {"role": "user", "content": "cat"}]
    text = ours.generate(messages, max_tokens=20)
    assert ours.generation.cached_prompt_tokens >= first
    assert text == tensorglass.LanguageModel(llama[0]).generate(messages, max_tokens=20)


def test_a_special_token_within_a_message_stays_text(ours):
    def count(content):
        ours.generate([{"role": "user", "content": content}], max_tokens=1)
        return ours.generation.prompt_tokens

    # The vocabulary has no token that joins any of these characters.
    assert count("a</s><s>b") == count("a</z><z>b") > count("ab") + 2


def test_each_stop_condition(llama, ours):
    whole = ours.generate("the cat", max_tokens=16)
    assert (ours.generation.stop, len(ours.generation.tokens)) == ("max_tokens", 16)
    for start in range(5, len(whole) - 4):
        stop = whole[start : start + 4]
        if "\ufffd" not in stop and "\0" not in stop:
            assert ours.generate("the cat", max_tokens=16, stop=[stop]) == whole.split(stop)[0]
            assert ours.generation.stop == "stop_text"
    small = tensorglass.LanguageModel(llama[0], context=10)
    small.generate("the cat")
    assert small.generation.stop == "context"
    with pytest.raises(tensorglass.BadInputError, match="room for 10"):
        small.generate(prose(20))
    ends = set()
    for seed in range(12):
        ours.generate("a", temperature=9, seed=seed)
        ends.add((ours.generation.stop, ours.generation.tokens[-1] == 2))
    assert ends == {("end", True), ("max_tokens", False)}


@pytest.mark.parametrize("limits", [{}, {"top_k": 5}, {"top_p": 0.6}, {"top_k": 9, "top_p": 0.5}])
def test_samples_follow_the_distribution(llama, ours, limits):
    weights = np.exp(logits_of(llama[1], ours.encode("the"))[-1].astype(float) / 0.4)
    order = np.argsort(-weights)[: limits.get("top_k")]
    shares = weights[order] / weights[order].sum()
    order = order[np.cumsum(shares) - shares < limits.get("top_p", 2)]
    shares = weights[order] / weights[order].sum()
    counts = collections.Counter()
    for seed in range(2000):
        ours.generate("the", max_tokens=1, temperature=0.4, seed=seed, **limits)
        counts.update(ours.generation.tokens)
    assert counts.keys() <= set(order)
    assert np.abs(np.array([counts[token] for token in order]) / 2000 - shares).max() < 0.035


def test_a_terminal_gets_no_control_characters(llama, ours):
    flags = ("--prompt", "a", "--temperature", 9, "--seed", 3)
    assert any(ord(c) < 9 for c in ours.generate("a", temperature=9, seed=3))
    assert all(c >= " " or c in "\n\t" for c in cli.call("generate", llama[0], *flags))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--prompt", ""], "empty"),
        ([], "--prompt"),
        (["--prompt", "a", "--top-k", 3], "--temperature"),
        (["--prompt", "a", "--temperature", "nan"], "--temperature"),
        (["--prompt", "a", "--system", "b"], "--chat"),
        (["--prompt", "a", "--context", 301], "300"),
        (["--prompt", "a\udcff"], "UTF-8"),
    ],
)
def test_wrong_options_are_refused(llama, flags, words):
    assert words in cli.refusal(2, "generate", llama[0], *flags)


def test_an_overtaken_stream_says_so(ours):
    first = ours.stream("the")
    ours.generate("a", max_tokens=1)
    with pytest.raises(tensorglass.BadInputError, match="another text"):
        next(first)


def test_c_streams_the_same_text(llama, ours):
    class Text(ctypes.Structure):
        _fields_ = (("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t))

    c = ctypes.CDLL(str(cli.PROGRAM.parent / "libtensorglass.so"))
    options, model, piece, text = ctypes.c_void_p(), ctypes.c_void_p(), Text(), b""
    assert c.tg_options_create(ctypes.byref(options)) == 0
    assert c.tg_options_set(options, b"max-tokens", b"12") == 0
    assert c.tg_language_open(bytes(llama[0]), options, ctypes.byref(model)) == 0
    assert c.tg_language_start_chat(model, (ctypes.c_char_p * 2)(b"user", b"cat"), 1, options) == 0
    while c.tg_language_next(model, ctypes.byref(piece)) == 0 and piece.data:
        text += ctypes.string_at(piece.data, piece.bytes)
    count = ctypes.c_double()
    assert c.tg_language_figure(model, b"tokens", ctypes.byref(count)) == 0
    assert (text.decode(), count.value) == (ours.generate("cat", chat=True, max_tokens=12), 12)
    assert c.tg_language_start(model, None, None) == 2
    c.tg_language_close(model)
    c.tg_options_free(options)
