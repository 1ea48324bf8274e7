"""mAP against pycocotools, and mIoU against NumPy."""

import json

import numpy as np
import pytest
from onnx_builder import Model
from pictures import copier, mean_iou, picture, score, write
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cli

IMAGES, CANDIDATES, IDS = 6, 40, [2, 5, 9]
HEIGHT, WIDTH = 48, 64  # Of the model's input.
SIZE = np.array([WIDTH, HEIGHT] * 2)


class Scene:
    """Objects in pictures of one size, and a detector's candidates in the pixels of its input."""

    def __init__(self, folder, size=(96, 128), scale=0.5, corner=(0, 0), crowds=True):
        random = np.random.default_rng(1)
        self.folder, self.size, self.scale, self.corner = folder, size, scale, np.array(corner)
        extent = np.array(size[::-1])
        starts = random.uniform(0, 0.6, (IMAGES, 7, 2))
        self.objects = np.concatenate([starts, random.uniform(0.2, 0.4, starts.shape)], 2)
        self.objects *= np.tile(extent, 2)
        self.labels = random.integers(0, 3, (IMAGES, 7))
        self.crowds = crowds & (random.random((IMAGES, 7)) < 0.15)
        near = np.arange(CANDIDATES) % 7
        found = self.objects[:, near] * random.uniform(0.85, 1.15, (IMAGES, CANDIDATES, 4)) * scale
        found[..., :2] += self.corner
        self.corners = np.concatenate([found[..., :2], found[..., :2] + found[..., 2:]], 2)
        self.centres = np.concatenate([found[..., :2] + found[..., 2:] / 2, found[..., 2:]], 2)
        self.classes = (self.labels[:, near] + (random.random(found.shape[:2]) < 0.3)) % 3
        self.scores = random.uniform(0.05, 0.9, found.shape[:2])
        self.by_class = np.eye(3)[self.classes] * self.scores[..., None]
        for index in range(IMAGES):
            write(folder / f"photos/{index}.png", Image.new("L", size[::-1], index))

    def coco(self):
        height, width = self.size
        images = [
            {"id": i + 1, "file_name": f"{i}.png", "height": height, "width": width}
            for i in range(IMAGES)
        ]
        annotations = [
            {
                "id": i * 7 + j + 1,
                "image_id": i + 1,
                "category_id": IDS[self.labels[i, j]],
                "bbox": self.objects[i, j].tolist(),
                "area": 1,
                "iscrowd": int(self.crowds[i, j]),
            }
            for i, j in np.ndindex(IMAGES, 7)
        ]
        categories = [{"id": id, "name": f"thing{id}"} for id in IDS[::-1]]
        document = {"info": {}, "images": images[::-1], "categories": categories}
        (path := self.folder / "boxes.json").write_text(
            json.dumps(document | {"annotations": annotations})
        )
        return path

    def yolo(self):
        (folder := self.folder / "labels").mkdir()
        (folder / "classes.txt").write_text("a\nb\nc\n")
        for index in range(IMAGES):
            boxes = self.objects[index] / np.tile(self.size[::-1], 2)
            boxes[:, :2] += boxes[:, 2:] / 2
            np.savetxt(folder / f"{index}.txt", np.c_[self.labels[index], boxes], newline="\r\n")
        return folder

    def expected(self, suppresses):
        """mAP and mAP50."""
        results = []
        for i in range(IMAGES):
            starts = (self.corners[i, :, :2] - self.corner) / self.scale
            boxes = np.c_[starts, self.centres[i, :, 2:] / self.scale]
            overlaps, kept = coco_mask.iou(boxes, boxes, [0] * CANDIDATES), []
            for j in np.argsort(-self.scores[i]):
                rivals = [k for k in kept if self.classes[i, k] == self.classes[i, j]]
                if not (suppresses and (overlaps[j, rivals] > 0.6).any()):
                    kept.append(j)
                    result = {"bbox": boxes[j].tolist(), "score": self.scores[i, j]}
                    results.append(
                        result | {"image_id": i + 1, "category_id": IDS[self.classes[i, j]]}
                    )
        truth = COCO(self.coco())
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        assert 0.05 < evaluation.stats[0] < evaluation.stats[1] < 0.95
        return 100 * evaluation.stats[:2]

    def model(self, *outputs):
        """Looks each output up by the image's brightest pixel, which is its number."""
        model = Model()
        peak = model.add("ReduceMax", model.input((1, 1, HEIGHT, WIDTH)), keepdims=0)
        index = model.add("Reshape", model.add("Cast", peak, to=7), [1])
        for output in outputs:
            model.output(model.add("Gather", np.asarray(output, np.float32), index))
        return model.save(self.folder)

    def classes_file(self):
        (path := self.folder / "names.txt").write_text("\n".join(f"thing{id}" for id in IDS))
        return path


def joined(*parts):
    return np.concatenate([part if part.ndim == 3 else part[..., None] for part in parts], 2)


def y_first(scene):
    return (scene.corners / SIZE)[..., [1, 0, 3, 2]]


COUNTS = np.full(IMAGES, CANDIDATES)
# Whether we must suppress overlaps, and the outputs.
FORMS = {
    "softmax and corners": (True, lambda s: (joined(1 - s.scores, s.by_class), s.corners / SIZE)),
    "centres and sigmoids": (True, lambda s: (s.centres, s.by_class)),
    "yolo v5": (True, lambda s: [joined(s.centres, s.scores**0.5, s.by_class**0.5)]),
    "yolo v8": (True, lambda s: [joined(s.centres / SIZE, s.by_class).swapaxes(1, 2)]),
    "final rows": (False, lambda s: [joined(s.corners, s.scores, s.classes)]),
    "final rows and empty ones": (
        False,
        lambda s: [np.pad(joined(s.corners, s.scores, s.classes), [(0, 0), (0, 500), (0, 0)])],
    ),
    "tflite": (False, lambda s: (y_first(s), s.classes, s.scores, COUNTS)),
    "tensorflow 2": (False, lambda s: (s.scores, y_first(s), COUNTS, s.classes)),
    "lists": (False, lambda s: (s.corners, s.scores, s.classes)),
}


@pytest.mark.parametrize("form", FORMS)
def test_map_of_each_form_of_output(form, tmp_path):
    scene, (suppresses, outputs) = Scene(tmp_path), FORMS[form]
    run = (scene.model(*outputs(scene)), tmp_path / "photos", "--labels", scene.coco())
    run += ("--classes", scene.classes_file())
    found = [score(*run), score(*run, "--metric", "map50")]
    np.testing.assert_allclose(found, scene.expected(suppresses), atol=1e-6)


@pytest.mark.parametrize("labels", [Scene.coco, Scene.yolo])
def test_boxes_follow_the_letterbox(labels, tmp_path):
    scene = Scene(tmp_path, size=(192, 128), scale=0.25, corner=(16, 0), crowds=False)
    model = scene.model(scene.centres, scene.by_class)
    found = score(model, tmp_path / "photos", "--labels", labels(scene), "--pad", 0)
    assert found == pytest.approx(scene.expected(True)[0])


def test_what_is_no_decoded_detector_or_no_box_is_explained(tmp_path):
    scene = Scene(tmp_path)

    def refusal(status, labels, *outputs):
        model = scene.model(*(outputs or (scene.centres, scene.by_class)))
        return cli.refusal(status, "run", model, "--input", tmp_path / "photos", "--labels", labels)

    coco, yolo = scene.coco(), scene.yolo()
    offsets = np.random.default_rng(0).normal(size=scene.centres.shape)
    assert "still need their anchors" in refusal(3, coco, offsets, scene.by_class)
    assert "no probabilities" in refusal(3, coco, scene.centres, scene.by_class * 9 - 4)
    assert "3 categories, and the model 2" in refusal(
        2, coco, scene.centres, scene.by_class[..., :2]
    )
    (yolo / "3.txt").write_text("0 0.5 0.5 0.1 0.1\n1 20 30 10 10")
    assert "3.txt: line 2: '20' is no share" in refusal(2, yolo)
    coco.write_text(
        coco.read_text().replace('"height": 96, "width": 128', '"height": 128, "width": 96')
    )
    assert "EXIF" in refusal(2, coco)
    coco.write_text(coco.read_text().replace("bbox", "box"))
    assert "key 'bbox' not found" in refusal(2, coco)


@pytest.mark.parametrize("layout", ["first", "last", "numbers"])
@pytest.mark.parametrize("form", ["npy", "L", "P", "I;16"])
def test_mean_iou(layout, form, tmp_path):
    pixels = np.stack([picture(seed=seed) for seed in range(3)])
    truth = np.stack([picture(seed=seed) for seed in (0, 1, 7)]).argmax(3).astype(np.uint8)
    truth[:, :4], truth[0, 5] = 255, 4
    model = Model()
    x = model.input((1, 3, 30, 40))
    scores = model.add("Concat", x, np.full((1, 3, 30, 40), -1, np.float32), axis=1)
    if layout == "last":
        scores = model.add("Transpose", scores, perm=[0, 2, 3, 1])
    if layout == "numbers":
        scores = model.add("ArgMax", scores, axis=1, keepdims=0)
    np.save(tmp_path / "masks.npy", truth)
    for index in range(3):
        write(tmp_path / f"photos/{index}.png", Image.fromarray(pixels[index]))
        # At twice the output's resolution.
        mask = truth[index].repeat(2, 0).repeat(2, 1)
        image = Image.fromarray(mask.astype(np.uint16) if form == "I;16" else mask)
        if form == "P":
            image.putpalette(np.random.default_rng(0).bytes(768))
        write(tmp_path / f"masks/{index}.PNG", image)
    labels = tmp_path / ("masks.npy" if form == "npy" else "masks")
    found = score(model.output(scores).save(tmp_path), tmp_path / "photos", "--labels", labels)
    assert found == pytest.approx(mean_iou(pixels.argmax(3), truth))


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_a_black_and_white_mask_follows_the_crop(mode, tmp_path):
    grey, truth = picture(30, 60).convert("L"), np.asarray(picture(30, 60))[..., 0] > 128
    write(tmp_path / "photos/a.png", grey)
    write(tmp_path / "masks/a.png", Image.fromarray(truth).convert(mode))
    flags = ("--labels", tmp_path / "masks", "--resize", "crop", "--mean", 128)
    found = score(copier(tmp_path, (1, 1, 30, 40)), tmp_path / "photos", *flags)
    assert found == pytest.approx(
        mean_iou(np.asarray(grey)[:, 10:50] > 128, truth[:, 10:50].astype(int))
    )


@pytest.mark.parametrize(
    ("name", "mask", "words"),
    [
        ("a.png", picture(), "holds colours"),
        ("a.png", Image.new("L", (40, 30), 3), "holds 3, but the model's classes go from 0 to 2"),
        ("a.png", Image.new("L", (50, 20)), "is for 50 x 20 pixels, but the image 'a.png' has 40"),
        ("b.png", Image.new("L", (40, 30)), "no PNG or .npy mask that is named as the image"),
    ],
)
def test_wrong_masks_are_explained(name, mask, words, tmp_path):
    photo, masks = write(tmp_path / "a.png", picture()), write(tmp_path / "m" / name, mask).parent
    model = copier(tmp_path, (1, 3, 30, 40))
    assert words in cli.refusal(2, "run", model, "--input", photo, "--labels", masks)
