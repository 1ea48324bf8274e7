"""Sample files as NumPy writes them, fed to models that copy their inputs."""

import io
import zipfile

import numpy as np
import pytest
from onnx_builder import Model

import cli

VALUES = np.arange(24).reshape(1, 2, 3, 4)
DTYPES = ["?", "i1", "u1", "<i2", ">u2", ">i4", "u4", "i8", "u8", "f2", ">f4", ">f8"]


def copier(folder, *arrays):
    model = Model()
    for array in arrays:
        model.output(model.add("Identity", model.input(array)))
    return model.save(folder)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def command(model, contents):
    (model.parent / "data").write_bytes(contents)
    return ("run", model, "--input", model.parent / "data", "-o", model.parent / "out.npz")


def results(model, contents):
    cli.call(*command(model, contents))
    return list(np.load(model.parent / "out.npz").values())


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_plain_dtype_in_either_order(dtype, tmp_path):
    array = VALUES.astype(dtype)
    native = array.astype(array.dtype.newbyteorder("="))
    found = results(copier(tmp_path, native), npy(np.asfortranarray(array)))
    np.testing.assert_array_equal(found[0], native, strict=True)
    found = results(copier(tmp_path, VALUES.astype("f4")), npy(array))
    np.testing.assert_array_equal(found[0], array.astype("f4"), strict=True)


@pytest.mark.parametrize(
    "contents",
    [
        npy(VALUES, (2, 0)),
        npy(VALUES, (3, 0)),
        npz(**{"serving/größe:0": VALUES}),
        npz(np.savez_compressed, labels=np.arange(3), in0=VALUES),
    ],
    ids=["version 2", "version 3", "any name", "deflated with labels"],
)
def test_containers(contents, tmp_path):
    np.testing.assert_array_equal(results(copier(tmp_path, VALUES), contents)[0], VALUES)


def test_output_names_are_kept_and_files_repeat(tmp_path):
    model = Model()
    model.add("Neg", model.input((2,)))
    model.nodes[0].output[0] = name = "head/größe:0"
    path = model.output(name).save(tmp_path)
    results(path, npz(**model.feeds))
    first = (tmp_path / "out.npz").read_bytes()
    assert list(np.load(tmp_path / "out.npz")) == [name]
    assert zipfile.ZipFile(tmp_path / "out.npz").infolist()[0].date_time == (1980, 1, 1, 0, 0, 0)
    results(path, npz(**model.feeds))
    assert (tmp_path / "out.npz").read_bytes() == first


@pytest.mark.parametrize(
    ("shape", "shared_shape"), [((5, 1, 2), (5, 3)), ((5, 2), (5, 3)), ((1, 2), (3,))]
)
def test_sample_axes_and_shared_inputs(shape, shared_shape, tmp_path):
    data, shared = np.arange(np.prod(shape)).reshape(shape), np.arange(3)
    model = copier(tmp_path, np.zeros((1, 2), int), shared)
    found = results(model, npz(in0=data, in1=shared))
    np.testing.assert_array_equal(found[0], data, strict=True)
    np.testing.assert_array_equal(found[1], np.broadcast_to(shared, shared_shape), strict=True)


def bomb():
    """Its directory says that the array unpacks to 4 GB."""
    contents = bytearray(npz(np.savez_compressed, in0=VALUES))
    entry = contents.rindex(b"PK\x01\x02")
    contents[entry + 24 : entry + 28] = (4 * 10**9).to_bytes(4, "little")
    return bytes(contents)


BAD_FILES = {
    "is empty": b"",
    "not a NumPy file": b"1,2,3\n",
    "truncated: int64[1, 2, 3, 4]": npy(VALUES)[:-1],
    "truncated or damaged": npz(in0=VALUES)[:-30],
    "more bytes": npy(VALUES) * 2,
    "pickled": npy(np.array([{}])),
    "strings": npy(np.array(["a"])),
    "named fields": npy(np.zeros(1, [("a", "f4")])),
    "limit": bomb(),
    "[1, 2, 3, 4], but the data has shape [7]": npy(np.arange(7)),
    "channels last": npy(VALUES.transpose(0, 2, 3, 1)),
    "no samples": npy(VALUES[:0]),
    "cannot hold the value 0.5": npy(VALUES + 0.5),
    "cannot hold the value -1": npy(VALUES - 1),
    "holds 'a', 'b'": npz(a=VALUES, b=VALUES),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_bad_samples_name_the_file_and_the_cause(words, tmp_path):
    model = copier(tmp_path, VALUES.astype("u1"))
    message = cli.refusal(2, *command(model, BAD_FILES[words]))
    assert str(tmp_path / "data") in message
    assert words in message.replace(str(tmp_path), "")
    assert not (tmp_path / "out.npz").exists()


def test_sample_counts_must_agree(tmp_path):
    model = copier(tmp_path, np.zeros(2), np.zeros(2))
    message = cli.refusal(2, *command(model, npz(in0=np.zeros((3, 2)), in1=np.zeros((4, 2)))))
    assert "3 samples for input 'in0', but 4" in message
