#include "pipeline/judge.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "devices/simulated/executor.hpp"
#include "runtime/npu_call.hpp"

namespace tg::pipeline {
namespace {

std::string loss_text(const quant::QuantisationSummary& summary) {
  return worst_of(summary) >= quant::decibels(0)
             ? fmt::format("On {}, its results are the same", summary.judged_on)
             : fmt::format("On {}, its worst output keeps an SQNR of {:.1f} dB", summary.judged_on,
                           worst_of(summary));
}

}  // namespace

Accuracy judge(const Graph& source, const Legalised& legalised, const Quantised& quantised,
               const Compilation& result, const Target& target, const quant::SampleSets& samples,
               const QuantiseOptions& options, Context& context) {
  const quant::Quantiser quantiser = make_quantiser(source, target, samples, options, context);
  std::vector<std::string> changes = legalised.changes;
  changes.insert(changes.end(), quantised.changes.begin(), quantised.changes.end());
  // Quantising on random inputs gives no results to judge, but the rewrites before it do.
  const bool is_blind = quantised.is_blind;
  // The quantiser has judged its graph on the CPU, in the target's arithmetic.
  const bool is_simulated = !is_blind && result.compiled && !result.compiled->equals_cpu;
  if (is_simulated || (!is_blind && target.numbers.arithmetic != Arithmetic{}))
    changes.push_back(fmt::format("the arithmetic of {}", printable(target.name)));
  if (result.host_differs && !is_blind) changes.emplace_back("the board's own kernels");
  if (!quantised.summary && changes.empty()) return {.fidelity = {!is_blind}};
  const std::string cause = "the model is changed by " + join(changes, " and by ");
  std::optional<quant::QuantisationSummary> summary = quantised.summary;
  try {
    if (is_blind) {
      context.warn(cause + ". " + loss_text(quantiser.judge(legalised.graph, {}, {})));
      return {.fidelity = {false}};
    }
    if (is_simulated) {
      cpu::Executor simulator =
          make_executor(result.compiled->package, *context.pool, {Checks::BoundsOnly});
      summary = quantiser.judge(result.graph, &simulator, quantised.summary);
    } else if (!quantised.summary || result.host_differs) {
      summary = quantiser.judge(result.graph, {}, quantised.summary);
    }
  } catch (const Error& error) {
    // Judging fails for an operator that only the board has, or for a random input that the model
    // refuses.
    const bool is_input_random = !samples.calibration && !samples.validation && !samples.input;
    if (error.kind() != ErrorKind::Unsupported &&
        !(error.kind() == ErrorKind::BadInput && is_input_random))
      throw;
    context.warn(fmt::format("{}, at a cost that cannot be measured: {}", cause, error.what()));
    return {.fidelity = {false}};
  }
  summary->changed_by = std::move(changes);
  const char* advice =
      samples.calibration || samples.validation ? "" : "; --calib gives typical inputs";
  if (summary->converted_because) {
    context.warn(fmt::format("{}, so the model is converted. {}{}", *summary->converted_because,
                             loss_text(*summary), advice));
  } else if (!quantised.summary) {
    context.warn(fmt::format("{}. {}{}", cause, loss_text(*summary), advice));
  } else if (worst_of(*summary) < quant::kCollapsedDb) {
    context.warn(fmt::format(
        "quantising leaves an output with an SQNR of only {:.1f} dB; `tensorglass diagnose` names "
        "the layers",
        worst_of(*summary)));
  }
  return {summary, {true, worst_of(*summary), summary->judged_on}};
}

}  // namespace tg::pipeline
