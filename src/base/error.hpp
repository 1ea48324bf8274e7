#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "tensorglass/error.hpp"

namespace tg {

using tensorglass::Error;
using tensorglass::ErrorKind;

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

/// Throws because the user's file or argument is wrong.
template <class... Args>
[[noreturn]] void bad_input(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::BadInput, format, fmt::make_format_args(args...));
}

/// Throws because the model is valid, but beyond what we handle.
template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::Unsupported, format, fmt::make_format_args(args...));
}

/// Throws because a budget was not met, or a program did what the hardware would not allow.
template <class... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::Fault, format, fmt::make_format_args(args...));
}

/// Throws one Unsupported error that lists all `obstacles` under `heading`, if there are any.
void refuse_if_any(std::string_view heading, const std::vector<std::string>& obstacles);

/// Runs `body`; an Error that leaves it gets "`describe()`: " in front of its message.
template <class Describe, class Body>
decltype(auto) in_context(const Describe& describe, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", describe(), error.what()));
  }
}

[[noreturn]] void invariant_failed(const char* condition, const char* file, int line);

}  // namespace tg

/// Guards our own invariants, in every build. It must never check the contents of a user's file.
#define TG_ASSERT(condition) \
  ((condition) ? void() : ::tg::invariant_failed(#condition, __FILE_NAME__, __LINE__))
