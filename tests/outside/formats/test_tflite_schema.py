"""Our FlatBuffers schema against the code that LiteRT generated from the full one."""

import inspect
import re
from pathlib import Path

import pytest
from ai_edge_litert import schema_py_generated as theirs

SCHEMA = Path(__file__).parents[3] / "src/formats/tflite/schema.fbs"
TEXT = re.sub(r"//.*", "", SCHEMA.read_text())
ENUMS = {
    name: (base, body) for name, base, body in re.findall(r"enum (\w+) : (\w+) {(.*?)}", TEXT, re.S)
}
TABLES = dict(re.findall(r"table (\w+) {(.*?)}", TEXT, re.S))
THEIR_NAMES = {
    "Activation": "ActivationFunctionType",
    "activation": "fused_activation_function",
    "bias_type": "quantized_bias_type",
    "dilation_h": "dilation_h_factor",
    "dilation_w": "dilation_w_factor",
}
SCALARS = {
    "bool": "Bool", "byte": "Int8", "ubyte": "Uint8", "int": "Int32", "uint": "Uint32",
    "long": "Int64", "ulong": "Uint64", "float": "Float32",
}  # fmt: skip
NEWER_THAN_LITERT = {("Tensor", "external_buffer")}


@pytest.mark.parametrize("name", ENUMS)
def test_enumerators(name):
    enum = getattr(theirs, THEIR_NAMES.get(name, name))
    members = re.findall(r"\w+", ENUMS[name][1])
    assert [getattr(enum, member) for member in members] == list(range(len(members)))


def test_option_numbers():
    members = {name: int(number) for name, number in re.findall(r"(\w+Options) = (\d+)", TEXT)}
    assert members == {
        name: getattr(theirs.BuiltinOptions, name) for name in TABLES if name.endswith("Options")
    }


def slots(body):
    """Each slot's field name, type and default, or None where it is deprecated."""
    for name, kind, default, rest in re.findall(r"(\w+): ([\w\[\]]+)(?: = (\w+))?([^;]*);", body):
        if kind in ("BuiltinOptions", "SparseIndexVector"):
            yield f"{name}_type", "ubyte", ""
        yield None if "deprecated" in rest else (name, kind, default)


@pytest.mark.parametrize("table", [name for name in TABLES if name != "Opaque"])
def test_fields(table):
    for number, slot in enumerate(slots(TABLES[table])):
        if slot is None or (table, slot[0]) in NEWER_THAN_LITERT:
            continue
        name, kind, default = slot
        camel = "".join(word.capitalize() for word in THEIR_NAMES.get(name, name).split("_"))
        source = inspect.getsource(getattr(theirs, f"{table}Add{camel}"))
        width, place, fallback = re.search(r"Prepend(\w+)Slot\((\d+), .*, (\S+)\)", source).groups()
        scalar = SCALARS.get(ENUMS[kind][0] if kind in ENUMS else kind, "UOffsetTRelative")
        expected = (scalar, number, float({"": 0, "true": 1}.get(default, default)))
        assert (width, int(place), float(fallback)) == expected, name
