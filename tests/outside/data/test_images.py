"""Images as samples, against Pillow."""

import json
import os
import pty
import struct
import subprocess
import zlib

import numpy as np
import pytest
from onnx_builder import Model
from pictures import copier, fed, picture, write
from PIL import Image, ImageOps
from tflite_builder import Builder

import cli

BILINEAR = Image.Resampling.BILINEAR
NHWC = (1, 30, 40, 3)


def assert_near(found, image, levels):
    np.testing.assert_allclose(found.squeeze(), np.asarray(image, float), atol=levels, rtol=0)


def refusal(model, data, *flags):
    return cli.refusal(2, "run", model, "--input", data, "-o", model.parent / "out.npz", *flags)


def notes(model, *flags):
    done = cli.attempt("inspect", model, *flags)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize(("channels", "wanted"), [(1, "L"), (3, "RGB"), (4, "RGBA")])
def test_every_kind_of_png_for_every_number_of_channels(mode, channels, wanted, tmp_path):
    image = picture().convert(mode)
    if "A" in mode:
        image.putalpha(picture(seed=1).convert("L"))
    found = fed(copier(tmp_path, (1, 30, 40, channels)), write(tmp_path / "a.png", image))
    assert_near(found, image.convert(wanted), levels=channels == 1)


def test_sixteen_bits_keep_their_upper_byte(tmp_path):
    deep = np.random.default_rng(0).integers(0, 1 << 16, (30, 40), np.uint16)
    path = write(tmp_path / "a.png", Image.fromarray(deep))
    assert_near(fed(copier(tmp_path, (1, 1, 30, 40)), path), deep >> 8, 0)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_every_kind_of_jpeg(mode, progressive, tmp_path):
    path = write(
        tmp_path / "a.jpg",
        picture().convert(mode),
        progressive=progressive,
        restart_marker_blocks=2,
    )
    assert_near(fed(copier(tmp_path, NHWC), path), Image.open(path).convert("RGB"), 1)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [("a.bmp", mode, {}) for mode in ("1", "L", "P", "RGB")]
    + [("a.webp", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (0, 1)],
)
@pytest.mark.parametrize("wanted", ["RGB", "RGBA"])
def test_webp_and_bmp(name, mode, options, wanted, tmp_path):
    path = write(tmp_path / "photos" / name, picture(width=39).convert(mode), **options)
    found = fed(copier(tmp_path, (1, 30, 39, len(wanted))), path.parent)
    assert_near(found, Image.open(path).convert(wanted), 0)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "endian"), [("a.jpg", "<"), ("a.jpg", ">"), ("a.png", ">"), ("a.webp", "<")]
)
def test_exif_turns_an_image_upright(orientation, name, endian, tmp_path):
    exif = Image.Exif()
    exif.endian, exif[0x10F], exif[0x112] = endian, "maker", orientation
    path = write(tmp_path / name, picture(), exif=exif)
    model = copier(tmp_path, NHWC, declared=["n", "h", "w", 3])
    assert_near(fed(model, path), ImageOps.exif_transpose(Image.open(path)), 4)


@pytest.mark.parametrize("size", [(97, 61), (61, 98), (9, 13), (24, 32), (1, 200)])
def test_each_way_of_resizing(size, tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    model, path = copier(tmp_path, (1, 24, 32, 3)), write(tmp_path / "a.png", image)

    def cropped(scale):
        width, height = (int(side * scale + 1e-9) for side in image.size)
        left, top = round((width - 32) / 2), round((height - 24) / 2)
        return image.resize((width, height), BILINEAR).crop((left, top, left + 32, top + 24))

    scales = (32 / image.width, 24 / image.height)
    inner = image.resize([max(round(side * min(scales)), 1) for side in image.size], BILINEAR)
    boxed = Image.new("RGB", (32, 24), (7, 7, 7))
    boxed.paste(inner, ((32 - inner.width) // 2, (24 - inner.height) // 2))
    assert_near(fed(model, path), image.resize((32, 24), BILINEAR), 1)
    assert_near(fed(model, path, "--resize", "crop"), cropped(max(scales)), 1)
    assert_near(fed(model, path, "--shorter-side", 37), cropped(37 / min(size)), 1)
    assert_near(fed(model, path, "--resize", "letterbox", "--pad", 7), boxed, 1)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_mean_and_std_are_in_the_models_channel_order(dtype, tmp_path):
    model, pixels = copier(tmp_path, (1, 3, 30, 40), dtype), np.asarray(picture())
    flags = ("--channels", "BGR", "--mean", "104,117,123", "--std", "57,58,59")
    wanted = ((pixels[..., ::-1] - [104, 117, 123]) / [57, 58, 59]).transpose(2, 0, 1)[None]
    np.save(tmp_path / "last.npy", pixels[None])
    np.save(tmp_path / "first.npy", pixels.transpose(2, 0, 1))
    path = write(tmp_path / "a.png", picture())
    for data in (path, tmp_path / "last.npy", tmp_path / "first.npy"):
        np.testing.assert_allclose(fed(model, data, *flags), wanted, atol=2e-3, strict=False)
    np.testing.assert_allclose(fed(model, path, "--camera", *flags), wanted, atol=4e-3)


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 128), ("int8", 0)])
def test_a_quantised_input(dtype, zero, tmp_path):
    builder = Builder(dtype)
    x = builder.input(NHWC, (1 / 128, zero))
    y = builder.add("RESHAPE", [x, np.array(NHWC, np.int32)], builder.like(x))
    model = tmp_path / "model.tflite"
    model.write_bytes(builder.finish(y).model)
    path, pixels = write(tmp_path / "a.png", picture()), np.asarray(picture(), int)
    assert_near(fed(model, path), pixels - 128 + zero, 0)
    assert_near(fed(model, path, "--std", 256), np.minimum(pixels / 2, 127) + zero, 0.5)
    command = ("run", model, "--input", path, "-o", tmp_path / "out.npz", "--mean", 128)
    assert "quantised for -1 to 0.99" in cli.attempt(*command).stderr
    done = cli.attempt(*command, "--std", 128)
    assert done.returncode == 0 and "quantised for" not in done.stderr


def test_a_folder_gives_its_images_in_order_and_nothing_else(tmp_path):
    photos = tmp_path / "photos"
    names = ["B.PNG", "cat/deep/é 1.png", "cat/z.png", "cat-2/a.JPEG"]
    for seed, name in enumerate(names):
        write(photos / name, picture(seed=seed), format="PNG")
    for stray in (".DS_Store", "Thumbs.db", "._B.PNG", "notes.txt", "__MACOSX/B.png", "x.gif"):
        (photos / stray).parent.mkdir(exist_ok=True)
        (photos / stray).write_bytes(b"\0stray")
    (photos / "cat/loop").symlink_to(photos)
    model = copier(tmp_path, NHWC)
    assert_near(fed(model, photos), [np.asarray(picture(seed=seed)) for seed in range(4)], 0)
    done = cli.attempt("run", model, "--input", photos, "-o", tmp_path / "out.npz", "--json")
    assert json.loads(done.stdout)["files"] == names
    assert "leaving out 1 file" in done.stderr and "x.gif" in done.stderr
    assert "an input" in cli.refusal(2, "run", model, "--input", photos, "-o", photos / "B.PNG")


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(side, pixels):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(pixels))
    return b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b"")


def test_a_png_gives_only_the_pixels_that_its_header_states(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(png(1, b"\0\7" + bytes(1 << 24)))
    assert_near(fed(copier(tmp_path, NHWC), path), np.full(NHWC[1:], 7), 0)


def test_exif_may_follow_the_pixels_of_a_png(tmp_path):
    exif, path = Image.Exif(), write(tmp_path / "a.png", picture())
    exif[0x112], data = 6, path.read_bytes()
    path.write_bytes(data[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + data[-12:])
    model = copier(tmp_path, NHWC, declared=["n", "h", "w", 3])
    assert_near(fed(model, path), picture().transpose(Image.Transpose.ROTATE_270), 0)


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("b.jpg", lambda data: data[: len(data) - 100], "truncated or damaged"),
        ("b.jpg", lambda data: data[:30], "truncated or damaged"),
        ("b.jpg", lambda data: data.replace(b"\x1f\0\0\1\5", b"\x1f\0\xff\1\5"), "Huffman table"),
        ("b.jpg", lambda data: b"", "is empty"),
        ("b.jpg", lambda data: b"RIFF\0\0\0\0WEBPVP8 ", "WebP"),
        ("b.jpg", lambda data: b"<html>", "web page"),
        ("b.jpg", lambda data: data.replace(b"\0\x1e\0\x28", b"\xff" * 4), "limit of 67108864"),
        ("b.png", lambda data: data[: len(data) // 2], "truncated"),
        ("b.png", lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "damaged"),
        ("b.png", lambda data: data[:-13] + bytes([data[-13] ^ 1]) + data[-12:], "checksum"),
        ("b.png", lambda data: png(1 << 30, b""), "limit of 67108864"),
        ("b.png", lambda data: png(1 << 31, b""), "invalid image width"),
        ("b.png", lambda data: png(9, bytes(20)), "damaged"),
        ("b.webp", lambda data: data[:-20], "truncated"),
        ("b.bmp", lambda data: data[:-20], "truncated"),
        ("b.bmp", lambda data: data[:18] + b"\0\0\1\0" * 2 + data[26:], "limit of 67108864"),
    ],
)
def test_a_damaged_image_is_named(name, damage, words, tmp_path):
    write(tmp_path / "photos/a.png", picture())
    path = write(tmp_path / "photos" / name, picture())
    path.write_bytes(damage(path.read_bytes()))
    message = refusal(copier(tmp_path, NHWC), path.parent)
    assert str(path) in message and words in message
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    ("shape", "flags", "words"),
    [
        ((1, 490), (), "float32[1, 490], but an image needs"),
        (NHWC, ("--mean", "1,2"), "3 channels, but --mean has 2"),
        (NHWC, ("--std", "0"), "--std not 0"),
        (NHWC, ("--shorter-side", "39"), "from 40"),
        (NHWC, ("--pad", "0", "--resize", "crop"), "goes with --resize letterbox"),
    ],
)
def test_preprocessing_that_does_not_fit(shape, flags, words, tmp_path):
    path = write(tmp_path / "a.png", picture())
    assert words in refusal(copier(tmp_path, shape), path, *flags)


def test_flags_that_apply_to_nothing_and_an_empty_folder(tmp_path):
    model = copier(tmp_path, NHWC)
    np.save(tmp_path / "x.npy", np.zeros(NHWC, np.float32))
    assert "apply to nothing" in refusal(model, tmp_path / "x.npy", "--mean", 1)
    assert (
        "without JPEG, PNG, WebP or BMP images, or WAV files; convert files such as 'x.npy'"
        in refusal(model, tmp_path)
    )


def convolution(folder):
    model = Model()
    model.output(model.add("Conv", model.input((1, 3, 30, 40)), model.floats(4, 3, 3, 3)))
    return model.save(folder)


def test_images_calibrate_as_their_arrays_do(tmp_path):
    model, images = convolution(tmp_path), [picture(seed=seed) for seed in range(5)]
    for index, image in enumerate(images):
        write(tmp_path / f"photos/{index}.png", image)
    np.save(tmp_path / "x.npy", np.stack(images).transpose(0, 3, 1, 2) / 255)
    for name, *data in (("a", tmp_path / "photos", "--std", 255), ("b", tmp_path / "x.npy")):
        cli.compile_model(model, "ethos-u55-128", tmp_path / name, "--calib", *data)
    assert (tmp_path / "a/model.tflite").read_bytes() == (tmp_path / "b/model.tflite").read_bytes()


def test_signs_of_wrong_preprocessing(tmp_path):
    model = convolution(tmp_path)
    pixels = np.stack([picture(seed=seed) for seed in range(8)]).transpose(0, 3, 1, 2)

    def said(array, *flags):
        np.save(tmp_path / "x.npy", array)
        return notes(model, "--calib", tmp_path / "x.npy", *flags)

    def with_sample(sample):
        return np.concatenate([pixels[:5] / 255, [sample], pixels[5:] / 255])

    assert said(pixels / 255) == said(pixels, "--std", 1) == ""
    assert "like raw pixels" in said(pixels.astype(np.float32))
    assert "multiply figures for 0 to 1 by 255" in said(pixels, "--mean", 0.45, "--std", 0.22)
    assert "the sample at index 5 reaches" in said(with_sample(pixels[0]))
    assert "one value fills 1 of the 9 samples" in said(with_sample(pixels[0] * 0))
    assert "every sample has one value" in said(pixels * 0)
    assert "all 3 samples are the same" in said(pixels[[0, 0, 0]] / 255)


def test_progress_shows_on_a_terminal_only(tmp_path):
    for index in range(3):
        write(tmp_path / f"photos/{index}.png", picture())
    command = ["run", copier(tmp_path, NHWC), "--input", tmp_path / "photos", "-o", os.devnull]
    assert cli.attempt(*command).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([cli.PROGRAM, *command], stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert shown.startswith(b"\rRunning: 1 of 3") and shown.endswith(b"\r\x1b[Kend")
