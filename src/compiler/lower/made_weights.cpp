#include "compiler/lower/made_weights.hpp"

#include <algorithm>
#include <utility>

#include "base/math.hpp"
#include "compiler/lower/operators.hpp"

namespace tg::compiler {
namespace {

int64_t tile_columns(const Npu& npu) { return npu.micro_block.channels * npu.arrays; }

/// Whether a matrix's columns, rather than its rows, lie side by side.
bool is_row_major(const View& matrix) { return matrix.strides[1] == 1; }

/// `matrix` in a larger one of `shape`, in the same order. The rest counts as zero.
View padded(Emitter& e, const View& matrix, const Shape& shape) {
  if (matrix.shape == shape) return matrix;
  const Shape order = is_row_major(matrix) ? Shape{0, 1} : Shape{1, 0};
  const View larger =
      e.temporary(matrix.type, {shape[order[0]], shape[order[1]]}, matrix.zero_point);
  pad_with(e, matrix.transposed(order), {0, 0}, matrix.zero_point, larger);
  return larger.transposed(order);
}

/// Writes `bytes` into each row of `rows`.
void fill_rows(Emitter& e, const Bytes& bytes, const View& rows) {
  Bytes all;
  for (int64_t size = element_count(rows.shape); std::ssize(all) < size;) append_bytes(all, bytes);
  e.copy(e.constant(Tensor::from_bytes({rows.type, rows.shape}, std::move(all))), rows);
}

/// Adds the scales of a convolution without a bias.
void add_scales(Emitter& e, Matrix& conv, Scale scale) {
  const int64_t channels = conv.output.shape.channels;
  Matrix shallow = conv;
  shallow.input.shape.channels = 1;
  const EncodedWeights encoded =
      e.isa.encode_weights(shallow, {std::vector<int16_t>(channels), std::vector<int64_t>(channels),
                                     std::vector<Scale>(channels, scale)});
  const BufferId constant =
      e.constant(Tensor::from_bytes({DType::U8, {std::ssize(encoded.bytes)}}, encoded.bytes))
          .buffer;
  conv.channel_scales = encoded.channel_scales;
  for (ByteRange& range : conv.channel_scales) range.region = constant;
}

}  // namespace

std::vector<WeightCut> WeightCut::all(const Emitter& e, const View& matrix) {
  const PlainWeights format = e.isa.plain_weights();
  const int64_t largest =
      std::max(highest(matrix.type) - matrix.zero_point, matrix.zero_point - lowest(matrix.type));
  WeightCut cut{ceil_div(largest, format.most_magnitude),
                round_up(matrix.shape[0], format.pass_inputs)};
  const int64_t columns = matrix.shape[1];
  std::vector<WeightCut> cuts;
  for (int64_t most = tile_columns(e.npu); most <= e.npu.max_block.channels; most *= 2) {
    cut.slices = ceil_div(columns, most);
    cut.channels = round_up(ceil_div(columns, cut.slices), tile_columns(e.npu));
    if (cut.terms * cut.depth * cut.channels > format.most_count * e.npu.arrays) break;
    if (cuts.empty() || cut != cuts.back()) cuts.push_back(cut);
  }
  // The narrowest slices read the left operand too often to win.
  constexpr int64_t kMostCuts = 3;
  if (std::ssize(cuts) > kMostCuts) cuts.erase(cuts.begin(), cuts.end() - kMostCuts);
  return cuts;
}

MadeWeights::MadeWeights(Emitter& e, std::span<const View> matrices, const WeightCut& cut)
    : e_(e),
      cut_(cut),
      format_(e.isa.plain_weights()),
      like_(matrices[0]),
      arrays_(e.npu.arrays),
      tile_columns_(tile_columns(e.npu)),
      count_(cut.terms * cut.depth * cut.channels / arrays_),
      head_bytes_(std::ssize(format_.head(count_, 0))) {
  const int64_t slices = std::ssize(matrices) * cut.slices;
  const int64_t tile = format_.tile_inputs * tile_columns_;
  const View tiles = e.temporary(like_.type, {slices, cut.depth * cut.channels / tile, tile});
  for (int64_t index = 0; index < std::ssize(matrices); ++index)
    gather_tiles(matrices[index], tiles.slice(0, index * cut.slices, cut.slices));
  const int64_t bytes = head_bytes_ + count_ - 1 + std::ssize(format_.tail(count_));
  streams_ = e.weight_streams(like_.type, {slices, arrays_, bytes});
  for (int64_t array = 0; array < arrays_; ++array) encode(tiles, array);
  frame(tiles);
}

/// Brings the tiles into the stream's order. Each keeps the matrix's order within, so that whole
/// runs of bytes move.
void MadeWeights::gather_tiles(const View& matrix, const View& tiles) {
  // Pass, tile within it, and row; slice, tile within it, and column.
  const View parts = padded(e_, matrix, {cut_.depth, cut_.slices * cut_.channels})
                         .split(1, cut_.channels)
                         .split(2, tile_columns_)
                         .split(0, format_.pass_inputs)
                         .split(1, format_.tile_inputs);
  const bool by_rows = is_row_major(like_);
  const View from = parts.transposed(by_rows ? Shape{3, 0, 4, 1, 2, 5} : Shape{3, 0, 4, 1, 5, 2});
  const View to = tiles.reshaped(from.shape);
  // A kernel's pixels follow the matrix's bytes, which may come in bursts from a slow memory.
  const auto boxes = [&](View view) {
    if (!by_rows) return view.transposed({0, 1, 2, 4, 3, 5}).boxes(3);
    // A pass's rows are evenly spaced on both sides.
    view.shape[4] *= std::exchange(view.shape[3], 1);
    return view.transposed({0, 1, 3, 4, 2, 5}).boxes(3);
  };
  const std::vector<View> sources = boxes(from.raw());
  const std::vector<View> places = boxes(to);
  for (size_t i = 0; i < sources.size(); ++i) e_.copy(sources[i], places[i]);
}

Shape MadeWeights::tile_sources(int64_t array) const {
  Shape sources;
  for (int64_t column = array; column < tile_columns_; column += arrays_) {
    for (int64_t row = 0; row < format_.tile_inputs; ++row) {
      sources.push_back(is_row_major(like_) ? row * tile_columns_ + column
                                            : column * format_.tile_inputs + row);
    }
  }
  return sources;
}

Finish MadeWeights::table(int64_t term, const std::function<uint8_t(int)>& byte_of) {
  const int64_t most = format_.most_magnitude;
  Bytes entries;
  for (int64_t stored = lowest(like_.type); stored <= highest(like_.type); ++stored) {
    const int64_t number = stored - like_.zero_point;
    const auto part =
        static_cast<int>(std::clamp<int64_t>(std::abs(number) - term * most, 0, most));
    entries.push_back(byte_of(number < 0 ? -part : part));
  }
  return e_.table(like_.type, Tensor::from_bytes({like_.type, {std::ssize(entries)}}, entries));
}

/// The first weight's byte lands on the end of the head, which frame() writes afterwards.
void MadeWeights::encode(const View& tiles, int64_t array) {
  const Shape sources = tile_sources(array);
  const bool is_in_order = arrays_ == 1 && std::ranges::is_sorted(sources);
  Sliding picks{.weights = picking_weights(sources, tiles.shape[2])};
  const int64_t term_bytes = count_ / cut_.terms;
  for (int64_t term = 0; term < cut_.terms; ++term) {
    const View codes = streams_.transposed({1, 0, 2})
                           .at(array)
                           .slice(1, head_bytes_ - 1 + term * term_bytes, term_bytes)
                           .split(1, std::ssize(sources));
    picks.finish = table(term, format_.code);
    is_in_order ? e_.copy(tiles, codes, picks.finish) : slide(e_, picks, tiles, codes);
  }
}

void MadeWeights::frame(const View& tiles) {
  const Bytes head = format_.head(count_, 0);
  const Bytes tail = format_.tail(count_);
  fill_rows(e_, head, streams_.slice(2, 0, head_bytes_));
  fill_rows(e_, tail, streams_.slice(2, streams_.shape[2] - std::ssize(tail), std::ssize(tail)));
  const int64_t step = arrays_ == 1 ? 1 : tile_sources(1)[0];
  const View firsts = tiles.transposed({1, 0, 2}).at(0).slice(1, 0, arrays_, step).split(1, 1);
  // All bits of this weight's code differ from those of zero's.
  const Bytes other = format_.head(count_, -format_.most_magnitude);
  for (int64_t byte = 0; byte < head_bytes_; ++byte) {
    if (head[byte] == other[byte]) continue;
    e_.copy(firsts, streams_.slice(2, byte, 1),
            table(0, [&](int first) { return format_.head(count_, first)[byte]; }));
  }
}

void MadeWeights::multiply(const View& left, int64_t index, ops::Rescaling rescaling,
                           const View& out) {
  // Each block of rows reads the weights again anyway, so a few blocks at a time cost little more.
  constexpr int64_t kHandyBytes = 16 << 10;
  constexpr int64_t kBlockRows = 64;
  const int64_t rows = left.shape[0];
  const int64_t most = round_up(ceil_div(kHandyBytes, cut_.terms * cut_.depth), kBlockRows);
  const int64_t step = round_up(ceil_div(rows, ceil_div(rows, most)), e_.npu.micro_block.pixels());
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t count = std::min(step, rows - first);
    multiply_rows(left.slice(0, first, count), index, rescaling, out.slice(0, first, count));
  }
}

void MadeWeights::multiply_rows(const View& left, int64_t index, ops::Rescaling rescaling,
                                const View& out) {
  const int64_t rows = left.shape[0];
  const View repeated =
      e_.temporary(left.type, {1, rows, cut_.terms * cut_.depth}, left.zero_point);
  const auto term = [&](int64_t at) {
    return repeated.at(0).slice(1, at * cut_.depth, cut_.depth);
  };
  pad_with(e_, left, {0, 0}, left.zero_point, term(0));
  for (int64_t at = 1; at < cut_.terms; ++at) e_.copy(term(0).raw(), term(at).raw());

  const int64_t columns = cut_.slices * cut_.channels;
  const bool is_padded = columns != out.shape[1];
  const View results = is_padded ? e_.temporary(out.type, {rows, columns}, out.zero_point) : out;
  Matrix conv;
  conv.input = repeated.map();
  // The order of the weights is that of one block with all channels.
  conv.blocking.block.channels = cut_.channels;
  for (int64_t slice = 0; slice < cut_.slices; ++slice) {
    conv.output = results.slice(1, slice * cut_.channels, cut_.channels).split(0, rows).map();
    if (slice == 0) add_scales(e_, conv, rescaling.scale);
    conv.weights.clear();
    for (int64_t array = 0; array < arrays_; ++array) {
      const View stream = streams_.at(index * cut_.slices + slice).at(array);
      conv.weights.push_back({stream.buffer, stream.offset, stream.shape[0]});
    }
    e_.emit(conv, Finish::scaled({}, rescaling.rounding));
  }
  if (is_padded) e_.copy(results.slice(1, 0, out.shape[1]).raw(), out.raw());
}

}  // namespace tg::compiler
