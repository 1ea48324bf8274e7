#pragma once

#include "api/building/build.hpp"

namespace tg::api {

/// The ONNX file of a model, with the axes that its source leaves open. It gives nothing if there
/// are none, if the options fix them, or if the model cannot be written so, which a note then says.
std::optional<Bytes> open_onnx_file(const Built& built);

}  // namespace tg::api
