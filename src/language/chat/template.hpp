#pragma once

#include <span>
#include <string>

#include "language/model.hpp"
#include "tensorglass/language.hpp"

namespace tg::language {

/// The prompt for a model's next answer, by its chat template. Templates are untrusted: they are in
/// the part of Jinja that chat templates use, and their time and memory are limited. A template
/// that is wrong or refuses the messages is bad input, and one that needs more is Unsupported.
std::string chat_prompt(const TextSetup& setup, std::span<const tensorglass::Message> messages);

}  // namespace tg::language
