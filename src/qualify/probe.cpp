#include "qualify/probe.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/delegate.hpp"

namespace tg::qualify {
namespace {

namespace reg = sim::reg;

struct Register {
  uint32_t offset;
  const char* name;
  std::vector<RegisterField> fields;
};

Register register_at(uint32_t offset, const RegisterMap& map) {
  std::vector<Register> all = {
      {reg::kId,
       "ID",
       {{"architecture_major", 28, 4},
        {"architecture_minor", 20, 8},
        {"architecture_patch", 16, 4},
        {"product", 12, 4}}},
      {reg::kStatus,
       "STATUS",
       {{"running", 0, 1},
        {"interrupt", 1, 1},
        {"bus_abort", 2, 1},
        {"resetting", 3, 1},
        {"parse_error", 4, 1},
        {"end_reached", 5, 1},
        {"weight_fault", 7, 1},
        {"ecc_fault", 8, 1},
        {"faulting_channel", 12, 4}}},
      {reg::kQueueBase, "QBASE", {{"address"}}},
      {reg::kQueueRead, "QREAD", {{"bytes"}}},
      {reg::kQueueSize, "QSIZE", {{"bytes"}}},
      {reg::kConfig, "CONFIG", map.configuration_fields},
      {map.monitor_offset + reg::kPmuCycles, "PMCCNTR", {{"cycles"}}},
      {reg::kFirmwareVersion, "VERSION", {{"major", 16, 8}, {"minor", 8, 8}, {"patch", 0, 8}}},
      {reg::kCapabilities,
       "CAPABILITIES",
       {{"watchdog", 0, 1},
        {"bus_timeout", 1, 1},
        {"power_gating", 2, 1},
        {"thermal_sensor", 3, 1}}},
      {reg::kWatchdogUs, "WATCHDOG_US", {{"microseconds"}}},
      {reg::kBusTimeoutUs, "BUS_TIMEOUT_US", {{"microseconds"}}},
      {reg::kDmaReset, "DMA_RESET", {{"wedged", 0, 1}}},
      {reg::kError, "ERROR", {{"watchdog", 0, 1}, {"bus_timeout", 1, 1}}},
      {reg::kPower, "POWER", {{"gated", 0, 1}}},
      {reg::kClockKhz, "CLOCK_KHZ", {{"kilohertz"}}},
      {reg::kMillivolts, "MILLIVOLTS", {{"millivolts"}}},
      {reg::kMillicelsius, "MILLICELSIUS", {{"millicelsius"}}},
      {reg::kThermal,
       "THERMAL",
       {{"above_warning", 0, 1}, {"has_warned", 1, 1}, {"interrupts", 2, 1}}},
      {reg::kWarningMillicelsius, "WARNING_MILLICELSIUS", {{"millicelsius"}}}};
  const auto found = std::ranges::find(all, offset, &Register::offset);
  TG_ASSERT(found != all.end());
  if (!map.flags_weight_faults) {
    std::erase_if(found->fields, [](const RegisterField& one) {
      return one.name == std::string_view("weight_fault");
    });
  }
  return *found;
}

}  // namespace

Probe::Probe(const profile::Profile& profile, const profile::Call& call, ThreadPool& pool)
    : device(profile.target(), pool), cycles(call.timeline.cycles) {
  const Graph& graph = profile.package.graph;
  const Node& node = *call.node;
  payload = make_instruction_set(*profile.target().npu)
                ->payload_of(*graph.values[node.inputs[ops::Delegate::kProgram]].data);
  commands_ = map({payload.commands.begin(), payload.commands.end()});
  const RegionSizes sizes = region_sizes(graph, node);
  for (int i = 0; i < region::kBindable; ++i) {
    const TensorBytes* given =
        call.program.is_constant(i)
            ? graph.values[node.inputs[ops::npu_operand::kConstants + i]].data.get()
            : nullptr;
    bases_[i] = map(given ? Bytes(*given) : Bytes(sizes[i]));
  }
}

uint64_t Probe::map(Bytes contents) {
  if (contents.empty()) return 0;
  const uint64_t address = device.bus().free_address(1 << 20, contents.size());
  device.bus().map(address, memory_.emplace_back(std::move(contents)), sim::Bus::Access::Write);
  return address;
}

uint32_t Probe::read(uint32_t offset, std::string_view moment) {
  const uint32_t value = device.read(offset);
  const Register known = register_at(offset, device.register_map());
  std::vector<std::string> fields;
  for (const auto& [name, first_bit, bits] : known.fields)
    fields.push_back(fmt::format("{}={}", name, value >> first_bit & ((uint64_t{1} << bits) - 1)));
  readings.push_back({fmt::format("{:.3f}", to_ms(device.now())), std::string(moment),
                      fmt::format("{} ({:#06x})", known.name, offset),
                      fmt::format("{:#010x}", value), join(fields, ", ")});
  return value;
}

void Probe::point_at_stream() {
  const auto write_address = [&](uint32_t offset, uint64_t address) {
    write(offset, static_cast<uint32_t>(address));
    write(offset + 4, static_cast<uint32_t>(address >> 32));
  };
  write_address(reg::kQueueBase, commands_);
  write(reg::kQueueSize, static_cast<uint32_t>(payload.commands.size()));
  for (int i = 0; i < region::kBindable; ++i) write_address(reg::kRegionBases + 8 * i, bases_[i]);
}

void Probe::start() {
  point_at_stream();
  write(reg::kCommand, sim::command::kRun | sim::command::kGating);
}

bool Probe::wait_until(const std::function<bool()>& holds, Nanoseconds patience) {
  const Nanoseconds end = std::min(device.now() + patience, kNever - 1);
  while (!holds() && device.now() < end) device.advance_to(std::min(device.next_event(), end));
  return holds();
}

Nanoseconds Probe::finish(bool feeds_watchdog) {
  constexpr int kMostFeeds = 100'000;
  const Nanoseconds start = device.now();
  const Firmware& firmware = device.firmware();
  const Nanoseconds watchdog = from_ms(firmware.watchdog_ms);
  const Nanoseconds patience =
      from_seconds(2 * cycles / device.target().clock_hz() / firmware.thermal.throttled_clock) +
      from_us(2 * (firmware.bus_timeout_us + firmware.wake_us) + 1);
  const auto has_stopped = [&] { return !(device.read(reg::kStatus) & sim::status::kRunning); };
  if (!feeds_watchdog || watchdog == 0) {
    wait_until(has_stopped, patience + 2 * watchdog);
    return device.now() - start;
  }
  const Nanoseconds step = std::max(std::min(watchdog / 2, patience), patience / kMostFeeds);
  while (!wait_until(has_stopped, step) && device.now() < start + patience)
    write(reg::kWatchdogFeed, 1);
  return device.now() - start;
}

bool Probe::reset() {
  write(reg::kReset, 0);
  return wait_until([&] { return !(device.read(reg::kStatus) & sim::status::kResetting); },
                    2 * from_us(device.read(reg::kResetUs) + 1));
}

}  // namespace tg::qualify
