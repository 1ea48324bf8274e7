#include "data/samples/data.hpp"

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/samples/audio.hpp"
#include "data/samples/image.hpp"

namespace tg {
namespace {

namespace fs = std::filesystem;

/// Whether the user may have meant this file as a sample.
bool is_other_sample(const std::string& name) {
  constexpr std::string_view kEndings[] = {".avif", ".flac", ".gif",  ".heic", ".m4a",
                                           ".mp3",  ".npy",  ".npz",  ".ogg",  ".pgm",
                                           ".ppm",  ".tif",  ".tiff", ".wav"};
  return std::ranges::count(kEndings, ending_of(name)) > 0;
}

Data read_folder(const std::string& folder, const Note& note) {
  FileList files = list_files(folder);
  const bool has_images = std::ranges::any_of(files.names, has_image_ending);
  const auto is_taken = has_images ? has_image_ending : has_wav_ending;
  std::vector<std::string> others;
  std::erase_if(files.names, [&](const std::string& name) {
    if (!is_taken(name) && is_other_sample(name)) others.push_back(name);
    return !is_taken(name);
  });
  if (files.names.empty()) {
    bad_input("{}: is a folder without JPEG, PNG, WebP or BMP images, or WAV files{}",
              printable(folder),
              others.empty() ? ""
                             : fmt::format("; convert files such as {}, or stack them in one .npy",
                                           quote(others[0])));
  }
  if (!others.empty()) {
    note(fmt::format("{}: leaving out {} that {} not {}, such as {}", printable(folder),
                     count_text(std::ssize(others), "file"), others.size() == 1 ? "is" : "are",
                     has_images ? "JPEG, PNG, WebP or BMP" : "WAV", quote(others[0])));
  }
  Data data{.is_folder = true};
  (has_images ? data.images : data.sounds) = std::move(files);
  return data;
}

}  // namespace

Data read_data(const std::string& path, const Note& note, const LentArrays& lent) {
  if (lent.contains(path)) return {.arrays = read_arrays(path, lent)};
  if (is_folder(path)) return read_folder(path, note);
  const Bytes start = read_start(path, 12);
  const FileList alone{fs::path(path).parent_path(), {fs::path(path).filename()}};
  if (has_wav_ending(path) || is_wav(start)) return {.sounds = alone};
  if (has_image_ending(path) || is_image(start)) return {.images = alone};
  return {.arrays = read_arrays(path)};
}

}  // namespace tg
