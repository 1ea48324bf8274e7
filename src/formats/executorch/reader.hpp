#pragma once

#include "formats/model.hpp"

// ExecuTorch's .pte files.
namespace tg::executorch {

/// The deployment that runs such files.
inline constexpr std::string_view kRuntimeName = "executorch";

/// Whether the contents have the identifier of such a file.
bool is_program(ByteSpan contents);

/// Reads the method that `options.signature` names. Each Ethos-U delegate becomes an isolated
/// Delegate node. Only our files state the size of its fast scratch, which is otherwise left empty.
Graph read(ByteSpan contents, const ReadOptions& options = {});

/// For a graph with delegates that read() gave: what the runtime takes for the file beside their
/// scratch memory. Nothing for any other graph.
std::optional<int64_t> stated_method_bytes(const Graph& graph);

/// For a node that quantises floats, an operator that rounds as ExecuTorch's kernel does; else, or
/// if it already does, null. The kernel multiplies by the scale's reciprocal. Only a model with
/// delegates gets that detail, since any other may yet be written for a runtime that divides.
std::shared_ptr<const Op> with_runtime_rounding(const Graph& graph, const Node& node,
                                                bool has_delegates);

}  // namespace tg::executorch
