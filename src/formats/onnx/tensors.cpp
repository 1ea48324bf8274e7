#include "formats/onnx/tensors.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>

#include <fmt/format.h>
#include "base/input_files.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/onnx/wire.hpp"

namespace tg::onnx {
namespace {

namespace fs = std::filesystem;

/// A TensorProto has its values in `raw` or in the list that suits its element type.
struct TensorFields {
  Shape shape;
  int64_t element_type = 0;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
  std::string_view raw;
  std::vector<float> reals;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
};

TensorFields parse_tensor(std::string_view message) {
  enum : uint8_t { kDims = 1, kType, kFloats = 4, kInt32s, kInt64s = 7 };
  enum : uint8_t { kRaw = 9, kDoubles, kUint64s, kExternal = 13, kLocation };
  TensorFields tensor;
  Fields fields(message);
  fields.each([&](uint32_t field) {
    if (field == kDims) fields.add_integers(tensor.shape);
    if (field == kType) tensor.element_type = fields.integer();
    if (field == kFloats) fields.add_reals(tensor.reals);
    if (field == kDoubles) fields.add_doubles(tensor.doubles);
    if (field == kRaw) tensor.raw = fields.bytes();
    if (field == kExternal) {
      const std::string_view entry = fields.bytes();
      tensor.external[find_field(entry, 1).value_or("")] = find_field(entry, 2).value_or("");
    }
    if (field == kLocation) tensor.is_external = fields.integer() != 0;
    if (field == kInt32s || field == kInt64s || field == kUint64s) {
      fields.add_integers(tensor.integers);
    }
  });
  return tensor;
}

/// The bytes that `raw` would hold for a list of values that are stored as `dtype`.
Bytes listed_bytes(const TensorFields& fields, DType dtype) {
  Bytes bytes;
  if (dtype == DType::F32) {
    for (const float value : fields.reals) append(bytes, value);
  } else if (dtype == DType::F64) {
    for (const double value : fields.doubles) append(bytes, value);
  } else {
    const DType bits = dtype == DType::F16 ? DType::U16 : dtype;
    bytes = *Tensor::from_ints({bits, {std::ssize(fields.integers)}}, fields.integers).storage;
  }
  return bytes;
}

Tensor widen_bfloat16(const TensorType& type, ByteSpan bytes) {
  Tensor tensor = Tensor::zeros(type);
  for (size_t at = 0; at < bytes.size(); at += 2) {
    store(tensor.storage->data() + 2 * at + 2, load<uint16_t>(&bytes[at]));
  }
  return tensor;
}

/// The first element of each byte is in its lowest bits.
Tensor unpack(const TensorType& type, ByteSpan bytes, int bits) {
  Tensor tensor = Tensor::zeros(type);
  const int sign = is_signed(type.dtype) ? 1 << (bits - 1) : 0;
  for (size_t i = 0; i < tensor.storage->size(); ++i) {
    const int field = (bytes[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
    (*tensor.storage)[i] = static_cast<uint8_t>((field ^ sign) - sign);
  }
  return tensor;
}

int64_t external_number(const std::map<std::string_view, std::string_view>& keys,
                        std::string_view key, int64_t fallback) {
  if (!keys.contains(key)) return fallback;
  const std::string_view text = keys.at(key);
  int64_t number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0) {
    bad_input("its external data has the {} {}", key, quote(text));
  }
  return number;
}

/// The real path of `location`, which must be a regular file within the model's folder. If the
/// model is a link, as in Hugging Face's cache, that may also lie right beside the model's real
/// file.
fs::path confined_path(const std::string& model_path, std::string_view location) {
  const fs::path relative(location);
  if (location.empty() || location.find('\0') != std::string_view::npos || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    bad_input("its external data {} is not a plain path within the model's folder",
              quote(location));
  }
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  const fs::path file = error ? fs::path() : fs::canonical(folder / relative, error);
  if (error) {
    bad_input("its external data {} cannot be opened ({}); keep that file beside the model",
              quote(location), error.message());
  }
  if (std::ranges::mismatch(folder, file).in1 != folder.end() &&
      file.parent_path() != fs::canonical(model_path, error).parent_path()) {
    bad_input("its external data {} is a link out of the model's folder; copy the file there",
              quote(location));
  }
  if (!fs::is_regular_file(file, error))
    bad_input("its external data {} is no regular file", quote(location));
  return file;
}

/// A copy of a part of `file`, which may be null. A large one is made when it is first read, and
/// in pieces, so that the file's pages are not held beside it.
std::shared_ptr<TensorBytes> copy_of(ByteSpan part, const std::shared_ptr<const MappedFile>& file) {
  if (!file || part.size() < TensorBytes::kLeastDeferred)
    return std::make_shared<TensorBytes>(part.begin(), part.end());
  const std::string recipe =
      fmt::format("file {} {} {}", file->serial(), part.data() - file->bytes().data(), part.size());
  return TensorBytes::deferred(recipe, part.size(), [part, file] {
    constexpr size_t kPiece = 4 << 20;
    Bytes bytes;
    bytes.reserve(part.size());
    while (bytes.size() < part.size()) {
      append_bytes(bytes, part.subspan(bytes.size(), std::min(kPiece, part.size() - bytes.size())));
      file->evict();
    }
    return bytes;
  });
}

/// A file of external data. It is read in parts, unless this thread's InputFiles keep it.
class ExternalFile {
 public:
  ExternalFile(const std::string& model_path, std::string_view location) : location_(location) {
    // The links that lead to a kept file may since have changed.
    const std::string name = model_path + '\0' + std::string(location);
    if (inputs_ && (kept_ = inputs_->find(name))) return;
    path_ = confined_path(model_path, location);
    if (inputs_ && inputs_->keeps()) {
      kept_ = inputs_->keep(name, path_, INT64_MAX);
      return;
    }
    if (inputs_) inputs_->watch(path_);
    stream_.open(path_, std::ios::binary | std::ios::ate);
    if (!stream_) refuse();
  }

  /// A key that is equal for all locations of one file.
  std::string identity() const { return kept_ ? fmt::to_string(fmt::ptr(kept_.get())) : path_; }
  int64_t size() { return kept_ ? std::ssize(kept_->bytes()) : int64_t{stream_.tellg()}; }

  /// The part must lie within size().
  std::shared_ptr<TensorBytes> read(int64_t offset, int64_t count) {
    if (kept_) return copy_of(kept_->bytes().subspan(offset, count), kept_);
    Bytes bytes(count);
    if (!stream_.seekg(offset).read(reinterpret_cast<char*>(bytes.data()), count)) refuse();
    if (inputs_) inputs_->watch(path_);
    return std::make_shared<TensorBytes>(std::move(bytes));
  }

 private:
  [[noreturn]] void refuse() const {
    bad_input("its external data {} cannot be read", quote(location_));
  }

  InputFiles* inputs_ = InputFiles::current();
  std::string_view location_;
  std::string path_;
  std::shared_ptr<const MappedFile> kept_;
  std::ifstream stream_;
};

}  // namespace

std::shared_ptr<TensorBytes> TensorDecoder::read_external(
    const std::map<std::string_view, std::string_view>& keys, int64_t size) {
  const InputFiles* inputs = InputFiles::current();
  if (model_path_.empty() || (inputs && inputs->is_lent(model_path_)))
    bad_input("it has external data, but the model came from no file");
  const std::string_view location = keys.contains("location") ? keys.at("location") : "";
  ExternalFile file(model_path_, location);
  const auto [known, is_new] = file_sizes_.try_emplace(file.identity(), file.size());
  if (is_new) external_bytes_ += known->second;
  const int64_t offset = external_number(keys, "offset", 0);
  const int64_t length = external_number(keys, "length", size);
  if (length != size && length != 0)
    bad_input("it takes {} bytes, but its external data has {}", size, length);
  if (offset > known->second - size) {
    bad_input(
        "its external data {} is truncated: it has {} bytes, and {} are needed from offset {}",
        quote(location), known->second, size, offset);
  }
  return file.read(offset, size);
}

DecodedTensor TensorDecoder::decode(std::string_view message) {
  const TensorFields fields = parse_tensor(message);
  const TensorType type{dtype_of(fields.element_type), fields.shape};
  verify(type);
  const int bits = narrow_bits(fields.element_type);
  const bool is_bfloat16 = fields.element_type == kBfloat16;
  const int64_t size =
      bits ? ceil_div(type.elements() * bits, 8) : type.bytes() / (is_bfloat16 ? 2 : 1);
  const ByteSpan raw = as_bytes(fields.raw);
  const std::shared_ptr<TensorBytes> bytes =
      fields.is_external ? read_external(fields.external, size)
      : raw.empty()      ? std::make_shared<TensorBytes>(
                          listed_bytes(fields, is_bfloat16 ? DType::U16 : type.dtype))
                    : copy_of(raw, file_);
  if (std::ssize(*bytes) != size)
    bad_input("a {} tensor holds {} bytes", describe(type), bytes->size());
  if (bits) return {unpack(type, *bytes, bits), bits};
  if (is_bfloat16) return {widen_bfloat16(type, *bytes)};
  return {type.dtype == DType::Bool ? Tensor::from_bytes(type, *bytes) : Tensor{type, bytes}};
}

int narrow_bits(int64_t element_type) {
  if (element_type == kUint4 || element_type == kInt4) return 4;
  return element_type == kUint2 || element_type == kInt2 ? 2 : 0;
}

DType dtype_of(int64_t element_type) {
  // By TensorProto.DataType, with NumPy's names for what stands for them.
  static constexpr std::string_view kNames[] = {
      "undefined", "float32",    "uint8",   "int8",    "uint16",  "int16",  "int32",
      "int64",     "string",     "bool",    "float16", "float64", "uint32", "uint64",
      "complex64", "complex128", "float32", "float8",  "float8",  "float8", "float8",
      "uint8",     "int8",       "float4",  "float8",  "uint8",   "int8"};
  if (element_type <= 0) bad_input("a tensor has no element type");
  if (element_type >= std::ssize(kNames)) unsupported("element type {} is unknown", element_type);
  if (const std::optional<DType> dtype = dtype_from_name(kNames[element_type])) return *dtype;
  unsupported("{} tensors are not supported", kNames[element_type]);
}

}  // namespace tg::onnx
