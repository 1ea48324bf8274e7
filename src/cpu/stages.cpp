#include "cpu/stages.hpp"

#include <map>

#include "base/error.hpp"
#include "cpu/convolutions.hpp"
#include "cpu/fusion.hpp"
#include "cpu/reference_step.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/blocks.hpp"
#include "graph/ops/cached_attention.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"
#include "graph/text.hpp"

namespace tg::cpu {
namespace {

/// Gives the steps of the nodes that other devices run. Every other node must have a reference
/// evaluation.
std::map<size_t, Step> foreign_steps(const Graph& graph, const StepProvider& provider) {
  std::map<size_t, Step> steps;
  std::vector<std::string> obstacles;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    Step step;
    if (provider)
      step = in_context([&] { return describe(node); }, [&] { return provider(graph, node); });
    // Scratch memory may lie over live values, which must not be overwritten.
    if (node.as<ops::Scratch>() && !node.as<ops::Scratch>()->is_state)
      step = [](Buffers, Buffers) {};
    if (step) {
      steps.emplace(index, std::move(step));
    } else if (provider && has_own_executors(node)) {
      continue;  // The executors of sub-graphs know what the provider takes, and refuse the rest.
    } else if (const auto why =
                   node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs))) {
      obstacles.push_back(fmt::format("{}: {}", describe(node), *why));
    }
  }
  refuse_if_any("these operators cannot be run", obstacles);
  return steps;
}

void release(Value& value) {
  if (value.is_constant()) value = {value.name, value.type};
}

Stage single_stage(const Context& context, const Work& work, const std::vector<bool>& is_state) {
  Stage stage{work, {}, work.table ? "table" : short_name(*work.op), macs_of(context.graph, work)};
  const auto is_empty = [&](ValueId id) { return context.graph.type(id).elements() == 0; };
  if (work.as<ops::CachedAttention>() && !is_state[work.inputs[ops::CachedAttention::kCache]])
    bad_input("{}: its cache is not state", describe(work));
  stage.is_state = tg::is_state(work);
  stage.step = control_step(context, work);
  if (accesses_variable(work)) {
    stage.step = [](Buffers inputs, Buffers outputs) {
      std::ranges::copy(inputs.back(), (outputs.empty() ? inputs : outputs)[0].begin());
    };
    return stage;
  }
  if (!work.inputs.empty() && work.outputs.size() == 1 && !is_empty(work.outputs[0]) &&
      std::ranges::none_of(work.inputs, is_empty)) {
    for (const auto make :
         {moving_step, picking_step, elementwise_step, row_step, window_step, product_step,
          block_step, cached_attention_step, hybrid_step, recurrent_step, half_step}) {
      if (!stage.step) stage.step = make(context, work);
    }
    stage.is_view = keeps_bytes(context, work);
    const auto* blocks = work.as<ops::BlockProduct>();
    if (blocks) {
      constexpr const char* kElements[] = {"int4",    "int5",     "int6",   "int8",
                                           "float16", "bfloat16", "float32"};
      const BlockFormat::Element element = context.in(work, 1).layout().format.element;
      stage.kernel = fmt::format("{} dense", kElements[static_cast<size_t>(element)]);
    }
    stage.is_integer = !is_float(context.in(work).dtype) || work.as<ops::Hybrid>() ||
                       (blocks && blocks->rounds_input);
  }
  if (stage.step) return stage;
  stage.step = reference_step(context.graph, work, is_state,
                              context.watcher ? &context.watcher->reference_memory() : nullptr);
  stage.kernel += " (reference)";
  stage.is_reference = true;
  return stage;
}

/// Makes the stage for a Concat some of whose inputs have been written in place.
Stage rest_of_concat(const Context& context, const Work& work, const std::vector<ValueId>& placed) {
  Stage stage{work, {}, "Concat"};
  std::vector<bool> is_left;
  for (const ValueId id : work.inputs) is_left.push_back(std::ranges::count(placed, id) == 0);
  std::erase_if(stage.node.inputs, [&](ValueId id) { return std::ranges::count(placed, id) > 0; });
  stage.step = concat_step(context, work, is_left);
  return stage;
}

}  // namespace

int64_t macs_of(const Graph& graph, const Node& node) {
  const auto in = [&](size_t index) -> const TensorType& { return graph.type(node.inputs[index]); };
  const auto outputs = [&] { return graph.type(node.outputs[0]).elements(); };
  const auto filter = [&] { return in(1).elements() / in(1).shape[0]; };
  if (node.as<ops::Conv>() || node.as<ops::FullyConnected>() || node.as<ops::Hybrid>() ||
      node.as<ops::BlockProduct>())
    return outputs() * filter();
  if (node.as<ops::ConvTranspose>()) return in(0).elements() / in(0).shape[3] * in(1).elements();
  if (node.as<ops::MatMul>()) return outputs() * in(0).shape.back();
  if (!node.as<ops::Attention>() || outputs() == 0) return 0;
  return outputs() / in(2).shape.back() * in(2).shape.end()[-2] *
         (in(0).shape.back() + in(2).shape.back());
}

std::vector<Stage> plan_stages(Graph& graph, Fusion plan, const StepProvider& provider,
                               kernels::Workers& workers, const kernels::KernelTable& table,
                               Watcher* watcher) {
  std::map<size_t, Step> foreign = foreign_steps(graph, provider);
  const auto is_placed = [](const Value& value) { return value.arena_offset.has_value(); };
  if (!foreign.empty() || std::ranges::any_of(graph.values, is_placed)) plan = Fusion::Off;
  if (plan == Fusion::On) prepare_for_fusion(graph);
  const Context context{graph, workers, table, plan, provider, watcher};
  const std::vector<Work> works = plan == Fusion::On ? merged_works(graph) : plain_works(graph);

  std::vector<int64_t> readers(graph.values.size());
  for (const ValueId id : graph.outputs) ++readers[id];
  for (const Work& work : works) {
    for (const ValueId id : work.inputs) ++readers[id];
  }
  std::map<size_t, Chain> chain_ending_at;
  std::map<size_t, std::vector<ValueId>> placed_in;
  std::vector<bool> is_chained(works.size());
  for (const Chain& chain : find_chains(context, works)) {
    for (const Layer& layer : chain.layers) {
      is_chained[layer.convolution] = true;
      for (const size_t index : layer.epilogue) is_chained[index] = true;
    }
    if (chain.concat) placed_in[*chain.concat].push_back(works[chain.last()].outputs[0]);
    chain_ending_at.emplace(chain.last(), chain);
  }

  const std::vector<bool> is_state = state_values(graph);
  std::vector<Stage> stages;
  for (size_t index = 0; index < works.size(); ++index) {
    const Work& work = works[index];
    if (const auto step = foreign.find(index); step != foreign.end()) {
      stages.push_back({.node = work,
                        .step = std::move(step->second),
                        .kernel = short_name(*work.op),
                        .is_foreign = true});
    } else if (const auto chain = chain_ending_at.find(index); chain != chain_ending_at.end()) {
      stages.push_back(chain_stage(context, works, chain->second));
      for (const Layer& layer : chain->second.layers) {
        for (const ValueId id : std::span(works[layer.convolution].inputs).subspan(1)) {
          if (--readers[id] == 0) release(graph.values[id]);
        }
      }
    } else if (const auto placed = placed_in.find(index); placed != placed_in.end()) {
      if (placed->second.size() < work.inputs.size())
        stages.push_back(rest_of_concat(context, work, placed->second));
    } else if (!is_chained[index]) {
      stages.push_back(single_stage(context, work, is_state));
    }
  }
  for (size_t id = 0; id < readers.size(); ++id) {
    if (readers[id] == 0) release(graph.values[id]);
  }
  return stages;
}

}  // namespace tg::cpu
