"""What `compile --runtime c` promises beside the results of single operators."""

import re
import subprocess
from xml.etree import ElementTree

import networks
import numpy as np
import plain_c
import pytest
import tflite_layers as ops
from plain_c import Firmware
from quantised import Net
from steps import follow
from tflite_builder import Builder, Case, assert_same, reference
from tflite_host_cases import HOST_CASES, loop, streaming

import cli

C = ("--runtime", "c")


def macro(folder, name):
    return int(re.search(rf"#define {name} (\d+)", (folder / "model.h").read_text())[1])


def rolled(case, count=4):
    return {
        name: np.stack([np.roll(x, i) for i in range(count)]) for name, x in case.inputs.items()
    }


@pytest.mark.parametrize(
    "name", ["lstm-float32", "lstm-int8", "svdf-float32", "svdf-int8", "streaming-int8"]
)
def test_state_lasts_from_one_inference_to_the_next(name, save, tmp_path):
    case = HOST_CASES[name]()
    steps = rolled(case)
    found = Firmware(save(case), tmp_path / "out").follow([{"in0": x} for x in steps["in0"]])
    stacked = {key: np.stack([step[key] for step in found]) for key in found[0]}
    assert_same(stacked, follow(case.model, steps))


@pytest.mark.parametrize("seed", range(6))
def test_random_networks_share_their_arena_safely(seed, save, tmp_path):
    case = networks.random_network(seed)
    firmware = Firmware(save(case), tmp_path / "out")
    assert_same(firmware.run(case.inputs), reference(case.model, case.inputs))
    assert firmware.report["sram_bytes"] == macro(firmware.folder, "MODEL_ARENA_BYTES")


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_a_calibrated_model_gives_the_bits_of_its_package(activations, tmp_path):
    net = Net((1, 3, 8, 8))
    x = net.add("Sigmoid", net.conv(net.x, 3, 8))
    x = net.add("LayerNormalization", x, net.normal(8), net.normal(8))
    net.output(net.add("Softmax", net.dense(net.add("Flatten", x), 512, 5)))
    np.save(tmp_path / "calib.npy", net.samples(8, 0))
    flags = ("--calib", tmp_path / "calib.npy", "--activations", activations)
    firmware = Firmware(net.save(tmp_path), tmp_path / "out", *flags)
    inputs = {"in0": net.samples(1, seed=5)[0]}
    expected = cli.run(firmware.folder / "model.tgx", inputs)
    np.testing.assert_equal(firmware.run(inputs), expected)


def gathering():
    b = Builder("int8")
    quant = b.quant()
    inputs = [b.input((4, 3), quant), b.input([2], dtype="int32", values=[0, 3])]
    return Case(
        b.pack(b.add("GATHER", inputs, b.tensor((2, 3), "int8", quant), "Gather")), b.inputs
    )


def dividing():
    b = Builder("int32")
    inputs = [b.input([2], dtype="int32", values=[6, 7]) for _ in range(2)]
    return Case(b.pack(b.add("DIV", inputs, b.tensor([2], "int32", None), "Div")), b.inputs)


@pytest.mark.parametrize(
    ("make", "change", "status"),
    [
        (gathering, {"in1": [0, 4]}, "BAD_INDEX"),
        (gathering, {"in1": [-5, 0]}, "BAD_INDEX"),
        (dividing, {"in1": [1, 0]}, "DIVISION_BY_ZERO"),
        (lambda: loop(3), {"in0": 1 << 18}, "TOO_MANY_ITERATIONS"),
    ],
)
def test_bad_data_gives_a_status(make, change, status, save, tmp_path):
    case = make()
    firmware = Firmware(save(case), tmp_path / "out")
    assert firmware.attempt([case.inputs]).returncode == 0
    done = firmware.attempt([case.inputs | change])
    assert (done.returncode, done.stderr) == (macro(firmware.folder, f"MODEL_{status}"), b"")


def test_the_self_test_sees_a_wrong_weight(save, tmp_path):
    b = Builder("int8")
    firmware = Firmware(save(b.finish(ops.conv(b, shape=(1, 6, 6, 4)))), tmp_path / "out")
    source = firmware.folder / "model.c"
    text, count = re.subn(
        r"(\bint8_t data_\d+\[\] = \{\s+)(-?\d+)",
        lambda found: found[1] + ("127" if int(found[2]) < 0 else "-127"),
        source.read_text(),
    )
    assert count == 1
    source.write_text(text)
    firmware.build()
    assert firmware.attempt([]).returncode == 100 + macro(firmware.folder, "MODEL_WRONG_RESULT")


def test_the_code_has_no_writable_data_and_needs_only_string_functions(save, tmp_path):
    out = tmp_path / "out"
    cli.compile_model(save(networks.mobile()), "cpu", out, *C)
    section = '-DMODEL_CPU_DATA_ATTRIBUTES=__attribute__((section(".slow")))'
    command = [
        "cc",
        "-std=c99",
        "-O2",
        "-fno-pie",
        "-fno-stack-protector",
        section,
        "-c",
        "model.c",
    ]
    subprocess.run(command, cwd=out, check=True)
    symbols = subprocess.check_output(["nm", "model.o"], cwd=out, text=True)
    kinds = [line.split()[-2:] for line in symbols.splitlines()]
    assert {kind for kind, _ in kinds} <= set("tTrRU")
    assert {name for kind, name in kinds if kind == "U"} <= {"memcpy", "memset", "memmove"}
    assert not (out / "tg_lstm.h").exists()
    sizes = subprocess.check_output(["size", "-A", "model.o"], cwd=out, text=True)
    slow, other = (int(re.search(rf"\.{s} +(\d+)", sizes)[1]) for s in ("slow", "rodata"))
    assert slow > 10 * other


SHARING = r"""
#include <stdio.h>
#include <string.h>
#include "a/model.h"
#include "b/model.h"
#define ALIGNED __attribute__((aligned(32)))
#define LARGER(x, y) ((x) > (y) ? (x) : (y))
static unsigned char arena[LARGER(A_SHARED_BYTES, B_SHARED_BYTES)] ALIGNED;
static unsigned char a_state[A_STATE_BYTES] ALIGNED, b_state[B_STATE_BYTES] ALIGNED;
int main(void) {
  a_reset_shared(a_state);
  b_reset_shared(b_state);
  if (a_run(arena + 16) != A_MISALIGNED_ARENA || a_input(arena, A_INPUT_COUNT)) return 1;
  while (fread(a_input(arena, 0), a_inputs[0].bytes, 1, stdin)) {
    if (a_run_shared(arena, a_state)) return 2;
    fwrite(a_output(arena, 0), a_outputs[0].bytes, 1, stdout);
    if (!fread(b_input(arena, 0), b_inputs[0].bytes, 1, stdin)) return 3;
    if (b_run_shared(arena, b_state)) return 4;
    fwrite(b_output(arena, 0), b_outputs[0].bytes, 1, stdout);
  }
  return 0;
}
"""


def test_two_models_with_state_share_one_arena(save, tmp_path):
    cases = {"a": streaming("int8"), "b": HOST_CASES["lstm-int8"]()}
    given, wanted = [], []
    for prefix, case in cases.items():
        report = cli.compile_model(save(case), "cpu", tmp_path / prefix, *C, "--prefix", prefix)
        given.append(rolled(case)["in0"])
        wanted.append(follow(case.model, rolled(case))[report["outputs"][0]["name"]])
    plain_c.build(tmp_path / "main", SHARING, *tmp_path.glob("?/*.c"))

    def in_turn(streams):
        return b"".join(x.tobytes() for step in zip(*streams, strict=True) for x in step)

    done = plain_c.execute(tmp_path / "main", given=in_turn(given))
    assert (done.returncode, done.stdout) == (0, in_turn(wanted))


APPLICATION = r"""
#include <stdio.h>
#include "model.h"
static unsigned char arena[MODEL_ARENA_BYTES] __attribute__((aligned(32)));
int main(void) {
  float reals[16];
  if (model_self_test(arena) != MODEL_OK || !fread(reals, sizeof reals, 1, stdin)) return 1;
  model_set_input(arena, 0, reals);
  if (model_run(arena) != MODEL_OK) return 2;
  model_get_output(arena, 0, reals);
  reals[15] = (float)model_largest_output(arena, 0);
  return !fwrite(reals, sizeof reals, 1, stdout);
}
"""
PROJECT = """cmake_minimum_required(VERSION 3.20)
project(application C)
add_subdirectory(out)
add_executable(main main.c)
target_link_libraries(main model)
"""


def test_a_cmake_project_takes_the_folder_and_feeds_it_real_numbers(save, tmp_path):
    b = Builder("int8")
    x = b.input((1, 16))
    result = ops.fully_connected(b, x, depth=16, units=15)
    b.graph.tensors[result.index].name = 'a */ "name" ??/ \\'
    case = b.finish(result)
    report = cli.compile_model(save(case), "cpu", tmp_path / "out", *C)
    (tmp_path / "main.c").write_text(APPLICATION)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    for command in (["-GNinja", "-Bbuild"], ["--build", "build"]):
        subprocess.run(["cmake", *command], cwd=tmp_path, check=True, capture_output=True)
    [taken], [made] = report["inputs"], report["outputs"]
    reals = np.float32(np.linspace(-200, 200, 16) + 0.3) * np.float32(taken["scale"])
    stored = np.int8(np.clip(np.round(reals / taken["scale"]) + taken["zero_point"], -128, 127))
    [[result]] = reference(case.model, {taken["name"]: stored[None]}).values()
    done = plain_c.execute(tmp_path / "build/main", given=reals.tobytes())
    found = np.frombuffer(done.stdout, np.float32)
    expected = (np.float32(result) - made["zero_point"]) * np.float32(made["scale"])
    np.testing.assert_array_equal(found[: len(result)], expected)
    assert found[15] == result.argmax()


def test_the_pack_lists_every_file_and_another_runtime_removes_them(save, tmp_path):
    out, model = tmp_path / "out", save(networks.with_cpu_island())
    cli.compile_model(model, "ethos-u55-128", out, *C)
    pack = ElementTree.parse(out / "Tensorglass.model.pdsc")
    assert {f.get("name") for f in pack.iter("file")} == {f.name for f in out.glob("*.[ch]")}
    assert pack.find(".//require").get("Csub") == "Ethos-U Driver"
    assert "cmake: ." in (out / "zephyr/module.yml").read_text()
    (out / "module.yml").write_text("mine")
    cli.compile_model(model, "ethos-u55-128", out)
    cli.compile_model(model, "ethos-u55-128", tmp_path / "fresh")
    fresh = {path.name for path in (tmp_path / "fresh").iterdir()}
    assert {path.name for path in out.iterdir()} == fresh | {"module.yml"}


@pytest.mark.parametrize("target", ["cpu", "ethos-u55-128"])
def test_caps_count_the_whole_arena_and_all_constants(target, save, tmp_path):
    out, model = tmp_path / "out", save(networks.with_cpu_island())
    flags = (*C, *(() if target == "cpu" else ("--optimize", "memory")))
    report = cli.compile_model(model, target, out, *flags)
    assert report["sram_bytes"] == macro(out, "MODEL_ARENA_BYTES")
    cli.compile_model(model, target, out, *flags, "--sram", report["sram_bytes"])
    assert macro(out, "MODEL_ARENA_BYTES") <= report["sram_bytes"]
    for flag, size in [("--sram", report["sram_bytes"] // 2), ("--flash", 1000)]:
        message = cli.refusal(1, "compile", model, "--target", target, "-o", out, *C, flag, size)
        assert flag in message


def test_what_has_no_c_form_is_refused_by_name(save, tmp_path):
    b = Builder("float64")
    result = b.add(
        "SOFTMAX", [b.input((2, 3))], b.tensor((2, 3), "float64", None), "Softmax", beta=1
    )
    b.graph.tensors[result.index].name = "wide"
    command = ("compile", save(Case(b.pack(result), b.inputs)), "-o", tmp_path / "out")
    message = cli.refusal(3, *command, "--target", "cpu", *C)
    assert "'wide'" in message and "float64" in message
    assert "tflite-micro" in cli.refusal(2, *command, "--target", "cpu", "--runtime", "cpp")
    assert "kernels" in cli.refusal(
        2, "compile", save(gathering()), *command[2:], "--target", "cpu", *C, "--prefix", "tg"
    )
    assert "does not drive" in cli.refusal(2, *command, "--target", "hybrid", *C)
