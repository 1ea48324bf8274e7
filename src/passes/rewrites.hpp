#pragma once

#include "passes/patch.hpp"

// The rewrites that simplify() runs. Other layers may list them in passes of their own.
namespace tg::passes {

// cleanup.cpp

std::optional<Patch> remove_dead_node(const View& view, const Node& node);
/// Leaves nodes whose result is far larger than their operands.
std::optional<Patch> fold_constants(const View& view, const Node& node);
/// Uses the results of an earlier node that does the same to the same values.
std::optional<Patch> share_equal_node(const View& view, const Node& node);
/// Removes a node whose output equals its input.
std::optional<Patch> remove_identity(const View& view, const Node& node);
std::optional<Patch> merge_reshapes(const View& view, const Node& node);
/// Bypasses a Cast that only attaches or drops a scale, before another Cast; and one that only
/// widens quantised numbers, before a Convert.
std::optional<Patch> merge_casts(const View& view, const Node& node);
/// Attaches a scale before the nodes that only select integers whose scale was dropped, so that
/// the two Casts meet.
std::optional<Patch> hoist_cast(const View& view, const Node& node);

// dilation.cpp

/// Space to batch, a convolution, and batch to space become one dilated convolution.
std::optional<Patch> recognise_dilation(const View& view, const Node& node);

// fusion.cpp

/// Float arithmetic with a constant for each channel goes into the weights and bias before it.
std::optional<Patch> fold_scale_and_shift(const View& view, const Node& node);
/// A Clamp goes into the bounds of the node before it.
std::optional<Patch> fold_clamp(const View& view, const Node& node);
/// Moves what the last two fold above a Reshape or a maximum Pool that keeps it from its layer.
std::optional<Patch> move_towards_layer(const View& view, const Node& node);
/// Moves a Table above a Reshape, to the layer whose output stage can apply it.
std::optional<Patch> hoist_table(const View& view, const Node& node);
std::optional<Patch> fold_pad_into_conv(const View& view, const Node& node);
/// For a maximum Pool, where no padded element could win.
std::optional<Patch> fold_pad_into_pool(const View& view, const Node& node);
/// What fold_scale_and_shift could not fold goes into the layer after it.
std::optional<Patch> fold_scale_and_shift_forwards(const View& view, const Node& node);
std::optional<Patch> fold_into_layer_norm(const View& view, const Node& node);

// loops.cpp

/// Writes out a Loop whose body has a fully connected layer, if its count of iterations is known.
std::optional<Patch> unroll_recurrent_loop(const View& view, const Node& node);
/// Keras adds an LSTM's bias to the sum of both products. This moves it to where it can be folded.
std::optional<Patch> move_bias_above_sum(const View& view, const Node& node);

// recognise.cpp

/// GELU, SiLU and HardSwish.
std::optional<Patch> recognise_activation(const View& view, const Node& node);
std::optional<Patch> recognise_layer_norm(const View& view, const Node& node);
/// For the product of each row with itself, as an Einsum spells it.
std::optional<Patch> squared_length_as_sum(const View& view, const Node& node);
/// Any formula that comes to a Normalise, with or without a constant scale and shift.
std::optional<Patch> recognise_normalisation(const View& view, const Node& node);
/// A constant selection that hides scores from a softmax becomes an addition, which NPUs have.
std::optional<Patch> constant_mask_as_sum(const View& view, const Node& node);
std::optional<Patch> recognise_attention(const View& view, const Node& node);

// shuffles.cpp

/// A chain of moves that only picks an image's channels becomes one Gather.
std::optional<Patch> recognise_channel_shuffle(const View& view, const Node& node);
std::optional<Patch> fold_shuffle_into_next_conv(const View& view, const Node& node);
std::optional<Patch> fold_shuffle_into_previous_conv(const View& view, const Node& node);
/// Transpose, Reshape, Transpose becomes one Transpose between views.
std::optional<Patch> merge_transposes_across_reshape(const View& view, const Node& node);
/// A Transpose of more than four axes joins those that move together.
std::optional<Patch> join_transposed_axes(const View& view, const Node& node);

// transposes.cpp

std::optional<Patch> merge_transposes(const View& view, const Node& node);
/// op(Transpose(x)) becomes Transpose(op(x)), for operators that work in any layout.
std::optional<Patch> sink_transpose(const View& view, const Node& node);
/// The reverse of sink_transpose, where it leads all the way to the graph's inputs.
std::optional<Patch> hoist_transpose_to_input(const View& view, const Node& node);
/// FullyConnected(Reshape(Transpose(x))) reorders its weights instead.
std::optional<Patch> fold_transpose_into_weights(const View& view, const Node& node);
/// For a Transpose that moves only axes of extent 1.
std::optional<Patch> transpose_as_reshape(const View& view, const Node& node);

// windows.cpp

/// A ConvTranspose whose output starts before its result, or ends a stride or more past it, gets
/// zeros around its input instead.
std::optional<Patch> pad_input_of_transposed_conv(const View& view, const Node& node);

}  // namespace tg::passes
