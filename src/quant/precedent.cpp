#include "quant/precedent.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "cpu/executor.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/taps.hpp"

namespace tg::quant {
namespace {

/// Equalising changes results by no more than rounding does.
constexpr double kSameDb = 60;

bool same_constant(const Value& one, const Value& other) {
  return one.type == other.type && (one.data == other.data || *one.data == *other.data);
}

bool same_layers(const Graph& one, const Graph& other) {
  // Where an axis is 1, either stands for the other.
  const auto moves = [](const Node& node) { return node.traits().rearranges; };
  const auto same_node = [&](const Node& a, const Node& b) {
    return (a.op->name() == b.op->name() || (moves(a) && moves(b))) && a.layer() == b.layer() &&
           a.inputs == b.inputs && a.outputs == b.outputs;
  };
  const auto same_value = [](const Value& a, const Value& b) {
    return a.type.same_encoding(b.type) && a.is_constant() == b.is_constant();
  };
  return one.inputs == other.inputs && one.outputs == other.outputs &&
         std::ranges::equal(one.values, other.values, same_value) &&
         std::ranges::equal(one.nodes, other.nodes, same_node);
}

/// The precedent's exact graph at the shapes of `form`, which has the same layers as its own.
std::optional<Graph> exact_at(const Precedent& precedent, const Graph& form) {
  Graph exact = precedent.exact;
  for (size_t id = 0; id < form.values.size(); ++id) {
    const Value& own = form.values[id];
    if (!own.is_constant() || !same_constant(own, precedent.form.values[id]))
      exact.values[id] = own;
  }
  const auto is_added = [&](ValueId id) { return id >= std::ssize(form.values); };
  size_t next = 0;
  for (Node& node : exact.nodes) {
    // The others are products that rescale channels, to or from an added value.
    if (next == form.nodes.size() || node.op != precedent.form.nodes[next].op) {
      const ValueId from = node.inputs[0], to = node.outputs[0];
      exact.values[is_added(to) ? to : from].type.shape =
          exact.type(is_added(to) ? from : to).shape;
      continue;
    }
    const Node& own = form.nodes[next++];
    node.op = own.op;
    for (size_t i = 0; i < own.outputs.size(); ++i)
      exact.values[node.outputs[i]].type = form.type(own.outputs[i]);
  }
  try {
    verify(exact);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
    return std::nullopt;  // The shapes have changed what is a channel.
  }
  return exact;
}

bool same_results(const Graph& one, const Graph& other, Tensors sample, ThreadPool& pool) {
  const std::vector<Tensor> wanted = cpu::Executor(one, pool).run(sample);
  const std::vector<Tensor> found = cpu::Executor(other, pool).run(sample);
  return std::ranges::equal(wanted, found, [](const Tensor& a, const Tensor& b) {
    return decibels(Noise::of(a, b).ratio()) >= kSameDb;
  });
}

std::vector<size_t> weighted_nodes(const Graph& graph) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (has_weights(graph.nodes[index])) indices.push_back(index);
  }
  return indices;
}

/// The layers whose weights depend on the shapes, such as an average spelled as a convolution.
std::set<std::string> layers_with_own_weights(const Graph& first, const Graph& form) {
  std::set<std::string> layers;
  for (const size_t index : weighted_nodes(form)) {
    for (const ValueId id : form.nodes[index].inputs) {
      if (form.values[id].is_constant() && !same_constant(form.values[id], first.values[id]))
        layers.insert(form.nodes[index].layer());
    }
  }
  return layers;
}

/// Replaces weights that were rounded to the nearest, and their biases, by the tuned ones.
bool take_weights(const Graph& tuned, const std::set<std::string>& own_layers, Graph& graph) {
  const std::vector<size_t> from = weighted_nodes(tuned);
  const std::vector<size_t> to = weighted_nodes(graph);
  if (from.size() != to.size()) return false;
  std::map<ValueId, ValueId> taken;
  for (size_t i = 0; i < to.size(); ++i) {
    const Node& model = tuned.nodes[from[i]];
    Node& node = graph.nodes[to[i]];
    const auto is_constant = [&](ValueId id) { return tuned.values[id].is_constant(); };
    // A bias counts in steps of the input.
    if (own_layers.contains(node.layer()) || node.inputs.size() != model.inputs.size() ||
        !graph.type(node.inputs[0]).same_encoding(tuned.type(model.inputs[0])) ||
        !std::all_of(model.inputs.begin() + 1, model.inputs.end(), is_constant))
      continue;
    for (size_t k = 1; k < node.inputs.size(); ++k) {
      const auto [known, is_new] = taken.try_emplace(model.inputs[k], graph.values.size());
      if (is_new) graph.values.push_back(tuned.values[model.inputs[k]]);
      node.inputs[k] = known->second;
    }
  }
  drop_unused_values(graph);
  verify(graph);
  return true;
}

Tensor repeated(const Tensor& tensor, const TensorType& type) {
  const Shape& shape = tensor.type.shape;
  const Shape strides = strides_of(shape);
  const int64_t width = byte_width(type.dtype);
  Tensor result = Tensor::zeros(type);
  for (int64_t i = 0, count = tensor.bytes().empty() ? 0 : type.elements(); i < count; ++i) {
    int64_t source = 0;
    for (int64_t axis = type.rank() - 1, rest = i; axis >= 0; rest /= type.shape[axis--])
      source += rest % type.shape[axis] % shape[axis] * strides[axis];
    std::memcpy(&(*result.storage)[i * width], &tensor.bytes()[source * width], width);
  }
  return result;
}

}  // namespace

std::optional<Graph> carry(const Precedent& precedent, Graph graph, Tensors sample,
                           ThreadPool& pool) {
  to_float_form(graph, precedent.compounds);
  if (!same_layers(precedent.form, graph)) return std::nullopt;
  const std::optional<Graph> exact = exact_at(precedent, graph);
  // Channels that were rescaled together at one shape need not belong together at another.
  if (!exact || !same_results(graph, *exact, sample, pool)) return std::nullopt;
  Graph result = draft(*exact, precedent.calibration, precedent.choices).finish();
  if (!take_weights(precedent.result, layers_with_own_weights(precedent.form, graph), result))
    return std::nullopt;
  return result;
}

Samples refitted(const Samples& samples, const std::vector<TensorSpec>& inputs) {
  int64_t bytes = 1;
  for (const TensorSpec& input : inputs) bytes += input.type.bytes();
  const Samples taken = spread(samples, std::max<int64_t>(kMostSampleBytes / bytes, 1));
  std::vector<std::vector<Tensor>> rows;
  for (int64_t index = 0; index < taken.count(); ++index) {
    std::vector<Tensor>& row = rows.emplace_back(taken.at(index));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [name, type, required] = inputs[i];
      row[i] = required ? Tensor{type, required} : repeated(row[i], type);
    }
  }
  return samples_from(rows);
}

Samples samples_from(const std::vector<std::vector<Tensor>>& rows) {
  std::vector<NamedArray> arrays;
  std::vector<TensorSpec> ports;
  for (size_t i = 0; i < rows[0].size(); ++i) {
    const TensorSpec& port = ports.emplace_back(TensorSpec{std::to_string(i), rows[0][i].type});
    TensorType stacked{port.type.dtype, port.type.shape};
    stacked.shape.insert(stacked.shape.begin(), std::ssize(rows));
    Bytes bytes;
    bytes.reserve(stacked.bytes());
    for (const std::vector<Tensor>& row : rows) append_bytes(bytes, row[i].bytes());
    arrays.push_back({port.name, Tensor::from_bytes(stacked, std::move(bytes))});
  }
  return {std::move(arrays), ports};
}

}  // namespace tg::quant
