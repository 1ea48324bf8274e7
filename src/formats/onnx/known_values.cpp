// The part of Builder that finds the contents of values which decide shapes.
#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/samples/samples.hpp"
#include "formats/onnx/builder.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"

namespace tg::onnx {
namespace {

using namespace ops;

/// How many nodes back the entries of a shape are followed.
constexpr int kMaxTrace = 6;

void require(Value& input, const std::shared_ptr<TensorBytes>& contents,
             const ReadOptions& options) {
  input.required = contents;
  if (!options.note) return;
  std::vector<std::string> numbers;
  for (const double number : Tensor{input.type, contents}.doubles())
    numbers.push_back(fmt::format("{}", number));
  options.note(fmt::format("input {} decides shapes; the model is specialised on its value [{}]",
                           quote(input.name), join(numbers, ", ")));
}

}  // namespace

std::shared_ptr<TensorBytes> Builder::specialise(ValueId input, std::string_view role) {
  if (const std::optional<ValueId> outer = facts(input).outer)
    return parent_->known(*outer, role).storage;
  Value& value = graph_.values[input];
  if (value.required) return value.required;
  const std::vector<NamedArray>* samples = import_.options.samples;
  const ArrayView* array =
      samples ? find_array(*samples, value.name, graph_.inputs.size()) : nullptr;
  if (!array) {
    unsupported(
        "its {} comes from input {}, whose value we need in advance; give data that holds it with "
        "--input or --calib, or export it as a constant",
        role, quote(value.name));
  }
  require(value, Samples({{value.name, *array}}, {{value.name, value.type}}).at(0)[0].storage,
          import_.options);
  return value.required;
}

std::shared_ptr<TensorBytes> Builder::evaluate_known(ValueId id, std::string_view role) {
  const auto stored = [&](ValueId each) {
    return is_constant(each) ? graph_.values[each].data : facts(each).known;
  };
  // A node's operands have lower ids than its result.
  std::set<ValueId> needed;
  for (std::vector<ValueId> waiting{id}; !waiting.empty();) {
    const ValueId next = waiting.back();
    waiting.pop_back();
    if (stored(next) || !needed.insert(next).second) continue;
    import_.spend(1);
    if (const Node* node = producer(next))
      waiting.insert(waiting.end(), node->inputs.begin(), node->inputs.end());
  }
  for (const ValueId each : needed) {
    const Node* node = producer(each);
    if (!node) {
      facts(each).known = specialise(each, role);
      continue;
    }
    reserve(type(each));
    std::vector<Tensor> operands;
    for (const ValueId operand : node->inputs) {
      import_.spend(type(operand).elements() >> 12);
      operands.push_back({type(operand), stored(operand)});
    }
    facts(each).known = evaluate(graph_, *node, operands)[0].storage;
  }
  return stored(id);
}

/// For a short vector of integers that is put together from others: a single value for each entry.
std::optional<std::vector<ValueId>> Builder::entries(ValueId id, int depth) {
  const int64_t count = type(id).elements();
  if (count > static_cast<int64_t>(kMaxRank) || rank(id) > 1 || is_float(dtype(id)) || padding(id))
    return std::nullopt;
  if (facts(id).most) return std::vector{id};
  std::vector<ValueId> found;
  if (is_knowable(id)) {
    if (count == 1) return std::vector{id};
    for (int64_t i = 0; i < count; ++i) found.push_back(at(reshape(id, {count}), 0, i));
    return found;
  }
  if (!producer(id) || depth == kMaxTrace) return std::nullopt;
  const Node node = *producer(id);
  const bool picks = node.as<Slice>() || (node.as<Gather>() && is_constant(node.inputs[1]));
  const bool keeps =
      node.as<Concat>() || node.as<Reshape>() || (node.as<Cast>() && byte_width(dtype(id)) >= 4);
  if (!picks && !keeps) return std::nullopt;
  for (const ValueId part : std::span(node.inputs).first(picks ? 1 : node.inputs.size())) {
    import_.spend(1);
    const std::optional<std::vector<ValueId>> more = entries(part, depth + 1);
    if (!more) return std::nullopt;
    found.insert(found.end(), more->begin(), more->end());
  }
  if (!picks) return found;
  // The node picks among ids just as among numbers.
  std::vector<Tensor> operands{
      Tensor::from_ints({DType::I64, {std::ssize(found)}}, Shape(found.begin(), found.end()))};
  if (node.as<Gather>()) operands.push_back(contents(node.inputs[1]));
  const Tensor picked = Tensor::zeros({DType::I64, shape(id)});
  node.op->evaluate(operands, {&picked, 1});
  const std::vector<int64_t> ids = picked.ints();
  return std::vector<ValueId>(ids.begin(), ids.end());
}

/// A constant in place of entries that were picked from the fixed part of a shape.
ValueId Builder::fixed_entries(ValueId id) {
  const std::optional<std::vector<ValueId>> parts = entries(id, 0);
  if (!parts ||
      !std::all_of(parts->begin(), parts->end(), [&](ValueId part) { return is_constant(part); }))
    return id;
  Shape numbers;
  for (const ValueId part : *parts) numbers.push_back(contents(part).ints()[0]);
  return constant(Tensor::from_ints(type(id), numbers));
}

/// The integers of a value that comes from the data.
Shape Builder::decide(ValueId id, std::string_view role) {
  const std::optional<std::vector<Shape>>& found = import_.options.decided;
  if (!found || parent_ || padding(id) || type(id).elements() > int64_t{kMaxRank})
    unsupported("its {} must be constant, not come from the data", role);
  if (decided_.contains(id)) return decided_[id];
  if (decided_.size() == found->size()) throw Undecided{id};
  const Shape& numbers = (*found)[decided_.size()];
  TG_ASSERT(std::ssize(numbers) == type(id).elements());
  return decided_[id] = numbers;
}

int64_t Builder::true_count(ValueId flags) {
  // Each decision costs a probe, so masks that are spread or negated go by their origin.
  int64_t factor = 1, offset = 0;
  for (const Node* node = producer(flags);
       node && !node->inputs.empty() && dtype(node->inputs[0]) == DType::Bool;
       node = producer(flags)) {
    const ValueId x = node->inputs[0];
    const auto* gather = node->as<Gather>();
    const auto* binary = node->as<Binary>();
    if (binary && binary->kind == Binary::Kind::Xor && is_constant(node->inputs[1]) &&
        type(node->inputs[1]).elements() == 1 && contents(node->inputs[1]).ints()[0] != 0) {
      offset += factor * type(x).elements();
      factor = -factor;
    } else if (gather && shape(x)[gather->axis] == 1) {
      factor *= type(node->inputs[1]).elements();
    } else if (!node->traits().rearranges) {
      break;
    }
    import_.spend(1);
    flags = x;
  }
  if (!true_counts_.contains(flags)) {
    const ValueId ones = cast(reshape(flags, {type(flags).elements()}), DType::I64);
    true_counts_[flags] = decide(reduce(Reduce::Kind::Sum, ones, {0}, true), "count")[0];
  }
  return offset + factor * true_counts_[flags];
}

Extents Builder::extents(ValueId id, std::string_view role) {
  if (is_float(dtype(id)))
    bad_input("it has {} for its {}, expected integers", describe(type(id)), role);
  if (is_knowable(id)) return {known(id, role).ints()};
  const std::optional<std::vector<ValueId>> parts = entries(id, 0);
  if (!parts) return {decide(id, role)};
  Extents result;
  for (const ValueId part : *parts) {
    const std::optional<int64_t> most = facts(part).most;
    if (most && result.padding) unsupported("two entries of its {} come from the data", role);
    if (most) result.padding = {std::ssize(result.shape), part};
    result.shape.push_back(most ? *most : known(part, role).ints()[0]);
  }
  return result;
}

Tensor Builder::known(ValueId id, std::string_view role) {
  // A session has no samples to specialise on, and finds the value at each call.
  if (is_knowable(id) && !is_constant(id) && !is_float(dtype(id)) && !parent_ &&
      import_.options.decided && !import_.options.samples)
    return Tensor::from_ints(type(id), decide(id, role));
  if (is_knowable(id)) return {type(id), evaluate_known(id, role)};
  if (!is_float(dtype(id))) {
    const Extents traced = extents(id, role);
    if (!traced.padding) return Tensor::from_ints(type(id), traced.shape);
  }
  unsupported("its {} must be constant, not come from the data", role);
}

bool Builder::assume(ValueId condition, bool outcome) {
  ValueId input = condition;
  Tensor wanted = Tensor::from_ints(type(condition), Shape{outcome});
  if (const Node* node = producer(condition)) {
    const auto* test = node->as<Compare>();
    if (!test || test->kind != (outcome ? Compare::Kind::Equal : Compare::Kind::NotEqual))
      return false;
    const bool constant_first = is_constant(node->inputs[0]);
    input = node->inputs[constant_first ? 1 : 0];
    wanted = contents(node->inputs[constant_first ? 0 : 1]);
  }
  if (parent_ || producer(input) || !is_knowable(input) || !wanted.storage || is_constant(input) ||
      wanted.type.dtype != dtype(input) || graph_.values[input].required) {
    return false;
  }
  require(graph_.values[input], wanted.storage, import_.options);
  return true;
}

}  // namespace tg::onnx
