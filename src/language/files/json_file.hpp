#pragma once

#include "base/file.hpp"
#include "language/files/folder.hpp"
#include "language/json.hpp"

namespace tg::language {

/// What `read` makes of a JSON file in a model's folder. Errors name the file.
template <class Read>
auto read_json_file(const std::string& folder, const std::string& name, const Read& read) {
  const std::string path = path_in(folder, name);
  const std::shared_ptr<const MappedFile> file = map_file(path, kMaxJsonBytes);
  return in_context([&] { return printable(path); },
                    [&] {
                      refuse_lfs_pointer(file->bytes());
                      return read_json(file->bytes(), "what a model has under that name", read);
                    });
}

}  // namespace tg::language
