#include "npu/timing/work.hpp"

#include <algorithm>

namespace tg::timing {

KernelWork::KernelWork(const Instruction& kernel, const Npu& npu, const MemorySystem& memories)
    : instruction_(kernel),
      matrix_(kernel.as<Matrix>()),
      npu_(npu),
      memories_(memories),
      inputs_(input_maps(kernel)) {}

Access KernelWork::share_of(const std::vector<ByteRange>& streams, double share) const {
  if (streams.empty()) return {};
  ByteRange all = streams[0];
  for (size_t i = 1; i < streams.size(); ++i) all.size += streams[i].size;
  return memories_.access(all, Direction::Read).times(share);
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
  double peak = npu.peak_macs[number_type(matrix.input.type)];
  if (matrix.has_weights() && matrix.weight_bits == 4 && byte_width(matrix.input.type) == 1)
    peak = std::max(peak, npu.peak_macs[NumberType::Int4]);
  // Only the scalar unit has the type.
  if (peak <= 0) peak = npu.peak_macs[NumberType::Int8];
  return macs / std::max(peak, npu.scalar_operations_per_cycle);
}

}  // namespace tg::timing
