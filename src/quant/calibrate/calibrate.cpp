#include "quant/calibrate/calibrate.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::quant {
namespace {

constexpr int64_t kMostChannels = 1 << 14;
/// A row of scores that are all below this is wholly masked, and nothing uses its softmax.
constexpr float kMasked = -1000;

/// Until the end of observe(), means are sums.
void take_in(Observed& seen, const Tensor& tensor, bool feeds_softmax) {
  const Reals numbers(tensor);
  if (numbers.empty()) return;
  const int64_t row = tensor.type.shape.empty() ? 1 : tensor.type.shape.back();
  if (seen.channels.empty()) seen.channels.resize(row <= kMostChannels ? row : 1);
  // A Trim's last axis differs from sample to sample.
  const int64_t channels = std::ssize(seen.channels) == row ? row : 1;
  seen.rows += std::ssize(numbers) / channels;
  for (int64_t start = 0; start < std::ssize(numbers); start += channels) {
    for (int64_t i = 0; i < channels; ++i) {
      const float number = numbers[start + i];
      if (std::abs(number) < kHuge) [[likely]] {
        Channel& channel = seen.channels[i];
        channel.range.include({number, number});
        channel.mean += number;
        channel.mean_square += double{number} * number;
      } else if (!std::isnan(number)) {
        seen.huge.include({number, number});
      }
    }
  }
  for (int64_t start = 0; feeds_softmax && start < std::ssize(numbers); start += row) {
    const float peak = std::ranges::max(numbers.subspan(start, row));
    if (peak > kMasked) seen.least_peak = std::min(seen.least_peak, peak);
  }
}

void merge(Observed& all, const Observed& part) {
  all.channels.resize(std::max(all.channels.size(), part.channels.size()));
  for (size_t i = 0; i < part.channels.size(); ++i) {
    all.channels[i].range.include(part.channels[i].range);
    all.channels[i].mean += part.channels[i].mean;
    all.channels[i].mean_square += part.channels[i].mean_square;
  }
  all.rows += part.rows;
  all.huge.include(part.huge);
  all.least_peak = std::min(all.least_peak, part.least_peak);
}

}  // namespace

Range Observed::range() const {
  Range all;
  for (const Channel& channel : channels) all.include(channel.range);
  return all;
}

Range Observed::extent() const {
  Range all = range();
  all.include(huge);
  return all;
}

void require_finite(const Graph& graph, const Samples& samples) {
  for (int64_t index = 0; index < samples.count(); ++index) {
    const std::vector<Tensor> inputs = samples.at(index);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_float(inputs[i].type.dtype)) continue;
      for (const float number : Reals(inputs[i])) {
        if (std::isfinite(number)) continue;
        bad_input("{} holds {} in input {}; remove or repair it", samples.name(index), number,
                  quote(graph.values[graph.inputs[i]].name));
      }
    }
  }
}

Statistics observe(const Graph& graph, const Samples& samples, const Machine& machine) {
  std::vector<bool> feeds_softmax(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.as<ops::Softmax>()) feeds_softmax[node.inputs[0]] = true;
  }
  std::vector<Statistics> by_lane(kLanes, Statistics(graph.values.size()));
  watch(graph, samples, machine, "Calibrating", [&](int lane, ValueId id, const Tensor& tensor) {
    take_in(by_lane[lane][id], tensor, feeds_softmax[id]);
  });
  Statistics all(graph.values.size());
  for (size_t id = 0; id < all.size(); ++id) {
    for (const Statistics& lane : by_lane) merge(all[id], lane[id]);
    for (Channel& channel : all[id].channels) {
      channel.mean /= static_cast<double>(all[id].rows);
      channel.mean_square /= static_cast<double>(all[id].rows);
    }
  }
  return all;
}

Ranges calibrate(const Graph& graph, const Samples& samples, ThreadPool& pool) {
  require_finite(graph, samples);
  Ranges ranges;
  for (const Observed& seen : observe(graph, samples, {pool})) ranges.push_back(seen.range());
  return ranges;
}

}  // namespace tg::quant
