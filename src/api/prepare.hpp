#pragma once

#include <map>

#include "base/thread_pool.hpp"
#include "formats/samples/samples.hpp"
#include "legalise/legalise.hpp"

namespace tg::api {

/// Seeded values for each port: uniform over a narrow integer type, from 0 to 1 for floats, and 0
/// for wide integers, which are usually indices.
std::vector<Tensor> random_inputs(const Graph& graph);

/// The steps that bring a model's graph to a target, and what the user should know of them.
class Preparation {
 public:
  /// Errors are measured on the first of `samples`, or without any on random inputs.
  Preparation(Graph& graph, const Samples* samples, ThreadPool& pool)
      : graph_(graph), samples_(samples), pool_(pool) {}

  void legalise(const Npu& npu, bool may_approximate, const passes::DriverOptions& options);
  void legalise(const legalise::Demands& demands, bool may_approximate,
                const passes::DriverOptions& options);
  /// Makes a QDQ model an integer one, and leaves any other as it is.
  void quantise_as_stated(bool with_branches);

  /// By layer: how it was rewritten.
  std::map<std::string, std::vector<std::string>> rewrites;
  std::vector<std::string> warnings;

 private:
  template <class Device>
  void legalise_for(const Device& device, bool may_approximate,
                    const passes::DriverOptions& options);
  void warn_of_change(const Graph& before, const std::string& cause);

  Graph& graph_;
  const Samples* samples_;
  ThreadPool& pool_;
};

}  // namespace tg::api
