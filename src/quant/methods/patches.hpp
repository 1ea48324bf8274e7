#pragma once

#include "graph/taps.hpp"
#include "quant/calibrate/runner.hpp"
#include "quant/methods/matrix.hpp"

namespace tg::quant {

/// Some rows of a layer's patches, spread over all samples.
class Patches {
 public:
  /// `taps` must outlive this.
  Patches(const Taps& taps, int64_t samples);

  int64_t rows() const { return std::ssize(samples_); }

  /// The real numbers that weights `indices` of a group's filters meet.
  Matrix gather(const Batch& batch, int64_t group, std::span<const int64_t> indices,
                ThreadPool& pool) const;

 private:
  template <class T>
  Matrix gather_as(const Batch& batch, int64_t group, std::span<const int64_t> indices,
                   ThreadPool& pool) const;

  const Taps& taps_;
  std::vector<int64_t> samples_;  ///< By row.
  std::vector<int64_t> offsets_;  ///< By row, then tap.
};

/// The indices into a filter of the weights that are solved together. A block has all taps of some
/// input channels, since neighbouring pixels are the most alike.
std::vector<std::vector<int64_t>> blocks_of(const Taps& taps);

/// Calls `work` for each group of a layer, with the threads that it may use.
void for_each_group(const Taps& taps, ThreadPool& pool,
                    const std::function<void(int64_t group, ThreadPool&)>& work);

}  // namespace tg::quant
