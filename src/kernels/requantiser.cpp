#include "kernels/requantiser.hpp"

#include <algorithm>
#include <bit>

namespace tg::kernels {

bool fit(const Rescaling& r, int lane, Requantiser& into, RequantiserParts& parts) {
  const auto [multiplier, shift] = r.scale;
  const bool rounds_twice = r.rounding == Rounding::Double && shift > 31;
  // Negative values get 2^31 less, which must be one unit of the upper half.
  const bool has_negatives = rounds_twice && r.least < 0 && r.zero_point > r.floor;
  const int raise = has_negatives ? 1 : std::max(32 - shift, 0);
  const int last_shift = shift + raise - 32;
  const int gain = r.left_shift + raise;
  const int lift =
      multiplier == 0
          ? 0
          : std::max<int>(std::bit_width(static_cast<uint64_t>(multiplier)) + gain - 32, 0);
  if (last_shift > 31 || lift > 31 || r.span >= INT32_MAX || r.span << lift > UINT32_MAX)
    return false;

  const bool rounds = shift > 0 && r.rounding != Rounding::Floor;
  const Int128 nudge = (rounds ? Int128{1} << (shift - 1) : 0) + (rounds_twice ? 1 << 30 : 0);
  const Int128 step = Int128{multiplier} << gain;
  // Every step is monotonic, so the two ends decide.
  const auto fits = [&](Int128 addend, int64_t offset) {
    return std::ranges::all_of(std::initializer_list<int64_t>{0, r.span}, [&](int64_t sum) {
      const Int128 high = (sum * step + addend) >> 32;
      const Int128 result = (high >> last_shift) + offset;
      return std::min(high, result) > INT32_MIN && std::max(high, result) <= INT32_MAX;
    });
  };
  Int128 addend = r.least * step + (nudge << raise);
  const Int128 with_zero_point = addend + (Int128{r.zero_point} << (32 + last_shift));
  int64_t offset = 0;
  if (fits(with_zero_point, 0)) {
    addend = with_zero_point;
  } else if (offset = r.zero_point; !fits(addend, offset)) {
    return false;
  }
  into.multiplier[lane] = static_cast<uint32_t>(step >> lift);
  into.addend[lane % 2][lane / 2] = static_cast<uint64_t>(addend);
  into.shift[lane] = last_shift;
  into.lift[lane] = lift;
  into.negative_below[lane] =
      has_negatives ? static_cast<int32_t>(std::min<int64_t>(-r.least, INT32_MAX)) : 0;
  into.offset[lane] = static_cast<int32_t>(offset);
  parts = {parts.lifts || lift > 0, parts.has_negatives || has_negatives,
           parts.has_offsets || offset != 0};
  return true;
}

}  // namespace tg::kernels
