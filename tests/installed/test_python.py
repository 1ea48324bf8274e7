"""`import tensorglass`: commands, sessions, errors and executors."""

import importlib.metadata
import inspect
import json
import linecache
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorglass as tg
from classifiers import mobilenet_v2
from distributed import Client
from onnx_builder import Model
from open_models import open_classifier, pictures

U55 = "ethos-u55-128"
PROGRAM = Path(sys.executable).with_name("tensorglass")


def command(*words):
    return subprocess.run(
        [PROGRAM, *map(str, words)], check=True, capture_output=True, text=True
    ).stdout


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **arguments):
        return self.array.__dlpack__(**arguments)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_the_wheel_brings_all_that_it_needs():
    package = Path(tg.__file__).parent
    assert (
        "site-packages" in package.parts
        and (package / "py.typed").exists()
        and (package / "_core.pyi").exists()
    )
    assert command("--version").strip() == tg.__version__
    system = ("libc.", "libm.", "libstdc++", "libgcc_s", "libz.", "ld-linux", "linux-vdso")
    for library in package.glob("*.so"):
        for line in subprocess.run(
            ["ldd", library], capture_output=True, text=True
        ).stdout.splitlines():
            assert "site-packages" in line or any(name in line for name in system), line
        symbols = subprocess.run(
            ["nm", "-DC", "--defined-only", library], capture_output=True, text=True
        ).stdout
        own = ("tensorglass::", " tg_", "PyInit_", "EpFactor", "tflite_plugin_")
        assert all(any(word in line for word in own) for line in symbols.splitlines())


def test_the_wheel_has_the_licence_of_each_library_in_it():
    files = importlib.metadata.files("tensorglass")
    notices = {file.name: file.read_text() for file in files if file.parent.name == "bundled"}
    libraries = [file.name.split("-")[0] for file in files if file.parent.name.endswith(".libs")]
    assert "libzip" in libraries
    for name in [*libraries, "nanobind", "nlohmann", "libprotozero"]:
        # OpenSSL's package has libcrypto. A package's name goes on with a version or a hyphen.
        package = re.compile(name.lower().replace("crypto", "ssl") + "[^a-z]")
        [text] = [text for key, text in notices.items() if package.match(key)]
        assert "copyright" in text.lower()
    assert "Apache License" in notices["Apache-2.0.txt"]


def test_every_command_is_a_typed_and_documented_function():
    for name in set(command("--complete", "").split()) - {"completion"}:
        function = getattr(tg, name)
        assert function.__doc__
        assert typing.get_type_hints(function).keys() == {
            *inspect.signature(function).parameters,
            "return",
        }
    # The core knows each option that the stubs declare: with None it does nothing.
    tg._core.command("targets", {}, dict.fromkeys(typing.get_type_hints(tg.Options)))


def test_a_model_and_samples_in_any_form_give_the_commands_files(digits, tmp_path):
    np.save(tmp_path / "calib.npy", digits.calib)
    command(
        "compile", digits.model, "--target", U55, "--calib", tmp_path / "calib.npy", "-o", tmp_path
    )
    wanted = (tmp_path / "model.tgx").read_bytes()
    assert digits.package.read_bytes() == wanted
    for model, calib in [
        (str(digits.model), tmp_path / "calib.npy"),
        (digits.model.read_bytes(), {digits.input: OnlyDlpack(digits.calib)}),
        (onnx.load(digits.model), ({digits.input: x[None]} for x in digits.calib)),
        (memoryview(digits.model.read_bytes()), list(digits.calib)),
    ]:
        report = tg.compile(model, tmp_path / "out", target=U55, calib=calib)
        assert (tmp_path / "out/model.tgx").read_bytes() == wanted
        assert (
            "tensorglass-"
            not in report.text + report.html + (tmp_path / "out/report.json").read_text()
        )


def test_a_model_in_memory_gives_typed_results_and_the_commands_files(digits, tmp_path):
    model = tg.Model(onnx.load(digits.model))
    compiled = model.compile(target=U55, calib=digits.calib)
    compiled.save(tmp_path)
    for name in ("model.tgx", "model.tflite"):
        wanted = (digits.folder / name).read_bytes()
        assert compiled.files[name] == (tmp_path / name).read_bytes() == wanted
    summary, printed = compiled.summary, digits.report
    assert [(layer.name, layer.place) for layer in summary.layers] == [
        (layer["name"], layer["device"]) for layer in printed["layers"]
    ]
    assert summary.memory.sram_bytes == printed["sram_bytes"] == compiled.report["sram_bytes"]
    assert round(summary.cycles) == printed["schedule"]["cycles"]
    assert summary.inputs[0].name == digits.input and summary.sqnr_db[digits.output] > 20
    assert model.inspect(target=U55, calib=digits.calib).layers == summary.layers
    np.testing.assert_array_equal(
        compiled.package.run(digits.images)[digits.output],
        tg.run(digits.package, digits.images).outputs[digits.output],
    )


def test_a_model_in_memory_reads_no_external_data(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(digits.model), "model", save_as_external_data=True, location="w.bin")
    with pytest.raises(tg.BadInputError, match="came from no file"):
        tg.Model(Path("model").read_bytes()).inspect()


def test_the_ir_is_dumped_after_a_stage(digits, capsys):
    dumps = {}
    options = {"target": U55, "calib": digits.calib, "dump_after": ["simplify", "quantize"]}
    tg.inspect(digits.model, **options, dump=dumps.__setitem__)
    assert "int8" not in dumps["simplify"] and "int8" in dumps["quantize"]
    tg.inspect(digits.model, dump_after="simplify")
    words = [PROGRAM, "inspect", digits.model, "--dump-after", "simplify"]
    printed = subprocess.run(words, check=True, capture_output=True, text=True).stderr
    wanted = "# after simplify\n" + dumps["simplify"]
    assert wanted in capsys.readouterr().err and wanted in printed


def test_commands_read_arrays_where_they_lie(digits):
    """What is written into an array after the command has started is what it goes on to read."""
    wanted = tg.run(digits.model, digits.images[:3]).outputs[digits.output]
    for wrap in (np.asarray, OnlyDlpack, lambda array: {digits.input: array}):
        images = digits.images[:3].copy()

        def overwrite(step, done, total, images=images):
            if step == "Running":
                images[2] = images[0]

        found = tg.run(digits.model, wrap(images), progress=overwrite).outputs[digits.output]
        np.testing.assert_array_equal(found, wanted[[0, 1, 0]])
        assert not np.array_equal(wanted[2], wanted[0]) and found.flags.writeable


def test_samples_in_any_layout_give_the_same_results(digits):
    images = digits.images[:4]
    wanted = tg.run(digits.model, images).outputs[digits.output]

    def one_buffer():
        buffer = np.empty_like(images[0])
        for image in images:
            buffer[:] = image
            yield buffer

    for given in (
        np.asfortranarray(images),
        np.repeat(images, 2, axis=0)[::2],
        images.astype(">f4"),
        images.astype(np.float64),
        np.frombuffer(b"." + images.tobytes(), images.dtype, offset=1).reshape(images.shape),
        one_buffer(),
    ):
        np.testing.assert_array_equal(tg.run(digits.model, given).outputs[digits.output], wanted)


def test_any_byte_but_zero_is_true():
    model = Model()
    model.output(model.add("Relu", model.input((1, 3))))
    flags = np.array([[0, 1, 255]], np.uint8).view(bool)
    [found] = tg.run(model.proto(), flags).outputs.values()
    assert found.tolist() == [[0, 1, 1]]


def test_the_cache_tells_arrays_apart_by_their_contents(digits, tmp_path):
    def entries(calib):
        tg.Session(digits.model, target=U55, calib=calib, cache=tmp_path)
        return len(list(tmp_path.glob("*.tgx")))

    assert [entries(x) for x in (digits.calib, digits.calib.copy(), digits.calib / 2)] == [1, 1, 2]


def test_masks_may_be_an_array():
    model = Model()
    model.output(model.add("Relu", model.input((1, 3, 8, 8))))
    scores = np.random.default_rng(0).random((2, 3, 8, 8), np.float32)
    assert tg.run(model.proto(), scores, labels=scores.argmax(1), metric="miou")["score"] == 100
    assert tg.run(model.proto(), scores, labels=scores.argmin(1), metric="miou")["score"] == 0


def test_each_command_gives_what_the_program_prints(digits, tmp_path):
    for name in ("inspect", "profile", "disassemble"):
        report = getattr(tg, name)(digits.package)
        assert str(report) == command(name, digits.package)
        assert dict(report) == json.loads(command(name, digits.package, "--json"))
    result = tg.run(digits.package, digits.images, labels=digits.labels)
    scores = result.outputs[digits.output]
    assert result["score"] == pytest.approx(100 * np.mean(scores.argmax(-1) == digits.labels))
    with pytest.raises(tg.NotMetError, match=digits.output):
        tg.run(digits.package, digits.images, expect={digits.output: -scores})
    assert tg.optimize(digits.model, tmp_path / "simple.onnx")["nodes"] > 0
    assert (
        tg.quantize(digits.model, tmp_path / "int8.onnx", calib=digits.calib, weights="per-tensor")[
            "bytes"
        ]
        > 0
    )
    assert tg.diagnose(digits.model, (tmp_path / "int8.onnx").read_bytes(), calib=digits.calib)[
        "layers"
    ]
    tg.disassemble(digits.package, tmp_path / "program.txt")
    tg.assemble(digits.package, tmp_path / "program.txt", tmp_path / "copy.tgx")
    assert (tmp_path / "copy.tgx").read_bytes() == digits.package.read_bytes()
    assert tg.bench(digits.model, digits.images, threads=1)["median_ms"] > 0
    assert not tg.qualify(digits.package, tmp_path, digits.images, sla_ms=0.001).passed
    assert (
        U55 in [target["name"] for target in tg.targets()["targets"]]
        and "[npu]" in tg.targets("hybrid")["file"]
    )
    small = tg.inspect(
        digits.model, target="hybrid", settings={"cores": 2}, sram="64K", on_npu="all"
    )
    assert "cores=2" in small["target"] and small["sram_bytes"] <= 64 << 10


def test_reports_display_in_a_notebook(digits):
    shown = digits.report._repr_html_()
    assert shown.startswith("<iframe") and "<script" not in shown and "Does it fit?" in shown
    assert "Does it fit?" in tg.profile(digits.package)._repr_html_()
    model = Model()
    model.output(model.add("Relu", model.input((1, 4))))
    model.nodes[0].name = "<img src=x>"
    assert "&lt;img src=x&gt;" in tg.inspect(model.proto())._repr_html_()


def test_callbacks_reach_python_and_their_exceptions_come_back(digits, caplog, tmp_path):
    class Count:
        name, seen = "count", 0

        def add(self, sample, outputs):
            self.seen += outputs[digits.output].shape == (1, 10)

        def finish(self):
            return self.seen

    class Double:
        def output_types(self, inputs, attributes):
            return inputs

        def compute(self, inputs, attributes):
            return [inputs[0] * np.float32(attributes["by"][0])]

    steps = []
    report = tg.run(
        digits.package,
        digits.images,
        custom_metric=Count(),
        progress=lambda *step: steps.append(step),
    )
    assert (report["metric"], report["score"], steps[-1]) == ("count", 40, ("Running", 40, 40))
    model = Model()
    model.output(model.add("Scale", model.input((2, 3)), domain="mine", by=2.0))
    session = tg.Session(model.proto(), custom_operators={("mine", "Scale"): Double()})
    np.testing.assert_array_equal(session.run(None, model.feeds)[0], 2 * model.feeds["in0"])
    Double.compute = lambda *_: [np.zeros(1, np.float32)]
    with pytest.raises(tg.BadInputError, match="declared"):
        session.run(None, model.feeds)
    with pytest.raises(ZeroDivisionError):
        tg.compile(
            digits.model,
            tmp_path / "out",
            target=U55,
            calib=digits.calib,
            progress=lambda *_: 1 / 0,
        )
    assert not (tmp_path / "out").exists()
    with caplog.at_level(logging.WARNING, "tensorglass"):
        tg.inspect(open_classifier().proto())
    assert "open shape" in caplog.text


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda d: tg.inspect("missing.onnx"), tg.BadInputError, "missing.onnx"),
        (lambda d: tg.inspect(b"\x00" * 99), tg.BadInputError, "^model: "),
        (lambda d: tg.inspect("a\0b"), tg.BadInputError, "null"),
        (lambda d: tg.inspect("\udcff.onnx"), tg.BadInputError, "xff"),
        (lambda d: tg.inspect(3), TypeError, "a model is"),
        (lambda d: tg.inspect(d.model, traget=U55), TypeError, "did you mean 'target'"),
        (lambda d: tg.inspect(d.model, target="ethos-u55-182"), tg.BadInputError, U55),
        (lambda d: tg.inspect(d.model, threads="two"), TypeError, "threads cannot be 'two'"),
        (lambda d: tg.inspect(d.model, threads=1 << 70), TypeError, "threads"),
        (lambda d: tg.inspect(d.model, shapes={d.input: [1, -5]}), tg.BadInputError, "input"),
        (lambda d: tg.inspect(d.model, sram=-1), tg.BadInputError, "no size"),
        (lambda d: tg.profile(d.model, target=U55, sram=64), tg.NotMetError, "--sram"),
        (lambda d: tg.run(d.model, iter([])), tg.BadInputError, "no samples"),
        (lambda d: tg.run(d.model, [d.images[:2], d.images[:3]]), tg.BadInputError, "sample 1"),
        (
            lambda d: tg.run(d.model, zip(d.images, d.labels, strict=True)),
            TypeError,
            "leave labels out",
        ),
        (lambda d: tg.run(d.model, d.images[..., :3]), tg.BadInputError, "^<inputs>: input"),
        (lambda d: tg.run(d.model, d.images.astype(np.longdouble)), tg.BadInputError, "float32"),
        (lambda d: tg.run(d.model, {1: d.images}), TypeError, "names of inputs"),
        (lambda d: tg.run(d.model, d.images, labels=d.labels[:2]), tg.BadInputError, "2 labels"),
        (lambda d: tg.run(d.model, np.array(["text"])), TypeError, "numbers"),
        (lambda d: tg.Session(d.package, in_flight=0), tg.BadInputError, "flight"),
        (lambda d: tg.Session(d.package, policy={"dwel": 1}), TypeError, "'dwell'"),
        (lambda d: tg.Device("cpu"), tg.BadInputError, "no simulated NPU"),
    ],
)
def test_bad_input_raises_a_specific_exception(digits, call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call(digits)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_damaged_models_never_take_the_process_down(digits):
    random = np.random.default_rng(1)
    refused = 0
    for path in (digits.model, digits.package, digits.folder / "model.tflite"):
        for _ in range(40):
            damaged = bytearray(path.read_bytes())
            for place in random.integers(0, 600, 3):
                damaged[place * random.choice([-1, 1])] ^= 0xFF
            try:
                tg.Session(damaged, note=print)
            except (tg.BadInputError, tg.UnsupportedError, tg.NotMetError):
                refused += 1
    assert refused > 40


def test_a_session_feels_like_onnx_runtimes_and_copies_nothing(digits):
    session = tg.Session(digits.package)
    [port], [result] = session.get_inputs(), session.get_outputs()
    assert (port.name, port.type, result.shape) == (digits.input, "tensor(float)", [1, 10])
    wanted = tg.run(digits.package, digits.images[:2]).outputs[digits.output]
    x = digits.images[:1]
    frozen = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    for array in (x, frozen, OnlyDlpack(x), np.asfortranarray(x), np.repeat(x, 2, -1)[..., ::2]):
        np.testing.assert_array_equal(session.run([result.name], {port.name: array})[0], wanted[:1])
    assert session.last_inference.npu_calls == 1 and session.last_inference.is_simulated
    # An unaligned view of the caller's memory is written in place.
    target = np.zeros(41, np.uint8)[1:].view(np.float32).reshape(1, 10)
    assert session.run(None, {port.name: x}, into={result.name: target})[0] is target
    np.testing.assert_array_equal(target, wanted[:1])
    many = tg.Session(digits.package, in_flight=2).run_many(
        None, ({port.name: x[None]} for x in digits.images[:2])
    )
    np.testing.assert_array_equal(np.concatenate([scores for [scores] in many]), wanted)
    for feed, words in [
        ({}, "missing"),
        ({"wrong": x}, "no input"),
        ({port.name: None}, "array"),
        ({port.name: x.astype(float)}, "float64"),
        ({port.name: x[0]}, "axes"),
        ({port.name: x[..., :3]}, "shape"),
        ({port.name: x.astype(">f4")}, "byte order"),
    ]:
        with pytest.raises(tg.BadInputError, match=words):
            session.run(None, feed)
    with pytest.raises(tg.BadInputError, match="writable"):
        session.run(None, {port.name: x}, into={result.name: frozen})


def test_an_input_is_read_where_it_lies():
    """A callback changes the caller's second array during the run, before a layer reads it."""
    model = Model()
    first = model.add("Meddle", model.input((4,)), domain="mine")
    model.output(model.add("Add", first, model.input((4,))))
    late = np.zeros(4, np.float32)

    class Meddle:
        def output_types(self, inputs, attributes):
            return inputs

        def compute(self, inputs, attributes):
            late[:] += 7
            return inputs

    session = tg.Session(model.proto(), custom_operators={("mine", "Meddle"): Meddle()})
    for view in (late, OnlyDlpack(late)):
        late[:] = 0
        assert (
            session.run(None, {"in0": np.ones(4, np.float32), "in1": view})[0].tolist() == [8] * 4
        )


def test_sessions_meet_shapes_faults_and_deadlines(digits):
    model = open_classifier()
    session = tg.Session(model.proto())
    for width in (8, 20):
        model.feeds = {"in0": pictures(1, width)}
        for found, wanted in zip(
            session.run(None, model.feeds), model.expected().values(), strict=True
        ):
            np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert session.prepare({"in0": (1, 3, 8, 9)})[1].shape == [1, 32, 8, 9]

    device = tg.Device(U55, {"watchdog_ms": 50})
    session, feed = (
        tg.Session(digits.package, device=device, policy={"dwell": 0}),
        {digits.input: digits.images[:1]},
    )
    device.inject("bus_stall")
    session.run(None, feed)
    assert (session.last_inference.error, device.read_register(0x1008)) == ("bus_timeout", 50_000)
    with pytest.raises(tg.UnfinishedError) as late:
        session.run(None, feed, deadline_ms=1e-3)
    assert pickle.loads(pickle.dumps(late.value)).inference["outcome"] == "late"
    (cancellation := tg.Cancellation()).cancel()
    with pytest.raises(tg.UnfinishedError, match="cancel"):
        session.run(None, feed, cancellation=cancellation)
    device.set_ambient(120)
    device.idle(60_000)
    session.run(None, feed)
    assert [(one.to_plan, one.reason) for one in session.switches()] == [("cpu", "npu_hot")]


def interrupt_once_in_the_core():
    """Sends Ctrl-C once the calling thread is within a long call of the core."""
    caller = threading.get_ident()

    def watch():
        while True:
            frame = sys._current_frames()[caller]
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            if "_core.command(" in line or "_core.compare_row(" in line:
                return os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()


def test_the_gil_is_released_and_ctrl_c_ends_a_long_command(digits, tmp_path):
    """Without either, the scenario would run to its two millionth inference."""
    # A job in the background starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    (tmp_path / "long.toml").write_text("format = 1\n[[client]]\ninferences = 2000000")
    net = mobilenet_v2()
    model, samples = net.proto().SerializeToString(), np.tile(net.samples(10, 0), (200, 1, 1, 1, 1))
    # The notes go to a built-in function, since the signal could be noticed within a logger.
    for call in (
        lambda: tg.bench(digits.package, scenario=tmp_path / "long.toml", note=len),
        lambda: tg.compare(model, [U55], calib=samples, note=len),
        lambda: tg.compile(model, tmp_path / "out", target=U55, calib=samples, note=len),
    ):
        interrupt_once_in_the_core()
        with pytest.raises(KeyboardInterrupt) as caught:
            call()
        assert caught.traceback[-1].path.parent.name == "tensorglass"
    assert not (tmp_path / "out").exists()


def test_a_comparison_is_the_same_on_any_executor(digits, tmp_path):
    np.save(tmp_path / "calib.npy", digits.calib)
    targets, sweeps = [U55, "hybrid", "intel-npu"], {"cores": [1, 2]}
    flags = [word for target in targets for word in ("--target", target)]
    wanted = command(
        "compare", digits.model, *flags, "--sweep", "cores=1,2", "--calib", tmp_path / "calib.npy"
    )
    assert tg.compare(digits.model, targets, sweeps, calib=digits.calib).text == wanted
    with ThreadPoolExecutor(2) as threads:
        report = tg.compare(
            digits.model, targets, sweeps, calib=iter(digits.calib), executor=threads
        )
    assert report.text == wanted and "hybrid" in report.html

    models = {"path": digits.model, "proto": onnx.load(digits.model), "broken": b"no model"}
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        executor = client.get_executor(pure=False)
        reports = tg.study(
            models, targets, sweeps, calib=iter(digits.calib), threads=1, executor=executor
        )
        ran = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(ran.values()) == len(models) * len(report["targets"]) and min(ran.values()) > 0
    assert reports["path"].text == wanted and reports["proto"]["targets"] == report["targets"]
    assert isinstance(reports["broken"], tg.BadInputError)


NEIGHBOURS = ["onnx", "onnxruntime", "ai_edge_litert.interpreter", "torch"]


@pytest.mark.parametrize("place", [0, 2, 4])
def test_it_is_imported_beside_its_neighbours_in_any_order(digits, place):
    order = NEIGHBOURS[::-1] if place == 2 else NEIGHBOURS[:]
    order.insert(place, "tensorglass")
    script = f"""if True:
        import sys
        sys.path.append("/usr/lib/python3/dist-packages")  # Debian's torch.
        import {", ".join(order)}
        model = onnx.load("{digits.model}")
        onnx.checker.check_model(model)
        session = tensorglass.Session(model)
        [port] = session.get_inputs()
        [ours] = session.run(None, {{port.name: torch.ones(port.shape)}})
        feed = {{port.name: sys.modules["numpy"].ones(port.shape, "float32")}}
        [theirs] = onnxruntime.InferenceSession("{digits.model}").run(None, feed)
        assert abs(ours - theirs).max() < 1e-3
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_each_command_has_a_typed_result_that_agrees_with_its_json(digits, tmp_path):
    model, package, source = digits.model, digits.package, {"target": U55, "calib": digits.calib}

    def agree(report, kind, *keys):
        assert type(report.result) is kind
        assert [getattr(report.result, key) for key in keys] == [report[key] for key in keys]
        assert pickle.loads(pickle.dumps(report)).result == report.result
        return report.result

    summary = agree(digits.report, tg.Summary, "target", "npu_calls", "warnings")
    assert summary.memory.sram_bytes == digits.report["sram_bytes"]
    for write in (tg.optimize, tg.quantize):
        report = write(model, tmp_path / "written.tflite", **source)
        agree(report, tg.results.WrittenModel, "bytes")
    run = tg.run(package, digits.images, tmp_path / "y.npz", labels=digits.labels)
    agree(run, tg.results.RunResult, "samples", "metric", "score")
    [difference] = tg.run(package, digits.images, expect=tmp_path / "y.npz").result.differences
    assert (difference.values_differing, difference.sqnr_db) == (0, np.inf)
    report = tg.diagnose(model, page=False, **source)
    layers = agree(report, tg.results.DiagnosisResult, "needs_retraining").layers
    assert [one.own_sqnr_db for one in layers] == [x["own_sqnr_db"] for x in report["layers"]]
    report = tg.profile(package, page=False)
    findings = agree(report, tg.results.ProfileResult, "milliseconds").findings
    assert [one.id for one in findings] == [one["id"] for one in report["findings"]]
    report = tg.bench(package)
    latency = agree(report, tg.results.BenchResult, "runs", "arena_bytes").latency
    assert (latency.median_ms, latency.p99_ms) == (report["median_ms"], report["p99_ms"])
    (tmp_path / "scenario.toml").write_text("format = 1\n[[client]]\ninferences = 5\n")
    report = tg.bench(package, scenario=tmp_path / "scenario.toml")
    [client] = agree(report, tg.results.ScenarioResult, "duration_ms", "problems").clients
    assert (client.done, client.latency.max_ms) == (5, report["max_ms"])
    agree(tg.disassemble(package), tg.results.AssemblyResult, "npu_calls", "instructions")

    report = tg.qualify(package, tmp_path / "qualified")
    assert [check.status for one in report.result for check in one.checks] == [
        check["status"] for one in report["deliverables"] for check in one["checks"]
    ]
    report = tg.compare(model, ["cpu", U55], calib=digits.calib)
    assert [row.milliseconds for row in report.result] == [
        row["milliseconds"] for row in report["targets"]
    ]
    assert [one.name for one in tg.targets().result] == [x["name"] for x in tg.targets()["targets"]]


def test_a_board_s_log_is_compared_and_fitted(digits, tmp_path):
    log, target = tmp_path / "board.log", tmp_path / "board.toml"
    cycles = round(2 * tg.profile(digits.package, page=False).result.npu_cycles)
    log.write_text(f"NPU TOTAL: {cycles} cycles")
    fitted = tg.fit([(digits.package, log)], target, vary="flash.bytes_per_cycle").result
    assert [one.status for one in fitted.parameters] == ["determined"]
    seen = tg.profile(digits.package, target=target, observed=log, page=False).result.observed
    assert seen.npu_cycles.observed == cycles
    assert seen.npu_cycles.predicted == pytest.approx(cycles, rel=0.01)


def test_a_report_has_the_values_that_the_command_prints(digits):
    for command in ("inspect", "profile"):
        printed = subprocess.check_output([PROGRAM, command, digits.package, "--json"])
        assert json.dumps(dict(getattr(tg, command)(digits.package))) == json.dumps(
            json.loads(printed)
        )
