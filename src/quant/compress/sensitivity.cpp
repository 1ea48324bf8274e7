#include "quant/compress/sensitivity.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "graph/ops/reshape.hpp"
#include "graph/ops/softmax.hpp"
#include "passes/gradient.hpp"
#include "passes/simplify.hpp"
#include "passes/term.hpp"
#include "quant/calibrate/walk.hpp"
#include "quant/methods/patches.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

using passes::Term;

/// A value whose errors count as those of an output.
struct Sink {
  /// Errors of logits count as they are, and not against the logits' size. Taking them before the
  /// softmax keeps the classes that happen to win on no sample.
  bool has_logits = false;
  bool is_shift_free = false;
  double energy = 0;  ///< For one sample.
};

/// The outputs, and the floats that gradients cannot be carried back to.
std::map<ValueId, Sink> sinks_of(const Graph& graph) {
  const Uses uses(graph);
  std::vector<ValueId> ends = graph.outputs;
  for (const Node& node : graph.nodes) {
    if (!passes::has_gradient(graph, node))
      ends.insert(ends.end(), node.inputs.begin(), node.inputs.end());
  }
  const auto producer = [&](ValueId id) {
    const int index = uses.producer[id];
    return index != Uses::kNoProducer && passes::has_gradient(graph, graph.nodes[index])
               ? &graph.nodes[index]
               : nullptr;
  };
  std::map<ValueId, Sink> sinks;
  for (ValueId id : ends) {
    while (producer(id) && producer(id)->traits().rearranges) id = producer(id)->inputs[0];
    const Node* node = producer(id);
    if (!node) continue;
    const auto* unary = node->as<ops::Unary>();
    const bool is_softmax = node->as<ops::Softmax>() != nullptr;
    const bool has_logits = is_softmax || (unary && unary->kind == ops::Unary::Kind::Sigmoid);
    sinks[has_logits ? node->inputs[0] : id] = {has_logits, is_softmax};
  }
  return sinks;
}

void measure_energies(Graph graph, const Samples& samples, const Machine& machine,
                      std::map<ValueId, Sink>& sinks) {
  graph.outputs.clear();
  for (const auto& sink : sinks) graph.outputs.push_back(sink.first);
  const Samples few = spread(samples, kLanes);
  const std::vector<Batch> found = Runner(graph, machine).run(few);
  for (size_t i = 0; i < found.size(); ++i) {
    Sink& sink = sinks.at(graph.outputs[i]);
    sink.energy = sink.has_logits ? static_cast<double>(found[i][0].type.elements())
                                  : Noise::of(found[i], found[i], machine.pool).signal /
                                        static_cast<double>(few.count());
  }
}

/// Errors in a layer's weights and bias, as compensated rounding with a unit of variance leaves.
struct TrialErrors {
  std::vector<float> weights;
  std::vector<float> bias;
};

/// Fills in the systems and the innovations.
TrialErrors study_inputs(const Taps& taps, const Batch& inputs, ThreadPool& threads,
                         Sensitivity& layer) {
  const Patches patches(taps, std::ssize(inputs));
  const int64_t filters = taps.channels_per_group();
  TrialErrors errors{std::vector<float>(taps.channels * taps.filter_size()),
                     std::vector<float>(taps.channels)};
  layer.systems.resize(taps.groups);
  layer.innovations.resize(taps.channels);
  for_each_group(taps, threads, [&](int64_t group, ThreadPool& pool) {
    std::minstd_rand random(group + 1);
    double sum = 0;
    for (const std::vector<int64_t>& block : blocks_of(taps)) {
      std::optional<System> system = System::of(patches.gather(inputs, group, block, pool), block,
                                                taps, true, {}, nullptr, pool);
      if (!system) continue;
      Matrix own(system->size(), filters);
      system->back_substitute(
          system->lower.transposed(), own, [&](int64_t i, int64_t j, float best) {
            const float error = best + (random() & 1024 ? 1.0F : -1.0F);
            errors.weights[(group * filters + j) * taps.filter_size() + system->indices[i]] = error;
            errors.bias[group * filters + j] -= error * system->means[i];
            return error;
          });
      for (int64_t i = 0; i < system->size(); ++i) sum += system->innovation(i);
      layer.systems[group].push_back(std::move(*system));
    }
    std::fill_n(&layer.innovations[group * filters], filters,
                sum / static_cast<double>(taps.filter_size()));
  });
  return errors;
}

/// Gives three outputs for the layer, each a sum over the pixels of one channel: of the squared
/// gradient, of the squared error that the trial makes, and of their product.
void add_probes(Graph& graph, const Node& node, ValueId gradient, const TrialErrors& errors) {
  const Term x(graph, node.inputs[0]);
  const int64_t channels = std::ssize(errors.bias);
  const Shape rows{graph.type(gradient).elements() / channels, channels};
  const Term slope = Term(graph, gradient).reshaped(rows);
  const Term weights =
      x.constant(Tensor::from_floats(graph.type(node.inputs[1]).shape, errors.weights));
  const Term bias = x.constant(Tensor::from_floats({channels}, errors.bias));
  const Term error = x.apply(*with_bounds(*node.op, {}), {weights, bias}).reshaped(rows);
  for (const Term& term : {slope * slope, error * error, slope * error})
    graph.outputs.push_back(term.reduced(ops::Reduce::Kind::Sum, {0}).id());
}

/// A random direction, along which the squared change is on average the sink's harm.
Tensor random_seed(const TensorType& type, const Sink& sink, std::mt19937& random) {
  Tensor seed = Tensor::zeros(type);
  const std::span<float> numbers = seed.as<float>();
  const float size = sink.energy > 0 ? static_cast<float>(1 / std::sqrt(sink.energy)) : 0;
  for (float& number : numbers) number = random() & 1024 ? size : -size;
  for (size_t first = 0; sink.is_shift_free && first < numbers.size(); first += type.shape.back()) {
    const std::span<float> row = numbers.subspan(first, type.shape.back());
    const float mean =
        std::accumulate(row.begin(), row.end(), 0.0F) / static_cast<float>(row.size());
    for (float& number : row) number -= mean;
  }
  return seed;
}

/// `probes` are the three outputs of add_probes(), by run. Errors and gradients are both alike in
/// neighbouring pixels, which the trial measures as one factor for the layer.
std::vector<double> harms_from(std::span<const Batch> probes, int64_t pixels) {
  const auto runs = static_cast<double>(probes[0].size());
  std::array<std::vector<double>, 3> means;
  for (size_t kind = 0; kind < means.size(); ++kind) {
    means[kind].resize(probes[kind][0].type.elements());
    for (const Tensor& run : probes[kind]) {
      const std::span<const float> sums = run.as<float>();
      for (size_t i = 0; i < sums.size(); ++i)
        means[kind][i] += (kind == 2 ? double{sums[i]} * sums[i] : sums[i]) / runs;
    }
  }
  auto& [harms, errors, effects] = means;
  const double if_white = std::inner_product(harms.begin(), harms.end(), errors.begin(), 0.0) /
                          static_cast<double>(pixels);
  const double likeness =
      if_white > 0 ? std::accumulate(effects.begin(), effects.end(), 0.0) / if_white : 1;
  for (double& harm : harms) harm *= likeness;
  return harms;
}

/// A channel that acts on no sample may yet act on one in about as many others. So each is taken to
/// matter at least that share as much as the channels that carry the layer.
void doubt_idle_channels(Sensitivity& layer, const Tensor& weights, int64_t samples) {
  const Reals numbers(weights);
  const size_t length = numbers.size() / layer.harms.size();
  double total = 0;
  std::array<double, 2> logarithms{};
  for (size_t i = 0; i < layer.harms.size(); ++i) {
    const double share =
        layer.harms[i] * layer.innovations[i] *
        ops::dot<float>(&numbers[i * length], &numbers[i * length], static_cast<int64_t>(length));
    if (!(share > 0)) continue;
    total += share;
    logarithms[0] += share * std::log(layer.harms[i]);
    logarithms[1] += share * std::log(layer.innovations[i]);
  }
  if (!(total > 0)) return;
  const auto least = [&](double sum) {
    return std::exp(sum / total) / static_cast<double>(samples);
  };
  for (double& harm : layer.harms) harm += least(logarithms[0]);
  for (double& innovation : layer.innovations) innovation += least(logarithms[1]);
}

}  // namespace

std::map<size_t, Sensitivity> measure_sensitivities(const Graph& graph, const Samples& samples,
                                                    const Machine& machine) {
  std::map<ValueId, Sink> sinks = sinks_of(graph);
  if (sinks.empty()) return {};
  const Machine in_floats{machine.pool};
  measure_energies(graph, samples, in_floats, sinks);
  Graph probed = graph;
  std::map<ValueId, ValueId> seeds;
  for (const auto& [id, sink] : sinks)
    seeds[id] = probed.add_input(graph.values[id].name + "/seed", graph.type(id));
  const passes::Gradients gradients = passes::add_gradients(probed, seeds);
  probed.outputs.clear();

  std::map<size_t, Sensitivity> layers;
  const Uses uses(graph);
  Walk walk(graph, spread(samples, Walk::width(graph)), in_floats);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const std::optional<ValueId> gradient = gradients.of_unbounded[index];
    if (gradient && treatment_of(graph, node) == Treatment::Weighted &&
        uses.readers[node.inputs[1]].size() == 1 && !graph.values[node.inputs[0]].is_constant()) {
      walk.advance_to(index);
      add_probes(
          probed, node, *gradient,
          study_inputs(Taps(graph, node), walk.at(node.inputs[0]), machine.pool, layers[index]));
    }
    machine.report("Weighing layers", static_cast<int64_t>(index) + 1, std::ssize(graph.nodes));
  }
  if (layers.empty()) return {};
  passes::simplify(probed);

  constexpr double kWork = 4e10;
  const int64_t runs = std::clamp<int64_t>(std::llround(kWork / work_of(graph)), 64, 512);
  const std::vector<Batch> probes = Runner(probed, in_floats).run(runs, [&](int64_t run) {
    std::mt19937 random(run);
    std::vector<Tensor> inputs = samples.at(run * samples.count() / runs);
    for (const auto& [id, sink] : sinks)
      inputs.push_back(random_seed(graph.type(id), sink, random));
    return inputs;
  });
  std::span<const Batch> next = probes;
  for (auto& [index, layer] : layers) {
    const Node& node = graph.nodes[index];
    layer.harms = harms_from(next.first(3), Taps(graph, node).rows);
    next = next.subspan(3);
    doubt_idle_channels(layer, graph.values[node.inputs[1]].constant(),
                        std::min(runs, samples.count()));
  }
  std::erase_if(layers, [](const auto& layer) {
    const std::vector<double>& harms = layer.second.harms;
    return !std::isnormal(std::accumulate(harms.begin(), harms.end(), 0.0));
  });
  return layers;
}

}  // namespace tg::quant
