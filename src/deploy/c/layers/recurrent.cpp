#include "base/sigmoid16.hpp"
#include "base/text.hpp"
#include "deploy/c/layers/layers.hpp"
#include "graph/ops/integer_lstm.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/svdf.hpp"

namespace tg::c {
namespace {

using ops::Lstm;
using ops::Svdf;

std::vector<Tensor> known_inputs(const Layer& layer) {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < layer.node.inputs.size(); ++i) inputs.push_back(layer.known(i));
  return inputs;
}

/// A struct tg_reals for floats, or for a hybrid layer's weights, whose bytes are signed.
Fields weight_fields(Layer& layer, size_t input) {
  const auto& quant = layer.in(input).quant;
  return {{"data", layer.x(input)},
          {"type", quant ? DType::I8 : DType::F32},
          {"scale", quant ? quant->scale() : 1.F}};
}

class LstmWriter {
 public:
  LstmWriter(Layer& layer, const Lstm& op)
      : layer_(layer),
        op_(op),
        inputs_(known_inputs(layer)),
        depth_(layer.in().shape[2]),
        cells_(type(int{Lstm::kWeights} + Lstm::kOutput).shape[0]),
        width_(layer.out().shape[2]) {}

  void write() {
    const bool is_real = is_float(layer_.in().dtype);
    Fields fields = is_real ? float_fields() : integer_fields();
    fields.insert(fields.end(), {{"depth", depth_}, {"cells", cells_}, {"width", width_}});
    const char* kernel = is_real ? "tg_lstm_float" : "tg_lstm8";
    layer_.unit.use("tg_lstm.h");
    const std::string record = layer_.record(kernel, fields, false);
    const std::string outputs = is_real ? "" : ", " + layer_.scratch(DType::I8, cells_);
    // Sequences are independent, so the steps may come in the order in which they lie.
    const Shape steps(layer_.in().shape.begin(), layer_.in().shape.begin() + 2);
    const auto by_sequence = [&](int64_t size) {
      return op_.is_time_major ? Walk{{0, size}} : Walk{{size, 0}};
    };
    layer_.loops(steps,
                 {{{steps[1] * depth_, depth_}},
                  by_sequence(width_),
                  by_sequence(cells_),
                  {{steps[1] * width_, width_}}},
                 [&](const Indices& at) {
                   layer_.line("{}({}, &{}[{}], &{}[{}], &{}[{}], &{}[{}]{});", kernel, record,
                               layer_.x(), at[0], pointer(Lstm::kHiddenState), at[1],
                               pointer(Lstm::kCellState), at[2], layer_.y(), at[3], outputs);
                 });
  }

 private:
  std::optional<size_t> index_of(int role) const {
    const Tensor* input = op_.find<Tensor>(inputs_, role);
    return input ? std::optional<size_t>(input - inputs_.data()) : std::nullopt;
  }
  const TensorType& type(int role) const { return layer_.in(index_of(role).value()); }
  std::string pointer(int role) const {
    const std::optional<size_t> index = index_of(role);
    return index ? layer_.x(*index) : "NULL";
  }
  Fields weights(int role) const {
    const std::optional<size_t> index = index_of(role);
    return index ? weight_fields(layer_, *index) : Fields{{"data", "NULL"}};
  }

  /// The array of the gates. The input gate's operands count only if it has weights.
  std::string gates(const std::function<Fields(int gate)>& fields) const {
    std::vector<std::string> all;
    for (int gate = index_of(Lstm::kWeights) ? Lstm::kInput : Lstm::kForget; gate < Lstm::kGates;
         ++gate)
      all.push_back(fmt::format("[{}] = {}", gate, Literal(fields(gate))));
    return '{' + join(all, ",\n                ") + '}';
  }

  Fields integer_fields() const {
    const ops::IntegerLstm rules(op_, inputs_);
    const ops::IntegerLstm::Cell& cell = rules.cell;
    const auto gate_fields = [&](int gate) {
      Fields fields{{"weights", pointer(Lstm::kWeights + gate)},
                    {"recurrent_weights", pointer(Lstm::kRecurrentWeights + gate)},
                    {"bias", pointer(Lstm::kBiases + gate)},
                    {"scale", rules.product_scale(Lstm::kWeights + gate)},
                    {"recurrent_scale", rules.product_scale(Lstm::kRecurrentWeights + gate)}};
      if (const int role = Lstm::peephole_role(gate);
          !op_.is_micro && gate != Lstm::kCell && index_of(role)) {
        fields.insert(fields.end(), {{"peephole", pointer(role)},
                                     {"peephole_scale", rules.peephole_scale(role)}});
      }
      return fields;
    };
    const std::span sigmoids = sigmoid16_entries();
    Fields fields{{"x_zero_point", zero_point_of(layer_.in())},
                  {"state_zero_point", zero_point_of(type(Lstm::kHiddenState))},
                  {"hidden_zero_point", cell.hidden_zero_point},
                  {"cell_bits", cell.integer_bits},
                  {"cell_min", cell.range.min},
                  {"cell_max", cell.range.max},
                  {"keeping", cell.keeping},
                  {"adding", cell.adding},
                  {"giving", cell.giving},
                  {"gates", gates(gate_fields)}};
    if (op_.is_micro) {
      fields.emplace_back("sigmoids",
                          layer_.array(DType::U16, Shape(sigmoids.begin(), sigmoids.end())));
    }
    if (index_of(Lstm::kProjection)) {
      fields.insert(fields.end(), {{"projection", pointer(Lstm::kProjection)},
                                   {"projection_bias", pointer(Lstm::kProjectionBias)},
                                   {"projection_scale", rules.projection_scale()},
                                   {"projection_limit", rules.projection_limit(layer_.out())}});
    }
    return fields;
  }

  Fields float_fields() const {
    constexpr float kOpen = std::numeric_limits<float>::infinity();
    // These are by Lstm::Activation.
    constexpr ops::Bounds kActivations[] = {{}, {0, kOpen}, {-1, 1}, {0, 6}, {}};
    const ops::Bounds& bounds = kActivations[static_cast<int>(op_.activation)];
    const auto gate_fields = [&](int gate) {
      Fields fields{{"weights", weights(Lstm::kWeights + gate)},
                    {"recurrent_weights", weights(Lstm::kRecurrentWeights + gate)},
                    {"bias", pointer(Lstm::kBiases + gate)},
                    {"norm_weights", pointer(Lstm::kNormWeights + gate)}};
      if (gate != Lstm::kCell) fields.emplace_back("peephole", weights(Lstm::peephole_role(gate)));
      return fields;
    };
    return {{"is_symmetric", op_.is_symmetric},
            {"has_tanh", op_.activation == Lstm::Activation::Tanh},
            {"min", bounds.min},
            {"max", bounds.max},
            {"cell_limit", op_.cell_limit > 0 ? op_.cell_limit : kOpen},
            {"projection_limit", op_.projection_limit > 0 ? op_.projection_limit : kOpen},
            {"gates", gates(gate_fields)},
            {"projection", weights(Lstm::kProjection)},
            {"projection_bias", pointer(Lstm::kProjectionBias)},
            {"sums", layer_.scratch(DType::F32, 3 * cells_)},
            {"steps", layer_.scratch(DType::I16, std::max({depth_, cells_, width_}))}};
  }

  Layer& layer_;
  const Lstm& op_;
  const std::vector<Tensor> inputs_;
  const int64_t depth_;
  const int64_t cells_;
  const int64_t width_;
};

void write_svdf(Layer& layer, const Svdf& op) {
  const int64_t depth = layer.in().shape[1];
  const int64_t units = layer.out().shape[1];
  const Shape& times = layer.in(Svdf::kTimeWeights).shape;
  const TensorType& state = layer.in(Svdf::kState);
  Fields fields{
      {"depth", depth}, {"units", units}, {"rank", times[0] / units}, {"memory", times[1]}};
  std::string weights;
  std::string steps;
  if (state.quant) {
    const ops::SvdfScales scales = ops::svdf_scales(known_inputs(layer), layer.out());
    fields.insert(fields.end(), {{"state_type", state.dtype},
                                 {"x_zero_point", zero_point_of(layer.in())},
                                 {"state_zero_point", zero_point_of(state)},
                                 {"to_state", scales.to_state},
                                 {"to_output", scales.to_output},
                                 {"result", result_fields(layer.out())}});
    weights = layer.x(Svdf::kFeatureWeights) + ", " + layer.x(Svdf::kTimeWeights);
  } else {
    fields.insert(
        fields.end(),
        {{"is_symmetric", op.is_symmetric}, {"min", op.bounds.min}, {"max", op.bounds.max}});
    weights = layer.record("tg_reals", weight_fields(layer, Svdf::kFeatureWeights), false);
    weights += ", " + layer.record("tg_reals", weight_fields(layer, Svdf::kTimeWeights), false);
    steps =
        ", " + (layer.in(Svdf::kFeatureWeights).quant ? layer.scratch(DType::I16, depth) : "NULL");
  }
  layer.unit.use("tg_svdf.h");
  const std::string record = layer.record("tg_svdf", fields);
  layer.loops({state.shape[0]}, {{{depth}}, {{state.shape[1]}}, {{units}}}, [&](const Indices& at) {
    layer.line("{}({}, &{}[{}], {}, {}, &{}[{}], &{}[{}]{});",
               state.quant ? "tg_svdf8" : "tg_svdf_float", record, layer.x(), at[0], weights,
               layer.x(Svdf::kBias), layer.x(Svdf::kState), at[1], layer.y(), at[2], steps);
  });
}

}  // namespace

bool write_recurrent(Layer& layer) {
  if (const auto* lstm = layer.node.as<Lstm>()) {
    LstmWriter(layer, *lstm).write();
  } else if (const auto* svdf = layer.node.as<Svdf>()) {
    write_svdf(layer, *svdf);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::c
