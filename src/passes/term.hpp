#pragma once

#include "graph/graph.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/unary.hpp"

namespace tg::passes {

/// A float32 value of a graph. Arithmetic on terms appends nodes to that graph, and broadcasts.
class Term {
 public:
  Term(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  ValueId id() const { return id_; }
  Shape shape() const { return graph_->type(id_).shape; }

  /// A new constant in the same graph.
  Term constant(Tensor tensor) const;
  Term constant(float number) const;
  /// The result of `op` on this term and further ones.
  Term apply(const Op& op, std::initializer_list<Term> more = {}) const;
  Term apply(ops::Binary::Kind kind, Term other, ops::Bounds bounds = {}) const;
  Term apply(ops::Unary::Kind kind) const;

  Term reshaped(Shape to) const;
  Term transposed(Shape order) const;
  Term sliced(Shape start, Shape size, Shape step) const;
  /// Pads with `fill`, or crops where a count is negative.
  Term padded(const Shape& before, const Shape& after, float fill = 0) const;
  /// The axes keep an extent of 1.
  Term reduced(ops::Reduce::Kind kind, Shape axes) const;
  /// Is 1 where the term is above 0, and 0 elsewhere.
  Term is_positive() const;

  Term operator+(Term other) const { return apply(ops::Binary::Kind::Add, other); }
  Term operator-(Term other) const { return apply(ops::Binary::Kind::Sub, other); }
  Term operator*(Term other) const { return apply(ops::Binary::Kind::Mul, other); }
  Term operator/(Term other) const { return apply(ops::Binary::Kind::Div, other); }
  Term operator+(float number) const { return *this + constant(number); }
  Term operator-(float number) const { return *this + constant(-number); }
  Term operator*(float number) const { return *this * constant(number); }
  friend Term operator-(float number, Term term) { return term.constant(number) - term; }

 private:
  Graph* graph_;
  ValueId id_;
};

}  // namespace tg::passes
