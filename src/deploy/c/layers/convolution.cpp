#include "deploy/c/layers/convolution.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/math.hpp"
#include "deploy/c/layers/elements.hpp"
#include "graph/ops/elements.hpp"
#include "tg_helium.h"

namespace tg::c {
namespace {

Fields axis_fields(const ops::WindowAxis& axis, int64_t input, int64_t output, int64_t taps) {
  // The kernels hold positions in 32 bits, also when they are multiplied by a tensor's strides.
  constexpr int64_t kMostPadding = 1 << 15;
  if (std::max(std::abs(axis.pad_before), axis.pad_after) > kMostPadding)
    unsupported("its padding is over {}", kMostPadding);
  return {{"input", input},
          {"output", output},
          {"taps", taps},
          {"stride", output > 1 ? axis.stride : 1},
          {"dilation", taps > 1 ? axis.dilation : 1},
          {"pad", axis.pad_before}};
}

bool fits_int8(std::span<const int64_t> numbers) {
  return std::ranges::all_of(numbers, [](int64_t n) { return n >= INT8_MIN && n <= INT8_MAX; });
}

Parameter constant_of(DType dtype, const Shape& shape, std::span<const int64_t> numbers) {
  return {Tensor::from_ints({dtype, shape}, numbers)};
}

/// Whether each output pixel comes from the input pixel in its place, and the output is dense.
bool is_pointwise(const Convolution& op) {
  const auto is_plain = [&](const ops::WindowAxis& axis, int index) {
    return op.weights.tensor.type.shape[index] == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           op.x.type.shape[index] == op.y.type.shape[index];
  };
  return op.strides.empty() && is_plain(op.window.y, 1) && is_plain(op.window.x, 2);
}

/// Tiles end with their line, so one long line fills them best.
Convolution as_one_line(Convolution op) {
  for (Shape* shape : {&op.x.type.shape, &op.y.type.shape})
    *shape = {1, 1, element_count(std::span(*shape).first(3)), shape->back()};
  return op;
}

class ConvolutionWriter {
 public:
  ConvolutionWriter(Function& function, const Convolution& convolution)
      : function_(function),
        op_(convolution),
        kernel_(op_.weights.tensor.type.shape),
        depth_(stride_of(kernel_, 0)),
        x_type_(op_.x.type.dtype),
        is_depthwise_(op_.groups > 1 && kernel_[3] == 1),
        weights_(op_.weights),
        bias_(op_.bias) {}

  void write() {
    const std::string name = is_float(x_type_) ? float_kernel() : integer_kernel();
    if (is_depthwise_) {
      const Shape strides = strides_of(kernel_);
      weights_ = weights_.arranged(function_, {kernel_[1], kernel_[2], kernel_[0]},
                                   {strides[1], strides[2], strides[0]});
    }
    function_.unit.use(is_depthwise_ ? "tg_depthwise.h" : "tg_conv.h");
    const int64_t patch_bytes = is_depthwise_ || is_in_place() ? 0 : depth_ * byte_width(x_type_);
    const std::string record = function_.record("tg_layer", fields(patch_bytes));
    const std::string weights = weights_.address(function_);
    if (folds_at_run_time_) {
      bias_ = {{}, function_.scratch(DType::I32, kernel_[0])};
      function_.line("tg_fold_zero_point({}, {}, {}, {});", record, weights, depth_,
                     bias_->pointer);
    }
    const std::string bias = bias_ ? bias_->address(function_) : "NULL";
    const std::string operands =
        fmt::format("{}, {}, {}, {}, {}", record, op_.x.pointer, weights, bias, op_.y.pointer);
    if (is_depthwise_) return function_.line("{}({});", name, operands);
    const std::string patches =
        is_in_place() ? "NULL" : function_.scratch(x_type_, tile_pixels(patch_bytes) * depth_);
    function_.line("tg_convolve({}, {}, {});", name, operands, patches);
  }

 private:
  std::string float_kernel() const {
    return is_depthwise_ ? "tg_depthwise_float" : "tg_conv_float";
  }

  std::string integer_kernel() {
    const bool has_bytes = byte_width(x_type_) == 1 && byte_width(op_.y.type.dtype) == 1 &&
                           op_.rounding == Rounding::Double && scales_fit_lanes();
    const auto on_bytes = [&] { return weight_zero_point_ == 0 ? "tg_conv8" : "tg_conv8_offset"; };
    if (has_bytes && !is_depthwise_ && takes_varying_bytes()) return on_bytes();
    centre_weights();
    const bool is_plain_int16 =
        x_type_ == DType::I16 && zero_point_of(op_.x.type) == 0 && weight_type() == DType::I8;
    const bool has_shorts = is_plain_int16 && op_.y.type.dtype == DType::I16 && scales_fit_lanes();
    if ((has_bytes || has_shorts) && has_narrow_sums()) {
      if (!is_depthwise_ && pack_bytes()) return has_bytes ? on_bytes() : "tg_conv16";
      if (is_depthwise_ && (x_type_ == DType::U8 || weight_type() == DType::I8)) {
        const DType dtype = x_type_ == DType::U8 ? DType::I16 : DType::I8;
        weights_ = constant_of(dtype, kernel_, weights_.tensor.ints());
        bias_ = constant_of(DType::I32, {kernel_[0]}, bias_numbers());
        return fmt::format("tg_depthwise_{}{}", dtype_name(x_type_),
                           kernel_[0] > op_.groups ? "_spread" : "");
      }
    }
    widen_bias();
    return is_depthwise_ ? "tg_depthwise_any" : is_plain_int16 ? "tg_conv16_wide" : "tg_conv_any";
  }

  bool scales_fit_lanes() const {
    return std::ranges::all_of(op_.scales, [&](Scale scale) {
      return tg_fits_lanes(packed(scale), static_cast<tg_rounding>(op_.rounding));
    });
  }

  DType weight_type() const { return weights_.tensor.type.dtype; }

  /// Weights that are known only at run time stay as they are, if they are int8 like the input.
  bool takes_varying_bytes() {
    constexpr int64_t kMostDepth = 1 << 15;
    const TensorType& type = weights_.tensor.type;
    folds_at_run_time_ = !weights_.is_constant() && !bias_ && x_type_ == DType::I8 &&
                         type.dtype == DType::I8 && !type.quant->is_per_axis() &&
                         depth_ <= kMostDepth;
    if (folds_at_run_time_) weight_zero_point_ = zero_point_of(type);
    return folds_at_run_time_;
  }

  /// Takes the zero points off the weights, which stay int8 if they can.
  void centre_weights() {
    const TensorType type = weights_.tensor.type;
    const auto is_zero = [](int32_t zero_point) { return zero_point == 0; };
    if (!type.quant ||
        (is_signed(type.dtype) && std::ranges::all_of(type.quant->zero_points, is_zero)))
      return;
    if (type.dtype == DType::I16) unsupported("its second int16 operand has a zero point");
    if (weights_.is_constant()) {
      const std::vector<int16_t> centred = ops::centred_weights(weights_.tensor);
      const Shape numbers(centred.begin(), centred.end());
      weights_ = constant_of(fits_int8(numbers) ? DType::I8 : DType::I16, kernel_, numbers);
      return;
    }
    const Operand centred{function_.scratch(DType::I16, type.elements()), {DType::I16, kernel_}};
    for_each_element(function_, {{weights_.pointer, type}}, centred,
                     [](Elements e) { return e[1].from_integer(e[0].centred()); });
    weights_ = {{centred.type}, centred.pointer};
  }

  Shape bias_numbers() const { return bias_ ? bias_->tensor.ints() : Shape(kernel_[0]); }

  /// Whether no input can take a channel's sum past 32 bits.
  bool has_narrow_sums() const {
    constexpr int64_t kMostDepth = (1 << 16) - 1;
    if (!weights_.is_constant() || (bias_ && !bias_->is_constant()) || depth_ > kMostDepth)
      return false;
    const Shape weights = weights_.tensor.ints();
    const Shape bias = bias_numbers();
    const double largest = byte_width(x_type_) == 1 ? UINT8_MAX : -INT16_MIN;
    for (int64_t channel = 0; channel < kernel_[0]; ++channel) {
      double most = std::abs(static_cast<double>(bias[channel]));
      for (int64_t i = 0; i < depth_; ++i)
        most += largest * static_cast<double>(std::abs(weights[channel * depth_ + i]));
      if (most > INT32_MAX) return false;
    }
    return true;
  }

  /// Gives the narrow kernels their weights and bias, unless the weights span more than 8 bits.
  bool pack_bytes() {
    Shape weights = weights_.tensor.ints();
    Shape bias = bias_numbers();
    const int64_t x_zero_point = zero_point_of(op_.x.type) - (x_type_ == DType::U8 ? 128 : 0);
    for (int64_t i = 0; i < std::ssize(weights); ++i) bias[i / depth_] -= x_zero_point * weights[i];
    const int64_t zero_point = fits_int8(weights) ? 0 : INT8_MAX - std::ranges::max(weights);
    for (int64_t& weight : weights) weight += zero_point;
    if (!fits_int8(weights)) return false;
    weight_zero_point_ = zero_point;
    makes_signed_ = x_type_ == DType::U8;
    weights_ = constant_of(DType::I8, kernel_, weights);
    bias_ = constant_of(DType::I32, {kernel_[0]}, bias);
    return true;
  }

  void widen_bias() {
    const DType dtype = DType::I64;
    if (!bias_ || bias_->tensor.type.dtype == dtype) return;
    const TensorType type{dtype, {kernel_[0]}};
    if (bias_->is_constant()) {
      bias_ = constant_of(dtype, type.shape, bias_numbers());
      return;
    }
    const Operand wide{function_.scratch(dtype, kernel_[0]), type};
    for_each_element(function_, {{bias_->pointer, {bias_->tensor.type.dtype, type.shape}}}, wide,
                     [](Elements e) { return e[0].stored; });
    bias_ = {{type}, wide.pointer};
  }

  /// Whether the kernel can read each patch where it lies in the input.
  bool is_in_place() const {
    const auto is_direct = [&](const ops::WindowAxis& axis, int index) {
      return kernel_[index] == 1 && axis.pad_before == 0 &&
             (op_.y.type.shape[index] - 1) * axis.stride < op_.x.type.shape[index];
    };
    return is_direct(op_.window.y, 1) && is_direct(op_.window.x, 2) && !makes_signed_;
  }

  /// More patches save reading the weights again, and take more of the arena.
  int64_t tile_pixels(int64_t patch_bytes) const {
    constexpr int64_t kTileBytes = 1024;
    constexpr int64_t kMostPixels = 16;  // TG_TILE_PIXELS.
    const int64_t width = op_.y.type.shape[2];
    const int64_t most =
        std::clamp<int64_t>(kTileBytes / std::max<int64_t>(patch_bytes, 1), 4, kMostPixels);
    return ceil_div(width, ceil_div(width, most));
  }

  void add_scales(Fields& fields) const {
    const bool is_uniform = std::ranges::count(op_.scales, op_.scales[0]) == std::ssize(op_.scales);
    Shape multipliers;
    Shape shifts;
    for (const Scale& scale : std::span(op_.scales).first(is_uniform ? 1 : op_.scales.size())) {
      multipliers.push_back(scale.multiplier);
      shifts.push_back(scale.shift);
    }
    if (op_.y.type.dtype != DType::I64)
      fields.emplace_back("result", result_fields(op_.y.type, op_.bounds));
    fields.insert(fields.end(), {{"rounding", op_.rounding},
                                 {"scale_step", !is_uniform},
                                 {"multipliers", function_.array(DType::U32, multipliers)},
                                 {"shifts", function_.array(DType::U8, shifts)}});
  }

  Fields fields(int64_t patch_bytes) const {
    const Shape& in = op_.x.type.shape;
    const Shape& out = op_.y.type.shape;
    const Shape strides = op_.strides.empty() ? strides_of(out) : op_.strides;
    Fields all{{"window", window_fields(op_.window, in, out, kernel_[1], kernel_[2])},
               {"in_channels", in[3]},
               {"out_channels", out[3]},
               {"groups", op_.groups},
               {"image_step", strides[0]},
               {"row_step", strides[1]},
               {"pixel_step", strides[2]},
               {"patches", tile_pixels(patch_bytes)},
               {"makes_signed", makes_signed_},
               {"x_type", x_type_}};
    if (is_float(x_type_)) {
      all.insert(all.end(), {{"min", op_.bounds.min}, {"max", op_.bounds.max}});
      return all;
    }
    all.insert(all.end(), {{"weight_type", weight_type()},
                           {"y_type", op_.y.type.dtype},
                           {"x_zero_point", zero_point_of(op_.x.type)},
                           {"weight_zero_point", weight_zero_point_}});
    if (op_.y.type.quant) add_scales(all);
    return all;
  }

  Function& function_;
  const Convolution& op_;
  const Shape kernel_;
  const int64_t depth_;
  const DType x_type_;
  const bool is_depthwise_;
  Parameter weights_;
  std::optional<Parameter> bias_;
  int64_t weight_zero_point_ = 0;
  bool folds_at_run_time_ = false;
  bool makes_signed_ = false;
};

}  // namespace

Fields window_fields(const ops::Window& window, const Shape& input, const Shape& output,
                     int64_t height, int64_t width) {
  return {{"images", input[0]},
          {"y", axis_fields(window.y, input[1], output[1], height)},
          {"x", axis_fields(window.x, input[2], output[2], width)}};
}

Parameter Parameter::of(Layer& layer, size_t input) {
  const Tensor known = layer.known(input);
  return {known, known.storage ? "" : layer.x(input)};
}

Parameter Parameter::arranged(Function& function, const Shape& shape, const Shape& strides,
                              int64_t start) const {
  const TensorType type = tensor.type.with_shape(shape);
  if (start == 0 && strides == strides_of(shape) && type.elements() == tensor.type.elements())
    return {{type, tensor.storage}, pointer};
  if (!is_constant()) {
    const std::string copy = function.scratch(type.dtype, type.elements());
    function.copy(shape, {pointer, tensor.type}, {strides, std::to_string(start)}, copy,
                  {strides_of(shape)});
    return {{type}, copy};
  }
  // The shares must not be negative, so each axis is counted from its lowest element.
  ops::AxisOffsets offsets;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t lowest = std::min<int64_t>((shape[axis] - 1) * strides[axis], 0);
    offsets.push_back(ops::progression(shape[axis], -lowest, strides[axis]));
    start += lowest;
  }
  offsets.push_back({start});
  const Tensor result = Tensor::zeros(type);
  ops::take(tensor, offsets, result);
  return {result};
}

std::string Parameter::address(Function& function) const {
  return is_constant() ? function.unit.array(tensor) : pointer;
}

void write_convolution(Function& function, const Convolution& convolution) {
  ConvolutionWriter(function, is_pointwise(convolution) ? as_one_line(convolution) : convolution)
      .write();
}

}  // namespace tg::c
