#include "quant/methods/patches.hpp"

#include <random>

#include "base/math.hpp"

namespace tg::quant {
namespace {

constexpr int64_t kLargestBlock = 1024;
constexpr double kWorkPerLayer = 3e10;
constexpr int64_t kMostResults = 48 << 20;

}  // namespace

Patches::Patches(const Taps& taps, int64_t samples) : taps_(taps) {
  constexpr int64_t kWorkToGather = 400;
  const int64_t work_per_row =
      taps.filter_size() *
      (taps.groups * (std::min(taps.filter_size(), kLargestBlock) + kWorkToGather) +
       3 * taps.channels);
  const auto affordable = static_cast<int64_t>(kWorkPerLayer / static_cast<double>(work_per_row));
  const int64_t all = taps.rows * samples;
  const int64_t count =
      std::min({all, std::clamp<int64_t>(affordable, 8192, 32768),
                std::max<int64_t>(kMostResults / std::max(taps.channels, taps.taps), 16)});
  std::mt19937 random(0);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * all / count;
    const int64_t row = first + static_cast<int64_t>(random()) % ((i + 1) * all / count - first);
    samples_.push_back(row / taps.rows);
    for (int64_t tap = 0; tap < taps.taps; ++tap)
      offsets_.push_back(taps.offset(row % taps.rows, tap));
  }
}

template <class T>
Matrix Patches::gather_as(const Batch& batch, int64_t group, std::span<const int64_t> indices,
                          ThreadPool& pool) const {
  constexpr int64_t kRowsPerTask = 512;
  const std::optional<Quantisation>& quant = batch[0].type.quant;
  const float scale = quant ? quant->scale() : 1;
  const auto zero = static_cast<float>(quant ? quant->zero_point() : 0);
  std::vector<std::pair<int64_t, int64_t>> places;
  for (const int64_t index : indices)
    places.emplace_back(index / taps_.depth, group * taps_.depth + index % taps_.depth);
  Matrix result(rows(), std::ssize(indices));
  pool.parallel_for(ceil_div(rows(), kRowsPerTask), [&](int64_t task, int) {
    for (int64_t row = task * kRowsPerTask; row < std::min((task + 1) * kRowsPerTask, rows());
         ++row) {
      const T* input = batch[samples_[row]].as<T>().data();
      const int64_t* offsets = &offsets_[row * taps_.taps];
      float* next = result[row];
      for (const auto& [tap, channel] : places) {
        *next++ = offsets[tap] == Taps::kPadding
                      ? 0
                      : (static_cast<float>(input[offsets[tap] + channel]) - zero) * scale;
      }
    }
  });
  return result;
}

Matrix Patches::gather(const Batch& batch, int64_t group, std::span<const int64_t> indices,
                       ThreadPool& pool) const {
  switch (batch[0].type.dtype) {
    case DType::I8:
      return gather_as<int8_t>(batch, group, indices, pool);
    case DType::U8:
      return gather_as<uint8_t>(batch, group, indices, pool);
    case DType::I16:
      return gather_as<int16_t>(batch, group, indices, pool);
    default:
      return gather_as<float>(batch, group, indices, pool);
  }
}

std::vector<std::vector<int64_t>> blocks_of(const Taps& taps) {
  const int64_t size = taps.filter_size();
  std::vector<std::vector<int64_t>> blocks(ceil_div(size, kLargestBlock));
  for (int64_t i = 0; i < size; ++i)
    blocks[i * std::ssize(blocks) / size].push_back(i % taps.taps * taps.depth + i / taps.taps);
  return blocks;
}

void for_each_group(const Taps& taps, ThreadPool& pool,
                    const std::function<void(int64_t group, ThreadPool&)>& work) {
  if (taps.groups == 1) return work(0, pool);
  pool.parallel_for(taps.groups, [&](int64_t group, int) {
    ThreadPool alone(1);
    work(group, alone);
  });
}

}  // namespace tg::quant
