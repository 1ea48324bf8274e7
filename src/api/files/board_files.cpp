#include "api/files/board_files.hpp"

#include "devices/simulated/executor.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "pipeline/host.hpp"
#include "quant/policy/random_inputs.hpp"

namespace tg::api {
namespace {

int64_t differing_integers(const std::vector<Tensor>& wanted, const std::vector<Tensor>& found) {
  int64_t count = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!is_float(wanted[i].type.dtype)) count += quant::difference(wanted[i], found[i]).elements;
  }
  return count;
}

/// Gives the first calibration sample or a random one, with the outputs of the reference
/// evaluation.
std::optional<SelfTest> reference_test(const Built& built, std::vector<std::string>& warnings) {
  const compiler::Compiled& compiled = *built.compiled;
  const Target& target = compiled.package.target;
  SelfTest test;
  try {
    test.inputs =
        built.samples.calibration
            ? cpu::Executor(compiled.to_board, built.pool()).run(built.samples.calibration->at(0))
            : quant::random_inputs(compiled.board);
    test.outputs = cpu::Executor(compiled.board_source, built.pool(),
                                 sim::steps_for(target.numbers.arithmetic),
                                 target.computes_floats() ? cpu::Fusion::Off : cpu::Fusion::On)
                       .run(test.inputs);
  } catch (const Error& error) {
    // There is no reference for an operator that only the board has, or for an input that the model
    // refuses.
    if (error.kind() == ErrorKind::Internal) throw;
    warnings.push_back(fmt::format("there is no self-test: {}", error.what()));
    return std::nullopt;
  }
  return test;
}

/// Simulates the board's file, read back from its bytes, and holds it against the reference.
std::optional<SelfTest> self_test(const Built& built, ByteSpan file,
                                  std::vector<std::string>& warnings) {
  const compiler::Compiled& compiled = *built.compiled;
  std::optional<SelfTest> test = reference_test(built, warnings);
  if (!test) return std::nullopt;
  const std::vector<Tensor> reference = test->outputs;
  test->outputs =
      make_executor({compiled.package.target.deployment->read_model(file), compiled.package.target},
                    built.pool())
          .run(test->inputs);
  const bool simulation_equals_reference = differing_integers(test->outputs, reference) == 0;
  TG_ASSERT(simulation_equals_reference);
  return test;
}

/// Without a board's file, only the package can be tested. Float results are only reported, since
/// the NPU sums in an order of its own.
void test_package(const Built& built, profile::Summary& summary) {
  const compiler::Compiled& compiled = *built.compiled;
  const std::optional<SelfTest> test = reference_test(built, summary.warnings);
  if (!test) return;
  const std::vector<Tensor> outputs =
      make_executor({compiled.board, compiled.package.target}, built.pool()).run(test->inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    summary.self_test.push_back(
        {summary.board_outputs[i].name, quant::difference(test->outputs[i], outputs[i])});
  const bool simulation_equals_reference =
      differing_integers(outputs, test->outputs) == 0 || compiled.has_npu_floats();
  TG_ASSERT(simulation_equals_reference);
}

}  // namespace

std::vector<OutputFile> board_files(const Built& built, const Options& options,
                                    profile::Summary& summary) {
  if (!has_board_file(built.package().target)) {
    test_package(built, summary);
    return {};
  }
  const Graph& board = built.compiled->board;
  const Target& target = built.package().target;
  pipeline::check_own_kernels(board, target, options.own_kernels);
  refuse_if_any("the board cannot run these layers, which stay on its CPU",
                pipeline::board_obstacles(board, target, options.own_kernels));
  Bytes model = target.deployment->write_model(board);
  summary.memory->file = std::ssize(model);
  std::vector<OutputFile> files =
      target.deployment->sources({options.symbol_prefix, target, board, model, options.own_kernels,
                                  self_test(built, model, summary.warnings),
                                  summary.board_input_layouts, summary.board_output_layouts});
  files.push_back({std::string(target.deployment->traits.model_file), std::move(model)});
  return files;
}

}  // namespace tg::api
