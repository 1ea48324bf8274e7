#include "devices/simulated/hardware/registers.hpp"

#include <bit>

#include "backends/ethos_u55/payload.hpp"

namespace tg::sim {

uint32_t id_word(const Npu& npu) {
  constexpr uint32_t kEthosU55 = 0x10104201;  // Architecture 1.1.0, product 4, r2p0.
  constexpr uint32_t kEthosU65 = 0x10066001;  // Architecture 1.0.6, product 6, r0p0.
  constexpr uint32_t kDescribed = 0x1000F001;
  return npu.engines ? kDescribed : npu.product == 0 ? kEthosU55 : kEthosU65;
}

uint32_t config_word(const Npu& npu) {
  if (!npu.engines) return ethos_u::configuration_word(npu);
  constexpr uint32_t kDescribed = 0xF;
  const auto macs = static_cast<uint64_t>(npu.engines->peak_macs(NumberType::Int8));
  const auto order = static_cast<uint32_t>(std::min<uint64_t>(std::bit_width(macs | 1) - 1, 15));
  return order | static_cast<uint32_t>(npu.cores & 0xFF) << 8 | kDescribed << 28;
}

int address_bits(const Npu& npu) { return !npu.engines && npu.product == 0 ? 32 : 40; }

}  // namespace tg::sim
