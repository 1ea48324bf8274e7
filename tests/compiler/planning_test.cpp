#include "compiler/partition/order.hpp"
#include "compiler/schedule/sync.hpp"
#include "graph/text.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"

namespace tg::compiler {
namespace {

TEST(Order, FinishesABranchBeforeTheNextGrows) {
  const Graph graph = parse_graph(
      "input %x: float32[2]\n"
      "%a: float32[8] = Concat(%x, %x, %x, %x)\n%b: float32[6] = Concat(%x, %x, %x)\n"
      "%c: float32[1] = Reduce(%a) axes=[0] keep_axes=true\n"
      "%d: float32[1] = Reduce(%b) axes=[0] keep_axes=true\n"
      "%e: float32[1] = Binary(%d, %c)\n");
  std::vector<Partition> parts{{kNpu, {0, 1, 2, 3, 4}}};
  order_nodes(graph, parts);
  EXPECT_EQ(parts[0].nodes, (std::vector{0, 2, 1, 3, 4}));
}

TEST(Partition, MovesIndependentNodesToShareACall) {
  const Graph graph = parse_graph(
      "input %x: float32[2]\n"
      "%a: float32[2] = Unary(%x)\n%b: float32[2] = Unary(%a)\n%c: float32[2] = Unary(%x)\n"
      "%d: float32[2] = Binary(%b, %c)\n");
  const std::vector<Partition> parts = partition(graph, {kNpu, kHost, kNpu, kHost});
  ASSERT_EQ(parts.size(), 2U);
  EXPECT_EQ(parts[0].device, kNpu);
  EXPECT_EQ(parts[0].nodes, (std::vector{0, 2}));
  EXPECT_EQ(parts[1].nodes, (std::vector{1, 3}));
}

TEST(Partition, TakesAnyNumberOfDevices) {
  const Graph graph = parse_graph(
      "input %x: float32[2]\n"
      "%a: float32[2] = Unary(%x)\n%b: float32[2] = Unary(%a)\n%c: float32[2] = Unary(%x)\n"
      "%d: float32[2] = Binary(%b, %c)\n");
  std::vector<std::pair<DeviceId, std::vector<int>>> found;
  for (const Partition& part : partition(graph, {2, 1, 2, kHost}))
    found.emplace_back(part.device, part.nodes);
  EXPECT_EQ(found, (decltype(found){{2, {0, 2}}, {1, {1}}, {kHost, {3}}}));
}

class Sync : public testing::Test {
 protected:
  /// A copy of 8 rows in blocks of one row.
  Instruction copy(int64_t from, int64_t to) const {
    return blocked(copy_kernel(dense_map(from, {8, 2, 16}), dense_map(to, {8, 2, 16})), npu_,
                   {1, 2, 16});
  }
  std::vector<Instruction> synchronised(std::vector<Instruction> instructions) const {
    Program program = program_for(npu_, std::move(instructions));
    synchronise(program, 3);
    return program.instructions;
  }

  const Npu npu_ = *load_target("ethos-u55-128").npu;
};

TEST_F(Sync, WaitsOnlyForWhatConflictsAndMayStillRun) {
  const Instruction fill{Transfer{{0, 0, 256}, {region::kArena, 0, 256}}};
  EXPECT_EQ(*synchronised({fill, copy(0, 256)})[1].as<Wait>(), (Wait{Queue::Transfers, 0}));
  EXPECT_EQ(synchronised({fill, copy(256, 512)}).size(), 2U);
  EXPECT_EQ(*synchronised({copy(0, 256), copy(256, 512), fill})[2].as<Wait>(),
            (Wait{Queue::Kernels, 1}));
  EXPECT_EQ(synchronised({copy(0, 256), copy(256, 512), copy(512, 768), fill}).size(), 4U);
}

TEST_F(Sync, WaitsForTheKernelThatWritesAnothersWeights) {
  Instruction conv = copy(0, 1024);
  auto& matrix = std::get<Matrix>(conv.what);
  matrix.kind = Matrix::Kind::Conv;
  matrix.weights = {{region::kArena, 256, 256}};
  const std::vector<Instruction> ordered = synchronised({copy(0, 256), conv});
  ASSERT_EQ(ordered.size(), 3U);
  EXPECT_EQ(*ordered[1].as<Wait>(), (Wait{Queue::Kernels, 0}));
  EXPECT_EQ(synchronised({copy(0, 512), conv}).size(), 2U);
}

TEST_F(Sync, OverlapsKernelsUpToTheFirstUnfinishedRow) {
  const auto overlap = [&](int64_t first_row_read) {
    return synchronised({copy(0, 256), copy(256 + 32 * first_row_read, 1024)})[1].kernel()->overlap;
  };
  EXPECT_EQ(overlap(0), 3);
  EXPECT_EQ(overlap(5), 2);
  EXPECT_EQ(overlap(6), 1);
  EXPECT_EQ(overlap(7), 0);
  EXPECT_EQ(overlap(8), 3);
}

}  // namespace
}  // namespace tg::compiler
