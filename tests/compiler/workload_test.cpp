// The stages between the graph and the program, from text to text.
#include "compiler/workload_text.hpp"

#include <gmock/gmock.h>

#include "compiler/compile.hpp"
#include "compiler/partition/link.hpp"
#include "compiler/schedule/copies.hpp"
#include "support/errors.hpp"

namespace tg::compiler {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kConvAndClamp = R"(
input %x: int8[1, 2, 2, 2] scale=[1] zero_point=[0]
const %w: int8[2, 1, 1, 2] scale=[1] zero_point=[0] = [1, 2, 3, 4]
%c: int8[1, 2, 2, 2] scale=[2] zero_point=[0] = Conv(%x, %w) from "conv"
%y: int8[1, 2, 2, 2] scale=[2] zero_point=[0] = Unary(%c) kind=abs from "abs"
output %y
)";

/// A graph of one delegate from 16 bytes to 16 bytes, with these further buffers and tasks.
std::string workload_of(std::string_view rest) {
  return std::string(R"(input %x: int8[16]
const %code: uint8[1] = [0]
%y: int8[16] = NpuCall(%code, %x) own_operands=0
output %y

workload
buffer %9 "x" shared int8[1, 1, 16] bytes=16 in=arena
buffer %10 "y" shared int8[1, 1, 16] bytes=16 in=arena
buffer %11 "between" internal int8[1, 1, 16] bytes=16 in=arena
values [9, 10]
step 0
  layer "copy"
)") + std::string(rest);
}

std::string copy_text(int from, int to, int offset = 0) {
  return fmt::format("  task: sum_pool out=int8[1, 1, 16]@%{}+{} in=int8[1, 1, 16]@%{}+0\n", to,
                     offset, from);
}

std::string tasks_of(const std::string& text) { return text.substr(text.find("\nstep ")); }

Workload lowered(const Target& target) {
  Costs costs(target);
  return link_and_lower(parse_graph(kConvAndClamp), {{kNpu, {0, 1}}}, costs, {}).workload;
}

TEST(Lower, GivesAKernelWithWeightsAndOneWithATable) {
  const std::string tasks = tasks_of(to_text(lowered(load_target("ethos-u55-128"))));
  EXPECT_THAT(tasks, ContainsRegex("layer \"conv\"\n  task weights=[^:]*: conv [^\n]*\n"
                                   "  layer \"abs\"\n  task table=%[0-9]+: sum_pool [^\n]*\n$"));
}

TEST(WorkloadText, ParsesBack) {
  const Workload workload = lowered(load_target("ethos-u55-128"));
  Blobs blobs;
  const std::string text = to_text(workload, blobs);
  const Workload again =
      parse_workload(text, [&](int64_t number) { return blobs.all().at(number); });
  EXPECT_EQ(to_text(again), text);
  EXPECT_EQ(*again.steps.back().tasks[0].weights, *workload.steps.back().tasks[0].weights);
}

TEST(RemoveCopies, LetsTheFirstKernelWriteWhereTheCopyWould) {
  Workload workload = parse_workload(workload_of(copy_text(9, 11) + copy_text(11, 10)));
  remove_copies(workload, {true, true, 0});
  const std::string tasks = tasks_of(to_text(workload));
  EXPECT_THAT(tasks, ContainsRegex("@%10\\+0.*@%9\\+0"));
  EXPECT_THAT(tasks, Not(HasSubstr("%11")));
}

TEST(Schedule, FoldsTheTableIntoTheConvolutionAndEncodesItsWeights) {
  const Compiled compiled = compile(parse_graph(kConvAndClamp), load_target("ethos-u55-128"),
                                    {.pins = {.all_on_npu = true}, .keeps_texts = true});
  EXPECT_THAT(
      tasks_of(compiled.texts.scheduled),
      ContainsRegex(
          "^\nstep 2\n  layer [^\n]*\n  task [^:]*table=%[0-9]+ encoded=[^:]*: conv [^\n]*\n$"));
}

TEST(VerifyWorkload, RefusesWhatNoStageMayMake) {
  for (const auto& [tasks, message] :
       {std::pair(copy_text(9, 10, 1), "reaches outside the 16 bytes"),
        {copy_text(11, 10), "which nothing has written"},
        {copy_text(9, 12), "there is no buffer %12"}}) {
    const std::string text = workload_of(tasks);
    EXPECT_THAT([&] { parse_workload(text); }, testing::ThrowsMessage<Error>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace tg::compiler
