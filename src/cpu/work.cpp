#include "cpu/work.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.hpp"
#include "cpu/convolutions.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"

namespace tg::cpu {
namespace {

constexpr int64_t kTableEntries = 256;

bool is_elementwise(const Graph& graph, const Node& node) {
  const auto is_plain = [&](ValueId id) {
    return !graph.type(id).quant || !graph.type(id).quant->is_per_axis();
  };
  return node.traits().is_elementwise && std::ranges::all_of(node.inputs, is_plain) &&
         is_plain(node.outputs[0]);
}

/// Finds the values that are functions of one 8-bit value, with the reference evaluation.
class Tables {
 public:
  explicit Tables(const Graph& graph) : graph_(graph) {}

  /// Nodes must come in topological order.
  void tabulate(Work& work) {
    if (!is_elementwise(graph_, work) || graph_.type(work.outputs[0]).elements() == 0) return;
    const TensorType& out = graph_.type(work.outputs[0]);
    std::optional<ValueId> source;
    std::vector<Tensor> operands;
    for (const ValueId id : work.inputs) {
      const Value& value = graph_.values[id];
      if (value.is_constant() && value.type.elements() == 1) {
        operands.push_back({value.type.with_shape({}), value.data});
        continue;
      }
      const std::optional<Function> function = function_of(id);
      if (!function || source.value_or(function->source) != function->source) return;
      source = function->source;
      operands.push_back(function->entries);
    }
    if (!source) return;
    const Tensor entries = Tensor::zeros(out.with_shape({kTableEntries}));
    try {
      work.op->evaluate(operands, {&entries, 1});
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
      return;  // The operator refuses some byte, which the data may never hold.
    }
    known_.emplace(work.outputs[0], Function{*source, entries});
    if (!is_byte(out)) return;
    work.inputs = {*source};
    work.table = entries.storage;
  }

  /// Call this for a value that has other readers. It is computed anyway, so later tables may start
  /// from it.
  void forget(ValueId id) { known_.erase(id); }

 private:
  struct Function {
    ValueId source;
    Tensor entries;
  };

  std::optional<Function> function_of(ValueId id) const {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    if (!is_byte(graph_.type(id))) return std::nullopt;
    const Tensor all = Tensor::zeros(graph_.type(id).with_shape({kTableEntries}));
    std::iota(all.storage->begin(), all.storage->end(), 0);
    return Function{id, all};
  }

  const Graph& graph_;
  std::map<ValueId, Function> known_;
};

class Stater {
 public:
  Stater(const Graph& graph, const Uses& uses) : graph_(graph), uses_(uses) {}

  /// Lets the work absorb the Converts around it, and gives the index of the later one if there is
  /// one.
  std::optional<int> state(Work& work) const {
    if (work.inputs.empty() || work.outputs.size() != 1 ||
        graph_.type(work.outputs[0]).dtype != DType::F32 ||
        graph_.type(work.outputs[0]).elements() == 0) {
      return std::nullopt;
    }
    const std::optional<ValueId> x = bytes_behind(work.inputs[0]);
    if (!x) return std::nullopt;
    const std::optional<int> after = quantiser_of(work.outputs[0]);
    Work stated = work;
    stated.is_stated = true;
    stated.inputs[0] = *x;
    if (after) stated.outputs = graph_.nodes[*after].outputs;
    if (const auto* binary = work.as<ops::Binary>()) {
      const std::optional<ValueId> y = bytes_behind(work.inputs[1]);
      if (!y || *y == *x || !after || binary->kind > ops::Binary::Kind::Mul) return std::nullopt;
      stated.inputs[1] = *y;
    } else if (!has_stated_convolution(graph_, stated)) {
      return std::nullopt;
    }
    work = std::move(stated);
    return after;
  }

 private:
  /// Whether the type's numbers and their products stay finite.
  static bool is_tame(const TensorType& type) {
    return is_scaled_byte(type) && type.quant->scale() > 1e-15F && type.quant->scale() < 1e15F;
  }

  std::optional<ValueId> bytes_behind(ValueId id) const {
    if (uses_.producer[id] == Uses::kNoProducer || graph_.type(id).dtype != DType::F32)
      return std::nullopt;
    const Node& node = graph_.nodes[uses_.producer[id]];
    if (!node.as<ops::Convert>() || !is_tame(graph_.type(node.inputs[0]))) return std::nullopt;
    return node.inputs[0];
  }

  std::optional<int> quantiser_of(ValueId id) const {
    if (uses_.readers[id].size() != 1 || uses_.is_output[id]) return std::nullopt;
    const Node& node = graph_.nodes[uses_.readers[id][0]];
    const auto* convert = node.as<ops::Convert>();
    if (!convert || convert->ties != ops::Convert::Ties::ToEven || convert->by_reciprocal ||
        !is_tame(graph_.type(node.outputs[0])))
      return std::nullopt;
    return uses_.readers[id][0];
  }

  const Graph& graph_;
  const Uses& uses_;
};

/// The numbers that a value can hold, if it is made as MatMulInteger's operands are.
std::optional<ops::IntRange> range_of(const Graph& graph, const Uses& uses, ValueId id,
                                      int depth = 0) {
  constexpr int kDeepest = 4;
  const Value& value = graph.values[id];
  if (is_byte(value.type)) return {{lowest(value.type.dtype), highest(value.type.dtype)}};
  if (value.type.dtype != DType::I32 || value.type.quant || value.type.elements() == 0)
    return std::nullopt;
  if (value.is_constant()) {
    const auto [least, most] = std::ranges::minmax(value.constant().as<int32_t>());
    return {{least, most}};
  }
  if (uses.producer[id] == Uses::kNoProducer || depth == kDeepest) return std::nullopt;
  const Node& node = graph.nodes[uses.producer[id]];
  const auto operand = [&](int i) { return range_of(graph, uses, node.inputs[i], depth + 1); };
  if (node.as<ops::Cast>() || node.as<ops::Reshape>()) return operand(0);
  const auto* binary = node.as<ops::Binary>();
  if (!binary || binary->kind != ops::Binary::Kind::Sub || !binary->bounds.is_open())
    return std::nullopt;
  const std::optional<ops::IntRange> a = operand(0), b = operand(1);
  if (!a || !b) return std::nullopt;
  return {{a->min - b->max, a->max - b->min}};
}

Work work_of(const Graph& graph, const Uses& uses, const Node& node) {
  const auto is_narrow = [&](ValueId id) {
    const std::optional<ops::IntRange> range = range_of(graph, uses, id);
    return graph.type(id).dtype == DType::I32 && range && range->min >= -UINT8_MAX &&
           range->max <= UINT8_MAX;
  };
  Work work{node};
  work.is_narrow = node.as<ops::MatMul>() && graph.values[node.inputs[1]].is_constant() &&
                   graph.type(node.outputs[0]).dtype == DType::I32 &&
                   std::ranges::all_of(node.inputs, is_narrow);
  return work;
}

/// A decoder's step reads each key once, so moving the keys first would take longer than the rest.
void absorb_key_transpose(const Graph& graph, const Uses& uses, Work& work,
                          std::vector<Work>& works) {
  if (!work.as<ops::Attention>() || graph.type(work.inputs[0]).shape.end()[-2] != 1) return;
  const ValueId keys = work.inputs[1];
  const auto has_kernel = [&](ValueId id) {
    return graph.type(id).dtype == DType::F32 && graph.type(id).elements() > 0;
  };
  if (uses.producer[keys] == Uses::kNoProducer || uses.readers[keys].size() != 1 ||
      uses.is_output[keys] || std::ranges::count(work.inputs, keys) != 1 ||
      !std::ranges::all_of(work.inputs, has_kernel) || !has_kernel(work.outputs[0]))
    return;
  Work& before = works[uses.producer[keys]];
  const auto* transpose = before.op ? before.as<ops::Transpose>() : nullptr;
  Shape swapped(graph.type(keys).rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped.back(), swapped.end()[-2]);
  if (!transpose || transpose->order != swapped) return;
  work.inputs[1] = before.inputs[0];
  work.has_keys_in_rows = true;
  before.op = nullptr;
}

/// Drops the elementwise works whose results are no longer read.
void drop_unread(const Graph& graph, std::vector<Work>& works) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[id] = true;
  for (auto work = works.rbegin(); work != works.rend(); ++work) {
    if (work->op && is_elementwise(graph, *work) && !is_read[work->outputs[0]]) work->op = nullptr;
    if (!work->op) continue;
    for (const ValueId id : work->inputs) is_read[id] = true;
  }
  std::erase_if(works, [](const Work& work) { return !work.op; });
}

}  // namespace

bool is_byte(const TensorType& type) { return type.dtype == DType::I8 || type.dtype == DType::U8; }

bool is_scaled_byte(const TensorType& type) {
  return is_byte(type) && type.quant && !type.quant->is_per_axis();
}

std::vector<Work> plain_works(const Graph& graph) {
  const Uses uses(graph);
  std::vector<Work> works;
  for (const Node& node : graph.nodes)
    Tables(graph).tabulate(works.emplace_back(work_of(graph, uses, node)));
  return works;
}

std::vector<Work> merged_works(const Graph& graph) {
  const Uses uses(graph);
  const Stater stater(graph, uses);
  Tables tables(graph);
  std::vector<Work> works;
  for (const Node& node : graph.nodes) works.push_back(work_of(graph, uses, node));
  for (Work& work : works) {
    if (!work.op) continue;
    if (const std::optional<int> taken = stater.state(work)) works[*taken].op = nullptr;
    if (work.is_stated) continue;
    absorb_key_transpose(graph, uses, work, works);
    tables.tabulate(work);
    const auto reads_as_table = [&](int reader) {
      return is_elementwise(graph, graph.nodes[reader]);
    };
    if (work.table && !std::ranges::all_of(uses.readers[work.outputs[0]], reads_as_table))
      tables.forget(work.outputs[0]);
  }
  drop_unread(graph, works);
  return works;
}

}  // namespace tg::cpu
