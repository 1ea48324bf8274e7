#pragma once

#include "data/samples/samples.hpp"

// Samples for a model that took a sliding window, and now takes its new frames.
namespace tg {

/// The shape that each such input had, by its name.
using Windows = std::map<std::string, Shape>;

/// Makes a sequence of steps of each sample that is a whole window.
void cut_windows(std::vector<NamedArray>& arrays, const std::vector<TensorSpec>& inputs,
                 const Windows& windows);

/// Refuses samples in which no sequence fills the window, since they show too little of the ranges.
void require_full_window(const Samples& samples, const std::vector<TensorSpec>& inputs,
                         const Windows& windows);

}  // namespace tg
