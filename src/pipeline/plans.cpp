#include "pipeline/plans.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "devices/simulated/executor.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/policy/random_inputs.hpp"
#include "runtime/cpu_setup.hpp"
#include "runtime/npu_call.hpp"

namespace tg::pipeline {
namespace {

constexpr std::string_view kFloat = "float";

struct PlanRequest {
  std::string name;
  std::vector<std::string> on_cpu;
};

PlanRequest parse_request(const std::string& text) {
  if (text == kFloat) return {text};
  const size_t equals = text.find('=');
  PlanRequest request{trimmed(text.substr(0, equals))};
  for (size_t at = equals; at != std::string::npos;) {
    const size_t start = at + 1;
    at = text.find(',', start);
    request.on_cpu.push_back(trimmed(text.substr(start, at - start)));
  }
  if (request.name.empty() || request.on_cpu.empty() || std::ranges::count(request.on_cpu, "") > 0)
    bad_input("{} is no plan; write --plan float, or as in --plan cool=conv1,conv2", quote(text));
  if (request.name == "npu" || request.name == "cpu" || request.name == kFloat)
    bad_input("--plan {}: the name {} is taken; choose another", quote(text), quote(request.name));
  return request;
}

Plan float_plan(const Graph& source) {
  if (quant::has_integer_layers(source) || quant::states_encodings(source))
    bad_input("--plan float needs a float model, and this one is quantised");
  refuse_if_any("--plan float: these operators cannot be run", evaluation_obstacles(source));
  return {std::string(kFloat), source, false};
}

Plan pinned_plan(const Build& build, const PlanRequest& request, const BuildOptions& options,
                 compiler::ConstantPool& constants) {
  if (!build.compiled)
    bad_input("--plan {} needs a target with an NPU that we compile for", quote(request.name));
  compiler::Compiled compiled =
      in_context([&] { return "--plan " + quote(request.name); },
                 [&] {
                   return compile_with_on_cpu(build.model.graph, request.on_cpu, build.model.target,
                                              *options.compile, constants);
                 });
  return {request.name, std::move(compiled.package.graph),
          compiled.equals_cpu && build.compiled->equals_cpu};
}

/// Runs plans on the samples that the model was judged on or, without any, on a random
/// input.
class Trial {
 public:
  Trial(const Build& build, std::optional<Samples> samples, ThreadPool& pool)
      : build_(build), samples_(std::move(samples)), pool_(pool) {}

  /// A plan whose layers are all exact still counts as inexact if the first input shows a
  /// difference.
  void judge(std::vector<Plan>& plans) const {
    if (std::ranges::count_if(plans, &Plan::is_exact) > 1) {
      const std::vector<Tensor> inputs =
          samples_ ? samples_->at(0) : quant::random_inputs(build_.package().graph);
      const auto results_of = [&](const Plan& plan) {
        return attempt(plan, [&](cpu::Executor& executor) { return executor.run(inputs); });
      };
      const auto main = results_of(plans[0]);
      for (Plan& plan : std::span(plans).subspan(1)) {
        if (plan.is_exact && main) plan.is_exact = are_equal(*main, results_of(plan));
      }
    }
    if (!samples_ || !build_.accuracy.fidelity.is_known) return;
    for (Plan& plan : plans) {
      plan.sqnr_db = plan.is_exact         ? build_.accuracy.fidelity.sqnr_db.value_or(INFINITY)
                     : plan.name == kFloat ? INFINITY
                                           : sqnr_of(plan);
      if (plan.sqnr_db >= quant::decibels(0)) plan.sqnr_db = INFINITY;
    }
  }

 private:
  /// Gives nothing if the model refuses the inputs, or has an operator that only the board can run.
  template <class Body>
  std::optional<std::invoke_result_t<Body, cpu::Executor&>> attempt(const Plan& plan,
                                                                    const Body& body) const {
    const Target& target = build_.package().target;
    const CpuSetup setup = cpu_setup(plan, target);
    try {
      cpu::Executor executor =
          has_npu_calls(plan.graph)
              ? make_executor({plan.graph, target}, pool_, {Checks::BoundsOnly})
              : cpu::Executor(plan.graph, pool_, setup.steps, setup.plan);
      return body(executor);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal || error.kind() == ErrorKind::Fault) throw;
      return std::nullopt;
    }
  }

  static bool are_equal(const std::vector<Tensor>& wanted,
                        const std::optional<std::vector<Tensor>>& found) {
    return found && std::ranges::equal(wanted, *found, [](const Tensor& a, const Tensor& b) {
             return *a.storage == *b.storage;
           });
  }

  std::optional<double> sqnr_of(const Plan& plan) const {
    return attempt(plan, [&](cpu::Executor& executor) {
      return quant::worst_decibels(quant::compare(*build_.source, executor, *samples_, {pool_}));
    });
  }

  const Build& build_;
  std::optional<Samples> samples_;
  ThreadPool& pool_;
};

}  // namespace

void check_plan_requests(const std::vector<std::string>& requests) {
  std::set<std::string> names;
  for (const std::string& text : requests) {
    const std::string name = parse_request(text).name;
    if (!names.insert(name).second) bad_input("--plan {} is given twice", quote(name));
  }
}

Variant make_plans(const Build& build, const quant::SampleSets& samples, const PlanOptions& options,
                   compiler::ConstantPool& constants, const Context& context) {
  check_plan_requests(options.requests);
  if (!options.requests.empty() && !build.source)
    bad_input("it is already compiled, so --plan cannot apply; give the source model");
  Variant variant = sole_plan(build.package().graph);
  if (build.compiled && build.package().has_npu_calls() && options.fallback &&
      evaluation_obstacles(build.model.graph).empty()) {
    variant.plans.push_back({.name = "cpu",
                             .graph = build.model.graph,
                             .is_exact = build.compiled->equals_cpu,
                             .stands_in_for_npu = true});
  }
  for (const std::string& text : options.requests) {
    variant.plans.push_back(text == kFloat
                                ? float_plan(*build.source)
                                : pinned_plan(build, parse_request(text), options.main, constants));
  }
  std::optional<Samples> judging;
  if (build.source && (samples.validation || samples.calibration)) {
    judging =
        make_quantiser(*build.source, build.model.target, samples, options.main.quantise, context)
            .judging_samples();
  }
  Trial(build, std::move(judging), *context.pool).judge(variant.plans);
  return variant;
}

}  // namespace tg::pipeline
