#pragma once

#include <map>
#include <mutex>
#include <set>

#include "base/file.hpp"

namespace tg {

/// The files that one command or one session has read. It gets the same bytes each time that it
/// reads one, or an error. Its functions may be called from many threads.
class InputFiles {
 public:
  enum class Mode : uint8_t {
    Watch,  ///< Reading a file that has changed is an error. Only pipes are kept.
    Keep,   ///< A file is read once, so it may change or go.
  };

  /// While a Scope lives, this thread reads through `files`.
  class Scope {
   public:
    explicit Scope(InputFiles& files);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    InputFiles* outer_;
  };

  explicit InputFiles(Mode mode) : mode_(mode) {}

  /// Gives null outside a Scope.
  static InputFiles* current();

  bool keeps() const { return mode_ == Mode::Keep; }
  /// Gives the file that is kept under `name`, or null.
  std::shared_ptr<const MappedFile> find(const std::string& name) const;
  /// Reads the file unless it is kept, and keeps it under its path and under `name`.
  std::shared_ptr<const MappedFile> keep(const std::string& name, const std::string& path,
                                         int64_t most_bytes = kMaxFileBytes);
  /// Lets `contents` stand in for a file of that name.
  void lend(const std::string& name, std::shared_ptr<const Bytes> contents);
  bool is_lent(const std::string& name) const;
  /// Refuses, as bad input, a file that has changed since it was first watched.
  void watch(const std::string& path);
  /// Watches anything at `path` whose state `revision` describes.
  void watch(const std::string& path, const std::string& revision);
  /// Whether the file is one that has been read, under any name.
  bool contains(const std::string& path) const;

 private:
  Mode mode_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> revisions_;
  std::map<std::string, std::shared_ptr<const MappedFile>> kept_;
  std::set<std::string> lent_;
};

}  // namespace tg
