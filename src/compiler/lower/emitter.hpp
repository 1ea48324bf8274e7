#pragma once

#include "compiler/lower/lower.hpp"
#include "compiler/lower/view.hpp"
#include "graph/ops/bounds.hpp"

namespace tg::compiler {

/// An output stage with the table that it may need.
struct Finish {
  OutputStage stage;
  std::optional<BufferId> table;

  /// Scales, and clamps to the output's type unless within() narrows that.
  static Finish scaled(Scale scale, Rounding rounding = Rounding::Double);
  Finish within(ops::IntRange range) const;
  /// For an output of that type, be it integer or float.
  Finish within(const ops::Bounds& bounds, const TensorType& type) const;
  /// As `arithmetic` makes the sums of a layer whose input has that type.
  Finish summed_in(const Arithmetic& arithmetic, DType input) const;
};

/// The scales that Add and Sub apply to their operands.
struct OperandScales {
  int lift = 0;
  Scale a;
  Scale b;
  Rounding rounding = Rounding::Double;
};

/// What the lowering of one node works with: its tensors as views, and kernels over views of any
/// rank and size.
class Emitter {
 public:
  /// `unmade` are values that have no buffer, as views of others.
  Emitter(const Lowering& lowering, const Node& lowered, const std::map<ValueId, View>& unmade);

  const Graph& graph;
  const Node& node;
  const InstructionSet& isa;
  const Lowerer& lowerer;
  const Npu& npu;
  const Limits& limits;
  /// For the user: how the node is computed, unless simply as it is.
  std::string method;
  /// The node's first input was there before this call, and so lies in the arena.
  bool input_is_from_outside = false;
  /// Its output is needed after this call, and so lies there too.
  bool output_goes_outside = false;

  const TensorType& input_type(size_t index = 0) const { return graph.type(node.inputs[index]); }
  const TensorType& output_type() const { return graph.type(node.outputs[0]); }
  View input(size_t index = 0) { return view(node.inputs[index]); }
  /// Bool is seen as int8.
  View view(ValueId id);
  bool is_unmade(ValueId id) const { return unmade_.contains(id); }
  View output() { return view(node.outputs[0]); }
  /// Makes the output another name for the first input's bytes.
  void alias_output();

  View temporary(DType type, const Shape& shape, int64_t zero_point = 0);
  /// Gives another type to an input that is state, and that only this node uses.
  View restate(size_t index, const TensorType& type);
  /// A temporary that convolutions can read as their encoded weights.
  View weight_streams(DType type, const Shape& shape);
  /// A copy of a dense image that is removed again unless it can lie in SRAM.
  View fetched(const View& image);
  View constant(const Tensor& tensor);
  /// Every element is `value`.
  View constant(DType type, const Shape& shape, int64_t value);
  /// Looks results up by an 8-bit index, or interpolates by a 16-bit one in 513 entries.
  Finish table(DType index, const Tensor& entries);
  Finish table16(std::span<const int16_t> entries);

  /// Emits each of the alternatives, which give the same results, and keeps the first unless
  /// another is clearly faster.
  void cheapest(const std::vector<std::function<void()>>& alternatives);

  /// Calls `emit_image` with each index below `count`, and marks the kernels as that image's.
  void for_each_image(int64_t count, const std::function<void(int64_t)>& emit_image);
  /// Whether kernels that could span a batch of this shape are to take one image each.
  bool parts_images(const Shape& shape) const;

  /// The instruction that `matrix` is, with `finish` as its output stage; and a cast beside it, if
  /// the NPU is not known to take its pair of types.
  void emit(Matrix matrix, const Finish& finish, std::shared_ptr<const Weights> weights = {});

  /// out = finish(in).
  void copy(const View& in, const View& out, Finish finish = Finish::scaled({}));
  /// out = finish(kind(a, b)), where a and b broadcast to out.
  void binary(Vector::Kind kind, const View& a, const View& b, const View& out,
              const Finish& finish = Finish::scaled({}), const OperandScales& scales = {});
  void unary(Vector::Kind kind, const View& in, const View& out,
             const Finish& finish = Finish::scaled({}));
  /// This overload takes the kind, the parameters and any operand's scale from `like`.
  void unary(const Vector& like, const View& in, const View& out,
             const Finish& finish = Finish::scaled({}));
  /// The one instruction that `vector` is.
  void emit(Vector vector) { add({std::move(vector)}, Finish::scaled({})); }
  /// Refuses the user's choice of an engine if it can run none of the node's kernels.
  void check_engine() const;

  // int32 arithmetic. Each gives a new temporary.
  View wide(Vector::Kind kind, const View& a, const View& b,
            const Finish& finish = Finish::scaled({}));
  View wide(Vector::Kind kind, const View& a, int64_t b, const Finish& finish = Finish::scaled({}));
  View number(int64_t value);
  /// Copies these numbers to SRAM with one kernel, for number() to take from there. Where an
  /// int32 operand cannot lie in a register, each read of the constants has a long latency.
  void load_numbers(const Shape& values);
  /// out = rescale(in, scale, Rounding::Double) for int32, which takes no multiplier in its output
  /// stage.
  void rescale_wide(const View& in, Scale scale, const View& out,
                    std::optional<ops::IntRange> range = {});

 private:
  /// Estimates the cycles of the tasks from `first` on.
  double estimate_cycles(size_t first);
  /// As for_each_box(), within the NPU's limits and the style.
  void for_each_kernel(const std::vector<View>& views,
                       const std::function<void(const std::vector<View>&)>& visit);
  Vector::Operand operand(const View& box, Scale scale, bool may_be_register) const;
  void add(Instruction instruction, const Finish& finish,
           std::shared_ptr<const Weights> weights = {});

  Costs& costs_;
  Style style_;
  Buffers& buffers_;
  Step& step_;
  const std::map<ValueId, View>& unmade_;
  size_t first_task_;
  Split split_;
  std::optional<std::pair<std::string, EngineKind>> engine_;  ///< With the layer that it is for.
  Image image_;
  std::map<int64_t, View> loaded_numbers_;
  std::pair<WeightStore::Source, WeightStore::Source> last_weights_;  ///< As given, and interned.
};

}  // namespace tg::compiler
