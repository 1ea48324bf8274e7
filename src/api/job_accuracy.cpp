// What a job's changes to a model cost.
#include "api/job.hpp"
#include "devices/simulated/executor.hpp"

namespace tg::api {
namespace {

std::string loss_text(const report::QuantisationSummary& summary) {
  return worst_of(summary) >= quant::decibels(0)
             ? fmt::format("On {} its results are the same", summary.judged_on)
             : fmt::format("On {} its worst output keeps an SQNR of {:.1f} dB", summary.judged_on,
                           worst_of(summary));
}

}  // namespace

void Job::judge(const Quantiser& own, const Graph& legalised, std::vector<std::string> changes,
                bool host_differs) {
  const Target& target = package_.target;
  // Quantising on random inputs gives no results to judge, but the rewrites before it do.
  const bool is_blind = own.is_blind();
  // The quantiser has judged its graph on the CPU, in the target's arithmetic.
  const bool is_simulated = !is_blind && compiled_ && !compiled_->equals_cpu;
  if (is_simulated || (!is_blind && target.numbers.arithmetic != Arithmetic{}))
    changes.push_back(fmt::format("the arithmetic of {}", printable(target.name)));
  if (host_differs && !is_blind) changes.emplace_back("the kernels of the board's CPU");
  fidelity_.is_known = !is_blind;
  if (!quantisation_ && changes.empty()) return;
  const std::string cause = "the model is changed by " + join(changes, " and by ");
  try {
    if (is_blind) return warn(cause + ". " + loss_text(own.judge(legalised, {}, {})));
    if (is_simulated) {
      cpu::Executor simulator = make_executor(compiled_->package, pool_, {Checks::BoundsOnly});
      const RunModel run = [&](const std::vector<Tensor>& inputs) { return simulator.run(inputs); };
      accuracy_ = own.judge(package_.graph, run, quantisation_);
    } else if (!quantisation_ || host_differs) {
      accuracy_ = own.judge(package_.graph, {}, quantisation_);
    }
  } catch (const Error& error) {
    // An operator that only the board has, or a random input that the model does not take.
    const bool is_input_random = !calibration_ && !validation_ && !data_;
    if (error.kind() != ErrorKind::Unsupported &&
        !(error.kind() == ErrorKind::BadInput && is_input_random))
      throw;
    fidelity_.is_known = false;
    return warn(fmt::format("{}, at a cost that cannot be measured: {}", cause, error.what()));
  }
  if (!accuracy_) accuracy_ = quantisation_;
  accuracy_->changed_by = std::move(changes);
  if (quantisation_) quantisation_ = accuracy_;
  fidelity_ = {true, worst_of(*accuracy_), accuracy_->judged_on};
  const char* advice = calibration_ || validation_ ? "" : "; --calib gives typical inputs";
  if (accuracy_->converted_because) {
    warn(fmt::format("{}, so the model is converted. {}{}", *accuracy_->converted_because,
                     loss_text(*accuracy_), advice));
  } else if (!quantisation_) {
    warn(fmt::format("{}. {}{}", cause, loss_text(*accuracy_), advice));
  } else if (worst_of(*accuracy_) < quant::kCollapsedDb) {
    warn(fmt::format(
        "quantising leaves an output with an SQNR of only {:.1f} dB; `tensorglass diagnose` names "
        "the layers",
        worst_of(*accuracy_)));
  }
}

}  // namespace tg::api
