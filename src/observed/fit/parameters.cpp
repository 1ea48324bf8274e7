#include "observed/fit/parameters.hpp"

#include <set>

#include "target/kernel_costs.hpp"

namespace tg::observed {

// The ranges are those that a target file allows.

std::vector<Parameter> npu_parameters(Target target) {
  std::vector<Parameter> all;
  std::set<std::string> seen;
  for (const Memory* memory : target.memories()) {
    if (!seen.insert(memory->name).second) continue;
    const auto add = [&]<class T>(const char* key, T Memory::* member, double least, double most,
                                  double offset) {
      all.push_back(
          {"memory." + memory->name + "." + key,
           {static_cast<double>(memory->*member), least, most, offset, std::is_integral_v<T>},
           [member, name = memory->name](Target& changed, double value) {
             for (Memory* one : changed.memories()) {
               if (one->name == name) one->*member = static_cast<T>(value);
             }
           }});
    };
    add("bytes_per_cycle", &Memory::bytes_per_cycle, 1e-4, 1024, 0);
    add("read_latency_cycles", &Memory::read_latency_cycles, 0, 1e5, 16);
    add("reads_in_flight", &Memory::reads_in_flight, 1, 1024, 0);
    add("burst_bytes", &Memory::burst_bytes, 1, 4096, 0);
    if (memory->name == target.arena.name || memory->name == target.sram().name) {
      add("write_latency_cycles", &Memory::write_latency_cycles, 0, 1e5, 16);
      add("writes_in_flight", &Memory::writes_in_flight, 1, 1024, 0);
    }
    if (memory->pause_cycles > 0) {
      add("pause_cycles", &Memory::pause_cycles, 0,
          std::max(std::min(memory->pause_period_cycles / 2, 1e5), memory->pause_cycles),
          memory->pause_cycles / 2);
    }
  }
  all.push_back({"npu.rates.start_cycles",
                 {target.npu->rates.launch_cycles, 0, 1e6, 16},
                 [](Target& changed, double value) { changed.npu->rates.launch_cycles = value; }});
  return all;
}

std::vector<Parameter> host_parameters(const Target& target) {
  std::vector<Parameter> all;
  const auto add = [&](const std::string& key, double Host::* member, double least, double most,
                       double offset) {
    all.push_back({"host." + key,
                   {target.host.*member, least, most, offset},
                   [member](Target& changed, double value) { changed.host.*member = value; }});
  };
  add("call_cycles", &Host::call_cycles, 0, 1e9, 100);
  add("cache_cycles_per_kib", &Host::cache_cycles_per_kib, 0, 1e6, 16);
  // Instructions are the same on every board with Helium, so only their speed is fitted.
  if (const std::shared_ptr<const KernelCosts> kernels = target.host.kernels) {
    all.push_back({"host." + kernels->runtime + ".cycles_per_instruction",
                   {kernels->cycles_per_instruction, 1e-3, 1e3, 0},
                   [kernels](Target& changed, double value) {
                     const auto slowed = std::make_shared<KernelCosts>(*kernels);
                     slowed->cycles_per_instruction = value;
                     changed.host.kernels = slowed;
                   }});
    return all;
  }
  add("operator_cycles", &Host::operator_cycles, 0, 1e9, 50);
  add("integer_macs_per_cycle", &Host::integer_macs_per_cycle, 1e-3, 1e4, 0);
  add("float_macs_per_cycle", &Host::float_macs_per_cycle, 1e-3, 1e4, 0);
  add("cycles_per_element", &Host::cycles_per_element, 1e-3, 1e4, 0);
  add("copied_bytes_per_cycle", &Host::copied_bytes_per_cycle, 1e-3, 1e4, 0);
  return all;
}

}  // namespace tg::observed
