#include "npu/program/hazards.hpp"

#include <random>
#include <set>

#include "npu/program/text.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

/// Checks `lines` as a program that finds the constants and the arena's first 256 bytes written.
void check(const std::string& lines, const Obligations& obligations = {}, int transfers = 1) {
  ByteSet defined({{region::kConstants, 0, 4096}, {region::kArena, 0, 256}});
  const std::string heading =
      fmt::format("program format=1 kernels_in_flight=2 transfers_in_flight={}\n", transfers);
  check_hazards(parse_programs(heading + lines)[0], obligations, defined);
}

testing::AssertionResult is_hazard(const char* words, const std::string& lines,
                                   const Obligations& obligations = {}, int transfers = 1) {
  return fails_with(ErrorKind::Fault, words, [&] { check(lines, obligations, transfers); });
}

/// Eight rows of 32 bytes, a block each.
std::string copy(int from, int to, const std::string& more = "") {
  return fmt::format(
      "sum_pool out=int8[8, 2, 16]@arena+{} in=int8[8, 2, 16]@arena+{} block=[1, 2, 16] {}\n", to,
      from, more);
}

std::string fill(int to) {
  return fmt::format("transfer from=constants+0:256 to=arena+{}:256\n", to);
}

TEST(Hazards, TheTwoQueuesAreOrderedByWaitsAndDepthAlone) {
  EXPECT_TRUE(
      is_hazard("hazard: instruction 1 (sum_pool) reads 256 bytes at arena+0, which instruction 0 "
                "(transfer) may still be writing. It needs `wait for=transfers outstanding=0`",
                fill(0) + copy(0, 256)));
  check(fill(0) + "wait for=transfers\n" + copy(0, 256));
  check(fill(0) + fill(1024) + copy(0, 256));
  EXPECT_TRUE(is_hazard("outstanding=1", fill(0) + fill(1024) + copy(0, 256), {}, 2));
  EXPECT_TRUE(is_hazard("may still be writing", fill(0) + fill(16), {}, 2));

  EXPECT_TRUE(is_hazard("may still be reading. It needs `wait for=kernels outstanding=1`",
                        copy(0, 256) + copy(256, 512) + fill(0)));
  check(copy(0, 256) + copy(256, 512) + "wait for=kernels outstanding=1\n" + fill(0));
  check(copy(0, 256) + copy(256, 512) + copy(512, 768) + fill(0));
}

TEST(Hazards, OverlapGuardsOnlyReadingAfterWriting) {
  const std::string before = copy(0, 512) + copy(0, 256);
  check(before + copy(256 + 5 * 32, 1024, "overlap=2"));
  EXPECT_TRUE(is_hazard("(BLOCKDEP) of 3 must be at most 2",
                        before + copy(256 + 5 * 32, 1024, "overlap=3")));
  check(before + "wait for=kernels\n" + copy(256 + 7 * 32, 1024, "overlap=3"));
  check(before + copy(512, 0, "overlap=3"));
}

TEST(Hazards, WeightsThatAKernelWritesNeedAWaitWhateverTheOverlap) {
  const std::string conv =
      "conv out=int8[1, 2, 8]@arena+1024 in=int8[1, 2, 8]@arena+0 weights=[arena+256:256] "
      "scales=[constants+0:80] block=[1, 2, 8] overlap=0\n";
  EXPECT_TRUE(is_hazard("It needs `wait for=kernels outstanding=0`", copy(0, 256) + conv));
  check(copy(0, 256) + "wait for=kernels\n" + conv);
  check(copy(0, 256) + copy(0, 512) + conv);
}

TEST(Hazards, InterleavedBytesDoNotConflict) {
  const std::string low_channels =
      "sum_pool out=int8[1, 2, 8]@arena+512 out.strides=[64, 32, 0] in=int8[1, 2, 8]@arena+0 "
      "block=[1, 2, 8]\n";
  check(low_channels + "transfer from=constants+0:16 to=arena+528:16");
  EXPECT_TRUE(is_hazard("overwrites 1 bytes at arena+544",
                        low_channels + "transfer from=constants+0:16 to=arena+529:16"));
}

TEST(Hazards, UnwrittenBytesStayUnwrittenThroughATransfer) {
  EXPECT_TRUE(is_hazard("reads 32 bytes at arena+256, which nothing has written", copy(32, 512)));
  const std::string moved = "transfer from=arena+32:256 to=arena+512:256\nwait for=transfers\n";
  check(moved);
  EXPECT_TRUE(is_hazard("32 bytes at arena+736", moved + copy(512, 1024)));
}

TEST(Hazards, AKernelMayWorkInPlaceButNotAheadOfItself) {
  check(copy(0, 0));
  EXPECT_TRUE(is_hazard("before it has read them", copy(0, 32)));
}

TEST(Hazards, TablesLastOnlyUntilAKernelTakesTheirBanks) {
  const std::string load = "transfer from=constants+0:256 to=local+1024:256\nwait for=transfers\n";
  const std::string look_up =
      copy(0, 256, "function=table table=local+1024:256 local=[0, 0, 0, 1024]");
  const std::string clobber = copy(0, 512, "local=[0, 0, 0, 2048] overlap=1");
  check(load + look_up + look_up);
  EXPECT_TRUE(is_hazard("since a kernel last used that memory", load + clobber + look_up));
  EXPECT_TRUE(is_hazard("overwrites the table", load + look_up + clobber));
}

TEST(Hazards, ResultsMustBeWrittenAndOtherTensorsKept) {
  EXPECT_TRUE(is_hazard("never writes 16 bytes at arena+512 of its output 'y'", copy(0, 256),
                        {{{"y", {region::kArena, 256, 272}}}}));
  EXPECT_TRUE(
      is_hazard("where 'skip' waits", copy(0, 256), {{}, {{"skip", {region::kArena, 500, 100}}}}));
}

TEST(Hazards, CoresAreOrderedByBarriers) {
  EXPECT_TRUE(is_hazard("needs `barrier`",
                        copy(0, 256) + "wait for=kernels core=1\n" + copy(256, 512, "core=1")));
  check(copy(0, 256) + "barrier\n" + copy(256, 512, "core=1"));
}

TEST(Hazards, NoByteIsWrittenTwiceByOneInstruction) {
  EXPECT_TRUE(
      is_hazard("writes 8 bytes at arena+288 twice", copy(0, 256, "out.strides=[32, 24, 0]")));
  EXPECT_TRUE(is_hazard("twice",
                        "transfer from=arena+0:32 to=arena+256:44 length=8 counts=[2, 2] "
                        "from.strides=[8, 16] to.strides=[4, 32]"));
}

TEST(Hazards, AChainReadsTheOperandsAndTablesOfItsLinks) {
  const std::string link = "then add a=int8(member 0) b=int8[8, 2, 16]@arena+1024";
  EXPECT_TRUE(is_hazard("may still be writing", fill(1024) + copy(0, 256, link)));
  check(fill(1024) + "wait for=transfers\n" + copy(0, 256, link));
  EXPECT_TRUE(
      is_hazard("local+0, which nothing has written",
                copy(0, 256, "then abs a=int8(member 0) function=table table=local+0:256")));
}

TEST(Hazards, AReversedOutputEndsWithWhatTheNextKernelReadsFirst) {
  check(copy(0, 256) + copy(256, 512, "overlap=1"));
  EXPECT_TRUE(is_hazard("must be at most 0",
                        copy(0, 256, "out.order=reversed_h") + copy(256, 512, "overlap=1")));
  EXPECT_TRUE(is_hazard("before it has read them", copy(0, 0, "out.order=reversed_h")));
}

TEST(Hazards, AResizeReadsTheRowAfterEachOutput) {
  const std::string resize =
      "resize_bilinear out=int8[4, 2, 16]@arena+512 rows=[2, 1, 1] "
      "block=[1, 2, 16] overlap=1 in=int8[2, 2, 16]@arena+";
  check(copy(0, 256) + resize + "416");
  EXPECT_TRUE(is_hazard("may not yet have written", copy(0, 256) + resize + "448"));
}

TEST(Hazards, KeptAccumulatorsWriteNothingAndAnAddendIsRead) {
  EXPECT_TRUE(is_hazard("nothing has written", copy(0, 256, "keep=1") + copy(256, 512)));
  EXPECT_TRUE(is_hazard("may still be writing",
                        fill(1024) + copy(0, 256, "load=1 addend=int8[8, 2, 16]@arena+1024")));
}

TEST(Hazards, AStridedTransferTouchesItsRunsAndAnIndexedOneItsWholeRange) {
  const auto strided = [](int to, const std::string& more = "") {
    return fmt::format(
        "transfer from=constants+0:128 to=arena+{}:240 length=16 counts=[8, 1] "
        "from.strides=[16, 0] to.strides=[32, 0] {}\n",
        to, more);
  };
  const std::string scatter = "indexed=destination indices.most=7 indices=arena+0:32";
  const std::string wait = "wait for=transfers\n";
  check(strided(256) + strided(272) + wait + copy(256, 512), {}, 2);
  EXPECT_TRUE(is_hazard("nothing has written", strided(256) + wait + copy(256, 512)));
  EXPECT_TRUE(is_hazard("may still be writing", strided(256, scatter) + strided(272), {}, 2));
  EXPECT_TRUE(is_hazard("nothing has written",
                        strided(256, scatter) + strided(272) + wait + copy(256, 512)));
  EXPECT_TRUE(is_hazard("reads 32 bytes at arena+0", fill(0) + strided(256, scatter), {}, 2));
}

TEST(ByteSet, AgreesWithASetOfSingleBytes) {
  std::mt19937 random(1);
  const auto some_range = [&] {
    return ByteRange{static_cast<int>(random() % 2), static_cast<int64_t>(random() % 60),
                     static_cast<int64_t>(random() % 12)};
  };
  ByteSet set;
  std::set<std::pair<int, int64_t>> bytes;
  const auto first_stretch = [&](ByteRange range, bool inside) {
    const int64_t end = range.end();
    while (range.offset < end && bytes.contains({range.region, range.offset}) != inside)
      ++range.offset;
    for (range.size = 0;
         range.end() < end && bytes.contains({range.region, range.end()}) == inside;)
      ++range.size;
    return range.size > 0 ? std::optional(range) : std::nullopt;
  };
  for (int step = 0; step < 3000; ++step) {
    const ByteRange changed = some_range();
    const bool inserts = random() % 2;
    inserts ? set.insert(changed) : set.erase(changed);
    for (int64_t at = changed.offset; at < changed.end(); ++at) {
      inserts ? void(bytes.emplace(changed.region, at)) : void(bytes.erase({changed.region, at}));
    }
    const ByteRange asked = some_range();
    ASSERT_TRUE(set.first_inside(asked) == first_stretch(asked, true)) << step;
    ASSERT_TRUE(set.first_outside(asked) == first_stretch(asked, false)) << step;
  }
}

}  // namespace
}  // namespace tg
