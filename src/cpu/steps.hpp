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
  const StepProvider& provider;  ///< For the graphs within this one, as is the watcher.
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

/// For a time that only decides how many threads to use.
inline double nanoseconds_to_touch(int64_t bytes) { return static_cast<double>(bytes) / 40; }

// Each of these gives an empty step unless it covers the work, which must have a reference
// evaluation, one output and no empty tensor. No step allocates. Integer results equal the
// reference's bit for bit.

/// Reshapes, transposes, slices, concatenations and pads.
Step moving_step(const Context& context, const Work& work);

/// Gathers and nearest resizes.
Step picking_step(const Context& context, const Work& work);

/// For a Concat whose inputs are those that `is_left` marks; the others are in place already.
Step concat_step(const Context& context, const Work& work, const std::vector<bool>& is_left);

/// What line_function() covers, with broadcasting.
Step elementwise_step(const Context& context, const Work& work);

/// Pools, reductions and linear resizes.
Step window_step(const Context& context, const Work& work);

/// Softmax, layer normalisation, arg-max and float extremes along the last axis.
Step row_step(const Context& context, const Work& work);

/// Matrix products of float32 or 8-bit activations, narrow ones, and float32 attention.
Step product_step(const Context& context, const Work& work);

/// In a graph that is run node by node: one that gives float16, computed in float32 by those above.
Step half_step(const Context& context, const Work& work);

/// Whether a node is an If or a Loop, whose graphs get executors of their own.
bool has_own_executors(const Node& node);

/// For any work: such an If or Loop.
Step control_step(const Context& context, const Work& work);

/// Whether its output has just the bytes of its input.
bool keeps_bytes(const Context& context, const Work& work);

/// The multiply-accumulates of a convolution, a product or attention; else 0.
int64_t macs_of(const Graph& graph, const Node& node);

}  // namespace tg::cpu
