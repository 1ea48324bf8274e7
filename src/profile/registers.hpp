#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

struct StreamCommand {
  Command command;
  /// The instruction that the command starts or leads up to. Commands after a call's last
  /// instruction count for that one.
  int64_t instruction = 0;
};

/// Every command of every call, in order.
std::vector<StreamCommand> list_commands(const Profile& profile);

/// For each register that is set when `instruction` starts, the latest write, sorted by name.
std::vector<StreamCommand> registers_at(const Profile& profile, int64_t instruction);

}  // namespace tg::profile
