#pragma once

#include "api/job.hpp"

namespace tg::api {

/// Refuses, as bad input, what Options::plans cannot mean.
void check_plan_options(const Options& options);

/// The job's main plan, its fallback and the plans that its options ask for, each compared with the
/// main plan and the source model. The job must still have its constants.
Variant variant_of(Job& job);

}  // namespace tg::api
