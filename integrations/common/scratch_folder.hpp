#pragma once

#include <filesystem>
#include <string>

namespace tensorglass::hosts {

/// A temporary folder for the models that are cut from a host's graph.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string path(const std::string& name) const { return path_ / name; }
  /// `text` without this folder's path, which would mean nothing to the user.
  std::string without_path(std::string text) const;

 private:
  std::filesystem::path path_;
  int owner_;  ///< A forked child leaves the folder to its parent.
};

/// Returns `path`.
std::string write_file(std::string path, std::string_view contents);

}  // namespace tensorglass::hosts
