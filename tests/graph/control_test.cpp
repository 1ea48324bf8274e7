#include "cpu/executor.hpp"
#include "graph/text.hpp"
#include "passes/simplify.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

/// Doubles x while it is under 100, and stacks what it was.
constexpr const char* kDoubling = R"(input %limit: int64[]
input %go: bool[]
input %x: int64[]
{
input %i: int64[]
input %x: int64[]
%twice: int64[] = Binary(%x, %x) kind=add
const %end: int64[] = [100]
%more: bool[] = Compare(%twice, %end) kind=less
output %more
output %twice
output %x
}
%last: int64[], %all: int64[8], %count: int64[] = Loop(%limit, %go, %x) body=graph carried=1 rows=8
%seen: int64[8] = Trim(%all, %count)
output %last
output %seen
)";

Tensor number(int64_t value, DType dtype = DType::I64) {
  return Tensor::from_ints({dtype, {}}, {&value, 1});
}

std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs) {
  ThreadPool pool(1);
  return cpu::Executor(graph, pool).run(inputs);
}

TEST(ControlFlow, LoopStopsAtItsConditionOrLimit) {
  Graph graph = parse_graph(kDoubling);
  EXPECT_EQ(to_text(graph), kDoubling);
  Blobs blobs;
  const std::string stored = to_text(graph, blobs);
  graph = parse_graph(stored, [&](int64_t number) { return blobs.all().at(number); });
  passes::simplify(graph);
  const Tensor yes = number(1, DType::Bool);
  EXPECT_EQ(run(graph, {number(50), yes, number(20)})[0].ints(), Shape{160});
  EXPECT_EQ(run(graph, {number(50), yes, number(20)})[1].ints(), (Shape{20, 40, 80}));
  EXPECT_EQ(run(graph, {number(2), yes, number(20)})[1].ints(), (Shape{20, 40}));
  EXPECT_EQ(run(graph, {number(2), number(0, DType::Bool), number(20)})[1].type.shape, Shape{0});
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "past the 8 iterations",
                         [&] { run(graph, {number(50), yes, number(0)}); }));
}

TEST(ControlFlow, EndlessLoopIsAnError) {
  const Graph graph = parse_graph(
      "input %limit: int64[]\n{\ninput %i: int64[]\nconst %go: bool[] = [1]\noutput %go\n}\n"
      "const %go: bool[] = [1]\n%count: int64[] = Loop(%limit, %go) body=graph\noutput %count\n");
  EXPECT_EQ(run(graph, {number(7)})[0].ints(), Shape{7});
  EXPECT_TRUE(
      fails_with(ErrorKind::BadInput, "past the limit", [&] { run(graph, {number(INT64_MAX)}); }));
}

TEST(ControlFlow, IfRunsOneBranch) {
  const Graph graph = parse_graph(R"(input %c: bool[]
input %x: int64[]
{
input %x: int64[]
output %x
}
{
input %x: int64[]
%y: int64[] = Binary(%x, %x) kind=div
output %y
}
%y: int64[] = If(%c, %x) then=graph else=graph
output %y
)");
  EXPECT_EQ(run(graph, {number(1, DType::Bool), number(0)})[0].ints(), Shape{0});
  EXPECT_EQ(run(graph, {number(0, DType::Bool), number(5)})[0].ints(), Shape{1});
}

TEST(ControlFlow, NestingHasALimit) {
  std::string text;
  for (int i = 0; i <= kMaxNesting; ++i) text += "{\n";
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "nest past", [&] { parse_graph(text); }));
}

TEST(ControlFlow, SpecialisedInputTakesOneValue) {
  const char* text = "input %rate: int64[] = [16000]\noutput %rate\n";
  const Graph graph = parse_graph(text);
  EXPECT_EQ(to_text(graph), text);
  EXPECT_EQ(run(graph, {number(16000)})[0].ints(), Shape{16000});
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "specialised on [16000]",
                         [&] { run(graph, {number(8000)}); }));
}

}  // namespace
}  // namespace tg
