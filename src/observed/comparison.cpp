#include "observed/comparison.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace tg::observed {
namespace {

using profile::Layer;
using tensorglass::ObservedCount;

double on_npu_clock(double cpu_cycles, const Target& target) {
  return cpu_cycles * target.clock_hz() / target.host.clock_hz;
}

/// The rows of a comparison, each under the first of the profile's layers that it covers.
using LayerRows = std::multimap<int64_t, ObservedCount>;

/// The stripes of a cascade take turns, so one layer's stretches are added up.
void add_npu_rows(const profile::Profile& profile, const profile::Call& call,
                  const TimedCall& timed, const std::vector<double>& predicted, LayerRows& rows) {
  std::map<std::string, LayerRows::iterator> by_name;
  int64_t next = 0;
  for (size_t i = 0; i < timed.stretches.size(); ++i) {
    std::vector<int> layers;
    for (; next < timed.stretches[i].end; ++next) {
      if (call.program.instructions[next].kernel()) layers.push_back(call.layer_of[next]);
    }
    if (layers.empty()) layers.push_back(call.layer_of[next - 1]);
    const auto [first, last] = std::ranges::minmax(layers);
    std::string name = profile.layers[first].name;
    if (profile.layers[last].name != name) name += " to " + profile.layers[last].name;
    const auto [known, is_new] = by_name.try_emplace(name);
    if (is_new) known->second = rows.emplace(first, ObservedCount{name});
    known->second->second.predicted += predicted[i];
    known->second->second.observed += timed.stretches[i].cycles;
  }
}

std::vector<ObservedCount> compare_layers(const profile::Profile& profile, const Run& run,
                                          ThreadPool& pool) {
  LayerRows rows;
  const auto add = [&](const Layer& layer, double observed) {
    rows.emplace(&layer - profile.layers.data(), ObservedCount{layer.name, layer.cycles, observed});
  };
  size_t index = 0;
  for (const Layer& layer : profile.layers) {
    if (layer.device != profile::Processor::CallOverhead || index == run.calls.size()) continue;
    const profile::Call& call = profile.calls[index];
    const TimedCall& timed = run.calls[index++];
    if (const auto cycles = overhead_cycles(timed, profile.target())) add(layer, *cycles);
    add_npu_rows(profile, call, timed, stretch_cycles(*profile.model, call.program, timed, pool),
                 rows);
  }
  for (const auto& [layer, cycles] : timed_cpu_layers(run, profile)) add(*layer, cycles);
  std::vector<ObservedCount> layers;
  for (auto& [position, row] : rows) layers.push_back(std::move(row));
  return layers;
}

}  // namespace

std::vector<double> stretch_cycles(const timing::Model& model, const Program& program,
                                   const TimedCall& call, ThreadPool& pool) {
  std::vector<double> cycles(call.stretches.size());
  pool.parallel_for(std::ssize(cycles), [&](int64_t i, int) {
    Program prefix = program;
    prefix.instructions.resize(call.stretches[i].end);
    cycles[i] = model.run(prefix).cycles;
  });
  std::adjacent_difference(cycles.begin(), cycles.end(), cycles.begin());
  return cycles;
}

std::optional<double> overhead_cycles(const TimedCall& call, const Target& target) {
  const double cycles = on_npu_clock(call.cpu_cycles, target) - call.stretches[0].cycles;
  return call.cpu_cycles > 0 && cycles > 0 ? std::optional(cycles) : std::nullopt;
}

std::vector<std::pair<const Layer*, double>> timed_cpu_layers(const Run& run,
                                                              const profile::Profile& profile) {
  std::multimap<std::string_view, double> by_name;
  for (const auto& [name, cycles] : run.cpu_layers) by_name.emplace(name, cycles);
  std::vector<std::pair<const Layer*, double>> timed;
  for (const Layer& layer : profile.layers) {
    if (layer.device != profile::Processor::Cpu) continue;
    // Nodes of one name are taken in their order.
    const auto found = by_name.lower_bound(layer.node->layer());
    if (found == by_name.end() || found->first != layer.node->layer()) continue;
    if (found->second > 0)
      timed.emplace_back(&layer, on_npu_clock(found->second, profile.target()));
    by_name.erase(found);
  }
  return timed;
}

tensorglass::ObservedResult compare(const profile::Profile& profile, const Evidence& evidence,
                                    ThreadPool& pool) {
  const Run& run = evidence.typical;
  tensorglass::ObservedResult result{
      .source = evidence.source,
      .runs = evidence.runs,
      .spread = evidence.spread,
      .npu_cycles = {"NPU cycles", profile.npu.cycles, run.npu_cycles},
      .layers = compare_layers(profile, run, pool),
      .passed_self_test = run.passed_self_test,
      .first_wrong_layer = run.first_wrong_layer};
  // A simulated platform's CPU does not count the time for which it waits, which shows here.
  if (const double whole = on_npu_clock(run.cpu_cycles, profile.target()); whole >= run.npu_cycles)
    result.cycles = {"cycles with the CPU's", profile.cycles, whole};
  for (const auto& [name, predicted] : profile.counters()) {
    const auto count = std::ranges::find(run.counts, name, &EventCount::event);
    if (count != run.counts.end())
      result.counters.push_back({name, static_cast<double>(predicted), count->value});
  }
  return result;
}

}  // namespace tg::observed
