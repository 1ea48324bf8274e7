#include <rapidcheck.h>

#include <algorithm>
#include <random>

#include "backends/ethos_u85/configuration.hpp"
#include "backends/ethos_u85/fast_weights.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"

namespace tg::ethos_u::u85 {
namespace {

Matrix weighted(Matrix::Kind kind, int64_t outputs, int64_t inputs, const Extent& micro) {
  Matrix matrix = copy_kernel(dense_map(0, {1, 1, inputs}), dense_map(0, {1, 1, outputs}));
  matrix.kind = kind;
  matrix.blocking.block = matrix.blocking.micro_block = micro;
  return matrix;
}

Weights decode_from(const InstructionSet& isa, const Matrix& matrix,
                    const EncodedWeights& encoded) {
  const auto spans = [&](const std::vector<ByteRange>& ranges) {
    std::vector<ByteSpan> all;
    for (const ByteRange& range : ranges)
      all.push_back(ByteSpan(encoded.bytes).subspan(range.offset, range.size));
    return all;
  };
  return isa.decode_weights(matrix, spans(encoded.weights), spans(encoded.channel_scales));
}

class RandomLayers {
 public:
  explicit RandomLayers(unsigned seed) : random_(seed) {}

  /// The formats are standard, 2:4, fast, both of those, and depthwise.
  Matrix matrix(int format, const Extent& micro) {
    const bool is_depthwise = format == 4;
    const int64_t outputs = between(1, 3 * micro.channels);
    Matrix matrix = weighted(is_depthwise ? Matrix::Kind::Depthwise : Matrix::Kind::Conv, outputs,
                             is_depthwise ? outputs : between(1, between(0, 3) ? 20 : 140), micro);
    const bool is_long = matrix.input.shape.channels < 8 || is_depthwise;
    for (KernelAxis* axis : {&matrix.y, &matrix.x})
      *axis = {between(1, is_long ? 9 : 3), between(1, 3), between(1, 2)};
    if (!is_depthwise && between(0, 1)) matrix.traversal = Matrix::Traversal::TapsFirst;
    if (between(0, 1)) matrix.input.type = DType::I16, matrix.blocking.accumulator_bits = 48;
    matrix.blocking.block.channels *= between(1, 2);
    matrix.blocking.skips_zeros = format & 1;
    matrix.blocking.has_fast_weights = format & 2;
    return matrix;
  }

  Weights weights(const Matrix& matrix) {
    const int64_t depth = matrix.sums_channels() ? matrix.input.shape.channels : 1;
    // The fast format takes 2, 4 and 8 bits for these.
    const int64_t most = std::array{1, 7, 127}[between(0, 2)];
    const bool is_wide = matrix.blocking.accumulator_bits == 48;
    const int64_t most_bias = is_wide ? (int64_t{1} << 47) - 1 : INT32_MAX;
    Weights weights;
    for (int64_t channel = 0; channel < matrix.output.shape.channels; ++channel) {
      for (int64_t i = 0; i < matrix.y.taps * matrix.x.taps * depth; ++i) {
        const bool is_pruned = matrix.blocking.skips_zeros && (i % depth + channel) % 2 == 0;
        weights.values.push_back(static_cast<int16_t>(is_pruned ? 0 : between(-most, most)));
      }
      weights.bias.push_back(between(-most_bias - 1, most_bias));
      weights.scales.push_back(
          {between(0, is_wide ? INT16_MAX : INT32_MAX), static_cast<int>(between(0, 63))});
    }
    return weights;
  }

 private:
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  std::mt19937_64 random_;
};

TEST(EthosU85Weights, DecodeToWhatWasEncoded) {
  RandomLayers layers(1);
  for (const Configuration& size : configurations()) {
    const auto isa = make_instruction_set(*load_target(fmt::format("ethos-u85-{}", size.macs)).npu);
    for (const MicroBlock& micro : size.micro_blocks) {
      for (int round = 0; round < 20; ++round) {
        const Matrix matrix = layers.matrix(round % 5, micro.shape);
        const Weights weights = layers.weights(matrix);
        const EncodedWeights encoded = isa->encode_weights(matrix, weights);
        EXPECT_EQ(encoded.weights.size(),
                  matrix.blocking.has_fast_weights ? 1 : size.weight_decoders);
        ASSERT_TRUE(decode_from(*isa, matrix, encoded) == weights) << size.macs << " " << round;
      }
    }
  }
}

TEST(EthosU85Weights, StreamsThatDoNotFitTheirKernelAreRefused) {
  const auto isa = make_instruction_set(*load_target("ethos-u85-512").npu);
  const Weights dense{std::vector<int16_t>(128, 1), std::vector<int64_t>(16),
                      std::vector<Scale>(16)};
  const Matrix plain = weighted(Matrix::Kind::Conv, 16, 8, {2, 2, 16});
  const auto is_refused = [&](const Matrix& written, const Matrix& read, const char* words) {
    const EncodedWeights encoded = isa->encode_weights(written, dense);
    return fails_with(ErrorKind::Fault, words, [&] { decode_from(*isa, read, encoded); });
  };
  Matrix sparse = plain;
  sparse.blocking.skips_zeros = true;
  EXPECT_TRUE(is_refused(sparse, sparse, "said to be 2:4 sparse"));
  Matrix fast = plain;
  fast.blocking.has_fast_weights = true;
  for (const Matrix& written : {plain, fast}) {
    Matrix read = written;
    read.x.taps = 2;
    EXPECT_TRUE(is_refused(written, read, "hangs the NPU"));
    read.output.shape.channels = 17;
    EXPECT_TRUE(is_refused(written, read, "too few for 17 channels"));
  }
  Matrix depthwise = fast;
  depthwise.kind = Matrix::Kind::Depthwise;
  EXPECT_TRUE(is_refused(fast, depthwise, "only a convolution takes fast weights"));
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "no header", [] { decompress_fast(Bytes(16), 1); }));
}

TEST(EthosU85Weights, FastCodesKeepAnyValuesThatSpanAByte) {
  EXPECT_TRUE(rc::check([] {
    const int least = *rc::gen::inRange(-255, 1);
    const auto values = *rc::gen::nonEmpty(rc::gen::container<std::vector<int16_t>>(
        rc::gen::inRange<int16_t>(static_cast<int16_t>(least), static_cast<int16_t>(least + 256))));
    const Bytes stream = compress_fast(values, true);
    RC_ASSERT(std::ssize(stream) ==
              fast_weight_bytes(std::ssize(values), fast_weight_bits(values)));
    RC_ASSERT(decompress_fast(stream, std::ssize(values)) == values);
  }));
}

}  // namespace
}  // namespace tg::ethos_u::u85
