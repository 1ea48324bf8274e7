#include <map>
#include <tuple>

#include "backends/ethos_u/payload.hpp"
#include "backends/ethos_u85/commands.hpp"
#include "backends/ethos_u85/configuration.hpp"
#include "npu/program/text.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"

namespace tg::ethos_u::u85 {
namespace {

const Npu& npu_of(int macs) {
  static std::map<int, Npu> all;
  if (!all.contains(macs)) all[macs] = *load_target(fmt::format("ethos-u85-{}", macs)).npu;
  return all[macs];
}

/// One instruction, with a legal block unless it names one, and with streams if it has weights.
Program one_instruction(const std::string& line, const Npu& npu) {
  Program program =
      parse_programs("program format=1 kernels_in_flight=2 transfers_in_flight=4\n" + line)[0];
  Instruction& instruction = program.instructions[0];
  if (auto* transfer = std::get_if<Transfer>(&instruction.what); transfer && !transfer->is_plain())
    transfer->fit_ranges();
  Kernel* kernel = instruction.kernel();
  if (kernel && kernel->blocking.block == Extent{})
    kernel->blocking = make_instruction_set(npu)->legal_blockings(instruction).at(0);
  if (auto* conv = std::get_if<Matrix>(&instruction.what); conv && conv->has_weights()) {
    for (int64_t i = 0; i < configuration_of(npu).weight_decoders; ++i)
      conv->weights.push_back({region::kConstants, 256 * (i + 1), 32 * (i + 1)});
    conv->channel_scales = {{region::kFastScratch, 16, 160}};
  }
  return program;
}

const std::string kMaps = " out=int8[2, 4, 16]@arena+512 in=int8[2, 4, 16]@arena+0 ";
const std::string kAdd = "add out=int8[2, 4, 16]@arena+512 a=int8[2, 4, 16]@arena+0 b=int8(3) ";
const std::string kLink = " then abs a=int8(member 0)";
const std::string kResizing =
    "resize_bilinear out=int8[4, 4, 16]@arena+512 in=int8[2, 2, 16]@arena+0 rows=[4, 2, -1] "
    "columns=[3, 1, 0] scale=[1, 4] ";
const std::string kArgMax =
    "arg_max_x out=int32[2, 1, 8]@arena+512 in=int8[2, 5, 8]@arena+0 taps=[1, 5] round=floor";
const std::string kGather =
    "transfer from=arena+0:1 to=fast+0:1 length=8 counts=[3, 2] from.strides=[8, 64] "
    "to.strides=[8, 24] indexed=source indices=constants+16:1 indices.gap=4 indices.most=7";

TEST(EthosU85Stream, DecodesToWhatWasEncoded) {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): a long instruction spans several lines.
  std::vector<std::string> lines{
      "conv out=int8[3, 4, 5]@arena+1024 in=int8[9, 8, 3]@arena+0 in.zero=-7 taps=[3, 2] "
      "stride=[3, 2] dilation=[2, 1] pad=[1, 0, 1, 0] order=taps_first overlap=7",
      "depthwise" + kMaps + "round=half_away clamp=[-5, 100]",
      "conv" + kMaps +
          "then add a=int8(member 0) a.scale=[3, 22] b=int8[1, 1, 16]@fast+32 "
          "b.scale=[5, 23] lift=20 then mul prior.zero=4 a=int8(member 1) a.zero=4 b=int8(member "
          "0) "
          "scale=[9, 6] function=table table=local+256:256",
      "product out=int64[1, 6, 20]@arena+512 in=int16[1, 6, 8]@arena+0 "
      "factor=int16[1, 20, 8]@fast+0 transposed=1 scale=[3, 8]",
      "sum_pool out=int32[1, 1, 8]@arena+512 in=int8[1, 1, 8]@arena+0 load=1 "
      "addend=int32[1, 1, 8]@arena+256",
      "min_pool out=int32[1, 1, 8]@local+0 in=int8[1, 1, 8]@arena+0 resume=1 keep=1",
      "leaky_relu out=int8[2, 4, 16]@arena+512 a=int8[2, 4, 16]@arena+0 a.scale=[3, 1] scale=[5, "
      "4]",
      "transfer from=constants+16:256 to=local+256:256",
      "transfer from=arena+0:1 to=fast+0:1 length=8 counts=[3, 1] from.strides=[8, 0] "
      "to.strides=[16, 0] indexed=destination indices=constants+16:1 indices.most=7",
      "wait for=transfers outstanding=3",
      kGather,
      kResizing,
      kArgMax};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (const char* order :
       {"whc", "hcw", "wch", "chw", "cwh", "reversed_h", "reversed_w", "reversed_c"})
    lines.push_back("max_pool" + kMaps + "out.order=" + order);
  for (const char* kind :
       {"sub", "min", "max", "shift_right", "shift_left", "logical_shift_right", "quotient",
        "equal", "not_equal", "greater_equal", "greater", "and", "or", "xor", "and_not"}) {
    lines.push_back(kind + std::string(" out=int32[2, 4, 8]@arena+512 a=int32(-70000) "
                                       "b=int32[2, 1, 8]@arena+0"));
  }
  for (const int macs : {128, 256, 512, 1024, 2048}) {
    const auto isa = make_instruction_set(npu_of(macs));
    for (const std::string& line : lines) {
      SCOPED_TRACE(line);
      const Program program = one_instruction(line, npu_of(macs));
      const Program decoded = isa->decode(isa->encode(program), LayerTable());
      EXPECT_EQ(to_text({&decoded, 1}), to_text({&program, 1})) << macs;
    }
  }
}

TEST(EthosU85Stream, EachRuleOfTheSiliconIsChecked) {
  const std::string micro = " micro_block=[1, 2, 16] ";
  const std::string wide = " out=int8[2, 4, 40]bricks@arena+512 in=int8[2, 4, 40]@arena+0 ";
  const std::string second = " then add a=int8(member 0) b=int8[1, 1, 16]@arena+0";
  const std::pair<std::string, const char*> refusals[] = {
      {"max_pool" + kMaps + "out.zero=128", "an output of int8 cannot have the zero point 128"},
      {"max_pool out=int16[1, 1, 8]@arena+0 in=int16[1, 1, 8]@arena+0 in.zero=1",
       "an input of int16"},
      {kAdd + "b.zero=-129", "an operand of int8"},
      {kAdd + "then add a=int8(member 0) b=int16(1)", "its operands differ in width"},
      {kResizing + kLink, "a resize cannot start a chain"},
      {kAdd + kLink + kLink + kLink + kLink, "a chain has at most 4 operations"},
      {kAdd + second + second + second, "and 3 inputs in memory"},
      {kAdd + "out.order=whc", "cannot write its output in this order"},
      {kResizing + "out.order=chw", "cannot write its output in this order"},
      {"max_pool" + kMaps + "out.order=chw" + kLink, "cannot write its output in this order"},
      {"max_pool" + kMaps + "out.order=chw block=[1, 2, 144]" + micro,
       "its transposed block is 144x1"},
      {"max_pool" + kMaps + "out.order=reversed_c block=[1, 2, 32]" + micro,
       "reversed has at most 16"},
      {"conv" + wide + "block=[2, 2, 24] micro_block=[2, 2, 8]", "end within a brick"},
      {"max_pool" + kMaps + "block=[4, 4, 16] micro_block=[4, 4, 16]", "a micro-block of 4x4x16"},
      {"max_pool" + kMaps + "block=[2, 2, 16] micro_block=[2, 2, 8]", "a micro-block of 2x2x8"},
      {"max_pool" + kMaps + "block=[1, 3, 16]" + micro, "must be a multiple of 1x2x16"},
      {kResizing + "block=[2, 2, 16]" + micro, "and at most 1x"},
      {"max_pool" + kMaps + "block=[32, 32, 16]" + micro, "does not fit the NPU's buffers"},
      {"sum_pool" + kMaps + "keep=1 block=[1, 2, 16]" + micro, "only a kernel of one block"},
      {"channel_sum out=int32[2, 2, 1]@arena+512 in=int8[2, 2, 8]@arena+0 block=[2, 2, 8] "
       "micro_block=[2, 2, 8] accumulator=48",
       "cannot have 48-bit accumulators"},
      {"depthwise" + kMaps + "fast_weights=1 block=[1, 2, 16]" + micro, "only a convolution takes"},
      {"depthwise" + kMaps + "skip_zeros=1 block=[1, 2, 16]" + micro, "only a convolution takes"},
      {kAdd + "overlap=8", "over the limit of 7"},
      {"transfer from=local+0:16 to=arena+0:16", "cannot read local memory"},
      {"transfer from=arena+0:16 to=local+8:16", "no multiple of 16"},
      {kGather + " indices=constants+2:1", "its indices is no multiple of 4"},
      {"wait for=kernels outstanding=2", "can say at most 1"},
      {"wait for=transfers outstanding=4", "can say at most 3"}};
  const auto isa = make_instruction_set(npu_of(256));
  const auto check = [&](const std::string& line) {
    isa->check(one_instruction(line, npu_of(256)).instructions[0]);
  };
  for (const auto& refusal : refusals) {
    EXPECT_TRUE(fails_with(ErrorKind::Fault, refusal.second, [&] { check(refusal.first); }))
        << refusal.first;
  }
  for (const std::string& line : {kAdd + second + second, kResizing, kArgMax, kGather,
                                  "transfer from=arena+1:3 to=fast+5:3" + std::string()})
    check(line);
}

/// A change to the last operation of a stream: bits to flip in a register before it, or in its own
/// parameter if the register is 0.
struct Flip {
  Register code;
  int64_t bits;
};

Bytes command_bytes(uint16_t code, int64_t value) {
  Bytes bytes;
  append(bytes, code);
  append(bytes, static_cast<uint16_t>(code & kHasData ? value >> 32 : value));
  if (code & kHasData) append(bytes, static_cast<uint32_t>(value));
  return bytes;
}

/// Decodes `line` with the flips, and with `more` commands after it.
void decode_changed(const std::string& line, const std::vector<Flip>& flips, ByteSpan more = {}) {
  const auto isa = make_instruction_set(npu_of(256));
  const Bytes stream = isa->encode(one_instruction(line, npu_of(256)));
  const std::vector<Command> commands = isa->commands(stream);
  const Command last = commands[commands.size() - 2];
  const ByteSpan old = parse_payload(stream).commands;
  Bytes changed(old.begin(), old.begin() + last.offset);
  int64_t parameter = last.value;
  for (const Flip& flip : flips) {
    if (flip.code == 0) {
      parameter ^= flip.bits;
      continue;
    }
    int64_t value = 0;
    for (const Command& command : commands) {
      if (command.name == kRegisters.find(flip.code)->name) value = command.value;
    }
    append_bytes(changed, command_bytes(flip.code, value ^ flip.bits));
  }
  append_bytes(changed, command_bytes(load<uint16_t>(&old[last.offset]), parameter));
  append_bytes(changed, more);
  append_bytes(changed, command_bytes(kStop, 0));
  isa->decode(isa->stream_of(changed), LayerTable());
}

TEST(EthosU85Stream, WhatIsNotKnownIsRefused) {
  const std::string pool = "max_pool" + kMaps;
  const std::string leaky = "leaky_relu out=int8[2, 4, 16]@arena+512 a=int8[2, 4, 16]@arena+0";
  const Flip chained{kOfmPrecision, kStorage.holding(kChained)};
  const std::tuple<std::string, std::vector<Flip>, const char*> refusals[] = {
      {"conv" + kMaps, {{0, 2}}, "convolution mode 2"},
      {pool, {{0, 8}}, "pooling mode 8"},
      {kResizing, {{0, 1}}, "resize mode 1"},
      {kAdd, {{0, 13}}, "elementwise mode 12"},
      {pool, {{kOfmScale, kRoundMode.holding(2)}}, "rounding mode 2"},
      {pool, {{kOfmScale, kLift.holding(1)}}, "dbl_rnd"},
      {pool, {{kIfmPrecision, kStorage.holding(1)}}, "the storage in IFM_PRECISION"},
      {pool, {{kActivation, 2}}, "activation function 2"},
      {pool, {{kActivation, 8}}, "its table gives int16, not int8"},
      {pool, {{kOfmPrecision, kOrder.holding(5)}}, "output order 5"},
      {kAdd + kLink, {{kOfmPrecision, kOrder.holding(8)}}, "a chain cannot be transposed"},
      {pool, {{kAccFormat, 2}}, "accumulator format 2"},
      {pool, {{kAccFormat, kMicroBlock.holding(7)}}, "micro-block 6"},
      {pool, {{kAccFormat, kMicroBlock.holding(4)}}, "no micro-block of 4x4"},
      {pool, {{kAccFormat, kAccumulatorInput.holding(3)}}, "accumulator input 3"},
      {pool, {{kAccFormat, kKeepsOutput.holding(1)}}, "disagree on whether it has an output"},
      {"conv" + kMaps,
       {{kOfmPrecision, kGlobalScale.holding(1)}, {kOfmScale, 0}},
       "one global scale"},
      {kResizing, {{kOfmScale, 2}}, "only as a shift of at least 16"},
      {kArgMax, {{kOfmScale, kRoundMode.holding(5)}}, "only if it rounds down"},
      {kResizing, {{kResizeX, kBlockStepRemainder.holding(1)}}, "the step for a block in RESIZE_X"},
      {kResizing, {{kIfmUpscale, 1}}, "a resize needs IFM_UPSCALE"},
      {kAdd, {{kIfm2Broadcast, kScalar}}, "IFM2_BROADCAST does not fit"},
      {kAdd + kLink, {{kIfmRegion, 1}}, "a chaining buffer that its chain has not written"},
      {kAdd + kLink, {{kOfmWidthM1, 1}}, "members differ in shape"},
      {kAdd + "a.scale=[3, 1]", {{kIfm2Scale, kRoundMode.holding(1)}}, "round in different ways"},
      {kAdd, {{kIfmUpscale, 1}}, "known only with one scale"},
      {leaky, {{kOfmScale, 2}}, "a leaky ReLU is known only"},
      {kAdd, {chained}, "ends within a chain"},
      {kGather, {{kDma0DstRegion, kIndexed.holding(1)}}, "the mode of its transfer"},
      {kGather, {{kDma0SrcRegion, kStrideMode.holding(1)}}, "the mode of its transfer"},
      {kGather, {{kDma0SrcStride0, int64_t{1} << 39}}, "a stride of its transfer is -"},
      {pool, {{kWeightFormat, 2}}, "bits of no known meaning"}};
  for (const auto& refusal : refusals) {
    const std::string& line = std::get<0>(refusal);
    decode_changed(line, {});
    EXPECT_TRUE(fails_with(ErrorKind::Fault, std::get<2>(refusal), [&] {
      decode_changed(line, std::get<1>(refusal));
    })) << std::get<2>(refusal);
  }
  const auto fails_before = [&](const std::string& line, const std::vector<Flip>& flips,
                                uint16_t code, const char* words) {
    return fails_with(ErrorKind::Fault, words,
                      [&] { decode_changed(line, flips, command_bytes(code, 6)); });
  };
  EXPECT_TRUE(fails_before(kAdd, {chained}, kPool, "must go on with an elementwise"));
  EXPECT_TRUE(
      fails_before(kAdd + kLink + kLink + kLink, {chained}, kElementwise, "at most 4 operations"));
  EXPECT_TRUE(fails_before(kAdd, {}, kBranch, "the stream branches"));
  EXPECT_TRUE(fails_before(kAdd, {}, 0x0004, "command 0x0004 is not known"));
}

TEST(EthosU85Stream, AnotherSizeRefusesIt) {
  const Bytes stream =
      make_instruction_set(npu_of(512))->encode(one_instruction(kAdd, npu_of(512)));
  EXPECT_TRUE(fails_with(ErrorKind::Fault, "compiled for ethos-u85-512", [&] {
    make_instruction_set(npu_of(1024))->decode(stream, LayerTable());
  }));
}

}  // namespace
}  // namespace tg::ethos_u::u85
