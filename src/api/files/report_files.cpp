#include "api/files/report_files.hpp"

#include "base/words.hpp"
#include "profile/remedies.hpp"
#include "quant/diagnose/twin.hpp"

namespace tg::api {
namespace {

using namespace report::page;
using profile::FloatModel;
using profile::LayerErrors;

/// Gives nothing unless the quantised graph was made from floats, with the same signature.
std::optional<FloatModel> float_model(const Built& built, const Graph& quantised) try {
  if (!built.quantisation || built.quantisation->converted_because) return std::nullopt;
  quant::with_signature_of(quantised, built.legalised.value());
  return FloatModel{*built.legalised, built.quantisation->recipe.equalise};
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Internal) throw;
  return std::nullopt;
}

std::optional<LayerErrors> layer_errors(const Built& built, const Graph& quantised) {
  const std::optional<Samples>& samples =
      built.samples.validation ? built.samples.validation : built.samples.calibration;
  if (!samples || !evaluation_obstacles(quantised).empty()) return std::nullopt;
  const std::optional<FloatModel> model = float_model(built, quantised);
  return profile::measure_layers(quantised, model ? &*model : nullptr, *samples,
                                 {built.pool(), built.package().target.numbers.arithmetic});
}

/// Gives the graph that was compiled, with the model's own inputs and outputs.
Graph source_of(const compiler::Compiled& compiled) {
  Graph whole = compiled.board_source;
  whole.inputs = compiled.to_board.inputs;
  whole.outputs.resize(compiled.package.graph.outputs.size());
  const std::vector<Node>& before = compiled.to_board.nodes;
  whole.nodes.insert(whole.nodes.begin(), before.begin(), before.end());
  for (const compiler::Assignment& one : std::span(compiled.assignments).subspan(before.size())) {
    if (one.device != compiler::Assignment::Location::Application) continue;
    whole.nodes.push_back(one.node);
    std::ranges::replace(whole.outputs, one.node.inputs[0], one.node.outputs[0]);
  }
  return whole;
}

}  // namespace

Page report_page(const Built& built, const profile::Summary& summary, const Options& options,
                 std::string_view command, const std::function<void(PageSubject&)>& complete) {
  return built.naming_file([&] {
    const Target& target = built.package().target;
    const Graph source = built.compiled ? source_of(*built.compiled) : built.package().graph;
    std::optional<profile::Profile> profile;
    if (!target.vendor && (!target.npu || built.compiled || built.came_compiled))
      profile.emplace(summary.file, built.package(), Checks::BoundsOnly);
    PageSubject subject{
        {summary, target, built.came_compiled ? nullptr : &source, profile ? &*profile : nullptr,
         built.accuracy.fidelity, target.sram_cap(options.sram_bytes),
         options.flash_bytes ? options.flash_bytes : target.constants.size_bytes},
        command};
    if (complete) complete(subject);
    if (profile && subject.findings.empty())
      subject.findings = try_remedies(*profile, built, built.stages.compile);
    std::optional<LayerErrors> errors;
    if (subject.source && !subject.errors) errors = layer_errors(built, source);
    if (errors) subject.errors = &*errors;
    return deployment_page(subject);
  });
}

std::vector<OutputFile> page_file(const tensorglass::Report& result, const Options& options) {
  if (options.report_path.empty()) return {};
  return {{options.report_path, {result.html.begin(), result.html.end()}}};
}

void check_report_path(const Options& options) {
  const std::string path = lower_case(options.report_path);
  if (!path.empty() && !path.ends_with(".html") && !path.ends_with(".htm"))
    bad_input("{}: a report is a web page, so end its name in .html",
              printable(options.report_path));
}

}  // namespace tg::api
