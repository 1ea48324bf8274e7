#include "backends/ethos_u85/register_map.hpp"

namespace tg::ethos_u::u85 {

const RegisterMap& register_map() {
  using enum Counted;
  constexpr uint32_t kAttributeBits = 0xF7;
  constexpr uint32_t kLimitBits = 0x31F3F;
  // A chip's maker sets the caps. Assumed are the driver's limits, with bursts of 256 bytes.
  constexpr auto kCap = [](uint32_t reads, uint32_t writes) {
    return (reads - 1) | (writes - 1) << 8 | 2 << 16;
  };
  static const RegisterMap kMap{.settings = {{0x38, 0x3F},            // POWER_CTRL
                                             {0x40, kAttributeBits},  // MEM_ATTR0 to MEM_ATTR3
                                             {0x44, kAttributeBits},
                                             {0x48, kAttributeBits},
                                             {0x4C, kAttributeBits},
                                             {0x50, kLimitBits},     // AXI_SRAM
                                             {0x54, kLimitBits}},    // AXI_EXT
                                .constants = {{0x60, kCap(12, 16)},  // CFG_SRAM_CAP
                                              {0x64, kCap(64, 32)},  // CFG_EXT_CAP
                                              {0xFD0, 0x04},         // PID4, then PID0 to PID2
                                              {0xFE0, 0x82},
                                              {0xFE4, 0xB5},
                                              {0xFE8, 0x0B},
                                              {0xFF0, 0x0D},  // CID0 to CID3
                                              {0xFF4, 0xF0},
                                              {0xFF8, 0x05},
                                              {0xFFC, 0xB1}},
                                .configuration_fields = {{"log2_macs", 0, 4},
                                                         {"stream_version", 4, 4},
                                                         {"log2_sram_ports", 8, 2},
                                                         {"log2_external_ports", 10, 1},
                                                         {"log2_weight_decoders", 12, 2},
                                                         {"product", 28, 4}},
                                .port_bit = 1 << 2,
                                .monitor_offset = 0x1000,
                                .event_counters = 8,
                                .events = {{Cycle, "CYCLE", 17},
                                           {Idle, "NPU_IDLE", 32},
                                           {Active, "NPU_ACTIVE", 35},
                                           {OverlapStall, "CC_STALLED_ON_BLOCKDEP", 33},
                                           {MacActive, "MAC_ACTIVE", 48},
                                           {MacWeightStall, "MAC_STALLED_BY_W", 53},
                                           {MacInputStall, "MAC_STALLED_BY_IB", 55},
                                           {OutputActive, "AO_ACTIVE", 64},
                                           {OutputWriteStall, "AO_STALLED_BY_OB", 69},
                                           {DecoderActive, "WD_ACTIVE", 80},
                                           {Port0Reads, "SRAM_RD_TRANS_ACCEPTED", 128},
                                           {Port0ReadBeats, "SRAM_RD_DATA_BEAT_RECEIVED", 130},
                                           {Port0Writes, "SRAM_WR_TRANS_ACCEPTED", 132},
                                           {Port0WriteBeats, "SRAM_WR_DATA_BEAT_WRITTEN", 135},
                                           {Port1Reads, "EXT_RD_TRANS_ACCEPTED", 384},
                                           {Port1ReadBeats, "EXT_RD_DATA_BEAT_RECEIVED", 386},
                                           {Port1Writes, "EXT_WR_TRANS_ACCEPTED", 388},
                                           {Port1WriteBeats, "EXT_WR_DATA_BEAT_WRITTEN", 391}}};
  return kMap;
}

}  // namespace tg::ethos_u::u85
