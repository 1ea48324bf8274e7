#include "npu/instruction_set.hpp"

#include "backends/described/blocks.hpp"
#include "backends/described/stream.hpp"
#include "backends/described/weights.hpp"
#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/payload.hpp"
#include "backends/ethos_u55/stream.hpp"
#include "backends/ethos_u55/weight_order.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

class EthosU final : public InstructionSet {
 public:
  explicit EthosU(Npu npu) : npu_(std::move(npu)) {}

  Bytes encode(const Program& program) const override { return ethos_u::encode(program, npu_); }
  Program decode(ByteSpan stream, const LayerTable& layers) const override {
    return ethos_u::decode(stream, layers, npu_);
  }
  std::vector<Command> commands(ByteSpan stream) const override {
    return ethos_u::split_commands(stream);
  }
  void check(const Instruction& instruction) const override { ethos_u::check(instruction, npu_); }

  EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights) const override {
    return ethos_u::encode_weights(matrix, weights, npu_);
  }
  Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                         std::span<const ByteSpan> channel_scales) const override {
    return ethos_u::decode_weights(matrix, weights, channel_scales, npu_);
  }
  PlainWeights plain_weights() const override { return ethos_u::plain_weights(); }
  int64_t padded_weight_count(const Matrix& matrix) const override {
    return ethos_u::padded_weight_count(matrix, npu_);
  }

  std::vector<Blocking> legal_blockings(const Instruction& kernel) const override {
    return ethos_u::legal_blockings(kernel, npu_);
  }
  Extent input_block(const Instruction& kernel, const Extent& block) const override {
    return ethos_u::input_block(kernel, block, npu_);
  }
  ByteRange table_memory() const override { return ethos_u::table_memory(npu_); }
  int max_overlap() const override { return ethos_u::kMaxOverlap; }

 private:
  Npu npu_;
};

class Native final : public InstructionSet {
 public:
  explicit Native(Npu npu) : npu_(std::move(npu)) {}

  Bytes encode(const Program& program) const override { return native::encode(program); }
  Program decode(ByteSpan stream, const LayerTable& layers) const override {
    return native::decode(stream, layers, npu_);
  }
  std::vector<Command> commands(ByteSpan stream) const override {
    return native::split_commands(stream);
  }
  void check(const Instruction& instruction) const override { native::check(instruction, npu_); }

  EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights) const override {
    return native::encode_weights(matrix, weights);
  }
  Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                         std::span<const ByteSpan> channel_scales) const override {
    return native::decode_weights(matrix, weights, channel_scales);
  }
  PlainWeights plain_weights() const override { return {}; }
  int64_t padded_weight_count(const Matrix& matrix) const override {
    return native::padded_weight_count(matrix, *npu_.engines);
  }

  std::vector<Blocking> legal_blockings(const Instruction& kernel) const override {
    return native::legal_blockings(kernel, *npu_.engines);
  }
  Extent input_block(const Instruction& kernel, const Extent& block) const override {
    return native::input_block(kernel, block);
  }
  ByteRange table_memory() const override {
    return {region::kLocal, 0, npu_.local_memory.table_banks * npu_.local_memory.bank_bytes};
  }
  int max_overlap() const override { return native::kMaxOverlap; }

 private:
  Npu npu_;
};

}  // namespace

std::unique_ptr<InstructionSet> make_instruction_set(const Npu& npu) {
  if (npu.engines) return std::make_unique<Native>(npu);
  TG_ASSERT(npu.instruction_set == ethos_u::kName);
  return std::make_unique<EthosU>(npu);
}

Target target_of_stream(std::string_view instruction_set, ByteSpan stream) {
  if (instruction_set != ethos_u::kName)
    bad_input("{} is no instruction set", quote(instruction_set));
  const uint32_t configuration = ethos_u::parse_payload(stream).configuration;
  const std::string name = ethos_u::configuration_name(configuration);
  for (const std::string& built_in : built_in_target_names()) {
    if (built_in == name) return load_target(name);
  }
  unsupported("it was compiled for {}, which Tensorglass does not simulate", name);
}

}  // namespace tg
