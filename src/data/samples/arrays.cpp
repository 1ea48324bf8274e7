#include "data/samples/arrays.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "data/samples/npy.hpp"
#include "data/zip.hpp"

namespace tg {
namespace {

constexpr std::string_view kSuffix = ".npy";

std::vector<NamedArray> parse_npz(ByteSpan contents) {
  const ZipReader archive(contents, ".npz");
  std::vector<ZipReader::Entry> entries;
  uint64_t room = kMaxFileBytes;
  for (const ZipReader::Entry& entry : archive.entries()) {
    const std::string_view name = entry.name;
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    if (entry.bytes > room) {
      bad_input("unpacks to more than the limit of {}; use fewer samples",
                size_text(kMaxFileBytes));
    }
    room -= entry.bytes;
    entries.push_back(entry);
  }
  if (entries.empty() && !archive.entries().empty()) {
    bad_input("is a zip file without arrays; save them with numpy.savez");
  }

  std::vector<NamedArray> arrays;
  for (const ZipReader::Entry& entry : entries) {
    const std::string name = entry.name.substr(0, entry.name.size() - kSuffix.size());
    in_context([&] { return "array " + quote(name); },
               [&] { arrays.push_back({name, parse_npy(archive.unpack(entry))}); });
  }
  return arrays;
}

std::vector<NamedArray> parse_owned(Bytes contents) {
  if (is_npy(contents)) return {{"", parse_npy(std::move(contents))}};
  const std::string_view text = as_text(contents);
  if (text.starts_with("PK")) return parse_npz(contents);
  const char* what = text.empty()                                  ? "is empty"
                     : text.starts_with("version https://git-lfs") ? "is a Git LFS pointer"
                     : text.starts_with('\x80')                    ? "is a Python pickle"
                                                                   : "is not a NumPy file";
  bad_input("{}; samples are .npy or .npz files, from numpy.save or numpy.savez, or images", what);
}

}  // namespace

ArrayView::ArrayView(const tensorglass::Array& lent) : owner_(lent.owner) {
  const std::optional<DType> dtype = dtype_from_name(lent.element);
  if (!dtype || dtype == DType::BF16)
    bad_input("has the unknown element type {}", quote(lent.element));
  type = {*dtype, lent.shape};
  verify(type);
  if (!lent.data && type.bytes() > 0) bad_input("is {}, but has no data", describe(type));
  bytes_ = {static_cast<const uint8_t*>(lent.data), static_cast<size_t>(type.bytes())};
}

Tensor ArrayView::part(Shape shape, int64_t index) const {
  TensorType own{type.dtype, std::move(shape)};
  const ByteSpan stretch = bytes_.subspan(index * own.bytes(), own.bytes());
  return Tensor::from_bytes(std::move(own), Bytes(stretch.begin(), stretch.end()));
}

Tensor ArrayView::copy() const {
  return Tensor::from_bytes(type, Bytes(bytes_.begin(), bytes_.end()));
}

tensorglass::Array ArrayView::lent_as(std::string name) const {
  return {std::move(name), std::string(dtype_name(type.dtype)), type.shape, bytes_.data(), owner_};
}

std::vector<NamedArray> read_arrays(const std::string& path, const LentArrays& lent) {
  if (const auto found = lent.find(path); found != lent.end()) {
    std::vector<NamedArray> arrays;
    for (const tensorglass::Array& array : found->second) {
      in_context([&] { return fmt::format("{}: array {}", printable(path), quote(array.name)); },
                 [&] { arrays.push_back({array.name, ArrayView(array)}); });
    }
    return arrays;
  }
  Bytes contents = read_file(path);
  return in_context([&] { return printable(path); },
                    [&] { return parse_owned(std::move(contents)); });
}

std::vector<NamedArray> parse_arrays(ByteSpan contents) {
  return parse_owned(Bytes(contents.begin(), contents.end()));
}

std::vector<NamedArray> with_distinct_names(std::vector<NamedArray> arrays) {
  std::set<std::string> taken;
  for (auto& [name, array] : arrays) {
    const std::string stem = name = name.substr(0, name.find('\0'));
    for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}_{}", stem, copy);
  }
  return arrays;
}

Bytes npz_bytes(const std::vector<NamedArray>& arrays) {
  std::vector<std::pair<std::string, Bytes>> files;
  for (const auto& [name, array] : with_distinct_names(arrays))
    files.emplace_back(name + std::string(kSuffix), npy_bytes(array.type, array.bytes()));
  return write_zip(files);
}

}  // namespace tg
