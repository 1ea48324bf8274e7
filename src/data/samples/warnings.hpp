#pragma once

#include "data/samples/samples.hpp"

namespace tg {

/// Told how many samples are done, and how many there are.
using SampleProgress = std::function<void(int64_t done, int64_t total)>;

/// A sentence for each sign of wrong preprocessing that shows without looking into the model:
/// constant or identical samples, raw pixels in a float input, and a sample far outside the others'
/// range. Reads every sample once, so a damaged image is refused here.
std::vector<std::string> sample_warnings(const Samples& samples,
                                         const std::vector<TensorSpec>& inputs,
                                         const SampleProgress& progress = {});

}  // namespace tg
