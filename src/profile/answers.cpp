#include "profile/answers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/words.hpp"

namespace tg::profile {
namespace {

using enum Answer::Status;
using quant::QuantisationSummary;

constexpr double kNearlyFull = 0.9;
/// An output's SQNR is doubtful under kDoubtfulDb, and poor under kPoorDb.
constexpr double kDoubtfulDb = 20;
constexpr double kPoorDb = 15;
/// A metric's loss is doubtful over kDoubtfulDrop points, and poor over kPoorDrop.
constexpr double kDoubtfulDrop = 1;
constexpr double kPoorDrop = 5;
constexpr size_t kNamedNodes = 3;

const Answer kFit{"fit", "Does it fit?"};
const Answer kSpeed{"speed", "How fast is it?"};
const Answer kAccuracy{"accuracy", "What accuracy was lost?"};
const Answer kFallback{"fallback", "What fell back to the CPU?"};

Answer answer(Answer to, Answer::Status status, std::string headline, std::string detail,
              std::string_view basis = {}, std::vector<int> nodes = {}) {
  return {to.id, to.question,     status, std::move(headline), std::move(detail),
          basis, std::move(nodes)};
}

std::string figure(double value) {
  return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string share_text(double share) {
  return share > 0 && share < 0.005 ? "under 1%" : percent(share);
}

/// Judges by the metric's score where there is one, and else by the SQNR.
Answer::Status status_of(double sqnr_db, const auto& score) {
  if (!score) return sqnr_db < kPoorDb ? Bad : sqnr_db < kDoubtfulDb ? Warning : Good;
  const double drop = score->before - score->after;
  return drop > kPoorDrop ? Bad : drop > kDoubtfulDrop ? Warning : Good;
}

std::string error_text(double sqnr_db) {
  if (sqnr_db > 100) return "Outputs off by under 0.001%";
  return fmt::format("Outputs off by {}%", figure(100 * std::pow(10, -sqnr_db / 20)));
}

/// What a layer, or a whole model, spends most of its time on.
std::string activity(std::string_view bound) {
  static const std::map<std::string_view, const char*> kPhrases = {
      {"mac_array", "multiplying"},
      {"output_unit", "scaling and adding in the output unit"},
      {"weight_decoder", "decoding weights"},
      {"weight_reads", "waiting for weights"},
      {"input_reads", "waiting for inputs"},
      {"output_writes", "writing results"},
      {"transfer", "waiting for the DMA"},
      {"cpu", "running layers on the CPU"},
      {"hand_over", "starting the NPU"}};
  return kPhrases.contains(bound) ? kPhrases.at(bound) : "bound by " + words(bound);
}

class Answerer {
 public:
  Answerer(const Subject& subject, const Network& network, const ErrorsByNode& errors)
      : of_(subject), summary_(subject.summary), network_(network), errors_(errors) {}

  FirstScreen all() && {
    screen_.answers = {fit(), speed(), accuracy(), fallback()};
    add_findings();
    if (summary_.vendor && !summary_.vendor->next_command.empty())
      step("Give the file to the vendor's toolchain", "`" + summary_.vendor->next_command + "`");
    if (summary_.npu_calls > 0 && !summary_.vendor) {
      step("Before you ship it",
           "`tensorglass qualify` holds memory, bandwidth, timing and faults against limits.");
    }
    if (!of_.target.has_accelerator())
      step("Try it on an NPU", "Give `--target`; `tensorglass targets` lists them.");
    return std::move(screen_);
  }

 private:
  void step(std::string what, std::string advice, std::vector<int> nodes = {}) {
    std::erase(nodes, Network::kNone);
    screen_.steps.push_back({std::move(what), std::move(advice), std::move(nodes)});
  }

  Answer fit() {
    if (!of_.misfit.empty()) {
      step("It does not compile for this target", of_.misfit);
      return answer(kFit, Bad, "No", of_.misfit);
    }
    if (summary_.vendor) {
      const bool is_refused = summary_.vendor->forecast.is_refused;
      return answer(kFit, is_refused ? Bad : Plain, is_refused ? "No" : "Likely",
                    is_refused
                        ? "This toolchain does not fall back, and is expected to refuse it."
                        : "The vendor's toolchain is expected to take it, and plans the memory.",
                    "estimated");
    }
    if (!summary_.memory)
      return answer(kFit, Plain, "No plan", "Memory is planned only for a target with an NPU.");
    return fit_in_memory(*summary_.memory);
  }

  Answer fit_in_memory(const MemoryUse& use) {
    const int64_t stored = use.file.value_or(use.constants + use.commands);
    const auto share = [](int64_t bytes, std::optional<int64_t> room) {
      return room ? static_cast<double>(bytes) / std::max(static_cast<double>(*room), 1.0) : 0;
    };
    const auto part = [&](int64_t bytes, std::optional<int64_t> room, const std::string& memory) {
      return room ? fmt::format("{} of the {} in {} ({})", size_text(bytes), size_text(*room),
                                memory, share_text(share(bytes, room)))
                  : fmt::format("{} in {}", size_text(bytes), memory);
    };
    std::string detail = "It takes " + part(use.sram, of_.sram_bytes, "SRAM");
    if (of_.target.fast_scratch) {
      detail += " and " + part(use.arena + use.interpreter_estimate, of_.target.arena.size_bytes,
                               of_.target.arena.name);
    }
    if (use.interpreter_estimate > 0)
      detail +=
          fmt::format(", of which {} takes {}{}", summary_.deployment.interpreter,
                      summary_.deployment.interpreter_hedge, size_text(use.interpreter_estimate));
    detail += fmt::format(". Weights and commands take {}.",
                          part(stored, of_.flash_bytes, of_.target.constants.name));
    if (const auto& fast = of_.target.fast_constants;
        fast && fast->name != of_.target.constants.name) {
      detail += fmt::format(" A copy of the weights that matter most takes {}.",
                            part(use.fast_constants, fast->size_bytes, fast->name));
    }
    if (!of_.sram_bytes) {
      return answer(kFit, share(stored, of_.flash_bytes) > 1 ? Bad : Plain,
                    fmt::format("Needs {} of SRAM", size_text(use.sram)),
                    detail +
                        " The target states no size for its SRAM; `--sram` sets one, and a plan "
                        "can often do with much less.");
    }
    if (std::max(share(use.sram, of_.sram_bytes), share(stored, of_.flash_bytes)) > 1) {
      step("It is larger than this target's memory", "Compile the source model for this target.");
      return answer(kFit, Bad, "No", detail);
    }
    const bool is_tight = of_.target.sram().shared && share(use.sram, of_.sram_bytes) > kNearlyFull;
    if (is_tight) {
      step("Little SRAM is left for anything else",
           "A lower `--sram`, or `--optimize memory`, trades speed for room.");
    }
    return answer(kFit, is_tight ? Warning : Good,
                  fmt::format("Yes: {} of SRAM", share_text(share(use.sram, of_.sram_bytes))),
                  detail);
  }

  Answer speed() const {
    if (summary_.vendor && summary_.vendor->forecast.time) {
      return answer(kSpeed, Plain,
                    figure(summary_.vendor->forecast.time->seconds() * 1e3) + " ms or more",
                    "From the chip's published peak rates. Real chips are slower.", "estimated");
    }
    if (!of_.profile) return answer(kSpeed, Plain, "Not known", "There is no program to time.");
    const Profile& made = *of_.profile;
    std::string detail = fmt::format("{} inferences a second at {} MHz.", figure(made.per_second()),
                                     figure(of_.target.clock_hz() / 1e6));
    if (!made.calls.empty()) {
      detail += fmt::format(" The NPU is mostly {}, and reaches {} of its peak.",
                            activity(made.npu.bound()), share_text(made.npu.utilisation()));
    }
    return answer(kSpeed, Plain, figure(made.milliseconds(made.cycles)) + " ms", detail,
                  made.calls.empty() ? "estimated" : "simulated");
  }

  /// Finds the layer at which the SQNR falls the most.
  int steepest_fall() const {
    constexpr double kOrdinaryDb = 35;
    int found = Network::kNone;
    double most = 0;
    std::vector<double> levels;
    for (int node = 0; node < std::ssize(errors_); ++node) {
      double before = kOrdinaryDb;
      for (const int input : network_.entries()[node].inputs)
        before = std::min(before, levels[input]);
      levels.push_back(errors_[node] ? errors_[node]->sqnr_db : before);
      if (before - levels[node] > most) most = before - levels[node], found = node;
    }
    return found;
  }

  Answer accuracy() {
    const std::optional<QuantisationSummary>& done = summary_.quantisation;
    std::optional<double> sqnr_db = of_.fidelity.sqnr_db;
    std::string samples = of_.fidelity.judged_on;
    if (of_.diagnosis && !of_.diagnosis->outputs_db.empty()) {
      sqnr_db = std::ranges::min(of_.diagnosis->outputs_db, {}, [](auto& one) {
                  return one.second;
                }).second;
      samples = fmt::format("{} {}", of_.diagnosis->samples, of_.diagnosed_on);
    } else if (!of_.source) {
      return answer(kAccuracy, Plain, "Not known",
                    "The file came compiled. The report of its source model has this.");
    } else if (!of_.fidelity.is_known) {
      step("Its accuracy has not been measured", "Give typical inputs with `--calib`.");
      return answer(kAccuracy, Plain, "Not measured", "The model was changed without samples.");
    } else if (!sqnr_db) {
      return answer(kAccuracy, Good, "None here",
                    "The model keeps the types and scales that it came with. What an earlier tool "
                    "lost is not counted.");
    }
    const auto score = done ? done->score : std::nullopt;
    Answer result = answer(kAccuracy, status_of(*sqnr_db, score), error_text(*sqnr_db),
                           fmt::format("That is the worst output's distance from the model's own "
                                       "results ({:.1f} dB SQNR), on {}.",
                                       *sqnr_db, samples),
                           summary_.vendor ? "estimated" : "simulated");
    if (score) {
      result.detail = fmt::format("{}. {}", result.headline, result.detail);
      result.headline =
          fmt::format("{} from {:.1f} to {:.1f}", score->metric, score->before, score->after);
    }
    if (of_.diagnosis) add_remedies(result);
    if (!of_.diagnosis && result.status != Good && done && done->keeps_numbers) {
      step("The target's results are far from the model's own",
           fmt::format("It is changed by {}. Judge that with `--validate` and `--labels`, or give "
                       "the float model with `--calib`.",
                       join(done->changed_by, " and by ")));
    } else if (!of_.diagnosis && result.status != Good) {
      if (steepest_fall() != Network::kNone) result.nodes = {steepest_fall()};
      step("Quantising costs much accuracy",
           "`tensorglass diagnose` finds the cause and tries remedies; `--min-sqnr 25` gives finer "
           "types to the layers that need them.",
           result.nodes);
      if (!result.nodes.empty()) screen_.steps.back().detail = "The error grows most at:";
    }
    return result;
  }

  void add_remedies(Answer& result) {
    constexpr double kWorthwhileDb = 1;
    const auto add = [&](const std::string& what, const std::vector<quant::Remedy>& remedies,
                         const std::vector<int>& nodes) {
      if (remedies.empty()) return;
      const quant::Remedy best = std::ranges::max(remedies, {}, &quant::Remedy::gain_db);
      if (best.gain_db >= kWorthwhileDb)
        step(what, fmt::format("For {:+.1f} dB, {}: `{}`", best.gain_db, best.action, best.how),
             nodes);
    };
    for (const auto& [layer, remedies] : of_.diagnosis->culprits) {
      const int node = network_.named(layer.name);
      if (result.nodes.empty() && node != Network::kNone) result.nodes = {node};
      add(fmt::format("One layer makes {} of the noise ({})", share_text(layer.share),
                      word_for(layer.cause)),
          remedies, {node});
    }
    add("Change the whole model's quantisation", of_.diagnosis->remedies, {});
    if (of_.diagnosis->needs_retraining) {
      step("Nothing in the target's integers gains 3 dB",
           "Short of floats or more samples, only quantisation-aware retraining will help.");
    }
  }

  Answer fallback() const {
    if (!of_.target.has_accelerator() || !of_.misfit.empty())
      return answer(kFallback, Plain, "No NPU in use", "Every layer is shown as the CPU runs it.");
    const std::vector<Network::Entry>& entries = network_.entries();
    std::vector<int> nodes;
    int64_t on_npu = 0;
    for (int node = 0; node < std::ssize(entries); ++node) {
      if (entries[node].row.device == "cpu") nodes.push_back(node);
      on_npu += entries[node].row.device == "npu" ? 1 : 0;
    }
    // Layers are counted as in the terminal's table, where one may have become several.
    const int64_t on_cpu = summary_.count_on("cpu");
    if (of_.source) on_npu = summary_.count_on("npu");
    const std::string_view basis = summary_.vendor ? "estimated" : "";
    if (nodes.empty()) {
      return answer(kFallback, Good, "Nothing",
                    fmt::format("The NPU runs {}, and the CPU none.", count_text(on_npu, "layer")),
                    basis);
    }
    const std::string headline =
        fmt::format("{} of {}", on_cpu, count_text(on_npu + on_cpu, "layer"));
    const double share =
        of_.profile ? ratio(of_.profile->cycles_on(Processor::Cpu), of_.profile->cycles) : 0;
    std::ranges::stable_sort(nodes, std::greater<>(),
                             [&](int node) { return entries[node].cost.cycles; });
    nodes.resize(std::min(nodes.size(), kNamedNodes));
    return answer(
        kFallback, share > 0.5 || on_npu == 0 ? Bad : Warning, headline,
        of_.profile ? fmt::format("The CPU's part of the time is {}.", share_text(share)) : "",
        "estimated", nodes);
  }

  /// Causes that have a remedy with a known gain come first.
  void add_findings() {
    std::vector<Finding> findings = of_.findings;
    std::ranges::stable_partition(findings,
                                  [](const Finding& one) { return !one.remedies.empty(); });
    for (const Finding& finding : findings) {
      if (finding.is_symptom) continue;
      std::vector<int> nodes;
      for (const int layer : finding.layers) {
        if (std::ranges::count(nodes, network_.of_layer(layer)) == 0)
          nodes.push_back(network_.of_layer(layer));
      }
      std::vector<std::string> tried;
      for (const SpeedRemedy& remedy : finding.remedies) tried.push_back(remedy_text(remedy));
      step(fmt::format("{}, which costs {} of the time", finding.what,
                       share_text(ratio(finding.cycles, of_.profile->cycles))),
           join(tried, " "), nodes);
      screen_.steps.back().detail = fmt::format("Not tried: {}", finding.advice);
    }
  }

  const Subject& of_;
  const Summary& summary_;
  const Network& network_;
  const ErrorsByNode& errors_;
  FirstScreen screen_;
};

}  // namespace

FirstScreen first_screen(const Subject& subject, const Network& network,
                         const ErrorsByNode& errors) {
  return Answerer(subject, network, errors).all();
}

FirstScreen first_screen(const std::vector<Standing>& all) {
  std::vector<Standing> rows = all;
  std::erase_if(rows, [](const Standing& row) { return !row.failure.empty(); });
  const bool all_fit = rows.size() == all.size();
  FirstScreen screen{
      {answer(kFit, all_fit ? Good : Warning,
              fmt::format("On {} of {}", rows.size(), count_text(std::ssize(all), "target")),
              all_fit ? "Each can take the model." : "The table says why the others cannot.")}};
  if (rows.empty()) return screen;
  const auto basis = [](const Standing& row) {
    return row.is_simulated ? "simulated" : "estimated";
  };
  const Standing fastest = std::ranges::min(
      rows, {}, [](const Standing& row) { return row.milliseconds.value_or(INFINITY); });
  screen.answers.push_back(
      fastest.milliseconds ? answer(kSpeed, Plain, figure(*fastest.milliseconds) + " ms at best",
                                    fmt::format("On {}.", label(fastest)), basis(fastest))
                           : answer(kSpeed, Plain, "Not known", "No target has a published rate."));
  const Standing coarsest = std::ranges::min(rows, {}, [](const Standing& row) {
    return row.is_accuracy_known ? row.sqnr_db.value_or(INFINITY) : -INFINITY;
  });
  if (!coarsest.is_accuracy_known) {
    screen.answers.push_back(
        answer(kAccuracy, Plain, "Not measured", "It was quantised without samples."));
    screen.steps.push_back(
        {"Accuracy has not been measured", "Give typical inputs with `--calib`."});
  } else if (const std::optional<double>& sqnr_db = coarsest.sqnr_db) {
    screen.answers.push_back(
        answer(kAccuracy, status_of(*sqnr_db, coarsest.score), error_text(*sqnr_db) + " at worst",
               fmt::format("On {}: {:.1f} dB SQNR.", label(coarsest), *sqnr_db), basis(coarsest)));
  } else {
    screen.answers.push_back(
        answer(kAccuracy, Good, "None here", "Every target keeps the model's types and scales."));
  }
  const auto falling =
      std::ranges::count_if(rows, [](const Standing& row) { return row.cpu_layers > 0; });
  const Standing worst = std::ranges::max(rows, {}, &Standing::cpu_layers);
  screen.answers.push_back(
      falling == 0 ? answer(kFallback, Good, "Nothing", "Every layer runs on each NPU.")
                   : answer(kFallback, Warning, "Layers on " + count_text(falling, "target"),
                            fmt::format("Most on {}: {}.", label(worst),
                                        count_text(worst.cpu_layers, "layer"))));
  if (fastest.milliseconds) {
    screen.steps.push_back({fmt::format("Look closer at {}", label(fastest)),
                            fmt::format("It is mostly {}. Choose a target "
                                        "in the table for its own report.",
                                        activity(fastest.bound))});
  }
  return screen;
}

}  // namespace tg::profile
