#pragma once

#include "npu/instruction_set.hpp"

// What the streams of Arm's compiler, Vela, do. Only that is known to work on silicon, although the
// registers can say more.
namespace tg::ethos_u {

/// Where the families differ.
struct Precedent {
  /// Whether Vela has kernels on this unit from and to these types.
  bool (*has_usual_types)(const Instruction& kernel);
  /// Whether Vela takes this kernel's taps first (part-kernel order) whatever that costs.
  bool (*needs_taps_first)(const Matrix& matrix);
};

/// Lists what a verified program does that Vela never does, with each id at most once.
std::vector<Unproven> find_unproven(const Program& program, const Precedent& precedent);

}  // namespace tg::ethos_u
