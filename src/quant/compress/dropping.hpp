#pragma once

#include "quant/compress/sensitivity.hpp"

namespace tg::quant {

/// The channels of one of the graph's ChannelGroups, in the order in which they would be dropped.
/// A channel goes once no weight reads it, so only the readers change.
struct DropOrder {
  struct Drop {
    int64_t channel;
    double harm;  ///< Once the readers' other weights have made up for it and for those before.
  };

  int64_t count = 0;
  std::vector<size_t> readers;  ///< The nodes that mix its channels.
  std::vector<size_t> writers;  ///< The nodes whose results are in the group.
  std::vector<Drop> drops;      ///< It ends where no budget could bear more.
};

/// By greedy selection with the exact update of a quadratic error (the optimal brain surgeon).
std::vector<DropOrder> find_drop_orders(const Graph& graph,
                                        const std::map<size_t, Sensitivity>& layers,
                                        ThreadPool& pool);

}  // namespace tg::quant
