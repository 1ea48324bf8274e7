#pragma once

#include "quant/calibrate/runner.hpp"
#include "quant/policy/policy.hpp"
#include "quant/policy/summary.hpp"

namespace tg::quant {

using Judged = std::pair<Graph, QuantisationSummary>;

/// Holds graphs against one model, on the same samples. Its arguments must outlive it.
class Referee {
 public:
  /// Unless `as_written` is empty, it is that form of a graph which is judged.
  Referee(const Graph& model, Samples samples, const Budget& budget, const Machine& machine,
          const std::function<Graph(const Graph&)>& as_written);

  int64_t samples() const { return samples_.count(); }

  /// Both overloads give the SQNR of each output, and the score if a metric is asked for.
  QuantisationSummary judge(const Graph& graph) const;
  QuantisationSummary judge(cpu::Executor& executor) const;

  /// Says how the results miss the budget, or gives nothing.
  std::optional<std::string> shortfall(const QuantisationSummary& summary) const;

 private:
  Judge scorer() const;
  QuantisationSummary summary_of(const NoiseByTimestep& by_timestep) const;

  const Graph& model_;
  Samples samples_;
  const Budget& budget_;
  const Machine& machine_;
  const std::function<Graph(const Graph&)>& as_written_;
  std::unique_ptr<metrics::Metric> metric_;
  double before_ = 0;
};

/// The SQNR of the worst output.
double worst_of(const QuantisationSummary& summary);

}  // namespace tg::quant
