#include <random>

#include "backends/ethos_u/payload.hpp"
#include "backends/ethos_u55/commands.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"

namespace tg {
namespace {

TEST(EthosUStream, DecodesToWhatWasEncoded) {
  for (const char* name : {"ethos-u55-32", "ethos-u65-512"}) {
    const Npu npu = *load_target(name).npu;
    const auto isa = make_instruction_set(npu);
    Matrix conv = copy_kernel(dense_map(0, {9, 8, 3}), dense_map(1024, {3, 4, 5}));
    conv.kind = Matrix::Kind::Conv;
    conv.y = {3, 3, 2, 1, 1};
    conv.x = {2, 2, 1, 0, 0};
    conv.input.zero_point = -7;
    conv.output.stride_y = -20;
    conv.traversal = Matrix::Traversal::TapsFirst;
    conv.weights.assign(npu.arrays, {0, 64, 32});
    conv.channel_scales.assign(npu.arrays, {2, 16, 64});
    conv.overlap = 2;
    Vector sub;
    sub.kind = Vector::Kind::Sub;
    sub.output = dense_map(0, {2, 3, 4});
    sub.stage = {to_scale(1e-6), Rounding::Double,   -5, 100, OutputStage::Function::Table,
                 DType::I8,      isa->table_memory()};
    sub.stage.table.size = 256;
    sub.lift = 20;
    sub.operands = {{dense_map(32, {1, 3, 1}), {}, to_scale(0.5)},
                    {dense_map(64, {2, 3, 4}), {}, to_scale(0.3)}};
    const Program program = program_for(npu, {{Transfer{{0, 16, 256}, sub.stage.table}},
                                              blocked(conv, npu),
                                              {Wait{Queue::Transfers, 0}},
                                              blocked(sub, npu)});

    const Program decoded = isa->decode(isa->encode(program), LayerTable());
    ASSERT_EQ(decoded.instructions.size(), program.instructions.size());
    for (size_t i = 0; i < program.instructions.size(); ++i) {
      EXPECT_TRUE(decoded.instructions[i].what == program.instructions[i].what) << name << " " << i;
    }
  }
}

TEST(EthosUStream, FaultsOnWhatTheHardwareWouldNotRun) {
  const Npu npu = *load_target("ethos-u55-128").npu;
  const auto refuses = [&](const char* words, const Bytes& commands,
                           const char* made_for = "ethos-u55-128") {
    const Bytes payload = ethos_u::write_payload(
        {make_instruction_set(*load_target(made_for).npu)->identity().configuration, commands});
    return fails_with(ErrorKind::Fault, words, [&] {
      make_instruction_set(npu)->decode(payload, LayerTable("1\n1 \"stem\""));
    });
  };
  EXPECT_TRUE(refuses("compiled for ethos-u65-512", {0, 0, 0, 0}, "ethos-u65-512"));
  EXPECT_TRUE(refuses("ends without a stop", {0x11, 0, 0, 0}));
  EXPECT_TRUE(refuses("ends without a stop", {0, 0x40, 0, 0}));
  EXPECT_TRUE(refuses("at byte 4 of the stream, layer 'stem'): command 0x0004 is not known",
                      {0x11, 0, 0, 0, 4, 0, 0, 0}));
  EXPECT_TRUE(refuses("BLOCKDEP is set to 0x4", {0x2F, 1, 4, 0}));
  EXPECT_TRUE(refuses("needs DMA0_SRC_REGION", {ethos_u::kDmaStart, 0, 0, 0}));
}

TEST(EthosUWeights, ReadBackInEveryOrder) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  const char* names[] = {"ethos-u55-32", "ethos-u55-256", "ethos-u65-512"};
  for (int trial = 0; trial < 60; ++trial) {
    const auto isa = make_instruction_set(*load_target(names[trial % 3]).npu);
    const bool depthwise = trial % 4 == 0;
    const int64_t outputs = up_to(40);
    Matrix matrix = copy_kernel(
        dense_map(0, {1, 1, depthwise ? outputs : up_to(40)}, trial % 5 ? DType::I8 : DType::I16),
        dense_map(0, {1, 1, outputs}));
    matrix.kind = depthwise ? Matrix::Kind::Depthwise : Matrix::Kind::Conv;
    if (trial % 2) matrix.traversal = Matrix::Traversal::TapsFirst;
    matrix.y = {up_to(10), 1, up_to(2)};
    matrix.x = {up_to(10), 1, up_to(2)};
    matrix.blocking.block = {2, 2, 16 * up_to(2)};
    Weights weights{std::vector<int16_t>(outputs * matrix.y.taps * matrix.x.taps *
                                         (depthwise ? 1 : matrix.input.shape.channels))};
    for (int16_t& value : weights.values) value = static_cast<int16_t>(up_to(511) - 256);
    for (int64_t i = 0; i < outputs; ++i) {
      weights.bias.push_back((up_to(1000) - 500) << 30);
      weights.scales.push_back({up_to(UINT32_MAX), static_cast<int>(up_to(63))});
    }
    const EncodedWeights encoded = isa->encode_weights(matrix, weights);
    const auto contents = [&](const std::vector<ByteRange>& ranges) {
      std::vector<ByteSpan> spans;
      for (const ByteRange& range : ranges)
        spans.push_back(ByteSpan(encoded.bytes).subspan(range.offset, range.size));
      return spans;
    };
    const auto decode = [&] {
      return isa->decode_weights(matrix, contents(encoded.weights),
                                 contents(encoded.channel_scales));
    };
    ASSERT_TRUE(decode() == weights) << trial;
    matrix.y.taps += 8;
    ASSERT_TRUE(fails_with(ErrorKind::Fault, "hangs the NPU", decode));
  }
}

}  // namespace
}  // namespace tg
