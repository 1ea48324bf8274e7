#pragma once

#include "compiler/lower/emitter.hpp"

namespace tg::compiler {

/// Neighbouring channels that go through one function.
struct Squashing {
  bool is_tanh = false;
  int integer_bits = 0;
  int64_t channels = 0;
};

/// Gives tg_q15_sigmoid() or tg_q15_tanh() of int16 numbers [rows, channels], in a new tensor.
/// No table holds these functions, so some forty kernels repeat their arithmetic, whatever the
/// count of parts. Several parts must have at most three integer bits each.
View squash_in_q15(Emitter& e, const View& x, std::span<const Squashing> parts);

}  // namespace tg::compiler
