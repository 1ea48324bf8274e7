import torch  # noqa: F401  It needs a later C++ library than the extension would load.

# isort: split
import checkout  # noqa: F401
import pytest
import tiny_models


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The folder of a small seeded Llama, and the model."""
    return tiny_models.save(tmp_path_factory.mktemp("llama"), "llama")
