"""Holds well-known architectures, as .pt2 files with seeded random weights, against PyTorch.

    python bench/pytorch_models.py [--target ethos-u85-256] [NAME...]

It needs a Python with torch, torchvision, timm and transformers. It prints each model's least
signal-to-noise ratio over its outputs, and fails if one is under 80 dB or does not load. With a
target it also compiles each model, calibrated on random inputs.
"""

import argparse
import inspect
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from common import PROGRAM, report
from torch.utils._pytree import tree_leaves

LEAST_DB = 80
VISION = "resnet18 mobilenet_v3_small efficientnet_b0 shufflenet_v2_x0_5 squeezenet1_1 swin_t"
VISION += " regnet_y_400mf lraspp_mobilenet_v3_large"
TIMM = "vit_tiny_patch16_224 convnext_atto mobilevit_xxs levit_128s efficientvit_b0 ghostnet_050"
SIZES = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12}
SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "use_cache": False}
TEXT = {
    "minilm": transformers.BertConfig(**SIZES, intermediate_size=1536),
    "roberta": transformers.RobertaConfig(**SMALL, intermediate_size=128),
    "gpt2": transformers.GPT2Config(**SMALL),
    "llama": transformers.LlamaConfig(**SMALL, intermediate_size=128, num_key_value_heads=2),
}


def model_and_inputs(name: str) -> tuple[Any, dict[str, Any]]:
    if name in TEXT:
        mask = (torch.arange(32) < 27).long()[None]
        inputs = {"input_ids": torch.randint(3, 1000, (1, 32)), "attention_mask": mask}
        return transformers.AutoModel.from_config(TEXT[name]).eval(), inputs
    if name in TIMM.split():
        model = timm.create_model(name)
    else:
        options = {"weights_backbone": None} if name.startswith("lraspp") else {}
        model = torchvision.models.get_model(name, **options)
    # Batch statistics keep a random network's signal from dying away.
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    parameter = next(iter(inspect.signature(model.forward).parameters))
    return model.eval(), {parameter: torch.randn(1, 3, 224, 224)}


def least_sqnr(name: str, folder: Path) -> float:
    torch.manual_seed(0)
    model, inputs = model_and_inputs(name)
    torch.export.save(torch.export.export(model, (), inputs), folder / "model.pt2")
    np.savez(folder / "in.npz", **{key: x.numpy() for key, x in inputs.items()})
    files = [folder / "model.pt2", "--input", folder / "in.npz", "-o", folder / "out.npz"]
    if subprocess.run([PROGRAM, "run", *map(str, files)], stdout=subprocess.DEVNULL).returncode:
        return -np.inf
    with torch.no_grad():
        expected = [x.double().numpy() for x in tree_leaves(model(**inputs))]
    pairs = zip(expected, np.load(folder / "out.npz").values(), strict=True)
    return float(min(10 * np.log10((a**2).sum() / ((a - b) ** 2).sum()) for a, b in pairs))


def compiled(target: str, folder: Path) -> str:
    """Compiles the model that least_sqnr() has left, calibrated on shuffles of its input."""
    random = np.random.default_rng(0)
    samples = {
        name: np.concatenate([random.permuted(x, axis=-1) for _ in range(16)])
        for name, x in np.load(folder / "in.npz").items()
    }
    np.savez(folder / "calib.npz", **samples)
    flags = ["--target", target, "--calib", folder / "calib.npz", "--runtime", "c"]
    layers = report("compile", folder / "model.pt2", *flags, "-o", folder / "out")["layers"]
    cycles = report("profile", folder / "out/model.tgx")["npu_cycles"]
    on_cpu = sum(layer["device"] == "cpu" for layer in layers)
    return f"{on_cpu} of {len(layers)} layers on the CPU, {cycles:,} NPU cycles (simulated)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*VISION.split(), *TIMM.split(), *TEXT])
    parser.add_argument("--target")
    options = parser.parse_args()
    is_good = True
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            decibels = least_sqnr(name, Path(folder))
            more = compiled(options.target, Path(folder)) if options.target else ""
        print(f"{name:28} {decibels:6.1f} dB  {more}", flush=True)
        is_good &= decibels >= LEAST_DB
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
