"""The examples for speech and diffusion, on small seeded models, against PyTorch."""

import importlib.util

import diffusers
import numpy as np
import tensorglass
import torch
import transformers
from PIL import Image
from tiny_models import decibels

import cli


def example(path):
    spec = importlib.util.spec_from_file_location("example", cli.ROOT / "examples" / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_whisper_writes_pytorchs_tokens(tmp_path):
    transcribe = example("whisper/transcribe.py")
    sizes = {"d_model": 64, "max_source_positions": 50, "max_target_positions": 24}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 96}
    torch.manual_seed(0)
    config = transformers.WhisperConfig(vocab_size=300, pad_token_id=0, init_std=0.3, **sizes)
    whisper = transcribe.Whisper(config).eval()
    features = np.random.default_rng(0).standard_normal((1, 80, 100), np.float32)
    encoder, decoder = map(tensorglass.Session, transcribe.export(whisper, features, tmp_path))
    tokens = transcribe.decode(decoder, encoder.run(None, {"features": features}), [1, 2], -1, 24)
    logits = whisper(torch.tensor(features), decoder_input_ids=torch.tensor([tokens])).logits
    assert len(set(tokens)) > 4
    assert tokens[2:] == logits[0, 1:-1].argmax(1).tolist()


def test_the_picture_is_that_of_diffusers_on_the_cpu_and_near_it_on_an_npu(tmp_path, monkeypatch):
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    sizes = {"block_out_channels": [16, 16], "layers_per_block": 1, "norm_num_groups": 4}
    unet, scheduler = diffusers.UNet2DModel(8, **blocks, **sizes), diffusers.DDIMScheduler()
    unet.save_pretrained(tmp_path)
    scheduler.save_pretrained(tmp_path)
    scheduler.set_timesteps(2)
    x = torch.tensor(np.random.default_rng(0).standard_normal((1, 3, 8, 8), np.float32))
    for timestep in scheduler.timesteps:
        x = scheduler.step(unet(x, timestep).sample, timestep, x).prev_sample.detach()
    for name, flags, floor in (("float", [], 40), ("hybrid", ["--target", "hybrid"], 15)):
        words = [str(tmp_path), "--steps", "2", "-o", str(tmp_path / "out"), *flags]
        monkeypatch.setattr("sys.argv", ["draw.py", *words])
        example("diffusion/draw.py").main()
        picture = np.asarray(Image.open(tmp_path / f"out/{name}.png")) / 127.5 - 1
        assert decibels(x[0].clip(-1, 1).numpy(), picture.transpose(2, 0, 1)) > floor
