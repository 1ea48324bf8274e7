#include "npu/sim/simulator.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "support/programs.hpp"

namespace tg {
namespace {

const Npu& small_npu() {
  static const Npu npu = *load_target("ethos-u55-32").npu;
  return npu;
}

TEST(Simulator, NoticesWhenTheWeightsInMemoryChange) {
  const Npu& npu = small_npu();
  Matrix conv = copy_kernel(dense_map(0, {1, 1, 1}), dense_map(16, {1, 1, 1}));
  conv.kind = Matrix::Kind::Conv;
  Instruction instruction = blocked(conv, npu);
  Matrix& matrix = std::get<Matrix>(instruction.what);
  const auto encode = [&](int16_t weight) {
    return make_instruction_set(npu)->encode_weights(matrix, {{weight}, {1}, {{}}});
  };
  matrix.weights = encode(3).weights;
  matrix.channel_scales = encode(3).channel_scales;
  ThreadPool pool(1);
  sim::Simulator simulator(program_for(npu, {instruction}), npu, {std::ssize(encode(3).bytes), 32},
                           pool);
  for (const int16_t weight : {3, 3, 2}) {
    Bytes constants = encode(weight).bytes;
    Bytes arena(32, 10);
    simulator.run({constants, arena});
    EXPECT_EQ(arena[16], 10 * weight + 1);
  }
}

TEST(Simulator, AKernelOverwritesTablesWhereNoBankIsReserved) {
  for (const char* name : {"ethos-u55-32", "ethos-u55-128"}) {
    const Npu npu = *load_target(name).npu;
    const Matrix plain = copy_kernel(dense_map(0, {1, 1, 1}), dense_map(16, {1, 1, 1}));
    Matrix looking_up = plain;
    looking_up.stage.function = OutputStage::Function::Table;
    looking_up.stage.table = make_instruction_set(npu)->table_memory();
    looking_up.stage.table.size = 256;
    Bytes constants(256);
    std::iota(constants.begin(), constants.end(), 0);
    Bytes arena(32, 1);
    ThreadPool pool(1);
    const Program program = program_for(npu, {{Transfer{{0, 0, 256}, looking_up.stage.table}},
                                              {Wait{Queue::Transfers}},
                                              blocked(plain, npu),
                                              blocked(looking_up, npu)});
    sim::Simulator(program, npu, {256, 32}, pool).run({constants, arena});
    EXPECT_EQ(arena[16] == 129, npu.local_memory.table_banks > 0) << name;
  }
}

}  // namespace
}  // namespace tg
