#pragma once

#include <filesystem>

#include "base/descriptor.hpp"
#include "base/file.hpp"

// The steps that write_files() and OutputFolder share.
namespace tg {

[[noreturn]] void cannot_write(const std::string& path, const std::string& cause);

/// Whether the file is one of `inputs`, or of this thread's InputFiles.
bool is_input(const std::string& path, const std::vector<std::string>& inputs);

/// Keeps other writers of several files out of a folder, which it creates if need be. The system
/// frees the lock of a process that is killed.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  ~FolderLock();

 private:
  Descriptor folder_;
};

/// Files that are on disk, but have no names yet, so that a kill leaves nothing of them.
class Staging {
 public:
  /// Refuses what write_files() refuses. `files` must outlive the Staging.
  Staging(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs);

  /// Whether all files go directly into `folder`, which must be a real path.
  bool is_within(const std::filesystem::path& folder) const;
  /// Hard-links each file into another folder too.
  void link_into(const std::filesystem::path& folder) const;
  /// Moves the files in, the first one first, and removes `outdated`. The earlier files go before
  /// the first is replaced, so that a kill never leaves old and new ones together. Unless `folder`
  /// is empty, it takes the place of the one that the files are within.
  void commit(const std::vector<std::string>& outdated,
              const std::filesystem::path& folder = {}) const;

 private:
  struct Entry {
    const OutputFile* file;
    std::filesystem::path place;
    Descriptor unnamed;  ///< There is no descriptor on a file system without unnamed files.

    void link_as(const std::filesystem::path& name) const;
  };

  std::vector<Entry> entries_;
  /// Devices and pipes must be written, never replaced.
  std::vector<const OutputFile*> devices_;
};

/// Gives the name of the file that the temporary `name` stands for. Any other name stays as it is.
std::string without_temporary_ending(const std::string& name);

}  // namespace tg
