#pragma once

#include <bit>

#include "target/target.hpp"
#include "tensorglass/tensorglass.hpp"

// An option is refused wherever it has no effect. Its row in the table says where it has one.
namespace tg::api {

enum class Verb : uint8_t {
  Compile,
  Optimize,
  Quantize,
  Diagnose,
  Run,
  Inspect,
  Bench,
  Disassemble,
  Assemble,
  Profile,
  Compare,
  Qualify,
  Session,
  Plugin,
  Fit,
  Generate,
};

/// The names of the verbs, in their order.
inline constexpr std::string_view kVerbNames[] = {
    "compile",  "optimize", "quantize", "diagnose", "run",     "inspect", "bench", "disassemble",
    "assemble", "profile",  "compare",  "qualify",  "session", "plugin",  "fit",   "generate"};

/// Gives the set of these verbs, with a bit for each.
template <class... Verbs>
constexpr uint32_t verbs(Verbs... all) {
  return ((1U << static_cast<int>(all)) | ...);
}

/// The facts that an option may need. Each is a bit, and kFactTexts says what it means.
namespace fact {
enum : uint32_t {
  // These are facts of the command and its other options.
  kCalibration = 1 << 0,
  kSamples = 1 << 1,
  kPixels = 1 << 2,
  kExpected = 1 << 3,
  kCache = 1 << 4,
  kScenario = 1 << 5,
  kNoScenario = 1 << 6,
  kReport = 1 << 7,
  kPlanned = 1 << 8,
  // These are facts of the file.
  kUncompiled = 1 << 9,
  kSource = 1 << 10,
  kUnpackaged = 1 << 11,
  kState = 1 << 12,
  // These are facts of the target and the number formats.
  kAnyNpu = 1 << 13,
  kOwnNpu = 1 << 14,
  kBoard = 1 << 15,
  kDescribed = 1 << 16,
  kBanks = 1 << 17,
  kCores = 1 << 18,
  kIntegers = 1 << 19,
  kWork = 1 << 20,
  kIntegerActivations = 1 << 21,
  // These are facts of the prepared model.
  kCalibrated = 1 << 22,
  kChanged = 1 << 23,
  kSamplesUsed = 1 << 24,
  kUnbranched = 1 << 25,
  // These are facts of the deployment.
  kSources = 1 << 26,
  kCapped = 1 << 27,
};
}  // namespace fact

struct FactText {
  const char* need;  ///< What an option needs, for the manual.
  const char* lack;  ///< Why an option has no effect where the fact does not hold.
};

/// The texts of the facts, in the order of their bits.
extern const FactText kFactTexts[std::bit_width(uint32_t{fact::kCapped})];

/// The facts that are known not to hold.
struct Lacks {
  uint32_t bits = 0;

  Lacks& unless(bool holds, uint32_t fact) { return bits |= holds ? 0 : fact, *this; }
};

/// `has_input` says whether the command has samples to run.
Lacks lacks_of(const tensorglass::Options& options, bool has_input);
Lacks lacks_of(const Target& target, const tensorglass::Options& options);

/// Refuses, as bad input, the first option that `verb` does not take, or that needs what it
/// `lacks`.
void refuse_idle_options(Verb verb, const tensorglass::Options& options, Lacks lacks);

}  // namespace tg::api
