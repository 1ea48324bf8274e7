#include "quant/methods/system.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tg::quant {

std::optional<System> System::of(const Matrix& x, std::span<const int64_t> block, const Taps& taps,
                                 bool centres, const std::vector<bool>& dropped,
                                 const Matrix* errors, ThreadPool& pool) {
  const int64_t size = x.columns;
  const std::vector<double> means = centres ? x.column_means() : std::vector<double>(size);
  Matrix across = x.transposed();
  std::vector<float> energies(size);
  for (int64_t i = 0; i < size; ++i) {
    for (float& number : std::span(across[i], x.rows)) number -= static_cast<float>(means[i]);
    energies[i] = ops::dot<float>(across[i], across[i], x.rows);
  }
  const double mean_energy =
      std::accumulate(energies.begin(), energies.end(), 0.0) / static_cast<double>(size);
  if (!std::isnormal(static_cast<float>(mean_energy))) return std::nullopt;
  const Matrix moments = product(across, across.transposed(), pool);
  const Matrix pulls = errors ? product(across, *errors, pool) : Matrix(size, 0);

  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) {
    return std::pair(!dropped.empty() && dropped[block[i] % taps.depth], energies[i]);
  });
  // With few rows for its weights, a fit would follow the samples' accidents.
  const auto rows = static_cast<double>(x.rows);
  const double ridge = 0.005 + static_cast<double>(taps.filter_size()) / rows;
  System system{.lower = Matrix(size, size),
                .pulls = Matrix(size, pulls.columns),
                .variance_per_moment = static_cast<float>(1 / (rows * (1 + ridge)))};
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < size; ++j) system.lower[i][j] = moments[order[i]][order[j]];
    system.lower[i][i] += static_cast<float>(mean_energy * ridge);
    std::copy_n(pulls[order[i]], pulls.columns, system.pulls[i]);
    system.indices.push_back(block[order[i]]);
    system.means.push_back(static_cast<float>(means[order[i]]));
  }
  system.lower = cholesky(system.lower);
  return system;
}

}  // namespace tg::quant
