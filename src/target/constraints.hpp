#pragma once

#include "graph/graph.hpp"
#include "target/target.hpp"

namespace tg {

/// Why `node` cannot run on `npu`: the rule that it breaks, what was found, and a remedy. The
/// compiler can lower every node for which this gives nothing.
std::optional<std::string> npu_obstacle(const Graph& graph, const Node& node, const Npu& npu);

/// Such a reason for a model that has been calibrated, so that --calib is no remedy.
std::string after_calibration(std::string reason);

/// The operators that an NPU can have, and the rules for them: the source of the manual's table.
std::vector<std::string> npu_operators(const Npu& npu);
struct ConstraintText {
  std::vector<std::string> operators;
  std::string sentence;
  std::string remedy;
};
std::vector<ConstraintText> constraint_texts(const Npu& npu);

/// How many outputs linear resizing puts between two inputs along an axis, if that is a number for
/// which NPU weights are exact; else 0.
int64_t linear_resize_factor(int64_t inputs, int64_t outputs, bool align_corners);

}  // namespace tg
