"""ExecuTorch's own flow, runtime and deserialiser."""

import json
import struct

import executorch.kernels.quantized  # noqa: F401
import torch
from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir._serialize import _deserialize_pte_binary
from executorch.runtime import Runtime
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import cli


def quantised(module, spec, *inputs):
    quantizer = EthosUQuantizer(spec).set_global(get_symmetric_quantization_config())
    prepared = prepare_pt2e(
        torch.export.export(module.eval(), inputs).module(check_guards=False), quantizer
    )
    prepared(*inputs)
    return convert_pt2e(prepared)


def lowered(path, module, inputs, *partitioners):
    edge = to_edge_transform_and_lower(
        torch.export.export(module, inputs),
        partitioner=list(partitioners),
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    path.write_bytes(edge.to_executorch().buffer)
    return path


def run_here(path, *inputs):
    names = [port["name"] for port in json.loads(cli.call("inspect", path, "--json"))["inputs"]]
    return cli.run(path, {name: x.numpy() for name, x in zip(names, inputs, strict=True)})


def run_in_executorch(path, *inputs):
    program = Runtime.get().load_program(path)
    return [result.clone() for result in program.load_method("forward").execute(inputs)]


def deserialised(path):
    """The method, and the blocks of each of its delegates as pairs of a name and data."""
    program = _deserialize_pte_binary(path.read_bytes()).program
    (method,) = program.execution_plan
    streams = []
    for delegate in method.delegates:
        assert delegate.id == "EthosUBackend"
        blob, blocks = program.backend_delegate_data[delegate.processed.index].data, []
        while blob:
            name, size, spare = struct.unpack_from("<16sI12s", blob)
            assert not any(spare) and len(blob) % 16 == 0
            blocks.append((name.rstrip(b"\0").decode(), blob[32 : 32 + size]))
            blob = blob[32 + -size // 16 * -16 :]
        streams.append(blocks)
    return method, streams
