#pragma once

#include <array>

#include "base/bytes.hpp"
#include "npu/program/program.hpp"

// Access to simulated memory. All of it relies on the program having been verified.
namespace tg::sim {

using Regions = std::array<std::span<uint8_t>, region::kLocal + 1>;

inline std::span<uint8_t> bytes_of(const Regions& regions, const ByteRange& range) {
  if (range.size == 0) return {};
  return regions[range.region].subspan(range.offset, range.size);
}

/// A map's type, shape and zero point, without its place in memory.
inline FeatureMap unplaced(const FeatureMap& map) {
  return {0, map.type, Layout::Linear, map.shape, map.zero_point};
}

void copy(const Regions& regions, const Transfer& transfer);

/// Fills local memory below `end` with what no table would hold, as a kernel's blocks do.
void clobber_local_memory(const Regions& regions, int64_t end);

/// Copies a feature map into `dense`, channels last without gaps, or back.
void gather(const Regions& regions, const FeatureMap& map, Bytes& dense);
void scatter(const Regions& regions, const FeatureMap& map, ByteSpan dense);

/// Converts dense elements of `type` to numbers less `zero_point`, or numbers to elements.
void widen(ByteSpan dense, DType type, int32_t zero_point, std::vector<int64_t>& numbers);
void narrow(std::span<const int64_t> numbers, DType type, Bytes& dense);

}  // namespace tg::sim
