#pragma once

#include "kernels/integer_kernels.hpp"
#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// Moving, looking up, pooling and resizing bytes.
template <class Isa>
class ByteLines {
 public:
  [[gnu::flatten]] static void copy(const Lines& lines) {
    for_each_vector<Isa::kBytes>(lines, [](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
      store_bytes<Isa>(to + i, load_bytes<Isa>(a + i, rest), rest);
    });
  }

  [[gnu::flatten]] static void look_up(const uint8_t* table, const Lines& lines) {
    for_each_vector<Isa::kBytes>(lines, [=](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
      store_bytes<Isa>(to + i, Isa::look_up(table, load_bytes<Isa>(a + i, rest)), rest);
    });
  }

  static void pick(const BytePick* pieces, int64_t piece_count, const Lines& shared) {
    const Lines lines = shared;
    // A few rows stay in the cache while each piece passes over them.
    constexpr int64_t kRows = 32;
    for (int64_t row = 0; row < lines.rows; row += kRows) {
      for (const BytePick* piece = pieces; piece < pieces + piece_count;) {
        const bool adds = piece > pieces && piece[-1].to == piece->to;
        const bool has_two = piece + 1 < pieces + piece_count && piece[1].to == piece->to;
        const BytePick one = piece[0], two = piece[has_two];
        const uint8_t* from = lines.a.data + row * lines.a.row_step;
        uint8_t* to = lines.output + row * lines.output_row_step + one.to;
        for (int64_t i = 0; i < lesser(kRows, lines.rows - row); ++i) {
          const auto take = [&](const BytePick& p) {
            return Isa::pick(read<Bytes16>(from + i * lines.a.row_step + p.from),
                             read<Bytes16>(p.picks));
          };
          uint8_t* at = to + i * lines.output_row_step;
          write(at, take(one) | take(two) | (adds ? read<Bytes16>(at) : Bytes16{}));
        }
        piece += 1 + has_two;
      }
    }
  }

  static void transpose(int element_bytes, const Lines& lines) {
    element_bytes == 1 ? transpose_of<uint8_t>(lines) : transpose_of<uint32_t>(lines);
  }

  [[gnu::flatten]] static void max_pool(const PoolJob& shared, uint8_t flip, int8_t min,
                                        int8_t max) {
    const PoolJob job = shared;
    const Bytes flips = all<Bytes>(static_cast<int8_t>(flip));
    for_each_window<Isa::kBytes, 1, 1>(job, [&](const uint8_t* from, uint8_t* to, int64_t rest) {
      Bytes most = all<Bytes>(min);
      for_each_tap(job, from,
                   [&](auto* at) { most = greater(most, load_bytes<Isa>(at, rest) ^ flips); });
      store_bytes<Isa>(to, lesser(most, all<Bytes>(max)) ^ flips, rest);
    });
  }

  [[gnu::flatten]] static void sum_pool(const PoolJob& shared, uint8_t flip) {
    const PoolJob job = shared;
    for_each_window<kLanes, 1, kWord>(job, [&](const uint8_t* from, uint8_t* to, int64_t rest) {
      Ints sums{};
      for_each_tap(job, from, [&](auto* at) { sums += load_widened<Isa>(at, rest) ^ flip; });
      store_floats<Isa>(to, as<typename Isa::Floats>(sums), rest);
    });
  }

  /// The largest key has the largest byte and, among equals, the least index.
  static void arg_max(const Lines& shared, uint8_t flip, int index_bytes) {
    constexpr int32_t kLast = (1 << 23) - 1;
    const Lines lines = shared;
    const auto count = static_cast<int32_t>(lines.count);
    for (int64_t row = 0; row < lines.rows; ++row) {
      const int64_t readable = (lines.rows - 1 - row) * lines.a.row_step + count;
      Ints best{};
      for (int32_t i = 0; i < count; i += kLanes) {
        const Ints bytes =
            load_widened<Isa>(lines.a.data + row * lines.a.row_step + i, readable - i) ^ flip;
        const Ints index = lane_numbers<Isa>() + i;
        best = greater(best, index < count ? bytes << 23 | (kLast - index) : Ints{});
      }
      const int32_t key =
          fold_lanes<int32_t, Isa::kBytes>(best, [](auto a, auto b) { return greater(a, b); });
      uint8_t* to = lines.output + row * lines.output_row_step;
      index_bytes == 4 ? write(to, ~key & kLast) : write<int64_t>(to, ~key & kLast);
    }
  }

  static void blend(const BlendJob<int64_t>& shared) {
    constexpr int32_t kOne = 1024;
    const BlendJob<int64_t> job = shared;
    const int64_t count = job.in_width * job.channels;
    const auto mix = [](Ints low, Ints high, int64_t weight) {
      return low * kOne + (high - low) * static_cast<int32_t>(weight);
    };
    for (int64_t i = 0; i < count; i += kLanes) {
      const auto at = [&](int64_t row) {
        return (load_widened<Isa>(job.image + row * count + i, count - i) ^ 128) - 128;
      };
      write(job.scratch + i * kWord, mix(at(job.row.low), at(job.row.high), job.row.weight));
    }
    // Without these zeros, lanes that are thrown away could overflow.
    write(job.scratch + count * kWord, Ints{});
    for (int64_t x = 0; x < job.out_width; ++x) {
      const Neighbours<int64_t> column = job.columns[x];
      for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
        const auto at = [&](int64_t pixel) {
          return read<Ints>(job.scratch + (pixel * job.channels + channel) * kWord);
        };
        const Ints mixed = mix(at(column.low), at(column.high), column.weight);
        // Halves go away from zero. Lanes past the pixel's end are overwritten by the next one.
        const int64_t first = x * job.channels + channel;
        store_low_bytes<Isa>(job.output + first, (mixed + kOne * kOne / 2 + (mixed >> 31)) >> 20,
                             job.out_width * job.channels - first);
      }
    }
  }

 private:
  using Ints = typename Isa::Ints;
  using Bytes = typename Isa::Bytes;
  using Bytes16 = typename Isa::Bytes16;
  static constexpr int kLanes = Isa::kLanes;

  template <class T>
  static void transpose_of(const Lines lines) {
    constexpr int64_t kSize = sizeof(T);
    if (lines.output_row_step == lines.rows * kSize) {
      if (lines.rows == 2) return weave<T, 2>(lines, lines.output);
      if (lines.rows == 3) return weave<T, 3>(lines, lines.output);
    }
    constexpr int64_t kSide = 16 / kSize;
    const int64_t rows = lines.rows / kSide * kSide, count = lines.count / kSide * kSide;
    const auto from = [&](int64_t r, int64_t i) {
      return lines.a.data + r * lines.a.row_step + i * kSize;
    };
    const auto to = [&](int64_t r, int64_t i) {
      return lines.output + i * lines.output_row_step + r * kSize;
    };
    // A band of rows fills whole cache lines of the output.
    for (int64_t band = 0; band < rows; band += 4 * kSide) {
      for (int64_t i = 0; i < count; i += kSide) {
        for (int64_t r = band; r < lesser(band + 4 * kSide, rows); r += kSide)
          square<T>(from(r, i), lines.a.row_step, to(r, i), lines.output_row_step);
      }
    }
    for (int64_t r = 0; r < lines.rows; ++r) {
      for (int64_t i = r < rows ? count : 0; i < lines.count; ++i)
        write(to(r, i), read<T>(from(r, i)));
    }
  }

  /// Interleaves the planes of a few channels into pixels, in a form that compilers vectorise.
  template <class T, int kRows>
  static void weave(const Lines lines, uint8_t* __restrict to) {
    for (int64_t i = 0; i < lines.count; ++i) {
      TG_UNROLL for (int r = 0; r < kRows; ++r)
          write(to + (i * kRows + r) * sizeof(T),
                read<T>(lines.a.data + r * lines.a.row_step + i * sizeof(T)));
    }
  }

  /// Interleaving the upper and lower half of the rows, log2(side) times, transposes them.
  template <class T>
  TG_INLINE static void square(const uint8_t* from, int64_t from_step, uint8_t* to,
                               int64_t to_step) {
    constexpr int kSide = 16 / sizeof(T);
    using Row = Vector<T, 16>;
    Row rows[kSide];
    TG_UNROLL for (int r = 0; r < kSide; ++r) rows[r] = read<Row>(from + r * from_step);
    TG_UNROLL for (int round = 1; round < kSide; round *= 2) {
      Row next[kSide];
      TG_UNROLL for (int r = 0; r < kSide / 2; ++r) {
        const Row a = rows[r], b = rows[r + kSide / 2];
        if constexpr (kSide == 4) {
          next[2 * r] = __builtin_shufflevector(a, b, 0, 4, 1, 5);
          next[2 * r + 1] = __builtin_shufflevector(a, b, 2, 6, 3, 7);
        } else {
          next[2 * r] =
              __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
          next[2 * r + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                                    29, 14, 30, 15, 31);
        }
      }
      TG_UNROLL for (int r = 0; r < kSide; ++r) rows[r] = next[r];
    }
    TG_UNROLL for (int r = 0; r < kSide; ++r) write(to + r * to_step, rows[r]);
  }
};

}  // namespace tg::kernels::simd
