#include "base/output_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace tg {
namespace {

namespace fs = std::filesystem;

bool exchange_folders(const fs::path& a, const fs::path& b) {
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

bool is_own_folder(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  return {fs::directory_iterator(folder, error), {}};
}

/// Removes `from`, which mirrors `to`. What another program has meanwhile put there is moved over.
void merge_into(const fs::path& from, const fs::path& to) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(from, error);
  if (!fs::exists(fs::symlink_status(to, error)) ||
      (fs::is_regular_file(status) &&
       fs::last_write_time(from, error) > fs::last_write_time(to, error))) {
    return fs::rename(from, to, error);
  }
  if (fs::is_directory(status)) {
    for (const fs::path& entry : entries_of(from)) merge_into(entry, to / entry.filename());
  }
  fs::remove(from, error);
}

std::vector<fs::path> missing_folders(fs::path path) {
  std::vector<fs::path> missing;
  for (; path.has_relative_path() && access(path.c_str(), F_OK) != 0; path = path.parent_path())
    missing.push_back(path);
  return missing;
}

}  // namespace

OutputFolder::OutputFolder(const std::string& path,
                           std::function<bool(const std::string&)> is_output)
    : made_(missing_folders(path)), lock_(path), is_output_(std::move(is_output)) {
  std::error_code error;
  folder_ = fs::canonical(path, error);
  if (error) cannot_write(path, error.message());
  stand_in_ = folder_.parent_path() / ("." + folder_.filename().string() + ".tensorglass.tmp");
}

OutputFolder::~OutputFolder() {
  for (const fs::path& folder : made_) rmdir(folder.c_str());
}

bool OutputFolder::can_be_exchanged() const {
  constexpr int kMostEntries = 1000;
  std::error_code error;
  // The working folder cannot be exchanged: a kill would leave the user's shell in the folder that
  // is removed.
  if (std::ranges::mismatch(folder_, fs::current_path(error)).in1 == folder_.end()) return false;
  int count = 0;
  for (fs::recursive_directory_iterator at(folder_, error); !error && at != fs::end(at);
       at.increment(error)) {
    if (++count > kMostEntries) return false;
  }
  return !error && is_own_folder(folder_);
}

bool OutputFolder::fill_stand_in(const Staging& staging,
                                 const std::vector<std::string>& outdated) const {
  using enum fs::copy_options;
  std::error_code error;
  staging.link_into(stand_in_);
  for (const fs::path& entry : entries_of(folder_)) {
    const fs::path mirror = stand_in_ / entry.filename();
    const auto is_this = [&](const fs::path& path) { return path.filename() == entry.filename(); };
    if (fs::exists(mirror, error) || std::ranges::any_of(outdated, is_this)) continue;
    fs::copy(entry, mirror, recursive | create_hard_links | copy_symlinks, error);
    if (error) return false;
  }
  return true;
}

void OutputFolder::clear_stand_in() const {
  if (!is_own_folder(stand_in_)) return;
  for (const fs::path& entry : entries_of(stand_in_)) {
    if (is_output_(without_temporary_ending(entry.filename()))) unlink(entry.c_str());
  }
  merge_into(stand_in_, folder_);
}

void OutputFolder::replace(const std::vector<OutputFile>& files, std::vector<std::string> outdated,
                           const std::vector<std::string>& inputs) const {
  const Staging staging(files, inputs);
  clear_stand_in();
  for (const fs::path& entry : entries_of(folder_)) {
    const std::string name = without_temporary_ending(entry.filename());
    if (name != entry.filename() && is_output_(name)) outdated.push_back(entry);
  }
  std::error_code error;
  const auto is_deeper = [&](const fs::path& path) {
    return !fs::equivalent(path.parent_path(), folder_, error);
  };
  if (!staging.is_within(folder_) || std::ranges::any_of(outdated, is_deeper) ||
      !can_be_exchanged() || !fs::create_directory(stand_in_, folder_, error)) {
    return staging.commit(outdated);
  }
  const FolderLock stand_ins_lock(stand_in_);
  bool is_exchanged = false;
  const auto finish = [&] {
    if (is_exchanged) exchange_folders(stand_in_, folder_);
    clear_stand_in();
  };
  try {
    is_exchanged = fill_stand_in(staging, outdated) && exchange_folders(stand_in_, folder_);
    staging.commit(outdated, is_exchanged ? stand_in_ : folder_);
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

}  // namespace tg
