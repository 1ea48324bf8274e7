#include "backends/ethos_u55/backend.hpp"

#include <bit>

#include "backends/ethos_u/encoding.hpp"
#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/commands.hpp"
#include "backends/ethos_u55/parts.hpp"
#include "backends/ethos_u55/precedent.hpp"
#include "backends/ethos_u55/stream.hpp"
#include "backends/ethos_u55/target_file.hpp"
#include "backends/ethos_u55/weight_order.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tg::ethos_u::u55 {
namespace {

class Isa final : public Encoding {
 public:
  explicit Isa(Npu npu) : Encoding(kRegisters), npu_(std::move(npu)) {}

  Bytes encode(const Program& program) const override { return u55::encode(program, npu_); }
  Program decode(ByteSpan stream, const LayerTable& layers) const override {
    return u55::decode(stream, layers, npu_);
  }
  void check(const Instruction& instruction) const override { u55::check(instruction, npu_); }

  EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights) const override {
    return u55::encode_weights(matrix, weights, npu_);
  }
  Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                         std::span<const ByteSpan> channel_scales) const override {
    return u55::decode_weights(matrix, weights, channel_scales, npu_);
  }
  PlainWeights plain_weights() const override { return u55::plain_weights(); }
  int64_t padded_weight_count(const Matrix& matrix) const override {
    return u55::padded_weight_count(matrix, npu_);
  }

  std::vector<Blocking> legal_blockings(const Instruction& kernel) const override {
    return u55::legal_blockings(kernel, npu_);
  }
  Extent input_block(const Instruction& kernel, const Extent& block) const override {
    return u55::input_block(kernel, block, npu_);
  }
  ByteRange table_memory() const override { return u55::table_memory(npu_); }
  int max_overlap() const override { return u55::kMaxOverlap; }

  std::unique_ptr<timing::KernelWork> work(const Instruction& kernel,
                                           const timing::MemorySystem& memories) const override {
    return make_work(kernel, npu_, memories);
  }

  Identity identity() const override { return identity_of(npu_); }
  std::optional<std::vector<Unproven>> find_unproven(const Program& program) const override {
    return ethos_u::find_unproven(program, kPrecedent);
  }

 private:
  Npu npu_;
};

class Family final : public Backend {
 public:
  std::string_view name() const override { return kDelegate; }
  void read(Section& top, Section& npu, Target& target) const override {
    read_npu(top, npu, target);
  }

  std::optional<std::string> obstacle(const Target& target) const override {
    constexpr int kReadOnlyPort = 1;
    for (const Memory* memory : {&target.arena, &target.sram()}) {
      if (target.npu->product != 0 || memory->port != kReadOnlyPort) continue;
      return fmt::format(
          "the {} lies in {} on port 1, through which an Ethos-U55 only reads. Place it in a "
          "memory "
          "on port 0",
          memory == &target.arena ? "arena" : "fast scratch", quote(memory->name));
    }
    return std::nullopt;
  }

  std::string target_of(ByteSpan stream) const override {
    return configuration_name(parse_payload(stream).configuration);
  }

  const Constraints& constraints() const override {
    static const Constraints kAll = make_constraints();
    return kAll;
  }
  std::unique_ptr<InstructionSet> instruction_set(const Npu& npu) const override {
    return std::make_unique<Isa>(npu);
  }
  std::unique_ptr<compiler::Lowerer> lowerer(const Npu& npu) const override {
    return make_lowerer(npu);
  }
};

}  // namespace

Identity identity_of(const Npu& npu) {
  constexpr uint32_t kU55 = 0x10104201;  // Architecture 1.1.0, product 4, r2p0.
  constexpr uint32_t kU65 = 0x10066001;  // Architecture 1.0.6, product 6, r0p0.
  const auto macs = static_cast<uint64_t>(npu.arrays * npu.macs_per_array);
  const int64_t local_kib = npu.arrays * npu.local_memory.bytes() / 1024;
  const auto configuration =
      static_cast<uint32_t>((std::bit_width(macs) - 1) | local_kib << 8 | npu.product << 28);
  return npu.product == 0 ? Identity{kU55, configuration, 32} : Identity{kU65, configuration, 40};
}

const Backend& backend() {
  static const Family kFamily;
  return kFamily;
}

}  // namespace tg::ethos_u::u55
