#include "backends/ethos_u55/weight_order.hpp"

#include <algorithm>

#include "backends/ethos_u/weight_stream.hpp"
#include "backends/ethos_u/weights.hpp"
#include "backends/ethos_u55/blocks.hpp"
#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::ethos_u::u55 {
namespace {

constexpr int64_t kPadding = -1;
constexpr int64_t kInputsPerStep = 8;
// A channel's record: a 40-bit bias, a 32-bit multiplier and a 6-bit shift.
constexpr size_t kRecordBytes = 10;
constexpr size_t kBiasBytes = 5;

/// The order of one array's stream. In a step, the array takes a tile of a few output channels by
/// up to eight input channels, for one tap.
class Order {
 public:
  Order(const Matrix& matrix, int64_t array, int64_t arrays, const Npu& npu)
      : array_(array),
        arrays_(arrays),
        depthwise_(matrix.kind == Matrix::Kind::Depthwise),
        taps_first_(matrix.traversal == Matrix::Traversal::TapsFirst),
        taps_(matrix.y.taps * matrix.x.taps),
        inputs_(depthwise_ ? 1 : matrix.input.shape.channels),
        outputs_(share(matrix.output.shape.channels)),
        block_(std::max<int64_t>(share(matrix.blocking.block.channels), 1)),
        tile_outputs_(npu.micro_block.channels),
        tile_inputs_(depthwise_ ? 1 : kInputsPerStep),
        pass_(depthwise_ ? 1 : input_channels_per_pass(matrix)) {
    const int64_t tap_granule = depthwise_                        ? 4
                                : !taps_first_                    ? 1
                                : matrix.input.type == DType::I16 ? 2
                                                                  : 4;
    const int64_t piece_height = kPieceExtent / matrix.y.dilation;
    const int64_t piece_width = kPieceExtent / matrix.x.dilation;
    if (taps_ > kMaxPaddedWeights >> 8) fault("its kernel has {} taps", taps_);
    for (int64_t top = 0; top < matrix.y.taps; top += piece_height) {
      for (int64_t left = 0; left < matrix.x.taps; left += piece_width) {
        std::vector<int64_t>& piece = pieces_.emplace_back();
        for (int64_t y = top; y < std::min(top + piece_height, matrix.y.taps); ++y) {
          for (int64_t x = left; x < std::min(left + piece_width, matrix.x.taps); ++x) {
            piece.push_back(y * matrix.x.taps + x);
          }
        }
        piece.resize(round_up(std::ssize(piece), tap_granule), kPadding);
      }
    }
  }

  int64_t outputs() const { return outputs_; }
  /// The kernel's channel for the array's `index`th.
  int64_t channel(int64_t index) const { return index * arrays_ + array_; }

  int64_t length() const {
    int64_t taps = 0;
    for (const auto& piece : pieces_) taps += std::ssize(piece);
    const int64_t outputs = outputs_ / block_ * round_up(block_, tile_outputs_) +
                            round_up(outputs_ % block_, tile_outputs_);
    return outputs * taps * round_up(inputs_, taps_first_ ? tile_inputs_ : pass_);
  }

  /// Calls visit(index, count) for each row of each tile: `count` weights from `index` of
  /// Weights::values come next in the stream, and then padding up to row_length().
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    for (int64_t block = 0; block < outputs_; block += block_) {
      const int64_t block_end = std::min(block + block_, outputs_);
      for (int64_t pass = 0; pass < inputs_; pass += pass_) {
        // Taps first, a sweep takes one tile of inputs; channels first, all of the pass.
        const int64_t sweep_inputs = taps_first_ ? tile_inputs_ : pass_;
        for (const auto& piece : pieces_) {
          for (int64_t input = pass; input < std::min(pass + pass_, inputs_);
               input += sweep_inputs) {
            for (int64_t output = block; output < block_end; output += tile_outputs_) {
              sweep(piece, output, input, input + sweep_inputs, visit);
            }
          }
        }
      }
    }
  }
  int64_t row_length() const { return tile_inputs_; }

 private:
  int64_t share(int64_t channels) const { return (channels + arrays_ - 1 - array_) / arrays_; }

  template <class Visit>
  void sweep(const std::vector<int64_t>& piece, int64_t first_output, int64_t first_input,
             int64_t input_end, const Visit& visit) const {
    for (const int64_t tap : piece) {
      for (int64_t input = first_input; input < input_end; input += tile_inputs_) {
        for (int64_t output = first_output; output < first_output + tile_outputs_; ++output) {
          if (tap == kPadding || output >= outputs_ || input >= inputs_) {
            visit(0, 0);
          } else {
            visit((channel(output) * taps_ + tap) * inputs_ + input,
                  std::min(tile_inputs_, inputs_ - input));
          }
        }
      }
    }
  }

  int64_t array_, arrays_;
  bool depthwise_, taps_first_;
  int64_t taps_, inputs_, outputs_, block_, tile_outputs_, tile_inputs_, pass_;
  std::vector<std::vector<int64_t>> pieces_;  ///< The taps of each piece of the kernel, padded.
};

int64_t arrays_in_use(const Matrix& matrix, const Npu& npu) {
  return std::min(npu.arrays, matrix.output.shape.channels);
}

Bytes encode_records(const Order& order, const Weights& weights) {
  Bytes records(order.outputs() * kRecordBytes);
  for (int64_t i = 0; i < order.outputs(); ++i) {
    uint8_t* record = &records[i * kRecordBytes];
    const int64_t bias = weights.bias[order.channel(i)];
    const Scale scale = weights.scales[order.channel(i)];
    TG_ASSERT(bias << 24 >> 24 == bias);
    std::memcpy(record, &bias, kBiasBytes);
    store(record + kBiasBytes, static_cast<uint32_t>(scale.multiplier));
    record[kRecordBytes - 1] = static_cast<uint8_t>(scale.shift);
  }
  return records;
}

void decode_records(const Order& order, ByteSpan records, Weights& weights) {
  if (records.size() < order.outputs() * kRecordBytes) {
    fault("{} bytes of scales are too few for {} channels", records.size(), order.outputs());
  }
  for (int64_t i = 0; i < order.outputs(); ++i) {
    const uint8_t* record = &records[i * kRecordBytes];
    weights.bias[order.channel(i)] = load<int64_t>(record) << 24 >> 24;
    weights.scales[order.channel(i)] = {load<uint32_t>(record + kBiasBytes),
                                        record[kRecordBytes - 1] & 63};
  }
}

}  // namespace

PlainWeights plain_weights() {
  return {.pass_inputs = input_channels_per_pass(Matrix()),
          .tile_inputs = kInputsPerStep,
          .most_count = kMostPlainWeights,
          .most_magnitude = kMostPlainMagnitude,
          .code = plain_code,
          .head = plain_head,
          .tail = plain_tail};
}

int64_t padded_weight_count(const Matrix& matrix, const Npu& npu) {
  const int64_t arrays = arrays_in_use(matrix, npu);
  int64_t count = 0;
  for (int64_t array = 0; array < arrays; ++array)
    count += Order(matrix, array, arrays, npu).length();
  return count;
}

EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights, const Npu& npu) {
  EncodedWeights encoded;
  const int64_t arrays = arrays_in_use(matrix, npu);
  for (int64_t array = 0; array < arrays; ++array) {
    const Order order(matrix, array, arrays, npu);
    std::vector<int16_t> ordered(order.length());
    int16_t* row = ordered.data();
    order.for_each_row([&](int64_t index, int64_t count) {
      std::copy_n(&weights.values[index], count, row);
      row += order.row_length();
    });
    encoded.channel_scales.push_back(append_stream(encoded.bytes, encode_records(order, weights)));
    encoded.weights.push_back(append_stream(encoded.bytes, compress_weights(ordered)));
  }
  return encoded;
}

Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                       std::span<const ByteSpan> channel_scales, const Npu& npu) {
  const int64_t outputs = matrix.output.shape.channels;
  const int64_t inputs = matrix.kind == Matrix::Kind::Depthwise ? 1 : matrix.input.shape.channels;
  Weights decoded{{}, std::vector<int64_t>(outputs), std::vector<Scale>(outputs)};
  for (size_t array = 0; array < weights.size(); ++array) {
    const Order order(matrix, static_cast<int64_t>(array), std::ssize(weights), npu);
    decode_records(order, channel_scales[array], decoded);
    const std::vector<int16_t> ordered = decompress_exactly(weights[array], order.length());
    decoded.values.resize(outputs * matrix.y.taps * matrix.x.taps * inputs);
    const int16_t* row = ordered.data();
    order.for_each_row([&](int64_t index, int64_t count) {
      std::copy_n(row, count, &decoded.values[index]);
      row += order.row_length();
    });
  }
  check_weight_sums(decoded, npu.limits.weight_sum);
  return decoded;
}

}  // namespace tg::ethos_u::u55
