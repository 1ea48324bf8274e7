#include "runtime/sections.hpp"

#include <xxhash.h>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/math.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

constexpr std::string_view kMagic = "\x89TGX\r\n\x1A\n";
constexpr uint32_t kVersion = 1;
constexpr size_t kSectionAlignment = 64;

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t sections;
  uint64_t file_bytes;
  uint64_t checksum;  ///< The XXH3 hash of all that follows the header.
};

struct SectionEntry {
  char name[16];  ///< The name is padded with zeros.
  uint64_t offset;
  uint64_t size;
};

uint64_t checksum(ByteSpan file) {
  return XXH3_64bits(file.data() + sizeof(Header), file.size() - sizeof(Header));
}

std::optional<SectionEntry> entry_of(ByteSpan file, std::string_view name) {
  if (!starts_as_package(file) || file.size() < sizeof(Header)) return std::nullopt;
  const size_t count = std::min<size_t>(load<Header>(file.data()).sections,
                                        (file.size() - sizeof(Header)) / sizeof(SectionEntry));
  for (size_t i = 0; i < count; ++i) {
    const auto entry = load<SectionEntry>(&file[sizeof(Header) + i * sizeof(SectionEntry)]);
    if (std::string_view(entry.name, strnlen(entry.name, sizeof entry.name)) == name) return entry;
  }
  return std::nullopt;
}

}  // namespace

Bytes write_sections(const std::vector<SectionParts>& sections, int64_t most_bytes) {
  Header header{{}, kVersion, static_cast<uint32_t>(sections.size())};
  kMagic.copy(header.magic, sizeof header.magic);
  Bytes file;
  append(file, header);
  size_t end = sizeof(Header) + sections.size() * sizeof(SectionEntry);
  for (const auto& [name, parts] : sections) {
    SectionEntry entry{{}, round_up(end, kSectionAlignment), 0};
    name.copy(entry.name, sizeof entry.name);
    for (const ByteSpan part : parts) entry.size += part.size();
    end = entry.offset + entry.size;
    append(file, entry);
  }
  if (std::cmp_greater(end, most_bytes)) {
    unsupported(
        "the package would take {}, past the limit of {}; give --no-fallback, or fewer shapes or "
        "plans",
        size_text(static_cast<int64_t>(end)), size_text(most_bytes));
  }
  file.reserve(end);
  for (const SectionParts& section : sections) {
    file.resize(round_up(file.size(), kSectionAlignment));
    for (const ByteSpan part : section.parts) append_bytes(file, part);
  }
  seal_sections(file);
  return file;
}

void seal_sections(Bytes& file) {
  if (file.size() < sizeof(Header)) return;
  auto header = load<Header>(file.data());
  header.file_bytes = file.size();
  header.checksum = checksum(file);
  store(file.data(), header);
}

bool starts_as_package(ByteSpan file) { return as_text(file).starts_with(kMagic.substr(0, 4)); }

void check_sections(ByteSpan file) {
  if (!as_text(file).starts_with(kMagic)) bad_input("it is not a Tensorglass package");
  if (file.size() < sizeof(Header)) bad_input("the package is cut short");
  const auto header = load<Header>(file.data());
  if (header.version != kVersion) {
    bad_input(
        "the package has format version {}, and this release reads version {}; update Tensorglass, "
        "or compile the model again",
        header.version, kVersion);
  }
  if (header.file_bytes != file.size()) {
    bad_input("the package should have {} bytes, but has {}", header.file_bytes, file.size());
  }
  if (header.checksum != checksum(file))
    bad_input("the package is damaged: its checksum does not match");
  if (header.sections > (file.size() - sizeof(Header)) / sizeof(SectionEntry))
    bad_input("the package is damaged: it has no room for {} sections", header.sections);
}

std::vector<SectionParts> sections_of(ByteSpan file) {
  std::vector<SectionParts> sections;
  for (size_t i = 0; i < load<Header>(file.data()).sections; ++i) {
    const std::string_view field = as_text(
        file.subspan(sizeof(Header) + i * sizeof(SectionEntry), sizeof(SectionEntry::name)));
    const std::string_view name = field.substr(0, field.find('\0'));
    sections.push_back({name, {find_section(file, name)}});
  }
  return sections;
}

bool has_section(ByteSpan file, std::string_view name) { return entry_of(file, name).has_value(); }

ByteSpan find_section(ByteSpan file, std::string_view name) {
  const std::optional<SectionEntry> entry = entry_of(file, name);
  if (!entry) bad_input("the package has no section {}", quote(name));
  if (entry->offset > file.size() || entry->size > file.size() - entry->offset)
    bad_input("the package's section {} lies outside the file", quote(name));
  return file.subspan(entry->offset, entry->size);
}

}  // namespace tg
