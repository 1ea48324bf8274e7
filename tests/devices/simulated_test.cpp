// The device through its C interface, with register numbers as Arm's and our manuals give them.
#include "tensorglass/device.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "backends/ethos_u/payload.hpp"
#include "graph/ops/delegate.hpp"
#include "npu/sim/simulator.hpp"
#include "npu/timing/model.hpp"
#include "runtime/npu_call.hpp"
#include "support/deployment.hpp"

namespace tg {
namespace {

enum : uint32_t {
  kId = 0,
  kStatus = 4,
  kCmd = 8,
  kReset = 0xC,
  kQbase = 0x10,
  kQread = 0x18,
  kQsize = 0x20,
  kProt = 0x24,
  kConfig = 0x28,
  kBasep = 0x80,
  kPmcr = 0x180,
  kPmcntenset = 0x184,
  kPmovsset = 0x18C,
  kPmovsclr = 0x190,
  kPmintset = 0x194,
  kPmccntr = 0x1A0,
  kPmevcntr = 0x300,
  kPmevtyper = 0x380,
  kVersion = 0x1000,
  kCapabilities = 0x1004,
  kWatchdog = 0x1008,
  kFeed = 0x100C,
  kDmaReset = 0x1014,
  kError = 0x1018,
  kPower = 0x101C,
  kClock = 0x1020,
  kMillivolts = 0x1024,
  kTemperature = 0x1028,
  kThermal = 0x102C,
  kEnergy = 0x1040,
};
enum : uint32_t {
  kRunning = 1,
  kIrq = 2,
  kBus = 4,
  kResetting = 8,
  kParse = 16,
  kEnd = 32,
  kEcc = 256
};
constexpr uint32_t kRun = 0xD;
constexpr uint64_t kMicrosecond = 1000;
constexpr uint64_t kMillisecond = 1'000'000;

const Deployed& deployment(const std::string& target) {
  static std::map<std::string, Deployed> all;
  return all.try_emplace(target, tensorglass::Options{.target = target, .all_on_npu = true}, 0, 16)
      .first->second;
}

/// The one call of that package, with an arena that has its input, and what the arena must become.
class DeviceTest : public testing::Test {
 protected:
  explicit DeviceTest(std::string name = "ethos-u55-128") : target_name(std::move(name)) {}

  void SetUp() override {
    const Graph& graph = package.graph;
    const Node& call = *std::ranges::find_if(graph.nodes, &Node::as<ops::Delegate>);
    const ByteSpan stream = ethos_u::parse_payload(*graph.values[call.inputs[0]].data).commands;
    commands.assign(stream.begin(), stream.end());
    constants = *graph.values[call.inputs[1]].data;
    std::mt19937 random(1);
    arena.resize(graph.type(call.inputs[2]).bytes());
    for (uint8_t& byte : arena) byte = static_cast<uint8_t>(random());
    wanted = arena;
    ThreadPool pool(1);
    program = decode_call(graph, call, package.target);
    sim::Simulator(program, *package.target.npu, {std::ssize(constants), std::ssize(wanted)}, pool)
        .run({constants, wanted});
    open("");
  }
  void TearDown() override { tg_device_close(device); }

  /// With these lines of a target file.
  void open(const std::string& lines) {
    tg_device_close(device);
    const std::string path =
        folder.write("npu.toml", "format = 1\nextends = \"" + target_name + "\"\n" + lines);
    device = tg_device_open(path.c_str());
    ASSERT_TRUE(device) << tg_device_error();
    ASSERT_TRUE(tg_device_map(device, 0x1000'0000, commands.data(), commands.size(), 0));
    ASSERT_TRUE(tg_device_map(device, 0x2000'0000, constants.data(), constants.size(), 0));
    ASSERT_TRUE(tg_device_map(device, 0x3000'0000, arena.data(), arena.size(), 1));
  }

  uint32_t read(uint32_t offset) const { return tg_device_read(device, offset); }
  void write(uint32_t offset, uint32_t value) const {
    ASSERT_TRUE(tg_device_write(device, offset, value));
  }
  uint32_t status() const { return read(kStatus) & 0xFFFF; }
  uint64_t now() const { return tg_device_now(device); }
  void wait(uint64_t time) const { ASSERT_TRUE(tg_device_advance(device, now() + time)); }

  void start() const {
    write(kQbase, 0x1000'0000);
    write(kQsize, commands.size());
    write(kBasep, 0x2000'0000);
    write(kBasep + 8, 0x3000'0000);
    write(kCmd, kRun);
  }
  /// Gives the time that it took.
  uint64_t await_interrupt() const {
    const uint64_t before = now();
    while (!tg_device_interrupt(device) && tg_device_next_event(device) != TG_DEVICE_NEVER)
      tg_device_advance(device, tg_device_next_event(device));
    EXPECT_TRUE(tg_device_interrupt(device));
    return now() - before;
  }
  uint64_t run() const {
    start();
    const uint64_t time = await_interrupt();
    EXPECT_EQ(status(), kIrq | kEnd);
    write(kCmd, 0xE);
    return time;
  }
  void reset() const {
    write(kReset, 0);
    wait(50 * kMicrosecond);
  }

  std::string target_name;
  TemporaryFolder folder;
  Package package = open_file(deployment(target_name).package, {}).package;
  Program program;
  Bytes commands, constants, arena, wanted;
  tg_device* device = nullptr;
};

TEST(SimulatedNpu, SaysWhatItIs) {
  const std::tuple<const char*, uint32_t, uint32_t> kinds[] = {
      {"ethos-u55-32", 0x10104201, 0x00001005},  {"ethos-u55-64", 0x10104201, 0x00001006},
      {"ethos-u55-128", 0x10104201, 0x00001807}, {"ethos-u55-256", 0x10104201, 0x00003008},
      {"ethos-u65-256", 0x10066001, 0x10003008}, {"ethos-u65-512", 0x10066001, 0x10006009},
      {"hybrid", 0x1000F001, 0xF000010A}};
  for (const auto& [target, id, config] : kinds) {
    tg_device* device = tg_device_open(target);
    EXPECT_EQ(tg_device_read(device, kId), id) << target;
    EXPECT_EQ(tg_device_read(device, kConfig), config) << target;
    EXPECT_EQ(tg_device_read(device, kCmd), 0xC);
    EXPECT_EQ(tg_device_read(device, kPmcr), 0x2000);
    tg_device_close(device);
  }
}

TEST_F(DeviceTest, RefusesBadArguments) {
  EXPECT_FALSE(tg_device_open("cpu"));
  EXPECT_THAT(tg_device_error(), testing::HasSubstr("no simulated NPU"));
  EXPECT_FALSE(tg_device_open(nullptr));
  EXPECT_FALSE(tg_device_write(nullptr, kCmd, 1));
  EXPECT_EQ(tg_device_read(nullptr, kId), 0);
  EXPECT_FALSE(tg_device_map(device, 0x3000'0000 - 4, arena.data(), 8, 1));
  EXPECT_THAT(tg_device_error(), testing::HasSubstr("overlap"));
  EXPECT_FALSE(tg_device_map(device, 0xFFFF'FFFC, arena.data(), 8, 1));
  EXPECT_FALSE(tg_device_unmap(device, 0x3000'0004));
  EXPECT_FALSE(tg_device_inject(device, "gremlin"));
  EXPECT_FALSE(tg_device_set_ambient(device, NAN));
  EXPECT_FALSE(tg_device_advance(device, TG_DEVICE_NEVER));
}

TEST_F(DeviceTest, RunsAStreamInTheTimeAndWithTheCountsOfTheProfile) {
  const timing::Model model(package.target);
  const timing::Timeline timeline = model.run(program);
  const std::vector<timing::Counter> counters = timing::counters({&timeline}, model.memories());
  const std::pair<const char*, uint32_t> events[] = {{"NPU_ACTIVE", 35},
                                                     {"MAC_ACTIVE", 48},
                                                     {"AXI0_WR_DATA_BEAT_WRITTEN", 135},
                                                     {"AXI1_RD_DATA_BEAT_RECEIVED", 386}};
  for (uint32_t i = 0; i < 4; ++i) write(kPmevtyper + 4 * i, events[i].second);
  write(kPmcntenset, 0x8000000F);
  write(kPmcr, 1);
  start();
  wait(static_cast<uint64_t>(timeline.cycles));  // Half of it, at 500 MHz.
  EXPECT_EQ(status(), kRunning);
  EXPECT_GT(read(kQread), 0);
  EXPECT_LT(read(kQread), commands.size());
  await_interrupt();
  EXPECT_NEAR(now(), timeline.cycles * 2, 1);
  EXPECT_EQ(read(kStatus), 0xFFFF0000 | kIrq | kEnd);
  EXPECT_EQ(read(kQread), commands.size());
  EXPECT_EQ(arena, wanted);
  EXPECT_NEAR(read(kPmccntr), timeline.cycles, 1);
  for (uint32_t i = 0; i < 4; ++i) {
    const int64_t count =
        std::ranges::find(counters, events[i].first, &timing::Counter::name)->value;
    EXPECT_GT(count, 0);
    EXPECT_EQ(read(kPmevcntr + 4 * i), count) << events[i].first;
  }
  write(kCmd, 0xFFFF000E);
  EXPECT_EQ(read(kStatus), kEnd);
  EXPECT_FALSE(tg_device_interrupt(device));
}

/// Its arena and its constants are apart, and it has no fast scratch.
class U85DeviceTest : public DeviceTest {
 protected:
  static constexpr uint32_t kMonitor = 0x1000;
  static constexpr uint32_t kMemAttr = 0x40;
  static constexpr uint32_t kRegioncfg = 0x3C;

  U85DeviceTest() : DeviceTest("alif-ensemble-e8") {}
};

TEST(SimulatedNpu, AU85SaysWhatItIs) {
  for (const auto& [macs, config] : {std::pair(128, 0x20000117U),
                                     {256, 0x20000118},
                                     {512, 0x20001119},
                                     {1024, 0x2000251A},
                                     {2048, 0x2000261B}}) {
    tg_device* device = tg_device_open(fmt::format("ethos-u85-{}", macs).c_str());
    EXPECT_EQ(tg_device_read(device, kId), 0x20007001);
    EXPECT_EQ(tg_device_read(device, kConfig), config) << macs;
    EXPECT_EQ(tg_device_read(device, 0x1180), 0x4000);
    EXPECT_EQ(tg_device_read(device, kPmcr), 0);
    EXPECT_EQ(tg_device_read(device, 0xFE0), 0x82);
    EXPECT_GT(tg_device_read(device, kClock), 0);
    tg_device_close(device);
  }
}

TEST_F(U85DeviceTest, KeepsTheFieldsOfItsSettingsUntilAReset) {
  const std::pair<uint32_t, uint32_t> settings[] = {{0x2C, 0},        {0x38, 0x3F},
                                                    {kMemAttr, 0xF7}, {kMemAttr + 12, 0xF7},
                                                    {0x50, 0x31F3F},  {0x54, 0x31F3F}};
  for (const auto& [offset, bits] : settings) {
    write(offset, UINT32_MAX);
    EXPECT_EQ(read(offset), bits) << offset;
  }
  reset();
  for (const auto& [offset, bits] : settings) EXPECT_EQ(read(offset), 0) << offset;
}

TEST_F(U85DeviceTest, CountsEightEventsOfTheProfile) {
  const timing::Model model(package.target);
  const timing::Timeline timeline = model.run(program);
  const std::vector<timing::Counter> counters = timing::counters(
      {&timeline}, model.memories(), make_instruction_set(model.npu())->register_map());
  const std::pair<const char*, uint32_t> events[] = {{"NPU_ACTIVE", 35},
                                                     {"MAC_ACTIVE", 48},
                                                     {"AO_ACTIVE", 64},
                                                     {"WD_ACTIVE", 80},
                                                     {"SRAM_RD_DATA_BEAT_RECEIVED", 130},
                                                     {"SRAM_WR_DATA_BEAT_WRITTEN", 135},
                                                     {"EXT_RD_TRANS_ACCEPTED", 384},
                                                     {"EXT_RD_DATA_BEAT_RECEIVED", 386}};
  for (uint32_t i = 0; i < 8; ++i) write(kMonitor + kPmevtyper + 4 * i, events[i].second);
  write(kMonitor + kPmcntenset, UINT32_MAX);
  EXPECT_EQ(read(kMonitor + kPmcntenset), 0x800000FF);
  write(kMonitor + kPmcr, 1);
  run();
  EXPECT_EQ(arena, wanted);
  EXPECT_NEAR(read(kMonitor + kPmccntr), timeline.cycles, 1);
  for (uint32_t i = 0; i < 8; ++i) {
    const auto counter = std::ranges::find(counters, events[i].first, &timing::Counter::name);
    ASSERT_NE(counter, counters.end()) << events[i].first;
    EXPECT_GT(counter->value, 0);
    EXPECT_EQ(read(kMonitor + kPmevcntr + 4 * i), counter->value) << events[i].first;
  }
}

TEST_F(U85DeviceTest, AnAbortNamesThePortThatTheRegionsAttributesChoose) {
  tg_device_unmap(device, 0x2000'0000);
  for (const uint32_t is_external : {0, 1}) {
    write(kRegioncfg, 1);
    write(kMemAttr + 4, is_external << 2);
    start();
    EXPECT_EQ(status(), kIrq | kBus | is_external << 11 | 2 << 12);
    reset();
  }
}

TEST_F(U85DeviceTest, BadWeightsSetNoReservedBit) {
  ASSERT_TRUE(tg_device_inject(device, "weights"));
  start();
  await_interrupt();
  EXPECT_EQ(status(), kIrq | kParse);
}

TEST_F(DeviceTest, ACounterThatOverflowsInterrupts) {
  write(kPmevtyper, 35);
  write(kPmevcntr, 0xFFFFFFF0);
  write(kPmcntenset, 1);
  write(kPmintset, 1);
  write(kPmcr, 1);
  start();
  await_interrupt();
  write(kCmd, 0xE);
  EXPECT_EQ(read(kPmovsset), 1);
  EXPECT_TRUE(tg_device_interrupt(device));
  write(kPmovsclr, 1);
  EXPECT_FALSE(tg_device_interrupt(device));
}

TEST_F(DeviceTest, StopsAndGoesOn) {
  const Bytes before = arena;
  const uint64_t whole = run();
  std::ranges::copy(before, arena.begin());
  start();
  wait(whole / 2);
  write(kCmd, 0x1C);
  EXPECT_EQ(status(), kIrq);
  EXPECT_NE(arena, before);
  EXPECT_NE(arena, wanted);
  write(kCmd, kRun | 2);
  EXPECT_NEAR(await_interrupt(), whole / 2., 2);
  EXPECT_EQ(arena, wanted);
}

TEST_F(DeviceTest, MemoryThatIsMissingOrReadOnlyAbortsOnItsChannel) {
  const auto channel_of_abort = [&] {
    start();
    await_interrupt();
    EXPECT_EQ(status() & 0xFFF, kIrq | kBus);
    const uint32_t channel = status() >> 12;
    reset();
    return channel;
  };
  tg_device_unmap(device, 0x3000'0000);
  tg_device_map(device, 0x3000'0000, arena.data(), arena.size(), 0);
  EXPECT_EQ(channel_of_abort(), 8);
  tg_device_unmap(device, 0x2000'0000);
  tg_device_map(device, 0x2000'0000, constants.data(), constants.size() / 2, 0);
  EXPECT_EQ(channel_of_abort(), 2);
  tg_device_unmap(device, 0x1000'0000);
  EXPECT_EQ(channel_of_abort(), 0);
}

TEST_F(DeviceTest, OnlyAResetClearsAFault) {
  commands[0] ^= 0xFF;
  start();
  EXPECT_EQ(status(), kIrq | kParse);
  commands[0] ^= 0xFF;
  write(kCmd, 0xE);
  start();
  EXPECT_EQ(status(), kParse);
  write(kReset, 3);
  write(kQsize, 4);
  EXPECT_EQ(status(), kResetting);
  EXPECT_EQ(read(kId), 0);
  wait(50 * kMicrosecond);
  EXPECT_EQ(std::tuple(status(), read(kQsize), read(kProt)), std::tuple(0, 0, 3));
  run();
  EXPECT_EQ(arena, wanted);
}

TEST_F(DeviceTest, TheWatchdogBitesUnlessItIsFed) {
  open("[firmware]\nversion = \"1.2.3\"\nwatchdog_ms = 0.01\nbus_timeout_us = 0");
  EXPECT_EQ(std::tuple(read(kVersion), read(kWatchdog), read(kCapabilities)),
            std::tuple(0x010203, 10, 13));
  start();
  EXPECT_EQ(await_interrupt(), 10 * kMicrosecond);
  EXPECT_EQ(std::pair(status(), read(kError)), std::pair(uint32_t{kIrq}, 1U));
  reset();
  for (start(); status() == kRunning; write(kFeed, 1)) wait(9 * kMicrosecond);
  EXPECT_EQ(std::pair(status(), read(kError)), std::pair(kIrq | kEnd, 0U));
}

TEST_F(DeviceTest, AStalledBusTimesOutUntilTheDmaIsReset) {
  tg_device_inject(device, "bus_stall");
  for (int attempt = 0; attempt < 2; ++attempt) {
    start();
    EXPECT_GE(await_interrupt(), 500 * kMicrosecond);
    EXPECT_EQ(std::tuple(status() & 0xFFF, read(kError), read(kDmaReset)),
              std::tuple(kIrq | kBus, 2, 1));
    reset();
  }
  write(kDmaReset, 1);
  run();
}

TEST_F(DeviceTest, AnEccFaultEndsAsEverWithWrongResults) {
  tg_device_inject(device, "ecc");
  start();
  await_interrupt();
  EXPECT_EQ(status(), kIrq | kEnd | kEcc);
  EXPECT_NE(arena, wanted);
}

TEST_F(DeviceTest, PowerIsGatedWhenIdleIfTheDriverAllowsIt) {
  const uint64_t awake = run();
  write(kPmcr, 1);
  const auto nanojoules_in_a_millisecond = [&] {
    const uint32_t before = read(kEnergy);
    wait(kMillisecond);
    return read(kEnergy) - before;
  };
  EXPECT_NEAR(nanojoules_in_a_millisecond(), 2000, 1);
  EXPECT_EQ(std::pair(read(kPower), read(kPmcr)), std::pair(1U, 0x2000U));
  EXPECT_NEAR(nanojoules_in_a_millisecond(), 40, 1);
  EXPECT_EQ(run(), awake + 20 * kMicrosecond);
  write(kCmd, 4);
  wait(10 * kMillisecond);
  EXPECT_EQ(read(kPower), 0);
}

TEST_F(DeviceTest, HeatFollowsTheEnergyThatIsCounted) {
  open("[firmware.thermal]\ntime_constant_ms = 5\nkelvin_per_watt = 400");
  while (now() < 50 * kMillisecond) run();
  const double watts = static_cast<double>(read(kEnergy)) / static_cast<double>(now());
  EXPECT_GT(watts, 0.01);
  EXPECT_NEAR(read(kTemperature) / 1e3, 25 + 400 * watts, 0.01);
}

TEST_F(DeviceTest, ItWarnsOfHeatAndThenDropsItsClockInSilence) {
  open("[firmware]\ngate_after_us = 0\n[firmware.thermal]\nkelvin_per_watt = 0");
  const uint64_t cool = run();
  write(kThermal, 4);
  tg_device_set_ambient(device, 105);
  // From 25 to 85 is three quarters of the way, and to 95 half of the rest.
  EXPECT_NEAR(await_interrupt(), 2e9 * std::log(4), 10);
  EXPECT_EQ(std::pair(read(kThermal), read(kTemperature)), std::pair(7U, 85000U));
  write(kThermal, 6);
  wait(static_cast<uint64_t>(2e9 * std::log(2)) - kMicrosecond);
  EXPECT_EQ(read(kClock), 500'000);
  wait(2 * kMicrosecond);
  EXPECT_EQ(std::tuple(read(kClock), read(kMillivolts), tg_device_interrupt(device)),
            std::tuple(250'000, 700, 0));
  EXPECT_NEAR(run(), 2. * cool, 2);
  tg_device_set_ambient(device, 91);
  wait(60'000 * kMillisecond);
  EXPECT_EQ(read(kClock), 250'000);
  tg_device_set_ambient(device, 89);
  wait(2000 * kMillisecond);
  EXPECT_EQ(read(kClock), 500'000);
}

TEST_F(DeviceTest, OtherMastersSlowItByNoMoreThanTheirShare) {
  const uint64_t alone = run();
  tg_device_set_bus_traffic(device, 0.9);
  const uint64_t crowded = run();
  EXPECT_GT(crowded, 2 * alone);
  EXPECT_LE(crowded, 10 * alone);
}

TEST_F(DeviceTest, AnyWritesLeaveItSoundAndLookingChangesNothing) {
  const uint32_t offsets[] = {kCmd,   kCmd,       kCmd,     kReset,      kQbase,     kQsize,
                              kBasep, kBasep + 8, kPmcr,    kPmcntenset, kPmevtyper, kPmccntr,
                              kFeed,  kDmaReset,  kThermal, 0x1FFE};
  const char* faults[] = {"bus_stall", "bus_error", "hang", "lost_interrupt", "ecc", "brown_out"};
  const Bytes before = arena;
  const auto history = [&](unsigned seed, int looks) {
    std::ranges::copy(before, arena.begin());
    open("[firmware]\ngate_after_us = 30\nreset_us = 5\n[firmware.thermal]\ntime_constant_ms = 1");
    std::mt19937 random(seed);
    std::vector<uint32_t> seen;
    for (int step = 0; step < 100; ++step) {
      const uint32_t value = random() >> random() % 32;
      write(offsets[random() % std::size(offsets)], value);
      if (random() % 3 == 0) start();
      if (random() % 9 == 0) tg_device_inject(device, faults[random() % std::size(faults)]);
      const uint64_t pause = random() % 5000;
      for (int look = 0; look < looks; ++look)
        wait(pause * 6 / looks), read(kPmccntr), read(kQread);
      for (const uint32_t offset : {kStatus, kQread, kPmccntr, kTemperature, kEnergy})
        seen.push_back(read(offset));
    }
    return std::pair(seen, arena);
  };
  for (unsigned seed = 0; seed < 8; ++seed) EXPECT_EQ(history(seed, 1), history(seed, 6)) << seed;
}

}  // namespace
}  // namespace tg
