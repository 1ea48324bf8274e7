#pragma once

#include <map>

#include "base/error.hpp"
#include "graph/tensor.hpp"
#include "program_generated.h"

namespace tg::executorch {

inline constexpr std::string_view kEthosUBackend = "EthosUBackend";
/// The keys of the compile specs that only our files have. The runtime ignores them.
inline constexpr std::string_view kLayersSpec = "tensorglass.layers";
inline constexpr std::string_view kFastScratchSpec = "tensorglass.fast_scratch_bytes";

/// The runtime needs this of delegates' blobs, and its kernels may need it of tensors.
inline constexpr int64_t kDataAlignment = 16;

/// Follows the file identifier, within the flatbuffer, in a file that has segments.
struct ExtendedHeader {
  static constexpr size_t kOffset = 8;
  static constexpr std::array<char, 4> kMark = {'e', 'h', '0', '0'};

  std::array<char, 4> mark = kMark;
  uint32_t length = sizeof(ExtendedHeader);
  uint64_t program_bytes = 0;
  uint64_t segments_offset = 0;
  uint64_t segments_bytes = 0;
};

int8_t scalar_type_of(DType dtype);
/// Unsupported for a type that we lack.
DType dtype_of(int8_t scalar_type);

template <class T>
int64_t size_of(const flatbuffers::Vector<T>* list) {
  return list ? list->size() : 0;
}

/// Refuses, as bad input, an index outside the list. `what` names an item.
template <class T>
auto item_of(const flatbuffers::Vector<T>* list, int64_t index, std::string_view what) {
  if (index < 0 || index >= size_of(list))
    bad_input("it refers to {} {}, and has {}", what, index, size_of(list));
  // The verifier does not check that the items are aligned.
  if constexpr (std::is_arithmetic_v<T>) {
    return load<T>(list->Data() + index * sizeof(T));
  } else {
    return list->Get(index);
  }
}

inline std::string_view text_of(const flatbuffers::String* text) {
  return text ? std::string_view(text->c_str(), text->size()) : "";
}

inline ByteSpan bytes_of(const flatbuffers::Vector<uint8_t>* list) {
  return list ? ByteSpan(list->data(), list->size()) : ByteSpan();
}

/// A verified .pte file, whose contents must outlive this.
class File {
 public:
  explicit File(ByteSpan contents);

  /// Without a name it is "forward", or else the only one.
  const fb::Method& method(const std::string& name = "") const;
  /// The stored elements of a constant tensor, in the order in which they lie.
  ByteSpan constant(const fb::Tensor& tensor, int64_t bytes) const;
  ByteSpan blob(const fb::Delegate& delegate) const;
  /// Unsupported if that is in another file.
  ByteSpan named_data(std::string_view key) const;

 private:
  ByteSpan segment(int64_t index) const;

  const fb::Program* program_;
  ByteSpan segments_;
  std::map<std::string_view, int64_t> named_segments_;
};

/// What the runtime takes beside the delegates' scratch memory: the planned buffers, and an
/// estimate from above of its own structures.
int64_t method_bytes(const fb::Method& method);

}  // namespace tg::executorch
