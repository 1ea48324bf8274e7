#pragma once

#include "graph/graph.hpp"

// What the probe's firmware and the reader of its log agree on. Users keep logs, so a change of
// these statements needs a new format. A reader passes over those that it does not know.
//
//   begin FORMAT FINGERPRINT
//   self-test passed|failed
//   model NPU_CYCLES CPU_CYCLES              One inference. CPU cycles are 0 without a clock.
//   count EVENT N                            Its further counters.
//   call CPU_CYCLES                          Starts a call, with the time around its first stretch.
//   npu END NPU_CYCLES N... "LAYER"          A stretch that ends after END instructions.
//   cpu CPU_CYCLES "LAYER"
//   wrong "LAYER"                            The first whose result differs from the simulation.
//   failed "LAYER", error "TEXT"             Either makes the run's counts worthless.
//   note "TEXT"
//   end LINES                                With the first line and this one.
namespace tg::probe {

inline constexpr int64_t kLogFormat = 1;
/// Each line has this, then a statement, then " *" and the statement's line_check() in hexadecimal.
inline constexpr std::string_view kLineMark = "tgprobe: ";
/// An NPU call is timed in at most so many stretches, each of which runs all those before it.
inline constexpr size_t kMostStretches = 256;

inline constexpr uint32_t kEmptyChecksum = 2166136261;

/// FNV-1a, which a board computes in a few instructions. `sum` is that of the bytes before.
uint32_t checksum(ByteSpan bytes, uint32_t sum = kEmptyChecksum);

uint16_t line_check(std::string_view statement);

/// Identifies a compiled model by the programs of its NPU calls.
uint32_t fingerprint(const Graph& graph);

}  // namespace tg::probe
