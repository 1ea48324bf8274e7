#include "backends/ethos_u/weight_stream.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "backends/ethos_u/weight_plan.hpp"
#include "support/errors.hpp"

namespace tg::ethos_u {
namespace {

using Weights = std::vector<int16_t>;

struct Field {
  int value, bits;
};

/// A stream of these fields, filled up with ones.
Bytes stream_of(std::initializer_list<std::vector<Field>> groups) {
  Bytes bytes(32, 0xff);
  int position = 0;
  for (const std::vector<Field>& fields : groups) {
    for (const Field field : fields) {
      for (int bit = 0; bit < field.bits; ++bit, ++position) {
        if ((field.value >> bit & 1) == 0) bytes.at(position / 8) ^= 1 << position % 8;
      }
    }
  }
  return bytes;
}

std::vector<Field> header(int run_shift, int count, int index_shift, bool sets_alphabet) {
  return {{run_shift, 3}, {count - 1, 15}, {index_shift, 3}, {0, 1}, {sets_alphabet, 1}};
}

std::vector<Field> no_palette(int offset = 0, int width = 2) {
  return {{offset, 5}, {0, 5}, {width - 2, 3}};
}

testing::AssertionResult is_refused(const Bytes& stream, std::string_view cause,
                                    size_t limit = 1000) {
  return fails_with(ErrorKind::Fault, cause, [&] { decompress_weights(stream, limit); });
}

TEST(PlainWeightStream, HoldsAByteForEachWeight) {
  for (const int64_t count : {int64_t{2}, int64_t{7}, int64_t{256}, kMostPlainWeights}) {
    for (int first = -kMostPlainMagnitude; first <= kMostPlainMagnitude; first += 127) {
      Weights weights{static_cast<int16_t>(first)};
      Bytes stream = plain_head(count, first);
      for (int i = 1; i < count; ++i) {
        weights.push_back(static_cast<int16_t>(i % 255 - kMostPlainMagnitude));
        stream.push_back(plain_code(weights.back()));
      }
      append_bytes(stream, plain_tail(count));
      EXPECT_EQ(stream.size() % 16, 0);
      EXPECT_EQ(decompress_weights(stream, count), weights);
    }
  }
}

class WeightStream : public testing::Test {
 protected:
  int below(int end) { return static_cast<int>(random_() % end); }

  /// Stretches that differ in spread, in their number of values and in sparsity.
  Weights random_weights(int stretches, int longest) {
    Weights weights;
    for (int stretch = 0; stretch < stretches; ++stretch) {
      const int spread = (1 << below(9)) - 1;
      Weights values(below(2) == 0 ? 1 + below(40) : 600);
      for (int16_t& value : values) value = static_cast<int16_t>(below(2 * spread + 1) - spread);
      const int one_in = 1 << std::max(0, below(12) - 5);
      for (int i = below(longest); i >= 0; --i) {
        const int pick = std::min(below(values.size()), below(values.size()));
        weights.push_back(below(one_in) == 0 ? values[pick] : int16_t{0});
      }
      if (below(3) == 0) weights.back() = below(2) == 0 ? -255 : 255;
    }
    return weights;
  }

  static size_t checked_size(const Weights& weights) {
    const Bytes stream = compress_weights(weights);
    EXPECT_EQ(stream.size() % 16, 0U);
    EXPECT_TRUE(decompress_weights(stream, weights.size()) == weights);
    return stream.size();
  }

  std::mt19937 random_{1};
};

TEST_F(WeightStream, ReadsAStreamWrittenOutByHand) {
  // Indices 1, 0, 5 with shift 1; runs 2, 0, 1, 0 with shift 0; palette {7, -3}, then codes from 4.
  const Bytes stream = stream_of({header(0, 3, 1, true),
                                  {{4, 5}, {1, 5}, {2, 3}, {14, 4}, {7, 4}},
                                  {{0b100, 12}, {0b0010011, 12}, {1, 1}},
                                  {{1, 1}, {0, 1}, {1, 1}}});
  EXPECT_EQ(decompress_weights(stream, 6), (Weights{0, 0, -3, 7, 0, -3}));
}

TEST_F(WeightStream, RandomWeightsComeBack) {
  for (int i = 0; i < 600 && !HasFailure(); ++i) {
    checked_size(random_weights(1 + below(4), 1 << below(12)));
  }
}

TEST_F(WeightStream, EveryValueComesBackAloneAndAsAnOutlier) {
  for (int16_t value = -255; value <= 255; ++value) {
    Weights weights = {value};
    checked_size(weights);
    for (int i = 0; i < 100; ++i) weights.push_back(static_cast<int16_t>(below(3) - 1));
    checked_size(weights);
  }
}

TEST_F(WeightStream, NoWeightsGiveTheEndMarkerAlone) {
  EXPECT_EQ(compress_weights({}), Bytes(16, 0xff));
  EXPECT_EQ(checked_size({}), 16U);
}

TEST_F(WeightStream, ZerosAloneAreMinusZeroAndARun) {
  // Index 1 with shift 0; runs 0 and 63 with shift 3, whose quotients span two chunks.
  Bytes expected = stream_of({header(3, 1, 0, true),
                              no_palette(),
                              {{1, 12}, {0xfe, 8}, {0, 1}},
                              {{0, 8}, {0, 3}},
                              {{7, 3}}});
  expected.resize(16);
  EXPECT_EQ(compress_weights(Weights(64)), expected);
}

TEST_F(WeightStream, SlicesStayUnderTheLongestThatVelaWrites) {
  for (const int count : {32767, 32768, 70000}) {
    const Weights weights(count, 9);
    checked_size(weights);
    for (const auto& section : weight_format::plan_sections(weights)) {
      EXPECT_NE(section.alphabet.palette_size, 1);
      for (const auto& slice : section.slices) EXPECT_LT(slice.count, 32768);
    }
  }
}

TEST_F(WeightStream, SizeFollowsWhatTheWeightsHold) {
  constexpr int kCount = 16000;
  const auto bits_each = [&](const auto& weight_at) {
    Weights weights;
    for (int i = 0; i < kCount; ++i) weights.push_back(static_cast<int16_t>(weight_at(i)));
    return 8.0 * checked_size(weights) / kCount;
  };
  EXPECT_LT(bits_each([](int) { return 0; }), 0.14);
  EXPECT_LT(bits_each([&](int) { return below(511) - 255; }), 9.02);
  EXPECT_LT(bits_each([&](int) { return below(16) * 30 - 220; }), 4.02);
  EXPECT_LT(bits_each([&](int i) { return i % 16 == 0 ? below(255) - 127 : 0; }), 0.85);
  // Four values at a time, and other ones every 700 weights.
  EXPECT_LT(bits_each([&](int i) { return below(4) * 50 + i / 700; }), 2.15);
}

TEST_F(WeightStream, StreamsMayFollowEachOther) {
  Bytes stream = compress_weights(Weights{1, 2});
  append_bytes(stream, compress_weights(Weights{0, -3}));
  EXPECT_EQ(decompress_weights(stream, 4), (Weights{1, 2, 0, -3}));
}

TEST_F(WeightStream, EachFaultNamesItsCause) {
  EXPECT_TRUE(is_refused(stream_of({header(4, 1, 0, true)}), "reserved zero-run divisor"));
  EXPECT_TRUE(is_refused(stream_of({header(6, 1, 6, true)}), "reserved weight divisor"));
  EXPECT_TRUE(is_refused(stream_of({header(6, 1, 0, false)}), "sets no palette"));
  EXPECT_TRUE(is_refused(
      stream_of({header(6, 1, 0, true), no_palette(), {{0, 12}}, header(0, 1, 0, false)}),
      "at byte 6 switches zero runs"));
  EXPECT_TRUE(is_refused(stream_of({header(6, 1, 7, true), no_palette(1, 9), {{511, 9}}}),
                         "more than 9 bits"));
  EXPECT_TRUE(is_refused(
      stream_of({header(6, 1, 0, true), no_palette(), {{0xffffff, 24}, {0xf, 12}, {0xf, 4}}}),
      "quotient over 31"));
  EXPECT_TRUE(is_refused(compress_weights(Weights(5000)), "more than 4999 weights", 4999));
}

TEST_F(WeightStream, EveryCutBeforeTheEndMarkerIsAFault) {
  const Weights weights = random_weights(4, 200);
  Bytes stream = compress_weights(weights);
  while (stream.back() == 0xff) stream.pop_back();
  for (auto end = stream.begin(); end != stream.end(); ++end) {
    EXPECT_TRUE(is_refused(Bytes(stream.begin(), end), "cut short", weights.size()));
  }
}

TEST_F(WeightStream, DamageGivesAFaultOrLegalWeights) {
  constexpr size_t kLimit = 500;
  int faults = 0;
  for (int i = 0; i < 100; ++i) {
    const Bytes whole = compress_weights(random_weights(2, 200));
    for (int trial = 0; trial < 30; ++trial) {
      Bytes stream = whole;
      stream[below(stream.size())] ^= 1 + below(255);
      try {
        const Weights weights = decompress_weights(stream, kLimit);
        ASSERT_LE(weights.size(), kLimit);
        for (const int weight : weights) ASSERT_LE(std::abs(weight), 255);
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), ErrorKind::Fault);
        ++faults;
      }
    }
  }
  EXPECT_GT(faults, 0);
}

}  // namespace
}  // namespace tg::ethos_u
