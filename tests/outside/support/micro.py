"""Board files with every layer on the CPU, and their results in TFLite Micro itself."""

import json
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from tflite_builder import Builder, Case, pack, unpack

import cli

U55 = "ethos-u55-128"


def build(dtype, layer, *arguments, **settings):
    b = Builder(dtype)
    return b.finish(layer(b, *arguments, **settings))


def with_integer_layer(case):
    """The case beside a layer that the NPU could take, so that its floats stay floats."""
    b = Builder("int8")
    b.model = unpack(case.model)
    b.graph = b.model.subgraphs[0]
    b.graph.inputs, outputs = list(b.graph.inputs), list(b.graph.outputs)
    b.inputs = dict(case.inputs)
    x = b.input([4])
    b.graph.outputs = [*outputs, b.add("RELU", [x], b.tensor([4], "int8", x.quant)).index]
    return Case(pack(b.model), b.inputs)


def cpu_flags(source, *flags, target=U55):
    """The flags that keep every layer of the model on the CPU."""
    shown = cli.call("inspect", source, "--target", target, "--on-npu", "all", "--json", *flags)
    names = {layer["name"] for layer in json.loads(shown)["layers"] if layer["device"] == "npu"}
    return [*flags, *(word for name in sorted(names) for word in ("--on-cpu", name))]


def macros(folder):
    found = re.findall(r"#define MODEL_(\w+) (\d+)", (folder / "model.h").read_text())
    return {name: int(value) for name, value in found}


def ports(model):
    """The inputs and the outputs of a file, each as name, type and shape."""
    graph = unpack(model).subgraphs[0]
    types = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}

    def describe(tensor):
        shape = () if tensor.shape is None else tuple(tensor.shape)
        return tensor.name.decode(), np.dtype(types[tensor.type]), shape

    return [[describe(graph.tensors[i]) for i in side] for side in (graph.inputs, graph.outputs)]


def results(folder, steps):
    """What TFLite Micro gives for each of the inputs in `steps`, one after another."""
    runtime = pytest.importorskip("tflite_micro", reason="its wheel is for x86-64").runtime
    model = (folder / "model.tflite").read_bytes()
    inputs, outputs = ports(model)
    # Its records are larger on a 64-bit host than on a board.
    made = runtime.Interpreter.from_bytes(model, arena_size=4 << 20)
    found = []
    for step in steps:
        for index, (name, _, _) in enumerate(inputs):
            made.set_input(np.ascontiguousarray(step[name]).reshape(step[name].shape), index)
        made.invoke()
        found.append({name: made.get_output(i).copy() for i, (name, _, _) in enumerate(outputs)})
    return found
