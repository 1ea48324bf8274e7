#include "formats/torch/importer.hpp"

#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/if.hpp"

namespace tg::torch {
namespace {

/// A view of a view of a view, and so on, is computed again by recursion.
constexpr int kDeepestView = 256;

const Operator* find_aten(std::string_view type) {
  static const auto kByName = [] {
    std::map<std::string, const Operator*, std::less<>> all;
    for (const auto family : {elementwise_operators, indexing_operators, layer_operators,
                              movement_operators, reduction_operators, window_operators}) {
      for (const Operator& each : family()) {
        for (const auto word : std::views::split(each.names, ' ')) {
          const std::string name(word.begin(), word.end());
          all[name.find('.') == name.npos ? "aten." + name : name] = &each;
        }
      }
    }
    return all;
  }();
  const auto found = kByName.find(type);
  return found == kByName.end() ? nullptr : found->second;
}

/// The entry of an operator, and which of its forms a node has.
struct Form {
  explicit Form(std::string_view type) : entry(find_aten(type)) {
    is_in_place = (type.ends_with('_') && !type.ends_with("__")) || type.starts_with("aten.__i");
    is_in_place &= type != "aten.__invert__";
    if (!entry && type.ends_with('_')) entry = find_aten(type.substr(0, type.size() - 1));
    aliasing = entry ? entry->aliasing : Aliasing::None;
    if (!entry && type.ends_with("_copy")) entry = find_aten(type.substr(0, type.size() - 5));
    if (!entry)
      unsupported(
          "this operator is not supported; the program's run_decompositions() may replace it");
    // A view in place changes only how its tensor is seen.
    is_in_place &= aliasing == Aliasing::None;
  }

  const Operator* entry;
  bool is_in_place;
  Aliasing aliasing;
};

std::string first_argument(const Json& node) {
  return node.at("inputs").at(0).at("arg").at("as_tensor").at("name");
}

/// The name of the number that an argument stands for, if it does.
std::optional<std::string> number_name(const Json& argument) {
  if (!argument.is_object() || argument.empty() || !argument.front().contains("as_name"))
    return std::nullopt;
  return argument.front().at("as_name");
}

std::vector<std::string> fields_of(std::string_view text, char separator) {
  std::vector<std::string> fields;
  for (const auto field : std::views::split(text, separator))
    fields.emplace_back(field.begin(), field.end());
  return fields;
}

}  // namespace

Results import_functional(const Call& call) {
  Results results = Form(call.type).entry->import(call);
  call.finish();
  return results;
}

int64_t example_size(const Json& size) {
  if (size.contains("as_int")) return size.at("as_int");
  const Json& hint = size.at("as_expr").at("hint");
  return hint.is_null() ? 1 : hint.at("as_int").get<int64_t>();
}

std::vector<std::string> tensor_names(const Json& arguments) {
  std::vector<std::string> names;
  for (const Json& argument : arguments) {
    if (argument.contains("as_tensor")) names.push_back(argument.at("as_tensor").at("name"));
    if (!argument.contains("as_tensors")) continue;
    for (const Json& tensor : argument.at("as_tensors")) names.push_back(tensor.at("name"));
  }
  return names;
}

Importer::Importer(Program& program, const Json& graph, Builder& builder, int depth)
    : program_(program), graph_(graph), builder_(builder), depth_(depth) {
  if (depth > kMaxNesting)
    throw onnx::PastLimit(fmt::format("its sub-graphs nest past the limit of {}", kMaxNesting));
}

Symbol& Importer::symbol(const std::string& name) {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) bad_input("nothing defines tensor {}", quote(name));
  return *found->second;
}

ValueId Importer::tensor(const std::string& name) { return read(symbol(name)); }

Number Importer::number(const std::string& name) {
  const auto found = numbers_.find(name);
  if (found == numbers_.end()) bad_input("nothing defines the number {}", quote(name));
  if (!found->second) throw Declined();
  return *found->second;
}

DType Importer::declared_dtype(const std::string& name) {
  return dtype_of(graph_.at("tensor_values").at(name).at("dtype"));
}

ValueId Importer::read(Symbol& symbol) {
  if (&symbol == stand_in_.first) return stand_in_.second;
  const bool is_stale = symbol.owner && symbol.version != symbol.owner->version;
  if (symbol.is_unknown || (is_stale && (symbol.is_doubtful || symbol.depth > kDeepestView))) {
    unsupported(
        "it reads a tensor that may have been changed in place through a reshaped copy; export "
        "with run_decompositions()");
  }
  if (!symbol.value && !symbol.stored_as.empty()) {
    const Tensor stored = in_context([&] { return "tensor " + quote(symbol.stored_as); },
                                     [&] { return program_.archive.tensor(symbol.stored_as); });
    builder_.reserve(stored.type);
    symbol.value = builder_.constant(stored);
    builder_.graph().values[*symbol.value].name = symbol.stored_as;
  }
  if (symbol.is_missing)
    unsupported("it reads a further result of a layer, which is not supported");
  if (!symbol.value) throw Declined();
  if (is_stale) {
    symbol.value = symbol.importer->view_of(symbol, read(*symbol.parent));
    symbol.version = symbol.owner->version;
  }
  return *symbol.value;
}

ValueId Importer::view_of(const Symbol& view, ValueId parent) {
  const Call call(*view.node, *this, builder_);
  const Form form(call.type);
  if (builder_.shape(parent) == builder_.shape(*view.value) &&
      form.aliasing == Aliasing::ViewIfPossible)
    return parent;
  const auto outer = std::exchange(stand_in_, {view.parent, parent});
  const Results results = form.entry->import(call);
  stand_in_ = outer;
  if (view.index >= results.size()) bad_input("a view has changed its count of parts");
  return results[view.index];
}

void Importer::write(Symbol& symbol, ValueId value) {
  if (builder_.type(value) != builder_.type(read(symbol)))
    bad_input("it changes {} in place to {}", describe(builder_.type(*symbol.value)),
              describe(builder_.type(value)));
  if (symbol.depth > kDeepestView) unsupported("it changes a view of over {} views", kDeepestView);
  if (symbol.is_doubtful) {
    symbol.owner->is_unknown = true;
    ++symbol.owner->version;
  } else if (symbol.owner) {
    const ValueId whole = read(*symbol.parent);
    const ValueId positions =
        symbol.importer->view_of(symbol, positions_in(builder_, builder_.shape(whole)));
    write(*symbol.parent, overwritten(builder_, whole, positions, value));
  }
  symbol.value = value;
  symbol.version = symbol.owner ? symbol.owner->version : symbol.version + 1;
}

/// A layer has the name of its module. Where that has more nodes, the node's own name follows.
std::string Importer::layer_name(const Json& node) {
  const std::vector<std::string> outputs = tensor_names(node.at("outputs"));
  const std::string own = outputs.empty() ? "" : outputs[0];
  const Json& metadata = node.at("metadata");
  if (!metadata.contains("nn_module_stack")) return own;
  // Each module of the stack has a key, a path and a class.
  const std::string& stack = metadata.at("nn_module_stack").get_ref<const std::string&>();
  const std::vector<std::string> module = fields_of(stack.substr(stack.rfind(';') + 1), ',');
  if (module.size() != 3 || module[1].empty()) return own;
  const bool is_plain = module[2].starts_with("torch.nn.") && !module[2].ends_with("Attention") &&
                        module[2].find("transformer") == std::string::npos;
  return is_plain && program_.layer_names.insert(module[1]).second ? module[1]
                                                                   : module[1] + '/' + own;
}

void Importer::run() {
  for (const Json& node : graph_.at("nodes")) {
    builder_.import().spend(1 + std::ssize(node.at("inputs")));
    const std::string layer = layer_name(node);
    const std::string kind = printable(Call(node, *this, builder_).type);
    builder_.start_layer(layer);
    try {
      import_node(node);
      continue;
    } catch (const Declined&) {
      stand_in_ = {};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported)
        throw Error(error.kind(), fmt::format("{} {}: {}", kind, quote(layer), error.what()));
      program_.obstacles.add(kind, layer, error.what());
      stand_in_ = {};
    }
    for (const std::string& name : tensor_names(node.at("outputs")))
      bind(name, program_.symbols.emplace_back());
    for (const Json& output : node.at("outputs")) {
      if (const auto name = number_name(output)) numbers_[*name].reset();
    }
  }
}

void Importer::import_node(const Json& node) {
  const Call call(node, *this, builder_);
  if (call.type == "aten._assert_scalar") {
    if (call.flag(call.name_at(0))) return;
    bad_input("the inputs' shapes break a condition of the export: {}",
              printable(call.text("assert_msg")));
  }
  if (call.type.starts_with("aten._assert_") || call.type.starts_with("aten.sym_constrain_"))
    return;
  if (call.type.starts_with("higher_order.wrap_with_")) return inline_wrapped(node);
  if (call.type == "higher_order.cond") return import_cond(node, call);
  if (const std::optional<Number> number = evaluate_number(call)) {
    if (const auto name = number_name(node.at("outputs").at(0))) bind(*name, *number);
    return;
  }
  import_operator(node, call);
}

void Importer::import_operator(const Json& node, const Call& call) {
  const Form form(call.type);
  const Results results = form.entry->import(call);
  call.finish();
  if (!form.is_in_place) return bind_results(node, results, form.aliasing);
  Symbol& changed = symbol(first_argument(node));
  write(changed, builder_.cast(results[0], builder_.dtype(read(changed))));
  for (const std::string& name : tensor_names(node.at("outputs"))) bind(name, changed);
}

/// Gives a result its declared type, and holds its shape against the declared one.
ValueId Importer::as_declared(ValueId value, const std::string& name, bool trusts_shape) {
  const Json& sizes = graph_.at("tensor_values").at(name).at("sizes");
  const Shape shape = builder_.shape(value);
  const auto fits = [](const Json& size, int64_t extent) {
    return !size.contains("as_int") || size.at("as_int").get<int64_t>() == extent;
  };
  if (trusts_shape && !std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end(), fits))
    bad_input("it gives the shape {}, and the file states another", list_text(shape));
  const DType dtype = declared_dtype(name);
  return builder_.dtype(value) == dtype ? value : builder_.cast(value, dtype);
}

/// For an operator that gives a view if it can. Nothing if the strides leave that open.
std::optional<bool> Importer::shares_memory(const std::string& source,
                                            const std::string& result) const {
  const Json& from = graph_.at("tensor_values").at(source);
  const Json& to = graph_.at("tensor_values").at(result);
  if (from.at("dtype").get<int64_t>() != to.at("dtype").get<int64_t>()) return false;
  const auto fixed = [](const Json& list) {
    Shape numbers;
    for (const Json& number : list) numbers.push_back(example_size(number));
    return numbers;
  };
  const Shape sizes = fixed(from.at("sizes"));
  const Shape strides = fixed(from.at("strides"));
  if (sizes == fixed(to.at("sizes"))) return strides == fixed(to.at("strides"));
  if (sizes.size() > kMaxRank || strides.size() != sizes.size()) return std::nullopt;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] > 1 && strides[axis] != stride_of(sizes, axis)) return std::nullopt;
  }
  return true;
}

void Importer::bind_results(const Json& node, const Results& results, Aliasing aliasing) {
  const std::vector<std::string> names = tensor_names(node.at("outputs"));
  for (size_t i = 0; i < names.size(); ++i) {
    Symbol& made = program_.symbols.emplace_back();
    if (i >= results.size()) {
      made.is_missing = true;
      bind(names[i], made);
      continue;
    }
    // PyTorch 2.10 states one axis too many for the last states of an LSTM.
    made.value = as_declared(results[i], names[i],
                             i == 0 || node.at("target") != "torch.ops.aten.lstm.input");
    Value& value = builder_.graph().values[*made.value];
    if (value.name == builder_.layer() && names.size() > 1) value.name += '/' + names[i];
    const std::optional<bool> shares = aliasing == Aliasing::ViewIfPossible
                                           ? shares_memory(first_argument(node), names[i])
                                           : std::optional(aliasing == Aliasing::View);
    if (shares != false) {
      Symbol& parent = symbol(first_argument(node));
      made.owner = parent.owner ? parent.owner : &parent;
      made.version = made.owner->version;
      made.parent = &parent;
      made.node = &node;
      made.index = i;
      made.importer = this;
      made.depth = parent.depth + 1;
      made.is_doubtful = !shares;
    }
    bind(names[i], made);
  }
}

Importer& Importer::add_inner(const Json& argument, Builder& builder) {
  auto inner = std::make_unique<Importer>(program_, argument.at("as_graph").at("graph"), builder,
                                          depth_ + 1);
  Importer& importer = *inner;
  program_.inner_importers.push_back(std::move(inner));
  return importer;
}

/// Inlines a graph that only runs in another mode of gradients. Its arguments come after it.
void Importer::inline_wrapped(const Json& node) {
  const Json& inputs = node.at("inputs");
  size_t next = 0;
  while (!inputs.at(next).at("arg").contains("as_graph")) ++next;
  // The third argument of an autocast says whether it is on.
  if (next > 2 && inputs.at(2).at("arg").at("as_bool").get<bool>())
    unsupported("it casts automatically; export without torch.autocast");
  Importer& inner = add_inner(inputs.at(next++).at("arg"), builder_);
  for (const Json& parameter : inner.graph_.at("inputs")) {
    const Json& given = inputs.at(next++).at("arg");
    if (parameter.contains("as_tensor")) {
      inner.bind(parameter.at("as_tensor").at("name"), symbol(given.at("as_tensor").at("name")));
    } else if (const auto name = number_name(parameter)) {
      inner.bind(*name, number(number_name(given).value_or("")));
    }
  }
  inner.run();
  const std::vector<std::string> results = tensor_names(inner.graph_.at("outputs"));
  const std::vector<std::string> names = tensor_names(node.at("outputs"));
  if (results.size() != names.size()) bad_input("its graph has {} results", results.size());
  for (size_t i = 0; i < names.size(); ++i) bind(names[i], inner.symbol(results[i]));
}

/// Its arguments are the condition, the two graphs, and their operands.
void Importer::import_cond(const Json& node, const Call& call) {
  const Json& inputs = node.at("inputs");
  if (!inputs.at(3).at("arg").contains("as_tensors"))
    unsupported("its operands are not all tensors");
  const Results operands = call.tensors(call.name_at(3));
  Results arguments{builder_.reshape(call.operand(call.name_at(0), DType::Bool), {})};
  std::ranges::copy_if(operands, std::back_inserter(arguments),
                       [&](ValueId id) { return !builder_.is_constant(id); });
  const auto branch = [&](size_t index) {
    Builder inside(builder_.import(), &builder_);
    Importer& inner = add_inner(inputs.at(index).at("arg"), inside);
    const std::vector<std::string> names = tensor_names(inner.graph_.at("inputs"));
    if (names.size() != operands.size()) bad_input("a branch takes {} operands", names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      const ValueId id = operands[i];
      inner.bind(names[i],
                 program_.symbols.emplace_back(
                     Symbol{builder_.is_constant(id) ? inside.constant(builder_.contents(id))
                                                     : inside.input(names[i], builder_.type(id))}));
    }
    inner.run();
    for (const std::string& name : tensor_names(inner.graph_.at("outputs")))
      inside.graph().outputs.push_back(inner.tensor(name));
    drop_unused_values(inside.graph());
    return std::make_shared<const Graph>(std::move(inside.graph()));
  };
  ops::If choice;
  choice.then_graph = branch(1);
  choice.else_graph = branch(2);
  bind_results(node, builder_.add_node(choice, arguments), Aliasing::None);
}

}  // namespace tg::torch
