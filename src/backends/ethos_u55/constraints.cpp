#include "compiler/lower/constraints.hpp"

#include "backends/ethos_u55/parts.hpp"
#include "compiler/lower/recurrent.hpp"
#include "graph/text.hpp"

namespace tg::ethos_u::u55 {
namespace {

Violation modest_product(const NodeOnNpu& s) {
  const Shape& shape = s.out().shape;
  const int64_t per_kernel = s.input(1).is_constant() ? shape.back() * shape.end()[-2]
                                                      : std::max(shape.back(), shape.end()[-2]);
  // A longer sum could pass 32 bits, or the limit on a channel's weights.
  const bool is_shallow =
      s.in().shape.back() <= std::min<int64_t>(16384, s.limits.weight_sum / UINT8_MAX);
  return unless(s.out().elements() / per_kernel <= 4096 && is_shallow, "{} and {}",
                describe(s.in()), describe(s.input(1).type));
}

}  // namespace

Constraints make_constraints() {
  Constraints all = compiler::with_lowering_constraints(
      {
          {{},
           "tensors must be int8, uint8 or int16",
           "quantise it with --calib, or cut the model before it with --outputs",
           compiler::narrow_integers},
      },
      {
          {{"MatMul"}, "inputs must have 8 bits", "quantise them to int8", compiler::byte_inputs},
          {{"MatMul"},
           "a product may have a depth of 16384, and 4096 batches or, of two activations, 4096 "
           "rows or "
           "columns in all",
           "split the layer",
           modest_product},
      });
  compiler::add_int32(all);
  compiler::add_recurrent_layers(all);
  return all;
}

}  // namespace tg::ethos_u::u55
