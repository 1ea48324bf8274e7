#pragma once

#include "formats/model.hpp"

namespace tg::tosa {

/// The verified graph of a TOSA 1.0 file. Its inputs and outputs are plain numbers, since TOSA has
/// no real scales.
Graph read(ByteSpan contents, const ReadOptions& options = {});

}  // namespace tg::tosa
