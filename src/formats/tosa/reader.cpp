#include "formats/tosa/reader.hpp"

#include <algorithm>
#include <set>

#include "formats/input_shapes.hpp"
#include "formats/onnx/obstacles.hpp"
#include "formats/tosa/call.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/reshape.hpp"

namespace tg::tosa {
namespace {

using Values = std::vector<ValueId>;
using Names = std::vector<std::string_view>;

enum Code : uint8_t { kConst = 67, kIf = 70, kWhile = 71, kConstShape = 75 };

const std::map<uint32_t, Operator>& operator_table() {
  static const std::map<uint32_t, Operator> kTable = [] {
    std::map<uint32_t, Operator> table;
    for (const auto part : {elementwise_operators(), layer_operators(), movement_operators()}) {
      for (const Operator& one : part) table[one.code] = one;
    }
    table[kConst] = {kConst, "CONST"};
    table[kIf] = {kIf, "COND_IF"};
    table[kWhile] = {kWhile, "WHILE_LOOP"};
    table[kConstShape] = {kConstShape, "CONST_SHAPE"};
    return table;
  }();
  return kTable;
}

std::string name_of(uint32_t code) {
  static const std::map<uint32_t, std::string> kDeclined = {
      {6, "FFT2D"},     {9, "RFFT2D"},          {69, "CUSTOM"},
      {72, "VARIABLE"}, {73, "VARIABLE_WRITE"}, {74, "VARIABLE_READ"}};
  if (operator_table().contains(code)) return std::string(operator_table().at(code).name);
  return kDeclined.contains(code) ? kDeclined.at(code) : fmt::format("operator {}", code);
}

/// What the blocks of a file share.
struct Reading {
  onnx::Import import;
  std::unordered_map<std::string_view, const fb::Block*> blocks;
  onnx::Obstacles obstacles;

  const fb::Block& block(const flatbuffers::String* name) const {
    const auto found = blocks.find(flatbuffers::GetStringView(name));
    if (found == blocks.end())
      bad_input("it has no graph {}", quote(flatbuffers::GetStringView(name)));
    return *found->second;
  }

  Names names(const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* list) {
    Names all;
    if (!list) return all;
    for (const flatbuffers::String* name : *list) {
      import.spend(1 + name->size() / 256);
      all.push_back(name->string_view());
    }
    return all;
  }
};

/// Drops the nodes that a fused one has replaced.
Graph finished_graph(Builder& builder, const Values& outputs) {
  Graph graph = std::move(builder.graph());
  graph.outputs = outputs;
  std::vector<bool> is_needed(graph.values.size());
  for (const ValueId id : outputs) is_needed[id] = true;
  std::vector<Node> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return is_needed[id]; })) continue;
    for (const ValueId id : node->inputs) is_needed[id] = true;
    nodes.push_back(std::move(*node));
  }
  graph.nodes.assign(nodes.rbegin(), nodes.rend());
  drop_unused_values(graph);
  return graph;
}

/// Appends the nodes of one block to a graph.
class BlockImporter {
 public:
  BlockImporter(Reading& reading, const fb::Block& block, Builder& builder, int depth = 0)
      : reading_(reading),
        block_(block),
        builder_(builder),
        depth_(depth),
        declared_(block, reading.import) {
    if (depth > kMaxNesting) bad_input("its graphs are nested over {} deep", kMaxNesting);
    if (block.operators()) operators_.assign(block.operators()->begin(), block.operators()->end());
    find_labels();
  }

  /// An input that a RESCALE takes for unsigned is so.
  TensorType port_type(std::string_view input) {
    const TensorType type = labelled(declared_.type(input), labels_[input]);
    return {type.dtype, type.shape};
  }

  /// Gives the block's outputs. Those that a RESCALE has made unsigned stay so if `is_outermost`.
  Values run(const Values& inputs, bool is_outermost = false) {
    const Names names = reading_.names(block_.inputs());
    if (names.size() != inputs.size())
      bad_input("a graph of {} inputs is given {}", names.size(), inputs.size());
    for (size_t i = 0; i < names.size(); ++i) {
      const TensorType type = labelled(declared_.type(names[i]), labels_[names[i]]);
      builder_.start_layer(std::string(names[i]));
      bind(names[i], inputs[i]);
      known_[names[i]] = cast_to(builder_, inputs[i], type);
    }
    for (const fb::Operator* op : operators_) import_or_decline(*op);
    refuse_if_any("this TOSA model cannot be imported", reading_.obstacles.lines());
    Values outputs;
    for (const std::string_view name : reading_.names(block_.outputs())) {
      if (!known_.contains(name)) bad_input("nothing gives its output {}", quote(name));
      const ValueId value = known_[name].value;
      builder_.start_layer(std::string(name));
      outputs.push_back(
          builder_.cast(value, is_outermost ? builder_.dtype(value) : declared_.type(name).dtype));
    }
    return outputs;
  }

 private:
  /// Looks ahead, so that inputs and tables have the label that their readers want.
  void find_labels() {
    for (auto op = operators_.rbegin(); op != operators_.rend(); ++op) {
      const Names inputs = reading_.names((*op)->inputs());
      const Names outputs = reading_.names((*op)->outputs());
      const auto row = operator_table().find((*op)->code());
      if (row == operator_table().end() || inputs.empty() || outputs.empty()) continue;
      if (row->second.moves && labels_.contains(outputs[0]))
        labels_[inputs[0]] = Label{labels_[outputs[0]]};
      const auto* scaling = (*op)->attributes_as_Rescale();
      for (size_t side = 0; side < 2; ++side) {
        const size_t operand = row->second.zero_points[side];
        if (operand == 0 || operand >= inputs.size() || !declared_.has_contents(inputs[operand]))
          continue;
        const fb::Tensor& zero = declared_.tensor(inputs[operand]);
        if (zero.type() != fb::Type::INT8) continue;
        const uint8_t byte = zero.data()->Get(0);
        const bool is_unsigned = scaling && scaling->input_unsigned();
        labels_[inputs[side]] = {is_unsigned ? byte : static_cast<int8_t>(byte), is_unsigned};
      }
      if (scaling && scaling->input_unsigned()) labels_[inputs[0]].is_unsigned = true;
    }
  }

  void bind(std::string_view name, Imported imported) {
    const TensorType wanted = declared_.type(name);
    const TensorType found = builder_.type(imported.value);
    const bool may_be_unsigned = found.dtype == labelled(wanted, {0, true}).dtype;
    if (found.shape != wanted.shape || (found.dtype != wanted.dtype && !may_be_unsigned))
      bad_input("{} is declared as {}, but is {}", quote(name), describe(wanted), describe(found));
    if (!known_.emplace(name, std::move(imported)).second)
      bad_input("it gives {} twice", quote(name));
  }

  void import_or_decline(const fb::Operator& op) {
    const Names outputs = reading_.names(op.outputs());
    const std::string_view layer = outputs.empty() ? "" : outputs[0];
    const auto is_declined = [&](std::string_view name) { return declined_.contains(name); };
    try {
      if (!operator_table().contains(op.code())) unsupported("it is not in TOSA 1.0's profiles");
      if (std::ranges::none_of(reading_.names(op.inputs()), is_declined)) {
        builder_.start_layer(std::string(layer));
        return import_operator(op, outputs);
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported)
        return in_context([&] { return name_of(op.code()) + ' ' + quote(layer); }, [] { throw; });
      if (reading_.obstacles.empty() || (op.code() != kIf && op.code() != kWhile))
        reading_.obstacles.add(name_of(op.code()), layer, error.what());
    }
    declined_.insert(outputs.begin(), outputs.end());
  }

  void import_operator(const fb::Operator& op, const Names& outputs) {
    if (op.code() == kConstShape) return;
    if (outputs.empty()) bad_input("it has no output");
    const Call call{op, declared_, known_, builder_, labels_[outputs[0]]};
    std::vector<Imported> results;
    if (op.code() == kConst) {
      builder_.reserve(call.result());
      results = {builder_.constant(declared_.contents(outputs[0]))};
    } else if (op.code() == kIf || op.code() == kWhile) {
      const Values values = op.code() == kIf ? import_if(call) : import_while(call);
      results.assign(values.begin(), values.end());
    } else {
      results = {operator_table().at(op.code()).import(call)};
    }
    if (results.size() != outputs.size())
      bad_input("it has {} outputs, and gives {}", outputs.size(), results.size());
    for (size_t i = 0; i < outputs.size(); ++i) bind(outputs[i], std::move(results[i]));
  }

  Values inline_block(const flatbuffers::String* name, Builder& builder, const Values& inputs) {
    const std::string layer = builder.layer();
    Values outputs = BlockImporter(reading_, reading_.block(name), builder, depth_ + 1).run(inputs);
    builder.start_layer(layer);
    return outputs;
  }

  Values inner_inputs(Builder& inner, std::span<const ValueId> outer) {
    inner.start_layer(builder_.layer());
    Values inputs;
    for (const ValueId id : outer)
      inputs.push_back(inner.input(builder_.layer(), builder_.type(id)));
    return inputs;
  }

  static Values plain_operands(const Call& call) {
    Values operands{call.plain()};
    while (operands.size() < call.count()) operands.push_back(call.plain(operands.size()));
    return operands;
  }

  Values import_if(const Call& call) {
    const Values operands = plain_operands(call);
    const auto branch = [&](const flatbuffers::String* name) {
      Builder inner(reading_.import);
      const Values inputs = inner_inputs(inner, std::span(operands).subspan(1));
      return std::make_shared<const Graph>(
          finished_graph(inner, inline_block(name, inner, inputs)));
    };
    ops::If op;
    op.then_graph = branch(call.attributes<fb::Graphs>().first());
    op.else_graph = branch(call.attributes<fb::Graphs>().second());
    return builder_.add_node(op, operands);
  }

  Values import_while(const Call& call) {
    const auto& graphs = call.attributes<fb::Graphs>();
    // A Loop takes the condition before the values.
    const auto with_condition = [&](Builder& builder, Values carried) {
      const Values condition = inline_block(graphs.first(), builder, carried);
      if (condition.size() != 1) bad_input("its condition has {} outputs", condition.size());
      carried.insert(carried.begin(), condition[0]);
      return carried;
    };
    const Values carried = plain_operands(call);
    Builder inner(reading_.import);
    inner.input("iteration", {DType::I64});
    const Values next = inline_block(graphs.second(), inner, inner_inputs(inner, carried));
    ops::Loop op;
    op.carried = std::ssize(carried);
    op.body = std::make_shared<const Graph>(finished_graph(inner, with_condition(inner, next)));
    Values operands = with_condition(builder_, carried);
    operands.insert(operands.begin(), builder_.integer(INT64_MAX));
    Values results = builder_.add_node(op, operands);
    results.pop_back();
    return results;
  }

  Reading& reading_;
  const fb::Block& block_;
  Builder& builder_;
  int depth_;
  Declarations declared_;
  std::vector<const fb::Operator*> operators_;
  std::unordered_map<std::string_view, Label> labels_;
  std::unordered_map<std::string_view, Imported> known_;
  std::set<std::string_view> declined_;
};

const fb::File& verified_file(ByteSpan contents) {
  flatbuffers::Verifier verifier(
      contents.data(), std::min<size_t>(contents.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!fb::VerifyFileBuffer(verifier)) {
    bad_input("the TOSA model is truncated or damaged: its tables do not fit its {} bytes",
              contents.size());
  }
  return *fb::GetFile(contents.data());
}

/// Before 1.0 the tables were laid out otherwise, so this looks at nothing but the version.
void check_version(ByteSpan contents) {
  flatbuffers::Verifier verifier(contents.data(), std::min<size_t>(contents.size(), INT32_MAX - 1));
  if (verifier.VerifyOffset(0) == 0) return;
  const auto* root = flatbuffers::GetRoot<flatbuffers::Table>(contents.data());
  if (!root->VerifyTableStart(verifier) ||
      !root->VerifyOffsetRequired(verifier, fb::File::VT_VERSION))
    return;
  const fb::Version& version = *fb::GetFile(contents.data())->version();
  if (verifier.VerifyTable(&version) && version.major_number() != 1)
    unsupported("it is TOSA {}.{}, and 1.0 is read", version.major_number(),
                version.minor_number());
}

/// Notes each region's and each block's name, and gives the first block.
const fb::Block& index_blocks(const fb::File& file, Reading& reading) {
  const fb::Block* first = nullptr;
  for (uint32_t i = 0; file.regions() && i < file.regions()->size(); ++i) {
    const fb::Region& region = *file.regions()->Get(i);
    if (!region.blocks()) continue;
    for (const fb::Block* block : *region.blocks()) {
      if (!first) first = block;
      for (const flatbuffers::String* name : {region.name(), block->name()}) {
        reading.import.spend(1 + std::ssize(flatbuffers::GetStringView(name)) / 256);
        reading.blocks.emplace(flatbuffers::GetStringView(name), block);
      }
    }
  }
  if (!first) bad_input("the TOSA model has no graph");
  return *first;
}

/// A value has one name, so a second input or output needs a copy.
void name_outputs(Builder& builder, Values& outputs, const Names& names) {
  Graph& graph = builder.graph();
  std::set<ValueId> named(graph.inputs.begin(), graph.inputs.end());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!named.insert(outputs[i]).second) {
      ops::Reshape copy;
      copy.shape = builder.shape(outputs[i]);
      outputs[i] = graph.add_node(copy, {outputs[i]}, std::string(names[i]));
    }
    graph.values[outputs[i]].name = names[i];
  }
}

}  // namespace

Graph read(ByteSpan contents, const ReadOptions& options) try {
  check_version(contents);
  Reading reading{{options, onnx::TensorDecoder("", {}), std::ssize(contents)}};
  const fb::Block& main = index_blocks(verified_file(contents), reading);
  Builder builder(reading.import);
  BlockImporter importer(reading, main, builder);
  std::vector<DeclaredInput> declared;
  Values inputs;
  for (const std::string_view name : reading.names(main.inputs())) {
    inputs.push_back(builder.input(std::string(name), importer.port_type(name)));
    auto& axes = declared.emplace_back(DeclaredInput{std::string(name)}).axes.emplace();
    for (const int64_t extent : builder.shape(inputs.back())) axes.push_back({extent});
  }
  fix_input_shapes(declared, options);
  Values outputs = importer.run(inputs, true);
  if (outputs.empty()) bad_input("it has no outputs");
  name_outputs(builder, outputs, reading.names(main.outputs()));
  Graph graph = finished_graph(builder, outputs);
  verify(graph);
  return graph;
} catch (const onnx::PastLimit& limit) {
  bad_input("{}", limit.what());
}

}  // namespace tg::tosa
