#pragma once

#include "target/target.hpp"
#include "tensorglass/tensorglass.hpp"

// Where each option has an effect. Anywhere else it is refused.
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
};

/// What an option may need. They become known in this order, and each is a bit.
namespace fact {
enum : uint32_t {
  // Of the other options.
  kCalibration = 1 << 0,
  kSamples = 1 << 1,  ///< To calibrate or to validate on.
  kPixels = 1 << 2,   ///< Any samples, or a camera's input.
  kExpected = 1 << 3,
  kCache = 1 << 4,
  kScenario = 1 << 5,
  kReport = 1 << 6,
  // Of the file.
  kUncompiled = 1 << 7,
  kSource = 1 << 8,  ///< It is uncompiled, or comes with the model that it was made from.
  kUnpackaged = 1 << 9,
  kState = 1 << 10,
  // Of the target.
  kAnyNpu = 1 << 11,  ///< Also a vendor's.
  kOwnNpu = 1 << 12,  ///< One that we compile for and simulate.
  kBoard = 1 << 13,   ///< Its firmware is TFLite Micro.
  kDescribed = 1 << 14,
  kBanks = 1 << 15,
  kCores = 1 << 16,
  kIntegers = 1 << 17,  ///< The weights are integers.
  kWork = 1 << 18,      ///< The model is compiled or quantised for it.
  // Of the prepared model.
  kCalibrated = 1 << 19,
  kChanged = 1 << 20,  ///< Its results may differ from the source's, so they are judged.
  kUnbranched = 1 << 21,
  // Of the scheme.
  kIntegerActivations = 1 << 22,
};
}  // namespace fact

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
