#pragma once

#include "graph/graph.hpp"

namespace tg::ops {

/// A part of the model that a back end has compiled. Its inputs are an opaque program, then
/// operands that mean something only to that back end, and then its data. Outputs are as declared.
/// A device executes it; it has no reference evaluation.
struct Delegate final : OpBase<Delegate> {
  /// Packages store this name.
  static constexpr std::string_view kName = "NpuCall";
  static constexpr int kProgram = 0;

  std::string backend;      ///< The back end's name, such as "ethos-u".
  std::string layer_table;  ///< Ties instructions to the user's layers; may be empty.
  int64_t own_operands = 3;
  /// The runtime gives each call fresh working memory, into and out of which it copies the data.
  /// The program then sees only its own operands, and its inputs where they lie in the arena.
  bool is_isolated = false;

  size_t first_data() const { return 1 + own_operands; }

  void fields(FieldVisitor& visitor) override;
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void verify(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// The own operands of a delegate whose program addresses memory regions, as those of NPUs do. The
/// last two come from Scratch nodes.
namespace npu_operand {
inline constexpr int kConstants = 1;
inline constexpr int kArena = 2;
inline constexpr int kFastScratch = 3;
inline constexpr int kFirstData = 4;
}  // namespace npu_operand

}  // namespace tg::ops

namespace tg {

/// One of the ops::npu_operand of a delegate. It is bad input if that has other operands.
ValueId npu_input(const Node& delegate, int position);

bool is_isolated_call(const Node& node);
bool has_isolated_calls(const Graph& graph);

/// The weights that a call reads from a faster memory, or null. They are its first data operand,
/// since TFLite Micro's kernel knows no other kind.
const Value* fast_constants_of(const Graph& graph, const Node& delegate);

}  // namespace tg
