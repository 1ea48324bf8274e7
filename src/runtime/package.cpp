#include "runtime/package.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "data/samples/samples.hpp"
#include "graph/ops/delegate.hpp"
#include "npu/instruction_set.hpp"
#include "runtime/npu_call.hpp"
#include "runtime/sections.hpp"
#include "runtime/shapes.hpp"

namespace tg {
namespace {

Target target_of(const Graph& graph) {
  std::optional<Target> target;
  any_node(graph, [&](const Graph& own, const Node& node) {
    const auto* call = node.as<ops::Delegate>();
    if (!call) return false;
    const Value& stream = own.values[node.inputs[ops::Delegate::kProgram]];
    if (!stream.is_constant()) bad_input("its NPU program is not a constant");
    const std::string name = find_backend(call->backend).target_of(*stream.data);
    if (std::ranges::count(built_in_target_names(), name) == 0)
      unsupported("it was compiled for {}, which Tensorglass does not simulate", name);
    target = load_target(name);
    return true;
  });
  return target ? *target : load_target("cpu");
}

/// A file of isolated calls need not state their fast scratch, which then ends with the last byte
/// that a program writes.
void size_fast_scratch(Graph& graph, const Target& target) {
  for (const Node& node : graph.nodes) {
    if (!is_isolated_call(node)) continue;
    Shape& shape = graph.values[npu_input(node, ops::npu_operand::kFastScratch)].type.shape;
    if (shape != Shape{0}) continue;
    shape = {kMaxTensorBytes};
    const Program program = in_context([&] { return describe(node); },
                                       [&] { return decode_call(graph, node, target); });
    shape = {0};
    for (const Instruction& instruction : program.instructions) {
      for (const ByteRange& range : write_ranges(instruction)) {
        if (range.region == region::kFastScratch)
          shape[0] = std::max(shape[0], round_up(range.end(), 16));
      }
    }
  }
}

/// The shapes that the options ask for, if the data is read as samples for inputs like `own`. An
/// input that they say nothing of keeps its own.
std::vector<Shape> wanted_shapes(const std::vector<std::string>& names, std::vector<Shape> own,
                                 const ReadOptions& options) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (options.shapes.contains(names[i])) {
      own[i] = options.shapes.at(names[i]);
    } else if (const ArrayView* array = options.samples
                                            ? find_array(*options.samples, names[i], names.size())
                                            : nullptr) {
      Shape shape = array->type.shape;
      if (shape.size() == own[i].size() + 1) {
        shape.erase(shape.begin());
      } else if (!shape.empty() && shape.size() == own[i].size() && own[i][0] == 1) {
        shape[0] = 1;
      }
      own[i] = std::move(shape);
    }
  }
  return own;
}

size_t variant_for(const Bundle& bundle, const ReadOptions& options, bool may_pad) {
  const std::vector<std::string>& names = bundle.input_names();
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(names, name) > 0) continue;
    std::vector<std::string> quoted;
    for (const std::string& known : names) quoted.push_back(quote(known));
    bad_input("--shape names {}, but the model's inputs are {}", quote(name), join(quoted, ", "));
  }
  const auto wanted = [&](size_t index) {
    return wanted_shapes(names, bundle.input_shapes(index), options);
  };
  // Data of N rows is taken as one sample for a batch of N, in preference to N samples.
  std::optional<size_t> exact;
  const auto leading = [&](size_t index) {
    const std::vector<Shape>& shapes = bundle.input_shapes(index);
    return options.samples && !shapes.empty() && !shapes[0].empty() ? shapes[0][0] : 0;
  };
  for (size_t index = 0; index < bundle.size(); ++index) {
    if (wanted(index) == bundle.input_shapes(index) && (!exact || leading(index) > leading(*exact)))
      exact = index;
  }
  if (exact) return *exact;
  // The reader of samples accepts more forms than this, and has the better message for a misfit.
  if (bundle.size() == 1 && options.shapes.empty() && !find_variant(bundle, wanted(0), true))
    return 0;
  return choose_variant(bundle, wanted(0), may_pad);
}

/// Whether a file is meant to be a package, even a damaged one.
bool is_package(const std::string& path, ByteSpan file) {
  return starts_as_package(file) || path.ends_with(".tgx");
}

}  // namespace

Bytes write_package(const Package& package) {
  return Bundle(package.target, {sole_plan(package.graph)}).to_bytes();
}

Package with_own_target(Graph graph) {
  Target target = target_of(graph);
  size_fast_scratch(graph, target);
  return {std::move(graph), std::move(target)};
}

bool names_package(const std::string& path) { return is_package(path, read_start(path, 4)); }

Opened open_file(const std::string& path, const ReadOptions& options, bool may_pad) {
  const auto mapped = map_file(path);
  const auto name = [&] { return printable(path); };
  if (is_package(path, mapped->bytes())) {
    if (has_section(mapped->bytes(), kLanguageSection))
      bad_input("{}: it holds a language model, which `generate` takes", name());
    const std::shared_ptr<const Bundle> bundle = Bundle::open(path, mapped);
    const size_t variant = in_context(name, [&] { return variant_for(*bundle, options, may_pad); });
    return {{bundle->main_plan(variant).graph, bundle->target()}, bundle, variant};
  }
  ReadOptions with_file = options;
  with_file.file = mapped;
  Graph graph = read_model(path, mapped->bytes(), with_file);
  mapped->evict();
  Opened file{in_context(name, [&] { return with_own_target(std::move(graph)); })};
  if (file.package.has_npu_calls()) file.runtime = runtime_of(mapped->bytes());
  return file;
}

}  // namespace tg
