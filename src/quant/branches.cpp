#include "quant/branches.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/if.hpp"
#include "quant/precedent.hpp"

namespace tg::quant {
namespace {

bool holds_within(const Node& node, bool (*holds)(const Graph&)) {
  return node.as<ops::If>() &&
         std::ranges::any_of(subgraphs(*node.op), [&](const Subgraph& branch) {
           return holds(*branch) || any_branch(*branch, holds);
         });
}

void add_own_layers(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph.nodes) {
    for (const std::string& source : node.sources) names.insert(printable(source));
  }
}

void add_branch_layers(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph.nodes) {
    if (!node.as<ops::If>()) continue;
    for (const Subgraph& branch : subgraphs(*node.op)) {
      add_own_layers(*branch, names);
      add_branch_layers(*branch, names);
    }
  }
}

bool converts(const Graph& graph, const Node& node, ValueId real, ValueId stored) {
  const TensorType& type = graph.type(stored);
  return node.as<ops::Convert>() && graph.type(real).dtype == DType::F32 && type.quant &&
         !type.quant->is_per_axis();
}

void change_branches(Node& choice, const std::function<void(Graph&)>& change) {
  choice.op = with_changed_subgraphs(*choice.op, change);
}

/// Moves the Converts that make the If's floats into its branches. They may then go unread.
void take_integers(Graph& graph, const Uses& uses, Node& choice) {
  for (size_t operand = 1; operand < choice.inputs.size(); ++operand) {
    const int producer = uses.producer[choice.inputs[operand]];
    if (producer == Uses::kNoProducer) continue;
    const Node& convert = graph.nodes[producer];
    if (convert.inputs.size() != 1 ||
        !converts(graph, convert, choice.inputs[operand], convert.inputs[0]))
      continue;
    const Value& stored = graph.values[choice.inputs[operand] = convert.inputs[0]];
    change_branches(choice, [&](Graph& branch) {
      const ValueId input = branch.add_value(stored.name, stored.type);
      const ValueId real = std::exchange(branch.inputs[operand - 1], input);
      branch.nodes.insert(branch.nodes.begin(), {convert.op, {input}, {real}, choice.sources});
    });
  }
}

/// Makes an If give integers where a Convert alone reads a result. That Convert is left empty, to
/// be erased.
void give_integers(Graph& graph, const Uses& uses, Node& choice) {
  for (size_t result = 0; result < choice.outputs.size(); ++result) {
    const ValueId real = choice.outputs[result];
    if (uses.is_output[real] || uses.readers[real].size() != 1) continue;
    Node& convert = graph.nodes[uses.readers[real][0]];
    if (convert.outputs.size() != 1 || !converts(graph, convert, real, convert.outputs[0]))
      continue;
    const Value& stored = graph.values[choice.outputs[result] = convert.outputs[0]];
    change_branches(choice, [&](Graph& branch) {
      const ValueId output = branch.add_value(stored.name, stored.type);
      const ValueId own = std::exchange(branch.outputs[result], output);
      branch.nodes.push_back({convert.op, {own}, {output}, choice.sources});
    });
    convert = {};
  }
}

/// Calls `visit` with the index of each If within which `holds`, once its inputs and outputs are
/// integers.
void for_each_choice(Graph& graph, bool (*holds)(const Graph&),
                     const std::function<void(size_t)>& visit) {
  bool has_changed = false;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!holds_within(graph.nodes[index], holds)) continue;
    const Uses uses(graph);
    take_integers(graph, uses, graph.nodes[index]);
    give_integers(graph, uses, graph.nodes[index]);
    std::erase_if(graph.nodes, [](const Node& node) { return !node.op; });
    in_context([&] { return describe(graph.nodes[index]); }, [&] { visit(index); });
    has_changed = true;
  }
  if (has_changed) graph = Draft{std::move(graph)}.finish();
}

using Rows = std::vector<std::vector<Tensor>>;

/// What the If at `index` is handed on the samples: first where its condition holds, then where
/// not.
std::array<Rows, 2> arguments_at(const Graph& graph, size_t index, const Samples& all,
                                 const Machine& machine) {
  Graph before = graph;
  before.outputs = graph.nodes[index].inputs;
  before.nodes.resize(index);
  int64_t bytes = 1;
  for (const ValueId id : before.outputs) bytes += graph.type(id).bytes();
  const Samples samples = spread(all, std::max<int64_t>(kMostSampleBytes / bytes, 1));
  const std::vector<Batch> operands = Runner(std::move(before), machine).run(samples);
  std::array<Rows, 2> sides;
  for (int64_t sample = 0; sample < samples.count(); ++sample) {
    std::vector<Tensor>& row = sides[operands[0][sample].ints()[0] ? 0 : 1].emplace_back();
    for (const Batch& operand : std::span(operands).subspan(1)) row.push_back(operand[sample]);
  }
  return sides;
}

}  // namespace

bool any_branch(const Graph& graph, bool (*holds)(const Graph&)) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return holds_within(node, holds); });
}

std::vector<std::string> branch_layers(const Graph& graph) {
  std::set<std::string> own;
  std::set<std::string> within;
  add_own_layers(graph, own);
  add_branch_layers(graph, within);
  std::vector<std::string> names;
  std::ranges::set_difference(within, own, std::back_inserter(names));
  return names;
}

Overrides own_layers(const Graph& graph, Overrides layers) {
  std::set<std::string> own;
  add_own_layers(graph, own);
  std::erase_if(layers, [&](const auto& layer) { return !own.contains(layer.first); });
  return layers;
}

std::vector<std::string> quantise_branches(Graph& graph, const Samples& samples,
                                           const Machine& machine, const QuantiseGraph& quantise) {
  std::vector<std::string> notes;
  for_each_choice(graph, has_float_compute, [&](size_t index) {
    const std::array<Rows, 2> sides = arguments_at(graph, index, samples, machine);
    Node& choice = graph.nodes[index];
    size_t next_side = 0;
    change_branches(choice, [&](Graph& branch) {
      const size_t side = next_side++;
      if (branch.inputs.empty() ||
          (!has_float_compute(branch) && !any_branch(branch, has_float_compute)))
        return;
      if (sides[side].empty()) {
        notes.push_back(fmt::format(
            "no sample takes the {} branch of {}, so it is calibrated on those that take the "
            "other; add samples that take it",
            side == 0 ? "then" : "else", describe(choice)));
      }
      const Samples own = samples_from(sides[sides[side].empty() ? 1 - side : side]);
      branch = quantise(Draft{std::move(branch)}.finish(), own);
      for (std::string& note : quantise_branches(branch, own, machine, quantise))
        notes.push_back(std::move(note));
    });
  });
  return notes;
}

void quantise_branches_as_stated(Graph& graph) {
  for_each_choice(graph, states_encodings, [&](size_t index) {
    change_branches(graph.nodes[index], [](Graph& branch) {
      branch = quantise_as_stated(branch);
      quantise_branches_as_stated(branch);
    });
  });
}

}  // namespace tg::quant
