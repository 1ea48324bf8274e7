#pragma once

#include <algorithm>

#include "tensorglass/results.hpp"

namespace tg::qualify {

struct Check : tensorglass::Check {
  static Check of(std::string id, bool passes, std::string finding, std::string remedy) {
    return {{std::move(id), passes ? Status::Pass : Status::Fail, std::move(finding),
             passes ? std::string() : std::move(remedy)}};
  }
  /// A check is skipped for want of a limit or of something to compare with. It fails nothing.
  static Check skipped(std::string id, std::string finding, std::string remedy) {
    return {{std::move(id), Status::Skipped, std::move(finding), std::move(remedy)}};
  }

  const char* word() const {
    return status == Status::Pass ? "PASS" : status == Status::Fail ? "FAIL" : "SKIPPED";
  }
};

/// The checks of one subject, such as the tensors or the timing.
struct Verdict {
  std::vector<Check> checks;

  bool passes() const {
    return std::ranges::count(checks, Check::Status::Fail, &Check::status) == 0;
  }
  const char* word() const { return passes() ? "PASS" : "FAIL"; }
};

}  // namespace tg::qualify
