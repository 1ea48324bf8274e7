#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.hpp"
#include "base/words.hpp"
#include "npu/program/text.hpp"
#include "profile/energy.hpp"
#include "profile/registers.hpp"
#include "profile/tensors.hpp"
#include "report/profile/cells.hpp"
#include "report/profile/output.hpp"

namespace tg::report {
namespace {

using namespace profile;
using Row = std::vector<std::string>;
using timing::Spent;

constexpr size_t kShownFindings = 6;
constexpr size_t kShownGaps = 10;
constexpr double kSmallShare = 0.005;
constexpr int64_t kShortestFoldedRun = 6;

std::string size(double bytes) { return size_text(std::llround(bytes)); }

/// The name to show for each of the profile's layers.
using Names = std::vector<std::string>;

Names names_of(const Profile& profile) {
  Names names;
  for (const Layer& layer : profile.layers) names.push_back(layer.name);
  return short_layer_names(std::move(names));
}

/// Several buffers of one name and kind are numbered, as in "conv (2 of 3)".
Names names_of(const std::vector<Buffer>& buffers) {
  Names names;
  std::map<std::pair<std::string, std::string_view>, std::vector<size_t>> groups;
  for (const Buffer& buffer : buffers) {
    groups[{buffer.name, buffer.kind}].push_back(names.size());
    names.push_back(buffer.name);
  }
  names = short_layer_names(std::move(names));
  for (const auto& [key, parts] : groups) {
    for (size_t i = 0; parts.size() > 1 && i < parts.size(); ++i)
      names[parts[i]] += fmt::format(" ({} of {})", i + 1, parts.size());
  }
  return names;
}

/// A softmax alone is some thirty tiny kernels, so a long run of such layers becomes one row.
std::vector<Layer> with_small_runs_folded(const Profile& profile, const Names& names) {
  const auto is_notable = [&](const Layer& layer) {
    return layer.device != Processor::Npu || !layer.name.starts_with('#') || layer.macs > 0 ||
           layer.cycles > kSmallShare * profile.cycles;
  };
  std::vector<Layer> rows;
  for (auto layer = profile.layers.begin(); layer != profile.layers.end();) {
    const auto end = std::find_if(layer, profile.layers.end(), is_notable);
    if (end - layer < kShortestFoldedRun) {
      rows.emplace_back(*layer).name = names[layer - profile.layers.begin()];
      ++layer;
      continue;
    }
    Layer& row = rows.emplace_back();
    row.name = fmt::format("{} to {}", layer->name, std::prev(end)->name);
    row.op = fmt::format("{} small ones", end - layer);
    for (; layer != end; ++layer) row.add(*layer);
  }
  return rows;
}

Table layer_table(const Profile& profile, const Names& names) {
  Table table{
      "Layers (cycles are simulated on the NPU, and estimated on the CPU)",
      {"layer", "operator", "output", "cycles", "time", "compute", "MAC use", "roofline", "MAC/B"}};
  for (const Memory& memory : profile.memories()) table.columns.push_back(memory.name + " KiB");
  table.columns.emplace_back("bound by");
  for (const Layer& layer : with_small_runs_folded(profile, names)) {
    const bool on_npu = layer.device == Processor::Npu;
    const bool multiplies = on_npu && layer.macs > 0;
    Row row{layer.name,
            layer.op,
            layer.output,
            number(layer.cycles),
            percent(ratio(layer.cycles, profile.cycles), 1),
            on_npu ? percent(ratio(layer.spent.computing(), layer.cycles)) : "-",
            multiplies ? percent(layer.utilisation()) : "-",
            multiplies ? percent(profile.roofline(layer)) : "-",
            layer.macs > 0 ? fmt::format("{:.1f}", ratio(layer.macs, layer.total_bytes())) : "-"};
    for (size_t i = 0; i < profile.memories().size(); ++i)
      row.push_back(on_npu ? fmt::format("{:.1f}", layer.bytes[i] / 1024) : "-");
    row.push_back(words(layer.bound()) + (layer.reason.empty() ? "" : ": " + layer.reason));
    table.rows.push_back(std::move(row));
  }
  return table;
}

std::string layer_legend(const Profile& profile) {
  if (profile.calls.empty()) return "";
  const bool unnamed = std::any_of(profile.calls.begin(), profile.calls.end(),
                                   [](const Call& call) { return call.program.layers.empty(); });
  return fmt::format(
      "  compute: the time in which an engine or the output unit works. MAC use: of the NPU's "
      "peak.\n"
      "  roofline: the MAC use that the memories would allow at this many MACs a byte (MAC/B).\n"
      "{}",
      unnamed ? "  The file names no NPU layers: #N is the one that starts at instruction N.\n"
              : "");
}

std::string banks_text(const Profile& profile, const ByteRange& range) {
  if (range.size <= 0) return "-";
  const auto [first, last] = bank_span(profile, range);
  return first == last ? std::to_string(first) : fmt::format("{}-{}", first, last);
}

Table tensor_table(const Profile& profile) {
  Table table{"Tensors (from the instructions' addresses; bursts are simulated)",
              {"tensor", "kind", "memory", "region", "address", "bytes", "layout", "aligned",
               "padding", "banks", "live from", "to", "bursts"}};
  const std::vector<Buffer> buffers = find_buffers(profile);
  const Names names = names_of(buffers);
  for (const Buffer& buffer : buffers) {
    const int region = buffer.range.region;
    const int memory = profile.model->memories().memory_of(region);
    const std::string layout =
        buffer.map ? fmt::format("{} {}", buffer.layout(), dtype_name(buffer.map->type)) : "bytes";
    table.rows.push_back(
        {names[table.rows.size()], words(buffer.kind), memory_name(profile, region),
         region == region::kLocal ? "-" : std::to_string(region),
         fmt::format("{:#08x}", buffer.range.offset),
         number(static_cast<double>(buffer.range.size)), layout,
         std::to_string(buffer.alignment(profile.model->npu().rates.max_burst_bytes)),
         percent(buffer.padding()), banks_text(profile, buffer.banks), std::to_string(buffer.first),
         std::to_string(buffer.last), percent(profile.burst_efficiency(memory, buffer.traffic))});
  }
  return table;
}

constexpr std::string_view kTensorLegend =
    "  banks: that it lies in or, of local memory, passes through. live: instruction numbers.\n"
    "  bursts: the part of the memory's time on it that moved wanted bytes.\n";

Table bank_table(const Profile& profile, const Names& names) {
  Table table{"Banks of local memory, for each layer's first kernel",
              {"layer", "block", "inputs", "accumulators", "free"}};
  if (profile.calls.empty() || !profile.target().npu->local_memory.holds_blocks()) return table;
  std::vector<bool> seen(profile.layers.size());
  for (const Call& call : profile.calls) {
    for (size_t i = 0; i < call.layer_of.size(); ++i) {
      const Kernel* kernel = call.program.instructions[i].kernel();
      if (!kernel || seen[call.layer_of[i]]) continue;
      seen[call.layer_of[i]] = true;
      const LocalMemory& local = profile.model->npu().local_memory;
      const Blocking& b = kernel->blocking;
      const auto banks = [&](int64_t start, int64_t end) {
        return banks_text(profile, {region::kLocal, start, end - start});
      };
      table.rows.push_back(
          {names[call.layer_of[i]],
           fmt::format("{}x{}x{}", b.block.height, b.block.width, b.block.channels),
           banks(local.output_banks * local.bank_bytes, b.input_end),
           banks(b.accumulator_start, b.end), banks(b.input_end, b.accumulator_start)});
    }
  }
  return table;
}

/// Says what delayed an instruction's start, and what it lost the most time to once it ran.
std::string stall_text(const Call& call, const timing::InstructionTime& time) {
  std::vector<std::string> parts;
  if (time.hold != timing::Hold::None) {
    parts.push_back(fmt::format("{} {} on #{}", number(time.start - time.ready),
                                words(name(time.hold)), call.first + time.waited_for));
  }
  timing::Breakdown lost = time.spent;
  for (const Spent work :
       {Spent::MacArray, Spent::OutputUnit, Spent::VectorUnit, Spent::ScalarUnit, Spent::Transfer})
    lost[work] = 0;
  if (const Spent worst = lost.largest(); lost[worst] >= 1)
    parts.push_back(fmt::format("{} {}", number(lost[worst]), words(name(worst))));
  return join(parts, "; ");
}

Table instruction_table(const Profile& profile, const Names& names) {
  Table table{"Instructions (simulated cycles; * is on the critical path)",
              {"#", "", "layer", "unit", "start", "end", "stalls", "instruction"}};
  for (const Call& call : profile.calls) {
    const size_t first_row = table.rows.size();
    for (size_t i = 0; i < call.layer_of.size(); ++i) {
      const Instruction& instruction = call.program.instructions[i];
      const timing::InstructionTime& time = call.timeline.instructions[i];
      table.rows.push_back({std::to_string(table.rows.size()), "", names[call.layer_of[i]],
                            words(unit_of(instruction)), number(call.start + time.start),
                            number(call.start + time.end), stall_text(call, time),
                            tg::to_text(instruction)});
    }
    for (const int64_t index : call.timeline.critical_path())
      table.rows[first_row + index][1] = "*";
  }
  return table;
}

Table gap_table(const Profile& profile, const Names& names) {
  std::vector<std::pair<const Call*, timing::Gap>> gaps;
  double total = 0;
  for (const Call& call : profile.calls) {
    for (const timing::Gap& gap : call.timeline.gaps) {
      gaps.emplace_back(&call, gap);
      total += gap.end - gap.start;
    }
  }
  Table table{
      fmt::format(
          "Longest idle gaps, with no kernel in flight (simulated; {} in all, of {} cycles)",
          gaps.size(), number(total)),
      {"start", "cycles", "layer", "waiting for"}};
  std::stable_sort(gaps.begin(), gaps.end(), [](const auto& a, const auto& b) {
    return a.second.end - a.second.start > b.second.end - b.second.start;
  });
  gaps.resize(std::min(gaps.size(), kShownGaps));
  for (const auto& [call, gap] : gaps) {
    table.rows.push_back({number(call->start + gap.start), number(gap.end - gap.start),
                          names[call->layer_of[gap.instruction]],
                          fmt::format("{} #{}",
                                      gap.cause == Spent::Transfer   ? "transfer"
                                      : gap.cause == Spent::Barriers ? "the barrier at"
                                                                     : "the commands of",
                                      call->first + gap.instruction)});
  }
  return table;
}

Table command_table(std::string title, const char* instruction_column,
                    const std::vector<StreamCommand>& commands) {
  Table table{std::move(title), {instruction_column, "at byte", "command", "value", "hex"}};
  for (const auto& [command, instruction] : commands) {
    table.rows.push_back({std::to_string(instruction), std::to_string(command.offset),
                          std::string(command.name), std::to_string(command.value),
                          fmt::format("{:#x}", command.value)});
  }
  return table;
}

Table counter_table(const Profile& profile) {
  Table table{"PMU counters (simulated)", {"event", "count"}};
  for (const auto& [name, value] : profile.counters())
    table.rows.push_back({name, number(static_cast<double>(value))});
  return table;
}

void add_npu_totals(const Profile& profile, Table& table) {
  const Layer& npu = profile.npu;
  table.rows.push_back(
      {"on the NPU",
       fmt::format("{} cycles, simulated; it computes for {} of them and uses {} of its MACs",
                   number(npu.cycles), percent(ratio(npu.spent.computing(), npu.cycles)),
                   percent(npu.utilisation()))});
  std::vector<std::string> parts;
  for (timing::Breakdown left = npu.spent; left[left.largest()] > 0.01 * npu.cycles;
       left[left.largest()] = 0) {
    parts.push_back(fmt::format("{} {}", percent(left[left.largest()] / npu.cycles),
                                words(name(left.largest()))));
  }
  table.rows.push_back({"spent on", join(parts, ", ")});
  parts.clear();
  for (size_t i = 0; i < profile.memories().size(); ++i) {
    const Memory& memory = profile.memories()[i];
    parts.push_back(fmt::format("{} {}{}", size(npu.bytes[i]), memory.name,
                                memory.external ? " (external)" : ""));
  }
  table.rows.push_back({"traffic", join(parts, ", ") + ", simulated"});
  table.rows.push_back(
      {"memory", fmt::format("{} of SRAM, {} of constants", size_text(profile.memory.sram),
                             size_text(profile.memory.constants))});
}

Table totals(const Profile& profile) {
  Table table{fmt::format("{} on {}", profile.file, profile.target().name)};
  table.rows.push_back(
      {"one inference",
       fmt::format("{} cycles, {:.3f} ms at {:g} MHz; not measured", number(profile.cycles),
                   profile.milliseconds(profile.cycles), profile.target().clock_hz() / 1e6)});
  table.rows.push_back(
      {"throughput",
       fmt::format("{:.1f} inferences a second, {}", profile.per_second(),
                   profile.interval < profile.cycles ? "with an input in each stage of the pipeline"
                                                     : "one at a time")});
  const int64_t calls = std::ssize(profile.calls);
  table.rows.push_back(
      {"on the CPU", fmt::format("{} cycles, estimated, for {} and {}",
                                 number(profile.cycles_on(Processor::Cpu) +
                                        profile.cycles_on(Processor::CallOverhead)),
                                 count_text(profile.count_on(Processor::Cpu), "operator"),
                                 count_text(calls, "NPU call"))});
  if (calls > 0) add_npu_totals(profile, table);
  if (const std::optional<Energy> energy = energy_of(profile)) {
    table.rows.push_back(
        {"energy",
         fmt::format("{:.3g} mJ, estimated: {:.3g} MACs, {:.3g} memories, {:.3g} idle, {:.3g} CPU",
                     energy->total(), energy->macs, energy->memories, energy->idle, energy->host)});
  }
  return table;
}

Table findings_table(const Profile& profile, const Names& names, std::vector<Finding> findings) {
  std::erase_if(findings, [](const Finding& finding) { return finding.is_symptom; });
  if (findings.empty()) return {"Findings", {}, {{"none"}}};
  Table table{.title = "Findings, the costliest first (their cycles may overlap)", .wraps = true};
  for (size_t i = 0; i < std::min(findings.size(), kShownFindings); ++i) {
    const Finding& finding = findings[i];
    std::vector<std::string> layers;
    for (const int index : finding.layers)
      layers.push_back(fmt::format("{} ({})", names[index], profile.layers[index].op));
    table.rows.push_back(
        {fmt::format("{}.", i + 1),
         fmt::format("{}: {} cycles, {} of the time", finding.what, number(finding.cycles),
                     percent(ratio(finding.cycles, profile.cycles)))});
    table.rows.push_back({"  most in", join(layers, ", ")});
    for (const SpeedRemedy& remedy : finding.remedies)
      table.rows.push_back({"  tried", remedy_text(remedy)});
    table.rows.push_back({"  not tried", std::string(finding.advice)});
  }
  if (findings.size() > kShownFindings)
    table.rows.push_back(
        {"", fmt::format("and {} more, which --json lists", findings.size() - kShownFindings)});
  return table;
}

}  // namespace

std::string profile_text(const Profile& profile, const std::vector<Finding>& findings,
                         const ProfileOptions& options) {
  const Names names = names_of(profile);
  std::vector<std::string> parts;
  const auto add = [&](const Table& table, std::string_view legend = "") {
    if (!table.rows.empty()) parts.push_back(report::to_text({table}).append(legend));
  };
  if (options.layers) add(layer_table(profile, names), layer_legend(profile));
  if (options.tensors) {
    add(tensor_table(profile), kTensorLegend);
    add(bank_table(profile, names));
  }
  if (options.instructions) {
    add(instruction_table(profile, names));
    add(gap_table(profile, names));
  }
  if (options.registers) {
    add(command_table("Commands", "instruction", list_commands(profile)));
    add(counter_table(profile));
  }
  if (const auto at = options.registers_at) {
    add(command_table(fmt::format("Registers when instruction {} starts", *at), "set for",
                      registers_at(profile, *at)));
  }
  add(totals(profile));
  if (profile.model) add(findings_table(profile, names, findings));
  return join(parts, "\n");
}

}  // namespace tg::report
