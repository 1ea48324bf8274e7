"""ONNX files as they come: odd but valid, beyond us, damaged, or no model at all."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_builder import Model, assert_same
from onnx_cases import CASES
from onnx_compound_cases import graph

import cli


def command(path, feeds, *flags):
    np.savez(path.parent / "in.npz", **feeds)
    return ("run", path, "--input", path.parent / "in.npz", "-o", path.parent / "out.npz", *flags)


def refusal(status, model, folder, *flags):
    return cli.refusal(status, *command(model.save(folder), model.feeds, *flags))


def test_unsorted_nodes_listed_initialisers_and_typed_values(tmp_path):
    model = Model()
    x = model.input((2,))
    model.initialisers.append(helper.make_tensor("half", TensorProto.FLOAT16, [2], [0.5, -3]))
    model.inputs.append(helper.make_tensor_value_info("half", TensorProto.FLOAT16, [2]))
    y = model.add("Mul", x, model.add("Cast", "half", to=TensorProto.FLOAT))
    model.output([y, model.add("Identity", y), model.add("Identity", x), x])
    model.nodes.reverse()
    assert_same(cli.run(model.save(tmp_path), model.feeds), model.expected())


def open_model():
    model = Model()
    return model.output(model.add("Relu", model.input((3, 2, 5), ["batch", 2, "time"])))


@pytest.mark.parametrize("flags", [(), ("--shape", "in0=3x2x5")])
def test_open_axes_come_from_the_data_or_the_flag(flags, tmp_path):
    model = open_model()
    assert_same(cli.run(model.save(tmp_path), model.feeds, *flags), model.expected())


@pytest.mark.parametrize(
    ("shape", "words"), [("other=1x2x5", "inputs are 'in0'"), ("in0=1x3x5", "[batch, 2, time]")]
)
def test_a_wrong_shape_flag_is_bad_input(shape, words, tmp_path):
    assert words in refusal(2, open_model(), tmp_path, "--shape", shape)


def test_all_obstacles_are_listed_at_once(tmp_path):
    model = Model()
    x = model.input((1, 1, 4, 4))
    model.output(model.add("Relu", model.add("Mystery", x), leak=0.5))
    model.output(model.add("Resize", x, "", [1.0, 1, 2, 2], mode="area"))
    model.output(model.add("Det", x))
    model.output(
        model.add("Resize", x, "", model.add("ReduceMax", model.input((99, 4)), [0], keepdims=0))
    )
    message = refusal(3, model, tmp_path)
    for words in ("Mystery0", "'leak'", "'area'", "Det3", "scales must be constant"):
        assert words in message


def test_a_huge_computed_constant_is_declined(tmp_path):
    model = Model()
    model.output(model.add("Add", model.input((1,)), model.add("ConstantOfShape", [500_000_000])))
    assert "computed constants" in refusal(3, model, tmp_path)


@pytest.mark.parametrize(
    ("operands", "words"),
    [
        (("in0", "nowhere"), "nothing defines tensor 'nowhere'"),
        (("in0", "Add0:0"), "cycle"),
        (("in0", [1.0, 2, 3]), "Add 'Add0': shapes [2] and [3] do not broadcast"),
        (("in0",), "input 2 is missing"),
    ],
)
def test_an_inconsistent_graph_is_bad_input(operands, words, tmp_path):
    model = Model()
    model.input((2,))
    message = refusal(2, model.output(model.add("Add", *operands)), tmp_path)
    assert words in message and "model.onnx" in message


def external_model(folder, location="weights.bin", **keys):
    model = Model()
    model.output(model.add("Add", model.input((4,)), model.floats(4)))
    expected, tensor = model.expected(), model.initialisers[0]
    (folder / "weights.bin").write_bytes(b"head" + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": "4", **keys}.items():
        tensor.external_data.add(key=key, value=value)
    (folder / "model.onnx").write_bytes(model.proto().SerializeToString())
    return model.feeds, expected


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main" / "onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    feeds, expected = external_model(snapshot)
    for name, blob in [("model.onnx", "5a1e"), ("weights.bin", "77f0")]:
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_same(cli.run(snapshot / "model.onnx", feeds), expected)
    for elsewhere in (tmp_path / "secret", blobs / "below" / "secret"):
        elsewhere.parent.mkdir(exist_ok=True)
        elsewhere.write_bytes((blobs / "77f0").read_bytes())
        (snapshot / "weights.bin").unlink()
        (snapshot / "weights.bin").symlink_to(elsewhere)
        assert "a link out of" in cli.refusal(2, "inspect", snapshot / "model.onnx")


def test_external_data_is_read(tmp_path):
    feeds, expected = external_model(tmp_path)
    assert_same(cli.run(tmp_path / "model.onnx", feeds), expected)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"location": "../outside.bin"}, "not a plain path"),
        ({"location": "{}/outside.bin"}, "not a plain path"),
        ({"location": "link.bin"}, "link out of"),
        ({"location": "up/outside.bin"}, "link out of"),
        ({"location": "missing.bin"}, "beside the model"),
        ({"location": "."}, "no regular file"),
        ({"offset": "8"}, "truncated"),
        ({"offset": "-1"}, "offset '-1'"),
        ({"length": "12"}, "has 12"),
    ],
)
def test_external_data_stays_in_the_folder_and_the_file(keys, words, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "outside.bin").write_bytes(bytes(20))
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "up").symlink_to(tmp_path)
    feeds, _ = external_model(folder, **{k: v.format(tmp_path) for k, v in keys.items()})
    assert words in cli.refusal(2, *command(folder / "model.onnx", feeds))


def test_a_model_is_specialised_on_inputs_that_decide_shapes(tmp_path):
    model = Model()
    model.output(model.add("Reshape", model.input((6,)), model.input(np.array([2, 3]))))
    path = model.save(tmp_path)
    assert_same(cli.run(path, model.feeds), model.expected())
    assert "input 'in1'" in cli.refusal(3, "inspect", path)
    model.feeds["in1"] = np.array([[2, 3], [3, 2]])
    assert "specialised on [2, 3]" in refusal(2, model, tmp_path)


def test_a_branch_that_cannot_run_fixes_the_input_that_chooses(tmp_path):
    model = Model()
    x, rate = model.input((6,)), model.input(np.array(16000))
    branches = {
        name: graph([("Reshape", f"{x} {model.operand(shape)}", name)], {}, {name: 1})
        for name, shape in {"then_branch": [2, 3], "else_branch": [5]}.items()
    }
    model.output(model.add("If", model.add("Equal", rate, 16000), **branches))
    cli.compile_model(model.save(tmp_path), "cpu", tmp_path / "out")
    package = tmp_path / "out" / "model.tgx"
    assert cli.run(package, model.feeds)["If1:0"].shape == (2, 3)
    cli.call("bench", package)
    other = model.feeds | {rate: np.array(8000)}
    assert "specialised on [16000]" in cli.refusal(2, *command(package, other))


def test_samples_whose_results_differ_in_size_get_an_array_each(tmp_path):
    model = Model()
    model.output(model.add("NonZero", model.input((3,))))
    found = cli.run(model.save(tmp_path), {"in0": np.array([[0, 1, 1], [1, 0, 0]], np.float32)})
    assert {k: v.tolist() for k, v in found.items()} == {
        "NonZero0:0/0": [[1, 2]],
        "NonZero0:0/1": [[0]],
    }


def add_function(model, name, *nodes):
    opsets = [helper.make_opsetid("", model.opset), helper.make_opsetid("own", 1)]
    model.functions.append(
        helper.make_function("own", name, ["x"], ["y"], nodes, opsets, ["slope"])
    )


def test_functions_are_inlined_with_their_attributes(tmp_path):
    model = Model()
    leaky = helper.make_node("LeakyRelu", ["x"], ["y"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    add_function(model, "Inner", leaky)
    add_function(model, "Outer", helper.make_node("Inner", ["x"], ["y"], domain="own", slope=0.5))
    x = model.input((9,))
    model.output([model.add(name, x, domain="own") for name in ("Inner", "Outer")])
    assert_same(cli.run(model.save(tmp_path), model.feeds), model.expected())


@pytest.mark.parametrize(("depth", "words"), [(40, "nest past"), (30, "written out")])
def test_functions_cannot_grow_without_bound(depth, words, tmp_path):
    model = Model()
    add_function(model, "F0", helper.make_node("Identity", ["x"], ["y"]))
    for level in range(depth):
        calls = [helper.make_node(f"F{level}", [a], [b], domain="own") for a, b in ("xt", "ty")]
        add_function(model, f"F{level + 1}", *calls)
    model.output(model.add(f"F{depth}", model.input((1,)), domain="own"))
    assert words in refusal(2, model, tmp_path)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "empty"),
        (b"PK\x03\x04rest", "zip"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html>\n", "text"),
        (b"\x08\x07\x3a\x7f\x0a", "truncated"),
        (b"\x08\x07\x38\x01", "wire type"),
    ],
)
def test_a_foreign_file_is_named(contents, words, tmp_path):
    (tmp_path / "model.onnx").write_bytes(contents)
    message = cli.refusal(2, *command(tmp_path / "model.onnx", {"x": np.zeros(1)}))
    assert words in message.replace(str(tmp_path), "") and "model.onnx" in message


def test_damaged_copies_give_a_result_or_a_message(tmp_path):
    model = CASES["residual_network-17"]()
    path = model.save(tmp_path)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for size in range(1, len(whole), len(whole) // 20):
        path.write_bytes(whole[:size])
        assert "model.onnx" in cli.refusal(2, *command(path, model.feeds))
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[random.integers(1500)] = random.integers(256)
        path.write_bytes(damaged)
        done = cli.attempt(*command(path, model.feeds))
        assert done.returncode == 0 or (done.returncode in (2, 3) and done.stderr), done.stderr
