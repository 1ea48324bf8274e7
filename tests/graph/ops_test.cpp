#include <gmock/gmock.h>

#include <cmath>

#include "base/sigmoid16.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/q31.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"
#include "graph/ops_support.hpp"
#include "support/errors.hpp"

// Agreement with TFLite's kernels is tested in tests/outside. These are the rules around them, and
// the variants that TFLite lacks.
namespace tg::ops_test {
namespace {

using namespace ops;
using testing::ElementsAre;

struct Example {
  std::shared_ptr<const Op> op;
  std::vector<TensorType> inputs;
  std::string words;  ///< Of the error, for a bad example.
};

Tensor ints(Shape shape, const std::vector<int64_t>& values, DType dtype = DType::I32) {
  return Tensor::from_ints({dtype, std::move(shape)}, values);
}

std::shared_ptr<const Op> binary(Binary::Kind kind) {
  return make<Binary>([&](auto& op) { op.kind = kind; });
}

std::shared_ptr<const Op> pad(Pad::Mode mode, const Shape& before, const Shape& after) {
  return make<Pad>([&](auto& op) { op.mode = mode, op.before = before, op.after = after; });
}

std::shared_ptr<const Op> slice(const Shape& start, const Shape& size, const Shape& step) {
  return make<Slice>([&](auto& op) { op.start = start, op.size = size, op.step = step; });
}

TEST(Ops, RegistryKnowsEachByName) {
  for (const char* name :
       {"ArgMax",        "Binary",  "Cast",    "Clamp",          "Concat",  "Conv",
        "ConvTranspose", "Convert", "Foreign", "FullyConnected", "Gather",  "MatMul",
        "NpuCall",       "Pad",     "Pool",    "Reduce",         "Reshape", "Resize",
        "Scratch",       "Slice",   "Softmax", "Transpose",      "Unary"}) {
    const auto op = make_op(name);
    ASSERT_NE(op, nullptr) << name;
    EXPECT_EQ(op->name(), name);
    if (op->name() == "Foreign" || op->name() == "Scratch") continue;
    EXPECT_TRUE(fails_with(ErrorKind::BadInput, "inputs", [&] { op->verify({}, {}); })) << name;
  }
  EXPECT_EQ(make_op("Nonesuch"), nullptr);
}

TEST(Ops, RefuseBadAttributesAndShapes) {
  const TensorType image = floats({1, 4, 4, 2});
  const TensorType kernel = floats({2, 3, 3, 2});
  const std::vector<Example> examples{
      {make<Conv>([](auto& op) { op.window.x.stride = 0; }), {image, kernel}, "stride is 0"},
      {make<Conv>([](auto& op) { op.window.y.dilation = INT64_MAX; }), {image, kernel}, "dilation"},
      {make<Conv>([](auto& op) { op.window.y.dilation = 2; }), {image, kernel}, "spans 5"},
      {make<Conv>([](auto& op) { op.window.y.pad_after = -1; }), {image, kernel}, "padding"},
      {make<Conv>([](auto& op) { op.groups = 2; }), {image, kernel}, "2 groups"},
      {make_op("Conv"), {image, kernel, floats({3})}, "bias"},
      {make_op("Conv"), {image, floats({0, 1, 1, 2})}, "empty"},
      {make<ConvTranspose>([](auto& op) { op.window.y.stride = 1 << 30; }),
       {image, kernel},
       "limit"},
      {make<ConvTranspose>([](auto& op) { op.window.y.pad_after = 9; }),
       {image, kernel},
       "negative"},
      {make_op("FullyConnected"), {floats({}), floats({2, 1})}, "do not fit"},
      {make_op("MatMul"), {floats({2, 3}), floats({2, 3})}, "multiplied"},
      {make_op("Binary"), {floats({2, 3}), floats({2})}, "broadcast"},
      {make_op("Binary"), {floats({1 << 20, 1}), floats({1 << 20})}, "limit"},
      {make<Clamp>([](auto& op) { op.bounds.min = NAN; }), {image}, "bounds"},
      {make<Pool>([](auto& op) { op.kernel_width = 0; }), {image}, "kernel width"},
      {make<Reduce>([](auto& op) { op.axes = {2, 1}; }), {image}, "ascending"},
      {make<ArgMax>([](auto& op) { op.axis = -1; }), {image}, "no axis"},
      {make_op("Concat"), {image, floats({1, 4, 4})}, "joined"},
      {make_op("Gather"), {image, image}, "indices"},
      {make<Reshape>([](auto& op) { op.shape = {5}; }), {image}, "cannot take"},
      {make<Resize>([](auto& op) { op.height = 0; }), {image}, "height"},
      {make<Transpose>([](auto& op) { op.order = {0, 1, 1, 3}; }), {image}, "repeats"},
      {make_op("Softmax"), {floats({})}, "no axis"},
      {pad(Pad::Mode::Constant, {INT64_MAX}, {1}), {floats({2})}, "padding"},
      {pad(Pad::Mode::Edge, {1}, {1}), {floats({0})}, "padding"},
      {slice({1}, {2}, {3}), {floats({4})}, "last index"},
      {slice({0}, {2}, {INT64_MIN}), {floats({4})}, "step"},
  };
  for (const Example& example : examples) {
    EXPECT_TRUE(
        fails_with(ErrorKind::BadInput, example.words, [&] { example.op->infer(example.inputs); }))
        << example.op->name() << ": " << example.words;
  }
}

TEST(Ops, NameTheTypesTheyCannotEvaluate) {
  const std::vector outputs{floats({1, 2})};
  const std::vector hybrid{floats({1, 3}), quantised(DType::I8, {2, 3}, 1)};
  EXPECT_THAT(*FullyConnected{}.obstacle(hybrid, outputs), testing::HasSubstr("hybrid"));
  const std::vector mixed{floats({1, 2}), TensorType{DType::I8, {2}}};
  EXPECT_THAT(*Binary{}.obstacle(mixed, outputs), testing::HasSubstr("int8 without a scale"));
}

TEST(Ops, PlainIntegersWrapAndTruncate) {
  const Tensor a = ints({3}, {7, -7, INT64_MIN}, DType::I64);
  const Tensor b = ints({3}, {2, 2, -1}, DType::I64);
  EXPECT_THAT(result_of(*binary(Binary::Kind::Div), {a, b}).ints(), ElementsAre(3, -3, INT64_MIN));
  EXPECT_THAT(result_of(*binary(Binary::Kind::Add), {a, b}).ints(), ElementsAre(9, -5, INT64_MAX));
  EXPECT_THAT(result_of(*binary(Binary::Kind::Pow), {a, b}).ints(), ElementsAre(49, 49, 0));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "by zero", [&] {
    result_of(*binary(Binary::Kind::Div), {a, ints({}, {0}, DType::I64)});
  }));
}

TEST(Ops, PadModes) {
  const auto padded = [](Pad::Mode mode) {
    return result_of(*pad(mode, {2}, {4}), {ints({3}, {1, 2, 3})}).ints();
  };
  EXPECT_THAT(padded(Pad::Mode::Constant), ElementsAre(0, 0, 1, 2, 3, 0, 0, 0, 0));
  EXPECT_THAT(padded(Pad::Mode::Edge), ElementsAre(1, 1, 1, 2, 3, 3, 3, 3, 3));
  EXPECT_THAT(padded(Pad::Mode::Reflect), ElementsAre(3, 2, 1, 2, 3, 2, 1, 2, 3));
  EXPECT_THAT(padded(Pad::Mode::Symmetric), ElementsAre(2, 1, 1, 2, 3, 3, 2, 1, 1));
}

TEST(Ops, GatherCountsFromTheEndAndChecksIndices) {
  const Tensor table = ints({3}, {10, 20, 30});
  EXPECT_THAT(result_of(Gather{}, {table, ints({2}, {-1, 0})}).ints(), ElementsAre(30, 10));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "index is 3",
                         [&] { result_of(Gather{}, {table, ints({1}, {3})}); }));
}

TEST(Ops, ConvertRoundsTiesAsAskedAndSaturates) {
  const Tensor x = Tensor::from_floats(
      {7}, std::vector<float>{0.5, 1.5, -2.5, 0.49999997F, 1e30F, -INFINITY, NAN});
  const TensorType to = quantised(DType::I8, {}, 1, 1);
  Convert convert;
  EXPECT_THAT(result_of(convert, {x}, to).ints(), ElementsAre(2, 3, -2, 1, 127, -128, 1));
  convert.ties = Convert::Ties::ToEven;
  EXPECT_THAT(result_of(convert, {x}, to).ints(), ElementsAre(1, 3, -1, 1, 127, -128, 1));
}

TEST(Ops, SumOfInt8IsSigned) {
  const Tensor x =
      Tensor::from_ints(quantised(DType::I8, {3}, 1, -2), std::vector<int64_t>{-100, 7, 30});
  const auto sum = make<Reduce>([](auto& op) { op.kind = Reduce::Kind::Sum, op.axes = {0}; });
  EXPECT_THAT(result_of(*sum, {x}, quantised(DType::I8, {}, 3, 5)).ints(),
              ElementsAre(-57 / 3 + 5));
}

TEST(Ops, ScalesFollowTheirAxis) {
  const std::vector<TensorType> weights{{DType::I8, {2, 3}, Quantisation{{1, 2}, {0, 0}, 0}}};
  EXPECT_EQ(make<Transpose>([](auto& op) { op.order = {1, 0}; })->infer(weights)[0].quant->axis, 1);
  EXPECT_EQ(make<Reshape>([](auto& op) { op.shape = {1, 1, 2, 3}; })->infer(weights)[0].quant->axis,
            2);
  const auto flatten = make<Reshape>([](auto& op) { op.shape = {6}; });
  EXPECT_TRUE(flatten->obstacle(weights, flatten->infer(weights)));
}

TEST(Ops, RequantisationFollowsTheKernel) {
  const auto rule = [](const Op& op, DType x, DType bias) {
    const std::vector<Tensor> inputs{
        {quantised(x, {}, 0.1F)}, {quantised(DType::I8, {1}, 0.3F)}, ints({1}, {4}, bias)};
    return requantisation(op, inputs, quantised(x, {}, 0.7F));
  };
  const Scale exact = to_scale(double{0.1F} * 0.3F / 0.7F);
  EXPECT_EQ(rule(Conv{}, DType::I8, DType::I32).scales[0], exact);
  EXPECT_EQ(rule(FullyConnected{}, DType::I8, DType::I32).scales[0],
            to_scale(double{0.1F * 0.3F} / 0.7F));
  EXPECT_EQ(rule(Conv{}, DType::I16, DType::I32).rounding, Rounding::Double);
  EXPECT_EQ(rule(Conv{}, DType::I16, DType::I64).rounding, Rounding::HalfUp);
  EXPECT_EQ(rule(Conv{}, DType::I16, DType::I64).scales[0], to_short_scale(exact));
}

TEST(Ops, FixedPointFunctionsAreCloseToTheRealOnes) {
  for (int32_t x = -200000; x < 200000; x += 37) {
    const double real = x / (3 * 4096.0);
    ASSERT_NEAR(sigmoid16(x), 32768 / (1 + std::exp(-real)), 1.5) << x;
    ASSERT_NEAR(tanh16(x), 32768 * std::tanh(real), 2) << x;
  }
  for (int32_t x = 1; x < 2000; ++x) {
    ASSERT_NEAR(q31_exp(-x * 1000000) / 0x1p31, std::exp(-x * 1e6 / 0x1p26), 1e-6) << x;
    ASSERT_NEAR(tg_q31_reciprocal(x) / 0x1p31, std::exp2(std::ilogb(x)) / x, 1e-8) << x;
    // Five steps of Newton's method, as in TFLite, leave an error of over one unit at x = 2.
    ASSERT_NEAR(q20_inverse_sqrt(x), 0x1p20 / std::sqrt(x), 1.5) << x;
  }
}

TEST(Ops, SoftmaxSurvivesRowsThatOverflowTFLite) {
  const Tensor flat = Tensor::zeros(quantised(DType::I8, {9000}, 0.1F));
  EXPECT_THAT(result_of(Softmax{}, {flat}).ints(), testing::Each(-128));
}

TEST(Ops, APoolSelectsStoredNumbersOnlyAsAPlainMaximum) {
  Pool pool;
  pool.kind = Pool::Kind::Max;
  EXPECT_TRUE(pool.traits().selects_stored_numbers);
  pool.bounds = {0, 6};
  EXPECT_FALSE(pool.traits().selects_stored_numbers);
  pool.bounds = {};
  pool.kind = Pool::Kind::Average;
  EXPECT_FALSE(pool.traits().selects_stored_numbers);
}

}  // namespace
}  // namespace tg::ops_test
