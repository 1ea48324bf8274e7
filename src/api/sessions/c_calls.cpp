#include "api/sessions/c_calls.hpp"

#include <array>
#include <cstdio>

#include "tensorglass/inference.hpp"

namespace tg::api {
namespace {

/// The buffer has a fixed size, since memory may have run out when it is written.
thread_local std::array<char, 4096> message{};

tg_status failed(tg_status status, const char* text) {
  std::snprintf(message.data(), message.size(), "%s", text);
  return status;
}

}  // namespace

tg_status guarded(FunctionRef<> body) noexcept {
  using tensorglass::Outcome;
  try {
    body();
    return TG_OK;
  } catch (const tensorglass::Unfinished& error) {
    const Outcome outcome = error.inference().outcome;
    return failed(outcome == Outcome::Late        ? TG_LATE
                  : outcome == Outcome::Cancelled ? TG_CANCELLED
                                                  : TG_FAULT,
                  error.what());
  } catch (const Error& error) {
    constexpr tg_status kByKind[] = {TG_FAULT, TG_BAD_INPUT, TG_UNSUPPORTED, TG_INTERNAL};
    return failed(kByKind[static_cast<int>(error.kind())], error.what());
  } catch (const std::bad_alloc&) {
    return failed(TG_NO_MEMORY, "this host has too little memory");
  } catch (const std::exception& error) {
    return failed(TG_INTERNAL, error.what());
  } catch (...) {
    return failed(TG_INTERNAL, "a callback threw an exception");
  }
}

const char* last_c_error() { return message.data(); }

}  // namespace tg::api
