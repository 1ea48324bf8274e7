"""Budgets in mAP and mIoU. The written file is scored in ONNX Runtime, by pycocotools and NumPy."""

import json

import numpy as np
import pytest
from pictures import mean_iou
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from quantised import Net, Trial, results

import cli

SIDE, CELLS, CLASSES = 24, 6, 3
COARSE = ("--weight-bits", 3)


def detector():
    """YOLOv8's rows, in pixels. Each box stays near its cell, so none suppresses another."""
    n = Net((1, 3, SIDE, SIDE))
    stride = SIDE // CELLS
    # The mean of an even count often lies half-way between two steps, where float noise decides.
    x = n.add("AveragePool", n.conv(n.x, 3, 16), kernel_shape=[3, 3], strides=[stride] * 2)
    x = n.conv(x, 16, 16)

    def head(channels, size):
        y = n.add("Sigmoid", n.conv(x, 16, channels, relu=False, rows=size))
        return n.add("Reshape", y, [1, channels, CELLS**2])

    grid = np.float32(np.mgrid[:CELLS, :CELLS][::-1].reshape(2, -1))
    centres = n.add("Mul", n.add("Add", head(2, 1), grid), float(stride))
    sizes = n.add("Mul", head(2, 1), float(stride))
    return n.output(n.add("Concat", centres, sizes, head(CLASSES, 3), axis=1))


def detections(outputs, least_score):
    return [
        {
            "image_id": image,
            "category_id": int(row[4:].argmax()),
            "bbox": [*(row[:2] - row[2:4] / 2).tolist(), *row[2:4].tolist()],
            "score": float(row[4:].max()),
        }
        for image, output in enumerate(outputs)
        for row in output[0].T
        if row[4:].max() >= least_score
    ]


def coco_labels(trial, least_score):
    """The float model's detections from that score on."""
    objects = detections(trial.wanted, least_score)
    images = range(len(trial.wanted))
    document = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i}.png", "height": SIDE, "width": SIDE} for i in images
        ],
        "categories": [{"id": i, "name": f"thing{i}"} for i in range(CLASSES)],
        "annotations": [o | {"id": i + 1, "area": 1, "iscrowd": 0} for i, o in enumerate(objects)],
    }
    return trial.write("boxes.json", json.dumps(document))


def mean_precision(labels, outputs):
    truth = COCO(labels)
    evaluation = COCOeval(truth, truth.loadRes(detections(outputs, 0.001)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return 100 * evaluation.stats[0]


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_budget_in_map(tmp_path, has_labels):
    trial = Trial(detector(), tmp_path)
    labels = coco_labels(trial, 0.6 if has_labels else 0.3)
    flags = (*COARSE, "--labels", labels) if has_labels else (*COARSE, "--metric", "map")
    assert trial.quantize(*flags)["quantisation"]["score"]["after"] < 85
    summary = trial.quantize(*flags, "--max-drop", 10)["quantisation"]
    score = summary["score"]
    assert score["metric"] == ("mAP" if has_labels else "mAP agreement")
    assert score["before"] == pytest.approx(mean_precision(labels, trial.wanted))
    assert score["before"] - 10 <= score["after"] < score["before"]
    # ONNX Runtime rounds some numbers the other way.
    assert score["after"] == pytest.approx(mean_precision(labels, trial.found), abs=1)
    assert summary["raised"]


def segmenter():
    n = Net()
    return n.output(n.conv(n.conv(n.conv(n.x, 3, 16), 16, 16, relu=False), 16, 4, relu=False))


def masks(outputs):
    return outputs[:, 0].argmax(1)


@pytest.mark.parametrize("name", ["out.onnx", "out.tflite"])
@pytest.mark.parametrize("has_labels", [True, False])
def test_a_budget_in_mean_iou(tmp_path, has_labels, name):
    trial = Trial(segmenter(), tmp_path)
    truth = masks(trial.wanted)
    flags = (*COARSE, "--metric", "miou")
    if has_labels:
        truth[:, 0], truth[:, 1] = 255, 2
        np.save(tmp_path / "masks.npy", truth)
        flags = (*COARSE, "--labels", tmp_path / "masks.npy")
    score = trial.quantize(*flags, name=name)["quantisation"]["score"]
    assert score["after"] < score["before"] - 10
    summary = trial.quantize(*flags, "--max-drop", 5, name=name)["quantisation"]
    score = summary["score"]
    assert score["before"] == pytest.approx(mean_iou(masks(trial.wanted), truth))
    assert score["before"] - 5 <= score["after"] < score["before"]
    assert score["after"] == pytest.approx(mean_iou(masks(trial.found), truth), abs=0.3)
    assert summary["raised"]


def test_without_validation_the_labels_of_every_fourth_sample_count(tmp_path):
    trial = Trial(segmenter(), tmp_path)
    samples = np.load(trial.calibration)
    truth = masks(results(trial.model, samples))
    np.save(tmp_path / "masks.npy", np.where(np.arange(64).reshape(-1, 1, 1) % 4 == 3, truth, 0))
    flags = ("--labels", tmp_path / "masks.npy", "--max-drop", 5, "-o", tmp_path / "out.onnx")
    report = json.loads(cli.call(*trial.command("quantize", *COARSE, *flags, "--json")))
    score = report["quantisation"]["score"]
    found = mean_iou(masks(results(tmp_path / "out.onnx", samples[3::4])), truth[3::4])
    assert score["before"] == 100 and score["after"] >= 95
    assert score["after"] == pytest.approx(found, abs=0.3)


def test_the_labels_of_a_run_are_not_held_against_its_calibration_samples(tmp_path):
    trial = Trial(segmenter(), tmp_path)
    truth = masks(trial.wanted)
    np.save(tmp_path / "masks.npy", truth)
    flags = ("--input", trial.validation, "--labels", tmp_path / "masks.npy", "--json")
    report = json.loads(cli.call(*trial.command("run", *flags, "-o", tmp_path / "out.npz")))
    (found,) = np.load(tmp_path / "out.npz").values()
    assert report["score"] == pytest.approx(mean_iou(masks(found), truth))
