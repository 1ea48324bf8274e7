#pragma once

#include <cstdint>
#include <span>

// A matrix of weights in the form in which the CPU multiplies by it, which is the same for all
// instruction sets. Packages store this form, so it must never change.
//
// Rows lie in panels of 32, and columns in steps of 32, both padded with zero bytes. A panel of
// floats has the 32 numbers of one column after another. A panel of integers has:
//
// - for each group of columns, the 32 scales, and after them the 32 offsets if there are any;
// - for each step, as many lines of 128 bytes as the numbers have bits. A line has 4 bytes for each
//   row, which belong to a quad of neighbouring columns.
//
// With 8 bits, line q holds quad q as signed bytes. With fewer, 2^(bits - 1) is added to each
// number, and line q / 2 has the low 4 bits of quad q, in its low nibbles if q is even. The further
// lines have the remaining bits of quad after quad, from their lowest bit on.
namespace tg {

struct BlockFormat {
  enum class Element : uint8_t { Int4, Int5, Int6, Int8, Float16, Bfloat16, Float32 };

  Element element = Element::Int4;
  // The other fields are for integers, where weight = scale * number + offset.
  /// The columns that share a scale: 16, or a multiple of 32.
  int64_t group = 32;
  /// Scales and offsets are float32, and not float16.
  bool has_wide_scales = false;
  bool has_offsets = false;

  bool is_integer() const { return element <= Element::Int8; }
  bool operator==(const BlockFormat&) const = default;
};

/// These two arrays are indexed by BlockFormat::Element.
inline constexpr const char* kBlockElements[] = {"int4",    "int5",     "int6",   "int8",
                                                 "float16", "bfloat16", "float32"};
inline constexpr int kBlockElementBits[] = {4, 5, 6, 8, 16, 16, 32};

/// `bits` must be 4, 5, 6 or 8.
BlockFormat::Element integer_element(int64_t bits);

inline constexpr int64_t kPanelRows = 32;
inline constexpr int64_t kStepColumns = 32;
inline constexpr int64_t kLineBytes = 4 * kPanelRows;

/// Where the parts of a matrix lie.
struct BlockLayout {
  /// Refuses, as bad input, a group that the format cannot have.
  BlockLayout(const BlockFormat& format, int64_t rows, int64_t columns);

  /// Stores a row of integers. There is a scale for each group that has a column, and as many
  /// offsets if the format has them.
  void set_row(uint8_t* matrix, int64_t row, std::span<const int8_t> numbers,
               std::span<const float> scales, std::span<const float> offsets = {}) const;
  /// Stores a row of floats that have the format's type and lie `step` bytes apart.
  void set_row(uint8_t* matrix, int64_t row, const uint8_t* floats, int64_t step) const;

  /// These three functions read a row of integers.
  void get_numbers(const uint8_t* matrix, int64_t row, int64_t step,
                   int8_t (&numbers)[kStepColumns]) const;
  float scale(const uint8_t* matrix, int64_t row, int64_t group) const;
  float offset(const uint8_t* matrix, int64_t row, int64_t group) const;
  /// Writes a row's weights, one for each column.
  void get_reals(const uint8_t* matrix, int64_t row, float* reals) const;

  BlockFormat format;
  int64_t rows, columns;
  int bits;
  int64_t panels, steps;
  int64_t scale_bytes = 0;  ///< The size of one scale.
  int64_t group_bytes = 0;  ///< The size of a group's scales and offsets.
  int64_t numbers_at = 0;   ///< The offset of the first step within a panel.
  int64_t panel_bytes;
};

}  // namespace tg
