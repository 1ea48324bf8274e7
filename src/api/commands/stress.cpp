#include "api/commands/stress.hpp"

#include "api/commands/scenario.hpp"
#include "api/options/validation.hpp"
#include "devices/simulated/executor.hpp"

namespace tg::api {
namespace {

using Results = std::vector<std::vector<Tensor>>;

/// Scores what the first client was given, and what it would have been given undisturbed. A metric
/// takes each sample once, so the inferences count round by round.
class Scorer {
 public:
  Scorer(const Built& built, const Options& options, const Results& samples)
      : executor_(make_executor(built.package(), built.pool(), {Checks::BoundsOnly})) {
    if (!built.samples.input) bad_input("labels are for samples; give --input");
    metric_ = make_metric(options, built.package().graph, *built.samples.input, executor_);
    executor_.keep_state(false);
    for (const std::vector<Tensor>& inputs : samples) undisturbed_.push_back(executor_.run(inputs));
  }

  void add(size_t sample, std::span<const Bytes> outputs) {
    if (round_.contains(sample)) end_round();
    std::vector<Tensor>& found = round_[sample] = undisturbed_[sample];
    for (size_t i = 0; i < found.size(); ++i) {
      const ByteSpan bytes = ByteSpan(outputs[i]).first(found[i].bytes().size());
      if (!std::ranges::equal(bytes, found[i].bytes()))
        found[i] = Tensor::from_bytes(found[i].type, {bytes.begin(), bytes.end()});
    }
  }

  /// An inference that gave nothing scores nothing.
  qualify::Scores finish(size_t inferences) {
    end_round();
    if (done_ == 0) {
      for (size_t sample = 0; sample < undisturbed_.size(); ++sample)
        metric_->add(static_cast<int64_t>(sample), undisturbed_[sample]);
      return {metric_->name(), metric_->finish(), 0};
    }
    return {metric_->name(), undisturbed_sum_ / done_,
            stressed_sum_ / static_cast<double>(inferences)};
  }

 private:
  void end_round() {
    if (round_.empty()) return;
    const auto count = static_cast<double>(round_.size());
    for (const auto& [sample, found] : round_) metric_->add(static_cast<int64_t>(sample), found);
    stressed_sum_ += count * metric_->finish();
    for (const auto& [sample, found] : round_)
      metric_->add(static_cast<int64_t>(sample), undisturbed_[sample]);
    undisturbed_sum_ += count * metric_->finish();
    done_ += count;
    round_.clear();
  }

  cpu::Executor executor_;
  std::unique_ptr<metrics::Metric> metric_;
  Results undisturbed_;
  std::map<size_t, std::vector<Tensor>> round_;
  double undisturbed_sum_ = 0;
  double stressed_sum_ = 0;
  double done_ = 0;
};

}  // namespace

runtime::Scenario stress_scenario(const Options& options, const Target& target, int64_t inferences,
                                  double latency_ms) {
  runtime::Scenario scenario{.firmware = *target.firmware};
  if (options.scenario_path.empty()) {
    scenario.description =
        "back to back in air of 60 C; from half-way, other masters take 5% of the bus";
    scenario.ambient_celsius = 60;
    scenario.changes = {
        {.at = from_ms(latency_ms * static_cast<double>(inferences) / 2), .bus_traffic = 0.05}};
  } else {
    scenario = runtime::load_scenario(options.scenario_path, *target.firmware);
  }
  runtime::Scenario::Client& first = scenario.clients[0];
  const auto refuse = [&](const char* why) {
    bad_input("{}: {}", printable(options.scenario_path), why);
  };
  if (!first.model.empty() || !first.input.empty() || first.changes_shape)
    refuse(
        "the first client is the one that is qualified, so it can have no model, input or shapes "
        "of its own");
  if (to_ms(first.period) * static_cast<double>(inferences) > 24 * 3600e3)
    refuse("at the first client's period, the inferences would take more than a day");
  first.inferences = inferences;
  scenario.duration = kNever;
  return scenario;
}

StressRun simulate_stress(const runtime::Scenario& scenario, const Built& built,
                          const Options& options) {
  const int64_t inferences = scenario.clients[0].inferences.value();
  std::vector<runtime::Actor> actors = cast(scenario, built, inferences);
  std::optional<Scorer> scorer;
  if (!options.labels_path.empty() || !options.metric.empty() || options.custom_metric)
    scorer.emplace(built, options, actors[0].samples);
  actors[0].on_result = [&](int64_t number, size_t sample, std::span<const Bytes> outputs) {
    if (scorer) scorer->add(sample, outputs);
    if (options.progress && number + 1 < inferences)
      options.progress("Stressing", number + 1, inferences);
  };
  // mapping.md has the verdict of the strict checks.
  StressRun stress{runtime::simulate(scenario, built.package().target, actors, built.pool().size(),
                                     Checks::BoundsOnly)};
  if (options.progress) options.progress("Stressing", inferences, inferences);
  if (scorer) stress.scores = scorer->finish(stress.history.clients[0].inferences.size());
  return stress;
}

}  // namespace tg::api
