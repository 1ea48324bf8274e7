// Many threads on one device. scripts/test-runtime also runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <barrier>
#include <deque>
#include <fstream>
#include <thread>

#include "devices/simulated/hardware/faults.hpp"
#include "support/allocations.hpp"
#include "support/deployment.hpp"

namespace tg {
namespace {

using namespace tensorglass;

int64_t resident_kib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kib = 0; word == "VmRSS:" && status >> kib) return kib;
  }
  return 0;
}

struct Tally {
  std::atomic<int64_t> done, faulted, fell_back;
};

TEST(Soak, FourClientsWithFaultsGetNoWrongOutputAndAllocateNothing) {
  constexpr int kClients = 4;
  constexpr int kWarmUp = 8;
  const char* asked = std::getenv("TENSORGLASS_SOAK");
  const int64_t each = (asked ? std::atoll(asked) : 4000) / kClients;
  // Each arena fits, and no two do.
  const auto device = std::make_shared<Device>(
      "ethos-u55-128", DeviceOptions{{"memory.sram.size_bytes=2500"}, {.retries = 1}, 25, 1, 1});
  std::deque<Deployed> models;
  std::deque<Session> sessions;
  for (int i = 0; i < kClients; ++i) {
    sessions.emplace_back(models.emplace_back(two_calls(), i).package, Options{.threads = 1},
                          SessionOptions{device, {i, i == 0 ? 0.2 : 0}});
  }
  Tally tally{};
  std::barrier phase(kClients + 1);
  const auto client = [&](int index) {
    Bytes output;
    for (int i = 0; i < kWarmUp; ++i) models[index].check(sessions[index], 0, output);
    phase.arrive_and_wait();
    phase.arrive_and_wait();
    for (int64_t i = 0; i < each; ++i) {
      if (i % 100 == index) {
        // Now and then it outlasts the retry.
        const std::string fault = sim::kFaultNames[(i / 100 + index) % sim::kFaultKinds];
        for (int times = i % 300 == index ? 2 : 1; times > 0; --times) device->inject(fault);
      }
      const Inference record = models[index].check(sessions[index], i % Deployed::kSamples, output);
      ++tally.done;
      tally.faulted += record.faults > 0;
      tally.fell_back += record.fell_back;
    }
    phase.arrive_and_wait();
    phase.arrive_and_wait();
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < kClients; ++i) threads.emplace_back(client, i);
  phase.arrive_and_wait();
  const int64_t kib = resident_kib();
  const int64_t before = allocations();
  phase.arrive_and_wait();
  phase.arrive_and_wait();
  const int64_t allocated = allocations() - before;
  std::cout << tally.done << " inferences, " << tally.faulted << " met a fault, " << tally.fell_back
            << " fell back; " << allocated << " allocations; resident " << kib << " KiB, then "
            << resident_kib() << '\n';
  phase.arrive_and_wait();
  EXPECT_EQ(allocated, 0);
  EXPECT_EQ(tally.done, each * kClients);
  EXPECT_GE(tally.faulted, tally.done / 120);
  EXPECT_GT(tally.fell_back, 0);
}

TEST(Soak, SessionsComeAndGoAndAreCancelledWhileOthersRun) {
  const Deployed model(two_calls());
  const auto device = std::make_shared<Device>("ethos-u55-128", DeviceOptions{.threads = 2});
  for (const char* fault : sim::kFaultNames) device->set_fault_rate(fault, 0.01);
  Session shared(model.package, {.threads = 1},
                 {.device = device, .in_flight = 2, .policy = Policy()});
  std::atomic<bool> cancelled = false;
  std::atomic<int> working = 4;
  std::atomic<int> done = 0;
  const auto work = [&](int index) {
    for (int i = 0; i < 10; ++i) {
      Session own(model.package, {.threads = 1}, {.device = device});
      for (size_t k = 0; k < 10; ++k) {
        try {
          model.check(k % 2 ? own : shared, k % Deployed::kSamples,
                      {.cancelled = index ? &cancelled : nullptr});
          ++done;
        } catch (const Unfinished& error) {
          EXPECT_EQ(error.inference().outcome, Outcome::Cancelled);
        }
      }
    }
    --working;
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) threads.emplace_back(work, i);
  for (int i = 0; working > 0; ++i) {
    cancelled = i % 4 == 0;
    device->set_ambient(25 + i % 100);
    if (i % 16 == 0) device->update_firmware({"version=1.0." + std::to_string(i / 16 % 200)});
    device->idle(0.05);
  }
  EXPECT_GE(done, 100);
}

}  // namespace
}  // namespace tg
