#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// UTF-8, as far as tokens need it.
namespace tg::language {

/// The bytes of the character that starts `text`, which must be valid and not empty.
size_t character_size(std::string_view text);

bool is_valid_utf8(std::string_view text);

/// Replaces each maximal invalid part by U+FFFD, as Unicode recommends.
std::string as_valid_utf8(std::string_view bytes);

/// The size of `bytes` without a last character that more bytes could complete.
size_t whole_characters(std::string_view bytes);

/// `form` is "NFC", "NFD", "NFKC" or "NFKD", and `text` must be valid.
std::string normalised(std::string_view text, std::string_view form);

/// What Python's repr() puts between two of `mark`.
std::string escaped_as_in_python(std::string_view text, char mark);

/// These two convert to and from the visible characters by which byte-level BPE spells each byte.
/// A text with other characters comes back as it is.
std::string spell_bytes(std::string_view bytes);
std::string spelled_bytes(std::string_view text);

}  // namespace tg::language
