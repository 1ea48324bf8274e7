#pragma once

#include <set>

#include "compiler/lower/emitter.hpp"

// Comparisons, selections, logic and casts, on stored numbers. A Bool tensor holds flags, 0 or 1.
// Kernels compare to masks, 0 or -1, and select by them, so a Bool that only passes between such
// nodes stays a mask. It is then an unmade value, whose view is a temporary.
namespace tg::compiler {

/// Whether the result of the emitter's node can stay a mask. `own` are the nodes of its call.
bool gives_mask(const Lowering& lowering, const Emitter& e, const std::set<int>& own);

void lower_cast(Emitter& e);
void lower_compare(Emitter& e);
void lower_select(Emitter& e);
/// Takes the logic of Bool, and the arithmetic of int32, whose overflow has no defined result.
void lower_plain_binary(Emitter& e);

}  // namespace tg::compiler
