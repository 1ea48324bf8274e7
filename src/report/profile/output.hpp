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

/// A JSON name as people read it.
std::string words(std::string_view name);

/// A sentence that says what was tried, and what it gained.
std::string remedy_text(const profile::Remedy& remedy);

std::string profile_text(const Profile& profile, const std::vector<Finding>& findings,
                         const ProfileOptions& options);

std::string profile_json(const Profile& profile, const std::vector<Finding>& findings,
                         const ProfileOptions& options);

/// Gives the timeline in the Trace Event Format.
std::string trace_json(const Profile& profile);

}  // namespace tg::report
