#pragma once

#include "data/metrics/metric.hpp"
#include "data/samples/samples.hpp"
#include "quant/policy/policy.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

/// The metric that `options` ask for, on `samples` of the model `graph`. They may be a subset of
/// the data that the labels are for. Without labels the float model's own answers are the truth:
/// `source` then runs on each sample. For a detector it also runs on the first
/// sample, to show the form of the outputs. All that is done before this returns.
/// The result refers to none of the arguments.
std::unique_ptr<metrics::Metric> make_metric(const tensorglass::Options& options,
                                             const Graph& graph, const Samples& samples,
                                             cpu::Executor& source);

/// The options for a command whose labels and metric are for its input, and not for the calibration
/// samples.
tensorglass::Options without_scoring(tensorglass::Options options);

}  // namespace tg::api
