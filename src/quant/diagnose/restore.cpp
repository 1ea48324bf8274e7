#include "quant/diagnose/restore.hpp"

#include <cmath>
#include <map>

#include "graph/taps.hpp"
#include "quant/calibrate/runner.hpp"

namespace tg::quant {
namespace {

/// Rounding and equalising keep signs, which tell layers of one shape apart: from -1 to 1.
double likeness(const Tensor& rounded, const Tensor& exact) {
  constexpr size_t kEnough = 1 << 14;
  const Reals a(rounded);
  const Reals b(exact);
  double agreeing = 0;
  double all = 0;
  for (size_t i = 0; i < a.size(); i += a.size() / kEnough | 1) {
    if (a[i] == 0 || b[i] == 0) continue;
    agreeing += (a[i] > 0) == (b[i] > 0) ? 1 : -1;
    ++all;
  }
  return all > 0 ? agreeing / all : 0;
}

struct Rescaled {
  Tensor weights;
  /// The factors of the output channels. A factor that a whole group shares may lie with its inputs
  /// instead.
  std::vector<double> factors;
};

/// `exact` with the factors for output and input channels that bring it closest to `rounded`.
Rescaled rescaled_to(const Tensor& rounded, const Tensor& exact, const Taps& taps) {
  constexpr int kFittingRounds = 8;
  const Reals wanted(rounded);
  const Tensor result = Tensor::from_floats(exact.type.shape, Reals(exact));
  const std::span<float> weights = result.as<float>();
  std::vector<double> factors(taps.channels, 1);
  for (int round = 0; round < 2 * kFittingRounds; ++round) {
    const auto for_each = [&](const auto& body) {
      size_t index = 0;
      for (int64_t row = 0; row < taps.channels * taps.taps; ++row) {
        const int64_t out = row / taps.taps;
        const int64_t first = out / taps.channels_per_group() * taps.depth;
        for (int64_t i = 0; i < taps.depth; ++i) body(index++, round % 2 == 0 ? out : first + i);
      }
    };
    std::vector<double> products(std::max(taps.channels, taps.groups * taps.depth));
    std::vector<double> squares(products.size());
    for_each([&](size_t i, int64_t channel) {
      products[channel] += double{weights[i]} * wanted[i];
      squares[channel] += double{weights[i]} * weights[i];
    });
    for_each([&](size_t i, int64_t channel) {
      if (products[channel] > 0)
        weights[i] *= static_cast<float>(products[channel] / squares[channel]);
    });
    for (int64_t out = 0; round % 2 == 0 && out < taps.channels; ++out)
      factors[out] *= products[out] > 0 ? products[out] / squares[out] : 1;
  }
  return {result, factors};
}

/// `exact` times the factors, and in each group times what then brings it closest to `rounded`.
std::vector<float> rescaled_bias(const std::vector<float>& rounded, std::vector<float> exact,
                                 const std::vector<double>& factors, const Taps& taps) {
  for (int64_t first = 0; first < taps.channels; first += taps.channels_per_group()) {
    const int64_t end = first + taps.channels_per_group();
    double products = 0;
    double squares = 0;
    for (int64_t i = first; i < end; ++i) {
      exact[i] *= static_cast<float>(factors[i]);
      products += double{exact[i]} * rounded[i];
      squares += double{exact[i]} * exact[i];
    }
    for (int64_t i = first; i < end && squares > 0; ++i)
      exact[i] *= static_cast<float>(products / squares);
  }
  return exact;
}

bool has_fixed_bias(const Graph& graph, const Node& layer) {
  return layer.inputs.size() < 3 || graph.values[layer.inputs[2]].is_constant();
}

/// From 0 for equal numbers up to 2.
double distance(std::span<const float> a, std::span<const float> b) {
  Noise noise;
  for (size_t i = 0; i < a.size(); ++i) {
    const double x = a[i];
    const double y = b[i];
    noise += {x * x + y * y, (x - y) * (x - y)};
  }
  return noise.ratio();
}

/// A node of a float graph.
struct Original {
  const Graph* graph;
  const Node* node;

  Tensor operand(size_t index) const { return graph->values[node->inputs[index]].constant(); }
};

class Restorer {
 public:
  Restorer(Graph& twin, const Graph& model, const Graph& unfolded)
      : twin_(twin), folded_(candidates_of(model)), unfolded_(candidates_of(unfolded)) {}

  int64_t run() {
    struct Match {
      Node& node;
      size_t index;
      Original original;
    };
    std::vector<Match> matches;
    int64_t missing = 0;
    bool is_equalised = false;
    for (Node& node : twin_.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!is_operand(twin_, node, i)) continue;
        const std::optional<Original> original = find(node, i);
        missing += !original && has_weights(node);
        if (!original) continue;
        matches.push_back({node, i, *original});
        is_equalised = is_equalised || (has_weights(node) && was_rescaled(node, *original));
      }
    }
    for (const auto& [node, index, original] : matches)
      restore(node, index, original, is_equalised);
    return missing;
  }

 private:
  using Key = std::tuple<std::string_view, size_t, Shape>;
  using Candidates = std::map<Key, std::vector<Original>>;

  /// A bias goes with its weights.
  static bool is_operand(const Graph& graph, const Node& node, size_t index) {
    const Value& value = graph.values[node.inputs[index]];
    return value.is_constant() && is_float(value.type.dtype) && (!has_weights(node) || index == 1);
  }

  static Key key_of(const Graph& graph, const Node& node, size_t index) {
    return {node.op->name(), index, graph.type(node.inputs[index]).shape};
  }

  static Candidates candidates_of(const Graph& graph) {
    Candidates candidates;
    for (const Node& node : graph.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (is_operand(graph, node, i))
          candidates[key_of(graph, node, i)].push_back({&graph, &node});
      }
    }
    return candidates;
  }

  std::optional<Original> likest(const Node& node, size_t index, Candidates& candidates) const {
    const Tensor rounded = twin_.values[node.inputs[index]].constant();
    std::optional<Original> best;
    double best_score = 0;
    for (const Original& other : candidates[key_of(twin_, node, index)]) {
      const Tensor exact = other.operand(index);
      // Other constants are too small to have telling signs, and must simply be close.
      const double score = has_weights(node) ? likeness(rounded, exact) - 0.5 +
                                                   (other.node->layer() == node.layer() ? 0.4 : 0)
                                             : 1e-3 - Noise::of(exact, rounded).ratio();
      if (score > best_score) best = other, best_score = score;
    }
    return best;
  }

  /// The distance of a constant operand, and of the bias that goes with weights.
  double distance_to(const Node& node, size_t index, const Original& other) const {
    const double own =
        distance(Reals(twin_.values[node.inputs[index]].constant()), Reals(other.operand(index)));
    if (!has_weights(node) || !has_fixed_bias(twin_, node) ||
        !has_fixed_bias(*other.graph, *other.node))
      return own;
    return own + distance(bias_of(twin_, node), bias_of(*other.graph, *other.node));
  }

  /// Equalised weights are far from both forms, so the unfolded one must be clearly closer.
  std::optional<Original> find(const Node& node, size_t index) {
    const std::optional<Original> folded = likest(node, index, folded_);
    const std::optional<Original> unfolded = likest(node, index, unfolded_);
    if (!folded || !unfolded) return folded ? folded : unfolded;
    return 2 * distance_to(node, index, *unfolded) < distance_to(node, index, *folded) ? unfolded
                                                                                       : folded;
  }

  /// Whether factors for its channels explain most of how a layer's weights differ.
  bool was_rescaled(const Node& node, const Original& original) const {
    const Taps taps(twin_, node);
    if (taps.filter_size() < 8 || taps.channels < 4) return false;
    const Tensor rounded = twin_.values[node.inputs[1]].constant();
    const Tensor exact = original.operand(1);
    const double error = Noise::of(rounded, exact).ratio();
    return error > 1e-3 &&
           error > 10 * Noise::of(rounded, rescaled_to(rounded, exact, taps).weights).ratio();
  }

  void set(Node& node, size_t index, const Tensor& tensor) {
    node.inputs.resize(std::max(node.inputs.size(), index + 1));
    const Tensor floats = tensor.type.dtype == DType::F32
                              ? tensor
                              : Tensor::from_floats(tensor.type.shape, tensor.reals());
    node.inputs[index] = twin_.add_constant(node.layer(), floats);
  }

  void restore(Node& node, size_t index, const Original& original, bool is_equalised) {
    const Tensor exact = original.operand(index);
    if (!has_weights(node)) return set(node, index, exact);
    node.sources = original.node->sources;
    const Taps taps(twin_, node);
    const Rescaled found = is_equalised
                               ? rescaled_to(twin_.values[node.inputs[1]].constant(), exact, taps)
                               : Rescaled{exact};
    set(node, 1, found.weights);
    if (!has_fixed_bias(*original.graph, *original.node) || !has_fixed_bias(twin_, node)) return;
    std::vector<float> bias = bias_of(*original.graph, *original.node);
    if (is_equalised) bias = rescaled_bias(bias_of(twin_, node), bias, found.factors, taps);
    set(node, 2, Tensor::from_floats({taps.channels}, bias));
  }

  Graph& twin_;
  Candidates folded_;
  Candidates unfolded_;
};

}  // namespace

Restored restore_constants(Graph twin, const Graph& model, const Graph& unfolded) {
  const int64_t missing = Restorer(twin, model, unfolded).run();
  return {std::move(twin), missing};
}

}  // namespace tg::quant
