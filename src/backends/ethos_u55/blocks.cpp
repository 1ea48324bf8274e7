#include "backends/ethos_u55/blocks.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::ethos_u::u55 {
namespace {

constexpr int64_t kTableBytes = 2048;

int64_t double_buffered_banks(int64_t bytes, int64_t granule, const LocalMemory& local) {
  return round_up(2 * ceil_div(bytes, local.bank_bytes), granule);
}

int input_width(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  return byte_width(matrix ? matrix->input.type : kernel.as<Vector>()->operands[0].map.type);
}

int64_t accumulator_banks(const Matrix& matrix, const Extent& block, int bits, const Npu& npu) {
  // A one-row kernel never touches a block's second row.
  const bool one_row = matrix.output.shape.height == 1 && matrix.y.taps == 1;
  const int64_t count = (one_row ? 1 : block.height) * block.width * round_up(block.channels, 8);
  const LocalMemory& local = npu.local_memory;
  return double_buffered_banks(
      count * bits / 8, bits == 40 ? local.accumulator40_granule : local.accumulator32_granule,
      local);
}

int needed_accumulator_bits(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  const bool sums_products =
      matrix && (matrix->has_weights() || matrix->kind == Matrix::Kind::ChannelSum);
  return sums_products && matrix->input.type == DType::I16 ? 40 : 32;
}

}  // namespace

ByteRange table_memory(const Npu& npu) {
  return {region::kLocal, npu.local_memory.bytes() - kTableBytes, kTableBytes};
}

int64_t usable_banks(const Kernel& kernel, const Npu& npu) {
  const LocalMemory& local = npu.local_memory;
  const bool uses_table = kernel.stage.function == OutputStage::Function::Table;
  return local.banks -
         std::max(local.table_banks, uses_table ? ceil_div(kTableBytes, local.bank_bytes) : 0);
}

int64_t input_channels_per_pass(const Matrix& matrix) {
  return matrix.traversal == Matrix::Traversal::TapsFirst || matrix.input.type == DType::I16 ? 16
                                                                                             : 32;
}

Extent input_block(const Instruction& kernel, const Extent& block, const Npu& npu) {
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix) return block;
  int64_t channels = block.channels;
  if (matrix->sums_channels()) {
    channels = round_up(std::min(matrix->input.shape.channels, input_channels_per_pass(*matrix)),
                        matrix->input.type == DType::I16 ? 4 : 8);
  }
  return {round_up(inputs_of_piece(*matrix, matrix->y, block.height), npu.micro_block.height),
          round_up(inputs_of_piece(*matrix, matrix->x, block.width), npu.micro_block.width),
          channels};
}

std::optional<Blocking> lay_out(const Instruction& kernel, const Extent& block,
                                int accumulator_bits, const Npu& npu) {
  const LocalMemory& local = npu.local_memory;
  const Extent input = input_block(kernel, block, npu);
  const int width = input_width(kernel);
  const int64_t input_banks =
      double_buffered_banks(input.pixels() * round_up(input.channels * width, 8),
                            width == 4 ? local.input32_granule : local.input_granule, local);
  const int64_t first_input_end = local.output_banks + input_banks;
  const int64_t end = usable_banks(*kernel.kernel(), npu);
  const auto bytes = [&](int64_t banks) { return banks * local.bank_bytes; };
  if (const auto* matrix = kernel.as<Matrix>()) {
    const int64_t accumulators = end - accumulator_banks(*matrix, block, accumulator_bits, npu);
    if (first_input_end > accumulators) return std::nullopt;
    return Blocking{block,
                    bytes(first_input_end),
                    0,
                    bytes(accumulators),
                    bytes(end),
                    accumulator_bits,
                    matrix->sums_channels() ? input_channels_per_pass(*matrix) : 0};
  }
  // Elementwise kernels have no accumulators, and their inputs reach to the end.
  if (local.output_banks + input_banks * std::ssize(input_maps(kernel)) > end) return std::nullopt;
  return Blocking{block,      bytes(end), bytes(first_input_end),
                  bytes(end), bytes(end), accumulator_bits};
}

std::vector<Blocking> legal_blockings(const Instruction& kernel, const Npu& npu) {
  const Extent& shape = kernel.kernel()->output.shape;
  const Extent& step = npu.micro_block;
  const Extent most{round_up(std::min(shape.height, npu.max_block.height), step.height),
                    round_up(std::min(shape.width, npu.max_block.width), step.width),
                    round_up(std::min(shape.channels, npu.max_block.channels), step.channels)};
  const int bits = needed_accumulator_bits(kernel);
  std::vector<Blocking> found;
  // Channels split only at multiples of 16.
  for (int64_t bricks = 1; bricks <= ceil_div(most.channels, kBrickChannels); ++bricks) {
    const int64_t channels = std::min(bricks * kBrickChannels, most.channels);
    for (int64_t height = step.height; height <= most.height; height += step.height) {
      for (int64_t width = step.width; width <= most.width; width += step.width) {
        const auto blocking = lay_out(kernel, {height, width, channels}, bits, npu);
        if (!blocking) break;
        found.push_back(*blocking);
      }
    }
  }
  return found;
}

}  // namespace tg::ethos_u::u55
