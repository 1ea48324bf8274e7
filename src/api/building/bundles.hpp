#pragma once

#include "api/building/build.hpp"
#include "runtime/bundle.hpp"

// From the user's file and options to what a session runs.
namespace tg::api {

/// Gives a .tgx with the options' target and settings, or a compiled .tflite as one plan. A source
/// model is compiled for the options' shapes, with its fallback and further plans, through the
/// cache if the options name one.
std::shared_ptr<const Bundle> bundle_for(const std::string& path, const Options& options,
                                         std::span<const Shape> decided = {});

/// Looks into the cache, and gives null unless that has a sound entry. It never compiles, nor
/// waits.
std::shared_ptr<const Bundle> cached_bundle(const LoadedModel& loaded, const Options& options);

/// Gives the whole package if `built` came from one unchanged, and else its one shape with all
/// plans. `built` must still have its constants.
Bundle bundle_of(const Built& built);

/// Loads a model at the first of the options' sets of shapes.
LoadedModel load_first_shape(const std::string& path, const Options& options,
                             const Purpose& purpose = {});

/// Compiles the model of `first` for the other shapes too. All share one quantisation and one
/// region of NPU constants, and `first` gets the others' warnings.
Bundle with_more_shapes(Built& first, const Options& options);

/// Compiles the model for the shapes of the input. If the options name a cache, a source model's
/// programs come from there, and are compiled only if they are missing.
Built build_to_run(const std::string& path, const std::string& input_path, const Options& options);

}  // namespace tg::api
