"""Class labels in the forms that people save them in, and top-k against NumPy."""

import json

import numpy as np
import pytest
from onnx_builder import Model
from pictures import copier, score, write
from PIL import Image

import cli

NAMES = ["zebra", "great white shark", "café", "ant"]
# The model says ANSWERS, so exactly five of the eight are right.
LABELS = [0, 1, 2, 3, 3, 2, 1, 1]
ANSWERS = [0, 1, 2, 3, 3, 0, 2, 3]
RIGHT = 62.5
FILES = [f"img {index}.png" for index in range(8)]
SHUFFLED = [5, 2, 7, 0, 3, 6, 1, 4]


def table(form, header=None, order=(0, 1, 2, 3, 4, 5, 6, 7), end="\n"):
    """In `form`: i is the index, f the file, s its stem, n the label, w its name, h one-hot."""
    rows = [
        form.format(
            i=i,
            f=FILES[i],
            s=FILES[i][:-4],
            n=LABELS[i],
            w=NAMES[LABELS[i]],
            h=",".join(str(int(LABELS[i] == c)) for c in range(4)),
        )
        for i in order
    ]
    return end.join([header] * (header is not None) + rows) + end


class Data:
    """A model whose scores are an image's four pixels, and images that make it say ANSWERS."""

    def __init__(self, folder, files=FILES):
        self.folder, self.photos, self.arrays = folder, folder / "photos", folder / "x.npy"
        model = Model()
        self.model = model.output(model.add("Flatten", model.input((1, 1, 2, 2)))).save(folder)
        pixels = (np.eye(4, dtype=np.uint8) * 200)[ANSWERS].reshape(8, 2, 2)
        np.save(self.arrays, pixels[:, None])
        for name, image in zip(files, pixels, strict=True):
            write(self.photos / name, Image.fromarray(image))

    def file(self, contents, name="labels"):
        path = self.folder / name
        if isinstance(contents, np.ndarray):
            np.save(path := path.with_suffix(".npy"), contents)
        else:
            path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def classes(self, contents=None):
        return "--classes", self.file(contents or "\n".join(NAMES), "classes")


@pytest.fixture
def data(tmp_path):
    return Data(tmp_path)


BY_POSITION = {
    "lines": table("{n}"),
    "one line": ",".join(map(str, LABELS)),
    "one line with spaces": " ".join(map(str, LABELS)),
    "savetxt": table("{n:.18e}", "# label"),
    "header": table("{n}", "answer", end="\r\n"),
    "pandas": table("{i},{n}", ",0"),
    "pandas without index": table("{n}", "0"),
    "index": table("{i}\t{n}.0"),
    "decimal comma": table("{i};{n},0", "sep=;\nNr;Klasse"),
    "title and blanks": table("{n},,\n,,", "Test set,,\n\nlabel,,"),
    "beside predictions": table("3,{n}", "predicted_label,true_label"),
    "one-hot": table("{h}"),
    "one-hot with index": table("{i},{h}", "id,a,b,c,d"),
    "utf-16": table("{n}", "label").encode("utf-16"),
    "array": np.array(LABELS),
    "column of floats": np.array(LABELS, ">f4")[:, None],
    "smoothed array": np.eye(4)[LABELS] * 0.9 + 0.025,
}
BY_ID = {
    "id": table("{i},{n}", "id,label", SHUFFLED),
    "no header": table("{i},{n}", order=SHUFFLED),
    "no header, label first": table("{n},{i}", order=SHUFFLED),
    "from 100": table("10{i};{n}", "Nr;Klasse", SHUFFLED),
    "label first": table("{n},{i}", "class_id,Sample ID", SHUFFLED),
    "pandas": table("{i},{n}", ",label", SHUFFLED),
    "beside the index of pandas": ",image_id,label\n"
    + "".join(f"{row},{i + 1},{LABELS[i]}\n" for row, i in enumerate(SHUFFLED)),
    "one-hot": table("{i},{h}", "id,a,b,c,d", SHUFFLED),
    "ascending with gaps": table("{i}0,{n}", "id,label"),
    "a split of a data frame": ",label\n"
    + "".join(f"{7 * i},{n}\n" for i, n in zip(SHUFFLED, LABELS, strict=True)),
}
BY_NAME = {
    "csv": table("{f},{n}", "file,label", SHUFFLED),
    "label first": table("{n};{f}", order=SHUFFLED).encode("utf-8-sig"),
    "spaces": table("{f} {n}", order=SHUFFLED, end="\r"),
    "spaces, label first": table("{n} {f}", order=SHUFFLED),
    "quotes": table('"{i}","{f}","{n}"', '"","image","y"', SHUFFLED),
    "windows paths": table("C:\\Data\\val\\{f},{n}", order=SHUFFLED),
    "stems": table("{s},{n}", "id,target", SHUFFLED),
    "other endings": table("{s}.JPG,{n}", order=SHUFFLED),
    "more columns": table("{f},640,{n},{w}", "file,width,class_index,name", SHUFFLED),
    "more rows": table("{f},{n}", order=SHUFFLED) + "other.png,3\nimg 1.png,1\n",
    "one-hot": table("{f},{h}", "file,a,b,c,d", SHUFFLED),
}


@pytest.mark.parametrize("form", BY_POSITION)
def test_labels_by_position(form, data):
    labels = data.file(BY_POSITION[form])
    assert score(data.model, data.arrays, "--labels", labels) == RIGHT
    done = cli.attempt("run", data.model, "--input", data.photos, "--labels", labels)
    assert f"top-1  {RIGHT:.2f}%" in done.stdout and "by position" in done.stderr


@pytest.mark.parametrize("form", BY_ID)
def test_labels_by_id(form, data):
    assert score(data.model, data.arrays, "--labels", data.file(BY_ID[form])) == RIGHT


@pytest.mark.parametrize("form", ["{i}0,{n}", "s{i},{n}", "{f},{n}"])
def test_ids_out_of_order_that_do_not_count_the_samples_are_refused(form, data):
    labels = data.file(table(form, "id,label", SHUFFLED))
    message = cli.refusal(2, "run", data.model, "--input", data.arrays, "--labels", labels)
    assert "not clear which sample a row is for" in message


def test_ids_that_count_up_but_are_sorted_as_text_are_refused(data):
    rows = sorted(f"s{i + 5},{label}" for i, label in enumerate(LABELS))
    labels = data.file("\n".join(["id,label", *rows]))
    message = cli.refusal(2, "run", data.model, "--input", data.arrays, "--labels", labels)
    assert "not clear which sample a row is for" in message


@pytest.mark.parametrize("form", BY_NAME)
def test_labels_by_file_name(form, data):
    assert score(data.model, data.photos, "--labels", data.file(BY_NAME[form])) == RIGHT


@pytest.mark.parametrize(
    "classes",
    [
        "\r\n".join(NAMES).upper().encode("utf-16"),
        "\n".join(NAMES).replace("é", "e\u0301").replace(" ", "\u00a0"),
        "\n".join(f"n0{i} {name}, other {i}" for i, name in enumerate(NAMES)),
        "id,name\n" + "\n".join(f'{i},"{NAMES[i]}"' for i in (3, 1, 0, 2)),
        "\n".join(f"{i}  {name.replace(' ', '_')}" for i, name in enumerate(NAMES)),
        json.dumps(NAMES),
        json.dumps({name: i for i, name in enumerate(NAMES)}),
        json.dumps({"id2label": dict(enumerate(NAMES))}),
    ],
)
def test_class_names(classes, data):
    for labels in (table("{w}"), table("{w}", "animal"), table("{f} {w}", order=SHUFFLED)):
        flags = ("--labels", data.file(labels), *data.classes(classes))
        assert score(data.model, data.photos, *flags) == RIGHT


@pytest.mark.parametrize("folders", [NAMES, ["a", "b", "c", "d"], ["0", "1", "02", "3"]])
def test_class_folders(folders, tmp_path):
    data = Data(tmp_path, [f"{folders[label]}/more/{i}.png" for i, label in enumerate(LABELS)])
    flags = data.classes() if folders is NAMES else ()
    assert score(data.model, data.photos, "--labels", data.photos, *flags) == RIGHT


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.array(LABELS) + 1, "count from 1"),
        (table("{n}") + "2\n2\n", "has 10 labels, but the data has 8 samples"),
        (table("{n}", "label", range(7)), "has 7 labels, but the data has 8 samples"),
        (table("{n}").replace("2", "2.5"), "line 3: '2.5' is no class number"),
        (table("{n}").replace("2", "n/a"), "line 3: 'n/a' is no class number"),
        (table("{f},{n}").replace(",0", ","), "line 1: the label is missing"),
        (table("{f},{n}", order=range(7)), "no label for 1 of the 8 images, such as 'img 7.png'"),
        (table("{f},{n}") + "img 0.png,3", "line 1 and line 9 give the image 'img 0.png' differ"),
        (table("{f},{n},2"), "could be in column 2 or 3"),
        (table("{w}").replace("ant", "zebra"), "give --classes"),
        (np.zeros((8, 5)), "has shape [8, 5], but labels for the data have shape [8], or [8, 4]"),
        (np.ones((8, 4)), "index 0: the row is not one-hot"),
        (b"PK\3\4 a workbook", "save it as CSV"),
        (table("{i},", "id,label"), "no column of labels"),
        ("", "has no labels"),
    ],
)
def test_wrong_labels_are_explained(labels, words, data):
    path = data.file(labels)
    message = cli.refusal(2, "run", data.model, "--input", data.photos, "--labels", path)
    assert str(path) in message and words in message


def test_wrong_classes_and_metrics_are_explained(data):
    run = ("run", data.model, "--input", data.arrays, "--labels", data.file(table("{w}")))
    assert "names 3 classes, but the model has 4" in cli.refusal(2, *run, *data.classes("a\nb\nc"))
    assert "line 1: 'zebra' is not among" in cli.refusal(2, *run, *data.classes("a\nb\nc\nd"))
    assert "could be class 0 or 3" in cli.refusal(2, *run, *data.classes("zebra\nb\nc\nzebra"))
    assert "there is no metric 'f1'" in cli.refusal(2, *run, "--metric", "f1")
    assert "needs more than 5 scores" in cli.refusal(2, *run, "--metric", "top5")
    assert "mAP needs decoded boxes" in cli.refusal(3, *run, "--metric", "map")


@pytest.mark.parametrize(("word", "k"), [("top1", 1), ("top5", 5), ("Top-3", 3)])
def test_top_k_with_ties(word, k, tmp_path):
    random = np.random.default_rng(k)
    scores, labels = random.integers(0, 6, (200, 10)), random.integers(0, 10, 200)
    both = tmp_path / "both.npz"
    np.savez(both, in0=scores, labels=labels)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    found = score(copier(tmp_path, (1, 10)), both, "--labels", both, "--metric", word)
    assert found == pytest.approx(100 * (best == labels[:, None]).any(1).mean())


@pytest.mark.parametrize("last", ["Identity", "Sigmoid"])
def test_one_score_decides_between_two_classes(last, tmp_path):
    model = Model()
    path = model.output(model.add(last, model.input((1, 1)))).save(tmp_path)
    np.savez(both := tmp_path / "both.npz", in0=[[-2], [-0.2], [0.2], [3]], y=[0, 0, 1, 0])
    assert score(path, both, "--labels", both) == 75


def test_labels_that_are_off_by_one_get_a_note(tmp_path):
    np.savez(both := tmp_path / "both.npz", in0=np.eye(10)[:9], labels=np.arange(1, 10))
    done = cli.attempt("run", copier(tmp_path, (1, 10)), "--input", both, "--labels", both)
    assert "do the labels count from 1?" in done.stderr and "0.00%" in done.stdout


def test_without_labels_the_float_model_is_the_truth(tmp_path):
    model = Model()
    weights = model.floats(16, 1) + model.floats(16, 10) / 30
    path = model.output(model.add("MatMul", model.input((1, 16)), weights)).save(tmp_path)
    np.save(data := tmp_path / "x.npy", x := model.floats(100, 16))
    flags = ("--target", "ethos-u55-128", "--calib", data)
    (quantised,) = cli.run(path, {"in0": x}, *flags).values()
    agreement = 100 * (quantised.argmax(1) == (x @ weights).argmax(1)).mean()
    assert 50 < agreement < 100
    assert score(path, data, *flags, "--metric", "top1") == pytest.approx(agreement)
    assert "needs --labels" in cli.refusal(2, "run", path, "--input", data, "--metric", "top1")
