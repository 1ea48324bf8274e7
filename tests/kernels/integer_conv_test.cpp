#include "kernels/integer_conv.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/bytes.hpp"
#include "kernels/conv_method.hpp"
#include "support/errors.hpp"
#include "support/kernels.hpp"

namespace tg::kernels {
namespace {

struct Layer {
  ConvGeometry geometry;
  ConvArithmetic arithmetic;
  std::vector<int16_t> weights;
  std::vector<int64_t> input;
};

int64_t plain_sum(const Layer& layer, int out_y, int out_x, int channel) {
  const ConvGeometry& g = layer.geometry;
  const int depth = filter_depth(g);
  const int16_t* weight = &layer.weights[channel * filter_size(g)];
  int64_t sum = 0;
  for (int ky = 0; ky < g.kernel_height; ++ky) {
    for (int kx = 0; kx < g.kernel_width; ++kx, weight += depth) {
      const int y = out_y * g.stride_y + ky * g.dilation_y - g.pad_top;
      const int x = out_x * g.stride_x + kx * g.dilation_x - g.pad_left;
      if (y < 0 || y >= g.in_height || x < 0 || x >= g.in_width) continue;
      const int64_t* in = &layer.input[(y * g.in_width + x) * g.in_channels];
      for (int c = 0; c < depth; ++c) {
        sum += (in[g.depthwise ? channel : c] - layer.arithmetic.input_zero_point) * weight[c];
      }
    }
  }
  return sum;
}

std::vector<int64_t> plain_conv(const Layer& layer) {
  const ConvGeometry& g = layer.geometry;
  const ConvArithmetic& a = layer.arithmetic;
  std::vector<int64_t> output;
  for (int pixel = 0; pixel < g.out_height * g.out_width; ++pixel) {
    for (int c = 0; c < g.out_channels; ++c) {
      const int64_t sum = plain_sum(layer, pixel / g.out_width, pixel % g.out_width, c);
      if (a.real) {
        const float real =
            std::clamp(static_cast<float>(sum) * a.real->scales[c] + a.real->shifts[c], a.real->min,
                       a.real->max);
        output.push_back(a.output_type == DType::F32 ? std::bit_cast<int32_t>(real)
                                                     : std::llrint(real) + a.output_zero_point);
        continue;
      }
      const Int128 scaled = rescale(sum + a.bias[c], a.scale[c], a.rounding);
      output.push_back(
          static_cast<int64_t>(std::clamp<Int128>(scaled + a.output_zero_point, a.min, a.max)));
    }
  }
  return output;
}

Bytes stored(const std::vector<int64_t>& values, DType type) {
  const size_t width = byte_width(type);
  Bytes bytes(values.size() * width);
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * width], &values[i], width);
  return bytes;
}

class IntegerConvTest : public testing::Test {
 protected:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(high - low + 1));
  }
  int small(int low, int high) { return static_cast<int>(between(low, high)); }
  int64_t often_extreme(int64_t low, int64_t high) {
    const int kind = small(0, 3);
    return kind == 0 ? low : kind == 1 ? high : between(low, high);
  }

  ConvGeometry random_geometry() {
    ConvGeometry g = {small(1, 9),  small(1, 9), small(1, 20), small(1, 6),  small(1, 7),
                      small(1, 36), small(1, 4), small(1, 4),  small(1, 3),  small(1, 3),
                      small(1, 2),  small(1, 2), small(-1, 3), small(-1, 3), small(0, 2) == 0};
    if (g.depthwise) g.in_channels = g.out_channels;
    return g;
  }

  /// A layer whose scales spread its outputs over their type, as those of a real one do.
  Layer random_layer(const ConvGeometry& g, DType in, DType out) {
    Layer layer = {
        g,
        {in, out, in == DType::I16 ? 0 : small(lowest(in), highest(in)), small(0, 100),
         static_cast<int32_t>(lowest(out)) + small(0, 9),
         static_cast<int32_t>(highest(out)) - small(0, 9), static_cast<Rounding>(small(0, 2))}};
    layer.weights.resize(filter_size(g) * g.out_channels);
    // Any weights; int8; or uint8 less a zero point.
    const int kind = small(0, 2);
    const int least = kind == 0   ? -255
                      : kind == 1 ? -128
                                  : static_cast<int>(often_extreme(-255, 0));
    for (int16_t& weight : layer.weights)
      weight = static_cast<int16_t>(often_extreme(least, kind == 0 ? 255 : least + 255));
    if (small(0, 2) == 0) layer.arithmetic.min = layer.arithmetic.output_zero_point;
    layer.input.resize(static_cast<size_t>(g.in_height) * g.in_width * g.in_channels);
    for (int64_t& value : layer.input) value = often_extreme(lowest(in), highest(in));
    const int shift = 42 + 8 * (byte_width(in) - std::min(byte_width(out), 2));
    for (int c = 0; c < g.out_channels; ++c) {
      layer.arithmetic.bias.push_back(between(-50'000, 50'000));
      layer.arithmetic.scale.push_back({between(1 << 30, UINT32_MAX), shift + small(-2, 2)});
    }
    return layer;
  }

  Layer random_layer(const ConvGeometry& g) {
    constexpr DType kTypes[] = {DType::I8, DType::U8, DType::I16, DType::I32};
    const DType in = kTypes[small(0, 2)];
    return random_layer(g, in, kTypes[small(0, 3)]);
  }

  testing::AssertionResult is_exact(const Layer& layer) {
    Misaligned input(stored(layer.input, layer.arithmetic.input_type));
    const Bytes expected = stored(plain_conv(layer), layer.arithmetic.output_type);
    for (const KernelTable& table : tested_kernels()) {
      const IntegerConv conv(layer.geometry, layer.arithmetic, layer.weights, table);
      for (ThreadPool* pool : {&one_thread_, &three_threads_}) {
        Misaligned output(expected.size());
        Workers workers(*pool);
        conv.run(input.data(), output.data(), workers);
        if (output.contents() != expected)
          return testing::AssertionFailure() << table.name << " on " << pool->size() << " threads";
      }
    }
    return testing::AssertionSuccess();
  }

  static bool is_packed(const Layer& layer) {
    return IntegerConv(layer.geometry, layer.arithmetic, layer.weights).name() != "scalar integer";
  }

  std::mt19937_64 random_{1};
  ThreadPool one_thread_{1};
  ThreadPool three_threads_{3};
};

TEST_F(IntegerConvTest, RandomShapesAndTypes) {
  for (int i = 0; i < 400; ++i) ASSERT_TRUE(is_exact(random_layer(random_geometry()))) << i;
}

TEST_F(IntegerConvTest, RealScalesRoundTiesToEven) {
  for (int i = 0; i < 150; ++i) {
    constexpr DType kTypes[] = {DType::I8, DType::U8, DType::F32};
    Layer layer = random_layer(random_geometry(), kTypes[i % 2], kTypes[i % 3 % 2]);
    ConvArithmetic& a = layer.arithmetic;
    a.output_type = kTypes[i % 3];
    a.real = {{},
              {},
              static_cast<float>(a.min - a.output_zero_point),
              static_cast<float>(a.max - a.output_zero_point)};
    if (i % 5 == 0) {
      for (int16_t& weight : layer.weights) weight = static_cast<int16_t>(small(0, 30) == 0);
    }
    for (int c = 0; c < layer.geometry.out_channels; ++c) {
      a.real->scales.push_back(i % 5 == 0 ? 0.5F : static_cast<float>(small(1, 999)) * 1e-6F);
      a.real->shifts.push_back(static_cast<float>(small(-99, 99)) / 4);
    }
    ASSERT_TRUE(is_exact(layer)) << i;
  }
}

TEST_F(IntegerConvTest, WideRowsAndManyChannels) {
  for (int i = 0; i < 60; ++i) {
    const int stride = small(1, 2);
    const int taps = 2 * small(0, 2) + 1;
    const bool is_wide = i % 4 < 2;
    const int width = is_wide ? small(40, 400) : small(1, 30);
    const int channels = is_wide ? 4 * small(1, 7) : small(60, 200);
    ConvGeometry g{small(1, 3),          width * stride, small(1, 9), small(1, 2), width, channels,
                   i % 3 ? taps : 1,     taps,           stride,      stride,      1,     1,
                   i % 3 ? taps / 2 : 0, taps / 2,       i % 2 == 0};
    if (g.depthwise) g.in_channels = channels;
    ASSERT_TRUE(is_exact(random_layer(g))) << i;
  }
}

TEST_F(IntegerConvTest, LayersLargeEnoughForBandsAndThreads) {
  const ConvGeometry geometries[] = {
      {95, 97, 3, 48, 49, 40, 3, 3, 2, 2, 1, 1, 1, 1},
      {57, 55, 17, 57, 55, 24, 1, 1},
      {7, 7, 200, 7, 7, 330, 1, 1},
      {1, 1, 1501, 1, 1, 2001, 1, 1},
      {45, 43, 40, 45, 43, 40, 3, 3, 1, 1, 1, 1, 1, 1, true},
      {90, 86, 40, 45, 43, 40, 3, 3, 2, 2, 1, 1, 0, 0, true},
  };
  for (const ConvGeometry& g : geometries) {
    const Layer layer = random_layer(g, DType::I8, DType::I8);
    EXPECT_TRUE(is_packed(layer));
    EXPECT_TRUE(is_exact(layer)) << g.in_height;
  }
}

TEST_F(IntegerConvTest, EveryShiftWithExtremeMultipliersAndBiases) {
  int packed = 0;
  constexpr int kCases = 64 * 60;
  for (int i = 0; i < kCases; ++i) {
    Layer layer = random_layer({1, 5, 2, 1, 5, 2, 1, 1});
    ConvArithmetic& a = layer.arithmetic;
    for (int c = 0; c < 2; ++c) {
      const int64_t bias_limit = int64_t{1} << small(0, 39);
      a.bias[c] = often_extreme(-bias_limit, bias_limit - 1);
      a.scale[c] = {often_extreme(0, (int64_t{1} << std::min(small(1, 48), 32)) - 1), i % 64};
    }
    if (i % 7 == 0) a.input_zero_point = static_cast<int32_t>(often_extreme(-40'000, 40'000));
    if (i % 11 == 0)
      a.output_zero_point = static_cast<int32_t>(often_extreme(INT32_MIN, INT32_MAX));
    packed += is_packed(layer);
    ASSERT_TRUE(is_exact(layer)) << i;
  }
  EXPECT_GT(packed, kCases / 4);
  EXPECT_LT(packed, kCases * 3 / 4);
}

TEST_F(IntegerConvTest, TiesRoundAsDefined) {
  for (const Rounding rounding : {Rounding::Double, Rounding::HalfUp, Rounding::Floor}) {
    Layer layer = {{1, 256, 1, 1, 256, 16, 1, 1},
                   {DType::I8, DType::I8, 0, 0, -128, 127, rounding},
                   std::vector<int16_t>(16, 1)};
    for (int value = -128; value < 128; ++value) layer.input.push_back(value);
    for (int c = 0; c < 16; ++c) {
      layer.arithmetic.bias.push_back(c - 8);
      layer.arithmetic.scale.push_back({(1 << 30) + c / 8 * (1 << 29), 30 + c % 8});
    }
    EXPECT_TRUE(is_packed(layer));
    EXPECT_TRUE(is_exact(layer));
  }
}

TEST_F(IntegerConvTest, WorstSumsOnBothSidesOfThe32BitBound) {
  constexpr int kMostChannels = INT32_MAX / (255 * 255);
  for (const int channels : {kMostChannels, kMostChannels + 1, 3 * kMostChannels}) {
    Layer layer = {{1, 1, channels, 1, 1, 2, 1, 1},
                   {DType::U8, DType::I32, 0, 0, INT32_MIN, INT32_MAX, Rounding::Double,
                    std::vector<int64_t>(2), std::vector<Scale>(2, {INT32_MAX, 33})},
                   std::vector<int16_t>(channels, 255),
                   std::vector<int64_t>(channels, 255)};
    layer.weights.insert(layer.weights.end(), channels, -255);
    EXPECT_EQ(is_packed(layer), channels == kMostChannels);
    EXPECT_TRUE(is_exact(layer));
  }
}

TEST_F(IntegerConvTest, HugeDilationNeedsNoHugePadding) {
  constexpr int kFar = 1'000'000;
  EXPECT_TRUE(is_exact(random_layer({4, 4, 3, 4, 4, 5, 3, 3, 1, 1, kFar, kFar, kFar, kFar})));
}

TEST(KernelTable, IsFoundByName) {
  for (const KernelTable& table : available_kernels())
    EXPECT_EQ(&kernels_named(table.name), &table);
  EXPECT_TRUE(
      fails_with(ErrorKind::BadInput, "'mmx'; choose from portable", [] { kernels_named("mmx"); }));
}

}  // namespace
}  // namespace tg::kernels
