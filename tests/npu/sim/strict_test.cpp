#include "npu/sim/strict.hpp"

#include "npu/program/text.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

constexpr int64_t kSize = 1 << 20;
const std::string kCopy =
    "sum_pool out=int8[4, 4, 16]@arena+4096 in=int8[4, 4, 16]@arena+0 block=[4, 4, 16] "
    "local=[6144, 0, 14336, 22528] ";
const std::string kAdd =
    "add out=int8[4, 4, 16]@arena+4096 a=int8[4, 4, 16]@arena+0 b=int8[4, 4, 16]@arena+0 block=[4, "
    "4, 16] local=[22528, 6144, 22528, 22528] ";

Program parse(const std::string& lines) {
  return parse_programs(
      "program format=1 kernels_in_flight=2 transfers_in_flight=1\nlayer \"stem\"\n" + lines)[0];
}

void check(const Program& program, const Npu& npu, Bytes constants = {}) {
  constants.resize(kSize);
  verify(program, {kSize, kSize, kSize, 0, 0, 0, 0, 0, npu.local_memory.bytes()});
  ByteSet defined({{region::kConstants, 0, kSize}, {region::kArena, 0, kSize}});
  sim::check_strictly(program, npu, constants, {}, defined);
}

TEST(Strictness, EachRuleOfTheSiliconNamesTheInstructionAndItsLayer) {
  const Npu npu = *load_target("ethos-u55-128").npu;
  check(parse(kCopy + "\n" + kAdd), npu);
  const std::pair<std::string, const char*> cases[] = {
      {kCopy + "overlap=4", "its overlap is 4"},
      {"wait for=transfers outstanding=2", "it leaves 2 unfinished"},
      {kCopy + "block=[33, 4, 16]", "its block is 33x4x16"},
      {kCopy + "block=[4, 3, 16]", "its block is 4x3x16"},
      {kCopy + "block=[32, 64, 16]", "two of its blocks"},
      {kCopy + "local=[5120, 0, 14336, 22528]",
       "an input has 3 banks of local memory, and needs 4"},
      {kCopy + "local=[6144, 0, 15360, 22528]",
       "its accumulators have 7 banks of local memory, and need 8"},
      {kCopy + "local=[15360, 0, 14336, 22528]", "its inputs end at bank 15"},
      {kAdd + "local=[22528, 20480, 22528, 22528]", "an input has 2 banks"},
      {kCopy + "in=int8[4, 4, 16]bricks@arena+8", "the address of an input is 8"},
      {kCopy + "out=int8[4, 4, 16]bricks@arena+4096 out.strides=[72, 16, 64]",
       "the stride of the output is 72"},
      {kCopy + "out=int16[4, 4, 16]@arena+4097", "the address of the output is 4097"},
      {"transfer from=constants+8:16 to=arena+0:16", "the address of its source is 8"},
      {"transfer from=constants+0:24 to=arena+0:24", "the length of its source is 24"},
      {kCopy + "in=int8[13, 4, 16]@arena+0 stride=[4, 1]", "its stride is 4x1"},
      {"average_pool" + kCopy.substr(8) + "taps=[9, 1] pad=[4, 0, 4, 0]",
       "it is a padded average over 9x1"},
      {"channel_sum out=int32[1, 1, 1]@arena+4096 in=int32[1, 1, 8]@arena+0 block=[1, 2, 8] "
       "accumulator=40",
       "a sum of int32 cannot have 40-bit"},
      {kCopy + "in=int32[4, 4, 16]@arena+0", "it takes no int32; pooling cannot copy it"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(fails_with(ErrorKind::Fault, std::string("layer 'stem'): ") + entry.second, [&] {
      check(parse(entry.first), npu);
    })) << entry.first;
  }
  check(parse("transfer from=constants+8:24 to=arena+1:24"), *load_target("ethos-u65-256").npu);
}

TEST(Strictness, FollowsWeightsThroughATransferAndChecksTheirCountAndSum) {
  Npu npu = *load_target("ethos-u55-128").npu;
  Program program = parse(
      "transfer from=constants+0:1024 to=fast+16:1024\nwait for=transfers\nconv" + kCopy.substr(8));
  auto& conv = std::get<Matrix>(program.instructions[2].what);
  const EncodedWeights encoded = make_instruction_set(npu)->encode_weights(
      conv, {std::vector<int16_t>(256, -100), std::vector<int64_t>(16), std::vector<Scale>(16)});
  const auto staged = [](ByteRange range) {
    return ByteRange{region::kFastScratch, range.offset + 16, range.size};
  };
  conv.weights = {staged(encoded.weights[0])};
  conv.channel_scales = {staged(encoded.channel_scales[0])};
  check(program, npu, encoded.bytes);
  npu.limits.weight_sum = 1599;
  EXPECT_TRUE(
      fails_with(ErrorKind::Fault, "add up to 1600", [&] { check(program, npu, encoded.bytes); }));
  conv.traversal = Matrix::Traversal::TapsFirst;
  EXPECT_TRUE(
      fails_with(ErrorKind::Fault, "hangs the NPU", [&] { check(program, npu, encoded.bytes); }));
}

TEST(Strictness, WeightsThatAKernelWroteAreNotTakenForAnEarlierTransfers) {
  const Npu npu = *load_target("ethos-u55-128").npu;
  const std::string stage = "transfer from=constants+0:256 to=arena+4096:256\nwait for=transfers\n";
  const std::string conv = "\nwait for=kernels\nconv" + kCopy.substr(8) +
                           "out=int8[4, 4, 16]@arena+8192 weights=[arena+4096:256] "
                           "scales=[constants+0:160]";
  EXPECT_TRUE(
      fails_with(ErrorKind::Fault, "weight stream", [&] { check(parse(stage + conv), npu); }));
  check(parse(stage + kCopy + conv), npu);
}

TEST(Assembly, AWrongLineIsNamedWithTheFix) {
  const std::pair<std::string, const char*> cases[] = {
      {"cnv", "line 3: 'cnv' is no instruction; did you mean 'conv'?"},
      {kCopy + "overlp=1", "did you mean 'overlap'?"},
      {kCopy + "block=[1, 2]", "block takes 3 numbers"},
      {kCopy + "overlap=4294967296", "out of range"},
      {"transfer from=flash+0:16", "expected one of constants, arena"},
  };
  for (const auto& entry : cases)
    EXPECT_TRUE(fails_with(ErrorKind::BadInput, entry.second, [&] { parse(entry.first); }));
}

}  // namespace
}  // namespace tg
