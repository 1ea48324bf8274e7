#pragma once

#include "cpu/step.hpp"
#include "graph/taps.hpp"
#include "target/numbers.hpp"

// Sums of 8-bit products on a target that has arithmetic of its own.
namespace tg::sim {

/// Whether the node is an 8-bit layer with weights, or an 8-bit MatMul.
bool adds_8_bit_products(const Graph& graph, const Node& node);

/// Steps that compute such nodes in plain code. Empty for the reference arithmetic.
cpu::StepProvider steps_for(const Arithmetic& arithmetic);

inline int64_t largest_of(int bits) { return (int64_t{1} << (bits - 1)) - 1; }

/// The inputs of a layer as its multipliers see them.
class Operands {
 public:
  Operands(const TensorType& type, const Arithmetic& arithmetic)
      : flip_(type.dtype == DType::I8 ? 0x80 : 0),
        zero_(type.quant->zero_point() + flip_),
        offset_(arithmetic.unsigned_inputs ? zero_ : 0) {}

  /// What stands for a real zero. The bias takes back its products.
  int offset() const { return offset_; }

  void gather(const Taps& taps, ByteSpan input, int64_t row, int64_t group,
              std::vector<int32_t>& patch) const {
    patch.assign(taps.filter_size(), offset_);
    for (int64_t tap = 0; tap < taps.taps; ++tap) {
      const int64_t start = taps.offset(row, tap);
      for (int64_t i = 0; start != Taps::kPadding && i < taps.depth; ++i)
        patch[tap * taps.depth + i] += (input[start + group * taps.depth + i] ^ flip_) - zero_;
    }
  }

  /// For one row of a matrix.
  void gather(ByteSpan row, std::vector<int32_t>& patch) const {
    patch.clear();
    for (const uint8_t byte : row) patch.push_back((byte ^ flip_) - zero_ + offset_);
  }

 private:
  int flip_;
  int zero_;
  int offset_;
};

/// Calls `add` with each partial sum, or without those with each product.
template <class Sum, class Weight, class Add>
void for_each_part(std::span<const int32_t> patch, const Weight* filter,
                   const Arithmetic& arithmetic, const Add& add) {
  const auto depth = static_cast<size_t>(std::max<int64_t>(arithmetic.partial_sum_depth, 1));
  for (size_t first = 0; first < patch.size(); first += depth) {
    Sum part = 0;
    for (size_t i = first; i < std::min(first + depth, patch.size()); ++i)
      part += static_cast<Sum>(patch[i]) * filter[i];
    add(part);
  }
}

template <class Weight>
double sum_of(const Weight* filter, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += filter[i];
  return sum;
}

}  // namespace tg::sim
