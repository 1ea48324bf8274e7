#pragma once

#include <functional>
#include <map>

#include "base/thread_pool.hpp"
#include "cpu/executor.hpp"
#include "data/samples/samples.hpp"
#include "quant/calibrate/range.hpp"
#include "target/numbers.hpp"

// Runs graphs on many samples, and compares what comes out.
namespace tg::quant {

/// Where graphs run while they are quantised.
struct Machine {
  ThreadPool& pool;
  /// The arithmetic of integer layers.
  Arithmetic arithmetic;
  /// Called on the caller's thread, if it is set.
  std::function<void(const std::string& step, int64_t done, int64_t total)> progress;
  /// The result is for a stock runtime's own kernels, which lack some integer forms that NPUs have.
  bool has_stock_kernels = false;

  void report(const std::string& step, int64_t done, int64_t total) const {
    if (progress) progress(step, done, total);
  }
};

/// One value on each of several samples.
using Batch = std::vector<Tensor>;

/// The energy of some wanted numbers, and that of the error in the numbers that were found.
struct Noise {
  double signal = 0;
  double error = 0;
  double squared_errors = 0;  ///< The sum of the squares of each tensor's error.
  int64_t tensors = 0;

  /// Of numbers that are first brought within `limits`. It leaves out what is then huge or NaN in
  /// `wanted`. A tensor of another size is all error, and what is not finite in `found` is a
  /// huge one.
  static Noise of(const Tensor& wanted, const Tensor& found, Range limits = Range::everything());
  static Noise of(const Batch& wanted, const Batch& found, ThreadPool& pool,
                  Range limits = Range::everything());
  void operator+=(const Noise& other);
  double ratio() const { return error / std::max(signal, 1e-30); }
  /// The standard error of ratio(), if each tensor is one sample.
  double doubt() const;
};

/// The SQNR of a Noise::ratio(), within +-200 dB.
double decibels(double ratio);

/// Samples are watched in this many lanes. A lane sees its samples in order and on one thread at a
/// time, so that what it adds up does not depend on the number of threads.
inline constexpr int kLanes = 16;

/// Shows each float value on each sample to `see`. Unless the samples are steps, a graph with state
/// sees each twice: from its initial state, and from the state that the samples before it left.
void watch(const Graph& graph, const Samples& samples, const Machine& machine,
           const std::string& step,
           const std::function<void(int lane, ValueId, const Tensor&)>& see);

/// Runs one graph again and again, with the samples spread over the pool. Unlike the CPU back end
/// it rounds every float16 result, as an NPU would.
class Runner {
 public:
  using Feed = std::function<std::vector<Tensor>(int64_t sample)>;

  Runner(Graph graph, const Machine& machine);
  ~Runner();

  /// By output.
  std::vector<Batch> run(int64_t count, const Feed& feed);
  /// Steps start from the state that their sequence gives them.
  std::vector<Batch> run(const Samples& samples);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Sees the outputs for one sample.
using Judge = std::function<void(int64_t sample, const std::vector<Tensor>& outputs)>;

/// The input that tells a denoiser its timestep. Such a model has no state, gives a tensor with the
/// shape of an input, and has exactly one input that is a single number for each item of its batch.
std::optional<size_t> timestep_input(const Graph& graph);

/// By timestep, and then by output. A model without timesteps has only the entry 0.
using NoiseByTimestep = std::map<double, std::vector<Noise>>;

/// How far `found` is from `wanted` on all samples. `judge` is shown the outputs of `found`.
NoiseByTimestep compare_timesteps(const Graph& wanted, const Graph& found, const Samples& samples,
                                  const Machine& machine, const Judge& judge = {});
NoiseByTimestep compare_timesteps(const Graph& wanted, cpu::Executor& found, const Samples& samples,
                                  const Machine& machine, const Judge& judge = {});

/// Each output's noise at the timestep where it is worst. A pooled figure would hide the last steps
/// of a diffusion model, which must tell faint noise from the picture.
std::vector<Noise> at_worst_timestep(const NoiseByTimestep& noises);

template <class Found>
std::vector<Noise> compare(const Graph& wanted, Found&& found, const Samples& samples,
                           const Machine& machine, const Judge& judge = {}) {
  return at_worst_timestep(
      compare_timesteps(wanted, std::forward<Found>(found), samples, machine, judge));
}

/// The SQNR of the worst.
double worst_decibels(const std::vector<Noise>& outputs);

/// At most `count` of the samples, spread evenly.
Samples spread(const Samples& samples, int64_t count);

/// For each sample, the number of the unit with which it is held out. Neighbouring steps are alike,
/// so units are whole sequences if there are at least `least` of those, and else single samples.
std::vector<int64_t> units_of(const Samples& samples, int64_t least);

}  // namespace tg::quant
