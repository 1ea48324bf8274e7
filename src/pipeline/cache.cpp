#include "pipeline/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tg::pipeline {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "tensorglass-";
constexpr std::string_view kEntry = ".tgx";
constexpr std::string_view kUnfinished = ".tmp";
constexpr std::string_view kLockFile = "tensorglass.lock";
constexpr size_t kKeyDigits = 32;
/// This byte of the lock file guards writing and removing files. Each key has a byte of its own.
constexpr off_t kFolderByte = 0;

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

Descriptor opened(const fs::path& path, int flags) {
  Descriptor file(path, flags | O_NOFOLLOW);
  if (!file) throw_errno();
  return file;
}

/// Holds one byte of the lock file. The lock belongs to the open file, so it also excludes other
/// threads, and the system frees it when its process is killed.
class Lock {
 public:
  Lock(const fs::path& folder, off_t byte) : file_(opened(folder / kLockFile, O_RDWR | O_CREAT)) {
    struct flock range{};
    range.l_type = F_WRLCK;
    range.l_whence = SEEK_SET;
    range.l_start = byte;
    range.l_len = 1;
    while (fcntl(file_.number(), F_OFD_SETLKW, &range) != 0) {
      if (errno != EINTR) throw_errno();
    }
  }

 private:
  Descriptor file_;
};

off_t byte_of(const std::string& key) { return 1 + std::stol(key.substr(0, 7), nullptr, 16); }

bool is_own(std::string_view name, std::string_view ending) {
  return name.size() == kPrefix.size() + kKeyDigits + ending.size() && name.starts_with(kPrefix) &&
         name.find_first_not_of("0123456789abcdef", kPrefix.size()) ==
             kPrefix.size() + kKeyDigits &&
         name.ends_with(ending);
}

/// All entries are stamped by one clock, since the file system's own may tick only every few
/// milliseconds.
void mark_used(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

}  // namespace

Cache::Cache(fs::path folder, int64_t most_bytes, Note note)
    : folder_(std::move(folder)), most_bytes_(most_bytes), note_(std::move(note)) {}

fs::path Cache::path_of(const std::string& key, std::string_view ending) const {
  return folder_ / fmt::format("{}{}{}", kPrefix, key, ending);
}

void Cache::tell(const std::string& text) const {
  if (note_) note_(text);
}

std::shared_ptr<const Bundle> Cache::open(const std::string& key, std::string& damage) const {
  const fs::path path = path_of(key, kEntry);
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return nullptr;
  try {
    const std::shared_ptr<const Bundle> bundle = Bundle::open(path);
    if (bundle->stamp() != key) bad_input("{}: it holds another model", printable(path.string()));
    mark_used(path);
    return std::make_shared<Bundle>(bundle->as_checked());
  } catch (const Error& refusal) {
    if (refusal.kind() == ErrorKind::Internal) throw;
    damage = refusal.what();
    return nullptr;
  }
}

std::shared_ptr<const Bundle> Cache::find(const std::string& key) const {
  std::string damage;
  return open(key, damage);
}

std::shared_ptr<const Bundle> Cache::find_or_make(const std::string& key,
                                                  const std::function<Bundle()>& make) const {
  if (auto found = find(key)) return found;
  const auto give_up = [&](const std::string& cause) {
    tell(
        fmt::format("the cache {} cannot keep this model: {}", printable(folder_.string()), cause));
  };
  std::optional<Lock> lock;
  try {
    fs::create_directories(folder_);
    lock.emplace(folder_, byte_of(key));
  } catch (const std::system_error& error) {
    give_up(error.code().message());
    return std::make_shared<Bundle>(make());
  }
  std::string damage;
  if (auto found = open(key, damage)) return found;
  tell(damage.empty() ? "the cache lacks this model at this shape, so it is compiled"
                      : fmt::format("an entry of the cache is compiled again: {}", damage));
  auto made = std::make_shared<const Bundle>(make());
  try {
    store(key, made->to_bytes(key));
  } catch (const std::system_error& error) {
    give_up(error.code().message());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    give_up(error.what());
  }
  return made;
}

/// A reader sees the whole file or none. What a power cut leaves of it fails the checksum.
void Cache::store(const std::string& key, ByteSpan file) const {
  const Lock lock(folder_, kFolderByte);
  const fs::path entry = path_of(key, kEntry);
  const fs::path unfinished = path_of(key, kUnfinished);
  std::error_code ignored;
  if (fs::is_regular_file(fs::symlink_status(entry, ignored))) fs::remove(entry);
  const bool fits = std::ssize(file) <= most_bytes_;
  make_room(fits ? std::ssize(file) : 0);
  if (!fits) {
    unsupported("it takes {}, and --cache-size is {}", size_text(std::ssize(file)),
                size_text(most_bytes_));
  }
  if (!is_within_size_limit(file.size()))
    throw std::system_error(std::make_error_code(std::errc::file_too_large));
  try {
    if (!opened(unfinished, O_WRONLY | O_CREAT | O_EXCL).write(file)) throw_errno();
    mark_used(unfinished);
    fs::rename(unfinished, entry);
  } catch (const std::system_error&) {
    unlink(unfinished.c_str());
    throw;
  }
}

/// The folder's lock must be held, so that any unfinished file is from a writer that was killed.
void Cache::make_room(int64_t bytes) const {
  std::vector<std::tuple<fs::file_time_type, fs::path, int64_t>> entries;
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
    if (!fs::is_regular_file(file.symlink_status(error))) continue;
    const std::string name = file.path().filename();
    if (is_own(name, kUnfinished)) fs::remove(file.path(), error);
    if (!is_own(name, kEntry)) continue;
    const auto size = static_cast<int64_t>(file.file_size(error));
    if (error) continue;
    entries.emplace_back(file.last_write_time(error), file.path(), size);
    bytes += size;
  }
  std::ranges::sort(entries);
  for (const auto& [used, path, size] : entries) {
    if (bytes <= most_bytes_) break;
    fs::remove(path);
    bytes -= size;
  }
}

}  // namespace tg::pipeline
