#pragma once

#include <cstdint>

namespace tg {

/// The two input positions around an output position, and the weight of the second.
template <class Weight>
struct Neighbours {
  int64_t low;
  int64_t high;
  Weight weight;
};

}  // namespace tg
