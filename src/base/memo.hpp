#pragma once

#include <mutex>
#include <shared_mutex>

namespace tg {

/// The results of a pure function, kept in a `Map` that threads share. A result stays where it is.
template <class Map>
class Memo {
 public:
  /// Two threads may both call `compute` for one key, so its result must depend on nothing else.
  template <class Compute>
  const typename Map::mapped_type& get(typename Map::key_type key, const Compute& compute) {
    {
      const std::shared_lock lock(mutex_);
      if (const auto known = results_.find(key); known != results_.end()) return known->second;
    }
    typename Map::mapped_type result = compute();
    const std::unique_lock lock(mutex_);
    return results_.try_emplace(std::move(key), std::move(result)).first->second;
  }

 private:
  std::shared_mutex mutex_;
  Map results_;
};

}  // namespace tg
