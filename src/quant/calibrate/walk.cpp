#include "quant/calibrate/walk.hpp"

#include <set>

#include "cpu/steps.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"

namespace tg::quant {
namespace {

constexpr int64_t kMostWalkBytes = int64_t{384} << 20;
constexpr int64_t kWidestWalk = 256;
constexpr size_t kShortestProbe = 32;
/// What writing a number costs beside a multiply-accumulate.
constexpr double kWorkPerElement = 40;

bool handles_variable(const Node& node) { return is_variable(node) || accesses_variable(node); }

/// By value, the index after that of its last reader; past the end for outputs and new state.
std::vector<size_t> needed_until(const Graph& graph) {
  std::vector<size_t> until(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) until[id] = index + 1;
  }
  for (const Node& node : graph.nodes) {
    if (node.as<ops::WriteState>()) until[node.inputs[1]] = graph.nodes.size() + 1;
  }
  for (const ValueId id : graph.outputs) until[id] = graph.nodes.size() + 1;
  return until;
}

}  // namespace

double work_of(const Graph& graph, const Node& node) {
  auto work = static_cast<double>(cpu::macs_of(graph, node));
  for (const ValueId id : node.outputs)
    work += kWorkPerElement * static_cast<double>(graph.type(id).elements());
  return work;
}

double work_of(const Graph& graph) {
  double work = 1;
  for (const Node& node : graph.nodes) work += work_of(graph, node);
  return work;
}

Excerpt::Excerpt(const Graph& whole, std::span<const Node> nodes,
                 std::span<const ValueId> outputs) {
  std::map<ValueId, ValueId> own;
  const auto adopt = [&](ValueId id) {
    const Value& value = whole.values[id];
    graph.values.push_back({value.name, value.type, value.data});
    return own[id] = static_cast<ValueId>(graph.values.size() - 1);
  };
  for (Node node : nodes) {
    if (handles_variable(node)) continue;
    for (ValueId& id : node.inputs) {
      if (!own.contains(id)) {
        adopt(id);
        if (!whole.values[id].is_constant()) inputs.push_back(id), graph.inputs.push_back(own[id]);
      }
      id = own[id];
    }
    for (ValueId& id : node.outputs) id = adopt(id);
    graph.nodes.push_back(std::move(node));
  }
  for (const ValueId id : outputs) graph.outputs.push_back(own.at(id));
}

bool can_walk(const Graph& graph) {
  return std::ranges::none_of(
      graph.nodes, [](const Node& node) { return node.as<ops::Scratch>() && !is_variable(node); });
}

int64_t Walk::width(const Graph& graph) {
  const std::vector<size_t> until = needed_until(graph);
  std::vector<int64_t> freed(graph.nodes.size() + 2);
  int64_t live = 0;
  int64_t peak = 1;
  const auto add = [&](ValueId id, size_t born) {
    peak = std::max(peak, live += graph.type(id).bytes());
    freed[std::max(until[id], born)] += graph.type(id).bytes();
  };
  for (const ValueId id : graph.inputs) add(id, 0);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    live -= freed[index];
    for (const ValueId id : graph.nodes[index].outputs) add(id, index + 1);
  }
  return std::clamp<int64_t>(kMostWalkBytes / peak, 1, kWidestWalk);
}

Walk::Walk(const Graph& graph, const Samples& samples, const Machine& machine)
    : graph_(graph),
      count_(samples.count()),
      machine_(machine),
      needed_until_(needed_until(graph)) {
  for (int64_t index = 0; index < count_; ++index) {
    const std::vector<Tensor> inputs = samples.at(index);
    for (size_t i = 0; i < inputs.size(); ++i) live_[graph.inputs[i]].push_back(inputs[i]);
  }
  if (!has_state(graph)) return;
  Graph reading = graph;
  reading.outputs.clear();
  for (const Node& node : graph.nodes) {
    if (node.as<ops::ReadState>()) reading.outputs.push_back(node.outputs[0]);
  }
  std::vector<Batch> read = Runner(reading, machine).run(samples);
  for (size_t i = 0; i < read.size(); ++i) live_[reading.outputs[i]] = std::move(read[i]);
}

void Walk::advance_to(size_t node) {
  if (node <= position_) return;
  const auto nodes = std::span(graph_.nodes).subspan(position_, node - position_);
  std::vector<ValueId> results;
  for (const Node& passed : nodes) {
    if (handles_variable(passed)) continue;
    std::ranges::copy_if(passed.outputs, std::back_inserter(results),
                         [&](ValueId id) { return is_needed_from(id, node); });
  }
  const Excerpt part(graph_, nodes, results);
  std::vector<Batch> batches = Runner(part.graph, machine_).run(count_, [&](int64_t sample) {
    std::vector<Tensor> inputs;
    for (const ValueId id : part.inputs) {
      Tensor& tensor = live_.at(id)[sample];
      inputs.push_back(is_needed_from(id, node) ? tensor : std::move(tensor));
    }
    return inputs;
  });
  std::erase_if(live_, [&](const auto& entry) { return !is_needed_from(entry.first, node); });
  for (size_t i = 0; i < results.size(); ++i) live_[results[i]] = std::move(batches[i]);
  position_ = node;
}

Probe::Probe(const Walk& walk, ValueId id, double most_work, size_t most_nodes)
    : walk_(walk), id_(id) {
  const Graph& graph = walk.graph();
  std::set<ValueId> reached{id};
  size_t end = walk.position();
  bool has_passed_weights = false;
  const size_t last = std::min(graph.nodes.size(), end + std::max(most_nodes, kShortestProbe));
  for (double work = 0; end < last; ++end) {
    const Node& node = graph.nodes[end];
    work += work_of(graph, node);
    if (has_passed_weights && work > most_work) break;
    if (std::ranges::none_of(node.inputs, [&](ValueId in) { return reached.contains(in); }))
      continue;
    const auto is_real = [&](ValueId out) { return is_float(graph.type(out).dtype); };
    if (!std::ranges::all_of(node.outputs, is_real)) break;
    reached.insert(node.outputs.begin(), node.outputs.end());
    has_passed_weights |= cpu::macs_of(graph, node) > 0;
  }
  std::vector<ValueId> stops;
  std::ranges::copy_if(reached, std::back_inserter(stops),
                       [&](ValueId value) { return walk.is_needed_from(value, end); });
  counts_itself_ = std::erase(stops, id) > 0;
  if (stops.empty()) return;
  const Excerpt part(graph, std::span(graph.nodes).first(end).subspan(walk.position()), stops);
  inputs_ = part.inputs;
  runner_.emplace(part.graph, walk.machine());
  wanted_ = run([&](int64_t sample) { return walk.at(id)[sample]; });
}

std::vector<Batch> Probe::run(const Change& change) {
  // Changes come in float32, but a model's input may be float16.
  const auto changed = [&](int64_t sample) {
    Tensor given = change(sample);
    if (!is_half(walk_.graph().type(id_).dtype)) return given;
    Tensor halves = Tensor::zeros(walk_.graph().type(id_));
    ops::store_reals(given.reals(), halves);
    return halves;
  };
  return runner_->run(walk_.count(), [&](int64_t sample) {
    std::vector<Tensor> inputs;
    for (const ValueId id : inputs_)
      inputs.push_back(id == id_ ? changed(sample) : walk_.at(id)[sample]);
    return inputs;
  });
}

double Probe::harm(const Change& change) {
  double sum = 0;
  if (counts_itself_) {
    Noise noise;
    for (int64_t i = 0; i < walk_.count(); ++i) noise += Noise::of(walk_.at(id_)[i], change(i));
    sum = noise.ratio();
  }
  if (!runner_) return sum;
  const std::vector<Batch> found = run(change);
  for (size_t i = 0; i < found.size(); ++i)
    sum += Noise::of(wanted_[i], found[i], walk_.machine().pool).ratio();
  return sum;
}

}  // namespace tg::quant
