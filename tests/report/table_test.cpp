#include "report/table.hpp"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "base/text.hpp"

namespace tg::report {
namespace {

using testing::ElementsAre;

TEST(Table, ShowsRowsOfDifferentLengths) {
  EXPECT_EQ(to_text({{"run", {}, {{"y", "int8[4]", "equal"}, {"top-1", "90%"}}}}),
            "run\n  y      int8[4]  equal\n  top-1  90%\n");
  EXPECT_EQ(to_text({{"run", {}, {{"a"}, {"b", "c"}}}}), "run\n  a\n  b  c\n");
}

TEST(ShortNames, KeepTheEndAndShowWhereNamesWithOneEndDiffer) {
  EXPECT_THAT(short_names({"conv", "model/block_1/expand/Relu"}, 20),
              ElementsAre("conv", "...ock_1/expand/Relu"));
  EXPECT_THAT(
      short_names({"model/gru_a/cell/kernel/BiasAdd", "model/gru_b/cell/kernel/BiasAdd"}, 20),
      ElementsAre("...l/gru_a...BiasAdd", "...l/gru_b...BiasAdd"));
}

TEST(ShortNames, AreEqualOnlyForEqualNamesAndSplitNoLetter) {
  const std::string pieces[] = {"a", "é", "ɩ", "...", "/the_same_long_part"};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::string> names(30);
    for (std::string& name : names) {
      for (int i = 0; i < 5; ++i) name += pieces[random() % std::size(pieces)];
    }
    const std::vector<std::string> shown = short_names(names, 16);
    std::map<std::string, std::string> owners;
    for (size_t i = 0; i < names.size(); ++i) {
      ASSERT_EQ(owners.try_emplace(shown[i], names[i]).first->second, names[i]);
      ASSERT_EQ(printable(shown[i]), shown[i]);
    }
  }
}

TEST(Table, WrapsSentencesUnderTheirColumn) {
  const std::string word(60, 'w');
  EXPECT_EQ(
      to_text({{.title = "Steps", .rows = {{"1.", word + " " + word + " end"}}, .wraps = true}}),
      "Steps\n  1.  " + word + "\n      " + word + " end\n");
  const std::string command = "`" + word + " " + word + "`";
  EXPECT_EQ(to_text({{.title = "Steps", .rows = {{"Run " + command}}, .wraps = true}}),
            "Steps\n  Run\n  " + command + "\n");
}

}  // namespace
}  // namespace tg::report
