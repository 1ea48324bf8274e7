#include "quant/methods/roles.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/unary.hpp"
#include "graph/taps.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

using namespace ops;

bool is_binary(const Node& node, Binary::Kind kind) {
  return node.as<Binary>() && node.as<Binary>()->kind == kind;
}

bool is_move(const Graph& graph, const Node& node) {
  const Treatment treatment = treatment_of(graph, node);
  return treatment == Treatment::Moving || treatment == Treatment::Alias;
}

bool is_elementwise_or_move(const Graph& graph, const Node& node) {
  return node.as<Binary>() || node.as<Unary>() || node.as<Clamp>() || node.as<Select>() ||
         is_move(graph, node);
}

bool is_wide_integer(const TensorType& type) {
  return !type.quant && !is_float(type.dtype) && byte_width(type.dtype) >= 4;
}

bool is_computed_float(const Graph& graph, ValueId id) {
  return is_quantisable(graph.type(id)) && !graph.values[id].is_constant();
}

/// Marks the nodes whose results become indices, unless a layer reads them as a signal too.
void mark_sources_of_indices(const Graph& graph, std::vector<bool>& marks) {
  std::vector<bool> is_index(graph.values.size());
  std::vector<bool> is_signal(graph.values.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (node.outputs.empty()) continue;
    const ValueId result = node.outputs[0];
    const bool passes_on = is_elementwise_or_move(graph, node);
    marks[index] = passes_on && is_index[result] && !is_signal[result];
    const bool casts = node.as<Cast>() && is_wide_integer(graph.type(result));
    for (const ValueId id : node.inputs) {
      if (!is_computed_float(graph, id)) continue;
      if (casts || marks[index]) is_index[id] = true;
      if (has_weights(node)) is_signal[id] = true;
    }
  }
}

class NormalisationFinder {
 public:
  explicit NormalisationFinder(const Graph& graph) : graph_(graph), uses_(graph) {}

  /// The one that the node is, or whose squares it adds up.
  std::optional<Normalisation> around(int sum) {
    if (graph_.nodes[sum].as<Normalise>()) return Normalisation{graph_.nodes[sum].inputs[0], {sum}};
    if (!adds_up(graph_.nodes[sum])) return std::nullopt;
    members_ = {sum};
    const std::optional<int> square = maker_of(graph_.nodes[sum].inputs[0]);
    if (!square || !is_square(graph_.nodes[*square])) return std::nullopt;
    members_.insert(*square);
    input_ = graph_.nodes[*square].inputs[0];
    if (!follow_to_product(sum)) return std::nullopt;
    const std::optional<int> centring = maker_of(input_);
    if (centring && is_binary(graph_.nodes[*centring], Binary::Kind::Sub) &&
        is_statistic(graph_.nodes[*centring].inputs[1])) {
      members_.insert(*centring);
      input_ = graph_.nodes[*centring].inputs[0];
    }
    add_other_statistics();
    return Normalisation{input_, {members_.begin(), members_.end()}};
  }

 private:
  static constexpr size_t kMostMembers = 32;

  static bool adds_up(const Node& node) {
    if (const auto* op = node.as<Reduce>())
      return op->kind == Reduce::Kind::Sum || op->kind == Reduce::Kind::Mean;
    return node.as<Pool>() && node.as<Pool>()->kind == Pool::Kind::Average;
  }

  bool is_square(const Node& node) const {
    return (is_binary(node, Binary::Kind::Mul) && node.inputs[0] == node.inputs[1]) ||
           is_binary(node, Binary::Kind::SquaredDifference) ||
           (is_binary(node, Binary::Kind::Pow) && has_form_in(graph_, node, DType::I8));
  }

  static bool is_root(const Node& node) {
    const auto* op = node.as<Unary>();
    return op ? op->kind == Unary::Kind::Sqrt || op->kind == Unary::Kind::Rsqrt
              : is_binary(node, Binary::Kind::Pow);
  }

  bool is_statistic(ValueId id) const {
    return is_computed_float(graph_, id) &&
           graph_.type(id).elements() < graph_.type(input_).elements();
  }

  /// The node that computes the numbers. The moves between become members.
  std::optional<int> maker_of(ValueId id) {
    while (uses_.producer[id] != Uses::kNoProducer && members_.size() < kMostMembers) {
      const Node& node = graph_.nodes[uses_.producer[id]];
      if (!is_move(graph_, node) || node.inputs.size() != 1) return uses_.producer[id];
      members_.insert(uses_.producer[id]);
      id = node.inputs[0];
    }
    return std::nullopt;
  }

  /// Whether the sum passes a root, and then scales a tensor of the input's size.
  bool follow_to_product(int sum) {
    bool is_found = false;
    std::vector<std::pair<ValueId, bool>> pending{{graph_.nodes[sum].outputs[0], false}};
    while (!pending.empty() && members_.size() < kMostMembers) {
      const auto [id, is_past_root] = pending.back();
      pending.pop_back();
      for (const int reader : uses_.readers[id]) {
        const Node& node = graph_.nodes[reader];
        if (!is_elementwise_or_move(graph_, node)) continue;
        const auto is_whole = [&](ValueId other) {
          return other != id && is_computed_float(graph_, other) && !is_statistic(other);
        };
        if (std::ranges::none_of(node.inputs, is_whole)) {
          if (members_.insert(reader).second)
            pending.emplace_back(node.outputs[0], is_past_root || is_root(node));
        } else if (is_past_root &&
                   (is_binary(node, Binary::Kind::Mul) || is_binary(node, Binary::Kind::Div))) {
          members_.insert(reader);
          is_found = true;
        }
      }
    }
    return is_found;
  }

  /// Adds the mean, for one, and its square where the variance is a difference.
  void add_other_statistics() {
    std::vector<int> pending(members_.begin(), members_.end());
    while (!pending.empty() && members_.size() < kMostMembers) {
      const Node& member = graph_.nodes[pending.back()];
      pending.pop_back();
      for (const ValueId id : member.inputs) {
        const int producer = uses_.producer[id];
        if (!is_statistic(id) || producer == Uses::kNoProducer) continue;
        const Node& node = graph_.nodes[producer];
        if ((adds_up(node) || is_elementwise_or_move(graph_, node)) &&
            members_.insert(producer).second)
          pending.push_back(producer);
      }
    }
  }

  const Graph& graph_;
  Uses uses_;
  // These members describe the normalisation in hand.
  std::set<int> members_;
  ValueId input_ = 0;
};

}  // namespace

std::vector<bool> find_index_arithmetic(const Graph& graph) {
  std::vector<bool> marks(graph.nodes.size());
  mark_sources_of_indices(graph, marks);
  // Flags are 0 or 1, which any encoding holds. It takes a sum to make a count of them.
  enum class Holds : uint8_t { Signal, Flags, Indices };
  std::vector<Holds> holds(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.inputs.empty() || node.outputs.empty()) continue;
    Holds& result = holds[node.outputs[0]];
    if (const TensorType& from = graph.type(node.inputs[0]); node.as<Cast>()) {
      result = is_wide_integer(from)       ? Holds::Indices
               : from.dtype == DType::Bool ? Holds::Flags
                                           : holds[node.inputs[0]];
      continue;
    }
    const bool sums = node.as<Reduce>() || node.as<CumulativeSum>();
    if (!sums && !is_elementwise_or_move(graph, node)) continue;
    bool reads_signal = false;
    for (const ValueId id : node.inputs) {
      if (!is_computed_float(graph, id)) continue;
      reads_signal |= holds[id] == Holds::Signal;
      result = std::max(result, holds[id]);
    }
    if (reads_signal) result = Holds::Signal;
    if (marks[index] || (sums && result == Holds::Flags)) result = Holds::Indices;
    marks[index] = result == Holds::Indices;
  }
  return marks;
}

std::vector<Normalisation> find_normalisations(const Graph& graph) {
  std::map<std::string, std::vector<int>> by_layer;
  for (int index = 0; index < std::ssize(graph.nodes); ++index)
    by_layer[graph.nodes[index].layer()].push_back(index);
  std::vector<Normalisation> all;
  NormalisationFinder finder(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    std::optional<Normalisation> found = finder.around(index);
    if (!found) continue;
    // Where it was one layer of the model, that layer's scale and shift belong to it.
    const std::string& layer = graph.nodes[index].layer();
    const int last = found->nodes.back();
    if (graph.nodes[last].layer() == layer) {
      std::ranges::copy_if(by_layer[layer], std::back_inserter(found->nodes),
                           [&](int node) { return node > last; });
    }
    all.push_back(std::move(*found));
  }
  return all;
}

}  // namespace tg::quant
