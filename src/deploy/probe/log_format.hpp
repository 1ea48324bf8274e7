#pragma once

#include "graph/graph.hpp"

// What the probe's firmware and the reader of its log agree on. docs/internals/formats.md has the
// lines of the log.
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
