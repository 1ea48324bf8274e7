#include "npu/timing/work.hpp"

#include <algorithm>

#include "backends/described/units.hpp"
#include "base/math.hpp"
#include "npu/program/blocks.hpp"

namespace tg::timing {
namespace {

double real(int64_t value) { return static_cast<double>(value); }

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

}  // namespace

KernelWork::KernelWork(const Instruction& kernel, const Npu& npu, const InstructionSet& isa,
                       const MemorySystem& memories)
    : instruction_(kernel),
      matrix_(kernel.as<Matrix>()),
      npu_(npu),
      memories_(memories),
      inputs_(input_maps(kernel)),
      input_block_(isa.input_block(kernel, kernel.kernel()->blocking.block)),
      output_cycles_per_element_(output_cycles_per_element(kernel, npu)) {
  if (!matrix_) return;
  if (npu.engines) {
    passes_ = passes_per_block(kernel);
    return;
  }
  if (matrix_->sums_channels())
    channel_passes_ = ceil_div(matrix_->input.shape.channels, input_block_.channels);
  // The input block of a single output is as much of the window as the array takes at once.
  const Extent piece = isa.input_block(kernel, {1, 1, 1});
  const int64_t upscale = matrix_->upscale == Matrix::Upscale::None ? 1 : 2;
  passes_ = channel_passes_ * ceil_div(matrix_->y.reach(), piece.height * upscale) *
            ceil_div(matrix_->x.reach(), piece.width * upscale);
  if (matrix_->has_weights()) padded_weights_ = real(isa.padded_weight_count(*matrix_));
}

Access KernelWork::share_of(const std::vector<ByteRange>& streams, double share) const {
  if (streams.empty()) return {};
  ByteRange all = streams[0];
  for (size_t i = 1; i < streams.size(); ++i) all.size += streams[i].size;
  return memories_.access(all, Direction::Read).times(share);
}

void KernelWork::add_inputs(const Extent& origin, const Extent& size, BlockWork& work) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    std::optional<FeatureMap> box = input_of_box(instruction_, *inputs_[i], origin, size);
    if (!box) continue;
    box->shape.height = std::min(box->shape.height, input_block_.height);
    box->shape.width = std::min(box->shape.width, input_block_.width);
    // Passes are taken to be alike: the mean of the full ones and the last.
    const int64_t last = box->shape.channels - (channel_passes_ - 1) * input_block_.channels;
    box->shape.channels = last;
    Access& mean = work.inputs[i] = memories_.access(*box, Direction::Read);
    if (channel_passes_ == 1 || last == input_block_.channels) continue;
    box->shape.channels = input_block_.channels;
    const Access full = memories_.access(*box, Direction::Read);
    const double share = 1 - 1 / real(channel_passes_);
    mean.traffic.add(Traffic(mean.traffic), -share);
    mean.traffic.add(full.traffic, share);
    mean.memory_cycles += (full.memory_cycles - mean.memory_cycles) * share;
    mean.channel_cycles += (full.channel_cycles - mean.channel_cycles) * share;
  }
}

void KernelWork::add_array(const Extent& size, BlockWork& work) const {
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
    work.weights = share_of(matrix_->weights, share / real(passes_));
    work.scales = share_of(matrix_->channel_scales, share);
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

BlockWork KernelWork::described_block(const Extent& origin, const Extent& size) const {
  const Engines& engines = *npu_.engines;
  const Kernel& kernel = *instruction_.kernel();
  const Blocking& blocking = kernel.blocking;
  const double passes = real(passes_);
  const auto reordering = [&](const FeatureMap& map, const Access& access) {
    const bool is_preferred = (map.layout == Layout::Nhcwb16) == engines.prefers_nhcwb16;
    return is_preferred ? 0 : access.traffic.bytes / engines.reorder_bytes_per_cycle;
  };
  const bool is_im2col = native::uses_im2col(instruction_, blocking.engine);
  BlockWork work;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    std::optional<FeatureMap> box = input_of_box(instruction_, *inputs_[i], origin, size);
    if (!box) continue;
    double times = 1;
    if (is_factor(instruction_, *inputs_[i])) {
      if (blocking.keeps_weights && origin.width > 0) continue;
      times = 1 / passes;
    } else if (matrix_ && matrix_->sums_channels()) {
      // An input block that is whole in its buffer serves all of the output's channels.
      if (passes_ == 1 && origin.channels > 0 && !is_im2col) continue;
      if (is_im2col)
        times = real(size.pixels() * matrix_->y.taps * matrix_->x.taps) / real(box->shape.pixels());
      const int64_t channels = box->shape.channels;
      if (passes_ > 1) box->shape.channels = blocking.pass_channels;
      times *= real(channels) / real(box->shape.channels) / passes;
    }
    Access& access = i < work.inputs.size() ? work.inputs[i] : work.scales;
    access = memories_.access(*box, Direction::Read).times(times);
    work.input_cycles += reordering(*box, access);
  }
  if (matrix_ && matrix_->has_weights() &&
      (!blocking.keeps_weights || (origin.height == 0 && origin.width == 0))) {
    const double share = real(size.channels) / real(kernel.output.shape.channels);
    work.weights = share_of(matrix_->weights, share / passes);
    work.scales = share_of(matrix_->channel_scales, share);
  }
  const native::BlockCycles cycles = native::block_cycles(instruction_, blocking, size, engines);
  work.mac_cycles = cycles.summing / passes;
  work.output = memories_.access(kernel.output.crop(origin, size), Direction::Write);
  work.output_cycles = std::max(cycles.finishing, reordering(kernel.output, work.output));
  return work;
}

BlockWork KernelWork::block(const Extent& origin, const Extent& size) const {
  if (npu_.engines) return described_block(origin, size);
  BlockWork work;
  add_inputs(origin, size, work);
  if (matrix_) add_array(size, work);
  if (matrix_ && matrix_->keeps_accumulators) return work;
  work.output =
      memories_.access(instruction_.kernel()->output.crop(origin, size), Direction::Write);
  const int64_t channels = round_up(size.channels, npu_.micro_block.channels * npu_.arrays);
  work.output_cycles = real(size.pixels() * channels) * output_cycles_per_element_;
  return work;
}

double useful_macs(const Instruction& instruction) {
  const auto* matrix = instruction.as<Matrix>();
  if (!matrix || !matrix->multiplies()) return 0;
  const int64_t depth = matrix->sums_channels() ? matrix->input.shape.channels : 1;
  return real(matrix->output.shape.elements()) * real(matrix->y.taps * matrix->x.taps * depth);
}

double peak_cycles(const Instruction& instruction, const Npu& npu) {
  const double macs = useful_macs(instruction);
  if (macs == 0) return 0;
  const Matrix& matrix = *instruction.as<Matrix>();
  double peak = npu.peak_macs(number_type(matrix.input.type));
  if (matrix.has_weights() && matrix.weight_bits == 4 && byte_width(matrix.input.type) == 1)
    peak = std::max(peak, npu.peak_macs(NumberType::Int4));
  // Only the scalar unit has the type.
  if (peak <= 0) peak = npu.peak_macs(NumberType::Int8);
  const double scalar =
      npu.engines ? real(npu.cores) * npu.engines->scalar_operations_per_cycle : 0;
  return macs / std::max(peak, scalar);
}

}  // namespace tg::timing
