#pragma once

#include "compiler/costs.hpp"

namespace tg::compiler {

/// The same elements once `buffer` is bricks; nothing unless `map` is a box of whole bricks in it.
std::optional<FeatureMap> as_nhcwb16(const FeatureMap& map, const Buffer& buffer, bool is_written);

/// Makes bricks of those internal buffers whose kernels are then faster. Bricks round the channels
/// up; unless `may_pad`, no buffer grows. A pin decides for any buffer that could be either.
void choose_layouts(Workload& workload, Costs& costs, bool may_pad,
                    std::span<const TensorPin> pins);

}  // namespace tg::compiler
