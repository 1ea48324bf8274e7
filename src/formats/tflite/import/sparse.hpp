#pragma once

#include "formats/tflite/file.hpp"

namespace tg::tflite {

/// The constant of `type` of which `values` are the elements that `layout` lists. The others are
/// zero bytes.
Tensor densified(const FileReader& file, const fb::SparsityParameters& layout,
                 const TensorType& type, ByteSpan values);

}  // namespace tg::tflite
