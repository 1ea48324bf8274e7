#pragma once

#include <map>
#include "legalise/legalise.hpp"
#include "passes/ports.hpp"
#include "passes/state_pairs.hpp"
#include "pipeline/context.hpp"
#include "quant/recipe.hpp"
#include "runtime/package.hpp"

// The stages that a graph goes through before it is quantised.
namespace tg::pipeline {

struct LoadOptions {
  passes::StatePairs state;
  /// Tensors at which to cut the model; they become its inputs and outputs.
  std::vector<std::string> cut_inputs;
  std::vector<std::string> cut_outputs;
  /// The new shapes of the inputs that are sliding windows.
  std::map<std::string, Shape> stream;
  /// If set, image inputs take a camera's pixels, and the model normalises them.
  std::optional<passes::Normalisation> camera;
};

/// Gives an opened model the inputs and outputs that the options ask for.
Opened load(Opened file, const LoadOptions& options, Context& context);

Graph simplify(Graph graph, const passes::DriverOptions& options, const Context& context);

struct LegaliseOptions {
  passes::DriverOptions rewriting;
  bool may_approximate = false;
  /// Hybrid layers become float ones first, since they will be calibrated.
  bool restores_floats = false;
  /// A vendor's toolchain takes other operators in each number format.
  quant::Recipe recipe;
};

/// For each layer, a sentence on each rule that has rewritten it.
using Rewrites = std::map<std::string, std::vector<std::string>>;

void add_rewrite(Rewrites& rewrites, const legalise::Applied& applied);

struct Legalised {
  Graph graph;
  Rewrites rewrites;
  /// What may have changed the results, such as "approximating float GELU".
  std::vector<std::string> changes;
};

/// Rewrites the operators that the target lacks in terms of those that it has.
Legalised legalise(Graph graph, const Target& target, const LegaliseOptions& options,
                   const Context& context);

}  // namespace tg::pipeline
