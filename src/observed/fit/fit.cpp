#include "observed/fit/fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "npu/timing/host.hpp"
#include "observed/comparison.hpp"
#include "observed/fit/parameters.hpp"
#include "target/fields.hpp"

namespace tg::observed {
namespace {

using Parameters = std::vector<Parameter>;
using tensorglass::FittedParameter;

constexpr int kRestarts = 6;
/// The NPU's fit has so many rough searches, then an exact one, and then simplifies and polishes.
constexpr int kRoughSearches = 3;
constexpr int kFitSteps = kRoughSearches + 4;
/// More stretches than this are those of a cascade's stripes, which are alike.
constexpr size_t kMostFittedStretches = 24;

Target target_at(Target target, const Parameters& parameters, const Point& point) {
  for (size_t i = 0; i < point.size(); ++i) parameters[i].set(target, point[i]);
  return target;
}

/// `floor` keeps the noise of a short time from weighing more than the error of a long one.
double log_error(double predicted, double observed, double floor = 0) {
  return std::log((std::max(predicted, 0.0) + floor + 1) / (std::max(observed, 0.0) + floor + 1));
}

/// The call with neighbouring stretches joined, if it has too many.
TimedCall coarsened(const TimedCall& call) {
  const size_t count = call.stretches.size();
  TimedCall coarse{std::vector<Stretch>(std::min(count, kMostFittedStretches))};
  for (size_t i = 0; i < count; ++i) {
    Stretch& joined = coarse.stretches[i * coarse.stretches.size() / count];
    joined = {call.stretches[i].end, joined.cycles + call.stretches[i].cycles};
  }
  return coarse;
}

/// The cycles of each stretch, as the timeline of the whole call shows them.
std::vector<double> read_off(const timing::Timeline& timeline, const TimedCall& call) {
  std::vector<double> cycles;
  double end = 0;
  int64_t next = 0;
  for (const Stretch& stretch : call.stretches) {
    const double start = end;
    for (; next < stretch.end; ++next) end = std::max(end, timeline.instructions[next].end);
    cycles.push_back(end - start);
  }
  return cycles;
}

/// The errors of the NPU's cycles, for each model and each stretch.
///
/// The exact errors take a simulation for each stretch, which is too slow for a wide search. The
/// rough ones read the stretches off one timeline, and add their differences from the exact figures
/// at a nearby point (defect correction).
class NpuErrors {
 public:
  NpuErrors(std::span<const Measured> logs, const Parameters& parameters)
      : logs_(logs), parameters_(parameters) {}

  std::vector<double> exact(const Point& point) const {
    ThreadPool alone(1);
    return errors(point, [&](const timing::Model& model, const Program& program,
                             const TimedCall& call, const timing::Timeline&) {
      return stretch_cycles(model, program, call, alone);
    });
  }

  std::vector<double> rough(const Point& point) const {
    auto defect = defects_.begin();
    return errors(point, [&](const timing::Model&, const Program&, const TimedCall& call,
                             const timing::Timeline& timeline) {
      std::vector<double> cycles = read_off(timeline, call);
      for (double& one : cycles) one += *defect++;
      return cycles;
    });
  }

  /// Makes the rough errors exact at this point.
  void correct_at(const Point& point, ThreadPool& pool) {
    defects_.clear();
    errors(point, [&](const timing::Model& model, const Program& program, const TimedCall& call,
                      const timing::Timeline& timeline) {
      std::vector<double> cycles = stretch_cycles(model, program, call, pool);
      std::ranges::transform(cycles, read_off(timeline, call), std::back_inserter(defects_),
                             std::minus());
      return cycles;
    });
  }

 private:
  /// `predict` gives the cycles of a call's stretches.
  template <class Predict>
  std::vector<double> errors(const Point& point, const Predict& predict) const {
    std::vector<double> all;
    for (const Measured& log : logs_) {
      const timing::Model model(target_at(log.profile->target(), parameters_, point));
      const Run& run = log.evidence.typical;
      double cycles = 0;
      for (size_t i = 0; i < log.profile->calls.size(); ++i) {
        const Program& program = log.profile->calls[i].program;
        const timing::Timeline timeline = model.run(program);
        cycles += timeline.cycles;
        if (run.calls.empty()) continue;
        const TimedCall call = coarsened(run.calls[i]);
        const std::vector<double> predicted = predict(model, program, call, timeline);
        const double floor =
            run.npu_cycles / static_cast<double>(run.calls.size() * predicted.size()) / 4;
        for (size_t k = 0; k < predicted.size(); ++k)
          all.push_back(log_error(predicted[k], call.stretches[k].cycles, floor));
      }
      all.push_back(log_error(cycles, run.npu_cycles));
    }
    return all;
  }

  std::span<const Measured> logs_;
  const Parameters& parameters_;
  std::vector<double> defects_;
};

/// The errors of the call overheads and of the layers on the CPU.
std::vector<double> host_errors(std::span<const Measured> logs, const Parameters& parameters,
                                const Point& point) {
  std::vector<double> errors;
  for (const Measured& log : logs) {
    const profile::Profile& profile = *log.profile;
    const Graph& graph = profile.package.graph;
    const Target target = target_at(profile.target(), parameters, point);
    const Run& run = log.evidence.typical;
    for (size_t i = 0; i < run.calls.size(); ++i) {
      const Node& call = *profile.calls[i].node;
      const double predicted = timing::call_overhead_cycles(
          region_sizes(graph, call)[region::kArena], timing::tensor_bytes(graph, call), target);
      if (const auto observed = overhead_cycles(run.calls[i], target))
        errors.push_back(log_error(predicted, *observed));
    }
    for (const auto& [layer, observed] : timed_cpu_layers(run, profile))
      errors.push_back(log_error(timing::host_cost(graph, *layer->node, target).cycles, observed));
  }
  return errors;
}

std::vector<Unknown> ranges_of(const Parameters& parameters) {
  std::vector<Unknown> ranges;
  for (const Parameter& parameter : parameters) ranges.push_back(parameter.range);
  return ranges;
}

/// A target file gets four digits of what has changed.
Point rounded(Point point, const Parameters& parameters) {
  for (size_t i = 0; i < point.size(); ++i) {
    const Unknown& range = parameters[i].range;
    if (point[i] == range.start || point[i] == 0) continue;
    const double scale =
        std::pow(10, std::clamp(3 - std::floor(std::log10(point[i] + range.offset)), 0.0, 9.0));
    point[i] = std::clamp(std::round(point[i] * scale) / scale, range.least, range.most);
  }
  return point;
}

/// `near` is for a change of a quarter, and `far` for one by a factor of four.
const char* status_of(const Determination& near, const Determination& far) {
  if (near.is_bounded_below && near.is_bounded_above) return "determined";
  if (near.traded_with >= 0) return "confounded";
  const bool has_least = near.is_bounded_below || far.is_bounded_below;
  const bool has_most = near.is_bounded_above || far.is_bounded_above;
  if (has_least) return has_most ? "rough" : "at_least";
  if (has_most) return "at_most";
  return far.traded_with >= 0 ? "confounded" : "no_effect";
}

void add_results(const Parameters& parameters, const Point& point, const LeastSquares& problem,
                 std::vector<FittedParameter>& results) {
  const std::vector<Determination> near = problem.determine(point, 1.25);
  const std::vector<Determination> far = problem.determine(point, 4);
  for (size_t i = 0; i < point.size(); ++i) {
    FittedParameter one{parameters[i].field, parameters[i].range.start, point[i],
                        status_of(near[i], far[i])};
    if (one.status == "confounded")
      one.confounded_with =
          parameters[near[i].traded_with >= 0 ? near[i].traded_with : far[i].traded_with].field;
    if (one.status == "no_effect" && one.after != one.before)
      one.status = one.after < one.before ? "at_most" : "at_least";
    if (one.status != "confounded") {
      if (const auto other = problem.substitute_for(point, i, kRestarts))
        one.status = "confounded", one.confounded_with = parameters[*other].field;
    }
    results.push_back(std::move(one));
  }
}

void fit_npu(std::span<const Measured> logs, const Parameters& parameters,
             const pipeline::Context& context, tensorglass::FitResult& result) {
  NpuErrors errors(logs, parameters);
  const LeastSquares problem(
      ranges_of(parameters), [&](const Point& point) { return errors.rough(point); },
      *context.pool);
  const LeastSquares exactly(
      ranges_of(parameters), [&](const Point& point) { return errors.exact(point); },
      *context.pool);
  Point point = problem.start();
  int done = 0;
  const auto settle = [&](Point next) {
    point = std::move(next);
    errors.correct_at(point, *context.pool);
    context.progress("fitting", ++done, kFitSteps);
  };
  settle(point);
  // The first search is only for a point at which the correction is about right.
  for (int i = 0; i < kRoughSearches; ++i) settle(problem.minimise(point, i == 1 ? kRestarts : 0));
  settle(exactly.minimise(point, 0));
  settle(problem.simplify(point));
  settle(rounded(problem.polish(point), parameters));
  add_results(parameters, point, problem, result.parameters);
  for (const Measured& log : logs) {
    const timing::Model model(target_at(log.profile->target(), parameters, point));
    double after = 0;
    for (const profile::Call& call : log.profile->calls) after += model.run(call.program).cycles;
    result.logs.push_back(
        {log.log_path, log.evidence.typical.npu_cycles, log.profile->npu.cycles, after});
  }
}

void fit_host(std::span<const Measured> logs, const Parameters& parameters, ThreadPool& pool,
              tensorglass::FitResult& result) {
  const auto errors = [&](const Point& point) { return host_errors(logs, parameters, point); };
  const LeastSquares problem(ranges_of(parameters), errors, pool);
  const Point simplest = problem.simplify(problem.minimise(problem.start(), kRestarts));
  add_results(parameters, rounded(problem.polish(simplest), parameters), problem,
              result.parameters);
}

/// Keeps only the parameters that `fields` name, if they name any.
void keep_named(const Target& base, const std::vector<std::string>& fields, Parameters& npu,
                Parameters& host) {
  if (fields.empty()) return;
  std::vector<std::string> known;
  for (const Parameters* group : {&npu, &host}) {
    for (const Parameter& parameter : *group) known.push_back(parameter.field);
  }
  std::vector<std::string> paths;
  for (const std::string& field : fields) {
    paths.push_back(find_field(base, field).value_or(field));
    if (std::ranges::count(known, paths.back()) == 0)
      bad_input("--vary names {}, which is none of: {}", quote(field),
                printable(join(known, ", ")));
  }
  for (Parameters* group : {&npu, &host})
    std::erase_if(*group,
                  [&](const Parameter& one) { return std::ranges::count(paths, one.field) == 0; });
}

}  // namespace

Fitted fit(const Target& base, std::span<const Measured> logs,
           const std::vector<std::string>& fields, const pipeline::Context& context) {
  Parameters npu = npu_parameters(base);
  Parameters host = host_parameters(base);
  keep_named(base, fields, npu, host);
  tensorglass::FitResult result;
  fit_npu(logs, npu, context, result);
  fit_host(logs, host, *context.pool, result);
  std::vector<std::string> settings{"description='A board, fitted to its logs'"};
  for (const FittedParameter& one : result.parameters) {
    if (one.after != one.before) settings.push_back(fmt::format("{}={}", one.field, one.after));
  }
  return {std::move(result), with_settings(base, settings)};
}

}  // namespace tg::observed
