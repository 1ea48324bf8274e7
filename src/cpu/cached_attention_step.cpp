#include "base/math.hpp"
#include "cpu/steps.hpp"
#include "graph/ops/cached_attention.hpp"
#include "kernels/float_methods.hpp"

namespace tg::cpu {
namespace {

using kernels::kWord;
using enum ops::CachedAttention::Operand;

/// Takes the queries that share a head of keys a few tokens at a time. The cached keys are panels
/// of a matrix whose rows are positions, and the values are panels whose columns are, so both
/// products are those of the kernel for float weights.
class CachedAttending {
 public:
  CachedAttending(const Context& context, const Work& work)
      : op_(*work.as<ops::CachedAttention>()),
        kernels_(context.table.floats),
        workers_(context.workers),
        cache_(context.in(work, kCache).shape),
        width_(byte_width(context.in(work, kCache).dtype)),
        tokens_(context.in(work).shape[1]),
        size_(context.in(work).shape[2] / op_.heads),
        group_(op_.heads / cache_[1]),
        pairs_(work.inputs.size() > kCosines ? context.in(work, kCosines).shape[1] : 0),
        tile_tokens_(std::clamp<int64_t>(kTileQueries / group_, 1, tokens_)) {
    workers_.reserve((tile_tokens_ * group_ + 1) * (size_ + cache_[3]) * kWord);
  }

  void operator()(Buffers inputs, Buffers outputs) const {
    const int64_t first =
        ops::CachedAttention::checked_position(inputs[kPosition].data(), tokens_, cache_[3]);
    const int64_t heads = cache_[0] * cache_[1];
    const int64_t tiles = ceil_div(tokens_, tile_tokens_);
    const int threads = workers_.threads_for(
        static_cast<double>(heads * (tokens_ * group_ + 4) * (first + tokens_) * 2 * size_) /
        kernels::kFloatMacsPerNanosecond);
    workers_.each(heads, threads, [&](int64_t head, uint8_t* scratch) {
      for (int64_t token = 0; token < tokens_; ++token) append(inputs, head, first, token, scratch);
      if (tiles == 1) attend(inputs, outputs[0].data(), head, first, 0, scratch);
    });
    if (tiles == 1) return;
    workers_.each(heads * tiles, threads, [&](int64_t index, uint8_t* scratch) {
      attend(inputs, outputs[0].data(), index / tiles, first, index % tiles * tile_tokens_,
             scratch);
    });
  }

 private:
  static constexpr int64_t kTileQueries = 24;

  /// `head` counts the heads of keys through all sequences.
  uint8_t* keys_of(Buffers inputs, int64_t head) const {
    return &inputs[kCache][2 * head * cache_[3] * cache_[4] * width_];
  }
  uint8_t* values_of(Buffers inputs, int64_t head) const {
    return keys_of(inputs, head) + cache_[3] * cache_[4] * width_;
  }
  /// The offset of a token's part of the keys or values. That of its queries is `group_` times it.
  int64_t offset_of(int64_t head, int64_t token) const {
    return ((head / cache_[1] * tokens_ + token) * cache_[1] + head % cache_[1]) * size_ * kWord;
  }

  void rotate(Buffers inputs, uint8_t* head, int64_t token) const {
    if (pairs_ == 0) return;
    const int64_t at = token * pairs_ * kWord;
    op_.rotate(reinterpret_cast<float*>(head), &inputs[kCosines][at], &inputs[kSines][at], pairs_);
  }

  void narrow(const uint8_t* from, uint8_t* to) const {
    width_ == kWord ? void(std::memcpy(to, from, size_ * kWord))
                    : kernels_.to_halves({{from}, {}, to, 0, 1, size_});
  }

  void append(Buffers inputs, int64_t head, int64_t first, int64_t token, uint8_t* scratch) const {
    const int64_t position = first + token;
    narrow(&inputs[kValues][offset_of(head, token)],
           values_of(inputs, head) + position * cache_[4] * width_);
    std::memcpy(scratch, &inputs[kKeys][offset_of(head, token)], size_ * kWord);
    rotate(inputs, scratch, token);
    uint8_t* key = scratch + size_ * kWord;
    narrow(scratch, key);
    uint8_t* to = keys_of(inputs, head) +
                  (position / kPanelRows * kPanelRows * cache_[4] + position % kPanelRows) * width_;
    const auto spread = [&, count = size_]<class T>(T) {
      for (int64_t i = 0; i < count; ++i)
        store(to + i * kPanelRows * sizeof(T), load<T>(key + i * sizeof(T)));
    };
    width_ == kWord ? spread(uint32_t{}) : spread(uint16_t{});
  }

  void attend(Buffers inputs, uint8_t* output, int64_t head, int64_t first, int64_t token,
              uint8_t* queries) const {
    const int64_t count = std::min(tile_tokens_, tokens_ - token);
    const int64_t rows = count * group_;
    const int64_t seen = first + token + count;
    const int64_t row_step = size_ * kWord;
    const int64_t score_step = round_up(seen, kPanelRows) * kWord;
    uint8_t* scores = queries + rows * row_step;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t own = token + row / group_;
      std::memcpy(queries + row * row_step,
                  &inputs[kQueries][offset_of(head, own) * group_ + row % group_ * row_step],
                  row_step);
      rotate(inputs, queries + row * row_step, own);
    }
    const auto element =
        width_ == kWord ? BlockFormat::Element::Float32 : BlockFormat::Element::Float16;
    for (int64_t at = 0; at < seen; at += kPanelRows) {
      kernels_.panel_product({queries, row_step, rows, size_,
                              keys_of(inputs, head) + at * cache_[4] * width_, kPanelRows * width_,
                              element, nullptr, scores + at * kWord, score_step, kPanelRows});
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t visible = first + token + i + 1;
      uint8_t* own = scores + i * group_ * score_step;
      kernels_.softmax({{own, score_step}, {}, own, score_step, group_, visible}, op_.scale, 1);
      for (int64_t row = 0; row < group_; ++row)
        std::memset(own + row * score_step + visible * kWord, 0, (seen - visible) * kWord);
    }
    // The results take the place of the queries.
    for (int64_t at = 0; at < size_; at += kPanelRows) {
      kernels_.panel_product({scores, score_step, rows, seen, values_of(inputs, head) + at * width_,
                              cache_[4] * width_, element, nullptr, queries + at * kWord, row_step,
                              std::min(kPanelRows, size_ - at)});
    }
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(output + offset_of(head, token + i) * group_, queries + i * group_ * row_step,
                  group_ * row_step);
    }
  }

  ops::CachedAttention op_;
  const kernels::FloatKernels& kernels_;
  kernels::Workers& workers_;
  Shape cache_;
  int64_t width_;  ///< The bytes of a cached number.
  int64_t tokens_, size_;
  int64_t group_;  ///< The heads of queries for each head of keys.
  int64_t pairs_, tile_tokens_;
};

}  // namespace

Step cached_attention_step(const Context& context, const Work& work) {
  return work.as<ops::CachedAttention>() ? CachedAttending(context, work) : Step();
}

}  // namespace tg::cpu
