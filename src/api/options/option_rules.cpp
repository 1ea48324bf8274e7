#include "api/options/option_rules.hpp"

#include <algorithm>

#include "api/options/option_table.hpp"
#include "base/error.hpp"
#include "compiler/deployment.hpp"

namespace tg::api {

using tensorglass::Options;

const FactText kFactTexts[] = {
    {"`--calib`", "it needs --calib"},
    {"`--calib` or `--validate`", "it needs samples to judge on, from --validate or --calib"},
    {"samples or `--camera`", "it needs samples, or --camera"},
    {"`--expect`", "it needs --expect"},
    {"`--cache`", "it needs --cache"},
    {"`--scenario`", "it needs --scenario"},
    {"no `--scenario`", "a scenario has an order of its own"},
    {"`--report`", "it needs --report"},
    {"", "`diagnose` compiles only for --report"},
    {"an uncompiled model", "the file is already compiled; give the source model"},
    {"the source model", "the file is already compiled; give the source model"},
    {"a file that is no package", "the file is a package; give the source model"},
    {"a model with state", "the model has no state"},
    {"an NPU or a vendor profile", "it needs a --target with an NPU"},
    {"an NPU",
     "it needs a --target with an NPU that we compile for, not a CPU or a vendor profile"},
    {"a TFLite Micro board", "it is for a board that runs TFLite Micro, as with an Ethos-U"},
    {"a described NPU", "it is for described NPUs, such as hybrid"},
    {"SRAM with banks", "the target's SRAM has no banks"},
    {"several cores", "the target has one core"},
    {"integer weights",
     "the activations are floats, and so are the weights, except with --activations float32 and "
     "--weight-bits on a CPU"},
    {"an NPU or `--calib`", "nothing is compiled without an NPU as --target, or --calib"},
    {"integer activations", "the activations are floats"},
    {"a model that gets calibrated",
     "nothing is calibrated, as the model is already quantised and keeps its scales"},
    {"results that may change", "the model is computed as it came, so there is no loss to judge"},
    {"a use for the samples", "the model is computed as it came, so there is no loss to judge"},
    {"a model without branches", "the model has branches, for which there is no curve"},
    {"C files", "it is for the C files of a board, as with TFLite Micro or --runtime c"},
    {"an NPU or `--runtime c`",
     "it needs a --target with an NPU that we compile for, or --runtime c"}};

Lacks lacks_of(const Options& options, bool has_input) {
  using namespace fact;
  const bool has_samples = !options.calibration_path.empty() || !options.validation_path.empty();
  return Lacks()
      .unless(!options.calibration_path.empty(), kCalibration)
      .unless(has_samples, kSamples)
      .unless(has_samples || has_input || options.camera, kPixels)
      .unless(!options.expected_path.empty(), kExpected)
      .unless(!options.cache_folder.empty(), kCache)
      .unless(!options.scenario_path.empty(), kScenario)
      .unless(options.scenario_path.empty(), kNoScenario)
      .unless(options.wants_page(), kReport);
}

Lacks lacks_of(const Target& target, const Options& options) {
  using namespace fact;
  const bool is_own = target.has_own_npu();
  const tensorglass::Quantising& given = options.quantising;
  const Precision precision = given.activations.empty()
                                  ? target.numbers.activations.front()
                                  : from_word<Precision>("--activations", given.activations);
  const bool has_integers = is_integer(precision) || !given.recipe_path.empty();
  const bool is_weight_only =
      precision == Precision::Float32 && given.weight_bits && !target.has_accelerator();
  return Lacks()
      .unless(target.has_accelerator(), kAnyNpu)
      .unless(is_own, kOwnNpu)
      .unless(has_board_file(target) && target.deployment->has_interpreter(), kBoard)
      .unless(target.deployment && target.deployment->traits.has_sources, kSources)
      .unless(is_own || has_board(target), kCapped)
      .unless(target.npu && !target.npu->engines.empty(), kDescribed)
      .unless(is_own && target.sram().banks > 1, kBanks)
      .unless(is_own && target.npu->cores > 1, kCores)
      .unless(has_integers || is_weight_only, kIntegers)
      .unless(has_integers, kIntegerActivations)
      .unless(target.has_accelerator() || !options.calibration_path.empty(), kWork);
}

void refuse_idle_options(Verb verb, const Options& options, Lacks lacks) {
  using enum Verb;
  const bool has_page = options.wants_page();
  // These commands also take samples for a self-test, for the errors of layers, or to judge plans
  // on.
  const uint32_t sampling =
      verbs(Compile, Qualify, Session, Diagnose, Compare) | (has_page ? verbs(Profile) : 0);
  lacks.unless((lacks.bits & fact::kChanged) == 0 || (sampling & verbs(verb)), fact::kSamplesUsed);
  // The page of `diagnose` shows the model as it would be compiled.
  lacks.unless(verb != Diagnose || has_page, fact::kPlanned);

  for (const OptionRow& row : option_table()) {
    for (const Use& use : row.uses) {
      if (!(use.condition ? use.condition->holds(options) : row.is_set(options))) continue;
      const std::string_view how = use.condition ? use.condition->text : "";
      const std::string given = fmt::format("{}{}--{}", how, how.empty() ? "" : ", ", row.flag);
      const auto applies = [&](const Use& one) {
        return one.condition == use.condition && (one.verbs & verbs(verb));
      };
      if (std::ranges::none_of(row.uses, applies)) {
        if (verb == Session) bad_input("{} has no effect on a session", given);
        bad_input("{} has no effect on `{}`", given, kVerbNames[static_cast<int>(verb)]);
      }
      if (const uint32_t missing = use.needs & lacks.bits; missing != 0 && applies(use))
        bad_input("{} has no effect here: {}", given, kFactTexts[std::countr_zero(missing)].lack);
    }
  }
}

}  // namespace tg::api
