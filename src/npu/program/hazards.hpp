#pragma once

#include "npu/program/byte_set.hpp"

namespace tg {

/// Memory that belongs to a tensor outside the program.
struct NamedRange {
  std::string name;
  ByteRange range;
};

/// What a program owes its caller.
struct Obligations {
  std::vector<NamedRange> results;    ///< It must leave all of these written.
  std::vector<NamedRange> preserved;  ///< Others still need these.
};

/// Proves that a verified program gives the same bytes in every order that its queues, waits and
/// overlaps allow, and that it reads nothing unwritten. Else faults with a message that says
/// "hazard" and names both instructions, the bytes and the remedy.
///
/// It works byte by byte and knows no instruction set. It shares nothing with the compiler's
/// placing of waits, so that one mistake cannot hide in both.
///
/// `defined` holds the bytes that are written before the program starts, and afterwards those that
/// are when it ends.
void check_hazards(const Program& program, const Obligations& obligations, ByteSet& defined);

/// Whether each element of the output comes from the like element of `input`, and would fall onto
/// it if the two maps started at one address.
bool is_one_to_one(const Instruction& kernel, const FeatureMap& input);

}  // namespace tg
