#include "report/bench.hpp"

#include <chrono>

#include "api/commands/scenario.hpp"
#include "api/options/user_call.hpp"
#include "base/process.hpp"
#include "kernels/peak.hpp"
#include "profile/profile.hpp"
#include "profile/statistics.hpp"
#include "quant/policy/random_inputs.hpp"

namespace tensorglass {
namespace {

using namespace tg;

/// Calls `run` for about this long, but at least `fewest` times, and gives each call's time.
template <class Run>
std::vector<double> repeat(double budget_ms, size_t fewest, size_t most, const Run& run) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (double total = 0; times.size() < fewest || (total < budget_ms && times.size() < most);
       total += times.back()) {
    const Clock::time_point start = Clock::now();
    run();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return times;
}

BenchResult measure(cpu::Executor& executor, const std::vector<Tensor>& inputs, int threads) {
  std::vector<Bytes> results;
  for (const ValueId id : executor.graph().outputs)
    results.emplace_back(executor.graph().type(id).bytes());
  const std::vector<std::span<uint8_t>> to(results.begin(), results.end());
  std::vector<std::span<uint8_t>> from;
  for (const Tensor& input : inputs) from.emplace_back(*input.storage);

  executor.run_into(from, to);
  const std::vector<double> times = repeat(1000, 5, 10000, [&] { executor.run_into(from, to); });
  BenchResult result{.threads = threads,
                     .kernels = std::string(kernels::active_kernels().name),
                     .runs = std::ssize(times),
                     .latency = tg::profile::latency_of(times),
                     .peak_memory_bytes = peak_memory_bytes(),
                     .arena_bytes = static_cast<int64_t>(executor.arena_bytes())};

  // The layers are timed in further runs, since reading the clock slows small ones.
  std::vector<double> seconds(executor.stages().size());
  std::vector<std::vector<double>> by_stage(seconds.size());
  repeat(200, 1, 101, [&] {
    executor.run_into(from, to, seconds);
    for (size_t i = 0; i < seconds.size(); ++i) by_stage[i].push_back(seconds[i] * 1e3);
  });
  const kernels::Peaks peaks = kernels::measure_peaks();
  result.peak_float_gmacs = peaks.floats / 1e9;
  result.peak_integer_gmacs = peaks.integers / 1e9;
  for (size_t i = 0; i < by_stage.size(); ++i) {
    const cpu::Stage& stage = executor.stages()[i];
    if (stage.is_view || stage.node.outputs.empty()) continue;
    const double time = tg::profile::quantile(by_stage[i], 0.5);
    const double rate = tg::profile::ratio(static_cast<double>(stage.macs), time) * 1e3;
    result.layers.push_back({stage.node.layer(), stage.node.sources, stage.kernel,
                             describe(executor.graph().type(stage.node.outputs[0])), time,
                             stage.macs,
                             rate / threads / (stage.is_integer ? peaks.integers : peaks.floats)});
  }
  return result;
}

}  // namespace

Report bench(const std::string& path, const std::string& input_path, const Options& options) {
  const api::UserCall call(api::Verb::Bench, options, {.input = !input_path.empty()});
  api::Built built = api::compile(api::load_to_run(path, api::noting_once(options), {input_path}),
                                  {.may_use_random_inputs = true});
  if (!options.scenario_path.empty()) return api::bench_scenario(built);
  return built.naming_file([&] {
    const std::vector<Tensor> inputs = built.samples.input
                                           ? built.samples.input->at(0)
                                           : quant::random_inputs(built.package().graph);
    cpu::Executor executor = api::take_executor(built);
    BenchResult result = measure(executor, inputs, built.pool().size());
    result.is_simulated = built.package().has_npu_calls();
    return report::bench_report(built.package().target.name, result);
  });
}

}  // namespace tensorglass
