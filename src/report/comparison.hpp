#pragma once

#include "profile/standing.hpp"
#include "report/quantisation.hpp"

// One model on several targets. docs/reference/results.md lists the JSON fields.
namespace tg::report {

using profile::label;
using profile::Standing;

Json json_of(const std::string& file, const std::vector<Standing>& rows);
tensorglass::Report comparison_report(const std::string& file, const std::vector<Standing>& rows);

}  // namespace tg::report
