"""Races ONNX Runtime on models whose inputs change their length from call to call.

    python bench/lengths.py --minilm FILE --piper FILE --whisper DECODER.onnx --genai FOLDER

The models are all-MiniLM-L6-v2 and a Piper voice as they are published, the decoder that
examples/whisper/transcribe.py writes, and the int4 export of onnxruntime-genai's builder. Each is
optional. It needs `tensorglass` and `onnxruntime`, with the plugin for the row that names it.
Each side does the same calls three times over, in turns, and the last two passes are averaged.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensorglass

Work = Callable[[Any], None]
STEPS = 64


def theirs(path: Path, plugin: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if plugin:
        tensorglass.add_provider(options, threads=1)
    return onnxruntime.InferenceSession(path, options, enable_fallback=0)


def minilm(session: Any) -> None:
    for length in range(8, 128, 3):
        ids = np.arange(1000, 1000 + length)[None]
        masks = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        session.run(None, {"input_ids": ids} | masks)


def piper(session: Any) -> None:
    """Without noise, both sides make sounds of the same length."""
    for length in range(21, 120, 14):
        ids = np.random.default_rng(length).integers(3, 60, (1, length))
        scales = np.array([0, 1, 0], np.float32)
        session.run(None, {"input": ids, "input_lengths": np.array([length]), "scales": scales})


def whisper(session: Any) -> None:
    ports = session.get_inputs()
    sound = [np.full(port.shape, 0.1, np.float32) for port in ports if "sound" in port.name]
    past = [it[:, :, :0] for it in sound]
    for token in range(STEPS):
        inputs = [np.array([[token]]), *past, *sound]
        past = session.run(None, {p.name: it for p, it in zip(ports, inputs, strict=True)})[1:]


def genai(session: Any, empty: dict[str, tuple[int, ...]]) -> None:
    past = [np.zeros(shape, np.float32) for shape in empty.values()]
    for token in range(STEPS):
        feed = {"input_ids": np.array([[token]]), "attention_mask": np.ones((1, token + 1), int)}
        past = session.run(None, feed | dict(zip(empty, past, strict=True)))[1:]


def resident_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def race(name: str, ours: Callable[[], object], peer: Callable[[], object]) -> None:
    seconds, growth = np.zeros((3, 2)), np.zeros((3, 2))
    for at in np.ndindex(seconds.shape):
        memory, start = resident_megabytes(), time.perf_counter()
        (ours, peer)[at[1]]()
        seconds[at], growth[at] = time.perf_counter() - start, resident_megabytes() - memory
    cells = [f"{a:.2f} / {b:.2f} | {b / a:.2f}" for a, b in (seconds[0], seconds[1:].mean(0))]
    memory_cell = f"{growth[0, 0]:.0f}, then {round(growth[1:, 0].sum())}"
    print(f"| {name} | {' | '.join(cells)} | {memory_cell} |", flush=True)


def race_sessions(name: str, path: Path, work: Work, **options: Any) -> None:
    ours, peer = tensorglass.Session(path, threads=1, **options), theirs(path)
    race(name, lambda: work(ours), lambda: work(peer))


def race_genai(folder: Path) -> None:
    path = folder / "model.onnx"
    peer = theirs(path)
    pasts = [port for port in peer.get_inputs() if port.name.startswith("past")]
    sizes = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    heads, size = sizes["num_key_value_heads"], sizes["head_size"]
    empty: dict[str, tuple[int, ...]] = {port.name: (1, heads, 0, size) for port in pasts}
    model = tensorglass.LanguageModel(folder, threads=1)
    race(
        "genai's export, `generate`",
        lambda: model.generate("1, 2, 3, 4,", max_tokens=STEPS),
        lambda: genai(peer, empty),
    )
    race_sessions("genai's export, a session", path, lambda it: genai(it, empty), shapes=empty)
    hosted = theirs(path, plugin=True)
    race("genai's export, the plugin", lambda: genai(hosted, empty), lambda: genai(peer, empty))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("minilm", "piper", "whisper", "genai"):
        parser.add_argument(f"--{name}", type=Path)
    given = parser.parse_args()
    print("| model | first pass, s | ratio | later passes, s | ratio | MB that we add |")
    print("| --- " * 6 + "|")
    for name, path, work in (
        ("MiniLM, 40 lengths", given.minilm, minilm),
        ("Piper, 8 lengths", given.piper, piper),
        (f"Whisper's decoder, {STEPS} steps", given.whisper, whisper),
    ):
        if path:
            race_sessions(name, path, work)
    if given.genai:
        race_genai(given.genai)


if __name__ == "__main__":
    main()
