#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)

namespace tensorglass {

/// Why a call failed.
enum class ErrorKind {
  Fault,        ///< A check or a budget was not met, or the NPU program faulted.
  BadInput,     ///< A wrong argument, or a damaged, foreign or inconsistent file.
  Unsupported,  ///< A valid model that Tensorglass cannot handle.
  Internal,     ///< A defect in Tensorglass.
};

/// What the library throws. The message names the file, the node, what was found and what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace tensorglass

#pragma GCC visibility pop
