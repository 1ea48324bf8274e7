#pragma once

#include "runtime/bundle.hpp"

// Which of a bundle's variants serves inputs of given shapes.
namespace tg {

/// Finds the variant that has just these shapes. Failing that, with `may_pad`, it takes the one
/// with the fewest elements among those that are as large along every axis. It allocates nothing.
std::optional<size_t> find_variant(const Bundle& bundle, std::span<const Shape> shapes,
                                   bool may_pad);

/// Does what find_variant() does, but having no variant is bad input, with the shapes that the
/// bundle has.
size_t choose_variant(const Bundle& bundle, std::span<const Shape> shapes, bool may_pad);

/// Formats shapes as --shape takes them, as in "x=1x3x48x192", with a space between inputs.
std::string shapes_text(std::span<const std::string> names, std::span<const Shape> shapes);

/// Whether `shape` has the rank of `bucket`, and is no larger along any axis.
bool fits_within(std::span<const int64_t> shape, std::span<const int64_t> bucket);

/// Copies the elements `from`, of a `shape` that fits within the bucket's, to the start of each
/// axis of `to`. The rest becomes real zeros, which are zero points if the bucket is quantised. It
/// allocates nothing.
void pad_into(const TensorType& bucket, std::span<const int64_t> shape, ByteSpan from,
              std::span<uint8_t> to);

}  // namespace tg
