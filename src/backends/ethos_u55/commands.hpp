#pragma once

#include "backends/ethos_u/commands.hpp"

// The registers and fields that are particular to the Ethos-U55 and U65.
namespace tg::ethos_u::u55 {

enum PoolMode : uint16_t { kPoolMax, kPoolAverage, kPoolReduceSum };

#define TG_ETHOS_U55_REGISTERS(X)                         \
  X(kIfmPrecision, "IFM_PRECISION", 0x0105, 0xC3CD)       \
  X(kIfmIbEnd, "IFM_IB_END", 0x010D, 0x003F)              \
  X(kOfmPrecision, "OFM_PRECISION", 0x0114, 0xC1C7)       \
  X(kOfmBlkWidthM1, "OFM_BLK_WIDTH_M1", 0x0115, 0x003F)   \
  X(kOfmBlkHeightM1, "OFM_BLK_HEIGHT_M1", 0x0116, 0x001F) \
  X(kOfmBlkDepthM1, "OFM_BLK_DEPTH_M1", 0x0117, 0x007F)   \
  X(kParallelMode, "PARALLEL_MODE", 0x0123, 0x0001)       \
  X(kAccFormat, "ACC_FORMAT", 0x0124, 0x0003)             \
  X(kActivation, "ACTIVATION", 0x0125, 0x701F)            \
  X(kAbStart, "AB_START", 0x012D, 0x003F)                 \
  X(kBlockdep, "BLOCKDEP", 0x012F, 0x0003)                \
  X(kDma0SrcRegion, "DMA0_SRC_REGION", 0x0130, 0x0707)    \
  X(kDma0DstRegion, "DMA0_DST_REGION", 0x0131, 0x0707)    \
  X(kIfm2Broadcast, "IFM2_BROADCAST", 0x0180, 0x00C7)     \
  X(kIfm2Scalar, "IFM2_SCALAR", 0x0181, 0xFFFF)           \
  X(kIfm2Precision, "IFM2_PRECISION", 0x0185, 0x00CD)     \
  X(kIfm2IbStart, "IFM2_IB_START", 0x018D, 0x003F)        \
  X(kOfmScale, "OFM_SCALE", 0x4024, 0x003F)               \
  X(kOpaScale, "OPA_SCALE", 0x4025, 0x003F)               \
  X(kOpbScale, "OPB_SCALE", 0x4026, 0xFFFF)               \
  X(kDma0Skip0, "DMA0_SKIP0", 0x4033, 0xFFFF)             \
  X(kDma0Skip1, "DMA0_SKIP1", 0x4034, 0xFFFF)             \
  X(kScale1Base, "SCALE1_BASE", 0x4092, 0xFFFF)           \
  X(kScale1Length, "SCALE1_LENGTH", 0x4093, 0xFFFF)

TG_ETHOS_U55_REGISTERS(TG_REGISTER_CONSTANT)
inline constexpr RegisterSet kRegisters{TG_ETHOS_U55_REGISTERS(TG_REGISTER_ENTRY)};

/// The registers of one MAC array's streams.
struct StreamRegisters {
  Register weight_base, weight_length, scale_base, scale_length;
};
inline constexpr StreamRegisters kStreams[] = {
    {kWeightBase, kWeightLength, kScaleBase, kScaleLength},
    {kWeight1Base, kWeight1Length, kScale1Base, kScale1Length}};

// *_PRECISION
inline constexpr Field kScaledOperand{8,
                                      2};  ///< IFM: 0 both by 16 bits, 1 the first, 2 the second.
inline constexpr Field kRoundMode{14, 2};
enum RoundMode : uint8_t { kRoundDouble, kRoundTruncate, kRoundNatural };

// ACTIVATION
inline constexpr Field kClipRange{12, 3};
enum Function : uint8_t {
  kNoFunction = 0,
  kTanh = 3,
  kSigmoid = 4,
  kFirstTable = 16,
  kLastTable = 23
};
enum ClipRange : uint8_t { kClipAsOutput = 0, kClipUint8 = 2, kClipInt8 = 3, kClipInt16 = 5 };
inline constexpr int64_t kTableSlotBytes = 256;

// IFM2_BROADCAST
inline constexpr Field kSecondIsFirstOperand{6, 1};
inline constexpr Field kSecondIsConstant{7, 1};

/// When Add or Sub rescales one operand by 32 bits, both are first shifted left by this much, and
/// the other one is then halved.
constexpr int operand_lift(int operand_bytes) { return operand_bytes == 1 ? 20 : 15; }

}  // namespace tg::ethos_u::u55
