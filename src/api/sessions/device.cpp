#include "api/sessions/device.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "target/fields.hpp"

namespace tg::api {
namespace {

double within(double value, double least, double most, std::string_view what) {
  if (!(value >= least && value <= most))
    bad_input("{} is from {} to {}, and not {}", what, least, most, value);
  return value;
}

}  // namespace

void require_device(const Target& target) {
  if (target.has_own_npu()) return;
  bad_input(
      "target {} has no simulated NPU; take an Ethos-U or a described one, such as ethos-u55-128 "
      "or hybrid",
      quote(target.name));
}

sim::Fault fault_named(const std::string& name) {
  const std::span names(sim::kFaultNames);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    bad_input("there is no fault {}; there are {}", quote(name),
              join(std::vector<std::string>(names.begin(), names.end()), ", "));
  return static_cast<sim::Fault>(found - names.begin());
}

double checked_ambient(double celsius) {
  return within(celsius, -60, 200, "the air's temperature");
}

double checked_traffic(double share) { return within(share, 0, 0.95, "others' share of the bus"); }

}  // namespace tg::api

namespace tensorglass {

using namespace tg;
using Hardware = runtime::Board::Hardware;

Device::Device(const std::string& target, const DeviceOptions& options) {
  Target described = with_settings(load_target(target), options.settings);
  api::require_device(described);
  auto board = std::make_shared<runtime::Board>(described, options.driver,
                                                api::checked_threads(options.threads),
                                                api::checked_ambient(options.ambient_celsius));
  board->with_hardware([&](Hardware& hardware) { hardware.device.faults().seed(options.seed); });
  state_.reset(new State{target, options.settings, std::move(board), {}, std::move(described)});
}

Device::~Device() {
  if (state_->forks->is_orphaned()) static_cast<void>(state_.release());
}

void Device::set_ambient(double celsius) {
  state_->with_device([&](auto& device) { device.set_ambient(api::checked_ambient(celsius)); });
}

void Device::set_bus_traffic(double share) {
  state_->with_device([&](auto& device) { device.set_bus_traffic(api::checked_traffic(share)); });
}

void Device::inject(const std::string& fault) {
  state_->with_device([&](auto& device) { device.faults().inject(api::fault_named(fault)); });
}

void Device::set_fault_rate(const std::string& fault, double rate) {
  api::within(rate, 0, 1, "the chance of a fault");
  state_->with_device(
      [&](auto& device) { device.faults().set_rate(api::fault_named(fault), rate); });
}

void Device::update_firmware(const std::vector<std::string>& settings) {
  const ForkGuard::Use use(*state_->forks);
  const std::lock_guard lock(state_->mutex);
  std::vector<std::string> own;
  for (const std::string& setting : settings)
    own.push_back(setting.starts_with("firmware.") ? setting : "firmware." + setting);
  state_->updated.name = state_->board->target().name;
  state_->updated = with_settings(state_->updated, own);
  state_->board->with_hardware(
      [&](Hardware& hardware) { hardware.device.update_firmware(*state_->updated.firmware); });
}

void Device::idle(double milliseconds) {
  const ForkGuard::Use use(*state_->forks);
  const Nanoseconds duration = from_ms(api::within(milliseconds, 0, 24 * 3600e3, "a wait in ms"));
  runtime::Client nobody;
  runtime::Board::Seat seat(*state_->board, nobody);
  const runtime::Presence presence(seat);
  seat.wait_until(seat.earliest() + duration);
}

uint32_t Device::read_register(uint32_t offset) {
  return state_->with_device([&](auto& device) { return device.read(offset); });
}

}  // namespace tensorglass
