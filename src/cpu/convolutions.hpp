#pragma once

#include "cpu/steps.hpp"
#include "kernels/convolution.hpp"

// From a Conv, ConvTranspose, FullyConnected or Hybrid with constant weights to its kernels.
namespace tg::cpu {

/// A kernel that gives one image's output, or the part of it that starts at `output_offset`.
struct PlacedConvolution {
  kernels::Convolution kernel;
  int64_t output_offset = 0;  ///< In bytes.
};

/// Whether convolutions() covers the work. A Hybrid is not among them.
bool has_convolutions(const Graph& graph, const Work& work);

/// Whether a work that is to become stated has a fast convolution.
bool has_stated_convolution(const Graph& graph, const Work& work);

/// The images of a Conv or ConvTranspose; all rows of a FullyConnected are one.
int64_t image_count(const Graph& graph, const Work& work);

/// One kernel, or for a ConvTranspose one for each phase of its stride. Output pixels lie
/// `pixel_step` elements apart.
std::vector<PlacedConvolution> convolutions(const Context& context, const Work& work,
                                            int64_t pixel_step);

/// Empty unless the work is a Hybrid that the integer kernels cover.
Step hybrid_step(const Context& context, const Work& work);

}  // namespace tg::cpu
