#pragma once

#include "quant/plan.hpp"

namespace tg::quant {

/// The integer type in which a float variable is kept, or nothing if it stays as it is. That is the
/// coarsest type that loses nothing: no finer than the layers that write it, nor than the finest
/// that reads it.
std::optional<DType> variable_type(const Graph& graph, ValueId variable, const Choices& choices);

}  // namespace tg::quant
