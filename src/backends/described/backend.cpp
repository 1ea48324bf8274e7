#include "backends/described/backend.hpp"

#include <bit>

#include "backends/described/blocks.hpp"
#include "backends/described/parts.hpp"
#include "backends/described/stream.hpp"
#include "backends/described/weights.hpp"
#include "base/text.hpp"
#include "target/section.hpp"

namespace tg::described {
namespace {

class Encoding final : public InstructionSet {
 public:
  explicit Encoding(Npu npu) : npu_(std::move(npu)) {}

  Bytes encode(const Program& program) const override { return described::encode(program); }
  Program decode(ByteSpan stream, const LayerTable& layers) const override {
    return described::decode(stream, layers, npu_);
  }
  std::vector<Command> commands(ByteSpan stream) const override {
    return described::split_commands(stream);
  }
  void check(const Instruction& instruction) const override { described::check(instruction, npu_); }

  EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights) const override {
    return described::encode_weights(matrix, weights);
  }
  Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                         std::span<const ByteSpan> channel_scales) const override {
    return described::decode_weights(matrix, weights, channel_scales);
  }
  int64_t padded_weight_count(const Matrix& matrix) const override {
    return described::padded_weight_count(matrix, engines_of(npu_));
  }

  std::vector<Blocking> legal_blockings(const Instruction& kernel) const override {
    return described::legal_blockings(kernel, engines_of(npu_));
  }
  Extent input_block(const Instruction& kernel, const Extent& block) const override {
    return described::input_block(kernel, block);
  }
  ByteRange table_memory() const override {
    return {region::kLocal, 0, npu_.local_memory.table_banks * npu_.local_memory.bank_bytes};
  }
  int max_overlap() const override { return described::kMaxOverlap; }

  std::unique_ptr<timing::KernelWork> work(const Instruction& kernel,
                                           const timing::MemorySystem& memories) const override {
    return make_work(kernel, npu_, memories);
  }

  Identity identity() const override {
    constexpr uint32_t kId = 0x1000F001;
    constexpr uint32_t kProduct = 0xF;
    const auto macs = static_cast<uint64_t>(engines_of(npu_).peak_macs(NumberType::Int8));
    const auto order = static_cast<uint32_t>(std::min<uint64_t>(std::bit_width(macs | 1) - 1, 15));
    return {kId, order | static_cast<uint32_t>(npu_.cores & 0xFF) << 8 | kProduct << 28, 40};
  }

 private:
  Npu npu_;
};

class Family final : public Backend {
 public:
  std::string_view name() const override { return "native"; }
  void read(Section& top, Section& npu, Target& target) const override {
    read_npu(npu, top.section("memory"), target);
  }

  std::optional<std::string> doubt(const Target& target) const override {
    constexpr double kNearly = 0.9;
    const timing::MemorySystem memories(target);
    const double rate =
        memories.peak_bytes_per_cycle(memories.memory_of(region::kArena), timing::Direction::Read);
    if (rate >= kNearly * target.arena.bytes_per_cycle) return std::nullopt;
    return fmt::format(
        "the DMA of {} reaches only {:.3g} GB/s of its DRAM's rate; raise channels, burst_bytes or "
        "bursts_in_flight in [npu.dma]",
        printable(target.name), rate * target.clock_hz() / 1e9);
  }

  const Constraints& constraints() const override {
    static const Constraints kAll = make_constraints();
    return kAll;
  }
  std::unique_ptr<InstructionSet> instruction_set(const Npu& npu) const override {
    return std::make_unique<Encoding>(npu);
  }
  std::unique_ptr<compiler::Lowerer> lowerer(const Npu& npu) const override {
    return make_lowerer(npu);
  }
};

}  // namespace

const Backend& backend() {
  static const Family kFamily;
  return kFamily;
}

}  // namespace tg::described
