#include "data/samples/npy.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kDataAlignment = 64;

/// NumPy's type code without the byte order, such as "f4".
std::string type_code(DType type) {
  const char kind = type == DType::Bool ? 'b' : is_float(type) ? 'f' : is_signed(type) ? 'i' : 'u';
  return fmt::format("{}{}", kind, byte_width(type));
}

DType dtype_of(std::string_view code) {
  for (int index = 0; index <= static_cast<int>(DType::Bool); ++index) {
    if (type_code(static_cast<DType>(index)) == code) return static_cast<DType>(index);
  }
  const char* what = code.starts_with('O')                            ? "pickled Python objects"
                     : code.starts_with('U') || code.starts_with('S') ? "strings"
                     : code.starts_with('c')                          ? "complex numbers"
                                                                      : "no plain numbers";
  bad_input("the array holds {} (dtype {}); save one numeric array, as in x.astype('float32')",
            what, quote(code));
}

/// The Python dictionary at the head of a file.
class Header {
 public:
  explicit Header(std::string_view text) : text_(text) {}

  std::string_view descriptor() const {
    const std::string_view value = after_key("descr");
    if (value.starts_with('[')) {
      bad_input("the array holds records with named fields; save each field as its own array");
    }
    const size_t end = value.find(value[0], 1);
    if ((value[0] != '\'' && value[0] != '"') || end == value.npos || end < 2) damaged("descr");
    return value.substr(1, end - 1);
  }

  bool is_fortran_order() const {
    const std::string_view value = after_key("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) damaged("fortran_order");
    return value.starts_with("True");
  }

  Shape shape() const {
    std::string_view value = after_key("shape");
    if (!value.starts_with('(')) damaged("shape");
    value.remove_prefix(1);
    Shape shape;
    while (true) {
      // Python 2 wrote long integers with an L.
      value.remove_prefix(std::min(value.find_first_not_of(" ,L"), value.size()));
      if (value.starts_with(')')) return shape;
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), extent);
      if (error != std::errc()) damaged("shape");
      if (shape.size() == kMaxRank) bad_input("the array has more than {} axes", kMaxRank);
      shape.push_back(extent);
      value.remove_prefix(end - value.data());
    }
  }

 private:
  [[noreturn]] static void damaged(std::string_view key) {
    bad_input("the .npy header is damaged: it has no valid '{}'", key);
  }

  /// Never empty.
  std::string_view after_key(std::string_view key) const {
    const size_t colon = text_.find(':', text_.find(key));
    const size_t start = colon == text_.npos ? colon : text_.find_first_not_of(' ', colon + 1);
    if (start == text_.npos) damaged(key);
    return text_.substr(start);
  }

  std::string_view text_;
};

Bytes to_row_major(const Bytes& column_major, const TensorType& type) {
  const Shape strides = strides_of(type.shape);
  const size_t width = byte_width(type.dtype);
  Bytes result(column_major.size());
  Shape index(type.rank());
  int64_t to = 0;
  for (size_t from = 0; from < column_major.size(); from += width) {
    std::memcpy(&result[to * width], &column_major[from], width);
    for (int axis = 0; axis < type.rank(); ++axis) {
      to += strides[axis];
      if (++index[axis] < type.shape[axis]) break;
      to -= strides[axis] * index[axis];
      index[axis] = 0;
    }
  }
  return result;
}

}  // namespace

bool is_npy(ByteSpan contents) { return as_text(contents).starts_with(kMagic); }

Tensor parse_npy(Bytes contents) {
  if (!is_npy(contents)) bad_input("is not in NumPy's .npy format");
  constexpr size_t kLengthAt = kMagic.size() + 2;
  if (contents.size() < kLengthAt + 4) bad_input("is truncated within its header");
  const int version = contents[kMagic.size()];
  if (version < 1 || version > 3) bad_input("has .npy version {}; we read 1 to 3", version);
  const size_t start = kLengthAt + (version == 1 ? 2 : 4);
  const size_t length =
      version == 1 ? load<uint16_t>(&contents[kLengthAt]) : load<uint32_t>(&contents[kLengthAt]);
  if (length > contents.size() - start) bad_input("is truncated within its header");

  const Header header(as_text(contents).substr(start, length));
  std::string_view code = header.descriptor();
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const TensorType type{dtype_of(code), header.shape()};
  const bool column_major = header.is_fortran_order();
  verify(type);

  contents.erase(contents.begin(), contents.begin() + static_cast<ptrdiff_t>(start + length));
  if (std::ssize(contents) < type.bytes()) {
    bad_input("is truncated: {} takes {} bytes, but {} are there", describe(type), type.bytes(),
              contents.size());
  }
  if (std::ssize(contents) > type.bytes()) {
    bad_input("has {} more bytes after its {} array; use numpy.savez for several arrays",
              std::ssize(contents) - type.bytes(), describe(type));
  }
  if (big_endian) {
    const int width = byte_width(type.dtype);
    for (auto at = contents.begin(); at != contents.end(); at += width)
      std::reverse(at, at + width);
  }
  if (column_major) contents = to_row_major(contents, type);
  return Tensor::from_bytes(type, std::move(contents));
}

Bytes npy_bytes(const TensorType& type, ByteSpan elements) {
  std::string extents;
  for (const int64_t extent : type.shape) extents += fmt::format("{}, ", extent);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                   type_code(type.dtype), extents);
  constexpr size_t kPrefix = kMagic.size() + 4;
  header.resize(round_up(kPrefix + header.size() + 1, kDataAlignment) - kPrefix, ' ');
  header.back() = '\n';

  Bytes bytes(kMagic.begin(), kMagic.end());
  append<uint16_t>(bytes, 1);  // Version 1.0.
  append(bytes, static_cast<uint16_t>(header.size()));
  append_bytes(bytes, as_bytes(header));
  append_bytes(bytes, elements);
  return bytes;
}

}  // namespace tg
