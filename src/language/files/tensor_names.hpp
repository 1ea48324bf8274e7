#pragma once

#include <functional>

#include "language/decoder.hpp"

// How the tensors of a file become those of a Decoder.
namespace tg::language {

struct TensorName {
  std::string_view theirs;
  std::string_view ours;
};

/// Stands for the queries, keys and values in one matrix, of which each has a third.
inline constexpr std::string_view kJoinedAttention = "joined";

/// Our name for a file's "PART.weight" or "PART.bias", which may follow `layers` and a number, as
/// in "blk.3.". A part that `names` lack is Unsupported.
std::string own_name(const std::string& name, std::string_view layers,
                     std::span<const TensorName> names);

/// Adds a file's tensor under our `name`, or its thirds. `vector` gives a tensor of rank 1, and
/// `matrix` gives some rows of a matrix. A matrix that is `transposed` has its rows in its last
/// axis.
void add_parts(Decoder& decoder, const std::string& name, const Shape& shape, bool transposed,
               const std::function<Tensor()>& vector,
               const std::function<Tensor(int64_t first, int64_t rows)>& matrix);

}  // namespace tg::language
