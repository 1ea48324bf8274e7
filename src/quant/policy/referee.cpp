#include "quant/policy/referee.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "quant/calibrate/playback.hpp"

namespace tg::quant {

Referee::Referee(const Graph& model, Samples samples, const Budget& budget, const Machine& machine,
                 const std::function<Graph(const Graph&)>& as_written)
    : model_(model),
      samples_(std::move(samples)),
      budget_(budget),
      machine_(machine),
      as_written_(as_written) {
  if (!budget.make_metric) return;
  cpu::Executor executor(model, machine.pool);
  metric_ = budget.make_metric(model, samples_, executor);
  Playback playback(executor, samples_);
  for (int64_t i = 0; i < samples_.count(); ++i) {
    metric_->add(i, playback.run(i));
    machine.report("Scoring the model", i + 1, samples_.count());
  }
  before_ = metric_->finish();
}

QuantisationSummary Referee::judge(const Graph& graph) const {
  return summary_of(compare_timesteps(model_, as_written_ ? as_written_(graph) : graph, samples_,
                                      machine_, scorer()));
}

QuantisationSummary Referee::judge(cpu::Executor& executor) const {
  return summary_of(compare_timesteps(model_, executor, samples_, machine_, scorer()));
}

Judge Referee::scorer() const {
  if (!metric_) return {};
  return
      [this](int64_t sample, const std::vector<Tensor>& outputs) { metric_->add(sample, outputs); };
}

QuantisationSummary Referee::summary_of(const NoiseByTimestep& by_timestep) const {
  QuantisationSummary summary;
  for (const auto& [timestep, outputs] : by_timestep) {
    if (by_timestep.size() > 1)
      summary.timesteps_db.emplace_back(timestep, worst_decibels(outputs));
  }
  const std::vector<Noise> noises = at_worst_timestep(by_timestep);
  for (size_t i = 0; i < noises.size(); ++i)
    summary.outputs_db.emplace_back(model_.values[model_.outputs[i]].name,
                                    decibels(noises[i].ratio()));
  if (metric_) summary.score = {metric_->name(), before_, metric_->finish()};
  return summary;
}

std::optional<std::string> Referee::shortfall(const QuantisationSummary& summary) const {
  for (const auto& [name, sqnr] : summary.outputs_db) {
    if (budget_.min_sqnr_db && sqnr < *budget_.min_sqnr_db)
      return fmt::format("{} has {:.1f} dB", quote(name), sqnr);
  }
  constexpr double kSlack = 1e-9;  // Shares of samples are not exact in binary.
  if (!budget_.max_drop || before_ - summary.score->after <= *budget_.max_drop + kSlack)
    return std::nullopt;
  return fmt::format("{} falls from {:.2f} to {:.2f}", summary.score->metric, before_,
                     summary.score->after);
}

double worst_of(const QuantisationSummary& summary) {
  double worst = INFINITY;
  for (const auto& output : summary.outputs_db) worst = std::min(worst, output.second);
  return worst;
}

}  // namespace tg::quant
