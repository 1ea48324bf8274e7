#include "pipeline/build.hpp"

#include <gmock/gmock.h>

#include "graph/text.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"

namespace tg::pipeline {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Stages : public testing::Test {
 protected:
  Build built() { return build({graph, target}, {}, options, family, context); }

  Graph graph = parse_graph(R"(input %x: float32[1, 4]
%unused: float32[1, 4] = Binary(%x, %x) kind=add
const %w: float32[2, 4] = [1, 2, 3, 4, -1, 0.5, 2, -3]
%y: float32[1, 2] = FullyConnected(%x, %w) from "dense"
output %y
)");
  Target target = load_target("ethos-u55-128");
  BuildOptions options{.quantise = {{quant::Recipe::for_target(target.numbers)}},
                       .quantises = true,
                       .compile = CompileOptions()};
  Family family;
  Context context{std::make_shared<ThreadPool>(1)};
};

TEST_F(Stages, LoadCutsTheModel) {
  const Opened cut = load({{graph, target}}, {.cut_outputs = {"unused"}}, context);
  EXPECT_EQ(operator_names(cut.package.graph), "Binary");
}

TEST_F(Stages, AFloatModelNeedsSamples) {
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "Give --calib", [&] { built(); }));
}

TEST_F(Stages, ComeInOrderAndLeaveEarlierGraphsAsTheyWere) {
  std::vector<std::string> stages;
  std::vector<std::string> texts;
  context.dump = [&](std::string_view stage, const std::function<std::string()>& text) {
    stages.emplace_back(stage);
    texts.push_back(text());
  };
  options.quantise.may_use_random_inputs = true;
  const Build result = built();
  ASSERT_THAT(stages,
              ElementsAre("simplify", "legalise", "quantize", "lower", "schedule", "encode"));
  EXPECT_EQ(operator_names(parse_graph(texts[0])), "FullyConnected");
  EXPECT_EQ(to_text(result.source.value()), texts[0]);
  EXPECT_EQ(to_text(result.legalised.value()), texts[1]);
  EXPECT_THAT(texts[2], HasSubstr("int8"));
  EXPECT_TRUE(result.compiled);
  EXPECT_FALSE(result.accuracy.fidelity.is_known);
}

}  // namespace
}  // namespace tg::pipeline
