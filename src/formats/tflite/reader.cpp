#include "formats/tflite/reader.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "formats/input_shapes.hpp"
#include "formats/nibbles.hpp"
#include "formats/tflite/import/importer.hpp"
#include "formats/tflite/import/sparse.hpp"
#include "formats/tflite/import/survey.hpp"
#include "formats/tflite/import/variables.hpp"
#include "formats/tflite/micro_rounding.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/trim.hpp"

namespace tg::tflite {
namespace {

constexpr ValueId kUndefined = -2;
constexpr std::string_view kCannotCarry = "the model holds what Tensorglass cannot carry";
constexpr std::string_view kOpenShape = "the shape of an input is known only at run time";

/// What the readers of a file's subgraphs share.
struct Source {
  explicit Source(ByteSpan bytes) : file(bytes), fold_budget(16 * std::ssize(bytes) + (1 << 20)) {}

  FileReader file;
  int64_t fold_budget;
  /// For the matrices of Fourier transforms, whose size has nothing to do with the file's.
  int64_t transform_budget = int64_t{128} << 20;
  /// By start, size and type in the file, since the bytes of BOOL and INT4 change as they are read.
  std::map<std::tuple<const uint8_t*, int64_t, fb::TensorType>, std::shared_ptr<TensorBytes>>
      constants;
  bool keeps_builtins = false;
  Variables variables;
  ByteSpan layer_tables;  ///< The tables that are not yet read.
  /// Operators that we can neither evaluate nor carry along.
  std::vector<std::string> obstacles;
};

/// Adds one subgraph of a file to a graph.
class Reader final : public Surroundings {
 public:
  Reader(Source& source, int64_t subgraph, Graph& graph, int depth = 0)
      : source_(source),
        file_(source.file),
        number_(subgraph),
        subgraph_(file_.subgraph(subgraph)),
        graph_(graph),
        depth_(depth),
        values_(size_of(subgraph_.tensors()), kUndefined),
        has_unknown_shape_(values_.size()) {
    if (depth >= kMaxNesting) bad_input("its subgraphs lie more than {} deep", kMaxNesting - 1);
    file_.charge(sizeof(Reader) + values_.size() * sizeof(ValueId));
  }

  void read_model(const std::map<std::string, Shape>& input_shapes) {
    if (&subgraph_ == &file_.subgraph(0)) read_metadata();
    read_inputs(input_shapes);
    graph_.outputs = read_body();
    if (graph_.outputs.empty()) bad_input("the model's outputs: there are none");
    for (ValueId& id : graph_.outputs) id = trimmed(id);
  }

  ByteSpan custom_options(const fb::Operator& op) const override {
    return file_.custom_options(op);
  }

  std::vector<TensorType> intermediates(const fb::Operator& op) const override {
    std::vector<TensorType> types;
    for (const int64_t index : indices(op.intermediates())) types.push_back(declared(index).type);
    return types;
  }

  bool is_state(ValueId id) const override { return states_.contains(id); }

  Variables& variables() override { return source_.variables; }

  std::map<ValueId, Padding>& paddings() override { return paddings_; }

  std::vector<ValueId> call(int64_t subgraph, Graph& graph,
                            const std::vector<ValueId>& arguments) override {
    return Reader(source_, subgraph, graph, depth_ + 1).read_called(arguments);
  }

  std::vector<ValueId> branch(int64_t subgraph, Graph& graph,
                              const std::vector<ValueId>& arguments) override {
    Reader inner(source_, subgraph, graph, depth_ + 1);
    if (!arena_offsets_.empty()) inner.arena_offsets_ = inner.own_arena_offsets();
    return inner.read_called(arguments);
  }

  bool passes_on(int64_t subgraph, size_t place) const override {
    const fb::SubGraph& inner = file_.subgraph(subgraph);
    return place < std::min(size_of(inner.inputs()), size_of(inner.outputs())) &&
           inner.inputs()->Get(place) == inner.outputs()->Get(place);
  }

 private:
  std::vector<int64_t> indices(const flatbuffers::Vector<int32_t>* list) const {
    return file_.indices(list);
  }
  const fb::Tensor& tensor(int64_t index) const { return FileReader::tensor(subgraph_, index); }
  std::string name(int64_t index) const { return file_.tensor_name(subgraph_, index); }

  std::vector<ValueId> read_called(const std::vector<ValueId>& arguments) {
    const std::vector<int64_t> inputs = indices(subgraph_.inputs());
    if (inputs.size() != arguments.size())
      bad_input("subgraph {} takes {} inputs, not {}", number_, inputs.size(), arguments.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      is_resized_ |= declared(inputs[i]).type.shape != graph_.type(arguments[i]).shape;
      define(inputs[i], arguments[i]);
    }
    if (is_resized_) arena_offsets_ = {};
    for (size_t i = 0; i < inputs.size() && !arena_offsets_.empty(); ++i) {
      Value& argument = graph_.values[arguments[i]];
      if (!argument.is_constant()) argument.arena_offset = declared(inputs[i]).arena_offset;
    }
    return read_body();
  }

  std::vector<ValueId> read_body() {
    file_.for_each_operator(subgraph_, [&](const fb::Operator& op, const std::string& label) {
      read_operator(op, label);
    });
    std::vector<ValueId> outputs;
    in_context([] { return "the model's outputs"; },
               [&] {
                 for (const int64_t index : indices(subgraph_.outputs()))
                   outputs.push_back(operand(index));
               });
    return outputs;
  }

  /// The part of a value that is meant.
  ValueId trimmed(ValueId id) {
    if (!paddings_.contains(id)) return id;
    if (!trimmed_.contains(id)) {
      const std::string name = graph_.values[id].name;
      graph_.values[id].name += "/padded";
      ops::Trim trim;
      trim.axis = paddings_[id].axis;
      trimmed_[id] = graph_.add_node(trim, {id, paddings_[id].count}, name);
    }
    return trimmed_[id];
  }

  /// The plan lists the tensors of all subgraphs in turn. Some writers end it after the first.
  ByteSpan own_arena_offsets() const {
    const std::optional<ByteSpan> plan = file_.metadata(kArenaPlan);
    if (!plan) return {};
    size_t first = kArenaPlanHeader;
    file_.charge(number_);
    for (int64_t earlier = 0; earlier < number_; ++earlier)
      first += size_of(file_.subgraph(earlier).tensors());
    if (plan->size() >= (first + values_.size()) * sizeof(int32_t))
      return plan->subspan(first * sizeof(int32_t));
    if (number_ > 0) return {};
    bad_input("its {} has {} bytes, too few for {} tensors", kArenaPlan, plan->size(),
              values_.size());
  }

  void read_metadata() {
    arena_offsets_ = own_arena_offsets();
    if (const std::optional<ByteSpan> tables = file_.metadata(kLayerTables)) {
      source_.layer_tables = *tables;
      // Layer names are an aid: a file from a later release still runs without them.
      if (load<uint32_t>(take_layer_bytes(4).data()) != kLayerTablesVersion)
        source_.layer_tables = {};
    }
  }

  ByteSpan take_layer_bytes(size_t count) {
    if (count > source_.layer_tables.size())
      bad_input("its {} metadata is truncated", kLayerTables);
    const ByteSpan taken = source_.layer_tables.first(count);
    source_.layer_tables = source_.layer_tables.subspan(count);
    return taken;
  }

  /// The tensor as the file states it, without its data.
  Value declared(int64_t index) const {
    Value value{name(index)};
    value.type = in_context([&] { return "tensor " + quote(value.name); },
                            [&] { return file_.type(tensor(index)); });
    if (!arena_offsets_.empty()) {
      const auto offset = load<int32_t>(&arena_offsets_[index * sizeof(int32_t)]);
      if (offset != -1) value.arena_offset = offset;
    }
    return value;
  }

  ValueId append(Value value) {
    graph_.values.push_back(std::move(value));
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  void define(int64_t index, ValueId id) {
    if (values_[index] != kUndefined) bad_input("tensor {} is written twice", quote(name(index)));
    values_[index] = id;
  }

  void read_inputs(const std::map<std::string, Shape>& input_shapes) {
    std::vector<std::string> names;
    for (const int64_t index : indices(subgraph_.inputs())) {
      Value value = declared(index);
      names.push_back(quote(value.name));
      if (const auto given = input_shapes.find(value.name); given != input_shapes.end()) {
        if (given->second.size() != value.type.shape.size()) {
          bad_input("input {} is {} and cannot take shape {}", names.back(), describe(value.type),
                    list_text(given->second));
        }
        is_resized_ |= given->second != value.type.shape;
        value.type.shape = given->second;
        verify(value.type);
      }
      define(index, graph_.inputs.emplace_back(append(std::move(value))));
    }
    for (const auto& [wanted, shape] : input_shapes) {
      if (std::count(names.begin(), names.end(), quote(wanted)) == 0) {
        bad_input("it has no input {}; its inputs are {}", quote(wanted), join(names, ", "));
      }
    }
    if (!is_resized_) return;
    // The arena was planned for the old shapes.
    arena_offsets_ = {};
    for (Value& value : graph_.values) value.arena_offset.reset();
  }

  ValueId add_scratch(Value value, bool is_state) {
    auto scratch = std::make_shared<ops::Scratch>();
    scratch->is_state = is_state;
    const ValueId id = append(std::move(value));
    graph_.nodes.push_back({scratch, {}, {id}, {graph_.values[id].name}});
    return id;
  }

  /// The value of a tensor that is read. Constants and variables come into being here.
  ValueId operand(int64_t index) {
    const fb::Tensor& stated = tensor(index);
    ValueId& id = values_[index];
    if (id != kUndefined) return id;
    Value value = declared(index);
    if (stated.is_variable()) {
      states_.insert(id = add_scratch(std::move(value), /*is_state=*/true));
      return id;
    }
    value.data = in_context([&] { return "tensor " + quote(value.name); },
                            [&] { return contents(stated, value.type); });
    value.arena_offset.reset();
    return id = append(std::move(value));
  }

  ValueId whole_operand(int64_t index) {
    const ValueId id = operand(index);
    if (paddings_.contains(id)) unsupported("{}", kOpenShape);
    return id;
  }

  std::shared_ptr<TensorBytes> contents(const fb::Tensor& stated, const TensorType& type) {
    const ByteSpan data = file_.buffer(stated.buffer());
    if (stated.sparsity()) return densified(file_, *stated.sparsity(), type, data).storage;
    const bool is_packed = stated.type() == fb::TensorType::INT4;
    const int64_t size = is_packed ? (type.bytes() + 1) / 2 : type.bytes();
    if (data.empty() && size > 0) bad_input("is read before anything writes it");
    if (std::ssize(data) < size)
      bad_input("holds {} bytes, but {} takes {}", data.size(), describe(type), size);
    std::shared_ptr<TensorBytes>& shared =
        source_.constants[{data.data(), type.bytes(), stated.type()}];
    if (!shared) {
      file_.charge(type.bytes());
      shared = Tensor::from_bytes(type, is_packed ? unpacked_nibbles(data, type.bytes())
                                                  : Bytes(data.begin(), data.begin() + size))
                   .storage;
    }
    return shared;
  }

  void read_operator(const fb::Operator& op, const std::string& label) {
    const Operator identity = file_.identify(op);
    if (identity.code == Code::CUSTOM && identity.custom_name == kEthosU) return read_npu_call(op);
    if (identity.code == Code::CALL_ONCE) return read_first_contents(op);
    if (is_variable_code(identity.code)) return read_variable_operator(op, identity.code);
    std::vector<ValueId> inputs;
    bool is_open = false;
    for (const int64_t index : indices(op.inputs())) {
      inputs.push_back(index == kAbsent ? kAbsent : operand(index));
      is_open |= index != kAbsent && has_unknown_shape_[index];
    }
    if (identity.code == Code::RFFT2D || (!inputs.empty() && imaginary_parts_.contains(inputs[0])))
      return read_complex(op, identity.code, inputs, is_open);
    const size_t node_count = graph_.nodes.size();
    try {
      if (is_open) unsupported("{}", kOpenShape);
      read_as_nodes(op, identity, inputs);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
      graph_.nodes.resize(node_count);
      // A copy would lack the subgraphs that it calls.
      if (identity.code == Code::IF || identity.code == Code::WHILE)
        source_.obstacles.push_back(fmt::format("{}: {}", label, error.what()));
      carry(op, inputs, error.what());
    }
  }

  /// The value of a complex tensor is its real part. Such an operator cannot be carried along.
  void read_complex(const fb::Operator& op, Code code, std::vector<ValueId> inputs, bool is_open) {
    if (is_open || has_padding(inputs)) unsupported("{}", kOpenShape);
    const std::vector<int64_t> outputs = indices(op.outputs());
    if (outputs.size() != 1) bad_input("it has {} outputs, expected 1", outputs.size());
    const Value real = declared(outputs[0]);
    const Value imaginary{real.name + "/imaginary", real.type};
    std::vector<ValueId> parts;
    const auto import = [&](std::vector<Value> results) {
      Importer importer(graph_, op, code, inputs, std::move(results), source_.transform_budget,
                        *this);
      if (!import_spectrum(importer) && !import_movement(importer))
        unsupported("Tensorglass has no such operator on complex numbers");
      parts.insert(parts.end(), importer.outputs().begin(), importer.outputs().end());
    };
    if (code == Code::RFFT2D) {
      import({real, imaginary});
    } else if (ends_complex(code)) {
      inputs = {inputs[0], imaginary_parts_[inputs[0]]};
      import({real});
    } else {
      import({real});
      inputs[0] = imaginary_parts_[inputs[0]];
      import({imaginary});
    }
    define(outputs[0], parts[0]);
    if (parts.size() > 1) imaginary_parts_[parts[0]] = parts[1];
  }

  bool has_padding(const std::vector<ValueId>& ids) const {
    return std::ranges::any_of(ids, [&](ValueId id) { return paddings_.contains(id); });
  }

  void read_first_contents(const fb::Operator& op) {
    Graph constants;
    Reader inner(source_, called_subgraphs(op, Code::CALL_ONCE)[0], constants, depth_ + 1);
    inner.is_initialiser_ = true;
    inner.read_body();
    if (depth_ == 0) source_.variables.initialise_late(graph_);
  }

  void read_variable_operator(const fb::Operator& op, Code code) {
    const std::vector<int64_t> inputs = indices(op.inputs());
    const std::vector<int64_t> outputs = indices(op.outputs());
    const bool assigns = code == Code::ASSIGN_VARIABLE;
    const size_t input_count = assigns ? 2 : code == Code::READ_VARIABLE ? 1 : 0;
    if (inputs.size() != input_count || outputs.size() != (assigns ? 0 : 1))
      bad_input("it has {} inputs and {} outputs", inputs.size(), outputs.size());
    if (code == Code::VAR_HANDLE) {
      handles_[outputs[0]] = variable_name(op);
      return file_.charge(handles_[outputs[0]].size());
    }
    const auto handle = handles_.find(inputs[0]);
    if (handle == handles_.end()) bad_input("its first input does not come from a VAR_HANDLE");
    const std::string& variable = handle->second;
    file_.charge(variable.size());
    if (assigns && is_initialiser_) {
      source_.variables.initialise(variable, graph_.values[operand(inputs[1])]);
    } else if (depth_ > 0) {
      unsupported("variable {} is used outside the main subgraph", quote(variable));
    } else if (assigns) {
      source_.variables.write(graph_, variable, whole_operand(inputs[1]));
    } else {
      Value result = declared(outputs[0]);
      define(outputs[0], source_.variables.read(graph_, variable, std::move(result)));
    }
  }

  void read_as_nodes(const fb::Operator& op, const Operator& identity,
                     const std::vector<ValueId>& inputs) {
    const std::vector<int64_t> outputs = indices(op.outputs());
    std::vector<Value> results;
    for (const int64_t index : outputs) results.push_back(declared(index));
    if (results.empty()) unsupported("it has no outputs");
    if (has_padding(inputs) && !follows_padding(identity.code)) unsupported("{}", kOpenShape);
    Importer importer(graph_, op, identity.code, inputs, results, source_.fold_budget, *this);
    if (identity.code == Code::CUSTOM) {
      if (!import_custom(importer, identity.custom_name)) unsupported("it is a custom operator");
    } else if (!import_arithmetic(importer) && !import_movement(importer) &&
               !import_indexing(importer) && !import_logic(importer) &&
               !import_comparison(importer) && !import_recurrent(importer) &&
               !import_control(importer) && !import_constant_scatter(importer)) {
      if (source_.keeps_builtins && is_selection(identity.code))
        unsupported("the NPU has no such operator, and the file keeps it as it is");
      if (!import_selection(importer)) unsupported("Tensorglass has no such operator");
    }
    if (importer.outputs().size() != outputs.size()) {
      bad_input("it has {} outputs, expected {}", outputs.size(), importer.outputs().size());
    }
    if (depth_ > 0 && has_padding(importer.outputs()))
      unsupported("its size depends on the data, within IF or WHILE");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorType& stated = results[i].type;
      const TensorType& found = graph_.type(importer.outputs()[i]);
      // As in LiteRT, shapes follow from the inputs. Converters leave out those they do not know.
      // For a custom operator they know none, and may state anything unless a memory plan follows.
      const bool is_binding = !is_resized_ && !paddings_.contains(importer.outputs()[i]) &&
                              stated.rank() > 0 && !has_open_axis(outputs[i], 0) &&
                              (identity.code != Code::CUSTOM || results[i].arena_offset);
      if (is_binding && stated.elements() != found.elements()) {
        bad_input("its output is declared as {}, but its inputs give {}", list_text(stated.shape),
                  list_text(found.shape));
      }
      define(outputs[i], importer.outputs()[i]);
    }
  }

  bool has_open_axis(int64_t index, uint32_t first_axis) const {
    const auto* signature = tensor(index).shape_signature();
    for (uint32_t axis = first_axis; axis < std::min(size_of(signature), kMaxRank); ++axis) {
      if (signature->Get(axis) < 0) return true;
    }
    return false;
  }

  bool is_from_call(int64_t index) const {
    const ValueId id = values_[index];
    return id != kUndefined && graph_.values[id].arena_offset &&
           std::ranges::any_of(graph_.nodes, [&](const Node& node) {
             return node.as<ops::Delegate>() && std::ranges::count(node.outputs, id) > 0;
           });
  }

  /// Adds a node whose outputs are as the file declares them.
  void add_as_declared(std::shared_ptr<const Op> what, const fb::Operator& op,
                       std::vector<ValueId> inputs) {
    if (is_resized_) unsupported("its shapes are fixed, so the model's inputs must keep theirs");
    std::erase(inputs, kAbsent);
    Node node{std::move(what), std::move(inputs)};
    for (const int64_t index : indices(op.outputs())) {
      // Vela lets several calls each write a part of one concatenation.
      if (node.as<ops::Delegate>() && is_from_call(index)) values_[index] = kUndefined;
      define(index, node.outputs.emplace_back(append(declared(index))));
      // An open batch is taken as declared, as it is for the model's inputs.
      has_unknown_shape_[index] = node.as<ops::Foreign>() && has_open_axis(index, 1);
    }
    // A call that only completes an earlier one's output lists none, but as a node it needs one.
    if (node.as<ops::Delegate>() && node.outputs.empty())
      node.outputs = {graph_.add_value("continued", {DType::U8, {1}})};
    if (!node.outputs.empty()) node.sources = {graph_.values[node.outputs[0]].name};
    graph_.nodes.push_back(std::move(node));
  }

  void carry(const fb::Operator& op, std::vector<ValueId> inputs, std::string reason) {
    const bool is_open = has_padding(inputs);
    for (ValueId& id : inputs) id = trimmed(id);
    const Operator copy = file_.copy(subgraph_, op);
    auto foreign = std::make_shared<ops::Foreign>();
    foreign->format = kFormatName;
    foreign->type = copy.name();
    foreign->reason = std::move(reason);
    foreign->payload = to_payload(copy);
    add_as_declared(foreign, op, inputs);
    for (const int64_t index : indices(op.outputs()))
      has_unknown_shape_[index] = has_unknown_shape_[index] || is_open;
  }

  /// One of the operands before the data. Vela leaves out, or leaves empty, those it does not use.
  ValueId npu_memory(int64_t index, bool is_constant) {
    const TensorType empty{DType::U8, {0}};
    if (is_constant) {
      const bool is_empty = index == kAbsent || file_.buffer(tensor(index).buffer()).empty();
      return is_empty ? graph_.add_constant("read_only", Tensor::zeros(empty)) : operand(index);
    }
    if (index == kAbsent) return add_scratch({"scratch", empty}, /*is_state=*/false);
    Value value = declared(index);
    if (values_[index] == kUndefined)
      values_[index] = add_scratch(std::move(value), /*is_state=*/false);
    return values_[index];
  }

  void read_npu_call(const fb::Operator& op) {
    std::vector<ValueId> inputs;
    for (const int64_t index : indices(op.inputs())) {
      const bool is_data = inputs.size() >= ops::npu_operand::kFirstData;
      inputs.push_back(is_data ? whole_operand(index)
                               : npu_memory(index, inputs.size() < ops::npu_operand::kArena));
    }
    auto call = std::make_shared<ops::Delegate>();
    call->backend = kEthosU;
    if (!source_.layer_tables.empty()) {
      call->layer_table = as_text(take_layer_bytes(load<uint32_t>(take_layer_bytes(4).data())));
    }
    add_as_declared(call, op, std::move(inputs));
  }

  Source& source_;
  const FileReader& file_;
  int64_t number_;
  const fb::SubGraph& subgraph_;
  Graph& graph_;
  int depth_;
  std::vector<ValueId> values_;  ///< By tensor index.
  std::vector<bool> has_unknown_shape_;
  std::map<ValueId, Padding> paddings_;
  std::map<ValueId, ValueId> trimmed_;          ///< By padded value.
  std::map<ValueId, ValueId> imaginary_parts_;  ///< By real part.
  std::set<ValueId> states_;
  std::map<int64_t, std::string> handles_;  ///< The names of variables, by tensor index.
  ByteSpan arena_offsets_;
  bool is_resized_ = false;
  bool is_initialiser_ = false;
};

std::vector<DeclaredInput> declared_inputs(const FileReader& file, const fb::SubGraph& subgraph) {
  std::vector<DeclaredInput> inputs;
  for (const int64_t index : file.indices(subgraph.inputs())) {
    const Shape shape = file.indices(FileReader::tensor(subgraph, index).shape());
    const Shape signature = file.indices(FileReader::tensor(subgraph, index).shape_signature());
    std::vector<DeclaredAxis> axes;
    for (size_t i = 0; i < shape.size(); ++i) {
      // Converters put 1 for an open axis. Any other extent has been chosen since.
      const bool is_open = i < signature.size() && signature[i] < 0 && shape[i] == 1;
      axes.push_back({is_open ? std::nullopt : std::optional(shape[i])});
    }
    inputs.push_back({file.tensor_name(subgraph, index), std::move(axes)});
  }
  return inputs;
}

bool initialises_late(const FileReader& file, const fb::SubGraph& subgraph) {
  bool has_used = false;
  bool is_late = false;
  file.for_each_operator(subgraph, [&](const fb::Operator& op, const std::string&) {
    const Code code = file.identify(op).code;
    has_used |= code == Code::READ_VARIABLE || code == Code::ASSIGN_VARIABLE;
    is_late |= has_used && code == Code::CALL_ONCE;
  });
  return is_late;
}

}  // namespace

Graph read(ByteSpan file, const std::map<std::string, Shape>& input_shapes,
           const std::string& signature, bool keeps_builtins) {
  Source source(file);
  source.keeps_builtins = keeps_builtins || source.file.metadata(kArenaPlan);
  const int64_t entry = entry_subgraph(source.file, signature, {});
  refuse_if_any(kCannotCarry, survey(source.file, entry));
  Graph graph;
  Reader(source, entry, graph).read_model(input_shapes);
  refuse_if_any(kCannotCarry, source.obstacles);
  drop_unused_values(graph);
  verify(graph);
  // Only TFLite Micro reads a memory plan, so that is where this file runs.
  if (std::ranges::any_of(graph.values,
                          [](const Value& value) { return value.arena_offset.has_value(); }))
    use_micro_arithmetic(graph);
  return graph;
}

std::map<std::string, Shape> input_shapes(ByteSpan file, const ReadOptions& options) {
  const FileReader reader(file);
  const fb::SubGraph& entry =
      reader.subgraph(entry_subgraph(reader, options.signature, options.note));
  if (options.note && initialises_late(reader, entry)) {
    options.note(
        "the model uses a variable before its CALL_ONCE. As on a board, the first inference finds "
        "real zeros in it until then");
  }
  const std::vector<DeclaredInput> inputs = declared_inputs(reader, entry);
  const std::vector<Shape> shapes = fix_input_shapes(inputs, options);
  std::map<std::string, Shape> by_name;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!by_name.emplace(inputs[i].name, shapes[i]).second)
      bad_input("it has two inputs named {}", quote(inputs[i].name));
  }
  return by_name;
}

}  // namespace tg::tflite
