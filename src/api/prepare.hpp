#pragma once

#include <map>

#include "data/samples/samples.hpp"
#include "legalise/legalise.hpp"

namespace tg::api {

/// Seeded values for each port: uniform over a narrow integer type, from 0 to 1 for floats, and 0
/// for wide integers, which are usually indices.
std::vector<Tensor> random_inputs(const Graph& graph);

/// Adds a rule's sentence to those of a layer, once.
void add_rewrite(std::vector<std::string>& known, const legalise::Rule& rule);

/// The steps that bring a model's graph to a target, and what the user should know of them.
class Preparation {
 public:
  explicit Preparation(Graph& graph) : graph_(graph) {}

  void legalise(const Npu& npu, bool may_approximate, const passes::DriverOptions& options);
  void legalise(const legalise::Demands& demands, bool may_approximate,
                const passes::DriverOptions& options);
  /// Makes a QDQ model an integer one, and leaves any other as it is. Branches and 16-bit models
  /// are converted only for an NPU that we compile for.
  void quantise_as_stated(bool is_for_npu);

  /// By layer: how it was rewritten.
  std::map<std::string, std::vector<std::string>> rewrites;
  /// What may have changed the results, such as "approximating float GELU".
  std::vector<std::string> changes;

 private:
  template <class Device>
  void legalise_for(const Device& device, bool may_approximate,
                    const passes::DriverOptions& options);

  Graph& graph_;
};

}  // namespace tg::api
