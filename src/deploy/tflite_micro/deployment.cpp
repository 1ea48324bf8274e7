#include "deploy/tflite_micro/deployment.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "deploy/tflite_micro/c_files.hpp"
#include "deploy/tflite_micro/legalise.hpp"
#include "deploy/tflite_micro/micro.hpp"
#include "deploy/tflite_micro/micro_memory.hpp"
#include "formats/tflite/micro_rounding.hpp"
#include "formats/tflite/reader.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/nested.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/scatter.hpp"
#include "npu/timing/host.hpp"

namespace tg::tflite {
namespace {

class FileDeployment final : public Deployment {
 public:
  explicit FileDeployment(Runtime runtime)
      : Deployment({.model_file = "model.tflite",
                    .has_sources = runtime == Runtime::Micro,
                    .interpreter = runtime == Runtime::Micro ? "TFLite Micro" : "",
                    .interpreter_hedge = "an estimated ",
                    .arena_alignment = kArenaAlignment,
                    .overlays_fast_scratch = true,
                    .keeps_arena = runtime == Runtime::Micro,
                    .widens_halves = true}),
        runtime_(runtime) {}

  std::vector<legalise::Applied> legalise(Graph& graph, const Target& target,
                                          const HostOptions& options) const override {
    if (target.fast_constants && runtime_ != Runtime::Micro)
      unsupported("this runtime keeps all weights in one memory; remove placement.fast_constants");
    return legalise::legalise_for_host(graph, target, runtime_, options);
  }

  std::vector<std::string> obstacles(const Graph& board,
                                     std::span<const std::string> own_kernels) const override {
    const bool calls_npu = has_npu_calls(board);
    std::vector<std::string> lines;
    for (const auto& [layer, kernel, reason, is_delegates] :
         beyond(host_obstacles(board, runtime_), own_kernels)) {
      // A file without NPU calls needs no delegate.
      if (is_delegates && !calls_npu) continue;
      std::string line = fmt::format(
          "layer {}: {}. Replace the layer, or cut it off with --outputs if it comes last",
          quote(layer), reason);
      if (!kernel.empty())
        line += "; if the firmware has a kernel for it, give --own-kernel " + kernel;
      if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
    }
    return lines;
  }

  void expand(Graph& graph) const override { tflite::expand(graph); }

  std::optional<double> host_cycles(const Graph& board, const Node& node,
                                    const Target& target) const override {
    // Its indices have not been made safe for the host, which takes no negative ones.
    if ((node.as<ops::Gather>() || node.as<ops::Scatter>()) &&
        !board.values[node.inputs[1]].is_constant())
      return std::nullopt;
    Graph alone = node_alone(node, [&](ValueId id) -> const Value& { return board.values[id]; });
    if (with_micro_arithmetic(board, node) || !host_obstacles(alone, runtime_).empty())
      return std::nullopt;
    expand(alone);
    double cycles = 0;
    for (const Node& part : alone.nodes) cycles += timing::host_cost(alone, part, target).cycles;
    return cycles;
  }

  std::vector<std::string> kernels(const Graph& board) const override {
    std::vector<std::string> names;
    for (const MicroOperator& needed : micro_operators(board)) names.push_back(needed.name);
    return names;
  }
  Bytes write_model(const Graph& board) const override {
    if (has_interpreter() || has_npu_calls(board)) return write(board);
    // A memory plan would mark the file as one for TFLite Micro, whose arithmetic differs.
    Graph plain = board;
    for (Value& value : plain.values) value.arena_offset.reset();
    return write(std::move(plain));
  }
  Graph read_model(ByteSpan file) const override { return read(file); }
  std::vector<OutputFile> sources(const FirmwareSources& from) const override {
    return runtime_ == Runtime::Micro ? firmware_files(from) : std::vector<OutputFile>();
  }

  int64_t stored_bytes(Graph board) const override { return std::ssize(write(std::move(board))); }
  int64_t interpreter_bytes(const Graph& board) const override {
    return has_interpreter() ? tflite::interpreter_bytes(board) : 0;
  }

 private:
  Runtime runtime_;
};

}  // namespace

const Deployment& micro_deployment() {
  static const FileDeployment kMicro(Runtime::Micro);
  return kMicro;
}

const Deployment& nxp_deployment() {
  static const FileDeployment kNxp(Runtime::NxpDelegate);
  return kNxp;
}

}  // namespace tg::tflite
