#include "common/report_folder.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tensorglass/error.hpp"

namespace tensorglass::hosts {
namespace {

namespace fs = std::filesystem;

// Keys of our JSON, which a page holds too.
constexpr std::string_view kPageMark = "\"next_steps\"";
constexpr std::string_view kNodesMark = "\"ours\"";

bool has_mark(const std::string& path, std::string_view mark) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.view().find(mark) != std::string_view::npos;
}

void require_replaceable(const std::string& path, std::string_view mark) {
  if (std::error_code error; !fs::exists(path, error) || has_mark(path, mark)) return;
  throw Error(ErrorKind::BadInput, path +
                                       ": cannot be written: the file there is not of an earlier "
                                       "report; move it away, or choose another folder");
}

std::string page_path(const std::string& folder, int part) {
  return fs::absolute(folder) / ("part" + std::to_string(part) + ".html");
}

}  // namespace

std::string claim_page(const std::string& folder, int part) {
  std::string path = page_path(folder, part);
  require_replaceable(path, kPageMark);
  unlink(path.c_str());
  return path;
}

void finish_report(const std::string& folder, const std::string& nodes_json, int parts) {
  const std::string path = folder + "/nodes.json";
  require_replaceable(path, kNodesMark);
  const std::string unfinished = path + "." + std::to_string(gettid()) + ".tmp";
  std::error_code error;
  try {
    fs::create_directories(folder, error);
    if (!(std::ofstream(unfinished, std::ios::binary) << nodes_json).flush())
      throw Error(ErrorKind::BadInput, path + ": cannot be written");
    fs::rename(unfinished, path, error);
    if (error) throw Error(ErrorKind::BadInput, path + ": cannot be written: " + error.message());
  } catch (const Error&) {
    unlink(unfinished.c_str());
    throw;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const long part = name.starts_with("part") ? std::strtol(&name[4], nullptr, 10) : 0;
    if (part > parts && name == "part" + std::to_string(part) + ".html" &&
        has_mark(entry.path(), kPageMark))
      unlink(entry.path().c_str());
  }
}

}  // namespace tensorglass::hosts
