#pragma once

#include "kernels/float_kernels.hpp"
#include "kernels/simd/float_math.hpp"

namespace tg::kernels::simd {

/// Functions along lines of floats.
template <class Isa>
class FloatLines {
 public:
  static void elementwise(const FloatFormula& f, const Lines& lines) {
    using enum FloatFunction;
    const float alpha = f.alpha, beta = f.beta;
    const auto one = [&](auto function) { map(lines, f.min, f.max, function); };
    const auto two = [&](auto function) { combine(lines, f.min, f.max, function); };
    switch (f.function) {
      case Identity:
        return one([](Floats x) { return x; });
      case Abs:
        return one([](Floats x) { return Math::magnitude(x); });
      case Neg:
        return one([](Floats x) { return -x; });
      case Sqrt:
        return one([](Floats x) { return Isa::square_root(x); });
      case Rsqrt:
        return one([](Floats x) { return 1 / Isa::square_root(x); });
      case LeakyRelu:
        return one([=](Floats x) { return x > 0 ? x : x * alpha; });
      case HardSigmoid:
        return one([=](Floats x) { return clamped<Isa>(alpha * x + beta, 0, 1); });
      case HardSwish:
        return one([](Floats x) { return x * (clamped<Isa>(x + 3, 0, 6) * (1.0F / 6)); });
      case Exp:
        return one([](Floats x) { return Math::exp(x); });
      case Sigmoid:
        return one([](Floats x) { return Math::sigmoid(x); });
      case Tanh:
        return one([](Floats x) { return Math::tanh(x); });
      case Erf:
        return one([](Floats x) { return Math::erf(x); });
      case Gelu:
        return one([](Floats x) { return Math::gelu(x); });
      case GeluTanh:
        return one([](Floats x) { return Math::gelu_tanh(x); });
      case Silu:
        return one([](Floats x) { return x * Math::sigmoid(x); });
      case Add:
        return two([](Floats x, Floats y) { return x + y; });
      case Sub:
        return two([](Floats x, Floats y) { return x - y; });
      case Mul:
        return two([](Floats x, Floats y) { return x * y; });
      case Div:
        return two([](Floats x, Floats y) { return x / y; });
      case Min:
        return two([](Floats x, Floats y) { return (x < y) | is_nan(x) ? x : y; });
      case Max:
        return two([](Floats x, Floats y) { return (x > y) | is_nan(x) ? x : y; });
      case SquaredDifference:
        return two([](Floats x, Floats y) { return (x - y) * (x - y); });
      case Prelu:
        return two([](Floats x, Floats y) { return x >= 0 ? x : x * y; });
    }
  }

  [[gnu::flatten]] static void quantise(const ByteEncoding& shared, const Lines& lines) {
    const ByteEncoding e = shared;
    // The zero point is taken as a signed number, since narrow() gives those.
    const int32_t zero = e.zero_point - (e.is_signed ? 0 : 128);
    const auto flip = static_cast<int8_t>(e.is_signed ? 0 : -128);
    const auto rounded = [&](Floats real) {
      const Floats quotient = real / e.scale;
      const Floats steps = clamped<Isa>(is_nan(quotient) ? Floats{} : quotient, -256, 256);
      if (e.ties_to_even) return nearest<Isa>(steps) + zero;
      const Ints whole = __builtin_convertvector(steps, Ints);
      const Floats rest = steps - __builtin_convertvector(whole, Floats);
      return whole - (rest >= 0.5F) + (rest <= -0.5F) + zero;
    };
    for_each_vector<Isa::kBytes>(lines, [&](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
      Ints parts[4] = {};
      TG_UNROLL for (int v = 0; v < 4; ++v) {
        if (v * kLanes < rest) parts[v] = rounded(load(a, i + v * kLanes, rest - v * kLanes));
      }
      store_bytes<Isa>(to + i, Isa::narrow(parts[0], parts[1], parts[2], parts[3]) ^ flip, rest);
    });
  }

  [[gnu::flatten]] static void dequantise(const ByteEncoding& encoding, const Lines& lines) {
    const int32_t flip = encoding.is_signed ? 128 : 0;
    const int32_t zero = encoding.zero_point + flip;
    const float scale = encoding.scale;
    for_each_vector<kLanes>(lines, [=](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
      const Ints steps = (load_widened<Isa>(a + i, rest) ^ flip) - zero;
      store(to, i, __builtin_convertvector(steps, Floats) * scale, rest);
    });
  }

  [[gnu::flatten]] static void from_halves(const Lines& lines) {
    for_each_vector<kLanes>(lines, [](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
      if (rest == kLanes) return store(to, i, Isa::read_halves(a + 2 * i), rest);
      const auto last = Isa::read_bytes(a + 2 * i, 2 * rest);
      store(to, i, Isa::read_halves(reinterpret_cast<const uint8_t*>(&last)), rest);
    });
  }

  [[gnu::flatten]] static void to_halves(const Lines& lines) {
    for_each_vector<kLanes>(lines, [](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
      uint8_t halves[2 * kLanes];
      Isa::write_halves(halves, load(a, i, rest));
      copy_few<2 * kLanes>(to + 2 * i, halves, 2 * rest);
    });
  }

  [[gnu::flatten]] static void softmax(const Lines& lines, float scale, float beta) {
    for (int64_t row = 0; row < lines.rows; ++row) {
      const Lines line = one_line(lines, row);
      const auto score = [&](auto* a, auto* b, int64_t i, int64_t rest) {
        Floats x = load(a, i, rest) * scale;
        if (b) x += line.b.is_single ? all<Floats>(read<float>(b)) : load(b, i, rest);
        return first_lanes(x, rest, -__builtin_inff());
      };
      Floats most = all<Floats>(-__builtin_inff());
      for_each_vector<kLanes>(line, [&](auto* a, auto* b, auto*, int64_t i, int64_t rest) {
        most = Isa::at_least(most, score(a, b, i, rest));
      });
      const float max =
          fold_lanes<float, Isa::kBytes>(most, [](auto x, auto y) { return greater(x, y); });
      // The last vector stays in a register: reading back a partial store is slow.
      Floats sums{}, last{};
      for_each_vector<kLanes>(line, [&](auto* a, auto* b, auto* to, int64_t i, int64_t rest) {
        sums += last = Math::decay((score(a, b, i, rest) - max) * beta);
        if (rest == kLanes) store(to, i, last, rest);
      });
      const float share = 1 / total(sums);
      for_each_vector<kLanes>(line, [&](auto*, auto*, auto* to, int64_t i, int64_t rest) {
        store(to, i, (rest == kLanes ? load(to, i, rest) : last) * share, rest);
      });
    }
  }

  [[gnu::flatten]] static void layer_norm(const Lines& lines, const uint8_t* scale,
                                          const uint8_t* shift, float epsilon) {
    const float share = 1 / static_cast<float>(lines.count);
    for (int64_t row = 0; row < lines.rows; ++row) {
      const Lines line = one_line(lines, row);
      // Distances from the first element keep their precision when the mean is far from zero.
      const auto pivot = read<float>(line.a.data);
      Floats sums{}, squares{};
      for_each_vector<kLanes>(line, [&](auto* a, auto*, auto*, int64_t i, int64_t rest) {
        sums += first_lanes(load(a, i, rest) - pivot, rest, 0);
      });
      const float mean = total(sums) * share;
      for_each_vector<kLanes>(line, [&](auto* a, auto*, auto*, int64_t i, int64_t rest) {
        const Floats centred = first_lanes(load(a, i, rest) - pivot - mean, rest, 0);
        squares += centred * centred;
      });
      const float gain = 1 / __builtin_sqrtf(total(squares) * share + epsilon);
      for_each_vector<kLanes>(line, [&](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
        const Floats normal = (load(a, i, rest) - pivot - mean) * gain;
        store(to, i, Isa::multiply_add(normal, load(scale, i, rest), load(shift, i, rest)), rest);
      });
    }
  }

  [[gnu::flatten]] static void rms_norm(const Lines& lines, float gain, float epsilon) {
    for (int64_t row = 0; row < lines.rows; ++row) {
      const Lines line = one_line(lines, row);
      Floats squares{};
      for_each_vector<kLanes>(line, [&](auto* a, auto*, auto*, int64_t i, int64_t rest) {
        squares += load(a, i, rest) * load(a, i, rest);
      });
      const float factor =
          gain / __builtin_sqrtf(total(squares) / static_cast<float>(lines.count) + epsilon);
      for_each_vector<kLanes>(line, [&](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
        store(to, i, load(a, i, rest) * factor, rest);
      });
    }
  }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Math = FloatMath<Isa>;
  static constexpr int kLanes = Isa::kLanes;

  TG_INLINE static Floats load(const uint8_t* line, int64_t i, int64_t rest) {
    return load_floats<Isa>(line + i * kWord, rest);
  }
  TG_INLINE static void store(uint8_t* line, int64_t i, Floats values, int64_t rest) {
    store_floats<Isa>(line + i * kWord, values, rest);
  }
  TG_INLINE static Ints is_nan(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
  TG_INLINE static Floats first_lanes(Floats x, int64_t count, float others) {
    if (count >= kLanes) return x;
    return lane_numbers<Isa>() < static_cast<int32_t>(count) ? x : all<Floats>(others);
  }
  TG_INLINE static float total(Floats x) {
    return fold_lanes<float, Isa::kBytes>(x, [](auto a, auto b) { return a + b; });
  }

  TG_INLINE static Lines one_line(Lines lines, int64_t row) {
    lines.a.data += row * lines.a.row_step;
    lines.b.data += row * lines.b.row_step;
    lines.output += row * lines.output_row_step;
    lines.rows = 1;
    return lines;
  }

  template <class Function>
  [[gnu::flatten]] static void map(const Lines& lines, float min, float max, Function function) {
    for_each_vector<kLanes>(lines, [=](auto* a, auto*, auto* to, int64_t i, int64_t rest) {
      store(to, i, clamped<Isa>(function(load(a, i, rest)), min, max), rest);
    });
  }

  template <class Function>
  [[gnu::flatten]] static void combine(const Lines& lines, float min, float max,
                                       Function function) {
    const bool single_a = lines.a.is_single, single_b = lines.b.is_single;
    for_each_vector<kLanes>(lines, [=](auto* a, auto* b, auto* to, int64_t i, int64_t rest) {
      const Floats x = single_a ? all<Floats>(read<float>(a)) : load(a, i, rest);
      const Floats y = single_b ? all<Floats>(read<float>(b)) : load(b, i, rest);
      store(to, i, clamped<Isa>(function(x, y), min, max), rest);
    });
  }
};

}  // namespace tg::kernels::simd
