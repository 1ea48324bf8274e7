#include "kernels/peak.hpp"

#include <algorithm>
#include <chrono>
#include <vector>

#include "base/aligned_bytes.hpp"

namespace tg::kernels {
namespace {

double words_per_second(const DenseKernel& kernel) {
  constexpr int64_t kWords = 64;
  constexpr int64_t kPixels = 96;
  constexpr int kCalls = 16;
  const int64_t channels = int64_t{kernel.lanes} * kernel.panel_vectors;
  const AlignedBytes zeros(kWords * channels * kWord);
  const AlignedBytes output(channels * kWord);
  const std::vector<int64_t> windows(kPixels);
  const Run run{0, kWords};
  const DenseJob job{zeros.data(), windows.data(), kPixels,  &run,          1,
                     zeros.data(), zeros.data(),   channels, output.data(), 0};
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  for (const auto end = Clock::now() + std::chrono::milliseconds(10);;) {
    const auto start = Clock::now();
    for (int call = 0; call < kCalls; ++call) kernel.run(job);
    best = std::min(best, Clock::now() - start);
    if (start > end) break;
  }
  return static_cast<double>(kCalls * kPixels * kWords * channels) /
         std::chrono::duration<double>(best).count();
}

}  // namespace

Peaks measure_peaks(const KernelTable& table) {
  const DotKernels& dots = table.integers.bytes ? *table.integers.bytes : table.integers.words;
  return {words_per_second(table.floats.dense), dots.elements * words_per_second(dots.dense)};
}

}  // namespace tg::kernels
