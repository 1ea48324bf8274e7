#pragma once

#include "backends/ethos_u/commands.hpp"
#include "npu/program/program.hpp"

// The registers and fields that are particular to the Ethos-U85.
namespace tg::ethos_u::u85 {

#define TG_ETHOS_U85_REGISTERS(X)                            \
  X(kIfmPrecision, "IFM_PRECISION", 0x0105, 0xC0CD)          \
  X(kIfmBroadcast, "IFM_BROADCAST", 0x0108, 0x000F)          \
  X(kOfmPrecision, "OFM_PRECISION", 0x0114, 0xFFC7)          \
  X(kOfmBlkWidthM1, "OFM_BLK_WIDTH_M1", 0x0115, 0x007F)      \
  X(kOfmBlkHeightM1, "OFM_BLK_HEIGHT_M1", 0x0116, 0x007F)    \
  X(kOfmBlkDepthM1, "OFM_BLK_DEPTH_M1", 0x0117, 0x03FF)      \
  X(kAccFormat, "ACC_FORMAT", 0x0124, 0x0773)                \
  X(kActivation, "ACTIVATION", 0x0125, 0x10FF)               \
  X(kResizeXScaleNM1, "RESIZE_X_SCALE_N_M1", 0x012A, 0x07FF) \
  X(kResizeYScaleNM1, "RESIZE_Y_SCALE_N_M1", 0x012B, 0x07FF) \
  X(kResizeXOffset, "RESIZE_X_OFFSET", 0x012C, 0x0FFF)       \
  X(kResizeYOffset, "RESIZE_Y_OFFSET", 0x012D, 0x0FFF)       \
  X(kWeightFormat, "WEIGHT_FORMAT", 0x012E, 0x0011)          \
  X(kBlockdep, "BLOCKDEP", 0x012F, 0x0007)                   \
  X(kDma0SrcRegion, "DMA0_SRC_REGION", 0x0130, 0x0F07)       \
  X(kDma0DstRegion, "DMA0_DST_REGION", 0x0131, 0x0907)       \
  X(kDma0IdxRegion, "DMA0_IDX_REGION", 0x0134, 0x0007)       \
  X(kIfm2Broadcast, "IFM2_BROADCAST", 0x0180, 0x000F)        \
  X(kIfm2Precision, "IFM2_PRECISION", 0x0185, 0xC0CD)        \
  X(kOfmScale, "OFM_SCALE", 0x4024, 0xE7FF)                  \
  X(kIfmScale, "IFM_SCALE", 0x4025, 0x27FF)                  \
  X(kIfm2Scale, "IFM2_SCALE", 0x4026, 0x27FF)                \
  X(kOpScalar, "OP_SCALAR", 0x4027, 0x0000)                  \
  X(kDma0SrcStride0, "DMA0_SRC_STRIDE0", 0x4033, 0x00FF)     \
  X(kDma0SrcStride1, "DMA0_SRC_STRIDE1", 0x4034, 0x00FF)     \
  X(kDma0DstStride0, "DMA0_DST_STRIDE0", 0x4035, 0x00FF)     \
  X(kDma0DstStride1, "DMA0_DST_STRIDE1", 0x4036, 0x00FF)     \
  X(kDma0Idx, "DMA0_IDX", 0x4037, 0x00FF)                    \
  X(kDma0IdxMax, "DMA0_IDX_MAX", 0x4038, 0x0000)             \
  X(kDma0IdxSkip1, "DMA0_IDX_SKIP1", 0x4039, 0x00FF)         \
  X(kWeight2Base, "WEIGHT2_BASE", 0x4092, 0x00FF)            \
  X(kWeight2Length, "WEIGHT2_LENGTH", 0x4093, 0x0000)        \
  X(kWeight3Base, "WEIGHT3_BASE", 0x4094, 0x00FF)            \
  X(kWeight3Length, "WEIGHT3_LENGTH", 0x4095, 0x0000)        \
  X(kResizeX, "RESIZE_X", 0x4096, 0x7FFF)                    \
  X(kResizeY, "RESIZE_Y", 0x4097, 0x7FFF)

TG_ETHOS_U85_REGISTERS(TG_REGISTER_CONSTANT)
inline constexpr RegisterSet kRegisters{TG_ETHOS_U85_REGISTERS(TG_REGISTER_ENTRY)};

inline constexpr int kAddressBits = 40;

/// A value of the program, and the number that stands for it in a command.
template <class Value>
struct Code {
  Value value;
  int number;
};

inline constexpr Code<Matrix::Kind> kPoolModes[] = {
    {Matrix::Kind::Max, 0},     {Matrix::Kind::Average, 1}, {Matrix::Kind::ChannelSum, 2},
    {Matrix::Kind::Sum, 3},     {Matrix::Kind::Load, 4},    {Matrix::Kind::Min, 5},
    {Matrix::Kind::ArgMaxX, 6}, {Matrix::Kind::ArgMaxY, 7}};

inline constexpr Code<Matrix::Kind> kResizeModes[] = {{Matrix::Kind::Bilinear, 0},
                                                      {Matrix::Kind::Nearest, 2}};

inline constexpr Code<Vector::Kind> kElementwiseModes[] = {{Vector::Kind::Mul, 0},
                                                           {Vector::Kind::Add, 1},
                                                           {Vector::Kind::Sub, 2},
                                                           {Vector::Kind::Min, 3},
                                                           {Vector::Kind::Max, 4},
                                                           {Vector::Kind::LeakyRelu, 5},
                                                           {Vector::Kind::Abs, 6},
                                                           {Vector::Kind::LeadingZeros, 7},
                                                           {Vector::Kind::ShiftRight, 8},
                                                           {Vector::Kind::ShiftLeft, 9},
                                                           {Vector::Kind::LogicalShiftRight, 10},
                                                           {Vector::Kind::Quotient, 11},
                                                           {Vector::Kind::Equal, 16},
                                                           {Vector::Kind::NotEqual, 17},
                                                           {Vector::Kind::GreaterEqual, 18},
                                                           {Vector::Kind::Greater, 19},
                                                           {Vector::Kind::And, 33},
                                                           {Vector::Kind::Or, 34},
                                                           {Vector::Kind::Xor, 35},
                                                           {Vector::Kind::Not, 36},
                                                           {Vector::Kind::AndNot, 42}};

/// An operand takes only the first two.
inline constexpr Code<Rounding> kRoundModes[] = {
    {Rounding::Double, 0}, {Rounding::HalfUp, 1}, {Rounding::HalfAway, 3}, {Rounding::Floor, 5}};

/// The numbers are those of the field kOrder.
inline constexpr Code<Order> kOrders[] = {
    {Order::Hwc, 0},       {Order::ReversedH, 1}, {Order::ReversedW, 2},
    {Order::ReversedC, 3}, {Order::Whc, 1 << 2},  {Order::Hcw, 2 << 2},
    {Order::Wch, 3 << 2},  {Order::Chw, 6 << 2},  {Order::Cwh, 7 << 2}};

/// The values are the height and the width of a micro-block.
inline constexpr Code<std::pair<int64_t, int64_t>> kMicroBlocks[] = {
    {{1, 1}, 0}, {{1, 2}, 1}, {{1, 4}, 2}, {{2, 2}, 3}, {{2, 4}, 4}, {{4, 4}, 5}};

/// A function of the output stage, with the types that it leads from and to.
struct Lookup {
  OutputStage::Function function;
  DType index;
  DType output;

  bool operator==(const Lookup&) const = default;
};
inline constexpr Code<Lookup> kLookups[] = {
    {{OutputStage::Function::Table, DType::U8, DType::U8}, 1},
    {{OutputStage::Function::Table, DType::I8, DType::I8}, 4},
    {{OutputStage::Function::Table, DType::I8, DType::I16}, 5},
    {{OutputStage::Function::Table, DType::I8, DType::I32}, 7},
    {{OutputStage::Function::Table, DType::I16, DType::I16}, 8},
    {{OutputStage::Function::Table, DType::I16, DType::I32}, 9},
    {{OutputStage::Function::Tanh, DType::I16, DType::I16}, 10},
    {{OutputStage::Function::Sigmoid, DType::I16, DType::I16}, 11}};

/// The registers of one of an elementwise kernel's two operands.
struct OperandRegisters {
  MapRegisters map;
  Register broadcast, scale;
};
inline constexpr OperandRegisters kOperands[] = {{kIfm, kIfmBroadcast, kIfmScale},
                                                 {kIfm2, kIfm2Broadcast, kIfm2Scale}};

struct StreamRegisters {
  Register base, length;
};
inline constexpr StreamRegisters kWeightStreams[] = {{kWeightBase, kWeightLength},
                                                     {kWeight1Base, kWeight1Length},
                                                     {kWeight2Base, kWeight2Length},
                                                     {kWeight3Base, kWeight3Length}};

struct ResizeRegisters {
  Register numerator, offset, steps;
};
inline constexpr ResizeRegisters kResizeAlongY{kResizeYScaleNM1, kResizeYOffset, kResizeY};
inline constexpr ResizeRegisters kResizeAlongX{kResizeXScaleNM1, kResizeXOffset, kResizeX};

// The fields of registers with a data word count its bits from 0, and the parameter's from 32.

// RESIZE_X and RESIZE_Y hold how far the input moves for one output, and for a block less one.
inline constexpr Field kStepRemainder{0, 11};
inline constexpr Field kBlockStepRemainder{16, 11};
inline constexpr Field kStepWhole{32, 4};
inline constexpr Field kBlockStepWhole{36, 11};

// *_SCALE
inline constexpr Field kShift{32, 6};
/// Double rounding takes its first step this many bits lower, as if the operand had been lifted.
inline constexpr Field kLift{38, 5};
inline constexpr Field kRoundMode{45, 3};
/// The result of a resize, and an arg-max's index, lie this many bits to the left.
inline constexpr int kResultLift = 16;

// *_PRECISION
inline constexpr Field kOrder{9, 5};  ///< OFM: the reversal, and above it the transposition.
inline constexpr Field kStorage{14, 2};
enum Storage : uint8_t { kInTiles = 0, kChained = 2, kNowhere = 3 };

// IFM*_BROADCAST
inline constexpr int64_t kScalar = 8;

// ACC_FORMAT
inline constexpr Field kAccumulatorWidth{0, 2};
inline constexpr Field kAccumulatorInput{4, 2};
inline constexpr Field kKeepsOutput{6, 1};
inline constexpr Field kMicroBlock{8, 3};
enum AccumulatorInput : uint8_t { kFromZero, kFromKept, kFromSecondInput };

// ACTIVATION
inline constexpr Field kTableNumber{5, 3};  ///< It counts tables of the function's own size.
inline constexpr Field kNoClipping{12, 1};

// WEIGHT_FORMAT
inline constexpr Field kFastFormat{0, 1};
inline constexpr Field kSparseFormat{4, 1};

// DMA0_*_REGION
inline constexpr Field kIndexed{11, 1};

}  // namespace tg::ethos_u::u85
