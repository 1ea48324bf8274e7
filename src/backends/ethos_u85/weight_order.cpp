#include "backends/ethos_u85/weight_order.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/ethos_u/blocked_work.hpp"
#include "backends/ethos_u/weight_stream.hpp"
#include "backends/ethos_u/weights.hpp"
#include "backends/ethos_u85/blocks.hpp"
#include "backends/ethos_u85/fast_weights.hpp"
#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::ethos_u::u85 {
namespace {

constexpr int64_t kNoTap = -1;
constexpr int64_t kChannelsInTurn = 4;
/// A channel's record holds a bias, a multiplier and, in its ninth byte, a shift. The first two
/// take 4 bytes each, or with 48-bit accumulators 6 and 2.
constexpr size_t kRecordBytes = 10;
constexpr size_t kShiftByte = 8;

/// The order of the weights in each decoder's stream.
class WeightOrder {
 public:
  WeightOrder(const Matrix& matrix, const Configuration& size)
      : streams_(size.weight_decoders),
        depthwise_(matrix.kind == Matrix::Kind::Depthwise),
        taps_(matrix.y.taps * matrix.x.taps),
        inputs_(depthwise_ ? 1 : matrix.input.shape.channels),
        outputs_(matrix.output.shape.channels),
        // A matrix that has no micro-block yet is only being estimated.
        micro_(matrix.blocking.micro_block.channels > 0 ? matrix.blocking.micro_block.channels
                                                        : kBrickChannels),
        block_(round_up(matrix.blocking.block.channels, micro_)),
        pass_(depthwise_ ? 1 : input_channels_per_pass(matrix, size)),
        sweep_(pass_),
        row_(depthwise_                    ? 1
             : matrix.blocking.skips_zeros ? 16
                                           : 8) {
    const bool is_wide = matrix.input.type == DType::I16;
    const bool taps_first = !depthwise_ && matrix.traversal == Matrix::Traversal::TapsFirst;
    if (taps_first && is_wide && !matrix.blocking.skips_zeros) sweep_ = 8;
    if (depthwise_ || taps_first)
      group_ = depthwise_ || is_wide || matrix.blocking.skips_zeros ? 10 : 5;
    const int64_t gap = !depthwise_ || (!is_wide && size.macs <= 256) ? 0
                        : size.macs <= 512                            ? 2
                                                                      : 6;
    if (taps_ > kMaxPaddedWeights >> 8) fault("its kernel has {} taps", taps_);
    const int64_t piece_height = kPieceExtent / matrix.y.dilation;
    const int64_t piece_width = kPieceExtent / matrix.x.dilation;
    for (int64_t left = 0; left < matrix.x.taps; left += piece_width) {
      for (int64_t top = 0; top < matrix.y.taps; top += piece_height) {
        add_piece(matrix, {top, left},
                  {std::min(top + piece_height, matrix.y.taps),
                   std::min(left + piece_width, matrix.x.taps)},
                  gap);
      }
    }
  }

  int64_t streams() const { return streams_; }
  int64_t row_length() const { return row_; }
  /// The fast format takes this many weights from each stream in turn.
  int64_t turn_length() const { return micro_ * sweep_ * group_ / streams_; }

  /// The number of weights in each stream.
  int64_t length() const {
    int64_t slots = 0;
    for (const auto& piece : pieces_) slots += std::ssize(piece);
    return round_up(outputs_, micro_) / streams_ * slots * round_up(inputs_, sweep_);
  }

  /// Calls visit(index, count) for each row of a stream: `count` weights from `index` of
  /// Weights::values come next, and then padding up to row_length().
  template <class Visit>
  void for_each_row(int64_t stream, const Visit& visit) const {
    const int64_t passes = ceil_div(inputs_, pass_);
    for (int64_t block = 0; block < outputs_; block += block_) {
      for (int64_t step = 0; step < passes; ++step) {
        // Every second block starts with the input that the one before has left in the buffer.
        const int64_t pass = (block / block_ % 2 == 0 ? step : passes - 1 - step) * pass_;
        for (const auto& piece : pieces_) {
          for (int64_t input = pass; input < std::min(pass + pass_, inputs_); input += sweep_) {
            for (int64_t output = block; output < std::min(block + block_, outputs_);
                 output += micro_)
              sweep(piece, output + stream * kChannelsInTurn, output + micro_, input, visit);
          }
        }
      }
    }
  }

 private:
  /// Taps snake along their rows. Unless the kernel goes depth first, those that read the same
  /// phase of the stride come together.
  void add_piece(const Matrix& matrix, const Extent& first, const Extent& end, int64_t gap) {
    const int64_t down = group_ > 1 ? matrix.y.stride : 1;
    const int64_t across = group_ > 1 ? matrix.x.stride : 1;
    std::vector<int64_t> taps;
    for (int64_t phase = 0; phase < down * across; ++phase) {
      bool goes_back = false;
      for (int64_t y = first.height + phase / across; y < end.height; y += down) {
        const auto row = std::ssize(taps);
        for (int64_t x = first.width + phase % across; x < end.width; x += across)
          taps.push_back(y * matrix.x.taps + x);
        if (std::exchange(goes_back, !goes_back)) std::reverse(taps.begin() + row, taps.end());
      }
    }
    taps.resize(round_up(std::ssize(taps), group_), kNoTap);
    std::vector<int64_t>& piece = pieces_.emplace_back();
    for (auto group = taps.begin(); group != taps.end(); group += group_) {
      piece.insert(piece.end(), group, group + group_);
      piece.insert(piece.end(), gap, kNoTap);
    }
  }

  template <class Visit>
  void sweep(const std::vector<int64_t>& piece, int64_t first_output, int64_t output_end,
             int64_t first_input, const Visit& visit) const {
    for (const int64_t tap : piece) {
      for (int64_t input = first_input; input < first_input + sweep_; input += row_) {
        for (int64_t turn = first_output; turn < output_end; turn += kChannelsInTurn * streams_) {
          for (int64_t output = turn; output < turn + kChannelsInTurn; ++output) {
            const bool is_padding = tap == kNoTap || output >= outputs_ || input >= inputs_;
            is_padding
                ? visit(0, 0)
                : visit((output * taps_ + tap) * inputs_ + input, std::min(row_, inputs_ - input));
          }
        }
      }
    }
  }

  int64_t streams_;
  bool depthwise_;
  int64_t taps_, inputs_, outputs_;
  int64_t micro_, block_;  ///< The output channels of a micro-block and of a block.
  int64_t pass_, sweep_,
      row_;            ///< The input channels of a pass, of a sweep over the taps, and of a row.
  int64_t group_ = 1;  ///< Taps are padded to a multiple of this.
  std::vector<std::vector<int64_t>> pieces_;  ///< The taps of each piece of the kernel, padded.
};

/// Calls copy(position in the stream, position among all streams, count) for each turn of a stream.
template <class Copy>
void for_each_turn(const WeightOrder& order, int64_t stream, const Copy& copy) {
  const int64_t turn = order.turn_length();
  for (int64_t at = 0; at < order.length(); at += turn)
    copy(at, at * order.streams() + stream * turn, turn);
}

size_t bias_bytes(const Matrix& matrix) { return matrix.blocking.accumulator_bits == 48 ? 6 : 4; }

Bytes encode_records(const Matrix& matrix, const Weights& weights) {
  const size_t size = bias_bytes(matrix);
  const int64_t granule = std::max(matrix.blocking.micro_block.channels, kBrickChannels);
  Bytes records(round_up(std::ssize(weights.bias), granule) * kRecordBytes);
  for (size_t i = 0; i < weights.bias.size(); ++i) {
    uint8_t* record = &records[i * kRecordBytes];
    TG_ASSERT(weights.scales[i].multiplier >> (8 * (kShiftByte - size) - 1) == 0);
    std::memcpy(record, &weights.bias[i], size);
    std::memcpy(record + size, &weights.scales[i].multiplier, kShiftByte - size);
    record[kShiftByte] = static_cast<uint8_t>(weights.scales[i].shift);
  }
  return records;
}

Weights decode_records(const Matrix& matrix, ByteSpan records) {
  const auto outputs = static_cast<size_t>(matrix.output.shape.channels);
  if (records.size() < outputs * kRecordBytes)
    fault("{} bytes of scales are too few for {} channels", records.size(), outputs);
  const size_t bias_bits = 8 * bias_bytes(matrix);
  Weights weights;
  for (size_t i = 0; i < outputs; ++i) {
    const auto both = load<int64_t>(&records[i * kRecordBytes]);
    weights.bias.push_back(both << (64 - bias_bits) >> (64 - bias_bits));
    weights.scales.push_back(
        {(both & INT64_MAX) >> bias_bits, records[i * kRecordBytes + kShiftByte] & 63});
  }
  return weights;
}

}  // namespace

int64_t padded_weight_count(const Matrix& matrix, const Configuration& size) {
  if (!matrix.has_weights()) return 0;
  return size.weight_decoders * WeightOrder(matrix, size).length();
}

bool is_sparse(std::span<const int16_t> weights, int64_t input_channels) {
  for (int64_t tap = 0; tap < std::ssize(weights); tap += input_channels) {
    for (int64_t first = 0; first < input_channels; first += 4) {
      const auto four = weights.subspan(tap + first, std::min<int64_t>(4, input_channels - first));
      if (std::ssize(four) - std::ranges::count(four, 0) > 2 ||
          std::ranges::any_of(four, [](int16_t weight) { return std::abs(weight) > INT8_MAX; }))
        return false;
    }
  }
  return true;
}

EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights,
                              const Configuration& size) {
  EncodedWeights encoded;
  encoded.channel_scales = {append_stream(encoded.bytes, encode_records(matrix, weights))};
  if (!matrix.has_weights()) return encoded;
  const WeightOrder order(matrix, size);
  const bool is_fast = matrix.blocking.has_fast_weights;
  std::vector<int16_t> all(is_fast ? order.streams() * order.length() : 0);
  for (int64_t stream = 0; stream < order.streams(); ++stream) {
    std::vector<int16_t> ordered(order.length());
    int16_t* row = ordered.data();
    order.for_each_row(stream, [&](int64_t index, int64_t count) {
      std::copy_n(&weights.values[index], count, row);
      row += order.row_length();
    });
    if (is_fast) {
      for_each_turn(order, stream, [&](int64_t own, int64_t among, int64_t count) {
        std::copy_n(&ordered[own], count, &all[among]);
      });
    } else {
      encoded.weights.push_back(append_stream(encoded.bytes, compress_weights(ordered)));
    }
  }
  if (is_fast)
    encoded.weights = {
        append_stream(encoded.bytes, compress_fast(all, !matrix.blocking.skips_zeros))};
  return encoded;
}

Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                       ByteSpan channel_scales, const Npu& npu) {
  Weights decoded = decode_records(matrix, channel_scales);
  if (!matrix.has_weights()) return decoded;
  if (matrix.kind != Matrix::Kind::Conv && matrix.blocking.has_fast_weights)
    fault("only a convolution takes fast weights");
  const WeightOrder order(matrix, configuration_of(npu));
  const bool is_fast = matrix.blocking.has_fast_weights;
  const std::vector<int16_t> all =
      is_fast ? decompress_fast(weights[0], order.streams() * order.length())
              : std::vector<int16_t>();
  const int64_t inputs = matrix.kind == Matrix::Kind::Depthwise ? 1 : matrix.input.shape.channels;
  for (int64_t stream = 0; stream < order.streams(); ++stream) {
    std::vector<int16_t> ordered = is_fast ? std::vector<int16_t>(order.length())
                                           : decompress_exactly(weights[stream], order.length());
    if (is_fast) {
      for_each_turn(order, stream, [&](int64_t own, int64_t among, int64_t count) {
        std::copy_n(&all[among], count, &ordered[own]);
      });
    }
    decoded.values.resize(matrix.output.shape.channels * matrix.y.taps * matrix.x.taps * inputs);
    const int16_t* row = ordered.data();
    order.for_each_row(stream, [&](int64_t index, int64_t count) {
      std::copy_n(row, count, &decoded.values[index]);
      row += order.row_length();
    });
  }
  if (matrix.blocking.skips_zeros && !is_sparse(decoded.values, inputs))
    fault("its weights are said to be 2:4 sparse, and are not");
  check_weight_sums(decoded, npu.limits.weight_sum);
  return decoded;
}

}  // namespace tg::ethos_u::u85
