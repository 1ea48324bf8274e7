#include "base/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/input_files.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

/// An open file, with the size that it had when it was opened. A pipe has the size 0.
class Reader {
 public:
  Reader(const std::string& path, int64_t most_bytes)
      : path_(path), most_bytes_(most_bytes), file_(path, O_RDONLY) {
    struct stat status{};
    if (!file_ || fstat(file_.number(), &status) != 0) refuse();
    if (S_ISDIR(status.st_mode)) bad_input("{}: is a folder, not a file", printable(path));
    size_ = S_ISREG(status.st_mode) ? status.st_size : 0;
    refuse_past_limit(size_);
  }

  int64_t size() const { return size_; }

  /// Reads until the end of the file, whatever its size says.
  Bytes read_all() const {
    Bytes bytes(size_ + 1);
    for (int64_t filled = 0;;) {
      const ssize_t count = read(file_.number(), bytes.data() + filled, bytes.size() - filled);
      if (count < 0 && errno != EINTR) refuse();
      if (count == 0) return bytes.resize(filled), bytes;
      refuse_past_limit(filled += std::max<ssize_t>(count, 0));
      if (filled == std::ssize(bytes)) bytes.resize(filled + (1 << 20));
    }
  }

  /// Maps a copy that has no name, so that nobody can cut it short, which would raise SIGBUS. It
  /// gives nothing if there is no room for one.
  ByteSpan map_copy() const {
    std::error_code error;
    const Descriptor copy(std::filesystem::temp_directory_path(error), O_TMPFILE | O_RDWR | O_EXCL);
    if (!copy || !is_within_size_limit(size_)) return {};
    for (off_t at = 0; at < size_;) {
      if (sendfile(copy.number(), file_.number(), &at, size_ - at) <= 0) return {};
    }
    void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, copy.number(), 0);
    return start == MAP_FAILED ? ByteSpan() : ByteSpan(static_cast<const uint8_t*>(start), size_);
  }

 private:
  [[noreturn]] void refuse() const {
    const std::string cause = last_error();
    bad_input("{}: cannot be read: {}", printable(path_), cause);
  }

  void refuse_past_limit(int64_t bytes) const {
    if (bytes > most_bytes_)
      bad_input("{}: is larger than the limit of {}", printable(path_), size_text(most_bytes_));
  }

  const std::string& path_;
  int64_t most_bytes_;
  Descriptor file_;
  int64_t size_ = 0;
};

/// Gives null unless this thread's InputFiles have kept the file.
std::shared_ptr<const MappedFile> kept_file(const std::string& path,
                                            int64_t most_bytes = kMaxFileBytes) {
  InputFiles* files = InputFiles::current();
  if (!files) return nullptr;
  if (auto found = files->find(path)) return found;
  std::error_code error;
  return files->keeps() || std::filesystem::is_other(path, error)
             ? files->keep(path, path, most_bytes)
             : nullptr;
}

/// Refuses a file that changes while `read` runs, or that has changed since an earlier read.
template <class Read>
auto watching(const std::string& path, const Read& read) {
  InputFiles* files = InputFiles::current();
  if (files) files->watch(path);
  auto contents = read();
  if (files) files->watch(path);
  return contents;
}

}  // namespace

Bytes read_file(const std::string& path) {
  const std::shared_ptr<const MappedFile> kept = kept_file(path);
  if (!kept) return read_unkept_file(path);
  Bytes bytes(kept->bytes().begin(), kept->bytes().end());
  kept->evict();
  return bytes;
}

Bytes read_unkept_file(const std::string& path) {
  return watching(path, [&] { return Reader(path, kMaxFileBytes).read_all(); });
}

Bytes read_start(const std::string& path, size_t count) {
  if (const auto kept = InputFiles::current() ? InputFiles::current()->find(path) : nullptr) {
    const ByteSpan start = kept->bytes().first(std::min(count, kept->bytes().size()));
    return {start.begin(), start.end()};
  }
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return {};
  Bytes start(count);
  start.resize(
      std::max<ssize_t>(pread(Descriptor(path, O_RDONLY).number(), start.data(), count, 0), 0));
  return start;
}

MappedFile::MappedFile(const std::string& path, int64_t most_bytes) {
  constexpr int64_t kLeastMappedBytes = 4 << 20;
  const Reader reader(path, most_bytes);
  if (reader.size() >= kLeastMappedBytes) mapped_ = reader.map_copy();
  if (mapped_.empty()) read_ = std::make_shared<const Bytes>(reader.read_all());
}

MappedFile::~MappedFile() {
  if (!mapped_.empty()) munmap(const_cast<uint8_t*>(mapped_.data()), mapped_.size());
}

void MappedFile::evict() const {
  if (!mapped_.empty())
    madvise(const_cast<uint8_t*>(mapped_.data()), mapped_.size(), MADV_DONTNEED);
}

std::shared_ptr<const MappedFile> map_file(const std::string& path, int64_t most_bytes) {
  if (auto kept = kept_file(path, most_bytes)) return kept;
  return watching(path, [&] { return std::make_shared<const MappedFile>(path, most_bytes); });
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  return std::filesystem::equivalent(a, b, error);
}

}  // namespace tg
