#include "base/file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

namespace fs = std::filesystem;

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void cannot_write(const std::string& path, const std::string& cause) {
  bad_input("{}: cannot be written: {}", printable(path), cause);
}

void write_whole(const std::string& path, const OutputFile& output) {
  File file(std::fopen(path.c_str(), "wb"));
  const size_t size = output.contents.size();
  if (!file || (size > 0 && std::fwrite(output.contents.data(), size, 1, file.get()) != 1) ||
      std::fclose(file.release()) != 0) {
    cannot_write(output.path, last_error());
  }
}

/// Files written under temporary names. Those not committed are removed.
class Staging {
 public:
  Staging() = default;
  Staging(const Staging&) = delete;
  ~Staging() {
    for (const Move& move : moves_) std::remove(move.from.c_str());
  }

  void add(const OutputFile& file) {
    static std::atomic<int> count;
    std::error_code error;
    // Through a symbolic link, replace the file and keep the link.
    const fs::path place = fs::weakly_canonical(file.path, error);
    if (!error && place.has_parent_path()) fs::create_directories(place.parent_path(), error);
    if (error) cannot_write(file.path, error.message());
    moves_.push_back({fmt::format("{}.{}-{}.tmp", place.string(), getpid(), count++), place});
    write_whole(moves_.back().from, file);
  }

  void commit() {
    for (const Move& move : moves_) {
      if (std::rename(move.from.c_str(), move.to.c_str()) != 0) cannot_write(move.to, last_error());
    }
    moves_.clear();
  }

 private:
  struct Move {
    std::string from;
    std::string to;
  };
  std::vector<Move> moves_;
};

}  // namespace

Bytes read_file(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) bad_input("{}: is a folder, not a file", printable(path));
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) bad_input("{}: cannot be read: {}", printable(path), last_error());
  const auto refuse_past_limit = [&](uintmax_t size) {
    if (size > kMaxFileBytes) {
      bad_input("{}: is larger than the limit of {}", printable(path), size_text(kMaxFileBytes));
    }
  };
  // A pipe has no size, so read until the end whatever the size says.
  const uintmax_t stated = fs::is_regular_file(path, error) ? fs::file_size(path, error) : 0;
  refuse_past_limit(stated);
  Bytes bytes(stated + 1);
  size_t filled = 0;
  while ((filled += std::fread(bytes.data() + filled, 1, bytes.size() - filled, file.get())) ==
         bytes.size()) {
    refuse_past_limit(filled);
    bytes.resize(filled + (1 << 20));
  }
  if (std::ferror(file.get())) bad_input("{}: cannot be read: {}", printable(path), last_error());
  bytes.resize(filled);
  return bytes;
}

MappedFile::MappedFile(const std::string& path) {
  constexpr int64_t kLeastMappedBytes = 4 << 20;
  std::error_code error;
  // Opening a pipe twice would lose its contents.
  File file(fs::is_regular_file(path, error) ? std::fopen(path.c_str(), "rbe") : nullptr);
  struct stat status{};
  if (file && fstat(fileno(file.get()), &status) == 0 && status.st_size >= kLeastMappedBytes &&
      status.st_size <= kMaxFileBytes) {
    void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
    if (start != MAP_FAILED) mapped_ = ByteSpan(static_cast<const uint8_t*>(start), status.st_size);
  }
  if (mapped_.empty()) {
    read_ = read_file(path);
  } else {
    file_ = std::move(file);
  }
}

MappedFile::~MappedFile() {
  if (!mapped_.empty()) munmap(const_cast<uint8_t*>(mapped_.data()), mapped_.size());
}

MappedFile::Revision MappedFile::revision() const {
  struct stat status{};
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) return {std::ssize(bytes())};
  return {status.st_size, status.st_mtim.tv_sec * int64_t{1'000'000'000} + status.st_mtim.tv_nsec};
}

void MappedFile::evict() const {
  if (!mapped_.empty())
    madvise(const_cast<uint8_t*>(mapped_.data()), mapped_.size(), MADV_DONTNEED);
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  return fs::equivalent(a, b, error);
}

void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs) {
  Staging staging;
  for (const OutputFile& file : files) {
    std::error_code error;
    for (const std::string& input : inputs) {
      if (is_same_file(input, file.path))
        cannot_write(file.path, "it is an input of this command; choose another place");
    }
    const fs::file_status status = fs::status(file.path, error);
    if (fs::is_directory(status)) cannot_write(file.path, "it is a folder");
    if (fs::is_other(status)) {
      write_whole(file.path, file);  // A device or a pipe must be written, never replaced.
    } else {
      staging.add(file);
    }
  }
  staging.commit();
}

}  // namespace tg
