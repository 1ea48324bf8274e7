#include "formats/tflite/kernels.hpp"

namespace tg::tflite {
namespace {

constexpr Kernel kKernels[] = {
    {Code::ABS, "fbsi", "AddAbs", "fbs", 2, 3},
    {Code::ADD, "fbusil", "AddAdd", "fbsi", 2, 3},
    {Code::ARG_MAX, "fbuiz", "AddArgMax", "fb", 2, 1},
    {Code::AVERAGE_POOL_2D, "fbus", "AddAveragePool2D", "fbs", 2, 3},
    {Code::BATCH_MATMUL, "fbs", "AddBatchMatMul", "fbs", 2, 3},
    {Code::CAST, "hfdbusvilwz", "AddCast", "fbsiwz", 3, 1},
    {Code::CEIL, "f", "AddCeil", "f"},
    {Code::CONCATENATION, "fbusilz", "AddConcatenation", "fbsilz", 2, 3},
    {Code::CONV_2D, "fbus", "AddConv2D", "fbs", 3, 4},
    {Code::DEPTHWISE_CONV_2D, "fbus", "AddDepthwiseConv2D", "fbs", 3, 5},
    {Code::DEQUANTIZE, "hbus", "AddDequantize", "bus", 2, 3},
    {Code::DIV, "fui", "AddDiv", "fbi"},
    {Code::ELU, "fb", "AddElu", "fb"},
    {Code::EXP, "fbs", "AddExp", "f", 2, 2},
    {Code::FLOOR, "f", "AddFloor", "f"},
    {Code::FULLY_CONNECTED, "fbus", "AddFullyConnected", "fbs", 4, 7},
    {Code::GATHER, "fbusilz", "AddGather", "fb", 2, 4},
    {Code::GELU, "fbu", "", "", 2, 1},
    {Code::HARD_SWISH, "fbu", "AddHardSwish", "fb"},
    {Code::LEAKY_RELU, "fbus", "AddLeakyRelu", "fbs", 1, 2},
    {Code::LOG, "fbs", "AddLog", "f", 2, 2},
    {Code::LOGISTIC, "fbus", "AddLogistic", "fbs", 2, 3},
    {Code::MAXIMUM, "fbusil", "AddMaximum", "fbsil", 2, 4},
    {Code::MAX_POOL_2D, "fbus", "AddMaxPool2D", "fbs", 2, 3},
    {Code::MEAN, "fbusil", "AddMean", "fbs", 2, 3},
    {Code::MINIMUM, "fbusil", "AddMinimum", "fbsil", 2, 4},
    {Code::MIRROR_PAD, "fbusil", "AddMirrorPad", "fb", 2, 3},
    {Code::MUL, "fbusil", "AddMul", "fbsi", 2, 4},
    {Code::NEG, "fil", "AddNeg", "f"},
    {Code::PAD, "fbusil", "AddPad", "fbsi", 2, 3},
    {Code::PADV2, "fbusil", "AddPadV2", "fbsi", 2, 3},
    {Code::POW, "fi", "", ""},
    {Code::PRELU, "fbu", "AddPrelu", "fbs"},
    {Code::QUANTIZE, "fbusi", "AddQuantize", "fbusi", 1, 2},
    {Code::REDUCE_ANY, "z", "", ""},
    {Code::REDUCE_PROD, "fil", "", ""},
    {Code::SIGN, "f", "", ""},
    {Code::LOGICAL_AND, "z", "AddLogicalAnd"},
    {Code::LOGICAL_OR, "z", "AddLogicalOr"},
    {Code::BITWISE_XOR, "", "", ""},
    {Code::RIGHT_SHIFT, "", "", ""},
    {Code::REDUCE_MAX, "fbusil", "AddReduceMax", "fb", 2, 3},
    {Code::REDUCE_MIN, "fbusil", "AddReduceMin", "fb", 2, 3},
    {Code::RELU, "fbus", "AddRelu", "fbs", 2, 3},
    {Code::RELU6, "fbus", "AddRelu6", "fbs", 2, 3},
    {Code::RESHAPE, "hfdbusvilwz", "AddReshape", "hfdbusilwz"},
    {Code::RESIZE_BILINEAR, "fbus", "AddResizeBilinear", "fb", 2, 4},
    {Code::RESIZE_NEAREST_NEIGHBOR, "fbus", "AddResizeNearestNeighbor", "fbs", 2, 4},
    {Code::RSQRT, "fbs", "AddRsqrt", "fbs", 2, 3},
    {Code::SLICE, "fbusilz", "AddSlice", "fbsiz", 2, 4},
    {Code::SOFTMAX, "fbus", "AddSoftmax", "fbs", 2, 3},
    {Code::SQRT, "f", "AddSqrt", "f"},
    {Code::SQUARED_DIFFERENCE, "fbi", "AddSquaredDifference", "fbsi", 2, 1},
    {Code::STRIDED_SLICE, "fbusilz", "AddStridedSlice", "fbsiz", 2, 1},
    {Code::SUB, "fbusil", "AddSub", "fbsi", 2, 5},
    {Code::SUM, "fbusil", "AddSum", "fbs", 2, 1},
    {Code::TANH, "fbus", "AddTanh", "fbs", 2, 3},
    {Code::TRANSPOSE, "fbusilz", "AddTranspose", "fbs", 2, 5},
    {Code::TRANSPOSE_CONV, "fbus", "AddTransposeConv", "fbs", 2, 3},
    {Code::ADD_N, "", "AddAddN", "fb"},
    {Code::ARG_MIN, "", "AddArgMin", "fb"},
    {Code::ASSIGN_VARIABLE, "", "AddAssignVariable"},
    {Code::BATCH_TO_SPACE_ND, "", "AddBatchToSpaceNd", "fb"},
    {Code::BROADCAST_ARGS, "", "AddBroadcastArgs"},
    {Code::BROADCAST_TO, "", "AddBroadcastTo"},
    {Code::CALL_ONCE, "", "AddCallOnce"},
    {Code::COS, "f", "AddCos", "f"},
    {Code::CUMSUM, "", "AddCumSum", "fb"},
    {Code::DEPTH_TO_SPACE, "", "AddDepthToSpace", "fb"},
    {Code::DYNAMIC_UPDATE_SLICE, "", "AddDynamicUpdateSlice", "fbsi"},
    {Code::EMBEDDING_LOOKUP, "", "AddEmbeddingLookup"},
    {Code::EQUAL, "", "AddEqual", "fbilz"},
    {Code::EXPAND_DIMS, "", "AddExpandDims"},
    {Code::FILL, "", "AddFill"},
    {Code::FLOOR_DIV, "", "AddFloorDiv", "f"},
    {Code::FLOOR_MOD, "fil", "AddFloorMod", "f"},
    {Code::GATHER_ND, "", "AddGatherNd", "fb"},
    {Code::GREATER, "", "AddGreater", "fbsil"},
    {Code::GREATER_EQUAL, "", "AddGreaterEqual", "fbil"},
    {Code::IF, "", "AddIf"},
    {Code::L2_NORMALIZATION, "fbu", "AddL2Normalization", "fb", 2},
    {Code::L2_POOL_2D, "", "AddL2Pool2D", "f"},
    {Code::LESS, "", "AddLess", "fbil"},
    {Code::LESS_EQUAL, "", "AddLessEqual", "fbil"},
    {Code::LOGICAL_NOT, "", "AddLogicalNot"},
    {Code::LOG_SOFTMAX, "fbu", "AddLogSoftmax", "fb", 2},
    {Code::NOT_EQUAL, "", "AddNotEqual", "fbilz"},
    {Code::PACK, "", "AddPack", "fbsil"},
    {Code::READ_VARIABLE, "", "AddReadVariable"},
    {Code::REDUCE_ALL, "z", "AddReduceAll"},
    {Code::REVERSE_V2, "", "AddReverseV2"},
    {Code::ROUND, "f", "AddRound", "f"},
    {Code::SELECT_V2, "", "AddSelectV2", "fbs"},
    {Code::SHAPE, "", "AddShape"},
    {Code::SIN, "f", "AddSin", "f"},
    {Code::SPACE_TO_BATCH_ND, "", "AddSpaceToBatchNd", "fb"},
    {Code::SPACE_TO_DEPTH, "", "AddSpaceToDepth", "fb"},
    {Code::SPLIT, "", "AddSplit"},
    {Code::SPLIT_V, "", "AddSplitV"},
    {Code::SQUARE, "", "AddSquare", "f"},
    {Code::SQUEEZE, "", "AddSqueeze"},
    {Code::SVDF, "", "AddSvdf"},
    {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, "", "AddUnidirectionalSequenceLSTM"},
    {Code::UNPACK, "", "AddUnpack", "fbsi"},
    {Code::VAR_HANDLE, "", "AddVarHandle"},
    {Code::WHILE, "", "AddWhile"},
    {Code::ZEROS_LIKE, "", "AddZerosLike", "fbil"},
};

constexpr std::pair<DType, char> kLetters[] = {
    {DType::F16, 'h'},  {DType::F32, 'f'}, {DType::F64, 'd'}, {DType::I8, 'b'},
    {DType::U8, 'u'},   {DType::I16, 's'}, {DType::I32, 'i'}, {DType::I64, 'l'},
    {DType::Bool, 'z'}, {DType::U16, 'v'}, {DType::U32, 'w'},
};

}  // namespace

const Kernel* find_kernel(Code code) {
  for (const Kernel& kernel : kKernels) {
    if (kernel.code == code) return &kernel;
  }
  return nullptr;
}

bool has_type(std::string_view letters, DType dtype) {
  for (const auto& [known, letter] : kLetters) {
    if (known == dtype) return letters.find(letter) != std::string_view::npos;
  }
  return false;
}

}  // namespace tg::tflite
