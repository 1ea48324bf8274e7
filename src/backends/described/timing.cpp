// What a block asks of a described NPU's engines and memories.
#include "backends/described/parts.hpp"
#include "backends/described/units.hpp"
#include "npu/program/blocks.hpp"

namespace tg::described {
namespace {

using timing::Access;
using timing::BlockWork;
using timing::Direction;
using timing::real;

class Work final : public timing::KernelWork {
 public:
  Work(const Instruction& kernel, const Npu& npu, const timing::MemorySystem& memories)
      : KernelWork(kernel, npu, memories), engines_(engines_of(npu)) {
    if (matrix_) passes_ = passes_per_block(kernel);
  }

  double launch_cycles() const override {
    return engines_.launch_cycles + detour_cycles(instruction_.kernel()->blocking.engine, engines_);
  }

  BlockWork block(const Extent& origin, const Extent& size) const override {
    const Kernel& kernel = *instruction_.kernel();
    const Blocking& blocking = kernel.blocking;
    const double passes = real(passes_);
    const auto reordering = [&](const FeatureMap& map, const Access& access) {
      const bool is_preferred = (map.layout == Layout::Nhcwb16) == engines_.prefers_nhcwb16;
      return is_preferred ? 0 : access.traffic.bytes / engines_.reorder_bytes_per_cycle;
    };
    const bool is_im2col = uses_im2col(instruction_, blocking.engine);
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
          times =
              real(size.pixels() * matrix_->y.taps * matrix_->x.taps) / real(box->shape.pixels());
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
    const BlockCycles cycles = block_cycles(instruction_, blocking, size, engines_);
    work.mac_cycles = cycles.summing / passes;
    work.output = memories_.access(kernel.output.crop(origin, size), Direction::Write);
    work.output_cycles = std::max(cycles.finishing, reordering(kernel.output, work.output));
    return work;
  }

 private:
  const Engines& engines_;
};

}  // namespace

std::unique_ptr<timing::KernelWork> make_work(const Instruction& kernel, const Npu& npu,
                                              const timing::MemorySystem& memories) {
  return std::make_unique<Work>(kernel, npu, memories);
}

}  // namespace tg::described
