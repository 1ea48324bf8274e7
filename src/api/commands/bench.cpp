#include "report/bench.hpp"

#include <sys/resource.h>

#include <chrono>
#include <fstream>

#include "api/commands/scenario.hpp"
#include "api/options/user_call.hpp"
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

int64_t peak_memory_bytes() {
  // On Linux, getrusage() also counts what the parent had when it started this process.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kib = 0; word == "VmHWM:" && status >> kib) return kib << 10;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

report::Timings measure(cpu::Executor& executor, const std::vector<Tensor>& inputs, int threads) {
  std::vector<Bytes> results;
  for (const ValueId id : executor.graph().outputs)
    results.emplace_back(executor.graph().type(id).bytes());
  const std::vector<std::span<uint8_t>> to(results.begin(), results.end());
  std::vector<std::span<uint8_t>> from;
  for (const Tensor& input : inputs) from.emplace_back(*input.storage);

  executor.run_into(from, to);
  report::Timings timings{threads, repeat(1000, 5, 10000, [&] { executor.run_into(from, to); })};
  timings.peak_memory_bytes = peak_memory_bytes();

  // Apart, since reading the clock slows small layers.
  std::vector<double> seconds(executor.stages().size());
  std::vector<std::vector<double>> by_stage(seconds.size());
  repeat(200, 1, 101, [&] {
    executor.run_into(from, to, seconds);
    for (size_t i = 0; i < seconds.size(); ++i) by_stage[i].push_back(seconds[i] * 1e3);
  });
  for (const std::vector<double>& times : by_stage)
    timings.stage_milliseconds.push_back(profile::quantile(times, 0.5));
  timings.peaks = kernels::measure_peaks();
  return timings;
}

}  // namespace

Report bench(const std::string& path, const std::string& input_path, const Options& options) {
  const api::UserCall call(api::Verb::Bench, options, {.input = !input_path.empty()});
  api::Built built =
      api::compile(api::load(path, options, {input_path}), {.may_use_random_inputs = true});
  if (!options.scenario_path.empty()) return api::bench_scenario(built);
  return built.naming_file([&] {
    const std::vector<Tensor> inputs = built.samples.input
                                           ? built.samples.input->at(0)
                                           : quant::random_inputs(built.package().graph);
    cpu::Executor executor = api::take_executor(built);
    return report::bench_report(built.package(), executor,
                                measure(executor, inputs, built.pool().size()));
  });
}

}  // namespace tensorglass
