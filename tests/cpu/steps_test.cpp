#include <cfloat>
#include <cmath>
#include <numeric>

#include "cpu/cpu_support.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"
#include "graph/text.hpp"
#include "support/errors.hpp"

namespace tg::cpu {
namespace {

using kernels::Misaligned;

/// A float may be off by this much, plus this share of itself.
struct Slack {
  double absolute = 0;
  double relative = 0;
};

struct Case {
  std::vector<Tensor> operands;
  Slack slack;
  std::optional<TensorType> output;  ///< Its shape is ignored.
  size_t variables = SIZE_MAX;       ///< The operands after these are constants.
};

class StepTest : public RandomTensors {
 protected:
  /// The operator must have a step that gives the reference's results, on every table.
  void check(const Op& op, const Case& given) {
    if (HasFailure()) return;
    Graph graph;
    std::vector<ValueId> ids;
    for (const Tensor& operand : given.operands) {
      const std::string name = std::to_string(ids.size());
      ids.push_back(ids.size() < given.variables ? graph.add_input(name, operand.type)
                                                 : graph.add_constant(name, operand));
    }
    graph.outputs = {graph.add_node(op.clone(), ids, "y")};
    TensorType& out = graph.values[graph.outputs[0]].type;
    if (given.output) out = given.output->with_shape(out.shape);
    verify(graph);
    const Tensor expected = evaluate(graph, graph.nodes[0], given.operands)[0];
    for (const kernels::KernelTable& table : kernels::tested_kernels()) {
      const Executor executor(graph, coin() ? one_thread_ : three_threads_, {}, Fusion::Off, table);
      const Stage& stage = executor.stages().at(0);
      ASSERT_FALSE(stage.is_reference) << to_text(graph);
      std::vector<Misaligned> inputs;
      for (const ValueId id : stage.node.inputs) inputs.emplace_back(given.operands[id].bytes());
      std::vector<std::span<uint8_t>> from;
      for (Misaligned& input : inputs) from.push_back(input.span());
      Misaligned output(out.bytes());
      stage.step(from, std::vector{output.span()});
      ASSERT_TRUE(agree(Tensor::from_bytes(out, output.contents()), expected, given.slack))
          << table.name << "\n"
          << to_text(graph);
    }
  }

  static testing::AssertionResult agree(const Tensor& found, const Tensor& expected, Slack slack) {
    if (*found.storage == *expected.storage) return testing::AssertionSuccess();
    const std::vector<double> a = found.doubles(), b = expected.doubles();
    for (size_t i = 0; i < a.size(); ++i) {
      const bool is_near =
          is_float(found.type.dtype) && std::isfinite(b[i]) &&
          std::abs(a[i] - b[i]) <= slack.absolute + slack.relative * std::abs(b[i]);
      if (a[i] != b[i] && !is_near && !(std::isnan(a[i]) && std::isnan(b[i])))
        return testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
    }
    return testing::AssertionSuccess();
  }

  Tensor floats(Shape extents, float reach = 1) {
    return tensor({DType::F32, std::move(extents)}, reach);
  }

  Tensor movable(Shape extents) {
    constexpr DType kTypes[] = {DType::I8,  DType::F32, DType::U8,
                                DType::F32, DType::I16, DType::I64};
    return tensor(type(kTypes[between(0, 5)], std::move(extents)));
  }

  /// Some axes become 1, and leading ones vanish.
  Shape narrowed(Shape extents, size_t keep = 0) {
    for (size_t axis = 0; axis + keep < extents.size(); ++axis)
      extents[axis] = between(0, 2) ? extents[axis] : 1;
    extents.erase(extents.begin(),
                  extents.begin() +
                      between(0, 3) / 3 * between(0, static_cast<int64_t>(extents.size() - keep)));
    return extents;
  }

  /// All magnitudes, densely where functions bend, and the extremes.
  static Tensor hard_floats() {
    std::vector<float> values{NAN,     INFINITY, -INFINITY, FLT_MAX,   -FLT_MAX,
                              FLT_MIN, 1e-42F,   -0.0F,     65519.99F, 65520};
    for (int i = -1100; i <= 1100; ++i) {
      const auto x = static_cast<float>(i);
      values.insert(values.end(),
                    {x / 10, x / 173, std::copysign(std::exp2(std::abs(x) / 8 - 70), x)});
    }
    return Tensor::from_floats({std::ssize(values)}, values);
  }
};

TEST_F(StepTest, TransposesSlicesAndConcatenations) {
  for (int i = 0; i < 80; ++i) {
    Shape extents = shape(between(1, 4));
    if (i % 3 == 0) extents[0] = between(1, 70);
    const Tensor x = movable(extents);
    ops::Transpose transpose;
    transpose.order.resize(extents.size());
    std::iota(transpose.order.begin(), transpose.order.end(), 0);
    std::ranges::shuffle(transpose.order, random_);
    check(transpose, {{x}});
    ops::Slice slice;
    for (const int64_t extent : extents) {
      const int64_t step = coin() ? 1 : between(1, 3) * (coin() ? 1 : -1),
                    start = between(0, extent - 1);
      slice.start.push_back(start);
      slice.step.push_back(step);
      slice.size.push_back(1 + (step > 0 ? extent - 1 - start : start) / std::abs(step));
    }
    check(slice, {{x}});
    ops::Concat concat;
    concat.axis = between(0, x.type.rank() - 1);
    extents[concat.axis] = between(1, 9);
    check(concat, {{x, tensor(x.type.with_shape(extents)), x}});
  }
}

TEST_F(StepTest, PadsOfEveryMode) {
  for (int i = 0; i < 80; ++i) {
    const Tensor x = movable(shape(between(1, 4), 40));
    ops::Pad pad;
    pad.mode = static_cast<ops::Pad::Mode>(i % 4);
    for (const int64_t extent : x.type.shape) {
      for (Shape* side : {&pad.before, &pad.after})
        side->push_back(coin() ? 0 : between(0, std::min<int64_t>(extent - 1, 5)));
    }
    check(pad,
          {i % 8 == 0 ? std::vector{x, tensor(x.type.with_shape({}))} : std::vector{x}, {}, {}, 1});
  }
}

TEST_F(StepTest, GathersByConstantAndVariableIndices) {
  for (int i = 0; i < 90; ++i) {
    const Tensor x = movable({between(1, 50), between(1, 3), between(1, 90)});
    ops::Gather gather;
    gather.axis = i % 3 ? 2 : between(0, 1);
    const int64_t extent = x.type.shape[gather.axis];
    Shape picks(between(1, 80));
    for (int64_t at = 0; at < std::ssize(picks); ++at)
      picks[at] = i % 2 ? between(-extent, extent - 1) : (at / 2 + at % 2 * extent / 2) % extent;
    check(gather,
          {{x, Tensor::from_ints({coin() ? DType::I32 : DType::I64, {std::ssize(picks)}}, picks)},
           {},
           {},
           i % 5 ? 1U : 2U});
  }
  const Graph graph = parse_graph(R"(
    input %x: float32[3, 2]
    input %i: int64[1]
    %y: float32[1, 2] = Gather(%x, %i)
    output %y)");
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "index", [&] {
    Executor(graph, one_thread_)
        .run(std::vector{floats({3, 2}), Tensor::from_ints({DType::I64, {1}}, Shape{3})});
  }));
}

TEST_F(StepTest, ArithmeticWithBroadcasting) {
  using enum ops::Binary::Kind;
  constexpr ops::Binary::Kind kKinds[] = {Add, Sub, Mul, Div, Min, Max, SquaredDifference, Prelu};
  for (int i = 0; i < 240; ++i) {
    const Shape extents = shape(between(1, 4), i % 10 == 0 ? 3000 : 70);
    ops::Binary op;
    if (coin()) op.bounds = {real(-1, 0), real(0, 2)};
    const bool is_real = i % 2;
    op.kind = kKinds[i / 2 % (is_real ? 8 : 3)];
    const auto some = [&] { return type(is_real ? DType::F32 : byte_type(), narrowed(extents)); };
    check(op,
          {{tensor(some()), tensor(some())}, {0, op.kind == SquaredDifference ? 3e-7 : 0}, some()});
  }
  const Tensor hard = hard_floats();
  for (const ops::Binary::Kind kind : kKinds) {
    ops::Binary op;
    op.kind = kind;
    for (const float other : {NAN, INFINITY, 0.0F})
      check(op, {{hard, Tensor::from_floats({}, {&other, 1})},
                 {1e-44, kind == SquaredDifference ? 3e-7 : 0}});
  }
}

TEST_F(StepTest, EveryPairOfBytes) {
  for (int i = 0; i < 14; ++i) {
    const DType dtype = byte_type();
    const Tensor a = tensor(type(dtype, {256, 1})), b = tensor(type(dtype, {256}));
    for (const Tensor* operand : {&a, &b})
      std::iota(operand->storage->begin(), operand->storage->end(), 0);
    ops::Binary op;
    op.kind = static_cast<ops::Binary::Kind>(i < 12 ? i % 3 : i - 5);
    TensorType out = type(dtype, {});
    out.quant->scales[0] *= i < 3 ? 1e-3F : i < 6 ? 300 : 1;
    check(op, {{a, b}, {}, out});
  }
}

TEST_F(StepTest, FloatFunctionsAreWithinAFewLastBits) {
  using enum ops::Unary::Kind;
  const Tensor hard = hard_floats();
  for (const ops::Unary::Kind kind : {Abs, Neg, Sqrt, Rsqrt, LeakyRelu, HardSigmoid, Exp, Sigmoid,
                                      Tanh, Erf, Silu, Gelu, GeluTanh}) {
    ops::Unary op;
    op.kind = kind;
    op.alpha = 0.2F;
    op.beta = 0.5F;
    const bool is_exact = kind == Abs || kind == Neg || kind == Sqrt || kind == Rsqrt ||
                          kind == LeakyRelu || kind == HardSigmoid;
    check(op, {{hard},
               is_exact ? Slack{} : Slack{kind == Gelu || kind == GeluTanh ? 3e-7 : 1e-35, 5e-7}});
  }
  ops::Unary op;
  op.kind = HardSwish;
  check(op, {{floats({999}, 5)}, {0, 3e-7}});
}

TEST_F(StepTest, ConversionsAndTables) {
  for (int i = 0; i < 40; ++i) {
    const Shape extents{between(1, 300)};
    ops::Convert convert;
    convert.ties = static_cast<ops::Convert::Ties>(i % 2);
    check(convert, {{i < 4 ? hard_floats() : floats(extents, 9)}, {}, type(byte_type(), {})});
    check(convert, {{tensor(type(byte_type(), extents))}, {}, type(float_or_byte(), {})});
    const TensorType wide{DType::I16, extents, Quantisation::per_tensor(real(1e-4F, 1e-3F), 0)};
    check(convert, {{i < 4 ? hard_floats() : floats(extents, 9)}, {}, wide});
    check(convert, {{tensor(wide)}, {}, TensorType{DType::F32}});
    check(ops::Cast(), {{tensor({byte_type(), extents})}, {}, TensorType{DType::F32}});
    check(ops::Cast(), {{i == 0 ? hard_floats() : floats(extents)}, {}, TensorType{DType::F16}});
    check(ops::Cast(), {{tensor({DType::F16, extents}, 99)}, {}, TensorType{DType::F32}});
  }
}

TEST_F(StepTest, WideIntegersRoundingAndCasts) {
  const auto scaled = [&](Shape extents) {
    return TensorType{DType::I16, std::move(extents), Quantisation{{real(1e-4F, 1e-3F)}, {0}}};
  };
  for (int i = 0; i < 30; ++i) {
    const Shape extents = shape(between(1, 3));
    ops::Binary op;
    op.kind = static_cast<ops::Binary::Kind>(i % 3);
    check(op, {{tensor({DType::I32, narrowed(extents)}), tensor({DType::I32, narrowed(extents)})}});
    if (coin()) op.bounds = {real(-1, 0), real(0, 6)};
    check(op,
          {{tensor(scaled(narrowed(extents))), tensor(scaled(narrowed(extents)))}, {}, scaled({})});
    check(ops::Cast(), {{tensor({byte_type(), extents})}, {}, TensorType{DType::I32}});
    check(ops::Cast(), {{tensor({DType::I32, extents})}, {}, TensorType{DType::F32}});
    check(ops::Cast(),
          {{i < 6 ? hard_floats() : floats(extents, 300)}, {}, TensorType{byte_type()}});
  }
  ops::Unary op;
  op.kind = ops::Unary::Kind::Round;
  check(op, {{hard_floats()}});
  op.kind = ops::Unary::Kind::LeakyRelu;
  op.alpha = 0.2F;
  check(op, {{tensor(scaled({9000}))}, {}, scaled({})});
}

TEST_F(StepTest, PoolsReductionsAndResizes) {
  for (int i = 0; i < 90; ++i) {
    const Tensor x = tensor(
        type(float_or_byte(), {between(1, 2), between(5, 9), between(5, 12), between(1, 70)}));
    ops::Pool pool;
    pool.kind = static_cast<ops::Pool::Kind>(i % 2);
    pool.kernel_height = between(2, 3);
    pool.kernel_width = between(2, 5);
    pool.window = {{between(1, 3), between(1, 2), between(0, 1), between(0, 1)},
                   {between(1, 3), 1, between(0, 1), between(0, 1)}};
    if (coin()) pool.bounds = {-0.5F, 0.75F};
    check(pool, {{x}});
    ops::Reduce reduce;
    reduce.kind = static_cast<ops::Reduce::Kind>(i % 3);
    for (int64_t axis = between(0, 3), last = between(axis, 3); axis <= last; ++axis)
      reduce.axes.push_back(axis);
    check(reduce,
          {{x}, {}, reduce.kind == ops::Reduce::Kind::Max ? x.type : type(x.type.dtype, {})});
    ops::Resize resize;
    resize.mode = i % 4 ? ops::Resize::Mode::Linear : ops::Resize::Mode::Nearest;
    resize.grid = static_cast<ops::Resize::Grid>(i % 3);
    resize.height = between(1, 12);
    resize.width = between(1, 25);
    check(resize, {{x}});
  }
}

TEST_F(StepTest, SoftmaxNormalisationAndArgMax) {
  for (int i = 0; i < 60; ++i) {
    const Shape extents = shape(between(1, 3), i % 3 ? 20 : 300);
    const Tensor x = tensor(type(float_or_byte(), extents), i % 2 ? 3 : 200);
    ops::Softmax softmax;
    softmax.beta = coin() ? 1 : 0.3F;
    check(softmax, {{x}, {1e-36, 3e-6}});
    ops::ArgMax arg_max;
    arg_max.axis = x.type.rank() - 1;
    check(arg_max, {{x}, {}, TensorType{coin() ? DType::I32 : DType::I64}});
    ops::Reduce extreme;
    extreme.kind = coin() ? ops::Reduce::Kind::Min : ops::Reduce::Kind::Max;
    extreme.axes = {i < 6 ? 0 : x.type.rank() - 1};
    check(extreme, {{i < 6 ? hard_floats() : floats(extents)}});
    ops::LayerNorm norm;
    norm.epsilon = 1e-5F;
    const Tensor far = floats(extents);
    for (float& value : far.as<float>()) value += static_cast<float>(i % 2 * 1000);
    check(norm, {{far, floats({extents.back()}), floats({extents.back()})}, {2e-6, 0}});
  }
  const std::vector<float> odd{-INFINITY, 0,       1,        NAN, 0,        1, -INFINITY, -INFINITY,
                               -INFINITY, FLT_MAX, -FLT_MAX, 0,   INFINITY, 0, 1};
  check(ops::Softmax(), {{Tensor::from_floats({5, 3}, odd)}, {0, 1e-6}});
}

TEST_F(StepTest, ProductsAndAttention) {
  for (int i = 0; i < 40; ++i) {
    const int64_t rows = i % 4 ? between(1, 55) : 1, depth = between(1, 20), keys = between(1, 75);
    const Shape batch{between(1, 2), between(1, 3)};
    const auto matrices = [&](int64_t height, int64_t width) {
      return floats(narrowed({batch[0], batch[1], height, width}, 2));
    };
    check(ops::MatMul(), {{matrices(rows, depth), matrices(depth, keys)}, {1e-5, 0}});
    ops::Attention attention;
    attention.scale = 0.5F;
    std::vector operands{floats({batch[0], batch[1], rows, depth}), matrices(depth, keys),
                         matrices(keys, between(1, 70))};
    if (i % 3) {
      for (float& value :
           operands.emplace_back(floats(narrowed({batch[0], batch[1], rows, keys}))).as<float>())
        value = value > 0.5F ? -FLT_MAX : value;
    }
    check(attention, {operands, {2e-6, 0}});
  }
}

TEST_F(StepTest, ProductsOfBytes) {
  for (int i = 0; i < 60; ++i) {
    const int64_t rows = between(1, 55), depth = between(1, i % 6 ? 20 : 200);
    const auto matrices = [&](int64_t height, int64_t width) {
      Tensor all = tensor(type(byte_type(), narrowed({2, 2, height, width}, 2)));
      if (i % 4 == 0) std::ranges::fill(*all.storage, (*all.storage)[0]);
      return all;
    };
    TensorType out = type(byte_type(), {});
    out.quant->scales[0] *= static_cast<float>(i % 4 ? 15 : 15 * depth);
    check(ops::MatMul(), {{matrices(rows, depth), matrices(depth, between(1, 140))}, {}, out});
  }
}

TEST_F(StepTest, TransposedGroupedAndHybridConvolutions) {
  for (int i = 0; i < 60; ++i) {
    const DType dtype = float_or_byte();
    const int64_t groups = between(1, 3), inputs = between(1, 5), outputs = groups * between(1, 9);
    const Shape kernel{outputs, between(2, 4), between(2, 4), inputs};
    const Tensor weights = tensor(type(dtype, kernel));
    const Tensor bias = dtype == DType::F32
                            ? floats({outputs})
                            : Tensor::from_ints({DType::I32, {outputs}}, Shape(outputs, 99));
    TensorType out = type(dtype, {});
    if (out.quant) out.quant->scales[0] *= 30;
    ops::ConvTranspose transposed;
    const auto axis = [&] {
      const int64_t stride = between(1, 2);
      return ops::WindowAxis{stride, stride == 1 ? between(1, 2) : 1, between(0, 1),
                             between(-1, 1)};
    };
    transposed.window = {axis(), axis()};
    check(transposed,
          {{tensor(type(dtype, {2, between(2, 6), between(2, 9), inputs})), weights, bias},
           {1e-5, 0},
           out,
           1});
    ops::Hybrid hybrid;
    hybrid.conv.groups = groups;
    hybrid.conv.window = {{1, 1, 1, 1}, {2, 1, 0, 1}};
    const Shape image{2, 5, 6, inputs * groups};
    check(hybrid.conv, {{tensor(type(dtype, image)), weights, bias}, {1e-5, 0}, out, 1});
    hybrid.is_symmetric = coin();
    hybrid.kind = i % 2 ? ops::Hybrid::Kind::Conv : ops::Hybrid::Kind::FullyConnected;
    check(hybrid,
          {{floats(image), tensor(type(DType::I8, i % 2 ? kernel : Shape{outputs, image[3]})),
            floats({outputs})},
           {},
           {},
           1});
  }
}

}  // namespace
}  // namespace tg::cpu
