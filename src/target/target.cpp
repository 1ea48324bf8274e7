#include "target/target.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "graph/text.hpp"
#include "target/backend.hpp"
#include "target/constraints.hpp"
#include "target/fields.hpp"
#include "target/firmware.hpp"
#include "target/kernel_costs.hpp"
#include "target/section.hpp"
#include "target/settings.hpp"
#include "target/vendor.hpp"

namespace tg {
namespace {

constexpr int64_t kFormat = 1;
constexpr size_t kMaxTextBytes = 1 << 16;

struct BuiltIn {
  std::string_view name;
  std::string_view text;
};

constexpr BuiltIn kBuiltIns[] = {
#include "built_in_targets.inc"
};

const BuiltIn* find_built_in(std::string_view name) {
  for (const BuiltIn& built_in : kBuiltIns) {
    if (built_in.name == name) return &built_in;
  }
  return nullptr;
}

/// Copies into `table` what only `base` has. Copies carry no line number, which is right for them.
void inherit(toml::table& table, const toml::table& base) {
  for (const auto& [key, node] : base) {
    toml::node* own = table.get(key);
    if (!own) {
      table.insert(key, node);
    } else if (own->is_table() && node.is_table()) {
      inherit(*own->as_table(), *node.as_table());
    }
  }
}

toml::table parse_flattened(std::string_view text) {
  toml::table table = parse_versioned(text, "target file", kFormat, kMaxTextBytes);
  Section top(table, "");
  if (top.has("extends")) {
    const BuiltIn* base = find_built_in(top.choice("extends", built_in_target_names()));
    table.erase("extends");
    inherit(table, parse_flattened(base->text));
  }
  return table;
}

double read_clock(Section& section) { return section.number("clock_mhz", 1, 1e4) * 1e6; }

void read_host(Section section, Target& target) {
  Host& host = target.host;
  host.clock_hz = read_clock(section);
  host.call_cycles = section.number("call_cycles", 0, 1e9);
  host.cache_cycles_per_kib = section.number("cache_cycles_per_kib", 0, 1e6);
  host.operator_cycles = section.number("operator_cycles", 0, 1e9);
  host.integer_macs_per_cycle = section.number("integer_macs_per_cycle", 1e-3, 1e4);
  host.float_macs_per_cycle = section.number("float_macs_per_cycle", 1e-3, 1e4);
  host.cycles_per_element = section.number("cycles_per_element", 1e-3, 1e4);
  host.copied_bytes_per_cycle = section.number("copied_bytes_per_cycle", 1e-3, 1e4);
  if (section.has("memory"))
    host.copies_tensors = section.choice("memory", {"unified", "copied"}) == "copied";
  const std::string runtime =
      section.has("runtime") ? section.choice("runtime", deployment_names()) : "";
  if (!target.vendor) {
    target.deployment = target.npu ? &find_deployment(runtime, *target.npu->backend)
                                   : deployment_without_npu(runtime);
  }
  for (const std::string& name : deployment_names()) {
    if (!section.has(name)) continue;
    const KernelCosts costs = read_kernel_costs(section, name);
    if (name == runtime) host.kernels = std::make_shared<KernelCosts>(costs);
  }
  if (section.has("milliwatts")) host.milliwatts = section.number("milliwatts", 0, 1e6);
  section.finish();
}

void read_without(Section& section, Npu& npu) {
  if (section.has("without")) npu.without = section.texts("without");
  for (const std::string& name : npu.without) {
    const std::vector<std::string> known = short_names(name.substr(0, name.find(' ')));
    if (std::count(known.begin(), known.end(), name) > 0) continue;
    const std::string hint = suggestion(name, known.empty() ? npu_operators(npu) : known);
    section.reject(
        "without",
        fmt::format("names {}, which is no operator{}", quote(name),
                    hint.empty() ? "; write it as `inspect` does, such as \"Pad\" or \"Unary gelu\""
                                 : hint));
  }
}

void read_npu(Section& top, Target& target) {
  Section section = top.section("npu");
  Npu& npu = target.npu.emplace();
  npu.backend = &find_backend(section.choice("instruction_set", backend_names()));
  npu.rates.clock_hz = read_clock(section);
  npu.backend->read(top, section, target);
  read_without(section, npu);
  if (section.has("picojoules_per_mac"))
    npu.picojoules_per_mac = section.number("picojoules_per_mac", 0, 1e3);
  if (section.has("idle_milliwatts"))
    npu.idle_milliwatts = section.number("idle_milliwatts", 0, 1e6);
  section.finish();
  target.firmware = std::make_shared<Firmware>(
      top.has("firmware") ? read_firmware(top.section("firmware")) : Firmware());
}

/// For the targets that users name. One within a package is read whatever it says.
Target checked(Target target) {
  if (const auto why = target.npu ? target.npu->backend->obstacle(target) : std::nullopt)
    bad_input("{}", *why);
  return target;
}

Target read_target(const std::string& name, const toml::table& table) {
  Section top(table, "");
  top.has("format");
  top.has("extends");
  Target target{name};
  if (top.has("description")) target.description = top.text("description");
  if (top.has("vendor")) target.vendor = std::make_shared<Vendor>(read_vendor(top));
  if (top.has("npu")) read_npu(top, target);
  read_host(top.section("host"), target);
  target.numbers = read_numbers(
      top.has("quantisation") ? std::optional(top.section("quantisation")) : std::nullopt,
      target.npu ? &*target.npu : nullptr);
  if (target.npu) target.npu->arithmetic = target.numbers.arithmetic;
  top.finish();
  std::ostringstream flattened;
  flattened << table << '\n';
  target.text = flattened.str();
  return target;
}

}  // namespace

Limits read_limits(Section section, const Limits* widest) {
  Limits limits = widest ? *widest : Limits();
  const auto read = [&](const char* key, int64_t& value, int64_t least, int64_t most) {
    if (!widest || section.has(key)) value = section.integer(key, least, widest ? value : most);
  };
  read("extent", limits.extent, 16, 1 << 16);
  read("stride", limits.stride, 1, 1 << 16);
  read("dilation", limits.dilation, 1, 1 << 16);
  read("kernel_height", limits.kernel_height, 8, 1 << 16);
  read("kernel_area", limits.kernel_area, 64, 1 << 16);
  read("padding", limits.padding, 0, 1 << 16);
  read("padded_average", limits.padded_average, 1, 1 << 16);
  read("weight_sum", limits.weight_sum, 1, INT32_MAX);
  section.finish();
  return limits;
}

std::vector<std::string> built_in_target_names() {
  std::vector<std::string> names;
  for (const BuiltIn& built_in : kBuiltIns) names.emplace_back(built_in.name);
  return names;
}

Target parse_target(const std::string& name, std::string_view text) {
  return read_target(name, parse_flattened(text));
}

Target load_target(const std::string& name_or_path) {
  if (const BuiltIn* built_in = find_built_in(name_or_path)) {
    return parse_target(name_or_path, built_in->text);
  }
  if (name_or_path.find_first_of("./") == std::string::npos) {
    bad_input("there is no target {} (`tensorglass targets` lists them){}", quote(name_or_path),
              suggestion(name_or_path, built_in_target_names()));
  }
  const Bytes text = read_file(name_or_path);
  std::string name = name_or_path.substr(name_or_path.rfind('/') + 1);
  if (name.ends_with(".toml")) name.resize(name.size() - 5);
  return in_context([&] { return printable(name_or_path); },
                    [&] { return checked(parse_target(name, as_text(text))); });
}

std::optional<std::string> find_field(const Target& target, const std::string& field) {
  return find_field(toml::parse(target.text), field);
}

Target with_settings(const Target& target, const std::vector<std::string>& settings) {
  if (settings.empty()) return target;
  const std::string name = fmt::format("{} ({})", target.name, join(settings, ", "));
  return in_context([&] { return printable(name); },
                    [&] {
                      // A copy has no line numbers, which would be those of no file.
                      const toml::table parsed = toml::parse(target.text);
                      toml::table table = parsed;
                      for (const std::string& setting : settings) apply_setting(table, setting);
                      return checked(read_target(name, table));
                    });
}

}  // namespace tg
