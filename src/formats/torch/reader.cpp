#include "formats/torch/reader.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/input_shapes.hpp"
#include "formats/torch/importer.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/state.hpp"

namespace tg::torch {
namespace {

/// The name in a size such as "Symbol('s0', integer=True)". It is empty for any other expression.
std::string symbol_in(const Json& size) {
  constexpr std::string_view kStart = "Symbol('";
  const std::string text = size.at("as_expr").at("expr_str");
  if (!text.starts_with(kStart)) return "";
  return text.substr(kStart.size(), text.find('\'', kStart.size()) - kStart.size());
}

/// Adds a name for each leaf of the pytree that the module returns. Keys of dictionaries and
/// positions in lists make the names, as in "logits" and "output_1".
void add_leaf_names(const Json& tree, const std::string& name, int depth,
                    std::vector<std::string>& names) {
  if (tree.at("type").is_null() || depth > kMaxNesting)
    return names.push_back(name.empty() ? "output" : name);
  const Json& context = tree.at("context");
  const Json parsed =
      Json::parse(context.is_string() ? context.get<std::string>() : "", nullptr, false);
  const Json& children = tree.at("children_spec");
  for (size_t i = 0; i < children.size(); ++i) {
    const bool has_key = parsed.is_array() && i < parsed.size() && parsed[i].is_string();
    const std::string key = has_key ? parsed[i].get<std::string>() : std::to_string(i);
    add_leaf_names(children.at(i),
                   !name.empty()          ? name + '_' + key
                   : has_key              ? key
                   : children.size() == 1 ? "output"
                                          : "output_" + key,
                   depth + 1, names);
  }
}

class Reader {
 public:
  /// `states` names the stored tensors that the program changes.
  Reader(Archive& archive, const ReadOptions& options, int64_t file_bytes,
         const std::set<std::string>& states)
      : module_(archive.program().at("graph_module")),
        states_(states),
        program_{archive},
        import_{options, onnx::TensorDecoder("", {}), file_bytes},
        builder_(import_),
        importer_(program_, module_.at("graph"), builder_) {}

  Graph run() {
    const Json& signature = module_.at("signature");
    add_user_inputs(signature.at("input_specs"));
    for (const Json& spec : signature.at("input_specs")) add_stored(spec);
    importer_.run();
    refuse_if_any("this PyTorch program cannot be imported", program_.obstacles.lines());
    add_outputs(signature.at("output_specs"));
    for (const auto& [name, variable] : variables_)
      add_write(builder_.graph(), variable, importer_.read(*stored_.at(name)));
    drop_unused_values(builder_.graph());
    return std::move(builder_.graph());
  }

  std::set<std::string> changed() const {
    std::set<std::string> names;
    for (const auto& [name, symbol] : stored_) {
      if (symbol->version > 0) names.insert(name);
    }
    return names;
  }

 private:
  const Json& sizes_of(const std::string& name) const {
    return module_.at("graph").at("tensor_values").at(name).at("sizes");
  }

  void check_memory_order(const std::string& name) const {
    if (!import_.options.keeps_ports) return;
    const Json& strides = module_.at("graph").at("tensor_values").at(name).at("strides");
    int64_t outer = INT64_MAX;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (example_size(sizes_of(name).at(axis)) == 1) continue;
      if (const int64_t stride = example_size(strides.at(axis));
          stride <= std::exchange(outer, stride))
        continue;
      unsupported(
          "its input {} was exported in another memory format, such as channels_last, and the "
          "board's file would take it contiguous. Export with a contiguous example. For NHWC "
          "data, give that shape and permute within the module",
          quote(name));
    }
  }

  DeclaredInput declared_input(const std::string& name) const {
    std::vector<DeclaredAxis> axes;
    for (const Json& size : sizes_of(name)) {
      if (size.contains("as_int")) {
        axes.push_back({example_size(size)});
      } else {
        const bool is_batch = axes.empty() && sizes_of(name).size() > 1;
        axes.push_back({std::nullopt, symbol_in(size), is_batch ? 1 : example_size(size)});
      }
    }
    return {name, axes};
  }

  /// The export holds only for the sizes that PyTorch has recorded. It records 2 for any size.
  void check_range(const std::string& input, const DeclaredAxis& axis, int64_t extent) const {
    const Json& ranges = program_.archive.program().at("range_constraints");
    if (axis.extent || !ranges.contains(axis.symbol)) return;
    const Json& least = ranges.at(axis.symbol).at("min_val");
    const Json& most = ranges.at(axis.symbol).at("max_val");
    const int64_t min = least.is_null() || least.get<int64_t>() <= 2 ? 0 : least.get<int64_t>();
    if (extent < min || (!most.is_null() && extent > most.get<int64_t>())) {
      bad_input("input {} has an axis of {}, which was exported for {} to {}; --shape sets another",
                quote(input), extent, min, most.is_null() ? "any size" : most.dump());
    }
  }

  void add_user_inputs(const Json& specs) {
    std::vector<DeclaredInput> inputs;
    for (const Json& spec : specs) {
      if (!spec.contains("user_input")) continue;
      const Json& argument = spec.at("user_input").at("arg");
      if (argument.contains("as_sym_int")) unsupported("an input is an integer, and no tensor");
      if (argument.contains("as_tensor"))
        inputs.push_back(declared_input(argument.at("as_tensor").at("name")));
    }
    const std::vector<Shape> shapes = fix_input_shapes(inputs, import_.options);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = inputs[i].name;
      check_memory_order(name);
      for (size_t axis = 0; axis < shapes[i].size(); ++axis)
        check_range(name, inputs[i].axes->at(axis), shapes[i][axis]);
      const ValueId id = builder_.input(name, {importer_.declared_dtype(name), shapes[i]});
      importer_.bind(name, program_.symbols.emplace_back(Symbol{id}));
    }
  }

  void add_stored(const Json& spec) {
    for (const std::string kind : {"parameter", "buffer", "tensor_constant"}) {
      if (!spec.contains(kind)) continue;
      const std::string name = spec.at(kind).at(kind + "_name");
      Symbol& symbol = program_.symbols.emplace_back(Symbol{.stored_as = name});
      importer_.bind(spec.at(kind).at("arg").at("name"), symbol);
      stored_[name] = &symbol;
      if (!states_.contains(name) || variables_.contains(name)) continue;
      Graph& graph = builder_.graph();
      const Tensor first = builder_.contents(importer_.read(symbol));
      std::tie(variables_[name], symbol.value) = add_variable(graph, name, first.type);
      graph.values[graph.nodes.end()[-2].inputs[0]].data = first.storage;
    }
  }

  std::vector<std::string> output_names() const {
    std::vector<std::string> names;
    const Json& signature = module_.at("module_call_graph").at(0).at("signature");
    add_leaf_names(Json::parse(signature.at("out_spec").get<std::string>()).at(1), "", 0, names);
    return names;
  }

  void add_outputs(const Json& specs) {
    Graph& graph = builder_.graph();
    const std::vector<std::string> names = output_names();
    size_t leaf = 0;
    std::set<std::string> taken;
    for (const ValueId id : graph.inputs) taken.insert(graph.values[id].name);
    std::vector<std::pair<Symbol*, ValueId>> changes;
    for (const Json& spec : specs) {
      if (spec.contains("buffer_mutation")) {
        const Json& change = spec.at("buffer_mutation");
        const auto buffer = stored_.find(change.at("buffer_name"));
        if (buffer == stored_.end()) bad_input("it changes a buffer that it does not have");
        changes.emplace_back(buffer->second, importer_.tensor(change.at("arg").at("name")));
      }
      if (!spec.contains("user_output")) continue;
      std::string name = leaf < names.size() ? names[leaf] : fmt::format("output_{}", leaf);
      ++leaf;
      const Json& argument = spec.at("user_output").at("arg");
      if (argument.contains("as_none")) continue;
      if (!argument.contains("as_tensor")) unsupported("its output {} is no tensor", quote(name));
      while (!taken.insert(name).second) name += "_out";
      add_output(name, importer_.tensor(argument.at("as_tensor").at("name")));
    }
    for (const auto& [buffer, value] : changes) importer_.write(*buffer, value);
    if (graph.outputs.empty()) bad_input("it has no outputs");
  }

  void add_output(const std::string& name, ValueId id) {
    Graph& graph = builder_.graph();
    // A value has one name, so a second input or output needs a copy.
    if (std::ranges::count(graph.inputs, id) > 0 || !outputs_.insert(id).second) {
      ops::Reshape copy;
      copy.shape = graph.type(id).shape;
      id = graph.add_node(copy, {id}, name);
    }
    graph.values[id].name = name;
    graph.outputs.push_back(id);
  }

  const Json& module_;
  const std::set<std::string>& states_;
  Program program_;
  onnx::Import import_;
  Builder builder_;
  Importer importer_;
  std::map<std::string, Symbol*> stored_;
  std::map<std::string, ValueId> variables_;
  std::set<ValueId> outputs_;
};

}  // namespace

bool is_program(ByteSpan contents, const std::string& path) try {
  return path.ends_with(".pt2") ||
         std::ranges::any_of(ZipReader(contents, "zip").entries(), [](const auto& entry) {
           return inner_path(entry) == "archive_format";
         });
} catch (const Error&) {
  return false;
}

Graph read(ByteSpan contents, const ReadOptions& options) try {
  // Only a first reading shows which tensors the program changes.
  std::set<std::string> states;
  while (true) {
    Archive archive(contents);
    Reader reader(archive, options, std::ssize(contents), states);
    Graph graph = reader.run();
    const size_t known = states.size();
    states.merge(reader.changed());
    if (states.size() > known) continue;
    verify(graph);
    return graph;
  }
} catch (const onnx::PastLimit& limit) {
  bad_input("{}", limit.what());
} catch (const Json::exception& error) {
  bad_input("is a damaged .pt2 file ({})", printable(std::string(error.what()).substr(0, 200)));
}

}  // namespace tg::torch
