"""Models with state, followed over several inferences."""

import numpy as np
from plans import ALL_ON_NPU, assert_proven
from tflite_builder import assert_same, load

import cli


def random_steps(case, count=12):
    """For each input, `count` samples of its whole range."""
    rng = np.random.default_rng(count)
    return {
        name: rng.integers(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, (count, *x.shape), x.dtype)
        for name, x in case.inputs.items()
    }


def follow(model, steps):
    """The stacked outputs of one LiteRT interpreter that takes the samples one after another."""
    live, found = load(model), []
    for step in zip(*steps.values(), strict=True):
        named = dict(zip(steps, step, strict=True))
        for detail in live.get_input_details():
            live.set_tensor(detail["index"], named[detail["name"]])
        live.invoke()
        found.append({d["name"]: live.get_tensor(d["index"]) for d in live.get_output_details()})
    return {name: np.stack([result[name] for result in found]) for name in found[0]}


def build_wholly(path, target, steps, expected, *flags):
    """The report of a file that is one NPU call, and gives `expected` in any legal order."""
    out = path.parent / "out"
    report = cli.compile_model(path, target, out, *ALL_ON_NPU, *flags)
    assert (report["npu_calls"], report["cpu_ops"]) == (1, 0)
    assert_proven(out)
    assert_same(cli.run(out / "model.tflite", steps, "--keep-state", "--shuffle", 1), expected)
    return report
