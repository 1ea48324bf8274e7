#include "profile/profile.hpp"

#include <algorithm>
#include <numeric>

#include "graph/ops/delegate.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/scratch.hpp"
#include "npu/timing/host.hpp"
#include "npu/timing/iterations.hpp"
#include "npu/timing/work.hpp"
#include "profile/layers.hpp"
#include "profile/pipeline.hpp"

namespace tg::profile {
namespace {

void add_costs(const Call& call, Profile& profile) {
  for (size_t i = 0; i < call.layer_of.size(); ++i) {
    const Instruction& instruction = call.program.instructions[i];
    const timing::InstructionTime& time = call.timeline.instructions[i];
    Layer part{.cycles = time.spent.total(),
               .macs = timing::useful_macs(instruction),
               .kernels = instruction.kernel() ? 1 : 0,
               .peak_cycles = timing::peak_cycles(instruction, profile.model->npu()),
               .array_cycles = unit_of(instruction) == "mac_array" ? time.mac_cycles : 0,
               .spent = time.spent};
    for (const auto& [memory, traffic] : time.streams) {
      if (memory == timing::Access::kLocal) continue;
      part.bytes[memory] +=
          traffic.beats * static_cast<double>(profile.memories()[memory].beat_bytes);
    }
    profile.layers[call.layer_of[i]].add(part);
    profile.npu.add(part);
  }
}

void add_off_npu(Layer layer, Profile& profile) {
  layer.start = profile.cycles;
  profile.cycles += layer.cycles;
  profile.layers.push_back(std::move(layer));
}

void add_call(const Node& node, Program program, Profile& profile) {
  const Graph& graph = profile.package.graph;
  Call call{&node, std::move(program)};
  add_off_npu(
      {.name = fmt::format("NPU call {}", profile.calls.size() + 1),
       .op = "hand-over",
       .device = Processor::CallOverhead,
       .node = &node,
       .cycles = timing::call_overhead_cycles(region_sizes(graph, node)[region::kArena],
                                              timing::tensor_bytes(graph, node), profile.target())},
      profile);
  call.timeline = profile.model->run(call.program);
  call.start = profile.cycles;
  call.first = profile.instruction_count();
  call.layer_of = add_layers(call.program, call.first, profile.layers);
  add_costs(call, profile);
  profile.cycles += call.timeline.cycles;
  profile.calls.push_back(std::move(call));
}

void add_cpu_operator(const Uses& uses, const Node& node, Profile& profile) {
  LayerRow row =
      off_npu_row(profile.package, uses, node, profile.model && profile.memory.arena > 0);
  // Conversions to and from the board's integers are the application's, and no part of the model.
  if (row.device != "cpu") return;
  if (node.as<ops::Loop>() && !timing::loop_iterations(profile.package.graph, node)) {
    row.reason += row.reason.empty() ? "" : "; ";
    row.reason += "only the data ends it, so its cost is that of one iteration";
  }
  const timing::HostCost cost = timing::host_cost(profile.package.graph, node, profile.target());
  add_off_npu({.name = std::move(row.name),
               .op = std::move(row.op),
               .output = std::move(row.output),
               .device = Processor::Cpu,
               .reason = std::move(row.reason),
               .node = &node,
               .cycles = cost.cycles,
               .macs = cost.macs,
               .host_bytes = cost.bytes},
              profile);
}

std::shared_ptr<const Package> inline_branches(const Package& package, Checks checks,
                                               Branches branches) {
  if (!has_branches(package.graph)) return nullptr;
  check_calls(package.graph, package.target, checks);
  std::function<double(const Graph&)> cycles;
  if (branches == Branches::Slower) {
    cycles = [&](const Graph& branch) {
      return Profile("", {branch, package.target}, Checks::BoundsOnly, Branches::Within).cycles;
    };
  }
  return std::make_shared<Package>(
      Package{with_branches_inline(package.graph, cycles), package.target});
}

}  // namespace

void Layer::add(const Layer& other) {
  cycles += other.cycles;
  macs += other.macs;
  kernels += other.kernels;
  peak_cycles += other.peak_cycles;
  array_cycles += other.array_cycles;
  spent.add(other.spent);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] += other.bytes[i];
}

double Layer::total_bytes() const {
  return std::accumulate(bytes.begin(), bytes.end(), host_bytes);
}

double Layer::utilisation() const { return ratio(peak_cycles, cycles); }

std::string_view Layer::bound() const {
  return device == Processor::Npu ? timing::name(spent.largest()) : "cpu";
}

Profile::Profile(std::string path, const Package& opened, Checks checks, Branches branches)
    : file(std::move(path)),
      inlined(inline_branches(opened, checks, branches)),
      package(inlined ? *inlined : opened),
      memory(branches == Branches::Within ? MemoryUse() : memory_use(opened.graph, opened.target)) {
  if (package.target.npu) model.emplace(package.target);
  std::vector<Program> programs = decode_calls(package, inlined ? Checks::BoundsOnly : checks);
  const Uses uses(package.graph);
  for (const Node& node : package.graph.nodes) {
    if (node.as<ops::Delegate>()) {
      add_call(node, std::move(programs[calls.size()]), *this);
    } else if (!node.as<ops::Scratch>()) {
      add_cpu_operator(uses, node, *this);
    }
  }
  interval = pipeline_interval(*this).value_or(cycles);
}

std::span<const Memory> Profile::memories() const {
  return model ? model->memories().memories() : std::span<const Memory>();
}

int64_t Profile::instruction_count() const {
  return calls.empty() ? 0 : calls.back().first + std::ssize(calls.back().program.instructions);
}

int64_t Profile::count_on(Processor device) const {
  return std::count_if(layers.begin(), layers.end(),
                       [&](const Layer& layer) { return layer.device == device; });
}

double Profile::cycles_on(Processor device) const {
  double sum = 0;
  for (const Layer& layer : layers) sum += layer.device == device ? layer.cycles : 0;
  return sum;
}

double Profile::external_bytes() const {
  double sum = 0;
  for (size_t i = 0; i < memories().size(); ++i) sum += memories()[i].external ? npu.bytes[i] : 0;
  return sum;
}

std::string_view Profile::bound() const {
  const double on_cpu = cycles_on(Processor::Cpu);
  const double handing_over = cycles_on(Processor::CallOverhead);
  // In a pipeline, the other cores have other inputs.
  Layer working = npu;
  if (interval < cycles) working.spent[timing::Spent::IdleCores] = 0;
  if (working.spent.total() > std::max(on_cpu, handing_over)) return working.bound();
  return handing_over > on_cpu ? "hand_over" : "cpu";
}

double Profile::roofline(const Layer& layer) const {
  Layer ideal{.peak_cycles = layer.peak_cycles};
  for (size_t i = 0; i < memories().size(); ++i)
    ideal.cycles = std::max(ideal.cycles, layer.bytes[i] / memories()[i].bytes_per_cycle);
  return std::min(ideal.utilisation(), 1.0);
}

double Profile::burst_efficiency(int in_memory, const timing::Traffic& traffic) const {
  if (in_memory == timing::Access::kLocal || traffic.cycles <= 0) return 1;
  const double peak = model->memories().peak_bytes_per_cycle(in_memory, timing::Direction::Read);
  return std::min(traffic.bytes / (traffic.cycles * peak), 1.0);
}

std::vector<timing::Counter> Profile::counters() const {
  if (calls.empty() || !target().npu->has_counters) return {};
  std::vector<const timing::Timeline*> timelines;
  for (const Call& call : calls) timelines.push_back(&call.timeline);
  return timing::counters(timelines, model->memories(),
                          make_instruction_set(model->npu())->register_map());
}

std::string_view unit_of(const Instruction& instruction) {
  if (const Kernel* kernel = instruction.kernel()) {
    if (kernel->blocking.engine == EngineKind::Vector) return "vector_unit";
    if (kernel->blocking.engine == EngineKind::Scalar) return "scalar_unit";
  }
  if (instruction.as<Matrix>()) return "mac_array";
  if (instruction.as<Vector>()) return "output_unit";
  return instruction.as<Transfer>() ? "dma" : "queue";
}

}  // namespace tg::profile
