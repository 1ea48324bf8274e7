#pragma once

#include "npu/program/program.hpp"

// What the streams of Arm's compiler, Vela, do. Only that is known to work on silicon, although the
// registers can say more.
namespace tg::ethos_u {

/// Whether Vela has kernels on this unit from and to these types.
bool has_usual_types(const Instruction& kernel);

/// Whether Vela takes this kernel's taps first (part-kernel order) whatever that costs.
bool needs_taps_first(const Matrix& matrix);

/// Whether each element of the output comes from the like element of `input`, and would fall onto
/// it if the two maps started at one address. Vela writes over an input in no other way.
bool is_one_to_one(const Instruction& kernel, const FeatureMap& input);

/// Something that a stream does and that Vela's never do.
struct Unproven {
  std::string_view id;
  std::string_view what;
  std::vector<size_t> instructions;  ///< Empty if it is the stream as a whole.
};

/// Of a verified program; each id at most once. docs/ethos-u.md lists them.
std::vector<Unproven> find_unproven(const Program& program);

}  // namespace tg::ethos_u
