#include "runtime/shapes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

void fill_with_real_zeros(const TensorType& type, std::span<uint8_t> bytes) {
  if (!type.quant) return void(std::ranges::fill(bytes, 0));
  const Quantisation& quant = *type.quant;
  const int64_t width = byte_width(type.dtype);
  const int64_t count = type.elements();
  const int64_t run =
      quant.is_per_axis() ? element_count(std::span(type.shape).subspan(quant.axis + 1)) : count;
  for (int64_t start = 0; start < count; start += run) {
    // The host is little-endian, so a narrower number is the first bytes of this one.
    const int64_t zero = quant.zero_point(start / run % std::ssize(quant.scales));
    if (width == 1) {
      std::fill_n(&bytes[start], run, static_cast<uint8_t>(zero));
    } else {
      for (int64_t i = start; i < start + run; ++i) std::memcpy(&bytes[i * width], &zero, width);
    }
  }
}

/// Neither tensor may be empty.
void copy_to_corner(std::span<const int64_t> shape, std::span<const int64_t> bucket, ByteSpan from,
                    std::span<uint8_t> to) {
  if (shape.empty() || std::ranges::equal(shape.subspan(1), bucket.subspan(1)))
    return void(std::ranges::copy(from, to.begin()));
  const size_t from_step = from.size() / shape[0];
  const size_t to_step = to.size() / bucket[0];
  for (int64_t i = 0; i < shape[0]; ++i) {
    copy_to_corner(shape.subspan(1), bucket.subspan(1), from.subspan(i * from_step, from_step),
                   to.subspan(i * to_step, to_step));
  }
}

}  // namespace

bool fits_within(std::span<const int64_t> shape, std::span<const int64_t> bucket) {
  return std::ranges::equal(
      shape, bucket, [](int64_t extent, int64_t room) { return extent >= 0 && extent <= room; });
}

std::optional<size_t> find_variant(const Bundle& bundle, std::span<const Shape> shapes,
                                   bool may_pad) {
  std::optional<size_t> best;
  int64_t fewest = 0;
  for (size_t index = 0; index < bundle.size(); ++index) {
    const std::vector<Shape>& own = bundle.input_shapes(index);
    if (std::ranges::equal(shapes, own)) return index;
    if (!may_pad || !std::ranges::equal(shapes, own, fits_within)) continue;
    int64_t elements = 0;
    for (const Shape& shape : own) elements += element_count(shape);
    if (!best || elements < fewest) best = index, fewest = elements;
  }
  return best;
}

size_t choose_variant(const Bundle& bundle, std::span<const Shape> shapes, bool may_pad) {
  const std::vector<std::string>& names = bundle.input_names();
  if (shapes.size() != names.size())
    bad_input("the model has {} inputs, not {}", names.size(), shapes.size());
  if (const std::optional<size_t> found = find_variant(bundle, shapes, may_pad)) return *found;
  std::vector<std::string> known;
  for (size_t index = 0; index < bundle.size(); ++index)
    known.push_back(shapes_text(names, bundle.input_shapes(index)));
  bad_input("the package has no shape {}{}; it has {}. Compile the model with that --shape{}",
            shapes_text(names, shapes), may_pad ? " or larger" : "", join(known, ", "),
            find_variant(bundle, shapes, true) ? ", or give --bucket" : "");
}

std::string shapes_text(std::span<const std::string> names, std::span<const Shape> shapes) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    std::vector<std::string> extents;
    for (const int64_t extent : shapes[i]) extents.push_back(std::to_string(extent));
    inputs.push_back(
        fmt::format("{}={}", printable(names[i]), extents.empty() ? "scalar" : join(extents, "x")));
  }
  return join(inputs, " ");
}

void pad_into(const TensorType& bucket, std::span<const int64_t> shape, ByteSpan from,
              std::span<uint8_t> to) {
  TG_ASSERT(fits_within(shape, bucket.shape) && std::ssize(to) == bucket.bytes() &&
            std::ssize(from) == element_count(shape) * byte_width(bucket.dtype));
  if (from.size() < to.size()) fill_with_real_zeros(bucket, to);
  if (!from.empty()) copy_to_corner(shape, bucket.shape, from, to);
}

}  // namespace tg
