// A whole back end in one folder. It has the engines of a described NPU, takes only clamps, and
// stores its programs as assembly text.
#include <gmock/gmock.h>

#include "backends/described/backend.hpp"
#include "compiler/compile.hpp"
#include "compiler/lower/constraints.hpp"
#include "compiler/lower/operators.hpp"
#include "devices/simulated/executor.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/text.hpp"
#include "npu/program/text.hpp"
#include "target/fields.hpp"

namespace tg::toy {
namespace {

class TextEncoding final : public InstructionSet {
 public:
  explicit TextEncoding(const Npu& npu) : units_(described::backend().instruction_set(npu)) {}

  Bytes encode(const Program& program) const override {
    const std::string text = to_text({&program, 1});
    return {text.begin(), text.end()};
  }
  Program decode(ByteSpan stream, const LayerTable&) const override {
    return parse_programs(as_text(stream)).at(0);
  }
  std::vector<Command> commands(ByteSpan) const override { return {}; }
  void check(const Instruction& instruction) const override { units_->check(instruction); }

  // It has no operator with weights.
  EncodedWeights encode_weights(const Matrix&, const Weights&) const override { return {}; }
  Weights decode_weights(const Matrix&, std::span<const ByteSpan>,
                         std::span<const ByteSpan>) const override {
    return {};
  }
  int64_t padded_weight_count(const Matrix&) const override { return 0; }

  std::vector<Blocking> legal_blockings(const Instruction& kernel) const override {
    return units_->legal_blockings(kernel);
  }
  Extent input_block(const Instruction&, const Extent& block) const override { return block; }
  ByteRange table_memory() const override { return units_->table_memory(); }
  int max_overlap() const override { return 0; }
  std::unique_ptr<timing::KernelWork> work(const Instruction& kernel,
                                           const timing::MemorySystem& memories) const override {
    return units_->work(kernel, memories);
  }
  Identity identity() const override { return {0x10000070, 1, 32}; }

 private:
  std::unique_ptr<InstructionSet> units_;
};

class ClampLowerer final : public compiler::Lowerer {
 public:
  ClampLowerer() { abilities.lists_few_blockings = true; }

  void lower(compiler::Emitter& emitter) const override { compiler::lower_clamp(emitter); }
  std::vector<Matrix::Traversal> traversals(const Matrix&) const override { return {}; }
};

class ToyBackend final : public Backend {
 public:
  std::string_view name() const override { return "toy"; }
  void read(Section& top, Section& npu, Target& target) const override {
    described::backend().read(top, npu, target);
  }
  const Constraints& constraints() const override {
    static const Constraints kAll{{"Clamp"},
                                  {{{}, "a toy takes bytes", "use int8", compiler::byte_inputs}}};
    return kAll;
  }
  std::unique_ptr<InstructionSet> instruction_set(const Npu& npu) const override {
    return std::make_unique<TextEncoding>(npu);
  }
  std::unique_ptr<compiler::Lowerer> lowerer(const Npu&) const override {
    return std::make_unique<ClampLowerer>();
  }
};

TEST(ToyBackend, CompilesAndRunsOnceItIsInTheCatalogue) {
  static const ToyBackend kToy;
  add_backend(kToy);

  const Target target = with_settings(load_target("simd"), {"instruction_set=toy"});
  const compiler::Compiled compiled = compiler::compile(parse_graph(R"(
input %x: int8[4] scale=[1] zero_point=[0]
%y: int8[4] scale=[1] zero_point=[0] = Clamp(%x) min=0 from "clamp"
%z: int8[4] scale=[1] zero_point=[0] = Binary(%y, %y) from "sum"
output %z
)"),
                                                        target, {.pins = {.all_on_npu = true}});
  ASSERT_EQ(compiled.assignments.size(), 2U);
  EXPECT_EQ(compiled.assignments[0].reason, "");
  EXPECT_THAT(compiled.assignments[1].reason, testing::StartsWith("the NPU has no Binary"));
  const Graph& graph = compiled.package.graph;
  const Node& call = *std::ranges::find_if(
      graph.nodes, [](const Node& node) { return node.as<ops::Delegate>() != nullptr; });
  EXPECT_THAT(std::string(as_text(*graph.values[call.inputs[ops::Delegate::kProgram]].data)),
              testing::StartsWith("program format=1"));

  ThreadPool pool(1);
  const Tensor x = Tensor::from_ints(graph.type(graph.inputs[0]), Shape{-3, 0, 2, 50});
  EXPECT_EQ(make_executor(compiled.package, pool).run({&x, 1})[0].ints(), (Shape{0, 0, 4, 100}));
}

}  // namespace
}  // namespace tg::toy
