#pragma once

#include "observed/fit/least_squares.hpp"
#include "target/target.hpp"

namespace tg::observed {

/// A figure of a target that differs from board to board.
struct Parameter {
  std::string field;  ///< Its whole path in a target file.
  Unknown range;
  /// Does what the field does, without reading the target again.
  std::function<void(Target&, double)> set;
};

/// The figures of the memories that the NPU uses, and its time to launch a kernel.
std::vector<Parameter> npu_parameters(Target target);

/// The costs of a call, and the CPU's rates.
std::vector<Parameter> host_parameters(const Target& target);

}  // namespace tg::observed
