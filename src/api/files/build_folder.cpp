#include "api/files/build_folder.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "base/output_folder.hpp"
#include "deploy/tflite_micro/c_files.hpp"
#include "quant/recipe.hpp"
#include "report/json.hpp"
#include "runtime/sections.hpp"

namespace tg::api {
namespace {

namespace fs = std::filesystem;

/// Empty unless it is a file that can be read. It is no input for having been looked at.
std::string text_if_any(const fs::path& path) try {
  std::error_code error;
  return fs::is_regular_file(path, error) ? std::string(as_text(MappedFile(path).bytes())) : "";
} catch (const Error&) {
  return "";
}

/// A name that a command writes, and some words that are in every such file of ours.
struct KnownFile {
  std::string_view name;
  std::string_view mark;
};

constexpr std::string_view kSourceMark = "/* Written by `tensorglass compile`";
constexpr std::string_view kBasisMark = "none is from silicon";
/// The first of each list is the command's JSON.
constexpr KnownFile kOfCompile[] = {
    {"report.json", "\"next_steps\""}, {"report.html", "\"next_steps\""},
    {"model.tgx", "\x89TGX"},          {"model.h", kSourceMark},
    {"model.c", kSourceMark},          {"model_self_test.c", kSourceMark},
    {"model.tflite", "Tensorglass"},   {"model.onnx", "tensorglass"},
    {"recipe.toml", "format = "}};
constexpr KnownFile kOfQualify[] = {{"qualify.json", "\"deliverables\""},
                                    {"tensors.csv", kBasisMark},
                                    {"remedy.csv", "Give this file to `compile --contract`."},
                                    {"mapping.md", kBasisMark},
                                    {"dma.csv", kBasisMark},
                                    {"dma.svg", kBasisMark},
                                    {"handshake.md", kBasisMark},
                                    {"timing.xlsx", "xl/workbook.xml"},
                                    {"stress.json", "\"simulated\""}};

/// Finds the files of a command's last run in a folder. Its list has a line for each, with the hash
/// of the contents and the name. Without the list, as in a copy of the visible files, they are
/// known by their contents.
class EarlierBuild {
 public:
  EarlierBuild(fs::path folder, std::span<const KnownFile> known)
      : folder_(std::move(folder)), known_(known) {}

  std::set<std::string> by_list(const std::string& list) const {
    std::set<std::string> names;
    std::istringstream lines(list);
    for (std::string hash, name; lines >> hash >> name;) {
      if (name.find('/') == std::string::npos && !name.starts_with('.') &&
          content_hash(as_bytes(text_if_any(folder_ / name))) == hash)
        names.insert(name);
    }
    return names;
  }

  std::set<std::string> by_contents() const {
    const auto json = report::Json::parse(text_if_any(folder_ / known_[0].name), nullptr, false);
    const bool has_json = json.is_object() && is_marked(known_[0]);
    std::set<std::string> names;
    for (const KnownFile& file : known_) {
      if (!is_marked(file)) continue;
      if (file.mark == kSourceMark ? !tflite::is_edited(text_if_any(folder_ / file.name))
                                   : has_json && suits(file.name, json))
        names.emplace(file.name);
    }
    return names;
  }

 private:
  bool is_marked(const KnownFile& file) const {
    return text_if_any(folder_ / file.name).find(file.mark) != std::string::npos;
  }

  /// Users edit recipes, and `quantize` and `optimize` write models too.
  bool suits(std::string_view name, const report::Json& json) const {
    const fs::path path = folder_ / name;
    const auto text_at = [&](const char* pointer) {
      const report::Json found = json.value(report::Json::json_pointer(pointer), report::Json());
      return found.is_string() ? found.get<std::string>() : "";
    };
    if (name == "recipe.toml") {
      const std::string recipe = text_at("/quantisation/recipe");
      return recipe.empty() ? is_written_recipe(path) : recipe == text_if_any(path);
    }
    if (name != "model.onnx" && name != "model.tflite") return true;
    std::error_code error;
    const bool is_reported = fs::path(text_at("/vendor/file")).filename() == name ||
                             (name == "model.tflite" && json.value("flash_bytes", report::Json()) ==
                                                            fs::file_size(path, error));
    return is_reported || (!is_same_file(text_at("/file"), path) &&
                           fs::last_write_time(path, error) <=
                               fs::last_write_time(folder_ / known_[0].name, error));
  }

  fs::path folder_;
  std::span<const KnownFile> known_;
};

}  // namespace

bool is_written_recipe(const std::string& path) try {
  const std::string text = text_if_any(path);
  return quant::recipe_text(quant::parse_recipe(text, {}, {})) == text;
} catch (const Error&) {
  return false;
}

void write_folder(Verb verb, const std::string& folder, std::vector<OutputFile> files,
                  const std::vector<std::string>& inputs) {
  const bool compiles = verb == Verb::Compile;
  const std::span known = compiles ? std::span<const KnownFile>(kOfCompile) : kOfQualify;
  const std::string list_name = compiles ? ".tensorglass-compile" : ".tensorglass-qualify";
  const auto path_of = [&](const std::string& name) { return (fs::path(folder) / name).string(); };
  std::set<std::string> names;
  for (const OutputFile& file : files) names.insert(file.path);
  const OutputFolder locked(folder, [&](const std::string& name) {
    return name == list_name || names.contains(name) ||
           std::ranges::count(known, name, &KnownFile::name) > 0;
  });

  const EarlierBuild earlier(folder, known);
  const std::string old_list = text_if_any(path_of(list_name));
  const std::set<std::string> own =
      old_list.empty() ? earlier.by_contents() : earlier.by_list(old_list);
  std::string list;
  const auto add_to_list = [&](const std::string& name, ByteSpan contents) {
    list += fmt::format("{} {}\n", content_hash(contents), name);
  };
  for (OutputFile& file : files) {
    const std::string name = std::exchange(file.path, path_of(file.path));
    std::error_code error;
    // Staging has the better message for an input, and writing the same bytes loses nothing.
    if (!own.contains(name) && fs::exists(fs::symlink_status(file.path, error)) &&
        !is_input(file.path, inputs) && text_if_any(file.path) != as_text(file.contents)) {
      cannot_write(file.path,
                   "the file there is not one that this command wrote, or has been changed since; "
                   "move it away, or choose another folder");
    }
    add_to_list(name, file.contents);
  }
  std::vector<std::string> outdated;
  for (const std::string& name : own) {
    if (names.contains(name)) continue;
    if (is_input(path_of(name), inputs)) {
      add_to_list(name, as_bytes(text_if_any(path_of(name))));
    } else {
      outdated.push_back(path_of(name));
    }
  }
  // The list is written first, so that it is right throughout the change.
  files.insert(files.begin(), {path_of(list_name), {list.begin(), list.end()}});
  locked.replace(files, std::move(outdated), inputs);
}

}  // namespace tg::api
