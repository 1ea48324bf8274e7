#include "formats/executorch/reader.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"
#include "formats/executorch/blocks.hpp"
#include "formats/executorch/file.hpp"
#include "formats/executorch/scratch_memory.hpp"
#include "formats/executorch/signatures.hpp"
#include "formats/input_shapes.hpp"
#include "formats/tflite/file.hpp"
#include "formats/torch/importer.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::executorch {
namespace {

using torch::Json;

/// A Scratch of this name, which nothing reads, has the size that method_bytes() gives.
constexpr std::string_view kMethodMemory = "ExecuTorch's method";
constexpr size_t kLongestName = 1024;

/// A tensor as the file declares it. The graph has its axes in the order of `type`, however they
/// lie in memory.
struct Declared {
  explicit Declared(const fb::Tensor& from) : tensor(from), type{dtype_of(from.scalar_type())} {
    constexpr int8_t kUnbounded = 2;
    const int64_t rank = size_of(from.sizes());
    if (rank > static_cast<int64_t>(kMaxRank)) unsupported("a tensor has {} axes", rank);
    if (from.dynamism() == kUnbounded) unsupported("a tensor's size has no bound");
    if (from.storage_offset() != 0) bad_input("a tensor starts within its storage");
    for (int64_t axis = 0; axis < rank; ++axis) {
      type.shape.push_back(item_of(from.sizes(), axis, "axis"));
      order.push_back(item_of(from.dim_order(), axis, "axis"));
    }
    verify(type);
    if (!std::ranges::is_permutation(order, onnx::axes_from(0, rank)))
      bad_input("a tensor has its axes in the order {}", list_text(order));
  }

  TensorType in_memory() const {
    Shape shape;
    for (const int64_t axis : order) shape.push_back(type.shape[axis]);
    return type.with_shape(shape);
  }

  ValueId from_memory(onnx::Builder& builder, ValueId stored) const {
    Shape inverse(order.size());
    for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
    return builder.transpose(stored, inverse);
  }

  std::string name(std::string fallback) const {
    const std::string_view own = tensor.label() ? text_of(tensor.label()->name()) : "";
    return own.empty() ? fallback : std::string(own.substr(0, kLongestName));
  }

  const fb::Tensor& tensor;
  TensorType type;
  Shape order;
};

void check_port(const Port& port, const TensorType& type, int64_t scratch_bytes) {
  if (element_count(Shape(port.shape.begin(), port.shape.end())) != type.elements() ||
      port.element_bytes != byte_width(type.dtype))
    unsupported("it holds {} padded, packed or in another size", describe(type));
  if (port.offset < 0 || port.offset + type.bytes() > scratch_bytes) {
    bad_input("it has {} at offset {}, outside its {} bytes of scratch memory", describe(type),
              port.offset, scratch_bytes);
  }
}

/// Tensors go by their indices among the method's values.
class MethodReader final : public torch::Names {
 public:
  MethodReader(ByteSpan contents, const ReadOptions& options)
      : file_(contents),
        method_(file_.method(options.signature)),
        import_{options, onnx::TensorDecoder("", {}), std::ssize(contents)},
        builder_(import_) {}

  Graph run() {
    if (size_of(method_.chains()) > 1) unsupported("it has several chains of instructions");
    add_inputs();
    const auto* instructions = item_of(method_.chains(), 0, "chain")->instructions();
    for (int64_t i = 0; i < size_of(instructions); ++i) add_instruction(*instructions->Get(i), i);
    refuse_if_any("this ExecuTorch program cannot be imported", obstacles_.lines());
    add_outputs();
    Graph& graph = builder_.graph();
    if (!offsets_.empty()) finish_for_board(graph);
    drop_unused_values(graph);
    verify(graph);
    return std::move(graph);
  }

  ValueId tensor(const std::string& name) override { return read(std::stoll(name)); }
  torch::Number number(const std::string&) override { bad_input("an argument is damaged"); }
  DType declared_dtype(const std::string& name) override {
    return declared(std::stoll(name)).type.dtype;
  }

 private:
  const fb::Value& value(int64_t index) const { return *item_of(method_.values(), index, "value"); }

  Declared declared(int64_t index) const {
    const fb::Tensor* tensor = value(index).content_as_Tensor();
    if (!tensor) unsupported("it has a number or a list in the place of a tensor");
    return Declared(*tensor);
  }

  template <class T>
  std::vector<std::conditional_t<std::is_integral_v<T>, int64_t, T>> list(
      const flatbuffers::Vector<T>* items) {
    import_.spend(1 + size_of(items));
    std::vector<std::conditional_t<std::is_integral_v<T>, int64_t, T>> all;
    for (int64_t i = 0; i < size_of(items); ++i) all.push_back(item_of(items, i, "item"));
    return all;
  }

  ValueId constant(const TensorType& type, ByteSpan bytes) {
    builder_.reserve(type);
    return builder_.constant(Tensor::from_bytes(type, {bytes.begin(), bytes.end()}));
  }

  ValueId bytes_constant(ByteSpan bytes) {
    return constant({DType::U8, {std::ssize(bytes)}}, bytes);
  }

  ValueId scratch(std::string_view name, int64_t bytes) {
    builder_.start_layer(std::string(name));
    return builder_.add_node(ops::Scratch{}, {}, std::vector{TensorType{DType::U8, {bytes}}})[0];
  }

  void write(int64_t index, ValueId id) {
    tensors_[index] = id;
    if (const fb::Place* place = declared(index).tensor.place())
      last_written_[{place->buffer(), place->offset()}] = index;
  }

  /// ExecuTorch leaves out the kernel of a view, and plans it where the tensor that it sees lies.
  std::optional<ValueId> view_at(const Declared& view) {
    const fb::Place* place = view.tensor.place();
    if (!place || view.tensor.contents() != 0) return std::nullopt;
    const auto found = last_written_.find({place->buffer(), place->offset()});
    if (found == last_written_.end()) return std::nullopt;
    const Declared whole = declared(found->second);
    if (whole.type.dtype != view.type.dtype || whole.type.elements() != view.type.elements())
      return std::nullopt;
    const ValueId stored = builder_.transpose(tensors_.at(found->second), whole.order);
    return view.from_memory(builder_, builder_.reshape(stored, view.in_memory().shape));
  }

  ValueId read(int64_t index) {
    if (const auto found = tensors_.find(index); found != tensors_.end()) return found->second;
    if (!obstacles_.empty() && declared(index).tensor.contents() == 0) throw torch::Declined();
    if (unmade_.contains(index)) unsupported("it reads a further result of a layer");
    const Declared stored = declared(index);
    if (stored.tensor.label() && stored.tensor.label()->is_in_other_file())
      unsupported("its weights are in a .ptd file; export it as one file");
    if (const std::optional<ValueId> view = view_at(stored)) return *view;
    const bool is_empty = stored.type.elements() == 0;
    if (!is_empty && (stored.tensor.contents() == 0 || stored.tensor.place()))
      unsupported("it reads state from an earlier inference, or a tensor that nothing writes");
    const ByteSpan bytes =
        is_empty ? ByteSpan() : file_.constant(stored.tensor, stored.type.bytes());
    return tensors_[index] = stored.from_memory(builder_, constant(stored.in_memory(), bytes));
  }

  static std::string port_name(std::string_view kind, size_t index, size_t count) {
    return count == 1 ? std::string(kind) : fmt::format("{}_{}", kind, index);
  }

  std::string unique(std::string name) {
    while (!port_names_.insert(name).second) name += fmt::format("_{}", port_names_.size());
    return name;
  }

  void add_inputs() {
    const Shape indices = list(method_.inputs());
    std::vector<DeclaredInput> inputs;
    for (const int64_t index : indices) {
      const Declared input = declared(index);
      const std::string name =
          unique(input.name(port_name("input", inputs.size(), indices.size())));
      std::vector<DeclaredAxis> axes;
      for (const int64_t extent : input.type.shape) axes.push_back({extent});
      inputs.push_back({name, axes});
      write(index, builder_.input(name, input.type));
    }
    // No axis is open, so this only refuses a --shape that differs.
    fix_input_shapes(inputs, import_.options);
  }

  void add_outputs() {
    Graph& graph = builder_.graph();
    const Shape indices = list(method_.outputs());
    if (indices.empty()) bad_input("it has no outputs");
    std::set<ValueId> named(graph.inputs.begin(), graph.inputs.end());
    for (const int64_t index : indices) {
      const std::string name =
          unique(declared(index).name(port_name("output", graph.outputs.size(), indices.size())));
      ValueId id = read(index);
      // A value has one name, so a second port needs a copy.
      if (!named.insert(id).second) {
        ops::Reshape copy;
        copy.shape = graph.type(id).shape;
        id = graph.add_node(copy, {id}, name);
      }
      graph.values[id].name = name;
      graph.outputs.push_back(id);
    }
  }

  void add_instruction(const fb::Instruction& instruction, int64_t position) {
    const auto* kernel = instruction.action_as_KernelCall();
    const auto* call = instruction.action_as_DelegateCall();
    const fb::Operator* op =
        kernel ? item_of(method_.operators(), kernel->callee(), "operator") : nullptr;
    const fb::Delegate* delegate =
        call ? item_of(method_.delegates(), call->callee(), "delegate") : nullptr;
    const std::string_view callee = op         ? text_of(op->name())
                                    : delegate ? text_of(delegate->backend())
                                               : "control flow";
    const std::string kind = printable(callee.substr(0, kLongestName));
    const std::string layer = fmt::format("{}_{}", kind.substr(kind.rfind(':') + 1), position);
    builder_.start_layer(layer);
    try {
      if (op) return add_kernel(*op, list(kernel->arguments()));
      if (delegate) return add_delegate(*delegate, list(call->arguments()));
      unsupported("branches and loops are not read from a .pte file");
    } catch (const torch::Declined&) {
      return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported)
        throw Error(error.kind(), fmt::format("{} {}: {}", kind, quote(layer), error.what()));
      obstacles_.add(kind, layer, error.what());
    }
  }

  static Json tensor_argument(int64_t index) {
    return {{"as_tensor", {{"name", std::to_string(index)}}}};
  }

  /// The value as a .pt2 file would have it.
  Json argument(int64_t index) {
    const fb::Value& given = value(index);
    if (given.content_as_Tensor()) return tensor_argument(index);
    if (const auto* one = given.content_as_Int()) return {{"as_int", one->number()}};
    if (const auto* one = given.content_as_Bool()) return {{"as_bool", one->flag()}};
    if (const auto* one = given.content_as_Double()) return {{"as_float", one->number()}};
    if (const auto* one = given.content_as_String())
      return {{"as_string", text_of(one->text()).substr(0, kLongestName)}};
    if (const auto* all = given.content_as_DoubleList())
      return {{"as_floats", list(all->numbers())}};
    Json items = Json::array();
    if (const auto* all = given.content_as_IntList()) {
      for (const int64_t item : list(all->indices())) {
        const fb::Int* number = value(item).content_as_Int();
        if (!number) bad_input("a list of integers holds something else");
        items.push_back(number->number());
      }
    } else if (const auto* tensors = given.content_as_TensorList()) {
      for (const int64_t item : list(tensors->indices()))
        items.push_back(tensor_argument(item).front());
    } else if (const auto* some = given.content_as_OptionalTensorList()) {
      for (const int64_t item : list(some->indices())) {
        const bool is_none = item < 0 || value(item).content_type() == fb::Content::Null;
        items.push_back(is_none ? Json{{"as_none", true}} : tensor_argument(item));
      }
    } else {
      if (given.content_type() != fb::Content::Null) bad_input("an argument is damaged");
      return {{"as_none", true}};
    }
    return {{"as_list", items}};
  }

  void add_kernel(const fb::Operator& op, const Shape& arguments) {
    const std::string_view overload = text_of(op.overload()).substr(0, kLongestName);
    const Signature* signature =
        find_signature(text_of(op.name()).substr(0, kLongestName), overload);
    if (!signature) unsupported("this operator is not supported");
    const size_t count = signature->arguments.size();
    if (arguments.size() <= count) bad_input("it has only {} arguments", arguments.size());
    const auto* several = value(arguments.back()).content_as_TensorList();
    const Shape results = several ? list(several->indices()) : Shape{arguments.back()};
    if (results.empty()) bad_input("it has no results");
    if (arguments[count] != results[0] && !value(arguments[count]).content_as_TensorList())
      unsupported("its overload {} is not supported", quote(overload));
    Json node{{"target", "torch.ops." + signature->type + ".out"},
              {"outputs", Json::array({tensor_argument(results[0])})}};
    for (size_t i = 0; i < count; ++i)
      node["inputs"].push_back(
          {{"name", signature->arguments[i]}, {"arg", argument(arguments[i])}});
    builder_.start_layer(declared(results[0]).name(builder_.layer()));
    const onnx::Results made = torch::import_functional(torch::Call(node, *this, builder_));
    for (size_t i = 0; i < results.size(); ++i) {
      if (i >= made.size()) {
        unmade_.insert(results[i]);
        if (const fb::Place* place = declared(results[i]).tensor.place())
          last_written_.erase({place->buffer(), place->offset()});
        continue;
      }
      const TensorType type = declared(results[i]).type;
      if (builder_.shape(made[i]) != type.shape) {
        bad_input("it gives the shape {}, and the file states {}",
                  list_text(builder_.shape(made[i])), list_text(type.shape));
      }
      write(results[i], builder_.cast(made[i], type.dtype));
    }
  }

  /// Takes what our compile specs say of the call, and gives the size of its fast scratch.
  int64_t read_specs(const fb::Delegate& delegate, ops::Delegate& call) {
    int64_t fast_scratch_bytes = 0;
    for (int64_t i = 0; i < size_of(delegate.specs()); ++i) {
      const std::string_view key = text_of(delegate.specs()->Get(i)->key());
      const std::string_view text = as_text(bytes_of(delegate.specs()->Get(i)->value()));
      import_.spend(1 + std::ssize(text) / 256);
      if (key == kLayersSpec) call.layer_table = text;
      if (key == kFastScratchSpec)
        std::from_chars(text.data(), text.data() + text.size(), fast_scratch_bytes);
    }
    return fast_scratch_bytes;
  }

  void add_delegate(const fb::Delegate& delegate, const Shape& arguments) {
    if (text_of(delegate.backend()) != kEthosUBackend)
      unsupported("only Ethos-U delegates are read; export it without this partitioner");
    const Blocks blocks =
        parse_blocks(file_.blob(delegate), [&](auto key) { return file_.named_data(key); });
    if (blocks.outputs.empty() ||
        arguments.size() != blocks.inputs.size() + blocks.outputs.size()) {
      bad_input(
          "it is given {} tensors, but its program has {} in and {} out, so a board would compute "
          "wrongly. Vela 5.1 can lose an output that a later layer also reads",
          arguments.size(), blocks.inputs.size(), blocks.outputs.size());
    }
    ops::Delegate call;
    call.backend = tflite::kEthosU;
    call.is_isolated = true;
    const int64_t fast_scratch_bytes = read_specs(delegate, call);
    const std::string layer = builder_.layer();
    std::vector operands{bytes_constant(blocks.commands), bytes_constant(blocks.weights),
                         scratch("arena", blocks.scratch_bytes),
                         scratch("fast_scratch", fast_scratch_bytes)};
    builder_.graph().values[operands[ops::npu_operand::kArena]].arena_offset = 0;
    builder_.start_layer(layer);
    std::vector<int64_t> offsets;
    std::vector<TensorType> types;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Declared operand = declared(arguments[i]);
      const bool is_input = i < blocks.inputs.size();
      const Port& port = is_input ? blocks.inputs[i] : blocks.outputs[i - blocks.inputs.size()];
      check_port(port, operand.type, blocks.scratch_bytes);
      offsets.push_back(port.offset);
      if (is_input && !is_input_type(operand.type.dtype))
        bad_input("the runtime gives it no input of {}", dtype_name(operand.type.dtype));
      if (is_input) operands.push_back(builder_.transpose(read(arguments[i]), operand.order));
      if (!is_input) types.push_back(operand.in_memory());
    }
    const std::vector<ValueId> results = add_call(call, std::move(operands), types);
    offsets_[results[0]] = std::move(offsets);
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t index = arguments[blocks.inputs.size() + i];
      write(index, declared(index).from_memory(builder_, results[i]));
    }
  }

  /// The builder takes only nodes that it could evaluate.
  std::vector<ValueId> add_call(const ops::Delegate& call, std::vector<ValueId> operands,
                                const std::vector<TensorType>& types) {
    Graph& graph = builder_.graph();
    Node node{call.clone(), std::move(operands), {}, {builder_.layer()}};
    for (const ValueId id : node.inputs) builder_.hold(id);
    for (const TensorType& type : types) {
      node.outputs.push_back(
          graph.add_value(port_name(builder_.layer(), node.outputs.size(), types.size()), type));
    }
    return graph.nodes.emplace_back(std::move(node)).outputs;
  }

  /// A file without delegates is a model like any other, which may still be compiled.
  void finish_for_board(Graph& graph) {
    scratch(kMethodMemory, method_bytes(method_));
    for (Node& node : graph.nodes) {
      if (auto op = with_runtime_rounding(graph, node, true)) node.op = std::move(op);
    }
    place_in_scratch(graph, offsets_);
  }

  File file_;
  const fb::Method& method_;
  onnx::Import import_;
  onnx::Builder builder_;
  onnx::Obstacles obstacles_;
  std::map<int64_t, ValueId> tensors_;
  /// By planned buffer and offset: the tensor that was last written there.
  std::map<std::pair<uint32_t, uint32_t>, int64_t> last_written_;
  /// Results that the importer of their operator does not give.
  std::set<int64_t> unmade_;
  std::set<std::string> port_names_;
  PortOffsets offsets_;
};

}  // namespace

bool is_program(ByteSpan contents) {
  return contents.size() >= ExtendedHeader::kOffset &&
         fb::ProgramBufferHasIdentifier(contents.data());
}

Graph read(ByteSpan contents, const ReadOptions& options) try {
  return MethodReader(contents, options).run();
} catch (const onnx::PastLimit& limit) {
  bad_input("{}", limit.what());
} catch (const Json::exception&) {
  bad_input("the .pte file is damaged: an operator has an argument of the wrong kind");
}

std::optional<int64_t> stated_method_bytes(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.as<ops::Scratch>() && node.layer() == kMethodMemory)
      return graph.type(node.outputs[0]).bytes();
  }
  return std::nullopt;
}

std::shared_ptr<const Op> with_runtime_rounding(const Graph& graph, const Node& node,
                                                bool has_delegates) {
  const auto* convert = node.as<ops::Convert>();
  if (!convert || !is_float(graph.type(node.inputs[0]).dtype) || !graph.type(node.outputs[0]).quant)
    return nullptr;
  auto op = std::make_shared<ops::Convert>();
  op->ties = ops::Convert::Ties::ToEven;
  op->by_reciprocal = has_delegates;
  return op->ties == convert->ties && has_delegates == convert->by_reciprocal ? nullptr : op;
}

}  // namespace tg::executorch
