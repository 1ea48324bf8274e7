#include "deploy/c/deployment.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "deploy/c/sources.hpp"
#include "deploy/c_text.hpp"
#include "formats/tflite/micro_rounding.hpp"
#include "graph/nested.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/widen_halves.hpp"
#include "passes/decompose.hpp"
#include "target/constraints.hpp"

namespace tg::c {
namespace {

constexpr legalise::Rule kTabulatedGates = {"Lstm", "with TFLite Micro's sigmoid and tanh", false,
                                            false, nullptr};

class SourceDeployment final : public Deployment {
 public:
  explicit SourceDeployment(bool is_planned)
      : Deployment({.has_sources = true,
                    .interpreter = "the C code",
                    .arena_alignment = kCacheLineBytes,
                    .widens_halves = true}),
        is_planned_(is_planned) {}

  /// The kernels have the reference's arithmetic, so no result changes unless the user allows it.
  std::vector<legalise::Applied> legalise(Graph& graph, const Target& target,
                                          const HostOptions& options) const override {
    passes::decompose(graph);
    std::vector<legalise::Applied> applied;
    if (!options.approximates_lstms) return applied;
    change_each_graph(graph, [&](Graph& part) {
      for (Node& node : part.nodes) {
        if (!node.as<ops::Lstm>() || npu_obstacle(part, node, *target.npu)) continue;
        if (auto op = tflite::with_micro_arithmetic(part, node)) node.op = std::move(op);
        applied.push_back({node.layer(), &kTabulatedGates});
      }
    });
    return applied;
  }

  std::vector<std::string> obstacles(const Graph& board,
                                     std::span<const std::string>) const override {
    return translated(board).obstacles;
  }

  void expand(Graph& graph) const override { change_each_graph(graph, widen_halves); }

  std::vector<OutputFile> sources(const FirmwareSources& from) const override {
    if ((upper_case(from.prefix) + '_').starts_with("TG_"))
      bad_input("the prefix {} is that of the kernels; choose another", quote(from.prefix));
    const Translation code = translate(from.board, is_planned_, upper_case(from.prefix));
    if (code.unit.work_bytes() + code.tensor_bytes + code.unit.state_bytes() > INT32_MAX)
      unsupported("its arena would be over 2 GiB, which the C code cannot address");
    return source_files(from, code);
  }

  int64_t stored_bytes(Graph board) const override {
    return translated(std::move(board)).unit.stored_bytes();
  }

  int64_t interpreter_bytes(const Graph& board) const override {
    const Translation code = translated(board);
    return code.unit.work_bytes() + code.unit.state_bytes();
  }

 private:
  Translation translated(Graph board) const {
    expand(board);
    return translate(board, is_planned_);
  }

  bool is_planned_;
};

}  // namespace

const Deployment& npu_deployment() {
  static const SourceDeployment kPlanned(true);
  return kPlanned;
}

const Deployment& cpu_deployment() {
  static const SourceDeployment kAlone(false);
  return kAlone;
}

}  // namespace tg::c
