#include "kernels/convolution.hpp"

#include <utility>

#include "base/fixed_point.hpp"
#include "base/math.hpp"
#include "kernels/conv_method.hpp"

namespace tg::kernels {
namespace {

/// A band of about this size stays in the L1 cache.
constexpr int64_t kBandBytes = 32 << 10;

ConvGeometry as_column(ConvGeometry g) {
  const bool is_even = g.out_row_step == g.out_width * g.out_pixel_step;
  if (is_pointwise(g) && is_even) {
    g.in_height = g.out_height = g.out_height * g.out_width;
    g.in_width = g.out_width = g.stride_y = g.stride_x = 1;
  } else if (g.in_height == 1 && g.out_height == 1 && g.kernel_height == 1 && g.pad_top == 0) {
    std::swap(g.in_height, g.in_width);
    std::swap(g.out_height, g.out_width);
    std::swap(g.kernel_height, g.kernel_width);
    std::swap(g.stride_y, g.stride_x);
    std::swap(g.dilation_y, g.dilation_x);
    std::swap(g.pad_top, g.pad_left);
  } else {
    return g;
  }
  g.out_row_step = g.out_pixel_step;
  return g;
}

/// Threads that share rows each read all weights; those that share channels, all of the input.
bool has_more_weights_than_pixels(const ConvMethod& method) {
  const ConvGeometry& g = method.geometry;
  return !g.depthwise && method.weight_bytes > 2 * kBandBytes &&
         2 * output_pixels(g) < g.out_channels * int64_t{g.kernel_height} * g.kernel_width;
}

/// Even bands of at most `most` rows, and a multiple of `threads` of them where possible.
class Bands {
 public:
  Bands(int64_t rows, int64_t most, int64_t multiple, int64_t threads)
      : rows_(rows),
        multiple_(multiple),
        units_(ceil_div(rows, multiple)),
        count_(std::min(round_up(ceil_div(units_, most / multiple), threads), units_)) {}

  int64_t count() const { return count_; }
  int64_t start(int64_t band) const { return std::min(units_ * band / count_ * multiple_, rows_); }
  int64_t rows(int64_t band) const { return start(band + 1) - start(band); }

 private:
  int64_t rows_, multiple_, units_, count_;
};

/// `first_pixel` is the index of the band's first pixel in the whole output.
void compute(const ConvMethod& method, const Band& band, int64_t first_pixel,
             const Epilogue& epilogue) {
  method.compute(band);
  if (!epilogue) return;
  const int64_t first = method.part_starts[band.first_part];
  (*epilogue)({band.output + first * method.output_bytes, method.pixel_step(), first_pixel,
               band.rows * method.geometry.out_width, first,
               method.part_starts[band.end_part] - first});
}

}  // namespace

ConvMethod::ConvMethod(std::string_view method, const ConvGeometry& given, int element_bytes)
    : name(method),
      geometry(given),
      output_bytes(element_bytes),
      part_starts{0, given.out_channels} {
  ConvGeometry& g = geometry;
  if (g.out_pixel_step == 0) g.out_pixel_step = g.out_channels;
  if (g.out_row_step == 0) g.out_row_step = g.out_width * g.out_pixel_step;
  if (!g.depthwise) g = as_column(g);
}

void ConvMethod::size_bands(int input_bytes) {
  constexpr int64_t kMostBytes = 4 << 20;
  // This count is a multiple of every usual number of pixels in a tile.
  constexpr int64_t kLeastPixels = 48;
  const ConvGeometry& g = geometry;
  const int64_t row_bytes = g.stride_y * padded_width(g) * g.in_channels * input_bytes +
                            int64_t{g.out_width} * g.out_channels * output_bytes;
  const int64_t bytes = std::clamp(4 * weight_bytes, kBandBytes, kMostBytes);
  // Neighbouring bands both copy the rows that they share.
  const int64_t shared_rows = g.depthwise ? 0 : (padded_rows(g, 1) - 1) / g.stride_y;
  if (g.out_width == 1 && g.out_height > 16 * kLeastPixels) row_multiple = kLeastPixels / 2;
  most_rows = std::max({bytes / row_bytes, 2 * shared_rows, ceil_div(kLeastPixels, g.out_width)});
  most_rows = round_up(std::min<int64_t>(most_rows, g.out_height), row_multiple);
}

bool is_mostly_padding(const ConvGeometry& g) {
  constexpr int kMostGrowth = 16;
  const Int128 pixels = Int128{g.in_height} * g.in_width + Int128{g.out_height} * g.out_width +
                        Int128{g.kernel_height} * g.kernel_width;
  return Int128{padded_rows(g, g.out_height)} * padded_width(g) > kMostGrowth * pixels;
}

std::string_view Convolution::name() const { return method_->name; }

int64_t Convolution::scratch_bytes() const { return method_->scratch_bytes; }

void Convolution::run(const uint8_t* input, uint8_t* output, Workers& workers,
                      Epilogue epilogue) const {
  const ConvMethod& method = *method_;
  const ConvGeometry& g = method.geometry;
  workers.reserve(method.scratch_bytes);
  const int threads = workers.threads_for(method.nanoseconds);
  const int64_t wanted =
      has_more_weights_than_pixels(method)
          ? threads
          : ceil_div<int64_t>(threads, ceil_div<int64_t>(g.out_height, method.row_multiple));
  const int64_t groups = std::min(wanted, method.parts());
  const Bands bands(g.out_height, method.most_rows, method.row_multiple,
                    ceil_div<int64_t>(threads, groups));
  workers.each(groups * bands.count(), threads, [&](int64_t task, uint8_t* scratch) {
    const int64_t group = task / bands.count();
    const int64_t band = task % bands.count();
    const int64_t row = bands.start(band);
    compute(method,
            {input, output + row * method.row_step(), row, bands.rows(band),
             method.parts() * group / groups, method.parts() * (group + 1) / groups, scratch},
            row * g.out_width, epilogue);
  });
}

std::optional<ConvPair> ConvPair::of(const Convolution& first, const Convolution& second) {
  const ConvMethod& depthwise = *first.method_;
  const ConvMethod& pointwise = *second.method_;
  const ConvGeometry& g = depthwise.geometry;
  if (!g.depthwise || g.out_row_step != int64_t{g.out_width} * g.out_channels ||
      !is_pointwise(pointwise.geometry) || pointwise.geometry.out_width != 1 ||
      pointwise.geometry.out_height != output_pixels(g) ||
      pointwise.geometry.in_channels != g.out_channels || has_more_weights_than_pixels(pointwise)) {
    return std::nullopt;
  }
  ConvPair pair;
  pair.first_ = first.method_;
  pair.second_ = second.method_;
  pair.most_rows_ = std::max<int64_t>(pointwise.most_rows / g.out_width, 1);
  pair.between_bytes_ = round_up(pair.most_rows_ * depthwise.row_step(), kCacheLine);
  return pair;
}

int64_t ConvPair::scratch_bytes() const {
  return between_bytes_ + std::max(first_->scratch_bytes, second_->scratch_bytes);
}

void ConvPair::run(const uint8_t* input, uint8_t* output, Workers& workers, Epilogue after_first,
                   Epilogue after_second) const {
  const ConvGeometry& g = first_->geometry;
  workers.reserve(scratch_bytes());
  const int threads = workers.threads_for(first_->nanoseconds + second_->nanoseconds);
  const Bands bands(g.out_height, most_rows_, 1, threads);
  workers.each(bands.count(), threads, [&](int64_t band, uint8_t* between) {
    uint8_t* scratch = between + between_bytes_;
    const int64_t top = bands.start(band);
    const int64_t rows = bands.rows(band);
    for (int64_t row = 0; row < rows; row += first_->most_rows) {
      compute(*first_,
              {input, between + row * first_->row_step(), top + row,
               std::min(first_->most_rows, rows - row), 0, first_->parts(), scratch},
              (top + row) * g.out_width, after_first);
    }
    for (int64_t pixel = 0; pixel < rows * g.out_width; pixel += second_->most_rows) {
      const int64_t whole = top * g.out_width + pixel;
      compute(
          *second_,
          {between, output + whole * second_->row_step(), pixel,
           std::min(second_->most_rows, rows * g.out_width - pixel), 0, second_->parts(), scratch},
          whole, after_second);
    }
  });
}

}  // namespace tg::kernels
