#pragma once

#include <functional>

#include "base/staging.hpp"

namespace tg {

/// A folder, locked, whose files are replaced together.
///
/// No system call renames several files, but one exchanges two folders. So a stand-in with the new
/// files, and hard links to all others, takes the folder's place while that is changed, and the two
/// are then exchanged back. A kill leaves one of them in place, and the next writer clears the
/// other away. The working folder, a mount point, a large tree and files in a subfolder are changed
/// as Staging::commit() does.
class OutputFolder {
 public:
  /// `is_output` says whether any run of the command could write a file of that name.
  OutputFolder(const std::string& path, std::function<bool(const std::string&)> is_output);
  OutputFolder(const OutputFolder&) = delete;
  /// Removes the folders that it has made, if they are still empty.
  ~OutputFolder();

  /// The paths of `files` and `outdated` are in the folder.
  void replace(const std::vector<OutputFile>& files, std::vector<std::string> outdated,
               const std::vector<std::string>& inputs) const;

 private:
  bool can_be_exchanged() const;
  bool fill_stand_in(const Staging& staging, const std::vector<std::string>& outdated) const;
  void clear_stand_in() const;

  /// The folders that did not exist, the innermost first.
  std::vector<std::filesystem::path> made_;
  FolderLock lock_;
  std::function<bool(const std::string&)> is_output_;
  std::filesystem::path folder_;
  std::filesystem::path stand_in_;
};

}  // namespace tg
