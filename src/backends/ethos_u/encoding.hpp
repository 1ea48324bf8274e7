#pragma once

#include "backends/ethos_u/payload.hpp"
#include "backends/ethos_u/register_file.hpp"
#include "base/error.hpp"

namespace tg::ethos_u {

/// The name of Arm's driver, and so of the delegate nodes of every family.
inline constexpr std::string_view kDelegate = "ethos-u";

/// What the instruction sets of all families share: their payloads.
class Encoding : public InstructionSet {
 public:
  /// `registers` must outlive it.
  explicit Encoding(const RegisterSet& registers) : registers_(registers) {}

  std::vector<Command> commands(ByteSpan stream) const override {
    return split_commands(stream, registers_);
  }
  Payload payload_of(ByteSpan stream) const override { return parse_payload(stream); }
  Bytes stream_of(ByteSpan commands) const override {
    return write_payload({identity().configuration, commands});
  }
  void check_stream(ByteSpan stream) const override {
    if (const auto why = queue_obstacle(parse_payload(stream).commands)) fault("{}", *why);
  }

 private:
  const RegisterSet& registers_;
};

}  // namespace tg::ethos_u
