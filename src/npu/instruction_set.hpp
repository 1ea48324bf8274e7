#pragma once

#include <memory>

#include "base/bytes.hpp"
#include "npu/program/layer_table.hpp"
#include "npu/program/program.hpp"
#include "npu/register_map.hpp"
#include "npu/timing/work.hpp"
#include "target/backend.hpp"

namespace tg {

/// The constants of a convolution, by output channel.
struct Weights {
  /// [output][tap y][tap x][input channel, or 1 if depthwise]. For a float kernel these are the
  /// bits of its 16-bit type, and a bias has those of a float32.
  std::vector<int16_t> values;
  std::vector<int64_t> bias;
  std::vector<Scale> scales;

  bool operator==(const Weights&) const = default;
};

/// One block of memory with the streams that a Matrix reads. Offsets are within `bytes`.
struct EncodedWeights {
  Bytes bytes;
  std::vector<ByteRange> weights;
  std::vector<ByteRange> channel_scales;
};

/// A form of weight stream that a program can make from data as it runs: a head, which holds the
/// first weight, then a byte for each further one, then a tail.
///
/// For a 1x1 convolution of 8-bit input whose block has all of its channels, taken channels first,
/// the order is: pass over the inputs, micro-block of outputs, tile of inputs, output, input. With
/// several arrays, the output channels go to their streams in turn.
struct PlainWeights {
  int64_t pass_inputs = 0;
  int64_t tile_inputs = 0;
  int64_t most_count = 0;  ///< Of weights in a stream.
  int most_magnitude = 0;
  uint8_t (*code)(int weight) = nullptr;
  Bytes (*head)(int64_t count, int first_weight) = nullptr;
  Bytes (*tail)(int64_t count) = nullptr;
};

/// One command of a stream, as the hardware's manual names it.
struct Command {
  int64_t offset = 0;  ///< In bytes, as Instruction::stream_offset.
  std::string_view name;
  int64_t value = 0;
  bool sets_register = false;  ///< If false, it is an operation, and `value` its parameter.
};

/// Something that a stream does and that those of the NPU's vendor never do.
struct Unproven {
  std::string_view id;
  std::string_view what;
  std::vector<size_t> instructions;  ///< Empty if it is the stream as a whole.
};

/// What a driver takes from a stream.
struct Payload {
  uint32_t configuration = 0;  ///< The driver refuses to run it unless the hardware's is the same.
  ByteSpan commands;
  uint32_t architecture = 0;  ///< The architecture that the stream states. We write our own.
};

/// How an NPU shows itself to its driver.
struct Identity {
  uint32_t id = 0;  ///< The first two members are the registers of these names.
  uint32_t configuration = 0;
  int address_bits = 0;
};

/// How one NPU stores a Program, and what it allows. Decoders take untrusted bytes, and fault on
/// what the hardware would not run or what we do not know the effect of.
class InstructionSet {
 public:
  virtual ~InstructionSet() = default;

  virtual Bytes encode(const Program& program) const = 0;
  virtual Program decode(ByteSpan stream, const LayerTable& layers) const = 0;
  /// The commands of a stream that decodes, up to and with its stop.
  virtual std::vector<Command> commands(ByteSpan stream) const = 0;
  /// Faults if the hardware would refuse a verified instruction, or give it another meaning.
  virtual void check(const Instruction& instruction) const = 0;

  /// The encoding depends on the kernel's shapes, traversal and block, but on no address.
  virtual EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights) const = 0;
  /// `weights` and `channel_scales` are the contents of the matrix's ranges.
  virtual Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                                 std::span<const ByteSpan> channel_scales) const = 0;
  /// Only for an instruction set that has no Product.
  virtual PlainWeights plain_weights() const { return {}; }

  /// The size of a blocked matrix's weights, if its format gives that whatever their values are.
  virtual std::optional<int64_t> fixed_weight_bytes(const Matrix&) const { return std::nullopt; }
  /// How many weights the array steps through for a matrix, the padding among them.
  virtual int64_t padded_weight_count(const Matrix& matrix) const = 0;
  /// The blockings of a kernel that fit local memory. Where there are very many, it gives those
  /// that are worth a try; with an engine in the kernel's blocking, only those for that engine.
  virtual std::vector<Blocking> legal_blockings(const Instruction& kernel) const = 0;
  /// The size of the input block that feeds one output block of a kernel.
  virtual Extent input_block(const Instruction& kernel, const Extent& block) const = 0;
  /// The part of local memory for tables. A table starts at a multiple of its own size.
  virtual ByteRange table_memory() const = 0;
  virtual int max_overlap() const = 0;
  /// The arguments must outlive the result.
  virtual std::unique_ptr<timing::KernelWork> work(const Instruction& kernel,
                                                   const timing::MemorySystem& memories) const = 0;

  virtual Identity identity() const = 0;
  /// The result lasts as long as the program.
  virtual const RegisterMap& register_map() const { return basic_register_map(); }
  /// The result points into `stream`. By default a stream is nothing but commands.
  virtual Payload payload_of(ByteSpan stream) const {
    return {identity().configuration, stream, identity().id};
  }
  /// The stream whose payload has these commands.
  virtual Bytes stream_of(ByteSpan commands) const { return {commands.begin(), commands.end()}; }
  /// Faults if the hardware would refuse the stream as a whole.
  virtual void check_stream(ByteSpan) const {}
  /// Holds a verified program against the vendor's compiler. Gives nothing if there is no such
  /// compiler.
  virtual std::optional<std::vector<Unproven>> find_unproven(const Program&) const {
    return std::nullopt;
  }
};

inline std::unique_ptr<InstructionSet> make_instruction_set(const Npu& npu) {
  return npu.backend->instruction_set(npu);
}

}  // namespace tg
