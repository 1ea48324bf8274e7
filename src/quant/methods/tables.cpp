#include "quant/methods/tables.hpp"

#include <map>

#include "graph/ops/unary.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

using ops::Unary;

/// A table that is worse than this is no better than 8 bits.
constexpr double kLeastTableDb = 36;

/// A function may be too steep for a table unless it is known to be gentle over its useful range.
bool may_outrun_table(const Node& node) {
  using enum Unary::Kind;
  constexpr Unary::Kind kGentle[] = {Abs,         Neg,       Sigmoid, Tanh, HardSwish,
                                     HardSigmoid, LeakyRelu, Elu,     Gelu, GeluTanh,
                                     Floor,       Ceil,      Round,   Sign, Silu};
  return node.as<Unary>() && std::ranges::count(kGentle, node.as<Unary>()->kind) == 0;
}

/// Against the exact function of the same rounded inputs.
Noise noise_of_table(const Node& node, const Tensor& x, const Encoding& from, const Encoding& to) {
  const Tensor stored = encode(x, from);
  const Tensor looked_up = Tensor::zeros(to.type(x.type.shape));
  node.op->evaluate({&stored, 1}, {&looked_up, 1});
  const Tensor rounded = round_trip(x, from);
  const Tensor exact = Tensor::zeros(rounded.type);
  node.op->evaluate({&rounded, 1}, {&exact, 1});
  return Noise::of(exact, looked_up, Range::held_by(looked_up.type));
}

}  // namespace

std::vector<ValueId> find_beyond_tables(const Graph& graph, const Ranges& wide, Scales scales,
                                        const Samples& samples, const Machine& machine) {
  std::multimap<ValueId, const Node*> by_input;
  for (const Node& node : graph.nodes) {
    if (may_outrun_table(node) && is_quantisable(graph.type(node.inputs[0])))
      by_input.emplace(node.inputs[0], &node);
  }
  if (by_input.empty()) return {};
  std::vector<std::map<ValueId, Noise>> by_lane(kLanes);
  const auto encoding = [&](ValueId id) {
    return activation_encoding(wide[id], DType::I16, scales);
  };
  watch(graph, spread(samples, kLanes), machine, "Checking tables",
        [&](int lane, ValueId id, const Tensor& x) {
          for (auto [entry, end] = by_input.equal_range(id); entry != end; ++entry) {
            const ValueId result = entry->second->outputs[0];
            by_lane[lane][result] +=
                noise_of_table(*entry->second, x, encoding(id), encoding(result));
          }
        });
  std::vector<ValueId> beyond;
  for (const auto& [input, node] : by_input) {
    Noise noise;
    for (std::map<ValueId, Noise>& lane : by_lane) noise += lane[node->outputs[0]];
    if (decibels(noise.ratio()) < kLeastTableDb) beyond.push_back(node->outputs[0]);
  }
  return beyond;
}

}  // namespace tg::quant
