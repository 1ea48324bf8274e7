#include "formats/tflite/export.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/tflite/builtins.hpp"
#include "formats/tflite/kernels.hpp"
#include "formats/tflite/limits.hpp"
#include "graph/exact_scales.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/l2_normalisation.hpp"
#include "graph/ops/log_softmax.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::tflite {
namespace {

template <class T>
T required(std::optional<T> value, std::string_view what) {
  if (!value) unsupported("TFLite has nothing like its {}", what);
  return *value;
}

class Exporter {
 public:
  Exporter(const Graph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        in_(graph.types(node.inputs)),
        out_(graph.types(node.outputs)) {}

  Operator run() {
    for (const ValueId id : node_.inputs) result_.inputs.push_back({id});
    if (try_as<ops::Foreign, ops::Delegate>()) return std::move(result_);
    if (export_control(graph_, node_, result_)) return std::move(result_);
    if (const auto why = node_.op->obstacle(in_, out_)) unsupported("{}", *why);
    if (has_exact_scales(graph_, node_))
      unsupported("TFLite cannot hold its integer multipliers or tables, which --runtime c can");
    if (export_fused(graph_, node_, result_) || export_logic(graph_, node_, result_))
      return std::move(result_);
    if (!try_as<ops::ArgMax, ops::Binary, ops::Cast, ops::Clamp, ops::Concat, ops::Conv,
                ops::ConvTranspose, ops::Convert, ops::FullyConnected, ops::Gather,
                ops::L2Normalisation, ops::LogSoftmax, ops::MatMul, ops::Pad, ops::Pool,
                ops::Reduce, ops::Reshape, ops::Resize, ops::Slice, ops::Softmax, ops::Transpose,
                ops::Unary>()) {
      unsupported("TFLite has no such operator");
    }
    const Kernel& kernel = *find_kernel(result_.code);
    const DType dtype = in_[0].dtype;
    if (!has_type(kernel.types, dtype) && !has_type(kernel.micro_types, dtype))
      unsupported("TFLite's {} does not take {}", result_.name(), dtype_name(dtype));
    needs_version(kernel.int8_version, dtype == DType::I8);
    needs_version(kernel.int16_version, dtype == DType::I16);
    return std::move(result_);
  }

 private:
  template <class... Ops>
  bool try_as() {
    return ((node_.as<Ops>() ? (write(*node_.as<Ops>()), true) : false) || ...);
  }

  void needs_version(int version, bool when = true) {
    if (when) result_.version = std::max(result_.version, version);
  }

  void expect_rank_at_most(int rank) const {
    if (std::max(in_[0].rank(), out_[0].rank()) > rank)
      unsupported("TFLite's {} ends at rank {}", result_.name(), rank);
  }

  /// Arithmetic wants one element type, a scale on narrow integers, and int16 without a zero point.
  void expect_uniform_types(size_t inputs) const {
    for (size_t i = 0; i <= inputs; ++i) {
      const TensorType& type = i < inputs ? in_[i] : out_[0];
      if (type.dtype != in_[0].dtype)
        unsupported("TFLite cannot mix {} and {}", dtype_name(in_[0].dtype),
                    dtype_name(type.dtype));
      if (ops::is_plain_integer(type) && byte_width(type.dtype) < 4) {
        unsupported("TFLite has no arithmetic on {} without a scale", dtype_name(type.dtype));
      }
      if (type.dtype == DType::I16 && type.quant->zero_point() != 0)
        unsupported("TFLite's int16 has no zero point");
    }
  }

  fb::Activation activation(const ops::Bounds& bounds) const {
    return required(fused_activation(bounds, out_[0]), "bounds");
  }

  void write(const ops::Foreign& op) {
    if (op.format != kFormatName) unsupported("{}", *op.obstacle(in_, out_));
    result_ = from_payload(op.payload);
    const auto is_given = [](const Operand& operand) { return operand.value != kAbsent; };
    if (std::count_if(result_.inputs.begin(), result_.inputs.end(), is_given) !=
        std::ssize(node_.inputs)) {
      bad_input("its payload does not fit its {} inputs", node_.inputs.size());
    }
    auto next = node_.inputs.begin();
    for (Operand& operand : result_.inputs) {
      if (is_given(operand)) operand.value = *next++;
    }
  }

  void write(const ops::Delegate& op) {
    if (op.backend != kEthosU || op.first_data() != ops::npu_operand::kFirstData)
      unsupported("TFLite cannot run a program for {}", printable(op.backend));
    result_.custom_name = kEthosU;
    // The FlexBuffer of the integer 1, the only kind of custom operator that the driver knows.
    result_.custom_options = {1, 4, 1};
  }

  /// Checks the weights, and supplies the bias as TFLite wants it: present, and with the product of
  /// the other two scales. Returns the options' bias type, where FLOAT32 means the default.
  fb::TensorType settle_weights(bool may_have_zero_point) {
    expect_uniform_types(1);
    const DType dtype = in_[0].dtype;
    const TensorType& weights = in_[1];
    TensorType bias{dtype, {weights.shape[0]}};
    if (weights.dtype != (dtype == DType::I16 ? DType::I8 : dtype)) {
      unsupported("TFLite cannot weigh {} with {}", dtype_name(dtype), dtype_name(weights.dtype));
    }
    if (const auto& quant = weights.quant) {
      const bool is_symmetric = std::count(quant->zero_points.begin(), quant->zero_points.end(),
                                           0) == std::ssize(quant->scales);
      if (dtype == DType::U8 ? quant->is_per_axis()
                             : !is_symmetric && (quant->is_per_axis() || !may_have_zero_point)) {
        unsupported("TFLite wants uint8 weights with one scale, or int8 weights with zero point 0");
      }
      bias.dtype = dtype == DType::I16 && (in_.size() < 3 || in_[2].dtype == DType::I64)
                       ? DType::I64
                       : DType::I32;
      bias.quant = Quantisation{quant->scales, std::vector<int32_t>(quant->scales.size())};
      for (float& scale : bias.quant->scales) scale *= in_[0].quant->scale();
    }
    if (in_.size() < 3) {
      result_.inputs.push_back({kAbsent, Tensor::zeros(bias)});
    } else if (in_[2].dtype != bias.dtype) {
      unsupported("TFLite cannot add a {} bias to {}", dtype_name(in_[2].dtype), dtype_name(dtype));
    } else if (const Value& given = graph_.values[node_.inputs[2]];
               given.is_constant() && bias.quant) {
      const auto& stated = given.type.quant;
      if (!stated ||
          std::abs(stated->scale() - bias.quant->scale()) > 1e-5F * bias.quant->scale()) {
        result_.inputs[2] = {kAbsent, Tensor{bias, given.data}};
      }
    }
    return dtype == DType::I16 && bias.dtype == DType::I32 ? fb::TensorType::INT32
                                                           : fb::TensorType::FLOAT32;
  }

  void write(const ops::Conv& op) {
    const Shape& kernel = in_[1].shape;
    const auto [y, x] = op.window;
    const fb::Padding padding =
        required(padding_mode(op.window, in_[0].shape, kernel[1], kernel[2]), "padding");
    const fb::TensorType bias_type = settle_weights(/*may_have_zero_point=*/false);
    const bool has_narrow_bias = bias_type == fb::TensorType::INT32;
    const Value& weights = graph_.values[node_.inputs[1]];
    if (op.groups == 1 || kernel[3] > 1 || has_narrow_bias || !weights.is_constant()) {
      result_.code = Code::CONV_2D;
      needs_version(6, op.groups > 1);
      needs_version(8, has_narrow_bias);
      return result_.set_options(fb::CreateConv2DOptions, padding, x.stride, y.stride,
                                 activation(op.bounds), x.dilation, y.dilation, bias_type);
    }
    result_.code = Code::DEPTHWISE_CONV_2D;
    result_.inputs[1] = depthwise_weights(weights);
    needs_version(2, x.dilation > 1 || y.dilation > 1);
    result_.set_options(fb::CreateDepthwiseConv2DOptions, padding, x.stride, y.stride,
                        kernel[0] / op.groups, activation(op.bounds), x.dilation, y.dilation);
  }

  void write(const ops::ConvTranspose& op) {
    const auto [y, x] = op.window;
    if (y.dilation > 1 || x.dilation > 1) unsupported("TFLite's TRANSPOSE_CONV has no dilation");
    result_.code = Code::TRANSPOSE_CONV;
    const fb::Padding padding = required(
        transposed_padding_mode(op.window, in_[0].shape, in_[1].shape, out_[0].shape), "padding");
    const fb::TensorType bias_type = settle_weights(/*may_have_zero_point=*/false);
    result_.inputs = {int32s(out_[0].shape), result_.inputs[1], result_.inputs[0],
                      result_.inputs[2]};
    needs_version(bias_type == fb::TensorType::INT32 ? 5 : op.bounds.is_open() ? 3 : 4);
    result_.set_options(fb::CreateTransposeConvOptions, padding, x.stride, y.stride,
                        activation(op.bounds), bias_type);
  }

  void write(const ops::FullyConnected& op) {
    result_.code = Code::FULLY_CONNECTED;
    const fb::TensorType bias_type = settle_weights(/*may_have_zero_point=*/true);
    const bool keeps_rank = in_[0].rank() != 2;
    needs_version(5, keeps_rank);
    needs_version(11, bias_type == fb::TensorType::INT32);
    result_.set_options(fb::CreateFullyConnectedOptions, activation(op.bounds), 0, keeps_rank,
                        false, bias_type);
  }

  void write(const ops::MatMul&) {
    result_.code = Code::BATCH_MATMUL;
    expect_uniform_types(2);
    expect_rank_at_most(5);
    result_.set_options(fb::CreateBatchMatMulOptions, false, false);
  }

  void write(const ops::Pool& op) {
    const auto [y, x] = op.window;
    if (y.dilation > 1 || x.dilation > 1) unsupported("TFLite's pooling has no dilation");
    result_.code = op.kind == ops::Pool::Kind::Max ? Code::MAX_POOL_2D : Code::AVERAGE_POOL_2D;
    const auto padding = padding_mode(op.window, in_[0].shape, op.kernel_height, op.kernel_width);
    result_.set_options(fb::CreatePool2DOptions, required(padding, "padding"), x.stride, y.stride,
                        op.kernel_width, op.kernel_height, activation(op.bounds));
  }

  void write(const ops::Binary& op) {
    const Code code = result_.code = required(code_of(kBinaryCodes, op.kind), "operation");
    const bool copies = code == Code::MINIMUM || code == Code::MAXIMUM;
    if (!copies) expect_uniform_types(2);
    const bool is_long = in_[0].dtype == DType::I64;
    const bool broadcasts = in_[0].shape != in_[1].shape;
    if (code == Code::ADD) {
      needs_version(4, is_long);
      result_.set_options(fb::CreateAddOptions, activation(op.bounds), false);
    } else if (code == Code::SUB) {
      needs_version(3, broadcasts && out_[0].rank() > 4);
      needs_version(4, is_long);
      result_.set_options(fb::CreateSubOptions, activation(op.bounds), false);
    } else if (code == Code::MUL) {
      needs_version(3, out_[0].quant && ops::mul_scale(in_[0], in_[1], out_[0]).shift < 31);
      needs_version(5, is_long);
      result_.set_options(fb::CreateMulOptions, activation(op.bounds));
    } else if (code == Code::DIV) {
      needs_version(2, broadcasts && out_[0].rank() > 4);
      result_.set_options(fb::CreateDivOptions, activation(op.bounds));
    } else if (code == Code::PRELU && in_[0].shape != out_[0].shape) {
      unsupported("TFLite's PRELU does not broadcast its first input");
    }
    const bool reaches_six = code == Code::ADD || code == Code::SUB || code == Code::MUL;
    if (broadcasts) expect_rank_at_most(reaches_six ? 6 : copies || code == Code::DIV ? 5 : 4);
  }

  void write(const ops::Unary& op) {
    result_.code = required(unary_code(op, in_[0], out_[0]),
                            fmt::format("function on {}", dtype_name(in_[0].dtype)));
    expect_uniform_types(1);
    if (result_.code == Code::LEAKY_RELU) result_.set_options(fb::CreateLeakyReluOptions, op.alpha);
    if (result_.code == Code::GELU)
      result_.set_options(fb::CreateGeluOptions, op.kind == ops::Unary::Kind::GeluTanh);
    needs_version(2, result_.code == Code::GELU && in_[0].quant);
  }

  void write(const ops::Clamp& op) {
    result_.code = required(clamp_code(op.bounds, out_[0]), "bounds");
    expect_uniform_types(1);
  }

  void write(const ops::Softmax& op) {
    result_.code = Code::SOFTMAX;
    const bool widens = byte_width(in_[0].dtype) == 1 && out_[0].dtype == DType::I16;
    if (!widens) expect_uniform_types(1);
    if (in_[0].dtype == DType::I16) expect_rank_at_most(4);
    result_.set_options(fb::CreateSoftmaxOptions, op.beta);
  }

  void write(const ops::LogSoftmax&) { result_.code = Code::LOG_SOFTMAX; }

  void write(const ops::L2Normalisation&) {
    result_.code = Code::L2_NORMALIZATION;
    expect_rank_at_most(4);
    result_.set_options(fb::CreateL2NormOptions, fb::Activation::NONE);
  }

  void write(const ops::Reduce& op) {
    result_.code = required(code_of(kReduceCodes, op.kind), "reduction");
    if (in_[0].dtype == DType::Bool && result_.code == Code::REDUCE_MAX)
      result_.code = Code::REDUCE_ANY;
    if (in_[0].dtype == DType::Bool && result_.code == Code::REDUCE_MIN)
      result_.code = Code::REDUCE_ALL;
    const bool adds = result_.code == Code::MEAN || result_.code == Code::SUM;
    if (adds) expect_uniform_types(1);
    if (!adds && !in_[0].same_encoding(out_[0]))
      unsupported("TFLite's {} cannot change the scale", result_.name());
    result_.inputs.push_back(int32s(op.axes));
    result_.set_options(fb::CreateReducerOptions, op.keep_axes);
  }

  void write(const ops::ArgMax& op) {
    result_.code = Code::ARG_MAX;
    result_.inputs.push_back(int32s({op.axis}));
    result_.set_options(fb::CreateArgMaxOptions, file_type(out_[0].dtype));
  }

  void write(const ops::Cast&) {
    result_.code = Code::CAST;
    if (!has_type(find_kernel(Code::CAST)->types, out_[0].dtype))
      unsupported("TFLite's CAST does not give {}", dtype_name(out_[0].dtype));
    needs_version(2, in_[0].dtype == DType::U32 || out_[0].dtype == DType::U32);
  }

  void write(const ops::Convert&) {
    const DType from = in_[0].dtype;
    const DType to = out_[0].dtype;
    if (!out_[0].quant) {
      const bool dequantises = in_[0].quant || (from == DType::F16 && to == DType::F32);
      if (dequantises && to != DType::F32) unsupported("TFLite dequantises only to float32");
      result_.code = dequantises ? Code::DEQUANTIZE : Code::CAST;
      return needs_version(3, dequantises && from == DType::F16);
    }
    result_.code = Code::QUANTIZE;
    const std::string_view targets = from == DType::F32   ? "bus"
                                     : from == DType::I16 ? "bsi"
                                     : from == DType::I32 ? "bs"
                                                          : "bu";
    if (!has_type(targets, to))
      unsupported("TFLite does not quantise {} to {}", dtype_name(from), dtype_name(to));
    if (in_[0].quant && (in_[0].quant->is_per_axis() || out_[0].quant->is_per_axis())) {
      unsupported("TFLite does not requantise with scales per axis");
    }
    if (from == DType::I16 && to == DType::I16) expect_uniform_types(1);
    needs_version(2, to == DType::I16);
  }

  void write(const ops::Resize& op) {
    const bool corners = op.grid == ops::Resize::Grid::AlignCorners;
    const bool half_pixel = op.grid == ops::Resize::Grid::HalfPixel;
    const bool is_linear = op.mode == ops::Resize::Mode::Linear;
    result_.code = is_linear ? Code::RESIZE_BILINEAR : Code::RESIZE_NEAREST_NEIGHBOR;
    result_.inputs.push_back(int32s({op.height, op.width}));
    needs_version(3, half_pixel || (corners && !is_linear));
    if (is_linear) return result_.set_options(fb::CreateResizeBilinearOptions, corners, half_pixel);
    result_.set_options(fb::CreateResizeNearestNeighborOptions, corners, half_pixel);
  }

  void write(const ops::Reshape& op) {
    result_.code = Code::RESHAPE;
    result_.inputs.push_back(int32s(op.shape));
  }

  void write(const ops::Transpose& op) {
    result_.code = Code::TRANSPOSE;
    expect_rank_at_most(6);
    result_.inputs.push_back(int32s(op.order));
    needs_version(3, in_[0].dtype == DType::Bool);
    needs_version(4, in_[0].rank() > 4);
  }

  void write(const ops::Concat& op) {
    result_.code = Code::CONCATENATION;
    result_.set_options(fb::CreateConcatenationOptions, op.axis, fb::Activation::NONE);
  }

  void write(const ops::Gather& op) {
    result_.code = Code::GATHER;
    if (!has_type("il", in_[1].dtype)) unsupported("TFLite's indices are int32 or int64");
    needs_version(3, in_[0].dtype == DType::Bool);
    result_.set_options(fb::CreateGatherOptions, op.axis, 0);
    const Value& indices = graph_.values[node_.inputs[1]];
    if (!indices.is_constant()) return;
    // TFLite does not count from the end, and TFLite Micro has no int64 indices.
    std::vector<int64_t> picks = indices.constant().ints();
    const int64_t extent = in_[0].shape[op.axis];
    for (int64_t& index : picks) {
      ops::expect_range("index", index, -extent, extent - 1);
      if (index < 0) index += extent;
    }
    result_.inputs[1] = int32s(in_[1].shape, picks);
  }

  void write(const ops::Pad& op) {
    std::vector<int64_t> pairs;
    for (size_t axis = 0; axis < op.before.size(); ++axis)
      pairs.insert(pairs.end(), {op.before[axis], op.after[axis]});
    result_.inputs = {result_.inputs[0], int32s({in_[0].rank(), 2}, pairs)};
    if (op.mode != ops::Pad::Mode::Constant) {
      result_.code = Code::MIRROR_PAD;
      const bool reflects = op.mode == ops::Pad::Mode::Reflect;
      return result_.set_options(fb::CreateMirrorPadOptions, reflects
                                                                 ? fb::MirrorPadMode::REFLECT
                                                                 : fb::MirrorPadMode::SYMMETRIC);
    }
    result_.code = in_.size() > 1 ? Code::PADV2 : Code::PAD;
    expect_rank_at_most(5);
    needs_version(4, in_[0].rank() > 4);
    if (in_.size() == 1) return;
    const Value& fill = graph_.values[node_.inputs[1]];
    result_.inputs.push_back(fill.is_constant()
                                 ? Operand{kAbsent, Tensor{out_[0].with_shape({}), fill.data}}
                                 : Operand{node_.inputs[1]});
  }

  void write(const ops::Slice& op) {
    const bool is_dense = std::count(op.step.begin(), op.step.end(), 1) == std::ssize(op.step);
    result_.code = is_dense ? Code::SLICE : Code::STRIDED_SLICE;
    expect_rank_at_most(5);
    needs_version(is_dense ? 5 : 4, in_[0].rank() > 4);
    result_.inputs.push_back(int32s(op.start));
    if (is_dense) return result_.inputs.push_back(int32s(op.size));
    Shape end = op.start;
    int32_t open_ends = 0;
    for (size_t axis = 0; axis < end.size(); ++axis) {
      if (op.size[axis] == 0) continue;
      end[axis] += (op.size[axis] - 1) * op.step[axis] + (op.step[axis] > 0 ? 1 : -1);
      // An end of -1 would count from the back.
      if (end[axis] < 0) open_ends |= 1 << axis;
    }
    result_.inputs.push_back(int32s(end));
    result_.inputs.push_back(int32s(op.step));
    needs_version(3, in_[0].dtype == DType::Bool);
    result_.set_options(fb::CreateStridedSliceOptions, 0, open_ends, 0, 0, 0, false);
  }

  const Graph& graph_;
  const Node& node_;
  std::vector<TensorType> in_;
  std::vector<TensorType> out_;
  Operator result_;
};

}  // namespace

Operand depthwise_weights(const Value& weights) {
  Tensor moved = ops::permute(weights.constant(), {3, 1, 2, 0});
  moved.type.quant = weights.type.quant;
  if (moved.type.quant && moved.type.quant->is_per_axis()) moved.type.quant->axis = 3;
  return {kAbsent, std::move(moved)};
}

Operator to_operator(const Graph& graph, const Node& node) { return Exporter(graph, node).run(); }

}  // namespace tg::tflite
