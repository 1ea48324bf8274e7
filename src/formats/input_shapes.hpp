#pragma once

#include "formats/model.hpp"

namespace tg {

/// An axis as a model declares it.
struct DeclaredAxis {
  std::optional<int64_t> extent;  ///< Nothing if the axis is open.
  std::string symbol;             ///< Open axes with one symbol are meant to be equal.
  int64_t usual = 1;              ///< What an open axis is if nothing else says.
};

struct DeclaredInput {
  std::string name;
  std::optional<std::vector<DeclaredAxis>> axes;  ///< Nothing if even the rank is open.
};

/// A fixed shape for each input. An open axis comes from `options.shapes`, else from the samples
/// or the image size, else it is the usual one, with a note. An open batch axis never comes from
/// the samples: it is 1, so that N rows are N samples. A shape for no input, or against a fixed
/// axis, is bad input.
std::vector<Shape> fix_input_shapes(const std::vector<DeclaredInput>& inputs,
                                    const ReadOptions& options);

}  // namespace tg
