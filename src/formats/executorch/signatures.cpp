#include "formats/executorch/signatures.hpp"

#include <map>
#include <ranges>

namespace tg::executorch {
namespace {

struct KernelRow {
  /// Names between spaces. Without a namespace they are ATen's. One with an overload goes before
  /// one without.
  std::string_view kernels;
  std::string_view arguments;
  /// The operator that they are read as, unless that has their name.
  std::string_view type = {};
};

constexpr std::string_view kQuantiseArguments = "input scale zero_point quant_min quant_max dtype";

constexpr KernelRow kKernelRows[] = {
    {"abs acos acosh alias_copy any.all_out asin asinh atan atanh bitwise_not ceil cos cosh "
     "detach_copy erf exp expm1 floor isinf isnan lift_fresh_copy log log10 log1p log2 logical_not "
     "max.unary_out min.unary_out neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt "
     "t_copy tan tanh trunc",
     "self"},
    {"bitwise_and bitwise_or bitwise_xor div eq floor_divide fmod ge gt le logical_and logical_or "
     "logical_xor lt maximum minimum mul ne remainder",
     "self other"},
    {"add rsub sub", "self other alpha"},
    {"div.Scalar_mode_out div.out_mode", "self other rounding_mode"},
    {"pow", "self exponent"},
    {"clamp", "self min max"},
    {"hardtanh", "self min_val max_val"},
    {"leaky_relu", "self negative_slope"},
    {"elu", "self alpha scale input_scale"},
    {"gelu", "self approximate"},
    {"where", "condition self other"},
    {"masked_fill", "self mask value"},

    {"_to_copy", "self non_blocking memory_format"},
    {"clone", "self memory_format"},
    {"dim_order_ops::_to_dim_order_copy dim_order_ops::_clone_dim_order",
     "self non_blocking memory_format", "aten.clone"},
    {"copy", "self src non_blocking"},
    {"fill", "self value"},
    {"ones zeros", "size"},
    {"dim_order_ops::_empty_dim_order", "size memory_format", "aten.empty"},
    {"full", "size fill_value"},
    {"full_like", "self fill_value memory_format"},
    {"scalar_tensor", "s"},
    {"arange", "end"},
    {"arange.start_out", "start end step"},

    {"view_copy", "self size"},
    {"executorch_prim::et_view", "self size", "aten.view"},
    {"expand_copy", "self size implicit"},
    {"flip permute_copy", "self dims"},
    {"transpose_copy", "self dim0 dim1"},
    {"glu squeeze_copy unbind_copy unsqueeze_copy", "self dim"},
    {"cat stack", "tensors dim"},
    {"slice_copy", "self dim start end step"},
    {"narrow_copy", "self dim start length"},
    {"index_select select_copy", "self dim index"},
    {"split_copy", "self split_size dim"},
    {"split_with_sizes_copy", "self split_sizes dim"},
    {"unfold_copy", "self dimension size step"},
    {"select_scatter", "self src dim index"},
    {"slice_scatter", "self src dim start end step"},
    {"repeat", "self repeats"},
    {"roll", "self shifts dims"},
    {"pixel_shuffle pixel_unshuffle", "self factor"},
    {"constant_pad_nd", "self pad value"},
    {"reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d", "self padding"},

    {"embedding", "weight indices padding_idx scale_grad_by_freq sparse"},
    {"gather", "self dim index sparse_grad"},
    {"index", "self indices"},
    {"index_put", "self indices values accumulate"},
    {"scatter scatter_add", "self dim index src"},
    {"tril", "self diagonal"},

    {"amax amin any argmax argmin max min", "self dim keepdim"},
    {"mean prod.int_out sum", "self dim keepdim dtype"},
    {"mean.dtype_out prod", "self dtype"},
    {"var", "self dim unbiased keepdim"},
    {"var.correction_out var_mean.correction_out", "self dim correction keepdim"},
    {"cumsum", "self dim dtype"},
    {"topk", "self k dim largest sorted"},
    {"_log_softmax _softmax", "self dim half_to_float"},

    {"bmm mm", "self mat2"},
    {"addmm", "self mat1 mat2 beta alpha"},
    {"convolution", "input weight bias stride padding dilation transposed output_padding groups"},
    {"avg_pool2d", "self kernel_size stride padding ceil_mode count_include_pad divisor_override"},
    {"max_pool2d_with_indices", "self kernel_size stride padding dilation ceil_mode"},
    {"_adaptive_avg_pool2d", "self output_size"},
    {"upsample_bilinear2d", "input output_size align_corners scale_factors"},
    {"upsample_nearest2d", "input output_size scale_factors"},
    {"_upsample_bilinear2d_aa", "self output_size align_corners scales_h scales_w"},
    {"grid_sampler_2d", "input grid interpolation_mode padding_mode align_corners"},
    {"_native_batch_norm_legit_no_training",
     "input weight bias running_mean running_var momentum eps"},
    {"_native_batch_norm_legit.no_stats_out", "input weight bias training momentum eps"},
    {"native_group_norm", "input weight bias N C HxW group eps"},
    {"native_layer_norm", "input normalized_shape weight bias eps"},

    {"quantized_decomposed::quantize_per_tensor cortex_m::quantize_per_tensor", kQuantiseArguments,
     "quantized_decomposed.quantize_per_tensor"},
    {"cortex_m::dequantize_per_tensor", kQuantiseArguments,
     "quantized_decomposed.dequantize_per_tensor"},
    {"quantized_decomposed::dequantize_per_tensor",
     "input scale zero_point quant_min quant_max dtype out_dtype"},
    {"quantized_decomposed::quantize_per_channel",
     "input scales zero_points axis quant_min quant_max dtype"},
    {"quantized_decomposed::dequantize_per_channel",
     "input scales zero_points axis quant_min quant_max dtype out_dtype"},
};

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (const auto word : std::views::split(text, ' ')) words.emplace_back(word.begin(), word.end());
  return words;
}

}  // namespace

const Signature* find_signature(std::string_view name, std::string_view overload) {
  static const auto kByName = [] {
    std::map<std::string, Signature, std::less<>> all;
    for (const KernelRow& row : kKernelRows) {
      for (std::string kernel : words_of(row.kernels)) {
        if (kernel.find("::") == kernel.npos) kernel.insert(0, "aten::");
        std::string type = kernel.substr(0, kernel.find('.'));
        type.replace(type.find("::"), 2, ".");
        all[kernel] = {row.type.empty() ? type : std::string(row.type), words_of(row.arguments)};
      }
    }
    return all;
  }();
  auto found = kByName.find(std::string(name) + '.' + std::string(overload));
  if (found == kByName.end()) found = kByName.find(name);
  return found == kByName.end() ? nullptr : &found->second;
}

}  // namespace tg::executorch
