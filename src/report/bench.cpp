#include "report/bench.hpp"

#include <fmt/format.h>

#include <numeric>

#include "base/text.hpp"
#include "profile/statistics.hpp"
#include "report/json.hpp"
#include "report/table.hpp"

namespace tg::report {
namespace {

using profile::jitter;
using profile::quantile;

Table layer_table(const cpu::Executor& executor, const Timings& timings, Json& rows) {
  Table table{"Layers; fused ones share a row",
              {"layer", "kernel", "output", "ms", "time", "GMAC/s", "of peak"}};
  const double total =
      std::reduce(timings.stage_milliseconds.begin(), timings.stage_milliseconds.end());
  for (size_t index = 0; index < executor.stages().size(); ++index) {
    const cpu::Stage& stage = executor.stages()[index];
    if (stage.is_view || stage.node.outputs.empty()) continue;
    const double time = timings.stage_milliseconds[index];
    const double rate = time > 0 ? static_cast<double>(stage.macs) / time * 1e3 : 0;
    const double share =
        rate / timings.threads / (stage.is_integer ? timings.peaks.integers : timings.peaks.floats);
    rows.push_back({{"name", stage.node.layer()},
                    {"sources", stage.node.sources},
                    {"kernel", stage.kernel},
                    {"ms", time},
                    {"macs", stage.macs},
                    {"share_of_peak", share}});
    table.rows.push_back(
        {stage.node.layer(), stage.kernel, describe(executor.graph().type(stage.node.outputs[0])),
         fmt::format("{:.4f}", time), percent(total > 0 ? time / total : 0, 1),
         stage.macs ? fmt::format("{:.1f}", rate / 1e9) : "", stage.macs ? percent(share, 1) : ""});
  }
  return table;
}

}  // namespace

tensorglass::Report bench_report(const Package& package, const cpu::Executor& executor,
                                 Timings timings) {
  const std::vector<double>& times = timings.milliseconds;
  const bool simulated = package.has_npu_calls();
  const std::string kernel_name(kernels::active_kernels().name);
  const auto at = [&](double share) { return quantile(times, share); };
  Json json = new_document();
  json["target"] = package.target.name;
  json["simulated"] = simulated;
  json["threads"] = timings.threads;
  json["kernels"] = kernel_name;
  json["runs"] = times.size();
  json["median_ms"] = at(0.5);
  json["p99_ms"] = at(0.99);
  json["min_ms"] = at(0);
  json["max_ms"] = at(1);
  json["jitter"] = jitter(times);
  json["peak_memory_bytes"] = timings.peak_memory_bytes;
  json["arena_bytes"] = executor.arena_bytes();
  json["peak_float_gmacs"] = timings.peaks.floats / 1e9;
  json["peak_integer_gmacs"] = timings.peaks.integers / 1e9;
  const Table layers = layer_table(executor, timings, json["layers"] = Json::array());
  const Table summary{
      simulated ? fmt::format("Time to simulate one inference on {}, measured on this host; it is "
                              "not the NPU's time",
                              package.target.name)
                : "Time of one inference on the CPU, measured on this host",
      {},
      {{"median", fmt::format("{:.3f} ms", at(0.5))},
       {"p99", fmt::format("{:.3f} ms", at(0.99))},
       {"range", fmt::format("{:.3f} to {:.3f} ms in {} runs", at(0), at(1), times.size())},
       {"jitter", percent(jitter(times), 1) + " (standard deviation over mean)"},
       {"peak memory",
        fmt::format("{} for the process; the arena has {}", size_text(timings.peak_memory_bytes),
                    size_text(executor.arena_bytes()))},
       {"threads", std::to_string(timings.threads)},
       {"kernels", kernel_name},
       {"peak of a core", fmt::format("{:.0f} GMAC/s in float32, {:.0f} in int8",
                                      timings.peaks.floats / 1e9, timings.peaks.integers / 1e9)}}};
  return {to_text({layers, summary}), to_string(json)};
}

}  // namespace tg::report
