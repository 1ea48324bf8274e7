#include "formats/tflite/file.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/nibbles.hpp"
#include "formats/operator_names.hpp"

namespace tg::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;
constexpr size_t kBufferAlignment = 16;
constexpr size_t kWidestScalar = 8;

constexpr std::pair<fb::TensorType, DType> kTypes[] = {
    {fb::TensorType::FLOAT16, DType::F16}, {fb::TensorType::FLOAT32, DType::F32},
    {fb::TensorType::FLOAT64, DType::F64}, {fb::TensorType::INT8, DType::I8},
    {fb::TensorType::UINT8, DType::U8},    {fb::TensorType::INT16, DType::I16},
    {fb::TensorType::UINT16, DType::U16},  {fb::TensorType::INT32, DType::I32},
    {fb::TensorType::UINT32, DType::U32},  {fb::TensorType::INT64, DType::I64},
    {fb::TensorType::UINT64, DType::U64},  {fb::TensorType::BOOL, DType::Bool},
};

std::optional<DType> dtype_of(fb::TensorType type) {
  if (type == fb::TensorType::INT4) return DType::I8;
  if (type == fb::TensorType::COMPLEX64) return DType::F32;
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == type) return ours;
  }
  return std::nullopt;
}

template <class T>
const T& item(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t index,
              std::string_view what) {
  if (index < 0 || index >= static_cast<int64_t>(size_of(list))) {
    bad_input("{} {} does not exist: the file has {}", what, index, size_of(list));
  }
  return *list->Get(static_cast<uint32_t>(index));
}

ByteSpan bytes_of(const flatbuffers::Vector<uint8_t>* list) {
  return list ? ByteSpan(list->data(), list->size()) : ByteSpan();
}

std::optional<Quantisation> read_quantisation(const fb::Tensor& tensor, const TensorType& type) {
  const fb::QuantizationParameters* stated = tensor.quantization();
  if (!stated || size_of(stated->scale()) == 0 || is_float(type.dtype)) return std::nullopt;
  Quantisation quant;
  quant.scales.assign(stated->scale()->begin(), stated->scale()->end());
  // Converters write a scale of 0 for none.
  if (quant.scales == std::vector<float>{0}) return std::nullopt;
  for (size_t i = 0; i < size_of(stated->zero_point()); ++i) {
    // The verifier does not promise that these are aligned.
    const auto zero_point = load<int64_t>(stated->zero_point()->Data() + i * sizeof(int64_t));
    if (zero_point < INT32_MIN || zero_point > INT32_MAX)
      bad_input("a zero point is {}", zero_point);
    quant.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  if (quant.zero_points.size() <= 1) {
    quant.zero_points.assign(quant.scales.size(),
                             quant.zero_points.empty() ? 0 : int32_t{quant.zero_points[0]});
  }
  // Old converters gave a bias the axis of its weights.
  if (quant.is_per_axis() && type.rank() > 1) quant.axis = stated->quantized_dimension();
  return quant;
}

}  // namespace

ops::WindowAxis with_padding(ops::WindowAxis axis, fb::Padding padding, int64_t input,
                             int64_t kernel) {
  int64_t total = 0;
  if (padding == fb::Padding::SAME) {
    const int64_t last_start = (ceil_div(input, axis.stride) - 1) * axis.stride;
    total = std::max<int64_t>(last_start + axis.reach(kernel) - input, 0);
  } else if (padding != fb::Padding::VALID) {
    bad_input("its padding mode is {}", static_cast<int>(padding));
  }
  axis.pad_before = total / 2;
  axis.pad_after = total - axis.pad_before;
  return axis;
}

fb::TensorType file_type(DType dtype) {
  return std::find_if(std::begin(kTypes), std::end(kTypes),
                      [&](const auto& pair) { return pair.second == dtype; })
      ->first;
}

std::vector<int64_t> numbers(const flatbuffers::Vector<int32_t>* list) {
  return list ? std::vector<int64_t>(list->begin(), list->end()) : std::vector<int64_t>();
}

std::string text(const flatbuffers::String* string) {
  return string ? string->str() : std::string();
}

Operand int32s(Shape shape, const std::vector<int64_t>& values) {
  return {kAbsent, Tensor::from_ints({DType::I32, std::move(shape)}, values)};
}

std::string Operator::name() const {
  if (code == Code::CUSTOM) return custom_name;
  const std::string known = fb::EnumNameBuiltinOperator(code);
  return known.empty() ? fmt::format("builtin operator {}", static_cast<int>(code)) : known;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const Code code : fb::EnumValuesBuiltinOperator())
    names.emplace_back(fb::EnumNameBuiltinOperator(code));
  return names;
}

FileReader::FileReader(ByteSpan bytes) : bytes_(bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kWidestScalar != 0) {
    aligned_.assign(bytes.begin(), bytes.end());
    bytes_ = aligned_;
  }
  if (bytes_.size() < 8 || !fb::ModelBufferHasIdentifier(bytes_.data())) {
    bad_input("not a TFLite model: {}",
              bytes_.empty() ? "the file is empty" : "it lacks the mark 'TFL3'");
  }
  flatbuffers::Verifier verifier(bytes_.data(),
                                 std::min<size_t>(bytes_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!fb::VerifyModelBuffer(verifier)) {
    bad_input("the TFLite model is truncated or damaged: its tables do not fit its {} bytes",
              bytes_.size());
  }
  model_ = fb::GetModel(bytes_.data());
  if (model_->version() != kSchemaVersion) {
    bad_input("its TFLite schema version is {}, expected {}", model_->version(), kSchemaVersion);
  }
  if (size_of(model_->subgraphs()) == 0) bad_input("the TFLite model has no subgraph");
}

void FileReader::charge(size_t bytes) const {
  charged_ += bytes;
  if (charged_ > 64 * bytes_.size() + (size_t{16} << 20)) {
    bad_input("its tables repeat far more data than its {} bytes hold", bytes_.size());
  }
}

const fb::SubGraph& FileReader::subgraph(int64_t index) const {
  return item(model_->subgraphs(), index, "subgraph");
}

const fb::Tensor& FileReader::tensor(const fb::SubGraph& subgraph, int64_t index) {
  return item(subgraph.tensors(), index, "tensor");
}

std::vector<int64_t> FileReader::indices(const flatbuffers::Vector<int32_t>* list) const {
  charge((size_of(list) + 1) * sizeof(Value));
  return numbers(list);
}

std::string FileReader::tensor_name(const fb::SubGraph& subgraph, int64_t index) const {
  std::string stated = text(tensor(subgraph, index).name());
  charge(stated.size());
  return stated.empty() ? fmt::format("tensor_{}", index) : stated;
}

void FileReader::for_each_operator(
    const fb::SubGraph& subgraph,
    const std::function<void(const fb::Operator&, const std::string&)>& visit) const {
  for (uint32_t i = 0; i < size_of(subgraph.operators()); ++i) {
    const fb::Operator& op = *subgraph.operators()->Get(i);
    std::string label;
    in_context([&] { return fmt::format("operator {}", i); },
               [&] {
                 label = printable(identify(op).name());
                 if (size_of(op.outputs()) > 0)
                   label += " " + quote(tensor_name(subgraph, op.outputs()->Get(0)));
               });
    in_context([&] { return label; }, [&] { visit(op, label); });
  }
}

ByteSpan FileReader::custom_options(const fb::Operator& op) const {
  const ByteSpan options =
      op.large_custom_options_offset() > 1
          ? range(op.large_custom_options_offset(), op.large_custom_options_size())
          : bytes_of(op.custom_options());
  charge(options.size());
  return options;
}

ByteSpan FileReader::range(uint64_t offset, uint64_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    bad_input("the file is truncated or damaged: {} bytes at {} lie past its end", size, offset);
  }
  return bytes_.subspan(offset, size);
}

ByteSpan FileReader::buffer(uint32_t index) const {
  if (index == 0) return {};
  const fb::Buffer& buffer = item(model_->buffers(), index, "buffer");
  // Large models keep their data behind the tables. An offset of 1 is a placeholder.
  return buffer.offset() > 1 ? range(buffer.offset(), buffer.size()) : bytes_of(buffer.data());
}

std::optional<ByteSpan> FileReader::metadata(std::string_view name) const {
  for (uint32_t i = 0; i < size_of(model_->metadata()); ++i) {
    const fb::Metadata& entry = *model_->metadata()->Get(i);
    if (entry.name() && entry.name()->string_view() == name) return buffer(entry.buffer());
  }
  return std::nullopt;
}

std::optional<std::string> FileReader::obstacle(const fb::Tensor& tensor) const {
  if (!dtype_of(tensor.type())) {
    const std::string name = fb::EnumNameTensorType(tensor.type());
    return "has element type " +
           (name.empty() ? std::to_string(static_cast<int>(tensor.type())) : name);
  }
  if (tensor.type() == fb::TensorType::INT4 &&
      (buffer(tensor.buffer()).empty() || tensor.sparsity() || tensor.is_variable()))
    return "has element type INT4, but is no dense constant";
  if (tensor.external_buffer() != 0) return "is stored in another file";
  if (tensor.quantization() && tensor.quantization()->details_type() != 0) {
    return "has blockwise or custom quantisation";
  }
  return std::nullopt;
}

TensorType FileReader::type(const fb::Tensor& tensor) const {
  if (const auto why = obstacle(tensor)) unsupported("a tensor {}", *why);
  TensorType type{*dtype_of(tensor.type()), numbers(tensor.shape())};
  type.quant = read_quantisation(tensor, type);
  verify(type);
  if (type.quant) charge(type.quant->scales.size() * sizeof(float));
  return type;
}

Operator FileReader::identify(const fb::Operator& op) const {
  const fb::OperatorCode& code = item(model_->operator_codes(), op.opcode_index(), "operator code");
  // Codes outgrew their first, one-byte field.
  Operator result{std::max(code.builtin_code(), static_cast<Code>(code.deprecated_builtin_code())),
                  code.version()};
  if (result.code == Code::CUSTOM) result.custom_name = text(code.custom_code());
  charge(result.custom_name.size());
  return result;
}

bool FileReader::has_plain_options(const fb::Operator& op) {
  constexpr int kLastKnown = 126;
  // The options of CONCAT_EMBEDDINGS, RESHAPE, SQUEEZE, VAR_HANDLE and BUCKETIZE hold lists.
  constexpr int kWithLists[] = {3, 17, 30, 111, 115};
  const int type = static_cast<int>(op.builtin_options_type());
  return op.builtin_options_2_type() == 0 && type <= kLastKnown &&
         std::count(std::begin(kWithLists), std::end(kWithLists), type) == 0;
}

// A table of scalars can move as it is, if its vtable moves along and its alignment stays.
void FileReader::copy_options(const fb::Operator& op, Operator& result) const {
  const auto* start = static_cast<const uint8_t*>(op.builtin_options());
  if (!start || op.builtin_options_type() == fb::BuiltinOptions::NONE) return;
  const uint64_t at = start - bytes_.data();
  const uint64_t vtable_at = at - load<int32_t>(range(at, 4).data());
  const ByteSpan sizes = range(vtable_at, 4);
  const ByteSpan vtable = range(vtable_at, load<uint16_t>(sizes.data()));
  const ByteSpan table = range(at, load<uint16_t>(sizes.data() + 2));
  bool fits = at % 4 == 0 && table.size() >= 4 && vtable.size() >= 4 && vtable.size() % 2 == 0;
  for (size_t field = 4; fits && field < vtable.size(); field += 2) {
    fits = load<uint16_t>(&vtable[field]) < table.size();
  }
  if (!fits) bad_input("its options are damaged");
  Bytes both(vtable.begin(), vtable.end());
  append_bytes(both, table);
  store(&both[vtable.size()], static_cast<int32_t>(vtable.size()));
  charge(both.size());
  result.options_type = op.builtin_options_type();
  result.options = [both, at, size = table.size()](flatbuffers::FlatBufferBuilder& builder) {
    // The builder counts from the end of the file, whose size is a multiple of every alignment.
    builder.PreAlign(size + at % kWidestScalar, kWidestScalar);
    builder.TrackMinAlign(kWidestScalar);
    const flatbuffers::Offset<void> offset(builder.GetSize() + static_cast<uint32_t>(size));
    builder.PushBytes(both.data(), both.size());
    return offset;
  };
}

Operator FileReader::copy(const fb::SubGraph& subgraph, const fb::Operator& op) const {
  Operator result = identify(op);
  for (const int64_t index : numbers(op.inputs()))
    result.inputs.push_back({static_cast<ValueId>(index)});
  for (const int64_t index : numbers(op.intermediates()))
    result.intermediates.push_back(type(tensor(subgraph, index)));
  append_bytes(result.custom_options, custom_options(op));
  append_bytes(result.mutating_inputs, bytes_of(op.mutating_variable_inputs()));
  charge(result.mutating_inputs.size() + result.intermediates.size() * sizeof(TensorType));
  // A second input overrides RESHAPE's options.
  if (result.code == Code::RESHAPE && result.inputs.size() == 2) return result;
  if (!has_plain_options(op)) unsupported("its options cannot be carried along");
  copy_options(op, result);
  return result;
}

// Buffer 0 stands for no data.
FileWriter::FileWriter() : subgraphs_(1) { buffers_.push_back(fb::CreateBuffer(builder_)); }

flatbuffers::Offset<flatbuffers::Vector<uint8_t>> FileWriter::add_aligned(ByteSpan contents) {
  if (contents.empty()) return {};
  constexpr size_t kRoomForTables = size_t{64} << 20;
  if (builder_.GetSize() + contents.size() > FLATBUFFERS_MAX_BUFFER_SIZE - kRoomForTables) {
    unsupported("the model is too large for a TFLite file, which ends at 2 GiB");
  }
  builder_.ForceVectorAlignment(contents.size(), 1, kBufferAlignment);
  return builder_.CreateVector(contents.data(), contents.size());
}

uint32_t FileWriter::add_buffer(ByteSpan contents) {
  buffers_.push_back(fb::CreateBuffer(builder_, add_aligned(contents)));
  return static_cast<uint32_t>(buffers_.size() - 1);
}

int32_t FileWriter::add_tensor(const Value& value, Holding holding) {
  const bool is_packed = holding == Holding::Nibbles;
  uint32_t buffer = 0;
  if (value.is_constant() && !value.data->empty()) {
    uint32_t& known = buffer_indices_[{value.data, is_packed}];
    if (known == 0) {
      known = is_packed ? add_buffer(packed_nibbles(value.constant().as<int8_t>()))
                        : add_buffer(*value.data);
    }
    buffer = known;
  }
  flatbuffers::Offset<fb::QuantizationParameters> quantisation;
  if (const auto& quant = value.type.quant) {
    const std::vector<int64_t> zero_points(quant->zero_points.begin(), quant->zero_points.end());
    quantisation = fb::CreateQuantizationParametersDirect(
        builder_, nullptr, nullptr, &quant->scales, &zero_points, 0, 0, quant->axis);
  }
  const auto shape =
      builder_.CreateVector(std::vector<int32_t>(value.type.shape.begin(), value.type.shape.end()));
  const auto name = builder_.CreateString(value.name);
  tensors_.push_back(fb::CreateTensor(
      builder_, shape, is_packed ? fb::TensorType::INT4 : file_type(value.type.dtype), buffer, name,
      quantisation, holding == Holding::State, 0, 0, /*has_rank=*/true));
  if (value.arena_offset > INT32_MAX)
    unsupported("tensor {} lies past TFLite's 2 GiB arena", quote(value.name));
  arena_offsets_[subgraph_].push_back(static_cast<int32_t>(value.arena_offset.value_or(-1)));
  return static_cast<int32_t>(tensors_.size() - 1);
}

int32_t FileWriter::add_resource(const std::string& name) {
  const std::vector<int32_t> scalar;
  tensors_.push_back(
      fb::CreateTensorDirect(builder_, &scalar, fb::TensorType::RESOURCE, 0, name.c_str()));
  arena_offsets_[subgraph_].push_back(-1);
  return static_cast<int32_t>(tensors_.size() - 1);
}

int32_t FileWriter::add_subgraph(const std::function<Ports()>& fill) {
  const int32_t index = subgraph_count();
  subgraphs_.emplace_back();
  arena_offsets_.emplace_back();
  const int32_t outer = std::exchange(subgraph_, index);
  auto outer_tensors = std::exchange(tensors_, {});
  auto outer_operators = std::exchange(operators_, {});
  const Ports ports = fill();
  subgraphs_[index] = fb::CreateSubGraphDirect(builder_, &tensors_, &ports.inputs, &ports.outputs,
                                               &operators_, fmt::format("part{}", index).c_str());
  tensors_ = std::move(outer_tensors);
  operators_ = std::move(outer_operators);
  subgraph_ = outer;
  return index;
}

void FileWriter::add_arena_plan() {
  std::vector<int32_t> words;
  for (const std::vector<int32_t>& offsets : arena_offsets_)
    words.insert(words.end(), offsets.begin(), offsets.end());
  if (std::ranges::count(words, -1) == std::ssize(words)) return;
  words.insert(words.begin(), {0, subgraph_count(), static_cast<int32_t>(words.size())});
  Bytes plan;
  for (const int32_t word : words) append(plan, word);
  add_metadata(kArenaPlan, plan);
}

void FileWriter::add_operator(const Operator& op, const std::vector<int32_t>& inputs,
                              const std::vector<int32_t>& outputs) {
  const auto [code, is_new] = code_indices_.try_emplace({op.code, op.version, op.custom_name},
                                                        static_cast<uint32_t>(codes_.size()));
  if (is_new) {
    flatbuffers::Offset<flatbuffers::String> name;
    if (op.code == Code::CUSTOM) name = builder_.CreateString(op.custom_name);
    const auto short_code =
        static_cast<int8_t>(std::min(op.code, Code::PLACEHOLDER_FOR_GREATER_OP_CODES));
    codes_.push_back(fb::CreateOperatorCode(builder_, short_code, name, op.version, op.code));
  }
  std::vector<int32_t> intermediates;
  for (const TensorType& type : op.intermediates)
    intermediates.push_back(add_tensor({"intermediate", type}));
  const auto input_list = builder_.CreateVector(inputs);
  const auto output_list = builder_.CreateVector(outputs);
  const auto options = op.options ? op.options(builder_) : 0;
  const auto custom_options = add_aligned(op.custom_options);
  const auto mutating = add_aligned(op.mutating_inputs);
  const auto intermediate_list = intermediates.empty() ? 0 : builder_.CreateVector(intermediates);
  operators_.push_back(fb::CreateOperator(builder_, code->second, input_list, output_list,
                                          op.options_type, options, custom_options, 0, mutating,
                                          intermediate_list));
}

void FileWriter::add_metadata(std::string_view name, ByteSpan contents) {
  metadata_.push_back(
      fb::CreateMetadataDirect(builder_, std::string(name).c_str(), add_buffer(contents)));
}

Bytes FileWriter::finish(const std::vector<int32_t>& inputs, const std::vector<int32_t>& outputs) {
  subgraphs_[0] =
      fb::CreateSubGraphDirect(builder_, &tensors_, &inputs, &outputs, &operators_, "main");
  fb::FinishModelBuffer(
      builder_, fb::CreateModelDirect(builder_, kSchemaVersion, &codes_, &subgraphs_, "Tensorglass",
                                      &buffers_, nullptr, &metadata_));
  return {builder_.GetBufferPointer(), builder_.GetBufferPointer() + builder_.GetSize()};
}

std::string to_payload(const Operator& op) {
  std::vector<int32_t> inputs;
  for (const Operand& input : op.inputs) inputs.push_back(input.value == kAbsent ? kAbsent : 0);
  FileWriter writer;
  writer.add_operator(op, inputs, {});
  return std::string(as_text(writer.finish({}, {})));
}

Operator from_payload(const std::string& payload) {
  const FileReader file(as_bytes(payload));
  return file.copy(file.subgraph(0), item(file.subgraph(0).operators(), 0, "operator"));
}

}  // namespace tg::tflite
