#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/fixed_point.hpp"
#include "npu/program/feature_map.hpp"
#include "target/engines.hpp"

// What an NPU executes, whatever its encoding: transfers, kernels and waits over addressed memory.
// Each instruction describes one tile completely; nothing here knows of a graph.
namespace tg {

/// What happens to a kernel's results: scale, add the zero point, clamp, apply a function. A float
/// output gets only the real clamp, and is then rounded to its type.
struct OutputStage {
  enum class Function : uint8_t { None, Table, Sigmoid, Tanh };
  enum class Clipping : uint8_t {
    ByType,  ///< An output of 32 or 64 bits without a function gets neither zero point nor clamp.
    Always,
    Never,  ///< A result gets the zero point, and keeps as many low bits as its type has.
  };

  Scale scale;  ///< Unless the kernel has one per channel.
  Rounding rounding = Rounding::Double;
  int32_t min = INT16_MIN;
  int32_t max = INT16_MAX;
  Function function = Function::None;
  /// An 8-bit index picks one of 256 entries of the output's type; a 16-bit one interpolates in 512
  /// pairs of int16, base and slope. Entries start at the index type's lowest value.
  DType index_type = DType::I8;
  ByteRange table;  ///< Sigmoid and Tanh may need one too, which holds sigmoid16_table().
  /// Unless the first is below the second, every result is the second, also for a NaN.
  float real_min = -std::numeric_limits<float>::infinity();
  float real_max = std::numeric_limits<float>::infinity();
  /// The 8-bit products before it are added in the target's Arithmetic, and may saturate.
  bool has_narrow_sums = false;
  Clipping clipping = Clipping::ByType;

  /// Whether the clamp cuts any number of the type.
  bool clamps(DType type) const;
  bool operator==(const OutputStage&) const = default;
};

inline int64_t table_bytes(DType index, DType output) {
  return byte_width(index) == 1 ? 256 * byte_width(output) : 512 * 4;
}

/// How a kernel is cut into blocks, and where a block's data lies in local memory.
struct Blocking {
  /// The block of the output. Blocks go through the channels first, then the width, then the
  /// height.
  Extent block;
  int64_t input_end = 0;  ///< These four offsets are in bytes.
  int64_t second_input_start = 0;
  int64_t accumulator_start = 0;
  int64_t end = 0;  ///< The kernel overwrites all local memory below this.
  int accumulator_bits = 32;
  /// A kernel that sums over input channels takes this many in one pass over a block; else 0.
  int64_t pass_channels = 0;
  EngineKind engine = EngineKind::Fixed;
  Dataflow dataflow = Dataflow::Weights;
  bool keeps_weights = false;  ///< They are read with the first pixels' blocks, and then stay.
  Extent micro_block;  ///< The outputs that the array works on at once, if each kernel chooses.
  /// The weights have codes of one width, which are larger than the usual ones but decode faster.
  bool has_fast_weights = false;
  bool skips_zeros = false;  ///< The array relies on two zeros among every four weights (2:4).

  bool operator==(const Blocking&) const = default;
};

/// A function of operands less their zero points. Floats are computed in float32.
struct Elementwise {
  enum class Kind : uint8_t {
    Mul,
    Add,
    Sub,
    Min,
    Max,
    LeakyRelu,  ///< The output scale applies to negative values, the operand's to others.
    Abs,
    LeadingZeros,
    ShiftRight,  ///< With the output stage's rounding.
    ShiftLeft,
    // From here to LayerNorm they work on real numbers, as the operators of these names do. Only
    // Convert and Softmax take integers.
    Div,
    Pow,
    SquaredDifference,
    Prelu,
    Function,
    Convert,
    Softmax,    ///< Softmax and LayerNorm work over a pixel's channels.
    LayerNorm,  ///< Its further operands are the scale and the shift.
    // The rest take integers again. A comparison gives -1 where it holds, and else 0.
    LogicalShiftRight,
    Quotient,  ///< It is rounded towards zero.
    Equal,
    NotEqual,
    GreaterEqual,
    Greater,
    And,
    Or,
    Xor,
    Not,
    AndNot,
  };
  struct Operand {
    FeatureMap map;  ///< An axis of extent 1 is broadcast.
    std::optional<int32_t>
        constant;  ///< In place of memory; `map` still gives type and zero point.
    Scale scale;   ///< The function takes rescale(operand << lift, scale).
    /// In a Link, the result of this member of the chain stands in place of memory. The kernel's
    /// own operation is member 0.
    std::optional<int> member;

    bool is_in_memory() const { return !constant && !member; }

    bool operator==(const Operand&) const = default;
  };

  Kind kind = Kind::Add;
  std::vector<Operand> operands;
  int lift = 0;
  Rounding operand_rounding = Rounding::Double;
  int function = 0;  ///< An index into ops::kUnaryKinds.
  float alpha = 0;   ///< A Function's parameters; also Softmax's beta and LayerNorm's epsilon.
  float beta = 0;
  float step = 1;  ///< The real size of a step of Convert's integers, or of Softmax's input.
  bool ties_to_even = false;  ///< For Convert; else they go away from zero.

  bool is_unary() const {
    return kind == Kind::LeakyRelu || kind == Kind::Abs || kind == Kind::LeadingZeros ||
           kind == Kind::Function || kind == Kind::Convert || kind == Kind::Softmax ||
           kind == Kind::Not;
  }
  int operand_count() const { return is_unary() ? 1 : kind == Kind::LayerNorm ? 3 : 2; }
  bool takes_reals() const { return kind >= Kind::Div && kind <= Kind::LayerNorm; }
  bool mixes_channels() const { return kind == Kind::Softmax || kind == Kind::LayerNorm; }
  bool operator==(const Elementwise&) const = default;
};

/// An operation that takes results on their way through the output unit, so that they need never
/// be in memory. A kernel's links are its chain.
struct Link : Elementwise {
  /// The output of the member before it has this type and zero point. That of the last link is the
  /// kernel's.
  DType prior_type = DType::I8;
  int32_t prior_zero_point = 0;
  OutputStage stage;

  bool operator==(const Link&) const = default;
};

/// What matrix and vector instructions share. They form one queue.
struct Kernel {
  FeatureMap output;
  OutputStage stage;
  Blocking blocking;
  /// This many blocks of the kernel before may be unwritten when this one starts, and one fewer
  /// with each of its passes (BLOCKDEP). That guards only reading: kernels read in order, and write
  /// in order.
  int overlap = 0;
  std::vector<Link> chain;

  bool operator==(const Kernel&) const = default;
};

/// A window along one axis. Padding counts positions of the upscaled input.
struct KernelAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t reach() const { return (taps - 1) * dilation + 1; }
  /// How many input positions `outputs` outputs read, without the padding.
  int64_t inputs(int64_t outputs) const {
    return (outputs - 1) * stride + reach() - pad_before - pad_after;
  }
  bool operator==(const KernelAxis&) const = default;
};

/// How an axis is resized: output i lies at (i * denominator + offset) / numerator of the input.
struct Resampling {
  int64_t numerator = 1;
  int64_t denominator = 1;
  int64_t offset = 0;

  /// The input at or before an output, which may lie outside the input.
  int64_t input_before(int64_t output) const;
  bool operator==(const Resampling&) const = default;
};

/// Accumulates over a window of the input, less its zero point.
struct Matrix : Kernel {
  enum class Kind : uint8_t {
    Conv,
    Depthwise,
    Max,
    Sum,
    Average,     ///< Sum, divided by the count of real elements, half away from zero.
    ChannelSum,  ///< All channels into one.
    Product,     ///< Each row of the input, as a matrix, times that row of `factor`.
    Min,
    ArgMaxX,  ///< The first position of the largest element in a window of one row, or one column.
    ArgMaxY,
    Load,  ///< It reads no input, and only passes on what the accumulators start from.
    /// The sum of four neighbours, weighted by their nearness in units of 1 / numerator. Positions
    /// outside the input take its edge.
    Bilinear,
    Nearest,  ///< Ties go to the later input.
    /// Output pixel i is the pixel of the input that element i of `factor` names. Only the
    /// compiler's tasks have this kind and the next, as they run as a Transfer.
    Gather,
    Scatter,  ///< Input pixel i replaces the pixel of the output that element i of `factor` names.
  };
  /// Doubles the input's height and width as it is read, with copies or with zeros.
  enum class Upscale : uint8_t { None, Nearest, Zeros };
  /// Whether the array works through input channels or through kernel taps first. On a described
  /// NPU these are line buffers and im2col.
  enum class Traversal : uint8_t { ChannelsFirst, TapsFirst };

  Kind kind = Kind::Conv;
  FeatureMap input;
  KernelAxis y;
  KernelAxis x;
  Upscale upscale = Upscale::None;
  Traversal traversal = Traversal::ChannelsFirst;
  /// Encoded as the instruction set says, a stream for each MAC array that shares the work.
  std::vector<ByteRange> weights;
  std::vector<ByteRange> channel_scales;  ///< With the biases.
  /// For sums that span instructions: start from the accumulators of the one before, and leave the
  /// result there instead of writing it.
  bool resumes_accumulators = false;
  bool keeps_accumulators = false;
  bool loads_accumulators = false;  ///< They start from `addend`, which has the output's shape.
  FeatureMap addend;
  /// A Product's second operand: [rows, depth, outputs], or if it is transposed [rows, outputs,
  /// depth]. A factor of one row serves all rows of the input.
  FeatureMap factor;
  bool factor_is_transposed = false;
  Resampling resampling_y;
  Resampling resampling_x;
  // For an instruction set whose streams do not say so themselves.
  int weight_bits = 8;
  bool shares_scale = false;  ///< All channels have the same.
  bool is_sparse = false;     ///< Two of every four weights along the input channels are zero.

  bool has_weights() const { return kind == Kind::Conv || kind == Kind::Depthwise; }
  bool is_padded() const { return y.pad_before || y.pad_after || x.pad_before || x.pad_after; }
  bool resizes() const { return kind == Kind::Bilinear || kind == Kind::Nearest; }
  /// Whether its sums begin or end in another instruction.
  bool shares_accumulators() const {
    return resumes_accumulators || keeps_accumulators || loads_accumulators;
  }
  bool is_indexed_transfer() const { return kind >= Kind::Gather; }
  bool has_factor() const { return kind == Kind::Product || is_indexed_transfer(); }
  bool multiplies() const { return has_weights() || kind == Kind::Product; }
  bool sums_channels() const {
    return kind == Kind::Conv || kind == Kind::ChannelSum || kind == Kind::Product;
  }
  /// The height and width that the input has, given the output and the window.
  Extent input_pixels() const;
  bool operator==(const Matrix&) const = default;
};

/// An elementwise kernel.
struct Vector : Kernel, Elementwise {
  bool is_real() const { return takes_reals() || is_float(output.type); }
  bool operator==(const Vector&) const = default;
};

/// The runs of a transfer in two or three dimensions. Run (i, j) lies i first strides and j second
/// ones from the start. On an indexed side, the int32 at (i, j) of `indices` stands in for i.
struct StridedRuns {
  enum class Indexed : uint8_t { Neither, Source, Destination };

  int64_t length = 0;  ///< It is 0 for a transfer of one plain run.
  std::array<int64_t, 2> counts{1, 1};
  std::array<int64_t, 2> from_strides{};
  std::array<int64_t, 2> to_strides{};
  Indexed indexed = Indexed::Neither;
  ByteRange indices;
  int64_t index_gap = 0;  ///< The bytes that are skipped after the indices of each j.
  int64_t most_index = 0;

  bool operator==(const StridedRuns&) const = default;
};

/// Copies bytes. Transfers form the other queue.
struct Transfer {
  ByteRange from;  ///< With strided runs, each of the two ranges holds all that they may touch.
  ByteRange to;
  StridedRuns runs;

  bool is_plain() const { return runs == StridedRuns{}; }
  /// Sets the sizes of its ranges to what its strided runs may touch.
  void fit_ranges();
  bool operator==(const Transfer&) const = default;
};

enum class Queue : uint8_t { Kernels, Transfers };

/// Holds back all that follows, on every core, until at most `outstanding` instructions of its own
/// core's `queue` are unfinished.
struct Wait {
  Queue queue = Queue::Kernels;
  int outstanding = 0;

  bool operator==(const Wait&) const = default;
};

/// Holds back all that follows until every core has finished its kernels. Transfers go on.
struct Barrier {
  bool operator==(const Barrier&) const = default;
};

struct Instruction {
  static constexpr int kNoLayer = -1;

  std::variant<Matrix, Vector, Transfer, Wait, Barrier> what;
  int core = 0;               ///< Each has its own queue of kernels. Transfers are core 0's.
  int layer = kNoLayer;       ///< An index into Program::layers.
  int64_t stream_offset = 0;  ///< In bytes, of the command that starts it; set by a decoder.

  template <class T>
  const T* as() const {
    return std::get_if<T>(&what);
  }
  /// Null unless it is a Matrix or a Vector.
  const Kernel* kernel() const;
  Kernel* kernel();
};

struct Program {
  std::vector<Instruction> instructions;
  std::vector<std::string> layers;  ///< Names from the user's model.
  /// A queue runs in order, and issuing one more than its depth means that the oldest has finished.
  /// Nothing else orders the two queues but waits.
  int kernels_in_flight = 1;
  int transfers_in_flight = 1;
  bool has_fast_constants = false;  ///< Whether region::kFastConstants is bound to a constant.

  bool is_constant(int number) const {
    return number == region::kConstants || (has_fast_constants && number == region::kFastConstants);
  }
  /// Names an instruction for messages, as in "instruction 12 (conv, layer 'stem')".
  std::string describe(size_t index) const;
};

/// The instruction's name in the disassembly, such as "conv" or "wait".
std::string_view mnemonic(const Instruction& instruction);

/// Faults on what not every instruction set has: chains, reordered outputs, lasting accumulators,
/// strided transfers, and the kinds, types and modes that come with them.
void require_basic(const Instruction& instruction);

/// Whether each output channel of a kernel depends on that channel of its inputs alone.
bool is_channelwise(const Instruction& kernel);

/// Whether `map` is the very `factor` of a Product.
bool is_factor(const Instruction& kernel, const FeatureMap& map);

/// The kernel, if `map` is the very input that its window moves over. Every other map but a factor
/// is taken element for element.
const Matrix* window_over(const Instruction& kernel, const FeatureMap& map);
/// Whether it is a kernel, and its results leave the accumulators.
bool writes_output(const Instruction& instruction);
/// The tables that a kernel and its chain read.
std::vector<ByteRange> tables_of(const Kernel& kernel);

/// The part of `input`, one of the kernel's input_maps(), that the outputs in a box depend on;
/// nothing if only padding.
std::optional<FeatureMap> input_of_box(const Instruction& kernel, const FeatureMap& input,
                                       const Extent& origin, const Extent& size);

/// The feature maps that an instruction reads from memory.
std::vector<const FeatureMap*> input_maps(const Instruction& instruction);

/// The maps that an instruction reads, and then the one that it writes.
std::vector<FeatureMap*> maps_of(Instruction& instruction);

/// Ranges that hold all that an instruction reads, or writes. They include the gaps that strides
/// leave.
std::vector<ByteRange> read_ranges(const Instruction& instruction);
std::vector<ByteRange> write_ranges(const Instruction& instruction);

/// The size of each region, local memory last.
using RegionSizes = std::array<int64_t, region::kLocal + 1>;

/// Faults, naming the instruction, unless each one is consistent in itself and stays within the
/// regions. The simulator relies on this.
void verify(const Program& program, const RegionSizes& sizes);

}  // namespace tg
