"""The installed CMake package: its examples, built outside the tree, and the C API."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
import tensorglass as tg
from conftest import ROOT


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    # It must not depend on where it was put.
    return (folder / "first").rename(folder / "moved")


def built(example, prefix, folder):
    shutil.copytree(ROOT / "examples" / example, folder / "source")
    flags = (
        "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -pedantic -Werror",
        "-DCMAKE_CXX_FLAGS=-Wall -Werror",
    )
    call(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        folder / "source",
        "-B",
        folder,
        f"-DCMAKE_PREFIX_PATH={prefix}",
        *flags,
    )
    call("cmake", "--build", folder)


def test_the_c_example(digits, prefix, tmp_path):
    built("c", prefix, tmp_path)
    digits.images[3].tofile(tmp_path / "image.raw")
    best = tg.run(digits.package, digits.images[3:4]).outputs[digits.output].argmax()
    assert call(tmp_path / "classify", digits.package, tmp_path / "image.raw").startswith(
        f"class {best}, from plan npu"
    )


def test_the_cpp_example(digits, prefix, tmp_path):
    built("cpp", prefix, tmp_path)
    np.save(tmp_path / "calib.npy", digits.calib)
    assert "done after a bus_timeout" in call(
        tmp_path / "deploy", digits.model, tmp_path / "calib.npy", tmp_path / "out"
    )
    assert (tmp_path / "out/model.tgx").read_bytes() == digits.package.read_bytes()
    refused = subprocess.run(
        [tmp_path / "deploy", "gone.onnx", "x", "y"], capture_output=True, text=True
    )
    assert refused.returncode == 1 and refused.stderr


class Buffer(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
        ("shape", ctypes.c_void_p),
        ("rank", ctypes.c_size_t),
    ]


def test_the_c_api_refuses_what_is_wrong(digits, prefix):
    api = ctypes.CDLL(next(prefix.glob("lib*/**/libtensorglass.so")))
    api.tg_last_error.restype = ctypes.c_char_p
    size, point = ctypes.c_size_t, ctypes.byref
    options, session, request, signature = (ctypes.c_void_p() for _ in range(4))

    def refuses(status, words, result):
        assert result == status and words in api.tg_last_error().decode()

    assert api.tg_options_create(point(options)) == 0 == api.tg_request_create(point(request))
    refuses(2, "did you mean 'target'", api.tg_options_set(options, b"targt", b"x"))
    refuses(2, "no size", api.tg_options_set(options, b"sram", b"much"))
    refuses(2, "null", api.tg_options_set(options, None, b"x"))
    refuses(2, "null", api.tg_session_open(None, None, point(session)))
    refuses(2, "gone.tgx", api.tg_session_open(b"gone.tgx", options, point(session)))
    assert api.tg_options_set(options, b"in-flight", b"2") == 0
    assert api.tg_session_open(bytes(digits.package), options, point(session)) == 0
    x, y = digits.images[:1], np.zeros(10, np.float32)

    def run(given, wanted=None, count=1):
        wanted = wanted or Buffer(y.ctypes.data, y.nbytes)
        return api.tg_session_run(
            session, given and point(given), size(count), point(wanted), size(1), request
        )

    good = Buffer(x.ctypes.data, x.nbytes)
    assert run(good) == 0 and y.any()
    refuses(2, "null", run(None))
    refuses(2, "1 inputs", run(good, count=1 << 40))
    refuses(2, digits.input, run(Buffer(None, x.nbytes)))
    refuses(2, digits.input, run(Buffer(x.ctypes.data, 3)))
    refuses(2, digits.output, run(good, Buffer(y.ctypes.data, 3)))
    refuses(2, "rank", run(Buffer(x.ctypes.data, x.nbytes, x.ctypes.data, 1 << 40)))
    assert api.tg_session_prepare(session, None, size(0), point(signature)) == 0
    refuses(2, "no tensor 1", api.tg_signature_input(signature, size(1), None))
    refuses(2, "no figure", api.tg_request_figure(request, b"speed", point(ctypes.c_double())))
    assert api.tg_request_set_deadline(request, ctypes.c_double(1e-3)) == 0
    refuses(6, "deadline", run(good))
    assert api.tg_request_cancel(request) == 0
    refuses(7, "cancel", run(good))
    for name, handle in [
        ("options_free", options),
        ("signature_free", signature),
        ("request_free", request),
        ("session_close", session),
    ]:
        getattr(api, f"tg_{name}")(handle)
        getattr(api, f"tg_{name}")(None)
