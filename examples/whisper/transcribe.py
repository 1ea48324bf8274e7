"""Transcribes up to 30 seconds of English speech with Whisper, through two sessions.

    python transcribe.py openai/whisper-tiny speech.wav

It needs torch, transformers, onnx and soundfile. The sound must have 16,000 samples a second. The
encoder runs once, and gives the keys and values that the decoder attends to. The decoder then
takes one token at a time, with a cache of its own keys and values that grows at each step.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorglass
import torch
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration as Whisper
from transformers import WhisperProcessor

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def heads(attention: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
    return x.reshape(1, -1, attention.num_heads, attention.head_dim).transpose(1, 2)


def keys_and_values(attention: torch.nn.Module, x: torch.Tensor) -> list[torch.Tensor]:
    return [heads(attention, project(x)) for project in (attention.k_proj, attention.v_proj)]


def attend(attention: torch.nn.Module, x: torch.Tensor, *cache: torch.Tensor) -> torch.Tensor:
    queries = heads(attention, attention.q_proj(x) * attention.head_dim**-0.5)
    mixed = (queries @ cache[0].transpose(2, 3)).softmax(-1) @ cache[1]
    return attention.out_proj(mixed.reshape(1, 1, -1))


class Encoder(torch.nn.Module):
    def __init__(self, whisper: Whisper) -> None:
        super().__init__()
        self.model = whisper.model

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        x = self.model.encoder(features).last_hidden_state
        layers = self.model.decoder.layers
        return [it for layer in layers for it in keys_and_values(layer.encoder_attn, x)]


class Decoder(torch.nn.Module):
    """Takes a token, each layer's past keys and values, and then those of the sound."""

    def __init__(self, whisper: Whisper) -> None:
        super().__init__()
        self.decoder, self.head = whisper.model.decoder, whisper.proj_out

    def forward(self, token: torch.Tensor, *caches: torch.Tensor) -> list[torch.Tensor]:
        past, sound = caches[: len(caches) // 2], caches[len(caches) // 2 :]
        x = self.decoder.embed_tokens(token) + self.decoder.embed_positions.weight[past[0].shape[2]]
        present: list[torch.Tensor] = []
        for i, layer in enumerate(self.decoder.layers):
            own = slice(2 * i, 2 * i + 2)
            normed = layer.self_attn_layer_norm(x)
            pairs = zip(past[own], keys_and_values(layer.self_attn, normed), strict=True)
            present += [torch.cat(pair, 2) for pair in pairs]
            x = x + attend(layer.self_attn, normed, *present[own])
            x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), *sound[own])
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return [self.head(self.decoder.layer_norm(x)), *present]


def export(whisper: Whisper, features: NDArray[np.float32], folder: Path) -> list[Path]:
    """Writes the encoder and the decoder as ONNX files."""
    paths = [folder / "encoder.onnx", folder / "decoder.onnx"]
    encoder, decoder = Encoder(whisper).eval(), Decoder(whisper).eval()
    with torch.no_grad():
        sound = encoder(torch.tensor(features))
        past, heard = ([f"{kind}.{i}" for i in range(len(sound))] for kind in ("past", "sound"))
        given = (torch.tensor(features),)
        torch.onnx.export(encoder, given, paths[0], input_names=["features"], dynamo=False)
        torch.onnx.export(
            decoder,
            (torch.tensor([[0]]), *(it[:, :, :3].clone() for it in sound), *sound),
            paths[1],
            input_names=["token", *past, *heard],
            dynamic_axes={name: {2: "length"} for name in past},
            dynamo=False,
        )
    return paths


def decode(
    decoder: tensorglass.Session,
    sound: list[NDArray[np.float32]],
    prompt: list[int],
    end: int,
    most: int,
) -> list[int]:
    """The prompt, and the likeliest tokens after it until `end`. There are at most `most`."""
    names = [port.name for port in decoder.get_inputs()]
    tokens, past = list(prompt), [it[:, :, :0] for it in sound]
    for position in range(most - 1):
        inputs = [np.array([[tokens[position]]]), *past, *sound]
        logits, *past = decoder.run(None, dict(zip(names, inputs, strict=True)))
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
            if tokens[-1] == end:
                break
    return tokens


def main() -> None:
    import soundfile

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("speech")
    parser.add_argument("-o", "--output", type=Path, default=Path("out/whisper"))
    given = parser.parse_args()
    whisper = Whisper.from_pretrained(given.model)
    processor = WhisperProcessor.from_pretrained(given.model)
    wave, rate = soundfile.read(given.speech, always_2d=True)
    features = processor(wave.mean(1), sampling_rate=rate, return_tensors="np").input_features
    given.output.mkdir(parents=True, exist_ok=True)
    encoder, decoder = map(tensorglass.Session, export(whisper, features, given.output))
    tokens = decode(
        decoder,
        encoder.run(None, {"features": features}),
        processor.tokenizer.convert_tokens_to_ids(PROMPT),
        processor.tokenizer.eos_token_id,
        whisper.config.max_target_positions,
    )
    print(processor.decode(tokens, skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
