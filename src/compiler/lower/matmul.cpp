#include "graph/ops/matmul.hpp"

#include <numeric>

#include "compiler/lower/made_weights.hpp"
#include "compiler/lower/operators.hpp"
#include "graph/ops/requantisation.hpp"

namespace tg::compiler {
namespace {

Rounding rounding_of(const Emitter& e) {
  return ops::matmul_rounding(e.input_type(0), e.input_type(1));
}

/// Each row of `rows` times each of `others`, in the output unit; a row of `out` for each of the
/// first.
void multiply(Emitter& e, const View& rows, const View& others, Scale scale, const View& out) {
  const int64_t count = others.shape[0];
  for (int64_t row = 0; row < rows.shape[0]; ++row) {
    const View products = e.temporary(DType::I32, {1, count, others.shape[1]});
    e.binary(Vector::Kind::Mul, others, rows.slice(0, row, 1), products);
    View sums = out.slice(0, row, 1);
    sums.shape.push_back(1);
    sums.strides.push_back(byte_width(out.type));
    slide(e, {.kind = Matrix::Kind::ChannelSum, .finish = Finish::scaled(scale, rounding_of(e))},
          products, sums);
  }
}

void multiply_batches(Emitter& e, const View& a, const View& b, Scale scale, const View& out) {
  if (out.shape.size() > 2) {
    for (int64_t index = 0; index < out.shape[0]; ++index)
      multiply_batches(e, a.at(index), b.at(index), scale, out.at(index));
  } else if (out.shape[0] <= out.shape[1]) {
    multiply(e, a, b, scale, out);
  } else {
    multiply(e, b, a, scale, out.transposed({1, 0}));
  }
}

/// A constant right operand is the weights of a 1x1 convolution, one for each of its matrices.
void multiply_by_weights(Emitter& e, const View& a, std::span<const int16_t> b, Shape batches,
                         Scale scale, const View& out) {
  if (!batches.empty()) {
    const int64_t count = batches[0];
    const size_t size = b.size() / count;
    batches.erase(batches.begin());
    for (int64_t index = 0; index < out.shape[0]; ++index)
      multiply_by_weights(e, a.at(index), b.subspan(index % count * size, size), batches, scale,
                          out.at(index));
    return;
  }
  const int64_t depth = a.shape[1];
  const int64_t columns = out.shape[1];
  Weights weights{{}, std::vector<int64_t>(columns), std::vector<Scale>(columns, scale)};
  for (int64_t i = 0; i < columns * depth; ++i)
    weights.values.push_back(b[i % depth * columns + i / depth]);
  const auto as_image = [](const View& view) {
    return view.broadcast({1, view.shape[0], view.shape[1]});
  };
  slide(e,
        {.finish = Finish::scaled({}, rounding_of(e)).summed_in(e.npu.arithmetic, a.type),
         .weights = std::make_shared<const Weights>(std::move(weights))},
        as_image(a), as_image(out));
}

/// The operands have the batches of `out`. A matrix of `b` that serves several is encoded once.
void multiply_by_made_weights(Emitter& e, const View& a, const View& b, const WeightCut& cut,
                              Scale scale, const View& out) {
  // Small matrices share the kernels that encode them.
  constexpr int64_t kSharedBytes = 16 << 10;
  const std::vector<View> lefts = a.boxes(2);
  const std::vector<View> rights = b.boxes(2);
  const std::vector<View> outs = out.boxes(2);
  std::map<int64_t, std::vector<size_t>> products;  // By the offset of their right operand.
  for (size_t i = 0; i < rights.size(); ++i) products[rights[i].offset].push_back(i);
  const int64_t together = std::max<int64_t>(kSharedBytes / cut.bytes(), 1);
  for (auto next = products.begin(); next != products.end();) {
    std::vector<View> matrices;
    for (auto one = next; one != products.end() && std::ssize(matrices) < together; ++one)
      matrices.push_back(rights[one->second[0]]);
    MadeWeights weights(e, matrices, cut);
    for (int64_t index = 0; index < std::ssize(matrices); ++index, ++next) {
      for (const size_t i : next->second)
        weights.multiply(lefts[i], index, {scale, rounding_of(e)}, outs[i]);
    }
  }
}

}  // namespace

void lower_matmul(Emitter& e) {
  const bool has_weights =
      e.graph.values[e.node.inputs[1]].is_constant() && byte_width(e.input_type().dtype) == 1;
  if (!has_weights && e.lowerer.abilities.products != Lowerer::Products::None)
    return lower_product(e);
  const View out = e.output();
  const Scale scale = ops::matmul_scale(e.input_type(0), e.input_type(1), e.output_type());
  const auto with_all_batches = [&](const View& view) {
    Shape shape = out.shape;
    std::copy(view.shape.end() - 2, view.shape.end(), shape.end() - 2);
    return view.broadcast(shape);
  };
  if (const Value& right = e.graph.values[e.node.inputs[1]]; right.is_constant()) {
    e.method = "as a convolution";
    Shape batches(right.type.shape.begin(), right.type.shape.end() - 2);
    batches.insert(batches.begin(), out.shape.size() - right.type.shape.size(), 1);
    return multiply_by_weights(e, with_all_batches(e.input(0)),
                               ops::centred_weights(right.constant()), batches, scale, out);
  }
  const View left = with_all_batches(e.input(0));
  const View given = e.input(1);
  std::vector<std::function<void()>> alternatives{[&] {
    e.method = "as elementwise products and their sums, a line at a time";
    Shape order(given.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order.end()[-2]);
    const View turned = given.transposed(order);
    const View columns = e.temporary(given.type, turned.shape, given.zero_point);
    e.copy(turned.raw(), columns.raw());
    multiply_batches(e, left, with_all_batches(columns), scale, out);
  }};
  // Gathering more than this would take too many kernels.
  constexpr int64_t kMostMadeBytes = 32 << 20;
  const std::vector<View> matrices = given.boxes(2);
  for (const WeightCut& cut : WeightCut::all(e, matrices[0])) {
    if (std::ssize(matrices) * cut.bytes() > kMostMadeBytes) continue;
    alternatives.emplace_back([&, cut] {
      e.method = "as a convolution, with weights that the NPU encodes as it runs";
      multiply_by_made_weights(e, left, with_all_batches(given), cut, scale, out);
    });
  }
  e.cheapest(alternatives);
}

}  // namespace tg::compiler
