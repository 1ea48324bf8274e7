#include "common/scratch_folder.hpp"

#include <unistd.h>

#include <fstream>

#include "tensorglass/error.hpp"

namespace tensorglass::hosts {

ScratchFolder::ScratchFolder() : owner_(getpid()) {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "tensorglass-XXXXXX";
  if (error || !mkdtemp(name.data()))
    throw Error(ErrorKind::Fault,
                "Tensorglass needs a folder for temporary files; set TMPDIR to one");
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  if (getpid() == owner_) std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::without_path(std::string text) const {
  const std::string prefix = path("");
  for (size_t at = 0; (at = text.find(prefix, at)) != std::string::npos;)
    text.erase(at, prefix.size());
  return text;
}

std::string write_file(std::string path, std::string_view contents) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::ofstream file(path, std::ios::binary);
  if (!(file << contents).flush()) throw Error(ErrorKind::BadInput, path + ": cannot be written");
  return path;
}

}  // namespace tensorglass::hosts
