#include "runtime/placement.hpp"

#include <gmock/gmock.h>

#include "runtime/host_sensors.hpp"
#include "support/deployment.hpp"

namespace tg::runtime {
namespace {

using testing::HasSubstr;
using Reason = Switch::Reason;

GraphUsage on_one(const Usage& usage) { return {usage, {usage}}; }

/// Fast and frugal; half on each; slow; and slowest, but the most accurate.
const PlanFacts kPlans[] = {{"npu", true, 30, on_one({0.001, 0.004, 0.002, 1})},
                            {"split", true, 30, on_one({0.010, 0.002, 0.001, 2})},
                            {"cpu", true, 30, on_one({0.020, 0, 0, 3})},
                            {"float", false, INFINITY, on_one({0.080, 0, 0, 9})}};

/// The readings of a host with one device.
struct Readings {
  DeviceConditions device;
  std::optional<double> host_celsius;
  std::optional<double> battery_percent;
};

/// The plans that it takes, by their first letters.
std::string follow(PlanSelector& placement, const std::vector<Readings>& series,
                   std::vector<Switch>* log = nullptr) {
  std::string letters;
  for (const auto& [device, host_celsius, battery_percent] : series) {
    const PlanSelector::Choice choice =
        placement.choose(kPlans, {{&device, 1}, host_celsius, battery_percent});
    letters += kPlans[choice.plan].name[0];
    if (choice.change && log) log->push_back(*choice.change);
  }
  return letters;
}

std::vector<Readings> temperatures(std::initializer_list<double> readings) {
  std::vector<Readings> series;
  for (const double celsius : readings) series.push_back({{celsius, 85}});
  return series;
}

TEST(PlanSelector, LeavesAHotNpuAndComesBackOnlyPastTheMargin) {
  PlanSelector placement({.dwell = 0});
  std::vector<Switch> log;
  EXPECT_EQ(follow(placement, temperatures({84, 85, 84, 86, 80, 79.9, 84}), &log), "nccccnn");
  ASSERT_EQ(log.size(), 2);
  EXPECT_EQ(
      describe(log[0]),
      "inference 1 changes from plan 'npu' to 'cpu': the NPU is at 85.0 C, and hot from 85.0; "
      "results stay the same, bit for bit");
  EXPECT_EQ(log[1].reason, Reason::Normal);
  PlanSelector flapping({.celsius_margin = 0, .dwell = 0});
  EXPECT_EQ(follow(flapping, temperatures({84, 85, 84, 86, 84})), "ncncn");
  PlanSelector dwelling({.celsius_margin = 0, .dwell = 3});
  EXPECT_EQ(follow(dwelling, temperatures({84, 85, 84, 84, 84, 86})), "ncccnn");
}

TEST(PlanSelector, RelievesTheNpuAsFarAsTheBudgetAllows) {
  for (const auto& [budget, plan] : {std::pair(100, "c"), {15, "s"}, {8, "n"}, {1, "n"}}) {
    PlanSelector placement({.latency_budget_ms = budget});
    EXPECT_EQ(follow(placement, temperatures({90})), plan) << budget;
  }
}

TEST(PlanSelector, KeepsToTheBudgetWhenTheNpuSlows) {
  PlanSelector placement({.latency_budget_ms = 25, .dwell = 0});
  std::vector<Switch> log;
  // The main plan takes 9, 41, 23.2 and 21 ms.
  EXPECT_EQ(follow(placement,
                   {{{.clock_share = 0.5}},
                    {{.clock_share = 0.1}},
                    {{.clock_share = 0.18}},
                    {{.clock_share = 0.2}},
                    {{.bus_share = 0.05}}},
                   &log),
            "nccnc");
  EXPECT_THAT(describe(log.at(0)), HasSubstr("an estimated 41 ms, and the budget is 25"));
}

TEST(PlanSelector, GivesUpAccuracyForBatteryOrAHotHostAndSaysHowMuch) {
  PlanSelector placement({.preferred = "float", .dwell = 0});
  std::vector<Switch> log;
  EXPECT_EQ(follow(placement,
                   {{.battery_percent = 16},
                    {.battery_percent = 15},
                    {.battery_percent = 19},
                    {},
                    {.host_celsius = 95}},
                   &log),
            "fnnfn");
  EXPECT_THAT(describe(log.at(0)), HasSubstr("battery is at 15%"));
  EXPECT_THAT(describe(log.at(0)), HasSubstr("from exact to 30.0 dB"));
  EXPECT_EQ(log.at(2).reason, Reason::HostHot);
}

TEST(PlanSelector, LeavesABusyOrFailingNpu) {
  PlanSelector placement({.dwell = 2});
  EXPECT_EQ(follow(placement, {{{.share_of_others = 0.7}},
                               {{.share_of_others = 0.6}},
                               {{.share_of_others = 0.6}},
                               {{.share_of_others = 0.4}}}),
            "cccn");
  placement.observe(true);
  EXPECT_EQ(follow(placement, {{}}), "n");
  placement.observe(true);
  EXPECT_EQ(follow(placement, {{}, {}, {}}), "ccn");
}

TEST(PlanSelector, RelievesOnlyTheDeviceThatIsHotOrBusyOrSlow) {
  const Usage call{.device_seconds = 0.004};
  const PlanFacts plans[] = {{"first", true, 30, {call, {call, {}}}},
                             {"second", true, 30, {call, {{}, call}}},
                             {"cpu", true, 30, {{0.008}, {{}, {}}}}};
  const auto chosen = [&](DeviceConditions first, DeviceConditions second) {
    const DeviceConditions devices[] = {first, second};
    return plans[PlanSelector({.latency_budget_ms = 20}, 2).choose(plans, {devices}).plan].name;
  };
  for (const DeviceConditions& troubled :
       {DeviceConditions{90, 85}, {.share_of_others = 0.75}, {.clock_share = 0.1}}) {
    EXPECT_STREQ(chosen({}, troubled), "first");
    EXPECT_STREQ(chosen(troubled, {}), "second");
    EXPECT_STREQ(chosen(troubled, troubled), "cpu");
  }
}

TEST(HostSensors, ReadTheHottestZoneAndTheBatteryThatIsDraining) {
  const TemporaryFolder sysfs;
  const auto read = [&] {
    Conditions conditions;
    HostSensors(sysfs.path).read(conditions);
    return std::pair(conditions.host_celsius, conditions.battery_percent);
  };
  EXPECT_EQ(read(), std::pair(std::optional<double>(), std::optional<double>()));
  for (const auto& [path, text] : {std::pair("thermal/thermal_zone0/temp", "41500\n"),
                                   {"thermal/thermal_zone1/temp", "93000\n"},
                                   {"thermal/thermal_zone2/temp", "255000\n"},
                                   {"thermal/thermal_zone3/temp", "off\n"},
                                   {"power_supply/AC/type", "Mains\n"},
                                   {"power_supply/BAT0/type", "Battery\n"},
                                   {"power_supply/BAT0/capacity", "12\n"},
                                   {"power_supply/BAT0/status", "Discharging\n"},
                                   {"power_supply/mouse/type", "Battery\n"},
                                   {"power_supply/mouse/scope", "Device\n"},
                                   {"power_supply/mouse/capacity", "3\n"},
                                   {"power_supply/mouse/status", "Discharging\n"}})
    sysfs.write(std::string("class/") + path, text);
  EXPECT_EQ(read(), std::pair(std::optional(93.0), std::optional(12.0)));

  tensorglass::Options options = two_calls();
  options.plans = {"float"};
  const Deployed model(options);
  std::string told;
  tensorglass::Session session(model.package,
                               {.note = [&](const std::string& text) { told = text; }},
                               {.policy = Policy{"float"}, .sysfs_path = sysfs.path});
  EXPECT_STREQ(model.check(session).plan, "npu");
  EXPECT_THAT(told, HasSubstr("the host is at 93.0 C"));
  EXPECT_THAT(told, HasSubstr("dB (measured when compiled)"));
  EXPECT_EQ(describe(session.switches().at(0)), told);

  sysfs.write("class/power_supply/BAT0/status", "Charging\n");
  EXPECT_FALSE(read().second);
}

}  // namespace
}  // namespace tg::runtime
