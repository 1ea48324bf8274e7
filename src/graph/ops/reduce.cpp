#include "graph/ops/reduce.hpp"

#include <algorithm>
#include <bit>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kReduceKinds[] = {"mean", "sum", "max", "min", "product"};

bool reduces(const Reduce& reduce, int64_t axis) {
  return std::binary_search(reduce.axes.begin(), reduce.axes.end(), axis);
}

int64_t reduced_count(const Reduce& reduce, const TensorType& input) {
  int64_t count = 1;
  for (const int64_t axis : reduce.axes) count *= input.shape[axis];
  return count;
}

double add(double a, double b) { return a + b; }
int64_t add(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }

double times(double a, double b) { return a * b; }
int64_t times(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

/// Folds `values`, which are [count, results], along the first axis. Mean gives the sum.
template <class T>
WorkVector<T> fold(Reduce::Kind kind, const WorkVector<T>& values, int64_t results, T least,
                   T most) {
  WorkVector<T> folded(results, kind == Reduce::Kind::Max       ? least
                                : kind == Reduce::Kind::Min     ? most
                                : kind == Reduce::Kind::Product ? 1
                                                                : 0);
  for (int64_t start = 0; start < std::ssize(values); start += results) {
    for (int64_t i = 0; i < results; ++i) {
      const T value = values[start + i];
      folded[i] = kind == Reduce::Kind::Max       ? std::max(folded[i], value)
                  : kind == Reduce::Kind::Min     ? std::min(folded[i], value)
                  : kind == Reduce::Kind::Product ? times(folded[i], value)
                                                  : add(folded[i], value);
    }
  }
  return folded;
}

}  // namespace

Scale reduce_scale(const Reduce& reduce, const TensorType& input, const TensorType& output) {
  const Scale scale = to_scale(double{input.quant->scale()} / output.quant->scale());
  const int64_t count = reduced_count(reduce, input);
  if (reduce.kind != Reduce::Kind::Mean || count == 0) return scale;
  // The division truncates, after a shift that keeps about 31 bits.
  const int log2 = static_cast<int>(std::bit_width(static_cast<uint64_t>(count))) - 1;
  const int extra = std::min(log2, 62 - scale.shift);
  return {(scale.multiplier << extra) / count, scale.shift + extra};
}

void Reduce::fields(FieldVisitor& visitor) {
  visitor.field("kind", kind, kReduceKinds);
  visitor.field("axes", axes);
  visitor.field("keep_axes", keep_axes);
}

std::vector<TensorType> Reduce::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    expect_axis(axes[i], inputs[0]);
    if (i > 0 && axes[i] <= axes[i - 1]) bad_input("its axes are not ascending");
  }
  Shape shape;
  for (int axis = 0; axis < inputs[0].rank(); ++axis) {
    if (!reduces(*this, axis)) {
      shape.push_back(inputs[0].shape[axis]);
    } else if (keep_axes) {
      shape.push_back(1);
    }
  }
  return one_output(inputs[0], std::move(shape));
}

std::optional<std::string> Reduce::obstacle(Types inputs, Types outputs) const {
  if (kind == Reduce::Kind::Max || kind == Reduce::Kind::Min) return copy_obstacle(inputs, outputs);
  return obstacle_unless(
      all_float(inputs, outputs) ||
          (kind != Reduce::Kind::Product && all_are(is_quantised, inputs, outputs)) ||
          all_are(is_plain_integer, inputs, outputs),
      inputs, outputs);
}

void Reduce::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  const Tensor& output = outputs[0];
  WorkVector<int64_t> order(axes.begin(), axes.end());
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (!reduces(*this, axis)) order.push_back(axis);
  }
  const auto permuted = [&](auto read) {
    return taken(read(inputs[0]), permute_offsets(type.shape, order), type.elements());
  };
  const int64_t count = reduced_count(*this, type);
  const int64_t results = output.type.elements();
  if (is_float(type.dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    WorkVector<double> values = fold(kind, permuted(doubles), results, -kInfinity, kInfinity);
    if (kind == Reduce::Kind::Mean) {
      for (double& value : values) value /= static_cast<double>(count);
    }
    return output.set_doubles(values);
  }
  WorkVector<int64_t> values =
      fold(kind, permuted(ints), results, lowest(type.dtype), highest(type.dtype));
  if (type.quant && (kind == Reduce::Kind::Mean || kind == Reduce::Kind::Sum)) {
    const Scale scale = reduce_scale(*this, type, output.type);
    const int64_t zeros = count * type.quant->zero_point();
    for (int64_t& value : values) value = rescale(value - zeros, scale, Rounding::Double);
    return store_centred(std::move(values), output);
  }
  if (kind == Reduce::Kind::Mean && count > 0) {
    for (int64_t& value : values) value /= count;
  }
  output.set_ints(values);
}

}  // namespace tg::ops
