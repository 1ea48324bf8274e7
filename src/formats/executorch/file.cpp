#include "formats/executorch/file.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/executorch/writer.hpp"

namespace tg::executorch {
namespace {

constexpr std::pair<int8_t, DType> kScalarTypes[] = {
    {0, DType::U8},  {1, DType::I8},  {2, DType::I16}, {3, DType::I32},   {4, DType::I64},
    {5, DType::F16}, {6, DType::F32}, {7, DType::F64}, {11, DType::Bool}, {27, DType::U16}};

ByteSpan part_of(ByteSpan whole, uint64_t offset, uint64_t bytes, std::string_view what) {
  if (offset > whole.size() || bytes > whole.size() - offset)
    bad_input("the .pte file is truncated or damaged: {} lies outside it", what);
  return whole.subspan(offset, bytes);
}

}  // namespace

int8_t scalar_type_of(DType dtype) {
  const auto* found = std::ranges::find(kScalarTypes, dtype, &std::pair<int8_t, DType>::second);
  if (found == std::end(kScalarTypes)) unsupported("ExecuTorch has no {}", dtype_name(dtype));
  return found->first;
}

DType dtype_of(int8_t scalar_type) {
  const auto* found =
      std::ranges::find(kScalarTypes, scalar_type, &std::pair<int8_t, DType>::first);
  if (found == std::end(kScalarTypes))
    unsupported("it has an element type that we lack, such as bfloat16 or an 8-bit float");
  return found->second;
}

File::File(ByteSpan contents) {
  flatbuffers::Verifier verifier(
      contents.data(), std::min<size_t>(contents.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (contents.size() < ExtendedHeader::kOffset + sizeof(ExtendedHeader) ||
      !fb::VerifyProgramBuffer(verifier)) {
    bad_input("the .pte file is truncated or damaged: its tables do not fit its {} bytes",
              contents.size());
  }
  program_ = fb::GetProgram(contents.data());
  const auto header = load<ExtendedHeader>(&contents[ExtendedHeader::kOffset]);
  if (header.mark == ExtendedHeader::kMark && header.segments_offset > 0)
    segments_ = contents.subspan(std::min<uint64_t>(header.segments_offset, contents.size()));
  for (int64_t i = 0; i < size_of(program_->named_segments()); ++i) {
    const fb::NamedSegment& named = *program_->named_segments()->Get(i);
    // The runtime takes only keys of 64 digits, and longer ones would be slow to compare.
    named_segments_.emplace(text_of(named.key()).substr(0, 64), named.segment());
  }
}

const fb::Method& File::method(const std::string& name) const {
  constexpr int64_t kMostNamed = 8;
  const int64_t count = size_of(program_->methods());
  std::vector<std::string> known;
  for (int64_t i = 0; i < count; ++i) {
    const fb::Method& one = *program_->methods()->Get(i);
    if (name.empty() ? count == 1 || text_of(one.name()) == "forward" : text_of(one.name()) == name)
      return one;
    if (i < kMostNamed) known.push_back(quote(text_of(one.name())));
  }
  if (count == 0) bad_input("the .pte file has no method");
  bad_input("it has no method {}; --signature chooses among {}",
            quote(name.empty() ? "forward" : name), join(known, ", "));
}

ByteSpan File::segment(int64_t index) const {
  const fb::Segment& found = *item_of(program_->segments(), index, "segment");
  return part_of(segments_, found.offset(), found.size(), "a segment");
}

ByteSpan File::constant(const fb::Tensor& tensor, int64_t bytes) const {
  const fb::SegmentParts* parts = program_->constants();
  if (!parts || size_of(parts->offsets()) == 0) {
    const fb::Blob& own = *item_of(program_->inline_constants(), tensor.contents(), "constant");
    return part_of(bytes_of(own.data()), 0, bytes, "a constant");
  }
  const uint64_t offset = item_of(parts->offsets(), tensor.contents(), "constant");
  return part_of(segment(parts->segment()), offset, bytes, "a constant");
}

ByteSpan File::blob(const fb::Delegate& delegate) const {
  const fb::BlobReference* reference = delegate.blob();
  if (!reference) bad_input("its delegate has no program");
  if (reference->is_segment()) return segment(reference->index());
  return bytes_of(item_of(program_->blobs(), reference->index(), "blob")->data());
}

ByteSpan File::named_data(std::string_view key) const {
  const auto found = named_segments_.find(key);
  if (found == named_segments_.end())
    unsupported("its commands or weights are in a .ptd file; export it as one file");
  return segment(found->second);
}

int64_t method_bytes(const fb::Method& method) {
  // These cover a 64-bit build of the runtime, and so also a Cortex-M's.
  constexpr int64_t kForMethod = 512;
  constexpr int64_t kForValue = 32;
  constexpr int64_t kForTensor = 64;
  constexpr int64_t kForAxis = 12;
  constexpr int64_t kForList = 48;
  constexpr int64_t kForReference = 16;
  constexpr int64_t kForInstruction = 32;
  constexpr int64_t kForDelegate = 128;
  constexpr int64_t kForSpec = 32;
  int64_t bytes = kForMethod + kLookUpBytes;
  for (int64_t i = 1; i < size_of(method.buffer_sizes()); ++i) {
    const int64_t size = item_of(method.buffer_sizes(), i, "buffer");
    if (size < 0 || size > kMaxTensorBytes) bad_input("it plans a buffer of {} bytes", size);
    bytes += round_up(size, kDataAlignment);
  }
  for (int64_t i = 0; i < size_of(method.values()); ++i) {
    const fb::Value& value = *method.values()->Get(i);
    bytes += kForValue;
    if (const auto* tensor = value.content_as_Tensor())
      bytes += kForTensor + kForAxis * size_of(tensor->sizes());
    if (const auto* list = value.content_as_IntList())
      bytes += kForList + kForReference * size_of(list->indices());
    if (const auto* list = value.content_as_TensorList())
      bytes += kForList + kForReference * size_of(list->indices());
  }
  for (int64_t i = 0; i < size_of(method.delegates()); ++i)
    bytes += kForDelegate + kForSpec * size_of(method.delegates()->Get(i)->specs());
  const auto* instructions = item_of(method.chains(), 0, "chain")->instructions();
  for (int64_t i = 0; i < size_of(instructions); ++i) {
    const auto* kernel = instructions->Get(i)->action_as_KernelCall();
    const auto* call = instructions->Get(i)->action_as_DelegateCall();
    const auto* arguments = kernel ? kernel->arguments() : call ? call->arguments() : nullptr;
    bytes += kForInstruction + static_cast<int64_t>(sizeof(uint64_t)) * size_of(arguments);
  }
  return round_up(bytes, kDataAlignment);
}

}  // namespace tg::executorch
