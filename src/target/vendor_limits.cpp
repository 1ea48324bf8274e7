#include "target/vendor_limits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/math.hpp"
#include "base/text.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"

namespace tg {
namespace {

/// The tensors that are computed at run time.
std::vector<TensorType> activations(const Graph& graph, const Node& node) {
  std::vector<TensorType> types;
  for (const ValueId id : node.inputs) {
    if (!graph.values[id].is_constant()) types.push_back(graph.type(id));
  }
  for (const ValueId id : node.outputs) types.push_back(graph.type(id));
  return types;
}

template <int64_t (*kOfShape)(const Shape&)>
int64_t of_activations(const Graph& graph, const Node& node) {
  int64_t most = 0;
  for (const TensorType& type : activations(graph, node))
    most = std::max(most, kOfShape(type.shape));
  return most;
}

int64_t rank(const Shape& shape) { return std::ssize(shape); }
int64_t extent(const Shape& shape) { return shape.empty() ? 1 : std::ranges::max(shape); }
int64_t inner_axes(const Shape& shape) {
  return shape.end() - std::ranges::find_if(shape, [](int64_t size) { return size != 1; });
}
int64_t rows(const Shape& shape) {
  return shape.empty() ? 1 : element_count(std::span(shape).first(shape.size() - 1));
}

struct Kernel {
  ops::Window window;
  int64_t height;
  int64_t width;
};

template <int64_t (*kOfKernel)(const Kernel&)>
int64_t of_kernel(const Graph& graph, const Node& node) {
  if (const auto* pool = node.as<ops::Pool>())
    return kOfKernel({pool->window, pool->kernel_height, pool->kernel_width});
  const auto* conv = node.as<ops::Conv>();
  const auto* transposed = node.as<ops::ConvTranspose>();
  if (!conv && !transposed) return 0;
  const Shape& weights = graph.type(node.inputs[1]).shape;
  return kOfKernel({conv ? conv->window : transposed->window, weights[1], weights[2]});
}

int64_t side(const Kernel& kernel) { return std::max(kernel.height, kernel.width); }
int64_t area(const Kernel& kernel) { return kernel.height * kernel.width; }
int64_t stride(const Kernel& k) { return std::max(k.window.y.stride, k.window.x.stride); }
int64_t dilation(const Kernel& k) { return std::max(k.window.y.dilation, k.window.x.dilation); }
int64_t unequal_dilations(const Kernel& k) { return k.window.y.dilation != k.window.x.dilation; }
int64_t padding(const Kernel& kernel) {
  const auto& [y, x] = kernel.window;
  return std::max({y.pad_before, y.pad_after, x.pad_before, x.pad_after});
}

int64_t step(const Graph&, const Node& node) {
  int64_t most = 0;
  if (const auto* slice = node.as<ops::Slice>()) {
    // Going backwards counts as a step that is not 1.
    for (const int64_t one : slice->step) most = std::max(most, one == -1 ? 2 : std::abs(one));
  }
  return most;
}

int64_t resize_factor(const Graph& graph, const Node& node) {
  const auto* resize = node.as<ops::Resize>();
  if (!resize) return 0;
  const Shape& in = graph.type(node.inputs[0]).shape;
  if (in[1] * in[2] <= 1) return 1;
  return std::max(ceil_div(resize->height, in[1]), ceil_div(resize->width, in[2]));
}

int64_t broken_factor(const Graph& graph, const Node& node) {
  const auto* resize = node.as<ops::Resize>();
  if (!resize) return 0;
  const Shape& in = graph.type(node.inputs[0]).shape;
  return in[1] * in[2] > 0 && (resize->height % in[1] != 0 || resize->width % in[2] != 0);
}

int64_t computed_weights(const Graph& graph, const Node& node) {
  return node.traits().has_weights &&
         std::any_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId id) { return !graph.values[id].is_constant(); });
}

int64_t pool_activation(const Graph& graph, const Node& node) {
  const auto* pool = node.as<ops::Pool>();
  if (!pool) return 0;
  const TensorType& output = graph.type(node.outputs[0]);
  if (!output.quant) return !pool->bounds.is_open();
  const ops::IntRange range = pool->bounds.stored(output);
  return range.min > lowest(output.dtype) || range.max < highest(output.dtype);
}

int64_t channel_scales(const Graph& graph, const Node& node) {
  if (!node.traits().has_weights) return 0;
  const std::optional<Quantisation>& quant = graph.type(node.inputs[1]).quant;
  return quant && quant->scales.size() > 1;
}

int64_t grouping(const Graph& graph, const Node& node) {
  const auto* conv = node.as<ops::Conv>();
  return conv && conv->groups > 1 && conv->groups != graph.type(node.inputs[0]).shape.back();
}

int64_t scalar_index(const Graph& graph, const Node& node) {
  return node.as<ops::Gather>() && graph.type(node.inputs[1]).rank() == 0;
}

int64_t scalar_result(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.outputs, [&](ValueId id) { return graph.type(id).rank() == 0; });
}

constexpr const char* kReshape = "reshape its tensors";
constexpr const char* kSplit = "split the layer";

constexpr LimitKind kKinds[] = {
    {"rank", false, 1, "tensors may have {} axes", kReshape, of_activations<rank>},
    {"inner_axes", false, 1, "only the last {} axes may be longer than 1",
     "use a batch of 1, or reshape its tensors", of_activations<inner_axes>},
    {"extent", false, 1, "an axis may be {} long", kSplit, of_activations<extent>},
    {"rows", false, 1, "the axes before the last may hold {} together",
     "cut the model before it with --outputs, if it comes last", of_activations<rows>},
    {"kernel", false, 2, "a kernel may be {} high and wide", kSplit, of_kernel<side>},
    {"kernel_area", false, 4, "a kernel may have an area of {}", kSplit, of_kernel<area>},
    {"stride", false, 1, "a stride may be {}", "use a shorter one", of_kernel<stride>},
    {"dilation", false, 1, "a dilation may be {}", "use a plain kernel", of_kernel<dilation>},
    {"padding", false, 0, "padding may be {}", "put it into a Pad layer", of_kernel<padding>},
    {"step", false, 1, "a slice may go forwards in steps of {}", "use a strided convolution", step},
    {"resize_factor", false, 1, "resizing may enlarge by {}", "resize in steps", resize_factor},
    {"whole_factors", true, 0, "resizing must enlarge by a whole factor",
     "resize to a multiple, and slice", broken_factor},
    {"equal_dilations", true, 0, "both axes must have one dilation", "make them equal",
     of_kernel<unequal_dilations>},
    {"constant_weights", true, 0, "weights and biases must be constant",
     "freeze them before the export", computed_weights},
    {"no_activation", true, 0, "a pool must not clamp its result", "clamp before it",
     pool_activation},
    {"per_tensor_weights", true, 0, "its weights must have one scale", "give --weights per-tensor",
     channel_scales},
    {"no_groups", true, 0, "a convolution must be plain or depthwise",
     "split it into one for each group", grouping},
    {"no_scalar_index", true, 0, "the index must have an axis", "gather with a list of one index",
     scalar_index},
    {"no_scalar_result", true, 0, "the result must have an axis", "keep the reduced axes",
     scalar_result},
};

bool has_power_of_two_scales(const TensorType& type) {
  int exponent = 0;
  return !type.quant || std::ranges::all_of(type.quant->scales, [&](float scale) {
    return std::frexp(scale, &exponent) == 0.5F;
  });
}

std::optional<std::string> missing_operator(const Graph& graph, const Node& node,
                                            const std::string& name, const Vendor& vendor,
                                            bool model_is_quantised) {
  const std::vector<TensorType> tensors = activations(graph, node);
  std::set<DType> types;
  bool is_listed = false;
  for (const OperatorGroup& group : vendor.operators) {
    if (std::ranges::count(group.names, name) == 0) continue;
    is_listed = true;
    if ((group.float_models_only && model_is_quantised) ||
        (group.power_of_two_scales && !std::ranges::all_of(tensors, has_power_of_two_scales)))
      continue;
    types.insert(group.types.begin(), group.types.end());
  }
  if (types.empty()) {
    return fmt::format(
        "the NPU has no {}{}; replace it, or cut it off with --outputs if it comes last",
        printable(name), is_listed ? " in this scheme" : "");
  }
  // The operand that it computes with must be of those types; indices and conditions need not.
  const size_t main = node.as<ops::Select>() ? 1 : 0;
  const auto is_taken = [&](const TensorType& type) {
    const bool is_main =
        main < node.inputs.size() && type.dtype == graph.type(node.inputs[main]).dtype;
    return types.contains(type.dtype) ||
           (!is_main && std::ranges::count(vendor.index_types, type.dtype) > 0);
  };
  const auto other = std::ranges::find_if_not(tensors, is_taken);
  if (other == tensors.end()) return std::nullopt;
  std::vector<std::string> words;
  for (const DType type : types) words.emplace_back(dtype_name(type));
  return fmt::format("the NPU's {} takes {}; found {}; change its type, or cut the model there",
                     printable(name), join(words, ", "), describe(*other));
}

}  // namespace

std::span<const LimitKind> limit_kinds() { return kKinds; }

std::optional<int64_t> vendor_limit(const Vendor& vendor, std::span<const std::string> names,
                                    const std::string& key) {
  std::optional<int64_t> tightest;
  for (const VendorLimits& limits : vendor.limits) {
    const auto found = limits.most.find(key);
    const bool applies = limits.operators.empty() ||
                         std::ranges::find_first_of(names, limits.operators) != names.end();
    if (applies && found != limits.most.end())
      tightest = std::min(found->second, tightest.value_or(INT64_MAX));
  }
  return tightest;
}

std::optional<std::string> vendor_obstacle(const Graph& graph, const Node& node,
                                           std::span<const std::string> names, const Vendor& vendor,
                                           bool model_is_quantised) {
  for (const std::string& name : names) {
    if (auto why = missing_operator(graph, node, name, vendor, model_is_quantised)) return why;
  }
  for (const LimitKind& kind : kKinds) {
    const std::optional<int64_t> most = vendor_limit(vendor, names, kind.key);
    const int64_t found = most ? kind.measure(graph, node) : 0;
    if (!most || found <= *most) continue;
    return fmt::format("{}{}; {}", fmt::format(fmt::runtime(kind.sentence), *most),
                       kind.is_demand ? "" : fmt::format("; found {}", found), kind.remedy);
  }
  return std::nullopt;
}

}  // namespace tg
