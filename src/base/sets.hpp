#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace tg {

/// Disjoint sets of numbers from 0 up, each at first alone (union-find).
class Sets {
 public:
  explicit Sets(size_t count) : parent_(count) { std::iota(parent_.begin(), parent_.end(), 0); }

  int32_t leader(int32_t member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }
  void join(int32_t member, int32_t other) { parent_[leader(member)] = leader(other); }

 private:
  std::vector<int32_t> parent_;
};

}  // namespace tg
