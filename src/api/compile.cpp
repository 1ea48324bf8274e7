#include <algorithm>
#include <filesystem>

#include "api/bundles.hpp"
#include "api/contents.hpp"
#include "api/report_files.hpp"
#include "api/vendor.hpp"
#include "formats/tflite/reader.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/convert.hpp"
#include "passes/decompose.hpp"
#include "quant/accumulator.hpp"
#include "report/firmware.hpp"
#include "report/reports.hpp"
#include "runtime/npu_call.hpp"

namespace tg::api {
namespace {

void check_prefix(const std::string& prefix) {
  const auto is_legal = [](char c) { return std::isalnum(static_cast<uint8_t>(c)) || c == '_'; };
  if (prefix.empty() || std::isdigit(static_cast<uint8_t>(prefix[0])) ||
      !std::all_of(prefix.begin(), prefix.end(), is_legal)) {
    bad_input("the prefix {} is no C identifier", quote(prefix));
  }
}

/// ONNX quantises ties to even, and TFLite Micro away from zero.
bool rounds_unlike_the_board(const Graph& board) {
  return any_node(board, [](const Graph& graph, const Node& node) {
    const auto* convert = node.as<ops::Convert>();
    return convert && convert->ties == ops::Convert::Ties::ToEven &&
           graph.type(node.outputs[0]).quant;
  });
}

int64_t differing_integers(const std::vector<Tensor>& wanted, const std::vector<Tensor>& found) {
  int64_t count = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!is_float(wanted[i].type.dtype)) count += quant::difference(wanted[i], found[i]).elements;
  }
  return count;
}

/// The first calibration sample or a random one, with the outputs of the reference evaluation.
std::optional<report::SelfTest> reference_test(Job& job, std::vector<std::string>& warnings) {
  const compiler::Compiled& compiled = *job.compiled();
  const Target& target = compiled.package.target;
  report::SelfTest test;
  try {
    test.inputs = job.calibration()
                      ? cpu::Executor(compiled.to_board, job.pool()).run(job.calibration()->at(0))
                      : random_inputs(compiled.board);
    test.outputs = cpu::Executor(compiled.board_source, job.pool(),
                                 quant::steps_for(target.numbers.arithmetic),
                                 target.is_described() ? cpu::Plan::NodeByNode : cpu::Plan::Fused)
                       .run(test.inputs);
  } catch (const Error& error) {
    // An operator that only the board has, or an input that the model does not take.
    if (error.kind() == ErrorKind::Internal) throw;
    warnings.push_back(fmt::format("there is no self-test: {}", error.what()));
    return std::nullopt;
  }
  return test;
}

/// Simulates the board's file, read back from its bytes, and holds it against the reference.
std::optional<report::SelfTest> self_test(Job& job, ByteSpan file,
                                          std::vector<std::string>& warnings) {
  const compiler::Compiled& compiled = *job.compiled();
  std::optional<report::SelfTest> test = reference_test(job, warnings);
  if (!test) return std::nullopt;
  const std::vector<Tensor> reference = test->outputs;
  test->outputs =
      make_executor({tflite::read(file), compiled.package.target}, job.pool()).run(test->inputs);
  const int64_t differing = differing_integers(test->outputs, reference);
  if (rounds_unlike_the_board(compiled.board_source)) {
    warnings.push_back(
        fmt::format("the model quantises ties to even, and the board away from zero; in the "
                    "self-test {} output values differ",
                    differing));
  } else {
    const bool simulation_equals_reference = differing == 0;
    TG_ASSERT(simulation_equals_reference);
  }
  return test;
}

/// A described NPU has no board, so the package is all that there is to test. The order in which
/// floats are summed is the NPU's own, and they are only reported.
void test_package(Job& job, report::Summary& summary) {
  const compiler::Compiled& compiled = *job.compiled();
  const std::optional<report::SelfTest> test = reference_test(job, summary.warnings);
  if (!test) return;
  const std::vector<Tensor> outputs =
      make_executor({compiled.board, compiled.package.target}, job.pool()).run(test->inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    summary.self_test.push_back(
        {summary.board_outputs[i].name, quant::difference(test->outputs[i], outputs[i])});
  const bool simulation_equals_reference =
      differing_integers(outputs, test->outputs) == 0 || compiled.has_npu_floats();
  TG_ASSERT(simulation_equals_reference);
}

std::vector<OutputFile> board_files(Job& job, const Options& options, report::Summary& summary) {
  if (job.package().target.is_described()) {
    test_package(job, summary);
    return {};
  }
  Bytes model = tflite::write(job.compiled()->board);
  summary.memory->file = std::ssize(model);
  const std::optional<report::SelfTest> test = self_test(job, model, summary.warnings);
  std::vector<OutputFile> files =
      report::firmware_files(options.symbol_prefix, summary, model, test);
  files.push_back({"model.tflite", std::move(model)});
  return files;
}

std::vector<OutputFile> cpu_files(const Job& job, report::Summary& summary) {
  const Graph& graph = job.package().graph;
  refuse_if_any("these operators cannot be run", evaluation_obstacles(graph));
  try {
    Graph spelled_out = graph;
    passes::decompose(spelled_out);
    return {{"model.tflite", tflite::write(std::move(spelled_out))}};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    summary.warnings.push_back(fmt::format("model.tflite is not written: {}", error.what()));
    return {};
  }
}

Bytes bytes_of(std::string_view text) { return {text.begin(), text.end()}; }

}  // namespace
}  // namespace tg::api

namespace tensorglass {

Report compile(const std::string& model_path, const std::string& output_folder,
               const Options& options) {
  using namespace tg;
  if (options.target.empty())
    bad_input("compiling needs a target; `tensorglass targets` lists them");
  if (output_folder.empty()) bad_input("compiling needs a folder to write to");
  api::check_prefix(options.symbol_prefix);
  api::ShapeJobs jobs(model_path, options, api::Job::Needs::Report);
  api::Job& job = jobs.first();
  job.naming_file([&] {
    if (job.came_compiled()) bad_input("it is already compiled for an NPU; give the source model");
  });
  const Bundle bundle = jobs.finish();
  report::Summary summary = job.summary();
  const size_t already_noted = job.warnings().size();
  std::vector<OutputFile> files = job.naming_file([&] {
    if (summary.vendor) return api::vendor_files(job, output_folder, summary);
    return job.compiled() ? api::board_files(job, options, summary) : api::cpu_files(job, summary);
  });
  if (bundle.size() > 1 && !files.empty()) {
    summary.warnings.emplace_back(
        "only model.tgx holds every shape; the other files are for the first");
  }
  Report result = report::summary_report(summary);
  const int64_t package_bytes =
      std::ssize(files.emplace_back(OutputFile{"model.tgx", bundle.to_bytes()}).contents);
  api::add_contents(bundle, package_bytes, result);
  std::ranges::move(api::report_files(job, summary, result.json), std::back_inserter(files));
  const std::filesystem::path folder = output_folder;
  // A recipe that the user gave is never written over.
  if (job.quantisation() && !is_same_file(folder / "recipe.toml", options.quantising.recipe_path))
    files.push_back({"recipe.toml", api::bytes_of(quant::recipe_text(job.quantisation()->recipe))});
  for (OutputFile& file : files) file.path = folder / file.path;
  write_files(files, job.input_paths());
  for (const std::string& warning : std::span(summary.warnings).subspan(already_noted)) {
    if (options.note) options.note(warning);
  }
  return result;
}

}  // namespace tensorglass
