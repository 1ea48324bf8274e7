#pragma once

#include "compiler/memory/place.hpp"

namespace tg::compiler {

/// By buffer: the pin that holds for it, or null. The workload must still have its tasks.
std::vector<const TensorPin*> pins_by_buffer(const Workload& workload,
                                             std::span<const TensorPin> pins);

/// Moves buffers into the banks that they are pinned to, and others aside, within the first `room`
/// bytes of the SRAM. If they do not fit there, it leaves the allocation as it was.
void keep_to_banks(const Workload& workload, std::span<const TensorPin> pins, const Memory& sram,
                   int64_t room, Allocation& allocation);

/// Whether every buffer lies in the banks that it is pinned to.
bool keeps_banks(const Workload& workload, std::span<const TensorPin> pins, const Memory& sram,
                 const Allocation& allocation);

}  // namespace tg::compiler
