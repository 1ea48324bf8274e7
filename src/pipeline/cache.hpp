#pragma once

#include <filesystem>

#include "runtime/bundle.hpp"

namespace tg::pipeline {

/// Compiled models in a folder, which any number of threads and processes may share. Its own files
/// are `tensorglass-KEY.tgx`, `tensorglass-KEY.tmp` and `tensorglass.lock`; it touches no other.
/// Trouble with the folder is a note, and never an error.
class Cache {
 public:
  using Note = std::function<void(const std::string&)>;

  /// `note` may be empty.
  Cache(std::filesystem::path folder, int64_t most_bytes, Note note);

  /// Gives null unless there is a sound entry. `key` is a content_hash().
  std::shared_ptr<const Bundle> find(const std::string& key) const;

  /// If several callers miss one key at the same time, one calls `make` and the others wait for it.
  /// The entries that have been unused the longest make room.
  std::shared_ptr<const Bundle> find_or_make(const std::string& key,
                                             const std::function<Bundle()>& make) const;

 private:
  std::filesystem::path path_of(const std::string& key, std::string_view ending) const;
  std::shared_ptr<const Bundle> open(const std::string& key, std::string& damage) const;
  void store(const std::string& key, ByteSpan file) const;
  void make_room(int64_t bytes) const;
  void tell(const std::string& text) const;

  std::filesystem::path folder_;
  int64_t most_bytes_;
  Note note_;
};

}  // namespace tg::pipeline
