#pragma once

#include "graph/graph.hpp"
#include "npu/program/hazards.hpp"
#include "target/target.hpp"

namespace tg {

/// Checks the NPU calls of one graph strictly, each in its place among the graph's tensors. Calls
/// must come in their order, because one may read what an earlier one left in the arena.
class CallChecker {
 public:
  explicit CallChecker(const Graph& graph) : graph_(graph), uses_(graph) {}

  /// `program` is the verified program of node `position`.
  void check(int position, const Program& program, const Target& target);

 private:
  std::optional<ByteRange> in_arena(ValueId id) const;
  bool is_made_before(ValueId id, int position) const;
  void define_inputs(int position, const std::vector<ValueId>& regions);
  bool may_be_continued(ValueId id, int position) const;
  void follow_parts(int position, const Program& program, Obligations& obligations);
  Obligations obligations(int position, const std::vector<ValueId>& regions,
                          const Program& program) const;

  const Graph& graph_;
  Uses uses_;
  ValueId arena_ = 0;
  ByteSet defined_;
  /// The outputs that later calls may complete, each with the bytes that are final so far. A
  /// vendor's compiler lists a concatenation as an output of only the first call that writes a part
  /// of it.
  std::map<ValueId, ByteSet> unfinished_;
};

}  // namespace tg
