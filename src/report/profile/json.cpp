#include "report/profile/json.hpp"

#include <fmt/core.h>

#include "npu/program/text.hpp"
#include "profile/energy.hpp"
#include "profile/registers.hpp"
#include "profile/results.hpp"
#include "report/profile/observed.hpp"
#include "report/profile/output.hpp"

namespace tg::report {
namespace {

using namespace profile;
using timing::InstructionTime;

std::string_view device_name(Processor device) {
  return device == Processor::Npu ? "npu" : device == Processor::Cpu ? "cpu" : "hand_over";
}

Json spent_json(const timing::Breakdown& spent) {
  Json json = Json::object();
  for (size_t i = 0; i < timing::kSpentKinds; ++i)
    json[std::string(name(static_cast<timing::Spent>(i)))] = whole(spent.cycles[i]);
  return json;
}

void add_npu_figures(const Profile& profile, const Layer& layer, Json& json) {
  json["kernels"] = layer.kernels;
  json["array_cycles"] = whole(layer.array_cycles);
  json["mac_utilisation"] = rounded(layer.utilisation());
  json["roofline_utilisation"] = rounded(profile.roofline(layer));
  json["compute_share"] = rounded(ratio(layer.spent.computing(), layer.cycles));
  Json& bytes = json["traffic_bytes"] = Json::object();
  for (size_t i = 0; i < profile.memories().size(); ++i)
    bytes[profile.memories()[i].name] = whole(layer.bytes[i]);
  json["spent_cycles"] = spent_json(layer.spent);
}

Json layer_json(const Profile& profile, const Layer& layer) {
  Json json;
  json["name"] = layer.name;
  json["op"] = layer.op;
  json["output"] = layer.output;
  json["device"] = device_name(layer.device);
  json["basis"] = layer.device == Processor::Npu ? "simulated" : "estimated";
  if (!layer.reason.empty()) json["reason"] = layer.reason;
  json["layout_copy"] = layer.is_layout_copy;
  add_costs(profile, layer, json);
  return json;
}

void add_instructions(const Profile& profile, Json& json) {
  Json instructions = Json::array();
  Json path = Json::array();
  for (const Call& call : profile.calls) {
    for (size_t i = 0; i < call.layer_of.size(); ++i)
      instructions.push_back(instruction_json(call, i));
    for (const int64_t index : call.timeline.critical_path()) path.push_back(call.first + index);
  }
  json["instructions"] = std::move(instructions);
  json["critical_path"] = std::move(path);
  json["idle_gaps"] = idle_gaps_json(profile);
}

Json commands_json(const std::vector<StreamCommand>& commands) {
  Json list = Json::array();
  for (const auto& [command, instruction] : commands) {
    Json& json = list.emplace_back();
    json["instruction"] = instruction;
    json["offset"] = command.offset;
    json["name"] = command.name;
    json["value"] = command.value;
    json["sets_register"] = command.sets_register;
  }
  return list;
}

Json finding_json(const Finding& finding) {
  std::string advice;
  for (const SpeedRemedy& remedy : finding.remedies) advice += remedy_text(remedy) + " ";
  return {{"id", finding.id},
          {"cycles", whole(finding.cycles)},
          {"what", finding.what},
          {"advice", fmt::format("{}Not tried: {}", advice, finding.advice)},
          {"layers", finding.layers}};
}

/// Slices on named tracks. Slices that overlap, as kernels in flight do, go to further tracks.
class Trace {
 public:
  explicit Trace(const Profile& profile) : profile_(profile) {}

  void add(std::string_view track, const std::string& name, double start, double end, Json args) {
    // Whole nanoseconds, as Perfetto keeps, so that rounding makes no slices overlap.
    const auto nanoseconds = [&](double cycles) {
      return whole(profile_.milliseconds(cycles) * 1e6);
    };
    const int64_t from = nanoseconds(start);
    const int64_t to = nanoseconds(end);
    const size_t lane = free_lane(track, from);
    lanes_[lane].second = to;
    Json& event = add_event("X", name, lane);
    event["ts"] = static_cast<double>(from) / 1e3;
    event["dur"] = static_cast<double>(to - from) / 1e3;
    event["args"] = std::move(args);
  }

  std::string text() && {
    Json json = new_document();
    json["displayTimeUnit"] = "ns";
    json["traceEvents"] = std::move(events_);
    return to_string(json);
  }

 private:
  Json& add_event(const char* phase, const std::string& name, size_t lane) {
    Json& event = events_.emplace_back();
    event["ph"] = phase;
    event["name"] = name;
    event["pid"] = 1;
    event["tid"] = lane + 1;
    return event;
  }

  size_t free_lane(std::string_view track, int64_t time) {
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (lanes_[lane].first == track && lanes_[lane].second <= time) return lane;
    }
    add_event("M", "thread_name", lanes_.size())["args"]["name"] = track;
    lanes_.emplace_back(track, 0);
    return lanes_.size() - 1;
  }

  const Profile& profile_;
  Json events_ = Json::array();
  /// Each track's name, with the end of its last slice.
  std::vector<std::pair<std::string, int64_t>> lanes_;
};

}  // namespace

void add_costs(const Profile& profile, const Layer& layer, Json& json) {
  json["cycles"] = whole(layer.cycles);
  json["macs"] = whole(layer.macs);
  json["macs_per_byte"] = rounded(ratio(layer.macs, layer.total_bytes()));
  json["bound"] = layer.bound();
  if (layer.device == Processor::Npu) add_npu_figures(profile, layer, json);
}

Json instruction_json(const Call& call, size_t index) {
  const Instruction& instruction = call.program.instructions[index];
  const InstructionTime& time = call.timeline.instructions[index];
  Json json;
  json["text"] = tg::to_text(instruction);
  json["layer"] = call.layer_of[index];
  json["unit"] = unit_of(instruction);
  json["ready"] = whole(call.start + time.ready);
  json["start"] = whole(call.start + time.start);
  json["end"] = whole(call.start + time.end);
  json["held_by"] = name(time.hold);
  if (time.waited_for != InstructionTime::kNobody)
    json["waited_for"] = call.first + time.waited_for;
  json["spent_cycles"] = spent_json(time.spent);
  if (const Kernel* kernel = instruction.kernel()) {
    json["core"] = instruction.core;
    const Extent& block = kernel->blocking.block;
    json["block"] = std::array{block.height, block.width, block.channels};
  }
  return json;
}

Json idle_gaps_json(const Profile& profile) {
  Json gaps = Json::array();
  for (const Call& call : profile.calls) {
    for (const timing::Gap& gap : call.timeline.gaps) {
      Json& entry = gaps.emplace_back();
      entry["start"] = whole(call.start + gap.start);
      entry["end"] = whole(call.start + gap.end);
      entry["cause"] = name(gap.cause);
      entry["instruction"] = call.first + gap.instruction;
    }
  }
  return gaps;
}

Json tensor_json(const Profile& profile, const Buffer& buffer) {
  const int region = buffer.range.region;
  Json json;
  json["name"] = buffer.name;
  json["kind"] = buffer.kind;
  json["layer"] = buffer.layer;
  json["memory"] = memory_name(profile, region);
  json["region"] = region;
  json["address"] = buffer.range.offset;
  json["bytes"] = buffer.range.size;
  json["layout"] = buffer.layout();
  if (buffer.map) json["dtype"] = dtype_name(buffer.map->type);
  json["alignment_bytes"] = buffer.alignment(profile.model->npu().rates.max_burst_bytes);
  json["padding_share"] = rounded(buffer.padding());
  if (buffer.banks.size > 0) json["banks"] = bank_span(profile, buffer.banks);
  json["first_instruction"] = buffer.first;
  json["last_instruction"] = buffer.last;
  json["start"] = whole(buffer.start);
  json["end"] = whole(buffer.end);
  json["burst_efficiency"] = rounded(
      profile.burst_efficiency(profile.model->memories().memory_of(region), buffer.traffic));
  return json;
}

void add_totals(const Profile& profile, Json& json) {
  json["file"] = profile.file;
  json["target"] = profile.target().name;
  json["clock_hz"] = whole(profile.target().clock_hz());
  json["cycles"] = whole(profile.cycles);
  json["milliseconds"] = profile.milliseconds(profile.cycles);
  json["interval_cycles"] = whole(profile.interval);
  json["inferences_per_second"] = profile.per_second();
  if (const std::optional<Energy> energy = energy_of(profile)) {
    json["millijoules"] = {{"total", energy->total()},
                           {"macs", energy->macs},
                           {"memories", energy->memories},
                           {"idle", energy->idle},
                           {"host", energy->host}};
  }
  json["npu_cycles"] = whole(profile.npu.cycles);
  json["cpu_cycles"] = whole(profile.cycles_on(Processor::Cpu));
  json["hand_over_cycles"] = whole(profile.cycles_on(Processor::CallOverhead));
  Json& basis = json["basis"];
  for (const char* key : {"npu_cycles", "traffic_bytes", "counters"}) basis[key] = "simulated";
  for (const char* key : {"cpu_cycles", "hand_over_cycles", "millijoules"})
    basis[key] = "estimated";
  json["sram_bytes"] = profile.memory.sram;
  json["arena_bytes"] = profile.memory.arena;
  json["constant_bytes"] = profile.memory.constants;
  json["command_bytes"] = profile.memory.commands;
  json["external_traffic_bytes"] = whole(profile.external_bytes());
  json["cpu_ops"] = profile.count_on(Processor::Cpu);
  json["npu_calls"] = profile.calls.size();
  json["instruction_count"] = profile.instruction_count();
  json["macs"] = whole(profile.npu.macs);
  add_npu_figures(profile, profile.npu, json);
  Json& counters = json["counters"] = Json::object();
  for (const auto& [name, value] : profile.counters()) counters[name] = value;
}

tensorglass::Report profile_report(const Profile& profile, const std::vector<Finding>& findings,
                                   const ProfileOptions& options,
                                   const std::optional<tensorglass::ObservedResult>& observed) {
  Json json = new_document();
  add_totals(profile, json);
  json["findings"] = Json::array();
  json["layers"] = Json::array();
  for (const Finding& finding : findings) json["findings"].push_back(finding_json(finding));
  for (const Layer& layer : profile.layers) json["layers"].push_back(layer_json(profile, layer));
  if (options.tensors) {
    Json& tensors = json["tensors"] = Json::array();
    for (const Buffer& buffer : find_buffers(profile))
      tensors.push_back(tensor_json(profile, buffer));
  }
  if (options.instructions) add_instructions(profile, json);
  if (options.registers) json["commands"] = commands_json(list_commands(profile));
  if (options.registers_at)
    json["registers"] = commands_json(registers_at(profile, *options.registers_at));
  std::string text = profile_text(profile, findings, options);
  tensorglass::ProfileResult result = result_of(profile, findings);
  result.observed = observed;
  if (observed) {
    text += "\n" + observed_text(*observed, options.layers);
    json["observed"] = json_of(*observed);
  }
  return report_of(std::move(text), json, std::move(result),
                   !observed || observed->passed_self_test != false);
}

std::string trace_json(const Profile& profile) {
  Trace trace(profile);
  for (const Layer& layer : profile.layers) {
    if (layer.device == Processor::Npu) continue;
    trace.add("CPU (estimated)", layer.name, layer.start, layer.start + layer.cycles,
              layer_json(profile, layer));
  }
  for (const Call& call : profile.calls) {
    for (size_t i = 0; i < call.layer_of.size(); ++i) {
      const Instruction& instruction = call.program.instructions[i];
      const InstructionTime& time = call.timeline.instructions[i];
      const bool waits = unit_of(instruction) == "queue";
      Json args = instruction_json(call, i);
      args["instruction"] = call.first + static_cast<int64_t>(i);
      const std::string kernels =
          profile.model->npu().cores > 1
              ? fmt::format("Kernels of core {} (simulated)", instruction.core)
              : "Kernels (simulated)";
      trace.add(instruction.kernel() ? kernels
                : waits              ? "Waits (simulated)"
                                     : "DMA (simulated)",
                fmt::format("{} {}", mnemonic(instruction), profile.layers[call.layer_of[i]].name),
                call.start + (waits ? time.ready : time.start), call.start + time.end,
                std::move(args));
    }
    for (const timing::Gap& gap : call.timeline.gaps) {
      trace.add("Idle (simulated)", std::string(name(gap.cause)), call.start + gap.start,
                call.start + gap.end, Json::object());
    }
  }
  return std::move(trace).text();
}

}  // namespace tg::report
