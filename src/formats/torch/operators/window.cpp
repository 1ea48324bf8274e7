// Convolutions, pools and resampling.
#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/torch/call.hpp"
#include "graph/ops/rules.hpp"

namespace tg::torch {
namespace {

/// The count of spatial axes in a name such as "aten.max_pool2d_with_indices".
size_t spatial_axes(const Call& call) { return call.type[call.type.find_first_of("123")] - '0'; }

/// PyTorch's layers also take one image without an axis for the batch.
Results on_batch(const Call& call, size_t axes, const std::function<ValueId(ValueId)>& layer) {
  Builder& builder = call.builder;
  const ValueId x = call.x();
  if (builder.rank(x) == static_cast<int>(axes) + 2) return {layer(x)};
  ops::expect_rank("input", builder.type(x), static_cast<int>(axes) + 1);
  return {builder.at(layer(builder.unsqueeze(x, 0)), 0, 0)};
}

Shape on_both_sides(Shape pads) {
  const Shape one_side = pads;
  pads.insert(pads.end(), one_side.begin(), one_side.end());
  return pads;
}

Results convolution(const Call& call) {
  const ValueId weights = call.tensor("weight");
  const int rank = call.builder.rank(weights);
  ops::expect_range("rank of the weights", rank, 3, 5);
  const size_t axes = rank - 2;
  const bool is_transposed = call.flag("transposed", call.type.starts_with("aten.conv_transpose"));
  const Shape output_padding = call.integers("output_padding", axes, 0);
  std::vector<OnnxAttribute> attributes{{"strides", call.integers("stride", axes, 1)},
                                        {"dilations", call.integers("dilation", axes, 1)},
                                        {"group", call.integer("groups", 1)}};
  if (is_transposed) attributes.emplace_back("output_padding", output_padding);
  if (call.overload != "padding") {
    attributes.emplace_back("pads", on_both_sides(call.integers("padding", axes, 0)));
  } else if (call.text("padding") == "same") {
    attributes.emplace_back("auto_pad", "SAME_UPPER");
  }
  return on_batch(call, axes, [&](ValueId x) {
    return call.onnx_value(is_transposed ? "ConvTranspose" : "Conv",
                           {x, weights, call.optional_tensor("bias")}, attributes);
  });
}

Results pool(const Call& call) {
  const size_t axes = spatial_axes(call);
  const bool is_max = call.type.starts_with("aten.max");
  const Shape kernel = call.integers("kernel_size", axes, 1);
  std::vector<OnnxAttribute> attributes{
      {"kernel_shape", kernel},
      {"strides", call.integers("stride").empty() ? kernel : call.integers("stride", axes, 1)},
      {"dilations", call.integers("dilation", axes, 1)},
      {"pads", on_both_sides(call.integers("padding", axes, 0))},
      {"ceil_mode", int64_t{call.flag("ceil_mode")}},
      {"count_include_pad", int64_t{call.flag("count_include_pad", true)}}};
  return on_batch(call, axes, [&](ValueId x) {
    return call.onnx_value(is_max ? "MaxPool" : "AveragePool", {x}, attributes);
  });
}

/// Along one axis, where the windows differ in size or overlap.
ValueId unevenly_pooled(Builder& builder, ops::Reduce::Kind kind, ValueId x, int64_t axis,
                        int64_t count) {
  const int64_t extent = builder.shape(x)[axis];
  Results windows;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t start = i * extent / count;
    const ValueId window = builder.slice(x, axis, start, ceil_div((i + 1) * extent, count) - start);
    windows.push_back(builder.reduce(kind, window, {axis}, true));
  }
  return builder.concat(windows, axis);
}

Results adaptive_pool(const Call& call) {
  Builder& builder = call.builder;
  const size_t axes = spatial_axes(call);
  const bool is_max = call.type.find("max") != std::string::npos;
  const Shape sizes = call.integers("output_size", axes, 1);
  return on_batch(call, axes, [&](ValueId x) {
    if (sizes == Shape(axes, 1))
      return call.onnx_value(is_max ? "GlobalMaxPool" : "GlobalAveragePool", {x});
    Shape kernel(axes, 1);
    for (int64_t i = 0; i < std::ssize(sizes); ++i) {
      ops::expect_range("size", sizes[i], 1, kMaxTensorBytes);
      if (const int64_t extent = builder.shape(x)[i + 2]; extent % sizes[i] == 0) {
        kernel[i] = extent / sizes[i];
      } else {
        x = unevenly_pooled(builder, is_max ? ops::Reduce::Kind::Max : ops::Reduce::Kind::Mean, x,
                            i + 2, sizes[i]);
      }
    }
    if (kernel == Shape(axes, 1)) return x;
    return call.onnx_value(is_max ? "MaxPool" : "AveragePool", {x},
                           {{"kernel_shape", kernel}, {"strides", kernel}});
  });
}

Results upsample(const Call& call) {
  Builder& builder = call.builder;
  const auto is = [&](const char* word) { return call.type.find(word) != std::string::npos; };
  const size_t axes = spatial_axes(call);
  ops::expect_rank("input", builder.type(call.x()), static_cast<int>(axes) + 2);
  const bool aligns = call.flag("align_corners");
  // Where factors are given, they and not the sizes place the output's pixels.
  std::vector<float> scales;
  for (const char* name : {"scale_factors", "scales", "scales_d", "scales_h", "scales_w"}) {
    for (const Number& factor : call.numbers(name))
      scales.push_back(static_cast<float>(factor.real));
  }
  Shape sizes = call.integers("output_size");
  const Shape shape = builder.shape(call.x());
  if (scales.size() == axes && aligns && sizes.empty()) {
    for (size_t i = 0; i < axes; ++i) {
      const double size = static_cast<double>(shape[i + 2]) * scales[i];
      if (!(size >= 1 && size <= kMaxTensorBytes)) bad_input("it has the factor {}", scales[i]);
      sizes.push_back(static_cast<int64_t>(size));
    }
  }
  onnx::Operands inputs{call.x(), std::nullopt, std::nullopt};
  if (scales.size() == axes && !aligns) {
    inputs[2] = builder.constant(Tensor::from_floats({std::ssize(scales)}, scales));
  } else {
    inputs.push_back(builder.integers(sizes));
  }
  const bool floors = is("nearest") && !is("exact");
  const bool smooths = call.type.ends_with("_aa");
  return call.onnx("Resize", inputs,
                   {{"axes", onnx::axes_from(2, std::ssize(shape))},
                    {"mode", is("nearest") ? "nearest"
                             : is("cubic") ? "cubic"
                                           : "linear"},
                    {"coordinate_transformation_mode", floors   ? "asymmetric"
                                                       : aligns ? "align_corners"
                                                                : "half_pixel"},
                    {"nearest_mode", floors ? "floor" : "round_prefer_ceil"},
                    {"antialias", int64_t{smooths}},
                    {"exclude_outside", int64_t{smooths}},
                    {"cubic_coeff_a", smooths ? -0.5F : -0.75F}});
}

Results grid_sample(const Call& call) {
  const int64_t mode = call.integer("interpolation_mode");
  const int64_t padding = call.integer("padding_mode");
  ops::expect_range("mode", mode, 0, 2);
  ops::expect_range("padding mode", padding, 0, 2);
  return call.onnx("GridSample", {call.x(), call.tensor("grid")},
                   {{"mode", std::array{"linear", "nearest", "cubic"}[mode]},
                    {"padding_mode", std::array{"zeros", "border", "reflection"}[padding]},
                    {"align_corners", int64_t{call.flag("align_corners")}}});
}

constexpr Operator kAtenWindows[] = {
    {"convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
     convolution},
    {"max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices avg_pool1d "
     "avg_pool2d avg_pool3d",
     pool},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
     "adaptive_max_pool1d adaptive_max_pool2d",
     adaptive_pool},
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
     "_upsample_nearest_exact2d upsample_linear1d upsample_bilinear2d upsample_trilinear3d "
     "upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa",
     upsample},
    {"grid_sampler grid_sampler_2d", grid_sample},
};

}  // namespace

std::span<const Operator> window_operators() { return kAtenWindows; }

}  // namespace tg::torch
