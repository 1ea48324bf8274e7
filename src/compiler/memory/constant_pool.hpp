#pragma once

#include <unordered_map>

#include "compiler/memory/place.hpp"

namespace tg::compiler {

/// One region of constants for the programs of several shapes, plans and branches of a model. It
/// only grows, so a program stays valid whatever comes after it.
class ConstantPool {
 public:
  /// Where the constants of one plan have gone, by the offsets that they had.
  using Moves = std::map<int64_t, int64_t>;

  /// Adds those of a plan's constants that it lacks.
  Moves add(const Buffers& buffers, const Allocation& allocation);
  /// Makes a program of that plan read them there.
  static void relocate(Program& program, const Moves& moves);
  /// Gives the pool as it is now to all NPU calls of a graph, nested ones too.
  void bind(Graph& graph) const;

 private:
  std::shared_ptr<Bytes> contents_ = std::make_shared<Bytes>();
  std::unordered_multimap<size_t, ByteRange> by_hash_;
};

}  // namespace tg::compiler
