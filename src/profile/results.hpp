#pragma once

#include "profile/findings.hpp"
#include "quant/diagnose/diagnose.hpp"

// The parts of each analysis that the public API promises.
namespace tg::profile {

tensorglass::Summary result_of(const Summary& summary);
tensorglass::DiagnosisResult result_of(const quant::Diagnosis& diagnosis);
tensorglass::ProfileResult result_of(const Profile& profile, const std::vector<Finding>& findings);
tensorglass::TargetInfo result_of(const Target& target);

}  // namespace tg::profile
