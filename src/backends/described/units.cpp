// An array of R rows and C columns multiplies P pixels of depth K by N filters in pieces called
// folds. With quotients rounded up, there are
//
// - weight-stationary, (K/R)(N/C) folds of R + P + R + C - 2 cycles;
// - output-stationary, (P/R)(N/C) folds of K + R + C - 2 cycles;
// - input-stationary, (K/R)(P/C) folds of R + N + R + C - 2 cycles.
//
// The streamed size is divided by the type's rate. With im2col, K covers the whole window, and a
// pixel is read once for each window that holds it. With line buffers a pixel is read once, but
// each tap has its own folds. Depthwise filters lie along the array's diagonal.
#include "backends/described/units.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "npu/timing/work.hpp"

namespace tg::described {
namespace {

/// Sums are 32 bits wide while they are scaled, which takes a product and a shift.
constexpr int kSumBytes = 4;
constexpr double kScalingOperations = 2;

using timing::real;

const FeatureMap& first_input(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  return matrix ? matrix->input : kernel.as<Vector>()->operands[0].map;
}

/// The array's output stage adds and compares, so that a design needs no vector unit for a ResNet.
bool suits_output_stage(const Instruction& kernel) {
  using enum Vector::Kind;
  const auto* vector = kernel.as<Vector>();
  return !vector || vector->kind == Add || vector->kind == Sub || vector->kind == Min ||
         vector->kind == Max;
}

/// For each element that a kernel without products gives.
double operations(const Instruction& kernel, const Engines& engines) {
  using enum Vector::Kind;
  const double function = engines.function_operations;
  const double lookup = kernel.kernel()->stage.function == OutputStage::Function::None ? 0 : 1;
  if (const auto* matrix = kernel.as<Matrix>()) {
    const int64_t depth = matrix->sums_channels() ? matrix->input.shape.channels : 1;
    return real(matrix->y.taps * matrix->x.taps * depth) + lookup;
  }
  switch (const Vector& vector = *kernel.as<Vector>(); vector.kind) {
    case Div:
    case Pow:
    case Function:
      return function;
    case Softmax:  // A maximum, a difference, an exponential, a sum and a product.
      return function + 4;
    case LayerNorm:  // A sum, a difference, a sum of squares, two products and a shift.
      return 6;
    case Add:
    case Sub:  // Each integer operand has a scale of its own.
      return (vector.is_real() ? 1 : 3) + lookup;
    default:
      return (vector.kind == Min || vector.kind == Max ? 1 : 2) + lookup;
  }
}

double array_cycles(const Instruction& kernel, const Blocking& blocking, const Extent& size,
                    const Engines& engines) {
  const Matrix& matrix = *kernel.as<Matrix>();
  const SystolicArray& array = *engines.array;
  const int64_t granule = engines.channel_granule;
  const int64_t taps = matrix.y.taps * matrix.x.taps;
  const int64_t outputs = round_up(size.channels, granule);
  // Each row of a Product has a factor of its own.
  const int64_t matrices = matrix.kind == Matrix::Kind::Product ? size.height : 1;
  const auto folds = [&](int64_t depth, int64_t columns) {
    return real(matrices) * fold_cycles(array, blocking.dataflow, size.pixels() / matrices, depth,
                                        columns, array.rates[product_type(matrix, array.rates)]);
  };
  if (matrix.kind == Matrix::Kind::Depthwise) {
    // Channels share no input, so their filters lie along the diagonal.
    const int64_t together = std::clamp<int64_t>(array.rows / taps, 1, array.columns);
    return real(ceil_div(outputs, together)) * folds(taps * together, together);
  }
  const auto pass = [&](int64_t channels) {
    if (channels == 0) return 0.0;
    return uses_im2col(kernel, EngineKind::Array)
               ? folds(round_up(taps * channels, granule), outputs)
               : real(taps) * folds(round_up(channels, granule), outputs);
  };
  const int64_t inputs = matrix.input.shape.channels;
  const int64_t step = blocking.pass_channels > 0 ? blocking.pass_channels : inputs;
  return real(inputs / step) * pass(step) + pass(inputs % step);
}

/// The vector unit, or the scalar unit as one lane of any width.
class Lanes {
 public:
  Lanes(EngineKind engine, const Engines& engines)
      : vector_(engine == EngineKind::Vector ? &*engines.vector : nullptr), engines_(engines) {}

  int64_t padded(int64_t channels) const {
    return vector_ ? round_up(channels, engines_.channel_granule) : channels;
  }
  double per_cycle(int element_bytes) const {
    return vector_ ? real(vector_->width_bytes) / element_bytes
                   : engines_.scalar_operations_per_cycle;
  }
  double macs_per_cycle(const Matrix& matrix) const {
    const double lanes = per_cycle(byte_width(matrix.input.type));
    if (!vector_) return lanes;
    const double rate = vector_->rates[product_type(matrix, vector_->rates)];
    // A lane's several MACs are a dot product, for which a depthwise kernel has no use.
    return lanes * (matrix.sums_channels() ? rate : std::min(rate, 1.0));
  }

 private:
  const VectorUnit* vector_;
  const Engines& engines_;
};

}  // namespace

NumberType product_type(const Matrix& matrix, const TypeRates& rates) {
  const NumberType type = number_type(matrix.input.type);
  const bool is_int4 = type == NumberType::Int8 && matrix.has_weights() && matrix.weight_bits == 4;
  return is_int4 && rates[NumberType::Int4] > 0 ? NumberType::Int4 : type;
}

bool can_run(EngineKind engine, const Instruction& kernel, const Engines& engines) {
  if (engine == EngineKind::Scalar) return true;
  const bool is_array = engine == EngineKind::Array;
  if (is_array ? !engines.array : !engines.vector) return false;
  const TypeRates& rates = is_array ? engines.array->rates : engines.vector->rates;
  const auto* matrix = kernel.as<Matrix>();
  if (matrix && matrix->multiplies()) {
    if (rates[product_type(*matrix, rates)] <= 0) return false;
    if (matrix->kind != Matrix::Kind::Conv || matrix->y.taps * matrix->x.taps == 1) return true;
    if (matrix->traversal == Matrix::Traversal::TapsFirst)
      return is_array && engines.array->has_im2col;
    return !is_array || engines.array->has_line_buffers;
  }
  const auto has = [&](DType type) { return !is_float(type) || rates[number_type(type)] > 0; };
  return has(first_input(kernel).type) && has(kernel.kernel()->output.type) &&
         (!is_array || suits_output_stage(kernel));
}

bool uses_im2col(const Instruction& kernel, EngineKind engine) {
  const auto* matrix = kernel.as<Matrix>();
  return engine == EngineKind::Array && matrix && matrix->kind == Matrix::Kind::Conv &&
         matrix->traversal == Matrix::Traversal::TapsFirst && matrix->y.taps * matrix->x.taps > 1;
}

double fold_cycles(const SystolicArray& array, Dataflow dataflow, int64_t pixels, int64_t depth,
                   int64_t outputs, double rate) {
  // Two of the three sizes lie over the cells, a fold at a time, and the third streams through.
  const bool keeps_sums = dataflow == Dataflow::Outputs;
  const int64_t down = keeps_sums ? pixels : depth;
  const int64_t across = dataflow == Dataflow::Inputs ? pixels : outputs;
  const int64_t streamed = keeps_sums ? depth : dataflow == Dataflow::Inputs ? outputs : pixels;
  const double folds = real(ceil_div(down, array.rows) * ceil_div(across, array.columns));
  const double streaming = real(streamed) / rate;
  const double loading = keeps_sums ? 0 : real(array.rows);
  const double skew = real(array.rows + array.columns - 2);
  if (!array.overlaps_folds) return folds * (loading + streaming + skew);
  // Each row of cells still takes a cycle to be loaded, or to give up its sums.
  return loading + (folds - 1) * std::max(streaming, real(array.rows)) + streaming + skew;
}

BlockCycles block_cycles(const Instruction& kernel, const Blocking& blocking, const Extent& size,
                         const Engines& engines) {
  const auto* matrix = kernel.as<Matrix>();
  const bool multiplies = matrix && matrix->multiplies();
  const FeatureMap& output = kernel.kernel()->output;
  const bool has_scales =
      matrix && matrix->has_weights() && !matrix->shares_scale && !is_float(output.type);
  const double scaling = has_scales ? real(size.elements()) * engines.per_channel_scale_cycles : 0;
  if (blocking.engine == EngineKind::Array) {
    const int64_t channels = round_up(size.channels, engines.channel_granule);
    const double rows = real(size.pixels() * ceil_div(channels, engines.array->columns));
    if (multiplies) return {array_cycles(kernel, blocking, size, engines), rows + scaling};
    // The unit takes one operand, or one tap, at a time. Scales and tables cost nothing more.
    const int64_t depth = matrix && matrix->sums_channels() ? matrix->input.shape.channels : 1;
    return {0, rows * real(matrix ? matrix->y.taps * matrix->x.taps * depth : 2)};
  }
  const Lanes lanes(blocking.engine, engines);
  const bool fills_lanes = !matrix || matrix->kind != Matrix::Kind::ChannelSum;
  const double elements = real(size.pixels() * (fills_lanes ? lanes.padded(size.channels) : 1));
  if (multiplies) {
    const int64_t depth = matrix->sums_channels() ? lanes.padded(matrix->input.shape.channels) : 1;
    const double macs = elements * real(matrix->y.taps * matrix->x.taps * depth);
    return {macs / lanes.macs_per_cycle(*matrix) + scaling +
            elements * kScalingOperations / lanes.per_cycle(kSumBytes)};
  }
  const int widest = std::max(byte_width(first_input(kernel).type), byte_width(output.type));
  const double cycles = elements * operations(kernel, engines) / lanes.per_cycle(widest);
  return matrix ? BlockCycles{cycles, 0} : BlockCycles{0, cycles};
}

double detour_cycles(EngineKind engine, const Engines& engines) {
  const EngineKind usual = engines.array ? EngineKind::Array : EngineKind::Vector;
  return engine == usual ? 0 : 2 * engines.engine_switch_cycles;
}

}  // namespace tg::described
