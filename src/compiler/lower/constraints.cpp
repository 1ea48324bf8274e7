#include "compiler/lower/constraints.hpp"

#include <algorithm>
#include <bit>

#include "base/text.hpp"
#include "graph/exact_scales.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/table.hpp"
#include "graph/ops/unary.hpp"
#include "graph/text.hpp"

namespace tg::compiler {
namespace {

Violation not_empty(const NodeOnNpu& s) {
  for (const TensorType& type : s.activations()) {
    if (type.elements() == 0) return describe(type);
  }
  return std::nullopt;
}

Violation one_scale(const NodeOnNpu& s) {
  for (const TensorType& type : s.activations()) {
    if (is_float(type.dtype)) continue;
    if (!type.quant) return fmt::format("{} without a scale", describe(type));
    if (type.quant->is_per_axis()) return fmt::format("{} scales", type.quant->scales.size());
    const bool is_widened_softmax = s.node.as<ops::Softmax>() && s.in().dtype != DType::I16;
    if (type.dtype == DType::I16 && type.quant->zero_point() != 0 && !is_widened_softmax) {
      return fmt::format("int16 with zero point {}", type.quant->zero_point());
    }
  }
  return std::nullopt;
}

Violation one_type(const NodeOnNpu& s) {
  if (s.node.as<ops::MatMul>() && s.input(1).type.has_exact_scales())
    return unless(s.in().dtype == s.input(1).type.dtype, "{}", describe(s.input(1).type));
  for (const TensorType& type : s.activations()) {
    if (type.dtype != s.out().dtype)
      return fmt::format("{} and {}", dtype_name(type.dtype), dtype_name(s.out().dtype));
  }
  return std::nullopt;
}

Violation short_axes(const NodeOnNpu& s) {
  for (const TensorType& type : s.activations()) {
    if (std::any_of(type.shape.begin(), type.shape.end(),
                    [&](int64_t extent) { return extent > s.limits.extent; }))
      return describe(type);
  }
  return std::nullopt;
}

Violation constant_parameters(const NodeOnNpu& s) {
  for (size_t i = 1; i < s.node.inputs.size(); ++i) {
    if (!s.input(i).is_constant()) return quote(s.input(i).name) + " computed at run time";
  }
  return std::nullopt;
}

Violation byte_weights(const NodeOnNpu& s) {
  return unless(byte_width(s.input(1).type.dtype) == 1 && s.input(1).type.quant, "{}",
                describe(s.input(1).type));
}

Violation small_sums(const NodeOnNpu& s) {
  const TensorType& type = s.input(1).type;
  const int64_t per_channel = type.elements() / type.shape[0];
  if (per_channel * UINT8_MAX <= s.limits.weight_sum) return std::nullopt;
  const std::vector<int16_t> weights = ops::centred_weights(s.input(1).constant());
  for (int64_t channel = 0; channel < type.shape[0]; ++channel) {
    int64_t sum = 0;
    for (int64_t i = 0; i < per_channel; ++i) sum += std::abs(weights[channel * per_channel + i]);
    if (sum > s.limits.weight_sum) return fmt::format("{} in channel {}", sum, channel);
  }
  return std::nullopt;
}

Violation small_bias(const NodeOnNpu& s) {
  if (s.node.inputs.size() < 3) return std::nullopt;
  for (const int64_t bias : s.input(2).constant().ints()) {
    if (bias << 24 >> 24 != bias) return std::to_string(bias);
  }
  return std::nullopt;
}

struct Footprint {
  ops::Window window;
  int64_t height;  ///< Dilated, as is the width.
  int64_t width;
};

Footprint footprint(const NodeOnNpu& s) {
  const auto of = [](const ops::Window& window, int64_t height, int64_t width) {
    return Footprint{window, window.y.reach(height), window.x.reach(width)};
  };
  if (const auto* pool = s.node.as<ops::Pool>())
    return of(pool->window, pool->kernel_height, pool->kernel_width);
  const auto* conv = s.node.as<ops::Conv>();
  const Shape& weights = s.input(1).type.shape;
  return of(conv ? conv->window : s.node.as<ops::ConvTranspose>()->window, weights[1], weights[2]);
}

Violation small_kernel(const NodeOnNpu& s) {
  const auto [window, height, width] = footprint(s);
  return unless(height <= s.limits.kernel_height && width <= s.limits.kernel_area / height, "{}x{}",
                height, width);
}

/// Past the stride limit, each output row or column is an instruction of its own.
Violation few_long_strides(const NodeOnNpu& s) {
  const ops::Window window = footprint(s).window;
  const int64_t rows = window.y.stride > s.limits.stride ? s.out().shape[1] : 1;
  const int64_t columns = window.x.stride > s.limits.stride ? s.out().shape[2] : 1;
  return unless(rows * columns <= 4096, "stride {}x{} and {} outputs", window.y.stride,
                window.x.stride, rows * columns);
}

Violation modest_padding(const NodeOnNpu& s) {
  const auto [window, height, width] = footprint(s);
  const int64_t most =
      std::max({window.y.pad_before, window.y.pad_after, window.x.pad_before, window.x.pad_after});
  const bool fits = s.in().shape[1] + 2 * most <= s.limits.extent &&
                    s.in().shape[2] + 2 * most <= s.limits.extent;
  return unless(most <= s.limits.padding || fits, "padding {}", most);
}

Violation plain_pool_window(const NodeOnNpu& s) {
  const auto [window, height, width] = footprint(s);
  for (const auto& [axis, reach] : {std::pair(window.y, height), std::pair(window.x, width)}) {
    if (axis.dilation != 1) return fmt::format("dilation {}", axis.dilation);
    const int64_t padding = std::max(axis.pad_before, axis.pad_after);
    if (padding >= reach || padding > s.limits.padding) return fmt::format("padding {}", padding);
  }
  return std::nullopt;
}

Violation exact_average(const NodeOnNpu& s) {
  if (s.node.as<ops::Pool>()->kind != ops::Pool::Kind::Average) return std::nullopt;
  const auto [window, height, width] = footprint(s);
  // An average is a multiplication by a 32-bit reciprocal, which larger int16 sums would outgrow.
  const bool holds = window.is_padded() ? std::max(height, width) <= s.limits.padded_average
                                        : s.in().dtype != DType::I16 || height * width <= 16384;
  return unless(holds, "{}x{}", height, width);
}

Violation known_binary(const NodeOnNpu& s) {
  using enum ops::Binary::Kind;
  const auto kind = s.node.as<ops::Binary>()->kind;
  const auto is_scalar = [&](size_t i) {
    return s.input(i).is_constant() && s.input(i).type.elements() == 1;
  };
  const bool is_table = byte_width(s.in().dtype) == 1 && (is_scalar(0) || is_scalar(1));
  return unless((kind != Div && kind != Pow) || is_table, "{} and {}", describe(s.in()),
                describe(s.input(1).type));
}

Violation known_reduction(const NodeOnNpu& s) {
  const auto& reduce = *s.node.as<ops::Reduce>();
  if (reduce.kind == ops::Reduce::Kind::Product) return "a product";
  const Shape& shape = s.in().shape;
  const Shape parts = reduction_parts(shape, reduce.axes);
  const int64_t most = s.node.traits().selects_stored_numbers || byte_width(s.in().dtype) > 1
                           ? std::min(s.limits.extent, s.limits.kernel_area)
                           : int64_t{1} << 23;
  const bool fits = parts.size() == 4 &&
                    parts[0] * (parts[3] > 1 ? parts[2] : 1) <= s.limits.extent &&
                    parts[1] * parts[3] <= most && parts[2] * parts[3] <= s.limits.extent;
  return unless(fits, "axes {} of {}", list_text(reduce.axes), list_text(shape));
}

Violation integer_softmax(const NodeOnNpu& s) {
  return unless(ops::is_integer_softmax(s.node.as<ops::Softmax>()->beta, s.in(), s.out()),
                "output scale {} and zero point {}", s.out().quant->scale(),
                s.out().quant->zero_point());
}

Violation short_rows(const NodeOnNpu& s) {
  // The 32-bit sum of exponentials can overflow past this.
  const int64_t most = byte_width(s.in().dtype) == 1 ? 4095 : s.limits.extent - 1;
  return unless(s.in().shape.back() <= std::min(most, s.limits.kernel_area), "{}",
                s.in().shape.back());
}

Violation byte_requantisation(const NodeOnNpu& s) {
  for (const TensorType& type : s.activations()) {
    if (type.same_encoding(s.out())) continue;
    if (byte_width(type.dtype) != 1) return describe(type);
    if (Violation found = one_scale(s)) return found;
  }
  return std::nullopt;
}

Violation short_last_axis(const NodeOnNpu& s) {
  const int64_t axis = s.node.as<ops::ArgMax>()->axis;
  const Shape& shape = s.in().shape;
  return unless(axis + 1 == std::ssize(shape) && shape.back() <= 128, "axis {} of {}", axis,
                list_text(shape));
}

bool is_plain_int32(const NodeOnNpu& s) {
  return std::ranges::all_of(s.activations(), [](const TensorType& type) {
    return type.dtype == DType::I32 && !type.quant;
  });
}

/// Whether the node's multipliers are stated, and so may lead from or to int32.
bool rescales_int32(const NodeOnNpu& s) {
  const auto is_known = [](const TensorType& type) {
    return type.dtype == DType::I32 || ops::is_quantised(type);
  };
  if (!std::ranges::all_of(s.activations(), is_known)) return false;
  if (s.node.as<ops::Cast>()) return s.in().dtype == DType::I32 && s.out().dtype == DType::I32;
  return has_exact_scales(s.graph, s.node) && !s.node.as<ops::Table>();
}

Violation few_rescaled_channels(const NodeOnNpu& s) {
  const size_t count = s.node.as<ops::Rescale>()->shifts.size();
  return unless(count <= 256, "{}", count);
}

/// Whether the node moves int32, or computes with it as every NPU can that has an integer softmax.
bool is_basic_int32(const NodeOnNpu& s) {
  using enum ops::Binary::Kind;
  if (rescales_int32(s)) return true;
  if (!is_plain_int32(s)) return false;
  if (const auto* binary = s.node.as<ops::Binary>())
    return (binary->kind == Add || binary->kind == Sub || binary->kind == Mul) &&
           binary->bounds.is_open();
  if (const auto* reduce = s.node.as<ops::Reduce>()) return reduce->kind == ops::Reduce::Kind::Sum;
  // A constant pad is made by the clamp, which has 16 bits.
  if (const auto* pad = s.node.as<ops::Pad>()) return pad->mode != ops::Pad::Mode::Constant;
  static const OperatorNames kMoves = {"Concat", "Gather", "Reshape", "Slice", "Transpose"};
  return std::ranges::count(kMoves, s.node.op->name()) > 0;
}

/// Whether the node only compares, selects, casts, divides or moves stored numbers, in types for
/// which that is lowered, or is_basic_int32().
bool is_logic(const NodeOnNpu& s) {
  using enum DType;
  using Kind = ops::Binary::Kind;
  if (is_basic_int32(s)) return true;
  std::vector<TensorType> types = s.graph.types(s.node.inputs);
  types.push_back(s.out());
  const auto all_are = [&](std::initializer_list<DType> known) {
    return std::ranges::all_of(
        types, [&](const TensorType& type) { return std::ranges::count(known, type.dtype) > 0; });
  };
  if (const auto* binary = s.node.as<ops::Binary>()) {
    if (binary->kind >= Kind::And && binary->kind <= Kind::Xor)
      return binary->bounds.is_open() && all_are({Bool, I8, I16, I32});
    // What an NPU makes of a zero divisor is not known.
    const Value& right = s.input(1);
    if (binary->kind == Kind::Div && right.is_constant() &&
        std::ranges::count(right.constant().ints(), 0) > 0)
      return false;
    return binary->kind <= Kind::Max && is_plain_int32(s);
  }
  if (const auto* unary = s.node.as<ops::Unary>())
    return unary->kind == ops::Unary::Kind::Abs && is_plain_int32(s);
  if (s.node.as<ops::Reduce>())
    return s.node.traits().selects_stored_numbers && (all_are({Bool}) || is_plain_int32(s));
  static const OperatorNames kOthers = {"Cast",   "Compare", "Concat",   "Reshape",
                                        "Select", "Slice",   "Transpose"};
  return std::ranges::count(kOthers, s.node.op->name()) > 0 && all_are({Bool, I8, U8, I16, I32});
}

template <bool (*kIsExempt)(const NodeOnNpu&), Violation (*kCheck)(const NodeOnNpu&)>
Violation exempting(const NodeOnNpu& s) {
  return kIsExempt(s) ? std::nullopt : kCheck(s);
}

/// Frees some nodes from the rules on types and scales. `types` is the new sentence on types.
template <bool (*kIsExempt)(const NodeOnNpu&)>
void exempt_from_types(Constraints& all, const char* types) {
  for (Constraint& rule : all.rules) {
    if (rule.check == narrow_integers) {
      rule.sentence = types;
      rule.check = exempting<kIsExempt, narrow_integers>;
    } else if (rule.check == one_scale) {
      rule.sentence = "each 8-bit or int16 tensor must have one scale, and int16 a zero point of 0";
      rule.check = exempting<kIsExempt, one_scale>;
    }
  }
}

void add_stated_multipliers(Constraints& all) {
  all.operators.insert(all.operators.end(), {"Rescale", "RescaledBinary", "Table"});
  all.rules.push_back({{"Rescale"},
                       "a rescaling that is no layer's own may have 256 scales",
                       "put it right after its convolution",
                       few_rescaled_channels});
}

Violation comparable_numbers(const NodeOnNpu& s) {
  const TensorType& other = s.input(1).type;
  return unless(s.in().same_encoding(other) && !(other.quant && other.quant->is_per_axis()),
                "{} and {}", describe(s.in()), describe(other));
}

}  // namespace

bool is_table_lookup(const Graph& graph, const Node& gather) {
  const Value& table = graph.values[gather.inputs[0]];
  const DType type = table.type.dtype;
  return table.is_constant() && table.type.shape == Shape{256} &&
         (type == DType::I8 || type == DType::U8) && graph.type(gather.inputs[1]).dtype == type &&
         !graph.values[gather.inputs[1]].is_constant();
}

void add_int32(Constraints& all) {
  add_stated_multipliers(all);
  exempt_from_types<is_basic_int32>(
      all,
      "tensors must be int8, uint8 or int16; or also int32 for TOSA's rescaling, copies, sums, and "
      "addition, subtraction and multiplication without an activation");
}

void add_logic(Constraints& all) {
  add_stated_multipliers(all);
  all.operators.insert(all.operators.end(), {"Compare", "Select"});
  exempt_from_types<is_logic>(
      all,
      "tensors must be int8, uint8 or int16; or also int32 or bool for comparisons, selections, "
      "casts, copies, maxima, minima and logic; and int32 for the four basic operations, "
      "magnitudes, sums and TOSA's rescaling");
  for (Constraint& rule : all.rules) {
    if (rule.check == known_binary) {
      rule.sentence = "quantised division and power need 8 bits and a constant scalar";
      rule.check = exempting<is_logic, known_binary>;
    } else if (rule.check == one_type) {
      std::erase(rule.operators, "Cast");
    }
  }
  all.rules.push_back({{"Compare"},
                       "both inputs must have one type and one scale",
                       "give them the same quantisation",
                       comparable_numbers});
}

Violation narrow_integers(const NodeOnNpu& s) {
  for (const TensorType& type : s.activations()) {
    if (type.dtype != DType::I8 && type.dtype != DType::U8 && type.dtype != DType::I16)
      return describe(type);
  }
  return std::nullopt;
}

Violation byte_inputs(const NodeOnNpu& s) {
  return unless(byte_width(s.in().dtype) == 1, "{}", describe(s.in()));
}

Shape reduction_parts(const Shape& shape, const std::vector<int64_t>& axes) {
  Shape parts{1};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    if ((std::ranges::count(axes, axis) > 0) != (parts.size() % 2 == 0)) parts.push_back(1);
    parts.back() *= shape[axis];
  }
  parts.resize(std::max<size_t>(parts.size(), 4), 1);
  return parts;
}

int64_t linear_resize_factor(int64_t inputs, int64_t outputs, bool align_corners) {
  if (inputs == 1) return 1;
  const int64_t steps_in = inputs - (align_corners ? 1 : 0);
  const int64_t steps_out = outputs - (align_corners ? 1 : 0);
  const int64_t factor = steps_out / steps_in;
  return steps_out % steps_in == 0 && std::has_single_bit(static_cast<uint64_t>(factor)) ? factor
                                                                                         : 0;
}

Violation exact_resize(const NodeOnNpu& s, int64_t most_factor) {
  const auto& resize = *s.node.as<ops::Resize>();
  const Shape& in = s.in().shape;
  const auto is_exact = [&](int64_t inputs, int64_t outputs) {
    const int64_t factor =
        linear_resize_factor(inputs, outputs, resize.grid == ops::Resize::Grid::AlignCorners);
    return factor > 0 && factor <= most_factor;
  };
  return unless(resize.mode == ops::Resize::Mode::Nearest ||
                    (is_exact(in[1], resize.height) && is_exact(in[2], resize.width)),
                "{}x{} to {}x{}", in[1], in[2], resize.height, resize.width);
}

Constraints with_lowering_constraints(std::vector<Constraint> first,
                                      const std::vector<Constraint>& last) {
  using enum Constraint::Scope;
  static const Constraint kRules[] = {
      {{}, "tensors must not be empty", "remove the layer", not_empty},
      {{"Conv", "ConvTranspose", "FullyConnected", "MatMul", "Binary", "Unary", "Clamp", "Convert",
        "Normalise", "Reduce", "Softmax"},
       "each tensor must have one scale, and int16 a zero point of 0",
       "quantise activations per tensor, and int16 symmetrically",
       one_scale},
      {{"MatMul", "Binary", "Unary", "Pool", "Resize", "Reduce", "Cast"},
       "inputs and output must have one element type",
       "change the type in a layer of its own",
       one_type},
      {{"Conv", "ConvTranspose", "FullyConnected", "MatMul", "Pool", "Resize"},
       "no axis may be longer than {extent}",
       "split the layer, or reshape its input",
       short_axes},
      {{"Conv", "ConvTranspose", "FullyConnected", "Pad"},
       "weights, biases and pad values must be constant",
       "freeze them before the export",
       constant_parameters},
      {{"Gather"},
       "indices must be constant",
       "freeze them before the export",
       constant_parameters},
      {weighted_operators(), "weights must be quantised to 8 bits", "quantise them to int8",
       byte_weights, Integers},
      {weighted_operators(), "the magnitudes of one channel's weights may add up to {weight_sum}",
       "split the layer along its input channels", small_sums, Integers},
      {weighted_operators(), "a bias must fit 40 bits", "quantise its weights with a wider scale",
       small_bias, Integers},
      {{"Conv", "ConvTranspose", "Pool"},
       "a dilated kernel may be {kernel_height} high and have an area of {kernel_area}",
       "start from the float model, whose kernel can be split",
       small_kernel},
      {{"Conv", "Pool"},
       "strides over {stride} may give 4096 outputs a channel",
       "use a stride of at most {stride}",
       few_long_strides},
      {{"Conv"}, "the padded input may be {extent} high and wide", "pad less", modest_padding},
      {{"Pool"},
       "a window must not be dilated, and its padding must be smaller than it and at most "
       "{padding}",
       "put the padding into a Pad layer, or use a plain window",
       plain_pool_window},
      {{"Pool"},
       "an average may be {padded_average}x{padded_average} if it is padded, and cover 16384 int16 "
       "elements",
       "start from the float model, where it can become a convolution",
       exact_average,
       Integers},
      {{"Binary"},
       "division and power need 8 bits and a constant scalar",
       "start from the float model, or multiply instead",
       known_binary,
       Integers},
      {{"Reduce"},
       "a reduction must be a mean, sum, maximum or minimum over adjacent axes, and maybe the last "
       "ones too, with at most {extent} elements on each side, and but for 8-bit sums "
       "{kernel_area} within",
       "start from the float model, or reduce one axis at a time",
       known_reduction},
      {{"Softmax"},
       "the output must span 0 to 1, as converters make it",
       "give the output a scale of 1/256, or 1/32768 in int16",
       integer_softmax,
       Integers},
      {{"Softmax"},
       "a softmax may have 4095 classes in 8 bits, and under {extent} in 16",
       "cut the model before it with --outputs: the largest logit is the same class",
       short_rows,
       Integers},
      {{"ArgMax"}, "inputs must have 8 bits", "quantise them to int8", byte_inputs},
      {{"ArgMax"},
       "an arg-max must be along the last axis, which may have 128 elements",
       "cut the model before it with --outputs",
       short_last_axis},
      {{"Resize"},
       "linear resizing must enlarge by 1, 2, 4 or 8",
       "start from the float model, or use nearest-neighbour resizing",
       [](const NodeOnNpu& s) { return exact_resize(s, kMostResizePhases); }},
      {{"Concat"},
       "only 8-bit inputs may differ from the output in scale",
       "give all inputs the output's scale",
       byte_requantisation,
       Integers},
  };
  first.insert(first.end(), std::begin(kRules), std::end(kRules));
  first.insert(first.end(), last.begin(), last.end());
  return {{"Conv",  "ConvTranspose", "FullyConnected", "MatMul",    "Binary",    "Unary",
           "Clamp", "Convert",       "Normalise",      "Reduce",    "Softmax",   "ArgMax",
           "Pool",  "Resize",        "Cast",           "Reshape",   "Transpose", "Concat",
           "Slice", "Pad",           "Gather",         "ReadState", "WriteState"},
          std::move(first)};
}

}  // namespace tg::compiler
