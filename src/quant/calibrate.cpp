#include "quant/calibrate.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cpu/executor.hpp"

namespace tg::quant {
namespace {

/// Between two reports of progress, each thread runs this many samples.
constexpr int64_t kSamplesPerRound = 8;

void require_finite(const Graph& graph, const Samples& samples) {
  for (int64_t index = 0; index < samples.count(); ++index) {
    const std::vector<Tensor> inputs = samples.at(index);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_float(inputs[i].type.dtype)) continue;
      for (const double number : inputs[i].doubles()) {
        if (std::isfinite(number)) continue;
        bad_input("the calibration sample at index {} holds {} in input {}; remove or repair it",
                  index, number, quote(graph.values[graph.inputs[i]].name));
      }
    }
  }
}

/// Runs whole samples on one thread.
class Worker {
 public:
  explicit Worker(const Graph& graph)
      : executor_(graph, pool_, {}, cpu::Plan::NodeByNode), ranges_(graph.values.size()) {}

  void observe(Tensors inputs) {
    executor_.run(inputs, [&](ValueId id, const Tensor& tensor) {
      if (is_float(tensor.type.dtype)) ranges_[id].include(Range::of(tensor));
    });
  }

  const Ranges& ranges() const { return ranges_; }

 private:
  ThreadPool pool_{1};
  cpu::Executor executor_;
  Ranges ranges_;
};

}  // namespace

Range Range::of(const Tensor& tensor) {
  Range range;
  for (const float number : tensor.reals()) {
    if (std::isfinite(number)) range.include({number, number});
  }
  return range;
}

Ranges calibrate(const Graph& graph, const Samples& samples, ThreadPool& pool,
                 const Progress& progress) {
  require_finite(graph, samples);
  std::vector<std::unique_ptr<Worker>> workers(pool.size());
  const int64_t round = kSamplesPerRound * pool.size();
  for (int64_t first = 0; first < samples.count(); first += round) {
    const int64_t count = std::min(round, samples.count() - first);
    pool.parallel_for(count, [&](int64_t index, int worker) {
      if (!workers[worker]) workers[worker] = std::make_unique<Worker>(graph);
      workers[worker]->observe(samples.at(first + index));
    });
    if (progress) progress(first + count, samples.count());
  }
  Ranges ranges(graph.values.size());
  for (const std::unique_ptr<Worker>& worker : workers) {
    if (!worker) continue;
    for (size_t id = 0; id < ranges.size(); ++id) ranges[id].include(worker->ranges()[id]);
  }
  return ranges;
}

}  // namespace tg::quant
