#include "passes/unroll.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/unary.hpp"

namespace tg::passes {
namespace {

class LstmUnroller {
 public:
  LstmUnroller(Graph& graph, Node node)
      : graph_(graph), node_(std::move(node)), op_(*node_.as<Lstm>()) {}

  std::vector<Node> run() {
    const Shape shape = graph_.type(node_.outputs[0]).shape;
    const int axis = op_.is_time_major ? 0 : 1;
    const int64_t batch = shape[1 - axis];
    // What the input adds to each gate is computed for all steps at once.
    std::array<std::optional<ValueId>, Lstm::kGates> driven;
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      if (!has(Lstm::kWeights + gate)) continue;
      std::vector<ValueId> operands{node_.inputs[0], operand(Lstm::kWeights + gate)};
      if (!has(Lstm::kNormWeights + gate)) operands.push_back(operand(Lstm::kBiases + gate));
      driven[gate] = add(ops::FullyConnected{}, operands);
    }
    hidden_ = read(Lstm::kHiddenState, batch);
    cell_ = read(Lstm::kCellState, batch);
    Shape step_shape = shape;
    step_shape[axis] = 1;
    std::vector<ValueId> results;
    for (int64_t time = 0; time < shape[axis]; ++time) {
      step([&](int gate) { return at_time(driven[gate].value(), axis, time); });
      results.push_back(reshaped(hidden_, step_shape));
    }
    write(Lstm::kHiddenState, hidden_);
    write(Lstm::kCellState, cell_);
    ops::Concat joined;
    joined.axis = axis;
    nodes_.push_back({joined.clone(), results, node_.outputs, node_.sources});
    return std::move(nodes_);
  }

 private:
  using Lstm = ops::Lstm;
  using Arithmetic = ops::Binary::Kind;

  bool has(int role) const { return op_.find<ValueId>(node_.inputs, role) != nullptr; }
  ValueId operand(int role) const { return *op_.find<ValueId>(node_.inputs, role); }

  ValueId add(const Op& op, std::vector<ValueId> operands) {
    const ValueId result = graph_.add_value(fmt::format("{}/{}", node_.layer(), nodes_.size()),
                                            op.infer(graph_.types(operands))[0]);
    nodes_.push_back({op.clone(), std::move(operands), {result}, node_.sources});
    return result;
  }

  ValueId binary(Arithmetic kind, ValueId a, ValueId b) {
    ops::Binary op;
    op.kind = kind;
    return add(op, {a, b});
  }

  ValueId unary(ops::Unary::Kind kind, ValueId x) {
    ops::Unary op;
    op.kind = kind;
    return add(op, {x});
  }

  ValueId clamped(ValueId x, const ops::Bounds& bounds) {
    ops::Clamp op;
    op.bounds = bounds;
    return bounds.is_open() ? x : add(op, {x});
  }

  ValueId limited(ValueId x, float most) { return most > 0 ? clamped(x, {-most, most}) : x; }

  ValueId reshaped(ValueId x, Shape shape) {
    ops::Reshape op;
    op.shape = std::move(shape);
    return op.shape == graph_.type(x).shape ? x : add(op, {x});
  }

  ValueId at_time(ValueId sequence, int axis, int64_t time) {
    ops::Slice op;
    op.size = graph_.type(sequence).shape;
    op.start = {0, 0, 0};
    op.step = {1, 1, 1};
    op.start[axis] = time;
    op.size[axis] = 1;
    return reshaped(add(op, {sequence}), {op.size[1 - axis], op.size[2]});
  }

  /// Makes the state a variable that starts as zeros, and gives its contents as [batch, size].
  ValueId read(int role, int64_t batch) {
    const ValueId state = operand(role);
    const Value value = graph_.values[state];
    const ValueId zeros = graph_.add_constant(value.name + "/first", Tensor::zeros(value.type));
    for (Node& node : graph_.nodes) {
      if (node.outputs != std::vector{state}) continue;
      ops::Scratch variable;
      variable.is_state = true;
      variable.variable = fmt::format("{}/{}", value.name, state);
      node.op = variable.clone();
      node.inputs = {zeros};
    }
    return reshaped(add(ops::ReadState{}, {state}), {batch, value.type.elements() / batch});
  }

  void write(int role, ValueId contents) {
    const ValueId stored = reshaped(contents, graph_.type(operand(role)).shape);
    nodes_.push_back({ops::WriteState().clone(), {operand(role), stored}, {}, node_.sources});
  }

  ValueId activated(ValueId x) {
    constexpr ops::Bounds kClamps[] = {{}, {.min = 0}, {-1, 1}, {0, 6}};
    return op_.activation == Lstm::Activation::Tanh
               ? unary(ops::Unary::Kind::Tanh, x)
               : clamped(x, kClamps[static_cast<int>(op_.activation)]);
  }

  ValueId gate(int which, ValueId driven) {
    ValueId sum =
        binary(Arithmetic::Add, driven,
               add(ops::FullyConnected{}, {hidden_, operand(Lstm::kRecurrentWeights + which)}));
    if (const int peephole = Lstm::kPeepholes + std::min(which, 2);
        which != Lstm::kCell && has(peephole))
      sum = binary(Arithmetic::Add, sum, binary(Arithmetic::Mul, cell_, operand(peephole)));
    if (has(Lstm::kNormWeights + which)) {
      ops::LayerNorm norm;
      norm.epsilon = 1e-8F;
      sum = add(norm, {sum, operand(Lstm::kNormWeights + which), operand(Lstm::kBiases + which)});
    }
    return which == Lstm::kCell ? activated(sum) : unary(ops::Unary::Kind::Sigmoid, sum);
  }

  void step(const std::function<ValueId(int gate)>& driven) {
    const auto gate_of = [&](int which) { return gate(which, driven(which)); };
    const ValueId forget = gate_of(Lstm::kForget);
    const ValueId update = gate_of(Lstm::kCell);
    const ValueId input =
        has(Lstm::kWeights)
            ? gate_of(Lstm::kInput)
            : binary(Arithmetic::Sub,
                     graph_.add_constant("one", Tensor::from_floats({}, std::vector{1.0F})),
                     forget);
    const ValueId kept = binary(Arithmetic::Mul, forget, cell_);
    cell_ = limited(binary(Arithmetic::Add, kept, binary(Arithmetic::Mul, input, update)),
                    op_.cell_limit);
    const ValueId output = gate_of(Lstm::kOutput);
    hidden_ = binary(Arithmetic::Mul, output, activated(cell_));
    if (!has(Lstm::kProjection)) return;
    std::vector<ValueId> operands{hidden_, operand(Lstm::kProjection)};
    if (has(Lstm::kProjectionBias)) operands.push_back(operand(Lstm::kProjectionBias));
    hidden_ = limited(add(ops::FullyConnected{}, operands), op_.projection_limit);
  }

  Graph& graph_;
  const Node node_;
  const Lstm& op_;
  std::vector<Node> nodes_;
  ValueId hidden_ = 0;
  ValueId cell_ = 0;
};

}  // namespace

void unroll_lstm(Graph& graph, size_t index) {
  const std::vector<Node> steps = LstmUnroller(graph, graph.nodes[index]).run();
  const auto place = graph.nodes.erase(graph.nodes.begin() + static_cast<ptrdiff_t>(index));
  graph.nodes.insert(place, steps.begin(), steps.end());
}

}  // namespace tg::passes
