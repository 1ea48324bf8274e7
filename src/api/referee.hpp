#pragma once

#include "api/validation.hpp"
#include "quant/calibrate/runner.hpp"
#include "report/quantisation.hpp"

namespace tg::api {

/// A graph as it is read back from the file that it is written to.
using AsWritten = std::function<Graph(const Graph&)>;

/// Holds graphs against one model, on the same samples. Its arguments must outlive it.
class Referee {
 public:
  /// Unless `as_written` is empty, it is that form of a graph which is judged.
  Referee(const Graph& model, Samples samples, const tensorglass::Options& options,
          const quant::Machine& machine, const AsWritten& as_written);

  int64_t samples() const { return samples_.count(); }

  /// These two give the SQNR of each output, and the score if a metric is asked for.
  report::QuantisationSummary judge(const Graph& graph) const;
  report::QuantisationSummary judge(const RunModel& run) const;

  /// How it misses the budget, or nothing.
  std::optional<std::string> shortfall(const report::QuantisationSummary& summary) const;

 private:
  quant::Judge scorer() const;
  report::QuantisationSummary summary_of(const std::vector<quant::Noise>& noises) const;

  const Graph& model_;
  Samples samples_;
  const tensorglass::Quantising& budget_;
  const quant::Machine& machine_;
  const AsWritten& as_written_;
  std::unique_ptr<metrics::Metric> metric_;
  double before_ = 0;
};

/// By output, how far what `run` gives is from the model's results. `see` is shown the former.
std::vector<quant::Noise> compare_with_run(const Graph& model, const RunModel& run,
                                           const Samples& samples, const quant::Machine& machine,
                                           const quant::Judge& see = {});

/// The SQNR of the worst output.
double worst_of(const report::QuantisationSummary& summary);

}  // namespace tg::api
