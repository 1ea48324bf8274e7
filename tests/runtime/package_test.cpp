#include "runtime/package.hpp"

#include <fstream>

#include "base/file.hpp"
#include "devices/simulated/executor.hpp"
#include "graph/text.hpp"
#include "runtime/npu_call.hpp"
#include "support/deployment.hpp"
#include "support/errors.hpp"

namespace tg {
namespace {

Package read_package(ByteSpan file) {
  const std::shared_ptr<const Bundle> bundle = Bundle::from_bytes({file.begin(), file.end()});
  return {bundle->main_plan(0).graph, bundle->target()};
}

constexpr const char* kGraph =
    "input %x: float32[2] arena=0\n"
    "const %c: float32[2] = [1, 2]\n"
    "%y: float32[2] arena=16 = Binary(%x, %c) kind=add\n"
    "%z: float32[2] arena=32 = Binary(%y, %x) kind=mul\n"
    "output %z\n";

TEST(Package, ReadsBackAndNoticesEveryChangedOrMissingByte) {
  const Bytes file = write_package({parse_graph(kGraph), load_target("ethos-u65-512")});
  const Package package = read_package(file);
  EXPECT_EQ(to_text(package.graph), kGraph);
  EXPECT_EQ(package.target.name, "ethos-u65-512");
  EXPECT_EQ(package.target.npu->arrays, 2);
  for (size_t at = 0; at < file.size(); ++at) {
    Bytes damaged = file;
    damaged[at] ^= 0x80;
    ASSERT_TRUE(fails_with(ErrorKind::BadInput, "package", [&] { read_package(damaged); })) << at;
    ASSERT_TRUE(fails_with(ErrorKind::BadInput, "package", [&] {
      read_package(ByteSpan(file).first(at));
    })) << at;
  }
}

/// Large enough to be mapped. Its one constant holds `weight` throughout.
Bytes large_package(float weight) {
  constexpr int64_t kCount = 1 << 20;
  Graph graph = parse_graph(fmt::format(R"(input %x: float32[{0}]
const %c: float32[1] = [0]
%y: float32[{0}] = Binary(%x, %c) kind=add
output %y
)",
                                        kCount));
  Value& constant = graph.values[graph.nodes[0].inputs[1]];
  const Tensor weights = Tensor::from_floats({kCount}, std::vector(kCount, weight));
  constant.type = weights.type;
  constant.data = weights.storage;
  return write_package({std::move(graph), load_target("cpu")});
}

TEST(Package, ThatIsWrittenOverWhileOpenKeepsTheBytesThatWereOpened) {
  const TemporaryFolder folder;
  const std::string path = folder.path / "model.tgx";
  const Bytes first = large_package(1), second = large_package(2);
  ASSERT_EQ(first.size(), second.size());
  const auto write_over = [&](ByteSpan contents) {
    std::ofstream(path, std::ios::binary) << as_text(contents);
  };
  write_over(first);
  const std::shared_ptr<const Bundle> bundle = Bundle::open(path);

  for (const ByteSpan other : {ByteSpan(second), ByteSpan(first).first(100)}) {
    write_over(other);
    EXPECT_TRUE(bundle->to_bytes() == first);
  }
  write_files({{path, second}});
  EXPECT_TRUE(bundle->to_bytes() == first);
}

TEST(Executor, AWrongMemoryPlanShowsInTheResults) {
  ThreadPool pool(1);
  const auto result = [&](int64_t offset_of_y) {
    Graph graph = parse_graph(kGraph);
    graph.values[graph.nodes[0].outputs[0]].arena_offset = offset_of_y;
    const Tensor x = Tensor::from_floats({2}, std::vector{3.0F, 4.0F});
    return make_executor({graph, load_target("cpu")}, pool).run({&x, 1})[0].reals();
  };
  EXPECT_EQ(result(16), (std::vector{12.0F, 24.0F}));
  EXPECT_EQ(result(0), (std::vector{16.0F, 36.0F}));
}

}  // namespace
}  // namespace tg
