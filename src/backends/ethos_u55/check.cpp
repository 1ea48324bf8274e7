#include "backends/ethos_u/check.hpp"
#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/stream.hpp"
#include "base/error.hpp"

namespace tg::ethos_u::u55 {
namespace {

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

void check_transfer(const Transfer& transfer, const Npu& npu) {
  if (transfer.from.region == region::kLocal) fault("a transfer cannot read local memory");
  // The U65 moves bytes between any addresses, except into local memory.
  if (npu.product == 0) check_aligned("its source", transfer.from);
  if (npu.product == 0 || transfer.to.region == region::kLocal)
    check_aligned("its destination", transfer.to);
}

}  // namespace

void check(const Instruction& instruction, const Npu& npu) {
  require_basic(instruction);
  if (const auto* transfer = instruction.as<Transfer>()) return check_transfer(*transfer, npu);
  if (const auto* wait = instruction.as<Wait>()) return check_wait(*wait, 3, 1);
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return;
  check_kernel(instruction, npu.limits, kMaxOverlap);
  const auto* matrix = instruction.as<Matrix>();
  if (matrix && matrix->input.type == DType::I32 && kernel->blocking.accumulator_bits == 40)
    fault("a sum of int32 cannot have 40-bit accumulators");
  check_block(kernel->blocking.block, npu.micro_block, npu.max_block);
  check_local_memory(instruction, npu);
}

}  // namespace tg::ethos_u::u55
