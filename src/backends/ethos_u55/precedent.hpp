#pragma once

#include "backends/ethos_u/precedent.hpp"

namespace tg::ethos_u::u55 {

bool has_usual_types(const Instruction& kernel);
bool needs_taps_first(const Matrix& matrix);

inline constexpr Precedent kPrecedent{has_usual_types, needs_taps_first};

}  // namespace tg::ethos_u::u55
