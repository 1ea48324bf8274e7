#include "api/options/validation.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <utility>

#include "base/file.hpp"
#include "support/errors.hpp"

namespace tg::api {
namespace {

using tensorglass::CustomMetric;
using tensorglass::Options;
using testing::ElementsAre;

/// A model whose output is its input, and samples of it.
struct Copier {
  Copier(const Shape& all, const std::vector<float>& values)
      : graph(make_graph(all)),
        samples({{"x", Tensor::from_floats(all, values)}}, input_specs(graph)) {}

  static Graph make_graph(Shape shape) {
    shape[0] = 1;
    Graph graph;
    graph.outputs = {graph.add_input("x", {DType::F32, shape})};
    return graph;
  }

  std::unique_ptr<metrics::Metric> metric(const Options& options, const Samples& part) const {
    ThreadPool pool(1);
    cpu::Executor source(graph, pool);
    return make_metric(options, graph, part, source);
  }

  /// The score of a model that gives sample `answers[i]` for sample i, added last to first.
  double score(metrics::Metric& metric, const std::vector<int64_t>& answers) const {
    for (int64_t i = std::ssize(answers); i-- > 0;) metric.add(i, samples.at(answers[i]));
    return metric.finish();
  }

  Graph graph;
  Samples samples;
};

Copier classifier() { return {{4, 3}, {9, 1, 0, 1, 9, 0, 0, 1, 9, 9, 0, 1}}; }

TEST(Samples, ASubsetOfASubsetKeepsItsRows) {
  const Samples part = classifier().samples.subset(Shape{3, 1, 2}).subset(Shape{2, 0});
  EXPECT_EQ(part.count(), 2);
  EXPECT_THAT(part.at(0)[0].reals(), ElementsAre(0, 1, 9));
  EXPECT_EQ(part.name(1), "the sample at index 3");
}

TEST(Validation, OneMetricScoresModelAfterModelAgainstTheFloatAnswers) {
  const Copier model = classifier();
  const auto metric = model.metric({}, model.samples);
  EXPECT_EQ(metric->name(), "top-1 agreement");
  EXPECT_EQ(model.score(*metric, {0, 1, 2, 3}), 100);
  EXPECT_EQ(model.score(*metric, {3, 0, 0, 1}), 25);
  EXPECT_EQ(model.score(*metric, {0, 1}), 100);
}

TEST(Validation, QuantisedOutputsCountByTheirRealValues) {
  const Copier model = classifier();
  const auto metric = model.metric({}, model.samples);
  const TensorType type{DType::I8, {1, 3}, Quantisation{{1, 0.1F, 1}, {0, 0, 0}, 1}};
  metric->add(0, std::vector{Tensor::from_ints(type, Shape{9, 10, 0})});
  EXPECT_EQ(metric->finish(), 100);
}

TEST(Validation, LabelsForAllOfTheDataServeASubset) {
  const std::string path = testing::TempDir() + fmt::format("labels-{}.txt", getpid());
  const ByteSpan text = as_bytes("1\n1\n2\n2\n");
  write_files({{path, Bytes(text.begin(), text.end())}});
  const Copier model = classifier();
  const auto metric = model.metric({.labels_path = path}, model.samples.subset(Shape{2, 1}));
  std::filesystem::remove(path);
  EXPECT_EQ(model.score(*metric, {2, 1}), 100);
  EXPECT_EQ(model.score(*metric, {2, 2}), 50);
}

TEST(Validation, TheFloatModelsMasksAreTheTruth) {
  const Copier model({2, 2, 2}, {1, 1, -1, -1, 1, -1, -1, -1});
  EXPECT_TRUE(
      fails_with(ErrorKind::BadInput, "--metric", [&] { model.metric({}, model.samples); }));
  const auto metric = model.metric({.metric = "miou"}, model.samples);
  EXPECT_DOUBLE_EQ(model.score(*metric, {0, 0}), 100 * (3.0 / 4 + 4.0 / 5) / 2);
  EXPECT_EQ(model.score(*metric, {0, 1}), 100);
}

TEST(Validation, TheFloatModelsConfidentDetectionsAreTheTruth) {
  // Rows of corners, score and class. The second sample has the first's boxes, but doubts one.
  std::vector<float> rows;
  for (const float doubt : {0.8F, 0.1F}) {
    rows.insert(rows.end(), {0, 0, 0.5F, 0.5F, 0.9F, 0, 0.5F, 0.5F, 1, 1, doubt, 1});
    rows.resize(rows.size() + 36);
  }
  const Copier model({2, 8, 6}, rows);
  const auto metric = model.metric({.metric = "map"}, model.samples);
  EXPECT_EQ(model.score(*metric, {0, 1}), 100);
  // In class 1, a wrong box now ranks above the right one.
  EXPECT_EQ(model.score(*metric, {1, 0}), 75);
}

TEST(Validation, ACallbackGetsRowsAndNamedOutputs) {
  double sum = 0;
  CustomMetric custom{.name = "mine"};
  custom.add = [&](int64_t row, const std::vector<CustomMetric::Output>& outputs) {
    EXPECT_EQ(outputs.at(0).name, "x");
    sum += static_cast<double>(row) * outputs[0].values.at(2);
  };
  custom.finish = [&] { return std::exchange(sum, NAN); };
  const Copier model = classifier();
  const auto metric = model.metric({.custom_metric = custom}, model.samples.subset(Shape{2, 3}));
  EXPECT_EQ(model.score(*metric, {2, 3}), 2 * 9 + 3 * 1);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "'mine' gave nan", [&] { metric->finish(); }));
}

}  // namespace
}  // namespace tg::api
