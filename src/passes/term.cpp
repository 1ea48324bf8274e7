#include "passes/term.hpp"

#include <algorithm>

#include "graph/ops/pad.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::passes {

Term Term::constant(Tensor tensor) const {
  return {*graph_, graph_->add_constant("term", std::move(tensor))};
}

Term Term::constant(float number) const {
  return constant(Tensor::from_floats({}, std::vector{number}));
}

Term Term::apply(const Op& op, std::initializer_list<Term> more) const {
  std::vector<ValueId> operands{id_};
  for (const Term& term : more) operands.push_back(term.id_);
  return {*graph_, graph_->add_node(op.clone(), std::move(operands), "term")};
}

Term Term::apply(ops::Binary::Kind kind, Term other, ops::Bounds bounds) const {
  ops::Binary op;
  op.kind = kind;
  op.bounds = bounds;
  return apply(op, {other});
}

Term Term::apply(ops::Unary::Kind kind) const {
  ops::Unary op;
  op.kind = kind;
  return apply(op);
}

Term Term::reshaped(Shape to) const {
  if (to == shape()) return *this;
  ops::Reshape op;
  op.shape = std::move(to);
  return apply(op);
}

Term Term::transposed(Shape order) const {
  ops::Transpose op;
  op.order = std::move(order);
  return apply(op);
}

Term Term::sliced(Shape start, Shape size, Shape step) const {
  ops::Slice op;
  op.start = std::move(start);
  op.size = std::move(size);
  op.step = std::move(step);
  return apply(op);
}

Term Term::padded(const Shape& before, const Shape& after, float fill) const {
  ops::Pad pad;
  Shape start;
  Shape size = shape();
  for (size_t axis = 0; axis < size.size(); ++axis) {
    pad.before.push_back(std::max<int64_t>(before[axis], 0));
    pad.after.push_back(std::max<int64_t>(after[axis], 0));
    start.push_back(std::max<int64_t>(-before[axis], 0));
    size[axis] += before[axis] + after[axis];
  }
  const Shape none(size.size(), 0);
  const Term whole = pad.before == none && pad.after == none ? *this : apply(pad, {constant(fill)});
  return start == none && whole.shape() == size ? whole
                                                : whole.sliced(start, size, Shape(size.size(), 1));
}

Term Term::reduced(ops::Reduce::Kind kind, Shape axes) const {
  if (axes.empty()) return *this;
  ops::Reduce op;
  op.kind = kind;
  op.axes = std::move(axes);
  op.keep_axes = true;
  return apply(op);
}

Term Term::is_positive() const {
  // A steep ramp is one fast operator, where a comparison and a cast are two.
  return apply(ops::Binary::Kind::Mul, constant(1e30F), {0, 1});
}

}  // namespace tg::passes
