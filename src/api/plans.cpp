#include "api/plans.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/words.hpp"
#include "devices/simulated/executor.hpp"
#include "quant/diagnose/twin.hpp"
#include "runtime/cpu_setup.hpp"

namespace tg::api {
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

Plan float_plan(const Job& job) {
  const Graph& source = job.source().value();
  if (quant::has_integer_layers(source) || quant::states_encodings(source))
    bad_input("--plan float needs a float model, and this one is quantised");
  refuse_if_any("--plan float: these operators cannot be run", evaluation_obstacles(source));
  return {std::string(kFloat), source, false};
}

Plan pinned_plan(const Job& job, const PlanRequest& request) {
  if (!job.compiled())
    bad_input("--plan {} needs a target with an NPU that we compile for", quote(request.name));
  compiler::Compiled compiled = in_context([&] { return "--plan " + quote(request.name); },
                                           [&] { return job.compile_with_on_cpu(request.on_cpu); });
  return {request.name, std::move(compiled.package.graph),
          compiled.equals_cpu && job.compiled()->equals_cpu};
}

/// Runs plans on the samples that the job has judged the model on or, without any, on a random
/// input.
class Trial {
 public:
  explicit Trial(Job& job) : job_(job) {
    if (job.source() && (job.validation() || job.calibration()))
      samples_ = job.quantiser().judging_samples();
  }

  /// A plan that is exact by its layers loses that if the first input shows otherwise.
  void judge(std::vector<Plan>& plans) const {
    if (std::ranges::count_if(plans, &Plan::is_exact) > 1) {
      const std::vector<Tensor> inputs =
          samples_ ? samples_->at(0) : random_inputs(job_.package().graph);
      const auto results_of = [&](const Plan& plan) {
        return attempt(plan, [&](const RunModel& run) { return run(inputs); });
      };
      const auto main = results_of(plans[0]);
      for (Plan& plan : std::span(plans).subspan(1)) {
        if (plan.is_exact && main) plan.is_exact = are_equal(*main, results_of(plan));
      }
    }
    if (!samples_ || !job_.fidelity().is_known) return;
    for (Plan& plan : plans) {
      plan.sqnr_db = plan.is_exact         ? job_.fidelity().sqnr_db.value_or(INFINITY)
                     : plan.name == kFloat ? INFINITY
                                           : sqnr_of(plan);
      if (plan.sqnr_db >= quant::decibels(0)) plan.sqnr_db = INFINITY;
    }
  }

 private:
  /// Nothing if the model refuses the inputs, or has an operator that only the board can run.
  template <class Body>
  std::optional<std::invoke_result_t<Body, RunModel>> attempt(const Plan& plan,
                                                              const Body& body) const {
    const Target& target = job_.package().target;
    const CpuSetup setup = cpu_setup(plan, target);
    try {
      cpu::Executor executor =
          has_npu_calls(plan.graph)
              ? make_executor({plan.graph, target}, job_.pool(), {Checks::BoundsOnly})
              : cpu::Executor(plan.graph, job_.pool(), setup.steps, setup.plan);
      return body([&](const std::vector<Tensor>& inputs) { return executor.run(inputs); });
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
    return attempt(plan, [&](const RunModel& run) {
      return quant::worst_decibels(compare_with_run(*job_.source(), run, *samples_, {job_.pool()}));
    });
  }

  Job& job_;
  std::optional<Samples> samples_;
};

}  // namespace

void check_plan_options(const Options& options) {
  std::set<std::string> names;
  for (const std::string& text : options.plans) {
    const std::string name = parse_request(text).name;
    if (!names.insert(name).second) bad_input("--plan {} is given twice", quote(name));
  }
}

Variant variant_of(Job& job) {
  const Options& options = job.options();
  check_plan_options(options);
  Variant variant = sole_plan(job.package().graph);
  std::vector<Plan>& plans = variant.plans;
  job.naming_file([&] {
    if (!options.plans.empty() && !job.source())
      bad_input("it is already compiled, so --plan cannot apply; give the source model");
    if (job.compiled() && job.package().has_npu_calls() && options.fallback &&
        evaluation_obstacles(job.quantised()).empty()) {
      plans.push_back({.name = "cpu",
                       .graph = job.quantised(),
                       .is_exact = job.compiled()->equals_cpu,
                       .stands_in_for_npu = true});
    }
    for (const std::string& text : options.plans)
      plans.push_back(text == kFloat ? float_plan(job) : pinned_plan(job, parse_request(text)));
    Trial(job).judge(plans);
  });
  return variant;
}

}  // namespace tg::api
