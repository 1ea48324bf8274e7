#include "quant/methods/safeguards.hpp"

#include <cmath>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/unary.hpp"
#include "graph/taps.hpp"
#include "quant/calibrate/useful.hpp"
#include "quant/methods/roles.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

using namespace ops;

/// Half of the largest float16, since other inputs give larger numbers than the samples did.
constexpr float kLargestHalf = 32752;
constexpr float kLeastNormalHalf = 0x1p-14F;
/// A part that is this much narrower than its tensor has three of its 8 bits left.
constexpr float kCrushed = 32;
constexpr float kCrushedIn16Bits = 1024;  ///< Five are left.
/// At an output the cure costs little, so it starts sooner.
constexpr float kCrushedAtEnd = 8;
constexpr int kMostNotesPerReason = 3;

float width_of(const Observed& seen) { return seen.range().with_zero().width(); }

/// The share of the channels that are `times` narrower than their tensor, but not empty.
double crushed_share(const Observed& seen, float times) {
  const auto is_crushed = [&, whole = width_of(seen)](const Channel& channel) {
    return channel.range.width() > 0 && channel.range.with_zero().width() * times < whole;
  };
  return static_cast<double>(std::ranges::count_if(seen.channels, is_crushed)) /
         static_cast<double>(std::max<size_t>(seen.channels.size(), 1));
}

bool has_crushed_channels(const Observed& seen) { return crushed_share(seen, kCrushed) >= 0.1; }

bool only_moves(const Graph& graph, const Node& node) {
  const Treatment treatment = treatment_of(graph, node);
  return treatment == Treatment::Moving || treatment == Treatment::Alias;
}

bool strains_float16(const Graph& graph, const Node& node, const Statistics& statistics) {
  const auto peak_of = [&](ValueId id) {
    float peak = statistics[id].extent().peak();
    if (!graph.values[id].is_constant() || !is_quantisable(graph.type(id))) return peak;
    for (const float number : Reals(graph.values[id].constant()))
      peak = std::max(peak, std::abs(number));
    return peak;
  };
  const auto is_out_of_reach = [&](ValueId id) {
    const float peak = peak_of(id);
    return peak > kLargestHalf || (peak > 0 && peak < kLeastNormalHalf && !has_weights(node));
  };
  if (std::ranges::any_of(node.inputs, is_out_of_reach) ||
      std::ranges::any_of(node.outputs, is_out_of_reach))
    return true;
  // A LayerNorm and a mean hold larger numbers inside than they give.
  if (node.as<LayerNorm>()) return width_of(statistics[node.inputs[0]]) > std::sqrt(kLargestHalf);
  if (!node.as<Reduce>() || node.as<Reduce>()->kind != Reduce::Kind::Mean) return false;
  const int64_t results = std::max<int64_t>(graph.type(node.outputs[0]).elements(), 1);
  const int64_t terms = graph.type(node.inputs[0]).elements() / results;
  return peak_of(node.outputs[0]) * static_cast<float>(terms) > kLargestHalf;
}

/// For a node of a normalisation. One scale must give even its least sum of squares some steps, and
/// a Normalise only approximates a guard beside its root.
bool strains_int16(const Graph& graph, const Node& node, const Statistics& statistics) {
  constexpr float kMostSpread = 1024;
  constexpr double kLargestGuardShare = 0.01;
  if (const auto* norm = node.as<Normalise>()) {
    double power = 0;
    for (const Channel& channel : statistics[node.inputs[0]].channels)
      power = std::max(power, norm->centres ? channel.variance() : channel.mean_square);
    return norm->root_offset + norm->least_root > kLargestGuardShare * std::sqrt(power);
  }
  const auto* unary = node.as<Unary>();
  if (!unary || (unary->kind != Unary::Kind::Sqrt && unary->kind != Unary::Kind::Rsqrt) ||
      graph.values[node.inputs[0]].is_constant())
    return false;
  const Range powers = statistics[node.inputs[0]].range();
  return powers.min * kMostSpread < powers.max;
}

/// Whether moves lead from `id` to a Slice that takes a crushed part out again.
bool is_taken_apart(const Graph& graph, const Uses& uses, const Statistics& statistics,
                    ValueId id) {
  constexpr size_t kMostMoves = 64;
  std::vector<ValueId> reached{id};
  for (size_t i = 0; i < std::min(reached.size(), kMostMoves); ++i) {
    for (const int reader : uses.readers[reached[i]]) {
      const Node& node = graph.nodes[reader];
      if (!only_moves(graph, node)) continue;
      const float width = width_of(statistics[reached.emplace_back(node.outputs[0])]);
      if (node.as<Slice>() && width > 0 && width * kCrushed < width_of(statistics[id])) return true;
    }
  }
  return false;
}

}  // namespace

Precision Safeguards::of(const Node& node) const {
  const auto found = node.outputs.empty() ? least_.end() : least_.find(node.outputs[0]);
  return found == least_.end() ? Precision::Int8 : found->second;
}

void Safeguards::raise(const Node& node, Precision precision) {
  if (!node.outputs.empty() && precision > of(node)) least_[node.outputs[0]] = precision;
}

void Safeguards::raise(const Node& node, Precision precision, std::string_view reason) {
  if (precision > of(node) && ++told_[reason] <= kMostNotesPerReason) {
    notes.push_back(
        fmt::format("{}{} in {}: {}", describe(node),
                    told_[reason] == kMostNotesPerReason ? " and any more like it run" : " runs",
                    word_for(precision), reason));
  }
  raise(node, precision);
}

void Safeguards::raise_moves_after(const Graph& graph, const Uses& uses, ValueId id,
                                   Precision precision) {
  for (std::vector<ValueId> pending{id}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    for (const int reader : uses.readers[next]) {
      const Node& node = graph.nodes[reader];
      if (!only_moves(graph, node) || of(node) >= precision) continue;
      raise(node, precision);
      pending.push_back(node.outputs[0]);
    }
  }
}

/// By value: whether it is only moved until it leaves the graph or meets a node that stays float.
std::vector<bool> Safeguards::ends_in_floats(const Graph& graph) const {
  std::vector<bool> ends(graph.values.size(), true);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool is_float =
        treatment_of(graph, *node) == Treatment::Keep || of(*node) == Precision::Float32;
    if (is_float || (only_moves(graph, *node) && ends[node->outputs[0]])) continue;
    for (const ValueId id : node->inputs) ends[id] = false;
  }
  return ends;
}

void Safeguards::guard_extremes(const Graph& graph, const Statistics& statistics) {
  const Ranges useful = useful_ranges(graph, statistics, 16);
  const auto is_huge = [&](ValueId id) { return useful[id].peak() >= kHuge; };
  for (const Node& node : graph.nodes) {
    if (precision_ == Precision::Float16 && strains_float16(graph, node, statistics))
      raise(node, Precision::Float32, "its numbers are out of float16's reach");
    if (is_integer(precision_) && treatment_of(graph, node) != Treatment::Keep &&
        (std::ranges::any_of(node.inputs, is_huge) || std::ranges::any_of(node.outputs, is_huge))) {
      raise(node, Precision::Float32,
            "it handles numbers that stand for infinity, and nothing limits them");
    }
  }
}

void Safeguards::keep_to_stock_kernels(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    // A division by a constant becomes a product.
    if (node.as<Binary>() && node.as<Binary>()->kind == Binary::Kind::Div &&
        !graph.values[node.inputs[1]].is_constant())
      raise(node, Precision::Float32);
    // A stock SUM of int16 cannot change the scale.
    if (node.as<Reduce>() && node.as<Reduce>()->kind == Reduce::Kind::Sum)
      beyond_int16_.insert(node.outputs[0]);
  }
}

void Safeguards::guard_angles(const Graph& graph, const Statistics& statistics) {
  // Beyond this many radians, an angle's steps are some times coarser than those of its sine.
  const float widest = is_8_bit() ? 32 : 512;
  // The values that are plain functions of an input with one number for each sample.
  std::vector<bool> is_of_number(graph.values.size()), is_angle(graph.values.size());
  for (const ValueId id : graph.inputs)
    is_of_number[id] =
        graph.type(id).rank() <= 1 || graph.type(id).elements() == graph.type(id).shape[0];
  const auto is_plain = [&](ValueId id) {
    return is_of_number[id] || graph.values[id].is_constant();
  };
  for (const Node& node : graph.nodes) {
    if (node.outputs.size() == 1 && !node.traits().multiplies)
      is_of_number[node.outputs[0]] = std::ranges::all_of(node.inputs, is_plain);
  }
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.outputs.size() != 1 || !is_of_number[node.outputs[0]]) continue;
    const auto* unary = node.as<Unary>();
    if (unary && (unary->kind == Unary::Kind::Sin || unary->kind == Unary::Kind::Cos) &&
        width_of(statistics[node.inputs[0]]) > widest) {
      raise(node, Precision::Float32, "its angle makes too many turns for a coarser format");
    } else if (!is_angle[node.outputs[0]]) {
      continue;
    }
    raise(node, Precision::Float32);
    for (const ValueId id : node.inputs) is_angle[id] = true;
  }
}

void Safeguards::guard_indices(const Graph& graph) {
  const std::vector<bool> marks = find_index_arithmetic(graph);
  const Node* first = nullptr;
  for (size_t index = 0; index < marks.size(); ++index) {
    if (!marks[index]) continue;
    const Node& node = graph.nodes[index];
    raise(node, Precision::Float32);
    if (!first && treatment_of(graph, node) == Treatment::Requantising) first = &node;
  }
  if (!first || precision_ == Precision::Float32) return;
  notes.push_back(fmt::format(
      "{} and any more like it run in float32: they compute indices, coordinates or counts",
      describe(*first)));
}

void Safeguards::guard_normalisations(const Graph& graph, const Statistics& statistics,
                                      Dialect dialect) {
  if (!is_integer(precision_)) return;
  const std::vector<Normalisation> found = find_normalisations(graph);
  std::vector<ValueId> streams;
  for (const Normalisation& one : found) streams.push_back(one.input);
  for (const Node& node : graph.nodes) {
    if (node.as<LayerNorm>()) streams.push_back(node.inputs[0]);
  }
  // A variance spans more than 8 bits hold, and that of a stream with huge numbers more than 16,
  // unless one operator keeps it in 32.
  const bool has_outliers = guard_streams(graph, statistics, streams, dialect);
  const bool needs_floats = (has_outliers && !numbers_.has_normalise) || dialect == Dialect::Qdq;
  if (!needs_floats && !numbers_.offers(Precision::Int16)) return;
  for (const Normalisation& one : found) {
    const auto strains = [&](int node) {
      return strains_int16(graph, graph.nodes[node], statistics);
    };
    const auto strained = needs_floats ? one.nodes.end() : std::ranges::find_if(one.nodes, strains);
    if (strained != one.nodes.end()) {
      raise(graph.nodes[*strained], Precision::Float32,
            "it normalises rows that are too small, or differ too much in size, for int16");
    }
    const bool is_float = needs_floats || strained != one.nodes.end();
    for (const int node : one.nodes)
      raise(graph.nodes[node], is_float ? Precision::Float32 : Precision::Int16);
  }
}

void Safeguards::guard_tables(const Graph& graph, const std::vector<ValueId>& results) {
  const std::set<ValueId> beyond(results.begin(), results.end());
  beyond_int16_.insert(beyond.begin(), beyond.end());
  for (const Node& node : graph.nodes) {
    if (!node.outputs.empty() && beyond.contains(node.outputs[0]) &&
        std::max(precision_, of(node)) == Precision::Int16)
      raise(node, Precision::Float32, "a table cannot follow its function over its range");
  }
}

Precision Safeguards::at_least(const Node& node, Precision wanted) const {
  const Precision precision = std::max(wanted, of(node));
  const bool is_beyond = !node.outputs.empty() && beyond_int16_.contains(node.outputs[0]);
  return precision == Precision::Int16 && is_beyond ? Precision::Float32 : precision;
}

bool Safeguards::guard_streams(const Graph& graph, const Statistics& statistics,
                               std::span<const ValueId> streams, Dialect dialect) {
  // Bell-shaped numbers span about 10. Here a deviation has two steps left.
  constexpr double kMostDeviations = 128;
  double widest = 0;
  for (const ValueId id : streams) {
    std::vector<double> variances;
    for (const Channel& channel : statistics[id].channels) variances.push_back(channel.variance());
    std::ranges::sort(variances);
    if (statistics[id].rows > 1 && !variances.empty() && variances[variances.size() / 2] > 0)
      widest =
          std::max(widest, width_of(statistics[id]) / std::sqrt(variances[variances.size() / 2]));
  }
  if (!is_8_bit() || widest < kMostDeviations) return false;
  has_float_sums_ = dialect == Dialect::Qdq;
  if (!has_float_sums_ && !numbers_.offers(Precision::Int16)) return false;
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    const int producer = node.as<MatMul>() ? uses.producer[node.inputs[0]] : Uses::kNoProducer;
    const bool weighs_values = producer != Uses::kNoProducer && graph.nodes[producer].as<Softmax>();
    const bool stays = has_float_sums_ ? has_weights(node) || (node.as<MatMul>() && !weighs_values)
                                       : node.as<MatMul>() != nullptr;
    if (!stays) raise(node, has_float_sums_ ? Precision::Float32 : Precision::Int16);
  }
  notes.push_back(fmt::format(
      "the input of a LayerNorm spans {:.0f} times its typical deviation, which 8 bits cannot "
      "hold. So {}",
      widest,
      has_float_sums_
          ? "only the layers with weights and the products of queries and keys read 8 bits, and "
            "all else is float"
      : numbers_.has_normalise
          ? "all but the products of two activations runs in int16"
          : "LayerNorms run in float, and all else but the products of two activations in int16"));
  return true;
}

void Safeguards::add_rescaling(Graph& graph, Statistics& statistics) {
  if (!is_8_bit()) return;
  const std::vector<bool> ends = ends_in_floats(graph);
  const auto add_product = [&](const Node& node, ValueId from, ValueId to) {
    const int64_t channels = graph.type(from).shape.back();
    const ValueId ones = graph.add_constant(
        node.layer() + "/rescale", Tensor::from_floats({channels}, std::vector(channels, 1.0F)));
    auto product = std::make_shared<Binary>();
    product->kind = Binary::Kind::Mul;
    raise(graph.nodes.emplace_back(Node{std::move(product), {from, ones}, {to}, node.sources}),
          Precision::Float32);
  };
  const auto add_twin = [&](ValueId id) {
    const ValueId twin = graph.add_value(graph.values[id].name + "/scaled", graph.type(id));
    statistics.resize(graph.values.size());
    statistics[twin] = statistics[id];
    return twin;
  };
  std::vector<ValueId> rescaled;
  std::vector<bool> is_normalised(graph.values.size());
  for (Node node : std::exchange(graph.nodes, {})) {
    if (has_float_sums_ && treatment_of(graph, node) == Treatment::Weighted &&
        !is_normalised[node.inputs[0]] && crushed_share(statistics[node.inputs[0]], 2) >= 0.5) {
      const ValueId x = node.inputs[0];
      add_product(node, x, node.inputs[0] = add_twin(x));
    }
    // A LayerNorm has a product of its own.
    if (node.as<LayerNorm>()) is_normalised[node.outputs[0]] = true;
    graph.nodes.push_back(node);
    if (has_float_sums_ || treatment_of(graph, node) != Treatment::Weighted ||
        !ends[node.outputs[0]] || !has_crushed_channels(statistics[node.outputs[0]])) {
      continue;
    }
    const ValueId scaled = graph.nodes.back().outputs[0] = add_twin(node.outputs[0]);
    add_product(node, scaled, rescaled.emplace_back(node.outputs[0]));
    notes.push_back(
        fmt::format("{} gives channels of very different sizes, so each has a scale of its own, "
                    "which a float Mul applies",
                    describe(node)));
  }
  statistics.resize(graph.values.size());
  const Uses uses(graph);
  for (const ValueId id : rescaled) raise_moves_after(graph, uses, id, Precision::Float32);
}

void Safeguards::guard_joins(const Graph& graph, const Statistics& statistics) {
  if (!is_integer(precision_) || has_float_sums_) return;
  const Uses uses(graph);
  const std::vector<bool> ends = ends_in_floats(graph);
  const Ranges useful = useful_ranges(graph, statistics, 8);
  // 16 bits have 8 more to lose.
  const float spare = is_8_bit() ? 1 : 256;
  for (const Node& node : graph.nodes) {
    const Treatment treatment = treatment_of(graph, node);
    if (treatment == Treatment::Keep || of(node) == Precision::Float32) continue;
    const ValueId id = node.outputs[0];
    const auto has_part_crushed = [&](float times) {
      return node.as<Concat>() && std::ranges::any_of(node.inputs, [&](ValueId part) {
               return useful[part].width() > 0 && useful[part].with_zero().width() * times * spare <
                                                      useful[id].with_zero().width();
             });
    };
    std::optional<Precision> raised;
    if (ends[id] && has_part_crushed(kCrushedAtEnd)) {
      raised = Precision::Float32;
    } else if (has_part_crushed(kCrushed) && is_taken_apart(graph, uses, statistics, id)) {
      raised = is_8_bit() && !has_part_crushed(kCrushedIn16Bits) ? wider() : Precision::Float32;
    } else if (is_8_bit() && ends[id] && !shares_encoding(treatment) &&
               has_crushed_channels(statistics[id]) && (has_weights(node) || node.as<Binary>())) {
      raised = has_weights(node) ? wider() : Precision::Float32;
    }
    if (!raised) continue;
    raise(node, *raised,
          "it joins numbers of very different sizes, and one scale would crush the small ones");
    raise_moves_after(graph, uses, id, *raised);
  }
}

std::optional<std::string> doubt_preprocessing(const Graph& graph, const Statistics& statistics) {
  for (const ValueId id : graph.outputs) {
    if (statistics[id].rows == 0 || !statistics[id].range().is_empty()) continue;
    return fmt::format(
        "the float model gives only NaN or huge numbers in {}, so that output's SQNR says nothing; "
        "check the samples and their preprocessing",
        quote(graph.values[id].name));
  }
  if (graph.inputs.size() != 1) return std::nullopt;
  const auto first = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return treatment_of(graph, node) == Treatment::Weighted;
  });
  if (first == graph.nodes.end() || statistics[first->outputs[0]].rows < 100) return std::nullopt;
  const std::vector<float> bias = bias_of(graph, *first);
  const std::vector<Channel>& channels = statistics[first->inputs[0]].channels;
  const Taps taps(graph, *first);
  if (std::ssize(channels) != taps.depth * taps.groups) return std::nullopt;
  // By output channel: the spread of its sums, were its inputs independent, over its bias.
  const Reals weights(graph.values[first->inputs[1]].constant());
  std::vector<double> ratios;
  for (int64_t out = 0; out < taps.channels; ++out) {
    double variance = 0;
    for (int64_t i = 0; i < taps.filter_size(); ++i) {
      const double weight = weights[out * taps.filter_size() + i];
      variance +=
          weight * weight *
          channels[out / taps.channels_per_group() * taps.depth + i % taps.depth].variance();
    }
    if (bias[out] != 0 && variance > 0) ratios.push_back(std::sqrt(variance) / std::abs(bias[out]));
  }
  if (ratios.size() < 4) return std::nullopt;
  std::ranges::sort(ratios);
  const double ratio = ratios[ratios.size() / 2];
  const Range input = statistics[graph.inputs[0]].range();
  const bool is_too_large = ratio > 40 && input.peak() > 50;
  if (!is_too_large && !(ratio < 1.0 / 40 && input.peak() < 5)) return std::nullopt;
  return fmt::format(
      "the samples range from {:.3g} to {:.3g}, and at that the sums of {} are about {:.0f} times "
      "{} than its bias. "
      "The model may expect {}; check the preprocessing",
      input.min, input.max, describe(*first), is_too_large ? ratio : 1 / ratio,
      is_too_large ? "larger" : "smaller",
      is_too_large ? "inputs near 1, as --mean and --std give" : "pixels from 0 to 255");
}

}  // namespace tg::quant
