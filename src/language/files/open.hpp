#pragma once

#include "base/thread_pool.hpp"
#include "language/files/package.hpp"

namespace tg::language {

/// The limit for one file of a language model.
inline constexpr int64_t kMaxModelBytes = int64_t{64} << 30;

/// Whether a path is meant as a language model: a folder, a GGUF file or a package of one that is
/// not compiled.
bool names_model(const std::string& path);

/// Reads a Hugging Face folder, the folder of an onnxruntime-genai export, a GGUF file or a
/// package. Errors name the file.
Model open_model(const std::string& path, ThreadPool& pool, const Simulate& simulate);

}  // namespace tg::language
