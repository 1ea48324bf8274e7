#include "passes/state_pairs.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/trim.hpp"
#include "graph/state.hpp"

namespace tg::passes {
namespace {

ValueId port_named(const Graph& graph, const std::vector<ValueId>& ports, const std::string& name,
                   const char* kind) {
  std::vector<std::string> names;
  for (const ValueId id : ports) {
    if (graph.values[id].name == name) return id;
    names.push_back(graph.values[id].name);
  }
  for (std::string& one : names) one = quote(one);
  bad_input("--state takes one INPUT=OUTPUT at a time, and the model has no {} {}, only {}", kind,
            quote(name), join(names, ", "));
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

bool can_feed(const TensorType& output, const TensorType& input) {
  const auto is_real = [](const TensorType& type) {
    return is_float(type.dtype) || (type.quant && !type.quant->is_per_axis());
  };
  return without_ones(output.shape) == without_ones(input.shape) &&
         ((is_real(output) && is_real(input)) ||
          (output.dtype == input.dtype && !output.quant && !input.quant));
}

/// Converters often give the two sides scales that differ only in their last bits.
bool converts_to_itself(const TensorType& from, const TensorType& to) {
  if (from.dtype != to.dtype || !from.quant || !to.quant) return from.same_encoding(to);
  const auto steps = static_cast<double>(highest(from.dtype) - lowest(from.dtype));
  return from.quant->zero_point() == to.quant->zero_point() &&
         std::abs(double{from.quant->scale()} / to.quant->scale() - 1) * steps < 0.125;
}

/// The output as the input must have it.
ValueId fed_back(Graph& graph, ValueId output, const Value& input) {
  const TensorType type = graph.type(output);
  if (type.shape != input.type.shape) {
    ops::Reshape reshape;
    reshape.shape = input.type.shape;
    output = graph.add_node(reshape, {output}, input.name);
  }
  if (converts_to_itself(type, input.type)) return output;
  const ValueId converted = graph.add_value(input.name + "/next", input.type);
  graph.nodes.push_back({std::make_shared<ops::Convert>(), {output}, {converted}, {input.name}});
  return converted;
}

/// By value: whether it is computed from `input`.
std::vector<bool> reached_from(const Graph& graph, ValueId input) {
  std::vector<bool> reached(graph.values.size());
  reached[input] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return reached[id]; })) continue;
    for (const ValueId id : node.outputs) reached[id] = true;
  }
  return reached;
}

/// A name without the words that say on which side of a step it is, as "h" for "h_in" and "hn".
std::string stem_of(const std::string& name) {
  std::string stem;
  std::string word;
  for (const char c : lower_case(name) + '_') {
    if (std::isalnum(static_cast<uint8_t>(c))) {
      word += c;
      continue;
    }
    constexpr std::string_view kSides[] = {"in",   "input", "out",  "output", "new",
                                           "next", "prev",  "past", "present"};
    if (std::ranges::count(kSides, word) == 0) stem += word;
    word.clear();
  }
  return stem;
}

bool are_namesakes(const std::string& input, const std::string& output) {
  const std::string stem = stem_of(input);
  const std::string other = stem_of(output);
  return !stem.empty() && (other == stem || other == stem + 'n' ||
                           (stem.ends_with('0') && other == stem.substr(0, stem.size() - 1) + 'n'));
}

bool is_named_as_state(const std::string& name) {
  constexpr std::string_view kWords[] = {"state", "cache", "hidden"};
  return std::ranges::any_of(kWords, [lower = lower_case(name)](std::string_view word) {
    return lower.find(word) != std::string::npos;
  });
}

}  // namespace

void pair_state(Graph& graph, const StatePairs& pairs) {
  const Uses uses(graph);
  const Graph source = graph;
  graph.nodes.clear();
  std::vector<std::pair<ValueId, ValueId>> variables;
  for (const auto& [input_name, output_name] : pairs) {
    const ValueId input = port_named(source, source.inputs, input_name, "input");
    const ValueId output = port_named(source, source.outputs, output_name, "output");
    if (std::ranges::count(graph.outputs, output) == 0)
      bad_input("--state: output {} is to feed two inputs", quote(output_name));
    const Value& value = source.values[input];
    const int producer = uses.producer[output];
    const bool varies = producer != Uses::kNoProducer && source.nodes[producer].as<ops::Trim>();
    if (value.required || varies)
      bad_input("--state: {} and {} must not decide or change a shape", quote(input_name),
                quote(output_name));
    if (!can_feed(source.type(output), value.type)) {
      bad_input("--state: input {} is {}, and cannot be fed from output {}, which is {}",
                quote(input_name), describe(value.type), quote(output_name),
                describe(source.type(output)));
    }
    variables.emplace_back(add_variable(graph, input_name, value.type).first, output);
    graph.nodes.back().outputs = {input};
    std::erase(graph.inputs, input);
    std::erase(graph.outputs, output);
  }
  graph.nodes.insert(graph.nodes.end(), source.nodes.begin(), source.nodes.end());
  auto pair = pairs.begin();
  for (const auto& [variable, output] : variables)
    add_write(graph, variable, fed_back(graph, output, {pair++->first, graph.type(variable)}));
  if (graph.outputs.empty()) graph.outputs = source.outputs;
  drop_unused_values(graph);
  verify(graph);
}

StatePairs evident_state_pairs(const Graph& graph) {
  // Each input takes a pass over the graph.
  constexpr size_t kMostInputs = 256;
  StatePairs pairs;
  if (graph.inputs.size() < 2 || graph.inputs.size() > kMostInputs) return pairs;
  std::map<std::string, int> claims;
  for (const ValueId input : graph.inputs) {
    const Value& value = graph.values[input];
    const std::vector<bool> reached = reached_from(graph, input);
    std::vector<std::string> fitting;
    std::vector<std::string> namesakes;
    for (const ValueId output : graph.outputs) {
      const std::string& name = graph.values[output].name;
      if (value.required || !reached[output] || !can_feed(graph.type(output), value.type)) continue;
      fitting.push_back(name);
      if (are_namesakes(value.name, name)) namesakes.push_back(name);
    }
    if (namesakes.empty() && is_named_as_state(value.name)) namesakes = fitting;
    if (namesakes.size() == 1) ++claims[pairs[value.name] = namesakes[0]];
  }
  std::erase_if(pairs, [&](const auto& pair) { return claims[pair.second] > 1; });
  return pairs.size() < graph.inputs.size() ? pairs : StatePairs();
}

}  // namespace tg::passes
