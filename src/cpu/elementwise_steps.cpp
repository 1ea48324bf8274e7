#include "cpu/line_functions.hpp"
#include "cpu/strided.hpp"

namespace tg::cpu {

Step elementwise_step(const Context& context, const Work& work) {
  std::optional<LineFunction> function = line_function(context, work);
  if (!function) return {};
  const TensorType& out = context.out(work);
  const size_t last = work.inputs.size() - 1;
  const auto in_bytes = [&](const TensorType& type) {
    Shape strides = broadcast_strides(type.shape, out.shape);
    for (int64_t& stride : strides) stride *= byte_width(type.dtype);
    return strides;
  };
  const StridedWalk<3> walk(
      out.shape, {in_bytes(context.in(work)), in_bytes(context.in(work, last)), in_bytes(out)});
  const int threads =
      context.workers.threads_for(function->nanoseconds * static_cast<double>(out.elements()));
  return [walk, threads, last, apply = std::move(function->apply), &workers = context.workers](
             Buffers inputs, Buffers outputs) {
    const auto operand = [&](const uint8_t* data, size_t i) {
      return kernels::Lines::Operand{data, walk.rows().strides[i], walk.columns().strides[i] == 0};
    };
    workers.each(threads, threads, [&](int64_t share, uint8_t*) {
      walk.for_each_block({}, share, threads, [&](const auto& at, int64_t rows, int64_t count) {
        apply({operand(&inputs[0][at[0]], 0), operand(&inputs[last][at[1]], 1), &outputs[0][at[2]],
               walk.rows().strides[2], rows, count});
      });
    });
  };
}

}  // namespace tg::cpu
