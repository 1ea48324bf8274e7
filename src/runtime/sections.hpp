#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

// The container of a package: a header, and named sections. docs/internals/formats.md describes it.
namespace tg {

struct SectionParts {
  std::string_view name;
  std::vector<ByteSpan> parts;  ///< The parts are stored one after another.
};

Bytes write_sections(const std::vector<SectionParts>& sections);

/// Makes the length and the checksum in a file's header those of its contents.
void seal_sections(Bytes& file);

/// Whether the file starts as a package does, even a damaged one.
bool starts_as_package(ByteSpan file);

/// Refuses, as bad input, a file that is foreign, of another version, cut short or damaged.
void check_sections(ByteSpan file);

/// `file` must have been checked. A section that is missing or lies outside it is bad input.
ByteSpan find_section(ByteSpan file, std::string_view name);

/// Gives a hash of 128 bits, as 32 hexadecimal digits. It tells contents apart, but is not
/// cryptographic.
std::string content_hash(ByteSpan contents);

}  // namespace tg
