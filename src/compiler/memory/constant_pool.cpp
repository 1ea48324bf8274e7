#include "compiler/memory/constant_pool.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "graph/nested.hpp"
#include "graph/ops/delegate.hpp"

namespace tg::compiler {
namespace {

/// Shows `visit` the region and the offset of each address in the constants.
void for_each_constant_address(Program& program, const std::function<void(int&, int64_t&)>& visit) {
  for (Instruction& instruction : program.instructions) {
    for (FeatureMap* map : maps_of(instruction)) {
      if (map->region == region::kConstants) visit(map->region, map->base[0]);
    }
    for (ByteRange* range : ranges_of(instruction)) {
      // An empty stream may lie at the end of its buffer, which is the start of another.
      if (range->region == region::kConstants && range->size > 0)
        visit(range->region, range->offset);
    }
  }
}

}  // namespace

ConstantPool::Moves ConstantPool::add(const Buffers& buffers, const Allocation& allocation,
                                      const Target& target) {
  // Graphs may hold the old contents.
  std::map<int, Bytes> grown;
  for (const auto& [number, contents] : contents_) grown[number] = *contents;
  grown[region::kConstants].reserve(grown[region::kConstants].size() +
                                    allocation.bytes(buffers, region::kConstants));
  Moves moves;
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    if (!allocation.time_steps.lifetimes[id] || buffers[id].region != region::kConstants) continue;
    const Bytes& piece = *buffers[id].contents;
    const size_t hash = std::hash<std::string_view>()(as_text(piece));
    const auto [first, end] = by_hash_.equal_range(hash);
    auto known = std::find_if(first, end, [&](const auto& entry) {
      const auto [number, offset, size] = entry.second;
      return std::ranges::equal(piece, ByteSpan(grown[number]).subspan(offset, size));
    });
    if (known == end) {
      const int64_t padded = round_up(std::ssize(piece), allocation.alignment);
      const bool is_fast =
          allocation.fast_constants.contains(id) &&
          std::ssize(grown[region::kFastConstants]) + padded <= target.fast_constants->size_bytes;
      const int number = is_fast ? region::kFastConstants : region::kConstants;
      Bytes& bytes = grown[number];
      known = by_hash_.insert({hash, {number, std::ssize(bytes), std::ssize(piece)}});
      append_bytes(bytes, piece);
      bytes.resize(round_up(std::ssize(bytes), allocation.alignment));
    }
    moves[allocation.offsets[id]] = known->second;
  }
  for (auto& [number, bytes] : grown) {
    // The interpreter takes a constant without contents for a tensor that it has to allocate.
    bytes.resize(std::max<size_t>(bytes.size(), kAlignment));
    if (bytes.size() > contents_[number]->size())
      contents_[number] = std::make_shared<TensorBytes>(std::move(bytes));
  }
  return moves;
}

void ConstantPool::relocate(Program& program, const Moves& moves) {
  for_each_constant_address(program, [&](int& number, int64_t& offset) {
    const auto next = moves.upper_bound(offset);
    if (next == moves.begin()) return;
    const auto& [from, to] = *std::prev(next);
    number = to.region;
    offset += to.offset - from;
  });
}

Bytes ConstantPool::extract(Program& program, const Buffers& buffers,
                            const Allocation& allocation) {
  std::set<int64_t> offsets;
  for_each_constant_address(program, [&](int&, int64_t& offset) { offsets.insert(offset); });
  Bytes bytes;
  Moves moves;
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    if (!allocation.time_steps.lifetimes[id] || buffers[id].region != region::kConstants) continue;
    const auto read = offsets.lower_bound(allocation.offsets[id]);
    if (read == offsets.end() || *read >= allocation.offsets[id] + buffers[id].bytes) continue;
    moves[allocation.offsets[id]] = {region::kConstants, std::ssize(bytes), buffers[id].bytes};
    append_bytes(bytes, *buffers[id].contents);
    bytes.resize(round_up(std::ssize(bytes), allocation.alignment));
  }
  relocate(program, moves);
  bytes.resize(std::max<size_t>(bytes.size(), kAlignment));
  return bytes;
}

void ConstantPool::bind(Graph& graph) const {
  change_each_graph(graph, [&](Graph& own) {
    for (const Node& node : own.nodes) {
      if (!node.as<ops::Delegate>() || is_isolated_call(node)) continue;
      const auto give = [&](ValueId id, int number) {
        own.values[id].data = contents_.at(number);
        own.values[id].type.shape = {std::ssize(*own.values[id].data)};
      };
      give(npu_input(node, ops::npu_operand::kConstants), region::kConstants);
      if (fast_constants_of(own, node))
        give(npu_input(node, ops::npu_operand::kFirstData), region::kFastConstants);
    }
  });
}

}  // namespace tg::compiler
