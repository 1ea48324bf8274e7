#include "profile/standing.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "npu/timing/host.hpp"
#include "profile/energy.hpp"

namespace tg::profile {

std::string label(const Standing& row) {
  return row.settings.empty() ? row.target
                              : fmt::format("{} {}", row.target, join(row.settings, " "));
}

Standing standing_of(const Profile& profile, const Graph& source) {
  const Target& target = profile.target();
  Standing row{.is_simulated = !profile.calls.empty(),
               .cpu_layers = profile.count_on(Processor::Cpu),
               .partitions = std::ssize(profile.calls),
               .milliseconds = profile.milliseconds(profile.cycles),
               .per_second = profile.per_second(),
               .bound = std::string(profile.bound())};
  const timing::HostCost on_cpu = timing::host_cost(source, target);
  row.cpu_milliseconds = profile.milliseconds(on_cpu.cycles);
  if (target.host.milliwatts > 0) row.cpu_millijoules = host_millijoules(target, on_cpu.cycles);
  if (const auto energy = energy_of(profile)) row.millijoules = energy->total();
  if (profile.calls.empty()) return row;
  double cpu_macs = 0;
  for (const Layer& layer : profile.layers)
    cpu_macs += layer.device == Processor::Cpu ? layer.macs : 0;
  row.coverage = 1 - (on_cpu.macs > 0 ? cpu_macs / on_cpu.macs
                                      : static_cast<double>(row.cpu_layers) /
                                            static_cast<double>(source.nodes.size()));
  row.external_bytes = profile.external_bytes();
  row.utilisation = profile.npu.utilisation();
  return row;
}

Standing standing_of(const vendors::Forecast& forecast) {
  if (forecast.is_refused)
    return {.failure =
                "its toolchain does not fall back, and is expected to refuse the model; `inspect` "
                "says why"};
  Standing row{.coverage = forecast.coverage(),
               .cpu_layers = std::ssize(forecast.layers) - forecast.layers_on_npu(),
               .partitions = forecast.partitions,
               .external_bytes = forecast.traffic_bytes};
  if (!forecast.time) return row;
  row.milliseconds = forecast.time->seconds() * 1e3;
  row.per_second = ratio(1, forecast.time->seconds());
  row.cpu_milliseconds = forecast.cpu_only_seconds.value() * 1e3;
  row.bound = forecast.time->bound();
  std::ranges::replace(row.bound, '-', '_');
  return row;
}

}  // namespace tg::profile
