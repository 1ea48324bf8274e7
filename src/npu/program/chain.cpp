#include "npu/program/chain.hpp"

namespace tg {

std::vector<Instruction> members_of(const Instruction& kernel) {
  const Kernel& whole = *kernel.kernel();
  std::vector<Instruction> members{kernel};
  members[0].kernel()->chain.clear();
  for (const Link& link : whole.chain) {
    members.back().kernel()->output = without_gaps({region::kLocal, link.prior_type, Layout::Linear,
                                                    whole.output.shape, link.prior_zero_point});
    members.push_back({Vector{{whole.output, link.stage, whole.blocking, whole.overlap}, link},
                       kernel.core, kernel.layer});
  }
  return members;
}

void append_link(Kernel& kernel, const Vector& next) {
  kernel.chain.push_back({next, kernel.output.type, kernel.output.zero_point, next.stage});
  kernel.output = next.output;
}

}  // namespace tg
