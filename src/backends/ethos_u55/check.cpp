#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/stream.hpp"
#include "base/error.hpp"

namespace tg::ethos_u {
namespace {

constexpr int64_t kBeat = 16;

void require_aligned(std::string_view what, std::string_view part, int64_t value,
                     int64_t alignment) {
  if (value % alignment != 0)
    fault("the {} of {} is {}, which is no multiple of {}", part, what, value, alignment);
}

void check_aligned(std::string_view what, const ByteRange& range) {
  require_aligned(what, "address", range.offset, kBeat);
  require_aligned(what, "length", range.size, kBeat);
}

void check_map(std::string_view what, const FeatureMap& map) {
  const int64_t alignment = map.layout == Layout::Nhcwb16 ? kBeat : byte_width(map.type);
  for (const int64_t base : map.base) require_aligned(what, "address", base, alignment);
  for (const int64_t stride : {map.stride_y, map.stride_x, map.stride_brick})
    require_aligned(what, "stride", stride, alignment);
}

void check_block(const Extent& block, const Npu& npu) {
  const Extent& most = npu.max_block;
  const Extent& step = npu.micro_block;
  for (const auto axis : {&Extent::height, &Extent::width, &Extent::channels}) {
    if (block.*axis <= most.*axis && block.*axis % step.*axis == 0) continue;
    fault("its block is {}x{}x{}, but must be a multiple of {}x{}x{} and at most {}x{}x{}",
          block.height, block.width, block.channels, step.height, step.width, step.channels,
          most.height, most.width, most.channels);
  }
}

/// The stream's layout must give each buffer at least the room of the tightest one.
void check_local_memory(const Instruction& instruction, const Npu& npu) {
  const Blocking& given = instruction.kernel()->blocking;
  const auto banks = [&](int64_t bytes) { return bytes / npu.local_memory.bank_bytes; };
  const std::optional<Blocking> tightest =
      lay_out(instruction, given.block, given.accumulator_bits, npu);
  if (!tightest)
    fault("two of its blocks, with their inputs, do not fit the {} banks of local memory",
          banks(given.end));
  if (given.input_end > given.accumulator_start || given.accumulator_start > given.end) {
    fault("its inputs end at bank {} and its accumulators start at bank {}, of {}",
          banks(given.input_end), banks(given.accumulator_start), banks(given.end));
  }
  if (instruction.as<Matrix>() && given.accumulator_start > tightest->accumulator_start) {
    fault("its accumulators have {} banks of local memory, and need {}",
          banks(given.end - given.accumulator_start),
          banks(tightest->end - tightest->accumulator_start));
  }
  const int64_t start = npu.local_memory.output_banks;
  const int64_t needed =
      banks(instruction.as<Matrix>() ? tightest->input_end : tightest->second_input_start) - start;
  const int64_t end = banks(given.input_end);
  const int64_t middle = banks(given.second_input_start);
  const int64_t room =
      input_maps(instruction).size() == 2 ? std::min(middle - start, end - middle) : end - start;
  if (room < needed) fault("an input has {} banks of local memory, and needs {}", room, needed);
}

void check_matrix(const Matrix& matrix, const Limits& limits) {
  const KernelAxis& y = matrix.y;
  const KernelAxis& x = matrix.x;
  if (std::max(y.stride, x.stride) > limits.stride)
    fault("its stride is {}x{}, over the limit of {}", y.stride, x.stride, limits.stride);
  if (y.reach() * x.reach() > limits.kernel_area) {
    fault("its kernel is {}x{}, over the limit of {} in area", y.reach(), x.reach(),
          limits.kernel_area);
  }
  if (matrix.kind == Matrix::Kind::Average && std::max(y.taps, x.taps) > limits.padded_average) {
    fault("it is a padded average over {0}x{1}, and the limit is {2}x{2}", y.taps, x.taps,
          limits.padded_average);
  }
  if (matrix.input.type == DType::I32 && matrix.blocking.accumulator_bits == 40)
    fault("a sum of int32 cannot have 40-bit accumulators");
  for (const ByteRange& range : matrix.weights) check_aligned("a weight stream", range);
  for (const ByteRange& range : matrix.channel_scales) check_aligned("a scale stream", range);
}

void check_transfer(const Transfer& transfer, const Npu& npu) {
  if (transfer.from.region == region::kLocal) fault("a transfer cannot read local memory");
  // The U65 moves bytes between any addresses, except into local memory.
  if (npu.product == 0) check_aligned("its source", transfer.from);
  if (npu.product == 0 || transfer.to.region == region::kLocal)
    check_aligned("its destination", transfer.to);
}

}  // namespace

void check(const Instruction& instruction, const Npu& npu) {
  if (const auto* transfer = instruction.as<Transfer>()) return check_transfer(*transfer, npu);
  if (const auto* wait = instruction.as<Wait>()) {
    const int most = wait->queue == Queue::Kernels ? 3 : 1;
    if (wait->outstanding > most)
      fault("it leaves {} unfinished, and can say at most {}", wait->outstanding, most);
  }
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return;
  if (kernel->overlap > kMaxOverlap)
    fault("its overlap is {}, over the limit of {}", kernel->overlap, kMaxOverlap);
  check_map("the output", kernel->output);
  for (const FeatureMap* map : input_maps(instruction)) check_map("an input", *map);
  if (const auto* matrix = instruction.as<Matrix>()) check_matrix(*matrix, npu.limits);
  check_block(kernel->blocking.block, npu);
  check_local_memory(instruction, npu);
}

}  // namespace tg::ethos_u
