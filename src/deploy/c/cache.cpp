#include "deploy/c/cache.hpp"

#include "base/math.hpp"

namespace tg::c {

void CacheLines::add(int64_t offset, int64_t bytes) {
  if (bytes == 0) return;
  ranges_.emplace(offset / kCacheLineBytes * kCacheLineBytes,
                  round_up(offset + bytes, kCacheLineBytes));
}

void CacheLines::add(const CacheLines& other) {
  ranges_.insert(other.ranges_.begin(), other.ranges_.end());
}

void CacheLines::write_calls(Function& function, std::string_view name) {
  for (auto next = ranges_.begin(); next != ranges_.end();) {
    auto [start, end] = *next;
    for (; next != ranges_.end() && next->first <= end; ++next) end = std::max(end, next->second);
    function.line("{}(arena + TENSORS + {}, {});", name, start, end - start);
  }
  ranges_.clear();
}

}  // namespace tg::c
