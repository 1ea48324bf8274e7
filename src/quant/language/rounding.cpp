#include "quant/language/rounding.hpp"

#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/half.hpp"
#include "base/math.hpp"
#include "kernels/kernel_table.hpp"
#include "language/decoder.hpp"

namespace tg::quant {
namespace {

/// Multiplies each step by language::hadamard(), as a fast Walsh-Hadamard transform.
void mix_steps(std::span<float> numbers) {
  for (size_t half = 1; half < kStepColumns; half *= 2) {
    for (size_t first = 0; first < numbers.size(); first += 2 * half) {
      for (size_t i = first; i < first + half; ++i) {
        const float a = numbers[i], b = numbers[i + half];
        numbers[i] = a + b;
        numbers[i + half] = a - b;
      }
    }
  }
  const float size = language::hadamard(0, 0);
  for (float& number : numbers) number *= size;
}

std::vector<float> balance_for(const Matrix& moments, std::span<const Tensor> matrices) {
  const int64_t size = moments.rows;
  std::vector<float> row(size), energies(size), balance(size);
  for (const Tensor& matrix : matrices) {
    const BlockLayout layout = matrix.type.layout();
    for (int64_t index = 0; index < layout.rows; ++index) {
      layout.get_reals(matrix.storage->data(), index, row.data());
      for (int64_t i = 0; i < size; ++i) energies[i] += row[i] * row[i];
    }
  }
  const float least =
      1e-4F * std::reduce(energies.begin(), energies.end()) / static_cast<float>(size) + 1e-30F;
  for (int64_t i = 0; i < size; ++i)
    balance[i] = (std::log(energies[i] + least) - std::log(moments[i][i])) / 4;
  const float mean = std::reduce(balance.begin(), balance.end()) / static_cast<float>(size);
  for (float& factor : balance) factor = std::exp(factor - mean);
  return balance;
}

/// Rounds the rows of one panel together, so that each loop over them is one of vectors.
class PanelRounder {
 public:
  using Lanes = std::array<float, kPanelRows>;

  PanelRounder(const BlockLayout& layout, const Matrix* feedback, std::span<const float> costs)
      : weights(layout.columns),
        layout_(layout),
        feedback_(feedback),
        costs_(costs),
        errors_(layout.columns),
        numbers_(layout.columns),
        scales_(ceil_div(layout.columns, layout.format.group)),
        piece_(layout.format.has_wide_scales ? kStepColumns : layout.format.group),
        pulls_(piece_),
        tried_(piece_),
        tried_numbers_(piece_) {}

  std::vector<Lanes> weights;  ///< By column.

  void round_into(uint8_t* matrix, int64_t panel) {
    if (layout_.format.has_wide_scales) {
      round_whole_rows();
    } else {
      for (int64_t group = std::ssize(scales_); group-- > 0;) round_group(group);
    }
    std::vector<int8_t> numbers(layout_.columns);
    std::vector<float> scales(scales_.size());
    for (int64_t row = 0; row < std::min(kPanelRows, layout_.rows - panel * kPanelRows); ++row) {
      std::ranges::transform(numbers_, numbers.begin(),
                             [&](const Lanes& all) { return static_cast<int8_t>(all[row]); });
      std::ranges::transform(scales_, scales.begin(), [&](const Lanes& all) { return all[row]; });
      layout_.set_row(matrix, panel * kPanelRows + row, numbers, scales);
    }
  }

 private:
  static constexpr int kScalesTried = 10;

  /// The product of two scales must still be a normal float.
  static constexpr float kLeastScale = 1e-12F;

  float nearest(float steps) const {
    // Adding this leaves a float no bits for a fraction.
    constexpr float kWhole = 0x1.8p23F;
    return std::min(half_range_ - 1, std::max(-half_range_, steps + kWhole - kWhole));
  }

  /// Each row gets the scale with the least squared error before any compensation.
  void round_whole_rows() {
    Lanes extreme{}, least;
    for (const Lanes& column : weights) {
      for (int row = 0; row < kPanelRows; ++row)
        extreme[row] = std::max(extreme[row], std::abs(column[row]));
    }
    for (int attempt = 0; attempt < kScalesTried; ++attempt) {
      const float reach = (half_range_ - 1) * (1 + 0.1F * static_cast<float>(attempt));
      Lanes scales, losses{};
      for (int row = 0; row < kPanelRows; ++row)
        scales[row] = std::max(extreme[row] / reach, kLeastScale);
      for (const Lanes& column : weights) {
        for (int row = 0; row < kPanelRows; ++row) {
          const float error = nearest(column[row] / scales[row]) * scales[row] - column[row];
          losses[row] += error * error;
        }
      }
      for (int row = 0; row < kPanelRows; ++row) {
        if (attempt == 0 || losses[row] < least[row])
          least[row] = losses[row], scales_[0][row] = scales[row];
      }
    }
    for (int64_t first = (layout_.steps - 1) * piece_; first >= 0; first -= piece_) {
      const int64_t count = std::min(piece_, layout_.columns - first);
      find_pulls(first, count);
      try_scales(first, count, scales_[0]);
      std::copy_n(tried_.begin(), count, errors_.begin() + first);
      std::copy_n(tried_numbers_.begin(), count, numbers_.begin() + first);
    }
  }

  void round_group(int64_t group) {
    const int64_t first = group * layout_.format.group;
    const int64_t count = std::min(layout_.format.group, layout_.columns - first);
    find_pulls(first, count);
    // The largest magnitude gets the most negative number, which has no positive twin.
    Lanes extreme{}, least;
    for (int64_t i = 0; i < count; ++i) {
      for (int row = 0; row < kPanelRows; ++row) {
        const float wanted = weights[first + i][row] - pulls_[i][row];
        extreme[row] = std::abs(wanted) > std::abs(extreme[row]) ? wanted : extreme[row];
      }
    }
    for (int attempt = 0; attempt < (feedback_ ? kScalesTried : 1); ++attempt) {
      // The extreme lands from 1.2 steps inside the range to 2 steps outside it.
      const float reach =
          half_range_ +
          (feedback_ ? 3.2F * static_cast<float>(attempt) / (kScalesTried - 1) - 1.2F : 0);
      Lanes scales;
      for (int row = 0; row < kPanelRows; ++row)
        scales[row] =
            half_to_float(float_to_half(std::clamp(-extreme[row] / reach, -65504.0F, 65504.0F)));
      const Lanes losses = try_scales(first, count, scales);
      for (int row = 0; row < kPanelRows; ++row) {
        if (attempt > 0 && !(losses[row] < least[row])) continue;
        least[row] = losses[row];
        scales_[group][row] = scales[row];
        for (int64_t i = 0; i < count; ++i) numbers_[first + i][row] = tried_numbers_[i][row];
      }
    }
    for (int64_t i = first; i < first + count; ++i) {
      for (int row = 0; row < kPanelRows; ++row)
        errors_[i][row] = numbers_[i][row] * scales_[group][row] - weights[i][row];
    }
  }

  /// Finds what the errors of the later columns, which are rounded already, ask of this group.
  void find_pulls(int64_t first, int64_t count) {
    if (!feedback_) return;
    const int64_t end = first + count;
    kernels::active_kernels().floats.panel_product(
        {reinterpret_cast<const uint8_t*>((*feedback_)[first] + end),
         layout_.columns * kernels::kWord, count, layout_.columns - end,
         reinterpret_cast<const uint8_t*>(errors_.data() + end), sizeof(Lanes),
         BlockFormat::Element::Float32, nullptr, reinterpret_cast<uint8_t*>(pulls_.data()),
         sizeof(Lanes), kPanelRows});
  }

  Lanes try_scales(int64_t first, int64_t count, const Lanes scales) {
    Lanes inverse, losses{};
    for (int row = 0; row < kPanelRows; ++row)
      inverse[row] = scales[row] == 0 ? 0 : 1 / scales[row];
    for (int64_t i = count; i-- > 0;) {
      Lanes pull = pulls_[i], numbers, errors;
      for (int64_t later = i + 1; feedback_ && later < count; ++later) {
        const float share = (*feedback_)[first + i][first + later];
#pragma GCC unroll 32
        for (int row = 0; row < kPanelRows; ++row) pull[row] += share * tried_[later][row];
      }
      const Lanes own = weights[first + i];
      const float cost = feedback_ ? costs_[first + i] : 1;
      for (int row = 0; row < kPanelRows; ++row) {
        numbers[row] = nearest((own[row] - pull[row]) * inverse[row]);
        errors[row] = numbers[row] * scales[row] - own[row];
        losses[row] += cost * (errors[row] + pull[row]) * (errors[row] + pull[row]);
      }
      tried_[i] = errors;
      tried_numbers_[i] = numbers;
    }
    return losses;
  }

  const BlockLayout& layout_;
  const float half_range_ = static_cast<float>(1 << (layout_.bits - 1));
  const Matrix* feedback_;
  std::span<const float> costs_;
  std::vector<Lanes> errors_, numbers_, scales_;
  int64_t piece_;  ///< The columns that are rounded together.
  /// These three are for the columns of the present piece. `tried_` has the errors of one attempt.
  std::vector<Lanes> pulls_, tried_, tried_numbers_;
};

}  // namespace

BlockRounding::BlockRounding(Matrix moments, int64_t samples, std::span<const Tensor> matrices) {
  const int64_t size = moments.rows;
  float mean = 0;
  for (int64_t i = 0; i < size; ++i) mean += moments[i][i] / static_cast<float>(size);
  if (!std::isnormal(mean)) return;
  // With few samples for its weights, a fit would follow their accidents.
  const float shrinkage = 0.01F + 0.15F * static_cast<float>(size) / static_cast<float>(samples);
  for (float& moment : moments.numbers) moment /= mean;
  for (int64_t i = 0; i < size; ++i) moments[i][i] = moments[i][i] * (1 + shrinkage) + 1e-3F;
  if (size % kStepColumns == 0) balance_ = balance_for(moments, matrices);
  for (int side = 0; side < 2 && !balance_.empty(); ++side) {
    for (int64_t i = 0; i < size; ++i)
      std::transform(balance_.begin(), balance_.end(), moments[i], moments[i], std::multiplies());
    mix_steps(moments.numbers);
    moments = moments.transposed();
  }
  Matrix& upper = feedback_.emplace(cholesky(moments).transposed());
  for (int64_t i = 0; i < size; ++i) {
    const float pivot = upper[i][i];
    costs_.push_back(pivot * pivot);
    for (float& share : std::span(upper[i], size)) share /= pivot;
  }
}

Tensor BlockRounding::round(const Tensor& matrix, const BlockFormat& format,
                            ThreadPool& pool) const {
  const BlockLayout source = matrix.type.layout();
  Tensor result = Tensor::zeros(TensorType::in_blocks(format, source.rows, source.columns));
  const BlockLayout layout = result.type.layout();
  pool.parallel_for(layout.panels, [&](int64_t panel, int) {
    PanelRounder rounder(layout, feedback_ ? &*feedback_ : nullptr, costs_);
    std::vector<float> reals(layout.columns);
    for (int64_t row = 0; row < std::min(kPanelRows, layout.rows - panel * kPanelRows); ++row) {
      source.get_reals(matrix.storage->data(), panel * kPanelRows + row, reals.data());
      if (!std::ranges::all_of(reals, [](float weight) { return std::isfinite(weight); }))
        bad_input("a weight is not finite");
      if (!balance_.empty()) {
        std::ranges::transform(reals, balance_, reals.begin(), std::divides());
        mix_steps(reals);
      }
      for (int64_t i = 0; i < layout.columns; ++i) rounder.weights[i][row] = reals[i];
    }
    rounder.round_into(result.storage->data(), panel);
  });
  return result;
}

}  // namespace tg::quant
