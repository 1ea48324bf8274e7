#include "qualify/numerics.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/prune/prune.hpp"
#include "devices/simulated/executor.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "runtime/npu_call.hpp"

namespace tg::qualify {
namespace {

/// Whether the dense `tile` of shape `size` is somewhere in `whole`, taken as an image of `frame`.
bool occurs_in(ByteSpan whole, const Extent& frame, ByteSpan tile, const Extent& size) {
  const int64_t width = std::ssize(tile) / size.elements();
  const int64_t run = size.channels * width;
  // The search has a budget, since a nearly constant image could take quadratic time.
  int64_t budget = 16 * frame.elements();
  const auto is_at = [&](int64_t y, int64_t x, int64_t channel) {
    for (int64_t pixel = 0; pixel < size.pixels(); ++pixel, --budget) {
      const int64_t place = (y + pixel / size.width) * frame.width + x + pixel % size.width;
      if (std::memcmp(&whole[(place * frame.channels + channel) * width], &tile[pixel * run],
                      run) != 0)
        return false;
    }
    return true;
  };
  for (int64_t y = 0; y + size.height <= frame.height; ++y) {
    for (int64_t x = 0; x + size.width <= frame.width; ++x) {
      for (int64_t channel = 0; channel + size.channels <= frame.channels && budget > 0;
           ++channel) {
        if (is_at(y, x, channel)) return true;
      }
    }
  }
  return false;
}

/// A stream does not say where in a tensor a kernel's stripe lies, so that is searched for.
bool is_part_of(const Tensor& whole, const FeatureMap& map, ByteSpan tile) {
  const Shape& shape = whole.type.shape;
  const int64_t elements = whole.type.elements();
  if (byte_width(map.type) != byte_width(whole.type.dtype) || tile.empty() ||
      map.shape.elements() > elements)
    return false;
  const int64_t channels = shape.empty() ? 1 : shape.back();
  const int64_t width = shape.size() < 2 ? 1 : shape.end()[-2];
  // The kernel may also see the tensor with other rows, or as one run of numbers.
  for (const auto& [its_width, its_channels] : {std::pair(width, channels),
                                                {map.shape.width, channels},
                                                {map.shape.width, map.shape.channels}}) {
    const Extent frame{elements / its_width / its_channels, its_width, its_channels};
    if (occurs_in(whole.bytes(), frame, tile, map.shape)) return true;
  }
  return false;
}

/// Looks for each node's result in what its layer's kernels write.
class LayerFinder {
 public:
  explicit LayerFinder(const Graph& graph)
      : graph_(graph), results_(graph.values.size()), found_(graph.values.size()) {
    const Uses uses(graph);
    for (const Node& node : graph.nodes) {
      if (node.outputs.size() != 1) continue;
      const ValueId id = node.outputs[0];
      by_layer_.emplace(node.layer(), id);
      // A table, or a concatenation's part, may be written by the kernel before it.
      for (const ValueId input : node.inputs) {
        const int producer = uses.producer[input];
        if (producer != Uses::kNoProducer && graph.nodes[producer].layer() != node.layer())
          by_layer_.emplace(graph.nodes[producer].layer(), id);
      }
    }
  }

  void expect(ValueId id, const Tensor& tensor) {
    if (!is_float(tensor.type.dtype))
      results_[id] = Tensor::from_bytes(tensor.type, *tensor.storage);
  }

  void see(const Program& program, const Instruction& kernel, ByteSpan tile) {
    if (kernel.layer == Instruction::kNoLayer) return;
    const FeatureMap map = kernel.kernel()->output.stored();
    for (auto [one, end] = by_layer_.equal_range(program.layers[kernel.layer]); one != end; ++one) {
      const Tensor& whole = results_[one->second];
      if (whole.storage && is_part_of(whole, map, tile))
        found_[one->second] += map.shape.elements();
    }
  }

  /// A layer's result is that of its last node in integers.
  std::map<std::string, bool> verdicts() const {
    std::map<std::string, bool> is_found;
    for (const Node& node : graph_.nodes) {
      if (node.outputs.size() != 1 || is_float(graph_.type(node.outputs[0]).dtype)) continue;
      const ValueId id = node.outputs[0];
      const bool is_whole = found_[id] >= graph_.type(id).elements();
      // A node that only moves data may have no kernel.
      if (is_whole || node.inputs.size() > 1 || !is_found.contains(node.layer()))
        is_found[node.layer()] = is_whole;
    }
    return is_found;
  }

 private:
  const Graph& graph_;
  std::multimap<std::string, ValueId> by_layer_;
  std::vector<Tensor> results_;  ///< These two lists are by value.
  std::vector<int64_t> found_;
};

quant::Difference difference_of(const Tensor& wanted, const Tensor& found) {
  if (wanted.type.shape == found.type.shape) return quant::difference(wanted, found);
  return {std::max(wanted.type.elements(), found.type.elements()), INFINITY, -INFINITY};
}

}  // namespace

Numerics compare_numerically(const Package& package, const Graph& reference,
                             const std::vector<std::vector<Tensor>>& samples, ThreadPool& pool) {
  // Our streams have the inner results of the pruned graph. Outputs are held against the reference.
  const Graph lean = compiler::pruned(reference, package.target);
  LayerFinder finder(reference);
  LayerFinder lean_finder(lean);
  Numerics result;
  const auto watch = [&](const Program& program, const Instruction& kernel, ByteSpan tile) {
    if (result.samples > 0) return;
    finder.see(program, kernel, tile);
    lean_finder.see(program, kernel, tile);
  };
  cpu::Executor simulated = make_executor(package, pool, {Checks::BoundsOnly, {}, watch});
  const auto executor_of = [&](const Graph& graph) {
    return cpu::Executor(graph, pool, sim::steps_for(package.target.numbers.arithmetic),
                         cpu::Fusion::Off);
  };
  cpu::Executor plain = executor_of(reference);
  simulated.keep_state(true);
  plain.keep_state(true);
  executor_of(lean).run(samples.at(0),
                        [&](ValueId id, const Tensor& tensor) { lean_finder.expect(id, tensor); });
  for (const ValueId id : package.graph.outputs)
    result.outputs.push_back({package.graph.values[id].name, {.sqnr_db = INFINITY}});
  for (const std::vector<Tensor>& inputs : samples) {
    const std::vector<Tensor> wanted = plain.run(inputs, [&](ValueId id, const Tensor& tensor) {
      if (result.samples == 0) finder.expect(id, tensor);
    });
    const std::vector<Tensor> found = simulated.run(inputs);
    for (size_t i = 0; i < found.size(); ++i) {
      const quant::Difference difference = difference_of(wanted[i], found[i]);
      quant::Difference& worst = result.outputs[i].difference;
      if (difference.elements > 0 && difference.sqnr_db <= worst.sqnr_db) worst = difference;
    }
    ++result.samples;
  }
  result.is_found = finder.verdicts();
  for (const auto& [layer, is_found] : lean_finder.verdicts()) result.is_found[layer] |= is_found;
  return result;
}

}  // namespace tg::qualify
