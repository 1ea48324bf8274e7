#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

// The command words that all Ethos-U families share. A command is a 16-bit code and a 16-bit
// parameter; with kHasData in its code, a 32-bit data word follows.
namespace tg::ethos_u {

inline constexpr uint16_t kHasData = 0x4000;

/// Commands that do something. All others set a register.
enum Operation : uint16_t {
  kStop = 0x00,
  kInterrupt = 0x01,
  kConv = 0x02,
  kDepthwise = 0x03,
  kPool = 0x05,
  kElementwise = 0x06,
  kResize = 0x07,
  kDmaStart = 0x10,
  kDmaWait = 0x11,
  kKernelWait = 0x12,
  kPmuMask = 0x13,
  kBranch = 0x4100,
};

using Register = uint16_t;

// X(constant, the name in Arm's manual, code, the bits of its parameter that have a meaning)
// Every Ethos-U has these. Where no bits are given, each family's list gives its own.
#define TG_ETHOS_U_REGISTERS(X)                           \
  X(kIfmPadTop, "IFM_PAD_TOP", 0x0100, 0x007F)            \
  X(kIfmPadLeft, "IFM_PAD_LEFT", 0x0101, 0x007F)          \
  X(kIfmPadRight, "IFM_PAD_RIGHT", 0x0102, 0x00FF)        \
  X(kIfmPadBottom, "IFM_PAD_BOTTOM", 0x0103, 0x00FF)      \
  X(kIfmDepthM1, "IFM_DEPTH_M1", 0x0104, 0xFFFF)          \
  X(kIfmPrecision, "IFM_PRECISION", 0x0105, 0x0000)       \
  X(kIfmUpscale, "IFM_UPSCALE", 0x0107, 0x0003)           \
  X(kIfmZeroPoint, "IFM_ZERO_POINT", 0x0109, 0xFFFF)      \
  X(kIfmWidth0M1, "IFM_WIDTH0_M1", 0x010A, 0xFFFF)        \
  X(kIfmHeight0M1, "IFM_HEIGHT0_M1", 0x010B, 0xFFFF)      \
  X(kIfmHeight1M1, "IFM_HEIGHT1_M1", 0x010C, 0xFFFF)      \
  X(kIfmRegion, "IFM_REGION", 0x010F, 0x0007)             \
  X(kOfmWidthM1, "OFM_WIDTH_M1", 0x0111, 0xFFFF)          \
  X(kOfmHeightM1, "OFM_HEIGHT_M1", 0x0112, 0xFFFF)        \
  X(kOfmDepthM1, "OFM_DEPTH_M1", 0x0113, 0xFFFF)          \
  X(kOfmPrecision, "OFM_PRECISION", 0x0114, 0x0000)       \
  X(kOfmBlkWidthM1, "OFM_BLK_WIDTH_M1", 0x0115, 0x0000)   \
  X(kOfmBlkHeightM1, "OFM_BLK_HEIGHT_M1", 0x0116, 0x0000) \
  X(kOfmBlkDepthM1, "OFM_BLK_DEPTH_M1", 0x0117, 0x0000)   \
  X(kOfmZeroPoint, "OFM_ZERO_POINT", 0x0118, 0xFFFF)      \
  X(kOfmWidth0M1, "OFM_WIDTH0_M1", 0x011A, 0xFFFF)        \
  X(kOfmHeight0M1, "OFM_HEIGHT0_M1", 0x011B, 0xFFFF)      \
  X(kOfmHeight1M1, "OFM_HEIGHT1_M1", 0x011C, 0xFFFF)      \
  X(kOfmRegion, "OFM_REGION", 0x011F, 0x0007)             \
  X(kKernelWidthM1, "KERNEL_WIDTH_M1", 0x0120, 0xFFFF)    \
  X(kKernelHeightM1, "KERNEL_HEIGHT_M1", 0x0121, 0xFFFF)  \
  X(kKernelStride, "KERNEL_STRIDE", 0x0122, 0x027F)       \
  X(kAccFormat, "ACC_FORMAT", 0x0124, 0x0000)             \
  X(kActivation, "ACTIVATION", 0x0125, 0x0000)            \
  X(kActivationMin, "ACTIVATION_MIN", 0x0126, 0xFFFF)     \
  X(kActivationMax, "ACTIVATION_MAX", 0x0127, 0xFFFF)     \
  X(kWeightRegion, "WEIGHT_REGION", 0x0128, 0x0007)       \
  X(kScaleRegion, "SCALE_REGION", 0x0129, 0x0007)         \
  X(kBlockdep, "BLOCKDEP", 0x012F, 0x0000)                \
  X(kDma0SrcRegion, "DMA0_SRC_REGION", 0x0130, 0x0000)    \
  X(kDma0DstRegion, "DMA0_DST_REGION", 0x0131, 0x0000)    \
  X(kDma0Size0, "DMA0_SIZE0", 0x0132, 0xFFFF)             \
  X(kDma0Size1, "DMA0_SIZE1", 0x0133, 0xFFFF)             \
  X(kIfm2Broadcast, "IFM2_BROADCAST", 0x0180, 0x0000)     \
  X(kIfm2Precision, "IFM2_PRECISION", 0x0185, 0x0000)     \
  X(kIfm2ZeroPoint, "IFM2_ZERO_POINT", 0x0189, 0xFFFF)    \
  X(kIfm2Width0M1, "IFM2_WIDTH0_M1", 0x018A, 0xFFFF)      \
  X(kIfm2Height0M1, "IFM2_HEIGHT0_M1", 0x018B, 0xFFFF)    \
  X(kIfm2Height1M1, "IFM2_HEIGHT1_M1", 0x018C, 0xFFFF)    \
  X(kIfm2Region, "IFM2_REGION", 0x018F, 0x0007)           \
  X(kIfmBase0, "IFM_BASE0", 0x4000, 0xFFFF)               \
  X(kIfmBase1, "IFM_BASE1", 0x4001, 0xFFFF)               \
  X(kIfmBase2, "IFM_BASE2", 0x4002, 0xFFFF)               \
  X(kIfmBase3, "IFM_BASE3", 0x4003, 0xFFFF)               \
  X(kIfmStrideX, "IFM_STRIDE_X", 0x4004, 0xFFFF)          \
  X(kIfmStrideY, "IFM_STRIDE_Y", 0x4005, 0xFFFF)          \
  X(kIfmStrideC, "IFM_STRIDE_C", 0x4006, 0xFFFF)          \
  X(kOfmBase0, "OFM_BASE0", 0x4010, 0xFFFF)               \
  X(kOfmBase1, "OFM_BASE1", 0x4011, 0xFFFF)               \
  X(kOfmBase2, "OFM_BASE2", 0x4012, 0xFFFF)               \
  X(kOfmBase3, "OFM_BASE3", 0x4013, 0xFFFF)               \
  X(kOfmStrideX, "OFM_STRIDE_X", 0x4014, 0xFFFF)          \
  X(kOfmStrideY, "OFM_STRIDE_Y", 0x4015, 0xFFFF)          \
  X(kOfmStrideC, "OFM_STRIDE_C", 0x4016, 0xFFFF)          \
  X(kWeightBase, "WEIGHT_BASE", 0x4020, 0xFFFF)           \
  X(kWeightLength, "WEIGHT_LENGTH", 0x4021, 0xFFFF)       \
  X(kScaleBase, "SCALE_BASE", 0x4022, 0xFFFF)             \
  X(kScaleLength, "SCALE_LENGTH", 0x4023, 0xFFFF)         \
  X(kOfmScale, "OFM_SCALE", 0x4024, 0x0000)               \
  X(kDma0Src, "DMA0_SRC", 0x4030, 0xFFFF)                 \
  X(kDma0Dst, "DMA0_DST", 0x4031, 0xFFFF)                 \
  X(kDma0Len, "DMA0_LEN", 0x4032, 0xFFFF)                 \
  X(kIfm2Base0, "IFM2_BASE0", 0x4080, 0xFFFF)             \
  X(kIfm2Base1, "IFM2_BASE1", 0x4081, 0xFFFF)             \
  X(kIfm2Base2, "IFM2_BASE2", 0x4082, 0xFFFF)             \
  X(kIfm2Base3, "IFM2_BASE3", 0x4083, 0xFFFF)             \
  X(kIfm2StrideX, "IFM2_STRIDE_X", 0x4084, 0xFFFF)        \
  X(kIfm2StrideY, "IFM2_STRIDE_Y", 0x4085, 0xFFFF)        \
  X(kIfm2StrideC, "IFM2_STRIDE_C", 0x4086, 0xFFFF)        \
  X(kWeight1Base, "WEIGHT1_BASE", 0x4090, 0xFFFF)         \
  X(kWeight1Length, "WEIGHT1_LENGTH", 0x4091, 0xFFFF)

#define TG_REGISTER_CONSTANT(constant, name, code, bits) \
  inline constexpr Register constant = (code);
#define TG_REGISTER_ENTRY(constant, name, code, bits) {(code), (name), (bits)},

TG_ETHOS_U_REGISTERS(TG_REGISTER_CONSTANT)

/// The registers of one family.
class RegisterSet {
 public:
  struct Entry {
    Register code = 0;
    const char* name = nullptr;
    uint16_t known_bits = 0;
  };
  static constexpr size_t kSlots = 0x200;

  /// The family's `own` registers add to those that all have, or replace them.
  constexpr RegisterSet(std::initializer_list<Entry> own) {
    constexpr Entry kShared[] = {TG_ETHOS_U_REGISTERS(TG_REGISTER_ENTRY)};
    for (const Entry& entry : kShared) entries_[slot(entry.code)] = entry;
    for (const Entry& entry : own) entries_[slot(entry.code)] = entry;
  }

  static constexpr size_t slot(Register code) {
    return (code & 0xFF) | (code & kHasData ? 0x100 : 0);
  }

  /// Null if `code` sets no register.
  constexpr const Entry* find(uint16_t code) const {
    const Entry& entry = entries_[slot(code)];
    return entry.name && entry.code == code ? &entry : nullptr;
  }

 private:
  std::array<Entry, kSlots> entries_{};
};

/// Some bits of a parameter.
struct Field {
  int low;
  int bits;

  constexpr int64_t of(int64_t parameter) const { return parameter >> low & ((1 << bits) - 1); }
  constexpr int64_t holding(int64_t value) const { return value << low; }
};

/// The registers of one of the three feature maps, which differ in where their type lies.
struct MapRegisters {
  Register region, precision, zero_point, width0, height0, height1, base0, stride_x, stride_y,
      stride_c;
  Field width_log2;

  constexpr Register base(int tile) const { return static_cast<Register>(base0 + tile); }
};
inline constexpr MapRegisters kIfm{kIfmRegion,    kIfmPrecision, kIfmZeroPoint, kIfmWidth0M1,
                                   kIfmHeight0M1, kIfmHeight1M1, kIfmBase0,     kIfmStrideX,
                                   kIfmStrideY,   kIfmStrideC,   {2, 2}};
inline constexpr MapRegisters kIfm2{kIfm2Region,    kIfm2Precision, kIfm2ZeroPoint, kIfm2Width0M1,
                                    kIfm2Height0M1, kIfm2Height1M1, kIfm2Base0,     kIfm2StrideX,
                                    kIfm2StrideY,   kIfm2StrideC,   {2, 2}};
inline constexpr MapRegisters kOfm{kOfmRegion,    kOfmPrecision, kOfmZeroPoint, kOfmWidth0M1,
                                   kOfmHeight0M1, kOfmHeight1M1, kOfmBase0,     kOfmStrideX,
                                   kOfmStrideY,   kOfmStrideC,   {1, 2}};

/// The registers and the fields of KERNEL_STRIDE for one axis.
struct AxisRegisters {
  Register reach, pad_before, pad_after;
  Field stride_low, stride_high, dilated;
};
inline constexpr AxisRegisters kAxisY{kKernelHeightM1, kIfmPadTop, kIfmPadBottom,
                                      {1, 1},          {9, 1},     {4, 1}};
inline constexpr AxisRegisters kAxisX{kKernelWidthM1, kIfmPadLeft, kIfmPadRight,
                                      {0, 1},         {6, 1},      {3, 1}};
inline constexpr Field kTapsFirst{2, 1};
inline constexpr Field kSplitInFours{5, 1};

// *_PRECISION
inline constexpr Field kSigned{0, 1};
inline constexpr Field kFormat{6, 2};
inline constexpr Field kGlobalScale{8, 1};  ///< OFM.

// ACTIVATION
inline constexpr Field kFunction{0, 5};

// IFM*_BROADCAST
inline constexpr Field kBroadcastHeight{0, 1};
inline constexpr Field kBroadcastWidth{1, 1};
inline constexpr Field kBroadcastChannels{2, 1};

// DMA0_*_REGION
inline constexpr Field kRegionNumber{0, 3};  ///< For local memory, a mask of MAC arrays.
inline constexpr Field kRegionIsLocal{8, 1};
inline constexpr Field kStrideMode{9, 2};
inline constexpr int64_t kAllArrays = 3;

}  // namespace tg::ethos_u
