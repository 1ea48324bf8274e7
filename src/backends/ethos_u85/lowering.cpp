#include <algorithm>

#include "backends/ethos_u85/blocks.hpp"
#include "backends/ethos_u85/fast_weights.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "backends/ethos_u85/weight_order.hpp"
#include "compiler/lower/operators.hpp"

namespace tg::ethos_u::u85 {
namespace {

class ChainingLowerer final : public compiler::Lowerer {
 public:
  ChainingLowerer() {
    abilities.lists_few_blockings = true;
    abilities.step_channels = abilities.folded_channels = 16;
    abilities.products = Products::OfOneTransposedFactor;
    abilities.scales_both_operands = true;
    abilities.has_wide_scalars = true;
    abilities.transposes_outputs = true;
    abilities.reverses_outputs = true;
    abilities.loads_accumulators = true;
    abilities.indexes_transfers = true;
    abilities.resizes = true;
    abilities.has_arg_max = true;
    abilities.pools_minima = true;
    abilities.slopes = Slopes::Both;
    abilities.has_built_in_sigmoid = false;
    abilities.most_int16_multiplier = INT16_MAX;
    abilities.most_links = kMostLinks;
    abilities.most_chain_inputs = kMostChainInputs;
  }

  void lower(compiler::Emitter& emitter) const override { lower_to_integer_kernels(emitter); }

  std::vector<Matrix::Traversal> traversals(const Matrix& convolution) const override {
    using enum Matrix::Traversal;
    if (needs_taps_first(convolution)) return {TapsFirst};
    // Depth first, only the channels are padded.
    constexpr int64_t kPass = 64;
    if (convolution.input.shape.channels % kPass == 0 && !convolution.is_sparse)
      return {ChannelsFirst};
    return {ChannelsFirst, TapsFirst};
  }

  void describe_weights(const Weights& weights, Matrix& matrix) const override {
    if (matrix.kind != Matrix::Kind::Conv) return;
    matrix.weight_bits = std::max(fast_weight_bits(weights.values), 4);
    matrix.is_sparse = is_sparse(weights.values, matrix.input.shape.channels);
  }
};

}  // namespace

std::unique_ptr<compiler::Lowerer> make_lowerer() { return std::make_unique<ChainingLowerer>(); }

}  // namespace tg::ethos_u::u85
