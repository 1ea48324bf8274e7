#include "base/interning.hpp"

#include <pthread.h>

#include <mutex>
#include <unordered_map>

namespace tg {
namespace {

struct InternTable {
  std::mutex mutex;
  std::unordered_map<std::string, std::weak_ptr<void>> objects;
  size_t size_after_sweep = 0;
};

/// The table is never destroyed, since threads may outlive main(). A fork waits for its lock, which
/// the child could otherwise never take.
InternTable& intern_table() {
  static InternTable* const table = [] {
    const auto unlock = [] { intern_table().mutex.unlock(); };
    pthread_atfork([] { intern_table().mutex.lock(); }, unlock, unlock);
    return new InternTable;
  }();
  return *table;
}

}  // namespace

std::shared_ptr<void> intern(const std::string& key,
                             const std::function<std::shared_ptr<void>()>& make) {
  InternTable& table = intern_table();
  std::unique_lock lock(table.mutex);
  if (auto found = table.objects[key].lock()) return found;
  lock.unlock();
  std::shared_ptr<void> made = make();
  lock.lock();
  // Another thread may have been quicker.
  if (auto found = table.objects[key].lock()) return found;
  table.objects[key] = made;
  if (table.objects.size() > 2 * table.size_after_sweep) {
    std::erase_if(table.objects, [](const auto& entry) { return entry.second.expired(); });
    table.size_after_sweep = table.objects.size();
  }
  return made;
}

}  // namespace tg
