#pragma once

#include "cpu/steps.hpp"
#include "kernels/convolution.hpp"

// Makes the kernels for a Conv, ConvTranspose, FullyConnected or Hybrid with constant weights.
namespace tg::cpu {

/// A kernel that gives one image's output, or the part of it that starts at `output_offset`.
struct PlacedConvolution {
  kernels::Convolution kernel;
  int64_t output_offset = 0;  ///< The offset is in bytes.
};

/// Whether convolutions() covers the work. A Hybrid is not among them.
bool has_convolutions(const Graph& graph, const Work& work);

/// Whether a float convolution would have a fast kernel once it has absorbed the Converts around
/// it. See Work::is_stated.
bool has_stated_convolution(const Graph& graph, const Work& work);

/// Counts the images of a Conv or ConvTranspose. All rows of a FullyConnected count as one image.
int64_t image_count(const Graph& graph, const Work& work);

/// Gives one kernel, or for a ConvTranspose one for each phase of its stride. Output pixels lie
/// `pixel_step` elements apart.
std::vector<PlacedConvolution> convolutions(const Context& context, const Work& work,
                                            int64_t pixel_step);

/// Gives an empty step unless the work is a Hybrid that the integer kernels cover.
Step hybrid_step(const Context& context, const Work& work);

}  // namespace tg::cpu
