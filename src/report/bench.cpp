#include "report/bench.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/words.hpp"
#include "report/json.hpp"
#include "report/table.hpp"

namespace tg::report {
namespace {

Table layer_table(const std::vector<tensorglass::KernelTime>& layers, Json& rows) {
  Table table{"Layers; fused ones share a row",
              {"layer", "kernel", "output", "ms", "time", "GMAC/s", "of peak"}};
  double total = 0;
  for (const tensorglass::KernelTime& layer : layers) total += layer.median_ms;
  for (const auto& [name, sources, kernel, output, time, macs, share] : layers) {
    const double gmacs = time > 0 ? static_cast<double>(macs) / time / 1e6 : 0;
    rows.push_back({{"name", name},
                    {"sources", sources},
                    {"kernel", kernel},
                    {"ms", time},
                    {"macs", macs},
                    {"share_of_peak", share}});
    table.rows.push_back({name, kernel, output, fmt::format("{:.4f}", time),
                          percent(total > 0 ? time / total : 0, 1),
                          macs ? fmt::format("{:.1f}", gmacs) : "", macs ? percent(share, 1) : ""});
  }
  return table;
}

}  // namespace

tensorglass::Report bench_report(const std::string& target,
                                 const tensorglass::BenchResult& result) {
  const tensorglass::Latency& latency = result.latency;
  Json json = new_document();
  json["target"] = target;
  json["simulated"] = result.is_simulated;
  json["threads"] = result.threads;
  json["kernels"] = result.kernels;
  json["runs"] = result.runs;
  json["median_ms"] = latency.median_ms;
  json["p99_ms"] = latency.p99_ms;
  json["min_ms"] = latency.min_ms;
  json["max_ms"] = latency.max_ms;
  json["jitter"] = latency.jitter;
  json["peak_memory_bytes"] = result.peak_memory_bytes;
  json["arena_bytes"] = result.arena_bytes;
  json["peak_float_gmacs"] = result.peak_float_gmacs;
  json["peak_integer_gmacs"] = result.peak_integer_gmacs;
  const Table layers = layer_table(result.layers, json["layers"] = Json::array());
  const Table summary{
      result.is_simulated ? fmt::format("Time to simulate one inference on {}, measured on this "
                                        "host; it is not the NPU's time",
                                        target)
                          : "Time of one inference on the CPU, measured on this host",
      {},
      {{"median", fmt::format("{:.3f} ms", latency.median_ms)},
       {"p99", fmt::format("{:.3f} ms", latency.p99_ms)},
       {"range",
        fmt::format("{:.3f} to {:.3f} ms in {} runs", latency.min_ms, latency.max_ms, result.runs)},
       {"jitter", percent(latency.jitter, 1) + " (standard deviation over mean)"},
       {"peak memory",
        fmt::format("{} for the process; the arena has {}", size_text(result.peak_memory_bytes),
                    size_text(result.arena_bytes))},
       {"threads", std::to_string(result.threads)},
       {"kernels", result.kernels},
       {"peak of a core", fmt::format("{:.0f} GMAC/s in float32, {:.0f} in int8",
                                      result.peak_float_gmacs, result.peak_integer_gmacs)}}};
  return report_of(to_text({layers, summary}), json, result);
}

}  // namespace tg::report
