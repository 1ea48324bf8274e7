// Layers are rewritten where TFLite Micro lacks the kernel or the type, where its releases round
// differently, or where it stops on some data, as int8 SOFTMAX does from 512 classes. They are also
// rewritten where CMSIS-NN is wrong: in grouped int16 convolutions, a strided convolution of one
// row, an activation in TRANSPOSE_CONV, and int8 PAD, TRANSPOSE, MAXIMUM and MINIMUM of five axes,
// the last two also when they broadcast.

#include "deploy/tflite_micro/legalise.hpp"

#include <algorithm>

#include "deploy/tflite_micro/host_obstacles.hpp"
#include "formats/tflite/micro_rounding.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/exact_scales.hpp"
#include "graph/nested.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/state.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/decompose.hpp"
#include "target/constraints.hpp"

namespace tg::legalise {
namespace {

Graph alone_in(const View& view, const Node& node) {
  return node_alone(node, [&](ValueId id) -> const Value& { return view.value(id); });
}

bool has_int8_weights(const View& view, const Node& node) {
  if (!node.as<ops::FullyConnected>() || !view.is_constant(node.inputs[1])) return false;
  const TensorType& weights = view.type(node.inputs[1]);
  return weights.dtype == DType::I8 && weights.quant && weights.quant->zero_point() == 0;
}

/// CONV_2D has none of FULLY_CONNECTED's troubles with scales and biases.
Result per_channel_as_conv(const View& view, const Node& node, const Limits& limits) {
  if (!has_int8_weights(view, node) || !view.type(node.inputs[1]).quant->is_per_axis())
    return std::nullopt;
  return fully_connected_as_conv(view, node, limits);
}

/// The last bits of its multiplier become those of a convolution.
Result with_scale_per_channel(const View& view, const Node& node, const Limits&) {
  if (!has_int8_weights(view, node)) return std::nullopt;
  Tensor weights = view.value(node.inputs[1]).constant();
  Quantisation& quant = *weights.type.quant;
  const int64_t channels = weights.type.shape[0];
  if (quant.is_per_axis() || channels == 1) return std::nullopt;
  quant = {std::vector(channels, quant.scale()), std::vector<int32_t>(channels)};
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[1] = patch.add_constant(weights);
  return patch.yield(*node.op, operands);
}

/// Expands a compound node, so that the other rules see its parts.
Result as_tflite_operators(const View& view, const Node& node, const Limits&) {
  Graph alone = alone_in(view, node);
  if (!tflite::expand_where_possible(alone).empty() || alone.nodes.size() < 2) return std::nullopt;
  std::vector<ValueId> operands = node.inputs;
  std::erase_if(operands, [&](ValueId id) { return view.is_constant(id); });
  Patch patch(view, node);
  patch.results = patch.add_graph(alone, operands);
  return patch;
}

constexpr Rule kCountingRule = {"Loop", "with an int32 counter", true, false, count_in_int32};

// The next three rules only record that a node's results have changed.
constexpr Rule kTiesRule = {"Convert", "with ties rounded away from zero", false, false, nullptr};
constexpr Rule kArithmeticRule = {"a layer on the CPU", "in TFLite Micro's arithmetic", false,
                                  false, nullptr};
constexpr Rule kLstmRule = {"Lstm", "with TFLite Micro's sigmoid and tanh", false, false, nullptr};

// For a node that the host cannot run, in the order in which they are tried.
constexpr Rule kHostRules[] = {
    {"Scatter", "from a reduction over segments", true, false, scatter_from_segments},
    {"int64", "in int32, which holds its range", true, false, in_int32},
    {"Cast", "in several steps", true, false, cast_in_steps},
    {"dequantising by channel", "as a difference and a product", true, false,
     dequantise_by_channel},
    {"FullyConnected", "on a matrix of rows", true, false, fully_connected_on_rows},
    {"Conv of one row", "down one column", true, false, row_as_column},
    {"ConvTranspose", "with its activation apart", true, false, activation_apart},
    {"FullyConnected by channel", "as a 1x1 convolution", true, false, per_channel_as_conv},
    {"FullyConnected", "with its scale repeated for each channel", false, false,
     with_scale_per_channel},
    {"TopK", "as one ArgMax for each result", true, false, top_k_by_rounds},
    {"a power", "from products, roots or exp", true, false, power_from_products},
    {"a quantised square", "as a product", false, false, quantised_square},
    {"a function", "from its formula", true, false, function_from_formula},
    {"a product or sum along axes", "by halves", true, false, reduce_by_halves},
    {"many axes", "with neighbouring axes merged", true, false, with_fewer_axes},
    {"a Slice with many axes", "one axis at a time", true, false, slice_axis_by_axis},
    {"uint8", "through int8", true, false, copy_through_int8},
    {"a uint8 average", "in float32, on the stored numbers", true, false, average_stored_bytes},
    {"uint8 arithmetic", "through int8", false, false, compute_through_int8},
    {"integers", "through float32, which holds them", true, false, stored_numbers_as_floats},
    {"quantised arithmetic", "in float32", false, false, real_numbers_as_floats},
    {"a float Normalise", "spelled out as means and elementwise operators", true, false,
     [](const View& view, const Node& node, const Limits&) {
       return passes::normalise_from_reductions(view, node);
     }},
    {"a hybrid layer", "with float32 weights", false, false, dequantise_weights},
    {"a compound operator", "as TFLite's operators", true, false, as_tflite_operators},
};

// For nodes that the host runs, but of whose results it leaves some undefined.
constexpr Rule kGuardRules[] = {
    {"Gather", "with negative indices counted from the end", true, false, wrap_negative_indices},
    {"Detections", "with the rows past the count set to zero", true, false, zero_unused_detections},
};

class HostLegaliser {
 public:
  HostLegaliser(const Target& target, tflite::Runtime runtime, const HostOptions& options)
      : target_(target), runtime_(runtime), options_(options) {}

  std::vector<Applied> run(Graph& graph) {
    if (runs_micro()) {
      run_rules(graph, {&kCountingRule, 1}, [](const View&, const Node&) { return true; });
    }
    legalise(graph, false);
    set_all_arithmetic(graph, false);
    drop_unused_values(graph);
    return std::move(applied_);
  }

 private:
  using Test = std::function<bool(const View&, const Node&)>;

  bool runs_micro() const { return runtime_ == tflite::Runtime::Micro; }

  bool is_on_host(const Graph& graph, const Node& node, bool is_in_loop) const {
    if (options_.off_board.contains(node.op)) return false;
    return is_in_loop || (takes_state(node) && !runs_micro()) ||
           npu_obstacle(graph, node, *target_.npu) ||
           std::ranges::find_first_of(node.sources, options_.on_cpu) != node.sources.end();
  }

  void run_rules(Graph& graph, std::span<const Rule> list, const Test& needs_help) {
    const auto first_host_rule = [&](const View& view, const Node& node) -> Result {
      if (!needs_help(view, node)) return std::nullopt;
      for (const Rule& rule : list) {
        Result patch = rule.rewrite(view, node, target_.npu->limits);
        if (!patch) continue;
        applied_.push_back({node.layer(), &rule});
        if (list.data() == kGuardRules) {
          for (const Node& added : patch->nodes) guarded_.insert(added.op);
        }
        return patch;
      }
      return std::nullopt;
    };
    const passes::Pass pass{"legalise for the host", {TG_REWRITE(first_host_rule)}};
    passes::run_passes(graph, {&pass, 1});
  }

  /// The driver does not say which graph a node is in, so loops come first, each by itself.
  void legalise(Graph& graph, bool is_in_loop) {
    const Test is_refused = [&](const View& view, const Node& node) {
      if (!subgraphs(*node.op).empty()) return false;
      const Graph alone = alone_in(view, node);
      if (!is_on_host(alone, alone.nodes[0], is_in_loop) || has_exact_scales(alone, alone.nodes[0]))
        return false;
      return reads_widened_indices(view, node) ||
             !tflite::beyond(tflite::host_obstacles(alone, runtime_), options_.own_kernels).empty();
    };
    if (is_in_loop) return run_rules(graph, kHostRules, is_refused);
    change_each_graph(graph, [&](Graph& part) {
      for (Node& node : part.nodes) {
        if (node.as<ops::Loop>())
          node.op = with_changed_subgraphs(*node.op, [&](Graph& body) { legalise(body, true); });
      }
    });
    run_rules(graph, kHostRules, is_refused);
    run_rules(graph, kGuardRules, [&](const View& view, const Node& node) {
      if (guarded_.contains(node.op)) return false;
      // An NPU that gathers counts negative indices from the end itself.
      if (!node.as<ops::Gather>()) return true;
      const Graph alone = alone_in(view, node);
      return options_.off_board.contains(node.op) || is_on_host(alone, alone.nodes[0], false);
    });
  }

  void set_arithmetic(Graph& graph, Node& node) {
    const auto* convert = node.as<ops::Convert>();
    if (convert && convert->ties == ops::Convert::Ties::ToEven &&
        graph.type(node.outputs[0]).quant) {
      node.op = std::make_shared<ops::Convert>();
      applied_.push_back({node.layer(), &kTiesRule});
    } else if (auto op = runs_micro() ? tflite::with_micro_arithmetic(graph, node) : nullptr) {
      node.op = std::move(op);
      tflite::settle_multipliers(graph, node);
      applied_.push_back({node.layer(), &kArithmeticRule});
    }
  }

  void set_all_arithmetic(Graph& graph, bool is_in_loop) {
    for (Node& node : graph.nodes) {
      if (!subgraphs(*node.op).empty()) {
        const bool loops = is_in_loop || node.as<ops::Loop>();
        node.op =
            with_changed_subgraphs(*node.op, [&](Graph& in) { set_all_arithmetic(in, loops); });
      } else if (is_on_host(graph, node, is_in_loop)) {
        set_arithmetic(graph, node);
      } else if (options_.approximates_lstms && node.as<ops::Lstm>()) {
        node.op = tflite::with_micro_arithmetic(graph, node);
        applied_.push_back({node.layer(), &kLstmRule});
      }
    }
  }

  const Target& target_;
  tflite::Runtime runtime_;
  const HostOptions& options_;
  std::set<std::shared_ptr<const Op>> guarded_;
  std::vector<Applied> applied_;
};

}  // namespace

std::vector<Applied> legalise_for_host(Graph& graph, const Target& target, tflite::Runtime runtime,
                                       const HostOptions& options) {
  return HostLegaliser(target, runtime, options).run(graph);
}

}  // namespace tg::legalise
