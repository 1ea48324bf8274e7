#include "cpu/fusion.hpp"

#include <map>

#include "cpu/convolutions.hpp"
#include "cpu/line_functions.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"

namespace tg::cpu {
namespace {

/// Pairing gains nothing for a smaller tensor, which stays in the cache anyway.
constexpr int64_t kLeastPairedBytes = 24 << 10;

class Finder {
 public:
  Finder(const Context& context, const std::vector<Work>& works)
      : context_(context),
        works_(works),
        readers_(context.graph.values.size()),
        is_taken_(works.size()) {
    for (size_t index = 0; index < works.size(); ++index) {
      for (const ValueId id : works[index].inputs) readers_[id].push_back(index);
    }
    for (const ValueId id : context.graph.outputs) readers_[id].insert(readers_[id].end(), 2, 0);
  }

  bool is_taken(size_t index) const { return is_taken_[index]; }

  Chain chain_from(size_t first) {
    Chain chain{{layer_from(first)}};
    std::optional<size_t> next = sole_reader(chain.last());
    if (next && is_pair(works_[first], works_[*next])) {
      chain.layers.push_back(layer_from(*next));
      next = sole_reader(chain.last());
    }
    if (next && joins_channels(works_[*next])) chain.concat = next;
    return chain;
  }

 private:
  std::optional<size_t> sole_reader(size_t index) const {
    const std::vector<size_t>& readers = readers_[works_[index].outputs[0]];
    return readers.size() == 1 && !is_taken_[readers[0]] ? std::optional(readers[0]) : std::nullopt;
  }

  Layer layer_from(size_t first) {
    Layer layer{first};
    is_taken_[first] = true;
    if (works_[first].as<ops::ConvTranspose>()) return layer;
    while (const std::optional<size_t> next = sole_reader(layer.last())) {
      if (!works_in_place(works_[*next], context_.out(works_[layer.last()]))) break;
      layer.epilogue.push_back(*next);
      is_taken_[*next] = true;
    }
    return layer;
  }

  /// The work's other operand must be whole, one number for each channel, or one for all.
  bool works_in_place(const Work& work, const TensorType& results) const {
    if (work.outputs.size() != 1 || context_.out(work).shape != results.shape ||
        byte_width(context_.out(work).dtype) != byte_width(results.dtype)) {
      return false;
    }
    for (const TensorType& in : context_.graph.types(work.inputs)) {
      const int64_t count = in.elements();
      if (count != results.elements() && count != 1 &&
          (count != results.shape.back() || count != in.shape.back()))
        return false;
    }
    return line_function(context_, work).has_value();
  }

  bool is_pair(const Work& first, const Work& second) const {
    const auto* depthwise = first.as<ops::Conv>();
    const auto* pointwise = second.as<ops::Conv>();
    if (!depthwise || !pointwise || !has_convolutions(context_.graph, second)) return false;
    const Shape& weights = context_.in(second, 1).shape;
    return depthwise->groups > 1 && depthwise->groups == context_.out(first).shape[3] &&
           pointwise->window == ops::Window{} && weights[1] * weights[2] == 1 &&
           context_.out(first).bytes() >= kLeastPairedBytes;
  }

  bool joins_channels(const Work& work) const {
    const auto* concat = work.as<ops::Concat>();
    if (!concat || concat->axis != context_.out(work).rank() - 1) return false;
    return std::ranges::all_of(context_.graph.types(work.inputs), [&](const TensorType& in) {
      return in.elements() > 0 && in.same_encoding(context_.out(work));
    });
  }

  const Context& context_;
  const std::vector<Work>& works_;
  /// The readers of each value. A graph output counts as two readers.
  std::vector<std::vector<size_t>> readers_;
  std::vector<bool> is_taken_;
};

}  // namespace

std::vector<Chain> find_chains(const Context& context, const std::vector<Work>& works) {
  Finder finder(context, works);
  std::vector<Chain> chains;
  for (size_t index = 0; index < works.size(); ++index) {
    if (finder.is_taken(index) || !has_convolutions(context.graph, works[index])) continue;
    chains.push_back(context.plan == Fusion::On ? finder.chain_from(index) : Chain{{{index}}});
  }
  return chains;
}

}  // namespace tg::cpu
