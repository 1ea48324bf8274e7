#include "kernels/float_conv.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "support/kernels.hpp"

namespace tg::kernels {
namespace {

struct Layer {
  ConvGeometry geometry;
  int groups = 1;
  std::vector<float> weights, bias, input;
  float min = -INFINITY, max = INFINITY;
};

Layer random_layer(int seed) {
  std::mt19937 random(seed);
  const auto upto = [&](int most) { return 1 + static_cast<int>(random() % most); };
  const auto floats = [&](int count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(upto(2001) - 1001) / 1000;
    return values;
  };
  const int kind = seed % 3;
  const int groups = kind == 0 ? 1 : kind == 1 ? upto(40) : upto(4);
  const int depth = kind == 1 ? 1 : upto(9);
  const int outputs = groups * (kind == 1 ? 1 : upto(kind == 0 ? 140 : 20));
  // Windows may lie wholly in the padding, and may leave input unread.
  const ConvGeometry g{upto(9), upto(20), groups * depth, upto(6),    upto(15),
                       outputs, upto(3),  upto(4),        upto(2),    upto(3),
                       upto(2), upto(2),  upto(3) - 1,    upto(3) - 1};
  Layer layer{g, groups, floats(outputs * g.kernel_height * g.kernel_width * depth),
              floats(seed % 2 * outputs), floats(g.in_height * g.in_width * g.in_channels)};
  if (seed % 5 < 2) layer.min = 0, layer.max = 0.75F;
  return layer;
}

double plain_output(const Layer& layer, int pixel, int channel) {
  const ConvGeometry& g = layer.geometry;
  const int depth = g.in_channels / layer.groups;
  const int group = channel / (g.out_channels / layer.groups);
  double sum = layer.bias.empty() ? 0 : layer.bias[channel];
  for (int tap = 0; tap < g.kernel_height * g.kernel_width; ++tap) {
    const int y =
        pixel / g.out_width * g.stride_y + tap / g.kernel_width * g.dilation_y - g.pad_top;
    const int x =
        pixel % g.out_width * g.stride_x + tap % g.kernel_width * g.dilation_x - g.pad_left;
    if (y < 0 || y >= g.in_height || x < 0 || x >= g.in_width) continue;
    for (int c = 0; c < depth; ++c) {
      sum += double{layer.input[(y * g.in_width + x) * g.in_channels + group * depth + c]} *
             layer.weights[(channel * g.kernel_height * g.kernel_width + tap) * depth + c];
    }
  }
  return std::clamp<double>(sum, layer.min, layer.max);
}

FloatConv packed(const Layer& layer, const KernelTable& table = active_kernels()) {
  return {layer.geometry, {layer.weights, layer.bias, layer.groups, layer.min, layer.max}, table};
}

std::vector<float> run(const Layer& layer, const KernelTable& table, ThreadPool& pool) {
  const ConvGeometry& g = layer.geometry;
  std::vector<float> result(int64_t{g.out_height} * g.out_width * g.out_channels);
  Misaligned input(ByteSpan(reinterpret_cast<const uint8_t*>(layer.input.data()),
                            layer.input.size() * sizeof(float)));
  Misaligned output(result.size() * sizeof(float));
  Workers workers(pool);
  packed(layer, table).run(input.data(), output.data(), workers);
  std::memcpy(result.data(), output.data(), output.span().size());
  return result;
}

void expect_plain_sums(const Layer& layer, double slack, ThreadPool& pool) {
  const int channels = layer.geometry.out_channels;
  std::vector<std::vector<float>> results;
  for (const KernelTable& table : tested_kernels()) results.push_back(run(layer, table, pool));
  for (int i = 0; i < std::ssize(results[0]); ++i) {
    const double expected = plain_output(layer, i / channels, i % channels);
    for (const std::vector<float>& result : results)
      ASSERT_NEAR(result[i], expected, slack) << "element " << i;
  }
  // All but the portable table fuse multiply and add.
  for (size_t table = 2; table < results.size(); ++table) ASSERT_EQ(results[table], results[1]);
}

/// Its sums are of about size 1.
Layer filled(const ConvGeometry& g, int groups, std::mt19937& random) {
  const int size = g.kernel_height * g.kernel_width * g.in_channels / groups;
  Layer layer{g, groups, std::vector<float>(int64_t{g.out_channels} * size),
              std::vector<float>(g.out_channels),
              std::vector<float>(int64_t{g.in_height} * g.in_width * g.in_channels)};
  std::normal_distribution<float> normal;
  for (auto* values : {&layer.weights, &layer.bias, &layer.input})
    std::ranges::generate(*values, [&] { return normal(random); });
  for (float& weight : layer.weights) weight /= std::sqrt(static_cast<float>(size));
  return layer;
}

TEST(FloatConv, MatchesPlainSumsOnEveryTable) {
  ThreadPool pool(1);
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    expect_plain_sums(random_layer(seed), 2e-5, pool);
  }
}

TEST(FloatConv, SlidesDepthwiseWindowsOverEdgesAndTails) {
  ThreadPool pool(3);
  std::mt19937 random(0);
  const auto upto = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    const int taps = 3 + i % 2 * 2, stride = 1 + i / 2 % 2, channels = 7 + upto(30),
              width = upto(40);
    const Layer layer =
        filled({upto(5), width * stride + upto(3) - 1, channels, upto(3), width, channels, taps,
                taps, stride, stride, 1, 1, upto(3) - 1, upto(4) - 2},
               channels, random);
    EXPECT_EQ(packed(layer).name(), "float32 depthwise");
    expect_plain_sums(layer, 2e-5, pool);
  }
}

TEST(FloatConv, WinogradStaysAccurate) {
  ThreadPool pool(3);
  std::mt19937 random(0);
  const auto upto = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int i = 0; i < 6 && !HasFailure(); ++i) {
    const int height = 17 + upto(6), width = 17 + upto(12), pad = i % 3;
    Layer layer = filled({height + 2 - 2 * pad, width + 2 - 2 * pad, 28 + upto(9), height, width,
                          i == 0 ? 75 : 28 + upto(9), 3, 3, 1, 1, 1, 1, pad, pad},
                         1, random);
    if (i % 2) layer.min = 0, layer.max = 1;
    EXPECT_EQ(packed(layer).name(), "float32 Winograd");
    expect_plain_sums(layer, 1e-4, pool);
  }
}

TEST(FloatConv, SumsDeepWindowsInBlocks) {
  ThreadPool pool(3);
  std::mt19937 random(0);
  for (const ConvGeometry& g : {ConvGeometry{13, 1, 2101, 13, 1, 75, 1, 1},
                                {3, 4, 301, 2, 3, 21, 3, 3, 1, 1, 1, 1, 1, 1}}) {
    Layer layer = filled(g, 1, random);
    layer.min = -0.5F, layer.max = 1;
    expect_plain_sums(layer, 2e-5, pool);
  }
}

TEST(FloatConv, KeepsFourBitWeightsAsNibbles) {
  ThreadPool pool(3);
  std::mt19937 random(0);
  for (const int group : {16, 32, 128}) {
    constexpr int kDepth = 531;
    Layer layer = filled({group / 16, 1, kDepth, group / 16, 1, 131, 1, 1}, 1, random);
    float scale = 0;
    int zero = 0;
    for (size_t i = 0; i < layer.weights.size(); ++i) {
      if (i % kDepth % group == 0)
        scale = layer.weights[i] / 8, zero = static_cast<int>(random() % 16);
      layer.weights[i] = static_cast<float>(static_cast<int>(random() % 16) - zero) * scale;
    }
    EXPECT_EQ(packed(layer).name(), "int4 dense");
    expect_plain_sums(layer, 2e-5, pool);
    layer.weights[9999] += 1e-4F;
    EXPECT_EQ(packed(layer).name(), "float32 dense");
  }
}

TEST(FloatConv, GivesTheSameAtAnyThreadCount) {
  ThreadPool one(1);
  ThreadPool three(3);
  std::mt19937 random(1);
  for (const int groups : {1, 72}) {
    Layer layer{{40, 41, 72, 40, 41, 72, 3, 3, 1, 1, 1, 1, 1, 1}, groups};
    layer.weights.resize(72 * 9 * 72 / groups);
    layer.input.resize(int64_t{40} * 41 * 72);
    for (auto* values : {&layer.weights, &layer.input})
      std::generate(values->begin(), values->end(),
                    [&] { return std::sin(static_cast<float>(random() % 999)); });
    EXPECT_EQ(run(layer, active_kernels(), three), run(layer, active_kernels(), one));
  }
}

TEST(FloatConv, KeepsNanAndClampsInfinity) {
  ThreadPool pool(1);
  const Layer layer{{1, 3, 1, 1, 3, 1, 1, 1}, 1, {2}, {}, {NAN, INFINITY, -INFINITY}, 0, 6};
  for (const KernelTable& table : tested_kernels()) {
    const std::vector<float> result = run(layer, table, pool);
    EXPECT_TRUE(std::isnan(result[0]));
    EXPECT_EQ(result[1], 6);
    EXPECT_EQ(result[2], 0);
  }
}

}  // namespace
}  // namespace tg::kernels
