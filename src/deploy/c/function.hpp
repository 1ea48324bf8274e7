#pragma once

#include "deploy/c/unit.hpp"
#include "graph/graph.hpp"

namespace tg::c {

/// How a nest of loops goes through a tensor: a stride for each loop, in elements.
struct Walk {
  Shape strides;
  std::string start = "0";

  /// Through a tensor of shape `from` that is broadcast to `to`.
  static Walk broadcasting(const Shape& from, const Shape& to);
};

/// A tensor as the code sees it.
struct Operand {
  std::string pointer;
  TensorType type;
};

/// For each walk of a nest, the expression of its index.
using Indices = std::vector<std::string>;

/// The body of a C function that takes `arena` and `state`.
class Function {
 public:
  explicit Function(Unit& of) : unit(of) {}

  Unit& unit;

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    body_ += std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  /// `head` is such as "if (x)".
  void block(std::string_view head, const std::function<void()>& body);
  /// Counts from 0 to before `count`.
  void loop(int64_t count, const std::function<void(const std::string& index)>& body);
  /// Visits each element of `shape` in row-major order, with as few loops as the walks allow.
  void loops(const Shape& shape, const std::vector<Walk>& walks,
             const std::function<void(const Indices&)>& body);
  /// Leaves the innermost of those loops to `body`, which gets its count and strides.
  void rows(const Shape& shape, const std::vector<Walk>& walks,
            const std::function<void(const Indices&, int64_t count, const Shape& steps)>& body);
  /// `status` is one of model.h's, without its prefix.
  void fail_if(std::string_view condition, std::string_view status);
  /// Finishes `inner` as a function of the unit, and calls it. Gives that statement.
  std::string call(const Function& inner, std::string_view stem, std::string_view comment);

  /// Declares a typed pointer to a place, and gives its name.
  std::string pointer(const Place& place, DType dtype, std::string_view stem, bool is_written);
  /// The memory lasts for one time step.
  std::string scratch(DType dtype, int64_t count);
  std::string array(DType dtype, std::span<const int64_t> numbers);
  /// Declares a constant struct, and gives its address. It is static unless it points to the arena.
  std::string record(std::string_view type, const Fields& fields, bool is_static = true);

  void copy(const Shape& shape, const Operand& from, const Walk& source, const std::string& to,
            const Walk& destination);
  void copy(const Place& from, const Place& to, const TensorType& type);

  bool is_empty() const { return body_.empty(); }
  bool can_fail() const { return can_fail_; }
  std::string text() const;

 private:
  std::string fresh_name(std::string_view stem);

  /// The names of the pointers, and their declarations.
  std::vector<std::pair<std::string, std::string>> pointers_;
  std::string body_;
  int depth_ = 1;
  int names_ = 0;
  bool can_fail_ = false;
};

/// The function that computes one node.
class Layer : public Function {
 public:
  /// `places` are those of the graph's values. All arguments must outlive the layer.
  Layer(Unit& of, const Graph& graph, const Node& computed, const std::vector<Place>& places)
      : Function(of), node(computed), graph_(graph), places_(places) {}

  const Node& node;
  /// The results depend on the C library, although they are integers.
  bool is_inexact = false;

  const TensorType& in(size_t index = 0) const { return graph_.type(node.inputs[index]); }
  const TensorType& out(size_t index = 0) const { return graph_.type(node.outputs[index]); }
  /// An input with its contents, which are null unless it is a constant.
  Tensor known(size_t index) const { return {in(index), places_[node.inputs[index]].data}; }

  Operand input(size_t index = 0) { return {x(index), in(index)}; }
  Operand output(size_t index = 0) { return {y(index), out(index)}; }
  /// The pointers to an input and to an output. Only state may be written through the first.
  std::string x(size_t index = 0);
  std::string y(size_t index = 0);

  /// Refuses the node, as unsupported, unless its types are among those that its kernels have.
  void require(bool has_types) const;

 private:
  const Graph& graph_;
  const std::vector<Place>& places_;
  std::map<ValueId, std::string> pointers_;
};

}  // namespace tg::c
