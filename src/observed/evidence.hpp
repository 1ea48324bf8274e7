#pragma once

#include "observed/logs/log.hpp"
#include "profile/profile.hpp"

namespace tg::observed {

/// What a log says about one compiled model.
struct Evidence {
  std::string source;
  /// Each figure is the median of the runs, and the self-test has failed if it did in any. Its
  /// calls, if it has any, are those of the profile.
  Run typical;
  int64_t runs = 0;
  double spread = 0;  ///< See ObservedResult::spread.
  /// The data decides which NPU calls run, so the log's need not be those of the profile.
  bool has_control_flow = false;
  std::vector<std::string> notes;
};

/// A log of another model or another NPU is bad input, with a message that names the line. Only
/// the probe's log names its model; another is judged by the bytes that the NPU moved.
Evidence match(Log log, const profile::Profile& profile, const Graph& compiled);

}  // namespace tg::observed
