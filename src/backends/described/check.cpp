#include <algorithm>

#include "backends/described/blocks.hpp"
#include "backends/described/stream.hpp"
#include "base/error.hpp"

namespace tg::described {
namespace {

void check_window(const Matrix& matrix, const Limits& limits) {
  for (const KernelAxis& axis : {matrix.y, matrix.x}) {
    if (axis.stride > limits.stride)
      fault("its stride is {}, over the limit of {}", axis.stride, limits.stride);
    if (axis.dilation > limits.dilation)
      fault("its dilation is {}, over the limit of {}", axis.dilation, limits.dilation);
  }
  if (matrix.y.reach() > limits.kernel_area / matrix.x.reach()) {
    fault("its kernel is {}x{}, over the limit of {} in area", matrix.y.reach(), matrix.x.reach(),
          limits.kernel_area);
  }
}

void check_aligned(const FeatureMap& map) {
  for (const int64_t bytes : {map.base[0], map.base[1], map.base[2], map.base[3], map.stride_y,
                              map.stride_x, map.stride_brick}) {
    if (bytes % byte_width(map.type) != 0)
      fault("an address or a stride of {} is no multiple of its {} elements", bytes,
            dtype_name(map.type));
  }
}

}  // namespace

void check(const Instruction& instruction, const Npu& npu) {
  require_basic(instruction);
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return;
  const Engines& engines = engines_of(npu);
  const Blocking& blocking = kernel->blocking;
  if (kernel->overlap > kMaxOverlap)
    fault("its overlap is {}, over the limit of {}", kernel->overlap, kMaxOverlap);
  check_aligned(kernel->output);
  for (const FeatureMap* map : input_maps(instruction)) check_aligned(*map);
  if (const auto* matrix = instruction.as<Matrix>()) {
    check_window(*matrix, npu.limits);
    if (matrix->multiplies() && blocking.engine == EngineKind::Array &&
        std::ranges::count(engines.array->dataflows, blocking.dataflow) == 0)
      fault("the array is not {}", kDataflowNames[static_cast<int>(blocking.dataflow)]);
    if (matrix->kind == Matrix::Kind::Product && blocking.block.height > 1)
      fault("a block of a product must be one row high");
  } else if (!is_channelwise(instruction) &&
             blocking.block.channels < kernel->output.shape.channels) {
    fault("its blocks must have all of its channels");
  }
  if (!fits_buffers(instruction, blocking, engines)) {
    fault("two of its blocks of {}x{}x{} do not fit a core's buffers", blocking.block.height,
          blocking.block.width, blocking.block.channels);
  }
  if (blocking.keeps_weights && !can_keep_weights(instruction, engines))
    fault("its weights are to stay in the weight buffer, but do not fit it");
}

}  // namespace tg::described
