#pragma once

#include "base/file.hpp"
#include "language/model.hpp"

// A language model's .tgx is the container of runtime/sections.hpp, with three sections.
//
// - `language` is JSON. It has the fields of the Decoder and of the TextSetup, and `tensors`, which
//   lists each tensor's `name` and `shape`. A matrix also has its format, as `element`, `group`,
//   `wide_scales` and `offsets`.
// - `tokenizer` is the tokenizer.json.
// - `weights` has the tensors in the order of that list, each padded to a multiple of 64 bytes.
namespace tg::language {

Bytes write_package(const Decoder& decoder, const TextSetup& text);

/// The weights stay in the file.
Model read_package(const std::shared_ptr<const MappedFile>& file);

}  // namespace tg::language
