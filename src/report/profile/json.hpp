#pragma once

#include <cmath>

#include "profile/tensors.hpp"
#include "report/json.hpp"

// The parts of a profile's JSON that report.json has too.
namespace tg::report {

using profile::Profile;

inline int64_t whole(double value) { return std::llround(std::min(value, 9e18)); }
inline double rounded(double value) { return std::round(value * 1e4) / 1e4; }

void add_totals(const Profile& profile, Json& json);

void add_costs(const Profile& profile, const profile::Layer& layer, Json& json);

Json instruction_json(const profile::Call& call, size_t index);

Json idle_gaps_json(const Profile& profile);

Json tensor_json(const Profile& profile, const profile::Buffer& buffer);

}  // namespace tg::report
