#include "target/target.hpp"

#include "graph/text.hpp"
#include "support/errors.hpp"
#include "target/constraints.hpp"

namespace tg {
namespace {

const std::string kBoard = "format = 1\nextends = \"ethos-u65-512\"\n";

TEST(Target, EachBuiltInOneReadsBackFromItsFlattenedText) {
  for (const std::string& name : built_in_target_names()) {
    const Target target = load_target(name);
    EXPECT_EQ(target.text.find("extends"), std::string::npos);
    EXPECT_EQ(parse_target(name, target.text).text, target.text);
  }
}

TEST(Target, AFileOverridesWhatItExtends) {
  const Target target =
      parse_target("board", "\xEF\xBB\xBF" + kBoard + "[memory.sram]\r\nsize_bytes = 1_024\r\n");
  EXPECT_EQ(target.sram().size_bytes, 1024);
  EXPECT_EQ(target.npu->arrays, 2);
  EXPECT_EQ(target.npu->local_memory.banks, 48);
  EXPECT_FALSE(parse_target("board", kBoard + "[placement]\nfast_scratch = \"dram\"").fast_scratch);
}

TEST(Target, AFileReadsWhateverItsLineEndsAndEncoding) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : kBoard) utf16 += {c, '\0'};
  std::string old_mac = kBoard;
  std::replace(old_mac.begin(), old_mac.end(), '\n', '\r');
  for (const std::string& text : {utf16, old_mac})
    EXPECT_EQ(parse_target("board", text).text, parse_target("board", kBoard).text);
}

TEST(Target, AWrongFileNamesTheLineAndTheFix) {
  const std::pair<std::string, const char*> cases[] = {
      {kBoard + "[npu]\narays = 1", "line 4: 'npu.arays' is no known key; did you mean 'arrays'?"},
      {kBoard + "[npu]\narrays = 3", "line 4: 'npu.arrays' must be a whole number from 1 to 2"},
      {kBoard + "[placement]\narena = \"drm\"", "did you mean 'dram'?"},
      {kBoard + "npu = [", "line 3"},
      {kBoard + "[npu]\nclock_mhz = 400e6", "'npu.clock_mhz' must be a number from 1 to 10000"},
      {kBoard + "[npu.rates]\nmax_burst_bytes = 96", "must be a power of two"},
      {kBoard + "[memory.sram]\nbytes_per_cycle = nan", "must be a number"},
      {kBoard + "[memory.sram]\nexternal = 1", "must be true or false"},
      {kBoard + "[memory.psram]\nexternal = true", "'memory.psram.port' is missing"},
      {"format\xC2\xA0= 1", "no-break spaces"},
      {"format = 2", "newer than this release"},
      {"", "format = 1"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(
        fails_with(ErrorKind::BadInput, entry.second, [&] { parse_target("board", entry.first); }));
  }
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "did you mean 'ethos-u55-128'?",
                         [] { load_target("ethos_u55_128"); }));
}

TEST(Constraints, GiveTheRuleWithTheTargetsLimitAndWhatWasFound) {
  const Graph graph = parse_graph(
      "input %x: int8[1, 9, 9, 1] scale=[1] zero_point=[0]\n"
      "%y: int8[1, 2, 1, 1] scale=[1] zero_point=[0] = Pool(%x) kind=average kernel_height=9 "
      "kernel_width=9 pad_top=1\n");
  Npu npu = *load_target("ethos-u55-128").npu;
  const std::string reason = npu_obstacle(graph, graph.nodes[0], npu).value_or("");
  EXPECT_TRUE(reason.starts_with("an average may be 8x8 if it is padded")) << reason;
  EXPECT_TRUE(
      reason.ends_with("found 9x9; start from the float model, where it can become a convolution"))
      << reason;
  npu.limits.padded_average = 9;
  EXPECT_FALSE(npu_obstacle(graph, graph.nodes[0], npu));
}

}  // namespace
}  // namespace tg
