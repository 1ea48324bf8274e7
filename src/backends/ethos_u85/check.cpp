#include <algorithm>

#include "backends/ethos_u/check.hpp"
#include "backends/ethos_u85/blocks.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "base/error.hpp"
#include "npu/program/blocks.hpp"
#include "npu/program/chain.hpp"

namespace tg::ethos_u::u85 {
namespace {

void check_zero_point(std::string_view what, const FeatureMap& map, bool is_output) {
  const DType range = map.type == DType::U8 ? DType::U8 : DType::I8;
  const bool takes_one = is_output || byte_width(map.type) == 1;
  if (takes_one ? map.zero_point < lowest(range) || map.zero_point > highest(range)
                : map.zero_point != 0)
    fault("{} of {} cannot have the zero point {}", what, dtype_name(map.type), map.zero_point);
}

void check_member(const Instruction& member) {
  check_zero_point("an output", member.kernel()->output, true);
  if (const auto* matrix = member.as<Matrix>())
    return check_zero_point("an input", matrix->input, false);
  const Vector& vector = *member.as<Vector>();
  for (const Vector::Operand& operand : vector.operands) {
    check_zero_point("an operand", operand.map, false);
    if (byte_width(operand.map.type) != byte_width(vector.operands[0].map.type))
      fault("its operands differ in width");
  }
}

void check_chain(const Instruction& kernel) {
  const std::vector<Link>& chain = kernel.kernel()->chain;
  if (chain.empty()) return check_member(kernel);
  const auto* matrix = kernel.as<Matrix>();
  if (matrix && matrix->resizes()) fault("a resize cannot start a chain");
  if (std::ssize(chain) > kMostLinks || std::ssize(input_maps(kernel)) > kMostChainInputs) {
    fault("a chain has at most {} operations, and {} inputs in memory", kMostLinks + 1,
          kMostChainInputs);
  }
  for (const Instruction& member : members_of(kernel)) check_member(member);
}

void check_order(const Instruction& instruction) {
  const Kernel& kernel = *instruction.kernel();
  const Order order = kernel.output.order;
  const auto* matrix = instruction.as<Matrix>();
  const bool is_known = matrix ? !matrix->resizes() || order >= Order::ReversedH
                               : order == Order::Hcw || order == Order::Chw;
  if (order != Order::Hwc && (!is_known || !kernel.chain.empty()))
    fault("it cannot write its output in this order");
  const Extent block = transposed(kernel.blocking.block, order);
  if (block.height > kMaxBlock.height || block.width > kMaxBlock.width)
    fault("its transposed block is {}x{}, over the limit of {}x{}", block.height, block.width,
          kMaxBlock.height, kMaxBlock.width);
  if (order == Order::ReversedC && block.channels > kBrickChannels)
    fault("a block whose channels are reversed has at most {}", kBrickChannels);
  if (kernel.output.layout == Layout::Nhcwb16 && block.channels % kBrickChannels != 0 &&
      block.channels < kernel.output.stored().shape.channels)
    fault("its blocks end within a brick of its output");
}

void check_blocks(const Instruction& instruction, const Configuration& size) {
  const Blocking& blocking = instruction.kernel()->blocking;
  const Extent& micro = blocking.micro_block;
  const MicroBlock* known = find_micro_block(micro, size);
  if (!known || known->shape != micro || !suits(*known, instruction))
    fault("it cannot run with a micro-block of {}x{}x{}", micro.height, micro.width,
          micro.channels);
  const auto* matrix = instruction.as<Matrix>();
  if (matrix && matrix->resizes())
    return check_block(blocking.block, {1, 1, 8},
                       {1, widest_resize_block(*matrix, size), kBrickChannels});
  // The channels of an elementwise block need not follow a deep micro-block.
  check_block(blocking.block, {micro.height, micro.width, matrix ? micro.channels : 8}, kMaxBlock);
  if (!matrix) return;
  if (!fits_buffers(instruction, 1, size))
    fault("its block, with its input, does not fit the NPU's buffers");
  if ((matrix->keeps_accumulators || matrix->resumes_accumulators) && Blocks(*matrix).count() > 1)
    fault("accumulators outlive only a kernel of one block");
  if (matrix->kind == Matrix::Kind::ChannelSum && blocking.accumulator_bits == 48)
    fault("a sum over channels cannot have 48-bit accumulators");
  if (matrix->kind != Matrix::Kind::Conv && (blocking.has_fast_weights || blocking.skips_zeros))
    fault("only a convolution takes fast or 2:4 weights");
}

void check_transfer(const Transfer& transfer) {
  if (transfer.from.region == region::kLocal) fault("a transfer cannot read local memory");
  if (transfer.to.region == region::kLocal) check_aligned("its destination", transfer.to);
  if (transfer.runs.indices.offset % 4 != 0)
    fault("the address of its indices is no multiple of 4");
}

}  // namespace

void check(const Instruction& instruction, const Npu& npu) {
  if (const auto* transfer = instruction.as<Transfer>()) return check_transfer(*transfer);
  if (const auto* wait = instruction.as<Wait>()) return check_wait(*wait, 1, 3);
  if (!instruction.kernel()) return;
  check_kernel(instruction, npu.limits, kMaxOverlap);
  check_chain(instruction);
  check_order(instruction);
  check_blocks(instruction, configuration_of(npu));
}

}  // namespace tg::ethos_u::u85
