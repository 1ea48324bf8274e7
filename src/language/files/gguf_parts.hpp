#pragma once

#include "language/files/stored_floats.hpp"
#include "language/json.hpp"
#include "language/model.hpp"

// What the parts of the GGUF reader share.
namespace tg::language {

/// How a file stores a row of weights: in blocks of so many weights and bytes.
struct GgufType {
  /// One block, where weight = scale * number + offset in each group of the format.
  struct Block {
    int8_t numbers[256];
    float scales[16], offsets[16];
  };

  int64_t weights, bytes;
  /// A type has either a float type, or a format and a function that unpacks a block.
  std::optional<DType> dtype;
  BlockFormat format;
  void (*unpack)(const uint8_t* stored, Block& block) = nullptr;
};

/// The type of this number in the file. One that we cannot read is Unsupported.
GgufType gguf_type(uint32_t number);

/// A matrix in blocks, whose row i is the stored row `source(i)`.
Tensor gguf_matrix(const GgufType& type, ByteSpan stored, int64_t rows, int64_t columns,
                   const std::function<int64_t(int64_t)>& source, ThreadPool& pool);

/// Describes the vocabulary in a file's metadata as a tokenizer.json would.
TextSetup gguf_text_setup(const Json& metadata);

}  // namespace tg::language
