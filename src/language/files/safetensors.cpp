#include "language/files/safetensors.hpp"

#include "language/files/folder.hpp"
#include "language/json.hpp"

namespace tg::language {
namespace {

std::optional<StoredFloats> floats_of(const Json& entry, ByteSpan bytes) {
  static const std::map<std::string, DType> kTypes = {
      {"F32", DType::F32}, {"F16", DType::F16}, {"BF16", DType::BF16}};
  const auto dtype = kTypes.find(entry.at("dtype"));
  if (dtype == kTypes.end()) return std::nullopt;
  TensorType type{dtype->second};
  for (const Json& extent : entry.at("shape"))
    type.shape.push_back(integer_of(extent, "extent", 0, kMaxTensorBytes));
  verify(type);
  if (type.bytes() != std::ssize(bytes))
    bad_input("it is {}, but has {} bytes", describe(type), bytes.size());
  return {{type.dtype, type.shape, bytes}};
}

}  // namespace

std::map<std::string, std::optional<StoredFloats>> read_safetensors(ByteSpan contents) {
  refuse_lfs_pointer(contents);
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  if (contents.size() < kLengthBytes ||
      load<uint64_t>(contents.data()) > contents.size() - kLengthBytes)
    bad_input("is cut short, or is no safetensors file");
  const ByteSpan header = contents.subspan(kLengthBytes, load<uint64_t>(contents.data()));
  const ByteSpan data = contents.subspan(kLengthBytes + header.size());
  return read_json(header, "a safetensors file", [&](const Json& entries) {
    std::map<std::string, std::optional<StoredFloats>> tensors;
    int64_t total = 0;
    for (const auto& [name, entry] : entries.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      const int64_t first = integer_of(entry.at("data_offsets").at(0), "offset", 0, INT64_MAX);
      const int64_t end = integer_of(entry.at("data_offsets").at(1), "offset", first, INT64_MAX);
      if (end > std::ssize(data))
        bad_input("is cut short: tensor {} lies past its end", quote(name));
      // Tensors that share bytes would let a small file ask for much memory.
      if ((total += end - first) > std::ssize(data)) bad_input("its tensors overlap");
      tensors[name] = in_context(
          [&name = name] { return "tensor " + quote(name); },
          [&, &entry = entry] { return floats_of(entry, data.subspan(first, end - first)); });
    }
    return tensors;
  });
}

}  // namespace tg::language
