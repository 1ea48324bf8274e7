#include "api/options/cache_key.hpp"

#include "api/options/option_table.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "base/hash.hpp"
#include "data/samples/arrays.hpp"
#include "data/samples/file_list.hpp"
#include "graph/text.hpp"

namespace tg::api {
namespace {

using tensorglass::Options;

/// Spells values out such that no two lists of them give the same text.
class Key {
 public:
  template <class... Values>
  void add(const Values&... values) {
    (add_one(values), ...);
  }

  void add_file(const std::string& path) {
    if (path.empty()) return add(path);
    if (!is_folder(path)) return add(content_hash(map_file(path)->bytes()));
    const FileList files = list_files(path);
    add(files.names);
    for (int64_t i = 0; i < files.count(); ++i) add(content_hash(read_unkept_file(files.path(i))));
  }

  void add_arrays(const std::vector<NamedArray>& arrays) {
    add(arrays.size());
    for (const auto& [name, array] : arrays)
      add(name, array.type.dtype, array.type.shape, content_hash(array.bytes()));
  }

  void add_graph(const Graph& graph) {
    Blobs blobs;
    add(content_hash(as_bytes(to_text(graph, blobs))));
    for (const auto& blob : blobs.all()) add(content_hash(*blob));
  }

  std::string hash() const { return content_hash(as_bytes(text_)); }

 private:
  template <class T>
  void add_one(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      text_ += fmt::format("{}:{}", value.size(), value);
    } else if constexpr (std::is_enum_v<T>) {
      add(static_cast<int>(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      text_ += fmt::format("{};", value);
    } else if constexpr (requires { value.has_value(); }) {
      add(value.has_value());
      if (value) add(*value);
    } else if constexpr (requires { value.first; }) {
      add(value.first, value.second);
    } else {
      add(value.size());
      for (const auto& item : value) add(item);
    }
  }

  std::string text_;
};

}  // namespace

bool is_cacheable(const Options& options) {
  // A dump needs the stages to run.
  if (!options.dump_after.empty()) return false;
  if (options.custom_operators.empty() && !options.custom_metric) return true;
  if (options.note)
    options.note("the cache is not used, since it cannot tell one callback from another");
  return false;
}

std::string cache_key(const std::string& path, const Package& read, const Options& options) {
  Key key;
  key.add(tensorglass::version(), read.target.name, read.target.text);
  key.add_file(path);
  // The graph has the shapes, the values that decide shapes, and the weights from external files.
  key.add_graph(read.graph);
  for (const OptionRow& row : option_table()) {
    if (row.keyed < Keyed::Yes) continue;
    if (!row.names_file()) {
      std::visit([&](const auto* value) { key.add(*value); }, row.field_in(options));
      continue;
    }
    const std::string& file = *std::get<std::string*>(row.field_in(options));
    options.arrays.contains(file) ? key.add_arrays(read_arrays(file, options.arrays))
                                  : key.add_file(file);
  }
  return key.hash();
}

}  // namespace tg::api
