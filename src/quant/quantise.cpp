#include "quant/quantise.hpp"

#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/bfloat16.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/unary.hpp"
#include "graph/state.hpp"
#include "graph/taps.hpp"
#include "passes/decompose.hpp"
#include "passes/driver.hpp"
#include "passes/rewrites.hpp"
#include "quant/recurrent.hpp"
#include "quant/variables.hpp"

namespace tg::quant {
namespace {

using ops::Binary;

/// 1 / `divisor`, or nothing if that is not finite.
std::optional<Tensor> reciprocal(const Tensor& divisor) {
  std::vector<float> numbers = divisor.reals();
  for (float& number : numbers) {
    number = 1 / number;
    if (!std::isfinite(number)) return std::nullopt;
  }
  return Tensor::from_floats(divisor.type.shape, numbers);
}

/// The operand at whose zero the node's result is infinite.
std::optional<size_t> operand_with_pole(const Node& node) {
  using Function = ops::Unary::Kind;
  if (node.as<Binary>() && node.as<Binary>()->kind == Binary::Kind::Div) return 1;
  const auto* unary = node.as<ops::Unary>();
  if (unary && (unary->kind == Function::Rsqrt || unary->kind == Function::Log)) return 0;
  return std::nullopt;
}

/// The encoding in `dtype` that holds exactly the 8-bit numbers in which the model stores a
/// constant, if it has one scale or one for each output channel.
std::optional<Encoding> own_encoding(const Value& value, DType dtype) {
  if (!value.origin || byte_width(value.origin->type.dtype) != 1 || byte_width(dtype) != 1)
    return std::nullopt;
  const Quantisation& quant = *value.origin->type.quant;
  if (quant.axis != 0 || std::ranges::count(quant.scales, 0.0F) > 0) return std::nullopt;
  return as_bytes_of(value.origin->type, dtype);
}

/// What a constant operand can be cut to without changing the result of a sum or a product, which
/// saturates anyway. A mask's -FLT_MAX would otherwise leave no step for anything else.
Range telling_part(const Binary& op, bool is_first, const TensorType& other,
                   const TensorType& result) {
  const Range x = Range::held_by(other);
  const Range y = Range::held_by(result);
  if (op.kind == Binary::Kind::Add) return {y.min - x.max, y.max - x.min};
  if (op.kind == Binary::Kind::Sub)
    return is_first ? Range{y.min + x.min, y.max + x.max} : Range{x.min - y.max, x.max - y.min};
  const float most =
      op.kind == Binary::Kind::Mul ? y.peak() / other.quant->scale() : Range::kInfinity;
  return {-most, most};
}

/// Builds the integer graph. That starts with all values of the float graph, under the same ids,
/// and gains their integer forms.
class Quantiser {
 public:
  Quantiser(const Graph& source, const Calibration& calibration, const Choices& choices)
      : source_(source),
        calibration_(calibration),
        choices_(choices),
        graph_{source.values, {}, source.inputs, source.outputs},
        forms_(source.values.size()) {}

  Draft run() {
    std::vector<std::optional<size_t>> node_forms;
    for (; index_ < source_.nodes.size(); ++index_) {
      const Node& node = source_.nodes[index_];
      sources_ = node.sources;
      const size_t first = graph_.nodes.size();
      in_context([&] { return describe(node); }, [&] { translate(node); });
      std::optional<size_t>& form = node_forms.emplace_back();
      for (size_t i = first; i < graph_.nodes.size(); ++i) {
        if (graph_.nodes[i].op->name() == node.op->name()) form = i;
      }
    }
    for (const ValueId id : source_.outputs) make_float(id);
    return {std::move(graph_), std::move(layers_), std::move(node_forms)};
  }

 private:
  struct Forms {
    /// The integer and float16 values that stand for it. The first is the one that its producer
    /// writes.
    std::vector<ValueId> stored;
    /// Until a Convert writes the float value: the layers that it came from.
    std::optional<std::vector<std::string>> pending_float;
    bool is_born_float = false;
    std::optional<ValueId> bfloat16;
  };

  void translate(const Node& node) {
    const Treatment treatment = treatment_of(source_, node);
    const Precision precision = choices_.format(index_).activations;
    if (is_variable(node)) return add_variable(node);
    if (accesses_variable(node)) return add_access(node);
    if (is_float_recurrence(source_, node)) return add_recurrence(node, precision);
    if (precision == Precision::Float16) return add_in_float16(node, treatment);
    if (precision == Precision::BFloat16) return add_in_bfloat16(node, treatment);
    if (precision == Precision::Float32 && choices_.format(index_).weight_only &&
        treatment == Treatment::Weighted)
      return add_weighted(node);
    if (precision == Precision::Float32) return keep(node);
    dtype_ = dtype_of(precision);
    const bool has_form = treatment == Treatment::Weighted || treatment == Treatment::Alias ||
                          dtype_ != DType::I16 ||
                          (!node.as<ops::Convert>() && has_form_in(source_, node, dtype_));
    if (!has_form || (treatment != Treatment::Quantise && !has_encodings(node))) return keep(node);
    switch (treatment) {
      case Treatment::Keep:
        return keep(node);
      case Treatment::Weighted:
        return add_weighted(node);
      case Treatment::Requantising:
        return add_requantising(node);
      case Treatment::Selecting:
      case Treatment::Moving:
        return add_sharing(node);
      case Treatment::Alias:
        return define(node.outputs[0], integer(node.inputs[0]));
      case Treatment::Dequantise:
        return add_dequantise(node);
      case Treatment::Quantise:
        return add_quantise(node);
    }
  }

  void add_variable(Node node) {
    const ValueId id = node.outputs[0];
    const std::optional<DType> dtype = variable_type(source_, id, choices_);
    if (dtype) dtype_ = *dtype;
    if (!dtype || !encoding_of(id)) return keep(node);
    const Encoding encoding = encoding_of(id).value();
    for (ValueId& first : node.inputs) first = integer(first, encoding);
    node.outputs = forms_[id].stored = {add_integer_value(id, encoding)};
    graph_.nodes.push_back(std::move(node));
  }

  void add_access(const Node& node) {
    if (forms_[node.inputs[0]].stored.empty()) return keep(node);
    const ValueId variable = forms_[node.inputs[0]].stored[0];
    const Encoding encoding{graph_.type(variable).dtype, *graph_.type(variable).quant};
    if (!node.outputs.empty()) return add_result(node, node.op, {variable}, encoding);
    const ValueId contents = integer(node.inputs[1], encoding);
    graph_.nodes.push_back({node.op, {variable, contents}, {}, node.sources});
  }

  void add_recurrence(const Node& node, Precision precision) {
    const Format& format = choices_.format(index_);
    if (format.weight_only) {
      make_float(node.inputs[0]);
      return graph_.nodes.push_back(with_stored_weights(graph_, node));
    }
    dtype_ = DType::I8;
    if (precision != Precision::Int8 || !has_fused_int8_form(source_, node) || !has_encodings(node))
      return keep(node);
    const ValueId x = integer(node.inputs[0]);
    const ValueId result = add_integer_value(node.outputs[0], encoding_of(node.outputs[0]).value());
    define(node.outputs[0], result);
    add_fused_int8(graph_, node, x, result, format.weight_bits);
  }

  /// This function and the next give encodings in the type of the node in hand.
  const std::optional<Encoding>& encoding_of(ValueId id) {
    std::vector<std::optional<Encoding>>& all = encodings_[dtype_];
    if (all.empty()) {
      all =
          choose_encodings(source_, dtype_ == DType::I16 ? calibration_.wide : calibration_.narrow,
                           choices_, dtype_);
    }
    return all[id];
  }

  std::optional<Encoding> fixed_for(const Node& node) const {
    return fixed_encoding(source_, node, dtype_, choices_.scheme.scales);
  }

  Encoding encoding_for(const Tensor& constant) const {
    return activation_encoding(Range::of(constant), dtype_, choices_.scheme.scales);
  }

  bool has_encodings(const Node& node) {
    const auto is_known = [&](ValueId id) {
      return !is_quantisable(source_.type(id)) || source_.values[id].is_constant() ||
             encoding_of(id);
    };
    return std::all_of(node.inputs.begin(), node.inputs.end(), is_known) &&
           std::all_of(node.outputs.begin(), node.outputs.end(), is_known);
  }

  // Between these two the numbers stay in 8 bits. What then goes unread is removed at the end.
  void add_quantise(const Node& node) {
    const Encoding encoding = *fixed_for(node);
    ValueId same_numbers = 0;
    if (forms_[node.inputs[0]].pending_float) {
      same_numbers = integer(node.inputs[0], encoding);
    } else {
      same_numbers = add_integer_value(node.outputs[0], encoding);
      graph_.nodes.push_back({node.op, node.inputs, {same_numbers}, node.sources});
    }
    forms_[node.outputs[0]].stored = {same_numbers};
    graph_.nodes.push_back({convert_, {same_numbers}, node.outputs, node.sources});
  }

  void add_dequantise(const Node& node) {
    const bool was_stored = !forms_[node.inputs[0]].stored.empty();
    if (!was_stored) keep(node);
    const ValueId same_numbers = integer(node.inputs[0], *fixed_for(node));
    was_stored ? define(node.outputs[0], same_numbers)
               : void(forms_[node.outputs[0]].stored = {same_numbers});
  }

  void keep(Node node) {
    for (const ValueId id : node.inputs) make_float(id);
    if (const std::optional<size_t> index = operand_with_pole(node))
      node.inputs[*index] = kept_from_zero(node.inputs[*index]);
    graph_.nodes.push_back(std::move(node));
  }

  /// Rounding takes a model's own guard against zeros away. So a value that was never negative on
  /// the samples is kept half a step above zero.
  ValueId kept_from_zero(ValueId id) {
    const Forms& forms = forms_[id];
    if (forms.stored.empty() || forms.is_born_float || id >= std::ssize(calibration_.narrow) ||
        source_.values[id].is_constant() || calibration_.narrow[id].min < 0 ||
        !graph_.type(forms.stored.front()).quant)
      return id;
    auto clamp = std::make_shared<ops::Clamp>();
    clamp->bounds.min = graph_.type(forms.stored.front()).quant->scale() / 2;
    const ValueId result = graph_.add_value(source_.values[id].name + "/guarded", source_.type(id));
    graph_.nodes.push_back({std::move(clamp), {id}, {result}, sources_});
    return result;
  }

  bool computes_in_16_bits(const Node& node, Treatment treatment) const {
    const auto is_single = [&](ValueId id) { return source_.type(id).dtype == DType::F32; };
    return treatment != Treatment::Dequantise && treatment != Treatment::Alias &&
           node.outputs.size() == 1 && is_single(node.outputs[0]) && !node.inputs.empty() &&
           is_single(node.inputs[0]) && !needs_exact_numbers(node);
  }

  void add_in_float16(Node node, Treatment treatment) {
    if (!computes_in_16_bits(node, treatment) || !has_form_in(source_, node, DType::F16))
      return keep(node);
    for (ValueId& id : node.inputs) {
      if (source_.type(id).dtype == DType::F32) id = float16(id);
    }
    const ValueId result = add_float16_value(node.outputs[0]);
    define(std::exchange(node.outputs[0], result), result);
    graph_.nodes.push_back(std::move(node));
  }

  ValueId add_float16_value(ValueId id) {
    return graph_.add_value(source_.values[id].name + "/float16",
                            {DType::F16, source_.type(id).shape});
  }

  ValueId float16(ValueId id) {
    Forms& forms = forms_[id];
    for (const ValueId form : forms.stored) {
      if (graph_.type(form).dtype == DType::F16) return form;
    }
    const ValueId result = add_float16_value(id);
    if (source_.values[id].is_constant()) {
      const Tensor rounded = Tensor::zeros(graph_.type(result));
      ops::store_reals(Reals(source_.values[id].constant()), rounded);
      graph_.values[result].data = rounded.storage;
    } else {
      make_float(id);
      forms.is_born_float |= forms.stored.empty();
      graph_.nodes.push_back({convert_, {id}, {result}, sources_});
    }
    return forms.stored.emplace_back(result);
  }

  void add_in_bfloat16(Node node, Treatment treatment) {
    if (!computes_in_16_bits(node, treatment)) return keep(node);
    for (ValueId& id : node.inputs) {
      if (source_.type(id).dtype == DType::F32) id = bfloat16(id);
    }
    const ValueId result = node.outputs[0];
    forms_[result].bfloat16 = result;
    if (treatment == Treatment::Moving) return graph_.nodes.push_back(std::move(node));
    node.outputs = {graph_.add_value(source_.values[result].name + "/sum", source_.type(result))};
    graph_.nodes.push_back(node);
    graph_.nodes.push_back({std::make_shared<ops::Bfloat16>(), node.outputs, {result}, sources_});
  }

  ValueId bfloat16(ValueId id) {
    std::optional<ValueId>& form = forms_[id].bfloat16;
    if (form) return *form;
    const Value& value = source_.values[id];
    const std::string name = value.name + "/bfloat16";
    if (value.is_constant())
      return *(form = graph_.add_constant(name, ops::rounded_to_bfloat16(value.constant())));
    make_float(id);
    form = graph_.add_value(name, value.type);
    graph_.nodes.push_back({std::make_shared<ops::Bfloat16>(), {id}, {*form}, sources_});
    return *form;
  }

  /// The floats that the integer form of a value stands for.
  ValueId rounded(ValueId id) {
    const ValueId stored = integer(id);
    const ValueId result = graph_.add_value(source_.values[id].name + "/rounded", source_.type(id));
    graph_.nodes.push_back({convert_, {stored}, {result}, sources_});
    return result;
  }

  void add_weighted(const Node& node) {
    const bool weight_only = choices_.format(index_).weight_only;
    const bool adds_floats = weight_only || choices_.has_float_sums;
    if (weight_only) make_float(node.inputs[0]);
    const ValueId x = weight_only ? node.inputs[0] : integer(node.inputs[0]);
    const std::vector<float> bias = bias_of(source_, node);
    const Encoding output = weight_only ? Encoding{DType::F32, Quantisation::per_tensor(1, 0)}
                                        : encoding_of(node.outputs[0]).value();
    const Value& weights = source_.values[node.inputs[1]];
    const Scheme& scheme = choices_.scheme;
    const int bits = choices_.format(index_).weight_bits;
    const std::optional<Encoding> own = own_encoding(weights, DType::I8);
    const bool keeps_own = own && !choices_.rounds_anew && bits == 8 &&
                           scheme.scales != Scales::PowerOfTwo &&
                           (scheme.weights != Granularity::PerTensor || !own->quant.is_per_axis());
    const Tensor stored = keeps_own
                              ? encode(weights.constant(), *own)
                              : WeightGrid(weights.constant(), bias,
                                           {graph_.type(x), output.quant.scale()}, scheme, bits)
                                    .round(weights.constant());
    const auto [known, is_new] = rounded_weights_.try_emplace(
        {node.inputs[1], bits, adds_floats, stored.type.quant->scales}, graph_.values.size());
    if (is_new) graph_.values.push_back(weights_value(weights.name + "/int8", stored, adds_floats));
    // Layers that share a bias seldom share its scale, so each gets its own.
    const ValueId own_bias =
        graph_.add_constant(source_.values[node.outputs[0]].name + "/bias",
                            adds_floats ? Tensor::from_floats({std::ssize(bias)}, bias)
                                        : encode_bias(bias, graph_.type(x), *stored.type.quant));
    if (adds_floats) {
      const ValueId real = weight_only ? x : rounded(node.inputs[0]);
      graph_.nodes.push_back(
          {node.op, {real, known->second, own_bias}, node.outputs, node.sources});
    } else {
      add_result(node, node.op, {x, known->second, own_bias}, output);
    }
    if (!keeps_own) layers_.push_back({index_, graph_.nodes.size() - 1});
  }

  void add_requantising(const Node& node) {
    if (choices_.has_float_sums && node.as<ops::MatMul>()) {
      const std::vector<ValueId> operands{rounded(node.inputs[0]), rounded(node.inputs[1])};
      return graph_.nodes.push_back({node.op, operands, node.outputs, node.sources});
    }
    if (!is_quantisable(source_.type(node.outputs[0]))) {
      // An index, such as ArgMax gives, has no encoding.
      Node on_integers = node;
      on_integers.inputs[0] = integer(node.inputs[0]);
      return graph_.nodes.push_back(std::move(on_integers));
    }
    const Encoding output = fixed_for(node).value_or(encoding_of(node.outputs[0]).value());
    if (const std::optional<ValueId> factor = factor_instead(node)) {
      auto product = std::make_shared<Binary>(*node.as<Binary>());
      product->kind = Binary::Kind::Mul;
      return add_result(node, std::move(product), {integer(node.inputs[0]), *factor}, output);
    }
    std::vector<ValueId> operands = node.inputs;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!is_quantisable(source_.type(operands[i]))) continue;
      const std::optional<ValueId> cut = cut_constant(node, i, output);
      operands[i] = cut ? *cut : integer(operands[i]);
    }
    add_result(node, node.op, std::move(operands), output);
  }

  /// For a constant operand that is larger than its telling_part().
  std::optional<ValueId> cut_constant(const Node& node, size_t index, const Encoding& output) {
    const Value& value = source_.values[node.inputs[index]];
    if (!node.as<Binary>() || !value.is_constant() || value.origin) return std::nullopt;
    const ValueId other = integer(node.inputs[1 - index]);
    const Range part =
        telling_part(*node.as<Binary>(), index == 0, graph_.type(other), output.type({}));
    std::vector<float> numbers = value.constant().reals();
    const auto is_outside = [&](float number) { return number < part.min || number > part.max; };
    if (std::ranges::none_of(numbers, is_outside)) return std::nullopt;
    for (float& number : numbers) number = part.clamp(number);
    const Tensor cut = Tensor::from_floats(value.type.shape, numbers);
    return graph_.add_constant(value.name + "/cut", encode(cut, encoding_for(cut)));
  }

  /// For a square, or a division by a constant: the factor that makes it a Mul, which NPUs have.
  std::optional<ValueId> factor_instead(const Node& node) {
    const auto* op = node.as<Binary>();
    if (!op) return std::nullopt;
    if (op->kind == Binary::Kind::Pow) return integer(node.inputs[0]);
    const Value& divisor = source_.values[node.inputs[1]];
    if (op->kind != Binary::Kind::Div || !divisor.is_constant()) return std::nullopt;
    const std::optional<Tensor> factor = reciprocal(divisor.constant());
    if (!factor) return std::nullopt;
    return graph_.add_constant(divisor.name + "/reciprocal",
                               encode(*factor, encoding_for(*factor)));
  }

  void add_sharing(const Node& node) {
    const Encoding encoding = encoding_of(node.outputs[0]).value();
    std::vector<ValueId> operands = node.inputs;
    for (ValueId& id : operands) {
      if (is_quantisable(source_.type(id))) id = integer(id, encoding);
    }
    add_result(node, node.op, std::move(operands), encoding);
  }

  void add_result(const Node& node, std::shared_ptr<const Op> op, std::vector<ValueId> operands,
                  const Encoding& encoding) {
    ValueId result = node.outputs[0];
    if (is_quantisable(source_.type(result))) {
      result = add_integer_value(node.outputs[0], encoding);
      define(node.outputs[0], result);
    }
    graph_.nodes.push_back({std::move(op), std::move(operands), {result}, node.sources});
  }

  void define(ValueId id, ValueId integer_form) { forms_[id] = {{integer_form}, sources_}; }

  std::string name_of(ValueId id, const Encoding& encoding) const {
    return fmt::format("{}/{}", source_.values[id].name, dtype_name(encoding.dtype));
  }

  ValueId add_integer_value(ValueId id, const Encoding& encoding) {
    return graph_.add_value(name_of(id, encoding), encoding.type(source_.type(id).shape));
  }

  /// Converts `from` to an integer form of `id`.
  ValueId add_convert(ValueId from, ValueId id, const Encoding& encoding) {
    const ValueId result = add_integer_value(id, encoding);
    graph_.nodes.push_back({convert_, {from}, {result}, sources_});
    return result;
  }

  /// A form of a float value in the precision of the node in hand, with whatever scale suits it.
  ValueId integer(ValueId id) {
    const Value& value = source_.values[id];
    const std::optional<Encoding> own = own_encoding(value, dtype_);
    if (own && !own->quant.is_per_axis()) return integer(id, *own);
    if (value.is_constant()) return integer(id, encoding_for(value.constant()));
    for (const ValueId form : forms_[id].stored) {
      if (graph_.type(form).dtype == dtype_) return form;
    }
    return integer(id, encoding_of(id).value());
  }

  std::optional<ValueId> find_form(ValueId id, const Encoding& encoding) const {
    for (const ValueId form : forms_[id].stored) {
      const TensorType& type = graph_.type(form);
      if (type.dtype == encoding.dtype && type.quant == encoding.quant) return form;
    }
    return std::nullopt;
  }

  ValueId integer(ValueId id, const Encoding& encoding) {
    if (const std::optional<ValueId> form = find_form(id, encoding)) return *form;
    std::vector<ValueId>& known = forms_[id].stored;
    const Value& value = source_.values[id];
    if (value.is_constant()) {
      return known.emplace_back(
          graph_.add_constant(name_of(id, encoding), encode(value.constant(), encoding)));
    }
    // An int8 form that was made from floats has lost what a wider one is meant to keep.
    const bool is_from_floats =
        known.empty() || (forms_[id].is_born_float && encoding.dtype == DType::I16);
    forms_[id].is_born_float |= known.empty();
    return known.emplace_back(add_convert(is_from_floats ? id : known.front(), id, encoding));
  }

  void make_float(ValueId id) {
    Forms& forms = forms_[id];
    if (!forms.pending_float) return;
    graph_.nodes.push_back({convert_, {forms.stored.front()}, {id}, *forms.pending_float});
    forms.pending_float.reset();
  }

  const Graph& source_;
  const Calibration& calibration_;
  const Choices& choices_;
  std::map<DType, std::vector<std::optional<Encoding>>> encodings_;
  const std::shared_ptr<const Op> convert_ = std::make_shared<ops::Convert>();
  Graph graph_;
  std::vector<Forms> forms_;
  std::vector<Draft::Layer> layers_;
  /// By the float weights, the bits, whether they are held as floats, and the scales.
  std::map<std::tuple<ValueId, int, bool, std::vector<float>>, ValueId> rounded_weights_;
  // These members describe the node in hand.
  size_t index_ = 0;
  DType dtype_ = DType::I8;
  std::vector<std::string> sources_;
};

}  // namespace

bool has_float_compute(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    // A board can run these in floats, so they do not call for samples.
    if (is_float_recurrence(graph, node)) return false;
    const Treatment treatment = treatment_of(graph, node);
    // Attention and LayerNorm have an integer form once they are spelt out.
    const bool is_compound = node.as<ops::Attention>() || node.as<ops::LayerNorm>();
    return is_compound || treatment == Treatment::Weighted ||
           treatment == Treatment::Requantising || treatment == Treatment::Selecting;
  });
}

bool is_float_model(const Graph& graph) {
  return std::ranges::any_of(graph.values,
                             [](const Value& value) { return is_float(value.type.dtype); }) &&
         std::ranges::none_of(graph.values,
                              [](const Value& value) { return value.type.quant.has_value(); });
}

bool has_float_layers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return treatment_of(graph, node) == Treatment::Weighted;
  });
}

Graph Draft::finish() && {
  using namespace passes;
  const Pass tidy{"tidy quantised",
                  {TG_REWRITE(remove_dead_node), TG_REWRITE(remove_identity),
                   TG_REWRITE(normalise_from_reductions)}};
  run_passes(graph, {&tidy, 1});
  return std::move(graph);
}

Draft draft(const Graph& graph, const Calibration& calibration, const Choices& choices) {
  TG_ASSERT(calibration.narrow.size() <= graph.values.size());
  return Quantiser(graph, calibration, choices).run();
}

Value weights_value(std::string name, const Tensor& stored, bool adds_floats) {
  if (!adds_floats) return {std::move(name), stored.type, stored.storage};
  const Tensor real = Tensor::from_floats(stored.type.shape, stored.reals());
  return {.name = std::move(name), .type = real.type, .data = real.storage, .origin = stored};
}

Graph quantise(const Graph& graph, const Ranges& ranges) {
  return draft(graph, {ranges}, {}).finish();
}

bool states_encodings(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return treatment_of(graph, node) == Treatment::Quantise &&
           node.as<ops::Convert>()->ties == ops::Convert::Ties::ToEven;
  });
}

Graph quantise_as_stated(const Graph& graph) { return quantise(graph, {}); }

}  // namespace tg::quant
