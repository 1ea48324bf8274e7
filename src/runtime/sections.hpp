#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/file.hpp"

// The container of a package: a header, and named sections.
//
// A .tgx file of version 1 starts with fields of so many bytes. Numbers are little-endian.
//
//   8: 89 54 47 58 0D 0A 1A 0A
//   4: the version
//   4: the number of sections
//   8: the file's length
//   8: the XXH3 64-bit hash of all that follows
//   32 a section: its name in 16 bytes, its offset and its length
//
// The sections `target.name` and `target` hold the target file. `graphs` holds each plan in the
// graph's text form, and `blob.sizes` and `blobs` hold the constants, each stored once. The section
// `index` has these lines:
//
// - `stamp "KEY"` appears only in an entry of the cache.
// - `input "NAME"` appears once for each input.
// - `shapes [1, 3, 48, 192]` starts a set of shapes.
// - `plan "NAME" BYTES` gives a plan of that set and the length of its graph. `exact` follows if it
//   has the main plan's results, `stand_in` if it computes the NPU's arithmetic on the CPU, and
//   `sqnr=DB` if that was measured.
namespace tg {

struct SectionParts {
  std::string_view name;
  std::vector<ByteSpan> parts;  ///< The parts are stored one after another.
};

/// Only the package of a language model has this section. See language/files/package.hpp.
inline constexpr std::string_view kLanguageSection = "language";

/// A file that would have over `most_bytes` is Unsupported.
Bytes write_sections(const std::vector<SectionParts>& sections, int64_t most_bytes = kMaxFileBytes);

/// Makes the length and the checksum in a file's header those of its contents.
void seal_sections(Bytes& file);

/// Whether the file starts as a package does, even a damaged one.
bool starts_as_package(ByteSpan file);

/// Refuses, as bad input, a file that is foreign, of another version, cut short or damaged.
void check_sections(ByteSpan file);

/// `file` may be any bytes, such as the start of a package.
bool has_section(ByteSpan file, std::string_view name);

/// The sections of a file that write_sections() gave. They point into it.
std::vector<SectionParts> sections_of(ByteSpan file);

/// `file` must have been checked. A section that is missing or lies outside it is bad input.
ByteSpan find_section(ByteSpan file, std::string_view name);

}  // namespace tg
