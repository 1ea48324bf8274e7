#include "compiler/schedule/tables.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::compiler {

std::vector<TableLoad> place_tables(std::vector<Task>& tasks, const Buffers& buffers,
                                    const ByteRange& room) {
  const int64_t slot_bytes = table_bytes(DType::I8, DType::I8);
  std::vector<int64_t> free_from(room.size / slot_bytes);
  const auto slots = [&](const ByteRange& place) {
    return std::span(free_from).subspan((place.offset - room.offset) / slot_bytes,
                                        place.size / slot_bytes);
  };
  std::vector<TableLoad> loads;
  std::vector<Transfer> present;
  int64_t cursor = 0;
  for (int64_t index = 0; index < std::ssize(tasks); ++index) {
    Task& task = tasks[index];
    Kernel& kernel = *task.instruction.kernel();
    if (kernel.blocking.end > room.offset) {
      present.clear();
      std::fill(free_from.begin(), free_from.end(), index + 1);
    }
    if (!task.table) continue;
    auto table = std::find_if(present.begin(), present.end(), [&](const Transfer& loaded) {
      return loaded.from.region == *task.table;
    });
    if (table == present.end()) {
      const int64_t size = buffers[*task.table].bytes;
      const ByteRange place{room.region, room.offset + round_up(cursor, size) % room.size, size};
      cursor = place.end() - room.offset;
      std::erase_if(present, [&](const Transfer& loaded) { return loaded.to.overlaps(place); });
      table = present.insert(present.end(), {{*task.table, 0, size}, place});
      loads.push_back({*table, std::ranges::max(slots(place)), index});
    }
    kernel.stage.table =
        kernel.stage.function == OutputStage::Function::None ? ByteRange{} : table->to;
    for (Link& link : kernel.chain) {
      if (link.stage.function != OutputStage::Function::None) link.stage.table = table->to;
    }
    std::ranges::fill(slots(table->to), index + 1);
  }
  return loads;
}

}  // namespace tg::compiler
