"""What `compile` and `qualify` tell the firmware, and what they refuse.

The figures of memory are from TFLite Micro on an emulated Cortex-M; see docs/reference/board.md.
"""

import json
import re
import subprocess
from functools import partial

import micro
import networks
import numpy as np
import onnx_builder
import pytest
import tflite_layers as ops
from micro import U55, build
from tflite_builder import Builder, Case, assert_same, operator_names, reference, unpack
from tflite_cases import CASES
from tflite_host_cases import HOST_CASES

import cli


@pytest.fixture
def on_cpu(save, tmp_path):
    """Compiles a case with every layer on the CPU. Gives the header's numbers."""

    def compile_case(case, *flags):
        path = save(micro.with_integer_layer(case))
        cli.compile_model(path, U55, tmp_path / "out", *micro.cpu_flags(path), *flags)
        return micro.macros(tmp_path / "out")

    return compile_case


def reserved(folder):
    header = micro.macros(folder)
    return header["TENSOR_BYTES"] + header["INTERPRETER_BYTES"]


def checks(*arguments):
    """The exit status of `qualify`, and its checks by id."""
    done = cli.attempt("qualify", *arguments, "--json")
    parts = json.loads(done.stdout)["deliverables"]
    return done.returncode, {one["id"]: one for part in parts for one in part["checks"]}


# The least that the interpreter needed beyond the planned tensors, with CMSIS-NN or without.
HUNGRY = {
    "softmax": (partial(build, "int16", ops.softmax), 2476),
    "matmul": (partial(build, "int8", ops.matmul, left=(4, 96), right=(96, 80)), 8164),
    "transpose_conv-int8": (CASES["transpose_conv-same-int8"], 2764),
    "transpose_conv-int16": (CASES["transpose_conv-same-int16"], 4996),
    "mean": (partial(build, "int8", ops.reduce, op="MEAN", axes=[3], shape=(1, 30, 30, 2)), 4032),
    "detection": (HOST_CASES["detection-regular-float32"], 17756),
    "depthwise": (partial(build, "int8", ops.depthwise, shape=(1, 8, 8, 8)), 5172),
    "conv": (partial(build, "int8", ops.conv, shape=(1, 8, 8, 130)), 5476),
}


@pytest.mark.parametrize("name", HUNGRY)
def test_the_arena_has_room_for_what_kernels_ask_for(name, on_cpu):
    case, taken = HUNGRY[name]
    assert taken <= on_cpu(case())["INTERPRETER_BYTES"] <= taken + 3072


def test_the_arena_has_room_for_many_inputs_and_outputs(save, tmp_path):
    b = Builder("int8")
    case = b.finish(*(ops.binary(b, "ADD", (4,), (4,)) for _ in range(50)))
    report = cli.compile_model(save(case), U55, tmp_path / "out", "--on-npu", "all")
    taken = 12312
    assert taken <= report["interpreter_bytes_estimate"] <= 2 * taken


def floats_around_integers():
    b = Builder("float32")
    x = b.add("QUANTIZE", [b.input((1, 8, 8, 8))], b.result((0.03, 1), "int8"))
    b.dtype = np.dtype("int8")
    y = ops.conv(b, x, shape=(1, 8, 8, 8))
    return b.finish(b.add("DEQUANTIZE", [y], b.result(dtype="float32")))


PLANNED = {
    "mobile": networks.mobile,
    "island": networks.with_cpu_island,
    "floats": floats_around_integers,
    "variables": HOST_CASES["streaming-int8"],
}


@pytest.mark.parametrize("name", PLANNED)
def test_sram_caps_all_that_the_firmware_reserves(name, save, tmp_path):
    path, out = save(PLANNED[name]()), tmp_path / "out"
    command = ("compile", path, "--target", U55, "--on-npu", "all", "-o", out)
    least = int(re.search(r"at least (\d+) bytes", cli.refusal(1, *command, "--sram", 64))[1])
    assert "TFLite Micro" in cli.refusal(1, *command, "--sram", least - 1)
    report = json.loads(cli.call(*command, "--sram", least, "--json"))
    assert reserved(out) == least == report["sram_bytes"] == report["schedule"]["sram_bytes"]
    assert least % micro.macros(out)["ARENA_ALIGNMENT"] == least % 32 == 0
    for file in ("model.tflite", "model.tgx"):
        assert json.loads(cli.call("inspect", out / file, "--json"))["sram_bytes"] == least
    tensors = report["arena_bytes"]
    assert tensors < least
    status, found = checks(out / "model.tgx", "--sram", tensors + 16, "-o", tmp_path / "q")
    assert status == 1 and found["sram"]["status"] == "fail"
    assert json.loads(cli.call(*command, "--arena", tensors, "--json"))["arena_bytes"] <= tensors
    assert "--arena" in cli.refusal(1, *command, "--arena", 16)


def test_arena_caps_the_tensors_outside_a_dedicated_sram(save, tmp_path):
    path, out = save(networks.mobile()), tmp_path / "out"
    free = cli.compile_model(path, "ethos-u65-256", out)["arena_bytes"]
    capped = cli.compile_model(path, "ethos-u65-256", out, "--arena", free * 3 // 4)
    assert capped["arena_bytes"] <= free * 3 // 4
    command = ("compile", path, "--target", "ethos-u65-256", "-o", out, "--arena")
    least = int(re.search(r"at least (\d+)", cli.refusal(1, *command, 16))[1])
    assert least <= capped["arena_bytes"] + 15
    cli.call(*command, least)
    cli.compile_model(path, "ethos-u65-256", out, "--set", f"memory.dram.size_bytes={free}")
    assert reserved(out) <= free


@pytest.mark.parametrize(
    ("target", "sram", "flash"),
    [
        ("himax-we2", 1924 << 10, 14 << 20),
        ("alif-ensemble-he", 4 << 20, 11 << 19),
        ("alif-ensemble-hp", 4 << 20, 11 << 19),
        ("alif-ensemble-e4", 7 << 20, 11 << 19),
        ("alif-ensemble-e8", 7 << 20, 11 << 19),
        ("renesas-ra8p1", 1664 << 10, 1 << 20),
    ],
)
def test_a_board_has_its_published_sizes(target, sram, flash, save, tmp_path):
    path, out = save(networks.mobile()), tmp_path / "out"
    cli.compile_model(path, target, out)
    _, found = checks(out / "model.tgx", "-o", tmp_path / "q")
    assert f"of {sram} bytes" in found["sram"]["finding"] and found["sram"]["status"] == "pass"
    assert f"{(out / 'model.tflite').stat().st_size} of {flash} bytes" in found["flash"]["finding"]


def test_a_shared_sram_keeps_room_for_others_unless_the_model_needs_it(save, tmp_path):
    path, out = save(networks.mobile()), tmp_path / "out"
    free = cli.compile_model(path, U55, out)["sram_bytes"]
    sized = cli.compile_model(path, U55, out, "--set", f"memory.sram.size_bytes={free}")
    assert sized["sram_bytes"] <= 0.9 * free
    refused = cli.refusal(1, "compile", path, "--target", U55, "-o", out, "--sram", 64)
    least = int(re.search(r"at least (\d+) bytes", refused)[1])
    tight = cli.compile_model(path, U55, out, "--set", f"memory.sram.size_bytes={least}")
    assert tight["sram_bytes"] == least


def test_a_driver_without_fast_memory_refuses_the_file(save, tmp_path):
    """It puts its fast memory in the tensor's place, and then refuses any unaligned address."""
    path, out = save(networks.mobile()), tmp_path / "out"
    for target, needs_fast_memory in (("ethos-u65-256", True), (U55, False)):
        cli.compile_model(path, target, out)
        model = unpack((out / "model.tflite").read_bytes())
        [plan] = [entry for entry in model.metadata if entry.name == b"OfflineMemoryAllocation"]
        offsets = np.frombuffer(bytes(model.buffers[plan.buffer].data), "<i4")[3:]
        call = model.subgraphs[0].operators[0]
        is_unaligned = [offsets[i] % 16 != 0 for i in (*call.inputs[2:], *call.outputs)]
        assert is_unaligned == [False, needs_fast_memory] + [False] * (len(is_unaligned) - 2)
        assert (micro.macros(out)["FAST_MEMORY_BYTES"] > 0) == needs_fast_memory


def coarse_comparison():
    b = Builder("int8")
    operands = [b.input((3, 4), (2.0, 0)) for _ in range(2)]
    return Case(b.pack(b.add("LESS", operands, b.tensor((3, 4), "bool", None))), b.inputs)


def rounded_int16():
    b = Builder("int16")
    x = b.input((3, 4))
    return Case(b.pack(b.add("ROUND", [x], b.tensor((3, 4), "int16", (0.1, 0)))), b.inputs)


REFUSED = {
    "coupled gates": HOST_CASES["lstm-coupled-int8"],
    "peepholes": HOST_CASES["lstm-peephole-int8"],
    "a projection": HOST_CASES["lstm-projection-int8"],
    "layer normalisation": HOST_CASES["lstm-norm-float32"],
    "an activation other than tanh": HOST_CASES["lstm-relu-float32"],
    "float activations with integer weights": HOST_CASES["lstm-hybrid"],
    "several classes for each box": HOST_CASES["detection-two_classes_per_box"],
    "int32": HOST_CASES["floor_mod-int32"],
    "int8 with a scale of 1 or more": coarse_comparison,
    "int16": rounded_int16,
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_case_that_the_kernel_lacks_is_refused_by_name(words, save, tmp_path):
    path = save(micro.with_integer_layer(REFUSED[words]()))
    message = cli.refusal(3, "compile", path, "--target", U55, "-o", tmp_path / "out")
    assert f"does not take {words}" in message and not (tmp_path / "out").exists()


def best_200():
    b = Builder("int8")
    scores = ops.fully_connected(b, shape=(1, 400), units=300)
    return b.finish(*b.add("TOPK_V2", [scores, 200], [b.like(scores), b.result(dtype="int32")]))


def test_an_operator_that_the_board_lacks_needs_a_kernel_of_your_own(save, tmp_path):
    path, out = save(best_200()), tmp_path / "out"
    command = ("compile", path, "--target", U55, "-o", out)
    assert "--own-kernel TOPK_V2" in cli.refusal(3, *command)
    assert "TOPK_V2" in cli.refusal(2, *command, "--own-kernel", "TOPK")
    cli.call(*command, "--own-kernel", "TOPK_V2")
    header = micro.macros(out)
    assert (header["OPERATOR_COUNT"], header["MISSING_OPERATORS"]) == (2, 1)
    for file in ("model.tgx", "model.tflite"):
        status, found = checks(out / file, "-o", tmp_path / "q")
        assert status == 1 and "has no TOPK_V2" in found["firmware"]["finding"]
        _, found = checks(out / file, "-o", tmp_path / "q", "--own-kernel", "TOPK_V2")
        assert found["firmware"]["status"] == "pass"
    shown = json.loads(cli.call("inspect", path, "--target", U55, "--json"))
    assert any("has no TOPK_V2" in warning for warning in shown["warnings"])


def test_an_own_kernel_keeps_its_operator_from_being_rewritten(on_cpu, tmp_path):
    case = CASES["resize_bilinear-corners_odd-uint8"]()
    assert on_cpu(case, "--own-kernel", "RESIZE_BILINEAR")["MISSING_OPERATORS"] == 1
    assert operator_names((tmp_path / "out/model.tflite").read_bytes())[0] == "RESIZE_BILINEAR"
    assert "AddResizeBilinear" not in (tmp_path / "out/model.h").read_text()


@pytest.mark.parametrize(
    ("case", "count"),
    [(CASES["mul-same-int16"], 0), (HOST_CASES["lstm-int8"], 0), (HOST_CASES["lstm-float32"], 1)],
)
def test_only_floats_are_inexact(case, count, on_cpu):
    assert on_cpu(case())["INEXACT_OPERATORS"] == count


@pytest.mark.parametrize(
    ("dtype", "classes", "device"),
    [("int8", 10, "cpu"), ("int16", 10, "npu"), ("int8", 1001, "npu")],
)
def test_only_an_exact_and_safe_kernel_gets_a_layer_for_being_faster(
    dtype, classes, device, save, tmp_path
):
    path = save(build(dtype, ops.softmax, shape=(1, classes), span=12.0))
    report = cli.compile_model(path, U55, tmp_path / "out")
    assert [layer["device"] for layer in report["layers"]] == [device]


def test_a_layer_that_the_cpu_rounds_its_own_way_passes_qualify(save, tmp_path):
    b = Builder("int16")
    x = ops.conv(b, shape=(1, 40, 40, 8), channels=8)
    product = b.add("MUL", [x, x], b.result(b.quant(16)), "Mul")
    case = b.finish(product)
    out = tmp_path / "out"
    report = cli.compile_model(save(case), U55, out, "--on-cpu", product.name)
    found, expected = cli.run(out / "model.tgx", case.inputs), reference(case.model, case.inputs)
    assert (found[product.name] != expected[product.name]).any()
    assert "the board's own kernels" in " ".join(report["warnings"])
    assert checks(out / "model.tgx", "-o", tmp_path / "q")[1]["numerics"]["status"] == "pass"


def header_ports(folder):
    """What a C program finds in the tables of the ports."""
    (folder / "main.c").write_text(
        """#include <stdio.h>
        #include "model.h"
        static void show(const struct model_tensor* t) {
          printf("%s %s", t->type, t->layout);
          for (int i = 0; i < t->rank; ++i) printf(" %d", (int)t->shape[i]);
          puts("");
        }
        int main(void) { show(model_inputs); show(model_outputs); }
        """
    )
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(["cc", *flags, "main.c", "model.c", "-o", "main"], cwd=folder, check=True)
    return subprocess.check_output([folder / "main"], text=True).splitlines()


def slicing_stem(m, x):
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    return m.add(
        "Concat", *(m.add("Slice", x, c, [99, 99], [2, 3], [2, 2]) for c in corners), axis=1
    )


@pytest.mark.parametrize("stem", ["plain", "slicing", "two_readers"])
def test_the_header_states_each_tensors_type_shape_and_layout(stem, tmp_path):
    m = onnx_builder.Model()
    x = m.input((1, 3, 12, 16))
    first = slicing_stem(m, x) if stem == "slicing" else x
    y = m.add("Conv", first, m.floats(5, 12 if stem == "slicing" else 3, 1, 1))
    m.output(y)
    if stem == "two_readers":
        m.output(m.add("Softmax", m.add("Flatten", x)))
    np.savez(tmp_path / "calib.npz", **m.feeds)
    out = tmp_path / "out"
    report = cli.compile_model(m.save(tmp_path), U55, out, "--calib", tmp_path / "calib.npz")
    for line, port in zip(
        header_ports(out), (report["board_inputs"][0], report["board_outputs"][0]), strict=True
    ):
        dtype, layout, *shape = line.split()
        assert (dtype, layout, list(map(int, shape))) == (
            port["dtype"],
            port["layout"],
            port["shape"],
        )
        assert port["shape"][layout.index("C")] in (3, 5)
    is_moved = any("takes channels last" in layer.get("reason", "") for layer in report["layers"])
    assert is_moved == (report["board_inputs"][0]["layout"] == "NHWC")
    assert is_moved or stem != "plain"


def test_the_header_counts_resource_variables(on_cpu, tmp_path):
    count = on_cpu(HOST_CASES["streaming-int8"]())["VARIABLE_COUNT"]
    assert count == operator_names((tmp_path / "out/model.tflite").read_bytes()).count("VAR_HANDLE")
    assert count > 0 and on_cpu(HOST_CASES["lstm-int8"]())["VARIABLE_COUNT"] == 0


def test_nxps_delegate_finds_no_operator_to_claim(save, tmp_path):
    out = tmp_path / "out"
    case = CASES["network-classifier-int8"]()
    cli.compile_model(save(case), "nxp-imx93", out)
    assert set(operator_names((out / "model.tflite").read_bytes())) == {"ethos-u"}
    assert_same(cli.run(out / "model.tflite", case.inputs), reference(case.model, case.inputs))
    # LiteRT runs what stays on the CPU, also what TFLite Micro lacks.
    cli.compile_model(save(best_200()), "nxp-imx93", out, "--on-npu", "all")
    assert operator_names((out / "model.tflite").read_bytes()) == ["ethos-u", "TOPK_V2"]
    assert not (out / "model.c").exists()
    cli.compile_model(save(networks.with_cpu_island()), "nxp-imx93", out)
    names = operator_names((out / "model.tflite").read_bytes())
    assert names == ["ethos-u", "DEQUANTIZE", "AVERAGE_POOL_2D", "QUANTIZE", "ethos-u"]
