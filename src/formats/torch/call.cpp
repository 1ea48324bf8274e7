#include "formats/torch/call.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/scope.hpp"

namespace tg::torch {
namespace {

constexpr int64_t kOnnxOpset = 23;
constexpr size_t kMostArguments = 4096;

/// The one member of a union.
const Json& member_of(const Json& choice) {
  if (!choice.is_object() || choice.size() != 1) bad_input("an argument is damaged");
  return choice.front();
}

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }

}  // namespace

Call::Call(const Json& node, Names& names, Builder& with)
    : builder(with), type(node.at("target")), node_(node), names_(names) {
  if (node.at("inputs").size() > kMostArguments)
    bad_input("a node has over {} arguments", kMostArguments);
  for (const Json& input : node.at("inputs")) {
    const std::string& name = text_of(input.at("name"));
    arguments_.push_back(name.empty() ? std::to_string(arguments_.size()) : name);
  }
  constexpr std::string_view kPrefix = "torch.ops.";
  if (!type.starts_with(kPrefix)) return;
  type.erase(0, kPrefix.size());
  if (const size_t dot = type.rfind('.'); dot != type.find('.')) {
    overload = type.substr(dot + 1);
    type.resize(dot);
  }
}

std::string_view Call::name_at(size_t index) const {
  if (index >= arguments_.size()) bad_input("its argument {} is missing", index + 1);
  return arguments_[index];
}

const Json* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name);
  if (found == arguments_.end()) return nullptr;
  seen_.emplace(name);
  const Json& argument = node_.at("inputs").at(found - arguments_.begin()).at("arg");
  return argument.contains("as_none") ? nullptr : &member_of(argument);
}

const Json& Call::required(std::string_view name) const {
  const Json* value = find(name);
  if (!value) bad_input("its argument {} is missing", quote(name));
  return *value;
}

bool Call::has(std::string_view name) const { return find(name) != nullptr; }

bool Call::is_tensor(std::string_view name) const {
  return has(name) && required(name).contains("name");
}

ValueId Call::tensor(std::string_view name) const {
  return names_.tensor(required(name).at("name"));
}

std::optional<ValueId> Call::optional_tensor(std::string_view name) const {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

onnx::Operands Call::optional_tensors(std::string_view name) const {
  onnx::Operands all;
  for (const Json& item : required(name)) {
    const Json& tensor = item.contains("as_tensor") ? item.at("as_tensor") : item;
    all.push_back(item.contains("as_none") ? std::nullopt
                                           : std::optional(names_.tensor(tensor.at("name"))));
  }
  return all;
}

Results Call::tensors(std::string_view name) const {
  Results all;
  for (const Json& item : required(name)) all.push_back(names_.tensor(item.at("name")));
  if (all.empty()) bad_input("its argument {} is empty", quote(name));
  return all;
}

ValueId Call::operand(std::string_view name, DType dtype) const {
  return is_tensor(name) ? builder.cast(tensor(name), dtype)
                         : full(builder, {dtype, {}}, number(name));
}

DType Call::result_dtype() const {
  const Json& first = member_of(node_.at("outputs").at(0));
  return names_.declared_dtype((first.is_array() ? first.at(0) : first).at("name"));
}

Number Call::number_of(const Json& given) const {
  if (given.contains("as_name")) return names_.number(given.at("as_name"));
  const Json& value = given.is_object() ? member_of(given) : given;
  if (value.is_boolean()) return Number::of(value.get<bool>());
  if (value.is_number_integer()) return Number::of(value.get<int64_t>());
  // JSON has no numbers for these.
  static const std::map<std::string, double> kWords = {
      {"Infinity", HUGE_VAL}, {"-Infinity", -HUGE_VAL}, {"NaN", std::nan("")}};
  const auto word = value.is_string() ? kWords.find(text_of(value)) : kWords.end();
  return {word != kWords.end() ? word->second : value.get<double>()};
}

Number Call::number(std::string_view name) const {
  if (!is_tensor(name)) return number_of(required(name));
  const Tensor known = builder.known(tensor(name), name);
  if (known.type.elements() != 1) bad_input("its {} is {}", name, describe(known.type));
  return is_float(known.type.dtype) ? Number{known.doubles()[0]} : Number::of(known.ints()[0]);
}

double Call::real(std::string_view name, std::optional<double> fallback) const {
  return fallback && !has(name) ? *fallback : number(name).real;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const std::optional<int64_t> value = number(name).integer;
  if (!value) bad_input("its argument {} is no integer", quote(name));
  return *value;
}

bool Call::flag(std::string_view name, bool fallback) const { return integer(name, fallback) != 0; }

std::vector<Number> Call::numbers(std::string_view name) const {
  const Json* value = find(name);
  if (!value) return {};
  if (!value->is_array()) return {number(name)};
  std::vector<Number> all;
  for (const Json& item : *value) all.push_back(number_of(item));
  return all;
}

Shape Call::integers(std::string_view name) const {
  Shape all;
  for (const Number& one : numbers(name)) {
    // With this limit, the importers' sums and products of two numbers cannot overflow.
    if (!one.integer || std::abs(one.real) > kMaxTensorBytes)
      bad_input("its argument {} has the entry {}", quote(name), one.real);
    all.push_back(*one.integer);
  }
  return all;
}

Shape Call::integers(std::string_view name, size_t count, int64_t fallback) const {
  const Shape all = integers(name);
  if (all.size() <= 1) return Shape(count, all.empty() ? fallback : all[0]);
  if (all.size() != count)
    bad_input("its argument {} has {} entries, expected {}", quote(name), all.size(), count);
  return all;
}

std::string Call::text(std::string_view name, const std::string& fallback) const {
  return has(name) ? text_of(required(name)) : fallback;
}

int64_t Call::axis(std::string_view name, std::optional<int64_t> fallback) const {
  return onnx::normal_axis(integer(name, fallback), std::max(builder.rank(x()), 1));
}

Results Call::onnx(std::string_view name, onnx::Operands inputs,
                   const std::vector<OnnxAttribute>& attributes, size_t outputs) const {
  using Type = onnx::Attribute::Type;
  onnx::NodeProto node{.op_type = name};
  node.outputs.assign(outputs, "result");
  for (const auto& [key, value] : attributes) {
    onnx::Attribute& attribute = node.attributes.emplace_back(onnx::Attribute{key});
    attribute.type = std::array{Type::Int, Type::Float, Type::Ints, Type::String}[value.index()];
    if (const auto* integer = std::get_if<int64_t>(&value)) attribute.integer = *integer;
    if (const auto* real = std::get_if<float>(&value)) attribute.real = *real;
    if (const auto* list = std::get_if<Shape>(&value)) attribute.integers = *list;
    if (const auto* text = std::get_if<std::string_view>(&value)) attribute.bytes = *text;
  }
  const onnx::GraphProto no_graph;
  const onnx::Functions no_functions;
  onnx::Scope scope(no_graph, builder, no_functions, kOnnxOpset);
  return onnx::find_operator(name)->import(
      builder, onnx::Call(node, std::move(inputs), kOnnxOpset, scope, builder));
}

void Call::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) seen_.emplace(name);
}

void Call::finish() const {
  // These say where and how a tensor is kept. Its type is that of the result.
  ignore({"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"});
  for (const std::string& name : arguments_) {
    if (!seen_.contains(name) && has(name))
      unsupported("its argument {} is not supported", quote(name));
  }
}

void refuse_training() { unsupported("it is in training mode; call eval() before exporting"); }

ValueId full(Builder& builder, const TensorType& type, Number number) {
  const Tensor one = Tensor::zeros(type.with_shape({}));
  number.integer ? one.set_ints({&*number.integer, 1}) : one.set_doubles({&number.real, 1});
  return builder.broadcast(builder.constant(one), type.shape);
}

}  // namespace tg::torch
