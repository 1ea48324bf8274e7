#include "quant/diagnose/causes.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/bfloat16.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/taps.hpp"

namespace tg::quant {
namespace {

using Verdict = std::pair<Cause, std::string>;

/// Bell-shaped numbers in 8 bits have about 38 dB.
constexpr double kHealthyDb = 30;

/// The largest weight over the typical one, among those that share a scale, for the worst scale.
double peak_over_median(const Tensor& weights, bool is_per_channel) {
  const Reals numbers(weights);
  const size_t run = numbers.size() / (is_per_channel ? weights.type.shape[0] : 1);
  double worst = 1;
  for (size_t first = 0; first < numbers.size(); first += run) {
    std::vector<float> sizes;
    for (const float number : numbers.subspan(first, run)) {
      if (number != 0) sizes.push_back(std::abs(number));
    }
    if (sizes.empty()) continue;
    const auto middle = sizes.begin() + std::ssize(sizes) / 2;
    std::ranges::nth_element(sizes, middle);
    worst = std::max<double>(worst, std::ranges::max(sizes) / *middle);
  }
  return worst;
}

class Judgement {
 public:
  explicit Judgement(const Comparison& comparison)
      : graph_(comparison.quantised()),
        exact_(comparison.restored().graph),
        uses_(graph_),
        exact_uses_(exact_) {}

  Verdict of(const NodeError& error) const {
    const Node& node = graph_.nodes[error.node];
    if (error.effect_of_arithmetic >= error.effect() / 2 && error.effect() > 0)
      return {Cause::AccumulatorClipping, "the target's sums saturate, or round coarsely"};
    const std::optional<Verdict> found = error.effect_of_rounding >= error.effect() / 2
                                             ? of_results(node, error)
                                             : of_constants(node, error);
    return found.value_or(Verdict{
        Cause::SensitiveOperator,
        fmt::format("its own error is an ordinary {:.0f} dB, but the outputs depend on it closely",
                    decibels(error.own.ratio()))});
  }

 private:
  std::optional<Verdict> of_constants(const Node& node, const NodeError& error) const {
    const bool is_healthy = decibels(error.own_of_constants) >= kHealthyDb;
    if (!has_weights(node))
      return is_healthy ? std::nullopt
                        : std::optional(Verdict{Cause::WeightOutliers,
                                                "one scale does not suit all of its constant"});
    const Value& weights = graph_.values[node.inputs[1]];
    const TensorType& stored = weights.origin ? weights.origin->type : weights.type;
    if (node.inputs.size() > 2 && graph_.type(node.inputs[2]).dtype == DType::I32 &&
        graph_.values[node.inputs[2]].is_constant()) {
      const auto is_at_limit = [](int64_t bias) { return std::abs(bias) >= 1 << 29; };
      if (std::ranges::any_of(graph_.values[node.inputs[2]].constant().ints(), is_at_limit))
        return Verdict{Cause::Bias, "beside its tiny weights, its bias is at the limit of int32"};
    }
    const Node& original = exact_.nodes[exact_uses_.producer[node.outputs[0]]];
    const bool is_per_channel = !stored.quant || stored.quant->is_per_axis();
    const double spread =
        peak_over_median(exact_.values[original.inputs[1]].constant(), is_per_channel);
    if (spread > 30 && !is_healthy)
      return Verdict{
          Cause::WeightOutliers,
          fmt::format("its largest weight is {:.0f} times the median of those that share its scale",
                      spread)};
    if (error.shift_share > 0.7 &&
        graph_.type(node.outputs[0]).elements() > 4 * weights.type.shape[0])
      return Verdict{Cause::Bias,
                     fmt::format("{:.0f}% of its error is a constant shift of its channels",
                                 100 * error.shift_share)};
    if (is_healthy) return std::nullopt;
    return Verdict{Cause::WeightPrecision, "its weights have no outliers, but too few steps"};
  }

  /// A Concat that takes the numbers as they are stored.
  const Node* joined_by(ValueId id) const {
    for (const int reader : uses_.readers[id]) {
      const Node& node = graph_.nodes[reader];
      if (node.outputs.size() != 1 ||
          !graph_.type(node.outputs[0]).same_encoding(graph_.type(id)) || !shares_encoding(node))
        continue;
      if (node.inputs.size() > 1 && (node.as<ops::Concat>() || node.as<ops::Binary>()))
        return &node;
      if (const Node* later = joined_by(node.outputs[0])) return later;
    }
    return nullptr;
  }

  std::optional<Verdict> of_results(const Node& node, const NodeError& error) const {
    const TensorType& type = graph_.type(node.outputs[0]);
    if (error.clipped > 0 && !type.quant)
      return Verdict{Cause::ActivationRange, "its results overflow float16"};
    if (!type.quant) return std::nullopt;
    const Range held = Range::held_by(type);
    const Node* join = joined_by(node.outputs[0]);
    if (join && error.seen.with_zero().width() * 4 < held.width()) {
      return Verdict{
          Cause::SharedScale,
          fmt::format("its results span {:.3g}, but {} makes them share a range of {:.3g}",
                      error.seen.with_zero().width(), describe(*join), held.width())};
    }
    const bool takes_parts =
        node.as<ops::Concat>() || (node.as<ops::Convert>() && error.op == "Concat");
    if (takes_parts)
      return Verdict{Cause::SharedScale,
                     fmt::format("its parts must share a range of {:.3g}", held.width())};
    if (decibels(error.own.ratio() - error.own_of_constants) >= kHealthyDb) return std::nullopt;
    if (fixed_encoding(graph_, node, type.dtype, Scales::Asymmetric))
      return Verdict{Cause::SensitiveOperator,
                     "its output scale is fixed, and its results are small"};
    const double typical = std::sqrt(error.own.signal / static_cast<double>(type.elements()) /
                                     static_cast<double>(error.samples));
    return Verdict{Cause::ActivationRange,
                   fmt::format("its results run from {:.3g} to {:.3g} and are typically {:.3g}; "
                               "its type holds {:.3g} to {:.3g}",
                               error.seen.min, error.seen.max, typical, held.min, held.max)};
  }

  const Graph& graph_;
  const Graph& exact_;
  Uses uses_;
  Uses exact_uses_;
};

}  // namespace

std::vector<std::string> words_of(Cause) {
  return {"weight outliers",     "weight precision", "activation range",
          "sensitive operator",  "shared scale",     "bias",
          "accumulator clipping"};
}

std::map<std::string, double> weight_spikes(const Graph& model) {
  constexpr double kSpike = 20;
  std::map<std::string, double> spikes;
  for (const Node& node : model.nodes) {
    if (treatment_of(model, node) != Treatment::Weighted) continue;
    std::vector<float> sizes = model.values[node.inputs[1]].constant().reals();
    for (float& size : sizes) size = std::abs(size);
    const int64_t few = std::max<int64_t>(3, std::ssize(sizes) / 1000);
    if (std::ssize(sizes) < 4 * few) continue;
    std::ranges::nth_element(sizes, sizes.begin() + few, std::greater<>());
    const double times = std::ranges::max(sizes) / double{sizes[few]};
    if (sizes[few] > 0 && times >= kSpike) spikes[node.layer()] = times;
  }
  return spikes;
}

std::vector<Finding> findings_of(const Comparison& comparison) {
  std::vector<std::vector<const NodeError*>> layers;
  std::map<std::string, size_t> places;
  double total = 0;
  for (const NodeError& error : comparison.errors()) {
    const size_t place = places.emplace(error.layer, layers.size()).first->second;
    layers.resize(places.size());
    layers[place].push_back(&error);
    total += error.effect();
  }
  const Graph& graph = comparison.quantised();
  const Judgement judgement(comparison);
  std::vector<Finding> findings;
  for (const std::vector<const NodeError*>& errors : layers) {
    const NodeError* worst = std::ranges::max(errors, {}, &NodeError::effect);
    const Node& last = graph.nodes[errors.back()->node];
    LayerDiagnosis layer{worst->layer, worst->op,
                         last.as<ops::Bfloat16>()
                             ? "bfloat16"
                             : std::string(dtype_name(graph.type(last.outputs[0]).dtype))};
    double own = 0;
    double effect = 0;
    for (const NodeError* error : errors) {
      own += error->own.ratio();
      effect += error->effect();
      layer.clipped = std::max(layer.clipped, error->clipped);
    }
    layer.own_db = decibels(own);
    layer.accumulated_db = decibels(errors.back()->accumulated.ratio());
    layer.effect_db = decibels(effect);
    layer.share = total > 0 ? effect / total : 0;
    std::tie(layer.cause, layer.evidence) = judgement.of(*worst);
    findings.push_back({std::move(layer), worst});
  }
  return findings;
}

}  // namespace tg::quant
