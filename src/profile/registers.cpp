#include "profile/registers.hpp"

#include <map>

#include "base/error.hpp"
#include "graph/ops/delegate.hpp"

namespace tg::profile {
namespace {

void add_commands(const Profile& profile, const Call& call, std::vector<StreamCommand>& list) {
  const Value& stream = profile.package.graph.values[call.node->inputs[ops::Delegate::kProgram]];
  const std::vector<Instruction>& instructions = call.program.instructions;
  int64_t index = 0;
  for (const Command& command : profile.model->instruction_set().commands(*stream.data)) {
    while (index + 1 < std::ssize(instructions) &&
           instructions[index].stream_offset < command.offset)
      ++index;
    list.push_back({command, call.first + index});
  }
}

}  // namespace

std::vector<StreamCommand> list_commands(const Profile& profile) {
  std::vector<StreamCommand> list;
  for (const Call& call : profile.calls) add_commands(profile, call, list);
  return list;
}

std::vector<StreamCommand> registers_at(const Profile& profile, int64_t instruction) {
  for (const Call& call : profile.calls) {
    const int64_t index = instruction - call.first;
    if (index < 0 || index >= std::ssize(call.program.instructions)) continue;
    std::vector<StreamCommand> writes;
    add_commands(profile, call, writes);
    std::map<std::string, StreamCommand> latest;
    for (const StreamCommand& write : writes) {
      if (write.command.offset >= call.program.instructions[index].stream_offset) break;
      if (write.command.sets_register) latest[std::string(write.command.name)] = write;
    }
    writes.clear();
    for (const auto& [name, write] : latest) writes.push_back(write);
    return writes;
  }
  bad_input("there is no instruction {}: it has {}, counted from 0", instruction,
            profile.instruction_count());
}

}  // namespace tg::profile
