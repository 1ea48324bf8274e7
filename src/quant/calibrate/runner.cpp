#include "quant/calibrate/runner.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "graph/ops/convert.hpp"
#include "graph/state.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "quant/calibrate/playback.hpp"

namespace tg::quant {
namespace {

/// Each executor packs its own weights. Past this in all, the threads share one.
constexpr int64_t kMostPackedBytes = int64_t{512} << 20;

/// An LSTM over whole sequences also sees the state that so many of them leave.
constexpr int64_t kStreamLength = 32;

bool runs_in_order(const Graph& graph, const Samples& samples) {
  return samples.are_steps() && has_state(graph);
}

/// Executors of one graph for a pool's workers.
class Executors {
 public:
  Executors(Graph graph, const Machine& machine, cpu::Fusion plan)
      : graph_(std::move(graph)),
        pool_(machine.pool),
        provider_(sim::steps_for(machine.arithmetic)),
        plan_(plan),
        workers_(pool_.size()) {}

  const Graph& graph() const { return graph_; }
  cpu::Executor& only_executor() { return executor(0, pool_); }

  void for_each(int64_t count, const std::function<void(int64_t, cpu::Executor&)>& body) {
    int64_t bytes = 0;
    for (const Value& value : graph_.values) bytes += value.is_constant() ? value.type.bytes() : 0;
    if (bytes * pool_.size() > kMostPackedBytes) {
      for (int64_t index = 0; index < count; ++index) body(index, executor(0, pool_));
      return;
    }
    pool_.parallel_for(count, [&](int64_t index, int worker) {
      body(index, executor(worker, workers_[worker].alone));
    });
  }

 private:
  struct Worker {
    ThreadPool alone{1};
    std::optional<cpu::Executor> executor;
  };

  cpu::Executor& executor(int worker, ThreadPool& pool) {
    std::optional<cpu::Executor>& own = workers_[worker].executor;
    return own ? *own : own.emplace(graph_, pool, provider_, plan_);
  }

  Graph graph_;
  ThreadPool& pool_;
  cpu::StepProvider provider_;
  cpu::Fusion plan_;
  std::vector<Worker> workers_;
};

/// The executor stores a float16 value only where a Convert reads it.
Graph with_halves_stored(Graph graph) {
  for (const Node& node : std::exchange(graph.nodes, {})) {
    graph.nodes.push_back(node);
    if (node.outputs.size() != 1 || node.inputs.empty() || node.as<ops::Convert>() ||
        graph.type(node.outputs[0]).dtype != DType::F16) {
      continue;
    }
    const ValueId unrounded = graph.add_value(node.layer(), graph.type(node.outputs[0]));
    graph.nodes.back().outputs = {unrounded};
    graph.nodes.push_back(
        {std::make_shared<ops::Convert>(), {unrounded}, node.outputs, node.sources});
  }
  return graph;
}

/// The entry that a sample's noise is added to.
std::vector<Noise>& noises_at(const Graph& model, const Samples& samples, int64_t sample,
                              NoiseByTimestep& noises) {
  const std::optional<size_t> input = timestep_input(model);
  const double timestep = input ? samples.at(sample)[*input].reals()[0] : 0;
  return noises.try_emplace(std::isnan(timestep) ? 0 : timestep, model.outputs.size())
      .first->second;
}

}  // namespace

Noise Noise::of(const Tensor& wanted, const Tensor& found, Range limits) {
  const Reals a(wanted);
  const Reals b(found);
  Noise noise;
  for (size_t i = 0; i < a.size(); ++i) {
    const double number = limits.clamp(a[i]);
    if (!(std::abs(number) < kHuge)) continue;
    const double other = a.size() == b.size() ? limits.clamp(b[i]) : 0;
    const double error = std::isfinite(other) ? number - other : kHuge;
    noise.signal += number * number;
    noise.error += error * error;
  }
  return {noise.signal, noise.error, noise.error * noise.error, 1};
}

void Noise::operator+=(const Noise& other) {
  signal += other.signal;
  error += other.error;
  squared_errors += other.squared_errors;
  tensors += other.tensors;
}

double Noise::doubt() const {
  const double scatter =
      squared_errors - error * error / static_cast<double>(std::max<int64_t>(tensors, 1));
  return Noise{signal, std::sqrt(std::max(scatter, 0.0))}.ratio();
}

Noise Noise::of(const Batch& wanted, const Batch& found, ThreadPool& pool, Range limits) {
  std::vector<Noise> parts(wanted.size());
  pool.parallel_for(std::ssize(parts),
                    [&](int64_t i, int) { parts[i] = of(wanted[i], found[i], limits); });
  Noise all;
  for (const Noise& part : parts) all += part;
  return all;
}

double decibels(double ratio) { return -10 * std::log10(std::clamp(ratio, 1e-20, 1e20)); }

void watch(const Graph& graph, const Samples& samples, const Machine& machine,
           const std::string& step,
           const std::function<void(int lane, ValueId, const Tensor&)>& see) {
  const auto observer = [&](int64_t index) -> cpu::Observer {
    return [&see, index](ValueId id, const Tensor& tensor) {
      if (is_float(tensor.type.dtype)) see(static_cast<int>(index % kLanes), id, tensor);
    };
  };
  Executors executors(graph, machine, cpu::Fusion::Off);
  if (runs_in_order(graph, samples)) {
    Playback playback(executors.only_executor(), samples);
    for (int64_t index = 0; index < samples.count(); ++index) {
      playback.run(index, observer(index));
      machine.report(step, index + 1, samples.count());
    }
    return;
  }
  for (int64_t first = 0; first < samples.count(); first += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, samples.count() - first);
    executors.for_each(count, [&](int64_t lane, cpu::Executor& executor) {
      executor.run(samples.at(first + lane), observer(lane));
    });
    machine.report(step, first + count, samples.count());
  }
  if (!has_state(graph)) return;
  cpu::Executor& executor = executors.only_executor();
  for (int64_t index = 0; index < samples.count(); ++index) {
    executor.keep_state(index % kStreamLength != 0);
    executor.run(samples.at(index), observer(index));
    machine.report(step, index + 1, samples.count());
  }
}

struct Runner::State : Executors {
  using Executors::Executors;
};

Runner::Runner(Graph graph, const Machine& machine)
    : state_(std::make_unique<State>(with_halves_stored(std::move(graph)), machine,
                                     cpu::Fusion::On)) {}

Runner::~Runner() = default;

std::vector<Batch> Runner::run(int64_t count, const Feed& feed) {
  std::vector<Batch> results(state_->graph().outputs.size(), Batch(count));
  state_->for_each(count, [&](int64_t sample, cpu::Executor& executor) {
    std::vector<Tensor> outputs = executor.run(feed(sample));
    for (size_t i = 0; i < outputs.size(); ++i) results[i][sample] = std::move(outputs[i]);
  });
  return results;
}

std::vector<Batch> Runner::run(const Samples& samples) {
  if (!runs_in_order(state_->graph(), samples))
    return run(samples.count(), [&](int64_t sample) { return samples.at(sample); });
  std::vector<Batch> results(state_->graph().outputs.size());
  Playback playback(state_->only_executor(), samples);
  for (int64_t sample = 0; sample < samples.count(); ++sample) {
    std::vector<Tensor> outputs = playback.run(sample);
    for (size_t i = 0; i < outputs.size(); ++i) results[i].push_back(std::move(outputs[i]));
  }
  return results;
}

std::optional<size_t> timestep_input(const Graph& graph) {
  if (graph.outputs.empty() || has_state(graph)) return std::nullopt;
  const TensorType& result = graph.type(graph.outputs[0]);
  const std::vector<TensorType> inputs = graph.types(graph.inputs);
  const auto is_number = [&](const TensorType& type) {
    return type.rank() <= 1 &&
           (type.elements() == 1 || (type.elements() > 1 && type.shape[0] == result.shape[0]));
  };
  if (result.rank() < 2 || std::ranges::count(inputs, result.shape, &TensorType::shape) == 0 ||
      std::ranges::count_if(inputs, is_number) != 1)
    return std::nullopt;
  return std::ranges::find_if(inputs, is_number) - inputs.begin();
}

std::vector<Noise> at_worst_timestep(const NoiseByTimestep& noises) {
  std::vector<Noise> worst = noises.begin()->second;
  for (const auto& [timestep, outputs] : noises) {
    for (size_t i = 0; i < worst.size(); ++i) {
      if (outputs[i].ratio() > worst[i].ratio()) worst[i] = outputs[i];
    }
  }
  return worst;
}

NoiseByTimestep compare_timesteps(const Graph& wanted, cpu::Executor& found, const Samples& samples,
                                  const Machine& machine, const Judge& judge) {
  cpu::Executor model(wanted, machine.pool);
  Playback first_model(model, samples);
  Playback second_model(found, samples);
  NoiseByTimestep noises;
  for (int64_t sample = 0; sample < samples.count(); ++sample) {
    const std::vector<Tensor> a = first_model.run(sample);
    const std::vector<Tensor> b = second_model.run(sample);
    std::vector<Noise>& own = noises_at(wanted, samples, sample, noises);
    for (size_t i = 0; i < own.size(); ++i) own[i] += Noise::of(a[i], b[i]);
    if (judge) judge(sample, b);
    machine.report("Comparing", sample + 1, samples.count());
  }
  return noises;
}

NoiseByTimestep compare_timesteps(const Graph& wanted, const Graph& found, const Samples& samples,
                                  const Machine& machine, const Judge& judge) {
  if (runs_in_order(wanted, samples)) {
    Executors second(with_halves_stored(found), machine, cpu::Fusion::On);
    return compare_timesteps(with_halves_stored(wanted), second.only_executor(), samples, machine,
                             judge);
  }
  Runner first_model(wanted, {machine.pool});
  Runner second_model(found, machine);
  NoiseByTimestep noises;
  for (int64_t first = 0; first < samples.count(); first += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, samples.count() - first);
    const auto feed = [&](int64_t lane) { return samples.at(first + lane); };
    const std::vector<Batch> a = first_model.run(count, feed);
    const std::vector<Batch> b = second_model.run(count, feed);
    std::vector<Noise> each(count * a.size());
    machine.pool.parallel_for(std::ssize(each), [&](int64_t i, int) {
      each[i] = Noise::of(a[i / count][i % count], b[i / count][i % count]);
    });
    for (int64_t lane = 0; lane < count; ++lane) {
      std::vector<Noise>& own = noises_at(wanted, samples, first + lane, noises);
      for (size_t i = 0; i < own.size(); ++i) own[i] += each[i * count + lane];
    }
    for (int64_t lane = 0; judge && lane < count; ++lane) {
      std::vector<Tensor> outputs;
      for (const Batch& output : b) outputs.push_back(output[lane]);
      judge(first + lane, outputs);
    }
    machine.report("Comparing", first + count, samples.count());
  }
  return noises;
}

double worst_decibels(const std::vector<Noise>& outputs) {
  double worst = 0;
  for (const Noise& noise : outputs) worst = std::max(worst, noise.ratio());
  return decibels(worst);
}

Samples spread(const Samples& samples, int64_t count) {
  std::vector<int64_t> indices(std::min(count, samples.count()));
  for (int64_t i = 0; i < std::ssize(indices); ++i)
    indices[i] = i * samples.count() / std::ssize(indices);
  return samples.subset(indices);
}

std::vector<int64_t> units_of(const Samples& samples, int64_t least) {
  std::vector<int64_t> units(samples.count());
  for (int64_t i = 1; i < samples.count(); ++i)
    units[i] = units[i - 1] + (samples.first_row(i) != samples.first_row(i - 1));
  if (units.back() + 1 < least) std::iota(units.begin(), units.end(), 0);
  return units;
}

}  // namespace tg::quant
