// Floats, rows and products, for which described NPUs have instructions of their own.
#include <algorithm>
#include <numeric>

#include "backends/described/parts.hpp"
#include "backends/described/units.hpp"
#include "backends/described/weights.hpp"
#include "compiler/lower/operators.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/unary.hpp"

namespace tg::described {
namespace {

using compiler::Emitter;
using compiler::Finish;
using compiler::View;

Vector kernel_of(Vector::Kind kind, float alpha = 0) {
  Vector vector;
  vector.kind = kind;
  vector.alpha = alpha;
  return vector;
}

void real_binary(Emitter& e, const ops::Binary& op) {
  using From = ops::Binary::Kind;
  using enum Vector::Kind;
  static const std::map<From, Vector::Kind> kKinds = {
      {From::Add, Add}, {From::Sub, Sub},     {From::Mul, Mul},
      {From::Div, Div}, {From::Min, Min},     {From::Max, Max},
      {From::Pow, Pow}, {From::Prelu, Prelu}, {From::SquaredDifference, SquaredDifference}};
  e.binary(kKinds.at(op.kind), e.input(0), e.input(1), e.output(),
           Finish::scaled({}).within(op.bounds, e.output_type()));
}

void real_function(Emitter& e, const ops::Unary& op) {
  Vector like = kernel_of(Vector::Kind::Function, op.alpha);
  like.function = static_cast<int>(op.kind);
  like.beta = op.beta;
  e.unary(like, e.input(), e.output());
}

void real_conversion(Emitter& e) {
  Vector like = kernel_of(Vector::Kind::Convert);
  for (const TensorType& type : {e.input_type(), e.output_type()}) {
    if (type.quant) like.step = type.quant->scale();
  }
  const auto* convert = e.node.as<ops::Convert>();
  like.ties_to_even = convert && convert->ties == ops::Convert::Ties::ToEven;
  e.unary(like, e.input(), e.output());
}

/// `like` along the last axis. The node's further inputs are as long as that.
void along_rows(Emitter& e, Vector like) {
  if (e.input_type().quant) like.step = e.input_type().quant->scale();
  const Shape& shape = e.input_type().shape;
  const int64_t rows = e.input_type().elements() / shape.back();
  int64_t width = shape.size() > 1 ? shape.end()[-2] : 1;
  if (rows / width > e.limits.extent) width = rows;
  for (int64_t first = 0; first < width; first += e.limits.extent) {
    const auto part = [&](const View& all) {
      return all.reshaped({rows / width, width, shape.back()})
          .slice(1, first, std::min(e.limits.extent, width - first))
          .map();
    };
    like.output = part(e.output());
    like.operands = {{part(e.input())}};
    for (size_t i = 1; i < e.node.inputs.size(); ++i)
      like.operands.push_back({e.input(i).reshaped({1, 1, shape.back()}).map()});
    e.emit(like);
  }
}

/// False for a node that has no instruction of its own.
bool lower_natively(Emitter& e) {
  const Node& node = e.node;
  const bool has_floats = is_float(e.input_type().dtype) || is_float(e.output_type().dtype);
  if (const auto* softmax = node.as<ops::Softmax>()) {
    along_rows(e, kernel_of(Vector::Kind::Softmax, softmax->beta));
  } else if (const auto* norm = node.as<ops::LayerNorm>()) {
    along_rows(e, kernel_of(Vector::Kind::LayerNorm, norm->epsilon));
  } else if (node.as<ops::MatMul>()) {
    // Weights can be fetched ahead.
    if (e.graph.values[node.inputs[1]].is_constant() && byte_width(e.input_type().dtype) == 1)
      return false;
    lower_product(e);
  } else if (const auto* binary = node.as<ops::Binary>(); binary && has_floats) {
    real_binary(e, *binary);
  } else if (const auto* unary = node.as<ops::Unary>(); unary && has_floats) {
    real_function(e, *unary);
  } else if (const auto* clamp = node.as<ops::Clamp>(); clamp && has_floats) {
    e.copy(e.input(), e.output(), Finish::scaled({}).within(clamp->bounds, e.output_type()));
  } else if ((node.as<ops::Convert>() || node.as<ops::Cast>()) && has_floats) {
    real_conversion(e);
  } else {
    return false;
  }
  return true;
}

class DescribedLowerer final : public compiler::Lowerer {
 public:
  explicit DescribedLowerer(const Npu& npu) : engines_(engines_of(npu)) {
    // Stripes are tall, since arrays take long to fill and cores share a stripe.
    abilities = {.has_one_weight_order = true,
                 .overwrites_by_blocks = true,
                 .runs_empty_streams = true,
                 .lists_few_blockings = true,
                 .step_channels = engines_.channel_granule,
                 .stripe_heights = {1, 4, 8, 14, 28},
                 .products = Products::Any};
  }

  void lower(Emitter& emitter) const override {
    if (!lower_natively(emitter)) lower_to_integer_kernels(emitter);
  }

  std::vector<Matrix::Traversal> traversals(const Matrix& matrix) const override {
    using enum Matrix::Traversal;
    if (!has_im2col() || matrix.y.taps * matrix.x.taps == 1) return {ChannelsFirst};
    if (engines_.vector || engines_.array->has_line_buffers ||
        matrix.blocking.engine == EngineKind::Scalar)
      return {ChannelsFirst, TapsFirst};
    return {TapsFirst};
  }

  void describe_weights(const Weights& weights, Matrix& matrix) const override {
    described::describe_weights(weights, matrix);
  }

  /// With either traversal.
  bool can_run(EngineKind engine, const Instruction& kernel) const override {
    Instruction other = kernel;
    if (auto* matrix = std::get_if<Matrix>(&other.what))
      matrix->traversal = Matrix::Traversal::TapsFirst;
    return described::can_run(engine, kernel, engines_) ||
           described::can_run(engine, other, engines_);
  }

  /// Line buffers read an input once, but are not used where they would pad few channels.
  bool rereads_windows(int64_t channels) const override {
    constexpr int64_t kFewChannels = 8;
    return has_im2col() && (!engines_.array->has_line_buffers || channels < kFewChannels);
  }

 private:
  bool has_im2col() const { return engines_.array && engines_.array->has_im2col; }

  const Engines& engines_;
};

}  // namespace

std::unique_ptr<compiler::Lowerer> make_lowerer(const Npu& npu) {
  return std::make_unique<DescribedLowerer>(npu);
}

}  // namespace tg::described
