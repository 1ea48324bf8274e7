#include "backends/ethos_u/payload.hpp"

#include "base/error.hpp"

namespace tg::ethos_u {
namespace {

constexpr std::string_view kMagic = "COP1";
enum Record : uint8_t { kConfiguration = 1, kCommands = 2, kNothing = 5 };
/// The compiler's release 0, patch 1, which the driver only logs.
constexpr uint32_t kReleaseBits = 0x00100000;
constexpr size_t kCommandAlignment = 16;

}  // namespace

std::string configuration_name(uint32_t word) {
  static constexpr const char* kProducts[] = {"ethos-u55", "ethos-u65", "ethos-u85"};
  if (word >> 28 >= std::size(kProducts))
    bad_input("its configuration word {:#x} names no Ethos-U", word);
  return fmt::format("{}-{}", kProducts[word >> 28], 1 << (word & 15));
}

Payload parse_payload(ByteSpan bytes) {
  if (as_text(bytes).starts_with("COP2"))
    unsupported("its Ethos-U payload has the format COP2; compile it with Vela's default, COP1");
  if (!as_text(bytes).starts_with(kMagic) || bytes.size() % 4 != 0) {
    bad_input("its Ethos-U payload is not \"{}\" followed by whole words", kMagic);
  }
  bytes = bytes.subspan(kMagic.size());
  const auto take_words = [&](size_t count) {
    if (count > bytes.size() / 4) bad_input("its Ethos-U payload is cut short");
    const ByteSpan taken = bytes.first(count * 4);
    bytes = bytes.subspan(taken.size());
    return taken;
  };
  std::optional<uint32_t> configuration;
  std::optional<ByteSpan> commands;
  uint32_t architecture = 0;
  while (!bytes.empty()) {
    const ByteSpan tag = take_words(1);
    if (tag[0] == kConfiguration) {
      const ByteSpan words = take_words(2);
      configuration = load<uint32_t>(words.data());
      architecture = load<uint32_t>(&words[4]);
    } else if (tag[0] == kCommands && !commands) {
      commands = take_words(size_t{tag[1]} << 16 | load<uint16_t>(&tag[2]));
    } else if (tag[0] != kNothing) {
      bad_input("its Ethos-U payload has an unexpected record of type {}", tag[0]);
    }
  }
  if (!configuration || !commands) {
    bad_input("its Ethos-U payload has no {}", commands ? "configuration" : "commands");
  }
  return {*configuration, *commands, architecture};
}

uint32_t architecture_word(uint32_t configuration) {
  constexpr uint32_t kU85 = 2;
  return configuration >> 28 == kU85 ? 0x20007000 : 0x10066001;
}

std::optional<std::string> queue_obstacle(ByteSpan commands) {
  constexpr size_t kMostQueueBytes = 16 << 20;
  if (commands.size() <= kMostQueueBytes) return std::nullopt;
  return fmt::format("its commands take {} bytes, and the NPU's queue (QSIZE) holds at most 16 MiB",
                     commands.size());
}

Bytes write_payload(const Payload& payload) {
  const size_t words = payload.commands.size() / 4;
  if (const auto why = queue_obstacle(payload.commands)) unsupported("{}", *why);
  Bytes bytes;
  append_bytes(bytes, as_bytes(kMagic));
  append<uint32_t>(bytes, kConfiguration | kReleaseBits);
  append(bytes, payload.configuration);
  append(bytes, architecture_word(payload.configuration));
  while ((bytes.size() + 4) % kCommandAlignment != 0) append<uint32_t>(bytes, kNothing);
  append<uint32_t>(bytes, kCommands | (words >> 16) << 8 | (words & 0xFFFF) << 16);
  append_bytes(bytes, payload.commands);
  return bytes;
}

}  // namespace tg::ethos_u
