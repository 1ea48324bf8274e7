#include <random>

#include "npu/program/layer_table.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"

namespace tg {
namespace {

TEST(FeatureMap, ACropKeepsEachElementsAddressAndItsRangesAreTight) {
  std::mt19937 random(1);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (int trial = 0; trial < 500; ++trial) {
    FeatureMap map = dense_map(0, {1 + below(6), 1 + below(6), 17 + below(30)});
    map.base = {10000, 20000, 30000, 40000};
    map.left_width = 1 + below(6);
    map.left_top_height = 1 + below(6);
    map.right_top_height = 1 + below(6);
    map.layout = below(2) ? Layout::Nhcwb16 : Layout::Linear;
    map.stride_brick = 100;
    if (below(2)) map.stride_y = -map.stride_y;
    const Extent at{below(map.shape.height), below(map.shape.width), 16 * below(2)};
    const Extent size{1 + below(map.shape.height - at.height),
                      1 + below(map.shape.width - at.width),
                      1 + below(map.shape.channels - at.channels)};
    const FeatureMap part = map.crop(at, size);
    int64_t least = INT64_MAX;
    int64_t most = 0;
    for (int64_t i = 0; i < size.elements(); ++i) {
      const Extent p{i / size.channels / size.width, i / size.channels % size.width,
                     i % size.channels};
      const int64_t address =
          part.pixel_offset(p.height, p.width) + part.channel_offset(p.channels);
      ASSERT_EQ(address, map.pixel_offset(at.height + p.height, at.width + p.width) +
                             map.channel_offset(at.channels + p.channels));
      least = std::min(least, address);
      most = std::max(most, address);
    }
    int64_t start = INT64_MAX;
    int64_t end = 0;
    for (const ByteRange& range : part.tile_ranges()) {
      start = std::min(start, range.offset);
      end = std::max(end, range.end());
    }
    ASSERT_EQ(std::pair(start, end), std::pair(least, most + 1));
  }
}

TEST(ProgramVerifier, NamesTheInstructionAndItsLayer) {
  const Npu npu = *load_target("ethos-u55-128").npu;
  const RegionSizes sizes{64, 128, 0, 0, 0, 0, 0, 0, npu.local_memory.bytes()};
  const auto refuses = [&](const char* words, void (*spoil)(Matrix&)) {
    Program program = program_for(
        npu, {blocked(copy_kernel(dense_map(0, {2, 2, 16}), dense_map(64, {2, 2, 16})), npu)});
    program.layers = {"stem"};
    program.instructions[0].layer = 0;
    verify(program, sizes);
    spoil(std::get<Matrix>(program.instructions[0].what));
    return fails_with(ErrorKind::Fault,
                      std::string("instruction 0 (sum_pool, layer 'stem'): ") + words,
                      [&] { verify(program, sizes); });
  };
  EXPECT_TRUE(refuses("it writes 64 bytes at arena+65", [](Matrix& m) { ++m.output.base[0]; }));
  EXPECT_TRUE(refuses("it reads 64 bytes at fast+0", [](Matrix& m) { m.input.region = 2; }));
  EXPECT_TRUE(refuses("it writes to the constants",
                      [](Matrix& m) { m.output.region = 0, m.output.base[0] = 0; }));
  EXPECT_TRUE(refuses("the strides of the output", [](Matrix& m) { m.output.stride_y = 0; }));
  EXPECT_TRUE(refuses("an input of 2x2x16 does not give", [](Matrix& m) { m.y.taps = 2; }));
}

TEST(LayerTable, SpellsEachNameOnce) {
  const Program program{{{Wait{}, 0, 1}, {Wait{}, 0, 0}, {Wait{}, 0, 1}}, {"a", "b"}};
  const std::string text = LayerTable::write(program);
  EXPECT_EQ(text, "layers 1\n1 \"b\"\n1 \"a\"\n1 as 0\n");
  const LayerTable table(text);
  EXPECT_EQ(table.names().at(table.layer_of(2)), "b");
  EXPECT_THROW(LayerTable("1 as 0"), Error);
}

TEST(LayerTable, ReadsBack) {
  const Program program{{{Wait{}, 0, 1}, {Wait{}, 0, 1}, {Wait{}}, {Wait{}, 0, 0}}, {"a\n", "b"}};
  const std::string text = LayerTable::write(program);
  EXPECT_EQ(text, "layers 1\n2 \"b\"\n1\n1 \"a\\x0a\"\n");
  const LayerTable table(text);
  EXPECT_EQ(table.names().at(table.layer_of(1)), "b");
  EXPECT_EQ(table.layer_of(2), Instruction::kNoLayer);
  EXPECT_EQ(table.names().at(table.layer_of(3)), "a\n");
  EXPECT_EQ(table.layer_of(4), Instruction::kNoLayer);
}

}  // namespace
}  // namespace tg
