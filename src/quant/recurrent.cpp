#include "quant/recurrent.hpp"

#include <cmath>
#include <utility>

#include "graph/ops/clamp.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/svdf.hpp"
#include "passes/unroll.hpp"

namespace tg::quant {
namespace {

using ops::Lstm;
using ops::Svdf;

/// Whether operand `index` of an Lstm or Svdf is a state.
bool is_state_operand(const Node& node, size_t index) {
  const auto* lstm = node.as<Lstm>();
  return lstm ? lstm->roles[index] == Lstm::kHiddenState || lstm->roles[index] == Lstm::kCellState
              : index == Svdf::kState;
}

bool is_private_state(const Graph& graph, ValueId id) {
  int64_t uses = std::ranges::count(graph.outputs, id);
  bool is_scratch = false;
  for (const Node& node : graph.nodes) {
    uses += std::ranges::count(node.inputs, id);
    is_scratch |= node.as<ops::Scratch>() && node.outputs[0] == id;
  }
  return is_scratch && uses == 1;
}

/// The greatest sum of magnitudes over `rows` equal parts of a tensor.
float greatest_row_sum(const Tensor& tensor, int64_t rows) {
  const Reals numbers(tensor);
  std::vector<float> sums(rows);
  for (size_t i = 0; i < numbers.size(); ++i)
    sums[i / (numbers.size() / rows)] += std::abs(numbers[i]);
  return std::ranges::max(sums);
}

Encoding symmetric(DType dtype, float scale) {
  return {dtype, Quantisation::per_tensor(scale > 1e-20F ? scale : 1e-20F, 0)};
}

/// Rounds the operands of one node.
class FusedRounder {
 public:
  FusedRounder(Graph& graph, const Node& node, ValueId x, ValueId result, int weight_bits)
      : graph_(graph), node_(node), result_(result), weight_bits_(weight_bits) {
    node_.inputs[0] = x;
    node_.outputs = {result};
  }

  void add_lstm() {
    Lstm op = *node_.as<Lstm>();
    const auto index_of = [&](int role) -> size_t {
      return std::ranges::find(op.roles, role) - op.roles.begin();
    };
    const TensorType hidden = graph_.type(result_);
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      const size_t bias = index_of(Lstm::kBiases + gate);
      const float scale =
          round_weights(index_of(Lstm::kWeights + gate), peak(bias) / input_scale() / kLargestSum);
      round_weights(index_of(Lstm::kRecurrentWeights + gate));
      round(bias, symmetric(DType::I32, scale * input_scale()));
    }
    // The samples do not show how far a cell grows over many inferences. Unless the model limits
    // it, it reaches to 32, far past where tanh has levelled off.
    const float reach = op.cell_limit > 0 ? std::clamp(op.cell_limit, 1.0F, 32.0F) : 32;
    retype(index_of(Lstm::kCellState),
           symmetric(DType::I16, std::exp2(std::ceil(std::log2(reach)) - 15)));
    retype(index_of(Lstm::kHiddenState), {DType::I8, *hidden.quant});
    op.hidden_scale = hidden.quant->scale();
    op.hidden_zero_point = hidden.quant->zero_point();
    op.is_symmetric = true;
    node_.op = op.clone();
    graph_.nodes.push_back(node_);
  }

  void add_svdf() {
    const ops::Bounds bounds = node_.as<Svdf>()->bounds;
    round_weights(Svdf::kFeatureWeights);
    // No input can make a feature saturate.
    const Tensor features = constant(Svdf::kFeatureWeights);
    const float state_scale = greatest_row_sum(features, features.type.shape[0]) *
                              Range::held_by(graph_.type(node_.inputs[0])).peak() / INT16_MAX;
    const Encoding state = symmetric(DType::I16, state_scale);
    retype(Svdf::kState, state);
    // The products and the bias each get half of the int32 sum.
    const int64_t units = graph_.type(node_.inputs[Svdf::kBias]).elements();
    const Encoding times = symmetric(
        DType::I16, std::max(greatest_row_sum(constant(Svdf::kTimeWeights), units) / INT16_MAX,
                             peak(Svdf::kBias) / state.quant.scale() / kLargestSum));
    round(Svdf::kTimeWeights, times);
    round(Svdf::kBias, symmetric(DType::I32, times.quant.scale() * state.quant.scale()));
    // The stock int8 kernel demands a ReLU, and applies none.
    Svdf op;
    op.bounds.min = 0;
    node_.op = op.clone();
    const Range held = Range::held_by(graph_.type(result_));
    if (held.min >= bounds.min && held.max <= bounds.max) return graph_.nodes.push_back(node_);
    node_.outputs = {graph_.add_value(node_.layer() + "/sum", graph_.type(result_))};
    graph_.nodes.push_back(node_);
    ops::Clamp clamp;
    clamp.bounds = bounds;
    graph_.nodes.push_back({clamp.clone(), node_.outputs, {result_}, node_.sources});
  }

 private:
  static constexpr float kLargestSum = 0x1p29F;

  Tensor constant(size_t index) const { return graph_.values[node_.inputs[index]].constant(); }
  float peak(size_t index) const { return Range::of(constant(index)).peak(); }
  float input_scale() const { return graph_.type(node_.inputs[0]).quant->scale(); }

  void round(size_t index, const Encoding& encoding) {
    node_.inputs[index] = graph_.add_constant(
        fmt::format("{}/{}", graph_.values[node_.inputs[index]].name, dtype_name(encoding.dtype)),
        encode(constant(index), encoding));
  }

  /// Returns their one scale, which is the model's own if it stores them in 8 bits.
  float round_weights(size_t index, float least_scale = 0) {
    const std::optional<Tensor>& origin = graph_.values[node_.inputs[index]].origin;
    const bool keeps_own = weight_bits_ == 8 && origin && origin->type.dtype == DType::I8 &&
                           !origin->type.quant->is_per_axis() &&
                           origin->type.quant->zero_point() == 0;
    const auto largest = static_cast<float>((1 << (weight_bits_ - 1)) - 1);
    const Encoding encoding = symmetric(
        DType::I8,
        std::max(keeps_own ? origin->type.quant->scale() : peak(index) / largest, least_scale));
    round(index, encoding);
    return encoding.quant.scale();
  }

  void retype(size_t index, const Encoding& encoding) {
    TensorType& type = graph_.values[node_.inputs[index]].type;
    type = encoding.type(type.shape);
  }

  Graph& graph_;
  Node node_;
  ValueId result_;
  int weight_bits_;
};

}  // namespace

bool is_float_recurrence(const Graph& graph, const Node& node) {
  if (!node.as<Lstm>() && !node.as<Svdf>()) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& value = graph.values[node.inputs[i]];
    if (value.type.dtype != DType::F32 || value.type.elements() == 0) return false;
    if (is_state_operand(node, i) ? !is_private_state(graph, node.inputs[i])
                                  : i > 0 && !value.is_constant())
      return false;
  }
  return true;
}

bool has_float_recurrence(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return is_float_recurrence(graph, node); });
}

bool has_fused_int8_form(const Graph& graph, const Node& node) {
  const auto* lstm = node.as<Lstm>();
  return is_float_recurrence(graph, node) &&
         (!lstm || (lstm->activation == Lstm::Activation::Tanh && lstm->is_plain()));
}

LstmForm lstm_form_for(Precision activations) {
  return activations == Precision::Int8 ? LstmForm::FusedWherePossible
         : is_integer(activations)      ? LstmForm::Unrolled
                                        : LstmForm::AsItIs;
}

void unroll_lstms(Graph& graph, LstmForm form) {
  if (form == LstmForm::AsItIs) return;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (node.as<Lstm>() && is_float_recurrence(graph, node) &&
        (form == LstmForm::Unrolled || !has_fused_int8_form(graph, node)))
      passes::unroll_lstm(graph, index);
  }
}

void add_fused_int8(Graph& graph, const Node& node, ValueId x, ValueId result, int weight_bits) {
  FusedRounder rounder(graph, node, x, result, weight_bits);
  node.as<Lstm>() ? rounder.add_lstm() : rounder.add_svdf();
}

Node with_stored_weights(Graph& graph, Node node) {
  // The first weights say whether the layer came as a hybrid one.
  if (!graph.values[node.inputs[1]].origin) return node;
  Node hybrid = node;
  for (ValueId& id : hybrid.inputs) {
    const Value value = graph.values[id];
    if (value.origin) id = graph.add_constant(value.name + "/int8", *value.origin);
  }
  return node.op->obstacle(graph.types(hybrid.inputs), graph.types(node.outputs)) ? node : hybrid;
}

}  // namespace tg::quant
