"""Hazards and the assembler, on whole programs of ours and of Vela's."""

import re

import networks
import numpy as np
import pytest
from tflite_builder import assert_same, pack, reference, unpack
from vela import compile_with_vela

import cli

TARGETS = ["ethos-u55-64", "ethos-u55-128", "ethos-u65-512", "ethos-u85-128", "ethos-u85-1024"]
DMA_WAIT, PMU_MASK, HAS_DATA = 0x11, 0x13, 0x4000


@pytest.fixture(
    params=[(maker, target) for maker in ("ours", "vela") for target in TARGETS], ids="-".join
)
def compiled(request, save, tmp_path):
    """A compiled file, its inputs, and the reference's outputs."""
    maker, target = request.param
    case = networks.mobile()
    if maker == "vela":
        path = compile_with_vela(save(case), target, tmp_path)
    else:
        # The leanest plan for a dedicated SRAM would use none of it, and so have no transfers.
        tight = ("--optimize", "memory") if "u55" in target else ("--sram", "16K")
        cli.compile_model(save(case), target, tmp_path, "--on-npu", "all", *tight)
        path = tmp_path / "model.tflite"
    return path, case.inputs, reference(case.model, case.inputs)


def assemble(path, lines, *flags):
    """The finished command, and the file that it was to write."""
    text, out = path.with_name("edited.txt"), path.with_name("edited" + path.suffix)
    text.write_text("\n".join(lines))
    return cli.attempt("assemble", path, "--program", text, "-o", out, *flags), out


def depends_on_the_order(path, inputs, expected):
    folder = path.parent
    np.savez(folder / "in.npz", **{name: np.stack([x] * 3) for name, x in inputs.items()})
    flags = ("--input", folder / "in.npz", "-o", folder / "out.npz", "--threads", 1)
    # A transfer that was issued early is seldom the last to finish, so it takes several tries.
    for seed in range(1, 13):
        if cli.attempt("run", path, "--no-checks", "--shuffle", seed, *flags).returncode != 0:
            return True
        found = np.load(folder / "out.npz")
        if any((found[name] != values).any() for name, values in expected.items()):
            return True
    return False


def test_every_legal_order_gives_the_same_bytes(compiled):
    path, inputs, expected = compiled
    for seed in range(6):
        assert_same(cli.run(path, inputs, "--shuffle", seed), expected)


def test_the_disassembly_assembles_to_the_same_program(compiled):
    path, inputs, expected = compiled
    text = cli.call("disassemble", path)
    done, out = assemble(path, text.splitlines())
    assert done.returncode == 0, done.stderr
    assert cli.call("disassemble", out) == text
    assert_same(cli.run(out, inputs), expected)


def test_removing_any_needed_wait_is_caught(compiled):
    """Shuffled runs judge, apart from the checker, whether a wait that it lets go was needed."""
    path, inputs, expected = compiled
    lines = cli.call("disassemble", path).splitlines()
    waits = [i for i, line in enumerate(lines) if line.startswith("  wait")]
    caught = 0
    for i in waits:
        done, out = assemble(path, lines[:i] + lines[i + 1 :])
        if done.returncode == 0:
            assert not depends_on_the_order(out, inputs, expected), lines[i]
        else:
            assert done.returncode == 1 and "hazard" in done.stderr
            caught += 1
    assert caught > len(waits) / 2


def test_a_stream_without_its_dma_waits_is_refused_and_would_go_wrong(compiled, tmp_path):
    path, inputs, expected = compiled
    model = unpack(path.read_bytes())
    graph = model.subgraphs[0]
    buffer = model.buffers[graph.tensors[graph.operators[0].inputs[0]].buffer]
    words, at = np.frombuffer(bytes(buffer.data), "<u4").copy(), 8
    while at < len(words):
        if words[at] & 0xFFFF == DMA_WAIT:
            words[at] = PMU_MASK  # It has no effect on results.
        at += 2 if words[at] & HAS_DATA else 1
    buffer.data = words.view(np.uint8)
    path.write_bytes(pack(model))
    assert depends_on_the_order(path, inputs, expected)
    flags = ("--input", tmp_path / "in.npz", "-o", tmp_path / "refused.npz")
    assert "hazard" in cli.refusal(1, "run", path, *flags)
    assert not (tmp_path / "refused.npz").exists()


def test_too_much_overlap_is_caught_and_would_go_wrong(compiled):
    path, inputs, expected = compiled
    lines = [
        re.sub(r"( block=.*?)( then |#)", r"\1 overlap=3 \2", line, count=1)
        for line in cli.call("disassemble", path).splitlines()
    ]
    done, _ = assemble(path, lines)
    assert done.returncode == 1 and "BLOCKDEP" in done.stderr
    _, out = assemble(path, lines, "--no-checks")
    assert depends_on_the_order(out, inputs, expected)


def test_an_edit_takes_effect_in_a_package(save, tmp_path):
    case = networks.with_cpu_island()
    cli.compile_model(save(case), "ethos-u55-128", tmp_path)
    lines = cli.call("disassemble", tmp_path / "model.tgx").splitlines()
    lines[-1] = lines[-1].replace("clamp=[-128, 127]", "clamp=[-5, 5]")
    _, out = assemble(tmp_path / "model.tgx", lines)
    expected = reference(case.model, case.inputs)["result"].clip(-5, 5)
    assert_same(cli.run(out, case.inputs), {"result": expected})


def test_forced_barriers_leave_nothing_to_overlap(save, tmp_path):
    case = networks.mobile()
    cli.compile_model(save(case), "ethos-u65-256", tmp_path, "--force-barriers")
    text = cli.call("disassemble", tmp_path / "model.tflite")
    words = [line.split() for line in text.splitlines() if line.startswith("  ")]
    for work, wait in zip(words[::2], words[1::2], strict=True):
        assert wait[:3] == [
            "wait",
            "for=transfers" if work[0] == "transfer" else "for=kernels",
            "#",
        ]
    assert "overlap=" not in text
    assert_same(cli.run(tmp_path / "model.tflite", case.inputs), reference(case.model, case.inputs))
