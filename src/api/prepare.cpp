#include "api/prepare.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "api/qdq16.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "quant/branches.hpp"
#include "quant/quantise.hpp"

namespace tg::api {

std::vector<Tensor> random_inputs(const Graph& graph) {
  std::mt19937 random(0);
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    const Value& port = graph.values[id];
    const Tensor& tensor = inputs.emplace_back(Tensor::zeros(port.type));
    const DType dtype = port.type.dtype;
    if (port.required) {
      *tensor.storage = *port.required;
    } else if (is_float(dtype)) {
      std::vector<double> values(port.type.elements());
      for (double& value : values) value = static_cast<double>(random()) / std::mt19937::max();
      tensor.set_doubles(values);
    } else if (byte_width(dtype) <= 2) {
      const unsigned mask = dtype == DType::Bool ? 1 : 0xFF;
      for (uint8_t& byte : *tensor.storage) byte = static_cast<uint8_t>(random() & mask);
    }
  }
  return inputs;
}

void add_rewrite(std::vector<std::string>& known, const legalise::Rule& rule) {
  const std::string how = fmt::format("{} ({})", rule.how, rule.is_exact ? "exact" : "approximate");
  if (std::ranges::count(known, how) == 0) known.push_back(how);
}

template <class Device>
void Preparation::legalise_for(const Device& device, bool may_approximate,
                               const passes::DriverOptions& options) {
  std::set<std::string> approximations;
  for (const auto& [layer, rule] : legalise::legalise(graph_, device, may_approximate, options)) {
    add_rewrite(rewrites[layer], *rule);
    if (!rule->is_exact) approximations.insert(rule->subject);
  }
  if (approximations.empty()) return;
  changes.push_back("approximating " +
                    join(std::vector(approximations.begin(), approximations.end()), " and "));
}

void Preparation::legalise(const Npu& npu, bool may_approximate,
                           const passes::DriverOptions& options) {
  legalise_for(npu, may_approximate, options);
}

void Preparation::legalise(const legalise::Demands& demands, bool may_approximate,
                           const passes::DriverOptions& options) {
  legalise_for(demands, may_approximate, options);
}

void Preparation::quantise_as_stated(bool is_for_npu) {
  if (is_for_npu && is_qdq16(graph_)) {
    graph_ = qdq16_in_integers(graph_);
    changes.emplace_back("computing its QDQ layers in symmetric int16, with 8-bit weights");
  }
  const bool in_branches = is_for_npu && quant::any_branch(graph_, quant::states_encodings);
  if (!in_branches && !quant::states_encodings(graph_)) return;
  graph_ = quant::quantise_as_stated(graph_);
  if (in_branches) quant::quantise_branches_as_stated(graph_);
  changes.emplace_back("computing its QDQ layers in integers");
}

}  // namespace tg::api
