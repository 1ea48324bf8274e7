#pragma once

#include "compiler/costs.hpp"

namespace tg::compiler {

/// Gives the map's elements once `buffer` is NHCWB16, or nothing unless they fill whole groups of
/// 16 channels.
std::optional<FeatureMap> as_nhcwb16(const FeatureMap& map, const Buffer& buffer, bool is_written);

/// Gives internal buffers the layout NHCWB16 where their kernels are then faster. That rounds the
/// channels up to 16; unless `may_pad`, no buffer grows. A pin decides for any buffer that could
/// have either layout.
void choose_layouts(Workload& workload, Costs& costs, bool may_pad,
                    std::span<const TensorPin> pins);

}  // namespace tg::compiler
