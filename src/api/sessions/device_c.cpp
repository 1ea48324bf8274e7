// The C interface to one simulated device.
#include "api/sessions/c_calls.hpp"
#include "api/sessions/device.hpp"
#include "tensorglass/device.h"

using namespace tg;

static_assert(TG_DEVICE_REGISTER_BYTES == sim::reg::kEnd);

struct tg_device {
  explicit tg_device(Target target) : device(std::move(target), pool) {}

  ThreadPool pool{1};
  sim::SimulatedNpu device;
};

namespace {

/// Runs `body`, unless one of the pointers that it needs is null.
int attempt(bool has_pointers, FunctionRef<> body) noexcept {
  return TG_OK == api::guarded([&] {
           if (!has_pointers) bad_input("an argument is NULL");
           body();
         });
}

}  // namespace

tg_device* tg_device_open(const char* target) {
  tg_device* device = nullptr;
  attempt(target, [&] {
    Target described = load_target(target);
    api::require_device(described);
    device = new tg_device(std::move(described));
  });
  return device;
}

void tg_device_close(tg_device* device) { delete device; }

const char* tg_device_error() { return api::last_c_error(); }

int tg_device_map(tg_device* device, uint64_t address, void* memory, size_t bytes,
                  int is_writable) {
  return attempt(device && memory, [&] {
    device->device.bus().map(address, {static_cast<uint8_t*>(memory), bytes},
                             is_writable ? sim::Bus::Access::Write : sim::Bus::Access::Read);
  });
}

int tg_device_unmap(tg_device* device, uint64_t address) {
  return attempt(device, [&] {
    if (!device->device.bus().unmap(address)) bad_input("no mapping starts at {:#x}", address);
  });
}

uint32_t tg_device_read(tg_device* device, uint32_t offset) {
  uint32_t value = 0;
  attempt(device, [&] { value = device->device.read(offset); });
  return value;
}

int tg_device_write(tg_device* device, uint32_t offset, uint32_t value) {
  return attempt(device, [&] { device->device.write(offset, value); });
}

int tg_device_interrupt(const tg_device* device) { return device && device->device.interrupts(); }

uint64_t tg_device_now(const tg_device* device) { return device ? device->device.now() : 0; }

uint64_t tg_device_next_event(const tg_device* device) {
  const Nanoseconds time = device ? device->device.next_event() : kNever;
  return time < kNever ? time : TG_DEVICE_NEVER;
}

int tg_device_advance(tg_device* device, uint64_t until) {
  return attempt(device, [&] {
    if (until >= kNever) bad_input("simulated time ends at {} ns, before {}", kNever, until);
    device->device.advance_to(static_cast<Nanoseconds>(until));
  });
}

int tg_device_set_ambient(tg_device* device, double celsius) {
  return attempt(device, [&] { device->device.set_ambient(api::checked_ambient(celsius)); });
}

int tg_device_set_bus_traffic(tg_device* device, double share) {
  return attempt(device, [&] { device->device.set_bus_traffic(api::checked_traffic(share)); });
}

int tg_device_inject(tg_device* device, const char* fault) {
  return attempt(device && fault, [&] { device->device.faults().inject(api::fault_named(fault)); });
}
