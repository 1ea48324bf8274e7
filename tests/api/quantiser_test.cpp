#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <set>
#include <utility>

#include "base/file.hpp"
#include "data/samples/arrays.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/fully_connected.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {
namespace {

using tensorglass::CustomMetric;
using tensorglass::Options;
using testing::HasSubstr;

constexpr int64_t kSamples = 64;
constexpr int64_t kWidth = 16;

/// Two dense layers and their samples in a folder, and a callback that scores 100 less the
/// percentage by which results miss the float ones.
class CallbackBudget : public testing::Test {
 protected:
  void SetUp() override {
    std::mt19937 random(0);
    Graph graph;
    ValueId x = graph.add_input("x", {DType::F32, {1, kWidth}});
    for (const char* name : {"first", "second"}) {
      const ValueId weights =
          graph.add_constant(std::string(name) + "/w", random_floats({kWidth, kWidth}, random));
      x = graph.add_node(ops::FullyConnected{}, {x, weights}, name);
    }
    graph.outputs = {x};
    const Tensor all = random_floats({kSamples, kWidth}, random);
    for (int64_t i = 0; i < kSamples; ++i) {
      const Tensor one =
          Tensor::from_floats({1, kWidth}, all.as<float>().subspan(i * kWidth, kWidth));
      wanted.push_back(reference_results(graph, {&one, 1})[0].reals());
    }
    std::filesystem::create_directories(folder);
    write_files({{model, tflite::write(graph)}, {samples, npz_bytes({{"x", all}})}});
  }

  void TearDown() override { std::filesystem::remove_all(folder); }

  CustomMetric closeness() {
    const auto add = [&](int64_t row, const std::vector<CustomMetric::Output>& outputs) {
      rows.insert(row);
      for (int64_t i = 0; i < kWidth; ++i) {
        signal += std::pow(wanted.at(row)[i], 2);
        error += std::pow(wanted.at(row)[i] - outputs.at(0).values.at(i), 2);
      }
    };
    const auto finish = [&] {
      return scores.emplace_back(
          100 - 100 * std::sqrt(std::exchange(error, 0) / std::exchange(signal, 0)));
    };
    return {"closeness", add, finish};
  }

  Options with_budget(double max_drop) {
    return {.calibration_path = samples,
            .custom_metric = closeness(),
            .quantising = {.weight_bits = 3, .max_drop = max_drop}};
  }

  const std::string folder = testing::TempDir() + fmt::format("budget-{}", getpid());
  const std::string model = folder + "/model.tflite";
  const std::string samples = folder + "/samples.npz";
  const std::string output = folder + "/out.tflite";
  std::vector<std::vector<float>> wanted;
  // What the callback has seen.
  std::set<int64_t> rows;
  std::vector<double> scores;
  double signal = 0;
  double error = 0;
};

TEST_F(CallbackBudget, IsMetOnSamplesKeptOutOfCalibration) {
  EXPECT_THAT(tensorglass::quantize(model, output, with_budget(3)).text, HasSubstr("closeness"));
  // The float model is scored first, and then the one with nothing raised.
  ASSERT_GT(scores.size(), 2);
  EXPECT_NEAR(scores[0], 100, 1e-3);
  EXPECT_LT(scores[1], 90);
  EXPECT_THAT(scores.back(), testing::AllOf(testing::Ge(97), testing::Lt(99.9)));
  EXPECT_EQ(rows.size(), kSamples / 4);
  for (const int64_t row : rows) EXPECT_EQ(row % 4, 3);

  tensorglass::run(output, samples, "", {.custom_metric = closeness()});
  EXPECT_EQ(rows.size(), kSamples);
  EXPECT_GT(scores.back(), 97);
}

TEST_F(CallbackBudget, ThatNothingMeetsWritesNothing) {
  Options options = with_budget(1);
  options.custom_metric->finish = [&, calls = 0]() mutable { return calls++ == 0 ? 100.0 : 50.0; };
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "closeness falls from 100.00 to 50.00",
                         [&] { tensorglass::quantize(model, output, options); }));
  EXPECT_FALSE(std::filesystem::exists(output));
}

TEST_F(CallbackBudget, WithoutOneARunScoresOnlyItsOwnInput) {
  tensorglass::run(model, samples, "", {.calibration_path = samples, .custom_metric = closeness()});
  EXPECT_THAT(scores, testing::ElementsAre(testing::Gt(97)));
}

}  // namespace
}  // namespace tg::api
