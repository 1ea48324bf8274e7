#include "npu/register_map.hpp"

namespace tg {

const RegisterMap& basic_register_map() {
  using enum Counted;
  static const RegisterMap kMap{
      // These are LOCK and the four AXI_LIMIT.
      .settings = {{0x2C, ~0U}, {0x40, ~0U}, {0x44, ~0U}, {0x48, ~0U}, {0x4C, ~0U}},
      .configuration_fields = {{"log2_macs", 0, 4},
                               {"local_kib_or_cores", 8, 8},
                               {"product", 28, 4}},
      .flags_weight_faults = true,
      .event_counters = 4,
      .events = {{Cycle, "CYCLE", 17},
                 {Idle, "NPU_IDLE", 32},
                 {Active, "NPU_ACTIVE", 35},
                 {OverlapStall, "CC_STALLED_ON_BLOCKDEP", 33},
                 {LocalMemoryStall, "CC_STALLED_ON_SHRAM_RECONFIG", 34},
                 {MacActive, "MAC_ACTIVE", 48},
                 {MacWeightStall, "MAC_STALLED_BY_WD", 53},
                 {MacInputStall, "MAC_STALLED_BY_IB", 55},
                 {OutputActive, "AO_ACTIVE", 64},
                 {OutputWriteStall, "AO_STALLED_BY_OB", 69},
                 {DecoderActive, "WD_ACTIVE", 80},
                 {DecoderReadStall, "WD_STALLED_BY_WS", 82},
                 {Port0Reads, "AXI0_RD_TRANS_ACCEPTED", 128},
                 {Port0ReadBeats, "AXI0_RD_DATA_BEAT_RECEIVED", 130},
                 {Port0Writes, "AXI0_WR_TRANS_ACCEPTED", 132},
                 {Port0WriteBeats, "AXI0_WR_DATA_BEAT_WRITTEN", 135},
                 {Port1Reads, "AXI1_RD_TRANS_ACCEPTED", 384},
                 {Port1ReadBeats, "AXI1_RD_DATA_BEAT_RECEIVED", 386},
                 {Port1Writes, "AXI1_WR_TRANS_ACCEPTED", 388},
                 {Port1WriteBeats, "AXI1_WR_DATA_BEAT_WRITTEN", 391}}};
  return kMap;
}

}  // namespace tg
