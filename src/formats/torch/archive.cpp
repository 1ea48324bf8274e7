#include "formats/torch/archive.hpp"

#include "base/error.hpp"
#include "base/half.hpp"
#include "base/text.hpp"
#include "graph/ops/elements.hpp"

namespace tg::torch {
namespace {

constexpr int64_t kSchemaMajor = 8;
constexpr int64_t kBfloat16Code = 13;
/// PyTorch does not compress, but people pack the files again. Tied weights are unpacked for each
/// of their names.
constexpr uint64_t kSpareUnpackedBytes = uint64_t{64} << 20;
constexpr uint64_t kUnpackedPerFileByte = 16;
/// The parsed form takes some twenty times as much.
constexpr uint64_t kMostJsonBytes = uint64_t{128} << 20;

[[noreturn]] void refuse_pickles() {
  unsupported(
      "it holds its weights as pickles, which can run code and are never read. Export and save it "
      "again with a current PyTorch, and with plain tensors as weights");
}

Shape fixed_ints(const Json& list) {
  Shape numbers;
  for (const Json& number : list) numbers.push_back(number.at("as_int"));
  return numbers;
}

/// Gives the elements of a view of `storage` in row-major order. They have `width` bytes each.
Bytes dense_elements(Bytes storage, const TensorType& type, const Json& meta, int64_t width) {
  const Shape strides = fixed_ints(meta.at("strides"));
  const int64_t start = meta.at("storage_offset").at("as_int");
  const int64_t count = std::ssize(storage) / width;
  if (type.elements() == 0) return {};
  bool fits = strides.size() == type.shape.size() && start >= 0 && start < count;
  int64_t last = start;
  for (size_t axis = 0; fits && axis < strides.size(); ++axis) {
    fits = type.shape[axis] == 1 || (strides[axis] >= 0 && strides[axis] <= count);
    if (fits && type.shape[axis] > 1)
      fits = (last += (type.shape[axis] - 1) * strides[axis]) < count;
  }
  if (!fits) bad_input("{} does not lie within its {} bytes", describe(type), storage.size());
  if (count == type.elements() && strides == strides_of(type.shape)) {
    storage.resize(count * width);
    return storage;
  }
  if (type.elements() > count + (int64_t{1} << 20))
    unsupported("it repeats {} elements to {}; make it contiguous", count, describe(type));
  ops::AxisOffsets offsets{{start}};
  for (size_t axis = 0; axis < strides.size(); ++axis)
    offsets.push_back(
        ops::progression(type.shape[axis], 0, type.shape[axis] > 1 ? strides[axis] : 0));
  Bytes dense(type.elements() * width);
  ops::take(storage.data(), static_cast<int>(width), offsets, dense);
  return dense;
}

}  // namespace

DType dtype_of(const Json& scalar_type) {
  static const std::map<int64_t, DType> kTypes = {{1, DType::U8},    {2, DType::I8},
                                                  {3, DType::I16},   {4, DType::I32},
                                                  {5, DType::I64},   {6, DType::F16},
                                                  {7, DType::F32},   {8, DType::F64},
                                                  {12, DType::Bool}, {kBfloat16Code, DType::F32},
                                                  {28, DType::U16}};
  const auto found = kTypes.find(scalar_type.get<int64_t>());
  if (found == kTypes.end())
    unsupported("it has an element type that we lack, such as a complex or an 8-bit float one");
  return found->second;
}

std::string inner_path(const ZipReader::Entry& entry) {
  return entry.name.substr(entry.name.find('/') + 1);
}

Archive::Archive(ByteSpan contents)
    : zip_(contents, ".pt2"), room_(kSpareUnpackedBytes + kUnpackedPerFileByte * contents.size()) {
  std::vector<std::string> models;
  for (const ZipReader::Entry& entry : zip_.entries()) {
    if (entry.name.starts_with("__MACOSX/")) continue;
    const std::string path = inner_path(entry);
    entries_[path] = &entry;
    if (path == "serialized_exported_program.json") refuse_pickles();
    if (path.starts_with("models/") && path.ends_with(".json"))
      models.push_back(path.substr(7, path.size() - 12));
  }
  if (models.empty()) {
    bad_input("holds no exported program{}. Write it with torch.export.save",
              entries_.contains("data.pkl") ? ", but a pickle from torch.save or torch.jit" : "");
  }
  if (models.size() > 1) unsupported("it holds {} programs; save one by itself", models.size());
  if (entries_.contains("byteorder") && as_text(unpack("byteorder")) != "little")
    unsupported("it was written on a big-endian machine");
  program_ = parse(fmt::format("models/{}.json", models[0]));
  if (const int64_t major = program_.at("schema_version").at("major"); major != kSchemaMajor)
    unsupported("it has version {} of PyTorch's schema, and we read {}", major, kSchemaMajor);
  for (const char* kind : {"weights", "constants"}) {
    const std::string folder = fmt::format("data/{}/", kind);
    const std::string path = fmt::format("{}{}_{}_config.json", folder, models[0], kind);
    if (entries_.contains(path)) {
      configs_[folder] = std::move(parse(path).at("config"));
    } else if (entries_.contains(folder + models[0] + ".pt")) {
      refuse_pickles();
    }
  }
}

Bytes Archive::unpack(const std::string& path) {
  const auto found = entries_.find(path);
  if (found == entries_.end()) bad_input("it lacks {}", quote(path));
  const ZipReader::Entry& entry = *found->second;
  if (entry.bytes > std::min<uint64_t>(room_, kMaxTensorBytes)) {
    bad_input("it unpacks to more than the limit of {} plus {} times its size",
              size_text(kSpareUnpackedBytes), kUnpackedPerFileByte);
  }
  room_ -= entry.bytes;
  return in_context([&] { return quote(path); }, [&] { return zip_.unpack(entry); });
}

Json Archive::parse(const std::string& path) {
  if (entries_.at(path)->bytes > kMostJsonBytes)
    bad_input("{} is past the limit of {}", quote(path), size_text(kMostJsonBytes));
  return Json::parse(unpack(path));
}

Tensor Archive::tensor(const std::string& name) {
  for (const auto& [folder, config] : configs_) {
    if (!config.contains(name)) continue;
    const Json& entry = config.at(name);
    if (entry.at("use_pickle").get<bool>()) refuse_pickles();
    const Json& meta = entry.at("tensor_meta");
    const TensorType type{dtype_of(meta.at("dtype")), fixed_ints(meta.at("sizes"))};
    verify(type);
    const bool widens = meta.at("dtype") == kBfloat16Code;
    Bytes stored = dense_elements(unpack(folder + entry.at("path_name").get<std::string>()), type,
                                  meta, widens ? 2 : byte_width(type.dtype));
    if (!widens) return Tensor::from_bytes(type, std::move(stored));
    const Tensor wide = Tensor::zeros(type);
    for (int64_t i = 0; i < type.elements(); ++i)
      wide.as<float>()[i] = bfloat_to_float(load<uint16_t>(&stored[2 * i]));
    return wide;
  }
  bad_input("it is not in the file");
}

}  // namespace tg::torch
