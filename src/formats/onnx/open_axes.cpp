#include "formats/onnx/open_axes.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/reshape.hpp"

namespace tg::onnx {
namespace {

bool is_fixed(const std::vector<int64_t>& series) {
  return std::ranges::count(series, series[0]) == std::ssize(series);
}

bool is_wired_alike(const Graph& one, const Graph& other) {
  const auto same_node = [](const Node& a, const Node& b) {
    return a.op->name() == b.op->name() && a.inputs == b.inputs && a.outputs == b.outputs;
  };
  const auto same_value = [](const Value& a, const Value& b) {
    return a.type.dtype == b.type.dtype && a.type.rank() == b.type.rank() &&
           a.is_constant() == b.is_constant();
  };
  return one.inputs == other.inputs && one.outputs == other.outputs &&
         std::ranges::equal(one.values, other.values, same_value) &&
         std::ranges::equal(one.nodes, other.nodes, same_node);
}

/// Whether `part` is the start of `whole`, taken only at index 0 of the `repeated` axes. Quantised
/// constants have scales of their own, so they may differ by a step.
bool is_start_of(const Tensor& part, const Tensor& whole, const std::vector<bool>& repeated) {
  const auto numbers = [](const Tensor& tensor) {
    if (!tensor.type.quant) return tensor.doubles();
    const std::vector<float> reals = tensor.reals();
    return std::vector<double>(reals.begin(), reals.end());
  };
  const auto step = [](const Tensor& tensor) {
    return tensor.type.quant ? std::ranges::max(tensor.type.quant->scales) : 0;
  };
  const Shape &shape = part.type.shape, strides = strides_of(whole.type.shape);
  for (int axis = 0; axis < part.type.rank(); ++axis) {
    if (!repeated[axis] && shape[axis] > whole.type.shape[axis]) return false;
  }
  const std::vector<double> own = numbers(part), all = numbers(whole);
  const double slack = std::max(step(part), step(whole));
  for (int64_t i = 0; i < std::ssize(own); ++i) {
    int64_t at = 0;
    for (int64_t axis = part.type.rank() - 1, rest = i; axis >= 0; rest /= shape[axis--])
      at += repeated[axis] ? 0 : rest % shape[axis] * strides[axis];
    if (at >= std::ssize(all) || (own[i] != all[at] && !(std::abs(own[i] - all[at]) <= slack)))
      return false;
  }
  return true;
}

/// An ONNX operator and a number that turn the series `from` into `to`.
std::optional<std::pair<const char*, int64_t>> step_between(const Shape& from, const Shape& to) {
  const auto holds = [&](const auto& rule) { return std::ranges::equal(from, to, {}, rule); };
  if (const int64_t k = to[0] - from[0]; holds([&](int64_t x) { return x + k; }))
    return {{"Add", k}};
  if (from[0] <= 0 || to[0] <= 0 || to[0] > kMaxTensorBytes) return std::nullopt;
  if (const int64_t k = to[0] / from[0]; holds([&](int64_t x) { return x * k; }))
    return {{"Mul", k}};
  if (const int64_t k = from[0] / to[0];
      k > 0 && holds([&](int64_t x) { return x % k == 0 ? x / k : -1; }))
    return {{"Div", k}};
  return std::nullopt;
}

}  // namespace

OpenAxes::OpenAxes(GraphWriter& out, std::span<const Graph> graphs) : out_(out), graphs_(graphs) {
  const Graph& graph = graphs[0];
  if (!std::ranges::all_of(graphs, [&](const Graph& it) { return is_wired_alike(graph, it); }))
    unsupported("other shapes give it other layers");
  std::vector<ValueId> ids = graph.inputs;
  for (const Node& node : graph.nodes) std::ranges::copy(node.outputs, std::back_inserter(ids));
  for (const ValueId id : ids) {
    for (int axis = 0; axis < graph.type(id).rank(); ++axis) {
      const Series series = series_of(id, axis);
      if (!is_fixed(series) && axes_.try_emplace(series, id, axis).second) order_.push_back(series);
    }
  }
}

OpenAxes::Series OpenAxes::series_of(ValueId id, int axis) const {
  Series series;
  for (const Graph& graph : graphs_) series.push_back(graph.type(id).shape[axis]);
  return series;
}

bool OpenAxes::changes_shape(ValueId id) const {
  const Shape& first = graphs_[0].type(id).shape;
  return std::ranges::any_of(graphs_, [&](const Graph& it) { return it.type(id).shape != first; });
}

Names OpenAxes::axes_of(ValueId id) const {
  Names names;
  for (int axis = 0; axis < graphs_[0].type(id).rank(); ++axis) {
    const Series series = series_of(id, axis);
    std::string& name = names.emplace_back(is_fixed(series) ? "" : "?");
    if (name.empty() || !axes_.contains(series)) continue;
    // An axis that equals an input's takes that one's name.
    for (const auto& [port, place] : {std::pair(id, axis), axes_.at(series)}) {
      const Names& given = graphs_[0].values[port].open_axes;
      if (place < std::ssize(given) && given[place].size() > 0 && given[place] != "?")
        name = given[place];
    }
  }
  return names;
}

std::optional<std::string> OpenAxes::find(const Series& wanted, const Names& names) {
  if (written_.contains(wanted)) return written_[wanted];
  const auto is_there = [&](const Series& series) {
    return !names[axes_.at(series).first].empty();
  };
  if (axes_.contains(wanted) && is_there(wanted)) {
    const auto [id, axis] = axes_.at(wanted);
    return written_[wanted] =
               out_.add("Gather", {out_.add("Shape", {names[id]}), out_.integers({axis})});
  }
  const std::span known(order_.begin(), std::ranges::find_if_not(order_, is_there));
  for (const Series& one : known) {
    const auto step = step_between(one, wanted);
    if (!step) continue;
    const std::string result =
        out_.add(step->first, {find(one, names).value(), out_.integers({step->second})});
    // Slice would count a negative index from the end, where the axis is shorter than any probe's.
    return written_[wanted] =
               step->second < 0 ? out_.add("Max", {result, out_.integers({0})}) : result;
  }
  for (const Series& one : known) {
    Series rest;
    for (size_t i = 0; i < wanted.size(); ++i)
      rest.push_back(one[i] > 0 && wanted[i] % one[i] == 0 ? wanted[i] / one[i] : 0);
    // Each factor is at least 2, so the search ends soon.
    if (std::ranges::min(rest) < 2 || std::ranges::min(one) < 2) continue;
    if (const std::optional<std::string> other = find(rest, names))
      return written_[wanted] = out_.add("Mul", {find(one, names).value(), *other});
  }
  return std::nullopt;
}

std::string OpenAxes::write_list(const std::vector<Series>& list, const Names& names,
                                 std::optional<ValueId> reshaped) {
  Shape numbers;
  std::vector<size_t> open;
  for (int axis = 0; const Series& series : list) {
    const bool is_copied = reshaped && !is_fixed(series) &&
                           axis < graphs_[0].type(*reshaped).rank() &&
                           series == series_of(*reshaped, axis);
    if (!is_fixed(series) && !is_copied) open.push_back(axis);
    numbers.push_back(is_copied ? 0 : series[0]);
    ++axis;
  }
  // A Reshape works out one extent by itself.
  bool has_wild_card = reshaped.has_value();
  Names parts(list.size());
  for (const size_t axis : open) {
    const auto found = has_wild_card && open.size() == 1 ? std::nullopt : find(list[axis], names);
    if (!found && !std::exchange(has_wild_card, false))
      unsupported("one of its sizes does not follow from those of other tensors");
    found ? void(parts[axis] = *found) : void(numbers[axis] = -1);
  }
  if (std::ranges::all_of(parts, &std::string::empty)) return out_.integers(numbers);
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    if (parts[axis].empty()) parts[axis] = out_.integers({numbers[axis]});
  }
  return out_.add("Concat", parts, {{"axis", 0}});
}

std::string OpenAxes::write_constant(ValueId id, const Names& names) {
  // A shorter table more likely comes from a probe's size than from a limit of the model.
  constexpr int64_t kShortestTable = 32;
  const Value& value = graphs_[0].values[id];
  const auto refuse = [&] {
    unsupported("its constant {} changes with the shapes", quote(value.name));
  };
  if (!changes_shape(id)) {
    for (const Graph& graph : graphs_) {
      if (graph.type(id) != value.type || *graph.values[id].data != *value.data) refuse();
    }
    return onnx::write_constant(out_, value);
  }
  const auto stored = [&](const Graph& graph) {
    return graph.values[id].origin ? *graph.values[id].origin : graph.values[id].constant();
  };
  const Tensor whole = stored(graphs_[0]);
  if (whole.type.shape != value.type.shape) refuse();
  std::vector<bool> repeated(value.type.rank());
  std::vector<Series> extents, ends;
  for (int axis = 0; axis < value.type.rank(); ++axis) {
    const Series& series = extents.emplace_back(series_of(id, axis));
    repeated[axis] = !is_fixed(series);
    repeated[axis] = repeated[axis] && is_start_of(whole, whole, repeated);
    ends.push_back(repeated[axis] ? Series(series.size(), 1) : series);
    if (is_fixed(ends.back())) continue;
    if (series[0] < kShortestTable) refuse();
    has_tables_ = true;
  }
  for (const Graph& graph : graphs_) {
    if (stored(graph).type.rank() != whole.type.rank() ||
        !is_start_of(stored(graph), whole, repeated))
      refuse();
  }
  const std::string cut =
      out_.add("Slice", {onnx::write_constant(out_, value), out_.integers(Shape(ends.size())),
                         write_list(ends, names)});
  return out_.add("Expand", {cut, write_list(extents, names)});
}

Names OpenAxes::write_node(size_t index, const Names& inputs, const Names& names) {
  const Graph& graph = graphs_[0];
  const Node& node = graph.nodes[index];
  if (node.as<ops::Convert>() && graph.values[node.inputs[0]].is_constant())
    return onnx::write_node(out_, graph, node, inputs);
  // Each graph's node is written aside, which must give the same but for its lists of integers.
  std::vector<std::vector<Shape>> lists;
  std::optional<std::string> form;
  for (const Graph& each : graphs_) {
    WrittenModel model{out_.model.storage};
    model.storage.external = nullptr;
    GraphWriter aside(model);
    aside.list_writer = [&own = lists.emplace_back()](const Shape& list) {
      own.push_back(list);
      return std::to_string(list.size());
    };
    onnx::write_node(aside, each, each.nodes[index], Names(inputs.size(), "operand"));
    const std::string bytes = aside.finish().bytes;
    if (form.value_or(bytes) != bytes || lists.back().size() != lists[0].size() ||
        (!form && !model.obstacles.empty()))
      unsupported("its attributes change with the shapes");
    form = bytes;
  }
  Names written;
  for (size_t i = 0; i < lists[0].size(); ++i) {
    std::vector<Series> list(lists[0][i].size());
    for (size_t entry = 0; entry < list.size(); ++entry) {
      for (const std::vector<Shape>& own : lists) list[entry].push_back(own[i].at(entry));
    }
    const bool reshapes = node.as<ops::Reshape>() && graph.type(node.outputs[0]).elements() > 0;
    written.push_back(
        write_list(list, names, reshapes ? std::optional(node.inputs[0]) : std::nullopt));
  }
  size_t next = 0;
  out_.list_writer = [&](const Shape&) { return written.at(next++); };
  Names results = onnx::write_node(out_, graph, node, inputs);
  out_.list_writer = nullptr;
  return results;
}

}  // namespace tg::onnx
