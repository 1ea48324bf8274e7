#pragma once

#include "npu/timing/model.hpp"
#include "npu/timing/sharing.hpp"

// The events behind Model::run().
namespace tg::timing {

/// The programs start together. No two may use one core.
std::vector<Timeline> simulate(std::span<const Program> programs, const Model& model);

Activity transfer_activity(const Transfer& transfer, const Model& model);

}  // namespace tg::timing
