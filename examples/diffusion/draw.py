"""Draws a picture with a diffusion model, in float on the CPU or in integers on a simulated NPU.

    python draw.py google/ddpm-cifar10-32
    python draw.py google/ddpm-cifar10-32 --target hybrid

It needs torch, diffusers, onnx and pillow. For a target, the float model first draws a few other
pictures. Its inputs at all their timesteps are the samples for calibration. Weights get 8 bits
and activations 16, since the noise that is left at the last timestep is less than an 8-bit step.
"""

import argparse
from pathlib import Path

import diffusers
import numpy as np
import tensorglass
import torch
from numpy.typing import NDArray
from PIL import Image

Inputs = dict[str, NDArray[np.float32]]


def export(unet: diffusers.UNet2DModel, path: Path) -> None:
    size = unet.config.sample_size
    example = (torch.zeros(1, unet.config.in_channels, size, size), torch.ones(1))
    names = {"input_names": ["sample", "timestep"], "output_names": ["noise"]}
    torch.onnx.export(unet, example, path, kwargs={"return_dict": False}, dynamo=False, **names)


def draw(
    unet: tensorglass.Session, scheduler: diffusers.DDIMScheduler, seed: int
) -> tuple[NDArray[np.float32], list[Inputs]]:
    """Gives the picture as [channels, height, width] from -1 to 1, and each step's inputs."""
    x = np.random.default_rng(seed).standard_normal(unet.get_inputs()[0].shape, np.float32)
    steps = []
    for timestep in scheduler.timesteps:
        steps.append({"sample": x, "timestep": np.array([timestep], np.float32)})
        noise = torch.tensor(unet.run(None, steps[-1])[0])
        x = scheduler.step(noise, timestep, torch.tensor(x)).prev_sample.numpy()
    return x[0].clip(-1, 1), steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--target")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/diffusion"))
    given = parser.parse_args()
    scheduler = diffusers.DDIMScheduler.from_pretrained(given.model)
    scheduler.set_timesteps(given.steps)
    given.output.mkdir(parents=True, exist_ok=True)
    model = given.output / "unet.onnx"
    export(diffusers.UNet2DModel.from_pretrained(given.model), model)
    unet = tensorglass.Session(model)
    if given.target:
        others = range(given.seed + 1, given.seed + 5)
        steps = [step for seed in others for step in draw(unet, scheduler, seed)[1]]
        folder = given.output / given.target
        print(
            tensorglass.compile(
                model, folder, target=given.target, calib=steps, activations="int16"
            )
        )
        unet = tensorglass.Session(folder / "model.tgx")
    picture = draw(unet, scheduler, given.seed)[0].transpose(1, 2, 0)
    path = given.output / f"{given.target or 'float'}.png"
    Image.fromarray(np.round((picture + 1) * 127.5).astype(np.uint8)).save(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
