#pragma once

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "tensorglass/runtime.h"
#include "tensorglass/session.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): C's name
struct tg_options {
  tensorglass::Options options;
  tensorglass::SessionOptions session;
};

// What the functions of our C headers share.
namespace tg::api {

/// Lets nothing that `body` throws reach C, and keeps its message for last_c_error().
tg_status guarded(FunctionRef<> body) noexcept;

/// Gives the message of this thread's last failure.
const char* last_c_error();

template <class T>
T& required(T* pointer, const char* name) {
  if (!pointer) bad_input("{} is null", name);
  return *pointer;
}

}  // namespace tg::api
