#pragma once

#include <optional>

#include "schema_generated.h"

namespace tensorglass::litert {

namespace fb = tg::tflite::fb;

struct WrittenOptions {
  fb::BuiltinOptions type = fb::BuiltinOptions::NONE;
  flatbuffers::Offset<void> table;
};

/// Turns the struct into which LiteRT has parsed an operator's options back into the file's table.
/// It gives nothing for an operator whose struct is not known here.
std::optional<WrittenOptions> write_options(fb::BuiltinOperator code, const void* parsed,
                                            flatbuffers::FlatBufferBuilder& builder);

}  // namespace tensorglass::litert
