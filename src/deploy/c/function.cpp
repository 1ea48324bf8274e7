#include "deploy/c/function.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/ops/rules.hpp"

namespace tg::c {
namespace {

std::string advanced(const std::string& start, const std::string& index, int64_t stride) {
  if (stride == 0) return start;
  const std::string term = stride == 1 ? index : fmt::format("{} * {}", index, stride);
  return start == "0" ? term : start + " + " + term;
}

/// Whether the code has a name that ends in a number, and not only one with a longer number.
bool mentions(std::string_view code, std::string_view name) {
  for (size_t at = code.find(name); at != code.npos; at = code.find(name, at + 1)) {
    if (!std::isdigit(static_cast<uint8_t>(code[at + name.size()]))) return true;
  }
  return false;
}

/// One loop of a nest, with a stride for each walk.
struct Axis {
  int64_t count;
  Shape strides;
};

/// Leaves out the axes of one element, and merges neighbours that all walks go through evenly.
std::vector<Axis> merged_axes(const Shape& shape, const std::vector<Walk>& walks) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Axis axis{shape[i]};
    for (const Walk& walk : walks) axis.strides.push_back(walk.strides[i]);
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * shape[i]; };
    if (!axes.empty() && std::ranges::equal(axes.back().strides, axis.strides, continues)) {
      axis.count *= axes.back().count;
      axes.pop_back();
    }
    axes.push_back(std::move(axis));
  }
  if (axes.empty()) axes.push_back({1, Shape(walks.size(), 1)});
  return axes;
}

}  // namespace

Walk Walk::broadcasting(const Shape& from, const Shape& to) {
  Walk walk{Shape(to.size())};
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != 1)
      walk.strides[to.size() - from.size() + axis] = stride_of(from, static_cast<int64_t>(axis));
  }
  return walk;
}

std::string Function::fresh_name(std::string_view stem) {
  return fmt::format("{}_{}", stem, names_++);
}

void Function::block(std::string_view head, const std::function<void()>& body) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  ++depth_;
  body();
  --depth_;
  line("}}");
}

void Function::loop(int64_t count, const std::function<void(const std::string&)>& body) {
  const std::string index = fmt::format("i{}", depth_);
  if (count == 1) return block("", [&] { body("0"); });
  block(fmt::format("for (int32_t {0} = 0; {0} < {1}; ++{0})", index, count), [&] { body(index); });
}

void Function::rows(const Shape& shape, const std::vector<Walk>& walks,
                    const std::function<void(const Indices&, int64_t, const Shape&)>& body) {
  if (element_count(shape) == 0) return;
  const std::vector<Axis> axes = merged_axes(shape, walks);
  const std::function<void(size_t, const Indices&)> nest = [&](size_t level, const Indices& at) {
    const Axis& axis = axes[level];
    if (level + 1 == axes.size()) return body(at, axis.count, axis.strides);
    loop(axis.count, [&](const std::string& index) {
      Indices inner(at.size());
      for (size_t i = 0; i < at.size(); ++i) inner[i] = advanced(at[i], index, axis.strides[i]);
      nest(level + 1, inner);
    });
  };
  Indices starts;
  for (const Walk& walk : walks) starts.push_back(walk.start);
  nest(0, starts);
}

void Function::loops(const Shape& shape, const std::vector<Walk>& walks,
                     const std::function<void(const Indices&)>& body) {
  rows(shape, walks, [&](Indices at, int64_t count, const Shape& steps) {
    loop(count, [&](const std::string& index) {
      for (size_t i = 0; i < at.size(); ++i)
        at[i] = advanced(at[i], index, count == 1 ? 0 : steps[i]);
      body(at);
    });
  });
}

void Function::fail_if(std::string_view condition, std::string_view status) {
  can_fail_ = true;
  line("if ({}) return {};", condition, unit.macro(status));
}

std::string Function::call(const Function& inner, std::string_view stem, std::string_view comment) {
  const std::string name = unit.add_function(stem, comment, inner.can_fail_, inner.text());
  std::string statement =
      inner.can_fail_ ? fmt::format("TG_TRY({}(arena, state));", name) : name + "(arena, state);";
  can_fail_ |= inner.can_fail_;
  line("{}", statement);
  return statement;
}

std::string Function::pointer(const Place& place, DType dtype, std::string_view stem,
                              bool is_written) {
  const std::string name = fresh_name(stem);
  pointers_.emplace_back(name,
                         fmt::format("  {0}{1}* {2} = ({0}{1}*){3};\n", is_written ? "" : "const ",
                                     type_name(dtype), name, unit.address(place, dtype)));
  return name;
}

std::string Function::scratch(DType dtype, int64_t count) {
  return pointer(unit.add_buffer(count * byte_width(dtype)), dtype, "work", true);
}

std::string Function::array(DType dtype, std::span<const int64_t> numbers) {
  return unit.array(Tensor::from_ints({dtype, {std::ssize(numbers)}}, numbers));
}

std::string Function::record(std::string_view type, const Fields& fields, bool is_static) {
  const std::string name = fresh_name("op");
  line("{}struct {} {} = {{", is_static ? "static const " : "", type, name);
  for (const auto& [member, value] : fields) line("    .{} = {},", member, value);
  line("}};");
  return '&' + name;
}

void Function::copy(const Shape& shape, const Operand& from, const Walk& source,
                    const std::string& to, const Walk& destination) {
  constexpr int64_t kLeastCallBytes = 2;
  rows(shape, {source, destination}, [&](const Indices& at, int64_t count, const Shape& steps) {
    if (const int64_t bytes = count * byte_width(from.type.dtype);
        steps == Shape{1, 1} && bytes >= kLeastCallBytes) {
      unit.use("tg_helium.h");
      return line("tg_copy(&{}[{}], &{}[{}], {});", to, at[1], from.pointer, at[0], bytes);
    }
    loops({count}, {{{steps[0]}, at[0]}, {{steps[1]}, at[1]}}, [&](const Indices& inner) {
      line("{}[{}] = {}[{}];", to, inner[1], from.pointer, inner[0]);
    });
  });
}

void Function::copy(const Place& from, const Place& to, const TensorType& type) {
  if (type.bytes() == 0 || from.is_at(to)) return;
  unit.use("tg_helium.h");
  line("tg_copy({}, {}, {});", unit.address(to, type.dtype), unit.address(from, type.dtype),
       type.bytes());
}

std::string Function::text() const {
  std::string text;
  for (const auto& [name, declaration] : pointers_) {
    if (mentions(body_, name)) text += declaration;
  }
  return text + body_;
}

std::string Layer::x(size_t index) {
  const ValueId id = node.inputs[index];
  if (!pointers_.contains(id))
    pointers_[id] = pointer(places_[id], in(index).dtype, "x", places_[id].is_mutable);
  return pointers_[id];
}

std::string Layer::y(size_t index) {
  const ValueId id = node.outputs[index];
  if (!pointers_.contains(id)) pointers_[id] = pointer(places_[id], out(index).dtype, "y", true);
  return pointers_[id];
}

void Layer::require(bool has_types) const {
  if (const auto why =
          ops::obstacle_unless(has_types, graph_.types(node.inputs), graph_.types(node.outputs)))
    unsupported("{}", *why);
}

}  // namespace tg::c
