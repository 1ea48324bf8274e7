#pragma once

#include "observed/evidence.hpp"
#include "pipeline/context.hpp"
#include "tensorglass/results.hpp"

namespace tg::observed {

/// A compiled model without control flow, on the target that is fitted, and what its log says.
struct Measured {
  std::string log_path;
  const profile::Profile* profile = nullptr;
  Evidence evidence;
};

struct Fitted {
  tensorglass::FitResult result;
  Target target;
};

/// Finds the figures of `base` that explain the logs, and changes as few as it can. Unless `fields`
/// is empty, only those are fitted. The result does not depend on the number of threads.
Fitted fit(const Target& base, std::span<const Measured> logs,
           const std::vector<std::string>& fields, const pipeline::Context& context);

}  // namespace tg::observed
