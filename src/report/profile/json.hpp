#pragma once

#include <cmath>

#include "profile/tensors.hpp"
#include "report/json.hpp"

// The parts of a profile's JSON that report.json has too.
namespace tg::report::profile {

inline int64_t whole(double value) { return std::llround(std::min(value, 9e18)); }
inline double rounded(double value) { return std::round(value * 1e4) / 1e4; }

void add_totals(const Profile& profile, Json& json);

/// For a layer on the NPU, or a sum of such.
void add_npu_figures(const Profile& profile, const Layer& layer, Json& json);

Json idle_gaps_json(const Profile& profile);

Json tensor_json(const Profile& profile, const Buffer& buffer);

}  // namespace tg::report::profile
