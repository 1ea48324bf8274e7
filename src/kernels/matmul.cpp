#include "kernels/matmul.hpp"

#include <cstring>

#include "base/math.hpp"

namespace tg::kernels {

MatrixProduct::MatrixProduct(int64_t depth, int64_t columns, const KernelTable& table)
    : table_(table),
      kernel_(kernels_for(columns, table.floats).dense),
      depth_(depth),
      columns_(columns),
      panels_(panels_of(columns, kernel_)),
      zeros_(round_up(columns * kWord, kCacheLine)) {
  for (int64_t row = 0; row < kRows; ++row) windows_.push_back(row * depth * kWord);
}

void MatrixProduct::pack(const uint8_t* right, uint8_t* packed) const {
  for (const Panel& panel : panels_) {
    uint8_t* to = packed + panel.first * depth_ * kWord;
    // Stray bytes in the spare lanes could be subnormal numbers, which are slow.
    if (panel.channels < panel.padded) std::memset(to, 0, panel.padded * depth_ * kWord);
    table_.integers.copy({{right + panel.first * kWord, columns_ * kWord},
                          {},
                          to,
                          panel.padded * kWord,
                          depth_,
                          panel.channels * kWord});
  }
}

void MatrixProduct::multiply(const uint8_t* left, int64_t rows, const uint8_t* packed,
                             uint8_t* output) const {
  const Run run{0, depth_};
  for (const Panel& panel : panels_) {
    for (int64_t row = 0; row < rows; row += kRows) {
      kernel_.run({left + row * depth_ * kWord, windows_.data(), std::min(kRows, rows - row), &run,
                   1, packed + panel.first * depth_ * kWord, zeros_.data(), panel.channels,
                   output + (row * columns_ + panel.first) * kWord, columns_ * kWord});
    }
  }
}

}  // namespace tg::kernels
