#include "backends/ethos_u85/configuration.hpp"

#include <bit>

#include "backends/ethos_u85/commands.hpp"

namespace tg::ethos_u::u85 {
namespace {

// The two smallest sizes have a micro-block of 16 channels for 8-bit work that keeps its channels
// apart. The two largest have deep ones that only multiply.
constexpr int kSmallShallow = kConvolution | kProduct | kChannelSum | kChannelwiseWide | kResizing;
constexpr int kSmallDeep = kPointwise16 | kChannelwise8 | kResizing;
constexpr int kLargeDeep = kConvolution | kProduct;
constexpr int kLargeShallow =
    kConvolution | kChannelSum | kChannelwise8 | kChannelwiseWide | kResizing;

constexpr MicroBlock k128[] = {{{1, 2, 8}, kSmallShallow, {{{1, 2}, {1, 1}, {0, 0}}}},
                               {{1, 1, 16}, kSmallDeep, {{{1, 2}, {1, 1}, {0, 0}}}}};
constexpr MicroBlock k256[] = {{{1, 2, 16}, kSmallDeep, {{{2, 2}, {1, 2}, {1, 1}}}},
                               {{1, 4, 8}, kSmallShallow, {{{1, 4}, {1, 2}, {1, 1}}}},
                               {{2, 2, 8}, kSmallShallow, {{{2, 2}, {1, 2}, {1, 1}}}}};
constexpr MicroBlock k512[] = {{{2, 2, 16}, kLargeShallow | kProduct, {{{2, 2}, {1, 2}, {1, 1}}}},
                               {{1, 4, 16}, kLargeShallow | kProduct, {{{1, 4}, {1, 2}, {1, 1}}}}};
constexpr MicroBlock k1024[] = {{{2, 2, 32}, kLargeDeep, {{{2, 4}, {2, 2}, {1, 2}}}},
                                {{1, 4, 32}, kLargeDeep, {{{2, 4}, {1, 4}, {1, 2}}}},
                                {{2, 4, 16}, kLargeShallow, {{{2, 4}, {2, 2}, {1, 2}}}}};
constexpr MicroBlock k2048[] = {{{2, 2, 64}, kLargeDeep, {{{4, 4}, {2, 4}, {2, 2}}}},
                                {{1, 4, 64}, kLargeDeep, {{{4, 4}, {2, 4}, {1, 4}}}},
                                {{4, 4, 16}, kLargeShallow, {{{4, 4}, {2, 4}, {2, 2}}}}};

constexpr int64_t kKib = 1024;
constexpr Configuration kConfigurations[] = {
    {.macs = 128,
     .weight_decoders = 1,
     .micro_blocks = k128,
     .input_bytes = 8 * kKib,
     .accumulator_bytes = 8 * kKib,
     .output_bytes = 2 * kKib,
     .chain_slot_bytes = 128,
     .sram_ports_log2 = 1,
     .external_ports_log2 = 0,
     .read_buffers =
         {.inputs = 1664, .weights = 2048, .fast_weights = 2048, .scales = 256, .transfers = 1024}},
    {.macs = 256,
     .weight_decoders = 1,
     .micro_blocks = k256,
     .input_bytes = 16 * kKib,
     .accumulator_bytes = 16 * kKib,
     .output_bytes = 2 * kKib,
     .chain_slot_bytes = 256,
     .sram_ports_log2 = 1,
     .external_ports_log2 = 0,
     .read_buffers =
         {.inputs = 2048, .weights = 2048, .fast_weights = 2048, .scales = 256, .transfers = 1664}},
    {.macs = 512,
     .weight_decoders = 2,
     .micro_blocks = k512,
     .input_bytes = 16 * kKib,
     .accumulator_bytes = 32 * kKib,
     .output_bytes = 4 * kKib,
     .chain_slot_bytes = 512,
     .sram_ports_log2 = 1,
     .external_ports_log2 = 0,
     .read_buffers =
         {.inputs = 2048, .weights = 4096, .fast_weights = 4096, .scales = 256, .transfers = 2048}},
    {.macs = 1024,
     .weight_decoders = 4,
     .micro_blocks = k1024,
     .input_bytes = 16 * kKib,
     .accumulator_bytes = 64 * kKib,
     .output_bytes = 4 * kKib,
     .chain_slot_bytes = 1024,
     .sram_ports_log2 = 1,
     .external_ports_log2 = 1,
     .read_buffers =
         {.inputs = 4096, .weights = 6656, .fast_weights = 3328, .scales = 256, .transfers = 4096}},
    {.macs = 2048,
     .weight_decoders = 4,
     .micro_blocks = k2048,
     .input_bytes = 32 * kKib,
     .accumulator_bytes = 128 * kKib,
     .output_bytes = 8 * kKib,
     .chain_slot_bytes = 2048,
     .sram_ports_log2 = 2,
     .external_ports_log2 = 1,
     .read_buffers =
         {.inputs = 4096, .weights = 8192, .fast_weights = 4096, .scales = 256, .transfers = 4096}},
};

}  // namespace

std::span<const Configuration> configurations() { return kConfigurations; }

Identity identity_of(const Npu& npu) {
  constexpr uint32_t kId = 0x20007001;  // Architecture 2.0.0, product 7, r0p0.
  constexpr int kStreamVersion = 1;
  const Configuration& size = configuration_of(npu);
  const auto log2 = [](int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); };
  const int64_t word = log2(size.macs) | kStreamVersion << 4 | size.sram_ports_log2 << 8 |
                       size.external_ports_log2 << 10 | log2(size.weight_decoders) << 12 |
                       npu.product << 28;
  return {kId, static_cast<uint32_t>(word), kAddressBits};
}

}  // namespace tg::ethos_u::u85
