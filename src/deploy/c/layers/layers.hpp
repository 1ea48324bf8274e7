#pragma once

#include "deploy/c/function.hpp"

// Each of these writes the code of a node and gives true, if the operator is one of its own. The
// node has no obstacle and no float16 arithmetic, and its outputs are not all empty.
namespace tg::c {

bool write_elementwise(Layer& layer);
bool write_movement(Layer& layer);
bool write_product(Layer& layer);
bool write_reduction(Layer& layer);
bool write_selection(Layer& layer);
bool write_recurrent(Layer& layer);

}  // namespace tg::c
