#include "compiler/lower/q15.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/q15.hpp"
#include "graph/ops/q31.hpp"

namespace tg::compiler {
namespace {

using ops::fixed;

/// The steps of graph/ops/q15.cpp as int16 kernels. Up to a shift of 31, Rounding::Double rounds
/// halves up, as those steps do.
class Squasher {
 public:
  Squasher(Emitter& e, const View& x, std::span<const Squashing> parts)
      : e_(e), x_(x), parts_(parts) {
    int most = 0;
    for (const Squashing& part : parts) most = std::max(most, exponent_bits(part));
    // Six bits count 16 in quarters, from where on the exponential is 0.
    quarter_bits_ = std::min(most + 2, 6);
    least_ = -(int64_t{1} << (quarter_bits_ + 13 - most));
  }

  View run() {
    const View minus_sign =
        apply(Vector::Kind::Mul, x_, number(-1), Finish::scaled({}).within({-1, 1}));
    const View minus_size =
        apply(Vector::Kind::Mul, x_, minus_sign, Finish::scaled({}).within({least_, -1}));
    const View guess = two_over_one_plus(half_of_one_plus_decay(minus_size));
    // A tanh is odd, and so is 2 sigmoid - 1. Both are 2 * guess - 1, but for the last bit.
    const View minus_odd = by_parts([&](const Squashing& part, const auto& of, const View& out) {
      e_.binary(Vector::Kind::Sub, number(part.is_tanh ? 1 << 14 : INT16_MAX), of(guess), out,
                Finish::scaled({}).within({-INT16_MAX, INT16_MAX}),
                weights(part.is_tanh ? 2 : 1, 4));
    });
    return by_parts([&](const Squashing& part, const auto& of, const View& out) {
      if (part.is_tanh) return e_.binary(Vector::Kind::Mul, of(minus_odd), of(minus_sign), out);
      e_.binary(Vector::Kind::Add, apply(Vector::Kind::Mul, of(minus_odd), of(minus_sign)),
                number(INT16_MAX), out, Finish::scaled({1, 1}));
    });
  }

 private:
  static int exponent_bits(const Squashing& part) {
    return part.integer_bits + (part.is_tanh ? 1 : 0);
  }
  static OperandScales weights(int64_t a, int64_t b) { return {0, {a, 0}, {b, 0}}; }

  View number(int64_t value) { return e_.constant(DType::I16, {}, value); }

  View apply(Vector::Kind kind, const View& a, const View& b,
             const Finish& finish = Finish::scaled({}), const OperandScales& scales = {}) {
    View out = e_.temporary(DType::I16, a.shape.empty() ? b.shape : a.shape);
    e_.binary(kind, a, b, out, finish, scales);
    return out;
  }

  View times(const View& a, const View& b) {
    return apply(Vector::Kind::Mul, a, b, Finish::scaled({1, 15}));
  }

  /// Calls `emit(part, of, out)`, where `of` gives the part's channels of a tensor.
  template <class Emit>
  View by_parts(const Emit& emit) {
    View out = e_.temporary(DType::I16, x_.shape);
    int64_t first = 0;
    for (const Squashing& part : parts_) {
      const auto of = [&](const View& all) { return all.slice(1, first, part.channels); };
      emit(part, of, of(out));
      first += part.channels;
    }
    return out;
  }

  View half_of_one_plus_decay(const View& minus_size) {
    using enum Vector::Kind;
    // This is -1 - 2 q for q whole quarters, so it is odd, and no rounding of it meets a tie.
    const View floors = by_parts([&](const Squashing& part, const auto& of, const View& out) {
      const int shift = 13 - exponent_bits(part);
      e_.binary(Sub, of(minus_size), number(int64_t{1} << (shift - 1)), out,
                Finish::scaled({1, shift}));
    });
    const View quarters = apply(Add, floors, number(1), Finish::scaled({}), weights(2, 1));
    const View d = by_parts([&](const Squashing& part, const auto& of, const View& out) {
      e_.binary(Sub, of(minus_size), of(quarters), out, Finish::scaled({}),
                weights(int64_t{1} << exponent_bits(part), fixed(0.125, 15)));
    });
    View decay = series(d);
    // Int16 has -1 and not 1, so each factor is negated, and the product's sign alternates.
    for (int bit = 0; bit < quarter_bits_; ++bit)
      decay =
          apply(Mul, minus_factor(quarters, bit), decay, Finish::scaled(ops::half_away_scale(15)));
    return apply(quarter_bits_ % 2 == 0 ? Add : Sub, number(INT16_MAX), decay,
                 Finish::scaled({1, 1}));
  }

  View series(const View& d) {
    using enum Vector::Kind;
    const int64_t centre = fixed(std::exp(-0.125), 15);
    const View square = times(d, d);
    // A shift of 33 rounds the product to 15 bits, and then its quarter.
    const View fourth = apply(Mul, square, square, Finish::scaled({1 << 16, 33}));
    const View high_terms =
        apply(Add, fourth, times(square, d), Finish::scaled({fixed(1.0 / 3, 15), 15}));
    const View rest = apply(Add, high_terms, square, Finish::scaled({1, 1}));
    return apply(Add, apply(Add, d, rest, Finish::scaled({centre, 15})), number(centre));
  }

  /// Gives -exp(-2^bit / 4) where that bit of the count of quarters is set, and else -1. A bit is
  /// set just where `quarters` is above the nearest multiple of 2^(bit + 2).
  View minus_factor(const View& quarters, int bit) {
    const Finish choice =
        Finish::scaled({1 << 15, 0}).within({INT16_MIN, -fixed(std::exp(-0.25 * (1 << bit)), 15)});
    // For the highest bit, no multiple but 0 and the one below it is in question.
    if (bit + 1 == quarter_bits_)
      return apply(Vector::Kind::Sub, number(-(2 << bit)), quarters, choice);
    const View nearest =
        apply(Vector::Kind::Mul, quarters, number(1), Finish::scaled({1, bit + 2}));
    return apply(Vector::Kind::Sub, quarters, nearest, choice, weights(1, 4 << bit));
  }

  View two_over_one_plus(const View& half) {
    using enum Vector::Kind;
    // The slope is even, so both terms fit their weights of 16 bits.
    View guess = apply(Sub, number(fixed(48.0 / 17, 13)), half, Finish::scaled({1, 14}),
                       weights(1 << 14, fixed(32.0 / 17, 13) / 2));
    for (int step = 0; step < 3; ++step) {
      const View error = apply(Sub, number(1 << 13), times(half, guess));
      guess = apply(Add, guess, times(guess, error), Finish::scaled({}), weights(1, 4));
    }
    return guess;
  }

  Emitter& e_;
  View x_;
  std::span<const Squashing> parts_;
  int quarter_bits_;
  int64_t least_;
};

}  // namespace

View squash_in_q15(Emitter& e, const View& x, std::span<const Squashing> parts) {
  return Squasher(e, x, parts).run();
}

}  // namespace tg::compiler
