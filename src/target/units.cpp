#include "target/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace tg {
namespace {

enum class Quantity : uint8_t { Frequency, Size, Time, Cycles, Bandwidth, Energy, Power };

struct Unit {
  Quantity quantity;
  std::string_view symbol;
  std::string_view in_keys;
  double factor;
};

using enum Quantity;

// Within a quantity, the likeliest mistakes come first. People who write MB of memory mean MiB.
constexpr Unit kUnits[] = {
    {Frequency, "MHz", "mhz", 1e6},
    {Frequency, "Hz", "hz", 1},
    {Frequency, "GHz", "ghz", 1e9},
    {Frequency, "kHz", "khz", 1e3},
    {Bandwidth, "GB/s", "gigabytes_per_second", 1e9},
    {Bandwidth, "B/s", "bytes_per_second", 1},
    {Bandwidth, "MB/s", "megabytes_per_second", 1e6},
    {Size, "B", "bytes", 1},
    {Size, "bytes", "bytes", 1},
    {Size, "KiB", "kib", 0x1p10},
    {Size, "MiB", "mib", 0x1p20},
    {Size, "GiB", "gib", 0x1p30},
    {Size, "KB", "kb", 0x1p10},
    {Size, "MB", "mb", 0x1p20},
    {Size, "GB", "gb", 0x1p30},
    {Size, "K", "k", 0x1p10},
    {Size, "M", "m", 0x1p20},
    {Size, "G", "g", 0x1p30},
    {Time, "ns", "ns", 1e-9},
    {Time, "ps", "ps", 1e-12},
    {Time, "us", "us", 1e-6},
    {Time, "ms", "ms", 1e-3},
    {Time, "s", "s", 1},
    {Cycles, "cycles", "cycles", 1},
    {Energy, "pJ", "picojoules", 1e-12},
    {Energy, "fJ", "femtojoules", 1e-15},
    {Energy, "nJ", "nanojoules", 1e-9},
    {Power, "mW", "milliwatts", 1e-3},
    {Power, "uW", "microwatts", 1e-6},
    {Power, "W", "watts", 1},
};

/// A key with its unit's word left out.
struct Parts {
  const Unit* unit = nullptr;
  std::string rest;
};

Parts parts_of(std::string_view key) {
  const std::string padded = fmt::format("_{}_", key);
  for (const Unit& unit : kUnits) {
    const std::string word = fmt::format("_{}_", unit.in_keys);
    // Energy is the one quantity that comes first, as in picojoules_per_mac.
    if (padded.ends_with(word)) return {&unit, padded.substr(0, padded.size() - word.size())};
    if (unit.quantity == Energy && padded.starts_with(word))
      return {&unit, padded.substr(word.size())};
  }
  return {nullptr, padded.substr(0, padded.size() - 1)};
}

std::optional<double> converted(double value, const Unit* from, const Unit* to) {
  if (!from || !to || from->quantity != to->quantity) return std::nullopt;
  return value * from->factor / to->factor;
}

}  // namespace

std::optional<double> in_unit_of(std::string_view key, std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_not_of(' ', end - text.data()), text.size()));
  if (text.empty()) return value;
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  const auto* unit = std::ranges::find_if(kUnits, [&](const Unit& one) {
    return std::ranges::equal(one.symbol, text, {}, lower, lower);
  });
  return converted(value, unit == std::end(kUnits) ? nullptr : unit, parts_of(key).unit);
}

bool differ_in_unit(std::string_view one, std::string_view other) {
  return one != other && parts_of(one).rest == parts_of(other).rest;
}

std::optional<double> in_unit_of(std::string_view key, std::string_view written, double value) {
  return converted(value, parts_of(written).unit, parts_of(key).unit);
}

std::string unit_hint(std::string_view key, double value, double least, double most) {
  const Unit* own = parts_of(key).unit;
  for (const Unit& unit : kUnits) {
    const std::optional<double> meant = converted(value, &unit, own);
    if (meant && unit.factor != own->factor && *meant >= least && *meant <= most && *meant > 0)
      return fmt::format("; if it is in {}, write {:.12g}", unit.symbol, *meant);
  }
  return "";
}

}  // namespace tg
