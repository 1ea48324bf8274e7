#include "profile/results.hpp"

#include "runtime/shape_cache.hpp"

namespace tg::profile {

tensorglass::Summary result_of(const Summary& summary) {
  using enum tensorglass::Layer::Place;
  tensorglass::Summary typed{
      .target = summary.target, .npu_calls = summary.npu_calls, .warnings = summary.warnings};
  for (const TensorSpec& port : summary.inputs)
    typed.signature.inputs.push_back(runtime::tensor_info(port.name, port.type));
  for (const TensorSpec& port : summary.outputs)
    typed.signature.outputs.push_back(runtime::tensor_info(port.name, port.type));
  for (const LayerRow& row : summary.layers) {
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

tensorglass::DiagnosisResult result_of(const quant::Diagnosis& diagnosis) {
  const auto tried = [](const std::vector<quant::Remedy>& remedies) {
    std::vector<tensorglass::AccuracyRemedy> all;
    for (const quant::Remedy& one : remedies) all.push_back({one.action, one.how, one.gain_db});
    return all;
  };
  tensorglass::DiagnosisResult typed{.remedies = tried(diagnosis.remedies),
                                     .needs_retraining = diagnosis.needs_retraining,
                                     .warnings = diagnosis.notes};
  for (const auto& [name, sqnr_db] : diagnosis.outputs_db)
    typed.accuracy.push_back({name, sqnr_db});
  for (const quant::LayerDiagnosis& layer : diagnosis.layers)
    typed.layers.push_back({layer.name, layer.op, layer.own_db, layer.accumulated_db, layer.share});
  for (const auto& [layer, remedies] : diagnosis.culprits)
    typed.culprits.push_back({layer.name, word_for(layer.cause), layer.evidence, tried(remedies)});
  return typed;
}

tensorglass::ProfileResult result_of(const Profile& profile, const std::vector<Finding>& findings) {
  std::vector<tensorglass::LayerCycles> layers;
  for (const Layer& layer : profile.layers) {
    layers.push_back({layer.name, layer.op, layer.device == Processor::Npu, layer.cycles,
                      layer.macs, std::string(layer.bound())});
  }
  return {profile.cycles,     profile.milliseconds(profile.cycles),
          profile.npu.cycles, profile.npu.utilisation(),
          std::move(layers),  findings};
}

tensorglass::TargetInfo result_of(const Target& target) {
  return {target.name, target.description, target.has_own_npu()};
}

}  // namespace tg::profile
