#pragma once

#include <map>

#include "npu/program/program.hpp"

namespace tg {

/// Exactly the bytes of a feature map, as ranges in no particular order.
void append_runs(const FeatureMap& map, std::vector<ByteRange>& runs);

/// Any set of addresses, over all regions.
class ByteSet {
 public:
  ByteSet() = default;
  explicit ByteSet(const std::vector<ByteRange>& ranges);

  int64_t size() const;
  void insert(const ByteRange& range);
  void erase(const ByteRange& range);

  /// The first stretch of `range` that is in the set, or that is not.
  std::optional<ByteRange> first_inside(const ByteRange& range) const;
  std::optional<ByteRange> first_outside(const ByteRange& range) const;
  /// A stretch that the set shares with any of `ranges`.
  std::optional<ByteRange> first_shared(const std::vector<ByteRange>& ranges) const;

 private:
  using Address = std::pair<int, int64_t>;
  using Stretches = std::map<Address, int64_t>;

  /// The first stretch that ends after the start of `range`.
  Stretches::const_iterator first_reaching(const ByteRange& range) const;

  Stretches ends_;  ///< From each stretch's start to its end. No two touch.
};

}  // namespace tg
