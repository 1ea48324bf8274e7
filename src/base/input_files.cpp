#include "base/input_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

thread_local InputFiles* threads_input_files = nullptr;

}  // namespace

InputFiles::Scope::Scope(InputFiles& files) : outer_(std::exchange(threads_input_files, &files)) {}

InputFiles::Scope::~Scope() { threads_input_files = outer_; }

InputFiles* InputFiles::current() { return threads_input_files; }

std::shared_ptr<const MappedFile> InputFiles::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = kept_.find(name);
  return found == kept_.end() ? nullptr : found->second;
}

std::shared_ptr<const MappedFile> InputFiles::keep(const std::string& name, const std::string& path,
                                                   int64_t most_bytes) {
  std::shared_ptr<const MappedFile> file = find(path);
  if (!file) {
    watch(path);
    file = std::make_shared<const MappedFile>(path, most_bytes);
    watch(path);
  }
  const std::lock_guard lock(mutex_);
  return kept_[name] = kept_.try_emplace(path, std::move(file)).first->second;
}

void InputFiles::lend(const std::string& name, std::shared_ptr<const Bytes> contents) {
  if (!contents || std::ssize(*contents) > kMaxFileBytes)
    bad_input("{}: a model in memory must have from 0 to {} bytes", printable(name), kMaxFileBytes);
  const std::lock_guard lock(mutex_);
  kept_[name] = std::make_shared<const MappedFile>(std::move(contents));
  lent_.insert(name);
}

bool InputFiles::is_lent(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return lent_.contains(name);
}

void InputFiles::watch(const std::string& path) {
  struct stat status{};
  // The code that reads a missing file reports it.
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  watch(path, fmt::format("{} {} {} {}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec));
}

void InputFiles::watch(const std::string& path, const std::string& revision) {
  const std::lock_guard lock(mutex_);
  if (revisions_.try_emplace(path, revision).first->second != revision)
    bad_input("{}: it has changed since it was opened; start again", printable(path));
}

bool InputFiles::contains(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(revisions_,
                             [&](const auto& read) { return is_same_file(read.first, path); });
}

}  // namespace tg
