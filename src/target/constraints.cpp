#include "target/constraints.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/text.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/text.hpp"

namespace tg {
namespace {

/// What breaks a rule, or nothing.
using Finding = std::optional<std::string>;

struct Subject {
  const Graph& graph;
  const Node& node;
  const Npu& npu;
  const Limits& limits = npu.limits;

  const Value& input(size_t index) const { return graph.values[node.inputs[index]]; }
  const TensorType& in() const { return input(0).type; }
  const TensorType& out() const { return graph.type(node.outputs[0]); }
  /// The first input, and further inputs and the output unless they are weights or indices.
  std::vector<TensorType> activations() const {
    const std::string_view name = node.op->name();
    std::vector<TensorType> types = graph.types(
        std::span(node.inputs)
            .first(name == "Binary" || name == "Concat" || name == "MatMul" ? node.inputs.size()
                                                                            : 1));
    if (name != "ArgMax") types.push_back(out());
    return types;
  }
};

template <class... Args>
Finding unless(bool holds, fmt::format_string<Args...> found, Args&&... args) {
  if (holds) return std::nullopt;
  return fmt::vformat(found, fmt::make_format_args(args...));
}

Finding narrow_integers(const Subject& s) {
  for (const TensorType& type : s.activations()) {
    if (type.dtype != DType::I8 && type.dtype != DType::U8 && type.dtype != DType::I16)
      return describe(type);
  }
  return std::nullopt;
}

bool multiplies(const Node& node) {
  const std::string_view name = node.op->name();
  return name.starts_with("Conv") ? name != "Convert"
                                  : name == "FullyConnected" || name == "MatMul";
}

/// The scalar unit takes any type, but would be of no use for a layer of products.
Finding described_types(const Subject& s) {
  for (const TensorType& type : s.activations()) {
    const bool is_known = type.dtype == DType::I8 || type.dtype == DType::U8 ||
                          type.dtype == DType::I16 || type.dtype == DType::F32 ||
                          is_half(type.dtype);
    if (!is_known || (multiplies(s.node) && !s.npu.engines->accelerates(number_type(type.dtype))))
      return describe(type);
  }
  return std::nullopt;
}

/// Whatever its engines could do, a float32 model is for the quantiser.
Finding no_float32_products(const Subject& s) {
  return unless(s.in().dtype != DType::F32, "{}", describe(s.in()));
}

Finding plain_sums(const Subject& s) {
  return unless(!s.npu.arithmetic.can_saturate() || byte_width(s.in().dtype) != 1, "{}",
                describe(s.in()));
}

Finding float_weights(const Subject& s) {
  return unless(s.input(1).type.dtype == s.in().dtype && s.out().dtype == s.in().dtype, "{} and {}",
                describe(s.in()), describe(s.input(1).type));
}

Finding one_float_type(const Subject& s) {
  for (const ValueId id : s.node.inputs) {
    if (s.graph.type(id).dtype != s.out().dtype)
      return fmt::format("{} and {}", describe(s.graph.type(id)), describe(s.out()));
  }
  return std::nullopt;
}

Finding plain_taps(const Subject& s) {
  const auto& [y, x] = s.node.as<ops::Conv>()->window;
  return std::max(y.dilation, x.dilation) > s.limits.dilation ? plain_sums(s) : std::nullopt;
}

Finding float_binary(const Subject& s) {
  return unless(s.node.as<ops::Binary>()->kind <= ops::Binary::Kind::Prelu, "{}",
                short_name(*s.node.op));
}

Finding float_cast(const Subject& s) {
  return unless(is_float(s.in().dtype) && is_float(s.out().dtype), "{} and {}", describe(s.in()),
                describe(s.out()));
}

Finding nearest_resize(const Subject& s) {
  return unless(
      s.node.as<ops::Resize>()->mode == ops::Resize::Mode::Nearest || is_half(s.in().dtype), "{}",
      describe(s.in()));
}

Finding rows_within_extent(const Subject& s) {
  return unless(s.in().shape.back() <= s.limits.extent, "{}", describe(s.in()));
}

Finding few_matrices(const Subject& s) {
  const Shape& shape = s.out().shape;
  const int64_t together = shape.size() > 2 ? shape.end()[-3] : 1;
  const bool is_shallow = is_float(s.in().dtype) || s.in().shape.back() <= 16384;
  return unless(
      s.out().elements() / (together * shape.back() * shape.end()[-2]) <= 4096 && is_shallow,
      "{} and {}", describe(s.in()), describe(s.input(1).type));
}

Finding not_empty(const Subject& s) {
  for (const TensorType& type : s.activations()) {
    if (type.elements() == 0) return describe(type);
  }
  return std::nullopt;
}

Finding one_scale(const Subject& s) {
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

Finding one_type(const Subject& s) {
  for (const TensorType& type : s.activations()) {
    if (type.dtype != s.out().dtype)
      return fmt::format("{} and {}", dtype_name(type.dtype), dtype_name(s.out().dtype));
  }
  return std::nullopt;
}

Finding short_axes(const Subject& s) {
  for (const TensorType& type : s.activations()) {
    if (std::any_of(type.shape.begin(), type.shape.end(),
                    [&](int64_t extent) { return extent > s.limits.extent; }))
      return describe(type);
  }
  return std::nullopt;
}

Finding constant_parameters(const Subject& s) {
  for (size_t i = 1; i < s.node.inputs.size(); ++i) {
    if (!s.input(i).is_constant()) return quote(s.input(i).name) + " computed at run time";
  }
  return std::nullopt;
}

Finding byte_weights(const Subject& s) {
  return unless(byte_width(s.input(1).type.dtype) == 1 && s.input(1).type.quant, "{}",
                describe(s.input(1).type));
}

Finding small_sums(const Subject& s) {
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

Finding small_bias(const Subject& s) {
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

Footprint footprint(const Subject& s) {
  const auto of = [](const ops::Window& window, int64_t height, int64_t width) {
    return Footprint{window, window.y.reach(height), window.x.reach(width)};
  };
  if (const auto* pool = s.node.as<ops::Pool>())
    return of(pool->window, pool->kernel_height, pool->kernel_width);
  const auto* conv = s.node.as<ops::Conv>();
  const Shape& weights = s.input(1).type.shape;
  return of(conv ? conv->window : s.node.as<ops::ConvTranspose>()->window, weights[1], weights[2]);
}

Finding small_kernel(const Subject& s) {
  const auto [window, height, width] = footprint(s);
  return unless(height <= s.limits.kernel_height && width <= s.limits.kernel_area / height, "{}x{}",
                height, width);
}

/// Past the stride limit, each output row or column is an instruction of its own.
Finding few_long_strides(const Subject& s) {
  const ops::Window window = footprint(s).window;
  const int64_t rows = window.y.stride > s.limits.stride ? s.out().shape[1] : 1;
  const int64_t columns = window.x.stride > s.limits.stride ? s.out().shape[2] : 1;
  return unless(rows * columns <= 4096, "stride {}x{} and {} outputs", window.y.stride,
                window.x.stride, rows * columns);
}

Finding modest_padding(const Subject& s) {
  const auto [window, height, width] = footprint(s);
  const int64_t most =
      std::max({window.y.pad_before, window.y.pad_after, window.x.pad_before, window.x.pad_after});
  const bool fits = s.in().shape[1] + 2 * most <= s.limits.extent &&
                    s.in().shape[2] + 2 * most <= s.limits.extent;
  return unless(most <= s.limits.padding || fits, "padding {}", most);
}

Finding plain_pool_window(const Subject& s) {
  const auto [window, height, width] = footprint(s);
  for (const auto& [axis, reach] : {std::pair(window.y, height), std::pair(window.x, width)}) {
    if (axis.dilation != 1) return fmt::format("dilation {}", axis.dilation);
    const int64_t padding = std::max(axis.pad_before, axis.pad_after);
    if (padding >= reach || padding > s.limits.padding) return fmt::format("padding {}", padding);
  }
  return std::nullopt;
}

Finding exact_average(const Subject& s) {
  if (s.node.as<ops::Pool>()->kind != ops::Pool::Kind::Average) return std::nullopt;
  const auto [window, height, width] = footprint(s);
  // An average is a multiplication by a 32-bit reciprocal, which larger int16 sums would outgrow.
  const bool holds = window.is_padded() ? std::max(height, width) <= s.limits.padded_average
                                        : s.in().dtype != DType::I16 || height * width <= 16384;
  return unless(holds, "{}x{}", height, width);
}

Finding known_binary(const Subject& s) {
  using enum ops::Binary::Kind;
  const auto kind = s.node.as<ops::Binary>()->kind;
  const auto is_scalar = [&](size_t i) {
    return s.input(i).is_constant() && s.input(i).type.elements() == 1;
  };
  const bool is_table = byte_width(s.in().dtype) == 1 && (is_scalar(0) || is_scalar(1));
  return unless((kind != Div && kind != Pow) || is_table, "{} and {}", describe(s.in()),
                describe(s.input(1).type));
}

Finding known_reduction(const Subject& s) {
  const auto& reduce = *s.node.as<ops::Reduce>();
  if (reduce.kind == ops::Reduce::Kind::Min) return "a minimum";
  if (reduce.kind == ops::Reduce::Kind::Product) return "a product";
  const Shape& shape = s.in().shape;
  int64_t parts[3] = {1, 1, 1};  // Kept, reduced, kept.
  int part = 0;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    const bool reduced =
        std::find(reduce.axes.begin(), reduce.axes.end(), axis) != reduce.axes.end();
    if (reduced != (part == 1) && ++part == 3) break;
    parts[part] *= shape[axis];
  }
  const int64_t most = reduce.kind == ops::Reduce::Kind::Max || byte_width(s.in().dtype) > 1
                           ? std::min(s.limits.extent, s.limits.kernel_area)
                           : int64_t{1} << 23;
  return unless(
      part < 3 && parts[0] <= s.limits.extent && parts[1] <= most && parts[2] <= s.limits.extent,
      "axes {} of {}", list_text(reduce.axes), list_text(shape));
}

Finding integer_softmax(const Subject& s) {
  return unless(ops::is_integer_softmax(s.node.as<ops::Softmax>()->beta, s.in(), s.out()),
                "output scale {} and zero point {}", s.out().quant->scale(),
                s.out().quant->zero_point());
}

Finding short_rows(const Subject& s) {
  // TFLite's 32-bit sum of exponentials can overflow past this.
  const int64_t most = byte_width(s.in().dtype) == 1 ? 4095 : s.limits.extent - 1;
  return unless(s.in().shape.back() <= std::min(most, s.limits.kernel_area), "{}",
                s.in().shape.back());
}

Finding exact_resize(const Subject& s) {
  const auto& resize = *s.node.as<ops::Resize>();
  const bool corners = resize.grid == ops::Resize::Grid::AlignCorners;
  const Shape& in = s.in().shape;
  return unless(resize.mode == ops::Resize::Mode::Nearest ||
                    (linear_resize_factor(in[1], resize.height, corners) &&
                     linear_resize_factor(in[2], resize.width, corners)),
                "{}x{} to {}x{}", in[1], in[2], resize.height, resize.width);
}

Finding byte_requantisation(const Subject& s) {
  for (const TensorType& type : s.activations()) {
    if (type.same_encoding(s.out())) continue;
    if (byte_width(type.dtype) != 1) return describe(type);
    if (Finding finding = one_scale(s)) return finding;
  }
  return std::nullopt;
}

Finding byte_inputs(const Subject& s) {
  return unless(byte_width(s.in().dtype) == 1, "{}", describe(s.in()));
}

Finding short_last_axis(const Subject& s) {
  const int64_t axis = s.node.as<ops::ArgMax>()->axis;
  const Shape& shape = s.in().shape;
  return unless(axis + 1 == std::ssize(shape) && shape.back() <= 128, "axis {} of {}", axis,
                list_text(shape));
}

Finding modest_product(const Subject& s) {
  const Shape& shape = s.out().shape;
  const int64_t per_kernel = s.input(1).is_constant() ? shape.back() * shape.end()[-2]
                                                      : std::max(shape.back(), shape.end()[-2]);
  // A longer sum could pass 32 bits, or the limit on a channel's weights.
  const bool is_shallow =
      s.in().shape.back() <= std::min<int64_t>(16384, s.limits.weight_sum / UINT8_MAX);
  return unless(s.out().elements() / per_kernel <= 4096 && is_shallow, "{} and {}",
                describe(s.in()), describe(s.input(1).type));
}

/// Where a constraint holds. A node computes in floats if it reads or writes any.
enum Scope : uint8_t {
  kEthosU = 1,
  kDescribedIntegers = 2,
  kDescribedFloats = 4,
  kIntegers = kEthosU | kDescribedIntegers,
  kDescribed = kDescribedIntegers | kDescribedFloats,
  kEverywhere = kEthosU | kDescribed,
};

struct Constraint {
  std::string_view operators;  ///< Their names, each between spaces.
  const char* sentence;        ///< It may name limits, in braces.
  const char* remedy;
  Finding (*check)(const Subject&);
  Scope scope = kEverywhere;
};

/// Each remedy that samples would be starts so, and ends a reason.
constexpr std::string_view kCalibrate = "quantise it with --calib";

#define TG_WEIGHTED " Conv ConvTranspose FullyConnected "
#define TG_ARITHMETIC TG_WEIGHTED "MatMul Binary Unary Clamp Convert Normalise Reduce Softmax "
constexpr std::string_view kOnNpu =
    TG_ARITHMETIC "ArgMax Pool Resize Cast Reshape Transpose Concat Slice Pad Gather ";
constexpr std::string_view kOnDescribedNpu =
    TG_ARITHMETIC "ArgMax Pool Resize Cast Reshape Transpose Concat Slice Pad Gather LayerNorm ";

// A node meets them in this order, so each may rely on those before it.
constexpr Constraint kConstraints[] = {
    {kOnNpu, "tensors must be int8, uint8 or int16",
     "quantise it with --calib, or cut the model before it with --outputs", narrow_integers,
     kEthosU},
    {kOnDescribedNpu,
     "tensors must be int8, uint8, int16 or floats, and those of products of a type that the array "
     "or the vector unit has",
     "quantise it with --calib, or cut the model before it with --outputs", described_types,
     kDescribed},
    {TG_WEIGHTED "MatMul ", "products must not be in float32",
     "quantise it with --calib, or give --activations float16", no_float32_products,
     kDescribedFloats},
    {kOnDescribedNpu, "tensors must not be empty", "remove the layer", not_empty},
    {TG_ARITHMETIC, "each tensor must have one scale, and int16 a zero point of 0",
     "quantise activations per tensor, and int16 symmetrically", one_scale},
    {" MatMul Binary Unary Pool Resize Reduce Cast ",
     "inputs and output must have one element type", "change the type in a layer of its own",
     one_type},
    {TG_WEIGHTED "MatMul Pool Resize ", "no axis may be longer than {extent}",
     "split the layer, or reshape its input", short_axes},
    {TG_WEIGHTED "Pad Gather ", "weights, biases, pad values and indices must be constant",
     "freeze them before the export", constant_parameters},
    {TG_WEIGHTED, "weights must be quantised to 8 bits", "quantise them to int8", byte_weights,
     kIntegers},
    {TG_WEIGHTED, "the magnitudes of one channel's weights may add up to {weight_sum}",
     "split the layer along its input channels", small_sums, kIntegers},
    {TG_WEIGHTED, "a bias must fit 40 bits", "quantise its weights with a wider scale", small_bias,
     kIntegers},
    {" Conv ConvTranspose Pool ",
     "a dilated kernel may be {kernel_height} high and have an area of {kernel_area}",
     "start from the float model, whose kernel can be split", small_kernel},
    {" Conv Pool ", "strides over {stride} may give 4096 outputs a channel",
     "use a stride of at most {stride}", few_long_strides},
    {" Conv ", "the padded input may be {extent} high and wide", "pad less", modest_padding},
    {" Pool ",
     "a window must not be dilated, and its padding must be smaller than it and at most {padding}",
     "put the padding into a Pad layer, or use a plain window", plain_pool_window},
    {" Pool ",
     "an average may be {padded_average}x{padded_average} if it is padded, and cover 16384 int16 "
     "elements",
     "start from the float model, where it can become a convolution", exact_average, kIntegers},
    {" Binary ", "division and power need 8 bits and a constant scalar",
     "start from the float model, or multiply instead", known_binary, kIntegers},
    {" Reduce ",
     "a reduction must be a mean, sum or maximum over adjacent axes, with at most {extent} "
     "elements on each side, and but for 8-bit sums {kernel_area} within",
     "start from the float model, or reduce one axis at a time", known_reduction},
    {" Softmax ", "the output must span 0 to 1, as TFLite's converter makes it",
     "give the output a scale of 1/256, or 1/32768 in int16", integer_softmax, kIntegers},
    {" Softmax ", "a softmax may have 4095 classes in 8 bits, and under {extent} in 16",
     "cut the model before it with --outputs: the largest logit is the same class", short_rows,
     kIntegers},
    {" ArgMax ", "inputs must have 8 bits", "quantise them to int8", byte_inputs},
    {" MatMul ", "inputs must have 8 bits", "quantise them to int8", byte_inputs, kEthosU},
    {" MatMul ",
     "a product may have a depth of 16384, and 4096 batches or, of two activations, 4096 rows or "
     "columns in all",
     "split the layer", modest_product, kEthosU},
    {" MatMul ",
     "a product may have 4096 batches before its third last axis and, in integers, a depth of "
     "16384",
     "split the layer", few_matrices, kDescribed},
    {" ConvTranspose ", "where sums can saturate, their order must be that of a plain convolution",
     "use a resize and a convolution, or int16", plain_sums, kDescribedIntegers},
    {TG_WEIGHTED, "input, weights and output must have one type", "start from the float32 model",
     float_weights, kDescribedFloats},
    {" Conv ", "where sums can saturate, a dilation may be {dilation}", "dilate less, or use int16",
     plain_taps, kDescribedIntegers},
    {" Clamp Softmax LayerNorm Concat Pad ", "floats must all have one type",
     "change the type in a layer of its own", one_float_type, kDescribedFloats},
    {" Normalise ", "tensors must be integers", "quantise it with --calib", narrow_integers,
     kDescribedFloats},
    {" Binary ", "floats have no remainder", "cut the model before it with --outputs", float_binary,
     kDescribedFloats},
    {" Cast ", "a cast must not cross between floats and plain integers",
     "cut the model there with --inputs or --outputs", float_cast, kDescribedFloats},
    {" Resize ", "float32 can be resized only to the nearest", "quantise it with --calib",
     nearest_resize, kDescribedFloats},
    {" Softmax LayerNorm ", "a row may have {extent} elements", "split the layer",
     rows_within_extent, kDescribed},
    {" ArgMax ", "an arg-max must be along the last axis, which may have 128 elements",
     "cut the model before it with --outputs", short_last_axis},
    {" Resize ", "linear resizing must enlarge by 1, 2, 4 or 8",
     "start from the float model, or use nearest-neighbour resizing", exact_resize},
    {" Concat ", "only 8-bit inputs may differ from the output in scale",
     "give all inputs the output's scale", byte_requantisation, kIntegers},
};
#undef TG_ARITHMETIC
#undef TG_WEIGHTED

std::string filled_in(const char* sentence, const Limits& limits) {
  return fmt::format(
      fmt::runtime(sentence), fmt::arg("extent", limits.extent), fmt::arg("stride", limits.stride),
      fmt::arg("dilation", limits.dilation), fmt::arg("kernel_height", limits.kernel_height),
      fmt::arg("kernel_area", limits.kernel_area), fmt::arg("padding", limits.padding),
      fmt::arg("padded_average", limits.padded_average), fmt::arg("weight_sum", limits.weight_sum));
}

}  // namespace

int64_t linear_resize_factor(int64_t inputs, int64_t outputs, bool align_corners) {
  if (inputs == 1) return 1;
  const int64_t steps_in = inputs - (align_corners ? 1 : 0);
  const int64_t steps_out = outputs - (align_corners ? 1 : 0);
  const int64_t factor = steps_out / steps_in;
  return steps_out % steps_in == 0 && factor <= 8 &&
                 std::has_single_bit(static_cast<uint64_t>(factor))
             ? factor
             : 0;
}

std::optional<std::string> npu_obstacle(const Graph& graph, const Node& node, const Npu& npu) {
  const std::string name = fmt::format(" {} ", node.op->name());
  if (const auto* foreign = node.as<ops::Foreign>()) return foreign->reason;
  if (node.op->name() == "If") return "the CPU chooses the branch, whose layers are listed apart";
  const std::string kind = short_name(*node.op);
  const auto is_this = [&](const std::string& lacking) {
    return lacking == kind || lacking == node.op->name();
  };
  if ((npu.engines ? kOnDescribedNpu : kOnNpu).find(name) == std::string_view::npos ||
      std::any_of(npu.without.begin(), npu.without.end(), is_this)) {
    return fmt::format(
        "the NPU has no {}; replace it, or cut it off with --outputs if it comes last", kind);
  }
  if (auto why = node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs))) return why;
  const Subject subject{graph, node, npu};
  const bool has_floats = is_float(subject.in().dtype) || is_float(subject.out().dtype);
  const Scope scope = !npu.engines ? kEthosU : has_floats ? kDescribedFloats : kDescribedIntegers;
  for (const Constraint& constraint : kConstraints) {
    if (!(constraint.scope & scope) || constraint.operators.find(name) == std::string_view::npos)
      continue;
    if (const Finding finding = constraint.check(subject)) {
      // Samples do nothing for indices, counts and flags.
      const bool is_in_vain =
          !has_floats && std::string_view(constraint.remedy).starts_with(kCalibrate);
      return fmt::format("{}; found {}; {}", filled_in(constraint.sentence, npu.limits), *finding,
                         is_in_vain ? "cut the model before it with --outputs"
                                    : filled_in(constraint.remedy, npu.limits));
    }
  }
  return std::nullopt;
}

std::string after_calibration(std::string reason) {
  const size_t remedy = reason.find(kCalibrate);
  if (remedy == std::string::npos) return reason;
  return reason.substr(0, remedy) +
         "give it an integer format if the recipe names it; else replace the layer that needs "
         "floats, or cut the model before it with --outputs";
}

std::vector<std::string> npu_operators(const Npu& npu) {
  const std::string_view all = npu.engines ? kOnDescribedNpu : kOnNpu;
  std::vector<std::string> names;
  for (size_t start = 1; start < all.size(); start += names.back().size() + 1) {
    names.emplace_back(all.substr(start, all.find(' ', start) - start));
  }
  return names;
}

std::vector<ConstraintText> constraint_texts(const Npu& npu) {
  std::vector<ConstraintText> texts;
  for (const Constraint& constraint : kConstraints) {
    if (!(constraint.scope & (npu.engines ? kDescribed : kEthosU))) continue;
    ConstraintText& text = texts.emplace_back(ConstraintText{
        {}, filled_in(constraint.sentence, npu.limits), filled_in(constraint.remedy, npu.limits)});
    if (npu.engines && (constraint.scope & kDescribed) != kDescribed)
      text.sentence.insert(0,
                           constraint.scope & kDescribedFloats ? "in floats: " : "in integers: ");
    for (const std::string& name : npu_operators(npu)) {
      if (constraint.operators.find(" " + name + " ") != std::string_view::npos)
        text.operators.push_back(name);
    }
  }
  return texts;
}

}  // namespace tg
