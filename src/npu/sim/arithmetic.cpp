#include "npu/sim/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "base/error.hpp"
#include "base/sigmoid16.hpp"

namespace tg::sim {
namespace {

/// No result is larger than this, and a zero point can still be added to it.
constexpr int64_t kUnclipped = int64_t{1} << 62;

/// The taps of a window that fall on real elements: the first one's position, and how many.
struct TapRange {
  int64_t first;
  int64_t count;
};

TapRange real_taps(const KernelAxis& axis, int64_t output, int64_t extent) {
  int64_t first = output * axis.stride - axis.pad_before;
  const int64_t end = std::min(first + axis.reach(), extent);
  if (first < 0) first = (first % axis.dilation + axis.dilation) % axis.dilation;
  return {first, first < end ? (end - first - 1) / axis.dilation + 1 : 0};
}

/// Applies `function` over the output's shape, repeating operands along their axes of extent 1.
template <class Function>
void broadcast(const Vector& vector, const Numbers& a, const Numbers& b, Numbers& results,
               const Function& function) {
  const auto steps = [&](const Vector::Operand& operand) {
    if (operand.constant) return Extent{};
    const Extent& shape = operand.member ? vector.output.shape : operand.map.shape;
    return Extent{shape.height > 1 ? shape.width * shape.channels : 0,
                  shape.width > 1 ? shape.channels : 0, shape.channels > 1 ? 1 : 0};
  };
  const Extent step_a = steps(vector.operands[0]);
  const Extent step_b = steps(vector.operands.back());
  const Extent shape = vector.output.shape;
  int64_t* result = results.data();
  for (int64_t y = 0; y < shape.height; ++y) {
    for (int64_t x = 0; x < shape.width; ++x) {
      const int64_t* pixel_a = &a[y * step_a.height + x * step_a.width];
      const int64_t* pixel_b = &b[y * step_b.height + x * step_b.width];
      for (int64_t c = 0; c < shape.channels; ++c) {
        *result++ = function(pixel_a[c * step_a.channels], pixel_b[c * step_b.channels]);
      }
    }
  }
}

void rescale_all(Numbers& numbers, int lift, Scale scale, Rounding rounding) {
  if (lift == 0 && scale == Scale{}) return;
  for (int64_t& number : numbers) number = rescale(number << lift, scale, rounding);
}

/// An operand has at most 32 bits. If its scale is very large, it saturates where two can still be
/// added.
void rescale_operand(Numbers& numbers, const Vector& vector, Scale scale) {
  constexpr int kHarmlessBits = 28;
  rescale_all(numbers, vector.lift, scale, vector.operand_rounding);
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(scale.multiplier)));
  if (vector.lift + bits - scale.shift <= kHarmlessBits) return;
  for (int64_t& number : numbers) number = std::clamp(number, -kUnclipped / 2, kUnclipped / 2);
}

/// Shifts take their distance from the low bits, so that every stream has a defined result.
int distance(int64_t operand) { return static_cast<int>(operand & 63); }

}  // namespace

OutputRange output_range(const Kernel& kernel) {
  const OutputStage& stage = kernel.stage;
  const FeatureMap& output = kernel.output;
  if (stage.function == OutputStage::Function::Sigmoid ||
      stage.function == OutputStage::Function::Tanh) {
    return {0, INT32_MIN, INT32_MAX, DType::I32};
  }
  const DType type =
      stage.function == OutputStage::Function::Table ? stage.index_type : output.type;
  if (stage.clipping == OutputStage::Clipping::Never)
    return {output.zero_point, -kUnclipped, kUnclipped, type};
  if (byte_width(type) >= 4 && stage.clipping == OutputStage::Clipping::ByType)
    return {0, std::max(lowest(type), -kUnclipped), std::min(highest(type), kUnclipped), type};
  const auto within = [&](int64_t bound, int64_t least) {
    return std::clamp(bound, least, highest(type));
  };
  const int64_t min = within(stage.min, lowest(type));
  return {output.zero_point, min, within(stage.max, min), type};
}

template <class Number>
void pool(const Matrix& matrix, const Extent& shape, const std::vector<Number>& input,
          std::vector<Number>& results) {
  constexpr bool kIsReal = std::is_floating_point_v<Number>;
  const Extent out = matrix.output.shape;
  if (matrix.kind == Matrix::Kind::ChannelSum) {
    results.resize(out.pixels());
    for (int64_t i = 0; i < out.pixels(); ++i) {
      const auto first = input.begin() + i * shape.channels;
      results[i] = std::accumulate(first, first + shape.channels, Number{0});
    }
    return;
  }
  const bool maximum = matrix.kind == Matrix::Kind::Max;
  const bool minimum = matrix.kind == Matrix::Kind::Min;
  const Number least = kIsReal ? -std::numeric_limits<Number>::infinity() : Number(INT32_MIN);
  // A sum from negative zero keeps the sign of a zero that it copies.
  results.assign(out.elements(), maximum ? least : minimum ? Number(INT32_MAX) : -Number{0});
  for (int64_t i = 0; i < out.pixels(); ++i) {
    Number* result = &results[i * out.channels];
    const TapRange rows = real_taps(matrix.y, i / out.width, shape.height);
    const TapRange columns = real_taps(matrix.x, i % out.width, shape.width);
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t column = 0; column < columns.count; ++column) {
        const int64_t y = rows.first + row * matrix.y.dilation;
        const int64_t x = columns.first + column * matrix.x.dilation;
        const Number* pixel = &input[(y * shape.width + x) * shape.channels];
        for (int64_t c = 0; c < out.channels; ++c) {
          result[c] = maximum   ? std::max(result[c], pixel[c])
                      : minimum ? std::min(result[c], pixel[c])
                                : result[c] + pixel[c];
        }
      }
    }
    if (matrix.kind != Matrix::Kind::Average) continue;
    const int64_t count = std::max<int64_t>(rows.count * columns.count, 1);
    for (int64_t c = 0; c < out.channels; ++c) {
      if constexpr (kIsReal) {
        result[c] /= static_cast<Number>(count);
      } else {
        result[c] = divide_half_away(result[c], count);
      }
    }
  }
}
template void pool(const Matrix&, const Extent&, const Numbers&, Numbers&);
template void pool(const Matrix&, const Extent&, const std::vector<float>&, std::vector<float>&);

void arg_max(const Matrix& matrix, const Numbers& input, Numbers& results) {
  const Extent& in = matrix.input.shape;
  const Extent& out = matrix.output.shape;
  const int64_t step = matrix.kind == Matrix::Kind::ArgMaxX ? in.channels : in.width * in.channels;
  results.assign(out.elements(), 0);
  for (int64_t i = 0; i < out.elements(); ++i) {
    const int64_t y = i / out.channels / out.width * matrix.y.stride;
    const int64_t x = i / out.channels % out.width * matrix.x.stride;
    const int64_t* first = &input[(y * in.width + x) * in.channels + i % out.channels];
    for (int64_t tap = 1; tap < matrix.y.taps * matrix.x.taps; ++tap) {
      if (first[tap * step] > first[results[i] * step]) results[i] = tap;
    }
  }
}

void resize(const Matrix& matrix, const Numbers& input, Numbers& results) {
  const Extent& in = matrix.input.shape;
  const Extent& out = matrix.output.shape;
  // An output has two neighbours along an axis, each with a position and a weight.
  const auto neighbours = [&](const Resampling& axis, int64_t output, int64_t extent) {
    const int64_t before = axis.input_before(output);
    int64_t far = output * axis.denominator + axis.offset - before * axis.numerator;
    int64_t near = axis.numerator - far;
    if (matrix.kind == Matrix::Kind::Nearest) near = 1 - (far = far >= near);
    return std::array{std::pair(std::clamp<int64_t>(before, 0, extent - 1), near),
                      std::pair(std::clamp<int64_t>(before + 1, 0, extent - 1), far)};
  };
  results.assign(out.elements(), 0);
  for (int64_t i = 0; i < out.pixels(); ++i) {
    for (const auto& [y, y_weight] : neighbours(matrix.resampling_y, i / out.width, in.height)) {
      for (const auto& [x, x_weight] : neighbours(matrix.resampling_x, i % out.width, in.width)) {
        const int64_t* pixel = &input[(y * in.width + x) * in.channels];
        for (int64_t c = 0; c < out.channels; ++c)
          results[i * out.channels + c] += y_weight * x_weight * pixel[c];
      }
    }
  }
}

void accumulate(const Matrix& matrix, const Numbers& earlier, Numbers& results) {
  if (earlier.size() != results.size()) fault("the accumulators that it resumes are not there");
  // Accumulators have at most 48 bits.
  constexpr int kSpareBits = 16;
  std::ranges::transform(earlier, results, results.begin(), [&](int64_t given, int64_t own) {
    const int64_t start = given << kSpareBits >> kSpareBits;
    if (matrix.kind == Matrix::Kind::Max) return std::max(start, own);
    return matrix.kind == Matrix::Kind::Min ? std::min(start, own) : start + own;
  });
}

namespace {

void apply_operation(const Vector& vector, Numbers& a, Numbers& b, Numbers& results) {
  using enum Vector::Kind;
  const Rounding rounding = vector.stage.rounding;
  if (vector.kind != Mul && vector.kind != LeakyRelu) {
    for (size_t i = 0; i < vector.operands.size(); ++i)
      rescale_operand(i == 0 ? a : b, vector, vector.operands[i].scale);
  }
  results.resize(vector.output.shape.elements());
  const auto binary = [&](const auto& function) { broadcast(vector, a, b, results, function); };
  const auto unary = [&](const auto& function) {
    broadcast(vector, a, a, results, [&](int64_t x, int64_t) { return function(x); });
  };
  const auto compare = [&](const auto& holds) {
    binary([&](int64_t x, int64_t y) { return holds(x, y) ? -1 : 0; });
  };
  switch (vector.kind) {
    case Mul:
      return binary(std::multiplies());
    case Add:
      return binary(std::plus());
    case Sub:
      return binary(std::minus());
    case Min:
      return binary([](int64_t x, int64_t y) { return std::min(x, y); });
    case Max:
      return binary([](int64_t x, int64_t y) { return std::max(x, y); });
    case ShiftRight:
      return binary([&](int64_t x, int64_t y) { return round_shift(x, distance(y), rounding); });
    case ShiftLeft:
      return binary([](int64_t x, int64_t y) { return static_cast<int32_t>(x << distance(y)); });
    case Abs:
      return unary([](int64_t x) { return std::abs(x); });
    case LeadingZeros:
      return unary([](int64_t x) { return std::countl_zero(static_cast<uint32_t>(x)); });
    case LogicalShiftRight:
      return binary([&](int64_t x, int64_t y) {
        const int64_t bits = x & ((int64_t{1} << 8 * byte_width(vector.operands[0].map.type)) - 1);
        return bits >> distance(y);
      });
    case Quotient:
      return binary([](int64_t x, int64_t y) {
        if (y == 0) bad_input("it divides an integer by zero");
        return x / y;
      });
    case Equal:
      return compare(std::equal_to());
    case NotEqual:
      return compare(std::not_equal_to());
    case GreaterEqual:
      return compare(std::greater_equal());
    case Greater:
      return compare(std::greater());
    case And:
      return binary(std::bit_and());
    case Or:
      return binary(std::bit_or());
    case Xor:
      return binary(std::bit_xor());
    case Not:
      return unary(std::bit_not());
    case AndNot:
      return binary([](int64_t x, int64_t y) { return x & ~y; });
    default:  // It is LeakyRelu, as the other kinds work on real numbers.
      return unary([&](int64_t x) {
        return rescale(x, x < 0 ? vector.stage.scale : vector.operands[0].scale, rounding);
      });
  }
}

}  // namespace

void elementwise(const Vector& vector, Numbers& a, Numbers& b, Numbers& results) {
  apply_operation(vector, a, b, results);
  const bool is_scaled = vector.kind == Vector::Kind::LeakyRelu;
  scale_and_clamp(vector, is_scaled ? Scale{} : vector.stage.scale, results);
}

void scale_and_clamp(const Kernel& kernel, Scale scale, Numbers& results) {
  rescale_all(results, 0, scale, kernel.stage.rounding);
  const OutputRange range = output_range(kernel);
  const int64_t min = range.min - range.zero_point;
  const int64_t max = range.max - range.zero_point;
  for (int64_t& result : results) result = std::clamp(result, min, max) + range.zero_point;
}

void apply_function(const Kernel& kernel, const Regions& regions, Numbers& table,
                    Numbers& results) {
  const OutputStage& stage = kernel.stage;
  if (stage.function == OutputStage::Function::None) return;
  if (stage.function != OutputStage::Function::Table) {
    const auto function = stage.function == OutputStage::Function::Tanh ? tanh16 : sigmoid16;
    if (stage.table.size > 0) {
      static const std::array kTables{sigmoid16_table(false), sigmoid16_table(true)};
      const std::vector<int16_t>& wanted = kTables[stage.function == OutputStage::Function::Tanh];
      if (std::memcmp(bytes_of(regions, stage.table).data(), wanted.data(), stage.table.size) != 0)
        fault("sigmoid and tanh are known only with their usual table");
    }
    constexpr int64_t kSaturated = 1 << 20;
    for (int64_t& result : results) {
      result = function(static_cast<int32_t>(std::clamp(result, -kSaturated, kSaturated)));
      result = std::max<int64_t>(std::min<int64_t>(result + kernel.output.zero_point, stage.max),
                                 stage.min);
    }
    return;
  }
  const bool interpolates = stage.index_type == DType::I16;
  widen(bytes_of(regions, stage.table), interpolates ? DType::I16 : kernel.output.type, 0, table);
  const int64_t first = lowest(stage.index_type);
  const int64_t last = highest(stage.index_type);
  for (int64_t& result : results) {
    // An index that nothing has clipped keeps its low bits.
    result = first + ((result - first) & (last - first));
    if (interpolates && kernel.output.type == DType::I32) {
      const int64_t* pair = &table[((result - first) >> 7) * 2];
      result = pair[0] * 128 + pair[1] * (result & 127);
    } else if (interpolates) {
      const int64_t* pair = &table[((result - first) >> 7) * 2];
      result =
          std::clamp(tg_interpolate(static_cast<int32_t>(result), static_cast<int32_t>(pair[0]),
                                    static_cast<int32_t>(pair[1])),
                     INT16_MIN, INT16_MAX);
    } else {
      result = table[result - first];
    }
  }
}

}  // namespace tg::sim
