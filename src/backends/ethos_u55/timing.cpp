// How long an Ethos-U's MAC array, weight decoder and output unit take for a block.
#include "backends/ethos_u/blocked_work.hpp"
#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/parts.hpp"
#include "backends/ethos_u55/weight_order.hpp"
#include "base/math.hpp"

namespace tg::ethos_u::u55 {
namespace {

using timing::BlockWork;
using timing::Direction;
using timing::real;

double arithmetic_cycles(const Instruction& kernel, const OutputCycles& rates) {
  if (const auto* matrix = kernel.as<Matrix>()) {
    if (matrix->blocking.accumulator_bits > 32) return rates.multiply;
    return matrix->kind == Matrix::Kind::Max ? rates.max_pool : rates.scale;
  }
  const Vector& vector = *kernel.as<Vector>();
  if (vector.operands[0].map.type == DType::I32)
    return vector.is_unary() ? rates.unary_32 : rates.binary_32;
  if (vector.kind == Vector::Kind::Mul)
    return vector.output.type == DType::I32 ? rates.multiply_to_32 : rates.multiply;
  const bool adds = vector.kind == Vector::Kind::Add || vector.kind == Vector::Kind::Sub;
  return adds ? rates.add : rates.scale;
}

double output_cycles_per_element(const Instruction& kernel, const Npu& npu) {
  const bool has_function = kernel.kernel()->stage.function != OutputStage::Function::None;
  const OutputCycles& rates = npu.rates.output;
  return std::max(arithmetic_cycles(kernel, rates), has_function ? rates.table : 0) /
         real(npu.arrays);
}

/// The pixels that the array steps through for a block: whole micro-blocks.
int64_t padded_pixels(const Matrix& matrix, const Extent& size, const Extent& micro) {
  // A one-row convolution lays the micro-block's rows side by side.
  if (matrix.kind == Matrix::Kind::Conv && matrix.output.shape.height == 1 && matrix.y.taps == 1)
    return round_up(size.width, micro.pixels());
  return round_up(size.height, micro.height) * round_up(size.width, micro.width);
}

class Work final : public BlockedWork {
 public:
  Work(const Instruction& kernel, const Npu& npu, const timing::MemorySystem& memories)
      : BlockedWork(kernel, npu, memories,
                    input_block(kernel, kernel.kernel()->blocking.block, npu),
                    input_block(kernel, {1, 1, 1}, npu)),
        output_cycles_per_element_(output_cycles_per_element(kernel, npu)) {
    if (matrix_ && matrix_->has_weights())
      padded_weights_ = real(padded_weight_count(*matrix_, npu));
  }

  BlockWork block(const Extent& origin, const Extent& size) const override {
    BlockWork work;
    add_inputs(origin, size, work);
    if (matrix_) add_array(size, work);
    work.output =
        memories_.access(instruction_.kernel()->output.crop(origin, size), Direction::Write);
    const int64_t channels = round_up(size.channels, npu_.micro_block.channels * npu_.arrays);
    work.output_cycles = real(size.pixels() * channels) * output_cycles_per_element_;
    return work;
  }

 private:
  void add_array(const Extent& size, BlockWork& work) const {
    const Extent& micro = npu_.micro_block;
    const Rates& rates = npu_.rates;
    const int64_t granule = micro.channels * npu_.arrays;
    const double pixels = real(padded_pixels(*matrix_, size, micro));
    const double channels = real(round_up(size.channels, granule));
    const double width = byte_width(matrix_->input.type);
    const double macs_per_cycle = real(npu_.macs_per_array * npu_.arrays);
    const int64_t taps = matrix_->y.taps * matrix_->x.taps;
    if (matrix_->has_weights()) {
      const double share = channels / real(round_up(matrix_->output.shape.channels, granule));
      const bool depthwise = matrix_->kind == Matrix::Kind::Depthwise;
      // Each weight that is decoded stays in the array until it has met every pixel of the block.
      const double slots = padded_weights_ * share * real(depthwise ? rates.depthwise_slowdown : 1);
      work.mac_cycles = slots * pixels * width / macs_per_cycle;
      work.decoder_cycles = slots / (rates.weights_per_cycle * real(npu_.arrays));
      work.weights = memories_.through(share_of(matrix_->weights, share / real(passes_)),
                                       rates.read_buffers.weights);
      work.scales =
          memories_.through(share_of(matrix_->channel_scales, share), rates.read_buffers.scales);
    } else if (matrix_->kind == Matrix::Kind::ChannelSum) {
      const double inputs = real(taps * channel_passes_ * input_block_.channels);
      work.mac_cycles = pixels * channels * inputs * width / macs_per_cycle;
    } else {
      const double micro_blocks = pixels * channels / real(micro.pixels() * granule);
      work.mac_cycles = micro_blocks * real(std::max(taps, rates.least_pool_cycles)) * width;
    }
    work.mac_cycles /= real(passes_);
    work.decoder_cycles /= real(passes_);
  }

  double padded_weights_ = 0;
  double output_cycles_per_element_;
};

}  // namespace

std::unique_ptr<timing::KernelWork> make_work(const Instruction& kernel, const Npu& npu,
                                              const timing::MemorySystem& memories) {
  return std::make_unique<Work>(kernel, npu, memories);
}

}  // namespace tg::ethos_u::u55
