#pragma once

#include "npu/instruction_set.hpp"

namespace tg::compiler {

class Emitter;

/// What the compiler asks of a back end, for one NPU.
class Lowerer {
 public:
  /// The kernels that multiply two activations.
  enum class Products : uint8_t {
    None,
    Any,
    OfOneTransposedFactor,  ///< The factor is one matrix, with an output channel in each row.
  };

  /// The sides of zero that an int16 LeakyRelu kernel can scale.
  enum class Slopes : uint8_t { None, Negative, Both };

  /// What the lowering and the scheduler may do with its kernels.
  struct Abilities {
    /// Blocks and traversals make no difference to how weights are encoded.
    bool has_one_weight_order = false;
    /// A kernel may write over the blocks of its input that it has finished with. Otherwise it may
    /// only do so element for element.
    bool overwrites_by_blocks = false;
    bool runs_empty_streams = false;
    /// InstructionSet::legal_blockings() has left out those that are not worth a try.
    bool lists_few_blockings = false;
    /// The array takes this many input channels a step, whether or not they are there.
    int64_t step_channels = 8;
    /// A convolution with fewer input or output channels may gain by folding pixels into them.
    int64_t folded_channels = 8;
    /// The rows of a stripe that are worth a try.
    std::vector<int64_t> stripe_heights{1, 2, 4, 6, 8, 16};
    Products products = Products::None;
    /// Each operand of a sum has a scale of its own. Otherwise one may have any scale only if the
    /// other is halved after a lift.
    bool scales_both_operands = false;
    bool has_wide_scalars = false;    ///< An int32 operand may lie in a register.
    bool transposes_outputs = false;  ///< A kernel can swap its output's width and channels.
    bool reverses_outputs = false;    ///< A pool can write its columns or channels backwards.
    bool loads_accumulators = false;  ///< It has Matrix::Kind::Load, which can copy int32.
    bool indexes_transfers = false;   ///< Its DMA can gather and scatter rows.
    bool resizes = false;
    bool has_arg_max = false;
    bool pools_minima = false;
    Slopes slopes = Slopes::None;
    bool has_built_in_sigmoid = true;  ///< Otherwise int16 sigmoid and tanh read a table.
    /// The largest multiplier of a channel whose weights meet int16 inputs.
    int64_t most_int16_multiplier = UINT32_MAX;
    int64_t most_links = 0;
    int64_t most_chain_inputs = 0;  ///< The maps that a kernel and its links may read from memory.
  };

  virtual ~Lowerer() = default;

  Abilities abilities;

  /// Emits the kernels for the emitter's node, which has no npu_obstacle().
  virtual void lower(Emitter& emitter) const = 0;
  /// The orders that are worth a try for a convolution whose block has not been chosen.
  virtual std::vector<Matrix::Traversal> traversals(const Matrix& convolution) const = 0;
  /// Whether it takes a matrix kernel that has uint8 on one side. Otherwise that side gets a cast.
  virtual bool takes_unsigned(const Matrix&) const { return true; }
  /// Notes in the instruction what its encoding needs to know of the weights.
  virtual void describe_weights(const Weights&, Matrix&) const {}
  /// For one of Npu::engines.
  virtual bool can_run(EngineKind, const Instruction&) const { return false; }
  /// Whether a convolution reads an input of so many channels once for each window of a pixel.
  virtual bool rereads_windows(int64_t) const { return false; }
};

}  // namespace tg::compiler
