#include "base/block_format.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/half.hpp"
#include "base/math.hpp"

namespace tg {
namespace {

constexpr int kQuads = kStepColumns / 4;
constexpr uint32_t kEachByte = 0x01010101;

/// The offset of a row's first item of `size` bytes.
int64_t start_of(const BlockLayout& layout, int64_t row, int64_t size) {
  return row / kPanelRows * layout.panel_bytes + row % kPanelRows * size;
}

int64_t step_at(const BlockLayout& layout, int64_t row, int64_t step) {
  return start_of(layout, row, 4) + layout.numbers_at + step * layout.bits * kLineBytes;
}

int64_t scale_at(const BlockLayout& layout, int64_t row, int64_t group, bool is_offset) {
  return start_of(layout, row, layout.scale_bytes) + group * layout.group_bytes +
         (is_offset ? kPanelRows * layout.scale_bytes : 0);
}

float load_scale(const BlockFormat& format, const uint8_t* at) {
  return format.has_wide_scales ? load<float>(at) : half_to_float(load<uint16_t>(at));
}

void store_scale(const BlockFormat& format, uint8_t* at, float scale) {
  format.has_wide_scales ? store(at, scale) : store(at, float_to_half(scale));
}

}  // namespace

BlockFormat::Element integer_element(int64_t bits) {
  const auto index = std::ranges::find(kBlockElementBits, bits) - kBlockElementBits;
  TG_ASSERT(index <= static_cast<int>(BlockFormat::Element::Int8));
  return static_cast<BlockFormat::Element>(index);
}

BlockLayout::BlockLayout(const BlockFormat& given, int64_t row_count, int64_t column_count)
    : format(given),
      rows(row_count),
      columns(column_count),
      bits(kBlockElementBits[static_cast<int>(given.element)]),
      panels(ceil_div(rows, kPanelRows)),
      steps(ceil_div(columns, kStepColumns)) {
  constexpr int64_t kLargestGroup = 1 << 20;
  const int64_t group = format.group;
  if (group < 16 || group > kLargestGroup || (group != 16 && group % kStepColumns != 0))
    bad_input("a group of weights has 16 or a multiple of 32, not {}", group);
  if (format.is_integer()) {
    scale_bytes = format.has_wide_scales ? 4 : 2;
    group_bytes = kPanelRows * scale_bytes * (format.has_offsets ? 2 : 1);
    numbers_at = ceil_div(steps * kStepColumns, group) * group_bytes;
  }
  panel_bytes = numbers_at + steps * bits * kLineBytes;
}

void BlockLayout::set_row(uint8_t* matrix, int64_t row, std::span<const int8_t> numbers,
                          std::span<const float> scales, std::span<const float> offsets) const {
  TG_ASSERT(std::ssize(numbers) == columns &&
            std::ssize(scales) == ceil_div(columns, format.group));
  for (int64_t group = 0; group < std::ssize(scales); ++group) {
    store_scale(format, matrix + scale_at(*this, row, group, false), scales[group]);
    if (format.has_offsets)
      store_scale(format, matrix + scale_at(*this, row, group, true), offsets[group]);
  }
  const int high = bits - 4;
  for (int64_t step = 0; step < steps; ++step) {
    uint32_t quads[kQuads] = {};
    const int64_t first = step * kStepColumns;
    std::memcpy(quads, &numbers[first], std::min(kStepColumns, columns - first));
    uint32_t lines[kQuads] = {};
    for (int q = 0; q < kQuads && bits < 8; ++q) {
      const uint32_t raised = quads[q] ^ kEachByte << (bits - 1);
      lines[q / 2] |= (raised & 15 * kEachByte) << q % 2 * 4;
      lines[4 + q * high / 8] |= (raised >> 4 & ((1 << high) - 1) * kEachByte) << q * high % 8;
    }
    uint8_t* to = matrix + step_at(*this, row, step);
    for (int line = 0; line < bits; ++line)
      store(to + line * kLineBytes, (bits < 8 ? lines : quads)[line]);
  }
}

void BlockLayout::set_row(uint8_t* matrix, int64_t row, const uint8_t* floats, int64_t step) const {
  const auto copy = [&, count = columns]<class T>(T) {
    uint8_t* to = matrix + start_of(*this, row, sizeof(T));
    for (int64_t i = 0; i < count; ++i)
      store(to + i * kPanelRows * sizeof(T), load<T>(floats + i * step));
  };
  bits == 16 ? copy(uint16_t{}) : copy(uint32_t{});
}

void BlockLayout::get_numbers(const uint8_t* matrix, int64_t row, int64_t step,
                              int8_t (&numbers)[kStepColumns]) const {
  const uint8_t* from = matrix + step_at(*this, row, step);
  const auto line = [&](int index) { return load<uint32_t>(from + index * kLineBytes); };
  const int high = bits - 4;
  uint32_t quads[kQuads];
  for (int q = 0; q < kQuads; ++q) {
    quads[q] = bits == 8 ? line(q) : line(q / 2) >> q % 2 * 4 & 15 * kEachByte;
    if (bits == 5 || bits == 6)
      quads[q] |= (line(4 + q * high / 8) >> q * high % 8 & ((1 << high) - 1) * kEachByte) << 4;
  }
  std::memcpy(numbers, quads, sizeof quads);
  const int zero = bits == 8 ? 0 : 1 << (bits - 1);
  for (int8_t& number : numbers) number = static_cast<int8_t>(number - zero);
}

float BlockLayout::scale(const uint8_t* matrix, int64_t row, int64_t group) const {
  return load_scale(format, matrix + scale_at(*this, row, group, false));
}

float BlockLayout::offset(const uint8_t* matrix, int64_t row, int64_t group) const {
  return format.has_offsets ? load_scale(format, matrix + scale_at(*this, row, group, true)) : 0;
}

void BlockLayout::get_reals(const uint8_t* matrix, int64_t row, float* reals) const {
  using enum BlockFormat::Element;
  if (!format.is_integer()) {
    const uint8_t* from = matrix + start_of(*this, row, bits / 8);
    for (int64_t i = 0; i < columns; ++i, from += kPanelRows * bits / 8) {
      reals[i] = format.element == Float32   ? load<float>(from)
                 : format.element == Float16 ? half_to_float(load<uint16_t>(from))
                                             : bfloat_to_float(load<uint16_t>(from));
    }
    return;
  }
  const int64_t run = std::min(format.group, kStepColumns);
  int8_t numbers[kStepColumns];
  for (int64_t first = 0; first < columns; first += run) {
    if (first % kStepColumns == 0) get_numbers(matrix, row, first / kStepColumns, numbers);
    const float times = scale(matrix, row, first / format.group);
    const float plus = offset(matrix, row, first / format.group);
    for (int64_t i = first; i < std::min(first + run, columns); ++i)
      reals[i] = times * static_cast<float>(numbers[i % kStepColumns]) + plus;
  }
}

}  // namespace tg
