#include "api/files/build_folder.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/output_folder.hpp"
#include "deploy/c_text.hpp"
#include "quant/recipe.hpp"
#include "report/json.hpp"

namespace tg::api {
namespace {

namespace fs = std::filesystem;

/// Gives an empty string unless the path is a readable file. The file is not recorded as an input.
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
/// This is the only file in a subfolder.
constexpr std::string_view kZephyrModule = "zephyr/module.yml";
constexpr std::string_view kBasisMark = "none is from silicon";
/// The first file of each list is the command's JSON report.
constexpr KnownFile kOfCompile[] = {
    {"report.json", "\"next_steps\""}, {"report.html", "\"next_steps\""},
    {"model.tgx", "\x89TGX"},          {"model.h", kSourceMark},
    {"model.c", kSourceMark},          {"model_self_test.c", kSourceMark},
    {"model.tflite", "Tensorglass"},   {"model.onnx", "tensorglass"},
    {"model.pte", "tensorglass"},      {"recipe.toml", "format = "}};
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
  EarlierBuild(fs::path folder, std::span<const KnownFile> known,
               std::span<const std::string> inputs)
      : folder_(std::move(folder)), known_(known), inputs_(inputs) {}

  std::set<std::string> by_list(const std::string& list) const {
    std::set<std::string> names;
    std::istringstream lines(list);
    for (std::string hash, name; lines >> hash >> name;) {
      if ((name.find('/') == std::string::npos || name == kZephyrModule) &&
          !name.starts_with('.') && content_hash(as_bytes(text_if_any(folder_ / name))) == hash)
        names.insert(name);
    }
    return names;
  }

  std::set<std::string> by_contents() const {
    const std::string report = text_if_any(folder_ / known_[0].name);
    const bool has_report = report.ends_with("\n}\n") && is_marked(known_[0]);
    std::set<std::string> names;
    for (const KnownFile& file : known_) {
      if (!is_marked(file)) continue;
      if (file.mark == kSourceMark ? !c::is_edited(text_if_any(folder_ / file.name))
                                   : has_report && is_of_report(file.name, report))
        names.emplace(file.name);
    }
    return names;
  }

 private:
  bool is_marked(const KnownFile& file) const {
    return text_if_any(folder_ / file.name).find(file.mark) != std::string::npos;
  }

  /// Users edit recipes, and `quantize` and `optimize` write models too. So such a file counts only
  /// if the report has the words that we would have written about it.
  bool is_of_report(std::string_view name, const std::string& report) const {
    const fs::path path = folder_ / name;
    const auto has = [&](const std::string& words) { return report.find(words) != report.npos; };
    const auto has_field = [&](const char* key, const report::Json& value) {
      const std::string field = fmt::format("\"{}\": {}", key, report::to_string(value));
      return has(field) || has(field.substr(0, field.size() - 1) + ',');
    };
    if (name == "recipe.toml")
      return has("\"recipe\": ") ? has_field("recipe", text_if_any(path)) : is_written_recipe(path);
    std::error_code error;
    if (name == "model.pte") return has_field("flash_bytes", fs::file_size(path, error));
    if (name != "model.onnx" && name != "model.tflite") return true;
    if (has(fmt::format("{}\",\n    \"next_command\"", name)) ||
        (name == "model.tflite" && has_field("flash_bytes", fs::file_size(path, error))))
      return true;
    // A model of this name may have been the source, unless that is another input now.
    const bool may_be_source = has(fmt::format("{}\",\n  \"target\"", name)) &&
                               std::ranges::none_of(inputs_, [&](const std::string& input) {
                                 return has_field("file", input) && !is_same_file(input, path);
                               });
    return !may_be_source &&
           fs::last_write_time(path, error) <= fs::last_write_time(folder_ / known_[0].name, error);
  }

  fs::path folder_;
  std::span<const KnownFile> known_;
  std::span<const std::string> inputs_;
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

  const EarlierBuild earlier(folder, known, inputs);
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
    // For an input, staging gives the better message. Writing the same bytes again loses nothing.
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
  // The subfolder goes only if that has left it empty.
  if (own.contains(std::string(kZephyrModule))) rmdir(path_of("zephyr").c_str());
}

}  // namespace tg::api
