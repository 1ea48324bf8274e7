// How long an Ethos-U85's MAC array, weight decoders and output unit take for a block.
#include <algorithm>
#include <utility>

#include "backends/ethos_u/blocked_work.hpp"
#include "backends/ethos_u85/blocks.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "backends/ethos_u85/weight_order.hpp"
#include "base/math.hpp"

namespace tg::ethos_u::u85 {
namespace {

using timing::BlockWork;
using timing::Direction;
using timing::real;

/// The cycles for an element of one member of a chain. `operation` is null for a matrix kernel.
double member_cycles(const Elementwise* operation, DType output, bool is_chained,
                     const OutputRates& rates) {
  if (operation && operation->kind == Vector::Kind::Quotient) return rates.divide;
  const bool reads_32 = operation && operation->operands[0].map.type == DType::I32;
  if (is_chained && (reads_32 || output == DType::I32)) return rates.wide;
  if (output == DType::I64) return rates.to_64;
  if (reads_32 && !operation->is_unary())
    return output == DType::I32 ? rates.wide_to_32 : rates.wide;
  return output == DType::I32 ? rates.to_32 : output == DType::I16 ? rates.to_16 : rates.to_8;
}

/// The members of a chain take turns in the output unit.
double output_cycles_per_element(const Instruction& instruction, const OutputRates& rates) {
  const Kernel& kernel = *instruction.kernel();
  if (const auto* matrix = instruction.as<Matrix>(); matrix && matrix->resizes())
    return byte_width(matrix->input.type) == 1 ? rates.resize_8 : rates.resize_16;
  double cycles = 0;
  const Elementwise* operation = instruction.as<Vector>();
  for (const Link& link : kernel.chain)
    cycles += member_cycles(std::exchange(operation, &link), link.prior_type, true, rates);
  cycles += member_cycles(operation, kernel.output.type, false, rates);
  const Order order = kernel.output.order;
  const bool is_slow = order == Order::Whc || order == Order::Wch || order == Order::Cwh ||
                       order == Order::ReversedW;
  return std::max(cycles, is_slow ? rates.reordered : 0);
}

/// Calls `steps` with the number of taps in each piece of a window, and adds up what it gives.
template <class Steps>
double over_pieces(const Matrix& matrix, const Steps& steps) {
  const int64_t height = kPieceExtent / matrix.y.dilation;
  const int64_t width = kPieceExtent / matrix.x.dilation;
  double sum = 0;
  for (const auto& [rows, down] :
       {std::pair(height, matrix.y.taps / height), {matrix.y.taps % height, 1}}) {
    for (const auto& [columns, across] :
         {std::pair(width, matrix.x.taps / width), {matrix.x.taps % width, 1}}) {
      if (rows * columns > 0) sum += real(down * across) * steps(rows * columns);
    }
  }
  return sum;
}

/// The cycles that the array takes for one micro-block, through all passes.
double micro_block_cycles(const Matrix& matrix, const Npu& npu) {
  const Configuration& size = configuration_of(npu);
  const double width = byte_width(matrix.input.type);
  // Depthwise kernels take one tap in a cycle, as pooling does.
  if (!matrix.sums_channels()) {
    return width * over_pieces(matrix, [&](int64_t taps) {
             return real(std::max(taps, npu.rates.least_pool_cycles));
           });
  }
  const bool is_sparse = matrix.blocking.skips_zeros;
  const double lanes =
      real(size.macs / matrix.blocking.micro_block.elements()) * (is_sparse ? 2 : 1) / width;
  // The last pass is cut short if it has few channels.
  const int64_t granule =
      std::min<int64_t>(input_channels_per_pass(matrix, size), is_sparse ? 64 : 32);
  const double inputs = real(round_up(matrix.input.shape.channels, granule));
  // Taps go in groups, and the last group is not cut shorter than two fifths.
  const int64_t group = matrix.traversal == Matrix::Traversal::ChannelsFirst ? 1
                        : is_sparse                                          ? 10
                                                                             : 5;
  return inputs / lanes * over_pieces(matrix, [&](int64_t taps) {
           return real(taps / group * group +
                       (taps % group > 0 ? std::max(taps % group, 2 * group / 5) : 0));
         });
}

/// The cycles to decode all of a kernel's weights once.
double decoder_cycles(const Matrix& matrix, const Npu& npu) {
  const Description& rates = description_of(npu);
  const double padded = real(padded_weight_count(matrix, *rates.configuration));
  if (matrix.blocking.has_fast_weights) {
    return std::max(
        padded / rates.fast_weights_per_cycle,
        matrix.weights.empty() ? 0 : real(matrix.weights[0].size) / rates.fast_bytes_per_cycle);
  }
  const int64_t depth = matrix.sums_channels() ? matrix.input.shape.channels : 1;
  const double own = real(matrix.output.shape.channels * matrix.y.taps * matrix.x.taps * depth) /
                     (matrix.blocking.skips_zeros ? 2 : 1);
  return std::max(own / npu.rates.weights_per_cycle, padded / rates.zeros_per_cycle) /
         real(rates.configuration->weight_decoders);
}

class Work final : public BlockedWork {
 public:
  Work(const Instruction& kernel, const Npu& npu, const timing::MemorySystem& memories)
      : BlockedWork(kernel, npu, memories,
                    input_block(kernel, kernel.kernel()->blocking.block, configuration_of(npu)),
                    input_block(kernel, {1, 1, 1}, configuration_of(npu))),
        output_cycles_per_element_(output_cycles_per_element(kernel, description_of(npu).output)) {
    if (!matrix_ || matrix_->resizes() || matrix_->kind == Matrix::Kind::Load) return;
    micro_block_cycles_ = micro_block_cycles(*matrix_, npu);
    if (matrix_->sums_channels()) {
      // Every second block takes its passes backwards, and so starts with those that are left.
      kept_passes_ = configuration_of(npu).input_bytes /
                     (input_block_.elements() * byte_width(matrix_->input.type));
    }
    if (matrix_->has_weights()) decoder_cycles_ = decoder_cycles(*matrix_, npu);
  }

  BlockWork block(const Extent& origin, const Extent& size) const override {
    const Kernel& kernel = *instruction_.kernel();
    const Extent& micro = kernel.blocking.micro_block;
    const int64_t channels = round_up(size.channels, micro.channels);
    const double share =
        real(channels) / real(round_up(kernel.output.shape.channels, micro.channels));
    const ReadBuffers& buffers = npu_.rates.read_buffers;
    BlockWork work;
    add_inputs(origin, size, work);
    if (matrix_) {
      const int64_t micro_blocks = ceil_div(size.height, micro.height) *
                                   ceil_div(size.width, micro.width) * channels / micro.channels;
      work.mac_cycles = real(micro_blocks) * micro_block_cycles_ / real(passes_);
      work.decoder_cycles = share * decoder_cycles_ / real(passes_);
      work.weights = memories_.through(
          share_of(matrix_->weights, share / real(passes_)),
          kernel.blocking.has_fast_weights ? buffers.fast_weights : buffers.weights);
    }
    if (!writes_output(instruction_)) return work;
    if (matrix_)
      work.scales = memories_.through(share_of(matrix_->channel_scales, share), buffers.scales);
    work.output = memories_.access(kernel.output.crop(origin, size), Direction::Write);
    work.output_cycles = real(size.pixels() * round_up(size.channels, npu_.micro_block.channels)) *
                         output_cycles_per_element_;
    return work;
  }

 private:
  double output_cycles_per_element_;
  double micro_block_cycles_ = 0;
  double decoder_cycles_ = 0;
};

}  // namespace

std::unique_ptr<timing::KernelWork> make_work(const Instruction& kernel, const Npu& npu,
                                              const timing::MemorySystem& memories) {
  return std::make_unique<Work>(kernel, npu, memories);
}

}  // namespace tg::ethos_u::u85
