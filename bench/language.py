"""Races llama.cpp on language models, and compares what both lose at 4 bits.

    python bench/language.py --calib TEXT --judge OTHER_TEXT FOLDER F16.gguf [FOLDER F16.gguf]...

Each model is a Hugging Face folder, and the float16 GGUF file that llama.cpp's converter makes of
it. It needs `tensorglass` and `llama-cpp-python`, which must be built for this host. Both sides
take turns in one process, and each figure is the median of the rounds. KL is against our float
model, over the same tokens in the same contexts.
"""

import argparse
import ctypes
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import llama_cpp
import numpy as np
import tensorglass
from common import report
from numpy.typing import NDArray

PROMPT_TOKENS, NEW_TOKENS, JUDGED_TOKENS, ROUNDS = 512, 128, 4096, 5
Logits = Callable[[list[int]], NDArray[np.float32]]


def write_q4_0(source: Path, result: Path) -> None:
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(bytes(source), bytes(result), ctypes.byref(options)) != 0:
        raise SystemExit(f"llama.cpp cannot quantise {source}")


def open_theirs(path: Path, threads: int, flash: bool, logits_all: bool = False) -> llama_cpp.Llama:
    options = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": flash}
    return llama_cpp.Llama(str(path), n_ctx=1024, logits_all=logits_all, verbose=False, **options)


def their_rates(model: llama_cpp.Llama, tokens: list[int]) -> tuple[float, float]:
    """The rates of reading and of writing. The time for picking tokens is left out."""
    model.reset()
    start = time.perf_counter()
    model.eval(tokens)
    middle = time.perf_counter()
    model.reset()
    for token in tokens[:NEW_TOKENS]:
        model.eval([token])
    return len(tokens) / (middle - start), NEW_TOKENS / (time.perf_counter() - middle)


def our_rates(model: tensorglass.LanguageModel, tokens: list[int]) -> tuple[float, float]:
    model.generate(model.decode(tokens), max_tokens=1)
    read = model.generation
    model.generate("1, 2, 3, 4,", max_tokens=NEW_TOKENS + 1)
    if read.cached_prompt_tokens > 0 or model.generation.stop != "max_tokens":
        raise SystemExit("the model did less work than llama.cpp")
    return read.prompt_tokens_per_second, model.generation.tokens_per_second


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def divergences(source: Logits, others: list[Logits], tokens: list[int]) -> list[float]:
    sums = np.zeros(len(others))
    for start in range(0, len(tokens), PROMPT_TOKENS):
        window = tokens[start : start + PROMPT_TOKENS]
        wanted = log_softmax(source(window))
        sums += [np.sum(np.exp(wanted) * (wanted - log_softmax(it(window)))) for it in others]
    return list(sums / len(tokens))


def compare(folder: Path, gguf: Path, calib: Path, judged: Path, work: Path) -> tuple[str, str]:
    """Rows for the table of speeds, and for that of sizes and losses."""
    package, q4_0 = work / "ours.tgx", work / "theirs.gguf"
    tensorglass.quantize(folder, package, weight_bits=4, calib=calib)
    write_q4_0(gguf, q4_0)
    source = tensorglass.LanguageModel(folder)
    tokens = source.encode(judged.read_text())[:JUDGED_TOKENS]
    speeds = []
    for threads in (1, 2):
        ours = tensorglass.LanguageModel(package, threads=threads)
        peers = [open_theirs(q4_0, threads, flash) for flash in (False, True)]
        prompt = tokens[:PROMPT_TOKENS]
        rounds = [
            [our_rates(ours, prompt), *(their_rates(peer, prompt) for peer in peers)]
            for _ in range(ROUNDS)
        ]
        own, *both = np.median(rounds, 0)
        cells = [
            f"{a:.0f} / {b:.0f} | {a / b:.2f}" for a, b in zip(own, np.max(both, 0), strict=True)
        ]
        speeds.append(f"| {folder.name} | {threads} | {' | '.join(cells)} |")
    peer = open_theirs(q4_0, 2, False, logits_all=True)

    def their_logits(window: list[int]) -> NDArray[np.float32]:
        peer.reset()
        peer.eval(window)
        return peer.scores[: len(window)]

    our_kl, their_kl = divergences(source.logits, [ours.logits, their_logits], tokens)
    command = ("generate", package, "--prompt", "a", "--max-tokens", 1)
    opening = statistics.median(report(*command)["open_ms"] for _ in range(ROUNDS))
    sizes = " / ".join(f"{path.stat().st_size / 1e6:.1f}" for path in (package, q4_0))
    losses = f"{our_kl:.3f} / {their_kl:.3f} | {our_kl / their_kl:.2f}"
    return "\n".join(speeds), f"| {folder.name} | {sizes} | {losses} | {opening:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calib", type=Path, required=True)
    parser.add_argument("--judge", type=Path, required=True)
    parser.add_argument("models", type=Path, nargs="+")
    given = parser.parse_args()
    rows = []
    for folder, gguf in zip(given.models[::2], given.models[1::2], strict=True):
        with tempfile.TemporaryDirectory() as work:
            rows.append(compare(folder, gguf, given.calib, given.judge, Path(work)))
    print("| model | threads | prompt, tokens/s | ratio | decoding, tokens/s | ratio |")
    print("| --- " * 6 + "|", *(speeds for speeds, _ in rows), sep="\n")
    print("\n| model | MB | KL | ratio | ms to open ours |")
    print("| --- " * 5 + "|", *(losses for _, losses in rows), sep="\n")


if __name__ == "__main__":
    main()
