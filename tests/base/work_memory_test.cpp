#include "base/work_memory.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "support/allocations.hpp"

namespace tg {
namespace {

/// Fills and drops vectors in a seeded order. Returns how many were found overwritten.
int churn(WorkMemory& memory, unsigned seed) {
  const WorkMemory::Use use(&memory);
  std::mt19937 random(seed);
  WorkVector<int> held[8];
  int damaged = 0;
  for (int turn = 0; turn < 100; ++turn) {
    const auto place = static_cast<int>(random() % std::size(held));
    damaged += std::ranges::count(held[place], place) != std::ssize(held[place]);
    held[place] = WorkVector<int>(random() % (20 * seed), place);
  }
  return damaged;
}

TEST(WorkMemory, HoldsWhatItHasSeenWithoutOverlapOrAllocation) {
  WorkMemory memory;
  for (unsigned seed = 1; seed < 20; ++seed) {
    EXPECT_EQ(churn(memory, seed), 0);
    memory.grow();
  }
  const int64_t before = allocations();
  for (unsigned seed = 1; seed < 20; ++seed) EXPECT_EQ(churn(memory, seed), 0);
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(churn(memory, 99), 0);
  EXPECT_GT(allocations(), before);
}

}  // namespace
}  // namespace tg
