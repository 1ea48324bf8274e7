#include "pipeline/graph_stages.hpp"

#include <algorithm>
#include <set>
#include "backends/vendor/fitting.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "graph/cut.hpp"
#include "graph/text.hpp"
#include "passes/simplify.hpp"
#include "passes/streaming.hpp"
#include "quant/hybrid.hpp"

namespace tg::pipeline {
namespace {

std::string first_few(std::vector<std::string> texts, std::string_view separator) {
  constexpr size_t kMost = 3;
  const size_t count = texts.size();
  texts.resize(std::min(count, kMost));
  if (count > kMost) texts.push_back(fmt::format("and {} more", count - kMost));
  return join(texts, separator);
}

void stream(Graph& graph, const std::map<std::string, Shape>& shapes, Context& context) {
  passes::simplify(graph);
  passes::Streamed done = passes::stream(graph, shapes);
  context.note(fmt::format(
      "streaming takes {} multiply-accumulates an inference in place of {}. The window is full "
      "after {}",
      done.macs_after, done.macs_before, count_text(done.steps_to_fill, "inference")));
  if (!done.obstacles.empty()) {
    context.warn("from these layers on, the whole window is still computed. " +
                 first_few(done.obstacles, "; "));
  }
  if (done.padded_layers.empty()) return;
  for (std::string& layer : done.padded_layers) layer = quote(layer);
  context.warn(
      "results differ from the source model's where padding before the window reaches them, since "
      "these layers see earlier frames in its place: " +
      first_few(done.padded_layers, ", "));
}

}  // namespace

Opened load(Opened file, const LoadOptions& options, Context& context) {
  Graph& graph = file.package.graph;
  if (!has_npu_calls(graph)) {
    if (!options.state.empty()) passes::pair_state(graph, options.state);
    if (!options.cut_inputs.empty() || !options.cut_outputs.empty())
      cut(graph, options.cut_inputs, options.cut_outputs);
    if (!options.stream.empty()) stream(graph, options.stream, context);
    if (options.camera) passes::take_camera_pixels(graph, *options.camera);
  }
  context.dump("load", [&] { return to_text(graph); });
  return file;
}

Graph simplify(Graph graph, const passes::DriverOptions& options, const Context& context) {
  passes::simplify(graph, options);
  context.dump("simplify", [&] { return to_text(graph); });
  return graph;
}

void add_rewrite(Rewrites& rewrites, const legalise::Applied& applied) {
  const auto& [layer, rule] = applied;
  const std::string how =
      fmt::format("{} ({})", rule->how, rule->is_exact ? "exact" : "approximate");
  if (std::ranges::count(rewrites[layer], how) == 0) rewrites[layer].push_back(how);
}

Legalised legalise(Graph graph, const Target& target, const LegaliseOptions& options,
                   const Context& context) {
  if (options.restores_floats && quant::restore_float_layers(graph))
    passes::simplify(graph, options.rewriting);
  Legalised result{std::move(graph)};
  std::set<std::string> approximated;
  const auto legalise_for = [&](const auto& device) {
    for (const legalise::Applied& applied :
         legalise::legalise(result.graph, device, options.may_approximate, options.rewriting)) {
      add_rewrite(result.rewrites, applied);
      if (!applied.rule->is_exact) approximated.insert(applied.rule->subject);
    }
  };
  if (target.npu) legalise_for(*target.npu);
  if (target.vendor) legalise_for(vendors::demands_of(*target.vendor, options.recipe));
  if (!approximated.empty()) {
    result.changes.push_back("approximating " +
                             join(std::vector(approximated.begin(), approximated.end()), " and "));
  }
  context.dump("legalise", [&] { return to_text(result.graph); });
  return result;
}

}  // namespace tg::pipeline
