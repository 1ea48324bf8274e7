#include "quant/language/fixed_graphs.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/blocks.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "language/fixed_runner.hpp"
#include "quant/quantise.hpp"

namespace tg::quant {
namespace {

Tensor bytes_of_rows(const Tensor& matrix) {
  const BlockLayout layout = matrix.type.layout();
  TG_ASSERT(layout.format.group >= layout.columns);
  Tensor bytes = Tensor::zeros({DType::I8, matrix.type.shape});
  Quantisation& quant = bytes.type.quant.emplace();
  for (int64_t row = 0; row < layout.rows; ++row) {
    quant.scales.push_back(layout.scale(matrix.storage->data(), row, 0));
    for (int64_t first = 0; first < layout.columns; first += kStepColumns) {
      int8_t numbers[kStepColumns];
      layout.get_numbers(matrix.storage->data(), row, first / kStepColumns, numbers);
      std::copy_n(numbers, std::min(kStepColumns, layout.columns - first),
                  &bytes.as<int8_t>()[row * layout.columns + first]);
    }
  }
  quant.zero_points.resize(layout.rows);
  return bytes;
}

Tensor hadamard_bytes() {
  std::vector<float> numbers;
  for (int64_t i = 0; i < kStepColumns * kStepColumns; ++i)
    numbers.push_back(language::hadamard(i / kStepColumns, i % kStepColumns));
  return encode(Tensor::from_floats({kStepColumns, kStepColumns}, numbers),
                {DType::I8, Quantisation::per_tensor(numbers[0], 0)});
}

}  // namespace

/// Builds the same operators in floats, to find ranges, and in int16. The value of an operator that
/// computes has the range that was found under the operator's name. The others keep their input's.
class FixedGraphs::Builder {
 public:
  /// If it `observes`, the graph is in floats, with the decoder's own matrices.
  Builder(const FixedGraphs& all, const FixedSpan& span, bool observes)
      : all_(all),
        decoder_(all.decoder_),
        span_(span),
        observes_(observes),
        is_integer_(!observes && all.form_ != Form::Floats),
        size_(decoder_.head_size()) {}

  Graph build() && {
    ValueId x = input("embeddings", {span_.tokens, decoder_.width()}, peak("embeddings"));
    // The mask need only take the highest score of any layer far below the lowest.
    float highest = 0;
    for (layer_ = 0; layer_ < decoder_.layers; ++layer_) highest = std::max(highest, score_peak());
    mask_ = input("mask", {span_.tokens, span_.positions + span_.tokens}, 2 * highest);
    if (decoder_.has("frequencies")) {
      for (const char* name : {"cosines", "sines"})
        rotation_.push_back(input(name, {span_.tokens, 1, size_}, 1));
    }
    for (layer_ = 0; layer_ < span_.layers.value_or(decoder_.layers); ++layer_) {
      if (all_.damping_ && layer_ == all_.damping_->first_layer) {
        gains_ = gains(2 * highest);
        x = damp(x, "input");
      }
      x = binary(Add, x, attend(x), own("attention_sum"));
      x = binary(Add, x, perceive(x), own("mlp_sum"));
    }
    if (span_.gives_logits)
      x = project(group_input(norm(x, "norm"), decoder_.head_name()), decoder_.head_name());
    if (span_.gives_logits || span_.gives_stream)
      graph_.outputs.insert(graph_.outputs.begin(), output(x, "logits"));
    verify(graph_);
    return std::move(graph_);
  }

 private:
  using Binary = ops::Binary;
  using enum Binary::Kind;

  /// Other texts reach further than the calibration did.
  static constexpr float kHeadroom = 1.5F;

  std::string own(std::string_view name) const { return language::in_layer(layer_, name); }
  Shape shape(ValueId x) const { return graph_.type(x).shape; }
  float softmax_beta() const { return 1 / std::sqrt(static_cast<float>(size_)); }
  float peak(const std::string& name) const {
    return is_integer_ ? kHeadroom * all_.peaks_.at(name) : 0;
  }
  /// A hidden score saturates at this, where the softmax takes it for nothing.
  float score_peak() const { return peak(own("scores")) + 8 / softmax_beta(); }

  TensorType type_for(Shape extents, float most) const {
    if (!is_integer_) return {DType::F32, std::move(extents)};
    return activation_encoding({-most, most}, DType::I16, Scales::Symmetric)
        .type(std::move(extents));
  }

  ValueId add_typed(const Op& op, std::vector<ValueId> operands, const std::string& name,
                    TensorType type) {
    const ValueId result = graph_.add_value(name, std::move(type));
    graph_.nodes.push_back({op.clone(), std::move(operands), {result}, {name}});
    return result;
  }

  ValueId add(const Op& op, std::vector<ValueId> operands, const std::string& name,
              std::optional<float> most = {}) {
    Shape extents = op.infer(graph_.types(operands))[0].shape;
    return add_typed(op, std::move(operands), name,
                     type_for(std::move(extents), most ? *most : peak(name)));
  }

  bool converts_ports() const { return is_integer_ && all_.form_ == Form::Int16BetweenFloats; }

  ValueId input(const std::string& name, const Shape& extents, float most) {
    if (!converts_ports()) return graph_.add_input(name, type_for(extents, most));
    return add_typed(ops::Convert(), {graph_.add_input(name, {DType::F32, extents})},
                     name + "/int16", type_for(extents, most));
  }

  ValueId output(ValueId x, const std::string& name) {
    if (converts_ports()) return add_typed(ops::Convert(), {x}, name, {DType::F32, shape(x)});
    if (!observes_) graph_.values[x].name = name;
    return x;
  }

  ValueId binary(Binary::Kind kind, ValueId a, ValueId b, const std::string& name,
                 std::optional<float> most = {}) {
    Binary op;
    op.kind = kind;
    return add(op, {a, b}, name, most);
  }

  ValueId constant(const std::string& name, const Tensor& floats) {
    const Encoding encoding = activation_encoding(Range::of(floats), DType::I16, Scales::Symmetric);
    return graph_.add_constant(name + "/constant", is_integer_ ? encode(floats, encoding) : floats);
  }

  ValueId with_vector(Binary::Kind kind, ValueId x, const std::string& name) {
    return binary(kind, x, constant(name, decoder_.at(name)), name);
  }

  /// The Damping's factor for each token, as [tokens, 1]. The graph's first token starts the text
  /// if the mask hides the first cached position from it, where the mask is at `-hidden`.
  ValueId gains(float hidden) {
    const Shape column{span_.tokens, 1};
    const bool has_cache = span_.positions > 0;
    std::vector<float> numbers(span_.tokens, has_cache ? 0 : 1);
    numbers[0] = has_cache ? (1 - all_.damping_->gain) / hidden : all_.damping_->gain;
    const ValueId own_numbers = constant("gains", Tensor::from_floats(column, numbers));
    if (!has_cache) return own_numbers;
    const ValueId first = slice(reshape(mask_, {1, span_.tokens, shape(mask_)[1]}), 0, 1);
    return binary(Add, binary(Mul, reshape(first, column), own_numbers, "gains/change", 1),
                  constant("one", Tensor::from_floats({1}, std::vector{1.0F})), "gains", 1);
  }

  ValueId damp(ValueId x, const std::string& name) {
    return gains_ ? binary(Mul, x, *gains_, own(name + "/damped")) : x;
  }

  /// Projects `x` into the residual stream. Damping comes as early as it can, so that no value has
  /// the range of a massive activation: that is on `factor`, unless the matrix has a bias.
  ValueId to_stream(const std::string& matrix, ValueId factor, std::optional<ValueId> other = {}) {
    const bool has_bias = decoder_.has(own(matrix) + ".bias");
    ValueId x = has_bias ? factor : damp(factor, matrix);
    if (other) x = binary(Mul, *other, x, own("gated"));
    x = project(group_input(x, own(matrix)), own(matrix));
    return has_bias ? damp(x, matrix) : x;
  }

  ValueId move(const Op& op, std::vector<ValueId> operands) {
    const std::string layer = graph_.values[operands[0]].name;
    const TensorType type =
        graph_.type(operands[0]).with_shape(op.infer(graph_.types(operands))[0].shape);
    const ValueId result = add_typed(op, std::move(operands), layer, type);
    graph_.values[result].name += "/moved";
    return result;
  }

  ValueId reshape(ValueId x, Shape to) {
    ops::Reshape op;
    op.shape = std::move(to);
    return move(op, {x});
  }

  ValueId transpose(ValueId x, Shape order) {
    ops::Transpose op;
    op.order = std::move(order);
    return move(op, {x});
  }

  /// These two functions work along the last of three axes.
  ValueId slice(ValueId x, int64_t start, int64_t size) {
    ops::Slice op;
    op.start = {0, 0, start};
    op.size = {shape(x)[0], shape(x)[1], size};
    op.step = {1, 1, 1};
    return move(op, {x});
  }

  ValueId concat(std::vector<ValueId> parts) {
    ops::Concat op;
    op.axis = 2;
    return move(op, std::move(parts));
  }

  ValueId multiply(ValueId x, const std::string& matrix, const std::string& name) {
    const Value& weights = all_.matrices_.at(matrix);
    graph_.values.push_back(weights);
    std::vector<ValueId> operands{x, static_cast<ValueId>(graph_.values.size() - 1)};
    if (decoder_.has(matrix + ".bias")) {
      Tensor bias = decoder_.at(matrix + ".bias");
      if (is_integer_) bias = encode_bias(bias.reals(), graph_.type(x), *weights.type.quant);
      operands.push_back(graph_.add_constant(matrix + ".bias", bias));
    }
    return add(ops::FullyConnected(), operands, name);
  }

  ValueId project(ValueId x, const std::string& name) {
    if (!observes_) return multiply(x, name, name);
    std::vector<ValueId> operands{x, graph_.add_constant(name, decoder_.at(name))};
    if (decoder_.has(name + ".bias"))
      operands.push_back(graph_.add_constant(name, decoder_.at(name + ".bias")));
    return add(ops::BlockProduct(), operands, name);
  }

  ValueId norm(ValueId x, const std::string& name) {
    ops::Normalise op;
    op.axes = {graph_.type(x).rank() - 1};
    op.centres = decoder_.has(name + ".bias");
    op.epsilon = decoder_.epsilon;
    // No element can be larger than this.
    const float most = std::sqrt(static_cast<float>(shape(x).back()));
    if (converts_ports()) {
      // ONNX has no integer form of it.
      const TensorType floats{DType::F32, shape(x)};
      x = add_typed(op, {add_typed(ops::Convert(), {x}, name + "/float", floats)}, name + "/core",
                    floats);
      x = add_typed(ops::Convert(), {x}, name + "/normalised", type_for(shape(x), most));
    } else {
      x = add(op, {x}, name + "/normalised", most);
    }
    x = with_vector(Mul, x, name);
    return op.centres ? with_vector(Add, x, name + ".bias") : x;
  }

  /// The input of the MatrixGroup whose first matrix has this name.
  ValueId group_input(ValueId x, const std::string& name) {
    if (!decoder_.has(name + ".balance")) return x;
    const ValueId steps = reshape(with_vector(Mul, x, name + ".balance"),
                                  {graph_.type(x).elements() / kStepColumns, kStepColumns});
    return reshape(multiply(steps, "hadamard", name + "/mixed"), shape(x));
  }

  /// Gives the queries, the keys or the values as [tokens, heads, size].
  ValueId heads_of(ValueId x, std::string name, bool rotates) {
    x = project(x, name);
    x = reshape(x, {span_.tokens, shape(x)[1] / size_, size_});
    if (decoder_.has(name + "_norm")) x = norm(x, name += "_norm");
    if (!rotates || rotation_.empty()) return x;
    const int64_t pairs = decoder_.at("frequencies").type.elements();
    std::vector<ValueId> parts{slice(x, pairs, pairs), slice(x, 0, pairs)};
    if (2 * pairs < size_) parts.push_back(slice(x, 2 * pairs, size_ - 2 * pairs));
    const float most = peak(name);
    const ValueId along = binary(Mul, x, rotation_[0], name + "/along", most);
    const ValueId across = binary(Mul, concat(parts), rotation_[1], name + "/across", most);
    // A turn can make an element larger by this factor, at a position that calibration has not
    // seen.
    return binary(Add, along, across, name + "/rotated", std::sqrt(2.0F) * most);
  }

  /// Makes `fresh` an output, and gives the input with the cache that it goes into.
  ValueId cache_for(ValueId fresh, int axis, std::string_view kind) {
    TensorType type = graph_.type(fresh);
    type.shape[axis] = span_.positions;
    graph_.outputs.push_back(output(fresh, fmt::format("{}.{}", kind, layer_)));
    const std::string name = fmt::format("past_{}.{}", kind, layer_);
    if (!converts_ports()) return graph_.add_input(name, type);
    return add_typed(ops::Convert(), {graph_.add_input(name, {DType::F32, type.shape})},
                     name + "/int16", type);
  }

  /// The cached and the new tokens are multiplied apart, so that the cache is never copied.
  ValueId attend(ValueId x) {
    x = group_input(norm(x, own("attention_norm")), own("query"));
    const ValueId keys = transpose(heads_of(x, own("key"), true), {1, 2, 0});
    const ValueId values = transpose(heads_of(x, own("value"), false), {1, 0, 2});
    const int64_t groups = shape(keys)[0], rows = decoder_.heads / groups * span_.tokens;
    const int64_t past = span_.positions, all = past + span_.tokens;
    const ValueId queries =
        reshape(transpose(heads_of(x, own("query"), true), {1, 0, 2}), {groups, rows, size_});
    const auto product = [&](ValueId a, ValueId b, std::string_view name, float most) {
      return add(ops::MatMul(), {a, b}, own(name), most);
    };
    ValueId scores = product(queries, keys, "scores", score_peak());
    if (past > 0)
      scores = concat(
          {product(queries, cache_for(keys, 2, "keys"), "past_scores", score_peak()), scores});
    scores = binary(Add, reshape(scores, {decoder_.heads, span_.tokens, all}), mask_,
                    own("masked_scores"), score_peak());
    ops::Softmax softmax;
    softmax.beta = softmax_beta();
    TensorType type = type_for(shape(scores), 1);
    if (is_integer_) type.quant = Quantisation::per_tensor(0x1p-15F, 0);
    const ValueId shares =
        reshape(add_typed(softmax, {scores}, own("softmax"), type), {groups, rows, all});
    const float most = peak(own("value"));
    x = product(past > 0 ? slice(shares, past, span_.tokens) : shares, values, "mixed_values",
                most);
    if (past > 0)
      x = binary(Add,
                 product(slice(shares, 0, past), cache_for(values, 1, "values"),
                         "past_mixed_values", most),
                 x, own("attention"), most);
    x = transpose(reshape(x, {decoder_.heads, span_.tokens, size_}), {1, 0, 2});
    return to_stream("output", reshape(x, {span_.tokens, decoder_.heads * size_}));
  }

  ValueId perceive(ValueId x) {
    x = group_input(norm(x, own("mlp_norm")), own("up"));
    const bool is_gated = decoder_.has(own("gate"));
    const ValueId up = project(x, own("up"));
    ops::Unary function;
    function.kind = decoder_.function();
    x = add(function, {is_gated ? project(x, own("gate")) : up}, own("activation"));
    return is_gated ? to_stream("down", up, x) : to_stream("down", x);
  }

  const FixedGraphs& all_;
  const language::Decoder& decoder_;
  const FixedSpan& span_;
  bool observes_, is_integer_;
  int64_t size_;  ///< The size of a head.
  Graph graph_;
  int64_t layer_ = 0;
  ValueId mask_ = 0;
  std::optional<ValueId> gains_;   ///< It is set from the first layer that is damped.
  std::vector<ValueId> rotation_;  ///< The cosines and the sines, if positions are rotary.
};

FixedGraphs::FixedGraphs(language::Decoder decoder, Form form, std::span<const Tensor> windows,
                         const LanguageWork& work)
    : decoder_(std::move(decoder)), form_(form) {
  constexpr size_t kMostWindows = 8;
  const auto add_matrix = [&](const std::string& name, const Tensor& bytes, bool as_floats) {
    matrices_[name] = weights_value(name + "/weights", bytes, as_floats);
  };
  if (form != Form::Floats) {
    add_matrix("hadamard", hadamard_bytes(), true);
    damping_ = find_damping(windows.first(1), work);
    std::vector<Tensor> some;
    for (size_t i = 0, count = std::min(windows.size(), kMostWindows); i < count; ++i)
      some.push_back(windows[i * windows.size() / count]);
    observe(some, work, [&](const std::string& name, const Tensor& tensor) {
      peaks_[name] = std::max(peaks_[name], Range::of(tensor).peak());
    });
  }
  add_matrix("hadamard", hadamard_bytes(), form == Form::Floats);
  for (int64_t layer = 0; layer <= decoder_.layers; ++layer) {
    for (const language::MatrixGroup& group : matrix_groups(decoder_, layer)) {
      for (const std::string& name : group)
        add_matrix(name, bytes_of_rows(decoder_.at(name)), form == Form::Floats);
    }
  }
}

void FixedGraphs::observe(
    std::span<const Tensor> windows, const LanguageWork& work,
    const std::function<void(const std::string&, const Tensor&)>& take) const {
  const int64_t length = windows[0].type.elements();
  cpu::Executor executor(Builder(*this, {length}, true).build(), work.pool, {}, cpu::Fusion::Off);
  for (int64_t done = 0; const Tensor& window : windows) {
    executor.run(
        language::fixed_inputs(decoder_, window.as<language::Token>(), length, 0, 0,
                               decoder_.head_size()),
        [&](ValueId id, const Tensor& tensor) { take(executor.graph().values[id].name, tensor); });
    work.progress("Finding ranges", ++done, std::ssize(windows));
  }
}

std::optional<FixedGraphs::Damping> FixedGraphs::find_damping(std::span<const Tensor> windows,
                                                              const LanguageWork& work) const {
  // The first token's peak and mean square after each layer, and the other tokens' peak.
  std::vector<float> peaks, powers;
  float others = 0;
  observe(windows, work, [&](const std::string& name, const Tensor& tensor) {
    if (!name.ends_with("mlp_sum")) return;
    peaks.push_back(0);
    powers.push_back(0);
    for (int64_t i = 0; const float x : tensor.as<float>()) {
      const bool is_first = i++ < decoder_.width();
      float& peak = is_first ? peaks.back() : others;
      peak = std::max(peak, std::abs(x));
      if (is_first) powers.back() += x * x / static_cast<float>(decoder_.width());
    }
  });
  const auto massive = std::ranges::find_if(peaks, [&](float peak) { return peak > 4 * others; });
  const int64_t layer = std::max<int64_t>(massive - peaks.begin(), 1);
  if (massive == peaks.end() || layer == decoder_.layers) return std::nullopt;
  // The norms' epsilon must stay a small part of the damped token's mean square.
  const float least =
      std::sqrt(100 * decoder_.epsilon / std::ranges::min(std::span(powers).subspan(layer - 1)));
  const float gain = std::max({others / std::ranges::max(peaks), least, 1.0F / 256});
  return gain < 1 ? std::optional(Damping{layer, gain}) : std::nullopt;
}

Graph FixedGraphs::graph(const FixedSpan& span) const {
  return Builder(*this, span, false).build();
}

}  // namespace tg::quant
