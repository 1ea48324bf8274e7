#pragma once

#include "pipeline/build.hpp"
#include "tensorglass/tensorglass.hpp"

// The user's options, as each stage takes them. Unknown words are bad input.
namespace tg::api {

/// Gives one thread for each core if `threads` is 0.
int checked_threads(int threads);

/// The threads and the hooks that the options ask for.
pipeline::Context context_for(const tensorglass::Options& options);

pipeline::LoadOptions load_options(const tensorglass::Options& options);

pipeline::LegaliseOptions legalise_options(const tensorglass::Options& options,
                                           const quant::Recipe& recipe, bool will_calibrate);

/// Reads the recipe's file, and refuses a scheme that `target` does not have.
quant::Policy policy_for(const tensorglass::Options& options, const Target& target);

HostOptions host_options(const tensorglass::Options& options);

/// Also refuses cores and engines that `target` does not have.
compiler::Options compiler_options(const tensorglass::Options& options, const Target& target);

/// Whether any option would change how a model is cut, quantised or planned.
bool changes_model(const tensorglass::Options& options);

}  // namespace tg::api
