#pragma once

#include "pipeline/build.hpp"
#include "profile/findings.hpp"

namespace tg::profile {

/// Gives the findings with the remedies that saved at least 1% of the time when they were tried.
/// Each remedy is tried once, for the costliest cause that it could cure. A change of memory times
/// the same programs again. A change of options compiles `build` again, which happens at most three
/// times, and only if it has `options` and the cause costs a tenth of the time.
std::vector<Finding> try_remedies(const Profile& profile, const pipeline::Build& build,
                                  const std::optional<pipeline::CompileOptions>& options);

}  // namespace tg::profile
