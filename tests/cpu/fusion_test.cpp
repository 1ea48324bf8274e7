#include <cmath>

#include "cpu/cpu_support.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/unary.hpp"
#include "graph/text.hpp"
#include "support/allocations.hpp"

namespace tg::cpu {
namespace {

class FusionTest : public RandomTensors {
 protected:
  template <class T>
  ValueId add(const T& op, std::vector<ValueId> operands, std::optional<TensorType> like = {}) {
    const ValueId id =
        graph_.add_node(op, std::move(operands), "n" + std::to_string(graph_.nodes.size()));
    if (like) graph_.values[id].type = like->with_shape(graph_.type(id).shape);
    return id;
  }

  /// As QDQ models do, with `is_stated_`.
  ValueId settled(ValueId x) {
    if (!is_stated_) return x;
    ops::Convert quantise;
    quantise.ties = ops::Convert::Ties::ToEven;
    TensorType bytes = type(byte_type(), {});
    bytes.quant->scales[0] = std::ldexp(1.0F, static_cast<int>(between(-5, -3)));
    return add(ops::Convert(), {add(quantise, {x}, bytes)});
  }

  ValueId convolve(ValueId x, int64_t outputs, int64_t taps, bool is_depthwise) {
    const TensorType in = graph_.type(x);
    ops::Conv conv;
    conv.groups = is_depthwise ? outputs : 1;
    conv.window = {{1, 1, taps / 2, taps / 2}, {1, 1, taps / 2, taps / 2}};
    if (coin()) conv.bounds = {0, 6};
    const Shape extents{outputs, taps, taps, in.shape[3] / conv.groups};
    Tensor weights = tensor(type(is_stated_ ? byte_type() : in.dtype, extents), 0.3F);
    if (weights.type.quant) weights.type.quant->scales[0] = 0x1p-10F;
    const ValueId id = graph_.add_constant(
        "w", is_stated_ ? Tensor::from_floats(extents, weights.reals()) : weights);
    if (is_stated_) graph_.values[id].origin = weights;
    return settled(add(conv, {x, id}, is_stated_ ? in : type(in.dtype, {})));
  }

  /// Elementwise work of each kind that can follow a convolution.
  ValueId touch(ValueId x, ValueId whole) {
    const TensorType like = graph_.type(x);
    const int64_t kind = between(0, 4);
    if (kind == 0) return x;
    ops::Unary unary;
    unary.kind = ops::Unary::Kind::LeakyRelu;
    unary.alpha = 0.25F;
    if (kind == 1) return settled(add(unary, {x}, like));
    ops::Binary binary;
    binary.kind = static_cast<ops::Binary::Kind>(between(0, 2));
    const ValueId other =
        kind == 2 && graph_.type(whole).shape == like.shape
            ? whole
            : graph_.add_constant(
                  "c", tensor(like.with_shape(kind == 3 ? Shape{} : Shape{like.shape[3]})));
    return settled(add(binary, coin() ? std::vector{x, other} : std::vector{other, x}, like));
  }

  void build(DType dtype) {
    graph_ = {};
    const int64_t side = dtype == DType::F32 && !is_stated_ ? 22 : 40;
    ValueId x =
        settled(graph_.add_input("x", type(dtype, {between(1, 2), between(side / 2, side),
                                                   between(side / 2, side), between(8, 30)})));
    for (int block = 0; block < 2; ++block) {
      const int64_t channels = graph_.type(x).shape[3];
      ValueId y = touch(convolve(x, channels, 3, true), x);
      y = touch(convolve(y, coin() ? channels : between(1, 40), 1, false), x);
      if (coin()) {
        ops::Concat concat;
        concat.axis = 3;
        const ValueId other = touch(convolve(x, between(1, 9), 1, false), x);
        graph_.values[other].type.quant = graph_.values[y].type.quant = graph_.type(x).quant;
        y = settled(add(concat, coin() ? std::vector{other, x, y} : std::vector{y, other}));
      }
      x = y;
    }
    ops::Pool pool;
    pool.kernel_height = pool.kernel_width = 2;
    graph_.outputs = {settled(add(pool, {x}))};
    verify(graph_);
  }

  /// Fused stages on any table and any threads give just what single nodes do.
  void check(int graphs, const std::function<DType()>& dtype,
             const std::vector<std::string>& kernels) {
    std::string seen;
    const std::vector<kernels::KernelTable> tables = kernels::tested_kernels();
    for (int i = 0; i < graphs; ++i) {
      build(dtype());
      const kernels::KernelTable& table = tables[i % tables.size()];
      const std::vector inputs{tensor(graph_.type(graph_.inputs[0]), 3)};
      const Bytes expected =
          *Executor(graph_, one_thread_, {}, Fusion::Off, table).run(inputs)[0].storage;
      Executor fused(graph_, i % 3 ? three_threads_ : one_thread_, {}, Fusion::On, table);
      for (const Stage& stage : fused.stages()) seen += stage.kernel + "\n";
      Bytes found(expected.size());
      const std::span<uint8_t> from[] = {*inputs[0].storage}, to[] = {found};
      const int64_t before = allocations();
      fused.run_into(from, to);
      EXPECT_EQ(allocations(), before);
      ASSERT_TRUE(found == expected) << table.name << "\n" << to_text(graph_);
    }
    for (const std::string& kernel : kernels)
      EXPECT_NE(seen.find(kernel), std::string::npos) << kernel;
  }

  Graph graph_;
  bool is_stated_ = false;
};

TEST_F(FusionTest, ChangesNoFloatAndAllocatesNothing) {
  check(30, [] { return DType::F32; },
        {"depthwise + float32 dense", "dense + Binary", "+ Unary leaky_relu"});
}

TEST_F(FusionTest, ChangesNoInteger) {
  check(30, [&] { return byte_type(); }, {"depthwise + int", "dense + Binary", "+ table"});
}

// With scales that are powers of two the floats are exact, and many results are ties.
TEST_F(FusionTest, RunsQuantisedOnnxInIntegersWithItsRounding) {
  is_stated_ = true;
  check(30, [] { return DType::F32; }, {"depthwise + int", "dense + Binary", "+ table"});
}

TEST_F(FusionTest, ComputesHalvesInSinglePrecisionAndRunsBranchesAsSteps) {
  const Graph graph = parse_graph(R"(
    input %x: float16[2]
    input %flag: bool[]
    const %large: float16[] = [2048]
    %raised: float16[2] = Binary(%x, %large)
    %back: float16[2] = Binary(%raised, %large) kind=sub
    {
      input %a: float16[2]
      %b: float16[2] = Unary(%a) kind=neg
      output %b
    }
    {
      input %a: float16[2]
      output %a
    }
    %y: float16[2] = If(%flag, %back) then=graph else=graph
    output %y)");
  Executor executor(graph, one_thread_);
  for (const Stage& stage : executor.stages()) EXPECT_FALSE(stage.is_reference) << stage.kernel;
  const Tensor x = Tensor::zeros({DType::F16, {2}});
  x.set_doubles(std::vector{0.25, 3.0});
  for (const int64_t flag : {0, 1}) {
    const float sign = flag ? -1 : 1;
    EXPECT_EQ(
        executor.run(std::vector{x, Tensor::from_ints({DType::Bool, {}}, {&flag, 1})})[0].reals(),
        (std::vector{sign / 4, sign * 3}));
  }
}

TEST_F(FusionTest, RunsALoopThatSwapsItsValuesAsAStepThatAllocatesNothing) {
  const Graph graph = parse_graph(R"(
    input %limit: int64[]
    const %go: bool[] = [1]
    const %a: float32[] = [1]
    const %b: float32[] = [2]
    {
      input %i: int64[]
      input %a: float32[]
      input %b: float32[]
      const %go: bool[] = [1]
      %sum: float32[] = Binary(%a, %b)
      output %go
      output %sum
      output %a
      output %b
    }
    %x: float32[], %y: float32[], %all: float32[5], %count: int64[] = Loop(%limit, %go, %a, %b) body=graph carried=2 rows=5
    output %all)");
  Executor executor(graph, one_thread_);
  const Tensor all = Tensor::zeros({DType::F32, {5}});
  const auto stacked = [&](int64_t limit) {
    const std::span<uint8_t> from[] = {{reinterpret_cast<uint8_t*>(&limit), sizeof limit}};
    const std::span<uint8_t> to[] = {*all.storage};
    const int64_t before = allocations();
    executor.run_into(from, to);
    EXPECT_EQ(allocations(), before);
    return all.reals();
  };
  EXPECT_EQ(stacked(5), (std::vector<float>{2, 1, 3, 4, 7}));
  EXPECT_EQ(stacked(2), (std::vector<float>{2, 1, 0, 0, 0}));
}

}  // namespace
}  // namespace tg::cpu
