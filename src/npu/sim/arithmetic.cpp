#include "npu/sim/arithmetic.hpp"

#include <algorithm>
#include <numeric>

#include "base/sigmoid16.hpp"

namespace tg::sim {
namespace {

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
  const auto steps = [&](size_t index) {
    const Vector::Operand& operand = vector.operands[index];
    if (operand.constant) return Extent{};
    const Extent& shape = operand.map.shape;
    return Extent{shape.height > 1 ? shape.width * shape.channels : 0,
                  shape.width > 1 ? shape.channels : 0, shape.channels > 1 ? 1 : 0};
  };
  const Extent step_a = steps(0);
  const Extent step_b = steps(1);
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
  if (type == DType::I32) return {0, INT32_MIN, INT32_MAX, type};
  const auto within = [&](int64_t bound, int64_t least) {
    return static_cast<int32_t>(std::clamp(bound, least, highest(type)));
  };
  const int32_t min = within(stage.min, lowest(type));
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
  const Number least = kIsReal ? -std::numeric_limits<Number>::infinity() : Number(INT32_MIN);
  // A sum from negative zero keeps the sign of a zero that it copies.
  results.assign(out.elements(), maximum ? least : -Number{0});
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
          result[c] = maximum ? std::max(result[c], pixel[c]) : result[c] + pixel[c];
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

void elementwise(const Vector& vector, Numbers& a, Numbers& b, Numbers& results) {
  using enum Vector::Kind;
  const Rounding rounding = vector.stage.rounding;
  if (vector.kind == Add || vector.kind == Sub) {
    rescale_all(a, vector.lift, vector.operands[0].scale, vector.operand_rounding);
    rescale_all(b, vector.lift, vector.operands[1].scale, vector.operand_rounding);
  }
  results.resize(vector.output.shape.elements());
  const auto binary = [&](const auto& function) { broadcast(vector, a, b, results, function); };
  const auto unary = [&](const auto& function) {
    std::transform(a.begin(), a.end(), results.begin(), function);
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
    default:  // LeakyRelu: the later kinds work on real numbers.
      return unary([&](int64_t x) { return x < 0 ? rescale(x, vector.stage.scale, rounding) : x; });
  }
}

void scale_and_clamp(const Kernel& kernel, Scale scale, Numbers& results) {
  rescale_all(results, 0, scale, kernel.stage.rounding);
  const OutputRange range = output_range(kernel);
  const int64_t min = int64_t{range.min} - range.zero_point;
  const int64_t max = int64_t{range.max} - range.zero_point;
  for (int64_t& result : results) result = std::clamp(result, min, max) + range.zero_point;
}

void apply_function(const Kernel& kernel, const Regions& regions, Numbers& table,
                    Numbers& results) {
  const OutputStage& stage = kernel.stage;
  if (stage.function == OutputStage::Function::None) return;
  if (stage.function != OutputStage::Function::Table) {
    const auto function = stage.function == OutputStage::Function::Tanh ? tanh16 : sigmoid16;
    constexpr int64_t kSaturated = 1 << 20;
    for (int64_t& result : results) {
      result = function(static_cast<int32_t>(std::clamp(result, -kSaturated, kSaturated)));
      result = std::max<int64_t>(std::min<int64_t>(result + kernel.output.zero_point, stage.max),
                                 stage.min);
    }
    return;
  }
  widen(bytes_of(regions, stage.table), kernel.output.type, 0, table);
  const int64_t first = lowest(stage.index_type);
  for (int64_t& result : results) {
    if (stage.index_type == DType::I16) {
      const int64_t* pair = &table[((result - first) >> 7) * 2];
      result = std::clamp(interpolate(static_cast<int32_t>(result), static_cast<int32_t>(pair[0]),
                                      static_cast<int32_t>(pair[1])),
                          INT16_MIN, INT16_MAX);
    } else {
      result = table[result - first];
    }
  }
}

}  // namespace tg::sim
