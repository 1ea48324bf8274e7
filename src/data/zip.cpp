#include "data/zip.hpp"

#include <zip.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

/// `contents` must outlive the result.
Source memory_source(ByteSpan contents) {
  Source source(zip_source_buffer_create(contents.data(), contents.size(), 0, nullptr),
                zip_source_free);
  TG_ASSERT(source != nullptr);
  return source;
}

Archive open_archive(const Source& source, int flags, std::string_view kind) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) bad_input("is a truncated or damaged {} file ({})", kind, cause);
  zip_source_keep(source.get());  // The archive frees its source too.
  return archive;
}

void add_entry(zip_t* archive, const std::string& name, ByteSpan contents) {
  constexpr uint16_t kFirstDosDate = 1 << 5 | 1;  // 1 January 1980.
  Source source = memory_source(contents);
  const int64_t index = zip_file_add(archive, name.c_str(), source.get(), ZIP_FL_ENC_GUESS);
  if (index < 0) bad_input("cannot store {}: {}", quote(name), zip_strerror(archive));
  static_cast<void>(source.release());  // The archive owns it now.
  TG_ASSERT(zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0);
  TG_ASSERT(zip_file_set_dostime(archive, index, 0, kFirstDosDate, 0) == 0);
}

}  // namespace

ZipReader::ZipReader(ByteSpan contents, std::string_view kind)
    : archive_(open_archive(memory_source(contents), ZIP_RDONLY, kind)) {
  for (int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive_.get(), index, 0, &entry) != 0)
      bad_input("is a damaged {} file ({})", kind, zip_strerror(archive_.get()));
    entries_.push_back({entry.name, entry.index, entry.size});
  }
}

Bytes ZipReader::unpack(const Entry& entry) const {
  zip_t* archive = archive_.get();
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) bad_input("cannot be unpacked ({})", zip_strerror(archive));
  constexpr uint64_t kChunk = 1 << 20;
  Bytes bytes;
  while (true) {
    const size_t done = bytes.size();
    bytes.resize(done + std::min(kChunk, entry.bytes - done + 1));
    const int64_t count = zip_fread(file.get(), &bytes[done], bytes.size() - done);
    if (count < 0) bad_input("is damaged ({})", zip_file_strerror(file.get()));
    bytes.resize(done + count);
    if (bytes.size() > entry.bytes) bad_input("unpacks to more than its stated size");
    if (count == 0) return bytes;
  }
}

Bytes write_zip(std::span<const std::pair<std::string, Bytes>> files) {
  if (files.empty()) {
    // libzip writes nothing for an empty archive, which is its end record alone.
    Bytes end_record{'P', 'K', 5, 6};
    end_record.resize(22);
    return end_record;
  }
  const Source source = memory_source({});
  Archive archive = open_archive(source, ZIP_TRUNCATE, "zip");
  for (const auto& [name, contents] : files) add_entry(archive.get(), name, contents);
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
