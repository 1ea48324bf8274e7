#pragma once

#include "deploy/c/function.hpp"

namespace tg::c {

/// A set of the data cache's lines among the NPU's tensors.
///
/// Before a call, the CPU cleans all that it has written there, even what the NPU will not read: a
/// dirty line that is evicted later would fall on the NPU's results. After the call, it invalidates
/// the call's outputs and state. No line is dirty by then, so whole lines lose nothing.
class CacheLines {
 public:
  /// Adds the lines that hold these bytes.
  void add(int64_t offset, int64_t bytes);
  void add(const CacheLines& other);

  /// These two write the calls that clean or invalidate the lines, and empty the set.
  void hand_over(Function& function) { write_calls(function, "tg_hand_over"); }
  void take_back(Function& function) { write_calls(function, "tg_take_back"); }

 private:
  void write_calls(Function& function, std::string_view name);

  /// The starts and ends of ranges, which may overlap.
  std::set<std::pair<int64_t, int64_t>> ranges_;
};

}  // namespace tg::c
