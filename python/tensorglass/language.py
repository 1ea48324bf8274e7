"""Language models. docs/guides/language.md is the guide."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._files import Path
from .errors import BadInputError
from .options import Options, _plain
from .report import Report
from .results import Generation

Messages = Sequence[Mapping[str, str]]
"""A conversation, in which each message has a "role" and a "content"."""


class Generating(TypedDict, total=False):
    """The options for one text. docs/reference/options.md describes each."""

    max_tokens: int
    chat: bool
    system: str
    temperature: float
    top_k: int
    top_p: float
    seed: int
    stop: str | Sequence[str]


def generate(model: Path, prompt: str, **options: Unpack[Options]) -> Report:
    """Opens a language model, and continues one prompt. `LanguageModel` keeps the model open."""
    return Report(*_core.generate(os.fsdecode(model), prompt, _plain(options)))


def _pairs(messages: Messages) -> list[tuple[str, str]]:
    if any(message.keys() != {"role", "content"} for message in messages):
        raise BadInputError("a message has a role and a content, and nothing else")
    return [(message["role"], message["content"]) for message in messages]


class LanguageModel:
    """A model that writes one text at a time.

    `model` is a Hugging Face folder, the folder of an onnxruntime-genai export, a GGUF file or a
    package. What a prompt has in common with the text before it is not computed again.
    """

    def __init__(self, model: Path, *, threads: int = 0, context: int | None = None) -> None:
        options = _plain({"threads": threads, "context": context})
        self._core = _core.LanguageModel(os.fsdecode(model), options)
        self._turn = object()

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its continuation can have together."""
        return self._core.context()

    @property
    def generation(self) -> Generation:
        """The present text so far, or the last one, with its tokens and speeds."""
        return self._core.generation()

    def stream(self, prompt: str | Messages, **options: Unpack[Generating]) -> Iterator[str]:
        """Reads the prompt, and gives the new text in pieces as it is computed.

        The iterator raises BadInputError once the model has been given other work.
        """
        if unknown := options.keys() - Generating.__annotations__.keys():
            raise TypeError(f"there is no option {unknown.pop()!r} for a text")
        turn = self._turn = object()
        if isinstance(prompt, str):
            self._core.start(prompt, _plain(options))
        else:
            self._core.start_chat(_pairs(prompt), _plain(options))
        return self._pieces(turn)

    def generate(self, prompt: str | Messages, **options: Unpack[Generating]) -> str:
        """The whole new text."""
        return "".join(self.stream(prompt, **options))

    def encode(self, text: str) -> list[int]:
        """The tokens of a prompt, with any that the model expects around it."""
        return self._core.encode(text)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of some tokens, without the special ones."""
        return self._core.decode(list(tokens))

    def chat_prompt(self, messages: Messages) -> str:
        """The prompt that the model's chat template makes of a conversation."""
        return self._core.chat_prompt(_pairs(messages))

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """A row of scores for the token that follows each of these."""
        self._turn = object()
        return self._core.logits(list(tokens))

    def _pieces(self, turn: object) -> Iterator[str]:
        while self._turn is turn:
            piece = self._core.next()
            if piece is None:
                return
            if piece:
                yield piece
        raise BadInputError("the model has gone on to another text")
