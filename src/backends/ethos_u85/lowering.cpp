// The compiler uses these features of the U85.
//
// - Chains: up to three elementwise operations follow a kernel without a trip to memory. A chain
//   reads at most three maps.
// - Matrix products: a product of two activations is one kernel, in int8 or int16.
// - Reordered output: a transposition is a copy in another order, or is done by the kernel before
//   it. Columns and channels can be written backwards.
// - Resize, arg-max: each is one kernel where that gives the reference's result, as for linear
//   resizing by a power of two.
// - Gather, scatter: the DMA moves rows that are picked or replaced at run time, and constant ones
//   where it beats strided copies. Only the low 32 bits of an int64 index count.
// - Fast weights, 2:4 sparsity: the scheduler tries them for each convolution whose weights allow
//   them, and takes the faster.
// - 48-bit accumulators: all sums of int16. A multiplier beside them has 15 bits, so a longer one
//   gets a second kernel.
// - Comparisons, logic, division: comparisons, `SELECT` and logic are kernels. A boolean is 0 or 1
//   in memory, and a mask of 0 or -1 within a call. Division is of int32, and the simulator
//   refuses a zero divisor.
// - Several ports: transfers and kernels share all ports of a memory, as the target's `ports`
//   says.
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
