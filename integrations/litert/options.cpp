#include "litert/options.hpp"

#include <algorithm>
#include <cstring>

#include "litert/abi.hpp"

namespace tensorglass::litert {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;
using enum fb::BuiltinOperator;

/// One of the structs of LiteRT's builtin_op_data.h. Numbers and enumerations take a word each, and
/// flags a byte.
struct Parsed {
  const char* bytes;

  template <class T>
  T at(size_t offset) const {
    T value;
    std::memcpy(&value, bytes + offset, sizeof value);
    return value;
  }
  int operator[](size_t word) const { return at<int>(4 * word); }
  bool flag(size_t word, size_t place = 0) const { return at<uint8_t>(4 * word + place) != 0; }
  fb::Activation activation(size_t word) const {
    return static_cast<fb::Activation>((*this)[word]);
  }
  /// LiteRT counts both of these from 1.
  fb::Padding padding() const { return static_cast<fb::Padding>((*this)[0] - 1); }
  fb::MirrorPadMode mirroring() const { return static_cast<fb::MirrorPadMode>((*this)[0] - 1); }
  /// A list is stored as eight slots, followed by the count of those in use.
  std::vector<int> list() const {
    constexpr int kRoom = 8;
    std::vector<int> items(std::clamp((*this)[kRoom], 0, kRoom));
    for (size_t i = 0; i < items.size(); ++i) items[i] = (*this)[i];
    return items;
  }
  /// The type of a bias or an index; where none is stated, the file's default.
  fb::TensorType wide_type(size_t word) const {
    const auto type = static_cast<Type>((*this)[word]);
    return type == Type::Int32   ? fb::TensorType::INT32
           : type == Type::Int64 ? fb::TensorType::INT64
                                 : fb::TensorType::FLOAT32;
  }
};

template <class Table>
WrittenOptions written(flatbuffers::Offset<Table> table) {
  return {fb::BuiltinOptionsTraits<Table>::enum_value, table.Union()};
}

/// These operators have no options.
constexpr fb::BuiltinOperator kWithoutOptions[] = {ABS,
                                                   BATCH_TO_SPACE_ND,
                                                   BROADCAST_TO,
                                                   CAST,
                                                   CEIL,
                                                   COS,
                                                   DEQUANTIZE,
                                                   ELU,
                                                   EQUAL,
                                                   EXP,
                                                   EXPAND_DIMS,
                                                   FLOOR,
                                                   GREATER,
                                                   GREATER_EQUAL,
                                                   HARD_SWISH,
                                                   LESS,
                                                   LESS_EQUAL,
                                                   LOG,
                                                   LOGISTIC,
                                                   LOG_SOFTMAX,
                                                   MAXIMUM,
                                                   MINIMUM,
                                                   NEG,
                                                   NOT_EQUAL,
                                                   PAD,
                                                   PADV2,
                                                   POW,
                                                   PRELU,
                                                   QUANTIZE,
                                                   RELU,
                                                   RELU6,
                                                   RELU_0_TO_1,
                                                   RELU_N1_TO_1,
                                                   ROUND,
                                                   RSQRT,
                                                   SELECT,
                                                   SELECT_V2,
                                                   SHAPE,
                                                   SIN,
                                                   SLICE,
                                                   SPACE_TO_BATCH_ND,
                                                   SPLIT,
                                                   SPLIT_V,
                                                   SQRT,
                                                   SQUARE,
                                                   SQUARED_DIFFERENCE,
                                                   TANH,
                                                   TILE,
                                                   TRANSPOSE};

std::optional<WrittenOptions> arithmetic(fb::BuiltinOperator code, Parsed in, Builder& to) {
  switch (code) {
    case CONV_2D:
      return written(fb::CreateConv2DOptions(to, in.padding(), in[1], in[2], in.activation(3),
                                             in[4], in[5], in.wide_type(6)));
    case DEPTHWISE_CONV_2D:
      return written(fb::CreateDepthwiseConv2DOptions(to, in.padding(), in[1], in[2], in[3],
                                                      in.activation(4), in[5], in[6]));
    case TRANSPOSE_CONV:
      return written(fb::CreateTransposeConvOptions(to, in.padding(), in[1], in[2],
                                                    in.activation(3), in.wide_type(4)));
    case AVERAGE_POOL_2D:
    case MAX_POOL_2D:
      return written(
          fb::CreatePool2DOptions(to, in.padding(), in[1], in[2], in[3], in[4], in.activation(5)));
    case FULLY_CONNECTED:
      return written(fb::CreateFullyConnectedOptions(to, in.activation(0),
                                                     static_cast<int8_t>(in[1]), in.flag(2),
                                                     in.flag(2, 1), in.wide_type(3)));
    case BATCH_MATMUL:
      return written(fb::CreateBatchMatMulOptions(to, in.flag(0), in.flag(0, 1)));
    case ADD:
      return written(fb::CreateAddOptions(to, in.activation(0), in.flag(1)));
    case SUB:
      return written(fb::CreateSubOptions(to, in.activation(0), in.flag(1)));
    case MUL:
      return written(fb::CreateMulOptions(to, in.activation(0)));
    case DIV:
      return written(fb::CreateDivOptions(to, in.activation(0)));
    case L2_NORMALIZATION:
      return written(fb::CreateL2NormOptions(to, in.activation(0)));
    case SOFTMAX:
      return written(fb::CreateSoftmaxOptions(to, in.at<float>(0)));
    case LEAKY_RELU:
      return written(fb::CreateLeakyReluOptions(to, in.at<float>(0)));
    case GELU:
      return written(fb::CreateGeluOptions(to, in.flag(0)));
    case MEAN:
    case SUM:
    case REDUCE_MAX:
    case REDUCE_MIN:
      return written(fb::CreateReducerOptions(to, in.flag(0)));
    case ARG_MAX:
      return written(fb::CreateArgMaxOptions(to, in.wide_type(0)));
    default:
      return std::nullopt;
  }
}

std::optional<WrittenOptions> movement(fb::BuiltinOperator code, Parsed in, Builder& to) {
  switch (code) {
    case CONCATENATION:
      return written(fb::CreateConcatenationOptions(to, in[0], in.activation(1)));
    case RESHAPE:
      return written(fb::CreateReshapeOptions(to, to.CreateVector(in.list())));
    case SQUEEZE:
      return written(fb::CreateSqueezeOptions(to, to.CreateVector(in.list())));
    case RESIZE_BILINEAR:
      return written(fb::CreateResizeBilinearOptions(to, in.flag(0), in.flag(0, 1)));
    case RESIZE_NEAREST_NEIGHBOR:
      return written(fb::CreateResizeNearestNeighborOptions(to, in.flag(0), in.flag(0, 1)));
    case STRIDED_SLICE:
      return written(
          fb::CreateStridedSliceOptions(to, in[0], in[1], in[2], in[3], in[4], in.flag(5)));
    case SPACE_TO_DEPTH:
      return written(fb::CreateSpaceToDepthOptions(to, in[0]));
    case DEPTH_TO_SPACE:
      return written(fb::CreateDepthToSpaceOptions(to, in[0]));
    case GATHER:
      return written(fb::CreateGatherOptions(to, in[0], in[1]));
    case PACK:
      return written(fb::CreatePackOptions(to, in[0], in[1]));
    case UNPACK:
      return written(fb::CreateUnpackOptions(to, in[0], in[1]));
    case MIRROR_PAD:
      return written(fb::CreateMirrorPadOptions(to, in.mirroring()));
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<WrittenOptions> write_options(fb::BuiltinOperator code, const void* parsed,
                                            Builder& builder) {
  if (std::ranges::count(kWithoutOptions, code) > 0) return WrittenOptions();
  if (!parsed) return std::nullopt;
  const Parsed in{static_cast<const char*>(parsed)};
  const std::optional<WrittenOptions> found = arithmetic(code, in, builder);
  return found ? found : movement(code, in, builder);
}

}  // namespace tensorglass::litert
