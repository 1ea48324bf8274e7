#pragma once

#include "api/building/load.hpp"

// How samples meet a loaded model.
namespace tg::api {

/// Gives no data for the empty path.
Data read_samples(const std::string& path, const Inputs& inputs);

/// Binds the data that the model will run on to its inputs, and pads it if the options say so.
void take_input(LoadedModel& loaded, Data data);

/// Adds the calibration and validation samples, once, and warns of what looks wrong in them. If
/// `may_refit`, samples of other shapes than the model's calibrate it at their own shapes.
void take_samples(LoadedModel& loaded, bool may_refit);

}  // namespace tg::api
