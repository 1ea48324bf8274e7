#include "compiler/prune/prune.hpp"

#include "compiler/prune/channels.hpp"
#include "compiler/prune/ranges.hpp"

tg::Graph tg::compiler::pruned(Graph graph, const Target& target) {
  if (target.numbers.arithmetic.can_saturate()) return graph;
  simplify_by_ranges(graph);
  drop_unread_channels(graph);
  return graph;
}
