// Products of two activations, on an NPU that has a kernel for them.
#include <algorithm>
#include <numeric>

#include "compiler/lower/operators.hpp"
#include "graph/ops/matmul.hpp"

namespace tg::compiler {
namespace {

bool is_dense_along(const View& view, size_t from_end) {
  return view.shape.end()[-1 - static_cast<int>(from_end)] == 1 ||
         view.strides.end()[-1 - static_cast<int>(from_end)] == byte_width(view.type);
}

View with_last_axes_swapped(const View& view) {
  Shape order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order.end()[-2]);
  return view.transposed(order);
}

}  // namespace

void lower_product(Emitter& e) {
  View factor = e.input(1);
  Matrix matrix;
  matrix.kind = Matrix::Kind::Product;
  const bool takes_any = e.lowerer.abilities.products == Lowerer::Products::Any;
  matrix.factor_is_transposed =
      !takes_any || (!is_dense_along(factor, 0) && is_dense_along(factor, 1));
  if (matrix.factor_is_transposed) factor = with_last_axes_swapped(factor);
  if (!is_dense_along(factor, 0)) {
    const View dense = e.temporary(factor.type, factor.shape, factor.zero_point);
    e.copy(factor.raw(), dense.raw());
    factor = dense;
  }
  Shape batches(e.output_type().shape.begin(), e.output_type().shape.end() - 2);
  batches.insert(batches.begin(), 1);
  const auto with_batches = [&](const View& view) {
    Shape shape = batches;
    shape.insert(shape.end(), view.shape.end() - 2, view.shape.end());
    return view.broadcast(shape);
  };
  const std::array views{with_batches(e.output()), with_batches(e.input(0)), with_batches(factor)};
  // An instruction has a matrix in each of its rows, and cannot use one twice.
  const bool goes_one_by_one = !takes_any || std::ranges::any_of(views, [](const View& view) {
    return view.strides.end()[-3] == 0;
  });
  const auto boxes = [&](const View& view) {
    return (goes_one_by_one ? view.split(view.shape.size() - 3, 1) : view).boxes(3);
  };
  Finish finish = Finish::scaled({});
  if (e.output_type().quant) {
    finish = Finish::scaled(ops::matmul_scale(e.input_type(0), e.input_type(1), e.output_type()),
                            ops::matmul_rounding(e.input_type(0), e.input_type(1)))
                 .summed_in(e.npu.arithmetic, factor.type);
  }
  const std::array all{boxes(views[0]), boxes(views[1]), boxes(views[2])};
  for (size_t i = 0; i < all[0].size(); ++i) {
    matrix.output = all[0][i].map();
    matrix.input = all[1][i].map();
    matrix.factor = all[2][i].map();
    e.emit(matrix, finish);
  }
}

}  // namespace tg::compiler
