#pragma once

#include "compiler/lower/emitter.hpp"
#include "graph/ops/rescale.hpp"

// The array multiplies only by encoded weights. To multiply by an activation, kernels first encode
// it in the instruction set's plain form, which takes one table look-up for each byte.
namespace tg::compiler {

/// How a right operand of `depth` rows and `columns` is cut and padded to become weights.
struct WeightCut {
  /// A weight's byte holds too little for an 8-bit number less its zero point. So the operand is a
  /// sum of this many matrices, one below the other, and the left operand is repeated to match.
  int64_t terms = 0;
  int64_t depth = 0;     ///< The depth of one term, rounded up to whole passes.
  int64_t slices = 0;    ///< The number of slices of the columns. Each takes one convolution.
  int64_t channels = 0;  ///< In a slice.

  /// The cuts that the NPU allows for a matrix; none if it is too deep.
  static std::vector<WeightCut> all(const Emitter& e, const View& matrix);

  int64_t bytes() const { return terms * depth * slices * channels; }
  bool operator==(const WeightCut&) const = default;
};

class MadeWeights {
 public:
  /// Emits the kernels that encode `matrices`, which differ in nothing but their place.
  MadeWeights(Emitter& e, std::span<const View> matrices, const WeightCut& cut);

  /// out = rescale(left * matrices[index]), all of two axes.
  void multiply(const View& left, int64_t index, ops::Rescaling rescaling, const View& out);

 private:
  void gather_tiles(const View& matrix, const View& tiles);
  /// Where in a gathered tile each weight of an array's tile lies.
  Shape tile_sources(int64_t array) const;
  /// A table of `byte_of` each number's term.
  Finish table(int64_t term, const std::function<uint8_t(int)>& byte_of);
  void encode(const View& tiles, int64_t array);
  void frame(const View& tiles);
  void multiply_rows(const View& left, int64_t index, ops::Rescaling rescaling, const View& out);

  Emitter& e_;
  WeightCut cut_;
  PlainWeights format_;
  View like_;  ///< Any of the matrices.
  int64_t arrays_;
  int64_t tile_columns_;  ///< For all arrays together.
  int64_t count_;         ///< Of weights in a stream.
  int64_t head_bytes_;
  View streams_;  ///< By matrix and slice, by array, and by byte.
};

}  // namespace tg::compiler
