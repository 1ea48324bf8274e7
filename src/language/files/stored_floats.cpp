#include "language/files/stored_floats.hpp"

#include <cmath>

#include "graph/ops/rules.hpp"

namespace tg::language {

Tensor StoredFloats::widened() const {
  return Tensor::from_floats(
      shape, Tensor::from_bytes({dtype, shape}, {bytes.begin(), bytes.end()}).reals());
}

Tensor StoredFloats::matrix(int64_t rows, const std::function<int64_t(int64_t)>& source,
                            bool transposes, ThreadPool& pool) const {
  using enum BlockFormat::Element;
  const BlockFormat format{dtype == DType::F32   ? Float32
                           : dtype == DType::F16 ? Float16
                                                 : Bfloat16};
  const int64_t width = byte_width(dtype), row_bytes = shape[1] * width;
  return fill_rows(TensorType::in_blocks(format, rows, shape[transposes ? 0 : 1]), pool,
                   [&](const BlockLayout& layout, uint8_t* to, int64_t row) {
                     layout.set_row(to, row, &bytes[source(row) * (transposes ? width : row_bytes)],
                                    transposes ? row_bytes : width);
                   });
}

Tensor fill_rows(const TensorType& type, ThreadPool& pool,
                 FunctionRef<const BlockLayout&, uint8_t*, int64_t> set) {
  verify(type);
  Tensor matrix = Tensor::zeros(type);
  const BlockLayout layout = type.layout();
  pool.parallel_for(layout.panels, [&](int64_t panel, int) {
    for (int64_t row = panel * kPanelRows; row < std::min((panel + 1) * kPanelRows, layout.rows);
         ++row)
      set(layout, matrix.storage->data(), row);
  });
  return matrix;
}

std::vector<float> rotary_frequencies(double base, int64_t size) {
  constexpr int64_t kLargestHead = 1 << 16;
  ops::expect_range("size of a head", size, 2, kLargestHead);
  if (!(base >= 1 && base < 1e30)) bad_input("the base of its rotary positions is {}", base);
  std::vector<float> frequencies;
  for (int64_t i = 0; i + 1 < size; i += 2)
    frequencies.push_back(
        1 / std::pow(static_cast<float>(base), static_cast<float>(i) / static_cast<float>(size)));
  return frequencies;
}

}  // namespace tg::language
