"""Times Session.run on a model that does next to nothing, beside ONNX Runtime's.

The whole call bounds what Python adds. It needs the wheel, onnx and onnxruntime.
"""

import statistics
import timeit

import numpy as np
import onnxruntime
import tensorglass as tg
from common import processor
from onnx import TensorProto, helper

CALLS = 20_000


def main() -> None:
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "least", x, y)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    ours, theirs = tg.Session(model), onnxruntime.InferenceSession(model.SerializeToString())
    feed = {"x": np.ones((1, 4), np.float32)}
    calls = [lambda: ours.run(None, feed), lambda: theirs.run(None, feed)]
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS for call in calls] for _ in range(9)]
    own, peer = (1e6 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{own:.1f} us a call, {own / peer:.2f} of ONNX Runtime's {peer:.1f} us; {processor()}")


if __name__ == "__main__":
    main()
