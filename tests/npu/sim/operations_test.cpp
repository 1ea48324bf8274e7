// Chains, reordered outputs, resizes, arg-max, lasting accumulators and strided transfers, against
// results that were worked out from their definitions.
#include <gmock/gmock.h>

#include <numeric>

#include "npu/program/text.hpp"
#include "npu/sim/simulator.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

using testing::ElementsAre;
using Signed = std::vector<int8_t>;

/// Runs `lines` on an arena that starts with `input`, and gives `count` bytes from offset 256. The
/// blocks in any order must give the same as whole kernels.
Signed results_of(const std::string& lines, const Signed& input, int count) {
  static const Npu npu = *load_target("ethos-u85-128").npu;
  Program program =
      parse_programs("program format=1 kernels_in_flight=2 transfers_in_flight=1\n" + lines)[0];
  for (Instruction& instruction : program.instructions) {
    Kernel* kernel = instruction.kernel();
    if (kernel && kernel->blocking.block == Extent{}) kernel->blocking.block = {1, 1, 16};
    if (auto* transfer = std::get_if<Transfer>(&instruction.what)) transfer->fit_ranges();
  }
  ThreadPool pool(1);
  sim::Simulator simulator(program, npu, {0, 1024}, pool);
  Bytes arena(input.begin(), input.end());
  arena.resize(1024);
  Bytes shuffled = arena;
  std::mt19937_64 random(1);
  simulator.run({std::span<uint8_t>(), arena});
  simulator.run_shuffled({std::span<uint8_t>(), shuffled}, random);
  EXPECT_EQ(shuffled, arena) << lines;
  return {arena.begin() + 256, arena.begin() + 256 + count};
}

Signed counting(int count) {
  Signed numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST(Operations, AnOutputIsWrittenInItsOrder) {
  const auto written = [](const std::string& order) {
    return results_of(
        "max_pool out=int8[2, 2, 3]@arena+256 in=int8[2, 2, 3]@arena+0 block=[1, 1, 2] "
        "out.tiles=[3, 3, 3] out.order=" +
            order,
        counting(12), 12);
  };
  EXPECT_THAT(written("whc"), ElementsAre(0, 1, 2, 6, 7, 8, 3, 4, 5, 9, 10, 11));
  EXPECT_THAT(written("hcw out.strides=[6, 2, 0]"),
              ElementsAre(0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11));
  EXPECT_THAT(written("wch out.strides=[6, 2, 0]"),
              ElementsAre(0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11));
  EXPECT_THAT(written("chw out.strides=[4, 2, 0]"),
              ElementsAre(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11));
  EXPECT_THAT(written("cwh out.strides=[4, 2, 0]"),
              ElementsAre(0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11));
  EXPECT_THAT(written("reversed_h"), ElementsAre(6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5));
  EXPECT_THAT(written("reversed_w"), ElementsAre(3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8));
  EXPECT_THAT(written("reversed_c"), ElementsAre(2, 1, 0, 5, 4, 3, 8, 7, 6, 11, 10, 9));
}

TEST(Operations, ABlockMayStartWithinABrick) {
  const std::string copy = "max_pool out=int8[1, 2, 40]bricks@arena+256 in=int8[1, 2, 40]@arena+0 ";
  EXPECT_EQ(results_of(copy + "block=[1, 1, 24]", counting(80), 96)[64], 32);
  EXPECT_EQ(results_of(copy + "out.order=reversed_c", counting(80), 96)[64], 7);
}

TEST(Operations, EachMemberOfAChainIsClampedToItsOwnType) {
  // The sums are 101, 127 and -20.
  EXPECT_THAT(results_of("add out=int8[1, 1, 3]@arena+256 a=int8[1, 1, 3]@arena+0 b=int8(100) "
                         "then sub a=int8(member 0) b=int8[1, 1, 3]@arena+3 "
                         "then mul a=int8(member 1) b=int8(member 0) scale=[1, 4] round=floor",
                         {1, 50, -120, 99, 120, -30}, 3),
              ElementsAre(2 * 101 / 16, 7 * 127 / 16, -13));
}

TEST(Operations, OperandsWithHugeScalesSaturate) {
  EXPECT_THAT(results_of("add out=int8[1, 1, 2]@arena+256 a=int8[1, 1, 2]@arena+0 "
                         "b=int8[1, 1, 2]@arena+0 lift=30 a.scale=[4000000000, 0] "
                         "b.scale=[4000000000, 0]",
                         {100, -100}, 2),
              ElementsAre(127, -128));
}

TEST(Operations, AResizeTakesTheEdgeOutsideItsInput) {
  const std::string maps = " out=int8[1, 4, 1]@arena+256 in=int8[1, 2, 1]@arena+0 ";
  EXPECT_THAT(results_of("resize_bilinear" + maps + "columns=[4, 2, -1] scale=[1, 2]", {8, 40}, 4),
              ElementsAre(8, 16, 32, 40));
  EXPECT_THAT(results_of("resize_nearest" + maps + "columns=[2, 1, 0]", {8, 40}, 4),
              ElementsAre(8, 40, 40, 40));
  EXPECT_THAT(results_of("resize_bilinear out=int8[3, 1, 1]@arena+256 in=int8[2, 1, 1]@arena+0 "
                         "rows=[2, 1, 0] scale=[1, 1]",
                         {-8, 40}, 3),
              ElementsAre(-8, 16, 40));
}

TEST(Operations, AnArgMaxGivesTheFirstOfTheLargest) {
  const Signed input{-5, 7, 7, 3, 7, 9};
  EXPECT_THAT(
      results_of("arg_max_x out=int8[2, 1, 1]@arena+256 in=int8[2, 3, 1]@arena+0 taps=[1, 3]",
                 input, 2),
      ElementsAre(1, 2));
  EXPECT_THAT(
      results_of("arg_max_y out=int8[1, 3, 1]@arena+256 in=int8[2, 3, 1]@arena+0 taps=[2, 1]",
                 input, 3),
      ElementsAre(1, 0, 1));
}

TEST(Operations, KeptAccumulatorsAreNeitherScaledNorClamped) {
  const std::string first =
      "load out=int8[1, 1, 2]@arena+258 load=1 addend=int8[1, 1, 2]@arena+0 keep=1\n"
      "sum_pool out=int8[1, 1, 2]@arena+258 in=int8[1, 1, 2]@arena+2 resume=1 keep=1 scale=[0, "
      "0]\n";
  const std::string last =
      " out=int8[1, 1, 2]@arena+256 in=int8[1, 1, 2]@arena+4 resume=1 scale=[1, 2]";
  const Signed input{100, -4, 120, -8, 80, 40};
  EXPECT_THAT(results_of(first + "sum_pool" + last, input, 4), ElementsAre(75, 7, 0, 0));
  EXPECT_THAT(results_of(first + "max_pool" + last, input, 2), ElementsAre(55, 10));
}

TEST(Operations, ATransferFollowsItsStridesAndIndices) {
  const std::string ends = "transfer from=arena+0:1 to=arena+256:1 length=2 ";
  EXPECT_THAT(
      results_of(ends + "counts=[2, 2] from.strides=[3, 10] to.strides=[4, 2]", counting(16), 8),
      ElementsAre(0, 1, 10, 11, 3, 4, 13, 14));
  const Signed input{1, 2, 3, 4, 5, 6, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0};
  const std::string indexed = ends +
                              "counts=[2, 1] from.strides=[2, 0] to.strides=[2, 0] "
                              "indices=arena+8:1 indices.most=2 indexed=";
  EXPECT_THAT(results_of(indexed + "source", input, 6), ElementsAre(5, 6, 1, 2, 0, 0));
  EXPECT_THAT(results_of(indexed + "destination", input, 6), ElementsAre(3, 4, 0, 0, 1, 2));
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "index 2 is outside an axis of 2",
                         [&] { results_of(indexed + "source indices.most=1", input, 6); }));
}

}  // namespace
}  // namespace tg
