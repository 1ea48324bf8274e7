#pragma once

#include "cpu/work.hpp"
#include "kernels/kernel_table.hpp"
#include "kernels/workers.hpp"

namespace tg::cpu {

/// What steps are made from. They keep no reference to the graph.
struct Context {
  const Graph& graph;
  kernels::Workers& workers;
  const kernels::KernelTable& table;
  Fusion plan;
  const StepProvider& provider;  ///< The provider and the watcher serve the sub-graphs.
  Watcher* watcher;

  const TensorType& in(const Node& node, size_t index = 0) const {
    return graph.type(node.inputs[index]);
  }
  const TensorType& out(const Node& node) const { return graph.type(node.outputs[0]); }
  bool is_all_float32(const Node& node) const {
    const auto is_single = [&](ValueId id) { return graph.type(id).dtype == DType::F32; };
    return std::ranges::all_of(node.inputs, is_single) &&
           std::ranges::all_of(node.outputs, is_single);
  }
};

/// Gives a rough time, which only decides how many threads to use.
inline double nanoseconds_to_touch(int64_t bytes) { return static_cast<double>(bytes) / 40; }

// Each of these gives an empty step unless it covers the work, which must have a reference
// evaluation, one output and no empty tensor. No step allocates. Integer results equal the
// reference's bit for bit.

/// Covers reshapes, transposes, slices, concatenations and pads.
Step moving_step(const Context& context, const Work& work);

/// Covers gathers and nearest resizes.
Step picking_step(const Context& context, const Work& work);

/// Copies the inputs of a Concat that `is_left` marks. The others are in place already.
Step concat_step(const Context& context, const Work& work, const std::vector<bool>& is_left);

/// Covers what line_function() does, with broadcasting.
Step elementwise_step(const Context& context, const Work& work);

/// Covers pools, reductions and linear resizes.
Step window_step(const Context& context, const Work& work);

/// Covers softmax, layer and RMS normalisation, arg-max and float extremes along the last axis.
Step row_step(const Context& context, const Work& work);

/// Covers matrix products of float32 or 8-bit activations, those of Work::is_narrow, and float32
/// attention.
Step product_step(const Context& context, const Work& work);

/// Covers BlockProduct.
Step block_step(const Context& context, const Work& work);

/// Covers CachedAttention.
Step cached_attention_step(const Context& context, const Work& work);

/// Covers plain LSTMs and SVDFs, on integers or in float32, whose weights are constant.
Step recurrent_step(const Context& context, const Work& work);

/// Covers a float16 node in a graph that runs without fusion. One of the steps above computes it in
/// float32.
Step half_step(const Context& context, const Work& work);

/// Whether a node is an If or a Loop, whose graphs get executors of their own.
bool has_own_executors(const Node& node);

/// Takes any work, and covers those for which has_own_executors() holds.
Step control_step(const Context& context, const Work& work);

/// Whether the work's output has just the bytes of its input.
bool keeps_bytes(const Context& context, const Work& work);

/// Counts the multiply-accumulates of a convolution, a product or attention. Other nodes have 0.
int64_t macs_of(const Graph& graph, const Node& node);

}  // namespace tg::cpu
