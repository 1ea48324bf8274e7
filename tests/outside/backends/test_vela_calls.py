"""Files as Vela writes them around CPU operators and variables."""

import json

import numpy as np
import pytest
import tflite_layers as ops
from tflite_builder import Builder, Case, assert_same, operator_names, pack, reference, unpack
from tflite_host_cases import handle
from vela import compile_with_vela

import cli

U55 = "ethos-u55-128"


def joined_across_calls(axis, parts):
    """A concatenation whose parts have an operator between them that Vela leaves on the CPU."""
    b = Builder("int8", 1)
    x = ops.conv(b, shape=(1, 10, 10, 4), channels=16)
    ends = []
    for _ in range(parts - 1):
        ends.append(ops.pool(b, "MAX_POOL_2D", x))
        x = ops.pool(b, "MAX_POOL_2D", x, kernel=2)
        x = b.add("GATHER", [x, list(range(15, -1, -1))], b.like(x), "Gather", axis=3)
    ends.append(ops.pool(b, "MAX_POOL_2D", x))
    return b.finish(b.add("CONCATENATION", ends, b.like(x), "Concatenation", axis=axis))


def listed_once(path):
    """Rewrites a file so that only the first call that writes a tensor lists it."""
    model, seen = unpack(path.read_bytes()), set()
    for op in model.subgraphs[0].operators:
        op.outputs = [i for i in op.outputs if i not in seen]
        seen |= set(op.outputs)
    path.write_bytes(pack(model))
    return model


@pytest.mark.parametrize("parts", [2, 3])
@pytest.mark.parametrize("axis", [1, 2, 3])
def test_later_calls_complete_the_first_ones_output(axis, parts, save, tmp_path):
    case = joined_across_calls(axis, parts)
    path = compile_with_vela(save(case), U55, tmp_path)
    model = listed_once(path)
    assert operator_names(path.read_bytes()).count("ethos-u") == parts
    assert len(model.subgraphs[0].operators[-1].outputs) == 0
    for flags in ((), ("--shuffle", 1)):
        assert_same(cli.run(path, case.inputs, *flags), reference(case.model, case.inputs))
    cli.call("profile", path, "--report", tmp_path / "page.html")


def test_a_later_call_must_write_its_own_part_and_no_other(save, tmp_path):
    path = compile_with_vela(save(joined_across_calls(3, 2)), U55, tmp_path)
    listed_once(path)
    lines = cli.call("disassemble", path).splitlines()
    first, last = (line for line in lines if " out.strides=[320, 32," in line)
    edit = ("assemble", path, "--program", tmp_path / "program.txt", "-o", tmp_path / "new.tflite")
    onto_first = last.replace(last.split()[3], first.split()[3], 1)
    for line, message in [(onto_first, "waits for a later operator"), ("", "never writes")]:
        edit[3].write_text("\n".join(lines).replace(last, line))
        assert message in cli.refusal(1, *edit)


def delay(first_contents, steps):
    """Gives its variable and stores its input there. `steps` orders that and the CALL_ONCE."""
    b = Builder("int8")
    quant = (0.5, 13)
    start = b.subgraph()
    contents = start.constant(np.full(4, first_contents, np.int8), quant)
    start.add("ASSIGN_VARIABLE", [handle(start, "past"), contents], [])
    start.pack()
    past, x, old = handle(b, "past"), b.input([4], quant), b.tensor([4], "int8", quant)
    for step in steps.split():
        if step == "once":
            b.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.index)
        elif step == "read":
            b.add("READ_VARIABLE", [past], old)
        else:
            b.add("ASSIGN_VARIABLE", [past, x], [])
    return Case(b.pack(old), b.inputs)


@pytest.mark.parametrize(
    ("first_contents", "steps", "expected"),
    [
        (7, "once read write", [7, 1, 2]),
        (13, "read once write", [13, 1, 2]),
        (7, "read once write", [13, 1, 2]),
        (7, "read write once", [13, 7, 2]),
        (13, "write once read", [13, 2, 3]),
    ],
)
def test_first_contents_arrive_where_call_once_stands(first_contents, steps, expected, save):
    """Before that, TFLite Micro's variables hold their zero point."""
    path = save(delay(first_contents, steps))
    samples = np.repeat(np.int8([[1], [2], [3]]), 4, axis=1)
    [found] = cli.run(path, {"in0": samples}, "--keep-state").values()
    assert found[:, 0].tolist() == expected
    done = cli.attempt("profile", path, "--json")
    assert ("before its CALL_ONCE" in done.stderr) == (not steps.startswith("once"))
    if (first_contents, steps) == (13, "read once write"):
        assert json.loads(done.stdout)["cpu_ops"] == 2
