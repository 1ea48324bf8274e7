#include "api/files/board_files.hpp"

#include <utility>

#include "devices/simulated/executor.hpp"
#include "graph/state.hpp"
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

/// A model with state runs several steps, so that the test sees what each leaves to the next.
int64_t test_steps(const Graph& board) {
  constexpr int64_t kMostSteps = 16;
  constexpr int64_t kMostBytes = 32 << 10;
  if (!has_state(board)) return 1;
  int64_t bytes = 1;
  for (const auto* ports : {&board.inputs, &board.outputs}) {
    for (const ValueId id : *ports) bytes += board.type(id).bytes();
  }
  return std::clamp<int64_t>(kMostBytes / bytes, 2, kMostSteps);
}

/// Gives the first calibration samples or random ones, with the outputs of the reference
/// evaluation.
std::vector<TestStep> reference_test(const Built& built, std::vector<std::string>& warnings) try {
  const compiler::Compiled& compiled = *built.compiled;
  const Target& target = compiled.package.target;
  const std::optional<Samples>& samples = built.samples.calibration;
  cpu::Executor reference(compiled.board_source, built.pool(),
                          sim::steps_for(target.numbers.arithmetic),
                          target.computes_floats() ? cpu::Fusion::Off : cpu::Fusion::On);
  reference.keep_state(true);
  std::vector<TestStep> steps(test_steps(compiled.board));
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    steps[i].inputs =
        samples
            ? cpu::Executor(compiled.to_board, built.pool()).run(samples->at(i % samples->count()))
            : quant::random_inputs(compiled.board, static_cast<uint32_t>(i));
    steps[i].outputs = reference.run(steps[i].inputs);
  }
  return steps;
} catch (const Error& error) {
  // There is no reference for an operator that only the board has, or for an input that the model
  // refuses.
  if (error.kind() == ErrorKind::Internal) throw;
  warnings.push_back(fmt::format("there is no self-test: {}", error.what()));
  return {};
}

/// Gives the steps with the simulated outputs, which it holds against the reference's. The NPU sums
/// floats in an order of its own.
std::vector<TestStep> simulated(std::vector<TestStep> steps, Graph board, const Built& built) {
  cpu::Executor executor = make_executor({std::move(board), built.package().target}, built.pool());
  executor.keep_state(true);
  for (TestStep& step : steps) {
    const std::vector<Tensor> reference = std::exchange(step.outputs, executor.run(step.inputs));
    const bool simulation_equals_reference =
        differing_integers(step.outputs, reference) == 0 || built.compiled->has_npu_floats();
    TG_ASSERT(simulation_equals_reference);
  }
  return steps;
}

/// Simulates the board's file, read back from its bytes.
std::vector<TestStep> self_test(const Built& built, ByteSpan file,
                                std::vector<std::string>& warnings) {
  const std::vector<TestStep> steps = reference_test(built, warnings);
  if (steps.empty()) return {};
  return simulated(steps, built.package().target.deployment->read_model(file), built);
}

/// Without a board's file, only the package can be tested.
void test_package(const Built& built, profile::Summary& summary) {
  const std::vector<TestStep> steps = reference_test(built, summary.warnings);
  if (steps.empty()) return;
  const std::vector<Tensor> outputs = simulated(steps, built.compiled->board, built).back().outputs;
  for (size_t i = 0; i < outputs.size(); ++i)
    summary.self_test.push_back(
        {summary.board_outputs[i].name, quant::difference(steps.back().outputs[i], outputs[i])});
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
