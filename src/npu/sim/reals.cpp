#include "npu/sim/reals.hpp"

#include "base/half.hpp"
#include "cpu/executor.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/unary.hpp"

namespace tg::sim {
namespace {

ops::Binary::Kind binary_kind(Vector::Kind kind) {
  using To = ops::Binary::Kind;
  using enum Vector::Kind;
  static const std::map<Vector::Kind, To> kKinds = {
      {Mul, To::Mul}, {Add, To::Add},     {Sub, To::Sub},
      {Min, To::Min}, {Max, To::Max},     {Div, To::Div},
      {Pow, To::Pow}, {Prelu, To::Prelu}, {SquaredDifference, To::SquaredDifference}};
  return kKinds.at(kind);
}

std::shared_ptr<const Op> operator_of(const Vector& vector) {
  if (vector.kind == Vector::Kind::Function) {
    auto unary = std::make_shared<ops::Unary>();
    unary->kind = static_cast<ops::Unary::Kind>(vector.function);
    unary->alpha = vector.alpha;
    unary->beta = vector.beta;
    return unary;
  }
  if (vector.kind == Vector::Kind::Convert) {
    auto convert = std::make_shared<ops::Convert>();
    if (vector.ties_to_even) convert->ties = ops::Convert::Ties::ToEven;
    return convert;
  }
  if (vector.kind == Vector::Kind::Softmax) {
    auto softmax = std::make_shared<ops::Softmax>();
    softmax->beta = vector.alpha;
    return softmax;
  }
  if (vector.kind == Vector::Kind::LayerNorm) {
    auto norm = std::make_shared<ops::LayerNorm>();
    norm->epsilon = vector.alpha;
    return norm;
  }
  auto binary = std::make_shared<ops::Binary>();
  binary->kind = binary_kind(vector.kind);
  return binary;
}

/// Any float is float32 here.
TensorType type_of(const FeatureMap& map, float step) {
  const Shape shape{map.shape.height, map.shape.width, map.shape.channels};
  if (is_float(map.type)) return {DType::F32, shape};
  return {map.type, shape, Quantisation::per_tensor(step, map.zero_point)};
}

Graph graph_of(const Vector& vector) {
  TensorType type = type_of(vector.output, vector.step);
  if (vector.kind == Vector::Kind::Softmax && type.quant) {
    type.quant->scales[0] = 1 / static_cast<float>(std::max<int64_t>(
                                    highest(type.dtype) + 1 - vector.output.zero_point, 1));
  }
  Graph graph;
  for (const Vector::Operand& operand : vector.operands) {
    TensorType given = type_of(operand.map, vector.step);
    if (vector.kind == Vector::Kind::LayerNorm && !graph.inputs.empty())
      given.shape = {operand.map.shape.channels};
    graph.add_input("operand", given);
  }
  graph.outputs = {graph.add_value("result", type)};
  graph.nodes.push_back({operator_of(vector), graph.inputs, graph.outputs});
  return graph;
}

/// All that graph_of() looks at.
Vector unplaced(Vector vector) {
  static_cast<Kernel&>(vector) = {sim::unplaced(vector.output)};
  for (Vector::Operand& operand : vector.operands) operand.map = sim::unplaced(operand.map);
  return vector;
}

std::span<uint8_t> bytes_in(std::vector<float>& floats) {
  return {reinterpret_cast<uint8_t*>(floats.data()), floats.size() * sizeof(float)};
}

}  // namespace

void to_floats(ByteSpan dense, DType type, std::vector<float>& floats) {
  floats.resize(dense.size() / byte_width(type));
  if (type == DType::F32) {
    std::memcpy(floats.data(), dense.data(), dense.size());
    return;
  }
  const auto widen_half = type == DType::F16 ? half_to_float : bfloat_to_float;
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = widen_half(load<uint16_t>(&dense[2 * i]));
}

void finish_reals(const Kernel& kernel, std::span<float> results, Bytes& dense) {
  const float min = kernel.stage.real_min;
  const float max = kernel.stage.real_max;
  for (float& result : results) result = min < max ? ops::limit(result, min, max) : max;
  const DType type = kernel.output.type;
  dense.resize(results.size() * byte_width(type));
  if (type == DType::F32) {
    std::memcpy(dense.data(), results.data(), dense.size());
    return;
  }
  const auto round = type == DType::F16 ? float_to_half : float_to_bfloat;
  for (size_t i = 0; i < results.size(); ++i) store(&dense[2 * i], round(results[i]));
}

RealKernels::RealKernels(const Program& program, ThreadPool& pool)
    : program_(program), pool_(pool), executors_(program.instructions.size()) {}

RealKernels::~RealKernels() = default;

cpu::Executor& RealKernels::executor_for(size_t index) {
  // Like kernels come close together, and a longer search would grow with the square.
  constexpr int64_t kSearched = 256;
  cpu::Executor*& executor = executors_[index];
  if (executor) return *executor;
  Vector essence = unplaced(*program_.instructions[index].as<Vector>());
  for (const auto& [other, made] : std::span(made_).last(std::min(std::ssize(made_), kSearched))) {
    if (other == essence) return *(executor = made.get());
  }
  auto made = std::make_unique<cpu::Executor>(graph_of(essence), pool_, cpu::StepProvider(),
                                              cpu::Fusion::Off);
  return *(executor = made_.emplace_back(std::move(essence), std::move(made)).second.get());
}

void RealKernels::run(size_t index, const Regions& regions, Bytes& dense) {
  const Vector& vector = *program_.instructions[index].as<Vector>();
  std::array<std::span<uint8_t>, kMostOperands> inputs;
  for (size_t i = 0; i < vector.operands.size(); ++i) {
    const FeatureMap& map = vector.operands[i].map;
    gather(regions, map, operands_[i]);
    if (is_half(map.type)) to_floats(operands_[i], map.type, widened_[i]);
    inputs[i] = is_half(map.type) ? bytes_in(widened_[i]) : operands_[i];
  }
  const bool gives_reals = is_float(vector.output.type);
  const int64_t elements = vector.output.shape.elements();
  gives_reals ? results_.resize(elements) : dense.resize(elements * byte_width(vector.output.type));
  const std::span<uint8_t> output = gives_reals ? bytes_in(results_) : dense;
  executor_for(index).run_into(std::span(inputs).first(vector.operands.size()), {&output, 1});
  if (gives_reals) finish_reals(vector, results_, dense);
}

}  // namespace tg::sim
