#include "formats/executorch/file_writer.hpp"

#include <algorithm>
#include <numeric>

#include "base/math.hpp"

namespace tg::executorch {
namespace {

template <class T>
using Offsets = std::vector<flatbuffers::Offset<T>>;

void pad(Bytes& bytes) { bytes.resize(round_up(std::ssize(bytes), kDataAlignment)); }

std::vector<int32_t> indices_of(const std::vector<Slot>& slots) {
  std::vector<int32_t> indices;
  for (const Slot slot : slots) indices.push_back(slot.index);
  return indices;
}

}  // namespace

Slot FileWriter::add_entry(Entry entry) {
  scalar_type_of(entry.type.dtype);
  const Slot slot{static_cast<int32_t>(values_.size())};
  // The table is written once the memory is planned.
  values_.emplace_back();
  tensors_[slot.index] = std::move(entry);
  return slot;
}

Slot FileWriter::add_tensor(const TensorType& type, std::string name) {
  const auto now = std::ssize(instructions_);
  lifetimes_.push_back({type.bytes(), now, now});
  return add_entry({type, std::move(name), 0, lifetimes_.size() - 1});
}

Slot FileWriter::add_constant(Tensor tensor) {
  constants_.push_back(std::move(tensor));
  return add_entry({constants_.back().type, "", static_cast<uint32_t>(constants_.size())});
}

Slot FileWriter::add_view(Slot of, const Shape& shape) {
  const Entry& whole = tensors_.at(of.index);
  if (whole.type.shape == shape) return of;
  const Slot view = add_entry({whole.type.with_shape(shape), "", 0, whole.memory, true});
  add_call("executorch_prim::et_view.default", {add_value(of), add_value(shape), view.index});
  return view;
}

void FileWriter::touch(Slot slot, int64_t time_step) {
  const std::optional<size_t> memory = tensors_.at(slot.index).memory;
  if (!memory) return;
  Lifetime& lifetime = lifetimes_[*memory];
  lifetime.first = std::min(lifetime.first, time_step);
  lifetime.last = std::max(lifetime.last, time_step);
}

template <class T>
int32_t FileWriter::add_content(flatbuffers::Offset<T> content) {
  values_.push_back(fb::CreateValue(builder_, fb::ContentTraits<T>::enum_value, content.Union()));
  return static_cast<int32_t>(values_.size()) - 1;
}

int32_t FileWriter::add_value(const Argument& argument) {
  if (const auto* slot = std::get_if<Slot>(&argument)) {
    touch(*slot, std::ssize(instructions_));
    return slot->index;
  }
  if (const auto* number = std::get_if<int64_t>(&argument)) {
    if (!integers_.contains(*number))
      integers_[*number] = add_content(fb::CreateInt(builder_, *number));
    return integers_[*number];
  }
  if (const auto* real = std::get_if<double>(&argument))
    return add_content(fb::CreateDouble(builder_, *real));
  if (const auto* flag = std::get_if<bool>(&argument))
    return add_content(fb::CreateBool(builder_, *flag));
  if (const auto* text = std::get_if<std::string_view>(&argument))
    return add_content(fb::CreateStringDirect(builder_, std::string(*text).c_str()));
  if (const auto* numbers = std::get_if<Shape>(&argument)) {
    Shape indices;
    for (const int64_t number : *numbers) indices.push_back(add_value(number));
    return add_content(fb::CreateIntListDirect(builder_, &indices));
  }
  if (const auto* slots = std::get_if<std::vector<Slot>>(&argument)) {
    std::vector<int32_t> indices;
    for (const Slot slot : *slots) indices.push_back(add_value(slot));
    return add_content(fb::CreateTensorListDirect(builder_, &indices));
  }
  return add_content(fb::CreateNull(builder_));
}

void FileWriter::add_call(std::string_view kernel, const std::vector<int32_t>& arguments) {
  const auto callee = static_cast<int32_t>(std::ranges::find(kernels_, kernel) - kernels_.begin());
  if (callee == std::ssize(kernels_)) kernels_.emplace_back(kernel);
  const auto call = fb::CreateKernelCallDirect(builder_, callee, &arguments);
  instructions_.push_back(fb::CreateInstruction(builder_, fb::Action::KernelCall, call.Union()));
}

void FileWriter::add_kernel(std::string_view kernel, const std::vector<Argument>& arguments,
                            const std::vector<Slot>& results) {
  std::vector<int32_t> indices;
  for (const Argument& argument : arguments) indices.push_back(add_value(argument));
  for (const Slot result : results) indices.push_back(add_value(result));
  // Last comes what the kernel returns.
  indices.push_back(results.size() == 1 ? results[0].index : add_value(results));
  add_call(kernel, indices);
}

void FileWriter::add_delegate(Bytes blob, const std::map<std::string_view, std::string>& specs,
                              const std::vector<Slot>& operands) {
  Offsets<fb::CompileSpec> tables;
  for (const auto& [key, text] : specs) {
    const Bytes value(text.begin(), text.end());
    tables.push_back(fb::CreateCompileSpecDirect(builder_, std::string(key).c_str(), &value));
  }
  const auto callee = static_cast<int32_t>(blobs_.size());
  blobs_.push_back(std::move(blob));
  delegates_.push_back(fb::CreateDelegateDirect(builder_, kEthosUBackend.data(),
                                                fb::CreateBlobReference(builder_, true, callee + 1),
                                                &tables));
  for (const Slot slot : operands) add_value(slot);
  const std::vector<int32_t> arguments = indices_of(operands);
  const auto call = fb::CreateDelegateCallDirect(builder_, callee, &arguments);
  instructions_.push_back(fb::CreateInstruction(builder_, fb::Action::DelegateCall, call.Union()));
}

int64_t FileWriter::write_tensors() {
  const ArenaPlan plan = plan_arena(lifetimes_, {}, kDataAlignment);
  check_arena(lifetimes_, {}, plan, kDataAlignment);
  if (plan.bytes > INT32_MAX) unsupported("its tensors take over 2 GiB");
  for (const auto& [index, entry] : tensors_) {
    const std::vector<int32_t> sizes(entry.type.shape.begin(), entry.type.shape.end());
    Bytes order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    flatbuffers::Offset<fb::Place> place;
    if (is_planned({index}))
      place = fb::CreatePlace(builder_, 1, static_cast<uint32_t>(plan.offsets[*entry.memory]));
    flatbuffers::Offset<fb::TensorLabel> label;
    if (!entry.name.empty())
      label = fb::CreateTensorLabel(builder_, builder_.CreateString(entry.name));
    const auto tensor = fb::CreateTensorDirect(builder_, scalar_type_of(entry.type.dtype), 0,
                                               &sizes, &order, entry.contents, place, 0, label);
    values_[index] = fb::CreateValue(builder_, fb::Content::Tensor, tensor.Union());
  }
  return plan.bytes;
}

/// The first segment has the constants, and each further one a delegate's blob.
Bytes FileWriter::with_segments(flatbuffers::Offset<fb::Method> method) {
  Bytes data;
  std::vector<uint64_t> offsets{0};
  for (const Tensor& constant : constants_) {
    offsets.push_back(data.size());
    append_bytes(data, constant.bytes());
    pad(data);
  }
  Offsets<fb::Segment> segments{fb::CreateSegment(builder_, 0, data.size())};
  for (const Bytes& blob : blobs_) {
    segments.push_back(fb::CreateSegment(builder_, data.size(), blob.size()));
    append_bytes(data, blob);
  }
  const Offsets<fb::Method> methods{method};
  const Offsets<fb::Blob> none;
  fb::FinishProgramBuffer(
      builder_, fb::CreateProgramDirect(builder_, 0, &methods, &none, &none, &segments,
                                        fb::CreateSegmentPartsDirect(builder_, 0, &offsets)));
  // The header goes between the identifier and the tables, so only the root's offset changes.
  const ByteSpan tables(builder_.GetBufferPointer(), builder_.GetSize());
  ExtendedHeader header{.program_bytes = tables.size() + sizeof header,
                        .segments_bytes = data.size()};
  header.segments_offset = round_up(static_cast<int64_t>(header.program_bytes), kDataAlignment);
  Bytes file(tables.begin(), tables.begin() + ExtendedHeader::kOffset);
  store<uint32_t>(file.data(), load<uint32_t>(file.data()) + sizeof header);
  append(file, header);
  append_bytes(file, tables.subspan(ExtendedHeader::kOffset));
  pad(file);
  append_bytes(file, data);
  return file;
}

Bytes FileWriter::finish(const std::vector<Slot>& inputs, const std::vector<Slot>& outputs) {
  for (const Slot slot : inputs) touch(slot, 0);
  for (const Slot slot : outputs) touch(slot, std::ssize(instructions_));
  const Shape buffer_sizes{0, write_tensors()};
  Offsets<fb::Operator> operators;
  for (const std::string& kernel : kernels_) {
    const size_t dot = kernel.find('.');
    operators.push_back(fb::CreateOperatorDirect(builder_, kernel.substr(0, dot).c_str(),
                                                 kernel.substr(dot + 1).c_str()));
  }
  const std::vector<int32_t> none;
  const Offsets<fb::Chain> chains{fb::CreateChainDirect(builder_, &none, &none, &instructions_)};
  const std::vector<int32_t> input_indices = indices_of(inputs);
  const std::vector<int32_t> output_indices = indices_of(outputs);
  return with_segments(fb::CreateMethodDirect(
      builder_, "forward", fb::CreateNestingDirect(builder_, "", ""), &values_, &input_indices,
      &output_indices, &chains, &operators, &delegates_, &buffer_sizes));
}

}  // namespace tg::executorch
