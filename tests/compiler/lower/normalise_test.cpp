#include "graph/ops/normalise.hpp"

#include <gtest/gtest.h>

#include "backends/ethos_u55/precedent.hpp"
#include "compiler/compile.hpp"
#include "devices/simulated/executor.hpp"
#include "graph/ops_support.hpp"
#include "graph/text.hpp"
#include "quant/calibrate/range.hpp"
#include "quant/calibrate/runner.hpp"
#include "runtime/npu_call.hpp"

namespace tg {
namespace {

struct Case {
  Shape shape;
  Shape axes;
};

// Rows that are short, long, prime and longer than an axis may be, in the last axis and before it.
const Case kCases[] = {{{1, 3, 4, 16}, {3}},      {{7, 1}, {1}},
                       {{2, 384}, {1}},           {{3, 521}, {1}},
                       {{1, 5, 7, 9}, {1, 2}},    {{2, 24, 22, 3}, {1, 2}},
                       {{1, 4099, 2}, {1}},       {{2, 3, 5}, {0}},
                       {{1, 70001}, {1}},         {{70001, 2}, {1}},
                       {{1, 384, 256, 1}, {1, 2}}};

/// Small in some rows and at the ends of the type's range in others.
Tensor uneven(const TensorType& type, const ops::Normalise& op, std::mt19937& random) {
  const auto [outer, count, inner] = op.parts(type.shape);
  std::vector<int64_t> numbers = ops_test::random_tensor(type, random).ints();
  const int64_t zero = type.quant->zero_point();
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const int64_t row = i / (count * inner) * inner + i % inner;
    if (row % 4 == 1)
      numbers[i] = zero + (numbers[i] - zero) / (type.dtype == DType::I16 ? 200 : 4);
    if (row % 4 == 2)
      numbers[i] = i / inner % count == 0 ? highest(type.dtype) : lowest(type.dtype);
    if (row % 8 == 3) numbers[i] = zero;
  }
  return Tensor::from_ints(type, numbers);
}

TEST(Normalise, TheNpuGivesTheReferenceResultWhichIsCloseToTheRealOne) {
  std::mt19937 random(1);
  ThreadPool pool(1);
  const Target targets[] = {load_target("ethos-u55-32"), load_target("ethos-u55-128"),
                            load_target("ethos-u65-512")};
  for (int round = 0; round < 4 * std::ssize(kCases); ++round) {
    const auto& [shape, axes] = kCases[round / 4];
    auto op = std::make_shared<ops::Normalise>();
    op->axes = axes;
    op->centres = round % 2 == 1;
    // The last is larger than any variance.
    op->epsilon = std::array{0.0F, 1e-5F, 1e4F}[random() % 3];
    const bool is_narrow = round % 4 >= 2;
    const TensorType in =
        is_narrow ? ops_test::quantised(random() % 2 ? DType::I8 : DType::U8, shape, 0.1F, 20)
                  : ops_test::quantised(DType::I16, shape, 1e-3F);
    const Tensor x = uneven(in, *op, random);
    const Tensor real =
        ops_test::result_of(*op, {Tensor::from_floats(shape, x.reals())}, ops_test::floats(shape));
    const float peak = std::max(quant::Range::of(real).peak(), 1e-3F);
    const TensorType out = ops_test::quantised(DType::I16, shape, peak / INT16_MAX);
    Graph graph;
    graph.inputs = {graph.add_value("x", in)};
    graph.outputs = {graph.add_value("y", out)};
    graph.nodes.push_back({op, graph.inputs, graph.outputs, {"norm"}});
    SCOPED_TRACE(to_text(graph));

    const Tensor wanted = ops_test::result_of(*op, {x}, out);
    // Two numbers that are a step apart lose much when their difference is rounded.
    EXPECT_GT(quant::decibels(quant::Noise::of(real, wanted).ratio()),
              op->parts(shape)[1] > 2 ? 36 : 20);
    const Package package =
        compiler::compile(graph, targets[round % 3], {.pins = {.all_on_npu = true}}).package;
    const std::vector<Program> programs = decode_calls(package);
    ASSERT_EQ(programs.size(), 1U);
    for (const Unproven& one : ethos_u::find_unproven(programs[0], ethos_u::u55::kPrecedent))
      ADD_FAILURE() << one.id;
    EXPECT_TRUE(make_executor(package, pool).run({&x, 1})[0].ints() == wanted.ints());
  }
}

}  // namespace
}  // namespace tg
