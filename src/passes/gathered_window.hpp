#pragma once

#include "graph/ops/window.hpp"

namespace tg::passes {

struct GatheredWindow {
  ops::Window window;
  int64_t kernel_height;
  int64_t kernel_width;
};

/// The window that a table of `offsets` [taps, positions] spells out (im2col), if there is one. An
/// offset counts the pixels of an `input` [height, width], and is their number for padding. The
/// positions form an `output` [height, width].
std::optional<GatheredWindow> find_gathered_window(const Tensor& offsets, const Shape& input,
                                                   const Shape& output);

}  // namespace tg::passes
