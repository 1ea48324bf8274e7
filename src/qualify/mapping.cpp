// Traces each operator of the source to what the decoded binary does for it.
#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "base/words.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/text.hpp"
#include "npu/timing/host.hpp"
#include "qualify/qualify.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/quantise.hpp"

namespace tg::qualify {
namespace {

using profile::Processor;

/// What the package does under one layer's name.
struct Work {
  std::vector<int64_t> instructions;
  std::set<std::string_view> units;
  double cycles = 0;
  bool is_on_npu = false;
  bool is_on_cpu = false;
};

/// Formats numbers as "3-5, 9".
std::string runs_text(const std::vector<int64_t>& numbers) {
  std::vector<std::string> runs;
  for (size_t first = 0, end = 1; first < numbers.size(); first = end++) {
    while (end < numbers.size() && numbers[end] == numbers[end - 1] + 1) ++end;
    runs.push_back(end == first + 1 ? std::to_string(numbers[first])
                                    : fmt::format("{}-{}", numbers[first], numbers[end - 1]));
  }
  return join(runs, ", ");
}

bool computes_in_floats(const Profile& profile) {
  for (const profile::Call& call : profile.calls) {
    for (const Instruction& instruction : call.program.instructions) {
      if (instruction.kernel() && is_float(instruction.kernel()->output.type)) return true;
    }
  }
  return std::ranges::any_of(profile.package.graph.values,
                             [](const Value& value) { return is_half(value.type.dtype); });
}

class Mapper {
 public:
  Mapper(const Profile& profile, const Origin& origin, const Criteria& limits)
      : profile_(profile),
        origin_(origin),
        limits_(limits),
        reference_(origin.reference ? with_branches_inline(*origin.reference) : Graph()),
        has_names_(!profile.calls[0].program.layers.empty()) {
    take_work();
    for (const Node& node : reference_.nodes) {
      for (const std::string& name : node.sources) {
        if (name == node.layer() || !carriers_.contains(name)) carriers_[name] = node.layer();
      }
    }
  }

  std::vector<Check> checks() const {
    std::vector<Check> all{
        Check::of("binary", origin_.refusal.empty(),
                  origin_.refusal.empty()
                      ? fmt::format("{} decode, and pass the checks for silicon and for hazards",
                                    count_text(profile_.instruction_count(), "instruction"))
                      : origin_.refusal,
                  "compile the source model again, or mend the instruction with `disassemble` and "
                  "`assemble`"),
        coverage(), numerics()};
    if (const auto& obstacles = origin_.host_obstacles) {
      all.push_back(Check::of("firmware", obstacles->empty(),
                              obstacles->empty()
                                  ? "the board's runtime has a kernel for each layer on the CPU"
                                  : join(*obstacles, "; "),
                              "compile the source model again, which rewrites what it can"));
    }
    if (origin_.source_sqnr_db) all.push_back(against_source(*origin_.source_sqnr_db));
    if (limits_.max_cpu_layers) {
      const int64_t count = profile_.count_on(Processor::Cpu);
      all.push_back(Check::of(
          "cpu_layers", count <= *limits_.max_cpu_layers,
          fmt::format("{} on the CPU; the limit is {}", count_text(count, "layer"),
                      *limits_.max_cpu_layers),
          "`tensorglass inspect` gives each one's reason, and what would put it on the NPU"));
    }
    return all;
  }

  std::vector<Operator> operators() const {
    std::vector<Operator> rows;
    std::set<std::string> listed;
    const auto add = [&](const std::string& name, const std::string& op) {
      if (listed.insert(name).second) rows.push_back(row(name, op));
    };
    if (has_names_ && origin_.source) {
      const Graph source = with_branches_inline(*origin_.source);
      // An importer puts transposes and conversions around an operator, under its name.
      std::map<std::string, std::string> types;
      for (const Node& node : source.nodes) {
        std::string& type = types[node.layer()];
        if (type.empty() || type == "Transpose" || type == "Reshape" || type == "Convert")
          type = short_name(*node.op);
      }
      for (const Node& node : source.nodes) {
        if (node.as<ops::Scratch>()) continue;
        for (const std::string& name : node.sources)
          add(name, name == node.layer() ? types[name] : "");
      }
    }
    for (const profile::Layer& layer : profile_.layers) {
      if (layer.device != Processor::CallOverhead) add(layer.name, layer.op);
    }
    return rows;
  }

 private:
  void take_work() {
    for (const profile::Layer& layer : profile_.layers) {
      if (layer.device == Processor::CallOverhead) continue;
      Work& work = work_[layer.name];
      work.cycles += layer.cycles;
      (layer.device == Processor::Npu ? work.is_on_npu : work.is_on_cpu) = true;
    }
    for (const profile::Call& call : profile_.calls) {
      for (size_t i = 0; i < call.layer_of.size(); ++i) {
        Work& work = work_[profile_.layers[call.layer_of[i]].name];
        work.instructions.push_back(call.first + static_cast<int64_t>(i));
        const std::string_view unit = profile::unit_of(call.program.instructions[i]);
        if (unit != "queue") work.units.insert(unit);
      }
    }
  }

  bool is_found(const std::string& layer) const {
    if (!origin_.numerics) return false;
    const auto found = origin_.numerics->is_found.find(layer);
    return found != origin_.numerics->is_found.end() && found->second;
  }

  Operator row(const std::string& name, const std::string& op) const {
    const auto carrier = carriers_.find(name);
    const std::string& layer = carrier == carriers_.end() ? name : carrier->second;
    const std::string verdict = !origin_.numerics ? "not checked"
                                : is_found(layer) ? "equal"
                                                  : "through the outputs";
    const auto found = work_.find(name);
    if (found == work_.end()) {
      const std::string place = carrier == carriers_.end() ? "nothing: simplified away"
                                : layer != name            ? "part of " + layer
                                                           : "no instruction of its own";
      return {name, op, place, "", {}, {}, verdict};
    }
    const Work& work = found->second;
    return {name,
            op,
            !work.is_on_cpu  ? "NPU"
            : work.is_on_npu ? "NPU and CPU"
                             : "CPU",
            runs_text(work.instructions),
            work.cycles,
            work.units,
            verdict};
  }

  Check coverage() const {
    if (!origin_.reference) return without_reference("coverage");
    if (!has_names_) {
      return Check::skipped(
          "coverage",
          "the stream names no layers, as Vela's do not, so its rows go by instruction number",
          "a file that Tensorglass compiled has the names");
    }
    std::vector<std::string> problems;
    for (const Node& node : reference_.nodes) {
      const bool multiplies = timing::host_cost(reference_, node, profile_.target()).macs > 0;
      // A .tflite file names a layer on the CPU only by its result.
      if (multiplies && !work_.contains(node.layer()) &&
          !work_.contains(reference_.values[node.outputs[0]].name))
        problems.push_back(describe(node) + " has no instruction");
    }
    for (const auto& [name, work] : work_) {
      if (work.is_on_npu && !carriers_.contains(name))
        problems.push_back(fmt::format("instructions {} are for {}, which the model does not have",
                                       runs_text(work.instructions), quote(name)));
    }
    return Check::of("coverage", problems.empty(),
                     problems.empty()
                         ? "each layer that multiplies is in the binary or on the CPU, and each "
                           "instruction belongs to a layer"
                         : fmt::format("{}, the first: {}",
                                       count_text(std::ssize(problems), "problem"), problems[0]),
                     "give the model that the file was compiled from, or compile it again");
  }

  static Check without_reference(std::string id) {
    return Check::skipped(std::move(id), "there is no model to hold the file against",
                          "give --source");
  }

  Check against_source(double sqnr_db) const {
    return Check::of(
        "quantisation", sqnr_db >= limits_.min_source_sqnr_db,
        fmt::format("the worst output is {:.1f} dB from the float model's; the limit is {} dB",
                    sqnr_db, limits_.min_source_sqnr_db),
        "`tensorglass diagnose` names the layers that lose it, and --min-sqnr raises them");
  }

  /// The first layer with weights whose result is not the reference's.
  std::string suspect() const {
    for (const Node& node : has_names_ ? reference_.nodes : std::vector<Node>()) {
      const auto work = work_.find(node.layer());
      if (work != work_.end() && work->second.is_on_npu && node.inputs.size() > 1 &&
          origin_.numerics->is_found.contains(node.layer()) && !is_found(node.layer()))
        return fmt::format("; the first result that is not found is that of {}",
                           quote(node.layer()));
    }
    return "";
  }

  Check numerics() const {
    if (!origin_.numerics) return without_reference("numerics");
    const auto& [name, worst] = *std::ranges::min_element(
        origin_.numerics->outputs, {}, [](const profile::Comparison& one) {
          return std::pair(one.difference.elements == 0, one.difference.sqnr_db);
        });
    const std::string samples = count_text(origin_.numerics->samples, "sample");
    if (worst.elements == 0)
      return Check::of("numerics", true,
                       "the outputs equal the reference's, bit for bit, on " + samples, "");
    const bool has_own_sums =
        computes_in_floats(profile_) || profile_.target().numbers.arithmetic != Arithmetic{};
    if (!has_own_sums && !quant::has_integer_layers(reference_) &&
        quant::has_float_compute(reference_))
      return against_source(worst.sqnr_db);
    return Check::of(
        "numerics", has_own_sums && worst.sqnr_db >= limits_.min_sqnr_db,
        fmt::format("in {}, on the worst of {}, {}; {}{}", quote(name), samples, describe(worst),
                    has_own_sums ? fmt::format("the limit is {} dB", limits_.min_sqnr_db)
                                 : "they must be equal",
                    has_own_sums ? "" : suspect()),
        "compile the source model again; with --source, give the options that it was compiled "
        "with");
  }

  const Profile& profile_;
  const Origin& origin_;
  const Criteria& limits_;
  Graph reference_;
  bool has_names_;
  std::map<std::string, Work> work_;
  std::map<std::string, std::string>
      carriers_;  ///< Maps each source name to the layer that it is a part of.
};

}  // namespace

Mapping check_mapping(const Profile& profile, const Origin& origin, const Criteria& limits) {
  const Mapper mapper(profile, origin, limits);
  return {{mapper.checks()}, mapper.operators()};
}

}  // namespace tg::qualify
