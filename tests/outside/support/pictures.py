"""Generated images, and models that show what they were given."""

import json

import numpy as np
from onnx_builder import Model
from PIL import Image

import cli


def picture(height=30, width=40, seed=0):
    """Smooth, so that JPEG decoders agree on it, and without any symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def write(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def copier(folder, shape, dtype="float32", declared=None):
    model = Model()
    model.output(model.add("Identity", model.input(np.zeros(shape, dtype), declared)))
    return model.save(folder)


def fed(model, data, *flags):
    """What a model that copies its input gives for `data`."""
    out = model.parent / "out.npz"
    cli.call("run", model, "--input", data, "-o", out, *flags)
    (result,) = np.load(out).values()
    return result


def score(model, data, *flags):
    return json.loads(cli.call("run", model, "--input", data, "--json", *flags))["score"]


def mean_iou(found, truth):
    """In per cent, of masks in which 255 is no class."""
    found, truth = found[truth != 255], truth[truth != 255]
    classes = np.union1d(found, truth)
    shares = [
        ((found == c) & (truth == c)).sum() / ((found == c) | (truth == c)).sum() for c in classes
    ]
    return 100 * np.mean(shares)
