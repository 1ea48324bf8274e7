#pragma once

#include "graph/graph.hpp"
#include "target/target.hpp"

namespace tg::compiler {

/// The same outputs with less work, in a graph whose nodes have the same indices. Inner tensors may
/// have fewer channels, in another order. Sums that can saturate depend on the order of their
/// terms, and so stay as they are.
Graph pruned(Graph graph, const Target& target);

}  // namespace tg::compiler
