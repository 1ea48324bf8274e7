#include "profile/remedies.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "target/fields.hpp"

namespace tg::profile {
namespace {

constexpr double kLeastGain = 0.01;
constexpr double kLeastShareToCompile = 0.1;

/// A change that may cure some causes.
struct Trial {
  std::vector<std::string_view> causes;
  std::string action;
  std::vector<std::string> settings;  ///< Changes to the target.
  /// If these options are set, the model is compiled again. Otherwise the same programs are timed
  /// again.
  std::optional<compiler::Options> planning;
};

void add_memory_trials(const Profile& profile, std::optional<int64_t> sram_cap,
                       std::vector<Trial>& trials) {
  const Target& target = profile.target();
  const auto add = [&](std::string_view cause, std::string_view what, const std::string& field,
                       const std::string& value) {
    const std::string setting = field + "=" + value;
    if (find_field(target, field))
      trials.push_back({{cause}, fmt::format("{} (`--set {}`)", what, setting), {setting}});
  };
  const int64_t stored = profile.memory.constants + profile.memory.commands;
  if (target.constants.name != target.sram().name &&
      profile.memory.sram + stored <= sram_cap.value_or(INT64_MAX)) {
    add("waiting_for_weights",
        fmt::format("Keeping the {} of constants in SRAM", size_text(stored)),
        "placement.constants", target.sram().name);
  }
  for (const auto& [cause, memory] :
       {std::pair("waiting_for_weights", &target.constants), {"transfer_bound", &target.arena}}) {
    const std::string what = "Twice the bandwidth of " + memory->name;
    const std::string table = "memory." + memory->name;
    const double rate = 2 * memory->bytes_per_cycle;
    // A target file states a bandwidth in one of these two ways.
    add(cause, what, table + ".bytes_per_cycle", fmt::format("{:g}", rate));
    add(cause, what, table + ".gigabytes_per_second",
        fmt::format("{:g}", rate * target.clock_hz() / 1e9));
  }
}

/// Lifts what limits the plan's SRAM. It gives nothing if the plan is far from any limit.
std::optional<Trial> with_more_sram(const Profile& profile, compiler::Options options) {
  const Memory& sram = profile.target().sram();
  const std::optional<int64_t> cap = profile.target().sram_cap(options.sram_bytes);
  Trial trial{{"waiting_for_weights", "transfer_bound", "bank_conflicts", "short_bursts"}};
  if (options.least_memory) {
    options.least_memory = false;
    trial.action = "Leaving out `--optimize memory`";
  } else if (options.arena_bytes && 2 * profile.memory.arena > *options.arena_bytes) {
    trial.action = fmt::format("Twice the arena (`--arena {}`)", *options.arena_bytes *= 2);
  } else if (!cap || 2 * profile.memory.sram <= *cap) {
    return std::nullopt;
  } else if (sram.banks > 0 && !options.sram_bytes) {
    trial.settings = {fmt::format("memory.{}.size_bytes={}", sram.name, 2 * *cap)};
    trial.action = fmt::format("Twice the SRAM (`--set {}`)", trial.settings[0]);
  } else {
    options.sram_bytes = profile.target().sram_cap(2 * *cap);
    trial.action = fmt::format("More SRAM (`--sram {}`)", options.sram_bytes.value());
  }
  trial.planning = std::move(options);
  return trial;
}

void add_option_trials(const Profile& profile, const compiler::Options& given,
                       std::vector<Trial>& trials) {
  if (std::optional<Trial> trial = with_more_sram(profile, given))
    trials.push_back(std::move(*trial));
  if (compiler::Options options = given; !options.pins.on_cpu.empty()) {
    options.pins.on_cpu.clear();
    trials.push_back({{"cpu_fallback", "hand_overs"}, "Leaving out `--on-cpu`", {}, options});
  }
  if (compiler::Options options = given; options.units.split != compiler::Split::Auto) {
    options.units.split = compiler::Split::Auto;
    trials.push_back({{"idle_cores"}, "`--split auto`", {}, options});
  }
}

/// A change that the target or the compiler refuses gains nothing.
double gain_of(const Trial& trial, const Profile& profile, const Graph& graph,
               pipeline::CompileOptions options) try {
  Package changed{profile.package.graph, with_settings(profile.target(), trial.settings)};
  if (trial.planning) {
    options.planning = *trial.planning;
    compiler::ConstantPool constants;
    changed = pipeline::compile_with_on_cpu(graph, {}, changed.target, options, constants).package;
  }
  return 1 - ratio(Profile("", changed, Checks::BoundsOnly).cycles, profile.cycles);
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Internal) throw;
  return 0;
}

}  // namespace

std::vector<Finding> try_remedies(const Profile& profile, const pipeline::Build& build,
                                  const std::optional<pipeline::CompileOptions>& options) {
  std::vector<Finding> findings = find_findings(profile);
  if (!profile.model) return findings;
  const pipeline::CompileOptions given = options.value_or(pipeline::CompileOptions());
  std::vector<Trial> trials;
  if (options && build.compiled) add_option_trials(profile, given.planning, trials);
  add_memory_trials(profile, profile.target().sram_cap(given.planning.sram_bytes), trials);
  for (const Trial& trial : trials) {
    const auto cause = std::ranges::find_if(findings, [&](const Finding& finding) {
      return !finding.is_symptom && std::ranges::count(trial.causes, finding.id) > 0;
    });
    if (cause == findings.end() ||
        (trial.planning && cause->cycles < kLeastShareToCompile * profile.cycles))
      continue;
    if (const double gain = gain_of(trial, profile, build.model.graph, given); gain >= kLeastGain)
      cause->remedies.push_back({trial.action, gain});
  }
  return findings;
}

}  // namespace tg::profile
