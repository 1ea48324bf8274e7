#include "api/planning.hpp"

#include "base/error.hpp"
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
  if (!target.is_described()) return {};
  for (const auto& [layer, engine] : units.engines) {
    if (std::ranges::count(target.npu->engines, engine) == 0)
      bad_input("{} has no {} engine for layer {}", quote(target.name),
                options.layer_engines.at(layer), quote(layer));
  }
  return units;
}

}  // namespace

compiler::Options compiler_options(const Options& options, const Target& target) {
  // A described NPU's SRAM is all there is, and not just what a model may use.
  std::optional<int64_t> sram_bytes = options.sram_bytes;
  if (sram_bytes && target.is_described())
    sram_bytes = std::min(sram_bytes, target.sram().size_bytes);
  return {.sram_bytes = sram_bytes,
          .arena_bytes = options.arena_bytes,
          .flash_bytes = options.flash_bytes,
          .least_memory = options.goal == Options::Goal::Memory,
          .force_barriers = options.force_barriers,
          .pins = {options.on_cpu, options.on_npu, options.all_on_npu},
          .units = units_of(options, target),
          .techniques = {options.fusion, options.tiling, options.prefetch, options.in_place,
                         options.banks, fuse_of(options)},
          .finds_curve = options.pareto};
}

passes::DriverOptions pass_options(const Options& options) {
  const Fuse fuse = fuse_of(options);
  return fuse < Fuse::Activation ? passes::keeping_apart(fuse == Fuse::None)
                                 : passes::DriverOptions();
}

bool changes_model(const Options& options) {
  return !options.cut_inputs.empty() || !options.cut_outputs.empty() || options.camera ||
         options.approximate || !options.calibration_path.empty() ||
         !options.validation_path.empty() || options.quantising != tensorglass::Quantising() ||
         !options.fuse.empty();
}

}  // namespace tg::api
