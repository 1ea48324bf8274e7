#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"

// Reading goes through this thread's InputFiles, if it has any, unless a comment says otherwise.
namespace tg {

/// The largest file that we read: FlatBuffers and Protocol Buffers end here too.
inline constexpr int64_t kMaxFileBytes = int64_t{2} << 30;

/// Reads the whole file. A missing, unreadable or oversized one is bad input, named in the error.
Bytes read_file(const std::string& path);
/// Reads one of many files, such as images, which InputFiles watches but does not keep.
Bytes read_unkept_file(const std::string& path);
/// Reads at most the first `count` bytes. It gives nothing for a missing file, and leaves a pipe
/// unread.
Bytes read_start(const std::string& path, size_t count);

/// The bytes that a file had when it was opened, whatever happens to the file later. A large one is
/// mapped from a private copy, so that a reader which copies its parts need not hold it twice.
class MappedFile {
 public:
  /// A mapped file bypasses InputFiles.
  explicit MappedFile(const std::string& path, int64_t most_bytes = kMaxFileBytes);
  /// Stands for a file whose contents are already in memory.
  explicit MappedFile(std::shared_ptr<const Bytes> contents) : read_(std::move(contents)) {}
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  ByteSpan bytes() const { return mapped_.empty() ? ByteSpan(*read_) : mapped_; }
  /// Frees the memory behind a mapped file, which can still be read. It frees the whole mapping,
  /// since reading one byte may have brought in megabytes around it.
  void evict() const;
  /// No other MappedFile of this process has had this number.
  uint64_t serial() const { return serial_; }

 private:
  std::shared_ptr<const Bytes> read_;
  ByteSpan mapped_;
  static inline std::atomic<uint64_t> count_ = 0;
  uint64_t serial_ = ++count_;
};

std::shared_ptr<const MappedFile> map_file(const std::string& path,
                                           int64_t most_bytes = kMaxFileBytes);

/// Gives false if either file is missing.
bool is_same_file(const std::string& a, const std::string& b);

struct OutputFile {
  std::string path;
  Bytes contents;
};

/// Creates missing folders, and puts all files on disk before it replaces any, so that a failure
/// leaves earlier files whole and no partial one. It refuses two files with one path, and to
/// replace one of `inputs` or of this thread's InputFiles. `outdated` files go in the same step.
void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs = {},
                 const std::vector<std::string>& outdated = {});

}  // namespace tg
