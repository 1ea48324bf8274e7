// If, Loop and Scan.
#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

using namespace ops;

/// The most iterations whose outputs are stacked, where the model sets no limit of its own.
constexpr int64_t kDefaultRows = 4096;
/// The most that is set aside for a stacked output that may not be filled.
constexpr int64_t kMaxSpareBytes = int64_t{256} << 20;

/// The most passes of a loop that is written out.
constexpr int64_t kMaxPasses = 4096;

/// What `body` throws about the model, if anything.
std::optional<Error> failure_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported && error.kind() != ErrorKind::BadInput) throw;
    return error;
  }
  return std::nullopt;
}

Subgraph finished(Builder& inner, const Results& outputs) {
  for (const ValueId id : outputs) {
    if (inner.padding(id)) unsupported("the size of its result depends on the data");
  }
  Graph& graph = inner.graph();
  graph.outputs = outputs;
  drop_unused_values(graph);
  return std::make_shared<const Graph>(std::move(graph));
}

ValueId single(Builder& builder, ValueId x, DType dtype, std::string_view role) {
  if (builder.dtype(x) != dtype || builder.type(x).elements() != 1)
    bad_input("its {} is {}", role, describe(builder.type(x)));
  return x;
}

/// One branch of an If, imported as a graph of its own.
struct Branch {
  Branch(Builder& outer, const Call& call, std::string_view attribute)
      : builder(outer.import(), &outer) {
    failure = failure_of([&] { outputs = call.import_graph(attribute, builder, {}); });
  }

  /// The sub-graph's inputs become `operands`, which hold all that it captured.
  Subgraph finish(Builder& outer, const std::vector<ValueId>& operands) {
    std::vector<ValueId> inputs;
    for (const ValueId id : operands) inputs.push_back(builder.capture(outer, id));
    builder.graph().inputs = inputs;
    return finished(builder, outputs);
  }

  Builder builder;
  Results outputs;
  std::optional<Error> failure;
};

Results if_node(Builder& builder, ValueId condition, Branch& yes, Branch& no) {
  std::set<ValueId> captured(yes.builder.captured().begin(), yes.builder.captured().end());
  captured.insert(no.builder.captured().begin(), no.builder.captured().end());
  std::vector<ValueId> operands(captured.begin(), captured.end());
  If op;
  op.then_graph = yes.finish(builder, operands);
  op.else_graph = no.finish(builder, operands);
  operands.insert(operands.begin(), condition);
  return builder.add_node(op, operands);
}

/// The branch to inline where the two cannot share a node: they differ in their outputs' types, or
/// one fails on these shapes.
bool forced_choice(Builder& builder, ValueId condition, const Branch& yes, const Branch& no) {
  const auto is_invalid = [](const Branch& branch) {
    return branch.failure && branch.failure->kind() == ErrorKind::BadInput;
  };
  if (!builder.import().options.samples || !builder.is_knowable(condition)) {
    if (!yes.failure && is_invalid(no) && builder.assume(condition, true)) return true;
    if (!no.failure && is_invalid(yes) && builder.assume(condition, false)) return false;
    if (is_invalid(yes) && is_invalid(no))
      bad_input("{}; {}", yes.failure->what(), no.failure->what());
    std::vector<std::string> reasons;
    for (const Branch* branch : {&yes, &no}) {
      if (branch->failure && !is_invalid(*branch)) reasons.emplace_back(branch->failure->what());
    }
    if (!reasons.empty()) unsupported("{}", join(reasons, "; "));
  }
  return builder.known(condition, "condition, since its branches differ in their shapes,")
             .ints()[0] != 0;
}

Results if_operator(Builder& builder, const Call& call) {
  const ValueId condition = single(builder, call.input(0), DType::Bool, "condition");
  const auto inlined = [&](bool holds) {
    return call.import_graph(holds ? "then_branch" : "else_branch", builder, {});
  };
  if (builder.is_constant(condition)) return inlined(builder.contents(condition).ints()[0] != 0);
  Branch yes(builder, call, "then_branch");
  Branch no(builder, call, "else_branch");
  if (!yes.failure && !no.failure &&
      yes.builder.graph().types(yes.outputs) == no.builder.graph().types(no.outputs)) {
    return if_node(builder, condition, yes, no);
  }
  return inlined(forced_choice(builder, condition, yes, no));
}

/// What Loop and Scan both come down to.
struct Iteration {
  /// Builds one pass. It takes the iteration's number, the condition and the carried values, and
  /// gives the next condition, the carried values and the scanned ones.
  std::function<Results(Builder&, const Results&)> body;
  ValueId limit;
  ValueId condition;
  Results carried;

  Results pass(Builder& builder, const Results& arguments) const {
    Results results = body(builder, arguments);
    if (results.size() <= carried.size()) bad_input("its body has too few outputs");
    single(builder, results[0], DType::Bool, "body's condition");
    return results;
  }
};

Results loop_node(Builder& builder, const Iteration& loop) {
  Builder inner(builder.import(), &builder);
  inner.start_layer(builder.layer());
  Results arguments{inner.input("iteration", {DType::I64, {}}),
                    inner.filled(builder.type(loop.condition), 1)};
  for (const ValueId id : loop.carried)
    arguments.push_back(inner.input("carried", builder.type(id)));
  const Results results = loop.pass(inner, arguments);
  const auto always_holds = [](Builder& owner, ValueId id) {
    return owner.is_constant(id) && owner.contents(id).ints()[0] != 0;
  };
  const bool runs_to_limit =
      always_holds(builder, loop.condition) && always_holds(inner, results[0]);
  Loop op;
  op.carried = std::ssize(loop.carried);
  for (size_t i = 0; i < loop.carried.size(); ++i) {
    if (inner.type(results[i + 1]) == builder.type(loop.carried[i])) continue;
    unsupported("a value that it carries changes from {} to {}",
                describe(builder.type(loop.carried[i])), describe(inner.type(results[i + 1])));
  }
  const bool is_counted = builder.is_constant(loop.limit);
  const int64_t limit =
      is_counted ? std::max<int64_t>(builder.contents(loop.limit).ints()[0], 0) : INT64_MAX;
  const bool fills_rows = runs_to_limit && is_counted;
  if (fills_rows && limit > kMaxIterations)
    bad_input("its {} iterations are past the limit of {}", limit, kMaxIterations);
  if (results.size() > loop.carried.size() + 1) {
    op.rows = limit <= kMaxIterations ? limit : kDefaultRows;
  }
  for (size_t i = loop.carried.size() + 1; !fills_rows && i < results.size(); ++i) {
    op.rows =
        std::min(op.rows, kMaxSpareBytes / std::max<int64_t>(inner.type(results[i]).bytes(), 1));
  }
  op.body = finished(inner, results);
  std::vector<ValueId> operands{loop.limit, loop.condition};
  operands.insert(operands.end(), loop.carried.begin(), loop.carried.end());
  operands.insert(operands.end(), inner.captured().begin(), inner.captured().end());
  Results outputs = builder.add_node(op, operands);
  const Padding done{0, outputs.back()};
  outputs.pop_back();
  for (size_t i = loop.carried.size(); !fills_rows && i < outputs.size(); ++i)
    outputs[i] = builder.padded(outputs[i], done);
  return outputs;
}

Results unrolled(Builder& builder, const Iteration& loop) {
  const int64_t limit = builder.known(loop.limit, "trip count").ints()[0];
  Results state{loop.condition};
  state.insert(state.end(), loop.carried.begin(), loop.carried.end());
  std::vector<std::vector<ValueId>> scanned;
  for (int64_t i = 0; i < limit && builder.known(state[0], "condition").ints()[0] != 0; ++i) {
    if (i == kMaxPasses) unsupported("it has over {} passes", kMaxPasses);
    Results arguments{builder.integer(i), builder.filled(builder.type(loop.condition), 1)};
    arguments.insert(arguments.end(), state.begin() + 1, state.end());
    const Results results = loop.pass(builder, arguments);
    std::copy_n(results.begin(), state.size(), state.begin());
    scanned.resize(results.size() - state.size());
    for (size_t j = 0; j < scanned.size(); ++j)
      scanned[j].push_back(builder.unsqueeze(results[state.size() + j], 0));
  }
  Results outputs(state.begin() + 1, state.end());
  for (const std::vector<ValueId>& rows : scanned) outputs.push_back(builder.concat(rows, 0));
  return outputs;
}

/// A Loop node, or the passes one after another where shapes depend on the iteration.
Results iterate(Builder& builder, const Iteration& loop) {
  Results results;
  const std::optional<Error> as_node = failure_of([&] { results = loop_node(builder, loop); });
  if (!as_node) return results;
  if (as_node->kind() == ErrorKind::BadInput) bad_input("{}", as_node->what());
  const std::optional<Error> written_out = failure_of([&] { results = unrolled(builder, loop); });
  if (!written_out) return results;
  if (std::string_view(written_out->what()) == as_node->what()) unsupported("{}", as_node->what());
  throw Error(written_out->kind(), fmt::format("{}; and with its passes written out: {}",
                                               as_node->what(), written_out->what()));
}

Results loop_operator(Builder& builder, const Call& call) {
  if (!call.has_input(0) && !call.has_input(1))
    bad_input("it has neither a trip count nor a condition, so it never ends");
  Iteration loop{[&](Builder& target, const Results& arguments) {
                   return call.import_graph("body", target, arguments);
                 },
                 call.has_input(0)
                     ? builder.reshape(single(builder, call.input(0), DType::I64, "trip count"), {})
                     : builder.integer(INT64_MAX),
                 call.has_input(1) ? single(builder, call.input(1), DType::Bool, "condition")
                                   : builder.filled({DType::Bool, {}}, 1)};
  for (size_t i = 2; i < call.input_count(); ++i) loop.carried.push_back(call.input(i));
  return iterate(builder, loop);
}

Results scan(Builder& builder, const Call& call) {
  if (call.opset() < 9)
    unsupported("Scan of opset 8 is not supported; convert the model with onnx.version_converter");
  const Results inputs = call.inputs();
  const int64_t count = call.integer("num_scan_inputs");
  expect_range("num_scan_inputs", count, 1, std::min(std::ssize(inputs), int64_t{1} << 12));
  const auto in_order = [&](ValueId x, int64_t backwards) {
    return backwards ? builder.slice(x, 0, builder.shape(x)[0] - 1, builder.shape(x)[0], -1) : x;
  };
  Results sequences(inputs.end() - count, inputs.end());
  const Shape axes = call.integers("scan_input_axes", count, 0);
  const Shape ways = call.integers("scan_input_directions", count, 0);
  for (int64_t i = 0; i < count; ++i) {
    sequences[i] = in_order(
        builder.move_axis(sequences[i], normal_axis(axes[i], builder.rank(sequences[i])), 0),
        ways[i]);
    if (builder.shape(sequences[i])[0] != builder.shape(sequences[0])[0])
      bad_input("its sequences differ in length");
  }
  const auto body = [&](Builder& target, const Results& arguments) {
    Results own(arguments.begin() + 2, arguments.end());
    for (const ValueId id : sequences)
      own.push_back(target.gather(target.capture(builder, id), 0, arguments[0]));
    Results results = call.import_graph("body", target, own);
    results.insert(results.begin(), arguments[1]);
    return results;
  };
  Results outputs = iterate(builder, {body, builder.integer(builder.shape(sequences[0])[0]),
                                      builder.filled({DType::Bool, {}}, 1),
                                      Results(inputs.begin(), inputs.end() - count)});
  const std::span<ValueId> stacked = std::span(outputs).subspan(inputs.size() - count);
  const Shape output_axes = call.integers("scan_output_axes", stacked.size(), 0);
  const Shape output_ways = call.integers("scan_output_directions", stacked.size(), 0);
  for (size_t i = 0; i < stacked.size(); ++i) {
    stacked[i] = builder.move_axis(in_order(stacked[i], output_ways[i]), 0,
                                   normal_axis(output_axes[i], builder.rank(stacked[i])));
  }
  return outputs;
}

constexpr Operator kControlOperators[] = {
    {"If", if_operator, 1, "else_branch then_branch"},
    {"Loop", loop_operator, kAnyCount, "body"},
    {"Scan", scan, kAnyCount,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
};

}  // namespace

std::span<const Operator> control_operators() { return kControlOperators; }

}  // namespace tg::onnx
