#pragma once

#include "base/file.hpp"
#include "base/thread_pool.hpp"
#include "language/model.hpp"

namespace tg::language {

inline bool starts_as_gguf(ByteSpan contents) { return as_text(contents).starts_with("GGUF"); }

/// Reads a Llama-family or GPT-2 model from a GGUF file of version 2 or 3. Quantised weights keep
/// their integers.
Model read_gguf(const MappedFile& file, ThreadPool& pool);

}  // namespace tg::language
