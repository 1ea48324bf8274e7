#include "backends/ethos_u/vela_ini.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <set>

#include "backends/ethos_u/ini.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "npu/instruction_set.hpp"
#include "target/target.hpp"

namespace tg {
namespace {

const std::vector<std::string> kAreas = {"Sram", "Dram", "OnChipFlash", "OffChipFlash"};
const std::vector<std::string> kPortNames = {"Axi0", "Axi1"};

/// A section with all that it inherits.
class Settings {
 public:
  Settings(const IniFile& file, const std::string& kind, const std::string& flag,
           std::string name) {
    std::vector<std::string> names;
    for (const auto& [section, values] : file) {
      if (section.starts_with(kind + ".")) names.push_back(section.substr(kind.size() + 1));
    }
    if (names.empty()) bad_input("it has no [{}.NAME] section", kind);
    if (name.empty() && names.size() == 1) name = names[0];
    if (!file.contains(kind + "." + name)) {
      bad_input("{} must be one of: {}{}", flag, printable(join(names, ", ")),
                name.empty() ? "" : suggestion(name, names));
    }
    name_ = name;
    std::set<std::string> seen;
    for (auto section = file.find(kind + "." + name);;) {
      values_.insert(section->second.begin(), section->second.end());
      seen.insert(section->first);
      const auto parent = section->second.find("inherit");
      if (parent == section->second.end()) break;
      const auto& [parent_name, line] = parent->second;
      section = file.find(parent_name);
      if (section == file.end())
        bad_input("line {}: there is no section {} to inherit", line, quote(parent_name));
      if (seen.contains(parent_name))
        bad_input("line {}: {} inherits from itself", line, quote(parent_name));
    }
    if (const auto defaults = file.find("DEFAULT"); defaults != file.end())
      values_.insert(defaults->second.begin(), defaults->second.end());
  }

  const std::string& name() const { return name_; }
  bool has(const std::string& key) const { return values_.contains(lower_case(key)); }

  double number(const std::string& key, double least, double most) const {
    const auto& [text, line] = require(key);
    double value = 0;
    const char* end = text.data() + text.size();
    const auto result = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value);
    if (result.ec != std::errc() || result.ptr != end || !(value >= least && value <= most)) {
      bad_input("line {}: {} is {}, and must be a number from {} to {}", line, key, quote(text),
                least, most);
    }
    return value;
  }

  int64_t count_or(const std::string& key, double most, int64_t fallback) const {
    return has(key) ? std::llround(number(key, 0, most)) : fallback;
  }

  int choice(const std::string& key, const std::vector<std::string>& allowed) const {
    const auto& [text, line] = require(key);
    for (int i = 0; i < std::ssize(allowed); ++i) {
      if (lower_case(allowed[i]) == lower_case(text)) return i;
    }
    bad_input("line {}: {} is {}, which is none of: {}", line, key, quote(text),
              join(allowed, ", "));
  }

  /// A misspelt key would silently leave its default.
  void refuse_near_misses(const std::vector<std::string>& known) const {
    for (const auto& [key, value] : values_) {
      if (std::find(known.begin(), known.end(), key) != known.end()) continue;
      if (const std::string hint = suggestion(key, known); !hint.empty())
        bad_input("line {}: {} is no key of Vela's{}", value.line, quote(key), hint);
    }
  }

 private:
  const IniValue& require(const std::string& key) const {
    if (!has(key)) bad_input("{} does not give {}", quote(name_), key);
    return values_.at(lower_case(key));
  }

  std::string name_;
  std::map<std::string, IniValue> values_;
};

std::vector<std::string> vela_keys() {
  std::vector<std::string> keys = {"inherit",        "core_clock",      "axi0_port",
                                   "axi1_port",      "const_mem_area",  "arena_mem_area",
                                   "cache_mem_area", "arena_cache_size"};
  for (const std::string& area : kAreas) {
    for (const char* figure : {"clock_scale", "ports_used", "burst_length", "read_latency",
                               "write_latency", "max_reads", "max_writes"}) {
      keys.push_back(lower_case(area) + "_" + figure);
    }
  }
  return keys;
}

Target load_accelerator(const std::string& name) {
  std::vector<std::string> cores = built_in_target_names();
  std::erase_if(cores, [](const std::string& core) { return !core.starts_with("ethos-u"); });
  if (std::find(cores.begin(), cores.end(), name) == cores.end())
    bad_input("--accelerator must be one of: {}", join(cores, ", "));
  return load_target(name);
}

constexpr int64_t kU55Product = 0;
constexpr int64_t kU85Product = 2;

/// How many reads, and how many writes, Arm's driver lets one port have in flight.
std::pair<int64_t, int64_t> driver_limits(const Npu& npu, int port) {
  if (npu.product == kU85Product && port == 0) return {12, 16};
  return npu.product == kU55Product ? std::pair(32, 16) : std::pair(64, 32);
}

/// The keys for a memory's rate and bursts. On a U85, Vela takes the clock scale for each of the
/// ports, and the burst length for the longest burst. On the others that is the shortest.
std::string rate_text(const std::string& area, int port, const Settings& system, const Npu& npu) {
  const std::string scale = area + "_clock_scale";
  const Rates& rates = npu.rates;
  const double rate = static_cast<double>(rates.beat_bytes) *
                      (system.has(scale) ? system.number(scale, 1e-4, 16) : 1);
  const int64_t burst = system.count_or(area + "_burst_length", 4096, 0);
  if (npu.product != kU85Product)
    return fmt::format("bytes_per_cycle = {:g}\nburst_bytes = {}\n", rate,
                       std::max<int64_t>(burst, 1));
  const auto power_within = [](int64_t value, int64_t least, int64_t most) {
    return std::bit_floor(static_cast<uint64_t>(std::clamp(value, least, most)));
  };
  const uint32_t configuration = make_instruction_set(npu)->identity().configuration;
  const int64_t built = 1 << (port == 0 ? configuration >> 8 & 3 : configuration >> 10 & 1);
  const int64_t asked = system.count_or(area + "_ports_used", 1024, 1);
  const uint64_t ports = power_within(asked, 1, built);
  return fmt::format(
      "{}ports = {}\nbytes_per_cycle = {:g}\nburst_bytes = {}\nmax_burst_bytes = {}\n",
      asked > static_cast<int64_t>(ports)
          ? fmt::format("# The imported file has {} ports, which this NPU cannot use.\n", asked)
          : "",
      ports, rate * static_cast<double>(ports), rates.beat_bytes,
      power_within(burst > 0 ? burst : rates.max_burst_bytes, rates.beat_bytes,
                   rates.max_burst_bytes));
}

/// Absent figures are Vela's defaults. With no limit on transactions, the driver's holds.
std::string memory_text(const std::string& name, const std::string& area, int port,
                        const Settings& system, const Npu& npu, const std::string& size) {
  const auto in_flight = [&](const char* key, int64_t limit) {
    const int64_t given = system.count_or(area + key, 1024, 0);
    return given > 0 ? std::min(given, limit) : limit;
  };
  const auto [most_reads, most_writes] = driver_limits(npu, port);
  return fmt::format(
      "\n[memory.{}]\nsize_bytes = {}\nexternal = {}\nport = {}\n{}"
      "read_latency_cycles = {}\nwrite_latency_cycles = {}\n"
      "reads_in_flight = {}\nwrites_in_flight = {}\npause_cycles = 0\n",
      name, size, area == "Dram" || area == "OffChipFlash", port,
      rate_text(area, port, system, npu), system.count_or(area + "_read_latency", 1e5, 0),
      system.count_or(area + "_write_latency", 1e5, 0), in_flight("_max_reads", most_reads),
      in_flight("_max_writes", most_writes));
}

std::string memories_text(const Settings& system, const Settings& mode, const Npu& npu) {
  const std::array areas = {kAreas[system.choice("axi0_port", kAreas)],
                            kAreas[system.choice("axi1_port", kAreas)]};
  const int constants = mode.choice("const_mem_area", kPortNames);
  const int arena = mode.choice("arena_mem_area", kPortNames);
  const int cache = mode.choice("cache_mem_area", kPortNames);
  if (areas[arena].ends_with("Flash") || areas[cache].ends_with("Flash"))
    bad_input("{} puts the arena or the cache in flash, which cannot be written",
              quote(mode.name()));
  if (npu.product == kU55Product && std::max(arena, cache) == 1)
    bad_input("{} puts the arena or the cache on Axi1, through which an Ethos-U55 only reads",
              quote(mode.name()));
  const auto name = [&](int port) {
    return lower_case(areas[port]) + (areas[0] == areas[1] ? std::to_string(port) : "");
  };
  // A dedicated cache needs a size, and has Vela's usual one unless the mode gives another.
  const int64_t size = mode.count_or("arena_cache_size", 0x1p40, cache == arena ? 0 : 384 << 10);
  const std::string unlimited = "\"unlimited\"";
  std::string text;
  for (const int port : std::set{constants, arena, cache}) {
    text += memory_text(name(port), areas[port], port, system, npu,
                        port == cache && size > 0 ? std::to_string(size) : unlimited);
  }
  std::string constants_name = name(constants);
  if (constants == arena && arena == cache && areas[arena] == "Sram") {
    // As Vela and the driver have it, such constants come through the other port. A U85 reaches
    // all SRAM through its SRAM ports.
    constants_name = "constant_sram";
    text += memory_text(constants_name, "Sram", npu.product == kU85Product ? arena : 1 - arena,
                        system, npu, unlimited);
  }
  return text +
         fmt::format("\n[placement]\nconstants = \"{}\"\narena = \"{}\"\nfast_scratch = \"{}\"\n",
                     constants_name, name(arena), name(cache));
}

/// Safe inside a TOML string.
std::string plain(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; },
      '_');
  return name;
}

}  // namespace

std::string target_from_vela_ini(std::string_view text, const std::string& accelerator,
                                 const std::string& system_config, const std::string& memory_mode) {
  const Target core = load_accelerator(accelerator);
  const IniFile file = parse_ini(text);
  const Settings system(file, "System_Config", "--system-config", system_config);
  const Settings mode(file, "Memory_Mode", "--memory-mode", memory_mode);
  system.refuse_near_misses(vela_keys());
  mode.refuse_near_misses(vela_keys());
  return fmt::format(
      "format = 1\nextends = \"{0}\"\ndescription = \"{0}, {1}, {2}\"\n\n[npu]\nclock_mhz = "
      "{3:g}\n{4}"
      "\n# Assumed: Vela's files say nothing of the processor.\n[host]\nclock_mhz = {3:g}\n",
      accelerator, plain(system.name()), plain(mode.name()),
      system.number("core_clock", 1e6, 1e10) / 1e6, memories_text(system, mode, *core.npu));
}

}  // namespace tg
