#include "quantise_options.hpp"

#include <CLI/CLI.hpp>

namespace tensorglass::cli {
namespace {

constexpr const char* kGroup = "Quantising";

template <class T>
void add(CLI::App& command, const char* name, T& value, const char* type, const char* help) {
  command.add_option(name, value, help)->type_name(type)->group(kGroup);
}

}  // namespace

void add_scheme_options(CLI::App& command, Quantising& quantising) {
  add(command, "--activations", quantising.activations, "TYPE",
      "int8, uint8, int16, float16 or bfloat16");
  add(command, "--weights", quantising.weights, "WORD",
      "A scale per-channel, per-tensor or per-group");
  add(command, "--weight-bits", quantising.weight_bits, "N", "From 2 to 8");
  add(command, "--group-size", quantising.group_size, "N",
      "Weights that share a scale (default: 32)");
  add(command, "--scales", quantising.scales, "WORD", "asymmetric, symmetric or power-of-two");
  add(command, "--ranges", quantising.ranges, "WORD",
      "measured (the default), min-max, percentile, kl or mse");
  command.add_flag("--plain", quantising.plain, "Only minima, maxima and rounding to the nearest")
      ->group(kGroup);
  add(command, "--recipe", quantising.recipe_path, "FILE.toml",
      "All of these, and formats for single layers");
}

void add_budget_options(CLI::App& command, Quantising& quantising) {
  add(command, "--min-sqnr", quantising.min_sqnr_db, "DB",
      "Raise layers until every output has this");
  add(command, "--max-drop", quantising.max_drop, "POINTS",
      "Raise layers until the metric loses at most this");
}

}  // namespace tensorglass::cli
