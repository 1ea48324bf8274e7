#pragma once

#include <array>
#include <functional>

#include "graph/tensor.hpp"

// The blob of an Ethos-U delegate, which is a stream of named blocks.
namespace tg::executorch {

/// An input or output. The runtime copies it to or from this offset of the scratch memory, whatever
/// `region` says.
struct Port {
  std::array<int32_t, 6> shape;
  int32_t element_bytes;
  int32_t offset;
  int32_t region = 1;

  static Port of(const TensorType& type, int64_t offset);
};

struct Blocks {
  ByteSpan commands;  ///< The driver's payload.
  ByteSpan weights;
  int64_t scratch_bytes = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// `named_data` gives the contents of a block that holds only their key.
Blocks parse_blocks(ByteSpan blob, const std::function<ByteSpan(std::string_view)>& named_data);

Bytes write_blocks(const Blocks& blocks);

/// Whether the runtime copies an input of this type into the scratch memory.
bool is_input_type(DType dtype);

}  // namespace tg::executorch
