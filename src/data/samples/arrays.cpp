#include "data/samples/arrays.hpp"

#include <zip.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "data/samples/npy.hpp"

namespace tg {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

constexpr std::string_view kSuffix = ".npy";

/// `contents` must outlive the result.
Source memory_source(ByteSpan contents) {
  Source source(zip_source_buffer_create(contents.data(), contents.size(), 0, nullptr),
                zip_source_free);
  TG_ASSERT(source != nullptr);
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) bad_input("is a truncated or damaged .npz file ({})", cause);
  zip_source_keep(source.get());  // The archive frees its source too.
  return archive;
}

/// Memory grows with what really unpacks, not with what the directory claims.
Bytes unpack(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) bad_input("cannot be unpacked ({})", zip_strerror(archive));
  constexpr uint64_t kChunk = 1 << 20;
  Bytes bytes;
  while (true) {
    const size_t done = bytes.size();
    bytes.resize(done + std::min(kChunk, entry.size - done + 1));
    const int64_t count = zip_fread(file.get(), &bytes[done], bytes.size() - done);
    if (count < 0) bad_input("is damaged ({})", zip_file_strerror(file.get()));
    bytes.resize(done + count);
    if (bytes.size() > entry.size) bad_input("unpacks to more than its stated size");
    if (count == 0) return bytes;
  }
}

std::vector<NamedArray> parse_npz(ByteSpan contents) {
  const Source source = memory_source(contents);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  std::vector<zip_stat_t> entries;
  uint64_t room = kMaxFileBytes;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) {
      bad_input("is a damaged .npz file ({})", zip_strerror(archive.get()));
    }
    const std::string_view name = entry.name;
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    if (entry.size > room) {
      bad_input("unpacks to more than the limit of {}; use fewer samples",
                size_text(kMaxFileBytes));
    }
    room -= entry.size;
    entries.push_back(entry);
  }
  if (entries.empty() && zip_get_num_entries(archive.get(), 0) > 0) {
    bad_input("is a zip file without arrays; save them with numpy.savez");
  }

  std::vector<NamedArray> arrays;
  for (const zip_stat_t& entry : entries) {
    const std::string name(entry.name, std::strlen(entry.name) - kSuffix.size());
    in_context([&] { return "array " + quote(name); },
               [&] { arrays.push_back({name, parse_npy(unpack(archive.get(), entry))}); });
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

void add_entry(zip_t* archive, const std::string& name, ByteSpan contents) {
  constexpr uint16_t kFirstDosDate = 1 << 5 | 1;  // 1 January 1980.
  Source source = memory_source(contents);
  const int64_t index = zip_file_add(archive, name.c_str(), source.get(), ZIP_FL_ENC_GUESS);
  if (index < 0) bad_input("cannot store array {}: {}", quote(name), zip_strerror(archive));
  static_cast<void>(source.release());  // The archive owns it now.
  TG_ASSERT(zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0);
  TG_ASSERT(zip_file_set_dostime(archive, index, 0, kFirstDosDate, 0) == 0);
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
  if (arrays.empty()) {
    // libzip writes nothing for an empty archive, which is its end record alone.
    Bytes end_record{'P', 'K', 5, 6};
    end_record.resize(22);
    return end_record;
  }
  std::vector<Bytes> files;
  const Source source = memory_source({});
  Archive archive = open_archive(source, ZIP_TRUNCATE);
  for (const auto& [name, array] : with_distinct_names(arrays)) {
    add_entry(archive.get(), name + std::string(kSuffix),
              files.emplace_back(npy_bytes(array.type, array.bytes())));
  }
  TG_ASSERT(zip_close(archive.get()) == 0);
  static_cast<void>(archive.release());

  zip_stat_t written;
  TG_ASSERT(zip_source_stat(source.get(), &written) == 0 && zip_source_open(source.get()) == 0);
  Bytes bytes(written.size);
  TG_ASSERT(zip_source_read(source.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  zip_source_close(source.get());
  return bytes;
}

}  // namespace tg
