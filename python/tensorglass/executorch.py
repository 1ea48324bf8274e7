"""Puts the Tensorglass compiler in Vela's place within ExecuTorch's own flow.

Import `EthosUPartitioner` from here, and not from `executorch.backends.arm.ethosu`. The quantiser,
the compile spec and the runtime stay ExecuTorch's. Only this module of the package needs torch.
"""

import copy
import hashlib
import importlib.resources
import itertools
import logging
import pathlib
import struct
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import torch
from executorch.backends.arm import ethosu
from executorch.backends.arm.constants import DQ_OPS, Q_OPS
from executorch.backends.arm.tosa import TosaSpecification
from executorch.backends.arm.tosa.backend import TOSABackend
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.backend_details import PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.passes.operator_support import OperatorSupportBase, create_op_support

from .commands import import_target
from .errors import BadInputError, UnsupportedError
from .model import CompiledModel, Model
from .options import Options
from .results import Summary

__all__ = ["EthosUPartitioner"]

# ExecuTorch keeps Vela's limits in the extension "u55", so this leaves that out.
_TOSA_SPEC = "TOSA-1.0+INT+int16+int4"
# The key of the compile spec that marks a partition as ours. Its value is the partitioner's number.
_SPEC_KEY = "tensorglass.partitioner"
_numbers = itertools.count()
_partitioners: "weakref.WeakValueDictionary[bytes, EthosUPartitioner]" = (
    weakref.WeakValueDictionary()
)


class EthosUPartitioner(Partitioner):
    """Delegates all that Tensorglass can run on the NPU, and compiles it.

    It takes what ExecuTorch's class of this name does, and the options of `tensorglass.compile`.
    Without a `target`, the board is the one that the compile spec names in Vela's configuration
    file. `sram` and `arena` apply to each delegate by itself.

    Attributes:
        summaries: The layers, the memory and the cycles of each delegate so far. On a board with a
            dedicated SRAM, the firmware's fast scratch needs the largest `memory.sram_bytes`.
        declined: Why a node stays on the CPU although TOSA can express it, by its name.
    """

    def __init__(
        self,
        compile_spec: ethosu.EthosUCompileSpec,
        additional_checks: Sequence[OperatorSupportBase] | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__()
        self.summaries: list[Summary] = []
        self.declined: dict[str, str] = {}
        self._checks = list(additional_checks or ())
        self._options: Options = {"on_npu": "all", **options, "runtime": "executorch"}
        self._target_text = None if "target" in options else _target_text(compile_spec)
        self._spec = copy.copy(compile_spec)
        self._spec.tosa_spec = TosaSpecification.create_from_string(_TOSA_SPEC)
        number = str(next(_numbers)).encode()
        _partitioners[number] = self
        backend, specs = ethosu.EthosUPartitioner(compile_spec).delegation_spec
        self.delegation_spec = DelegationSpec(backend, [*specs, CompileSpec(_SPEC_KEY, number)])
        self._weights: dict[str, torch.Tensor] = {}
        self._compiled: dict[bytes, CompiledModel] = {}

    def transform_for_pre_decomposition(self, program: ExportedProgram) -> ExportedProgram:
        return self._tagger().transform_for_pre_decomposition(program)

    def ops_to_not_decompose(self, program: ExportedProgram) -> Any:
        # `partition` is shown fake weights, and trials need the real ones.
        self._weights |= program.state_dict
        return self._tagger().ops_to_not_decompose(program)

    def partition(self, program: ExportedProgram) -> PartitionResult:
        declined: dict[str, str] = {}
        if program.state_dict.keys() <= self._weights.keys():
            trial = copy.copy(program)
            trial._state_dict = {name: self._weights[name] for name in program.state_dict}
            layers = _layers(program)
            declined = self._decline(trial, layers, set().union(*layers))
        self.declined |= declined
        for name, reason in declined.items():
            logging.getLogger("tensorglass").info("%s stays on the CPU: %s", name, reason)
        return self._tagger(set(declined)).partition(program)

    def _tagger(self, without: set[str] | None = None) -> Any:
        """ExecuTorch's partitioner for all of TOSA but these nodes, tagging for our compiler."""

        def allows(_: Mapping[str, torch.nn.Module], node: Node) -> bool:
            return node.name not in (without or ())

        tagger = ethosu.EthosUPartitioner(self._spec, [*self._checks, create_op_support(allows)])
        tagger.delegation_spec = self.delegation_spec
        return tagger

    def _decline(
        self, program: ExportedProgram, layers: list[set[str]], nodes: set[str]
    ) -> dict[str, str]:
        """Finds by bisection those of `layers` that do not compile wholly onto the NPU."""
        count = len(self.summaries)
        try:
            to_backend(program, self._tagger(nodes.difference(*layers)))
            return {}
        except UnsupportedError as error:
            if len(layers) <= 1:
                return {name: str(error) for layer in layers for name in layer}
        finally:
            del self.summaries[count:]
        half = len(layers) // 2
        first = self._decline(program, layers[:half], nodes)
        return first | self._decline(program, layers[half:], nodes)

    def _compile(self, partition: ExportedProgram) -> bytes:
        tosa_spec = TOSABackend.filter_tosa_compile_specs(self._spec)
        specs = TOSAPartitioner(tosa_spec).delegation_spec.compile_specs
        tosa = bytes(TOSABackend.preprocess(partition, specs).processed_bytes)
        key = hashlib.sha256(tosa).digest()
        if key not in self._compiled:
            with tempfile.TemporaryDirectory() as folder:
                options = self._options.copy()
                if self._target_text is not None:
                    path = pathlib.Path(folder, f"{self._spec.target}.toml")
                    path.write_text(self._target_text)
                    options["target"] = str(path)
                self._compiled[key] = Model(tosa).compile(**options)
        blob = _sole_delegate(self._compiled[key])
        self.summaries.append(self._compiled[key].summary)
        return blob


def _target_text(compile_spec: ethosu.EthosUCompileSpec) -> str:
    """The target file for the system and the memory mode that Vela would have been given."""
    flags = dict(flag.partition("=")[::2] for flag in compile_spec.compiler_flags)
    ini = pathlib.Path(flags["--config"])
    if not ini.exists():
        try:
            ini = pathlib.Path(str(importlib.resources.files("ethosu") / "config_files"), ini)
        except ModuleNotFoundError:
            raise BadInputError(f"{ini} comes with Vela; install that, or give a target") from None
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "target.toml")
        import_target(
            ini,
            path,
            accelerator=flags["--accelerator-config"],
            system_config=flags["--system-config"],
            memory_mode=flags["--memory-mode"],
        )
        return path.read_text()


def _layers(program: ExportedProgram) -> list[set[str]]:
    """The names of the nodes between quantised tensors, such as a convolution with its ReLU."""
    layer_of: dict[Node, set[Node]] = {}
    for node in program.graph.nodes:
        if node.op == "call_function" and node.target not in (*Q_OPS, *DQ_OPS):
            layer = {node}.union(*(layer_of.get(source, ()) for source in node.all_input_nodes))
            layer_of |= dict.fromkeys(layer, layer)
    distinct = {id(layer): layer for layer in layer_of.values()}
    return [{node.name for node in layer} for layer in distinct.values()]


def _sole_delegate(compiled: CompiledModel) -> bytes:
    """The blob of the delegate that is all of a compiled model."""
    summary, file = compiled.summary, compiled.files["model.pte"]
    for layer in summary.layers:
        if layer.place != "npu":
            raise UnsupportedError(f"its {layer.op} cannot run on the NPU: {layer.reason}")
    # Such a file has no other segment, and its extended header says where the segments start.
    blob = file[struct.unpack_from("<Q", file, 24)[0] :]

    def count_in(block: bytes) -> int:
        count: int = struct.unpack_from("<I", blob, blob.rindex(block.ljust(16, b"\0")) + 32)[0]
        return count

    ports = (len(summary.inputs), len(summary.outputs))
    if summary.npu_calls != 1 or (count_in(b"inputs"), count_in(b"outputs")) != ports:
        raise UnsupportedError("it ignores an input, or gives one tensor twice")
    return blob


_preprocess_with_vela = ethosu.EthosUBackend.preprocess


def _preprocess(partition: ExportedProgram, specs: list[CompileSpec]) -> PreprocessResult:
    for spec in specs:
        if spec.key == _SPEC_KEY:
            return PreprocessResult(_partitioners[spec.value]._compile(partition))
    return _preprocess_with_vela(partition, specs)


# ExecuTorch finds a back end by its class's name, which is also the name that the runtime looks up.
# So a second class cannot stand beside Arm's, whose entry point we share instead.
ethosu.EthosUBackend.preprocess = staticmethod(_preprocess)
