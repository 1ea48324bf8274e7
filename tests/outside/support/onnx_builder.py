"""Small ONNX models, and ONNX Runtime's results for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# Newer models get the results of ONNX's own evaluator.
NEWEST_RUNTIME_OPSET = 22

onnxruntime.set_default_logger_severity(4)


class Model:
    """A graph under construction. Arrays and lists among a node's inputs become initialisers."""

    def __init__(self, opset=21):
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.nodes, self.initialisers, self.inputs, self.outputs = [], [], [], []
        self.functions, self.feeds = [], {}

    def floats(self, *shape):
        return self.random.uniform(-2, 2, shape).astype(np.float32)

    def input(self, data, declared=None):
        """`data` is an array, or the shape of random floats."""
        array = self.floats(*data) if isinstance(data, tuple) else data
        name = f"in{len(self.inputs)}"
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, declared or array.shape))
        self.feeds[name] = array
        return name

    def operand(self, value):
        if isinstance(value, str):
            return value
        name = f"constant{len(self.initialisers)}"
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initialisers.append(numpy_helper.from_array(array, name))
        return name

    def add(self, op, *operands, outputs=1, **attributes):
        name = f"{op}{len(self.nodes)}"
        names = [f"{name}:{index}" for index in range(outputs)]
        inputs = [self.operand(value) for value in operands]
        self.nodes.append(helper.make_node(op, inputs, names, name, **attributes))
        return names[0] if outputs == 1 else names

    def output(self, names):
        self.outputs += [names] if isinstance(names, str) else names
        return self

    def proto(self):
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, outputs, self.initialisers)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(d, 1) for d in {n.domain for n in self.nodes} - {""}]
        return helper.make_model(
            graph, ir_version=10, opset_imports=opsets, functions=self.functions
        )

    def save(self, folder):
        onnx.save(self.proto(), folder / "model.onnx")
        return folder / "model.onnx"

    def expected(self):
        if self.opset > NEWEST_RUNTIME_OPSET:
            results = ReferenceEvaluator(self.proto()).run(self.outputs, self.feeds)
            return dict(zip(self.outputs, results, strict=True))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.proto().SerializeToString(), options)
        return dict(zip(self.outputs, session.run(self.outputs, self.feeds), strict=True))


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        slack = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}.get(array.dtype.name, 0)
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(found[name], array, rtol=slack, atol=slack, err_msg=name)
