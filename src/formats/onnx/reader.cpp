#include "formats/onnx/reader.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/onnx/scope.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/trim.hpp"

namespace tg::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 25;

DType port_dtype(const ValueInfo& info) {
  if (const int bits = narrow_bits(info.element_type)) {
    unsupported("{}-bit integers cannot be a model's input or output", bits);
  }
  return dtype_of(info.element_type);
}

/// See Value::open_axes.
std::vector<std::string> open_axes_of(const ValueInfo& info, int rank) {
  if (!info.axes || std::ssize(*info.axes) != rank) return {};
  std::vector<std::string> names;
  for (const DeclaredAxis& axis : *info.axes)
    names.push_back(axis.extent ? "" : axis.symbol.empty() ? "?" : axis.symbol);
  return std::ranges::count(names, "") == rank ? std::vector<std::string>() : names;
}

void add_inputs(const GraphProto& source, Scope& scope, Builder& builder) {
  std::vector<const ValueInfo*> tensors;
  std::vector<DeclaredInput> declared;
  for (const ValueInfo& info : source.inputs) {
    if (scope.is_initialiser(info.name)) continue;
    if (info.element_type == 0) {
      scope.attempt("input", info.name, [] { unsupported("it is not a tensor"); });
      scope.bind(info.name, std::nullopt);
      continue;
    }
    tensors.push_back(&info);
    declared.push_back({std::string(info.name), info.axes});
  }
  const std::vector<Shape> shapes = fix_input_shapes(declared, builder.import().options);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const ValueInfo& info = *tensors[i];
    std::optional<ValueId> value;
    scope.attempt("input", info.name,
                  [&] { value = builder.input(declared[i].name, {port_dtype(info), shapes[i]}); });
    if (value) builder.graph().values[*value].open_axes = open_axes_of(info, builder.rank(*value));
    scope.bind(info.name, value);
  }
}

void add_outputs(const GraphProto& source, const Results& results, Builder& builder) {
  Graph& graph = builder.graph();
  std::unordered_map<ValueId, std::string> port_names;
  for (const ValueId id : graph.inputs) port_names[id] = graph.values[id].name;
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueInfo& info = source.outputs[i];
    const std::string name(info.name);
    ValueId id = results[i];
    if (info.element_type != 0 && port_dtype(info) != graph.type(id).dtype) {
      bad_input("output {} is declared as {}, but computed as {}", quote(name),
                dtype_name(port_dtype(info)), dtype_name(graph.type(id).dtype));
    }
    if (const std::optional<Padding> padding = builder.padding(id)) {
      ops::Trim trim;
      trim.axis = padding->axis;
      graph.values[id].name = name + "/padded";
      id = graph.add_node(trim, {id, padding->count}, name);
    } else if (port_names.try_emplace(id, name).first->second != name) {
      // A value has one name, so a second input or output needs a copy.
      ops::Reshape copy;
      copy.shape = graph.type(id).shape;
      id = graph.add_node(copy, {id}, name);
    }
    graph.values[id].name = name;
    graph.values[id].open_axes = open_axes_of(info, graph.type(id).rank());
    graph.outputs.push_back(id);
  }
}

void check_header(const ModelProto& model) {
  if (model.graph.outputs.empty()) {
    bad_input(
        "holds no ONNX graph with outputs: it is truncated, or another kind of protobuf file");
  }
  const auto is_standard = [](const NodeProto& node) { return is_standard_domain(node.domain); };
  if (std::none_of(model.graph.nodes.begin(), model.graph.nodes.end(), is_standard)) return;
  if (!model.opset) bad_input("states no ONNX opset: it is truncated or damaged");
  if (*model.opset < kOldestOpset || *model.opset > kNewestOpset) {
    unsupported(
        "it uses ONNX opset {}, and we read {} to {}; convert it with onnx.version_converter",
        *model.opset, kOldestOpset, kNewestOpset);
  }
}

/// Makes `names` the outputs, and drops the nodes that they do not need. If one is unknown, nothing
/// changes, and the cut that follows reports it.
void keep_only(const std::vector<std::string>& names, GraphProto& graph) {
  std::unordered_set<std::string_view> needed(names.begin(), names.end());
  std::unordered_set<std::string_view> missing = needed;
  std::vector<bool> is_kept(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const NodeProto& node = graph.nodes[i];
    for (const std::string_view name : node.outputs) {
      is_kept[i] = is_kept[i] || (!name.empty() && needed.contains(name));
      missing.erase(name);
    }
    if (!is_kept[i]) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    needed.insert(node.captured.begin(), node.captured.end());
  }
  if (names.empty() || !missing.empty()) return;
  std::vector<NodeProto> kept;
  for (size_t i = 0; i < is_kept.size(); ++i) {
    if (is_kept[i]) kept.push_back(std::move(graph.nodes[i]));
  }
  graph.nodes = std::move(kept);
  graph.outputs.clear();
  for (const std::string& name : names) graph.outputs.push_back({name});
}

/// Whether the graph assigns through a mask, as `x[mask] = y` does. A Padding cannot pass that.
bool scatters_by_mask(const GraphProto& graph) {
  std::unordered_set<std::string_view> places;
  for (const NodeProto& node : graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    if (node.op_type == "NonZero" ||
        (node.op_type == "Transpose" && places.contains(node.inputs[0])))
      places.insert(node.outputs[0]);
    if (node.op_type == "ScatterND" && node.inputs.size() > 1 && places.contains(node.inputs[1]))
      return true;
  }
  return false;
}

}  // namespace

bool looks_like_model(ByteSpan contents) {
  constexpr uint8_t kIrVersionKey = 1 << 3;
  return !contents.empty() && contents[0] == kIrVersionKey;
}

Graph read(ByteSpan contents, const ReadOptions& options, const std::string& path) {
  ModelProto model = parse_model(contents);
  check_header(model);
  keep_only(options.outputs, model.graph);
  Functions functions;
  for (const FunctionProto& each : model.functions)
    functions[{each.domain, each.name, each.overload}] = &each;
  Import import{options, TensorDecoder(path, options.file), std::ssize(contents)};
  import.decides_counts = options.decided && scatters_by_mask(model.graph);
  Builder builder(import);
  try {
    Scope scope(model.graph, builder, functions, model.opset.value_or(kNewestOpset));
    add_inputs(model.graph, scope, builder);
    add_outputs(model.graph, scope.run(), builder);
  } catch (const Undecided& needed) {
    Graph& graph = builder.graph();
    graph.outputs = {
        graph.add_value(std::string(kProbeOutput), {DType::I64, graph.type(needed.id).shape})};
    graph.nodes.push_back(
        {std::make_shared<ops::Cast>(), {needed.id}, graph.outputs, {builder.layer()}});
  } catch (const PastLimit& limit) {
    bad_input("{}", limit.what());
  }
  drop_unused_values(builder.graph());
  verify(builder.graph());
  return std::move(builder.graph());
}

}  // namespace tg::onnx
