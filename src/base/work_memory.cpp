#include "base/work_memory.hpp"

#include <algorithm>
#include <utility>

#include "base/math.hpp"

namespace tg {
namespace {

thread_local WorkMemory* memory_in_use = nullptr;

}  // namespace

WorkMemory::Use::Use(WorkMemory* memory) : outer_(std::exchange(memory_in_use, memory)) {}

WorkMemory::Use::~Use() { memory_in_use = outer_; }

void WorkMemory::grow() {
  if (wanted_ > block_.size()) block_ = AlignedBytes(wanted_);
}

void* WorkMemory::take(size_t bytes) {
  WorkMemory* own = memory_in_use;
  if (!own) return ::operator new(bytes);
  // First fit over the gaps, so that the block's size does not change where a request goes.
  const int64_t size = round_up(std::max<int64_t>(static_cast<int64_t>(bytes), 1), kCacheLine);
  int64_t offset = 0;
  auto next = own->loans_.begin();
  for (; next != own->loans_.end() && next->offset - offset < size; ++next) offset = next->end;
  const int64_t end = offset + size;
  void* memory = end <= own->block_.size() ? own->block_.data() + offset : ::operator new(bytes);
  own->loans_.insert(next, {offset, end, memory});
  own->wanted_ = std::max(own->wanted_, end);
  return memory;
}

void WorkMemory::give_back(void* memory) {
  if (WorkMemory* own = memory_in_use) {
    const auto loan = std::ranges::find(own->loans_, memory, &Loan::memory);
    if (loan != own->loans_.end()) {
      const bool is_in_block = loan->end <= own->block_.size();
      own->loans_.erase(loan);
      if (is_in_block) return;
    }
  }
  ::operator delete(memory);
}

}  // namespace tg
