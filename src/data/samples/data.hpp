#pragma once

#include <functional>

#include "data/samples/arrays.hpp"
#include "data/samples/file_list.hpp"

namespace tg {

/// Receives an assumption or a warning. It is never empty.
using Note = std::function<void(const std::string&)>;

/// What the user gave as DATA, before it meets a model: arrays, or images or sounds that are not
/// yet read.
struct Data {
  std::vector<NamedArray> arrays;
  FileList images;
  bool is_folder = false;
  FileList sounds;
};

/// Takes a NumPy file, an image, a WAV file, or a folder with images or else WAV files at any
/// depth, of which the other files are left out. Errors name the path.
Data read_data(const std::string& path, const Note& note, const LentArrays& lent = {});

}  // namespace tg
