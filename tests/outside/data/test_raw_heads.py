"""A raw head scores as the same head does after NumPy has decoded it."""

import numpy as np
import pytest
from pictures import score
from test_boxes_and_masks import HEIGHT, IMAGES, SIZE, WIDTH, Scene

import cli

STRIDES, CLASSES = (8, 16, 32), 3
V5_SIZES = [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326]
OWN_SIZES = list(range(6, 42, 2))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def grids(*numbers):
    """For each stride: it, the cells' x and y, and random [image, *numbers[:-1], y, x, last]."""
    random = np.random.default_rng(0)
    for stride in STRIDES:
        rows, columns = -(-HEIGHT // stride), -(-WIDTH // stride)
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)
        yield stride, cells, random.normal(size=(IMAGES, *numbers[:-1], rows, columns, numbers[-1]))


def rows(levels):
    return np.concatenate([x.reshape(IMAGES, -1, x.shape[-1]) for x in levels], 1)


def channels_first(levels):
    return [np.moveaxis(x, -1, -3).reshape(IMAGES, -1, *x.shape[-3:-1]) for x in levels]


def yolo_v5(sizes=V5_SIZES):
    raw, boxes, scores = [], [], []
    for level, (stride, cells, x) in enumerate(grids(3, 5 + CLASSES)):
        y, anchors = sigmoid(x), np.reshape(sizes, (3, 3, 1, 1, 2))[level]
        centres = (2 * y[..., :2] - 0.5 + cells) * stride
        boxes.append(np.concatenate([centres, 4 * y[..., 2:4] ** 2 * anchors], -1))
        scores.append(y[..., 4:5] * y[..., 5:])
        raw.append(x)
    return raw, rows(boxes), rows(scores)


def yolo_v8():
    raw, boxes, scores = [], [], []
    for stride, cells, x in grids(64 + CLASSES):
        sides = softmax(x[..., :64].reshape(*x.shape[:-1], 4, 16)) @ np.arange(16)
        start, end = cells + 0.5 - sides[..., :2], cells + 0.5 + sides[..., 2:]
        boxes.append(np.concatenate([(start + end) / 2, end - start], -1) * stride)
        scores.append(sigmoid(x[..., 64:]))
        raw.append(x)
    return raw, rows(boxes), rows(scores)


def yolo_x():
    raw, boxes, scores = [], [], []
    for stride, cells, x in grids(5 + CLASSES):
        x[..., 4:] = sigmoid(x[..., 4:])
        boxes.append(np.concatenate([x[..., :2] + cells, np.exp(x[..., 2:4])], -1) * stride)
        scores.append(x[..., 4:5] * x[..., 5:])
        raw.append(x)
    return raw, rows(boxes), rows(scores)


def ssd_anchors():
    """TensorFlow's: centre x, centre y, width and height in shares."""
    scales, anchors = [*np.linspace(0.2, 0.95, 6), 1], []
    for level, scale in enumerate(scales[:-1]):
        kinds = [(scale, aspect) for aspect in (1, 2, 0.5, 3, 0.3333)]
        kinds.append(((scale * scales[level + 1]) ** 0.5, 1))
        height, width = -(-HEIGHT // (16 << level)), -(-WIDTH // (16 << level))
        for y, x in np.ndindex(height, width):
            for size, aspect in kinds if level else [(0.1, 1), *kinds[1:3]]:
                extent = size * aspect**0.5 * HEIGHT / WIDTH, size / aspect**0.5
                anchors.append([(x + 0.5) / width, (y + 0.5) / height, *extent])
    return np.array(anchors)


def ssd(anchors, is_tensorflows=True):
    random = np.random.default_rng(0)
    offsets, logits = (random.normal(size=(IMAGES, len(anchors), n)) for n in (4, 1 + CLASSES))
    centres = anchors[:, :2] + offsets[..., :2] / 10 * anchors[:, 2:]
    boxes = np.concatenate([centres, np.exp(offsets[..., 2:] / 5) * anchors[:, 2:]], -1) * SIZE
    if is_tensorflows:
        return [offsets[..., [1, 0, 3, 2]], logits], boxes, sigmoid(logits)[..., 1:]
    return [offsets, logits], boxes, softmax(logits)[..., 1:]


def table(numbers, heading=""):
    return heading + "\n".join(",".join(map(str, row)) for row in numbers)


FEW = ssd_anchors()[::2]
# The head, how the model gives it, and the text of --anchors.
HEADS = {
    "v5": (yolo_v5, list, None),
    "v5 channels first": (yolo_v5, channels_first, None),
    "v5 after sigmoids": (yolo_v5, lambda raw: channels_first(map(sigmoid, raw[::-1])), None),
    "v5 joined": (yolo_v5, lambda raw: [rows(raw)], None),
    "v5 with anchors": (
        lambda: yolo_v5(OWN_SIZES),
        list,
        "anchors:\n" + "".join(f"  - {OWN_SIZES[i : i + 6]}\r\n" for i in (0, 6, 12)),
    ),
    "v8": (yolo_v8, channels_first, None),
    "v8 apart": (yolo_v8, lambda raw: [y for x in raw for y in (x[..., 64:], x[..., :64])], None),
    "v8 joined": (yolo_v8, lambda raw: [rows(raw).swapaxes(1, 2)], None),
    "v8 joined, scores apart": (
        yolo_v8,
        lambda raw: np.split(rows(raw).swapaxes(1, 2), [64], 1),
        None,
    ),
    "x joined": (yolo_x, lambda raw: [rows(raw)], None),
    "x apart": (
        yolo_x,
        lambda raw: channels_first(y for x in raw for y in np.split(x, [4, 5], -1)),
        None,
    ),
    "ssd": (lambda: ssd(ssd_anchors()), list, None),
    "ssd with anchors": (lambda: ssd(FEW, False), list, table(FEW)),
    "ssd with y first": (lambda: ssd(FEW), list, table(FEW[:, [1, 0, 3, 2]], "y,x,h,w\n")),
}


def scene_of(folder, boxes, scores):
    """Its objects lie near every third of the best boxes."""
    scene = Scene(folder, crowds=False)
    picks = np.argsort(-scores.max(2), 1)[:, :21:3, None]
    picked = np.take_along_axis(boxes, picks, 1) / scene.scale
    scene.objects = np.concatenate([picked[..., :2] - 0.45 * picked[..., 2:], picked[..., 2:]], 2)
    scene.labels = np.take_along_axis(scores, picks, 1).argmax(2)
    return scene


def corners(boxes):
    return np.concatenate([boxes[..., :2] + side * boxes[..., 2:] for side in (-0.5, 0.5)], 2)


@pytest.mark.parametrize("name", HEADS)
def test_map_of_a_raw_head(name, tmp_path):
    head, arrange, anchors = HEADS[name]
    raw, boxes, scores = head()
    scene = scene_of(tmp_path, boxes, scores)
    data = (tmp_path / "photos", "--labels", scene.coco(), "--classes", scene.classes_file())
    expected = score(scene.model(corners(boxes), scores), *data)
    if anchors:
        (tmp_path / "anchors.txt").write_text(anchors)
        data += ("--anchors", tmp_path / "anchors.txt")
    assert 5 < expected < 95
    assert score(scene.model(*arrange(raw)), *data) == pytest.approx(expected, abs=1e-3)


def test_decoded_rows_of_a_raw_heads_shape_stay_as_they_are(tmp_path):
    _, boxes, scores = yolo_x()
    scene = scene_of(tmp_path, boxes, scores)
    model = scene.model(np.concatenate([corners(boxes), scores], 2).swapaxes(1, 2))
    done = cli.attempt("run", model, "--input", tmp_path / "photos", "--labels", scene.coco())
    assert done.returncode == 0 and "by their corners" in done.stderr


def test_what_a_head_leaves_open_is_asked_for(tmp_path):
    raw, boxes, scores = yolo_v5()
    scene, anchors = scene_of(tmp_path, boxes, scores), tmp_path / "anchors.txt"

    def refusal(status, outputs, text=None):
        anchors.write_text(text or "")
        command = ("run", scene.model(*outputs), "--input", tmp_path / "photos")
        flags = ("--anchors", anchors) if text else ()
        return cli.refusal(status, *command, "--labels", scene.coco(), *flags)

    assert "give --classes" in refusal(3, channels_first(raw))
    assert "2 grids need --anchors with 12" in refusal(2, raw[1:])
    assert "line 2: 'wide' is no number" in refusal(2, raw, "1,2\n3,wide")
    assert "must be x,y,w,h" in refusal(2, ssd(FEW)[0], table(FEW, "x1,y1,x2,y2\n"))
    assert "each needs four" in refusal(2, ssd(FEW)[0], "1,2,3,4")
    assert "no effect" in refusal(2, [np.concatenate([boxes, scores], 2)[:, :40]], "1,2")


def test_a_damaged_file_of_anchors_is_read_or_refused(tmp_path):
    raw, boxes, scores = yolo_v5()
    scene, random = scene_of(tmp_path, boxes, scores), np.random.default_rng(0)
    command = ("run", scene.model(*raw), "--input", tmp_path / "photos", "--labels", scene.coco())
    for _ in range(40):
        text = bytearray(HEADS["v5 with anchors"][2].encode())
        for place in random.integers(len(text), size=2):
            text[place] = random.choice(list(b"\0\xff\n\t,;-[e9 #"))
        (tmp_path / "anchors").write_bytes(text)
        assert cli.attempt(*command, "--anchors", tmp_path / "anchors").returncode in (0, 2)
