#include "formats/tflite/import/tensor_lists.hpp"

#include <algorithm>

#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scatter.hpp"

namespace tg::tflite {
namespace {

bool is_carried(const Node& node, std::string_view type) {
  return node.as<ops::Foreign>() && node.as<ops::Foreign>()->type == type &&
         node.inputs.size() == 3 && node.outputs.size() == 1;
}

class ListFinder {
 public:
  explicit ListFinder(const Graph& body) : body_(body), uses_(body) {}

  /// The operands of the Scatter that `concat` stands for, or none.
  std::vector<ValueId> operands_for(const Node& concat) const {
    if (!is_carried(concat, "CONCATENATION")) return {};
    const Node* head = slice_behind(concat.inputs[0]);
    const Node* tail = slice_behind(concat.inputs[2]);
    if (!head || !tail || head->inputs[0] != tail->inputs[0]) return {};
    const TensorType& list = body_.type(head->inputs[0]);
    TensorType row = list;
    if (list.rank() > 0) row.shape[0] = 1;
    if (list.rank() == 0 || body_.type(concat.outputs[0]) != list ||
        body_.type(concat.inputs[1]) != row || !is_all(head->inputs[1], 0) ||
        !is_all(tail->inputs[2], -1))
      return {};
    const std::optional<ValueId> index = leading_number(head->inputs[2], -1);
    const std::optional<ValueId> next = leading_number(tail->inputs[1], 0);
    if (!index || !next || !is_one_more(*next, *index)) return {};
    return {head->inputs[0], *index, concat.inputs[1]};
  }

  int producer_index(ValueId id) const { return uses_.producer[id]; }

 private:
  const Node* producer(ValueId id) const {
    return uses_.producer[id] == Uses::kNoProducer ? nullptr : &body_.nodes[uses_.producer[id]];
  }

  const Node* slice_behind(ValueId id) const {
    const Node* node = producer(id);
    const bool is_private = uses_.readers[id].size() == 1 && !uses_.is_output[id];
    return node && is_private && is_carried(*node, "SLICE") ? node : nullptr;
  }

  bool is_all(ValueId id, double number) const {
    const Value& value = body_.values[id];
    return value.is_constant() &&
           std::ranges::count(value.constant().doubles(), number) == value.type.elements();
  }

  /// For a vector whose other elements are all `rest`: its first, as a vector of one element.
  std::optional<ValueId> leading_number(ValueId vector, double rest) const {
    const Node* node = producer(vector);
    const bool is_joined = node && node->as<ops::Concat>() && node->inputs.size() == 2;
    if (is_joined && !is_all(node->inputs[1], rest)) return std::nullopt;
    const ValueId first = is_joined ? node->inputs[0] : vector;
    const TensorType& type = body_.type(first);
    return type == TensorType{DType::I32, {1}} ? std::optional(first) : std::nullopt;
  }

  ValueId before_reshapes(ValueId id) const {
    while (producer(id) && producer(id)->as<ops::Reshape>()) id = producer(id)->inputs[0];
    return id;
  }

  bool is_one_more(ValueId next, ValueId index) const {
    const Node* sum = producer(before_reshapes(next));
    const auto* op = sum ? sum->as<ops::Binary>() : nullptr;
    return op && op->kind == ops::Binary::Kind::Add && op->bounds.is_open() &&
           before_reshapes(sum->inputs[0]) == before_reshapes(index) && is_all(sum->inputs[1], 1);
  }

  const Graph& body_;
  Uses uses_;
};

}  // namespace

void recover_list_writes(Graph& body) {
  const ListFinder finder(body);
  for (Node& node : body.nodes) {
    std::vector<ValueId> operands = finder.operands_for(node);
    if (operands.empty()) continue;
    for (const size_t slice : {0, 2}) body.nodes[finder.producer_index(node.inputs[slice])].op = {};
    node.op = std::make_shared<ops::Scatter>();
    node.inputs = std::move(operands);
  }
  std::erase_if(body.nodes, [](const Node& node) { return !node.op; });
}

}  // namespace tg::tflite
