#pragma once

#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "npu/instruction_set.hpp"

// What Arm's driver is handed: "COP1", then records that hold the NPU's configuration and commands.
namespace tg::ethos_u {

/// The architecture that streams for a configuration state: 1.0.6, or 2.0.0 for the U85. The driver
/// wants the hardware's major number, and at most its minor one.
uint32_t architecture_word(uint32_t configuration);

/// The configuration's name, such as "ethos-u55-128".
std::string configuration_name(uint32_t word);

/// Why the hardware cannot take so many commands, if it cannot. write_payload() refuses those too.
std::optional<std::string> queue_obstacle(ByteSpan commands);

/// The result points into `bytes`.
Payload parse_payload(ByteSpan bytes);
Bytes write_payload(const Payload& payload);

}  // namespace tg::ethos_u
