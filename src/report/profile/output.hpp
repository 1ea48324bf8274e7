#pragma once

#include "profile/findings.hpp"
#include "report/table.hpp"
#include "tensorglass/report.hpp"

// A profile for people, for programs and for Perfetto. docs/reference/results.md lists the JSON
// fields: add fields, and never rename one.
namespace tg::report {

using profile::Finding;
using profile::Profile;
using tensorglass::ProfileOptions;

std::string profile_text(const Profile& profile, const std::vector<Finding>& findings,
                         const ProfileOptions& options);

tensorglass::Report profile_report(const Profile& profile, const std::vector<Finding>& findings,
                                   const ProfileOptions& options,
                                   const std::optional<tensorglass::ObservedResult>& observed);

/// Gives the timeline in the Trace Event Format.
std::string trace_json(const Profile& profile);

}  // namespace tg::report
