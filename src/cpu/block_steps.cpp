#include "cpu/steps.hpp"
#include "graph/ops/blocks.hpp"
#include "kernels/float_methods.hpp"

namespace tg::cpu {
namespace {

using kernels::kWord;

/// Few rows are bound by reading the weights, and many by the arithmetic.
double product_nanoseconds(const TensorType& weights, int64_t rows, double macs_per_nanosecond) {
  return nanoseconds_to_touch(weights.bytes()) +
         static_cast<double>(rows * weights.elements()) / macs_per_nanosecond;
}

const uint8_t* bias_among(Buffers inputs) { return inputs.size() > 2 ? inputs[2].data() : nullptr; }

Step rounded_product_step(const Context& context, const TensorType& weights, int64_t rows) {
  using kernels::RoundedStep;
  constexpr double kStepNanoseconds = 8;
  const BlockLayout layout = weights.layout();
  context.workers.reserve_common(rows * layout.steps * int64_t{sizeof(RoundedStep)});
  return [=, time = product_nanoseconds(weights, rows, 4 * kernels::kFloatMacsPerNanosecond),
          &workers = context.workers,
          kernel = context.table.integers.blocks](Buffers inputs, Buffers outputs) {
    auto* rounded = reinterpret_cast<RoundedStep*>(workers.common());
    workers.share(rows, static_cast<double>(rows * layout.steps) * kStepNanoseconds,
                  [&](int64_t first, int64_t end, uint8_t*) {
                    kernel.round(layout, &inputs[0][first * layout.columns * kWord], end - first,
                                 rounded + first * layout.steps);
                  });
    workers.share(layout.panels, time, [&](int64_t first, int64_t end, uint8_t*) {
      kernel.multiply({&layout, inputs[1].data(), first, end, rounded, rows, bias_among(inputs),
                       outputs[0].data()});
    });
  };
}

/// Integer weights are widened a panel at a time, in the cache.
Step float_product_step(const Context& context, const TensorType& weights, int64_t rows) {
  const BlockLayout layout = weights.layout();
  const bool widens = layout.format.is_integer();
  if (widens) context.workers.reserve(layout.steps * kStepColumns * kLineBytes);
  return [=, time = product_nanoseconds(weights, rows, kernels::kFloatMacsPerNanosecond),
          &workers = context.workers, widen = context.table.integers.blocks.widen,
          multiply = context.table.floats.panel_product](Buffers inputs, Buffers outputs) {
    const auto compute = [&](int64_t panel, int64_t row, int64_t count, uint8_t* scratch) {
      const uint8_t* own = &inputs[1][panel * layout.panel_bytes];
      const int64_t first = panel * kPanelRows;
      if (widens) widen(layout, own, scratch);
      multiply({.input = &inputs[0][row * layout.columns * kWord],
                .input_step = layout.columns * kWord,
                .rows = count,
                .depth = layout.columns,
                .weights = widens ? scratch : own,
                .weights_step = widens ? kLineBytes : kPanelRows * layout.bits / 8,
                .element = widens ? BlockFormat::Element::Float32 : layout.format.element,
                .bias = bias_among(inputs) ? bias_among(inputs) + first * kWord : nullptr,
                .output = &outputs[0][(row * layout.rows + first) * kWord],
                .output_step = layout.rows * kWord,
                .outputs = std::min(kPanelRows, layout.rows - first)});
    };
    const bool shares_rows = layout.panels == 1;
    workers.share(shares_rows ? rows : layout.panels, time,
                  [&](int64_t first, int64_t end, uint8_t* scratch) {
                    if (shares_rows) return compute(0, first, end - first, scratch);
                    for (int64_t panel = first; panel < end; ++panel)
                      compute(panel, 0, rows, scratch);
                  });
  };
}

}  // namespace

Step block_step(const Context& context, const Work& work) {
  const auto* product = work.as<ops::BlockProduct>();
  if (!product) return {};
  const TensorType& weights = context.in(work, 1);
  const int64_t rows = context.in(work).elements() / weights.shape[1];
  return product->rounds_input && weights.blocks->is_integer()
             ? rounded_product_step(context, weights, rows)
             : float_product_step(context, weights, rows);
}

}  // namespace tg::cpu
