#include "formats/samples/file_list.hpp"

#include <algorithm>
#include <filesystem>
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
  std::string loose = lower_case(path);
  const std::string ending = ending_of(path);
  if (has_image_ending(path) || ending == ".txt" || ending == ".npy")
    loose.resize(loose.size() - ending.size());
  std::vector<std::string> keys;
  for (size_t start = loose.size(); start-- > 0 && keys.size() < kMostKeys;) {
    if (start > 0 && path[start - 1] != '/') continue;
    keys.push_back('~' + loose.substr(start));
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

std::string ending_of(std::string_view name) {
  const size_t dot = name.find_last_of("./\\");
  return dot == name.npos || name[dot] != '.' ? "" : lower_case(name.substr(dot));
}

bool has_image_ending(std::string_view name) {
  const std::string ending = ending_of(name);
  return ending == ".jpg" || ending == ".jpeg" || ending == ".jfif" || ending == ".png";
}

FileList list_files(const std::string& folder) {
  FileList list{folder};
  std::vector<fs::path> above;
  add_files(list, {}, above);
  return list;
}

std::vector<std::vector<size_t>> match_names(const FileList& files,
                                             std::span<const std::string> names) {
  std::unordered_map<std::string, std::vector<size_t>> names_by_key;
  for (size_t name = 0; name < names.size(); ++name) {
    for (const std::string& key : keys_of(names[name])) names_by_key[key].push_back(name);
  }
  struct Claim {
    size_t strength = 0;
    int64_t file = -1;
    int64_t rival = -1;
  };
  std::vector<Claim> claims(names.size());
  for (int64_t file = 0; file < files.count(); ++file) {
    const std::vector<std::string> keys =
        keys_of(fs::absolute(files.path(file)).lexically_normal());
    for (size_t strength = keys.size(); strength > 0; --strength) {
      const auto found = names_by_key.find(keys[strength - 1]);
      if (found == names_by_key.end()) continue;
      for (const size_t name : found->second) {
        Claim& claim = claims[name];
        if (strength == claim.strength) claim.rival = file;
        if (strength > claim.strength) claim = {strength, file};
      }
      break;
    }
  }
  std::vector<std::vector<size_t>> matches(files.count());
  for (size_t name = 0; name < names.size(); ++name) {
    const Claim& claim = claims[name];
    if (claim.rival >= 0) {
      bad_input("{} could mean the image {} or {}; give it with its folder and ending",
                quote(names[name]), quote(files.names[claim.file]),
                quote(files.names[claim.rival]));
    }
    if (claim.file >= 0) matches[claim.file].push_back(name);
  }
  return matches;
}

}  // namespace tg
