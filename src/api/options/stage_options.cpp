#include "api/options/stage_options.hpp"

#include <bit>
#include <cmath>

#include "api/options/option_table.hpp"
#include "api/options/validation.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "passes/simplify.hpp"

namespace tg::api {
namespace {

using compiler::Fuse;
using compiler::Split;
using tensorglass::Options;

size_t index_in(std::span<const char* const> names, const char* flag, const std::string& word) {
  return index_of_word(flag, word, {names.begin(), names.end()});
}

Fuse fuse_of(const Options& options) {
  if (options.fuse.empty()) return Fuse::Graph;
  return static_cast<Fuse>(index_in(compiler::kFuseNames, "--fuse", options.fuse));
}

Split split_of(const std::string& word) {
  return word.empty() ? Split::Auto
                      : static_cast<Split>(index_in(compiler::kSplitNames, "--split", word));
}

compiler::Units units_of(const Options& options, const Target& target) {
  compiler::Units units{split_of(options.split)};
  for (const auto& [layer, word] : options.layer_splits) {
    units.splits[layer] = split_of(word);
    if (units.splits[layer] == Split::Pipeline || units.split == Split::Pipeline)
      bad_input("a pipeline is of the whole model, so layer {} can have no split of its own",
                quote(layer));
  }
  for (const auto& [layer, word] : options.layer_engines)
    units.engines[layer] =
        static_cast<EngineKind>(1 + index_in(std::span(kEngineNames).subspan(1), "--engine", word));
  if (!target.npu || target.npu->engines.empty()) return {};
  for (const auto& [layer, engine] : units.engines) {
    if (std::ranges::count(target.npu->engines, engine) == 0)
      bad_input("{} has no {} engine for layer {}", quote(target.name),
                options.layer_engines.at(layer), quote(layer));
  }
  return units;
}

template <class Enum>
void take_word(const char* flag, const std::string& word, Enum& value) {
  if (!word.empty()) value = from_word<Enum>(flag, word);
}

void check_numbers(const tensorglass::Quantising& given) {
  const int bits = given.weight_bits.value_or(8);
  if (bits < kFewestWeightBits || bits > 8)
    bad_input("--weight-bits must be from {} to 8", kFewestWeightBits);
  const int64_t group = given.group_size.value_or(quant::kSmallestGroup);
  if (group < quant::kSmallestGroup || group > quant::kLargestGroup ||
      !std::has_single_bit(static_cast<uint64_t>(group)))
    bad_input("--group-size must be a power of two from {} to {}", quant::kSmallestGroup,
              quant::kLargestGroup);
  if (!std::isfinite(given.min_sqnr_db.value_or(0)) || !std::isfinite(given.max_drop.value_or(0)) ||
      given.max_drop.value_or(0) < 0)
    bad_input("--min-sqnr and --max-drop must be finite, and a drop at least 0");
}

void take_flags(const tensorglass::Quantising& given, quant::Recipe& recipe) {
  if (given.plain) recipe = recipe.plain();
  if (given.group_size) recipe.scheme.weights = Granularity::PerGroup;
  take_word("--activations", given.activations, recipe.format.activations);
  take_word("--weights", given.weights, recipe.scheme.weights);
  take_word("--scales", given.scales, recipe.scheme.scales);
  take_word("--ranges", given.ranges, recipe.ranges);
  recipe.format.weight_bits = given.weight_bits.value_or(recipe.format.weight_bits);
  recipe.format.weight_only = recipe.format.activations == Precision::Float32 &&
                              (recipe.format.weight_only || given.weight_bits);
  recipe.scheme.group_size = given.group_size.value_or(recipe.scheme.group_size);
  if (given.group_size && recipe.scheme.weights != Granularity::PerGroup)
    bad_input("--group-size is for --weights per-group");
  // A group's scale is a multiple of the channel's, for which 8 bits leave no room.
  if (given.group_size && recipe.format.weight_bits == 8 && recipe.layers.empty())
    bad_input("--group-size has no effect here: it needs --weight-bits below 8");
}

quant::Recipe recipe_of(const tensorglass::Quantising& given, const Target& target) {
  check_numbers(given);
  quant::Recipe recipe = quant::Recipe::for_target(target.numbers);
  // The flags are checked before the recipe's file too, so that a wrong flag is not blamed on the
  // file.
  take_flags(given, recipe);
  if (!given.recipe_path.empty()) {
    const Bytes text = read_file(given.recipe_path);
    const auto overrule = [&](quant::Recipe& read) { take_flags(given, read); };
    recipe = in_context([&] { return printable(given.recipe_path); },
                        [&] { return quant::parse_recipe(as_text(text), recipe, overrule); });
  }
  quant::require_offered(recipe, target.numbers, target.name);
  return recipe;
}

}  // namespace

int checked_threads(int threads) {
  constexpr int kMostThreads = 1024;
  if (threads < 0 || threads > kMostThreads)
    bad_input("the number of threads must be from 1 to {}, and not {}", kMostThreads, threads);
  return threads > 0 ? threads : default_thread_count();
}

pipeline::Context context_for(const Options& options) {
  pipeline::Context context{std::make_shared<ThreadPool>(checked_threads(options.threads))};
  if (options.note) context.note = options.note;
  if (options.progress) context.progress = options.progress;
  if (options.dump_after.empty()) return context;
  for (const std::string& stage : options.dump_after)
    index_in(pipeline::kStageNames, "--dump-after", stage);
  if (!options.dump) bad_input("dump_after needs a function in Options::dump");
  context.dump = [stages = options.dump_after, dump = options.dump](
                     std::string_view stage, const std::function<std::string()>& text) {
    if (std::ranges::count(stages, stage) > 0) dump(std::string(stage), text());
  };
  return context;
}

pipeline::LoadOptions load_options(const Options& options) {
  pipeline::LoadOptions load{options.state, options.cut_inputs, options.cut_outputs,
                             options.stream};
  const tensorglass::Preprocessing& given = options.preprocessing;
  if (options.camera) {
    load.camera = {given.mean.empty() ? std::vector{0.0} : given.mean,
                   given.deviation.empty() ? std::vector{1.0} : given.deviation};
  }
  return load;
}

pipeline::LegaliseOptions legalise_options(const Options& options, const quant::Recipe& recipe,
                                           bool will_calibrate) {
  const Fuse fuse = fuse_of(options);
  return {.rewriting = fuse < Fuse::Activation ? passes::keeping_apart(fuse == Fuse::None)
                                               : passes::DriverOptions(),
          .may_approximate = options.approximate,
          .restores_floats = will_calibrate,
          .recipe = recipe};
}

quant::Policy policy_for(const Options& options, const Target& target) {
  const tensorglass::Quantising& given = options.quantising;
  const bool has_recipe = !given.recipe_path.empty();
  quant::Budget budget{.min_sqnr_db = given.min_sqnr_db,
                       .max_drop = given.max_drop,
                       .has_labels = !options.labels_path.empty()};
  if (given.max_drop || budget.has_labels || !options.metric.empty() || options.custom_metric)
    budget.make_metric = std::bind_front(make_metric, options);
  if (given.compress && !budget.is_set() && !options.flash_bytes && !target.constants.size_bytes)
    bad_input("--compress needs a limit: give --min-sqnr, --max-drop or --flash");
  return {recipe_of(given, target),
          {.activations = has_recipe || !given.activations.empty(),
           .granularity = has_recipe || !given.weights.empty(),
           .scales = has_recipe || !given.scales.empty(),
           .weight_bits = given.weight_bits || given.group_size,
           .methods = has_recipe || given.plain},
          std::move(budget),
          given.compress};
}

HostOptions host_options(const Options& options) { return {options.on_cpu, options.own_kernels}; }

compiler::Options compiler_options(const Options& options, const Target& target) {
  constexpr int kMostEffort = 100;
  const int effort = options.effort.value_or(1);
  if (effort < 0 || effort > kMostEffort) bad_input("--effort must be from 0 to {}", kMostEffort);
  return {.sram_bytes = options.sram_bytes ? target.sram_cap(options.sram_bytes) : std::nullopt,
          .arena_bytes = options.arena_bytes,
          .flash_bytes = options.flash_bytes,
          .effort = effort,
          .least_memory = options.goal == Options::Goal::Memory,
          .force_barriers = options.force_barriers,
          .pins = {options.on_cpu, options.on_npu, options.all_on_npu},
          .units = units_of(options, target),
          .techniques = {options.fusion, options.tiling, options.prefetch, options.in_place,
                         options.banks, fuse_of(options)},
          .keeps_texts = !options.dump_after.empty(),
          .finds_curve = options.pareto};
}

bool changes_model(const Options& options) {
  return std::ranges::any_of(option_table(), [&](const OptionRow& row) {
    return row.keyed == Keyed::AsChange && row.is_set(options);
  });
}

}  // namespace tg::api
