#pragma once

#include <cstdint>
#include <span>
#include <vector>

// TFLite's sigmoid and tanh for int16. `x` counts 1 / (3 * 4096); results are in Q0.15.
namespace tg {

int32_t sigmoid16(int32_t x);
int32_t tanh16(int32_t x);

/// The table that tg_sigmoid16() and tg_tanh16() take.
std::span<const uint16_t> sigmoid16_entries();

/// The table of either function, for an NPU that has none built in: 512 pairs of a base and a
/// slope.
std::vector<int16_t> sigmoid16_table(bool for_tanh);

}  // namespace tg
