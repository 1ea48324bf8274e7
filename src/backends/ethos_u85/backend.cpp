#include "backends/ethos_u85/backend.hpp"

#include "backends/ethos_u/encoding.hpp"
#include "backends/ethos_u/precedent.hpp"
#include "backends/ethos_u85/blocks.hpp"
#include "backends/ethos_u85/commands.hpp"
#include "backends/ethos_u85/fast_weights.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "backends/ethos_u85/register_map.hpp"
#include "backends/ethos_u85/weight_order.hpp"

namespace tg::ethos_u::u85 {
namespace {

/// Vela takes every pair of integer types on this family.
constexpr Precedent kPrecedent{[](const Instruction&) { return true; }, needs_taps_first};

class Isa final : public Encoding {
 public:
  explicit Isa(Npu npu) : Encoding(kRegisters), npu_(std::move(npu)) {}

  Bytes encode(const Program& program) const override { return u85::encode(program, npu_); }
  Program decode(ByteSpan stream, const LayerTable& layers) const override {
    return u85::decode(stream, layers, npu_);
  }
  void check(const Instruction& instruction) const override { u85::check(instruction, npu_); }
  EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights) const override {
    return u85::encode_weights(matrix, weights, configuration_of(npu_));
  }
  Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                         std::span<const ByteSpan> channel_scales) const override {
    return u85::decode_weights(matrix, weights, channel_scales[0], npu_);
  }
  std::optional<int64_t> fixed_weight_bytes(const Matrix& matrix) const override {
    if (!matrix.blocking.has_fast_weights) return std::nullopt;
    return fast_weight_bytes(padded_weight_count(matrix), matrix.weight_bits);
  }
  int64_t padded_weight_count(const Matrix& matrix) const override {
    return u85::padded_weight_count(matrix, configuration_of(npu_));
  }
  std::vector<Blocking> legal_blockings(const Instruction& kernel) const override {
    return u85::legal_blockings(kernel, configuration_of(npu_));
  }
  Extent input_block(const Instruction& kernel, const Extent& block) const override {
    return u85::input_block(kernel, block, configuration_of(npu_));
  }
  ByteRange table_memory() const override { return {region::kLocal, 0, kTableBytes}; }
  int max_overlap() const override { return kMaxOverlap; }
  std::unique_ptr<timing::KernelWork> work(const Instruction& kernel,
                                           const timing::MemorySystem& memories) const override {
    return make_work(kernel, npu_, memories);
  }
  Identity identity() const override { return identity_of(npu_); }
  const RegisterMap& register_map() const override { return u85::register_map(); }
  std::optional<std::vector<Unproven>> find_unproven(const Program& program) const override {
    return ethos_u::find_unproven(program, kPrecedent);
  }

 private:
  Npu npu_;
};

class Family final : public Backend {
 public:
  std::string_view name() const override { return "ethos-u85"; }
  std::string_view delegate() const override { return kDelegate; }
  void read(Section& top, Section& npu, Target& target) const override {
    read_npu(top, npu, target);
  }
  const Constraints& constraints() const override {
    static const Constraints kAll = make_constraints();
    return kAll;
  }
  std::unique_ptr<InstructionSet> instruction_set(const Npu& npu) const override {
    return std::make_unique<Isa>(npu);
  }
  std::unique_ptr<compiler::Lowerer> lowerer(const Npu&) const override { return make_lowerer(); }
};

}  // namespace

const Backend& backend() {
  static const Family kFamily;
  return kFamily;
}

}  // namespace tg::ethos_u::u85
