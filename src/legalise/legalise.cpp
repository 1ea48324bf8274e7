#include "legalise/legalise.hpp"

#include <algorithm>

#include "graph/ops/layer_norm.hpp"
#include "legalise/rewrites.hpp"
#include "passes/decompose.hpp"
#include "passes/rewrites.hpp"
#include "passes/simplify.hpp"
#include "target/constraints.hpp"

namespace tg::legalise {
namespace {

template <Result (*kRewrite)(const View&, const Node&)>
Result whatever_the_limits(const View& view, const Node& node, const Limits&) {
  return kRewrite(view, node);
}

constexpr Rule kRules[] = {
    {"LayerNorm", "spelled out as means and elementwise operators", true, false,
     whatever_the_limits<passes::layer_norm_from_reductions>},
    {"Attention", "spelled out as two products and a softmax", true, false,
     whatever_the_limits<passes::attention_from_products>},
    {"FullyConnected", "as a 1x1 convolution", true, true, fully_connected_as_conv},
    {"Conv that is 1x1 or covers its image", "as a fully connected layer", true, true,
     conv_as_fully_connected},
    {"Conv or Pool with a long stride", "with a shorter stride, and a slice", true, false,
     shorten_stride},
    {"float Conv with a large kernel", "as a sum over halves of its kernel", true, false,
     split_conv_kernel},
    {"large or dilated maximum Pool", "as maxima of smaller windows", true, false, split_max_pool},
    {"float average Pool", "as a depthwise convolution", true, false, average_as_conv},
    {"float linear Resize", "as a weighted sum of two gathers along each axis", true, true,
     resize_from_gathers},
    {"Pad", "as concatenations with constants", true, true, pad_as_concat},
    {"float PReLU", "as its positive part plus a multiple of its negative part", true, true,
     prelu_from_clamps},
    {"float division", "as a product with a reciprocal", true, true, divide_by_reciprocal},
    {"float Reduce", "one axis at a time, and a minimum as a negated maximum", true, false,
     split_reduction},
    {"small If", "as both branches and a selection", true, false, if_as_select},
    {"float GELU", "through tanh", false, true, gelu_through_tanh},
    {"float GELU", "as x * sigmoid(1.702 x)", false, true, gelu_through_sigmoid},
    {"NonMaxSuppression",
     "from TopK and a matrix of overlaps, where a box that is itself suppressed still suppresses "
     "others",
     false, false, suppression_from_top_k},
};

/// Whether the NPU would take `node`, with any floats as int8. `value` looks its tensors up.
bool fits(const Node& node, const std::function<const Value&(ValueId)>& value, const Npu& npu) {
  if (node.as<ops::LayerNorm>()) {  // It has no integer form.
    const Graph alone = node_alone(node, value);
    return !npu_obstacle(alone, alone.nodes[0], npu);
  }
  Graph alone;
  Node copy{node.op};
  const bool has_bias = node.inputs.size() == 3 && node.traits().has_weights;
  for (const auto& [from, to] :
       {std::pair(&node.inputs, &copy.inputs), std::pair(&node.outputs, &copy.outputs)}) {
    for (const ValueId id : *from) {
      to->push_back(static_cast<ValueId>(alone.values.size()));
      Value& stand_in = alone.values.emplace_back(value(id));
      if (stand_in.type.dtype != DType::F32 && stand_in.type.dtype != DType::F16) continue;
      const bool is_bias = has_bias && to == &copy.inputs && to->size() == 3;
      stand_in.type = {
          is_bias ? DType::I32 : DType::I8, stand_in.type.shape,
          Quantisation::per_tensor(0x1p-8F, is_bias || to == &copy.inputs ? 0 : INT8_MIN)};
      if (stand_in.is_constant()) stand_in.data = Tensor::zeros(stand_in.type).storage;
    }
  }
  return !npu_obstacle(alone, copy, npu);
}

bool all_fit(const View& view, const Patch& patch, const Demands& demands) {
  const auto value = [&](ValueId id) -> const Value& {
    return id < view.value_count() ? view.value(id) : patch.values[id - view.value_count()];
  };
  return std::all_of(patch.nodes.begin(), patch.nodes.end(), [&](const Node& node) {
    const bool will_fold = std::all_of(node.inputs.begin(), node.inputs.end(),
                                       [&](ValueId id) { return value(id).is_constant(); });
    return will_fold || demands.takes(node, value);
  });
}

}  // namespace

std::span<const Rule> rules() { return kRules; }

std::vector<Applied> legalise(Graph& graph, const Npu& npu, bool may_approximate,
                              const passes::DriverOptions& options) {
  const Demands demands{
      [&](const Node& node, const ValueOf& value) { return fits(node, value, npu); },
      [&](const View&, const Node&) { return npu.limits; }};
  return legalise(graph, demands, may_approximate, options);
}

std::vector<Applied> legalise(Graph& graph, const Demands& demands, bool may_approximate,
                              const passes::DriverOptions& options) {
  std::vector<Applied> applied;
  const auto first_rule_that_helps = [&](const View& view, const Node& node) -> Result {
    if (demands.takes(node, [&](ValueId id) -> const Value& { return view.value(id); }))
      return std::nullopt;
    const Limits limits = demands.limits(view, node);
    for (const std::span<const Rule> list : {demands.own_rules, rules()}) {
      for (const Rule& rule : list) {
        Result patch =
            rule.is_exact || may_approximate ? rule.rewrite(view, node, limits) : std::nullopt;
        if (!patch || (rule.must_fit && !all_fit(view, *patch, demands))) continue;
        applied.push_back({node.layer(), &rule});
        return patch;
      }
    }
    return std::nullopt;
  };
  using namespace passes;
  const Pass list[] = {
      with_cleanup("legalise", {TG_REWRITE(first_rule_that_helps)}),
      with_cleanup("fuse again", {TG_REWRITE(fold_scale_and_shift), TG_REWRITE(fold_clamp)})};
  run_passes(graph, list, options);
  return applied;
}

}  // namespace tg::legalise
