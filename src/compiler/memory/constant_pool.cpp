#include "compiler/memory/constant_pool.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "graph/nested.hpp"
#include "graph/ops/delegate.hpp"

namespace tg::compiler {

ConstantPool::Moves ConstantPool::add(const Buffers& buffers, const Allocation& allocation) {
  // Graphs may hold the old contents.
  Bytes grown = *contents_;
  grown.reserve(grown.size() + allocation.bytes(buffers, region::kConstants));
  Moves moves;
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    if (!allocation.time_steps.lifetimes[id] || buffers[id].region != region::kConstants) continue;
    const Bytes& piece = *buffers[id].contents;
    const size_t hash = std::hash<std::string_view>()(as_text(piece));
    const auto [first, end] = by_hash_.equal_range(hash);
    auto known = std::find_if(first, end, [&](const auto& entry) {
      return std::ranges::equal(piece,
                                ByteSpan(grown).subspan(entry.second.offset, entry.second.size));
    });
    if (known == end) {
      known = by_hash_.insert({hash, {region::kConstants, std::ssize(grown), std::ssize(piece)}});
      append_bytes(grown, piece);
      grown.resize(round_up(std::ssize(grown), allocation.alignment));
    }
    moves[allocation.offsets[id]] = known->second.offset;
  }
  // The interpreter takes a constant without contents for a tensor that it has to allocate.
  grown.resize(std::max<size_t>(grown.size(), kAlignment));
  if (grown.size() > contents_->size()) contents_ = std::make_shared<Bytes>(std::move(grown));
  return moves;
}

void ConstantPool::relocate(Program& program, const Moves& moves) {
  const auto move = [&](int region, int64_t& offset) {
    const auto next = moves.upper_bound(offset);
    if (region != region::kConstants || next == moves.begin()) return;
    offset += std::prev(next)->second - std::prev(next)->first;
  };
  for (Instruction& instruction : program.instructions) {
    for (FeatureMap* map : maps_of(instruction)) move(map->region, map->base[0]);
    for (ByteRange* range : ranges_of(instruction)) {
      // An empty stream may lie at the end of its buffer, which is the start of another.
      if (range->size > 0) move(range->region, range->offset);
    }
  }
}

void ConstantPool::bind(Graph& graph) const {
  change_each_graph(graph, [&](Graph& own) {
    for (const Node& node : own.nodes) {
      if (!node.as<ops::Delegate>()) continue;
      Value& constants = own.values[npu_input(node, ops::npu_operand::kConstants)];
      constants.type.shape = {std::ssize(*contents_)};
      constants.data = contents_;
    }
  });
}

}  // namespace tg::compiler
