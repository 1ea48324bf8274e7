#include "kernels/byte_matmul.hpp"

#include "base/math.hpp"

namespace tg::kernels {
namespace {

// The sums of so many rows and columns are requantised together. The columns make whole panels.
constexpr int64_t kRows = Finisher::kPixels;
constexpr int64_t kColumns = 64;

}  // namespace

ByteMatrixProduct::Coding::Coding(DType type, int32_t zero_point)
    : flip(is_signed(type) ? 128 : 0), zero(static_cast<int16_t>(zero_point + flip)) {}

std::optional<ByteMatrixProduct> ByteMatrixProduct::of(int64_t depth, int64_t columns,
                                                       ConvArithmetic arithmetic, DType right_type,
                                                       int32_t right_zero_point,
                                                       const KernelTable& table) {
  const auto is_within = [](DType type, int32_t x) {
    return x >= lowest(type) && x <= highest(type);
  };
  if (depth > INT32_MAX / (UINT8_MAX * UINT8_MAX) || !is_within(right_type, right_zero_point) ||
      !is_within(arithmetic.input_type, arithmetic.input_zero_point)) {
    return std::nullopt;
  }
  // These weights reach every sum that some right operand does.
  std::vector<int16_t> extremes;
  for (int64_t i = 0; i < kColumns * depth; ++i) {
    extremes.push_back(static_cast<int16_t>(lowest(right_type) - right_zero_point));
    extremes.push_back(static_cast<int16_t>(highest(right_type) - right_zero_point));
  }
  arithmetic.bias.assign(kColumns, 0);
  arithmetic.scale.assign(kColumns, Scale(arithmetic.scale.at(0)));
  std::optional<Finisher> finisher = Finisher::of(arithmetic, extremes, kColumns, table.integers);
  if (!finisher) return std::nullopt;
  return ByteMatrixProduct(depth, columns, {arithmetic.input_type, arithmetic.input_zero_point},
                           {right_type, right_zero_point}, std::move(*finisher),
                           table.integers.words.dense);
}

ByteMatrixProduct::ByteMatrixProduct(int64_t depth, int64_t columns, Coding left, Coding right,
                                     Finisher finisher, const DenseKernel& kernel)
    : depth_(depth),
      words_(ceil_div(depth, 2)),
      columns_(columns),
      left_(left),
      right_(right),
      finisher_(std::move(finisher)),
      kernel_(kernel),
      panel_columns_(int64_t{kernel.lanes} * kernel.panel_vectors),
      starts_(kColumns, finisher_.start(0, 0)) {
  for (int64_t row = 0; row < kRows; ++row) windows_.push_back(row * words_ * kWord);
}

int64_t ByteMatrixProduct::padded(int64_t first_column) const {
  return round_up(std::min(panel_columns_, columns_ - first_column), kernel_.lanes);
}

int64_t ByteMatrixProduct::packed_bytes() const {
  return round_up(columns_, kColumns) * words_ * kWord;
}

int64_t ByteMatrixProduct::scratch_bytes() const {
  return packed_bytes() + (kRows + 1) * kColumns * kWord + kRows * words_ * kWord;
}

/// An odd depth's last row is taken twice; the left operand has a zero there.
void ByteMatrixProduct::pack(const uint8_t* right, int16_t* __restrict packed) const {
  const Coding coded = right_;
  for (int64_t first = 0; first < columns_; first += panel_columns_) {
    const int64_t count = std::min(panel_columns_, columns_ - first);
    for (int64_t row = 0; row < depth_; row += 2, packed += 2 * padded(first)) {
      const uint8_t* upper = right + row * columns_ + first;
      const uint8_t* lower = row + 1 < depth_ ? upper + columns_ : upper;
      for (int64_t i = 0; i < count; ++i)
        packed[2 * i] = coded(upper[i]), packed[2 * i + 1] = coded(lower[i]);
    }
  }
}

void ByteMatrixProduct::multiply(const uint8_t* left, int64_t rows, const uint8_t* right,
                                 uint8_t* output, uint8_t* scratch) const {
  uint8_t* sums = scratch + packed_bytes();
  uint8_t* widened = sums + (kRows + 1) * kColumns * kWord;
  pack(right, reinterpret_cast<int16_t*>(scratch));
  const Run run{0, words_};
  for (int64_t top = 0; top < rows; top += kRows) {
    const int64_t some = std::min(kRows, rows - top);
    for (int64_t row = 0; row < some; ++row) {
      auto* to = reinterpret_cast<int16_t*>(widened + windows_[row]);
      to[2 * words_ - 1] = 0;
      std::transform(left + (top + row) * depth_, left + (top + row + 1) * depth_, to, left_);
    }
    for (int64_t first = 0; first < columns_; first += kColumns) {
      const int64_t count = std::min(kColumns, columns_ - first);
      // The last panel goes first, so that the next one overwrites its surplus lanes.
      for (int64_t at = (count - 1) / panel_columns_ * panel_columns_; at >= 0;
           at -= panel_columns_) {
        kernel_.run({widened, windows_.data(), some, &run, 1,
                     scratch + (first + at) * words_ * kWord,
                     reinterpret_cast<const uint8_t*>(starts_.data()),
                     std::min(panel_columns_, count - at), sums + at * kWord, count * kWord});
      }
      finisher_.run(sums, some, 0, count, output + top * columns_ + first, columns_);
    }
  }
}

}  // namespace tg::kernels
