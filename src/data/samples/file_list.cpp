#include "data/samples/file_list.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace tg {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

/// `above` has the real paths of the folders that lead here, to which a link may lead back.
void add_files(FileList& list, const fs::path& relative, std::vector<fs::path>& above) {
  const fs::path folder = list.folder / relative;
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (std::count(above.begin(), above.end(), real) > 0) return;
  std::vector<std::pair<std::string, bool>> entries;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    // A broken link stays in the list, so that whoever reads it names it.
    std::error_code broken;
    const std::string name = at->path().filename();
    if (is_hidden(name) || at->is_other(broken)) continue;
    entries.emplace_back(name, at->is_directory(broken));
    if (list.count() + std::ssize(entries) > kMaxListedFiles)
      bad_input("{}: has more than the limit of {} files", printable(list.folder), kMaxListedFiles);
  }
  if (error) bad_input("{}: cannot be read: {}", printable(folder.string()), error.message());
  std::sort(entries.begin(), entries.end());
  above.push_back(real);
  for (const auto& [name, is_directory] : entries) {
    if (is_directory) {
      add_files(list, relative / name, above);
    } else {
      list.names.push_back(relative / name);
    }
  }
  above.pop_back();
}

/// The forms of a path that are compared, the weakest first: its last part, then its last two and
/// so on, each first without case and ending and then as it is.
std::vector<std::string> keys_of(std::string path) {
  constexpr size_t kMostKeys = 16;
  std::replace(path.begin(), path.end(), '\\', '/');
  const std::string ending = ending_of(path);
  const bool is_known =
      has_image_ending(path) || ending == ".txt" || ending == ".npy" || ending == ".wav";
  const size_t end = path.size() - (is_known ? ending.size() : 0);
  std::vector<std::string> keys;
  for (size_t start = end; start-- > 0 && keys.size() < kMostKeys;) {
    if (start > 0 && path[start - 1] != '/') continue;
    keys.push_back('~' + folded(path.substr(start, end - start)));
    keys.push_back('=' + path.substr(start));
  }
  return keys;
}

}  // namespace

std::string FileList::path(int64_t index) const { return fs::path(folder) / names[index]; }

bool is_folder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

std::string folded(std::string_view name) {
  const std::string text(name);
  const std::unique_ptr<uint8_t, void (*)(void*)> result(
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : lower_case(name);
}

std::string ending_of(std::string_view name) {
  const size_t dot = name.find_last_of("./\\");
  return dot == name.npos || name[dot] != '.' ? "" : lower_case(name.substr(dot));
}

bool has_image_ending(std::string_view name) {
  const std::string ending = ending_of(name);
  return ending == ".jpg" || ending == ".jpeg" || ending == ".jfif" || ending == ".png" ||
         ending == ".webp" || ending == ".bmp";
}

FileList list_files(const std::string& folder) {
  FileList list{folder};
  std::vector<fs::path> above;
  add_files(list, {}, above);
  return list;
}

std::vector<std::vector<size_t>> match_names(const FileList& files,
                                             std::span<const std::string> names) {
  /// The files for which a key is the strongest that any name has.
  struct Claim {
    int64_t file = -1;
    int64_t rival = -1;
  };
  std::unordered_map<std::string, Claim> claims;
  for (const std::string& name : names) {
    for (std::string& key : keys_of(name)) claims.try_emplace(std::move(key));
  }
  const auto strongest = [&](const std::string& path, bool only_claimed) -> Claim* {
    const std::vector<std::string> keys = keys_of(path);
    for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
      const auto found = claims.find(*key);
      if (found != claims.end() && (!only_claimed || found->second.file >= 0))
        return &found->second;
    }
    return nullptr;
  };
  for (int64_t file = 0; file < files.count(); ++file) {
    if (Claim* claim = strongest(fs::absolute(files.path(file)).lexically_normal(), false))
      (claim->file < 0 ? claim->file : claim->rival) = file;
  }
  std::vector<std::vector<size_t>> matches(files.count());
  for (size_t name = 0; name < names.size(); ++name) {
    const Claim* claim = strongest(names[name], true);
    if (!claim) continue;
    if (claim->rival >= 0) {
      bad_input("{} could mean the image {} or {}; give it with its folder and ending",
                quote(names[name]), quote(files.names[claim->file]),
                quote(files.names[claim->rival]));
    }
    matches[claim->file].push_back(name);
  }
  return matches;
}

}  // namespace tg
