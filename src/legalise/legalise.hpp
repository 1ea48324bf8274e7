#pragma once

#include "graph/alone.hpp"
#include "passes/driver.hpp"
#include "target/target.hpp"

namespace tg::legalise {

/// A rewrite of an operator into other operators.
struct Rule {
  const char* subject;
  const char* how;
  /// Whether it keeps the function: bit for bit on integers, and but for rounding on floats.
  bool is_exact;
  /// Whether it is worth applying only if the NPU takes all of the result as it is.
  bool must_fit;
  std::optional<passes::Patch> (*rewrite)(const passes::View&, const Node&, const Limits&);
};

/// In the order in which they are tried.
std::span<const Rule> rules();

struct Applied {
  std::string layer;
  const Rule* rule;
};

/// Applies rules to the nodes that `npu` would not take, now or, if they are float, once they are
/// quantised. So it comes before quantising, and the tensors that it makes get calibrated.
std::vector<Applied> legalise(Graph& graph, const Npu& npu, bool may_approximate,
                              const passes::DriverOptions& options = {});

using tg::ValueOf;

/// What a device that is no Npu asks of legalisation.
struct Demands {
  std::function<bool(const Node&, const ValueOf&)> takes;
  /// For a node that it does not take.
  std::function<Limits(const passes::View&, const Node&)> limits;
  /// Tried before rules().
  std::span<const Rule> own_rules;
};
std::vector<Applied> legalise(Graph& graph, const Demands& demands, bool may_approximate,
                              const passes::DriverOptions& options = {});

}  // namespace tg::legalise
