#pragma once

#include "kernels/block_job.hpp"
#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// Products with integer weights in blocks. Each lane holds a row of the matrix, so no sum goes
/// across lanes. Weights are unpacked in registers, once for each tile of inputs.
///
/// Bytes are multiplied by the first of these that `Isa` has: dot_bytes(); pair_sums(), which adds
/// neighbouring products of unsigned and signed bytes in int16; or dot_pairs().
template <class Isa>
class BlockProducts {
 public:
  static constexpr BlockKernels kernels() { return {round, multiply, widen}; }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Unsigned = typename Isa::Unsigned;
  using Bytes = typename Isa::Bytes;
  using Shorts = Vector<int16_t, Isa::kBytes>;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kPanelVectors = kPanelRows / kLanes;
  static constexpr int kQuads = kStepColumns / 4;
  static constexpr bool kHasDots = requires(Ints x) { Isa::dot_bytes(x, x, x); };
  static constexpr bool kHasPairSums = requires(Ints x) { Isa::pair_sums(x, x); };
  static constexpr bool kDotsUnsigned = kHasDots && !requires { Isa::kTakesSigned; };
  /// A tile of several inputs needs an integer and a float sum for each of them and each vector.
  static constexpr int kTileVectors = 2;
  static constexpr int kTileRows = Isa::kRegisters == 32 ? 6 : 3;
  /// Decoding is bound by memory, so weights are fetched this many bytes ahead.
  static constexpr int64_t kAhead = 8 << 10;
  static constexpr uint32_t kEachByte = 0x01010101;

  /// How much larger than its number a weight is when it is multiplied.
  static constexpr int excess(int bits) { return bits < 8 || kDotsUnsigned ? 1 << (bits - 1) : 0; }

  template <class Body>
  TG_INLINE static void with_bits(int bits, const Body& body) {
    if (bits == 4) return body.template operator()<4>();
    if (bits == 5) return body.template operator()<5>();
    bits == 6 ? body.template operator()<6>() : body.template operator()<8>();
  }

  /// Quad `q` of a step, with its excess.
  template <int kBits>
  TG_INLINE static Ints quad(const uint8_t* step, int q) {
    const auto line = [step](int index) { return read<Unsigned>(step + index * kLineBytes); };
    if constexpr (kBits == 8) {
      return as<Ints>(line(q) ^ excess(8) * kEachByte);
    } else {
      constexpr int kHigh = kBits - 4;
      Unsigned numbers = line(q / 2) >> q % 2 * 4 & 15 * kEachByte;
      if constexpr (kHigh > 0) {
        const Unsigned rest = line(4 + q * kHigh / 8);
        const int shift = q * kHigh % 8;
        numbers |= (shift < 4 ? rest << (4 - shift) : rest >> (shift - 4)) &
                   (((1 << kHigh) - 1) << 4) * kEachByte;
      }
      return as<Ints>(numbers);
    }
  }

  /// With pair_sums(), int16 holds all the products of a step of nibbles.
  template <int kBits>
  static constexpr bool kSumsInShorts = kHasPairSums && kBits == 4;

  TG_INLINE static Ints add_pairs(Ints sums, Ints pairs) {
    return Isa::dot_pairs(sums, pairs, all<Ints>(0x00010001));
  }

  template <int kBits>
  TG_INLINE static Ints add_products(Ints sums, Ints weights, Ints inputs) {
    if constexpr (kHasDots) {
      return Isa::dot_bytes(sums, weights, inputs);
    } else if constexpr (kSumsInShorts<kBits>) {
      return as<Ints>(as<Shorts>(sums) + as<Shorts>(Isa::pair_sums(weights, inputs)));
    } else if constexpr (kHasPairSums && kBits < 8) {
      return add_pairs(sums, Isa::pair_sums(weights, inputs));
    } else if constexpr (kHasPairSums) {
      // The weights' signs move to the inputs, which are never -128.
      using Wrapping = Vector<uint8_t, Isa::kBytes>;
      const auto flips = as<Wrapping>(as<Bytes>(weights) < 0);
      const auto flipped = [&](Ints x) { return as<Ints>((as<Wrapping>(x) ^ flips) - flips); };
      return add_pairs(sums, Isa::pair_sums(flipped(weights), flipped(inputs)));
    } else {
      using Wrapping = Vector<uint16_t, Isa::kBytes>;
      const auto even = [](Ints x) { return as<Ints>(as<Shorts>(as<Wrapping>(x) << 8) >> 8); };
      const auto odd = [](Ints x) { return as<Ints>(as<Shorts>(x) >> 8); };
      return Isa::dot_pairs(Isa::dot_pairs(sums, even(weights), even(inputs)), odd(weights),
                            odd(inputs));
    }
  }

  TG_INLINE static Floats scales_at(const BlockLayout& layout, const uint8_t* group, int64_t row) {
    return layout.format.has_wide_scales ? read<Floats>(group + 4 * row)
                                         : Isa::read_halves(group + 2 * row);
  }

  TG_INLINE static void fetch(const uint8_t* at, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += 64)
      __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(at) + kAhead + i));
  }

  static void round(const BlockLayout& layout, const uint8_t* input, int64_t rows,
                    RoundedStep* to) {
    for (int64_t row = 0; row < rows; ++row, input += 4 * layout.columns) {
      for (int64_t first = 0; first < layout.columns; first += kStepColumns)
        round_step(layout, input + 4 * first, layout.columns - first, *to++);
    }
  }

  TG_INLINE static void round_step(const BlockLayout& layout, const uint8_t* input, int64_t count,
                                   RoundedStep& to) {
    Floats x[kPanelVectors] = {};
    // As integers, magnitudes keep their order and NaN is the largest, so it reaches the scale.
    Ints most{};
    TG_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      if (v * kLanes < count) x[v] = load_floats<Isa>(input + v * Isa::kBytes, count - v * kLanes);
      most = greater(most, as<Ints>(x[v]) & INT32_MAX);
    }
    const auto largest = as<float>(
        fold_lanes<int32_t, Isa::kBytes>(most, [](auto a, auto b) { return greater(a, b); }));
    const float gain = INT8_MAX / largest;
    const bool is_usable = gain > 0 && gain < __builtin_inff();
    const bool has_halves = layout.format.group < kStepColumns;
    Ints sums[2] = {};
    TG_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      const Ints numbers = is_usable ? nearest<Isa>(x[v] * gain) : Ints{};
      write(to.numbers + v * kLanes, Isa::low_bytes(numbers));
      sums[2 * v / kPanelVectors] += numbers;
    }
    to.scale = largest / INT8_MAX;
    if (!has_halves) sums[0] += sums[1];
    for (int half = 0; half <= int{has_halves}; ++half) {
      const auto sum = fold_lanes<int32_t, Isa::kBytes>(half ? sums[1] : sums[0],
                                                        [](auto a, auto b) { return a + b; });
      to.starts[half] = -excess(layout.bits) * sum;
      to.sums[half] = to.scale * static_cast<float>(sum);
    }
  }

  static void multiply(const BlockJob& job) {
    with_bits(job.layout->bits, [&]<int kBits>() {
      job.layout->format.group < kStepColumns ? panels<kBits, 2>(job) : panels<kBits, 1>(job);
    });
  }

  template <int kBits, int kParts>
  static void panels(const BlockJob& job) {
    for (int64_t panel = job.first_panel; panel < job.end_panel; ++panel) {
      int64_t row = 0;
      for (; row + kTileRows <= job.rows; row += kTileRows) {
        for (int first = 0; first < kPanelRows; first += kTileVectors * kLanes)
          tile<kBits, kParts, kTileRows, kTileVectors>(job, panel, first, row);
      }
      constexpr int kWidest = kPanelVectors < 4 ? kPanelVectors : 4;
      for (; row < job.rows; ++row) {
        for (int first = 0; first < kPanelRows; first += kWidest * kLanes)
          tile<kBits, kParts, 1, kWidest>(job, panel, first, row);
      }
    }
  }

  /// Multiplies the inputs from `row` on by a panel's rows from `first` on. A step has `kParts`
  /// groups, or lies within one.
  template <int kBits, int kParts, int kRows, int kVectors>
  [[gnu::noinline]] static void tile(const BlockJob& job, int64_t panel, int first, int64_t row) {
    const BlockLayout& layout = *job.layout;
    const uint8_t* group = job.matrix + panel * layout.panel_bytes;
    const uint8_t* numbers = group + layout.numbers_at + 4 * first;
    const RoundedStep* input = job.input + row * layout.steps;
    const bool is_first_pass = row == 0 && first == 0;
    Floats totals[kRows][kVectors] = {};
    int64_t left_in_group = layout.format.group;
    for (int64_t step = 0; step < layout.steps; ++step, ++input, numbers += kBits * kLineBytes) {
      if (is_first_pass)
        fetch(numbers, kBits * kLineBytes), fetch(group, kParts * layout.group_bytes);
      for (int part = 0; part < kParts; ++part) {
        part == 0
            ? add_part<kBits, 0, kQuads / kParts>(layout, numbers, group, first, input, totals)
            : add_part<kBits, kParts - 1, kQuads / kParts>(layout, numbers, group, first, input,
                                                           totals);
        if ((left_in_group -= kStepColumns / kParts) > 0) continue;
        left_in_group = layout.format.group;
        group += layout.group_bytes;
      }
    }
    const int64_t output = panel * kPanelRows + first;
    if (output >= layout.rows) return;
    store_tile<Isa>(totals, job.bias ? job.bias + 4 * output : nullptr,
                    job.output + 4 * (row * layout.rows + output), 4 * layout.rows,
                    layout.rows - output);
  }

  template <int kBits, int kPart, int kCount, int kRows, int kVectors>
  TG_INLINE static void add_part(const BlockLayout& layout, const uint8_t* numbers,
                                 const uint8_t* group, int first, const RoundedStep* input,
                                 Floats (&totals)[kRows][kVectors]) {
    const int64_t steps = layout.steps;
    Ints sums[kRows][kVectors];
    TG_UNROLL for (int r = 0; r < kRows; ++r) {
      TG_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
          kSumsInShorts<kBits> ? Ints{} : all<Ints>(input[r * steps].starts[kPart]);
    }
    TG_UNROLL for (int q = kPart * kCount; q < (kPart + 1) * kCount; ++q) {
      Ints weights[kVectors];
      TG_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
          quad<kBits>(numbers + v * Isa::kBytes, q);
      TG_UNROLL for (int r = 0; r < kRows; ++r) {
        const Ints x = all<Ints>(read<int32_t>(input[r * steps].numbers + 4 * q));
        TG_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
            add_products<kBits>(sums[r][v], weights[v], x);
      }
    }
    TG_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Floats scales = scales_at(layout, group, first + v * kLanes);
      TG_UNROLL for (int r = 0; r < kRows; ++r) {
        const RoundedStep& x = input[r * steps];
        const Ints sum =
            kSumsInShorts<kBits> ? add_pairs(all<Ints>(x.starts[kPart]), sums[r][v]) : sums[r][v];
        totals[r][v] =
            Isa::multiply_add(__builtin_convertvector(sum, Floats), scales * x.scale, totals[r][v]);
      }
    }
    if (!layout.format.has_offsets) return;
    TG_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Floats offsets = scales_at(layout, group, kPanelRows + first + v * kLanes);
      TG_UNROLL for (int r = 0; r < kRows; ++r) totals[r][v] =
          Isa::multiply_add(offsets, all<Floats>(input[r * steps].sums[kPart]), totals[r][v]);
    }
  }

  static void widen(const BlockLayout& layout, const uint8_t* panel, uint8_t* to) {
    with_bits(layout.bits, [&]<int kBits>() {
      for (int64_t index = 0; index < layout.steps * kQuads; ++index) {
        const uint8_t* step = panel + layout.numbers_at + index / kQuads * kBits * kLineBytes;
        const uint8_t* group = panel + 4 * index / layout.format.group * layout.group_bytes;
        for (int row = 0; row < kPanelRows; row += kLanes) {
          const auto numbers = as<Unsigned>(quad<kBits>(step + 4 * row, index % kQuads));
          const Floats scales = scales_at(layout, group, row);
          const Floats offsets =
              layout.format.has_offsets ? scales_at(layout, group, kPanelRows + row) : Floats{};
          TG_UNROLL for (int i = 0; i < 4; ++i) {
            const Unsigned highest = numbers << (24 - 8 * i);
            const Ints number =
                excess(kBits) ? as<Ints>(highest >> 24) - excess(kBits) : as<Ints>(highest) >> 24;
            write(to + (4 * index + i) * kLineBytes + 4 * row,
                  __builtin_convertvector(number, Floats) * scales + offsets);
          }
        }
      }
    });
  }
};

}  // namespace tg::kernels::simd
