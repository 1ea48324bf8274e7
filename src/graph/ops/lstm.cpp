#include "graph/ops/lstm.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fixed_point.hpp"
#include "base/text.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/integer_lstm.hpp"
#include "graph/ops/products.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kActivations[] = {"none", "relu", "relu_one", "relu6", "tanh"};

bool is_matrix(int64_t role) {
  return (role >= Lstm::kWeights && role < Lstm::kPeepholes) || role == Lstm::kProjection;
}

bool is_peephole(int64_t role) { return role >= Lstm::kPeepholes && role < Lstm::kBiases; }

/// One step of one sequence on floats.
class FloatCell {
 public:
  using Vector = WorkVector<float>;

  FloatCell(const Lstm& op, Tensors inputs) : op_(op), inputs_(inputs) {
    for (size_t i = 1; i < inputs.size(); ++i) {
      Vector& values = operands_[op.roles[i]];
      if (inputs[i].type.dtype == DType::F32) {
        values = reals(inputs[i]);
        continue;
      }
      const float scale = is_matrix(op.roles[i]) ? 1 : inputs[i].type.quant->scale();
      for (const int8_t stored : inputs[i].as<int8_t>())
        values.push_back(scale * static_cast<float>(stored));
    }
  }

  void step(const Vector& x, Vector& hidden, Vector& cell) const {
    const Vector forget = gate(Lstm::kForget, x, hidden, cell);
    const Vector update = gate(Lstm::kCell, x, hidden, cell);
    const bool is_coupled = operands_[Lstm::kWeights].empty();
    const Vector input = is_coupled ? Vector() : gate(Lstm::kInput, x, hidden, cell);
    for (size_t i = 0; i < cell.size(); ++i) {
      cell[i] = within(forget[i] * cell[i] + update[i] * (is_coupled ? 1 - forget[i] : input[i]),
                       op_.cell_limit);
    }
    Vector output = gate(Lstm::kOutput, x, hidden, cell);
    for (size_t i = 0; i < cell.size(); ++i) output[i] *= activate(cell[i]);
    if (operands_[Lstm::kProjection].empty()) {
      hidden = output;
      return;
    }
    const size_t width = hidden.size();
    hidden = operands_[Lstm::kProjectionBias];
    hidden.resize(width);
    add_product(Lstm::kProjection, output, hidden);
    for (float& value : hidden) value = within(value, op_.projection_limit);
  }

 private:
  static float within(float value, float most) {
    return most > 0 ? limit(value, -most, most) : value;
  }

  float activate(float x) const {
    switch (op_.activation) {
      case Lstm::Activation::None:
        return x;
      case Lstm::Activation::Relu:
        return std::max(x, 0.F);
      case Lstm::Activation::ReluOne:
        return limit(x, -1.F, 1.F);
      case Lstm::Activation::Relu6:
        return limit(x, 0.F, 6.F);
      case Lstm::Activation::Tanh:
        break;
    }
    return std::tanh(x);
  }

  void add_product(int role, Vector x, Vector& sums) const {
    const auto& quant = op_.find(inputs_, role)->type.quant;
    const float scale = quant ? quantise_over_own_range(x, op_.is_symmetric) * quant->scale() : 1;
    for (size_t row = 0; row < sums.size(); ++row)
      sums[row] += scale * dot<float>(&operands_[role][row * x.size()], x.data(), std::ssize(x));
  }

  static void normalise(Vector& values, const Vector& weights, const Vector& bias) {
    const auto count = static_cast<float>(values.size());
    float sum = 0;
    for (const float value : values) sum += value;
    for (float& value : values) value -= sum / count;
    const float variance = dot<float>(values.data(), values.data(), std::ssize(values)) / count;
    const float gain = 1 / std::sqrt(variance + 1e-8F);
    for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] * gain * weights[i] + bias[i];
  }

  Vector gate(int which, const Vector& x, const Vector& hidden, const Vector& cell) const {
    const Vector& norm = operands_[Lstm::kNormWeights + which];
    const Vector& bias = operands_[Lstm::kBiases + which];
    Vector sums = norm.empty() ? bias : Vector(cell.size());
    add_product(Lstm::kWeights + which, x, sums);
    add_product(Lstm::kRecurrentWeights + which, hidden, sums);
    if (which != Lstm::kCell) {
      const Vector& peephole = operands_[Lstm::peephole_role(which)];
      for (size_t i = 0; i < peephole.size(); ++i) sums[i] += peephole[i] * cell[i];
    }
    if (!norm.empty()) normalise(sums, norm, bias);
    for (float& sum : sums) sum = which == Lstm::kCell ? activate(sum) : 1 / (1 + std::exp(-sum));
    return sums;
  }

  const Lstm& op_;
  Tensors inputs_;
  std::array<Vector, Lstm::kRoles> operands_;
};

/// One step of one sequence on stored integers.
class IntegerCell {
 public:
  using Vector = WorkVector<int64_t>;

  IntegerCell(const Lstm& op, Tensors inputs, const TensorType& output)
      : op_(op),
        inputs_(inputs),
        rules_(op, inputs),
        projection_limit_(rules_.projection_limit(output)) {
    for (size_t i = 1; i < inputs.size(); ++i) {
      if (!is_matrix(op.roles[i])) operands_[op.roles[i]] = ints(inputs[i]);
    }
  }

  void step(const Vector& x, Vector& hidden, Vector& cell) const {
    const IntegerLstm::Cell& rule = rules_.cell;
    const Vector forget = gate(Lstm::kForget, x, hidden, cell);
    const Vector update = gate(Lstm::kCell, x, hidden, cell);
    const bool is_coupled = !op_.find(inputs_, Lstm::kWeights);
    const Vector input = is_coupled ? Vector() : gate(Lstm::kInput, x, hidden, cell);
    for (size_t i = 0; i < cell.size(); ++i)
      cell[i] =
          rule.next(cell[i], forget[i], is_coupled ? INT16_MAX - forget[i] : input[i], update[i]);
    Vector output = gate(Lstm::kOutput, x, hidden, cell);
    for (size_t i = 0; i < cell.size(); ++i)
      output[i] = rule.hidden(output[i], rule.tanh(cell[i], rule.integer_bits));
    if (!op_.find(inputs_, Lstm::kProjection)) {
      hidden = output;
      return;
    }
    const Quantisation& state = quant(Lstm::kHiddenState);
    hidden = product(Lstm::kProjection, output, rule.hidden_zero_point,
                     operands_[Lstm::kProjectionBias], rules_.projection_scale());
    for (int64_t& value : hidden) {
      value = kInt8.clamp(value + state.zero_point());
      if (projection_limit_ > 0) value = limit(value, -projection_limit_, projection_limit_);
    }
  }

 private:
  static constexpr IntRange kInt8{INT8_MIN, INT8_MAX};
  static constexpr IntRange kInt16{INT16_MIN, INT16_MAX};

  const Quantisation& quant(int role) const { return *op_.find(inputs_, role)->type.quant; }

  /// In pieces whose sums fit 32 bits, which compilers vectorise well.
  static int64_t byte_dot(const int8_t* weights, const WorkVector<int16_t>& x) {
    constexpr size_t kPiece = 1 << 15;
    int64_t total = 0;
    for (size_t first = 0; first < x.size(); first += kPiece) {
      int32_t sum = 0;
      for (size_t i = first; i < std::min(first + kPiece, x.size()); ++i) sum += weights[i] * x[i];
      total += sum;
    }
    return total;
  }

  Vector product(int role, const Vector& bytes, int64_t zero_point, Vector sums,
                 Scale scale) const {
    WorkVector<int16_t> x(bytes.size());
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<int16_t>(bytes[i] - zero_point);
    const std::span<int8_t> weights = op_.find(inputs_, role)->as<int8_t>();
    sums.resize(weights.size() / x.size());
    for (size_t row = 0; row < sums.size(); ++row) {
      sums[row] += byte_dot(&weights[row * x.size()], x);
      sums[row] = limit<int64_t>(rescale(sums[row], scale, Rounding::Double), INT32_MIN, INT32_MAX);
    }
    return sums;
  }

  Vector gate(int which, const Vector& x, const Vector& hidden, const Vector& cell) const {
    const auto weigh = [&](int role, const Vector& values, int source, Vector bias) {
      return product(role, values, quant(source).zero_point(), std::move(bias),
                     rules_.product_scale(role));
    };
    Vector sums = weigh(Lstm::kWeights + which, x, Lstm::kX, operands_[Lstm::kBiases + which]);
    const Vector fed_back = weigh(Lstm::kRecurrentWeights + which, hidden, Lstm::kHiddenState, {});
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = kInt16.clamp(kInt16.clamp(sums[i]) +
                             (op_.is_micro ? kInt16.clamp(fed_back[i]) : fed_back[i]));
    }
    if (const int role = Lstm::peephole_role(which);
        !op_.is_micro && which != Lstm::kCell && !operands_[role].empty()) {
      const Scale scale = rules_.peephole_scale(role);
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] =
            kInt16.clamp(sums[i] + rescale(operands_[role][i] * cell[i], scale, Rounding::Double));
    }
    for (int64_t& sum : sums)
      sum = which == Lstm::kCell ? rules_.cell.tanh(sum, IntegerLstm::kGateIntegerBits)
                                 : rules_.cell.sigmoid(sum);
    return sums;
  }

  const Lstm& op_;
  Tensors inputs_;
  IntegerLstm rules_;
  int64_t projection_limit_;
  std::array<Vector, Lstm::kRoles> operands_;
};

/// X is the element type of x, the hidden state and the output, and C that of the cell.
template <class X, class C, class Cell>
void run_sequences(const Lstm& op, const Cell& cell, Tensors inputs, const Tensor& output) {
  const Shape& shape = inputs[0].type.shape;
  const int64_t batch = shape[op.is_time_major ? 1 : 0];
  const int64_t time = shape[op.is_time_major ? 0 : 1];
  const auto row = [](auto all, int64_t index, int64_t rows) {
    return all.subspan(all.size() / rows * index, all.size() / rows);
  };
  const auto load = [](auto part) { return typename Cell::Vector(part.begin(), part.end()); };
  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    const auto hidden_state = row(op.find(inputs, Lstm::kHiddenState)->as<X>(), sequence, batch);
    const auto cell_state = row(op.find(inputs, Lstm::kCellState)->as<C>(), sequence, batch);
    auto hidden = load(hidden_state);
    auto memory = load(cell_state);
    for (int64_t moment = 0; moment < time; ++moment) {
      const int64_t at = op.is_time_major ? moment * batch + sequence : sequence * time + moment;
      cell.step(load(row(inputs[0].as<X>(), at, batch * time)), hidden, memory);
      std::copy(hidden.begin(), hidden.end(), row(output.as<X>(), at, batch * time).begin());
    }
    std::copy(hidden.begin(), hidden.end(), hidden_state.begin());
    std::copy(memory.begin(), memory.end(), cell_state.begin());
  }
}

bool suits_floats(int64_t role, const TensorType& type) {
  return type.dtype == DType::F32 || ((is_matrix(role) || is_peephole(role)) &&
                                      is_hybrid_weight(type) && !type.quant->is_per_axis());
}

bool suits_integers(int64_t role, const TensorType& type) {
  if (role >= Lstm::kBiases && role <= Lstm::kProjectionBias && role != Lstm::kProjection)
    return type.dtype == DType::I32;
  const bool is_wide = is_peephole(role) || role == Lstm::kCellState;
  return is_quantised(type) && type.dtype == (is_wide ? DType::I16 : DType::I8) &&
         (role != Lstm::kCellState || cell_integer_bits(type));
}

}  // namespace

bool Lstm::is_plain() const {
  // The input, three operands for each gate, and the two states.
  return roles.size() == 1 + 3 * kGates + 2 && roles[1] == kWeights;
}

void Lstm::fields(FieldVisitor& visitor) {
  visitor.field("roles", roles);
  visitor.field("activation", activation, kActivations);
  visitor.field("cell_limit", cell_limit);
  visitor.field("projection_limit", projection_limit);
  visitor.field("is_time_major", is_time_major);
  visitor.field("is_symmetric", is_symmetric);
  visitor.field("hidden_scale", hidden_scale);
  visitor.field("hidden_zero_point", hidden_zero_point);
  visitor.field("is_micro", is_micro);
}

std::vector<TensorType> Lstm::infer(Types inputs) const {
  expect_inputs(inputs, roles.size());
  for (size_t i = 0; i < roles.size(); ++i)
    expect_range("role", roles[i], i == 0 ? 0 : roles[i - 1] + 1, kRoles - 1);
  const auto needed = [&](int role, int rank = 0) {
    const TensorType* type = find(inputs, role);
    if (!type) bad_input("it lacks input {}", role);
    if (rank > 0) expect_rank(fmt::format("input {}", role), *type, rank);
    return *type;
  };
  Shape shape = needed(kX, 3).shape;
  const int64_t batch = shape[is_time_major ? 1 : 0];
  const int64_t cells = needed(int{kWeights} + kOutput, 2).shape[0];
  const int64_t width = needed(int{kRecurrentWeights} + kOutput, 2).shape[1];
  if (cells == 0 || width == 0 || shape[2] == 0) bad_input("its weights are empty");
  for (int gate = find(inputs, kWeights) ? kInput : kForget; gate < kGates; ++gate) {
    for (const int first : {kWeights, kRecurrentWeights, kBiases}) needed(first + gate);
  }
  if (width != cells) needed(kProjection);
  if (is_micro && (!find(inputs, kWeights) || find(inputs, kProjection)))
    bad_input("TFLite Micro's arithmetic has neither coupled gates nor a projection");
  for (const auto& [role, size] : {std::pair(kHiddenState, width), std::pair(kCellState, cells)})
    expect_range("state's size", needed(role).elements(), batch * size, batch * size);
  for (size_t i = 1; i < roles.size(); ++i) {
    const int64_t role = roles[i];
    if (role == kHiddenState || role == kCellState) continue;
    Shape wanted{role == kProjection || role == kProjectionBias ? width : cells};
    if (is_matrix(role))
      wanted.push_back(role == kProjection ? cells : role < kRecurrentWeights ? shape[2] : width);
    if (inputs[i].shape != wanted)
      bad_input("its input {} is {}, expected {}", role, describe(inputs[i]), list_text(wanted));
  }
  expect_range("hidden zero point", hidden_zero_point, INT8_MIN, INT8_MAX);
  shape[2] = width;
  return one_output(inputs[0], std::move(shape));
}

std::optional<std::string> Lstm::obstacle(Types inputs, Types outputs) const {
  const bool is_integer = !is_float(inputs[0].dtype);
  if (is_integer && roles.back() >= kNormWeights) return "it has layer normalisation on integers";
  if (is_integer && !(hidden_scale > 0 && std::isfinite(hidden_scale)))
    return "it lacks the scale of its hidden state";
  const auto suits = is_integer ? suits_integers : suits_floats;
  bool supported = suits(kX, outputs[0]);
  for (size_t i = 0; i < roles.size(); ++i) supported &= suits(roles[i], inputs[i]);
  return obstacle_unless(supported, inputs, outputs);
}

void Lstm::evaluate(Tensors inputs, Tensors outputs) const {
  if (is_float(inputs[0].type.dtype))
    return run_sequences<float, float>(*this, FloatCell(*this, inputs), inputs, outputs[0]);
  run_sequences<int8_t, int16_t>(*this, IntegerCell(*this, inputs, outputs[0].type), inputs,
                                 outputs[0]);
}

}  // namespace tg::ops
