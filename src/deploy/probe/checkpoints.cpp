#include "deploy/probe/checkpoints.hpp"

#include <algorithm>

#include "cpu/executor.hpp"
#include "deploy/probe/log_format.hpp"
#include "graph/ops/delegate.hpp"
#include "npu/sim/simulator.hpp"
#include "runtime/npu_call.hpp"

namespace tg::probe {
namespace {

constexpr int64_t kCommandBytes = 4;

/// The number of instructions up to each change of layer, and then that of all. The stripes of a
/// cascade may change layers too often. Then each layer keeps its first and its last stretch, and
/// if those are still too many, an even sample of them.
std::vector<int64_t> stretch_ends(const Program& program) {
  std::vector<int64_t> ends;
  std::map<int, std::pair<int64_t, int64_t>> outermost;
  int64_t last = -1;
  for (int64_t i = 0; i < std::ssize(program.instructions); ++i) {
    if (!program.instructions[i].kernel()) continue;
    if (const int64_t before = std::exchange(last, i); before >= 0) {
      const int layer = program.instructions[before].layer;
      if (layer == program.instructions[i].layer) continue;
      ends.push_back(before + 1);
      outermost.try_emplace(layer, ends.back(), 0).first->second.second = ends.back();
    }
  }
  if (ends.size() >= kMostStretches) {
    std::erase_if(ends, [&](int64_t end) {
      const auto [earliest, latest] = outermost[program.instructions[end - 1].layer];
      return end != earliest && end != latest;
    });
  }
  const size_t kept = std::min(ends.size(), kMostStretches - 1);
  for (size_t i = 0; i < kept; ++i) ends[i] = ends[i * ends.size() / kept];
  ends.resize(kept);
  ends.push_back(std::ssize(program.instructions));
  return ends;
}

std::string layer_names(const Program& program, std::span<const Instruction> stretch) {
  int first = INT_MAX;
  int last = Instruction::kNoLayer;
  for (const Instruction& instruction : stretch) {
    if (!instruction.kernel() || instruction.layer == Instruction::kNoLayer) continue;
    first = std::min(first, instruction.layer);
    last = std::max(last, instruction.layer);
  }
  if (last == Instruction::kNoLayer) return "transfers";
  return program.layers[first] + (first == last ? "" : " to " + program.layers[last]);
}

/// The outputs of the stretch's last kernel, and of the other stripes and slices of that tensor.
/// A layer's earlier results are left out, since the padding of a later one may lie over them.
std::vector<FeatureMap> results_of(std::span<const Instruction> stretch) {
  std::vector<FeatureMap> maps;
  const auto storage = [](const FeatureMap& map) {
    return std::tuple(map.region, map.type, map.layout, map.stride_y, map.stride_x);
  };
  for (auto one = stretch.rbegin(); one != stretch.rend(); ++one) {
    if (!one->kernel() || !writes_output(*one)) continue;
    const FeatureMap map = one->kernel()->output.stored();
    if (map.region != region::kArena && map.region != region::kFastScratch) break;
    if (!maps.empty() && storage(map) != storage(maps[0])) break;
    maps.push_back(map);
  }
  return maps;
}

std::vector<Checkpoint> checkpoints_of(const Program& program) {
  std::vector<Checkpoint> points;
  int64_t start = 0;
  for (const int64_t end : stretch_ends(program)) {
    const auto stretch = std::span(program.instructions).subspan(start, end - start);
    points.push_back({layer_names(program, stretch), end,
                      stretch.empty() ? 0 : stretch.back().stream_offset + kCommandBytes,
                      results_of(stretch)});
    start = end;
  }
  return points;
}

std::vector<uint32_t> checksums_at(sim::Simulator& simulator, const sim::Regions& regions,
                                   const std::vector<Checkpoint>& points) {
  std::vector<uint32_t> sums;
  Bytes dense;
  int64_t start = 0;
  for (const Checkpoint& point : points) {
    simulator.run(regions, std::exchange(start, point.instructions), point.instructions);
    uint32_t& sum = sums.emplace_back(kEmptyChecksum);
    for (const FeatureMap& map : point.results) {
      sim::gather(regions, map, dense);
      sum = checksum(dense, sum);
    }
  }
  return sums;
}

/// A second arena and fast scratch, which start with other contents than the first. A result that
/// differs between the two depends on what memory held before, and cannot be checked on a board.
class Shadow {
 public:
  /// The regions for a call, with its `data` operands copied. Earlier calls' writes stay, since a
  /// call may fetch weights for the next.
  sim::Regions regions_like(sim::Regions regions, cpu::Buffers data) {
    const auto start = reinterpret_cast<uintptr_t>(regions[region::kArena].data());
    for (const auto& [number, bytes] :
         {std::pair(region::kArena, &arena_), std::pair(region::kFastScratch, &fast_scratch_)}) {
      std::span<uint8_t>& own = regions[number];
      for (size_t i = bytes->size(); i < own.size(); ++i) bytes->push_back(~own[i]);
      own = std::span(*bytes).first(own.size());
    }
    for (const ByteSpan operand : data) {
      const size_t offset = reinterpret_cast<uintptr_t>(operand.data()) - start;
      if (offset < arena_.size())
        std::copy_n(operand.begin(), std::min(operand.size(), arena_.size() - offset),
                    &arena_[offset]);
    }
    return regions;
  }

 private:
  Bytes arena_;
  Bytes fast_scratch_;
};

/// Runs a call in both memories, and gives each checkpoint its checksum.
void run_and_note(sim::Simulator& simulator, const sim::Regions& regions,
                  const sim::Regions& others, std::vector<Checkpoint>& points) {
  const std::vector<uint32_t> again = checksums_at(simulator, others, points);
  const std::vector<uint32_t> sums = checksums_at(simulator, regions, points);
  for (size_t i = 0; i < points.size(); ++i) {
    points[i].checksum = sums[i];
    if (sums[i] != again[i]) points[i].results.clear();
  }
}

}  // namespace

Checkpoints find_checkpoints(const Graph& board, const Target& target,
                             const std::vector<Tensor>& inputs) {
  Checkpoints found;
  ThreadPool pool(1);
  Shadow shadow;
  Graph graph = board;
  unplace_fast_scratch(graph);
  // A copy of a node shares its operator, by which the outermost calls are known again.
  std::map<const Op*, size_t> outermost;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (const auto* call = graph.nodes[i].as<ops::Delegate>()) {
      graph.nodes[i].op = std::make_shared<ops::Delegate>(*call);
      outermost[graph.nodes[i].op.get()] = i;
    }
  }
  const auto step_for = [&](const Graph& own, const Node& node) -> cpu::Step {
    if (!node.as<ops::Delegate>()) return {};
    // Our programs address the operands after the stream, and reach their outputs by the arena.
    const size_t bound = std::min<size_t>(node.inputs.size() - 1, region::kBindable);
    RegionSizes sizes = region_sizes(own, node);
    std::fill(sizes.begin() + static_cast<int>(bound), sizes.end(), 0);
    const auto simulator =
        std::make_shared<sim::Simulator>(decode_call(own, node, target), *target.npu, sizes, pool);
    std::vector<Checkpoint>* points = nullptr;
    if (const auto index = outermost.find(node.op.get()); index != outermost.end())
      points = &(found.calls[index->second] = checkpoints_of(simulator->program()));
    return [simulator, points, bound, &shadow](cpu::Buffers operands, cpu::Buffers) {
      sim::Regions regions;
      std::copy_n(operands.begin() + 1, bound, regions.begin());
      const sim::Regions others =
          shadow.regions_like(regions, operands.subspan(ops::npu_operand::kFirstData));
      if (points) return run_and_note(*simulator, regions, others, *points);
      simulator->run(others);
      simulator->run(regions);
    };
  };
  cpu::Executor(std::move(graph), pool, step_for, cpu::Fusion::Off)
      .run(inputs, [&](ValueId id, const Tensor& value) {
        if (!is_float(value.type.dtype) && value.type.bytes() == board.type(id).bytes())
          found.values[id] = checksum(value.bytes());
      });
  return found;
}

}  // namespace tg::probe
