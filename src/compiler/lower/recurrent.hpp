#pragma once

#include "compiler/lower/emitter.hpp"
#include "target/constraints.hpp"

// The operators that take state.
namespace tg::compiler {

/// Adds Lstm and Svdf to the operators of a back end whose kernels have int16 sigmoid and tanh, and
/// int32 results.
void add_recurrent_layers(Constraints& all);

/// Takes a ReadState or a WriteState.
void lower_variable_access(Emitter& e);
void lower_lstm(Emitter& e);
void lower_svdf(Emitter& e);

}  // namespace tg::compiler
