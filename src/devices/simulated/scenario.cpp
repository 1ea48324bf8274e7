#include "devices/simulated/scenario.hpp"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "target/section.hpp"

namespace tg::runtime {
namespace {

using tensorglass::Policy;

constexpr int64_t kFormat = 1;
constexpr int64_t kMostBytes = 1 << 18;
constexpr double kLongestMs = 24 * 3600e3;
constexpr size_t kMostClients = 16;
constexpr int kMostInFlight = 16;
constexpr int kRampSteps = 64;

/// Sets `value` if the key is there.
void read_time(Section& section, const char* key, Nanoseconds& value) {
  if (section.has(key)) value = from_ms(section.number(key, 0, kLongestMs));
}

/// The tables that [[key]] makes.
std::vector<Section> sections(Section& top, const std::string& key) {
  std::vector<Section> found;
  if (!top.has(key)) return found;
  const toml::array* tables = top.table().get(key)->as_array();
  if (!tables || !tables->is_array_of_tables())
    top.reject(key, fmt::format("must be tables, each under [[{}]]", key));
  for (const toml::node& table : *tables) found.emplace_back(*table.as_table(), key + ".");
  return found;
}

Policy read_policy(Section section) {
  Policy policy;
  if (section.has("preferred")) policy.preferred = section.text("preferred");
  section.take_number("latency_budget_ms", policy.latency_budget_ms, 1e-6, kLongestMs);
  section.take_number("latency_margin", policy.latency_margin, 0, 0.9);
  section.take_number("hot_celsius", policy.hot_celsius, 0, 200);
  section.take_number("celsius_margin", policy.celsius_margin, 0, 100);
  section.take_number("low_battery_percent", policy.low_battery_percent, 0, 100);
  section.take_number("battery_margin", policy.battery_margin, 0, 100);
  section.take_number("busy_share", policy.busy_share, 0, 1);
  section.take_number("busy_margin", policy.busy_margin, 0, 1);
  section.take_integer("dwell", policy.dwell, 0, Scenario::kMostInferences);
  section.finish();
  return policy;
}

Scenario::Client read_client(Section section, size_t index, const std::string& folder) {
  Scenario::Client client{index == 0 ? "main" : fmt::format("client {}", index + 1)};
  if (section.has("name")) client.name = section.text("name");
  for (const auto& [key, path] : {std::pair("model", &client.model), {"input", &client.input}}) {
    if (section.has(key)) *path = std::filesystem::path(folder) / section.text(key);
  }
  section.take_integer("inferences", client.inferences, 1, Scenario::kMostInferences);
  read_time(section, "start_ms", client.start);
  read_time(section, "period_ms", client.period);
  if (to_ms(client.period) * static_cast<double>(client.inferences.value_or(1)) > kLongestMs)
    section.reject("period_ms", "makes the scenario last more than a day");
  section.take_number("deadline_ms", client.deadline_ms, 1e-3, kLongestMs);
  section.take_integer("in_flight", client.in_flight, 1, kMostInFlight);
  if (section.has("changes_shape")) client.changes_shape = section.boolean("changes_shape");
  section.take_integer("priority", client.claim.priority, 0, tensorglass::Claim::kHighestPriority);
  section.take_number("reserved_share", client.claim.reserved_share, 0, 0.9);
  if (section.has("policy")) client.policy = read_policy(section.section("policy"));
  section.finish();
  return client;
}

void read_clients(Section& top, const std::string& folder, Scenario& scenario) {
  std::vector<Scenario::Client>& clients = scenario.clients;
  const std::optional<int64_t> usual = clients[0].inferences;
  clients.clear();
  for (Section& section : sections(top, "client")) {
    if (clients.size() == kMostClients)
      top.reject("client", fmt::format("may be given {} times at most", kMostClients));
    Scenario::Client client = read_client(section, clients.size(), folder);
    if (std::ranges::count(clients, client.name, &Scenario::Client::name) > 0)
      section.reject("name", "is that of an earlier client");
    clients.push_back(std::move(client));
  }
  if (clients.empty()) clients.emplace_back();
  const auto has_count = [](const Scenario::Client& one) { return one.inferences.has_value(); };
  if (scenario.duration == kNever && std::ranges::none_of(clients, has_count))
    clients[0].inferences = std::min(*usual, from_ms(kLongestMs) / (clients[0].period + 1) + 1);
  int64_t total = 0;
  for (const Scenario::Client& client : clients) total += client.inferences.value_or(0);
  if (total > Scenario::kMostInferences)
    bad_input("its clients have {} inferences, and {} is the most", total,
              Scenario::kMostInferences);
}

std::array<double, sim::kFaultKinds> read_rates(Section section) {
  std::array<double, sim::kFaultKinds> rates{};
  double any = 0;
  section.take_number("any", any, 0, 1);
  for (size_t i = 0; i < rates.size(); ++i) {
    section.take_number(sim::kFaultNames[i], rates[i], 0, 1);
    rates[i] += any / sim::kFaultKinds;
  }
  section.finish();
  if (std::accumulate(rates.begin(), rates.end(), 0.0) > 1 + 1e-9)
    section.reject(section.keys().back(), "brings the chances of faults to more than 1");
  return rates;
}

/// What both the top of the file and an event may set.
Scenario::Change read_world(Section& section) {
  Scenario::Change change;
  section.take_number("ambient_celsius", change.ambient_celsius, -60, 200);
  section.take_number("battery_percent", change.battery_percent, 0, 100);
  section.take_number("bus_traffic", change.bus_traffic, 0, 0.95);
  if (section.has("faults")) change.fault_rates = read_rates(section.section("faults"));
  return change;
}

/// Appends `change`, which takes `duration` to move each number from where it is in `world`.
void add_ramp(Scenario::Change change, Nanoseconds duration, Scenario::Change& world,
              std::vector<Scenario::Change>& changes) {
  using Change = Scenario::Change;
  constexpr std::optional<double> Change::* kNumbers[] = {
      &Change::ambient_celsius, &Change::battery_percent, &Change::bus_traffic};
  const Change goal = change;
  for (int step = duration > 0 ? 0 : kRampSteps; step <= kRampSteps; ++step) {
    change.at = goal.at + duration * step / kRampSteps;
    for (const auto number : kNumbers) {
      if (goal.*number)
        change.*number =
            std::lerp(*(world.*number), *(goal.*number), double{1} * step / kRampSteps);
    }
    changes.push_back(std::exchange(change, {}));
  }
  for (const auto number : kNumbers) {
    if (goal.*number) world.*number = goal.*number;
  }
}

void read_events(Section& top, Scenario& scenario) {
  Scenario::Change world{0, scenario.ambient_celsius, 100, 0};
  add_ramp(read_world(top), 0, world, scenario.changes);
  scenario.ambient_celsius = *world.ambient_celsius;
  Firmware firmware = scenario.firmware;
  std::vector<std::pair<Nanoseconds, Section>> events;
  for (Section& section : sections(top, "event"))
    events.emplace_back(from_ms(section.number("at_ms", 0, kLongestMs)), section);
  std::vector<size_t> order(events.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return events[i].first; });
  for (const size_t index : order) {
    auto& [at, section] = events[index];
    Scenario::Change change = read_world(section);
    change.at = at;
    if (section.has("fault")) {
      const std::vector<std::string> names(std::begin(sim::kFaultNames),
                                           std::end(sim::kFaultNames));
      change.fault = static_cast<sim::Fault>(
          std::ranges::find(names, section.choice("fault", names)) - names.begin());
    }
    if (section.has("firmware"))
      change.firmware = firmware = read_firmware(section.section("firmware"), firmware);
    Nanoseconds duration = 0;
    read_time(section, "over_ms", duration);
    section.finish();
    add_ramp(change, duration, world, scenario.changes);
  }
  std::ranges::stable_sort(scenario.changes, {}, &Scenario::Change::at);
}

void read_driver(Section section, Scenario& scenario) {
  tensorglass::DriverOptions& driver = scenario.driver;
  section.take_integer("retries", driver.retries, 0, 100);
  section.take_number("aging_ms", driver.aging_ms, 0, kLongestMs);
  for (const auto& [key, is_on] : {std::pair("follows_watchdog", &driver.follows_watchdog),
                                   {"follows_clock", &driver.follows_clock},
                                   {"recovers", &driver.recovers},
                                   {"isolates", &driver.isolates},
                                   {"falls_back", &scenario.falls_back}}) {
    if (section.has(key)) *is_on = section.boolean(key);
  }
  section.finish();
}

}  // namespace

Scenario parse_scenario(std::string_view text, const Firmware& firmware,
                        const std::string& folder) {
  const toml::table table = parse_versioned(text, "scenario", kFormat, kMostBytes);
  Section top(table, "");
  top.has("format");
  Scenario scenario{.firmware = firmware};
  if (top.has("description")) scenario.description = top.text("description");
  if (top.has("seed")) scenario.seed = top.integer("seed", 0, INT64_MAX);
  read_time(top, "duration_ms", scenario.duration);
  if (top.has("firmware")) scenario.firmware = read_firmware(top.section("firmware"), firmware);
  if (top.has("driver")) read_driver(top.section("driver"), scenario);
  read_clients(top, folder, scenario);
  read_events(top, scenario);
  top.finish();
  return scenario;
}

Scenario load_scenario(const std::string& path, const Firmware& firmware) {
  const Bytes text = read_file(path);
  return in_context([&] { return printable(path); },
                    [&] {
                      return parse_scenario(as_text(text), firmware,
                                            std::filesystem::path(path).parent_path());
                    });
}

}  // namespace tg::runtime
