#include "api/files/board_files.hpp"

#include <utility>

#include "compiler/partition/boundary.hpp"
#include "devices/simulated/executor.hpp"
#include "graph/ops/convert.hpp"
#include "graph/port_layout.hpp"
#include "graph/state.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "pipeline/host.hpp"
#include "quant/policy/random_inputs.hpp"

namespace tg::api {
namespace {

/// Floats that `source` gives by dequantising count as integers.
int64_t differing_integers(const Graph& source, const std::vector<Tensor>& wanted,
                           const std::vector<Tensor>& found) {
  const Uses uses(source);
  int64_t count = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const int last = uses.producer[source.outputs[i]];
    const bool dequantises = last != Uses::kNoProducer && source.nodes[last].as<ops::Convert>() &&
                             source.type(source.nodes[last].inputs[0]).quant;
    if (dequantises || !is_float(wanted[i].type.dtype))
      count += quant::difference(wanted[i], found[i]).elements;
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
/// evaluation of `source`. `to_board` makes its inputs from the model's.
std::vector<TestStep> reference_test(const Built& built, const Graph& source, const Graph& to_board,
                                     std::vector<std::string>& warnings) try {
  const Target& target = built.package().target;
  const std::optional<Samples>& samples = built.samples.calibration;
  cpu::Executor reference(source, built.pool(), sim::steps_for(target.numbers.arithmetic),
                          target.computes_floats() ? cpu::Fusion::Off : cpu::Fusion::On);
  reference.keep_state(true);
  std::vector<TestStep> steps(test_steps(source));
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    steps[i].inputs =
        samples ? cpu::Executor(to_board, built.pool()).run(samples->at(i % samples->count()))
                : quant::random_inputs(source, static_cast<uint32_t>(i));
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

std::vector<TestStep> reference_test(const Built& built, std::vector<std::string>& warnings) {
  return reference_test(built, built.compiled->board_source, built.compiled->to_board, warnings);
}

/// Gives the steps with the simulated outputs, which it holds against the reference's. The NPU sums
/// floats in an order of its own.
std::vector<TestStep> simulated(std::vector<TestStep> steps, Graph board, const Built& built) {
  cpu::Executor executor = make_executor({std::move(board), built.package().target}, built.pool());
  executor.keep_state(true);
  for (TestStep& step : steps) {
    const std::vector<Tensor> reference = std::exchange(step.outputs, executor.run(step.inputs));
    const bool simulation_equals_reference =
        differing_integers(built.compiled->board_source, step.outputs, reference) == 0 ||
        built.compiled->has_npu_floats();
    TG_ASSERT(simulation_equals_reference);
  }
  return steps;
}

/// Simulates the board's graph. If it has a file, it is read back from those bytes.
std::vector<TestStep> self_test(const Built& built, ByteSpan file,
                                std::vector<std::string>& warnings) {
  const std::vector<TestStep> steps = reference_test(built, warnings);
  if (steps.empty()) return {};
  return simulated(
      steps,
      file.empty() ? built.compiled->board : built.package().target.deployment->read_model(file),
      built);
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

void refuse_obstacles(const Built& built, const Graph& board) {
  const Target& target = built.package().target;
  pipeline::check_own_kernels(board, target, built.options.own_kernels);
  refuse_if_any("the board cannot run these layers, which stay on its CPU",
                pipeline::board_obstacles(board, target, built.options.own_kernels));
}

bool rounds_ties_to_even(const Graph& to_board) {
  return std::ranges::any_of(to_board.nodes, [](const Node& node) {
    return node.as<ops::Convert>() && node.as<ops::Convert>()->ties == ops::Convert::Ties::ToEven;
  });
}

void check_cap(std::string_view what, int64_t bytes, std::optional<int64_t> cap, const char* flag) {
  if (cap && bytes > *cap)
    fault("{} {} bytes, but {} allows {}. Allow more, or make the model smaller", what, bytes, flag,
          *cap);
}

}  // namespace

std::vector<OutputFile> board_files(const Built& built, profile::Summary& summary) {
  const Target& target = built.package().target;
  if (!has_board(target)) {
    test_package(built, summary);
    return {};
  }
  const Options& options = built.options;
  const Deployment& deployment = *target.deployment;
  const Graph& board = built.compiled->board;
  refuse_obstacles(built, board);
  Bytes model = deployment.write_model(board);
  summary.memory->file = model.empty() ? deployment.stored_bytes(board) : std::ssize(model);
  std::vector<OutputFile> files = deployment.sources(
      {options.symbol_prefix, target, board, model, options.own_kernels,
       self_test(built, model, summary.warnings), summary.board_input_layouts,
       summary.board_output_layouts, rounds_ties_to_even(built.compiled->to_board), options.probe});
  if (has_board_file(target))
    files.push_back({std::string(deployment.traits.model_file), std::move(model)});
  return files;
}

std::vector<OutputFile> core_files(const Built& built, profile::Summary& summary) {
  const Options& options = built.options;
  const Target& target = built.package().target;
  const Deployment& deployment = *target.deployment;
  Graph board = compiler::without_trimming(built.package().graph);
  deployment.legalise(board, target, {});
  deployment.expand(board);
  refuse_obstacles(built, board);
  const int64_t arena = deployment.interpreter_bytes(board);
  summary.memory = {.arena = arena, .sram = arena, .file = deployment.stored_bytes(board)};
  check_cap("the arena takes", arena, options.sram_bytes, "--sram");
  check_cap("the arena takes", arena, options.arena_bytes, "--arena");
  check_cap("the constants take", *summary.memory->file, options.flash_bytes, "--flash");
  summary.board_inputs = input_specs(board);
  summary.board_outputs = output_specs(board);
  summary.board_input_layouts = port_layouts(board, board.inputs);
  summary.board_output_layouts = port_layouts(board, board.outputs);
  const Graph unchanged{board.values, {}, board.inputs, board.inputs};
  return deployment.sources({options.symbol_prefix,
                             target,
                             board,
                             {},
                             {},
                             reference_test(built, board, unchanged, summary.warnings),
                             summary.board_input_layouts,
                             summary.board_output_layouts});
}

}  // namespace tg::api
