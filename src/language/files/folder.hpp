#pragma once

#include "base/thread_pool.hpp"
#include "language/model.hpp"

// Language models that are folders. Errors name the folder or its file.
namespace tg::language {

inline constexpr const char* kExportConfig = "genai_config.json";

/// Reads a Llama-family or GPT-2 model from config.json and .safetensors files.
Model read_hugging_face(const std::string& folder, ThreadPool& pool);

/// Reads what onnxruntime-genai's model builder writes.
Model read_export(const std::string& folder);

bool has_file(const std::string& folder, const std::string& name);

/// The path of a file that a model's own files name. One outside the folder is bad input.
std::string path_in(const std::string& folder, const std::string& name);

/// Reads the tokeniser and the chat template, and the stop tokens that the configuration names.
TextSetup read_text_setup(const std::string& folder);

/// Refuses, as bad input, what Git leaves in place of a large file.
void refuse_lfs_pointer(ByteSpan contents);

}  // namespace tg::language
