"""What onnxruntime-genai's model builder writes, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
import tensorglass
from onnxruntime_genai.models import builder
from tiny_models import decibels, save, some_tokens

# Inputs that are rounded to 8 bits may fall on either side of a tie.
FORMS = {
    "float": ("fp32", [], 80),
    "int4": ("int4", [], 30),
    "unrounded": ("int4", ["accuracy_level=0", "block_size=16"], 80),
    "asymmetric": ("int4", ["accuracy_level=0", "is_symmetric=false"], 80),
}


@pytest.fixture(scope="module", params=FORMS)
def export(request, tmp_path_factory):
    precision, options, floor = FORMS[request.param]
    root = tmp_path_factory.mktemp("export")
    # With zero points, the builder makes a wrong model of an embedding that is also the head.
    is_tied = request.param != "asymmetric"
    source = str(save(root / "source", "llama", tie_word_embeddings=is_tied)[0])
    folder, cache = str(root / "onnx"), str(root / "cache")
    parsed = builder.parse_extra_options(None, source, folder, precision, "cpu", cache, options)
    builder.create_model(None, source, folder, precision, "cpu", cache, **parsed)
    return root / "onnx", floor


def steps(session, tokens, first):
    """Runs a prompt of `first` tokens and then one token at a time. Gives each step's outputs."""
    names = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    pasts, results = [np.zeros((len(tokens), 2, 0, 16), np.float32)] * len(names), []
    for start, end in zip(
        [0, *range(first, tokens.shape[1])], range(first, tokens.shape[1] + 1), strict=True
    ):
        feed = {
            "input_ids": tokens[:, start:end].copy(),
            "attention_mask": np.ones_like(tokens[:, :end]),
        }
        results.append(session.run(None, feed | dict(zip(names, pasts, strict=True))))
        pasts = results[-1][1:]
    return results


def test_generate_gives_onnx_runtimes_logits(export):
    folder, floor = export
    tokens = some_tokens(130)
    theirs = steps(onnxruntime.InferenceSession(folder / "model.onnx"), np.array([tokens]), 130)
    ours = tensorglass.LanguageModel(folder)
    # The cache is of float16.
    assert decibels(theirs[0][0][0], ours.logits(tokens)) > min(floor, 55)
    ours.generate("the cat sat", max_tokens=8)
    all_tokens = ours.encode("the cat sat") + ours.generation.tokens
    assert ours.logits(all_tokens)[-9:-1].argmax(1).tolist() == ours.generation.tokens


def test_a_session_passes_the_cache_as_onnx_runtime_does(export):
    path, floor = export[0] / "model.onnx", export[1]
    tokens = np.array(some_tokens(16)).reshape(2, 8)
    empty = {
        f"past_key_values.{i}.{kind}": (2, 2, 0, 16) for i in (0, 1) for kind in ("key", "value")
    }
    ours = tensorglass.Session(path, shapes=empty)
    assert ours.get_inputs()[0].open_axes == ["batch_size", "sequence_length"]
    pairs = zip(
        steps(onnxruntime.InferenceSession(path), tokens, 5), steps(ours, tokens, 5), strict=True
    )
    for wanted, found in pairs:
        assert min(map(decibels, wanted, found)) > floor
