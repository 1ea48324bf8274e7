#include "data/samples/data.hpp"

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/samples/image.hpp"

namespace tg {
namespace {

namespace fs = std::filesystem;

/// Whether the user may have meant this file as a sample.
bool is_other_sample(const std::string& name) {
  constexpr std::string_view kEndings[] = {".avif", ".gif", ".heic", ".npy", ".npz",
                                           ".pgm",  ".ppm", ".tif",  ".tiff"};
  return std::ranges::count(kEndings, ending_of(name)) > 0;
}

FileList images_in(const std::string& folder, const Note& note) {
  FileList files = list_files(folder);
  std::vector<std::string> others;
  std::ranges::copy_if(files.names, std::back_inserter(others), is_other_sample);
  std::erase_if(files.names, [](const std::string& name) { return !has_image_ending(name); });
  if (files.names.empty()) {
    bad_input("{}: is a folder without JPEG, PNG, WebP or BMP images{}", printable(folder),
              others.empty() ? ""
                             : fmt::format("; convert files such as {}, or stack them in one .npy",
                                           quote(others[0])));
  }
  if (!others.empty()) {
    note(fmt::format("{}: leaving out {} that {} not JPEG, PNG, WebP or BMP, such as {}",
                     printable(folder), count_text(std::ssize(others), "file"),
                     others.size() == 1 ? "is" : "are", quote(others[0])));
  }
  return files;
}

}  // namespace

Data read_data(const std::string& path, const Note& note, const LentArrays& lent) {
  if (lent.contains(path)) return {.arrays = read_arrays(path, lent)};
  if (is_folder(path)) return {.images = images_in(path, note), .is_folder = true};
  if (!has_image_ending(path) && !is_image(read_start(path, 12)))
    return {.arrays = read_arrays(path)};
  return {.images = {fs::path(path).parent_path(), {fs::path(path).filename()}}};
}

}  // namespace tg
