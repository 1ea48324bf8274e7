#include <random>

#include "npu/program/chain.hpp"
#include "npu/program/layer_table.hpp"
#include "npu/program/text.hpp"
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

/// Where element `at` of a map in any order lies.
int64_t address_in(const FeatureMap& map, Extent at) {
  if (map.order == Order::ReversedH) at.height = map.shape.height - 1 - at.height;
  if (map.order == Order::ReversedW) at.width = map.shape.width - 1 - at.width;
  if (map.order == Order::ReversedC) at.channels = map.shape.channels - 1 - at.channels;
  at = transposed(at, map.order);
  return map.pixel_offset(at.height, at.width) + map.channel_offset(at.channels);
}

TEST(FeatureMap, ThePartsOfAnyBoxKeepTheirAddressesInEveryOrder) {
  std::mt19937 random(1);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (int round = 0; round < 900; ++round) {
    const auto order = static_cast<Order>(round % 9);
    const Extent shape{1 + below(40), 1 + below(40), 1 + below(40)};
    FeatureMap map =
        without_gaps({region::kArena, DType::I16, round % 2 ? Layout::Nhcwb16 : Layout::Linear,
                      transposed(shape, order)});
    map.shape = shape;
    map.order = order;
    const Extent origin{below(shape.height), below(shape.width), below(shape.channels)};
    const Extent size{1 + below(shape.height - origin.height),
                      1 + below(shape.width - origin.width),
                      1 + below(shape.channels - origin.channels)};
    int64_t elements = 0;
    for (const auto& [at, part] : map.split_for_crop(origin, size)) {
      elements += part.elements();
      for (int sample = 0; sample < 8; ++sample) {
        const Extent in{below(part.height), below(part.width), below(part.channels)};
        ASSERT_EQ(address_in(map.crop(at, part), in),
                  address_in(
                      map, {at.height + in.height, at.width + in.width, at.channels + in.channels}))
            << round;
      }
    }
    EXPECT_EQ(elements, size.elements());
  }
}

Program program_of(const std::string& lines) {
  return parse_programs("program format=1 kernels_in_flight=2 transfers_in_flight=1\n" + lines)[0];
}

TEST(Chain, ReadsBackAndSplitsIntoItsMembers) {
  const std::string line =
      "max_pool out=int8[1, 2, 4]@arena+64 out.zero=3 in=int8[1, 2, 4]@arena+0 then mul "
      "prior.zero=-1 a=int8(member 0) a.zero=-1 b=int8[1, 1, 4]@fast+0 scale=[3, 2] then abs "
      "prior=int16 a=int16(member 1) clamp=[0, 9]";
  const Instruction chain = program_of(line).instructions[0];
  EXPECT_EQ(to_text(chain), line);
  std::vector<Instruction> members = members_of(chain);
  ASSERT_EQ(members.size(), 3);
  EXPECT_EQ(members[0].kernel()->output.zero_point, -1);
  EXPECT_EQ(members[1].kernel()->output.type, DType::I16);
  EXPECT_EQ(members[2].kernel()->output, chain.kernel()->output);
  for (const int link : {1, 2}) append_link(*members[0].kernel(), *members[link].as<Vector>());
  EXPECT_TRUE(members[0].what == chain.what);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "conv cannot be chained",
                         [&] { program_of(line + " then conv"); }));
}

TEST(ProgramVerifier, RefusesChainsAccumulatorsAndRunsThatMakeNoSense) {
  const std::string maps = " out=int8[2, 2, 4]@arena+64 in=int8[2, 2, 4]@arena+0 block=[2, 2, 4] ";
  const std::string pool = "sum_pool" + maps;
  const std::string runs = "transfer from=arena+0:12 length=4 counts=[2, 1] from.strides=[8, 0] ";
  const std::pair<std::string, const char*> refusals[] = {
      {pool + "then abs a=int8(member 1)", "a member's number is 1"},
      {pool + "then abs a=int16(member 0)", "not as wide as the result"},
      {pool + "then abs prior=float16 a=float16(member 0)", "only integers can be chained"},
      {pool + "keep=1 then abs a=int8(member 0)", "gives its chain nothing"},
      {pool + "resume=1", "has kept no accumulators"},
      {pool + "keep=1\n" + pool + "\n" + pool + "resume=1", "has kept no accumulators"},
      {"average_pool" + maps + "keep=1", "cannot outlive it"},
      {"load out=int8[2, 2, 4]@arena+0 block=[2, 2, 4]", "start from nothing"},
      {pool + "load=1 addend=int8[1, 2, 4]@arena+0", "of the output's shape"},
      {pool + "load=1 addend=int64[2, 2, 4]@arena+0 addend.zero=1", "cannot have a zero point"},
      {"sum_pool out=int8[255, 255, 64]@arena+0 in=int8[1, 1, 64]@arena+0 block=[1, 1, 1] "
       "pad=[127, 127, 127, 127] keep=1",
       "the number of kept accumulators"},
      {"resize_nearest" + maps + "rows=[0, 1, 0]", "a numerator is 0"},
      {"resize_nearest" + maps + "taps=[2, 1]", "takes no window"},
      {"arg_max_x" + maps + "taps=[2, 1] pad=[1, 0, 0, 0]", "must lie along its axis"},
      {"arg_max_y" + maps + "taps=[2, 1] pad=[1, 0, 0, 0]", "must be plain"},
      {runs + "to=arena+64:9 to.strides=[4, 0]", "not those that its runs touch"},
      {runs + "to=arena+64:4", "over one another"},
      {runs + "to=arena+64:8 to.strides=[-4, 0]", "a stride is -4"}};
  const RegionSizes sizes{0, 256};
  for (const auto& refusal : refusals) {
    EXPECT_TRUE(fails_with(ErrorKind::Fault, refusal.second, [&] {
      verify(program_of(refusal.first), sizes);
    })) << refusal.first;
  }
  verify(program_of(pool + "keep=1\n" + runs + "to=arena+64:8 to.strides=[4, 0]\n" + pool +
                    "resume=1 then abs a=uint8(member 0)"),
         sizes);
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
