#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace tg {

/// The largest file that we read: FlatBuffers and Protocol Buffers end here too.
inline constexpr int64_t kMaxFileBytes = int64_t{2} << 30;

/// The whole file. A missing, unreadable or oversized one is bad input, named in the error.
Bytes read_file(const std::string& path);

/// As read_file(), but a large file is mapped, so that a reader which copies its parts need not
/// hold it twice.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  ByteSpan bytes() const { return mapped_.empty() ? ByteSpan(read_) : mapped_; }
  /// Frees the memory behind a mapped file, which can still be read. That is all of it, since
  /// reading one byte may have brought in megabytes around it.
  void evict() const;

  /// Changes when the mapped file is written over. Reading past its new size ends the process.
  struct Revision {
    int64_t size = 0;
    int64_t written_ns = 0;
    bool operator==(const Revision&) const = default;
  };
  Revision revision() const;

 private:
  std::shared_ptr<std::FILE> file_;  ///< Open while it is mapped.
  Bytes read_;
  ByteSpan mapped_;
};

/// False if either is missing.
bool is_same_file(const std::string& a, const std::string& b);

struct OutputFile {
  std::string path;
  Bytes contents;
};

/// Creates missing folders and writes all files beside their places before it moves any of them in,
/// so that a failure leaves earlier files whole and no partial one. Refuses to replace one of the
/// command's `inputs`.
void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs = {});

}  // namespace tg
