#include "formats/executorch/blocks.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/executorch/file.hpp"

namespace tg::executorch {
namespace {

/// The block's data follows, padded to kDataAlignment.
struct BlockHeader {
  std::array<char, 16> name{};
  uint32_t bytes = 0;
  uint8_t holds_key = 0;
  std::array<uint8_t, 11> spare{};
};
static_assert(sizeof(BlockHeader) == 32 && sizeof(Port) == 36);

constexpr std::string_view kFirstBlock = "vela_bin_stream";
constexpr std::string_view kLastBlock = "vela_end_stream";

uint32_t first_word(ByteSpan data, std::string_view block) {
  if (data.size() < sizeof(uint32_t)) bad_input("its block {} is too short", quote(block));
  return load<uint32_t>(data.data());
}

std::vector<Port> parse_ports(ByteSpan data, std::string_view block) {
  const size_t count = first_word(data, block);
  if (count > (data.size() - sizeof(uint32_t)) / sizeof(Port))
    bad_input("its block {} is too short for {} tensors", quote(block), count);
  std::vector<Port> ports;
  for (size_t i = 0; i < count; ++i)
    ports.push_back(load<Port>(&data[sizeof(uint32_t) + i * sizeof(Port)]));
  return ports;
}

Bytes port_list(const std::vector<Port>& ports) {
  Bytes data;
  append(data, static_cast<uint32_t>(ports.size()));
  for (const Port& port : ports) append(data, port);
  return data;
}

}  // namespace

Port Port::of(const TensorType& type, int64_t offset) {
  Port port{{1, 1, 1, 1, 1, 1},
            static_cast<int32_t>(byte_width(type.dtype)),
            static_cast<int32_t>(offset)};
  // Axes beyond six are folded into the first.
  for (int axis = 0; axis < type.rank(); ++axis)
    port.shape[std::max(axis + 6 - type.rank(), 0)] *= static_cast<int32_t>(type.shape[axis]);
  return port;
}

Blocks parse_blocks(ByteSpan blob, const std::function<ByteSpan(std::string_view)>& named_data) {
  constexpr int kMostBlocks = 16;
  Blocks blocks;
  for (int count = 0; count < kMostBlocks && blob.size() >= sizeof(BlockHeader); ++count) {
    const auto header = load<BlockHeader>(blob.data());
    const std::string name(header.name.begin(), std::ranges::find(header.name, '\0'));
    const size_t padded = round_up(int64_t{header.bytes}, kDataAlignment);
    blob = blob.subspan(sizeof header);
    if (padded > blob.size() || (count == 0) != (name == kFirstBlock)) break;
    ByteSpan data = blob.first(header.bytes);
    blob = blob.subspan(padded);
    if (header.holds_key == 1) data = named_data(as_text(data));
    if (name == "cmd_data") {
      blocks.commands = data;
    } else if (name == "weight_data") {
      blocks.weights = data;
    } else if (name == "scratch_size") {
      blocks.scratch_bytes = first_word(data, name);
    } else if (name == "inputs") {
      blocks.inputs = parse_ports(data, name);
    } else if (name == "outputs") {
      blocks.outputs = parse_ports(data, name);
    } else if (name == kLastBlock) {
      if (!blob.empty() || blocks.commands.empty()) break;
      return blocks;
    } else if (name.starts_with("persistent_")) {
      unsupported("it keeps state from one inference to the next");
    } else if (name != kFirstBlock) {
      bad_input("it has the unknown block {}", quote(name));
    }
  }
  bad_input("its stream of blocks is truncated or damaged");
}

Bytes write_blocks(const Blocks& blocks) {
  Bytes blob;
  const auto add = [&](std::string_view name, ByteSpan data) {
    BlockHeader header{.bytes = static_cast<uint32_t>(data.size())};
    std::ranges::copy(name, header.name.begin());
    append(blob, header);
    append_bytes(blob, data);
    blob.resize(round_up(std::ssize(blob), kDataAlignment));
  };
  Bytes scratch_size;
  append(scratch_size, static_cast<uint32_t>(blocks.scratch_bytes));
  add(kFirstBlock, {});
  add("cmd_data", blocks.commands);
  add("weight_data", blocks.weights);
  add("scratch_size", scratch_size);
  add("inputs", port_list(blocks.inputs));
  add("outputs", port_list(blocks.outputs));
  add(kLastBlock, {});
  return blob;
}

bool is_input_type(DType dtype) {
  using enum DType;
  return dtype == I8 || dtype == U8 || dtype == I16 || dtype == I32 || dtype == Bool;
}

}  // namespace tg::executorch
