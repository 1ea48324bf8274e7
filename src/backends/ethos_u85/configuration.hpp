#pragma once

#include <span>

#include "npu/instruction_set.hpp"

namespace tg::ethos_u::u85 {

inline constexpr int kMaxOverlap = 7;
inline constexpr int64_t kTableBytes = 2048;
inline constexpr int64_t kMostLinks = 3;
inline constexpr int64_t kMostChainInputs = 3;  ///< That a kernel and its links read from memory.
inline constexpr Extent kMaxBlock{128, 128, 1024};

/// What a micro-block is good for, as bits. Elementwise kernels take any.
enum Use : uint8_t {
  kConvolution = 1 << 0,
  kPointwise16 = 1 << 1,  ///< A 1x1 convolution of int16 that goes depth first.
  kProduct = 1 << 2,
  kChannelSum = 1 << 3,
  kChannelwise8 = 1 << 4,  ///< Depthwise convolution, pooling and arg-max, of 8 bits.
  kChannelwiseWide = 1 << 5,
  kResizing = 1 << 6,
};

struct MicroBlock {
  Extent shape;
  int uses;
  /// The input buffer is given out in units of this many pixels by 16, 32 and 64 bytes. A size that
  /// has no such unit has zeros there, and takes the one before.
  std::array<std::pair<int64_t, int64_t>, 3> input_units;
};

/// One of the five sizes in which the NPU is made.
struct Configuration {
  int64_t macs;
  int64_t weight_decoders;
  std::span<const MicroBlock> micro_blocks;
  int64_t input_bytes;  ///< These four are the sizes of its buffers.
  int64_t accumulator_bytes;
  int64_t output_bytes;
  int64_t chain_slot_bytes;
  int sram_ports_log2;
  int external_ports_log2;
  ReadBuffers read_buffers;
};

std::span<const Configuration> configurations();

/// The cycles that the output unit takes for an element, by the work that it does.
struct OutputRates {
  double to_8 = 0;
  double to_16 = 0;
  double to_32 = 0;
  double to_64 = 0;
  double wide = 0;  ///< Two int32 operands give a narrower result, or an int32 is chained.
  double wide_to_32 = 0;
  double reordered = 0;  ///< The least if rows and columns swap, or the columns are reversed.
  double resize_8 = 0;
  double resize_16 = 0;
  double divide = 0;
};

/// What a target file says of an Ethos-U85, beyond what Npu holds.
struct Description {
  const Configuration* configuration = nullptr;
  OutputRates output;
  double zeros_per_cycle = 0;       ///< What one standard decoder makes of a long run of zeros.
  double fast_bytes_per_cycle = 0;  ///< The codes that the fast decoder reads.
  double fast_weights_per_cycle = 0;
};

inline const Description& description_of(const Npu& npu) {
  return std::any_cast<const Description&>(npu.description);
}
inline const Configuration& configuration_of(const Npu& npu) {
  return *description_of(npu).configuration;
}

Identity identity_of(const Npu& npu);

}  // namespace tg::ethos_u::u85
