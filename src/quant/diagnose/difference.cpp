#include "quant/diagnose/difference.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace tg::quant {

Difference difference(const Tensor& wanted, const Tensor& found) {
  const std::vector<double> a = wanted.doubles();
  const std::vector<double> b = found.doubles();
  TG_ASSERT(a.size() == b.size());
  const double zero = found.type.quant ? found.type.quant->zero_point() : 0;
  Difference result;
  double signal = 0;
  double noise = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i])) signal += (a[i] - zero) * (a[i] - zero);
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const double error = std::isnan(a[i] - b[i]) ? INFINITY : std::abs(a[i] - b[i]);
    ++result.elements;
    result.largest = std::max(result.largest, error);
    noise += error * error;
  }
  result.sqnr_db = result.elements == 0 ? INFINITY : 10 * std::log10(signal / noise);
  return result;
}

std::string describe(const Difference& difference) {
  if (difference.elements == 0) return "equal";
  return fmt::format("{} value{}, by at most {:.3g} ({:.1f} dB)", difference.elements,
                     difference.elements == 1 ? " differs" : "s differ", difference.largest,
                     difference.sqnr_db);
}

}  // namespace tg::quant
