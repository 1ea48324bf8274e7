#include "runtime/host_sensors.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>

namespace tg::runtime {
namespace {

namespace fs = std::filesystem;

/// The start of a sysfs attribute. It is empty if it cannot be read, as with a sensor that is off.
class Attribute {
 public:
  explicit Attribute(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return;
    size_ = std::max<ssize_t>(::read(file, text_, sizeof text_), 0);
    close(file);
  }

  bool starts_with(std::string_view word) const {
    return std::string_view(text_, size_).starts_with(word);
  }
  std::optional<double> number() const {
    int64_t value = 0;
    const bool is_one = std::from_chars(text_, text_ + size_, value).ec == std::errc();
    return is_one ? std::optional(static_cast<double>(value)) : std::nullopt;
  }

 private:
  char text_[32] = {};
  size_t size_ = 0;
};

std::vector<fs::path> entries(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error))
    paths.push_back(at->path());
  return paths;
}

}  // namespace

HostSensors::HostSensors(const std::string& sysfs, std::chrono::milliseconds period)
    : period_(period) {
  for (const fs::path& zone : entries(sysfs + "/class/thermal")) {
    if (zone.filename().string().starts_with("thermal_zone")) zones_.push_back(zone / "temp");
  }
  for (const fs::path& supply : entries(sysfs + "/class/power_supply")) {
    // A battery whose scope is a device is that of a mouse or a pen.
    if (Attribute(supply / "type").starts_with("Battery") &&
        !Attribute(supply / "scope").starts_with("Device"))
      batteries_.push_back({supply / "capacity", supply / "status"});
  }
}

void HostSensors::read(Conditions& conditions) {
  // Sensors that are absent report such numbers as 255 or -273.
  constexpr double kColdest = -60;
  constexpr double kHottest = 200;
  const auto now = std::chrono::steady_clock::now();
  if (!read_at_ || now - *read_at_ >= period_) {
    read_at_ = now;
    celsius_ = percent_ = std::nullopt;
    for (const std::string& zone : zones_) {
      const double celsius = Attribute(zone).number().value_or(INFINITY) / 1e3;
      if (celsius > kColdest && celsius < kHottest)
        celsius_ = std::max(celsius, celsius_.value_or(celsius));
    }
    for (const auto& [capacity, status] : batteries_) {
      const std::optional<double> percent = Attribute(capacity).number();
      if (percent && Attribute(status).starts_with("Discharging"))
        percent_ = std::min(*percent, percent_.value_or(*percent));
    }
  }
  conditions.host_celsius = celsius_;
  conditions.battery_percent = percent_;
}

}  // namespace tg::runtime
