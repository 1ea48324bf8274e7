#include "compiler/lower/constraints.hpp"

#include "backends/described/parts.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/resize.hpp"
#include "graph/text.hpp"

namespace tg::described {
namespace {

bool multiplies(const Node& node) {
  const std::string_view name = node.op->name();
  return name.starts_with("Conv") ? name != "Convert"
                                  : name == "FullyConnected" || name == "MatMul";
}

/// The scalar unit takes any type, but would be of no use for a layer of products.
Violation described_types(const NodeOnNpu& s) {
  for (const TensorType& type : s.activations()) {
    const bool is_known = type.dtype == DType::I8 || type.dtype == DType::U8 ||
                          type.dtype == DType::I16 || type.dtype == DType::F32 ||
                          is_half(type.dtype);
    if (!is_known ||
        (multiplies(s.node) && !engines_of(s.npu).accelerates(number_type(type.dtype))))
      return describe(type);
  }
  return std::nullopt;
}

/// Whatever its engines could do, a float32 model is for the quantiser.
Violation no_float32_products(const NodeOnNpu& s) {
  return unless(s.in().dtype != DType::F32, "{}", describe(s.in()));
}

Violation plain_sums(const NodeOnNpu& s) {
  return unless(!s.npu.arithmetic.can_saturate() || byte_width(s.in().dtype) != 1, "{}",
                describe(s.in()));
}

Violation float_weights(const NodeOnNpu& s) {
  return unless(s.input(1).type.dtype == s.in().dtype && s.out().dtype == s.in().dtype, "{} and {}",
                describe(s.in()), describe(s.input(1).type));
}

Violation one_float_type(const NodeOnNpu& s) {
  for (const ValueId id : s.node.inputs) {
    if (s.graph.type(id).dtype != s.out().dtype)
      return fmt::format("{} and {}", describe(s.graph.type(id)), describe(s.out()));
  }
  return std::nullopt;
}

Violation plain_taps(const NodeOnNpu& s) {
  const auto& [y, x] = s.node.as<ops::Conv>()->window;
  return std::max(y.dilation, x.dilation) > s.limits.dilation ? plain_sums(s) : std::nullopt;
}

Violation float_binary(const NodeOnNpu& s) {
  return unless(s.node.as<ops::Binary>()->kind <= ops::Binary::Kind::Prelu, "{}",
                short_name(*s.node.op));
}

Violation float_cast(const NodeOnNpu& s) {
  return unless(is_float(s.in().dtype) && is_float(s.out().dtype), "{} and {}", describe(s.in()),
                describe(s.out()));
}

Violation nearest_resize(const NodeOnNpu& s) {
  return unless(
      s.node.as<ops::Resize>()->mode == ops::Resize::Mode::Nearest || is_half(s.in().dtype), "{}",
      describe(s.in()));
}

Violation rows_within_extent(const NodeOnNpu& s) {
  return unless(s.in().shape.back() <= s.limits.extent, "{}", describe(s.in()));
}

Violation few_matrices(const NodeOnNpu& s) {
  const Shape& shape = s.out().shape;
  const int64_t together = shape.size() > 2 ? shape.end()[-3] : 1;
  const bool is_shallow = is_float(s.in().dtype) || s.in().shape.back() <= 16384;
  return unless(
      s.out().elements() / (together * shape.back() * shape.end()[-2]) <= 4096 && is_shallow,
      "{} and {}", describe(s.in()), describe(s.input(1).type));
}

}  // namespace

Constraints make_constraints() {
  using enum Constraint::Scope;
  Constraints all = compiler::with_lowering_constraints(
      {
          {{},
           "tensors must be int8, uint8, int16 or floats, and those of products of a type that the "
           "array "
           "or the vector unit has",
           "quantise it with --calib, or cut the model before it with --outputs",
           described_types},
          {{"Conv", "ConvTranspose", "FullyConnected", "MatMul"},
           "products must not be in float32",
           "quantise it with --calib, or give --activations float16",
           no_float32_products,
           Floats},
      },
      {
          {{"MatMul"},
           "a product may have 4096 batches before its third last axis and, in integers, a depth "
           "of "
           "16384",
           "split the layer",
           few_matrices},
          {{"ConvTranspose"},
           "where sums can saturate, their order must be that of a plain convolution",
           "use a resize and a convolution, or int16",
           plain_sums,
           Integers},
          {compiler::weighted_operators(), "input, weights and output must have one type",
           "start from the float32 model", float_weights, Floats},
          {{"Conv"},
           "where sums can saturate, a dilation may be {dilation}",
           "dilate less, or use int16",
           plain_taps,
           Integers},
          {{"Clamp", "Softmax", "LayerNorm", "Concat", "Pad"},
           "floats must all have one type",
           "change the type in a layer of its own",
           one_float_type,
           Floats},
          {{"Normalise"},
           "tensors must be integers",
           "quantise it with --calib",
           compiler::narrow_integers,
           Floats},
          {{"Binary"},
           "floats have no remainder",
           "cut the model before it with --outputs",
           float_binary,
           Floats},
          {{"Cast"},
           "a cast must not cross between floats and plain integers",
           "cut the model there with --inputs or --outputs",
           float_cast,
           Floats},
          {{"Resize"},
           "float32 can be resized only to the nearest",
           "quantise it with --calib",
           nearest_resize,
           Floats},
          {{"Softmax", "LayerNorm"},
           "a row may have {extent} elements",
           "split the layer",
           rows_within_extent},
      });
  all.operators.emplace_back("LayerNorm");
  return all;
}

}  // namespace tg::described
