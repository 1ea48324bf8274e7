#include "npu/timing/model.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "npu/timing/sharing.hpp"
#include "npu/timing/work.hpp"
#include "support/programs.hpp"

namespace tg::timing {
namespace {

const Target& u55() {
  static const Target target = load_target("ethos-u55-128");
  return target;
}

/// Of the flash's pause of 80 cycles in 400, a quarter of a round trip is hidden.
constexpr double kFlashLatency = 64 / (1 - (80.0 - 16) / 400);
constexpr double kFlashRate = 1.12;
constexpr double kTransferOf6400 = 6400 / kFlashRate + kFlashLatency + 32;

/// With a DRAM that never pauses.
Target steady(const std::string& name) {
  Target target = load_target(name);
  target.constants.pause_cycles = target.arena.pause_cycles = 0;
  return target;
}

InstructionTime time_of(const Instruction& instruction, const Target& target) {
  return Model(target).run(program_for(*target.npu, {instruction})).instructions[0];
}

double cycles(std::vector<Instruction> instructions, const Target& target = u55()) {
  return Model(target).run(program_for(*target.npu, std::move(instructions))).cycles;
}

Instruction from_flash(int64_t bytes) {
  return {Transfer{{region::kConstants, 0, bytes}, {region::kArena, 0, bytes}}};
}

Matrix conv(Extent output, int64_t inputs, int64_t taps, int weight_region = region::kArena) {
  Matrix matrix;
  matrix.output = dense_map(1 << 20, output);
  matrix.input = dense_map(0, {output.height + taps - 1, output.width + taps - 1, inputs});
  matrix.y.taps = matrix.x.taps = taps;
  matrix.weights = {{weight_region, 0, output.channels * inputs * taps * taps}};
  matrix.channel_scales = {{weight_region, 0, output.channels * 10}};
  return matrix;
}

int64_t pick(int64_t least, int64_t most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

Target any_u55_or_u65() {
  return load_target(*rc::gen::element<std::string>("ethos-u55-32", "ethos-u55-128",
                                                    "ethos-u65-512", "renesas-ra8p1", "himax-we2"));
}

Target any_target() {
  if (*rc::gen::resize(100, rc::gen::inRange(0, 3)) > 0) return any_u55_or_u65();
  return load_target(*rc::gen::element<std::string>("ethos-u85-256", "ethos-u85-1024"));
}

Instruction any_work(const Npu& npu) {
  const Extent shape{pick(1, 24), pick(1, 24), pick(1, 70)};
  const int64_t kind = pick(0, 4);
  if (kind == 0) return from_flash(16 * pick(1, 2000));
  Instruction kernel{copy_kernel(dense_map(0, shape), dense_map(1 << 20, shape))};
  if (kind == 1) {
    Vector sum;
    sum.output = dense_map(1 << 20, shape);
    sum.operands = {{dense_map(0, shape)}, {dense_map(1 << 19, shape)}};
    kernel.what = sum;
  } else if (kind > 2) {
    Matrix matrix = conv(shape, kind == 3 ? pick(1, 90) : shape.channels, pick(1, 3),
                         static_cast<int>(pick(0, 1)));
    if (kind == 4) matrix.kind = Matrix::Kind::Depthwise;
    kernel.what = matrix;
  }
  const std::vector<Blocking> legal = make_instruction_set(npu)->legal_blockings(kernel);
  kernel.kernel()->blocking = legal[pick(0, std::ssize(legal) - 1)];
  kernel.kernel()->overlap = static_cast<int>(pick(0, 3));
  return kernel;
}

std::vector<Instruction> any_program(const Npu& npu) {
  std::vector<Instruction> instructions;
  for (int64_t left = pick(1, 6); left > 0; --left) {
    instructions.push_back(any_work(npu));
    if (pick(0, 3) == 0) instructions.push_back({Wait{static_cast<Queue>(pick(0, 1)), 0}});
  }
  return instructions;
}

std::vector<Instruction> with_barriers(const std::vector<Instruction>& instructions) {
  std::vector<Instruction> serial;
  for (const Instruction& one : instructions)
    serial.insert(serial.end(), {one, {Barrier{}}, {Wait{Queue::Transfers}}});
  return serial;
}

TEST(Timing, ATransferTakesItsBytesAtTheSlowerRateAndBothLatencies) {
  EXPECT_DOUBLE_EQ(cycles({from_flash(6400)}), kTransferOf6400);
  EXPECT_DOUBLE_EQ(Model(u55()).cycles_alone(from_flash(6400)), kTransferOf6400);
}

TEST(Timing, FewTransactionsInFlightExposeTheLatency) {
  Target target = u55();
  target.constants.read_latency_cycles = 992;
  // A hundred bursts of eight beats, two at a time.
  EXPECT_DOUBLE_EQ(cycles({from_flash(6400)}, target), 100.0 * 1000 / 2 + 992 + 32);
}

TEST(Timing, AMisalignedRunTouchesMoreBeatsAndBursts) {
  const MemorySystem memories(u55());
  const Traffic aligned =
      memories.access(ByteRange{region::kArena, 64, 64}, Direction::Read).traffic;
  const Traffic shifted =
      memories.access(ByteRange{region::kArena, 65, 64}, Direction::Read).traffic;
  EXPECT_EQ(std::pair(aligned.beats, aligned.transactions), std::pair(8.0, 1.0));
  EXPECT_EQ(std::pair(shifted.beats, shifted.transactions), std::pair(9.0, 2.0));
}

RC_GTEST_PROP(Timing, BeatsOfABoxAreThoseOfCountingItsRuns, ()) {
  // Eight rows of eight pixels meet every alignment equally often.
  const int64_t channels = pick(2, 40);
  const FeatureMap box =
      dense_map(pick(0, 63), {8, 8, channels}).crop({}, {8, 8, pick(1, channels - 1)});
  int64_t beats = 0;
  for (int64_t pixel = 0; pixel < 64; ++pixel) {
    const int64_t start = box.pixel_offset(pixel / 8, pixel % 8);
    beats += (start + box.shape.channels - 1) / 8 - start / 8 + 1;
  }
  RC_ASSERT(MemorySystem(u55()).access(box, Direction::Read).traffic.beats == beats);
}

TEST(Timing, WhatOneActivityCannotUseGoesToTheOthers) {
  std::array<Activity, 3> units = {{{true, 1000, {100}}, {true, 0, {100}}, {true, 0, {50}}}};
  share(units);
  EXPECT_NEAR(units[0].rate * 100, 0.1, 1e-9);
  EXPECT_NEAR(units[1].rate * 100, 0.45, 1e-9);
  EXPECT_NEAR(units[2].rate * 50, 0.45, 1e-9);
}

TEST(Timing, RoundRobinGivesALightUserAllThatItNeeds) {
  // The first is bound by memory 1, and needs a tenth of memory 0.
  std::array<Activity, 3> units = {{{true, 0, {10, 100}}, {true, 0, {100}}, {true, 0, {50}}}};
  share_round_robin(units);
  EXPECT_NEAR(units[0].rate * 100, 1, 1e-9);
  EXPECT_NEAR(units[1].rate * 100, 0.45, 1e-9);
  EXPECT_NEAR(units[2].rate * 50, 0.45, 1e-9);
}

TEST(Timing, ATransferMovesOneReadBufferInARoundTrip) {
  const Target target = steady("ethos-u85-512");
  const int64_t bytes = int64_t{10} * 2048;
  const Instruction transfer{
      Transfer{{region::kConstants, 0, bytes}, {region::kFastScratch, 0, bytes}}};
  EXPECT_DOUBLE_EQ(cycles({transfer}, target), 10 * 500 + 32);
  EXPECT_DOUBLE_EQ(Model(target).cycles_alone(transfer), 10 * 500 + 32);
}

TEST(Timing, WeightsAndThenScalesTakeARoundTripForEachBuffer) {
  Target target = steady("ethos-u65-256");
  target.constants.bytes_per_cycle = target.arena.bytes_per_cycle = 16;
  Matrix dense = conv({1, 1, 128}, 96, 1, region::kConstants);
  dense.input.region = dense.output.region = region::kFastScratch;
  const InstructionTime time = time_of(blocked(dense, *target.npu, {2, 2, 128}), target);
  // The weights fill their buffer 8 times and the scales 5 times, the first of them in advance.
  EXPECT_NEAR(time.end, (8 + 4) * 500 + 32, 20);
  EXPECT_EQ(time.spent.largest(), Spent::WeightReads);
}

TEST(Timing, APauseStopsAUnitWhoseBufferRunsDry) {
  const MemorySystem memories(load_target("ethos-u85-512"));
  const Access one_fill = memories.through(
      memories.access(ByteRange{region::kConstants, 0, 4096}, Direction::Read), 4096);
  EXPECT_DOUBLE_EQ(one_fill.latency, 500 / (1 - 875.0 / 5000));
  EXPECT_DOUBLE_EQ(memories.with_pauses(one_fill, 875), 875 / (1 - 500.0 / 5000));
  EXPECT_DOUBLE_EQ(memories.with_pauses(one_fill, 1375), 1375);
}

TEST(Timing, EachKernelIsLaunched) {
  const Instruction kernel = blocked(conv({8, 8, 32}, 32, 1), *u55().npu, {4, 8, 32});
  Target instant = u55();
  instant.npu->rates.launch_cycles = 0;
  EXPECT_NEAR(cycles({kernel, kernel}) - cycles({kernel, kernel}, instant), 2 * 50, 1e-6);
  EXPECT_DOUBLE_EQ(time_of(kernel, u55()).spent[Spent::Launch], 50);
}

TEST(Timing, EachPieceOfAWindowReadsWhatLiesUnderIt) {
  Matrix sum;
  sum.kind = Matrix::Kind::Sum;
  sum.input = dense_map(0, {25, 5, 16});
  sum.output = dense_map(1 << 20, {1, 1, 16});
  sum.y.taps = 25;
  sum.x.taps = 5;
  const InstructionTime time = time_of(blocked(sum, *u55().npu, {1, 2, 16}), u55());
  EXPECT_NEAR(time[Stream::Input].traffic.bytes, 25 * 5 * 16, 1e-6);
}

TEST(Timing, AU85ReadsAgainOnlyThePassesThatItsBufferHasLost) {
  const Target target = load_target("ethos-u85-256");
  const auto passes_read = [&](int64_t passes) {
    const Instruction kernel = blocked(conv({8, 8, 96}, 64 * passes, 1), *target.npu, {8, 8, 32});
    return time_of(kernel, target)[Stream::Input].traffic.bytes / 4096;
  };
  // Its 16 KiB hold four passes, and there are three blocks.
  EXPECT_NEAR(passes_read(4), 4, 1e-6);
  EXPECT_NEAR(passes_read(6), 6 + 2 + 2, 1e-6);
}

TEST(Timing, AU85CutsItsLastPassShortAndTakesOneDepthwiseTapInACycle) {
  const Target target = load_target("ethos-u85-512");
  const auto mac_cycles = [&](const Matrix& matrix) {
    return time_of(blocked(matrix, *target.npu, {8, 8, 16}), target).mac_cycles;
  };
  EXPECT_NEAR(mac_cycles(conv({8, 8, 16}, 70, 1)), 8.0 * 8 * 16 * 96 / 512, 1e-6);
  Matrix depthwise = conv({8, 8, 16}, 16, 3);
  depthwise.kind = Matrix::Kind::Depthwise;
  EXPECT_NEAR(mac_cycles(depthwise), 16 * 9, 1e-6);
}

TEST(Timing, AWellShapedConvolutionFillsTheArray) {
  const Instruction kernel = blocked(conv({32, 32, 32}, 64, 3), *u55().npu, {8, 8, 16});
  EXPECT_NEAR(cycles({kernel}) / (useful_macs(kernel) / 128), 1, 0.01);
}

TEST(Timing, AFullyConnectedLayerIsBoundByItsWeights) {
  const auto bound = [](int region) {
    const Instruction kernel = blocked(conv({1, 1, 64}, 512, 1, region), *u55().npu, {1, 2, 64});
    return Model(u55()).run(program_for(*u55().npu, {kernel})).instructions[0].spent.largest();
  };
  EXPECT_EQ(bound(region::kArena), Spent::WeightDecoder);
  EXPECT_EQ(bound(region::kConstants), Spent::WeightReads);
}

TEST(Timing, ATransferHidesBehindAKernelUnlessItIsWaitedFor) {
  const Instruction kernel = blocked(conv({16, 16, 32}, 64, 3), *u55().npu, {4, 8, 32});
  // The transfer's 800 beats get their turns on the SRAM, and the kernel has room for most of them.
  EXPECT_NEAR(cycles({from_flash(6400), kernel}) - cycles({kernel}), 240, 20);
  const Timeline waited = Model(u55()).run(
      program_for(*u55().npu, {from_flash(6400), {Wait{Queue::Transfers, 0}}, kernel}));
  EXPECT_NEAR(waited.cycles, cycles({kernel}) + kTransferOf6400, 1e-3);
  EXPECT_EQ(waited.instructions[1].hold, Hold::TransferWait);
  EXPECT_EQ(waited.critical_path(), (std::vector<int64_t>{0, 2}));
  ASSERT_EQ(waited.gaps.size(), 1);
  EXPECT_DOUBLE_EQ(waited.gaps[0].end - waited.gaps[0].start, kTransferOf6400);
}

TEST(Timing, BlockDependencyLetsKernelsOverlap) {
  Instruction kernel = blocked(conv({8, 8, 32}, 32, 1), *u55().npu, {4, 8, 32});
  const Timeline strict = Model(u55()).run(program_for(*u55().npu, {kernel, kernel, kernel}));
  EXPECT_EQ(strict.instructions[1].hold, Hold::Overlap);
  EXPECT_EQ(strict.instructions[1].start, strict.instructions[0].end);
  EXPECT_GT(strict.overlap_stall_cycles, 0);
  kernel.kernel()->overlap = 3;
  const Timeline loose = Model(u55()).run(program_for(*u55().npu, {kernel, kernel, kernel}));
  EXPECT_LT(loose.instructions[1].start, loose.instructions[0].end);
  EXPECT_GE(loose.instructions[2].start, loose.instructions[0].end);  // Two in flight.
  EXPECT_LT(loose.cycles, strict.cycles);
}

TEST(Timing, CommandsAreReadFromTheConstantsMemory) {
  Instruction transfer = from_flash(6400);
  transfer.stream_offset = 640;
  const Timeline timeline = Model(u55()).run(program_for(*u55().npu, {transfer}));
  EXPECT_DOUBLE_EQ(timeline.instructions[0].spent[Spent::Commands], 640 / kFlashRate);
  const std::vector<Counter> all = counters({&timeline}, MemorySystem(u55()));
  const auto value = [&](std::string_view name) {
    return std::find_if(all.begin(), all.end(), [&](auto& c) { return c.name == name; })->value;
  };
  EXPECT_EQ(value("AXI1_RD_DATA_BEAT_RECEIVED"), (6400 + 640) / 8);
  EXPECT_EQ(value("AXI0_WR_DATA_BEAT_WRITTEN"), 6400 / 8);
  EXPECT_EQ(value("AXI0_RD_DATA_BEAT_RECEIVED"), 0);
}

TEST(Timing, AHugeKernelIsSampledAndStillAddsUp) {
  const Instruction kernel = blocked(conv({30001, 30001, 40}, 4000, 1), *u55().npu, {4, 8, 32});
  EXPECT_NEAR(cycles({kernel}) / Model(u55()).cycles_alone(kernel), 1, 0.05);
}

RC_GTEST_PROP(Timing, EveryCycleIsChargedOnceAndNoneBeatsTheArray, ()) {
  const Target target = any_target();
  const Program program = program_for(*target.npu, any_program(*target.npu));
  const Timeline timeline = Model(target).run(program);
  double charged = 0;
  double macs = 0;
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const InstructionTime& time = timeline.instructions[i];
    RC_ASSERT((time.ready <= time.start && time.start <= time.end && time.end <= timeline.cycles));
    RC_ASSERT(time.waited_for < static_cast<int64_t>(i));
    charged += time.spent.total();
    macs += useful_macs(program.instructions[i]);
  }
  RC_ASSERT(std::abs(charged / timeline.cycles - 1) < 1e-6);
  RC_ASSERT(timeline.cycles >= macs / (target.npu->macs_per_array * target.npu->arrays));
}

RC_GTEST_PROP(Timing, OverlapNeverExceedsTheSerialSum, ()) {
  const Target target = any_target();
  const std::vector<Instruction> instructions = any_program(*target.npu);
  double sum = 0;
  for (const Instruction& one : instructions) sum += cycles({one}, target);
  RC_ASSERT(std::abs(cycles(with_barriers(instructions), target) / sum - 1) < 1e-6);
  // A neighbour can shift a kernel's own stages against each other by a few cycles.
  RC_ASSERT(cycles(instructions, target) <= sum * 1.001);
}

// Round robin has a rare exception, of up to 2%: where arena and constants share a port, a faster
// transfer takes more turns from the kernel beside it.
RC_GTEST_PROP(Timing, MoreBandwidthIsNeverSlower, ()) {
  Target target = any_u55_or_u65();
  const std::vector<Instruction> instructions = any_program(*target.npu);
  const double before = cycles(instructions, target);
  target.constants.bytes_per_cycle *= 2;
  target.arena.bytes_per_cycle *= 2;
  RC_ASSERT(cycles(instructions, target) <= before * (1 + 1e-6));
}

RC_GTEST_PROP(Timing, TheClosedFormIsCloseToTheEvents, ()) {
  const Target target = any_target();
  const Instruction work = any_work(*target.npu);
  const double ratio = Model(target).cycles_alone(work) / cycles({work}, target);
  RC_ASSERT(ratio > 0.75);
  RC_ASSERT(ratio < 1 / 0.75);
}

}  // namespace
}  // namespace tg::timing
