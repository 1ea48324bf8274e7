#include "deploy/executorch/deployment.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/memory/memory_use.hpp"
#include "deploy/c_text.hpp"
#include "formats/executorch/reader.hpp"
#include "formats/executorch/writer.hpp"
#include "graph/nested.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/table.hpp"
#include "graph/ops/unary.hpp"
#include "graph/state.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/arithmetic.hpp"
#include "passes/decompose.hpp"
#include "target/constraints.hpp"

namespace tg::executorch {
namespace {

using legalise::Result;
using legalise::Rule;
using passes::View;

Result activation_from_formula(const View& view, const Node& node, const Limits&) {
  using enum ops::Unary::Kind;
  using enum ops::Binary::Kind;
  const auto* op = node.as<ops::Unary>();
  if (!op || view.type(node.inputs[0]).dtype != DType::F32) return std::nullopt;
  const ValueId x = node.inputs[0];
  passes::Patch patch(view, node);
  const auto hard_sigmoid = [&](double slope, double offset) {
    const ValueId line = passes::add_with_scalar(patch, Mul, x, slope);
    ops::Clamp unit;
    unit.bounds = {0, 1};
    return patch.add_node(unit, {passes::add_with_scalar(patch, Add, line, offset)});
  };
  if (op->kind == HardSigmoid) return patch.yield(hard_sigmoid(op->alpha, op->beta));
  if (op->kind != HardSwish && op->kind != Silu) return std::nullopt;
  const ValueId gate =
      op->kind == Silu ? passes::add_unary(patch, Sigmoid, x) : hard_sigmoid(1.0 / 6, 0.5);
  return patch.yield(passes::add_binary(patch, Mul, x, gate));
}

/// Where a model states its own integer arithmetic, as TOSA does, its scales give no real numbers.
Result in_floats(const View& view, const Node& node, const Limits& limits) {
  const auto is_exact = [&](ValueId id) { return view.type(id).has_exact_scales(); };
  if (node.as<ops::Rescale>() || node.as<ops::RescaledBinary>() || node.as<ops::Table>() ||
      std::ranges::any_of(node.inputs, is_exact))
    return std::nullopt;
  return legalise::real_numbers_as_floats(view, node, limits);
}

// For a node that has no kernel, in the order in which they are tried.
constexpr Rule kPortableRules[] = {
    {"an activation", "from its formula", true, false, activation_from_formula},
    {"quantised arithmetic", "in float32", false, false, in_floats},
    {"a float Normalise", "spelled out as means and elementwise operators", true, false,
     [](const View& view, const Node& node, const Limits&) {
       return passes::normalise_from_reductions(view, node);
     }},
    {"a hybrid layer", "with float32 weights", false, false, legalise::dequantise_weights},
};
constexpr Rule kRoundingRule = {"Convert", "with ExecuTorch's rounding", false, false, nullptr};

constexpr std::string_view kHeader =
    R"(/* Written by `tensorglass compile`: the memory that ExecuTorch needs for model.pte.
 * Align the file and each of these pools to 16 bytes. */
#ifndef {0}_H
#define {0}_H

/* The method allocator, with the planned buffer. */
#define {0}_METHOD_ALLOCATOR_BYTES {1}
/* The temporary allocator, which holds the NPU's scratch memory. */
#define {0}_TEMP_ALLOCATOR_BYTES {2}
/* Unless this is 0, define ethosu_fast_scratch and ethosu_fast_scratch_size for so much SRAM. */
#define {0}_FAST_SCRATCH_BYTES {3}
/* The kernels to link, beside the Ethos-U back end. */
#define {0}_OPERATORS "{4}"

#endif
)";

class ProgramDeployment final : public Deployment {
 public:
  ProgramDeployment()
      : Deployment({.model_file = "model.pte",
                    .has_sources = true,
                    .interpreter = "ExecuTorch",
                    .interpreter_hedge = "at most ",
                    .arena_alignment = 16,
                    .keeps_arena = false,
                    .isolates_calls = true,
                    .converts_ports = true}) {}

  std::vector<legalise::Applied> legalise(Graph& graph, const Target& target,
                                          const HostOptions& options) const override {
    if (target.fast_constants)
      unsupported("ExecuTorch keeps all weights in one memory; remove placement.fast_constants");
    const auto is_on_host = [&](const Graph& within, const Node& node) {
      return takes_state(node) || npu_obstacle(within, node, *target.npu) ||
             std::ranges::find_first_of(node.sources, options.on_cpu) != node.sources.end();
    };
    std::vector<legalise::Applied> applied;
    const auto first_portable_rule = [&](const View& view, const Node& node) -> Result {
      if (options.off_board.contains(node.op) || takes_state(node) || !subgraphs(*node.op).empty())
        return std::nullopt;
      const Graph alone = node_alone(node, [&](ValueId id) -> auto& { return view.value(id); });
      if (!is_on_host(alone, alone.nodes[0]) || write(alone).obstacles.empty()) return std::nullopt;
      for (const Rule& rule : kPortableRules) {
        Result patch = rule.rewrite(view, node, target.npu->limits);
        if (!patch) continue;
        applied.push_back({node.layer(), &rule});
        return patch;
      }
      return std::nullopt;
    };
    const passes::Pass pass{"legalise for ExecuTorch", {TG_REWRITE(first_portable_rule)}};
    passes::decompose(graph);
    passes::run_passes(graph, {&pass, 1});
    const bool has_delegates = !std::ranges::all_of(
        graph.nodes, [&](const Node& node) { return is_on_host(graph, node); });
    for (Node& node : graph.nodes) {
      auto op = with_runtime_rounding(graph, node, has_delegates);
      if (!op) continue;
      node.op = std::move(op);
      applied.push_back({node.layer(), &kRoundingRule});
    }
    return applied;
  }

  std::vector<std::string> obstacles(const Graph& board,
                                     std::span<const std::string>) const override {
    // A file that was read has the kernels that its own writer chose.
    if (stated_method_bytes(board)) return {};
    std::vector<std::string> lines = write(board).obstacles;
    for (std::string& line : lines)
      line += ". Replace the layer, cut it off with --outputs if it comes last, or use --runtime c";
    return lines;
  }

  /// The portable kernels are slow, and have no integer arithmetic.
  std::optional<double> host_cycles(const Graph&, const Node&, const Target&) const override {
    return std::nullopt;
  }

  std::vector<std::string> kernels(const Graph& board) const override {
    return write(board).kernels;
  }

  Bytes write_model(const Graph& board) const override {
    Written written = write(board);
    refuse_if_any("these layers cannot be written to a .pte file", written.obstacles);
    return std::move(written.file);
  }
  Graph read_model(ByteSpan file) const override { return read(file); }

  std::vector<OutputFile> sources(const FirmwareSources& from) const override {
    const Written written = write(from.board);
    const compiler::MemoryUse use = compiler::memory_use(from.board, from.target);
    const int64_t scratch = has_npu_calls(from.board) ? use.arena : 0;
    return {c::sealed_file(
        "model.h",
        fmt::format(kHeader, c::upper_case(from.prefix), written.method_bytes - kLookUpBytes,
                    scratch + kLookUpBytes, use.fast_scratch, join(written.kernels, ",")))};
  }

  int64_t stored_bytes(Graph board) const override { return std::ssize(write(board).file); }

  int64_t interpreter_bytes(const Graph& board) const override {
    if (const std::optional<int64_t> stated = stated_method_bytes(board)) return *stated;
    // Without delegates there is no scratch memory, and the arena stands for the planned tensors.
    int64_t counted = 0;
    for (const Value& value : has_npu_calls(board) ? std::span<const Value>() : board.values) {
      if (value.arena_offset) counted = std::max(counted, *value.arena_offset + value.type.bytes());
    }
    return std::max<int64_t>(write(board).method_bytes - counted, 0);
  }
};

}  // namespace

const Deployment& deployment() {
  static const ProgramDeployment kDeployment;
  return kDeployment;
}

}  // namespace tg::executorch
