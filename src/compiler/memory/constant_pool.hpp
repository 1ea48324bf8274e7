#pragma once

#include <unordered_map>

#include "compiler/memory/place.hpp"

namespace tg::compiler {

/// The constants for the programs of several shapes, plans and branches of a model. The pool only
/// grows, so a program stays valid whatever comes after it. The fast memory goes to those that ask
/// first.
class ConstantPool {
 public:
  /// Where the constants of one plan have gone, by the offsets that they had.
  using Moves = std::map<int64_t, ByteRange>;

  /// Adds those of a plan's constants that it lacks.
  Moves add(const Buffers& buffers, const Allocation& allocation, const Target& target);
  /// Makes a program of that plan read them there.
  static void relocate(Program& program, const Moves& moves);
  /// Gives only the constants that one program of a plan reads, and makes it read them there. An
  /// isolated call carries these in place of the pool.
  static Bytes extract(Program& program, const Buffers& buffers, const Allocation& allocation);
  /// Gives the pool as it is now to all other NPU calls of a graph, nested ones too.
  void bind(Graph& graph) const;

  Slicings slicings;  ///< Of the weights that it holds.

 private:
  /// By region.
  std::map<int, std::shared_ptr<TensorBytes>> contents_{
      {region::kConstants, std::make_shared<TensorBytes>()},
      {region::kFastConstants, std::make_shared<TensorBytes>()}};
  std::unordered_multimap<size_t, ByteRange> by_hash_;
};

}  // namespace tg::compiler
