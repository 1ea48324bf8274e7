#include "quant/diagnose/twin.hpp"

#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/bfloat16.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/rules.hpp"
#include "graph/taps.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

bool is_coarse(const TensorType& type) { return type.quant || type.dtype == DType::F16; }

Node conversion(ValueId from, ValueId to, std::vector<std::string> sources) {
  return {std::make_shared<ops::Convert>(), {from}, {to}, std::move(sources)};
}

bool is_symmetric(const TensorType& type) {
  const int32_t centre = type.dtype == DType::U8 ? -INT8_MIN : 0;
  return std::ranges::all_of(type.quant->zero_points, [&](int32_t zero) { return zero == centre; });
}

bool is_integer_layer(const Graph& graph, const Node& node) {
  return has_weights(node) && graph.type(node.inputs[0]).quant &&
         graph.type(node.outputs[0]).quant && graph.type(node.inputs[1]).quant &&
         graph.values[node.inputs[1]].is_constant();
}

class Twinner {
 public:
  explicit Twinner(const Graph& source)
      : source_(source), twin_{source.values, {}, source.inputs, source.outputs} {}

  Graph run() {
    for (Value& value : twin_.values) {
      if (!is_coarse(value.type)) continue;
      const Tensor stored = value.constant();
      value = {value.name, {DType::F32, value.type.shape}};
      if (!stored.storage) continue;
      value.data = Tensor::from_floats(stored.type.shape, stored.reals()).storage;
      if (stored.type.quant && byte_width(stored.type.dtype) == 1 && is_symmetric(stored.type))
        value.origin = stored;
    }
    for (const Node& node : source_.nodes) add(node);
    return std::move(twin_);
  }

 private:
  void add(Node node) {
    const auto is_real = [&](ValueId id) { return is_quantisable(source_.type(id)); };
    if (node.as<ops::Bfloat16>() ||
        (node.as<ops::Cast>() && is_real(node.inputs[0]) && is_real(node.outputs[0])))
      node.op = std::make_shared<ops::Convert>();
    const bool reads_stored_numbers = node.as<ops::Cast>() || !subgraphs(*node.op).empty() ||
                                      node.as<ops::Hybrid>() || node.as<ops::Lstm>();
    Node twin = node;
    if (is_integer_layer(source_, node) && node.inputs.size() > 2 &&
        source_.values[node.inputs[2]].is_constant())
      twin.inputs[2] = real_bias(node);
    if (reads_stored_numbers ||
        node.op->obstacle(twin_.types(twin.inputs), twin_.types(twin.outputs)))
      return add_as_it_is(std::move(node));
    if (bounds_of(*node.op) && ops::is_quantised(source_.type(node.outputs[0])))
      twin.op = with_bounds(*node.op, implied_bounds(node));
    twin_.nodes.push_back(std::move(twin));
  }

  /// A bias need not state its scale.
  ValueId real_bias(const Node& node) {
    const Value& value = source_.values[node.inputs[2]];
    const std::vector<double> stored = value.constant().doubles();
    std::vector<float> bias;
    for (int64_t i = 0; i < std::ssize(stored); ++i) {
      bias.push_back(static_cast<float>(stored[i] * source_.type(node.inputs[0]).quant->scale() *
                                        source_.type(node.inputs[1]).quant->scale(i)));
    }
    return twin_.add_constant(value.name, Tensor::from_floats(value.type.shape, bias));
  }

  /// Quantisers drop a ReLU or a ReLU6 where saturation does the same.
  ops::Bounds implied_bounds(const Node& node) const {
    const TensorType& type = source_.type(node.outputs[0]);
    const Range held = Range::held_by(type);
    ops::Bounds bounds = *bounds_of(*node.op);
    if (held.min != 0) return bounds;
    bounds.min = std::max(bounds.min, 0.0F);
    if (std::abs(held.max - 6) < type.quant->scale() / 2) bounds.max = std::min(bounds.max, 6.0F);
    return bounds;
  }

  void add_as_it_is(Node node) {
    std::vector<Node> after;
    for (std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (ValueId& id : *ids) {
        const Value& value = source_.values[id];
        if (!is_coarse(value.type)) continue;
        twin_.values.push_back(value);
        const ValueId real = std::exchange(id, static_cast<ValueId>(twin_.values.size() - 1));
        if (ids == &node.outputs) after.push_back(conversion(id, real, node.sources));
        if (ids == &node.inputs && !value.is_constant())
          twin_.nodes.push_back(conversion(real, id, node.sources));
      }
    }
    twin_.nodes.push_back(std::move(node));
    twin_.nodes.insert(twin_.nodes.end(), after.begin(), after.end());
  }

  const Graph& source_;
  Graph twin_;
};

/// `ports` in the order of the model's.
std::vector<ValueId> matched(const Graph& graph, const std::vector<ValueId>& ports,
                             const Graph& model, const std::vector<ValueId>& wanted,
                             const char* kind) {
  if (ports.size() != wanted.size())
    bad_input("it has {} {}s, and the float model {}", ports.size(), kind, wanted.size());
  std::vector<ValueId> found;
  for (const ValueId id : wanted) {
    const auto same = std::ranges::find(ports, model.values[id].name,
                                        [&](ValueId own) { return graph.values[own].name; });
    if (same != ports.end() && std::ranges::count(found, *same) == 0) found.push_back(*same);
  }
  if (found.size() != ports.size()) found = ports;
  for (size_t i = 0; i < found.size(); ++i) {
    const TensorType& own = graph.type(found[i]);
    const TensorType& other = model.type(wanted[i]);
    const auto is_real = [](const TensorType& type) { return type.quant || is_float(type.dtype); };
    if (own.shape != other.shape || (own != other && !(is_real(own) && is_real(other)))) {
      bad_input("its {} {} is {}, and the float model's is {}", kind,
                quote(graph.values[found[i]].name), describe(own), describe(other));
    }
  }
  return found;
}

std::optional<std::string> departure_of_weights(const Numbers& numbers, const Tensor& weights) {
  const Quantisation& quant = *weights.type.quant;
  if (quant.is_per_axis() &&
      std::ranges::count(numbers.weights, Granularity::PerTensor) == std::ssize(numbers.weights))
    return "a weight scale for each channel";
  const int half = 1 << (numbers.weight_bits - 1);
  const auto is_large = [&](int16_t weight) { return weight < -half || weight >= half; };
  if (numbers.weight_bits < 8 && std::ranges::any_of(ops::centred_weights(weights), is_large))
    return fmt::format("weights of more than {} bits", numbers.weight_bits);
  return std::nullopt;
}

std::optional<std::string> departure_of_scales(const Numbers& numbers, const TensorType& type) {
  const Scales freest = std::ranges::min(numbers.scales);
  if (freest != Scales::Asymmetric && !is_symmetric(type)) return "a zero point";
  const auto is_power = [](float scale) {
    return scale == std::exp2(std::round(std::log2(scale)));
  };
  if (freest == Scales::PowerOfTwo && !std::ranges::all_of(type.quant->scales, is_power))
    return "a scale that is no power of two";
  return std::nullopt;
}

}  // namespace

Graph float_twin(const Graph& graph) { return Twinner(graph).run(); }

Ranges stated_ranges(const Graph& graph) {
  Ranges ranges;
  for (const Value& value : graph.values)
    ranges.push_back(ops::is_quantised(value.type) && !value.is_constant()
                         ? Range::held_by(value.type)
                         : Range{});
  return ranges;
}

Graph with_signature_of(Graph graph, const Graph& model) {
  graph.inputs = matched(graph, graph.inputs, model, model.inputs, "input");
  graph.outputs = matched(graph, graph.outputs, model, model.outputs, "output");
  const auto add_port = [&](ValueId& port, const Value& wanted) {
    graph.values[port].name += "/inner";
    return std::exchange(port, graph.add_value(wanted.name, wanted.type));
  };
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value& wanted = model.values[model.inputs[i]];
    if (graph.type(graph.inputs[i]) == wanted.type) continue;
    const ValueId inner = add_port(graph.inputs[i], wanted);
    graph.nodes.insert(graph.nodes.begin(), conversion(graph.inputs[i], inner, {wanted.name}));
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value& wanted = model.values[model.outputs[i]];
    if (graph.type(graph.outputs[i]) == wanted.type) continue;
    const ValueId inner = add_port(graph.outputs[i], wanted);
    graph.nodes.push_back(conversion(inner, graph.outputs[i], {wanted.name}));
  }
  return graph;
}

bool has_integer_layers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return is_integer_layer(graph, node); });
}

std::optional<std::string> departure_from(const Numbers& numbers, const Graph& graph,
                                          bool for_stock_kernels) {
  for (const Node& node : graph.nodes) {
    if (!is_integer_layer(graph, node)) continue;
    const DType dtype = graph.type(node.inputs[0]).dtype;
    const Precision precision = dtype == DType::I8   ? Precision::Int8
                                : dtype == DType::U8 ? Precision::Uint8
                                                     : Precision::Int16;
    std::optional<std::string> found;
    if (!numbers.offers(precision)) found = word_for(precision) + " activations";
    if (!found && byte_width(graph.type(node.inputs[1]).dtype) == 1)
      found = departure_of_weights(numbers, graph.values[node.inputs[1]].constant());
    const TensorType& weights = graph.type(node.inputs[1]);
    const bool may_have_zero_point = dtype == DType::U8 && !weights.quant->is_per_axis();
    if (!found && for_stock_kernels && !may_have_zero_point && !is_symmetric(weights))
      found = "weights with a zero point, which the runtime's int8 kernels lack";
    for (const ValueId id : {node.inputs[1], node.outputs[0]}) {
      if (!found) found = departure_of_scales(numbers, graph.type(id));
    }
    if (found) return fmt::format("{} has {}", describe(node), *found);
  }
  return std::nullopt;
}

}  // namespace tg::quant
