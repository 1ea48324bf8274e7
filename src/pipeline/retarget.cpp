#include "pipeline/retarget.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/memory/memory_use.hpp"

namespace tg::pipeline {

void retarget(Package& package, Target target) {
  const Target& own = package.target;
  if (package.has_npu_calls() && own.npu && own.npu->has_own_arithmetic && target.npu &&
      target.npu->has_own_arithmetic) {
    const auto refuse = [&](const std::string& what) {
      bad_input("it was compiled for {} than {} has; compile the source model again", what,
                quote(target.name));
    };
    if (target.npu->arithmetic != own.npu->arithmetic) refuse("other arithmetic");
    if (target.npu->without != own.npu->without) refuse("other operators");
    const compiler::MemoryUse use = compiler::memory_use(package.graph, own);
    if (use.sram > target.sram().size_bytes)
      refuse(fmt::format("{} of SRAM, more", size_text(use.sram)));
    const int64_t dram = std::max(use.arena, use.constants);
    if (dram > target.arena.size_bytes.value_or(dram)) refuse("more DRAM");
  }
  if (package.has_npu_calls()) {
    // Without room for their copy, the NPU reads the fast constants from the file.
    const TensorBytes* fast = compiler::fast_constants_in(package.graph);
    if (!fast) {
      target.fast_constants.reset();
    } else if (!target.fast_constants || target.fast_constants->size_bytes < std::ssize(*fast)) {
      target.fast_constants = target.constants;
    }
  }
  package.target = std::move(target);
}

}  // namespace tg::pipeline
