#pragma once

#include "pipeline/build.hpp"

namespace tg::pipeline {

struct PlanOptions {
  /// Each is "float", or "NAME=LAYER,LAYER" for a plan that keeps those layers on the CPU.
  std::vector<std::string> requests;
  /// A plan for the CPU is added, for when the NPU fails.
  bool fallback = true;
  /// The options that the main plan was built with.
  BuildOptions main;
};

/// Refuses, as bad input, a request that means no plan, or that comes twice.
void check_plan_requests(const std::vector<std::string>& requests);

/// Gives the main plan, its fallback and the requested plans, each compared with the main plan and
/// with the source model.
Variant make_plans(const Build& build, const quant::SampleSets& samples, const PlanOptions& options,
                   compiler::ConstantPool& constants, const Context& context);

}  // namespace tg::pipeline
