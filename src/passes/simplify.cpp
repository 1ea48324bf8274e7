#include "passes/simplify.hpp"

#include "passes/rewrites.hpp"

namespace tg::passes {

Pass with_cleanup(std::string_view name, std::initializer_list<Rewrite> own) {
  Pass pass{name,
            {TG_REWRITE(remove_dead_node), TG_REWRITE(fold_constants), TG_REWRITE(remove_identity),
             TG_REWRITE(merge_reshapes), TG_REWRITE(merge_casts), TG_REWRITE(hoist_cast),
             TG_REWRITE(merge_transposes), TG_REWRITE(share_equal_node)}};
  pass.rewrites.insert(pass.rewrites.end(), own);
  return pass;
}

std::span<const Pass> simplifying_passes() {
  static const Pass kPasses[] = {
      // The driver has simplified the bodies already.
      {"unroll loops", {TG_REWRITE(unroll_recurrent_loop)}},
      // Before any cleanup, which would merge or drop parts of the pattern.
      {"recognise dilations", {TG_REWRITE(recognise_dilation)}},
      // Early, while formulas still have the form in which they were exported.
      with_cleanup("recognise", {TG_REWRITE(recognise_activation), TG_REWRITE(recognise_layer_norm),
                                 TG_REWRITE(fold_into_layer_norm), TG_REWRITE(constant_mask_as_sum),
                                 TG_REWRITE(recognise_attention)}),
      with_cleanup("sink transposes",
                   {TG_REWRITE(recognise_channel_shuffle), TG_REWRITE(hoist_table),
                    TG_REWRITE(sink_transpose), TG_REWRITE(fold_transpose_into_weights)}),
      with_cleanup("hoist transposes", {TG_REWRITE(hoist_transpose_to_input)}),
      with_cleanup("shorten transposes",
                   {TG_REWRITE(merge_transposes_across_reshape), TG_REWRITE(join_transposed_axes)}),
      with_cleanup(
          "fuse",
          {TG_REWRITE(transpose_as_reshape), TG_REWRITE(fold_scale_and_shift),
           TG_REWRITE(move_towards_layer), TG_REWRITE(fold_clamp), TG_REWRITE(fold_pad_into_conv),
           TG_REWRITE(fold_pad_into_pool), TG_REWRITE(fold_shuffle_into_previous_conv),
           TG_REWRITE(fold_shuffle_into_next_conv), TG_REWRITE(fold_scale_and_shift_forwards),
           TG_REWRITE(pad_input_of_transposed_conv), TG_REWRITE(move_bias_above_sum)}),
  };
  return kPasses;
}

void simplify(Graph& graph, const DriverOptions& options) {
  run_passes(graph, simplifying_passes(), options);
}

DriverOptions keeping_apart(bool norms) {
  DriverOptions options{.without = {TG_REWRITE(fold_clamp).name}};
  for (const Rewrite& rewrite : {TG_REWRITE(fold_scale_and_shift), TG_REWRITE(move_towards_layer),
                                 TG_REWRITE(fold_scale_and_shift_forwards)}) {
    if (norms) options.without.push_back(rewrite.name);
  }
  return options;
}

}  // namespace tg::passes
