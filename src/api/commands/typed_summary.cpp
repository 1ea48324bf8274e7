#include "api/commands/typed_summary.hpp"

#include "runtime/shape_cache.hpp"

namespace tg::api {

tensorglass::Summary typed_summary(const profile::Summary& summary) {
  using enum tensorglass::Layer::Place;
  tensorglass::Summary typed{
      .target = summary.target, .npu_calls = summary.npu_calls, .warnings = summary.warnings};
  for (const TensorSpec& port : summary.inputs)
    typed.signature.inputs.push_back(runtime::tensor_info(port.name, port.type));
  for (const TensorSpec& port : summary.outputs)
    typed.signature.outputs.push_back(runtime::tensor_info(port.name, port.type));
  for (const profile::LayerRow& row : summary.layers) {
    const auto place = row.device == "npu" ? Npu : row.device == "cpu" ? Cpu : Application;
    typed.layers.push_back({row.name, row.folded, row.op, place, row.reason, row.rewrites});
  }
  if (const auto& use = summary.memory)
    typed.memory = {use->sram, use->arena, use->constants, use->commands, use->file};
  if (summary.figures) typed.cycles = summary.figures->cycles;
  if (summary.quantisation) {
    for (const auto& [name, sqnr_db] : summary.quantisation->outputs_db)
      typed.accuracy.push_back({name, sqnr_db});
  }
  return typed;
}

}  // namespace tg::api
