#include "base/staging.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <optional>
#include <thread>

#include "base/error.hpp"
#include "base/input_files.hpp"
#include "base/poll.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryEnding = ".tmp";

void make_folder(const fs::path& folder, const std::string& for_path) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) cannot_write(for_path, error.message());
}

/// Through a symbolic link, the file is replaced and the link kept.
fs::path place_of(const std::string& path) {
  std::error_code error;
  fs::path place = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) cannot_write(path, error.message());
  return place;
}

bool is_open_as(const Descriptor& file, const fs::path& path) {
  struct stat open{}, named{};
  return fstat(file.number(), &open) == 0 && stat(path.c_str(), &named) == 0 &&
         open.st_dev == named.st_dev && open.st_ino == named.st_ino;
}

/// Names that are removed again, unless they have been renamed.
struct TemporaryNames {
  TemporaryNames() = default;
  TemporaryNames(const TemporaryNames&) = delete;
  ~TemporaryNames() {
    for (const std::string& name : names) unlink(name.c_str());
  }

  const std::string& add(const fs::path& place) {
    static std::atomic<int> count;
    return names.emplace_back(
        fmt::format("{}.{}-{}{}", place.string(), getpid(), count++, kTemporaryEnding));
  }

  std::vector<std::string> names;
};

void remove_if_there(const fs::path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) cannot_write(path, last_error());
}

}  // namespace

void cannot_write(const std::string& path, const std::string& cause) {
  bad_input("{}: cannot be written: {}", printable(path), cause);
}

bool is_input(const std::string& path, const std::vector<std::string>& inputs) {
  std::error_code error;
  if (!fs::exists(path, error)) return false;
  return std::ranges::any_of(inputs, [&](const auto& one) { return is_same_file(one, path); }) ||
         (InputFiles::current() && InputFiles::current()->contains(path));
}

FolderLock::FolderLock(const fs::path& folder) {
  using namespace std::chrono_literals;
  for (const auto end = std::chrono::steady_clock::now() + 60s;; std::this_thread::sleep_for(2ms)) {
    make_folder(folder, folder);
    folder_ = Descriptor(folder, O_RDONLY | O_DIRECTORY);
    if (!folder_) cannot_write(folder, last_error());
    // A network file system may have no such locks, and then works without them.
    const bool is_held = flock(folder_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    // The lock's last holder may have exchanged the folder for another.
    if (!is_held && is_open_as(folder_, folder)) return;
    if (std::chrono::steady_clock::now() > end)
      cannot_write(folder, "another program has held its lock for a minute");
    poll_caller();
  }
}

// A forked child shares the descriptor, so closing would not free the lock.
FolderLock::~FolderLock() { flock(folder_.number(), LOCK_UN); }

Staging::Staging(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs) {
  for (const OutputFile& file : files) {
    if (is_input(file.path, inputs))
      cannot_write(file.path, "it is an input of this command; choose another place");
    std::error_code error;
    const fs::file_status status = fs::status(file.path, error);
    if (fs::is_directory(status)) cannot_write(file.path, "it is a folder");
    if (fs::is_other(status)) {
      devices_.push_back(&file);
      continue;
    }
    fs::path place = place_of(file.path);
    if (std::ranges::count(entries_, place, &Entry::place) > 0)
      cannot_write(file.path, "two outputs have this path; give each its own");
    if (!is_within_size_limit(file.contents.size()))
      cannot_write(file.path, "it is larger than this process's limit on files (ulimit -f)");
    entries_.push_back({&file, std::move(place), Descriptor()});
  }
  for (auto& [file, place, unnamed] : entries_) {
    make_folder(place.parent_path(), file->path);
    unnamed = Descriptor(place.parent_path(), O_TMPFILE | O_WRONLY);
    if (unnamed && !unnamed.write(file->contents)) cannot_write(file->path, last_error());
  }
}

void Staging::Entry::link_as(const fs::path& name) const {
  const std::string own = fmt::format("/proc/self/fd/{}", unnamed.number());
  if (unnamed && linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0)
    return;
  const Descriptor copy(name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  // A network's file system reports a full disk only when it is asked to store the data.
  if (!copy || !copy.write(file->contents) || fdatasync(copy.number()) != 0)
    cannot_write(file->path, last_error());
}

bool Staging::is_within(const fs::path& folder) const {
  return devices_.empty() && std::ranges::all_of(entries_, [&](const Entry& entry) {
           return entry.place == folder / fs::path(entry.file->path).filename();
         });
}

void Staging::link_into(const fs::path& folder) const {
  for (const Entry& entry : entries_) entry.link_as(folder / entry.place.filename());
}

void Staging::commit(const std::vector<std::string>& outdated, const fs::path& folder) const {
  const auto now_at = [&](const fs::path& place) {
    return folder.empty() ? place : folder / place.filename();
  };
  for (const OutputFile* file : devices_) {
    const Descriptor device(file->path, O_WRONLY);
    if (!device || !device.write(file->contents)) cannot_write(file->path, last_error());
  }
  TemporaryNames temporary;
  for (const Entry& entry : entries_) entry.link_as(temporary.add(now_at(entry.place)));
  for (const std::string& path : outdated) remove_if_there(now_at(path));
  for (size_t i = 1; i < entries_.size(); ++i) remove_if_there(now_at(entries_[i].place));
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (std::rename(temporary.names[i].c_str(), now_at(entries_[i].place).c_str()) != 0)
      cannot_write(entries_[i].file->path, last_error());
  }
  temporary.names.clear();
}

std::string without_temporary_ending(const std::string& name) {
  if (!name.ends_with(kTemporaryEnding)) return name;
  const fs::path stem = fs::path(name).stem();
  const std::string numbers = stem.extension();
  const bool is_ours = std::ranges::count(numbers, '-') == 1 &&
                       numbers.find_first_not_of("0123456789-", 1) == std::string::npos;
  return is_ours ? stem.stem().string() : name;
}

void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs,
                 const std::vector<std::string>& outdated) {
  const Staging staging(files, inputs);
  std::optional<FolderLock> lock;
  if (!files.empty() && files.size() + outdated.size() > 1)
    lock.emplace(fs::absolute(files[0].path).parent_path());
  staging.commit(outdated);
}

}  // namespace tg
