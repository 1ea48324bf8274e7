#pragma once

#include <span>
#include <string>
#include <vector>

namespace tg {

/// Files at any depth of one folder.
struct FileList {
  std::string folder;
  /// Relative to the folder, and sorted byte by byte, a path's parts one after the other.
  std::vector<std::string> names;

  int64_t count() const { return std::ssize(names); }
  std::string path(int64_t index) const;
};

inline constexpr int64_t kMaxListedFiles = int64_t{1} << 21;

bool is_folder(const std::string& path);

/// Gives one text for names that differ only in case or in how their letters are encoded, as the
/// accents in a Mac's file names do.
std::string folded(std::string_view name);

/// The ending in lower case, such as ".jpg", or nothing if there is none.
std::string ending_of(std::string_view name);

/// Whether the ending is that of a JPEG, PNG, WebP or BMP file.
bool has_image_ending(std::string_view name);

/// Follows links, and leaves out hidden files and folders and those that an archiver or a file
/// server adds.
FileList list_files(const std::string& folder);

/// For each of `files`, the indices of the `names` that mean it. Names may come from another
/// machine: folders count as far as both have them, and case and ending only to break a tie. A name
/// that fits two files equally well is bad input.
std::vector<std::vector<size_t>> match_names(const FileList& files,
                                             std::span<const std::string> names);

}  // namespace tg
