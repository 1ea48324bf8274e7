"""Compiles trained models for edge NPUs, and simulates the result bit for bit.

Each command of the `tensorglass` program is a function here, and `Session` runs a model many
times. docs/guides/python.md is the guide.
"""

from . import _core, results
from .commands import (
    assemble,
    bench,
    compile,
    diagnose,
    disassemble,
    fit,
    import_target,
    inspect,
    optimize,
    profile,
    qualify,
    quantize,
    run,
    targets,
)
from .comparing import compare, study
from .errors import (
    BadInputError,
    Error,
    InternalError,
    NotMetError,
    UnfinishedError,
    UnsupportedError,
)
from .hosts import add_provider, delegate_path, load_delegate, provider_path
from .language import LanguageModel, generate
from .model import CompiledModel, Model
from .options import CustomMetric, CustomOperator, Options
from .report import Report
from .results import Layer, Memory, Summary, TensorInfo
from .session import Cancellation, Device, Inference, Policy, Session, Switch

__version__: str = _core.version()

__all__ = [
    "BadInputError",
    "Cancellation",
    "CompiledModel",
    "CustomMetric",
    "CustomOperator",
    "Device",
    "Error",
    "Inference",
    "InternalError",
    "LanguageModel",
    "Layer",
    "Memory",
    "Model",
    "NotMetError",
    "Options",
    "Policy",
    "Report",
    "Session",
    "Summary",
    "Switch",
    "TensorInfo",
    "UnfinishedError",
    "UnsupportedError",
    "add_provider",
    "assemble",
    "bench",
    "compare",
    "compile",
    "delegate_path",
    "diagnose",
    "disassemble",
    "fit",
    "generate",
    "import_target",
    "inspect",
    "load_delegate",
    "optimize",
    "profile",
    "provider_path",
    "qualify",
    "quantize",
    "results",
    "run",
    "study",
    "targets",
]
