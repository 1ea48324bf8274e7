#pragma once

#include "quant/budget/budget.hpp"
#include "quant/compress/dropping.hpp"

// Shares out an error at the outputs over a model's weights, for the least bits and cycles. One
// exchange rate between harm and cost decides every step, every rounding, and which channels and
// weights go (reverse water-filling).
namespace tg::quant {

class Compressor {
 public:
  /// Studies the engine's float graph on its samples, once for all compressions.
  Compressor(Engine engine, const CostModel& costs);

  /// Whether any layer can be compressed.
  bool has_work() const { return !layers_.empty(); }
  /// The engine whose builds are compressed so.
  Engine engine_for(const Compression& compression) const;

 private:
  class Allocation;

  void find_sparse_forms(const CostModel& costs);

  /// A layer whose cycles fall if it is 2:4 sparse.
  struct SparseForm {
    std::vector<bool> is_pruned;
    double cycles;
  };

  Engine engine_;
  std::map<size_t, Sensitivity> layers_;
  std::vector<DropOrder> orders_;
  std::vector<double> cycles_;  ///< By node of the float graph, without fetching its weights.
  std::map<size_t, SparseForm> sparse_forms_;
  double cycles_per_bit_;
};

}  // namespace tg::quant
