#pragma once

#include "report/json.hpp"
#include "report/qualify/deliverable.hpp"

namespace tg::report::qualify {

/// What each of our JSON documents about `subject` starts with.
Json verdict_json(const Subject& subject, bool has_passed);

Json checks_json(const std::vector<Check>& checks);

}  // namespace tg::report::qualify
