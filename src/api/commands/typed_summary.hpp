#pragma once

#include "profile/summary.hpp"
#include "tensorglass/summary.hpp"

namespace tg::api {

/// The part of a summary that the public API promises.
tensorglass::Summary typed_summary(const profile::Summary& summary);

}  // namespace tg::api
