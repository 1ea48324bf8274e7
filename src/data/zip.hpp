#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"

struct zip;

namespace tg {

/// Reads a zip archive in memory, which must outlive it.
class ZipReader {
 public:
  struct Entry {
    std::string name;
    uint64_t index = 0;
    /// The unpacked size that the directory claims.
    uint64_t bytes = 0;
  };

  /// `kind` is such as ".npz", for the message about a damaged file.
  ZipReader(ByteSpan contents, std::string_view kind);

  const std::vector<Entry>& entries() const { return entries_; }
  /// Memory grows with what really unpacks, and never past the claimed size.
  Bytes unpack(const Entry& entry) const;

 private:
  std::shared_ptr<zip> archive_;
  std::vector<Entry> entries_;
};

/// An archive of these files, by name, without compression or dates.
Bytes write_zip(std::span<const std::pair<std::string, Bytes>> files);

}  // namespace tg
